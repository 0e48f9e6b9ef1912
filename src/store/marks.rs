//! The marks of the messages in Kafka transactions. A row is written before its transaction commits, and so is only a
//! claim: Kafka says which row was the last to come true.

use bytes::Bytes;

use super::{
    Result, Store,
    sql::{Sql, Value},
};
use crate::model::{Instance, Mark};

pub struct MarkedTransaction {
    pub number: i64,
    pub token: String,
    /// The token of the committed transaction before it.
    pub parent: Option<String>,
    pub marks: Vec<Mark>,
}

fn packed(marks: &[Mark]) -> Bytes {
    Vec::from_iter(marks.iter().map(|mark| mark.to_bytes())).into_flattened().into()
}

impl Store {
    /// Newest first.
    pub async fn marked_transactions(&self, writer: &str) -> Result<Vec<MarkedTransaction>> {
        let sql =
            Sql::new("SELECT number, token, parent, marks FROM transactions WHERE writer = ? ORDER BY number DESC");
        let mut found = Vec::new();
        for row in self.db.read().await?.rows(sql.bind(writer)).await? {
            let marks = row.get::<Bytes>("marks")?.as_chunks().0.iter().copied().map(Mark::from_bytes).collect();
            let (number, token, parent) = (row.get("number")?, row.get("token")?, row.get("parent")?);
            found.push(MarkedTransaction { number, token, parent, marks });
        }
        Ok(found)
    }

    /// Drops those before `oldest`. False, and it does nothing, unless this process owns `instance`.
    pub async fn add_marked_transaction(
        &self,
        (writer, instance): (&str, &Instance),
        MarkedTransaction { number, token, parent, marks }: &MarkedTransaction,
        oldest: i64,
    ) -> Result<bool> {
        let insert = Sql::new("INSERT INTO transactions (writer, number, token, parent, marks, written_at)");
        let insert = insert.push("SELECT ?, ?, ?, ?, ?, ?").bind(writer).bind(*number).bind(&**token);
        let insert = insert.bind(parent.as_deref()).bind(packed(marks)).bind(Value::Now(0));
        let insert = insert.push("FROM cursors WHERE queue = ? AND part = ? AND owner = ? RETURNING number");
        let mut tx = self.db.begin().await?;
        let is_owner = tx.row(insert.at(instance).bind(&*self.identity.process)).await?.is_some();
        if is_owner {
            let delete = Sql::new("DELETE FROM transactions WHERE writer = ? AND number < ?");
            tx.run(delete.bind(writer).bind(oldest)).await?;
        }
        tx.commit().await.map(|()| is_owner)
    }

    pub async fn replace_marks(&self, writer: &str, changed: &[&MarkedTransaction]) -> Result<()> {
        let mut tx = self.db.begin().await?;
        for MarkedTransaction { number, token, marks, .. } in changed {
            let update = Sql::new("UPDATE transactions SET marks = ? WHERE writer = ? AND number = ? AND token = ?");
            tx.run(update.bind(packed(marks)).bind(writer).bind(*number).bind(&**token)).await?;
        }
        tx.commit().await
    }
}
