//! Which outcome an HTTP status stands for.

use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, RETRY_AFTER};

use crate::{config::Http, model::Outcome};

/// An end point's exceptions to the defaults.
#[derive(Default)]
pub struct Statuses {
    delivered: Vec<u16>,
    failed: Vec<u16>,
    unavailable: Vec<u16>,
}

impl Statuses {
    pub fn of(settings: &Http) -> Self {
        let Http { delivered_on, failed_on, unavailable_on, .. } = settings;
        Self { delivered: delivered_on.clone(), failed: failed_on.clone(), unavailable: unavailable_on.clone() }
    }

    pub fn classify(&self, status: u16, headers: &HeaderMap) -> Outcome {
        let unavailable =
            || Outcome::Unavailable { broke: matches!(status, 502 | 504), retry_after: retry_after(headers) };
        match status {
            _ if self.delivered.contains(&status) => Outcome::Delivered,
            // Listing a status says that it is the message's fault, so it never counts against the target.
            _ if self.failed.contains(&status) => Outcome::Failed { suspect: false },
            _ if self.unavailable.contains(&status) => unavailable(),
            200..300 => Outcome::Delivered,
            401 | 408 | 429 | 502..=504 => unavailable(),
            _ => Outcome::Failed { suspect: matches!(status, 300..400 | 403..=405 | 500..) },
        }
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Duration::from_secs(text.parse().unwrap_or(u64::MAX)));
    }
    httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::OutcomeKind;

    #[test]
    fn each_status_has_its_default_outcome() {
        let of = |status| Statuses::default().classify(status, &HeaderMap::new());
        assert_eq!([200, 204, 299].map(of), [Outcome::Delivered; 3]);
        assert_eq!([400, 409, 413, 422].map(of), [Outcome::Failed { suspect: false }; 4]);
        assert_eq!([301, 307, 403, 404, 405, 500, 501, 999].map(of), [Outcome::Failed { suspect: true }; 8]);
        assert_eq!([401, 408, 429, 503].map(of), [Outcome::Unavailable { broke: false, retry_after: None }; 4]);
        assert_eq!([502, 504].map(of), [Outcome::Unavailable { broke: true, retry_after: None }; 2]);
    }

    #[test]
    fn the_lists_override_the_defaults() {
        let statuses = Statuses { delivered: vec![409], failed: vec![503, 500], unavailable: vec![202] };
        let of = |status| statuses.classify(status, &HeaderMap::new());
        assert_eq!(
            [409, 503, 202].map(|status| of(status).kind()),
            [OutcomeKind::Delivered, OutcomeKind::Failed, OutcomeKind::Unavailable]
        );
        assert_eq!(of(500), Outcome::Failed { suspect: false });
    }

    #[test]
    fn retry_after_is_read_as_seconds_or_as_a_date_and_nonsense_is_ignored() {
        let of = |text: &str| {
            retry_after(&HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())])).map(|wait| wait.as_secs())
        };
        assert_eq!(of("120"), Some(120));
        assert_eq!(of("99999999999999999999999"), Some(u64::MAX));
        let in_a_minute = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(60));
        assert!(of(&in_a_minute).is_some_and(|seconds| (50..=60).contains(&seconds)));
        assert_eq!(["-5", "soon", "", "Sun, 06 Nov 1994 08:49:37 GMT"].map(of), [None; 4]);
    }
}
