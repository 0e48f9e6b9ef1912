//! Turns a provider's settings into librdkafka's.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use rdkafka::{
    ClientConfig, ClientContext,
    config::{FromClientConfigAndContext, RDKafkaLogLevel},
    error::{KafkaError, KafkaResult},
};
use secrecy::ExposeSecret;

use super::{
    diagnosis::Diagnosis,
    ffi::tokens::{LoggedIn, Native},
    login::Tokens,
};
use crate::config::{KafkaProvider, Sasl, Secrets};

/// What is needed to make a client for one cluster.
pub(super) struct Connector {
    settings: KafkaProvider,
    pub diagnosis: Diagnosis,
    tokens: Option<Arc<Tokens>>,
    /// The address of each broker that the cluster last named.
    pub learned: Mutex<BTreeMap<i32, String>>,
}

impl Connector {
    pub fn new(settings: &KafkaProvider, secrets: &Secrets) -> Self {
        let diagnosis = Diagnosis::new(secrets, matches!(settings.sasl, Some(Sasl::Token(_))));
        let tokens = match &settings.sasl {
            Some(Sasl::Token(oauth)) => Some(Tokens::new(&oauth.source, &oauth.extensions, &diagnosis, secrets)),
            _ => None,
        };
        Self { settings: settings.clone(), diagnosis, tokens, learned: Mutex::default() }
    }

    /// Every client is made here, so that each gets the provider's tokens.
    pub fn create<C: ClientContext, T>(&self, config: &ClientConfig, context: C) -> KafkaResult<LoggedIn<T>>
    where
        T: FromClientConfigAndContext<C> + Native,
    {
        let client = config.create_with_context(context)?;
        Ok(match &self.tokens {
            Some(tokens) => tokens.supply(client),
            None => LoggedIn::new(client, None),
        })
    }

    pub fn bootstrap_servers(&self) -> &str {
        &self.settings.bootstrap_servers
    }

    /// `defaults` give way to the provider's `properties`.
    pub fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let KafkaProvider { bootstrap_servers, tls, sasl, properties, .. } = &self.settings;
        let mut config = ClientConfig::new();
        config.set_log_level(if tracing::enabled!(tracing::Level::DEBUG) {
            RDKafkaLogLevel::Debug
        } else {
            RDKafkaLogLevel::Emerg
        });
        let shared = [
            ("client.id", "siding"),
            ("socket.keepalive.enable", "true"),
            ("socket.timeout.ms", "15000"),
            ("socket.connection.setup.timeout.ms", "10000"),
            ("reconnect.backoff.max.ms", "1000"),
            ("allow.auto.create.topics", "false"),
            ("enable.metrics.push", "false"),
        ];
        for (key, value) in shared.iter().chain(defaults) {
            config.set(*key, *value);
        }
        if let Some(tls) = tls {
            // The vendored OpenSSL does not know where this system keeps its roots.
            let ca = tls.ca.clone().or_else(|| openssl_probe::probe().cert_file);
            config.set("ssl.ca.location", ca.map_or("probe".into(), |path| path.display().to_string()));
            if let Some(identity) = &tls.identity {
                config.set("ssl.certificate.location", identity.cert.display().to_string());
                config.set("ssl.key.location", identity.key.display().to_string());
            }
        }
        for (key, value) in properties {
            config.set(key, value.expose_secret());
        }
        match sasl {
            Some(Sasl::Password { mechanism, username, password }) => {
                config.set("sasl.mechanism", *mechanism).set("sasl.username", username);
                config.set("sasl.password", password.expose_secret());
            }
            Some(Sasl::Token(_)) => _ = config.set("sasl.mechanism", "OAUTHBEARER"),
            None => {}
        }
        let protocol = match (sasl.is_some(), tls.is_some()) {
            (false, false) => "plaintext",
            (false, true) => "ssl",
            (true, false) => "sasl_plaintext",
            (true, true) => "sasl_ssl",
        };
        // The only broker that the settings name may be the one that has died.
        let learned = self.learned.lock();
        let servers: Vec<_> = std::iter::once(bootstrap_servers).chain(learned.values()).map(String::as_str).collect();
        config.set("security.protocol", protocol).set("bootstrap.servers", servers.join(","));
        config
    }

    /// For a consumer that never moves or commits a position by itself.
    pub fn consumer_config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = self.config(defaults);
        config.set("group.protocol", "classic").set("auto.offset.reset", "error");
        config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
        config.set("isolation.level", "read_committed").set("enable.partition.eof", "true");
        config
    }
}

/// What librdkafka has against each of a provider's `properties`. Values are left out, since they may be secret.
pub fn check_properties(settings: &KafkaProvider) -> Vec<(&str, String)> {
    let problems = settings.properties.iter().filter_map(|(key, value)| {
        let problem = match ClientConfig::new().set(key, value.expose_secret()).create_native_config().err()? {
            KafkaError::ClientConfig(rdkafka::types::RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..) => {
                format!("librdkafka has no property {key:?}")
            }
            _ => format!("librdkafka does not accept the value of {key:?}"),
        };
        Some((&**key, problem))
    });
    problems.collect()
}
