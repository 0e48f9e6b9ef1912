//! The URL of a request. A message may fill in parts of its path and query, and can reach no other place.

use anyhow::anyhow;
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::{
    config::{looks_secret, template_start},
    expr::{Escape, Message, Template},
};

/// What common servers accept.
const URL_LIMIT: usize = 8 << 10;

pub struct Address {
    /// The whole URL, or what comes before its first placeholder. It has no login.
    base: Url,
    template: Option<Template>,
    /// The empty segments that the path has as it is written.
    gaps: usize,
}

impl Address {
    /// Also gives the user and the password in the URL.
    pub fn new(source: &str) -> anyhow::Result<(Self, Option<(String, String)>)> {
        let start = template_start(source);
        let mut base: Url = source[..start.unwrap_or(source.len())].parse()?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = (decode(base.username()), decode(base.password().unwrap_or_default()));
        remove_login(&mut base);
        let template = start.map(|_| Template::compile(source, Escape::Url)).transpose().map_err(|why| anyhow!(why))?;
        let path = source.split('?').next().and_then(|before_query| before_query.splitn(4, '/').nth(3));
        let address = Self { base, template, gaps: gaps(path.unwrap_or_default()) };
        Ok((address, Some(login).filter(|login| *login != Default::default())))
    }

    pub fn base(&self) -> &Url {
        &self.base
    }

    /// `None` if it is the same for every message.
    pub fn render(&self, message: &Message) -> Result<Option<Url>, String> {
        let render = |template: &Template| self.check(&template.render(message)?);
        self.template.as_ref().map(render).transpose().map_err(|why| format!("the URL cannot be made: {why}"))
    }

    fn check(&self, text: &str) -> Result<Url, String> {
        if text.len() > URL_LIMIT {
            return Err(format!("it would have {} bytes, and may have {URL_LIMIT}", text.len()));
        }
        // Before parsing, which resolves `..`. Some servers decode %2F or drop `;x` first, and then resolve it too.
        let path = text.split('?').next().and_then(|before_query| before_query.splitn(4, '/').nth(3));
        let decoded = percent_decode_str(path.unwrap_or_default()).decode_utf8_lossy();
        if decoded.split(['/', '\\']).any(|segment| matches!(segment.split(';').next(), Some("." | ".."))) {
            return Err("a value holds `.` or `..` as a segment, which would change the path".into());
        }
        if gaps(path.unwrap_or_default()) > self.gaps {
            return Err("a value is empty, so the path would name something else".into());
        }
        let mut url = Url::parse(text).map_err(|error| error.to_string())?;
        remove_login(&mut url);
        if url[..Position::BeforePath] != self.base[..Position::BeforePath] || url.fragment().is_some() {
            return Err("a value would change the host, or cut the URL short".into());
        }
        Ok(url)
    }
}

fn gaps(path: &str) -> usize {
    path.split('/').filter(|segment| segment.is_empty()).count()
}

fn remove_login(url: &mut Url) {
    // Only a URL without a host refuses.
    let _ = (url.set_username(""), url.set_password(None));
}

pub fn without_secrets(url: &Url) -> String {
    let Some(query) = url.query() else { return url.to_string() };
    let hide = |pair: &str| match pair.split_once('=') {
        Some((name, _)) if looks_secret(name) => format!("{name}=[secret]"),
        _ => pair.into(),
    };
    format!("{}?{}", &url[..Position::AfterPath], query.split('&').map(hide).collect::<Vec<_>>().join("&"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{MessageId, QueueName, Record};

    fn url_for(source: &str, key: &[u8]) -> Result<Url, String> {
        let id = MessageId { instance: QueueName::from("q").instance(0), generation: "g".into(), offset: 0 };
        let record = Record { key: Some(key.to_vec().into()), ..Record::default() };
        Address::new(source).unwrap().0.render(&Message::new(&id, &record, None, None)).map(Option::unwrap)
    }

    #[test]
    fn any_value_is_one_segment_and_one_parameter_or_is_refused() {
        let (mut rng, mut made) = (fastrand::Rng::with_seed(3), 0);
        for _ in 0..3000 {
            let key: Vec<u8> = (0..rng.usize(..6)).map(|_| b"../\\?#@%2eE;:& \n\xff"[rng.usize(..17)]).collect();
            let Ok(url) = url_for("http://u:p@localhost/orders/{{ key }}/lines?k={{ key }}", &key) else { continue };
            let segments: Vec<Vec<u8>> =
                url.path_segments().unwrap().map(|segment| percent_decode_str(segment).collect()).collect();
            assert_eq!(segments, [b"orders", &key[..], b"lines"]);
            assert_eq!((&url[..Position::BeforePath], url.query_pairs().count()), ("http://localhost", 1));
            made += 1;
        }
        assert!(made > 2000);
    }

    #[test]
    fn a_value_that_some_server_would_resolve_to_another_path_is_refused() {
        for key in ["", "..", "../admin", "a/../../b", "..\\b", "..;x"] {
            assert!(url_for("http://localhost/orders/{{ key }}", key.as_bytes()).is_err(), "{key}");
        }
        assert!(url_for("http://localhost/orders/.{{ key }}.", b"").is_err());
        assert!(url_for("http://localhost/orders/?from={{ key }}", b"../a").is_ok());
    }
}
