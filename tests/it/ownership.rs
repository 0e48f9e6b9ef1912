//! Several nodes on PostgreSQL: handovers, takeovers, and one view of the cluster from any of them.

use std::{collections::BTreeSet, sync::Arc, thread, time::Instant};

use serde_json::json;

use crate::support::*;

fn on_postgres() -> Scenario {
    let scenario = Scenario::new();
    scenario.use_postgres();
    scenario
}

/// Keeps messages coming, and tries in flight, for as long as `work` lasts.
fn under_load(scenario: &Scenario, queues: &[&Queue], work: impl FnOnce() + Send) {
    scenario.target.answer(|_| Reply::ok().after(millis(150)));
    let mut sent = 0;
    thread::scope(|threads| {
        let working = threads.spawn(work);
        while !working.is_finished() {
            sent += queues.iter().map(|queue| queue.send(numbered(24, 24)).len()).sum::<usize>();
            thread::sleep(millis(500));
        }
    });
    scenario.target.answer(|_| Reply::ok());
    scenario.target.await_accepted(sent);
}

/// The node that has `partition`, and one that does not.
fn owner_and_other(nodes: &[Arc<Siding>], owners: &[String], partition: usize) -> (Arc<Siding>, Arc<Siding>) {
    let index: usize = owners[partition].trim_start_matches("node-").parse().unwrap();
    (nodes[index].clone(), nodes[(index + 1) % nodes.len()].clone())
}

/// The partitions from which a node other than `node` has sent something since `since`.
fn served_by_others(scenario: &Scenario, node: &str, since: Instant) -> BTreeSet<i32> {
    let requests = scenario.target.requests();
    let by_others = requests.iter().filter(|request| request.began > since && request.header("x-node") != Some(node));
    by_others.filter_map(|request| Some(request.position()?.partition)).collect()
}

#[test]
fn nodes_that_start_together_on_an_empty_database_share_the_partitions() {
    let scenario = on_postgres();
    scenario.queue("orders", 4, "mode = 'continuous'").send(numbered(200, 50));
    let nodes = thread::scope(|threads| {
        let scenario = &scenario;
        ["a", "b", "c", "d"]
            .map(|name| threads.spawn(move || scenario.start_named(name, "")))
            .map(|t| t.join().unwrap())
    });
    nodes[0].await_spread("orders", 4);
    assert_eq!(scenario.verify().repeats, 0);
}

#[test]
fn a_rolling_restart_under_load_makes_no_duplicates() {
    let scenario = on_postgres();
    let orders = scenario.queue("orders", 6, "mode = 'continuous'");
    let ledger = scenario.queue("ledger", 3, "mode = 'sequential'");
    let nodes = scenario.start_cluster(3, "orders");
    under_load(&scenario, &[&orders, &ledger], || {
        for node in &nodes {
            scenario.target.await_accepted(scenario.target.accepted_count() + 50);
            node.restart();
            node.await_spread("orders", 3);
            node.await_spread("ledger", 3);
        }
    });
    assert_eq!(scenario.verify().repeats, 0);
}

#[test]
fn the_partitions_of_a_killed_node_move_again_within_fifteen_seconds() {
    let scenario = on_postgres();
    let orders = scenario.queue("orders", 6, "mode = 'continuous'");
    let nodes = scenario.start_cluster(3, "orders");
    under_load(&scenario, &[&orders], || {
        scenario.target.await_accepted(100);
        nodes[1].kill();
        let killed = Instant::now();
        eventually("all partitions move again", || served_by_others(&scenario, "node-1", killed).len() == 6);
        let took = killed.elapsed();
        println!("the takeover took {took:.1?}");
        assert!(took < seconds(15), "{took:?}");
    });
}

#[test]
fn a_node_that_wakes_from_a_freeze_writes_nothing_and_decides_no_new_try() {
    let scenario = on_postgres();
    let ledger = scenario.queue("ledger", 2, "mode = 'sequential'\nmax_try_count = 1");
    let nodes = scenario.start_cluster(2, "ledger");
    let owners = nodes[0].await_spread("ledger", 2);
    let ((frozen, other), name) = (owner_and_other(&nodes, &owners, 0), owners[0].clone());
    // It wakes to a refusal that it would park, and with the rest of the partition in memory.
    let refused = name.clone();
    scenario.target.answer(move |request| {
        if request.header("x-node") == Some(&refused) { Reply::status(400).after(seconds(5)) } else { Reply::ok() }
    });
    ledger.send(numbered(50, 1).map(|record| record.partition(0)));
    eventually("its first try is under way", || !scenario.target.requests().is_empty());
    frozen.signal("STOP");
    ledger.crashed();
    scenario.target.await_accepted(50);
    other.await_drained("ledger");

    frozen.signal("CONT");
    eventually("it learns that it is fenced", || frozen.lines_with("has moved the partition on") > 0);
    other.await_spread("ledger", 2);
    assert_eq!(scenario.target.requests().len(), 51);
    assert_eq!(other.list("/parked", ""), [] as [serde_json::Value; 0]);
    assert_eq!(other.get("/queues/ledger")["partitions"][0]["next_offset"], 50);

    scenario.target.answer(|_| Reply::ok());
    ledger.send(numbered(20, 20));
    assert_eq!(scenario.verify().repeats, 0);
}

#[test]
fn any_node_shows_and_controls_a_blocked_partition_and_the_block_follows_it() {
    let scenario = on_postgres();
    let ledger = scenario.queue("ledger", 2, "mode = 'sequential'\nmax_try_count = 1");
    scenario.target.answer(|request| Reply::status(if request.text() == "bad" { 400 } else { 200 }));
    let nodes = scenario.start_cluster(2, "ledger");
    let owners = nodes[0].await_spread("ledger", 2);
    let (owner, other) = owner_and_other(&nodes, &owners, 0);
    ledger.send(["bad", "behind"].map(|body| Record::new(body).partition(0)));
    let before = other.await_state("ledger", 0, "blocked");
    assert_eq!(before["node"], owners[0]);

    owner.stop();
    other.await_spread("ledger", 1);
    let after = other.await_state("ledger", 0, "blocked");
    assert_eq!((&after["blocked_by"], &after["since"]), (&before["blocked_by"], &before["since"]));
    assert_eq!(scenario.target.requests().len(), 1);

    owner.start();
    let (_, bystander) = owner_and_other(&nodes, &other.await_spread("ledger", 2), 0);
    let path = format!("/parked/{}", id(&bystander.await_parked("status=hold", 1)[0]));
    bystander.call("PUT", &format!("{path}/payload"), None, "mended").is(200);
    bystander.post(&format!("{path}/retry"), json!({})).is(200);
    scenario.target.await_accepted(2);
    assert_eq!(scenario.target.accepted(), ["mended", "behind"]);
}

#[test]
fn pause_history_and_run_now_follow_a_partition_to_its_new_owner() {
    let scenario = on_postgres();
    let orders = scenario.queue("orders", 2, "mode = 'continuous'\nschedule = '0 0 29 2 *'");
    let nodes = scenario.start_cluster(2, "orders");
    let (owner, other) = owner_and_other(&nodes, &nodes[0].await_spread("orders", 2), 0);
    let control = |action: &str| drop(other.post(&format!("/queues/orders/{action}"), json!({"partition": 0})).is(200));
    let await_runs = |delivered: &[i64]| {
        within(PATIENCE, "the history", || {
            let runs = other.list("/queues/orders/runs", "");
            let finished = runs.iter().filter(|run| run["instance"] == "orders-0" && run["finished_at"].is_string());
            let counts: Vec<_> = finished.filter_map(|run| run["delivered"].as_i64()).collect();
            if counts == delivered { Ok(()) } else { Err(format!("{runs:?}")) }
        })
    };
    orders.send(numbered(3, 3).map(|record| record.partition(0)));
    control("run");
    await_runs(&[3]);
    control("pause");
    orders.send(numbered(5, 5).map(|record| record.partition(0)));

    owner.stop();
    other.await_spread("orders", 1);
    other.await_state("orders", 0, "paused");
    other.post("/queues/orders/run", json!({"partition": 0})).is(409);
    throughout(seconds(1), "the run that was asked for sends nothing", || scenario.target.accepted_count() == 3);
    control("resume");
    control("run");
    await_runs(&[5, 3]);
}

#[test]
fn a_delivery_and_a_backoff_longer_than_the_poll_interval_cause_no_rebalance() {
    let scenario = on_postgres();
    scenario
        .configure("providers.kafka.properties = { 'max.poll.interval.ms' = '6000', 'session.timeout.ms' = '6000' }");
    let ledger = scenario.queue("ledger", 1, "mode = 'sequential'\nretry_backoff = ['8s']");
    scenario.target.answer(|request| match request.header("siding-try") {
        Some("1") => Reply::status(400).after(seconds(8)),
        _ => Reply::ok(),
    });
    ledger.send([Record::new("slow")]);
    let siding = scenario.start();
    scenario.target.await_accepted(1);
    assert_eq!((scenario.target.requests().len(), siding.lines_with("took the partition")), (2, 1));
}
