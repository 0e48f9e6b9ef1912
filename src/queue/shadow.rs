//! Counts what a shadow's queue would have done with each message, in bounded memory.

use std::collections::{BTreeMap, HashMap};

use crate::{
    codec::Decodable,
    endpoint::TryResult,
    model::{
        EndpointName, Lane, MessageId, QueueName, RecordPlace, SEARCH_LIMIT, ShadowAddress, ShadowHeld, ShadowKey,
        ShadowQueue, ShadowRoute, Timestamp, storable_text,
    },
    processor::{Disposition, Examiner, Processor, Routed, Tried},
};

/// Any more are counted together, under `OTHERS`.
const MOST_ROWS: usize = 1000;
const OTHERS: &str = "(others)";
const MOST_KEYS: usize = 20_000;
const KEYS_SHOWN: usize = 10;
const EXAMPLES: usize = 3;

pub struct Observation {
    place: RecordPlace,
    address: ShadowAddress,
    /// `Ok(None)` is a skip.
    outcome: Result<Option<EndpointName>, ShadowHeld>,
    lane: Option<(Lane, String)>,
}

impl Observation {
    pub fn of<T>(
        (processor, examiner): (&Processor, &Examiner),
        id: &MessageId,
        record: &Decodable,
        routed: &Routed<T>,
        disposition: Disposition<T>,
    ) -> Self {
        let masked = processor.masked_values(record);
        let outcome = match disposition {
            Disposition::Send(endpoint, _) => Ok(Some(processor.endpoints()[endpoint].clone())),
            Disposition::Skip => Ok(None),
            Disposition::Invalid(reason) => {
                let (id, record, route) = (id.clone(), record.clone(), routed.route);
                let tried = Tried { id, revision: 0, record, endpoint: None, route, editors: Vec::new() };
                let examined = examiner.examine(&tried, TryResult::invalid(reason), &masked);
                Err(ShadowHeld {
                    cause: examined.cause.unwrap_or_default().name,
                    error: examined.result.error.unwrap_or_default(),
                    rule: examined.rule.map(|rule| rule.name.clone()),
                    count: 0,
                    examples: Vec::new(),
                })
            }
        };
        let Routed { lane, system, interface, route, lane_value, .. } = routed;
        let key = |lane: Lane| {
            let own = record.record().key.as_deref().filter(|key| Lane::of(key) == lane);
            let key = lane_value.clone().or(own.map(|key| storable_text(key, SEARCH_LIMIT))).or(system.clone());
            masked.hide(key.unwrap_or_default())
        };
        Self {
            place: RecordPlace { partition: id.instance.partition, offset: id.offset },
            address: ShadowAddress {
                system: system.clone(),
                interface: interface.clone(),
                route: route.map(|it| it + 1),
            },
            outcome,
            lane: lane.map(|lane| (lane, key(lane))),
        }
    }
}

pub struct ShadowTally {
    since: Timestamp,
    routes: BTreeMap<ShadowAddress, ShadowRoute>,
    held: BTreeMap<String, ShadowHeld>,
    without_lane: (u64, Vec<RecordPlace>),
    keys: HashMap<Lane, ShadowKey>,
    are_keys_exact: bool,
}

fn note(count: &mut u64, examples: &mut Vec<RecordPlace>, place: RecordPlace) {
    *count += 1;
    examples.extend((examples.len() < EXAMPLES).then_some(place));
}

impl ShadowTally {
    pub fn new() -> Self {
        let (routes, held, without_lane, keys) = Default::default();
        Self { since: Timestamp::now(), routes, held, without_lane, keys, are_keys_exact: true }
    }

    pub fn count(&mut self, Observation { place, mut address, outcome, lane }: Observation) {
        if self.routes.len() >= MOST_ROWS && !self.routes.contains_key(&address) {
            (address.system, address.interface) = (Some(OTHERS.into()), None);
        }
        let empty =
            ShadowRoute { address: address.clone(), endpoint: None, would_send: 0, would_skip: 0, would_hold: 0 };
        let route = self.routes.entry(address).or_insert(empty);
        match outcome {
            Ok(Some(endpoint)) => (route.endpoint, route.would_send) = (Some(endpoint), route.would_send + 1),
            // It needs no order.
            Ok(None) => return route.would_skip += 1,
            Err(mut held) => {
                route.would_hold += 1;
                if self.held.len() >= MOST_ROWS && !self.held.contains_key(&held.cause) {
                    (held.cause, held.rule) = (OTHERS.into(), None);
                }
                let held = self.held.entry(held.cause.clone()).or_insert(held);
                note(&mut held.count, &mut held.examples, place);
            }
        }
        match lane {
            None => note(&mut self.without_lane.0, &mut self.without_lane.1, place),
            Some((Lane::WHOLE, _)) => {}
            Some((lane, key)) => self.count_key(lane, key),
        }
    }

    /// When there is no room, the less frequent half is forgotten.
    fn count_key(&mut self, lane: Lane, key: String) {
        if self.keys.len() >= MOST_KEYS {
            let mut all = Vec::from_iter(self.keys.drain());
            all.select_nth_unstable_by_key(MOST_KEYS / 2, |(_, key)| std::cmp::Reverse(key.count));
            self.keys.extend(all.into_iter().take(MOST_KEYS / 2));
            self.are_keys_exact = false;
        }
        self.keys.entry(lane).or_insert(ShadowKey { key, count: 0 }).count += 1;
    }

    pub fn report(&self, queue: &QueueName, lag: Option<i64>) -> ShadowQueue {
        let total = |route: &ShadowRoute| route.would_send + route.would_skip + route.would_hold;
        let (mut routes, mut held) =
            (Vec::from_iter(self.routes.values().cloned()), Vec::from_iter(self.held.values().cloned()));
        routes.sort_by_key(|route| std::cmp::Reverse(total(route)));
        held.sort_by_key(|held| std::cmp::Reverse(held.count));
        let mut keys = Vec::from_iter(self.keys.values());
        keys.sort_unstable_by_key(|key| (std::cmp::Reverse(key.count), &key.key));
        ShadowQueue {
            queue: queue.clone(),
            since: self.since,
            read: routes.iter().map(total).sum(),
            lag,
            routes,
            held,
            without_lane: self.without_lane.0,
            without_lane_examples: self.without_lane.1.clone(),
            busiest_keys: keys.into_iter().take(KEYS_SHOWN).cloned().collect(),
            are_keys_exact: self.are_keys_exact,
        }
    }
}
