//! How each external system's interfaces stand.

use std::{collections::BTreeSet, time::Duration};

use super::{Page, Paging, Result, Session};
use crate::{
    health::alerts::silence,
    model::{AlertKind, EndpointState, Filter, InterfaceId, InterfaceState, InterfaceStatus, Timestamp},
};

const DELIVERING: Duration = Duration::from_secs(300);
const MOST_ALERTS: usize = 10_000;

impl Session {
    /// By system, interface and queue.
    pub async fn systems(&self, paging: &Paging) -> Result<Page<InterfaceStatus>> {
        let (open, endpoints) = (self.readable(Filter::default()).await?, self.visible_endpoints().await?);
        let (store, _turn) = (&self.parts.store, self.ops.searches.take().await?);
        let (mut all, alerts) = (store.interfaces(&open).await?, store.alerts(None, false, None, MOST_ALERTS).await?);
        let silent = BTreeSet::from_iter(
            alerts.iter().filter(|it| it.kind == AlertKind::InterfaceSilent).map(|it| &*it.subject),
        );
        let rows = store.partitions(None).await?;
        let working =
            BTreeSet::from_iter(rows.iter().filter(|row| row.paused_at.is_none()).map(|row| &row.instance.queue));
        all.extend(
            silence::never_seen(&self.parts.settings, &all)
                .into_iter()
                .map(|id| (id.clone(), InterfaceStatus::unseen(id))),
        );
        let now = Timestamp::now();
        let complete = |(id, status): (InterfaceId, InterfaceStatus)| {
            let endpoint = endpoints.iter().find(|it| Some(&it.name) == status.endpoint.as_ref()).map(|it| it.state);
            let state = match endpoint {
                _ if silent.contains(&*silence::subject(&id)) => InterfaceState::Silent,
                Some(EndpointState::Down) => InterfaceState::EndpointDown,
                Some(EndpointState::Paused | EndpointState::Closed) => InterfaceState::Paused,
                _ if !working.contains(&id.queue) => InterfaceState::Paused,
                _ if status.parked.hold > 0 => InterfaceState::Held,
                _ if status.parked.retry > 0 => InterfaceState::Retrying,
                _ if status.last_delivered_at.is_some_and(|at| now.since(at) < DELIVERING) => {
                    InterfaceState::Delivering
                }
                _ => InterfaceState::Idle,
            };
            InterfaceStatus { state, ..status }
        };
        let is_visible = |id: &InterfaceId| {
            self.parts.queues.contains_key(&id.queue)
                && self.caller.sees(&id.queue)
                && self.caller.sees_system(Some(&id.system))
        };
        paging.slice(all.into_iter().filter(|(id, _)| is_visible(id)).map(complete).collect())
    }
}
