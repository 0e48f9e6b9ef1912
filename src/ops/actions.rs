//! Reads and stops the actions that operators have taken on messages.

use super::{Error, Page, Paging, Result, Session, masking::leave_the_facts};
use crate::{
    auth::Permission::{self, Operate, View},
    model::{ActedMessage, ActionId, ActionRecord, ActionState, ParkedId},
    store::Audit,
};

impl Session {
    /// The caller must have `permission` on all its queues, and on all systems unless the action is their own.
    pub(super) async fn action_for(&self, permission: Permission, id: ActionId) -> Result<ActionRecord> {
        self.caller.may(permission)?;
        let missing = || Error::NotFound(format!("there is no action {id}; the audit trail has the id of each"));
        let record = self.parts.store.action(id).await?.ok_or_else(missing)?;
        record.queues.iter().try_for_each(|queue| self.caller.may_on(permission, queue))?;
        if record.actor != self.caller.name() {
            self.caller.may_as(None)?;
        }
        Ok(record)
    }

    pub async fn action(&self, id: ActionId) -> Result<ActionRecord> {
        let mut record = self.action_for(View, id).await?;
        if !self.caller.reads() {
            leave_the_facts(&mut record.target, &mut record.note);
        }
        Ok(record)
    }

    pub async fn acted_messages(&self, id: ActionId, paging: &Paging) -> Result<Page<ActedMessage>> {
        self.action(id).await?;
        let (after, limit) = (ParkedId(paging.after()?.unwrap_or(0)), paging.limit()?);
        Ok(Page::of(self.parts.store.acted_messages(id, after, limit + 1).await?, limit, |message| message.id))
    }

    /// Answers with its final counts. One that is not running stays as it is.
    pub async fn stop_action(&self, id: ActionId, note: Option<String>) -> Result<ActionRecord> {
        let (record, actor) = (self.action_for(Operate, id).await?, self.actor(note)?);
        if record.progress.state == ActionState::Running {
            self.parts.store.stop_action(id).await?;
            let target = format!("action {id}, the {} of {}", record.action, record.target);
            self.parts.store.record(Audit::new(&actor, "stop", record.queues.first(), target)).await?;
        }
        self.action(id).await
    }
}
