//! Connects to a PostgreSQL server, Siding's own or a user's, where the library alone would not: with a bundle of
//! authorities, with a key in an older form, and through PgBouncer.

use std::{
    io::{self, Read as _, Write as _},
    net::{TcpStream, ToSocketAddrs as _},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use openssl::{
    pkey::PKey,
    ssl::{SslConnector, SslMethod},
    x509::{X509, store::X509StoreBuilder},
};
use sqlx::{
    ConnectOptions as _, Connection as _, Error, PgConnection, Result, Row as _,
    postgres::{PgConnectOptions, PgSslMode},
};
use tokio::time::timeout;
use url::Url;

/// For each step of finding a server's authority, and for the second connection that shows a pooler's mode.
const STEP_LIMIT: Duration = Duration::from_secs(3);
/// Its length, and the code that asks for TLS.
const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];
const POOLED: &str = "the server is a pooler in transaction mode, which gives each transaction another session, and Siding \
    needs its settings, locks and prepared statements to last; give this database or user pool_mode = session, or \
    connect to PostgreSQL itself";

#[derive(Clone)]
pub struct Server {
    options: PgConnectOptions,
    /// Files, which are read at each connection, so that a renewed one is used.
    authorities: Option<String>,
    key: Option<String>,
    /// `hostaddr`, or else the host.
    address: String,
    keeps_sessions: Arc<AtomicBool>,
}

/// What the library is given in place of the files.
#[derive(Clone, Default)]
pub struct Pems {
    authority: Option<Vec<u8>>,
    key: Option<Vec<u8>>,
}

fn wrong(text: String) -> Error {
    Error::Configuration(text.into())
}

fn read(parameter: &str, path: &str) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| wrong(format!("cannot read {parameter} {path}: {error}")))
}

impl Server {
    /// Connects to nothing.
    pub fn new(url: &str) -> Result<Self> {
        let url = Url::parse(url).map_err(|error| wrong(error.to_string()))?;
        // PgBouncer refuses a connection that starts with `extra_float_digits`.
        let options = PgConnectOptions::from_url(&url)?.application_name("siding").extra_float_digits(None);
        let parameter = |names: &[&str]| {
            url.query_pairs().filter(|(name, _)| names.contains(&&**name)).last().map(|it| it.1.into())
        };
        let file = |names, variable| {
            parameter(names)
                .or_else(|| std::env::var(variable).ok())
                .filter(|text: &String| !text.contains("-----BEGIN"))
        };
        let verifies = matches!(options.get_ssl_mode(), PgSslMode::VerifyCa | PgSslMode::VerifyFull);
        Ok(Self {
            authorities: file(&["sslrootcert", "ssl-root-cert", "ssl-ca"], "PGSSLROOTCERT").filter(|_| verifies),
            key: file(&["sslkey", "ssl-key"], "PGSSLKEY"),
            address: parameter(&["hostaddr"]).unwrap_or_else(|| options.get_host().trim_matches(['[', ']']).into()),
            options: options.disable_statement_logging(),
            keeps_sessions: Arc::default(),
        })
    }

    pub fn options(&self, Pems { authority, key }: &Pems) -> PgConnectOptions {
        let options = authority.iter().cloned().fold(self.options.clone(), PgConnectOptions::ssl_root_cert_from_pem);
        key.iter().fold(options, PgConnectOptions::ssl_client_key_from_pem)
    }

    /// With what further connections to this server need.
    pub async fn connect(&self) -> Result<(PgConnection, Pems)> {
        let mut pems = Pems::default();
        if self.authorities.is_some() || self.key.is_some() {
            let server = self.clone();
            pems = tokio::task::spawn_blocking(move || server.pems()).await.map_err(io::Error::other)??;
        }
        let options = self.options(&pems);
        let mut link = options.connect().await?;
        if !self.keeps_sessions.load(Relaxed) {
            match timeout(STEP_LIMIT, options.connect()).await {
                Ok(Ok(mut other)) => {
                    let is_pooled = shares_sessions(&mut link, &mut other).await?;
                    other.close().await?;
                    if is_pooled {
                        return Err(wrong(POOLED.into()));
                    }
                }
                // A user who may have only one connection is not behind such a pooler.
                _ => tracing::debug!("no second connection to PostgreSQL, so a pooler's mode is not known"),
            }
            self.keeps_sessions.store(true, Relaxed);
        }
        Ok((link, pems))
    }

    /// The library reads only the first certificate of a file, and only a key in PKCS#8.
    fn pems(&self) -> Result<Pems> {
        let key = |path: &String| {
            let key = PKey::private_key_from_pem_callback(&read("sslkey", path)?, |_| Ok(0));
            let unusable = |_| wrong(format!("sslkey {path} must hold a PEM private key without a passphrase"));
            key.and_then(|key| key.private_key_to_pem_pkcs8()).map_err(unusable)
        };
        let authority = |path: &String| {
            let mut bundle = X509::stack_from_pem(&read("sslrootcert", path)?).unwrap_or_default();
            let chosen = match bundle.len() {
                0 => return Err(wrong(format!("sslrootcert {path} holds no PEM certificate"))),
                1 => bundle.remove(0),
                _ => self.authority_among(bundle, path)?,
            };
            chosen.to_pem().map_err(|error| Error::Tls(error.into()))
        };
        Ok(Pems {
            key: self.key.as_ref().map(key).transpose()?,
            authority: self.authorities.as_ref().map(authority).transpose()?,
        })
    }

    /// Sees which one the server's certificate leads to. The real connection then verifies that, and the name, again.
    fn authority_among(&self, bundle: Vec<X509>, path: &str) -> Result<X509> {
        let mut attempts = (&*self.address, self.options.get_port())
            .to_socket_addrs()?
            .map(|to| TcpStream::connect_timeout(&to, STEP_LIMIT));
        let first = attempts.next().unwrap_or_else(|| Err(io::ErrorKind::NotFound.into()));
        let (mut stream, mut answer) = (first.or_else(|error| attempts.find_map(io::Result::ok).ok_or(error))?, [0]);
        stream.set_read_timeout(Some(STEP_LIMIT))?;
        stream.write_all(&TLS_REQUEST).and_then(|()| stream.read_exact(&mut answer))?;
        if answer != *b"S" {
            return Err(Error::Tls("the server does not offer TLS".into()));
        }
        let prepare = || {
            let (mut connector, mut store) = (SslConnector::builder(SslMethod::tls())?, X509StoreBuilder::new()?);
            bundle.into_iter().try_for_each(|certificate| store.add_cert(certificate))?;
            connector.set_cert_store(store.build());
            // The outcome is read below. A server that wants a client's certificate may break the handshake off.
            connector.set_verify(openssl::ssl::SslVerifyMode::NONE);
            connector
                .build()
                .configure()?
                .verify_hostname(false)
                .into_ssl(self.options.get_host().trim_matches(['[', ']']))
        };
        let mut link = prepare()
            .and_then(|ssl| openssl::ssl::SslStream::new(ssl, stream))
            .map_err(|error| Error::Tls(error.into()))?;
        let shaken = link.connect();
        match (link.ssl().verified_chain().and_then(|chain| chain.iter().last()), link.ssl().verify_result()) {
            (Some(root), openssl::x509::X509VerifyResult::OK) => Ok(root.to_owned()),
            (None, _) => {
                Err(io::Error::other(shaken.map_or_else(|error| error.to_string(), |()| "no certificate came".into()))
                    .into())
            }
            (_, fault) => Err(Error::Tls(
                format!("the server's certificate is from none of the authorities in sslrootcert {path}: {fault}")
                    .into(),
            )),
        }
    }
}

/// An idle pooler gives the two the same session, and a busy one gives one of them several.
async fn shares_sessions(one: &mut PgConnection, other: &mut PgConnection) -> Result<bool> {
    async fn session(link: &mut PgConnection) -> Result<i32> {
        sqlx::raw_sql("SELECT pg_backend_pid()").fetch_one(link).await?.try_get(0)
    }
    let (first, again, of_other) = (session(one).await?, session(one).await?, session(other).await?);
    Ok(first != again || first == of_other)
}
