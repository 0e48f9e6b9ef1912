//! A simulated node: it drives engines as the runtime does, and checks each try that they start.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Wake,
    time::Duration,
};

use super::{
    calls::{Answer, Call, Content, Ordering, Process, SIZE, endpoints},
    memory::Row,
    promises::Key,
    scenario::{EPOCH, Message, Millis, Scenario, TIMEOUT},
    target::Nature,
    world::{Event, Owner, Reply, Save, World},
};
use crate::{
    engine::{Action, Arrival, EndpointSlot, Engine, Gate, Slot},
    model::{Condition, Lane, Mode, Now, Offset, OutcomeKind, ParkedId, Partition, Routing, Status, Timestamp},
};

const TICK: Millis = 400;
const RENEW_EVERY: Millis = 1000;

#[derive(Default)]
pub struct Node {
    pub process: Option<Process>,
    pub routes: Vec<EndpointSlot>,
    pub owned: BTreeMap<Partition, Owned>,
    /// What it last heard from Kafka, which a freeze makes stale.
    believes: BTreeSet<Partition>,
    pub deaf_until: Millis,
    pub frozen_until: Millis,
    pub cut_until: Millis,
    pub lossy_until: Millis,
    pub skew: i64,
    /// It exits once it has let go of everything.
    pub stopping: bool,
    ordering: Ordering,
    /// What its next start asks for, if not what the store has.
    pub next_ordering: Option<Ordering>,
    renew_at: Millis,
}

pub struct Owned {
    pub owner: Owner,
    engine: Engine,
    woken: Arc<Flag>,
    timer: Option<Millis>,
    fenced: bool,
    /// The offset and revision of each claimed row.
    pub rows: BTreeMap<ParkedId, (Offset, u32)>,
    tried: Vec<ParkedId>,
    /// The route of each request under way, by its first message.
    pub in_flight: BTreeMap<Slot, Option<usize>>,
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl Scenario {
    pub fn routing(&self, message: Message) -> Routing {
        let isolated = (self.is_isolated && message.route == 0).then(|| message.customer().to_string().into());
        Routing { batch_key: (message.offset % 7 == 6).into(), route: Some((message.offset % 2) as u32), isolated }
    }
}

pub fn route(message: Message, content: Content) -> Option<usize> {
    (message.nature != Nature::Invalid || content > 0).then_some(message.route)
}

impl World {
    pub fn clock(&self, node: usize) -> Now {
        Now {
            wall: Timestamp(EPOCH.0 + self.now as i64 + self.nodes[node].skew),
            uptime: Duration::from_millis(self.now),
        }
    }

    pub fn start(&mut self, node: usize) {
        self.processes += 1;
        let (scenario, rng) = (&self.scenario, &mut self.rng);
        let route = |(endpoint, index)| EndpointSlot {
            batch: scenario.batch.filter(|_| index == 0),
            endpoint,
            gate: Gate::shared(scenario.limits.clone(), rng.u64(..)),
            timeout: TIMEOUT,
            is_isolated: scenario.is_isolated && index == 0,
            hold_on_timeout: scenario.hold_on_timeout,
        };
        let routes = endpoints().into_iter().zip(0..scenario.routes).map(route).collect();
        let (process, before) = (self.processes, self.store.ordering);
        let wanted = self.nodes[node].next_ordering.unwrap_or(before);
        // An operator whose change is refused goes back to what was.
        if self.call(Call::Register(process, wanted)) != Answer::Registered(true) {
            self.note("refused", true);
            self.call(Call::Register(process, before));
        }
        let (ordering, skew) = (self.store.ordering, self.nodes[node].skew);
        self.note("reordered", ordering != before);
        self.nodes[node] = Node { process: Some(process), routes, skew, ordering, ..Node::default() };
    }

    fn renew(&mut self, index: usize, process: Process) {
        let (left_at, node) = (self.clock(index), &mut self.nodes[index]);
        if self.now < node.renew_at.max(node.cut_until) {
            return;
        }
        node.renew_at = self.now + RENEW_EVERY;
        let delay = self.rng.u64(..if self.now < node.lossy_until { 4000 } else { 8 });
        let Answer::Renewed(owned) = self.call(Call::Renew(process)) else { unreachable!() };
        for (partition, epoch) in owned {
            let node = &self.nodes[index];
            if node.owned.contains_key(&partition) || node.believes.contains(&partition) {
                self.after(
                    delay,
                    Event::Reply(Owner { node: index, process, partition, epoch }, Reply::Renewed(left_at)),
                );
            } else {
                self.note("disowned", true);
                self.call(Call::Disown(process, partition, epoch));
            }
        }
    }

    pub fn exit(&mut self, node: usize, away: Millis) {
        (self.nodes[node].process, self.nodes[node].owned) = (None, BTreeMap::new());
        self.after(away, Event::Start(node));
    }

    pub fn tick(&mut self, index: usize) {
        self.after(TICK, Event::Tick(index));
        let (now, clock, node) = (self.now, self.clock(index), &mut self.nodes[index]);
        let Some(process) = node.process.filter(|_| now >= node.frozen_until) else { return };
        // In time, the operator gives every node the same configuration.
        node.stopping |= node.ordering != self.store.ordering && self.rng.u8(..12) == 0;
        if node.stopping && node.owned.is_empty() {
            return self.exit(index, 300);
        } else if node.stopping {
            node.believes.clear();
        } else if now >= node.deaf_until {
            node.believes = self
                .assigned
                .iter()
                .zip(0..)
                .filter(|(owner, _)| **owner == index)
                .map(|(_, partition)| partition)
                .collect();
        }
        for (route, paused) in node.routes.iter().zip(self.paused_endpoints) {
            route.gate.lock().set_pause(paused, clock.wall);
        }
        let is_due = |row: &Row| row.retry_at.is_some_and(|at| at <= self.time());
        if now >= self.nodes[index].cut_until && self.store.rows.values().any(is_due) {
            self.call(Call::HurryTimedRetries);
        }
        self.renew(index, process);
        for partition in 0..self.assigned.len() as Partition {
            let (end, start) = (self.end(partition), self.starts[partition as usize]);
            let (version, node) = (self.store.cursors[partition as usize].controls.version, &mut self.nodes[index]);
            if let Some(owned) = node.owned.get_mut(&partition) {
                if !node.believes.contains(&partition) {
                    owned.engine.stop();
                }
                owned.engine.handle_version(version);
                owned.engine.handle_end(end);
                owned.engine.handle_start(start, clock);
                owned.woken.0.store(true, Relaxed);
            } else if node.believes.contains(&partition) && now >= node.cut_until {
                self.acquire(index, process, partition);
            }
        }
    }

    fn acquire(&mut self, node: usize, process: Process, partition: Partition) {
        let Answer::Acquired(Some(ownership)) = self.call(Call::Acquire(process, partition)) else { return };
        if !ownership.clean {
            self.note("takeover", true);
            self.ledger.crashed(partition);
        }
        let (owner, woken) = (Owner { node, process, partition, epoch: ownership.epoch }, Arc::new(Flag(true.into())));
        let (policy, routes) = (self.scenario.policy.clone(), self.nodes[node].routes.clone());
        let mut engine =
            Engine::new(policy, routes, *ownership, &woken.clone().into(), self.rng.u64(..), self.clock(node));
        engine.set_max_memory(self.scenario.max_memory);
        engine.set_retention(self.scenario.retention);
        let owned = Owned {
            owner,
            engine,
            woken,
            timer: None,
            fenced: false,
            rows: BTreeMap::new(),
            tried: Vec::new(),
            in_flight: BTreeMap::new(),
        };
        self.nodes[node].owned.insert(partition, owned);
    }

    pub fn reply(&mut self, owner: Owner, mut reply: Reply) {
        let (frozen_until, clock, end) =
            (self.nodes[owner.node].frozen_until, self.clock(owner.node), self.end(owner.partition));
        if self.now < frozen_until {
            return self.after(frozen_until - self.now, Event::Reply(owner, reply));
        }
        if let Reply::Saved(Some(saved)) = &mut reply {
            for row in &mut saved.claimed {
                let message = self.message(Key { partition: owner.partition, offset: row.offset });
                row.routing = self.scenario.routing(message);
                row.standing.endpoint =
                    route(message, self.content(row.id, row.revision)).map(|route| endpoints().swap_remove(route));
            }
        }
        let Some(owned) = self.owned(owner) else { return };
        owned.woken.0.store(true, Relaxed);
        match reply {
            Reply::Timer(at) => drop(owned.timer.take_if(|armed| *armed == at)),
            Reply::Renewed(left_at) => {
                owned.engine.handle_renewal(left_at);
                self.note("renewed", true);
            }
            Reply::End(answered) => owned.engine.handle_run_end(answered.then_some(end)),
            Reply::SaveFailed(save) => self.after(1, Event::Commit(owner, save)),
            Reply::Saved(None) => owned.fenced = true,
            Reply::Saved(Some(saved)) => {
                for row in &saved.claimed {
                    owned.rows.entry(row.id).or_insert((row.offset, row.revision));
                }
                owned.engine.handle_saved(saved);
            }
            Reply::Outcome(request) => {
                owned.in_flight.remove(&request.items[0].0);
                let outcomes: Vec<_> = request.items.iter().map(|(slot, _, outcome)| (*slot, *outcome)).collect();
                let counted = owned.engine.handle_batch(&outcomes, request.whole, "", clock);
                for ((slot, _), _) in
                    outcomes.iter().zip(&counted).filter(|(_, kind)| **kind != OutcomeKind::Unavailable)
                {
                    if let Slot::Row(id) = slot {
                        owned.tried.push(*id);
                    }
                }
                self.note("split", counted.is_empty());
                self.note(
                    "excused",
                    counted.first() == Some(&OutcomeKind::Unavailable) && outcomes[0].1.kind() == OutcomeKind::Failed,
                );
            }
        }
    }

    /// Only an engine that has been woken is polled, so a wake-up that is never sent shows as a stall.
    pub fn poll_woken(&mut self) -> Result<(), String> {
        for _ in 0..1000 {
            let awake =
                self.nodes.iter().filter(|node| self.now >= node.frozen_until).flat_map(|node| node.owned.values());
            let Some(owner) =
                awake.into_iter().find(|owned| owned.woken.0.swap(false, Relaxed)).map(|owned| owned.owner)
            else {
                return Ok(());
            };
            let mut owned = self.nodes[owner.node].owned.remove(&owner.partition).unwrap();
            self.note("fenced", owned.fenced);
            if !owned.fenced {
                self.step(&mut owned)?;
            }
            if !owned.engine.is_stopped() && (!owned.fenced || !owned.in_flight.is_empty()) {
                self.nodes[owner.node].owned.insert(owner.partition, owned);
            }
        }
        Err("the engines keep waking each other".into())
    }

    /// True if it took anything in.
    fn read(&self, Owned { owner, engine, .. }: &mut Owned, clock: Now) -> bool {
        let (log, end, from) =
            (&self.scenario.logs[owner.partition as usize], self.end(owner.partition), engine.position());
        let is_continuous = self.scenario.policy.mode == Mode::Continuous;
        let shift = if is_continuous { 100 * i64::from(self.nodes[owner.node].ordering) } else { 0 };
        while engine.wants_records(clock) && engine.position() < end {
            engine.handle_start(self.starts[owner.partition as usize], clock);
            match log.iter().find(|message| (engine.position()..end).contains(&message.offset)) {
                _ if engine.halted().is_some() => break,
                Some(message) => {
                    let timestamp = Some(Timestamp(EPOCH.0 + message.produced as i64));
                    let arrival = Arrival {
                        offset: message.offset,
                        lane: message.lane.map(|lane| Lane(lane.0 + shift)),
                        route: route(*message, 0),
                        size: SIZE,
                        memory: SIZE,
                        routing: self.scenario.routing(*message),
                        timestamp,
                    };
                    engine.handle_record(arrival, clock);
                }
                None => engine.handle_read_to(end),
            }
        }
        engine.position() > from
    }

    fn step(&mut self, owned: &mut Owned) -> Result<(), String> {
        let (owner, clock) = (owned.owner, self.clock(owned.owner.node));
        self.read(owned, clock);
        for action in owned.engine.poll(clock) {
            let delay = self.rng.u64(..8);
            match action {
                Action::Send { slot, .. } => self.send(owned, &[slot])?,
                Action::SendBatch(batch) => {
                    self.send(owned, &batch.iter().map(|(slot, _)| *slot).collect::<Vec<_>>())?
                }
                Action::FindEnd => self.after(delay, Event::Reply(owner, Reply::End(delay > 1))),
                Action::Save(checkpoint, losses) => {
                    let waits = checkpoint.parks.iter().any(|park| park.standing.status == Status::Waiting);
                    self.note("overflow", owned.engine.has_parked_overflow());
                    self.note("set back", checkpoint.parks.iter().any(|park| park.standing.setbacks > 1));
                    self.note("value down", checkpoint.report.troubled_values.iter().any(|(_, it)| it.since.is_some()));
                    self.note("closed", matches!(checkpoint.report.condition, Condition::EndpointClosed(_)));
                    self.note("rescue", waits && self.scenario.policy.mode == Mode::Sequential);
                    for settlement in &checkpoint.settlements {
                        owned.rows.remove(&settlement.id);
                    }
                    self.after(
                        delay,
                        Event::Commit(owner, Save { checkpoint, losses, tried: std::mem::take(&mut owned.tried) }),
                    );
                }
            }
        }
        let more = self.read(owned, clock);
        owned.woken.0.fetch_or(more, Relaxed);
        let deadline =
            owned.engine.deadline().map(|deadline| (deadline.as_nanos().div_ceil(1_000_000) as Millis).max(self.now));
        if let Some(at) = deadline.filter(|at| owned.timer.is_none_or(|armed| *at < armed)) {
            owned.timer = Some(at);
            self.after(at - self.now, Event::Reply(owner, Reply::Timer(at)));
        }
        Ok(())
    }
}
