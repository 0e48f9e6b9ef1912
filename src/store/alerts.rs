//! Alerts as stored conditions. Every node reports what it sees, and an alert clears once no node has seen it for a
//! while, so a cluster needs no leader and opens each alert once.

use std::{collections::BTreeMap, time::Duration};

use super::{Result, Store, connection::Connection, encoding::json, notices, row::Row, sql::Sql};
use crate::model::{Alert, AlertKind, EndpointName, QueueName, Remedy, Timestamp, variant_name};

/// How long a cleared alert can come back as itself, if a recipient has yet to hear that it cleared.
const REVIVAL_LIMIT: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Condition {
    pub kind: AlertKind,
    pub subject: String,
    /// It has not lasted long enough to open an alert, but it keeps one open.
    pub early: bool,
    pub queue: Option<QueueName>,
    /// With no command and no time of day.
    pub explanation: String,
    pub remedy: Option<Remedy>,
    /// When it changes, the recipients are told again.
    pub cause: String,
    pub recipients: Vec<String>,
}

impl Condition {
    pub fn new(kind: AlertKind, subject: impl ToString, queue: Option<&QueueName>, explanation: String) -> Self {
        let (subject, queue) = (subject.to_string(), queue.cloned());
        Self {
            kind,
            subject,
            early: false,
            queue,
            explanation,
            remedy: None,
            cause: String::new(),
            recipients: Vec::new(),
        }
    }

    pub fn with(self, remedy: impl Into<Option<Remedy>>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    fn message(&self) -> String {
        format!("{}{}", self.explanation, self.remedy.as_ref().map(Remedy::command).unwrap_or_default())
    }
}

/// What a caller who is limited to some queues may see.
#[derive(Debug)]
pub struct Scope {
    pub queues: Vec<QueueName>,
    pub endpoints: Vec<EndpointName>,
}

/// The alerts that are open or can come back, each with its cause.
async fn standing(db: &mut Connection) -> Result<BTreeMap<(AlertKind, String), (Alert, String)>> {
    let recent = db.now().await? - REVIVAL_LIMIT;
    let sql = Sql::new(
        "SELECT * FROM (SELECT *, 0 AS is_open FROM alerts WHERE id IN (SELECT alert_id FROM notices) AND cleared_at > ?
         UNION ALL SELECT *, 1 FROM alerts WHERE cleared_at IS NULL) AS standing ORDER BY is_open, id",
    );
    let entry = |row: &Row| Ok(((row.get("kind")?, row.get("subject")?), (row.alert()?, row.get("cause")?)));
    db.rows(sql.bind(recent)).await?.iter().map(entry).collect()
}

async fn open(tx: &mut Connection, condition: &Condition, now: Timestamp) -> Result<Option<Alert>> {
    let Condition { kind, subject, queue, explanation, remedy, cause, .. } = condition;
    let sql = Sql::new(
        "INSERT INTO alerts (kind, subject, queue, message, cause, explanation, remedy, opened_at, seen_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING *",
    );
    let sql =
        sql.bind(variant_name(kind)).bind(&**subject).bind(queue.as_ref()).bind(condition.message()).bind(&**cause);
    let sql = sql.bind(&**explanation).bind(remedy.as_ref().map(json));
    tx.row(sql.bind(now).bind(now)).await?.as_ref().map(Row::alert).transpose()
}

impl Store {
    /// Opens or renews an alert for each condition, queues its notices, and clears those unseen for `linger`. Returns
    /// what opened or cleared.
    pub async fn reconcile_alerts(&self, mut seen: Vec<Condition>, linger: Duration) -> Result<Vec<Alert>> {
        if seen.iter().all(|condition| condition.early) && standing(&mut self.db.read().await?).await?.is_empty() {
            return Ok(Vec::new());
        }
        seen.sort();
        seen.dedup_by(|a, b| (a.kind, &a.subject) == (b.kind, &b.subject));
        let mut tx = self.db.begin().await?;
        // Nodes take turns, or two could renew and clear the same alerts in different orders.
        tx.run(Sql::new("UPDATE store SET id = id")).await?;
        let (now, mut standing) = (tx.now().await?, standing(&mut tx).await?);
        let (mut changed, mut renewed, mut owed) = (Vec::new(), Vec::new(), Vec::new());
        for condition in &seen {
            let id = match standing.remove(&(condition.kind, condition.subject.clone())) {
                Some((alert, known_cause)) => {
                    let cause = if condition.early { &known_cause } else { &condition.cause };
                    if alert.message != condition.message() || alert.explanation.is_none() || *cause != known_cause {
                        let reword = Sql::new(
                            "UPDATE alerts SET message = ?, explanation = ?, remedy = ?, cause = ? WHERE id = ?",
                        );
                        let reword = reword.bind(condition.message()).bind(&*condition.explanation);
                        tx.run(reword.bind(condition.remedy.as_ref().map(json)).bind(&**cause).bind(alert.id)).await?;
                    }
                    renewed.push(alert.id);
                    changed.extend(alert.cleared_at.map(|_| Alert { cleared_at: None, ..alert.clone() }));
                    alert.id
                }
                None if condition.early => continue,
                None => {
                    let Some(alert) = open(&mut tx, condition, now).await? else { continue };
                    let id = alert.id;
                    changed.push(alert);
                    id
                }
            };
            owed.extend(condition.recipients.iter().map(|recipient| (id, &**recipient)));
        }
        let renew = Sql::new("UPDATE alerts SET seen_at = ?, cleared_at = NULL WHERE id IN (?)");
        tx.run(renew.bind(now).bind(renewed)).await?;
        notices::queue(&mut tx, &owed).await?;
        let clear = Sql::new("UPDATE alerts SET cleared_at = ? WHERE cleared_at IS NULL AND seen_at < ? RETURNING *");
        for row in tx.rows(clear.bind(now).bind(now - linger)).await? {
            changed.push(row.alert()?);
        }
        tx.commit().await?;
        Ok(changed)
    }

    /// The subjects of a queue's alerts that are open or can come back.
    pub async fn alert_subjects(&self, queue: &QueueName) -> Result<Vec<String>> {
        let all = standing(&mut self.db.read().await?).await?.into_values();
        Ok(all.filter(|(alert, _)| alert.queue.as_ref() == Some(queue)).map(|(alert, _)| alert.subject).collect())
    }

    /// Newest first, starting below the id `before`.
    pub async fn alerts(
        &self,
        scope: Option<&Scope>,
        with_cleared: bool,
        before: Option<i64>,
        limit: usize,
    ) -> Result<Vec<Alert>> {
        let sql = Sql::new(
            "SELECT *, (SELECT MIN(recipient || ': ' || error) FROM notices WHERE alert_id = alerts.id) AS notice_error
             FROM alerts WHERE id < ?",
        );
        let sql = sql.bind(before.unwrap_or(i64::MAX));
        let sql = scope.into_iter().fold(sql, |sql, Scope { queues, endpoints }| {
            let sql = sql.push("AND (queue IN").list(queues).push("OR kind = 'endpoint_down' AND subject IN");
            sql.list(endpoints).push(")")
        });
        let sql = if with_cleared { sql } else { sql.push("AND cleared_at IS NULL") };
        let rows = self.db.read().await?.rows(sql.push("ORDER BY id DESC LIMIT ?").bind(limit)).await?;
        rows.iter().map(|row| Ok(Alert { notice_error: row.get("notice_error")?, ..row.alert()? })).collect()
    }
}
