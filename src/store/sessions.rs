//! Sign-ins and attempts at them. They are here so that both hold on every node and across restarts.

use std::time::Duration;

use super::{Audit, Result, Store, sql::Sql};

impl Store {
    /// It ends the sign-in that it `replaces` in its browser, which no one could sign out of any more.
    pub async fn open_session(
        &self,
        digest: &str,
        replaces: Option<&str>,
        (name, grounds): (&str, &str),
        lasts: Duration,
        mut audit: Audit,
    ) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let insert = Sql::new("INSERT INTO sessions (digest, name, grounds, expires_at) VALUES (?, ?, ?, ?)");
        let expires_at = tx.now().await? + lasts;
        tx.run(insert.bind(digest).bind(name).bind(grounds).bind(expires_at)).await?;
        tx.run(Sql::new("DELETE FROM sessions WHERE digest = ?").bind(replaces)).await?;
        tx.run(Sql::new("DELETE FROM password_attempts WHERE account = ?").bind(name)).await?;
        audit.write(&mut tx, 1).await?;
        tx.commit().await
    }

    /// Its name and grounds, unless it has ended.
    pub async fn session(&self, digest: &str) -> Result<Option<(String, String)>> {
        let mut db = self.db.read().await?;
        let sql = Sql::new("SELECT name, grounds FROM sessions WHERE digest = ? AND expires_at > ?");
        let sql = sql.bind(digest).bind(db.now().await?);
        db.row(sql).await?.map(|row| Ok((row.get("name")?, row.get("grounds")?))).transpose()
    }

    /// Writes only if there is such a sign-in, since anyone may ask.
    pub async fn close_session(&self, digest: &str) -> Result<()> {
        if self.session(digest).await?.is_none() {
            return Ok(());
        }
        let mut tx = self.db.begin().await?;
        tx.run(Sql::new("DELETE FROM sessions WHERE digest = ?").bind(digest)).await?;
        tx.commit().await
    }

    /// `ends` is given a name and its grounds.
    pub async fn close_sessions_where(&self, ends: impl Fn(&str, &str) -> bool) -> Result<()> {
        let mut tx = self.db.begin().await?;
        for row in tx.rows(Sql::new("SELECT DISTINCT name, grounds FROM sessions ORDER BY name, grounds")).await? {
            let (name, grounds): (String, String) = (row.get("name")?, row.get("grounds")?);
            if ends(&name, &grounds) {
                tx.run(Sql::new("DELETE FROM sessions WHERE name = ? AND grounds = ?").bind(name).bind(grounds))
                    .await?;
            }
        }
        tx.commit().await
    }

    /// Counts one more, and answers with the count in the present window and how long that window still lasts.
    pub async fn count_attempt(&self, account: &str, window: Duration) -> Result<(u32, Duration)> {
        let mut tx = self.db.begin().await?;
        let now = tx.now().await?;
        tx.run(Sql::new("DELETE FROM password_attempts WHERE account = ? AND expires_at <= ?").bind(account).bind(now))
            .await?;
        let count = Sql::new(
            "INSERT INTO password_attempts (account, attempts, expires_at) VALUES (?, 1, ?)
             ON CONFLICT (account) DO UPDATE SET attempts = password_attempts.attempts + 1
             RETURNING attempts, expires_at",
        );
        let row = tx.row(count.bind(account).bind(now + window)).await?;
        tx.commit().await?;
        let Some(row) = row else { return Ok((u32::MAX, window)) };
        Ok((row.get("attempts")?, row.get::<crate::model::Timestamp>("expires_at")?.since(now)))
    }

    pub(super) async fn purge_sessions(&self) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let now = tx.now().await?;
        tx.run(Sql::new("DELETE FROM sessions WHERE expires_at <= ?").bind(now)).await?;
        tx.run(Sql::new("DELETE FROM password_attempts WHERE expires_at <= ?").bind(now)).await?;
        tx.commit().await
    }
}
