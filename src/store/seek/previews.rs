//! Keeps what a seek's dry run showed, so that any node can do just that.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    model::QueueName,
    store::{Result, Store, encoding::json, identity::random_id, sql::Sql},
};

pub const SEEK_PREVIEW_LIFE: Duration = Duration::from_secs(3600);
/// For each queue.
const MOST_KEPT: usize = 100;

impl Store {
    /// Returns its id.
    pub async fn keep_seek_preview(&self, queue: &QueueName, preview: &impl Serialize) -> Result<String> {
        let (mut tx, id) = (self.db.begin().await?, random_id());
        let now = tx.now().await?;
        let forget = Sql::new(
            "DELETE FROM seek_previews WHERE made_at < ? OR queue = ?
             AND id NOT IN (SELECT id FROM seek_previews WHERE queue = ? ORDER BY made_at DESC LIMIT ?)",
        );
        tx.run(forget.bind(now - SEEK_PREVIEW_LIFE).bind(queue).bind(queue).bind(MOST_KEPT - 1)).await?;
        let insert = Sql::new("INSERT INTO seek_previews (id, queue, made_at, preview) VALUES (?, ?, ?, ?)");
        tx.run(insert.bind(&*id).bind(queue).bind(now).bind(json(preview))).await?;
        tx.commit().await.map(|()| id)
    }

    pub async fn seek_preview<T: DeserializeOwned>(&self, queue: &QueueName, id: &str) -> Result<Option<T>> {
        let mut db = self.db.read().await?;
        let find = Sql::new("SELECT preview FROM seek_previews WHERE id = ? AND queue = ? AND made_at >= ?");
        let find = find.bind(id).bind(queue).bind(db.now().await? - SEEK_PREVIEW_LIFE);
        Ok(db.column::<String>(find).await?.pop().and_then(|text| serde_json::from_str(&text).ok()))
    }
}
