//! librdkafka's in-process broker, for the demo. It keeps only the latest few megabytes, in memory.

use std::sync::mpsc;

use rdkafka::mocking::MockCluster;

use super::{Error, Result};

/// The broker lives until this is dropped.
pub struct MockBroker {
    pub address: String,
    _alive: mpsc::Sender<()>,
}

impl MockBroker {
    /// Each topic is a name and a number of partitions.
    pub fn start(topics: &'static [(&str, i32)]) -> Result<Self> {
        let ((started, address), (alive, dropped)) = (mpsc::channel(), mpsc::channel::<()>());
        // The cluster cannot move between threads.
        std::thread::spawn(move || {
            let cluster = MockCluster::new(1).and_then(|cluster| {
                topics.iter().try_for_each(|(name, partitions)| cluster.create_topic(name, *partitions, 1))?;
                Ok(cluster)
            });
            let _ = started.send(cluster.as_ref().map(MockCluster::bootstrap_servers).map_err(ToString::to_string));
            let _ = dropped.recv();
        });
        let address = address.recv().map_err(|error| error.to_string()).flatten().map_err(Error::Other)?;
        Ok(Self { address, _alive: alive })
    }
}
