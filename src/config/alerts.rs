//! `[alerts.NAME]`

use std::time::Duration;

use lettre::message::Mailbox;
use percent_encoding::percent_decode_str;
use secrecy::SecretString;
use url::Url;

use super::{
    connection, credentials,
    oauth::{self, TokenServer},
    reader::{Declarations, Shape, Table, keys, kinds::*, units::*},
    tls::{Tls, tls},
};
use crate::model::{Interest, QueueName, is_loopback_host};

const SMTP_FORMS: &str = "write smtp://USER:PASSWORD@HOST:587 for STARTTLS, or smtps://USER:PASSWORD@HOST:465";

/// One `[alerts.NAME]`.
#[derive(Debug)]
pub struct Recipient {
    pub name: String,
    /// `None` is every queue.
    pub queues: Option<Vec<QueueName>>,
    /// `None` is every alert. Otherwise only those about such messages.
    pub interest: Option<Interest>,
    pub remind_every: Option<Duration>,
    pub clear_after: Duration,
    pub channel: Channel,
    /// Why a notice that its server accepts may still not be shown.
    pub doubt: Option<String>,
}

#[derive(Debug)]
pub enum Channel {
    Email(Box<Email>),
    Webhook(Webhook, Style),
}

/// The shape of a webhook's notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Json,
    Slack,
    Teams,
    GoogleChat,
}

const STYLES: [(&str, Style); 4] =
    [("json", Style::Json), ("slack", Style::Slack), ("teams", Style::Teams), ("google-chat", Style::GoogleChat)];
/// The ends of the host names of the services that take only their own shape.
const PARTICULAR_HOSTS: [(&str, &str); 4] = [
    (".logic.azure.com", "teams"),
    (".powerplatform.com", "teams"),
    (".webhook.office.com", "teams"),
    ("chat.googleapis.com", "google-chat"),
];

#[derive(Debug)]
pub enum MailLogin {
    Password(SecretString),
    Token(TokenServer),
}

#[derive(Debug)]
pub struct Email {
    pub host: String,
    pub port: u16,
    pub encryption: Encryption,
    pub tls: Tls,
    pub login: Option<(String, MailLogin)>,
    pub from: Mailbox,
    pub to: Vec<Mailbox>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encryption {
    None,
    /// STARTTLS, if the server offers it.
    Opportunistic,
    /// STARTTLS.
    Required,
    /// TLS from the first byte.
    Implicit,
}

#[derive(Debug)]
pub struct Webhook {
    /// Its path is often the password: never show it.
    pub url: SecretString,
    pub token: Option<SecretString>,
    pub tls: Tls,
    pub proxy: Option<SecretString>,
}

/// With the recipient's `doubt`.
type ReadChannel = fn(&Table) -> Option<(Channel, Option<String>)>;

const TYPES: &[(&str, ReadChannel, Declarations)] =
    &[("email", email, EmailKeys::declarations), ("webhook", webhook, WebhookKeys::declarations)];

keys! {
    pub struct Keys {
        /// How notices are sent.
        r#type: Option<ReadChannel> = types(TYPES).required("\"email\" (or \"webhook\")"),
        /// Only the alerts about these.
        queues = later(Shape::Text.list()),
        /// Only the alerts about parked messages that are assigned to one of these.
        assignees: Option<Vec<String>> = non_empty_list(parsed(name)),
        /// Only the alerts about parked messages of these external systems.
        systems: Option<Vec<String>> = non_empty_list(parsed(name)),
        /// Only the alerts about parked messages whose error one of these rules matched.
        rules = later(Shape::Text.list()),
        /// 0s sends no reminders.
        remind_every: Duration = duration(Duration::ZERO..=366 * DAY).or("1d"),
        /// How long an alert must stay clear before that is announced.
        clear_after: Duration = duration(Duration::ZERO..=HOUR).or("1m"),
    }
}

keys! {
    struct EmailKeys {
        /// smtp://USER:PASSWORD@HOST or smtps://…
        smtp_url = later(Shape::Text).hidden().required("\"${SMTP_URL}\""),
        /// The sender's address.
        from: Option<Mailbox> = parsed(mailbox).required("\"siding@example.com\""),
        /// The addresses that notices go to.
        to: Option<Vec<Mailbox>> = non_empty_list(parsed(mailbox)).required("[\"ops@example.com\"]"),
        /// The certificates to trust, and one to show.
        tls: Tls = tls(),
        /// Logs in as the URL's user with a token from this server, in place of a password.
        oauth: Option<TokenServer> = table(oauth::server_keys, oauth::server),
    }
}

keys! {
    struct WebhookKeys {
        /// Where notices are posted.
        url: Option<Url> = text(credentials::http_url).hidden().required("\"${WEBHOOK_URL}\""),
        /// A bearer token.
        token: Option<SecretString> = text(credentials::token),
        /// The shape of a notice: Siding's own, or a chat service's.
        style: Style = choice(&STYLES).or("json"),
    } with { connection: connection::Keys }
}

/// `rules` is `None` if they have a mistake of their own.
pub fn read(name: &str, table: &Table, queues: &[&str], rules: Option<&[&str]>) -> Option<Recipient> {
    let keys = Keys::of(table);
    let interest = Interest {
        assignees: keys.assignees.value.unwrap_or_default(),
        systems: keys.systems.value.unwrap_or_default(),
        rules: keys.rules.non_empty_list(|item| item.reference("rules", rules?).map(Into::into)).unwrap_or_default(),
    };
    let queues = keys.queues.non_empty_list(|item| item.reference("queues", queues).map(Into::into));
    let (channel, doubt) = table.of_type(keys.r#type.value)?(table)?;
    Some(Recipient {
        name: name.into(),
        queues,
        interest: Some(interest).filter(|interest| *interest != Interest::default()),
        remind_every: Some(keys.remind_every.value).filter(|every| !every.is_zero()),
        clear_after: keys.clear_after.value,
        channel,
        doubt,
    })
}

fn webhook(table: &Table) -> Option<(Channel, Option<String>)> {
    let WebhookKeys { url, token, style, connection } = WebhookKeys::of(table);
    credentials::warn_if_sent_elsewhere(&url, &[&token]);
    let (tls, proxy) = connection.to(url.value.as_ref());
    let address = url.value.as_ref()?;
    let particular = PARTICULAR_HOSTS.iter().find(|(end, _)| !style.is_set() && host(address).ends_with(end));
    let advice =
        particular.map(|(_, style)| format!("set style = \"{style}\", or \"json\" if it is a flow of your own"));
    advice
        .iter()
        .for_each(|advice| url.warn("looks like a chat service that shows only notices of its own shape", advice));
    let doubt = advice.map(|advice| format!("its service drops notices of this shape; {advice}"));
    Some((
        Channel::Webhook(Webhook { url: address.as_str().into(), token: token.value, tls, proxy }, style.value),
        doubt,
    ))
}

fn email(table: &Table) -> Option<(Channel, Option<String>)> {
    let EmailKeys { smtp_url, from, to, tls, oauth } = EmailKeys::of(table);
    let (encryption, url) = smtp_url.parse(|text| {
        let url = credentials::url(&smtp_url, text)?;
        Ok((encryption(&url, tls.is_set(), oauth.is_set())?, url))
    })?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let usual_port = match encryption {
        Encryption::None | Encryption::Opportunistic => 25,
        Encryption::Required => 587,
        Encryption::Implicit => 465,
    };
    let login =
        oauth.value.map(MailLogin::Token).or(url.password().map(|text| MailLogin::Password(decode(text).into())));
    let email = Email {
        host: host(&url).into(),
        port: url.port().unwrap_or(usual_port),
        login: login.map(|login| (decode(url.username()), login)),
        encryption,
        tls: tls.value,
        from: from.value?,
        to: to.value?,
    };
    Some((Channel::Email(email.into()), None))
}

fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

fn encryption(url: &Url, has_tls: bool, has_oauth: bool) -> Result<Encryption, String> {
    let has_login = has_oauth || url.password().is_some();
    if has_oauth && (url.username().is_empty() || url.password().is_some()) {
        return Err("with `oauth`, name the mailbox and no password, as in smtp://siding%40example.com@HOST:587".into());
    } else if host(url).is_empty() || url.path().len() > 1 || url.username().is_empty() == has_login {
        return Err(SMTP_FORMS.into());
    }
    let is_local = url.host_str().is_some_and(is_loopback_host);
    let exposes_login = has_login && !is_local;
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

fn name(text: &str) -> Result<String, String> {
    Some(text.trim().to_owned()).filter(|name| !name.is_empty()).ok_or_else(|| "write a name".into())
}

fn mailbox(text: &str) -> Result<Mailbox, String> {
    let mailbox = Some(text).filter(|text| !text.contains(char::is_control)).and_then(|text| text.parse().ok());
    mailbox.ok_or_else(|| "write an address, such as ops@example.com or Operations <ops@example.com>".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str) -> Option<Encryption> {
        encryption(&url.parse().unwrap(), false, false).ok()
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
