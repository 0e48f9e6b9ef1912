//! Builds HTTP clients. Those with the same certificates share one TLS context, since each context loads the system's
//! trust store.

use std::{collections::HashMap, path::Path, time::Duration};

use anyhow::Context as _;
use openssl::pkey::PKey;
use parking_lot::Mutex;
use reqwest::{ClientBuilder, Proxy};
use secrecy::{ExposeSecret as _, SecretString};
use tokio_native_tls::native_tls::{Certificate, Identity, TlsConnector};

use crate::config::Tls;

pub(super) const AGENT: &str = concat!("siding/", env!("CARGO_PKG_VERSION"));
/// Shorter than the five seconds after which the least patient servers close an idle connection.
pub(super) const IDLE_LIMIT: Duration = Duration::from_secs(4);
/// An HTTP/2 connection is given up when a ping, sent after this much silence, has no answer in as long again. All tries
/// share that connection, so without pings one that has died unnoticed would time out every one of them.
const PING_AFTER: Duration = Duration::from_secs(10);

/// Make one for each reading of the configuration, and drop it afterwards. Certificate files are read for each client
/// and compared by their content, so a client never gets the context of a file that has since changed.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<(Certificates, Protocols), TlsConnector>>);

/// What a client asks for in the TLS handshake, the preferred one first.
type Protocols = &'static [&'static str];
const HTTP_1: Protocols = &["http/1.1"];
const HTTP_2_OR_1: Protocols = &["h2", "http/1.1"];

/// Whom to trust when `tls.ca` is set.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Roots {
    Own,
    OwnAndSystem,
}

/// The content of a `tls` table's files.
#[derive(PartialEq, Eq, Hash)]
struct Certificates {
    authority: Option<(Vec<u8>, Roots)>,
    /// The certificate and the key.
    identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl Clients {
    /// For a client that follows no redirect, and uses no proxy but this one. Each client has its own connections.
    pub fn builder(&self, tls: &Tls, proxy: Option<&SecretString>, roots: Roots) -> anyhow::Result<ClientBuilder> {
        // When to try again is the engine's decision. This also spares a copy of every request.
        Ok(builder(self.tls(tls, roots)?, proxy)?.retry(reqwest::retry::never().max_retries_per_request(0)))
    }

    /// The same, with HTTP/2 for a server that offers it. A server that retires a connection says which requests it has
    /// not begun, and reqwest sends those again, at most twice.
    pub fn http2_builder(
        &self,
        tls: &Tls,
        proxy: Option<&SecretString>,
        roots: Roots,
    ) -> anyhow::Result<ClientBuilder> {
        let builder = builder(self.connector(tls, roots, HTTP_2_OR_1)?, proxy)?;
        Ok(builder.http2_keep_alive_interval(PING_AFTER).http2_keep_alive_timeout(PING_AFTER))
    }

    pub fn tls(&self, tls: &Tls, roots: Roots) -> anyhow::Result<TlsConnector> {
        self.connector(tls, roots, HTTP_1)
    }

    fn connector(&self, tls: &Tls, roots: Roots, protocols: Protocols) -> anyhow::Result<TlsConnector> {
        let key = (Certificates::read(tls, roots)?, protocols);
        let mut connectors = self.0.lock();
        if let Some(connector) = connectors.get(&key) {
            return Ok(connector.clone());
        }
        let connector = key.0.connector(protocols)?;
        connectors.insert(key, connector.clone());
        Ok(connector)
    }
}

fn builder(tls: TlsConnector, proxy: Option<&SecretString>) -> anyhow::Result<ClientBuilder> {
    let mut builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(AGENT)
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .pool_idle_timeout(IDLE_LIMIT);
    if let Some(proxy) = proxy {
        builder = builder.proxy(Proxy::all(proxy.expose_secret()).map_err(reqwest::Error::without_url)?);
    }
    Ok(builder)
}

impl Certificates {
    fn read(tls: &Tls, roots: Roots) -> anyhow::Result<Self> {
        let read = |path: &Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let authority = tls.ca.as_deref().map(read).transpose()?.map(|pem| (pem, roots));
        let identity = tls.identity.as_ref().map(|files| anyhow::Ok((read(&files.cert)?, read(&files.key)?)));
        Ok(Self { authority, identity: identity.transpose()? })
    }

    fn connector(&self, protocols: Protocols) -> anyhow::Result<TlsConnector> {
        let mut builder = TlsConnector::builder();
        builder.request_alpns(protocols);
        if let Some((pem, roots)) = &self.authority {
            builder.disable_built_in_roots(*roots == Roots::Own);
            for certificate in Certificate::stack_from_pem(pem)? {
                builder.add_root_certificate(certificate);
            }
        }
        if let Some((certificate, key)) = &self.identity {
            // Only PKCS#8 is taken, and keys often come in the older RSA or EC form.
            let key = PKey::private_key_from_pem(key)?.private_key_to_pem_pkcs8()?;
            builder.identity(Identity::from_pkcs8(certificate, &key)?);
        }
        Ok(builder.build()?)
    }
}
