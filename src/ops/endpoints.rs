//! End points: how they stand, their pace, and pausing them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Page, Paging, Result, Session};
use crate::{
    auth::Permission::{Operate, View},
    config::Route,
    health::endpoints,
    model::{Address, EndpointName, EndpointPace, EndpointStatus, Glob, Timestamp},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PauseRequest {
    /// When sending goes on by itself. Without it, the pause lasts until it is resumed.
    pub until: Option<Timestamp>,
    /// Why, for the audit trail.
    pub note: Option<String>,
}

impl Session {
    pub async fn endpoints(&self, paging: &Paging) -> Result<Page<EndpointStatus>> {
        paging.slice(self.visible_endpoints().await?)
    }

    pub(super) async fn visible_endpoints(&self) -> Result<Vec<EndpointStatus>> {
        self.caller.may(View)?;
        let mut endpoints = endpoints::status(&self.parts, &self.parts.store.partitions(None).await?).await?;
        endpoints.retain(|endpoint| self.sees_endpoint(&endpoint.name));
        for endpoint in &mut endpoints {
            endpoint.may_pause = self.may_pause(&endpoint.name).is_ok();
            endpoint.queues.retain(|queue| self.caller.sees(queue));
            // A target's words, and the values, may be about messages that the caller may not read.
            if self.caller.systems().is_some() || !self.caller.reads() {
                (endpoint.reason, endpoint.troubled_values) = (None, Vec::new());
            }
        }
        Ok(endpoints)
    }

    /// Whether a message that the caller may see can go there.
    fn sees_endpoint(&self, name: &EndpointName) -> bool {
        let address = |system: &String| Address { system: Some(Glob::new(system)), interface: None };
        let takes_theirs = |route: &Route| {
            self.caller.systems().is_none_or(|systems| systems.iter().any(|it| address(it).may_overlap(&route.address)))
        };
        let queues = self.parts.settings.queues.iter().filter(|queue| self.caller.sees(&queue.name));
        let mut routes = queues.flat_map(|queue| &queue.processor.routes);
        self.caller.may_everywhere(View).is_ok()
            || routes.any(|it| it.endpoint.as_ref() == Some(name) && takes_theirs(it))
    }

    pub async fn paces(&self, paging: &Paging) -> Result<Page<EndpointPace>> {
        self.caller.may(View)?;
        let mut paces = self.parts.store.paces().await?;
        let pace = |name: &EndpointName| EndpointPace {
            endpoint: name.clone(),
            points: paces.remove(name).unwrap_or_default(),
        };
        paging.slice(self.parts.targets.keys().filter(|name| self.sees_endpoint(name)).map(pace).collect())
    }

    /// It stops every queue that delivers there, so the caller must have them all.
    fn may_pause(&self, endpoint: &EndpointName) -> Result<()> {
        self.caller.may(Operate)?;
        self.caller.may_as(None)?;
        let mut users =
            self.parts.settings.queues.iter().filter(|queue| queue.processor.endpoints().contains(endpoint));
        Ok(users.try_for_each(|queue| self.caller.may_control(&queue.name))?)
    }

    /// Pauses or resumes all the end points that match, or none. `*` and `?` in `pattern` are wildcards.
    pub async fn set_endpoints_paused(
        &self,
        pattern: &str,
        paused: bool,
        request: PauseRequest,
    ) -> Result<Vec<EndpointStatus>> {
        self.caller.may(Operate)?;
        if request.until.is_some_and(|until| until <= Timestamp::now()) {
            return Err(Error::Invalid("until has passed already; give a time that is still to come".into()));
        }
        let glob = Glob::new(pattern);
        let names = Vec::from_iter(self.parts.targets.keys().filter(|name| glob.matches(name)).cloned());
        names.iter().try_for_each(|name| self.may_pause(name))?;
        if !names.iter().any(|name| self.sees_endpoint(name)) {
            let known = Vec::from_iter(self.parts.targets.keys().filter(|name| self.sees_endpoint(name)).cloned());
            return Err(Error::NotFound(format!(
                "there is no end point {pattern:?}; the end points are {}",
                known.join(", ")
            )));
        }
        let names = Vec::from_iter(names.into_iter().filter(|name| self.sees_endpoint(name)));
        self.parts
            .store
            .set_endpoints_paused(&names, paused.then_some(request.until), &self.actor(request.note)?)
            .await?;
        Ok(self.visible_endpoints().await?.into_iter().filter(|endpoint| names.contains(&endpoint.name)).collect())
    }

    pub async fn set_endpoint_paused(&self, name: &str, paused: bool, request: PauseRequest) -> Result<EndpointStatus> {
        if Glob::new(name).literal().is_none() {
            let action = if paused { "pause" } else { "resume" };
            return Err(Error::Invalid(format!(
                "a name has no wildcard; post a `pattern` to /api/v1/endpoints/{action}"
            )));
        }
        let gone = || Error::NotFound(format!("there is no end point {name:?}"));
        self.set_endpoints_paused(name, paused, request).await?.pop().ok_or_else(gone)
    }
}
