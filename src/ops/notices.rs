//! The test of notices.

use super::{Error, Result, Session};
use crate::{auth::Permission::Operate, health::notices, model::TestedRecipient};

impl Session {
    /// Sends a test notice to one recipient, or to all.
    pub async fn test_notices(&self, recipient: Option<&str>) -> Result<Vec<TestedRecipient>> {
        self.caller.may_everywhere(Operate)?;
        let known: Vec<_> = self.parts.settings.recipients.iter().map(|recipient| &*recipient.name).collect();
        if known.is_empty() {
            return Err(Error::Conflict("no one is told of alerts; add a table [alerts.NAME]".into()));
        } else if let Some(name) = recipient.filter(|name| !known.contains(name)) {
            return Err(Error::NotFound(format!("there is no recipient {name:?}; they are {}", known.join(", "))));
        }
        let _turn = self.ops.notice_tests.take().await?;
        let sender = notices::Sender { store: &self.parts.store, settings: &self.parts.settings };
        Ok(notices::test(&self.ops.node.notifiers(), sender, recipient, self.caller.name()).await)
    }
}
