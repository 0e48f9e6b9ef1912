//! Brokers that die, freeze or lose the end of a log, and a consumer group that something else has used.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Instant,
};

use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer},
};
use serde_json::json;

use super::{CONTINUOUS, all_arrive, one_each};
use crate::support::*;

const ONE_REPLICA_IS_ENOUGH: (&str, &str) = ("min.insync.replicas", "1");

#[test]
fn every_queue_delivers_soon_after_a_dead_or_frozen_broker_is_replaced_as_leader() {
    let scenario = Scenario::alone(&["cluster"]);
    let (services, queues) = (&scenario.services, scenario.queues("orders", 8, 3, CONTINUOUS));
    scenario.set_env("RUST_LOG", "info,siding::kafka::questions=debug");
    let siding = scenario.start();
    queues.iter().for_each(|queue| drop(queue.send(one_each(3))));
    scenario.target.await_accepted(24);

    let survivor = services.brokers()[2].to_string();
    let delivers_without = |broker: i32| {
        let is_replaced = |queue: &Queue| {
            queue.topic.leaders(3).is_some_and(|all| all.iter().all(|(leader, _)| ![broker, -1].contains(leader)))
        };
        eventually("the partitions have new leaders", || queues.iter().all(|queue| is_replaced(queue)));
        let (elected, producer) = (Instant::now(), queues[0].topic.producer(&[("bootstrap.servers", &survivor)]));
        queues.iter().for_each(|queue| drop(queue.send_with(Some(&producer), one_each(3))));
        all_arrive(&queues, elected, 5, "the election");
        within(PATIENCE, "status to show every partition at work", || {
            let stopped = siding.partitions().into_iter().find(|it| it["state"] != "running" || it["lag"] != 0);
            stopped.map_or(Ok(()), |partition| Err(partition.to_string()))
        });
    };
    services.halt("broker-1");
    delivers_without(1);
    assert!(!siding.log().contains("(UnknownPartition)"), "a leader that is silent must be named as that");
    services.start("broker-1");
    queues[0].topic.await_in_sync();
    services.signal("broker-2", "STOP");
    delivers_without(2);
}

#[test]
fn every_queue_recovers_from_a_frozen_broker_on_a_busy_machine() {
    let scenario = Scenario::alone(&["kafka"]);
    let queues = scenario.queues("orders", 24, 1, CONTINUOUS);
    queues.iter().for_each(|queue| drop(queue.send(one_each(1))));
    let siding = scenario.start();
    scenario.target.await_accepted(24);

    let busy = BusyCores::start(12);
    scenario.services.signal("kafka", "STOP");
    let frozen = Instant::now();
    let partition = siding.await_cause("orders-0", 0, "kafka_unreachable");
    assert!(partition["lag"].is_null(), "{partition}");
    std::thread::sleep(seconds(14).saturating_sub(frozen.elapsed()));
    scenario.services.signal("kafka", "CONT");
    let woken = Instant::now();
    std::thread::sleep(seconds(3));
    drop(busy);

    let producer = queues[0].topic.producer(&[]);
    queues.iter().for_each(|queue| drop(queue.send_with(Some(&producer), one_each(1))));
    all_arrive(&queues, woken, 30, "the broker's waking");
    eventually("every partition runs", || {
        siding.partitions().iter().all(|it| it["state"] == "running" && it["lag"] == 0)
    });
}

/// Threads that spin until this is dropped.
struct BusyCores(std::sync::Arc<AtomicBool>);

impl BusyCores {
    fn start(threads: usize) -> Self {
        let busy = Self(AtomicBool::new(true).into());
        for spins in std::iter::repeat_n(busy.0.clone(), threads) {
            std::thread::spawn(move || {
                while spins.load(Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        busy
    }
}

impl Drop for BusyCores {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

#[test]
fn a_partition_without_a_leader_delays_no_other_at_a_restart_or_a_first_start() {
    let scenario = Scenario::on(Services::private(&["cluster"]));
    let queue = |name| {
        let queue = scenario.queue_without_topic(name, CONTINUOUS);
        queue.topic.create_on(&[&[1], &[2], &[3]], &[ONE_REPLICA_IS_ENOUGH]);
        queue.send(one_each(3));
        queue
    };
    let known = queue("known");
    let siding = scenario.start();
    scenario.target.await_accepted(3);
    siding.stop();
    known.send(one_each(3));
    queue("new");

    scenario.services.signal("broker-2", "TERM");
    siding.start();
    scenario.target.await_accepted(3 + 4);
    for name in ["known", "new"] {
        assert!(siding.await_cause(name, 1, "no_leader")["lag"].is_null());
        assert!(siding.get(&format!("/queues/{name}"))["lag"].is_null());
        siding.await_state(name, 2, "running");
    }
    assert!(siding.await_alert("queue_error").contains("has no leader"));
    scenario.services.start("broker-2");
    scenario.target.await_accepted(3 + 6);
}

#[test]
fn a_log_that_an_unclean_election_cut_and_producers_refilled_waits_for_a_seek_to_where_it_diverged() {
    const NAMES: [&str; 3] = ["running", "frozen", "restarted"];
    let scenario = Scenario::on(Services::private(&["cluster"]));
    // The same offsets come twice, with other messages.
    scenario.unchecked();
    let (services, queues) = (&scenario.services, NAMES.map(|name| scenario.queue_without_topic(name, CONTINUOUS)));
    let send = |age: &str, offsets: std::ops::Range<i64>| {
        for queue in &queues {
            let records = offsets.clone().map(|offset| Record::new(format!("{} {age} {offset}", queue.name)));
            let landed = queue.topic.produce(Some(&queue.topic.producer(&[])), records);
            assert_eq!(Vec::from_iter(landed.iter().map(|key| key.offset)), Vec::from_iter(offsets.clone()));
        }
    };
    let unclean = [ONE_REPLICA_IS_ENOUGH, ("unclean.leader.election.enable", "true")];
    queues.iter().for_each(|queue| queue.topic.create_on(&[&[1, 2]], &unclean));
    let nodes = NAMES.map(|name| {
        let others =
            NAMES.iter().filter(|other| **other != name).map(|other| format!("queues.{other}.active = false\n"));
        scenario.start_named(name, &format!("service.database = 'sqlite://{name}.db'\n{}", String::from_iter(others)))
    });
    send("old", 0..20);
    scenario.target.await_accepted(3 * 20);
    services.signal("broker-2", "TERM");
    send("old", 20..50);
    NAMES.iter().zip(&nodes).for_each(|(name, node)| node.await_no_lag(name));
    scenario.target.await_accepted(3 * 50);

    nodes[1].signal("STOP");
    nodes[2].stop();
    services.halt("broker-1");
    services.start("broker-2");
    eventually("broker 2 leads", || queues.iter().all(|queue| queue.topic.leaders(3).is_some_and(|all| all[0].0 == 2)));
    send("new", 20..120);
    nodes[1].signal("CONT");
    nodes[2].start();

    for (name, node) in NAMES.iter().zip(&nodes) {
        let partition = node.await_cause(name, 0, "log_truncated");
        assert_eq!(partition["remedy"], json!({"action": "seek", "queue": name, "partition": 0, "to": "20"}));
        assert!(node.await_alert("seek_needed").contains("--to 20"));
    }
    assert_eq!(scenario.target.accepted_count(), 3 * 50);
    for (name, node) in NAMES.iter().zip(&nodes) {
        node.cli(&["queue", "seek", name, "--partition", "0", "--to", "20", "--yes"]).succeeds();
    }
    scenario.target.await_accepted(3 * 150);
    let requests = scenario.target.requests();
    let keys = std::collections::BTreeSet::from_iter(requests.iter().map(|request| request.header("idempotency-key")));
    assert_eq!(keys.len(), 3 * 150, "a target that drops repeats would drop a new message at an old offset");
    assert_eq!(requests.iter().filter(|request| request.text().contains(" new ")).count(), 3 * 100);
}

#[test]
fn a_commit_of_another_consumer_beyond_the_position_is_shown_and_logged() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, CONTINUOUS);
    orders.send(numbered(10, 1));
    let siding = scenario.start();
    siding.await_drained("orders");
    siding.stop();

    orders.send(numbered(30, 1));
    let (mut client, mut offsets) = (ClientConfig::new(), TopicPartitionList::new());
    client.set("bootstrap.servers", scenario.services.kafka()).set("group.id", format!("{}.orders", scenario.name));
    offsets.add_partition_offset(&orders.topic.name, 0, Offset::Offset(35)).unwrap();
    let old_consumer: BaseConsumer = client.create().unwrap();
    eventually("the group is empty", || old_consumer.commit(&offsets, CommitMode::Sync).is_ok());

    siding.start();
    siding.await_drained("orders");
    let warning = siding.get("/queues/orders")["warning"].to_string();
    assert!(warning.contains("offsets 10 to 34 a second time"), "{warning}");
    assert!(siding.cli(&["status"]).stdout.contains("offsets 10 to 34"));
    assert_eq!(siding.lines_with("has committed offset 35"), 1);
}
