//! `[alerts.NAME]`

use std::time::Duration;

use lettre::message::Mailbox;
use percent_encoding::percent_decode_str;
use url::Url;

use super::{credentials, http, tls};
use crate::{
    config::{
        Channel, Email, Encryption, Recipient, Webhook,
        read::{DAY, HOUR, MINUTE, Table, Value},
    },
    model::is_loopback_host,
};

const SMTP_FORMS: &str = "write smtp://USER:PASSWORD@HOST:587 for STARTTLS, or smtps://USER:PASSWORD@HOST:465";

pub fn read(name: &str, table: &Table, queues: &[&str]) -> Option<Recipient> {
    let queues = table.get("queues").non_empty_list(|item| item.reference("queues", queues).map(Into::into));
    let remind_every = table.get("remind_every").duration(Duration::ZERO..=366 * DAY).unwrap_or(DAY);
    let clear_after = table.get("clear_after").duration(Duration::ZERO..=HOUR).unwrap_or(MINUTE);
    let channel = match table.require("type", "\"email\" (or \"webhook\")").word(&["email", "webhook"]) {
        Some("email") => Channel::Email(Box::new(email(table)?)),
        Some(_) => Channel::Webhook(webhook(table)?),
        None => {
            table.abandon();
            return None;
        }
    };
    let remind_every = Some(remind_every).filter(|every| !every.is_zero());
    Some(Recipient { name: name.into(), queues, remind_every, clear_after, channel })
}

fn webhook(table: &Table) -> Option<Webhook> {
    let value = table.require("url", "\"${WEBHOOK_URL}\"").hidden();
    let url = value.parse(|text| http::plain_url(&value, text));
    let token = http::token(&table.get("token"));
    let (tls, proxy) = http::connection(table, url.as_ref());
    Some(Webhook { url: url?.as_str().into(), token, tls, proxy })
}

fn email(table: &Table) -> Option<Email> {
    let (value, tls_table) = (table.require("smtp_url", "\"${SMTP_URL}\"").hidden(), table.get("tls"));
    let server = value.parse(|text| {
        let url = credentials::url(&value, text)?;
        Ok((encryption(&url, tls_table.is_set())?, url))
    });
    let from = mailbox(&table.require("from", "\"siding@example.com\""));
    let to = table.require("to", "[\"ops@example.com\"]").non_empty_list(mailbox);
    let (tls, (encryption, url)) = (tls::read(&tls_table), server?);
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let usual_port = match encryption {
        Encryption::None | Encryption::Opportunistic => 25,
        Encryption::Required => 587,
        Encryption::Implicit => 465,
    };
    Some(Email {
        host: host(&url).into(),
        port: url.port().unwrap_or(usual_port),
        login: url.password().map(|password| (decode(url.username()), decode(password).into())),
        encryption,
        tls,
        from: from?,
        to: to?,
    })
}

fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

fn encryption(url: &Url, has_tls: bool) -> Result<Encryption, String> {
    if host(url).is_empty() || url.path().len() > 1 || url.username().is_empty() != url.password().is_none() {
        return Err(SMTP_FORMS.into());
    }
    let is_local = url.host_str().is_some_and(is_loopback_host);
    let exposes_login = url.password().is_some() && !is_local;
    let chosen = match (url.scheme(), url.query()) {
        ("smtps", None) => return Ok(Encryption::Implicit),
        ("smtp", Some("tls=required")) => return Ok(Encryption::Required),
        ("smtp", None) if exposes_login || has_tls => return Ok(Encryption::Required),
        ("smtp", None | Some("tls=opportunistic")) => Encryption::Opportunistic,
        ("smtp", Some("tls=none")) => Encryption::None,
        ("smtp", Some(_)) => return Err("its only option is ?tls= with required, opportunistic or none".into()),
        _ => return Err(SMTP_FORMS.into()),
    };
    if exposes_login {
        return Err("the password could cross the network unencrypted; remove ?tls=, or the login".into());
    }
    Ok(chosen)
}

fn mailbox(value: &Value) -> Option<Mailbox> {
    value.parse(|text| {
        let mailbox = Some(text).filter(|text| !text.contains(char::is_control)).and_then(|text| text.parse().ok());
        mailbox.ok_or_else(|| "write an address, such as ops@example.com or Operations <ops@example.com>".into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str) -> Option<Encryption> {
        encryption(&url.parse().unwrap(), false).ok()
    }

    #[test]
    fn a_password_never_crosses_the_network_unencrypted() {
        assert_eq!(chosen("smtp://a:b@mail.example.com"), Some(Encryption::Required));
        assert_eq!(chosen("smtps://a:b@mail.example.com"), Some(Encryption::Implicit));
        assert_eq!(chosen("smtp://a:b@mail.example.com?tls=none"), None);
        assert_eq!(chosen("smtp://a:b@mail.example.com?tls=opportunistic"), None);
        assert_eq!(chosen("smtp://a:b@[::1]?tls=none"), Some(Encryption::None));
        assert_eq!(chosen("smtp://mail.example.com"), Some(Encryption::Opportunistic));
    }

    #[test]
    fn a_url_with_a_part_that_would_be_ignored_is_refused() {
        for url in [
            "https://mail",
            "smtp:mail",
            "smtp://a@mail",
            "smtp://mail/x",
            "smtp://mail?ssl=1",
            "smtps://mail?tls=none",
        ] {
            assert_eq!(chosen(url), None, "{url}");
        }
    }
}
