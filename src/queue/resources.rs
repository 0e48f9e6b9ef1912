//! What all the queues of a node share, whatever its configuration.

use std::sync::Arc;

use super::{memory::Budget, partition::alarm::Alarms};
use crate::{config::Service, store::Store, telemetry::spans::Spans};

pub struct Resources {
    pub store: Store,
    pub(super) service_name: String,
    pub spans: Option<Spans>,
    /// Each instance runs once, and then the node is done.
    pub once: bool,
    pub(super) alarms: Alarms,
    pub(super) memory: Arc<Budget>,
}

impl Resources {
    pub async fn new(service: &Service, store: Store, once: bool) -> anyhow::Result<Self> {
        let (spans, memory) = (Spans::new(service)?, Budget::new(service.max_buffered));
        Ok(Self { store, service_name: service.name.to_string(), spans, once, alarms: Alarms::start().await?, memory })
    }
}
