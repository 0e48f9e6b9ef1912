//! Lets the requests of a node's partitions share transactions: whatever arrives during one shares the next.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::{
    connection::Db,
    error::{Error, Result},
    identity::Identity,
    sql::Dialect,
};
use crate::{model::Instance, tasks};

/// What one partition asks of the database.
pub(super) trait Request: Send + Sync + Sized + 'static {
    type Answer: Send + 'static;

    fn instance(&self) -> &Instance;

    /// All or nothing, with an answer for each. The requests are sorted, and no two are of one partition.
    fn commit(
        db: &Arc<Db>,
        me: &Identity,
        requests: &[&Self],
    ) -> impl Future<Output = Result<Vec<Self::Answer>>> + Send;
}

type Waiting<R> = (Arc<R>, oneshot::Sender<Result<<R as Request>::Answer>>);

/// The channel holds at most one request for each partition.
pub(super) struct Writer<R: Request>(mpsc::UnboundedSender<Waiting<R>>);

impl<R: Request> Clone for Writer<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<R: Request> Writer<R> {
    /// Works until every clone is dropped.
    pub fn spawn(db: Arc<Db>, me: Arc<Identity>) -> Self {
        // Keeps a commit short. PostgreSQL takes a whole list in each statement, and SQLite one row.
        let most = if db.dialect() == Dialect::Postgres { 1024 } else { 128 };
        let (sender, mut requests) = mpsc::unbounded_channel::<Waiting<R>>();
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while requests.recv_many(&mut batch, most).await > 0 {
                // A request that no one waits for was left by a task that has ended, and is not its successor's.
                batch.retain(|(_, answer)| !answer.is_closed());
                batch.sort_by(|a, b| a.0.instance().cmp(b.0.instance()));
                let (requests, senders): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
                let requests: Vec<&R> = requests.iter().map(Arc::as_ref).collect();
                for (sender, answer) in senders.into_iter().zip(answer_all(&db, &me, &requests).await) {
                    let _ = sender.send(answer);
                }
            }
        });
        Self(sender)
    }

    pub async fn ask(&self, request: Arc<R>) -> Result<R::Answer> {
        let (sender, answer) = oneshot::channel();
        let stopped = || Error::Refused("the database writer has stopped".into());
        self.0.send((request, sender)).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}

/// What the database refuses may be one partition's data, which must not stop the others: a batch is halved until that
/// partition is alone.
async fn answer_all<R: Request>(db: &Arc<Db>, me: &Identity, requests: &[&R]) -> Vec<Result<R::Answer>> {
    let (mut answers, mut parts) = (Vec::with_capacity(requests.len()), vec![requests]);
    while let Some(part) = parts.pop().filter(|part| !part.is_empty()) {
        let committed = tasks::finish("database writer", R::commit(db, me, part)).await;
        match (committed.unwrap_or_else(|| Err(Error::Refused("Siding failed while saving".into()))), part) {
            (Ok(each), _) => answers.extend(each.into_iter().map(Ok)),
            (Err(error), [alone]) if error.is_about_data() => {
                me.refused(alone.instance(), &error);
                answers.push(Err(error));
            }
            (Err(error), _) if error.is_about_data() => {
                let (first, second) = part.split_at(part.len() / 2);
                parts.extend([second, first]);
            }
            (Err(error), _) => {
                answers.resize_with(requests.len(), || Err(error.clone()));
                break;
            }
        }
    }
    answers
}
