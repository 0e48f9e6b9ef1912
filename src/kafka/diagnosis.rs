//! Turns librdkafka's errors into ones that name the cause.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rdkafka::{
    ClientContext,
    config::RDKafkaLogLevel,
    consumer::ConsumerContext,
    error::{KafkaError, RDKafkaErrorCode as Code},
};

use super::error::Error;
use crate::config::Secrets;

/// A call that times out does not say why. This remembers what any of a provider's connections last complained of.
#[derive(Clone)]
pub(super) struct Diagnosis {
    secrets: Secrets,
    latest: Arc<Mutex<Option<(Instant, Code, String)>>>,
    has_answered: Arc<AtomicBool>,
    events: Arc<AtomicU64>,
    has_oauth: bool,
    /// Why there is no token to log in with.
    lacking_token: Arc<Mutex<Option<String>>>,
}

impl Diagnosis {
    const RELEVANT: Duration = Duration::from_secs(45);

    pub fn new(secrets: &Secrets, has_oauth: bool) -> Self {
        let (latest, has_answered, events, lacking_token) = Default::default();
        Self { secrets: secrets.clone(), latest, has_answered, events, has_oauth, lacking_token }
    }

    /// While there is a `cause`, it explains every failure to reach a broker.
    pub fn lacks_token(&self, cause: Option<String>) {
        *self.lacking_token.lock() = cause;
    }

    /// How many complaints and lines for the log have come.
    pub fn events(&self) -> u64 {
        self.events.load(Relaxed)
    }

    /// The cluster has answered, so earlier complaints explain nothing that follows.
    pub fn answered(&self) {
        *self.latest.lock() = None;
        self.has_answered.store(true, Relaxed);
    }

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
                if let Some(cause) = self.lacking_token.lock().clone() {
                    return Error::Unreachable(cause);
                }
                Error::Unreachable(match latest {
                    Some((_, Code::Authentication, reason)) if self.has_oauth => {
                        format!("{reason}; check the provider's `oauth`, and the issuer and audience that the brokers expect")
                    }
                    Some((_, Code::Authentication, reason)) => {
                        format!("{reason}; check the provider's username, password and sasl_mechanism")
                    }
                    Some((_, Code::SSL, reason)) => format!("{reason}; check the provider's tls and security_protocol"),
                    Some((.., reason)) => reason,
                    None if self.has_answered.load(Relaxed) => "no broker answered in time".into(),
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
            | Code::CoordinatorLoadInProgress => {
                Error::Other(format!("the brokers do not say who serves {subject} ({code:?})"))
            }
            Code::InvalidSessionTimeout => Error::Other(
                "the brokers refuse the consumer group's session timeout, which is 6 s unless it is set; give the provider one \
                 that they allow, as in properties = { session.timeout.ms = 30000 }"
                    .into(),
            ),
            other => Error::Other(other.to_string()),
        }
    }
}

impl ClientContext for Diagnosis {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        self.events.fetch_add(1, Relaxed);
        tracing::debug!(target: "librdkafka", "{facility}: {}", self.secrets.redact(message.into()));
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.events.fetch_add(1, Relaxed);
        let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
        if matches!(code, Code::BrokerTransportFailure | Code::Resolve | Code::Authentication | Code::SSL) {
            // The tail times the attempt, which would make every repeat of one fault look new.
            let reason = reason.split(" (after ").next().unwrap_or(reason);
            *self.latest.lock() = Some((Instant::now(), code, self.secrets.redact(reason.into())));
        }
    }
}

impl ConsumerContext for Diagnosis {}
