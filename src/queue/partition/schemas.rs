//! Keeps a message from its engine until its schema is at hand. The partition waits meanwhile, so that a registry
//! that is away uses no try, parks nothing and changes no order.

use std::{sync::Arc, time::Duration};

use crate::{
    codec::{Codec, Decodable, Outage},
    engine::{Decoding, Engine},
    model::{Instance, LeaderEpoch, Now, Record},
};

const ASK_AGAIN: Duration = Duration::from_secs(1);

pub struct Schemas {
    codec: Arc<dyn Codec>,
    /// Records whose schemas have yet to be fetched.
    missing: Vec<Record>,
    /// The partition's next record, which has left its reader.
    next: Option<(Record, Option<LeaderEpoch>)>,
    fetching: bool,
    away: bool,
}

impl Schemas {
    pub fn new(codec: &Arc<dyn Codec>) -> Self {
        Self { codec: codec.clone(), missing: Vec::new(), next: None, fetching: false, away: false }
    }

    /// Without its schema the record comes back, and the engine is told to wait.
    pub fn load(&mut self, engine: &mut Engine, record: Record) -> Result<Decodable, Record> {
        self.codec.try_load(record).inspect_err(|record| {
            self.missing.push(record.clone());
            if !self.away {
                engine.set_decoding(Decoding::Waiting);
            }
        })
    }

    /// Keeps the partition's next record, which lacks its schema.
    pub fn hold_record(&mut self, record: Record, epoch: Option<LeaderEpoch>) {
        self.next = Some((record, epoch));
    }

    pub fn is_holding_record(&self) -> bool {
        self.next.is_some()
    }

    /// Must come before any more is read.
    pub fn take_record(&mut self, engine: &Engine, now: Now) -> Option<(Record, Option<LeaderEpoch>)> {
        self.next.take_if(|_| engine.wants_records(now))
    }

    pub fn forget_record(&mut self) {
        self.next = None;
    }

    /// The work of fetching a schema, if that is due. Its result goes to [`Self::fetched`].
    pub fn due_work(&mut self) -> Option<impl Future<Output = Result<(), Outage>> + use<>> {
        let record = self.missing.first().filter(|_| !self.fetching)?.clone();
        let (codec, away) = (self.codec.clone(), self.away);
        self.fetching = true;
        Some(async move {
            if away {
                tokio::time::sleep(ASK_AGAIN).await;
            }
            codec.load(record).await.map(drop)
        })
    }

    pub fn fetched(&mut self, engine: &mut Engine, instance: &Instance, fetched: Result<(), Outage>) {
        let was_away = std::mem::replace(&mut self.away, fetched.is_err());
        self.fetching = false;
        match fetched {
            Ok(()) => {
                if was_away {
                    tracing::info!(%instance, "the schema registry answers again");
                }
                let others = std::mem::take(&mut self.missing).into_iter().skip(1);
                self.missing = others.filter_map(|record| self.codec.try_load(record).err()).collect();
                engine.set_decoding(if self.missing.is_empty() { Decoding::Ready } else { Decoding::Waiting });
            }
            Err(Outage(reason)) => {
                if !was_away {
                    tracing::warn!(%instance, "the partition waits for a schema: {reason}");
                }
                engine.set_decoding(Decoding::Failed(reason));
            }
        }
    }
}
