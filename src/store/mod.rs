//! The database, which is the truth: cursors, parked messages, runs, controls, alerts and the audit trail.
//!
//! SQL is written once for SQLite and PostgreSQL. Every change of a partition's rows first writes its cursor row, and
//! takes several partitions in sorted order, so that owners and operators neither interleave nor deadlock.

mod action_records;
mod actions;
mod alerts;
mod audit;
mod backup;
mod causes;
mod checkpoint;
mod claims;
mod connection;
mod controls;
mod encoding;
mod erase;
mod error;
mod evidence;
mod group_marks;
mod groups;
mod handle;
mod health;
mod history;
mod identity;
mod interfaces;
mod lanes;
mod leases;
mod lists;
mod marks;
mod message;
mod notices;
mod open;
mod overview;
mod ownership;
mod paces;
mod packed;
mod parking;
mod pooled;
mod purge;
mod queues;
mod rates;
mod regroup;
mod row;
mod rules;
mod search;
mod seek;
mod selections;
mod servers;
mod sessions;
mod shares;
mod sql;
mod submission;
mod tally;
#[cfg(test)]
pub mod testing;
mod text_search;
mod tracking;
mod transitions;
mod undo;
mod writer;

pub use actions::{Acted, Chosen, Effect, REVISION_LIMIT, Refusal};
pub use alerts::{Condition as AlertCondition, Scope};
pub use audit::Audit;
pub use backup::{Backup, back_up};
pub use causes::Example;
#[cfg(test)]
pub use controls::HoldNext;
pub use controls::Pauses;
pub use erase::{ErasedValue, Holders};
pub use error::{Error, Result};
pub use groups::FoundGroup;
pub use handle::Store;
pub use health::Outage;
pub use leases::Owned;
pub use marks::MarkedTransaction;
pub use open::Probed;
pub use overview::{BlockingMessage, PartitionRow};
pub use ownership::{Acquired, Bid};
pub use queues::{Conflict, Placement, Registration};
pub use regroup::Unnamed;
pub use search::Search;
pub use seek::{SEEK_PREVIEW_LIFE, Seek, SeekRefusal, Sought, Stretches};
pub use selections::{SELECTION_LIFE, SELECTIONS_KEPT, Seen};
pub use shares::{Owed, Wanted};
pub use submission::{Detail, Diagnoses, Fingerprint, Reply, Stored, Submission, TrackingEvent};
pub use tracking::{Period, TrackedScope};
pub use transitions::NewRevision;
