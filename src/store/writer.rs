//! The one writer of checkpoints: whatever arrives during a commit shares the next one.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::{Error, Identity, Reply, Result, Store, Submission, checkpoint, connection::Db};

/// Keeps a commit short next to the lease.
const BATCH_LIMIT: usize = 128;

pub(super) type Request = (Arc<Submission>, oneshot::Sender<Result<Option<Reply>>>);

impl Store {
    /// `None` if the epoch has passed. After an error the checkpoint may or may not be in; send it again.
    pub async fn save(&self, submission: Arc<Submission>) -> Result<Option<Reply>> {
        let (sender, reply) = oneshot::channel();
        let stopped = || Error::Refused("the database writer has stopped".into());
        self.writer.send((submission, sender)).map_err(|_| stopped())?;
        reply.await.map_err(|_| stopped())?
    }
}

/// The channel holds at most one request per partition.
pub(super) fn spawn(db: Arc<Db>, identity: Arc<Identity>) -> mpsc::UnboundedSender<Request> {
    let (sender, mut requests) = mpsc::unbounded_channel::<Request>();
    tokio::spawn(async move {
        let mut batch = Vec::new();
        while requests.recv_many(&mut batch, BATCH_LIMIT).await > 0 {
            batch.sort_by(|a, b| a.0.instance.cmp(&b.0.instance));
            let (submissions, senders): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
            for (sender, reply) in senders.into_iter().zip(save_all(&db, &identity, &submissions).await) {
                let _ = sender.send(reply);
            }
        }
    });
    sender
}

async fn save_all(db: &Db, identity: &Identity, submissions: &[Arc<Submission>]) -> Vec<Result<Option<Reply>>> {
    match commit(db, identity, submissions).await {
        Ok(replies) => replies.into_iter().map(Ok).collect(),
        // What the database refuses may be one partition's data, which must not stop the others.
        Err(error) if submissions.len() > 1 && is_refusal(&error) => {
            let mut replies = Vec::new();
            for alone in submissions.chunks(1) {
                replies.push(commit(db, identity, alone).await.map(|mut reply| reply.pop().flatten()));
            }
            replies
        }
        Err(error) => submissions.iter().map(|_| Err(error.clone())).collect(),
    }
}

fn is_refusal(error: &Error) -> bool {
    match error {
        Error::Database(error) => error.as_database_error().is_some(),
        Error::Unreadable(_) | Error::Refused(_) => true,
        Error::Timeout(_) => false,
    }
}

async fn commit(db: &Db, identity: &Identity, submissions: &[Arc<Submission>]) -> Result<Vec<Option<Reply>>> {
    if let [alone] = submissions
        && let Some(reply) = checkpoint::apply_quiet(db, identity, alone).await?
    {
        return Ok(vec![Some(reply)]);
    }
    let mut tx = db.begin().await?;
    let mut replies = Vec::with_capacity(submissions.len());
    for submission in submissions {
        replies.push(checkpoint::apply(&mut tx, identity, submission).await?);
    }
    tx.commit().await?;
    Ok(replies)
}
