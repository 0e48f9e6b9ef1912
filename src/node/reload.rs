//! Reads the configuration again, applies it, and tells of the outcome: in the answer, the log, the audit trail and,
//! for as long as a refusal stands, an alert.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use utoipa::ToSchema;

use super::{
    lifecycle::Node,
    loading,
    refusal::{NotApplied, Refused},
};
use crate::{
    config::{self, Changes, FileSet, Files, Settings},
    model::{Actor, AlertKind, storable_text},
    store::{Audit, Store},
    tasks,
};

/// How long files that changed by themselves must stay the same, so that none is taken half written.
const SETTLE: Duration = Duration::from_secs(1);
const MOST_READINGS: usize = 5;
/// For files that only parked messages or the database stood against.
const TRY_AGAIN: Duration = Duration::from_secs(5);
/// How long the answer waits for its audit entry.
const AUDIT_LIMIT: Duration = Duration::from_secs(2);
/// In bytes, of an audit entry's or an alert's account.
const ACCOUNT_LIMIT: usize = 2000;

/// What a reload changed on one node, or would.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Reloaded {
    pub node: String,
    /// Of the new configuration, as `GET /api/v1/nodes` gives it.
    pub digest: String,
    #[serde(flatten)]
    pub changes: Changes,
    /// What was accepted, but is unlikely to do what was meant.
    pub warnings: Vec<String>,
}

pub enum Reason {
    Asked(Actor),
    FilesChanged(FileSet),
}

impl Node {
    /// Changes nothing, and fails for whatever a reload would.
    pub async fn preview_reload(&self) -> Result<Reloaded, NotApplied> {
        let running = self.parts().settings.clone();
        let next = read(&running, FileSet::Configuration, Duration::ZERO).await.1?;
        self.allows(&running, &next).await?;
        tasks::blocking(move || Ok(loading::rehearse(&next).map(|()| compare(&running, &next))?)).await
    }

    /// Must be awaited to its end, or the queues that it has stopped stay so.
    pub async fn reload(&self, reason: Reason) -> Result<Reloaded, NotApplied> {
        let (afresh, settle, actor, was_asked) = match reason {
            Reason::Asked(actor) => (FileSet::Configuration, Duration::ZERO, actor, true),
            Reason::FilesChanged(set) => (set, SETTLE, Actor { name: "file change".into(), note: None }, false),
        };
        let mut workers = self.workers.lock().await;
        let running = self.parts().settings.clone();
        let (files, next) = read(&running, afresh, settle).await;
        let applied = async {
            let next = next?;
            self.apply(&mut workers, next.clone()).await.map(|()| compare(&running, &next))
        };
        let applied = applied.await;
        let entry = match &applied {
            Ok(reloaded) => self.note_applied(afresh, reloaded, was_asked).map(|account| ("reload", account)),
            // The caller hears of it, and there is nothing to mend.
            Err(NotApplied::Busy(_)) if was_asked => None,
            Err(error) => self.note_refused(afresh, files, error, was_asked).map(|account| ("refused reload", account)),
        };
        self.update_alert();
        drop(workers);
        if let Some((action, account)) = entry {
            let target = storable_text(format!("{}: {account}", running.service.node).as_bytes(), ACCOUNT_LIMIT);
            let _ = timeout(AUDIT_LIMIT, tokio::spawn(audit(self.store().clone(), actor, action, target))).await;
        }
        applied
    }

    /// Gives the account for the audit trail, if there is anything to tell.
    fn note_applied(
        &self,
        afresh: FileSet,
        Reloaded { changes, warnings, .. }: &Reloaded,
        was_asked: bool,
    ) -> Option<String> {
        // Every reload reads the secrets.
        self.refused.lock().retain(|set, _| ![afresh, FileSet::Secrets].contains(set));
        if !changes.needs_restart.is_empty() {
            tracing::warn!(
                "these keep their running values until the node is restarted: {}",
                changes.needs_restart.join(", ")
            );
        }
        if !was_asked && changes.is_empty() {
            return None;
        }
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        tracing::info!("reloaded the configuration: {changes}");
        Some(changes.to_string())
    }

    fn note_refused(&self, afresh: FileSet, files: Arc<Files>, error: &NotApplied, was_asked: bool) -> Option<String> {
        let secrets = &self.parts().settings.secrets;
        let lines = Vec::from_iter(error.lines().into_iter().map(|line| secrets.redact(line)));
        let again_at = (!matches!(error, NotApplied::Mistaken(_))).then(|| Instant::now() + TRY_AGAIN);
        let (account, refused) =
            (lines.join("; also "), Refused { files: files.clone(), lines, remedy: error.remedy(), again_at });
        let earlier = self.refused.lock().insert(afresh, refused);
        if !was_asked && earlier.is_some_and(|earlier| earlier.files == files) {
            return None;
        }
        tracing::error!("refused the new configuration, and goes on with the former one: {account}");
        Some(account)
    }

    fn update_alert(&self) {
        let (refused, mut troubles) = (self.refused.lock(), self.shared.troubles.lock());
        let Some(Refused { lines, remedy, .. }) = refused.values().next() else {
            troubles.remove(&AlertKind::ConfigurationRefused);
            return;
        };
        let causes = storable_text(lines.join("; also ").as_bytes(), ACCOUNT_LIMIT);
        let trouble = format!("it has refused a new configuration ({causes}), and goes on with the former one");
        troubles.insert(AlertKind::ConfigurationRefused, (trouble, Some(remedy.clone())));
    }
}

/// A reload may well happen while the database is away. Its entry is then written, and dated, when that is back.
async fn audit(store: Store, actor: Actor, action: &'static str, target: String) {
    while let Err(error) = store.record(Audit::new(&actor, action, None, target.clone())).await {
        if error.is_about_data() {
            return tracing::warn!(
                actor = actor.name,
                "the database did not take the audit entry of a {action}: {error}"
            );
        }
        sleep(AUDIT_LIMIT).await;
    }
}

/// The files as they were throughout `settle`, and what they say. A reading that a change overtook, such as the swap of a
/// Kubernetes volume, is a mixture and is made again.
async fn read(
    running: &Arc<Settings>,
    afresh: FileSet,
    settle: Duration,
) -> (Arc<Files>, Result<Arc<Settings>, NotApplied>) {
    for _ in 0..MOST_READINGS {
        let running = running.clone();
        let loaded = tasks::blocking(move || loading::load_again(&running, afresh)).await;
        let files = loaded.as_ref().map_or_else(|problems| problems.files(), |settings| settings.files()).clone();
        sleep(settle).await;
        let seen = files.clone();
        if !tasks::blocking(move || seen.would_read_differently(afresh)).await {
            return (files, loaded.map(Arc::new).map_err(NotApplied::from));
        }
    }
    (running.files().clone(), Err(NotApplied::Busy("its files keep changing while they are read")))
}

fn compare(running: &Settings, next: &Settings) -> Reloaded {
    let mut warnings = next.warnings();
    for queue in &next.queues {
        let former = running.queue(&queue.name).filter(|former| former.topic == queue.topic && former.any_active());
        if former.is_some_and(|former| former.start != queue.start) {
            warnings.push(format!(
                "queues.{}.start has changed, but it applies only to a partition that has no position yet; a seek moves one",
                queue.name
            ));
        }
    }
    let (node, digest) = (running.service.node.clone(), next.digest().into());
    Reloaded { node, digest, changes: config::difference(running, next), warnings }
}
