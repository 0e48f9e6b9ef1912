//! What each recipient is owed. A node claims a notice with a guarded write, so only one of a cluster sends it.

use std::time::Duration;

use super::{Result, Store, connection::Connection, sql::Sql};
use crate::model::{Alert, Occasion, Share, Timestamp};

/// A claimed notice.
#[derive(Debug)]
pub struct Notice {
    pub alert: Alert,
    pub occasion: Occasion,
    /// Set if the recipient takes only some of the alert's messages. The alert has then cleared once none of those is left.
    pub share: Option<Share>,
    /// The same at every attempt to send it, and for no other notice of this store.
    pub key: String,
    pub failures: u32,
    recipient: String,
    cause: String,
    claimed_until: Timestamp,
}

pub(super) async fn queue(tx: &mut Connection, owed: &[(i64, &str)]) -> Result<()> {
    let now = tx.now().await?;
    for chunk in owed.chunks(1000) {
        let rows = chunk.iter().map(|&(alert, recipient)| [alert.into(), recipient.into(), now.into()]);
        let insert = Sql::new("INSERT INTO notices (alert_id, recipient, queued_at)").values(rows);
        // A reload may have made a recipient of some messages one of all.
        let conflict = "ON CONFLICT (alert_id, recipient) DO UPDATE SET share = NULL, ended_at = NULL
            WHERE notices.share IS NOT NULL OR notices.ended_at IS NOT NULL";
        tx.run(insert.push(conflict)).await?;
    }
    Ok(())
}

impl Store {
    /// Takes the recipient's next notice that is due, and keeps other nodes from it for `lasts`.
    pub async fn claim_notice(
        &self,
        recipient: &str,
        remind_every: Option<Duration>,
        clear_after: Duration,
        lasts: Duration,
    ) -> Result<Option<Notice>> {
        let mut db = self.db.read().await?;
        let now = db.now().await?;
        let due = Sql::new(
            "SELECT a.*, n.queued_at, n.sent, n.told_cause, n.not_before, n.failures, n.share, n.ended_at
             FROM notices n JOIN alerts a ON a.id = n.alert_id WHERE n.recipient = ? AND n.not_before <= ?
             AND (COALESCE(n.ended_at, a.cleared_at) <= ?
                  OR COALESCE(n.ended_at, a.cleared_at) IS NULL AND (n.sent = 0 OR n.told_cause <> a.cause OR n.sent_at <= ?))
             ORDER BY n.not_before, a.id LIMIT 1",
        );
        let due = due.bind(recipient).bind(now).bind(now - clear_after).bind(remind_every.map(|every| now - every));
        let Some(row) = db.row(due).await? else { return Ok(None) };
        drop(db);

        let (alert, cause, sent) = (row.alert()?, row.get::<String>("cause")?, row.get::<i64>("sent")?);
        let alert = Alert { cleared_at: row.get::<Option<_>>("ended_at")?.or(alert.cleared_at), ..alert };
        let share = row.get::<Option<String>>("share")?.and_then(|text| serde_json::from_str(&text).ok());
        let mut tx = self.db.begin().await?;
        let (claimed_until, queued_at) = (tx.now().await? + lasts, row.get::<i64>("queued_at")?);
        let claim = Sql::new(
            "UPDATE notices SET not_before = ? WHERE alert_id = ? AND recipient = ? AND not_before = ? AND sent = ?
             AND queued_at = ? RETURNING alert_id",
        );
        let claim = claim.bind(claimed_until).bind(alert.id).bind(recipient).bind(row.get::<i64>("not_before")?);
        if tx.row(claim.bind(sent).bind(queued_at)).await?.is_none() {
            return Ok(None);
        }
        tx.commit().await?;
        let occasion = match (alert.cleared_at, row.get::<Option<String>>("told_cause")?) {
            (Some(_), _) => Occasion::Cleared,
            (None, Some(told)) if told == cause => Occasion::Reminder,
            (None, _) => Occasion::Opened,
        };
        let key = format!("{}.{recipient}.{}.{queued_at}.{sent}.{}", self.id(), alert.id, occasion.as_str());
        let (recipient, failures) = (recipient.into(), row.get("failures")?);
        Ok(Some(Notice { alert, occasion, share, key, failures, recipient, cause, claimed_until }))
    }

    /// Ends a claim: the notice was sent, or failed with this error and waits so long.
    pub async fn settle_notice(&self, notice: &Notice, failure: Option<(&str, Duration)>) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let now = tx.now().await?;
        let sql = match failure {
            Some((error, wait)) => Sql::new("UPDATE notices SET failures = failures + 1, error = ?, not_before = ?")
                .bind(error)
                .bind(now + wait),
            None if notice.occasion == Occasion::Cleared => Sql::new("DELETE FROM notices"),
            None => Sql::new(
                "UPDATE notices SET sent = sent + 1, failures = 0, error = NULL, sent_at = ?, not_before = ?,
                 told_cause = ?",
            )
            .bind(now)
            .bind(now)
            .bind(&*notice.cause),
        };
        let sql = sql.push("WHERE alert_id = ? AND recipient = ? AND not_before = ?").bind(notice.alert.id);
        tx.run(sql.bind(&*notice.recipient).bind(notice.claimed_until)).await?;
        tx.commit().await
    }
}
