//! Which outcome a reply stands for, and what its error says.

use std::{
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};

use super::{Read, Reply};
use crate::{
    config::Http,
    endpoint::TryResult,
    expr::{self, Expression},
    model::{Blame, Outcome, SOAP_FAULT, sniff_content_type},
};

/// The longest reply that `failed_when` can judge.
const JUDGED_LIMIT: usize = 4 << 20;

pub struct Judge {
    pub statuses: Statuses,
    failed_when: Option<Expression>,
    error_text: Option<Expression>,
}

impl Judge {
    pub fn new(settings: &Http) -> anyhow::Result<Self> {
        let compile = |source: &Option<String>| {
            source.as_deref().map(Expression::compile_for_reply).transpose().map_err(anyhow::Error::msg)
        };
        let (failed_when, error_text) = (compile(&settings.failed_when)?, compile(&settings.error_text)?);
        Ok(Self { statuses: Statuses::of(settings), failed_when, error_text })
    }

    pub fn reads(&self) -> Read {
        if self.failed_when.is_some() { Read::Whole { limit: JUDGED_LIMIT } } else { Read::Start }
    }

    pub fn try_result(&self, reply: &Reply) -> TryResult {
        let status = reply.status.as_u16();
        let (mut outcome, mut text) = (self.statuses.classify(status, &reply.headers), None);
        // Whatever the lists say, since the request that is still running may yet fail.
        outcome = in_progress(reply).unwrap_or(outcome);
        if let Some(fault) = soap_fault(reply).filter(|_| !self.statuses.delivered.contains(&status)) {
            outcome = match outcome {
                Outcome::Delivered => Outcome::Failed(Blame::Message),
                Outcome::InProgress { stated: true } => outcome,
                _ if self.statuses.unavailable.contains(&status) => outcome,
                _ if fault.blames_sender => Outcome::Failed(Blame::Message),
                Outcome::Failed(_) => outcome,
                // If every message gets it, `down_after` makes that an outage.
                _ => Outcome::Failed(Blame::Unclear),
            };
            text = Some(fault.text);
        }
        if let Some(condition) = self.failed_when.as_ref().filter(|_| outcome == Outcome::Delivered) {
            let whole = if reply.whole { Ok(()) } else { Err("the reply is too long, or broke off".to_owned()) };
            match whole.and_then(|()| condition.holds_for_reply(&readable(reply))) {
                Ok(false) => {}
                Ok(true) => outcome = Outcome::Failed(Blame::Message),
                // If that is so for every reply, the fault is not in the messages.
                Err(why) => {
                    let error = Some(reply.error(Some(format!("failed_when cannot be judged: {why}"))));
                    return TryResult {
                        outcome: Outcome::Failed(Blame::Unclear),
                        error,
                        reply: reply.text(),
                        status: Some(status),
                    };
                }
            }
        }
        let chosen = || self.error_text.as_ref()?.text_for_reply(&readable(reply)).ok()?;
        let error = (outcome != Outcome::Delivered).then(|| reply.error(chosen().or(text)));
        TryResult { outcome, error, reply: reply.text(), status: Some(status) }
    }
}

/// The IETF's draft on `Idempotency-Key` fixes the status of this answer, and leaves its wording open.
fn in_progress(reply: &Reply) -> Option<Outcome> {
    if reply.status != 409 {
        return None;
    }
    let letters = String::from_utf8_lossy(&reply.body).to_ascii_lowercase().replace([' ', '_', '-'], "");
    let signs =
        ["outstanding", "inprogress", "inflight", "keyinuse", "beingprocessed", "stillprocessing", "concurrent"];
    let is_running = signs.iter().any(|sign| letters.contains(sign)) || reply.headers.contains_key(RETRY_AFTER);
    is_running.then(|| Outcome::InProgress { stated: letters.contains("idempoten") })
}

fn readable(reply: &Reply) -> expr::Reply {
    let content_type = reply.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    expr::Reply::new(reply.status.as_u16(), reply.body.clone().into(), content_type)
}

pub struct SoapFault {
    pub text: String,
    blames_sender: bool,
}

/// SOAP 1.1 and 1.2 name the same two parts differently.
pub fn soap_fault(reply: &Reply) -> Option<SoapFault> {
    static PARTS: LazyLock<[Option<Expression>; 2]> = LazyLock::new(|| {
        [("faultcode", "Code/Value"), ("faultstring", "Reason/Text")].map(|(old, new)| {
            let source = format!("xml('/Envelope/Body/Fault/{old}') or xml('/Envelope/Body/Fault/{new}')");
            Expression::compile_for_reply(&source).ok()
        })
    });
    let mentions = |word: &[u8]| reply.body.windows(word.len()).any(|window| window == word);
    if sniff_content_type(&reply.body) != "application/xml" || !(mentions(b"Fault") || mentions(b"F\0a\0u\0l\0t")) {
        return None;
    }
    let readable = readable(reply);
    let [code, reason] = PARTS.each_ref().map(|part| part.as_ref()?.text_for_reply(&readable).ok()?);
    let code = code?;
    let code = code.rsplit(':').next().unwrap_or_default();
    Some(SoapFault {
        text: format!("{SOAP_FAULT}{code}: {}", reason.as_deref().unwrap_or("no text")),
        blames_sender: matches!(code.split('.').next(), Some("Client" | "Sender")),
    })
}

/// An end point's exceptions to the defaults.
#[derive(Default)]
pub struct Statuses {
    delivered: Vec<u16>,
    failed: Vec<u16>,
    unavailable: Vec<u16>,
}

impl Statuses {
    fn of(settings: &Http) -> Self {
        let Http { delivered_on, failed_on, unavailable_on, .. } = settings;
        Self { delivered: delivered_on.clone(), failed: failed_on.clone(), unavailable: unavailable_on.clone() }
    }

    pub fn classify(&self, status: u16, headers: &HeaderMap) -> Outcome {
        let unavailable =
            || Outcome::Unavailable { broke: matches!(status, 502 | 504), retry_after: retry_after(headers) };
        match status {
            _ if self.delivered.contains(&status) => Outcome::Delivered,
            // Listing a status says that a reply with that status is the message's fault, never the target's.
            _ if self.failed.contains(&status) => Outcome::Failed(Blame::Message),
            429 => Outcome::Throttled { retry_after: retry_after(headers) },
            _ if self.unavailable.contains(&status) => unavailable(),
            200..300 => Outcome::Delivered,
            401 | 407 | 408 | 502..=504 => unavailable(),
            409 => Outcome::InProgress { stated: false },
            300..=399 | 403..=405 | 500.. => Outcome::Failed(Blame::Unclear),
            _ => Outcome::Failed(Blame::Message),
        }
    }
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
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
        assert_eq!([400, 413, 422].map(of), [Outcome::Failed(Blame::Message); 3]);
        assert_eq!(of(409), Outcome::InProgress { stated: false });
        assert_eq!([301, 307, 403, 404, 405, 500, 501, 999].map(of), [Outcome::Failed(Blame::Unclear); 8]);
        assert_eq!([401, 407, 408, 503].map(of), [Outcome::Unavailable { broke: false, retry_after: None }; 4]);
        assert_eq!(of(429), Outcome::Throttled { retry_after: None });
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
        assert_eq!(of(500), Outcome::Failed(Blame::Message));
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
