//! Puts a configuration to work, by its difference from the one that runs. Whatever fails, the node then works one of
//! the two, whole.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use tokio::time::sleep;

use super::{
    lifecycle::{Node, OPEN_AGAIN},
    maintenance,
    refusal::NotApplied,
    reporters,
    workers::Workers,
};
use crate::{
    config::{Service, Settings},
    model::Timestamp,
    parts::{self, Parts},
    store::{self, Fingerprint, Placement, Registration, Store},
    tasks,
};

impl Node {
    /// Whether the parked messages allow `next` just now.
    pub(super) async fn allows(&self, running: &Settings, next: &Settings) -> Result<(), NotApplied> {
        let Service { database, lease, .. } = &next.service;
        if !database.is_same_as(&running.service.database) {
            // The connections that are open would hide a wrong password until they end.
            match Store::probe(database, *lease, &Registration::default()).await {
                Err(error) if !error.is_away() => return Err(error.into()),
                _ => {}
            }
        }
        let registration = self.registration(Some(running), next).await?;
        let needs_store =
            registration.is_some() || next.endpoints.keys().any(|name| !running.endpoints.contains_key(name));
        if let Some(outage) = self.store().outage().filter(|_| needs_store) {
            return Err(outage.error.into());
        }
        let Some(registration) = registration else { return Ok(()) };
        NotApplied::unless_empty(self.store().conflicts(&registration).await?, next)
    }

    /// `None` if the store need not hear of the change, so that a secret can change while the database is away.
    async fn registration(&self, running: Option<&Settings>, next: &Settings) -> store::Result<Option<Registration>> {
        let mut registration = parts::registration(next);
        let Some(before) = running.map(|running| parts::registration(running).new) else {
            return Ok(Some(registration));
        };
        if before == registration.new {
            return Ok(None);
        }
        // What another node has added or changed is not this one's to undo.
        let is_removed = |name: &_| before.contains_key(name) && !registration.new.contains_key(name);
        let kept = self.store().fingerprints().await?.into_keys().filter(|name| !is_removed(name)).collect();
        registration.new.retain(|name, fingerprint| before.get(name) != Some(fingerprint));
        Ok(Some(Registration { kept: Some(kept), ..registration }))
    }

    /// Has the store agree to `next`, whose new parts have yet to start.
    pub(super) async fn admit(&self, running: Option<&Parts>, next: &Parts) -> Result<(), NotApplied> {
        // Before any instance starts, or a paused end point would get a few tries.
        if running.is_none_or(|running| next.targets.keys().any(|name| !running.targets.contains_key(name))) {
            maintenance::apply_pauses(next).await?;
        } else if let Some(running) = running {
            for (name, target) in &next.targets {
                let pause = running.targets[name].route.gate.lock().pause();
                target.route.gate.lock().set_pause(pause, Timestamp::now());
            }
        }
        let settings = running.map(|running| &*running.settings);
        let Some(registration) = self.registration(settings, &next.settings).await? else { return Ok(()) };
        NotApplied::unless_empty(self.store().register(&registration).await?, &next.settings)?;
        for source in next.sources.keys().filter(|name| registration.new.contains_key(*name)) {
            let placement = Placement { fingerprint: &Fingerprint::Source, id: None, partitions: 1 };
            self.store().place(source, &placement, &[(0, 0)]).await?;
        }
        Ok(())
    }

    pub(super) async fn apply(&self, workers: &mut Workers, settings: Arc<Settings>) -> Result<(), NotApplied> {
        if !self.is_open.load(Relaxed) || self.stopping.is_cancelled() {
            // The database may come back with another password.
            self.store().use_login_of(&settings.service.database)?;
            return Err(NotApplied::Busy("the node is still waiting for its database, or is stopping"));
        }
        let applied = tasks::finish("reload", self.exchange(workers, settings)).await;
        let parts = self.parts();
        self.store().use_login_of(&parts.settings.service.database)?;
        workers.start_sources(&parts);
        workers.start_queues(&parts);
        applied.unwrap_or(Err(NotApplied::Busy("the reload failed; the service's log says why")))
    }

    async fn exchange(&self, workers: &mut Workers, settings: Arc<Settings>) -> Result<(), NotApplied> {
        let running = self.parts();
        self.allows(&running.settings, &settings).await?;
        let (shared, former) = (self.shared.clone(), running.clone());
        let (next, notifiers) = tasks::blocking(move || {
            settings.digest();
            let notifiers = reporters::notifiers(&settings)?;
            Parts::new(settings, shared.store.clone(), Some(&former), &shared.meters, false)
                .map(|next| (next, notifiers))
        })
        .await?;

        // The former password may no longer let the queues save.
        self.store().use_login_of(&next.settings.service.database)?;
        // The node's lease covers only the instances of its present parts, so those stay until they have let go.
        workers.make_way_for(&next, running.settings.service.shutdown_timeout).await;
        // A try that was under way may have parked a message since, and then this fails.
        let (limit, began) = (running.settings.service.shutdown_timeout, Instant::now());
        let admitted = async {
            loop {
                match self.admit(Some(&running), &next).await {
                    Err(error) if self.may_pass(&error) && began.elapsed() < limit => sleep(OPEN_AGAIN).await,
                    admitted => return admitted,
                }
            }
        };
        self.stopping.run_until_cancelled(admitted).await.unwrap_or(Err(NotApplied::Busy("the node is stopping")))?;
        self.reporters.apply(&next.settings, notifiers);
        self.shared.parts.send_replace(Arc::new(next));
        // Closing a Kafka client waits for its threads.
        tokio::task::spawn_blocking(move || drop(running));
        Ok(())
    }
}
