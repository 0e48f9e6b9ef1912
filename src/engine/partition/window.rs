//! The records in memory, in their lanes. Only a lane's oldest record is ever offered, and never while the lane has
//! parked rows, which are all older.

use std::collections::{BTreeMap, BTreeSet, hash_map::Entry};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::Message;
use crate::model::{IsolatedValue, Lane, Offset, OffsetMap, Timestamp, Uptime};

/// Lane heads that wait to be sent.
#[derive(Debug, Default)]
struct Heads {
    fresh: BTreeSet<Offset>,
    /// Those that found the end point unavailable, by when.
    again: BTreeSet<(Timestamp, Offset)>,
}

impl Heads {
    fn insert(&mut self, message: &Message) {
        match message.standing.due_at {
            Timestamp::ZERO => self.fresh.insert(message.offset),
            tried => self.again.insert((tried, message.offset)),
        };
    }

    fn remove(&mut self, message: &Message) -> bool {
        self.fresh.remove(&message.offset) || self.again.remove(&(message.standing.due_at, message.offset))
    }

    fn iter(&self) -> impl Iterator<Item = Offset> {
        self.again.iter().map(|(_, offset)| offset).chain(&self.fresh).copied()
    }

    fn next(&self, limit: Offset, probe: bool) -> Option<(Timestamp, Offset)> {
        let fresh = self.fresh.first().filter(|offset| **offset < limit).map(|offset| (Timestamp::ZERO, *offset));
        let again = self.again.iter().find(|(_, offset)| *offset < limit).copied();
        if probe { fresh.or(again) } else { again.or(fresh) }
    }
}

/// The heads of one route.
#[derive(Debug, Default)]
struct Waiting {
    ready: Heads,
    /// Those whose isolated value could not be tried when their turn came. None of these is empty.
    aside: BTreeMap<IsolatedValue, Heads>,
    /// Those that wait by themselves, by until when.
    resting: BTreeSet<(Uptime, Offset)>,
}

#[derive(Debug)]
pub struct Window {
    records: OffsetMap<Message>,
    /// Most lanes have one record.
    lanes: HashMap<Lane, SmallVec<[Offset; 2]>>,
    /// Lanes that may have open rows, each with the checkpoint that carries its latest. A stale entry only sends the
    /// lane's next record through the store.
    parked: HashMap<Lane, i64>,
    /// Lanes whose latest record is delivered and must be saved first, each with the checkpoint that does so.
    unsaved: BTreeMap<Lane, i64>,
    routes: Vec<Waiting>,
    /// The heads of parked lanes.
    behind: BTreeSet<Offset>,
    bytes: u64,
}

impl Window {
    pub fn new(routes: usize, parked: &[Lane]) -> Self {
        Self {
            records: OffsetMap::default(),
            lanes: HashMap::default(),
            parked: parked.iter().map(|lane| (*lane, 0)).collect(),
            unsaved: BTreeMap::new(),
            routes: (0..routes).map(|_| Waiting::default()).collect(),
            behind: BTreeSet::new(),
            bytes: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn oldest(&self) -> Option<&Message> {
        self.records.first()
    }

    pub fn get(&self, offset: Offset) -> Option<&Message> {
        self.records.get(offset)
    }

    pub fn is_head(&self, offset: Offset) -> bool {
        let lane = self.records.get(offset).and_then(|message| self.lanes.get(&message.lane?));
        lane.is_none_or(|lane| lane.first() == Some(&offset))
    }

    pub fn lane_len(&self, lane: Option<Lane>) -> usize {
        lane.and_then(|lane| self.lanes.get(&lane)).map_or(0, SmallVec::len)
    }

    /// The heads that wait for a route, in the order they should go, with those set aside for `value`.
    pub fn heads(&self, route: usize, value: Option<&IsolatedValue>) -> impl Iterator<Item = Offset> {
        let waiting = &self.routes[route];
        value.and_then(|value| waiting.aside.get(value)).into_iter().chain([&waiting.ready]).flat_map(Heads::iter)
    }

    pub fn values_aside(&self, route: usize) -> impl Iterator<Item = &IsolatedValue> {
        self.routes[route].aside.keys()
    }

    /// The head of a value that is set aside which should go next.
    pub fn next_aside(&self, route: usize, value: &IsolatedValue, limit: Offset, probe: bool) -> Option<Offset> {
        Some(self.routes[route].aside.get(value)?.next(limit, probe)?.1)
    }

    /// The one with the longest to wait first.
    pub fn resting(&self, route: usize) -> impl Iterator<Item = Offset> {
        self.routes[route].resting.iter().rev().map(|(_, offset)| *offset)
    }

    /// The heads of a route that are resting or set aside.
    pub fn held_back(&self, route: usize) -> impl Iterator<Item = Offset> {
        self.resting(route).chain(self.routes[route].aside.values().flat_map(Heads::iter))
    }

    pub fn set_aside(&mut self, offset: Offset) {
        let Some(message) = self.records.get(offset) else { return };
        let waiting = &mut self.routes[message.route];
        if let Some(value) = message.routing.isolated.as_ref().filter(|_| waiting.ready.remove(message)) {
            waiting.aside.entry(value.clone()).or_default().insert(message);
        }
    }

    /// Offers the records whose rest is over, and says when the next one's is.
    pub fn end_rests(&mut self, now: Uptime) -> Option<Uptime> {
        for route in 0..self.routes.len() {
            while let Some((_, offset)) = self.routes[route].resting.first().copied().filter(|(until, _)| *until <= now)
            {
                self.routes[route].resting.pop_first();
                self.records.get_mut(offset).into_iter().for_each(|message| message.rests_until = None);
                self.offer(offset);
            }
        }
        self.routes.iter().filter_map(|waiting| Some(waiting.resting.first()?.0)).min()
    }

    /// How many heads of the least supplied route have not been tried yet.
    pub fn fewest_fresh(&self, routes: usize) -> usize {
        self.routes[..routes].iter().map(|waiting| waiting.ready.fresh.len()).min().unwrap_or(0)
    }

    /// A head, and then what follows it in its lane.
    pub fn lane_from(&self, head: Offset) -> impl Iterator<Item = &Message> {
        let head = self.records.get(head);
        let followers =
            head.into_iter().flat_map(|head| self.lanes.get(&head.lane?)).flat_map(|lane| lane.iter().skip(1));
        head.into_iter().chain(followers.filter_map(|offset| self.records.get(*offset)))
    }

    pub fn get_mut(&mut self, offset: Offset) -> Option<&mut Message> {
        self.records.get_mut(offset)
    }

    pub fn is_parked(&self, lane: Lane) -> bool {
        self.parked.contains_key(&lane)
    }

    pub fn push(&mut self, message: Message) {
        let (offset, lane) = (message.offset, message.lane);
        self.bytes += message.memory;
        self.records.insert(offset, message);
        let is_head = lane.is_none_or(|lane| {
            let queue = self.lanes.entry(lane).or_default();
            queue.push(offset);
            queue.len() == 1
        });
        if is_head {
            self.offer_head(offset);
        }
    }

    /// Puts a record among those that wait, if it is the head of its lane.
    pub fn offer(&mut self, offset: Offset) {
        if self.is_head(offset) {
            self.offer_head(offset);
        }
    }

    /// One that went in the same batch as the former head is still under way.
    fn offer_head(&mut self, offset: Offset) {
        let Some(message) = self.records.get(offset).filter(|message| message.flight.is_none()) else { return };
        let waiting = &mut self.routes[message.route];
        match (message.lane, message.rests_until) {
            (Some(lane), _) if self.unsaved.contains_key(&lane) => {}
            (Some(lane), _) if self.parked.contains_key(&lane) => _ = self.behind.insert(offset),
            (_, Some(until)) => _ = waiting.resting.insert((until, offset)),
            (_, None) => waiting.ready.insert(message),
        }
    }

    /// Takes a lane head from among those that wait. False if it is in flight, or not a head.
    pub fn pick(&mut self, offset: Offset) -> bool {
        let Some(message) = self.records.get(offset) else { return false };
        let Waiting { ready, aside, resting } = &mut self.routes[message.route];
        let mut from_aside = |value: &IsolatedValue| {
            let was_there = aside.get_mut(value).is_some_and(|heads| heads.remove(message));
            if was_there && aside[value].iter().next().is_none() {
                aside.remove(value);
            }
            was_there
        };
        ready.remove(message)
            || self.behind.remove(&offset)
            || message.rests_until.is_some_and(|until| resting.remove(&(until, offset)))
            || message.routing.isolated.as_ref().is_some_and(&mut from_aside)
    }

    /// The head below `limit` that should go next, and when it was last tried. A probe prefers a fresh one.
    pub fn candidate(&self, route: usize, limit: Offset, probe: bool) -> Option<(Timestamp, Offset)> {
        self.routes[route].ready.next(limit, probe)
    }

    /// The heads of parked lanes, lowest first.
    pub fn behind(&self) -> impl Iterator<Item = &Message> {
        self.behind.iter().filter_map(|offset| self.records.get(*offset))
    }

    /// Offers nothing more of this record's lane until checkpoint `sequence` is [saved](Self::saved).
    pub fn await_saving(&mut self, offset: Offset, sequence: i64) {
        self.unsaved.extend(self.records.get(offset).and_then(|message| Some((message.lane?, sequence))));
    }

    pub fn saved(&mut self, sequence: i64) {
        for (lane, _) in Vec::from_iter(self.unsaved.extract_if(.., |_, awaited| *awaited <= sequence)) {
            if let Some(head) = self.lanes.get(&lane).and_then(|queue| queue.first().copied()) {
                self.offer_head(head);
            }
        }
    }

    /// Removes a record that was sent or picked. `parked_in` is the checkpoint that parks it, if one does.
    pub fn remove(&mut self, offset: Offset, parked_in: Option<i64>) -> Option<Message> {
        let message = self.records.remove(offset)?;
        self.bytes -= message.memory;
        let Some(lane) = message.lane else { return Some(message) };
        self.parked.extend(parked_in.map(|sequence| (lane, sequence)));
        if let Entry::Occupied(mut queue) = self.lanes.entry(lane) {
            let place = queue.get().iter().position(|member| *member == offset)?;
            queue.get_mut().remove(place);
            match queue.get().first().copied() {
                Some(_) if place > 0 => {}
                Some(next) => self.offer_head(next),
                None => drop(queue.remove()),
            }
        }
        Some(message)
    }

    /// Notes that the store had no open row in `lane` after checkpoint `sequence`. A later one may have parked more.
    pub fn free(&mut self, lane: Lane, sequence: i64) {
        if self.parked.get(&lane).is_none_or(|latest| *latest > sequence) {
            return;
        }
        self.parked.remove(&lane);
        if let Some(head) = self.lanes.get(&lane).and_then(|queue| queue.first().copied())
            && self.behind.remove(&head)
        {
            self.offer(head);
        }
    }

    pub fn free_all(&mut self, sequence: i64) {
        for lane in self.parked.keys().copied().collect::<Vec<_>>() {
            self.free(lane, sequence);
        }
        self.parked.shrink_to(1024);
    }
}
