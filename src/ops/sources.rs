//! Seeing, pausing and running sources. A caller's limit to some queues may name sources too.

use super::{Error, Page, Paging, Result, Session};
use crate::{
    auth::Permission::{self, Operate, View},
    config::Origin,
    health,
    model::{SourceState, SourceStatus},
};

impl Session {
    async fn all_sources(&self) -> Result<Vec<SourceStatus>> {
        let rows = if self.parts.sources.is_empty() { Vec::new() } else { self.parts.store.partitions(None).await? };
        Ok(health::status::of_sources(&self.parts, &rows).await?)
    }

    pub async fn sources(&self, paging: &Paging) -> Result<Page<SourceStatus>> {
        self.caller.may(View)?;
        paging.slice(self.all_sources().await?.into_iter().filter(|source| self.caller.sees(&source.name)).collect())
    }

    async fn source(&self, permission: Permission, name: &str) -> Result<SourceStatus> {
        if permission == Operate { self.caller.may_control(name) } else { self.caller.may_on(permission, name) }?;
        let mut visible = self.all_sources().await?;
        visible.retain(|source| self.caller.sees(&source.name));
        let known = match &visible.iter().map(|source| &*source.name).collect::<Vec<_>>()[..] {
            [] => "none has the type amqp, directory or sql".into(),
            names => format!("the sources are {}", names.join(", ")),
        };
        let found = visible.into_iter().find(|source| &*source.name == name);
        found.ok_or_else(|| Error::NotFound(format!("there is no source {name:?}; {known}")))
    }

    pub async fn set_source_paused(&self, name: &str, paused: bool, note: Option<String>) -> Result<SourceStatus> {
        let source = self.source(Operate, name).await?;
        self.parts.store.set_paused(&source.name, None, paused, &self.actor(note)?).await?;
        self.source(Operate, name).await
    }

    pub async fn run_source(&self, name: &str, note: Option<String>) -> Result<SourceStatus> {
        let source = self.source(Operate, name).await?;
        if self.parts.settings.source(name).is_some_and(|source| matches!(source.origin, Origin::Amqp(_))) {
            return Err(Error::Conflict(format!("source {name} has no schedule: it takes each message as it comes")));
        } else if matches!(source.state, SourceState::Paused | SourceState::Inactive | SourceState::Blocked) {
            return Err(Error::Conflict(format!("source {name} cannot run: {}", source.reason.unwrap_or_default())));
        }
        self.parts.store.request_run(&source.name, None, &self.actor(note)?).await?;
        Ok(source)
    }
}
