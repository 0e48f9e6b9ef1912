//! What the faults are done to.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::Value;

use crate::support::*;

pub const NODES: usize = 3;
pub const PARTITIONS: i32 = 3;
const DATABASE_DELAY: Duration = millis(5);
/// Low, so that the checkers' bound on repeats is a tight one.
const MAX_UNSAVED: usize = 200;
/// How long after waking a node may still be putting tries on the wire that it decided before it froze.
const LATE_TRIES: Duration = seconds(2);

pub struct Node {
    pub siding: Arc<Siding>,
    /// Its own ways to the two database servers.
    pub database: [Proxy; 2],
}

pub struct Installation {
    pub nodes: Vec<Node>,
    /// The first fifth are sequential.
    pub queues: Vec<Arc<Queue>>,
    /// The nodes' way to each broker.
    pub brokers: Vec<Proxy>,
    pub woken: Arc<Mutex<BTreeMap<String, Instant>>>,
    pub scenario: Scenario,
}

impl Installation {
    pub fn start(queue_count: usize, messages_per_fault: usize, mut rng: fastrand::Rng) -> Self {
        let scenario = Scenario::alone(&["postgres", "standby", "cluster"]);
        let (database, brokers) = (scenario.use_postgres(), Proxy::to_cluster(&scenario.services));
        let addresses = Vec::from_iter(brokers.iter().map(|proxy| proxy.address().to_string())).join(",");
        // The rate makes each round's messages last about as long as its fault.
        let rate = (messages_per_fault + 5 * queue_count * PARTITIONS as usize) / (5 * NODES);
        scenario.configure(&format!(
            "providers.kafka.bootstrap_servers = '{addresses}'\nendpoints.target.rate_limit = '{rate}/s'"
        ));
        let (retries, sequential) = ("max_try_count = 0\nretry_backoff = ['50ms', '500ms']", queue_count / 5);
        let continuous = format!("mode = 'continuous'\nmax_unsaved = {MAX_UNSAVED}\n{retries}");
        let mut queues = scenario.queues("orders", queue_count - sequential, PARTITIONS, &continuous);
        if sequential > 0 {
            queues.splice(
                ..0,
                scenario.queues("ledger", sequential, PARTITIONS, &format!("mode = 'sequential'\n{retries}")),
            );
        }

        scenario.target.stop_recording();
        let one_in = (messages_per_fault / 10).clamp(50, 1000);
        scenario.target.answer(move |_| match rng.usize(..one_in * 4) {
            0..4 => Reply::status(500),
            4 => Reply::status(503),
            5 => Reply::hang_up(),
            6..20 => Reply::ok().after(millis(rng.u64(..200))),
            _ => Reply::ok(),
        });
        let woken = Arc::new(Mutex::new(BTreeMap::<String, Instant>::new()));
        let just_woken = woken.clone();
        scenario.target.turn_away(move |request| {
            just_woken.lock().get(request.header("x-node").unwrap()).is_some_and(|at| at.elapsed() < LATE_TRIES)
        });

        let node = |index| {
            let (database, url) = proxied_pair(&scenario.services, &database);
            database.iter().for_each(|proxy| proxy.delay(DATABASE_DELAY));
            Node {
                siding: scenario.start_named(&format!("node-{index}"), &format!("service.database = '{url}'")),
                database,
            }
        };
        let nodes: Vec<_> = (0..NODES).map(node).collect();
        queues.iter().for_each(|queue| drop(nodes[0].siding.await_spread(&queue.name, NODES)));
        Self { nodes, queues, brokers, woken, scenario }
    }

    /// About `count` messages, of which a sequential queue gets a tenth of what another does. Returns how many.
    pub fn send(&self, count: usize) -> usize {
        let weight = |index: usize| if index < self.queues.len() / 5 { 1 } else { 10 };
        let whole: usize = (0..self.queues.len()).map(weight).sum();
        let send = |(index, queue): (usize, &Arc<Queue>)| {
            let share = (count * weight(index)).div_ceil(whole);
            queue.send(numbered(share, share / 4 + 1)).len()
        };
        self.queues.iter().enumerate().map(send).sum()
    }

    /// The checkers then allow each partition one crash's repeats.
    pub fn allow_repeats(&self) {
        self.queues.iter().for_each(|queue| queue.crashed());
    }
}

impl Node {
    /// Each cause that its status gives, with all that it says of that partition. `None` if it gives no status.
    pub fn causes(&self) -> Option<Vec<(String, String)>> {
        let queues = self.siding.try_get("/queues?limit=1000", seconds(5))?;
        let partitions = queues["items"].as_array()?.iter().flat_map(|queue| queue["partitions"].as_array().unwrap());
        let cause = |partition: &Value| Some((partition["cause"].as_str()?.to_owned(), partition.to_string()));
        Some(partitions.filter_map(cause).collect())
    }
}
