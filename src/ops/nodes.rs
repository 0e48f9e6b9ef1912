//! The nodes, and the reload of this one.

use std::time::Duration;

use super::{Error, Page, Paging, Result, Session};
use crate::{
    auth::Permission::{Operate, View},
    model::NodeStatus,
    node::{NotApplied, Reason, Reloaded},
};

/// Shorter than clients and proxies wait.
const ANSWER_LIMIT: Duration = Duration::from_secs(55);

impl Session {
    pub async fn nodes(&self, paging: &Paging) -> Result<Page<NodeStatus>> {
        self.caller.may_everywhere(View)?;
        paging.slice(self.parts.store.nodes().await?)
    }

    pub async fn reload(&self, dry_run: bool, note: Option<String>) -> Result<Reloaded> {
        self.caller.may_everywhere(Operate)?;
        let (node, actor, turn) = (self.ops.node.clone(), self.actor(note)?, self.ops.reloads.take().await?);
        let reload = tokio::spawn(async move {
            let _turn = turn;
            if dry_run { node.preview_reload().await } else { node.reload(Reason::Asked(actor)).await }
        });
        let Ok(Ok(reloaded)) = tokio::time::timeout(ANSWER_LIMIT, reload).await else {
            let waiting = "the reload has not ended: it waits for tries under way, or for the database";
            return Err(Error::Unavailable(format!(
                "{waiting}. It goes on, and the audit trail will have its outcome"
            )));
        };
        reloaded.map_err(|error| match error {
            NotApplied::Mistaken(_) | NotApplied::Forbidden(..) => {
                Error::Advised { explanation: error.lines().join("\n"), detail: error.to_string() }
            }
            NotApplied::Store(_) | NotApplied::Busy(_) => Error::Unavailable(format!(
                "nothing has changed, because {}",
                self.parts.settings.secrets.redact(error.to_string())
            )),
        })
    }
}
