//! Each operator action and query, written once for every face. All are methods of [`Session`], which cannot be made
//! without a caller, and each starts by checking that caller's role and queues.

mod actions;
mod audit;
mod browse;
mod bulk;
mod bulk_request;
mod controls;
mod correcting;
mod csv;
mod endpoints;
mod erase;
mod groups;
mod masking;
mod nodes;
mod notices;
mod overview;
mod page;
mod parked;
mod position;
mod reconcile;
mod rules;
mod seek;
mod selection;
mod send;
mod shadow;
mod sources;
mod spreadsheet;
mod systems;
mod tracking;

use std::{sync::Arc, time::Duration};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub use self::csv::CsvRow;
pub use browse::{BrowseQuery, BrowsedMessage};
pub use bulk_request::{BulkAction, BulkChunk, BulkRequest, BulkResult, NAMED_LIMIT, NamedMessage, Preview};
pub use controls::{ControlRequest, HeldNext};
pub use correcting::Mended;
pub use endpoints::PauseRequest;
pub use page::{PAGE_LIMIT, Page, Paging};
pub use parked::{ActionRequest, OUTCOMES_LIMIT, Payload, not_editable};
pub use position::Position;
pub use reconcile::ReconcileQuery;
pub use seek::{PartitionSeek, SeekRequest, SeekResult};
pub use send::{Envelope, LINES_BYTES, LINES_LIMIT, Sent, SentLines};
pub use spreadsheet::{FieldExport, FieldsQuery, ImportQuery, Separator};
pub use tracking::{PeriodQuery, TrackedFilter};

use crate::{
    auth::{Caller, Denied, Permission},
    codec::Outage,
    config::{Queue, Settings},
    kafka,
    model::{Actor, Partition, QueueName},
    node::Node,
    parts::Parts,
    store,
};

const NOTE_LIMIT: usize = 2000;
/// How long a request waits for its turn at something costly.
const TURN_LIMIT: Duration = Duration::from_secs(10);

/// Each holds a whole sentence for the operator.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error("{0}")]
    NotFound(String),
    /// The present state forbids it.
    #[error("{0}")]
    Conflict(String),
    /// The same, worded both for a reader who has a shell and for one who has not.
    #[error("{detail}")]
    Advised { detail: String, explanation: String },
    /// Someone else's edit came first.
    #[error("{0}")]
    Stale(String),
    #[error("{0}")]
    TooLarge(String),
    /// It may work later.
    #[error("{0}")]
    Unavailable(String),
}

impl Error {
    /// A conflict that `command` would end.
    fn advising(explanation: String, command: Option<String>) -> Self {
        match command {
            Some(command) => Self::Advised { detail: format!("{explanation} ({command})"), explanation },
            None => Self::Conflict(explanation),
        }
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<kafka::Error> for Error {
    fn from(error: kafka::Error) -> Self {
        match error {
            kafka::Error::TooLarge(_) => Self::TooLarge(error.to_string()),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<Outage> for Error {
    fn from(Outage(cause): Outage) -> Self {
        Self::Unavailable(cause)
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// What all sessions share.
pub struct Ops {
    node: Arc<Node>,
    searches: Limiter,
    browsers: Limiter,
    previews: Limiter,
    bulk_actions: Limiter,
    notice_tests: Limiter,
    reloads: Limiter,
    splits: Limiter,
    erasures: Limiter,
}

impl Ops {
    pub fn new(node: Arc<Node>) -> Arc<Self> {
        Arc::new(Self {
            node,
            // Half of the store's readers, so that slow searches never keep status or an owner waiting.
            searches: Limiter::new(2, "searches"),
            browsers: Limiter::new(2, "browsers"),
            previews: Limiter::new(2, "previews"),
            bulk_actions: Limiter::new(2, "bulk actions"),
            notice_tests: Limiter::new(1, "test notices"),
            reloads: Limiter::new(2, "reloads"),
            splits: Limiter::new(8, "messages being split"),
            erasures: Limiter::new(1, "erasures"),
        })
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.node.parts().settings.clone()
    }

    /// Why the node can do no work, if it cannot.
    pub async fn unready(&self) -> Option<String> {
        Some(self.settings().secrets.redact(self.node.readiness().await.err()?.to_string()))
    }

    pub fn session(self: &Arc<Self>, caller: Caller) -> Session {
        Session { ops: self.clone(), parts: self.node.parts(), caller }
    }
}

/// Bounds how many of something costly run at once.
struct Limiter {
    free: Arc<Semaphore>,
    what: &'static str,
}

impl Limiter {
    fn new(count: usize, what: &'static str) -> Self {
        Self { free: Arc::new(Semaphore::new(count)), what }
    }

    async fn take(&self) -> Result<OwnedSemaphorePermit> {
        let turn = tokio::time::timeout(TURN_LIMIT, self.free.clone().acquire_owned()).await;
        let busy = || Error::Unavailable(format!("the service is busy with other {}; try again shortly", self.what));
        turn.ok().and_then(|turn| turn.ok()).ok_or_else(busy)
    }
}

#[derive(Clone)]
pub struct Session {
    ops: Arc<Ops>,
    /// As they were when the request came.
    parts: Arc<Parts>,
    caller: Caller,
}

impl Session {
    /// A configured queue on which the caller has `permission`. To operate one is to control all its messages.
    fn queue(&self, permission: Permission, name: &str) -> Result<&Arc<Queue>> {
        if permission == Permission::Operate {
            self.caller.may_control(name)
        } else {
            self.caller.may_on(permission, name)
        }?;
        if permission == Permission::Send {
            self.refuse_in_a_shadow()?;
        }
        self.parts.settings.queue(name).ok_or_else(|| self.no_such_queue(name))
    }

    fn no_such_queue(&self, name: &str) -> Error {
        let known = self.configured_queues().join(", ");
        Error::NotFound(format!("there is no queue {name:?}; the queues are {known}"))
    }

    /// Those that the caller may see.
    fn configured_queues(&self) -> Vec<QueueName> {
        self.parts
            .settings
            .queues
            .iter()
            .map(|queue| queue.name.clone())
            .filter(|name| self.caller.sees(name))
            .collect()
    }

    /// `me` is the caller.
    fn assignee(&self, name: &str) -> String {
        if name.trim().eq_ignore_ascii_case("me") { self.caller.name() } else { name.trim() }.into()
    }

    fn actor(&self, note: Option<String>) -> Result<Actor> {
        if note.as_ref().is_some_and(|note| note.chars().count() > NOTE_LIMIT) {
            return Err(Error::Invalid(format!("a note may have at most {NOTE_LIMIT} characters")));
        }
        Ok(Actor { name: self.caller.name().into(), note: note.filter(|note| !note.is_empty()) })
    }
}

/// Compressing or parsing a large payload must not hold up the deliveries that share this thread.
async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let failed = |_| Error::Unavailable("the payload could not be converted; the service's log says why".into());
    tokio::task::spawn_blocking(work).await.map_err(failed)
}

/// The one partition, checked against the topic's `count`, or all of them.
fn partitions_among(queue: &Queue, count: Partition, wanted: Option<Partition>) -> Result<Vec<Partition>> {
    match wanted {
        None => Ok((0..count).collect()),
        Some(partition) if (0..count).contains(&partition) => Ok(vec![partition]),
        Some(partition) => Err(Error::NotFound(format!(
            "queue {} has no partition {partition}; its topic has {count}, numbered from 0",
            queue.name
        ))),
    }
}
