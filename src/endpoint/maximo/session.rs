//! Sends Maximo's cookies back. Each request with a user name and no cookie is a login, and leaves a session behind.

use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;
use reqwest::header::{COOKIE, HeaderMap, HeaderValue, SET_COOKIE};
use tokio::time::{Instant, timeout_at};

use crate::endpoint::{
    TryResult,
    http::{Client, Draft, Read, Reply},
};

/// How long requests wait for the cookie of the one that is logging in, unless a quarter of their time is less.
const LOGIN_WAIT: Duration = Duration::from_secs(2);
const COOKIES_LIMIT: usize = 20;
const COOKIE_BYTES_LIMIT: usize = 4096;

/// Every request goes to one host and one API, so a cookie's domain and path are not looked at.
type Cookies = IndexMap<String, String>;

#[derive(Default)]
pub struct Session {
    /// `None` until Maximo has answered.
    cookies: Mutex<Option<Cookies>>,
    logging_in: tokio::sync::Mutex<()>,
}

impl Session {
    /// The request keeps its credentials, so a session that has expired is replaced without a refusal.
    pub async fn send(
        &self,
        http: &Client,
        mut draft: Draft,
        read: Read,
        deadline: Instant,
    ) -> Result<Reply, TryResult> {
        let mut _turn = None;
        if self.is_new() {
            let now = Instant::now();
            let turn = timeout_at(now + LOGIN_WAIT.min((deadline - now) / 4), self.logging_in.lock()).await;
            _turn = turn.ok().filter(|_| self.is_new());
        }
        draft.headers.extend(self.cookies.lock().as_ref().and_then(header).map(|value| (COOKIE, value)));
        let reply = http.send(draft, read, deadline).await?;
        keep(self.cookies.lock().get_or_insert_default(), &reply.headers);
        Ok(reply)
    }

    pub fn forget(&self) {
        *self.cookies.lock() = None;
    }

    fn is_new(&self) -> bool {
        self.cookies.lock().is_none()
    }
}

fn header(cookies: &Cookies) -> Option<HeaderValue> {
    let pairs: Vec<_> = cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let mut value = HeaderValue::try_from(pairs.join("; ")).ok().filter(|value| !value.is_empty())?;
    value.set_sensitive(true);
    Some(value)
}

fn keep(cookies: &mut Cookies, headers: &HeaderMap) {
    for line in headers.get_all(SET_COOKIE).iter().filter_map(|line| line.to_str().ok()) {
        let (pair, attributes) = line.split_once(';').unwrap_or((line, ""));
        let Some((name, value)) = pair.split_once('=').map(|(name, value)| (name.trim(), value.trim())) else {
            continue;
        };
        cookies.shift_remove(name);
        let is_ended = attributes.split(';').any(|attribute| attribute.trim().eq_ignore_ascii_case("max-age=0"));
        if !is_ended && !matches!(value, "" | "\"\"") && pair.len() <= COOKIE_BYTES_LIMIT {
            cookies.insert(name.into(), value.into());
        }
    }
    cookies.drain(..cookies.len().saturating_sub(COOKIES_LIMIT));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_is_replaced_by_name_dropped_when_emptied_and_the_newest_twenty_are_kept() {
        let mut cookies = Cookies::new();
        let mut after = |lines: &[&str]| {
            keep(&mut cookies, &lines.iter().map(|line| (SET_COOKIE, line.parse().unwrap())).collect());
            header(&cookies).map(|value| value.to_str().unwrap().to_owned())
        };
        assert_eq!(after(&["J=0:1; Path=/; HttpOnly", "L=a==", "junk"]).unwrap(), "J=0:1; L=a==");
        assert_eq!(after(&["J=2", "L=\"\"; Expires=Thu, 01 Dec 1994 16:00:00 GMT"]).unwrap(), "J=2");
        assert_eq!(after(&["J=gone; Max-Age=0"]), None);
        let last = (0..30).map(|n| after(&[&format!("c{n}=1")]).unwrap()).collect::<Vec<_>>().remove(29);
        assert!(last.starts_with("c10=1; ") && last.ends_with("; c29=1"), "{last}");
    }
}
