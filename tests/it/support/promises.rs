//! The promise checkers: what a target saw of one queue, held against what was produced. The simulation and the tests
//! on real Kafka share this file, so it uses only the standard library.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub partition: i32,
    pub offset: i64,
}

/// What the target did with a try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Accepted,
    Refused,
    Unavailable,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Summary {
    pub delivered: usize,
    pub repeats: usize,
}

#[derive(Debug)]
enum Event {
    Began(Key),
    Ended(Key, Answer),
    Crashed(i32),
}

#[derive(Debug, Default)]
pub struct Ledger {
    lanes: BTreeMap<Key, Option<u64>>,
    events: Vec<Event>,
    excused: BTreeSet<Key>,
    unordered: BTreeSet<Key>,
    ids: BTreeMap<Key, String>,
    id_faults: Vec<String>,
}

/// One lane as the target has seen it so far.
#[derive(Default)]
struct Progress {
    members: Vec<Key>,
    /// How many members lie before the first one that the present pass has yet to deliver.
    passed: usize,
    /// The try under way, and how many crashes its partition had seen when it began.
    busy: Option<(Key, usize)>,
}

impl Ledger {
    /// Messages of one partition with the same `lane` must keep their order.
    pub fn produced(&mut self, key: Key, lane: Option<u64>) {
        self.lanes.insert(key, lane);
    }

    pub fn began(&mut self, key: Key, idempotency_key: &str) {
        self.events.push(Event::Began(key));
        let is_revision = |suffix: &str| !suffix.is_empty() && suffix.bytes().all(|byte| byte.is_ascii_digit());
        let id = idempotency_key
            .rsplit_once("-r")
            .filter(|(_, suffix)| is_revision(suffix))
            .map_or(idempotency_key, |(id, _)| id);
        let first = self.ids.entry(key).or_insert_with(|| id.to_owned());
        if first != id {
            self.id_faults.push(format!("{key:?} came as {first} and again as {id}"));
        }
    }

    pub fn ended(&mut self, key: Key, answer: Answer) {
        self.events.push(Event::Ended(key, answer));
    }

    /// It need not arrive: it is still parked, or an operator deleted or passed over it.
    pub fn excuse(&mut self, key: Key) {
        self.excused.insert(key);
    }

    /// It is outside its lane's order, as a reopened message is.
    pub fn unordered(&mut self, key: Key) {
        self.unordered.insert(key);
    }

    /// The partition's owner ended without saving, which allows some repeats and abandons its tries.
    pub fn crashed(&mut self, partition: i32) {
        self.events.push(Event::Crashed(partition));
    }

    pub fn check(&self, repeats_per_crash: usize) -> Result<Summary, String> {
        self.check_ids()?;
        self.check_order()?;
        self.check_deliveries(repeats_per_crash)
    }

    fn check_ids(&self) -> Result<(), String> {
        if let Some(fault) = self.id_faults.first() {
            return Err(format!("a repeat has another idempotency key: {fault}"));
        }
        let mut owners = BTreeMap::new();
        for (key, id) in &self.ids {
            if let Some(other) = owners.insert(id, key) {
                return Err(format!("{other:?} and {key:?} share the idempotency key {id}"));
            }
        }
        Ok(())
    }

    fn lane_of(&self, key: &Key) -> Option<(i32, u64)> {
        self.lanes
            .get(key)
            .copied()
            .flatten()
            .filter(|_| !self.unordered.contains(key))
            .map(|lane| (key.partition, lane))
    }

    /// A lane may go back and repeat a stretch, but never skips ahead, and has one try at a time.
    fn check_order(&self) -> Result<(), String> {
        let mut lanes: BTreeMap<(i32, u64), Progress> = BTreeMap::new();
        for key in self.lanes.keys() {
            if let Some(lane) = self.lane_of(key) {
                lanes.entry(lane).or_default().members.push(*key);
            }
        }
        let mut crashes: BTreeMap<i32, usize> = BTreeMap::new();
        for event in &self.events {
            let key = match event {
                Event::Crashed(partition) => {
                    *crashes.entry(*partition).or_default() += 1;
                    continue;
                }
                Event::Began(key) | Event::Ended(key, _) => key,
            };
            let Some(lane) = self.lane_of(key).and_then(|lane| lanes.get_mut(&lane)) else { continue };
            let place = lane.members.partition_point(|member| member < key);
            if let Event::Ended(_, answer) = event {
                // The end of an abandoned try says nothing of where the lane stands now.
                if lane.busy.take_if(|(busy, _)| busy == key).is_some() && *answer == Answer::Accepted {
                    lane.passed = place + 1;
                } else if *answer == Answer::Accepted && lane.passed == place {
                    lane.passed += 1;
                }
                continue;
            }
            let crashes = crashes.get(&key.partition).copied().unwrap_or(0);
            if let Some((other, _)) = lane.busy.replace((*key, crashes)).filter(|(_, then)| *then == crashes) {
                return Err(format!("{key:?} was sent while {other:?} of its lane was still under way"));
            }
            let skipped = lane.members.get(lane.passed..place).unwrap_or_default();
            if let Some(earlier) = skipped.iter().find(|member| !self.excused.contains(member)) {
                return Err(format!("{key:?} was sent ahead of {earlier:?} of its lane"));
            }
            if place < lane.passed && crashes == 0 {
                return Err(format!("its lane went back to {key:?} with no crash"));
            }
            lane.passed = place;
        }
        Ok(())
    }

    fn check_deliveries(&self, repeats_per_crash: usize) -> Result<Summary, String> {
        let (mut delivered, mut repeats) = (BTreeSet::new(), 0);
        let mut allowance: BTreeMap<i32, usize> = BTreeMap::new();
        for event in &self.events {
            match event {
                Event::Crashed(partition) => *allowance.entry(*partition).or_default() += repeats_per_crash,
                Event::Began(key) if !self.lanes.contains_key(key) => {
                    return Err(format!("{key:?} was never produced"));
                }
                Event::Ended(key, Answer::Accepted) if !delivered.insert(*key) => {
                    repeats += 1;
                    let left = allowance.entry(key.partition).or_default();
                    *left = left
                        .checked_sub(1)
                        .ok_or(format!("{key:?} is one repeat more than its partition's crashes allow"))?;
                }
                Event::Began(_) | Event::Ended(..) => {}
            }
        }
        let lost: Vec<_> =
            self.lanes.keys().filter(|key| !delivered.contains(key) && !self.excused.contains(key)).collect();
        match lost.first() {
            Some(first) => Err(format!("{} messages never arrived, the first of them {first:?}", lost.len())),
            None => Ok(Summary { delivered: delivered.len(), repeats }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One lane of offsets 1 to 4, accepted in the given order. A 0 is a crash.
    fn check(seen: &[i64], repeats_per_crash: usize) -> Result<Summary, String> {
        let (mut ledger, key) = (Ledger::default(), |offset| Key { partition: 0, offset });
        (1..=4).for_each(|offset| ledger.produced(key(offset), Some(9)));
        for offset in seen {
            if *offset == 0 {
                ledger.crashed(0);
            } else {
                ledger.began(key(*offset), &format!("id-{offset}"));
                ledger.ended(key(*offset), Answer::Accepted);
            }
        }
        ledger.check(repeats_per_crash)
    }

    #[test]
    fn a_stretch_repeated_in_order_after_a_crash_is_allowed() {
        assert_eq!(check(&[1, 2, 3, 0, 2, 3, 4], 2), Ok(Summary { delivered: 4, repeats: 2 }));
    }

    #[test]
    fn loss_disorder_and_too_many_repeats_are_each_caught() {
        assert!(check(&[1, 2, 3], 9).unwrap_err().contains("never arrived"));
        assert!(check(&[1, 3, 2, 4], 9).unwrap_err().contains("ahead of"));
        assert!(check(&[1, 2, 3, 0, 2, 4], 9).unwrap_err().contains("ahead of"));
        assert!(check(&[1, 2, 2, 3, 4], 9).unwrap_err().contains("no crash"));
        assert!(check(&[1, 2, 3, 0, 2, 3, 4], 1).unwrap_err().contains("one repeat more"));
    }
}
