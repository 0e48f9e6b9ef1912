//! Tries an end point as far as that can be done without sending a message or changing anything.

use std::{path::Path, time::Duration};

use secrecy::ExposeSecret as _;
use tokio::{net::TcpStream, time::timeout};
use url::Url;

use super::http::Address;
use crate::{
    config::{self, Http, HttpAuth, Secrets, Sql, Target, TokenServer},
    http::{Clients, Roots, fetch_token_trusting},
    kafka::Provider,
    sql::{Fault, Plan, Server},
};

const TIME_LIMIT: Duration = Duration::from_secs(20);

pub struct Probed {
    /// What was found to work, or what does not. `None` if nothing could be tried.
    pub tried: Option<Result<String, String>>,
    pub untried: Option<&'static str>,
}

pub async fn probe(settings: &config::Endpoint, secrets: &Secrets) -> Probed {
    let tried = async {
        Some(match &settings.target {
            Target::Http(http) => server(http).await,
            Target::Maximo(maximo) => server(&maximo.http).await,
            Target::Sql(sql) => database(sql, settings.timeout).await,
            Target::File(directory) => folder(&directory.path),
            Target::Kafka(kafka) => {
                let found =
                    Provider::new(&kafka.provider, secrets).check_writing(&kafka.topic, kafka.exactly_once).await;
                found.map_err(|error| error.to_string())
            }
            Target::Amqp(_) => return None,
        })
    };
    let late = |_| Some(Err(format!("there was no answer within {TIME_LIMIT:?}")));
    let tried = timeout(TIME_LIMIT, tried).await.unwrap_or_else(late);
    let untried = match &settings.target {
        _ if matches!(tried, Some(Err(_))) => None,
        Target::Http(Http { proxy: Some(_), .. }) => Some("the target behind the proxy, which would take a request"),
        Target::Http(_) | Target::Maximo(_) => Some("its path and login, which would take a request"),
        Target::Sql(_) => Some("the rights to run its statements and to create its marker table"),
        Target::Kafka(kafka) if kafka.exactly_once => Some("the rights on its transactional ids"),
        Target::Amqp(_) => Some("its address, which the broker might create if it were opened"),
        Target::File(_) | Target::Kafka(_) => None,
    };
    Probed { tried, untried }
}

async fn server(settings: &Http) -> Result<String, String> {
    let url = match &settings.proxy {
        Some(proxy) => Url::parse(proxy.expose_secret()).map_err(|error| error.to_string())?,
        None => Address::new(settings.url.expose_secret()).map_err(|error| error.to_string())?.0.base().clone(),
    };
    let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    let (name, host) = (
        format!("{}{host}:{port}", if settings.proxy.is_some() { "the proxy " } else { "" }),
        host.trim_matches(['[', ']']),
    );
    let stream =
        TcpStream::connect((host, port)).await.map_err(|error| format!("cannot connect to {name}: {error}"))?;
    let mut found = format!("{name} takes connections");
    if url.scheme() == "https" {
        let connector = Clients::default().tls(&settings.tls, Roots::Own).map_err(|error| format!("{error:#}"))?;
        let shaken = tokio_native_tls::TlsConnector::from(connector).connect(host, stream).await;
        shaken.map_err(|error| format!("TLS with {name} failed: {error}"))?;
        found += ", and its certificate is trusted";
    }
    if let Some(HttpAuth::OAuth2(client)) = &settings.auth {
        let server = TokenServer { client: client.clone(), tls: settings.tls.clone(), proxy: settings.proxy.clone() };
        fetch_token_trusting(&server, Roots::OwnAndSystem).await?;
        found += "; the token server gives a token";
    }
    Ok(found)
}

async fn database(settings: &Sql, limit: Duration) -> Result<String, String> {
    let statements = settings.steps.iter().chain(&settings.tombstone_step).map(|step| step.statement.clone());
    let server = Server::new(&settings.database, limit).map_err(|error| error.to_string())?;
    server.connect(&Plan::new(statements.collect(), None, limit)).await.map_err(Fault::into_text)?;
    Ok(format!("{} lets Siding in, and understands its statements", settings.database))
}

fn folder(path: &Path) -> Result<String, String> {
    let nearest = path.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
    tempfile::tempfile_in(nearest).map_err(|error| format!("cannot write in {}: {error}", nearest.display()))?;
    Ok(format!(
        "{} {}",
        path.display(),
        if nearest == path { "can be written to" } else { "does not exist, and will be created" }
    ))
}
