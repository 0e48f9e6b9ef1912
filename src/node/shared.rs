//! What a node's tasks share.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    model::{AlertKind, Remedy},
    parts::Parts,
    store::{AlertCondition, PartitionRow, Store},
    telemetry::metrics::Meters,
};

pub struct Shared {
    pub store: Store,
    pub meters: Meters,
    pub parts: watch::Sender<Arc<Parts>>,
    /// Every partition, in order, as of the last second or so.
    pub surveyed: watch::Sender<Arc<Vec<PartitionRow>>>,
    /// What is wrong with the node itself, which is an alert for as long as it is here.
    pub troubles: Mutex<BTreeMap<AlertKind, (String, Option<Remedy>)>>,
}

impl Shared {
    pub fn parts(&self) -> Arc<Parts> {
        self.parts.borrow().clone()
    }

    pub fn conditions(&self) -> Vec<AlertCondition> {
        let parts = self.parts();
        let node = &parts.settings.service.node;
        let condition = |(kind, (text, remedy)): (&AlertKind, &(String, Option<Remedy>))| {
            AlertCondition::new(*kind, node, None, format!("{node}: {text}")).with(remedy.clone())
        };
        self.troubles.lock().iter().map(condition).collect()
    }
}
