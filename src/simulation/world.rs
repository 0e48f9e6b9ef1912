//! The simulated world: its clock and events, Kafka's logs, and the checks that run after every commit.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::{
    calls::{Answer, Call, Content, Process},
    memory::Memory,
    node::{Node, Owned},
    promises::{Key, Ledger},
    requests::Request,
    scenario::{CALM, EPOCH, Message, Millis, Scenario},
    target::Health,
};
use crate::model::{ActionId, Checkpoint, Epoch, Loss, Now, Offset, ParkedId, Partition, Saved, Timestamp, Undoable};

/// Everything must have drained by then.
const LIMIT: Millis = CALM + 600_000;
/// An engine that never rests shows as this many events.
const MOST_EVENTS: usize = 200_000;

pub type Coverage = BTreeSet<&'static str>;

/// One epoch of one partition in one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    pub node: usize,
    pub process: Process,
    pub partition: Partition,
    pub epoch: Epoch,
}

#[derive(Debug)]
pub struct Save {
    pub checkpoint: Box<Checkpoint>,
    pub losses: Vec<Loss>,
    pub tried: Vec<ParkedId>,
}

#[derive(Debug)]
pub enum Event {
    Fault,
    Operator,
    /// Kafka's news reaches a node, which also tries to take what it thinks is its own.
    Tick(usize),
    /// A node's process starts.
    Start(usize),
    Answered(Owner, Request),
    Commit(Owner, Save),
    Reply(Owner, Reply),
}

/// What reaches an engine, unless its node is frozen.
#[derive(Debug)]
pub enum Reply {
    Timer(Millis),
    Outcome(Request),
    Saved(Option<Saved>),
    SaveFailed(Save),
    /// With when the renewal left.
    Renewed(Now),
    /// Whether Kafka said where the partition ends.
    End(bool),
}

pub struct World {
    pub scenario: Scenario,
    pub rng: Rng,
    pub now: Millis,
    pub store: Memory,
    pub nodes: Vec<Node>,
    /// The node that Kafka gives each partition.
    pub assigned: Vec<usize>,
    /// Kafka has discarded everything below these.
    pub starts: Vec<Offset>,
    pub health: [Health; 2],
    /// Each with its end, if it has one.
    pub paused_endpoints: [Option<Option<Timestamp>>; 2],
    /// The first route's health for customer 0 alone.
    pub customer_health: Health,
    pub ledger: Ledger,
    /// Accepted by the target, reported as lost, or passed over by a seek.
    pub accounted: BTreeSet<Key>,
    /// How many tries of each message could rightly be counted against it.
    pub blame: BTreeMap<Key, u32>,
    /// The newest epoch that has sent anything.
    pub senders: Vec<Epoch>,
    pub processes: Process,
    /// What the operator could take back.
    pub undoable: Vec<(ActionId, Undoable)>,
    /// The rows that the operator has reopened or asked to set aside, which max_parked does not keep out.
    pub added: u64,
    /// The time that the operator has set for each row's retry, until another action on it.
    pub not_before: BTreeMap<ParkedId, Timestamp>,
    pub seen: Coverage,
    events: BTreeMap<(Millis, usize), Event>,
    scheduled: usize,
    verbose: bool,
}

impl World {
    pub fn new(seed: u64, verbose: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let scenario = Scenario::new(&mut rng);
        let (partitions, mut ledger) = (scenario.logs.len(), Ledger::default());
        for (log, partition) in scenario.logs.iter().zip(0..) {
            for message in log {
                ledger.produced(
                    Key { partition, offset: message.offset },
                    message.lane.map(|lane| lane.0.cast_unsigned()),
                );
            }
        }
        Self {
            store: Memory::new(partitions),
            nodes: (0..scenario.nodes).map(|_| Node::default()).collect(),
            assigned: (0..partitions).map(|partition| partition % scenario.nodes).collect(),
            starts: vec![0; partitions],
            senders: vec![Epoch(0); partitions],
            scenario,
            rng,
            now: 0,
            health: [Health::Up; 2],
            paused_endpoints: [None; 2],
            customer_health: Health::Up,
            ledger,
            accounted: BTreeSet::new(),
            blame: BTreeMap::new(),
            processes: 0,
            undoable: Vec::new(),
            added: 0,
            not_before: BTreeMap::new(),
            seen: Coverage::new(),
            events: BTreeMap::new(),
            scheduled: 0,
            verbose,
        }
    }

    pub fn run(&mut self) -> Result<(), String> {
        self.trace(format_args!("{:#?}", self.scenario));
        for node in 0..self.nodes.len() {
            self.after(0, Event::Start(node));
            self.after(0, Event::Tick(node));
        }
        self.after(500, Event::Fault);
        self.after(700, Event::Operator);
        while let Some(((at, _), event)) = self.events.pop_first() {
            self.now = at;
            if at > LIMIT || self.scheduled > MOST_EVENTS {
                return Err(format!(
                    "it did not drain: {:?}\n{:?}",
                    self.store.cursors,
                    self.store.open().collect::<Vec<_>>()
                ));
            }
            if !matches!(event, Event::Tick(_) | Event::Reply(_, Reply::Timer(_))) {
                self.trace(format_args!("{event:?}"));
            }
            match event {
                Event::Fault => self.inject_fault(),
                Event::Operator if self.has_drained() => break,
                Event::Operator => self.operate(),
                Event::Tick(node) => self.tick(node),
                Event::Start(node) => self.start(node),
                Event::Answered(owner, request) => self.answered(owner, request),
                Event::Commit(owner, save) => self.commit(owner, save)?,
                Event::Reply(owner, reply) => self.reply(owner, reply),
            }
            self.poll_woken()?;
        }
        let summary = self.ledger.check(self.scenario.repeats_per_crash())?;
        self.note("repeat", summary.repeats > 0);
        Ok(())
    }

    pub fn trace(&self, what: std::fmt::Arguments) {
        if self.verbose {
            println!("{:>6} {what}", self.now);
        }
    }

    pub fn note(&mut self, case: &'static str, reached: bool) {
        self.seen.extend(reached.then_some(case));
    }

    pub fn after(&mut self, delay: Millis, event: Event) {
        self.scheduled += 1;
        self.events.insert((self.now + delay, self.scheduled), event);
    }

    pub fn call(&mut self, call: Call) -> Answer {
        if !matches!(call, Call::Save(..)) {
            self.trace(format_args!("{call:?}"));
        }
        self.store.call(self.time(), call)
    }

    /// By the database's clock.
    pub fn time(&self) -> Timestamp {
        Timestamp(EPOCH.0 + self.now as i64)
    }

    /// A row that is gone was never edited.
    pub fn content(&self, id: ParkedId, revision: u32) -> Content {
        self.store.rows.get(&id).map_or(0, |row| row.contents[revision as usize])
    }

    pub fn message(&self, key: Key) -> Message {
        let log = &self.scenario.logs[key.partition as usize];
        log[log.partition_point(|message| message.offset < key.offset)]
    }

    /// One past the last record is a transaction marker, so the end is never simply the last record plus one.
    pub fn end(&self, partition: Partition) -> Offset {
        let log = &self.scenario.logs[partition as usize];
        let produced = log.partition_point(|message| message.produced <= self.now);
        log.get(produced).map_or_else(|| log[produced - 1].offset + 2, |next| next.offset)
    }

    fn has_drained(&self) -> bool {
        let read = self.store.cursors.iter().zip(0..).all(|(row, partition)| row.cursor.next == self.end(partition));
        self.now > CALM && read && self.store.open().next().is_none()
    }

    pub fn excuse(&mut self, partition: Partition, offsets: std::ops::Range<Offset>) {
        for key in offsets.map(|offset| Key { partition, offset }) {
            self.ledger.excuse(key);
            self.accounted.insert(key);
        }
    }

    /// A checkpoint reaches the database, which may fail before or after it commits.
    fn commit(&mut self, owner: Owner, save: Save) -> Result<(), String> {
        let node = &self.nodes[owner.node];
        let (cut, lossy) = (self.now < node.cut_until, self.now < node.lossy_until);
        // A dead process's last transaction may still commit.
        if cut || (node.process != Some(owner.process) && self.rng.bool()) {
            self.after(250, Event::Reply(owner, Reply::SaveFailed(save)));
            return Ok(());
        }
        let call = Call::Save(owner.process, owner.partition, save.checkpoint.clone(), save.tried.clone());
        let Answer::Saved(saved) = self.call(call) else { unreachable!() };
        if saved.is_none()
            && self.store.cursors[owner.partition as usize].epoch == owner.epoch
            && !self.store.agrees_with(owner.process)
        {
            self.note("parked by a former ordering", true);
            self.ledger.crashed(owner.partition);
        }
        if saved.is_some() {
            for loss in &save.losses {
                if loss.last >= self.starts[owner.partition as usize] {
                    return Err(format!("{loss:?} was reported, but Kafka still has it"));
                }
                self.excuse(owner.partition, loss.first..loss.last + 1);
            }
            self.note("loss", !save.losses.is_empty());
            self.note("run", !save.checkpoint.runs.is_empty());
            self.note("hold-next", save.checkpoint.held.is_some());
            self.note("full", save.checkpoint.report.condition == crate::model::Condition::Full);
            self.check_store(owner.partition)?;
        }
        if lossy && self.rng.bool() {
            self.note("replay", true);
            self.after(250, Event::Reply(owner, Reply::SaveFailed(save)));
        } else {
            let delay = if lossy { self.rng.u64(..4000) } else { self.rng.u64(..8) };
            self.after(delay, Event::Reply(owner, Reply::Saved(saved)));
        }
        Ok(())
    }

    fn check_store(&self, partition: Partition) -> Result<(), String> {
        let (policy, cursor) = (&self.scenario.policy, &self.store.cursors[partition as usize].cursor);
        let mut parked = BTreeSet::new();
        for row in self.store.rows.values().filter(|row| row.partition == partition) {
            let key = Key { partition, offset: row.offset };
            if !parked.insert(row.offset) {
                return Err(format!("{key:?} is parked twice"));
            }
            let most = self
                .blame
                .get(&key)
                .copied()
                .unwrap_or(0)
                .min(policy.retries[(row.offset % 2) as usize].max_try_count.unwrap_or(u32::MAX));
            if row.standing.tries > most {
                return Err(format!("{key:?} has used {} tries, and only {most} can be its fault", row.standing.tries));
            }
        }
        for Message { offset, .. } in &self.scenario.logs[partition as usize] {
            let passed = *offset < cursor.next || cursor.finished.iter().any(|range| range.contains(offset));
            if passed && !parked.contains(offset) && !self.accounted.contains(&Key { partition, offset: *offset }) {
                return Err(format!(
                    "the cursor of partition {partition} passed offset {offset}, which is neither delivered nor parked"
                ));
            }
        }
        let (open, slack) = (
            self.store.open().count() as u64,
            (policy.partitions - 1) * (1 + (policy.concurrency * self.scenario.largest_batch()) as u64),
        );
        if open > policy.max_parked + slack + self.added {
            return Err(format!("{open} rows are open, over max_parked"));
        }
        Ok(())
    }

    pub fn owned(&mut self, owner: Owner) -> Option<&mut Owned> {
        self.nodes[owner.node].owned.get_mut(&owner.partition).filter(|owned| owned.owner == owner)
    }
}
