//! Turns a provider's settings into librdkafka's, and its errors into ones that name the cause.

use std::{
    ops::Deref,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rdkafka::{
    ClientConfig, ClientContext,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, ConsumerContext},
    error::{KafkaError, RDKafkaErrorCode as Code},
};
use secrecy::ExposeSecret;

use super::{Error, Result};
use crate::config::{KafkaProvider, Secrets};

/// A Kafka cluster, and what is needed to make clients for it.
#[derive(Clone)]
pub struct Provider {
    settings: Arc<KafkaProvider>,
    secrets: Secrets,
}

impl Provider {
    pub fn new(settings: &KafkaProvider, secrets: &Secrets) -> Self {
        Self { settings: Arc::new(settings.clone()), secrets: secrets.clone() }
    }

    /// `defaults` give way to the provider's `properties`.
    pub(super) fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let KafkaProvider { bootstrap_servers, tls, sasl, properties, .. } = &*self.settings;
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
            ("reconnect.backoff.max.ms", "2000"),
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
        if let Some(sasl) = sasl {
            config.set("sasl.mechanism", sasl.mechanism).set("sasl.username", &sasl.username);
            config.set("sasl.password", sasl.password.expose_secret());
        }
        let protocol = match (sasl.is_some(), tls.is_some()) {
            (false, false) => "plaintext",
            (false, true) => "ssl",
            (true, false) => "sasl_plaintext",
            (true, true) => "sasl_ssl",
        };
        config.set("security.protocol", protocol).set("bootstrap.servers", bootstrap_servers);
        config
    }

    /// A consumer that never moves or commits a position by itself.
    pub(super) fn consumer_config(&self, group_id: &str, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = self.config(defaults);
        config.set("group.id", group_id).set("group.protocol", "classic").set("auto.offset.reset", "error");
        config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
        config.set("isolation.level", "read_committed").set("enable.partition.eof", "true");
        config
    }

    pub(super) fn diagnosis(&self) -> Diagnosis {
        Diagnosis { secrets: self.secrets.clone(), latest: Mutex::default() }
    }
}

/// What librdkafka has against each of a provider's `properties`. Values are left out, since they may be secret.
pub fn check_properties(settings: &KafkaProvider) -> Vec<String> {
    let problem = |(key, value): (&String, &secrecy::SecretString)| {
        let error = ClientConfig::new().set(key, value.expose_secret()).create_native_config().err()?;
        Some(match error {
            KafkaError::ClientConfig(rdkafka::types::RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..) => {
                format!("librdkafka has no property {key:?}")
            }
            _ => format!("librdkafka does not accept the value of {key:?}"),
        })
    };
    settings.properties.iter().filter_map(problem).collect()
}

/// A call that times out does not say why. This remembers what the connection last complained of.
pub(super) struct Diagnosis {
    secrets: Secrets,
    latest: Mutex<Option<(Instant, Code, String)>>,
}

impl Diagnosis {
    const RELEVANT: Duration = Duration::from_secs(45);

    /// `subject` is the topic or group that the call was about.
    pub fn explain(&self, error: &KafkaError, subject: &str) -> Error {
        match (error, error.rdkafka_error_code()) {
            (KafkaError::ClientConfig(_, _, key, _), _) => Error::Other(format!("the property {key:?} is not valid")),
            (_, Some(code)) => self.explain_code(code, subject),
            (_, None) => Error::Other(self.secrets.redact(error.to_string())),
        }
    }

    pub fn explain_code(&self, code: Code, subject: &str) -> Error {
        match code {
            Code::UnknownTopic | Code::UnknownTopicOrPartition | Code::UnknownTopicId => Error::NoTopic(subject.into()),
            Code::TopicAuthorizationFailed => Error::Denied(format!("topic {subject}")),
            Code::GroupAuthorizationFailed => Error::Denied("the queue's consumer group (group_id)".into()),
            Code::OperationTimedOut
            | Code::TimedOutQueue
            | Code::MessageTimedOut
            | Code::BrokerTransportFailure
            | Code::AllBrokersDown
            | Code::DestroyBroker
            | Code::Resolve
            | Code::Authentication
            | Code::SSL
            | Code::WaitingForCoordinator => {
                let latest = self.latest.lock().clone().filter(|(at, ..)| at.elapsed() < Self::RELEVANT);
                Error::Unreachable(match latest {
                    Some((_, Code::Authentication, reason)) => {
                        format!("{reason}; check the provider's username, password and sasl_mechanism")
                    }
                    Some((_, Code::SSL, reason)) => format!("{reason}; check the provider's tls and security_protocol"),
                    Some((.., reason)) => reason,
                    None => "no broker answered in time; check the provider's bootstrap_servers".into(),
                })
            }
            Code::UnknownPartition
            | Code::UnknownLeaderEpoch
            | Code::FencedLeaderEpoch
            | Code::LeaderNotAvailable
            | Code::NotLeaderForPartition
            | Code::NotCoordinator
            | Code::CoordinatorNotAvailable
            | Code::CoordinatorLoadInProgress => Error::Other(format!(
                "the brokers are still choosing who serves {subject}, which passes by itself ({code:?})"
            )),
            other => Error::Other(other.to_string()),
        }
    }
}

impl ClientContext for Diagnosis {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(target: "librdkafka", "{facility}: {}", self.secrets.redact(message.into()));
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
        if matches!(code, Code::BrokerTransportFailure | Code::Resolve | Code::Authentication | Code::SSL) {
            // The tail times the attempt, which would make every repeat of one fault look new.
            let reason = reason.split(" (after ").next().unwrap_or(reason);
            *self.latest.lock() = Some((Instant::now(), code, self.secrets.redact(reason.into())));
        }
    }
}

impl ConsumerContext for Diagnosis {}

/// A consumer that is closed on a thread of its own, because closing has no deadline.
pub(super) struct Consumer(Option<BaseConsumer<Diagnosis>>);

impl Consumer {
    pub fn create(provider: &Provider, config: &ClientConfig) -> Result<Self> {
        let created = config.create_with_context(provider.diagnosis());
        created.map(|consumer| Self(Some(consumer))).map_err(|error| provider.diagnosis().explain(&error, ""))
    }
}

impl Deref for Consumer {
    type Target = BaseConsumer<Diagnosis>;
    fn deref(&self) -> &Self::Target {
        self.0.as_ref().expect("taken only by drop")
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        let consumer = self.0.take();
        let _ = std::thread::Builder::new().name("kafka-close".into()).spawn(move || drop(consumer));
    }
}
