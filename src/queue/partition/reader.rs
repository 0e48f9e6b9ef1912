//! Gives an engine its partition's records. Before any reader opens, Kafka is asked whether the cursor still means
//! what it did: the same topic, the offset still there, and no other store at work in the group.

use std::{sync::Arc, time::Duration};

use crate::{
    engine::Engine,
    kafka::{Polled, Reader},
    model::{Halt, Instance, Now, Offset, Record, Uptime},
    queue::Queue,
    queue::topic_monitor::TopicState,
};

/// A reader that is not wanted for this long is closed, which frees its prefetch and stops its fetching.
const IDLE_LIMIT: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// How many records are taken in before the engine gets to act on them.
const SLICE: usize = 256;

pub struct PartitionReader {
    queue: Arc<Queue>,
    instance: Instance,
    topic_id: Option<String>,
    /// Until the group's commit has been looked at: our store's id, and the commit that a seek accepted.
    unchecked: Option<(String, Option<String>)>,
    reader: Option<Reader>,
    opening: bool,
    /// The reader had nothing the last time it was asked.
    drained: bool,
    out_of_range: bool,
    failure: Option<String>,
    wanted_at: Uptime,
    retry_at: Uptime,
}

pub enum Opened {
    /// With no reader, if the checks were all that was wanted.
    Sound(Option<Reader>),
    /// Kafka has nothing below this offset.
    Vanished(Offset),
    Halt(Halt),
    Failed(String),
}

impl PartitionReader {
    pub fn new(
        queue: &Arc<Queue>,
        instance: &Instance,
        topic_id: Option<String>,
        store: &str,
        accepted: Option<String>,
    ) -> Self {
        Self {
            queue: queue.clone(),
            instance: instance.clone(),
            topic_id,
            unchecked: Some((store.into(), accepted)),
            reader: None,
            opening: false,
            drained: false,
            out_of_range: false,
            failure: None,
            wanted_at: Uptime::ZERO,
            retry_at: Uptime::ZERO,
        }
    }

    /// Whether the consumer group's position is ours to overwrite.
    pub fn may_mirror(&self) -> bool {
        self.unchecked.is_none()
    }

    fn is_other_topic(&self, topic_state: &TopicState) -> bool {
        other_topic(self.topic_id.as_ref(), topic_state)
    }

    /// Passes on what the latest survey says.
    pub fn observe(&mut self, engine: &mut Engine, topic_state: &TopicState, assigned: bool) {
        if !assigned || self.is_other_topic(topic_state) {
            self.reader = None;
        } else if let Some(marks) = topic_state.of(self.instance.partition) {
            engine.handle_end(marks.end);
        }
        engine.set_retention(topic_state.retention);
        let unassigned = || (!assigned).then(|| "Kafka has not assigned it to any node".to_owned());
        engine.set_unreadable(
            topic_state.error.clone().map(|(error, _)| error).or_else(unassigned).or(self.failure.clone()),
        );
    }

    /// Takes in records for as long as the engine wants them.
    pub fn read(&mut self, engine: &mut Engine, now: Now, mut take: impl FnMut(&mut Engine, Record)) {
        for _ in 0..SLICE {
            let Some(reader) = self.reader.as_mut().filter(|_| engine.wants_records(now)) else { return };
            let polled = reader.poll();
            self.drained = polled.is_none();
            match polled {
                None => return,
                Some(Polled::Record(record)) => take(engine, record),
                Some(Polled::End(offset)) => engine.handle_read_to(offset),
                Some(Polled::OutOfRange) => (self.reader, self.out_of_range) = (None, true),
                Some(Polled::Failed(error)) => self.fail(engine, error.to_string(), now),
            }
            if self.reader.is_some() && self.failure.take().is_some() {
                tracing::info!(instance = %self.instance, "it can be read again");
                engine.set_unreadable(None);
            }
        }
    }

    fn fail(&mut self, engine: &mut Engine, reason: String, now: Now) {
        // The survey logs what fails for the whole topic.
        if self.failure.is_none() && self.queue.topic_state().error.is_none() {
            tracing::warn!(instance = %self.instance, "cannot read it: {reason}");
            self.failure = Some(reason.clone());
        }
        engine.set_unreadable(Some(reason));
        (self.reader, self.retry_at) = (None, now.uptime + RETRY_AFTER);
    }

    /// Closes an idle reader, and returns the work of opening one or checking the cursor if that is due.
    pub fn due_work(
        &mut self,
        engine: &Engine,
        assigned: bool,
        now: Now,
    ) -> Option<impl Future<Output = Opened> + use<>> {
        let wanted = engine.wants_records(now);
        if wanted {
            self.wanted_at = now.uptime;
        } else if now.uptime >= self.wanted_at + IDLE_LIMIT {
            self.reader = None;
        }
        if self.reader.is_some() || self.opening || !assigned || now.uptime < self.retry_at {
            return None;
        }
        let (topic_state, position) = (self.queue.topic_state(), engine.position());
        let vanished = topic_state.of(self.instance.partition).is_some_and(|marks| marks.start > position);
        let doubtful = match engine.halted() {
            None => self.unchecked.is_some() || vanished || self.is_other_topic(&topic_state),
            Some(Halt::RecordsLost) => vanished || self.is_other_topic(&topic_state),
            Some(_) => false,
        };
        if !wanted && !doubtful {
            return None;
        }
        self.opening = true;
        let (queue, partition, topic_id) = (self.queue.clone(), self.instance.partition, self.topic_id.clone());
        let (unchecked, out_of_range) = (self.unchecked.clone(), std::mem::take(&mut self.out_of_range));
        Some(async move {
            let topic_state = queue.monitor.fresh().await;
            if let Some((error, _)) = &topic_state.error {
                return Opened::Failed(error.clone());
            }
            let Some(marks) = topic_state.of(partition).filter(|_| !other_topic(topic_id.as_ref(), &topic_state))
            else {
                return Opened::Halt(Halt::TopicRecreated);
            };
            if let Some((store, accepted)) = unchecked {
                let commit = match queue.topic.committed(&[partition]).await {
                    Ok(mut commits) => commits.pop().flatten(),
                    Err(error) => return Opened::Failed(error.to_string()),
                };
                let foreign = commit.filter(|commit| commit.store.as_ref().is_some_and(|other| *other != store));
                if let Some(commit) = foreign.filter(|commit| Some(commit.mark()) != accepted) {
                    return Opened::Halt(Halt::OtherStore { committed: commit.offset });
                }
            }
            if marks.start > position {
                Opened::Vanished(marks.start)
            } else if out_of_range && marks.end < position {
                Opened::Halt(Halt::Truncated { end: marks.end })
            } else if wanted {
                queue
                    .topic
                    .read(partition, position)
                    .await
                    .map_or_else(|error| Opened::Failed(error.to_string()), |reader| Opened::Sound(Some(reader)))
            } else {
                Opened::Sound(None)
            }
        })
    }

    pub fn opened(&mut self, engine: &mut Engine, opened: Opened, now: Now) {
        self.opening = false;
        match opened {
            Opened::Sound(reader) => (self.reader, self.drained, self.unchecked) = (reader, false, None),
            Opened::Vanished(start) => {
                engine.handle_start(start, now);
                self.unchecked = None;
                if engine.position() < start {
                    self.retry_at = now.uptime + RETRY_AFTER;
                }
            }
            Opened::Halt(halt) => engine.halt(halt),
            Opened::Failed(reason) => self.fail(engine, reason, now),
        }
    }

    /// Completes when there may be something to read that the engine wants.
    pub async fn readable(&self, wanted: bool) {
        match &self.reader {
            Some(reader) if wanted && self.drained => reader.arrival().await,
            Some(_) if wanted => {}
            _ => std::future::pending().await,
        }
    }
}

fn other_topic(known: Option<&String>, topic_state: &TopicState) -> bool {
    known.zip(topic_state.topic_id.as_ref()).is_some_and(|(known, present)| known != present)
}
