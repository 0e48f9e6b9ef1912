//! Keeps a message from its engine until its Avro schema is at hand. The partition waits meanwhile, so that a registry
//! that is away uses no try, parks nothing and changes no order.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use crate::{
    codec::avro::{Avro, Outage, Pin},
    engine::{Decoding, Engine},
    model::{Instance, Now, Record},
};

const ASK_AGAIN: Duration = Duration::from_secs(1);

pub struct Schemas {
    avro: Arc<Avro>,
    missing: BTreeSet<i32>,
    /// The partition's next record, which has left its reader.
    next: Option<Record>,
    fetching: bool,
    away: bool,
}

impl Schemas {
    pub fn new(avro: &Arc<Avro>) -> Self {
        Self { avro: avro.clone(), missing: BTreeSet::new(), next: None, fetching: false, away: false }
    }

    /// What to hold while the record is processed. Without its schema, the engine is told to wait.
    pub fn pin(&mut self, engine: &mut Engine, record: &Record) -> Option<Option<Pin>> {
        let pinned = self.avro.pin(record.value.as_ref());
        if let Err(id) = pinned {
            self.missing.insert(id);
            if !self.away {
                engine.set_decoding(Decoding::Waiting);
            }
        }
        pinned.ok()
    }

    /// Gives `take` a record from Kafka, now or through [`Self::resume`].
    pub fn admit(&mut self, engine: &mut Engine, record: Record, take: impl FnOnce(&mut Engine, Record)) {
        match self.pin(engine, &record) {
            Some(_pin) => take(engine, record),
            None => self.next = Some(record),
        }
    }

    /// Must come before any more is read.
    pub fn resume(&mut self, engine: &mut Engine, now: Now, take: impl FnOnce(&mut Engine, Record)) {
        if let Some(record) = self.next.take_if(|_| engine.wants_records(now)) {
            self.admit(engine, record, take);
        }
    }

    /// The work of fetching a schema, if that is due. Its result goes to [`Self::fetched`].
    pub fn due_work(&mut self) -> Option<impl Future<Output = Result<i32, Outage>> + use<>> {
        let id = *self.missing.first().filter(|_| !self.fetching)?;
        let (avro, away) = (self.avro.clone(), self.away);
        self.fetching = true;
        Some(async move {
            if away {
                tokio::time::sleep(ASK_AGAIN).await;
            }
            avro.fetch(id).await.map(|_| id)
        })
    }

    pub fn fetched(&mut self, engine: &mut Engine, instance: &Instance, fetched: Result<i32, Outage>) {
        let was_away = std::mem::replace(&mut self.away, fetched.is_err());
        self.fetching = false;
        match fetched {
            Ok(id) => {
                if was_away {
                    tracing::info!(%instance, "the schema registry answers again");
                }
                self.missing.remove(&id);
                engine.set_decoding(if self.missing.is_empty() { Decoding::Ready } else { Decoding::Waiting });
            }
            Err(Outage(reason)) => {
                if !was_away {
                    tracing::warn!(%instance, "it waits for a schema: {reason}");
                }
                engine.set_decoding(Decoding::Failed(reason));
            }
        }
    }
}
