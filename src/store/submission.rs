//! What an owner hands to the store, and what it gets back.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use bytes::Bytes;

use super::tally::Tally;
use crate::model::{
    Checkpoint, Diagnosis, EndpointName, Instance, Loss, Offset, ParkedId, Proof, Record, Saved, Timestamp, Try,
};

/// The settings on which a queue's positions and parked rows depend.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fingerprint {
    Queue {
        topic: String,
        /// How lanes are chosen, as the configuration spells it.
        ordering: String,
    },
    /// A source's rows are raw and have no lane, so any change to the source leaves them sound.
    Source,
}

impl Fingerprint {
    /// The columns `topic` and `ordering`. No topic has an empty name.
    pub(super) fn columns(&self) -> (&str, &str) {
        match self {
            Self::Queue { topic, ordering } => (topic, ordering),
            Self::Source => ("", ""),
        }
    }

    pub(super) fn from_columns(topic: String, ordering: String) -> Self {
        if topic.is_empty() { Self::Source } else { Self::Queue { topic, ordering } }
    }
}

/// A checkpoint with the payloads and texts that the engine never sees.
#[derive(Debug)]
pub struct Submission {
    pub instance: Instance,
    /// Nothing is parked unless the store has the same.
    pub fingerprint: Arc<Fingerprint>,
    pub checkpoint: Checkpoint,
    /// One for each of the checkpoint's parks.
    pub details: HashMap<Offset, Detail>,
    /// The tries behind its settlements.
    pub tries: HashMap<ParkedId, Vec<Try>>,
    pub diagnoses: Diagnoses,
    /// `None` unless the queue is tracked.
    pub tracking_events: Option<Vec<TrackingEvent>>,
    pub losses: Vec<Loss>,
    pub endpoints: Arc<[EndpointName]>,
    /// For the partition's instance, and for the retry instance.
    pub keep_runs: (u32, u32),
}

#[derive(Debug, Default)]
pub struct Diagnoses {
    /// Of the latest error behind each settlement that has one.
    pub of_rows: HashMap<ParkedId, Diagnosis>,
    /// How many tries each rule has matched since the last checkpoint.
    pub rule_matches: BTreeMap<String, u64>,
}

#[derive(Debug, Default)]
pub struct Detail {
    pub record: Record,
    /// The payload, if the value is an envelope.
    pub unwrapped: Option<Bytes>,
    pub system: Option<String>,
    pub interface: Option<String>,
    pub business_key: Option<String>,
    pub tries: Vec<Try>,
    /// Of the latest error among them.
    pub diagnosis: Option<Box<Diagnosis>>,
}

/// A record that a checkpoint finishes or parks.
#[derive(Debug)]
pub struct TrackingEvent {
    pub offset: Offset,
    pub search: Vec<String>,
    /// Whether `search` holds a masked value.
    pub is_masked: bool,
    pub system: Option<String>,
    pub interface: Option<String>,
    /// Set if it is delivered without being parked.
    pub proof: Option<Box<Proof>>,
    pub received_at: Timestamp,
    /// `None` if it is parked.
    pub closed_at: Option<Timestamp>,
    pub endpoint: Option<EndpointName>,
    pub payload: Option<Bytes>,
}

/// A parked row's record, with the value of its current revision.
#[derive(Debug, PartialEq, Eq)]
pub struct Stored {
    pub record: Record,
    pub generation: Arc<str>,
    /// The rules that have corrected it, as the actors of its revisions.
    pub editors: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Reply {
    pub saved: Saved,
    /// The content of each claimed row that can be read.
    pub stored: HashMap<ParkedId, Stored>,
}

/// A submission whose cursor has been written, while the rest of it is.
pub(super) struct Writing<'a> {
    pub submission: &'a Submission,
    pub generation: Arc<str>,
    pub topic_id: Option<String>,
    pub tally: Tally,
    /// The ids of its new rows.
    pub parked: HashMap<Offset, ParkedId>,
    /// The rows that a rule corrects or deletes.
    pub ruled: Vec<Ruled<'a>>,
}

pub(super) struct Ruled<'a> {
    pub id: ParkedId,
    /// The one that failed.
    pub revision: u32,
    pub diagnosis: &'a Diagnosis,
    pub is_deleted: bool,
}
