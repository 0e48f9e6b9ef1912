//! An end point with its gate.

use crate::{
    config::{self, Secrets},
    endpoint::Endpoint,
    engine::{Batching, EndpointSlot, Gate},
    http::Clients,
    model::EndpointName,
};

pub struct Target {
    pub endpoint: Endpoint,
    pub route: EndpointSlot,
}

impl Target {
    pub fn new(
        name: &EndpointName,
        settings: &config::Endpoint,
        secrets: &Secrets,
        clients: &Clients,
    ) -> anyhow::Result<Self> {
        let config::Endpoint { timeout, hold_on_timeout, batch, .. } = *settings;
        let batch = batch.map(|config::Batch { max_messages, max_bytes, linger, atomic }| Batching {
            max_messages,
            max_bytes,
            linger,
            atomic,
        });
        let gate = Gate::shared(settings.limits.clone(), fastrand::u64(..));
        let route = EndpointSlot {
            endpoint: name.clone(),
            gate,
            timeout,
            hold_on_timeout,
            batch,
            is_isolated: settings.isolate_by.is_some(),
        };
        let endpoint = Endpoint::new(settings, secrets, clients)?;
        Ok(Self { endpoint, route })
    }
}
