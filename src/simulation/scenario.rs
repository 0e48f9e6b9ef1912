//! What a seed decides before the run starts: the queue's settings, its traffic and which faults can happen.

use std::time::Duration;

use fastrand::Rng;

use super::{calls::LEASE, faults::Fault, target::Nature};
use crate::{
    engine::{Batching, Limits, MaxInFlight, Policy, Schedule},
    model::{Lane, Mode, Offset, Retries, Timestamp, Weekly},
};

/// The true time in milliseconds, which no node knows exactly.
pub type Millis = u64;

/// Five seconds before [`WINDOW`].
pub const EPOCH: Timestamp = Timestamp(1_900_000_015_000);
const WINDOW: &str = "17:47-17:48";
/// Faults and traffic stop here, and everything must drain.
pub const CALM: Millis = 15_000;
pub const TIMEOUT: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub offset: Offset,
    pub produced: Millis,
    pub lane: Option<Lane>,
    pub route: usize,
    pub nature: Nature,
}

impl Message {
    pub fn customer(self) -> i64 {
        self.lane.map_or(self.offset, |lane| lane.0) % 3
    }
}

#[derive(Debug)]
pub struct Scenario {
    pub nodes: usize,
    pub policy: Policy,
    pub routes: usize,
    pub limits: Limits,
    pub hold_on_timeout: bool,
    /// The first route is, by customer.
    pub is_isolated: bool,
    /// For the first route.
    pub batch: Option<Batching>,
    pub max_memory: u64,
    pub retention: Option<Duration>,
    pub logs: Vec<Vec<Message>>,
    /// Each seed has only some kinds, so that one kind cannot always hide what another would show.
    pub faults: Vec<Fault>,
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

impl Scenario {
    pub fn largest_batch(&self) -> usize {
        self.batch.map_or(1, |batch| batch.max_messages)
    }

    pub fn repeats_per_crash(&self) -> usize {
        if self.policy.mode == Mode::Sequential { self.largest_batch() } else { self.policy.max_unsaved }
    }

    pub fn new(rng: &mut Rng) -> Self {
        let ms = Duration::from_millis;
        let (partitions, routes) = (rng.usize(1..=2), pick(rng, &[1, 1, 2]));
        let mode = pick(rng, &[Mode::Continuous, Mode::Continuous, Mode::Sequential]);
        let sequential = mode == Mode::Sequential;
        let schedules = [Schedule::Always, Schedule::Always, Schedule::Every(ms(2000))];
        let policy = Policy {
            saves_delivered: false,
            mode,
            active: true,
            schedule: pick(rng, &schedules),
            retry_schedule: pick(rng, &schedules),
            once: false,
            max_run: pick(rng, &[None, None, Some(ms(700))]),
            retries: [vec![ms(200), ms(1000)], vec![ms(500)]]
                .map(|backoff| Retries { max_try_count: pick(rng, &[Some(1), Some(2), Some(3), None]), backoff })
                .into(),
            save_each: !sequential && rng.u8(..5) == 0,
            concurrency: if sequential { 1 } else { pick(rng, &[1, 3, 8]) },
            checkpoint_interval: ms(pick(rng, &[100, 500])),
            max_unsaved: if sequential { 1 } else { pick(rng, &[1, 3, 2000]) },
            max_parked: pick(rng, &[4, 1000, 1000]),
            max_parked_bytes: pick(rng, &[60, 100_000, 100_000, 100_000]),
            partitions: partitions as u64,
            lease: LEASE,
            former_lease: LEASE,
        };
        let (keys, trouble) = (rng.i64(1..6), pick(rng, &[0, 10, 10, 40]));
        let log = |rng: &mut Rng| {
            let (mut offset, mut produced) = (0, 0);
            let message = |rng: &mut Rng| {
                offset += pick(rng, &[1, 1, 1, 3]);
                produced = CALM.min(produced + if rng.u8(..5) == 0 { rng.u64(..5000) } else { 0 });
                let lane = if sequential {
                    Some(Lane::WHOLE)
                } else {
                    Some(Lane(rng.i64(..=keys).rem_euclid(keys + 1))).filter(|lane| lane.0 > 0)
                };
                let nature = if rng.u8(..100) < trouble { pick(rng, &Nature::TROUBLE) } else { Nature::Good };
                Message { offset, produced, lane, route: rng.usize(..routes), nature }
            };
            let mut message = message;
            (0..rng.usize(5..30)).map(|_| message(rng)).collect()
        };
        Self {
            nodes: rng.usize(1..=3),
            routes,
            limits: Limits {
                max_in_flight: pick(rng, &[MaxInFlight::Unlimited, MaxInFlight::Auto, MaxInFlight::Fixed(2)]).into(),
                closed: Weekly {
                    windows: Vec::from_iter((rng.u8(..8) == 0).then(|| (WINDOW.parse().unwrap(), true))),
                    ..Weekly::default()
                },
                spacing: pick(rng, &[None, None, None, Some(ms(40))]),
                down_after: pick(rng, &[None, Some(3)]),
            },
            is_isolated: rng.u8(..3) == 0,
            hold_on_timeout: rng.u8(..8) == 0,
            batch: rng.bool().then(|| Batching {
                max_messages: pick(rng, &[2, 5]),
                max_bytes: pick(rng, &[30, 1000]),
                linger: ms(pick(rng, &[0, 50])),
                atomic: rng.bool(),
            }),
            max_memory: pick(rng, &[60, 10_000]),
            retention: pick(rng, &[None, None, Some(ms(6000))]),
            logs: (0..partitions).map(|_| log(rng)).collect(),
            faults: Fault::ALL.into_iter().filter(|_| rng.bool()).collect(),
            policy,
        }
    }
}
