//! Three nodes, Kafka, PostgreSQL and a flaky target under a seeded series of faults. `scripts/chaos` sets the sizes.

use std::{
    collections::BTreeMap,
    sync::Arc,
    thread::sleep,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::support::*;

const NODES: usize = 3;
/// Low, so that the checkers' bound on repeats is a tight one.
const MAX_UNSAVED: usize = 200;
/// How long after waking a node may still be putting tries on the wire that it decided before it froze.
const LATE_TRIES: Duration = seconds(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    Freeze,
    BrokerRestart,
    DatabaseRestart,
    BrokerCut,
    DatabaseCut,
}

const FAULTS: [Fault; 6] =
    [Fault::Kill, Fault::Freeze, Fault::BrokerRestart, Fault::DatabaseRestart, Fault::BrokerCut, Fault::DatabaseCut];

struct Cluster {
    /// Each with its own way to the database.
    nodes: Vec<(Arc<Siding>, Proxy)>,
    queues: [Arc<Queue>; 2],
    broker: Proxy,
    woken: Arc<Mutex<BTreeMap<String, Instant>>>,
    scenario: Scenario,
}

#[test]
fn no_promise_breaks_under_a_series_of_faults() {
    let (messages, faults) = (size("SIDING_CHAOS_MESSAGES", 6000), size("SIDING_CHAOS_FAULTS", FAULTS.len()).max(1));
    let seed = size("SIDING_CHAOS_SEED", fastrand::usize(..1 << 32)) as u64;
    println!("{messages} messages and {faults} faults; SIDING_CHAOS_SEED={seed} repeats the series");
    let mut rng = fastrand::Rng::with_seed(seed);
    let cluster = Cluster::start(messages.div_ceil(faults), rng.fork());
    let (Cluster { scenario, queues: [orders, ledger], .. }, began) = (&cluster, Instant::now());

    let (mut deck, mut done) = (Vec::new(), BTreeMap::<Fault, usize>::new());
    for round in 0..faults {
        // Messages come with each fault, so that the last meets as busy a cluster as the first.
        let count = messages * (round + 1) / faults - messages * round / faults;
        let accepted = scenario.target.accepted_count();
        ledger.send(numbered(count / 50, 16));
        orders.send(numbered(count - count / 50, count / 4 + 1));
        scenario.target.await_accepted(accepted + count / 20);
        if deck.is_empty() {
            deck.extend(FAULTS);
            rng.shuffle(&mut deck);
        }
        let fault = deck.pop().unwrap();
        println!("{:>5}s {:>8} accepted  {fault:?}", began.elapsed().as_secs(), scenario.target.accepted_count());
        cluster.suffer(fault, &mut rng);
        *done.entry(fault).or_default() += 1;
    }

    scenario.target.await_accepted(messages);
    cluster.queues.iter().for_each(|queue| cluster.nodes[0].0.await_drained(&queue.name));
    let (took, summary) = (began.elapsed().as_secs(), scenario.verify());
    assert_eq!(summary.delivered, messages);
    println!("{messages} delivered in {took}s, none lost or out of order, {} repeats; {done:?}", summary.repeats);
}

impl Cluster {
    fn start(messages_per_fault: usize, mut rng: fastrand::Rng) -> Self {
        let scenario = Scenario::alone(&["postgres", "kafka"]);
        let (database, broker) = (scenario.use_postgres(), Proxy::to_kafka(&scenario.services));
        // The rate makes each round's messages last about as long as its fault.
        let (address, rate) = (broker.address(), messages_per_fault / (5 * NODES) + 1);
        scenario.configure(&format!(
            "providers.kafka.bootstrap_servers = '{address}'\nendpoints.target.rate_limit = '{rate}/s'"
        ));
        let retries = "max_try_count = 0\nretry_backoff = ['50ms', '500ms']";
        let queues = [
            scenario.queue("orders", 6, &format!("mode = 'continuous'\nmax_unsaved = {MAX_UNSAVED}\n{retries}")),
            scenario.queue("ledger", 3, &format!("mode = 'sequential'\n{retries}")),
        ];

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
            let (proxy, url) = proxied(&database);
            (scenario.start_named(&format!("node-{index}"), &format!("service.database = '{url}'")), proxy)
        };
        let nodes: Vec<_> = (0..NODES).map(node).collect();
        nodes[0].0.await_spread("orders", NODES);
        Self { nodes, queues, broker, woken, scenario }
    }

    /// Only a kill and a freeze earn an allowance of repeats.
    fn suffer(&self, fault: Fault, rng: &mut fastrand::Rng) {
        // From less than a lease to more than Kafka's session and a lease together.
        let (victim, span, silently) = (rng.usize(..NODES), millis(rng.u64(500..11_000)), rng.bool());
        let (node, database) = &self.nodes[victim];
        let restart = |service| {
            self.scenario.services.halt(service);
            sleep(span / 4);
            self.scenario.services.start(service);
        };
        let cut = |proxy: &Proxy| {
            if silently {
                proxy.blackhole()
            } else {
                proxy.cut()
            }
            sleep(span);
            proxy.mend();
        };
        match fault {
            Fault::Kill => {
                node.kill();
                sleep(span);
                node.start();
            }
            Fault::Freeze => {
                node.signal("STOP");
                self.queues.iter().for_each(|queue| queue.crashed());
                sleep(span);
                self.woken.lock().insert(format!("node-{victim}"), Instant::now());
                node.signal("CONT");
            }
            Fault::BrokerRestart => restart("kafka"),
            Fault::DatabaseRestart => restart("postgres"),
            Fault::BrokerCut => cut(&self.broker),
            Fault::DatabaseCut => cut(database),
        }
    }
}
