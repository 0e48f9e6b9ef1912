//! The records in memory, in their lanes. Only a lane's oldest record is ever offered, and never while the lane has
//! parked rows, which are all older.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque, hash_map::Entry};

use super::Message;
use crate::model::{Lane, Offset, Timestamp};

/// The lane heads that wait for one route.
#[derive(Debug, Default)]
struct Ready {
    fresh: BTreeSet<Offset>,
    /// Those that found the end point unavailable, by when.
    again: BTreeSet<(Timestamp, Offset)>,
}

#[derive(Debug)]
pub struct Window {
    records: BTreeMap<Offset, Message>,
    lanes: HashMap<Lane, VecDeque<Offset>>,
    /// Lanes that may have open rows, each with the checkpoint that carries its latest. A stale entry only sends the
    /// lane's next record through the store.
    parked: HashMap<Lane, i64>,
    ready: Vec<Ready>,
    /// The heads of parked lanes.
    behind: BTreeSet<Offset>,
    bytes: u64,
}

impl Window {
    pub fn new(routes: usize, parked: &[Lane]) -> Self {
        Self {
            records: BTreeMap::new(),
            lanes: HashMap::new(),
            parked: parked.iter().map(|lane| (*lane, 0)).collect(),
            ready: (0..routes).map(|_| Ready::default()).collect(),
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
        self.records.values().next()
    }

    pub fn get(&self, offset: Offset) -> Option<&Message> {
        self.records.get(&offset)
    }

    pub fn is_head(&self, offset: Offset) -> bool {
        let lane = self.records.get(&offset).and_then(|message| self.lanes.get(&message.lane?));
        lane.is_none_or(|lane| lane.front() == Some(&offset))
    }

    /// The heads that wait for a route, in the order they should go.
    pub fn heads(&self, route: usize) -> impl Iterator<Item = Offset> {
        let ready = &self.ready[route];
        ready.again.iter().map(|(_, offset)| offset).chain(&ready.fresh).copied()
    }

    /// How many heads of the least supplied route have not been tried yet.
    pub fn fewest_fresh(&self, routes: usize) -> usize {
        self.ready[..routes].iter().map(|ready| ready.fresh.len()).min().unwrap_or(0)
    }

    /// A head, and then what follows it in its lane.
    pub fn lane_from(&self, head: Offset) -> impl Iterator<Item = &Message> {
        let head = self.records.get(&head);
        let followers =
            head.into_iter().flat_map(|head| self.lanes.get(&head.lane?)).flat_map(|lane| lane.iter().skip(1));
        head.into_iter().chain(followers.filter_map(|offset| self.records.get(offset)))
    }

    pub fn get_mut(&mut self, offset: Offset) -> Option<&mut Message> {
        self.records.get_mut(&offset)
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
            queue.push_back(offset);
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
        let Some(message) = self.records.get(&offset).filter(|message| message.flight.is_none()) else { return };
        let ready = &mut self.ready[message.route];
        if message.lane.is_some_and(|lane| self.parked.contains_key(&lane)) {
            self.behind.insert(offset);
        } else if message.standing.due_at == Timestamp::ZERO {
            ready.fresh.insert(offset);
        } else {
            ready.again.insert((message.standing.due_at, offset));
        }
    }

    /// Takes a lane head from among those that wait. False if it is in flight, or not a head.
    pub fn pick(&mut self, offset: Offset) -> bool {
        let Some(message) = self.records.get(&offset) else { return false };
        let ready = &mut self.ready[message.route];
        ready.fresh.remove(&offset)
            || ready.again.remove(&(message.standing.due_at, offset))
            || self.behind.remove(&offset)
    }

    /// The head below `limit` that should go next, and when it was last tried. A probe prefers a fresh one.
    pub fn candidate(&self, route: usize, limit: Offset, probe: bool) -> Option<(Timestamp, Offset)> {
        let ready = &self.ready[route];
        let fresh = ready.fresh.first().filter(|offset| **offset < limit).map(|offset| (Timestamp::ZERO, *offset));
        let again = ready.again.iter().find(|(_, offset)| *offset < limit).copied();
        if probe { fresh.or(again) } else { again.or(fresh) }
    }

    pub fn first_behind(&self, limit: Offset) -> Option<Offset> {
        self.behind.first().copied().filter(|offset| *offset < limit)
    }

    /// Removes a record that was sent or picked. `parked_in` is the checkpoint that parks it, if one does.
    pub fn remove(&mut self, offset: Offset, parked_in: Option<i64>) -> Option<Message> {
        let message = self.records.remove(&offset)?;
        self.bytes -= message.memory;
        let Some(lane) = message.lane else { return Some(message) };
        self.parked.extend(parked_in.map(|sequence| (lane, sequence)));
        if let Entry::Occupied(mut queue) = self.lanes.entry(lane) {
            let place = queue.get().iter().position(|member| *member == offset)?;
            queue.get_mut().remove(place);
            match queue.get().front().copied() {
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
        if let Some(head) = self.lanes.get(&lane).and_then(|queue| queue.front().copied())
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
