//! What a source's runner, its session and the rest of the node share.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::Relaxed},
};

use prometheus_client::metrics::counter::Counter;
use tokio::sync::Notify;

use super::{batches::Splitting, writer::TopicWriter};
use crate::{
    config::{Secrets, Settings, Source},
    correction::{Splitter, WHOLE_LIMIT},
    kafka::Provider,
    model::Instance,
    processor::Processor,
};

pub struct Runner {
    pub settings: Arc<Source>,
    version: AtomicI64,
    pub(super) changed: Notify,
    /// This node's counts of messages.
    pub(super) sent: Counter,
    pub(super) parked: Counter,
    pub(super) writer: TopicWriter,
    pub(super) splitting: Option<Splitting>,
    pub(super) secrets: Secrets,
    /// It takes what is there, and is then done.
    pub(super) once: bool,
}

impl Runner {
    /// `processor` is that of the queue that it writes to, if any.
    pub fn new(
        (all, settings): (&Settings, &Arc<Source>),
        provider: &Provider,
        processor: Option<Arc<Processor>>,
        [sent, parked]: [Counter; 2],
        once: bool,
    ) -> anyhow::Result<Self> {
        let splitter = settings.split.as_ref().map(Splitter::compile).transpose().map_err(anyhow::Error::msg)?;
        Ok(Self {
            settings: settings.clone(),
            version: AtomicI64::default(),
            changed: Notify::new(),
            sent,
            parked,
            writer: TopicWriter::new(all, settings, provider, processor)?,
            splitting: splitter.map(|splitter| Arc::new((splitter, settings.max_message_size.max(WHOLE_LIMIT)))),
            secrets: all.secrets.clone(),
            once,
        })
    }

    /// The cursor row's version, which rises with each operator action on the source or its rows.
    pub fn set_version(&self, version: i64) {
        if self.version.swap(version, Relaxed) != version {
            self.changed.notify_one();
        }
    }

    pub(super) fn instance(&self) -> Instance {
        self.settings.name.instance(0)
    }
}
