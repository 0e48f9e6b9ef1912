//! Opens a connection with its one session, to the first of a provider's servers that takes it.

use std::{fmt::Display, net::Shutdown, time::Duration};

use anyhow::{Context as _, anyhow};
use fe2o3_amqp::{
    Session,
    connection::{ConnectionHandle, OpenError},
    sasl_profile::SaslProfile,
    session::SessionHandle,
    types::primitives::Symbol,
};
use openssl::pkey::PKey;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::ExposeSecret as _;
use tokio::{net::TcpStream, time::timeout};
use tokio_native_tls::native_tls::{Certificate, Identity, TlsConnector};

use super::{
    Error, Result,
    frames::{Frames, Messages},
};
use crate::config::{AmqpAddress, AmqpProvider, AmqpServer, Broker, Tls};

/// For each server to connect, and for each request after that to be answered.
pub const ANSWER_LIMIT: Duration = Duration::from_secs(10);
pub const CLOSE_LIMIT: Duration = Duration::from_secs(1);
/// A broker that sends nothing for this long, not even a heartbeat, is gone.
const SILENCE_LIMIT_MS: u32 = 30_000;

pub struct Connection {
    /// First, so that it is shut before the others are dropped.
    pub socket: Socket,
    pub session: SessionHandle<()>,
    pub handle: ConnectionHandle<()>,
    pub messages: Messages,
}

/// Ends the connection when dropped. The library would wait for a broker that hangs, and would close the links, which
/// deletes a durable subscription.
pub struct Socket(std::net::TcpStream);

impl Socket {
    pub fn shut(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.shut();
    }
}

/// Whether the provider lets Siding in.
pub async fn probe(provider: &AmqpProvider) -> Result<()> {
    let mut connection = Connection::open(provider, &anonymous_id()).await?;
    let _ = timeout(CLOSE_LIMIT, connection.handle.close()).await;
    Ok(())
}

pub fn anonymous_id() -> String {
    format!("siding-{:016x}", fastrand::u64(..))
}

impl Connection {
    /// The JMS brokers let in only one connection with a `client_id` at a time.
    pub async fn open(provider: &AmqpProvider, client_id: &str) -> Result<Self> {
        let mut failures = Vec::new();
        for server in &provider.servers {
            match timeout(ANSWER_LIMIT, Box::pin(Self::open_one(provider, server, client_id))).await {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(error)) => failures.push(format!("{server}: {error:#}")),
                Err(_) => failures.push(format!("{server}: no answer within {ANSWER_LIMIT:?}")),
            }
        }
        Err(Error(format!("cannot connect to provider {}: {}", provider.name, failures.join("; "))))
    }

    async fn open_one(provider: &AmqpProvider, server: &AmqpServer, client_id: &str) -> anyhow::Result<Self> {
        let stream = TcpStream::connect((&*server.host, server.port)).await?.into_std()?;
        stream.set_nodelay(true)?;
        let (socket, stream) = (Socket(stream.try_clone()?), TcpStream::from_std(stream)?);
        let login = provider.login.as_ref().map_or(SaslProfile::Anonymous, |(username, password)| SaslProfile::Plain {
            username: username.clone(),
            password: password.expose_secret().into(),
        });
        let host = provider.virtual_host.as_ref().map_or_else(|| server.host.clone(), |name| format!("vhost:{name}"));
        let builder = fe2o3_amqp::Connection::builder()
            .container_id(client_id)
            .hostname(&*host)
            .sasl_profile(login)
            .idle_time_out(SILENCE_LIMIT_MS)
            .add_desired_capabilities("sole-connection-for-container");
        let messages = Messages::default();
        let opened = if server.tls {
            let connector = tokio_native_tls::TlsConnector::from(connector(&provider.tls)?);
            let stream = connector.connect(&server.host, stream).await;
            let stream = stream.map_err(|error| anyhow!("TLS failed, so check `tls`: {error}"))?;
            builder.open_with_stream(Frames::new(stream, &messages)).await
        } else {
            builder.open_with_stream(Frames::new(stream, &messages)).await
        };
        let mut handle = opened.map_err(|error| match error {
            OpenError::SaslError { .. } => anyhow!("the broker refused the login; check `username` and `password`"),
            OpenError::ProtocolHeaderMismatch(_) => anyhow!(
                "this port does not speak AMQP 1.0 with SASL; use the broker's AMQP connector (usually 5672, or 5671 \
                 with amqps://)"
            ),
            other => anyhow!("{other}"),
        })?;
        let session = Session::begin(&mut handle).await.map_err(|error| anyhow!("{error}"))?;
        Ok(Self { socket, session, handle, messages })
    }
}

fn connector(tls: &Tls) -> anyhow::Result<TlsConnector> {
    let read = |path: &std::path::Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let mut builder = TlsConnector::builder();
    if let Some(ca) = &tls.ca {
        builder.disable_built_in_roots(true);
        for certificate in Certificate::stack_from_pem(&read(ca)?)? {
            builder.add_root_certificate(certificate);
        }
    }
    if let Some(identity) = &tls.identity {
        let key = PKey::private_key_from_pem(&read(&identity.key)?)?.private_key_to_pem_pkcs8()?;
        builder.identity(Identity::from_pkcs8(&read(&identity.cert)?, &key)?);
    }
    Ok(builder.build()?)
}

/// The address as its broker wants it, and the capabilities that say what it is. IBM MQ takes one without them for a
/// topic.
pub fn terminus(AmqpAddress { provider, name, is_topic }: &AmqpAddress) -> (String, Vec<Symbol>) {
    let kind = if *is_topic { "topic" } else { "queue" };
    let address = match provider.broker {
        Broker::ActiveMq if !name.contains("://") => format!("{kind}://{name}"),
        Broker::RabbitMq if !name.starts_with('/') => {
            format!("/queues/{}", utf8_percent_encode(name, NON_ALPHANUMERIC))
        }
        _ => name.clone(),
    };
    (address, vec![kind.into()])
}

pub async fn attached<Link>(
    address: &AmqpAddress,
    attach: impl Future<Output = std::result::Result<Link, impl Display>>,
) -> Result<Link> {
    let cause = match timeout(ANSWER_LIMIT, attach).await {
        Ok(Ok(link)) => return Ok(link),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("no answer within {ANSWER_LIMIT:?}"),
    };
    Err(Error(format!("cannot open {address}; check that it exists and that the user may use it: {cause}")))
}

pub fn lost(address: &AmqpAddress, cause: impl Display) -> Error {
    Error(format!("lost the link to {address}: {cause}"))
}
