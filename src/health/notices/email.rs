//! Sends a notice over SMTP, on a connection of its own.

use lettre::{
    AsyncSmtpTransport, AsyncTransport as _, Message, Tokio1Executor,
    message::header::{ContentType, HeaderName, HeaderValue},
    transport::smtp::{
        AsyncSmtpTransportBuilder,
        authentication::{Credentials, Mechanism},
        client::{Certificate, CertificateStore, Identity, Tls, TlsParameters},
        extension::ClientId,
    },
};
use openssl::{pkey::PKey, x509::X509};
use secrecy::ExposeSecret;

use super::wording::NoticeText;
use crate::{
    config::{Email, Encryption, MailLogin},
    http::fetch_token,
};

pub struct Mailer {
    transport: AsyncSmtpTransportBuilder,
}

impl Mailer {
    pub fn new(settings: &Email) -> anyhow::Result<Self> {
        let Email { host, port, from, .. } = settings;
        let tls = match settings.encryption {
            Encryption::None => Tls::None,
            Encryption::Opportunistic => Tls::Opportunistic(tls(settings)?),
            Encryption::Required => Tls::Required(tls(settings)?),
            Encryption::Implicit => Tls::Wrapper(tls(settings)?),
        };
        let transport = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(host)
            .port(*port)
            .tls(tls)
            .hello_name(ClientId::Domain(from.email.domain().into()));
        Ok(Self { transport })
    }

    /// `settings` are those that it was made with. Notices are rare, so each gets a token of its own.
    pub async fn send(&self, settings: &Email, text: &NoticeText) -> Result<(), String> {
        let (Email { host, port, from, to, login, .. }, transport) = (settings, self.transport.clone());
        let transport = match login {
            None => transport,
            Some((user, MailLogin::Password(password))) => {
                transport.credentials(Credentials::new(user.clone(), password.expose_secret().into()))
            }
            Some((user, MailLogin::Token(server))) => {
                let (token, _) = fetch_token(server).await?;
                transport.credentials(Credentials::new(user.clone(), token)).authentication(vec![Mechanism::Xoauth2])
            }
        };
        // Without it, out-of-office replies come back.
        let automatic = HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into());
        let message = Message::builder()
            .from(from.clone())
            .subject(&text.title)
            .message_id(Some(format!("<{}@{}>", text.key, from.email.domain())))
            .raw_header(automatic)
            .header(ContentType::TEXT_PLAIN);
        let message = to.iter().fold(message, |message, to| message.to(to.clone())).body(text.body.clone());
        let message = message.map_err(|error| format!("the mail cannot be written: {error}"))?;
        let sent = transport.build::<Tokio1Executor>().send(message).await;
        sent.map(drop).map_err(|error| format!("mail server {host}:{port}: {error}"))
    }
}

fn tls(Email { host, tls, .. }: &Email) -> anyhow::Result<TlsParameters> {
    let mut builder = TlsParameters::builder(host.clone());
    if let Some(ca) = &tls.ca {
        builder = builder.certificate_store(CertificateStore::None);
        for certificate in X509::stack_from_pem(&std::fs::read(ca)?)? {
            builder = builder.add_root_certificate(Certificate::from_der(certificate.to_der()?)?);
        }
    }
    if let Some(identity) = &tls.identity {
        let key = PKey::private_key_from_pem(&std::fs::read(&identity.key)?)?.private_key_to_pem_pkcs8()?;
        builder = builder.identify_with(Identity::from_pem(&std::fs::read(&identity.cert)?, &key)?);
    }
    Ok(builder.build()?)
}
