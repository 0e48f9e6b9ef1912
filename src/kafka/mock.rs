//! librdkafka's in-process broker, for the demo. It keeps only the latest few megabytes, in memory.

use std::sync::OnceLock;

use rdkafka::{
    ClientConfig,
    error::KafkaError,
    producer::{BaseProducer, Producer as _},
};

use super::{
    error::{Error, Result},
    ffi::admin::set_mock_controller,
};

const BROKER_ID: i32 = 1;

/// A process starts at most one.
static ADDRESS: OnceLock<String> = OnceLock::new();

pub(super) fn listens_at(address: &str) -> bool {
    ADDRESS.get().is_some_and(|own| own == address)
}

/// The broker lives until this is dropped.
pub struct MockBroker {
    pub address: String,
    /// Only a cluster that belongs to a client can be given a controller.
    _owner: BaseProducer,
}

impl MockBroker {
    /// Each topic is a name and a number of partitions.
    pub fn start(topics: &[(&str, i32)]) -> Result<Self> {
        let failed = |error: KafkaError| Error::Other(error.to_string());
        let owner: BaseProducer = ClientConfig::new().set("test.mock.num.brokers", "1").create().map_err(failed)?;
        set_mock_controller(&owner, BROKER_ID);
        let cluster =
            owner.client().mock_cluster().ok_or_else(|| Error::Other("no in-memory broker started".into()))?;
        topics.iter().try_for_each(|(name, partitions)| cluster.create_topic(name, *partitions, 1)).map_err(failed)?;
        let address = cluster.bootstrap_servers();
        ADDRESS.get_or_init(|| address.clone());
        drop(cluster);
        Ok(Self { address, _owner: owner })
    }
}
