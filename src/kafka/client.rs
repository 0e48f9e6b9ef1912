//! A consumer that joins no group, and the closing of any client.

use std::time::Duration;

use rdkafka::{
    ClientConfig, bindings,
    consumer::{BaseConsumer, Consumer as _},
    error::{KafkaError, RDKafkaErrorCode as Code},
};

use super::{connector::Connector, diagnosis::Diagnosis, error::Result, ffi::tokens::LoggedIn};

/// How many complaints are read at a time.
const COMPLAINTS: usize = 1000;

pub struct Client(ClosedAside<LoggedIn<BaseConsumer<Diagnosis>>>);

impl Client {
    pub(super) fn create(config: &ClientConfig, connector: &Connector) -> Result<Self> {
        let diagnosis = &connector.diagnosis;
        let created = connector.create(config, diagnosis.clone());
        created.map(|consumer| Self(ClosedAside::new(consumer))).map_err(|error| diagnosis.explain(&error, ""))
    }

    pub(super) fn consumer(&self) -> &BaseConsumer<Diagnosis> {
        &self.0
    }

    pub fn native(&self) -> *mut bindings::rd_kafka_t {
        self.consumer().client().native_ptr()
    }

    /// Complaints about a connection reach the diagnosis only through a poll, and would otherwise pile up.
    /// Gives the refusal of the client's consumer group, if that was among them.
    pub fn hear_complaints(&self) -> Option<KafkaError> {
        let mut refusal = None;
        for _ in 0..COMPLAINTS {
            let heard = self.consumer().context().events();
            // A poll that has passed on a line for the log returns nothing, like one that found nothing.
            match self.consumer().poll(Duration::ZERO) {
                None if self.consumer().context().events() == heard => break,
                Some(Err(error)) if error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed) => {
                    refusal = Some(error)
                }
                _ => {}
            }
        }
        refusal
    }
}

/// A client that is closed on a thread of its own, because closing has no deadline.
pub struct ClosedAside<T: Send + 'static>(Option<T>);

impl<T: Send> ClosedAside<T> {
    pub fn new(client: T) -> Self {
        Self(Some(client))
    }
}

impl<T: Send> std::ops::Deref for ClosedAside<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("taken only by drop")
    }
}

impl<T: Send> Drop for ClosedAside<T> {
    fn drop(&mut self) {
        let client = self.0.take();
        let _ = std::thread::Builder::new().name("kafka-close".into()).spawn(move || drop(client));
    }
}
