//! Topics that are missing, forbidden, grown or recreated, and groups that another store has used.

use rdkafka::admin::NewPartitions;
use serde_json::json;

use crate::support::*;

on_both_databases!(
    a_missing_topic_is_an_error_of_that_queue_alone_until_it_appears,
    a_wrong_password_or_a_missing_permission_is_an_error_of_that_queue_alone,
    added_partitions_get_instances_that_start_at_offset_zero,
    a_topic_recreated_and_refilled_past_the_cursor_waits_for_a_seek,
    a_store_that_replaces_a_lost_one_waits_for_a_seek,
);

#[track_caller]
fn await_error(siding: &Siding, queue: &str, cause: &str) {
    siding.await_api(&format!("/queues/{queue}"), |queue| {
        let partition = &queue["partitions"][0];
        partition["state"] == "error" && partition["reason"].as_str().is_some_and(|reason| reason.contains(cause))
    });
}

fn a_missing_topic_is_an_error_of_that_queue_alone_until_it_appears(scenario: Scenario) {
    let late = scenario.queue_without_topic("late", "mode = 'continuous'");
    scenario.queue("orders", 1, "mode = 'continuous'").send(numbered(10, 5));
    let siding = scenario.start();
    await_error(&siding, "late", &late.topic.name);
    scenario.target.await_accepted(10);
    assert!(siding.await_alert("queue_error").contains(&late.topic.name));
    assert_eq!(siding.lines_with("ERROR"), 1);

    late.topic.create(2, &[]);
    late.send(numbered(10, 5));
    siding.await_cleared("queue_error");
}

fn a_wrong_password_or_a_missing_permission_is_an_error_of_that_queue_alone(scenario: Scenario) {
    let (services, address) = (&scenario.services, scenario.services.variable("KAFKA_SASL"));
    for (provider, password) in [("limited", services.variable("PASSWORD")), ("mistyped", "not-the-right-one")] {
        scenario.configure(&format!(
            "[providers.{provider}]\nbootstrap_servers = '{address}'\nsecurity_protocol = 'SASL_PLAINTEXT'
             sasl_mechanism = 'PLAIN'\nusername = 'limited'\npassword = '{password}'"
        ));
    }
    let queue = |provider: &str| scenario.queue(provider, 1, &format!("mode = 'continuous'\nprovider = '{provider}'"));
    let (limited, _) = (queue("limited"), queue("mistyped"));
    limited.send(numbered(10, 5));
    queue("kafka").send(numbered(10, 5));
    let siding = scenario.start();
    await_error(&siding, "limited", &limited.topic.name);
    await_error(&siding, "mistyped", "password");
    scenario.target.await_accepted(10);

    let group = format!("{}.limited", scenario.name);
    let grant = ["--add", "--allow-principal", "User:limited", "--consumer", "--topic", &limited.topic.name];
    services.kafka_tool("AclCommand", &[&grant[..], &["--group", &group]].concat(), b"").succeeds();
    scenario.target.await_accepted(20);
    // A consumer's usual rights do not include reading the topic's settings.
    assert!(siding.get("/queues/limited")["warning"].as_str().unwrap().contains("retention cannot be read"));
}

fn added_partitions_get_instances_that_start_at_offset_zero(scenario: Scenario) {
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nstart = 'latest'");
    let siding = scenario.start();
    siding.await_state("orders", 0, "running");

    let more = NewPartitions::new(&orders.topic.name, 3);
    block_on(orders.topic.admin.create_partitions([&more], &admin_options())).unwrap().remove(0).unwrap();
    eventually("the broker shows them", || orders.topic.partitions() == 3);
    let producer = orders.topic.producer(&[]);
    orders.send_with(Some(&producer), (0..20).map(|n| Record::new(n.to_string()).partition(1 + n % 2)));
    within(seconds(60), "their messages", || {
        (scenario.target.accepted_count() == 20).then_some(()).ok_or_else(String::new)
    });
    assert_eq!(siding.await_state("orders", 2, "running")["instance"], "orders-2");
}

fn a_topic_recreated_and_refilled_past_the_cursor_waits_for_a_seek(scenario: Scenario) {
    // The checkers know a message by its offset, and here two messages have each.
    scenario.unchecked();
    let topic = &scenario.queue("ledger", 1, "mode = 'sequential'").topic;
    let fill = |label: &str, count: usize| {
        let bodies: Vec<_> = (0..count).map(|n| format!("{label}-{n}")).collect();
        topic.produce(Some(&topic.producer(&[])), bodies.iter().map(|body| Record::new(&**body)));
        assert_eq!(topic.watermarks(0), (0, count as i64));
        bodies
    };
    let recreate = || {
        block_on(topic.admin.delete_topics(&[&topic.name], &admin_options())).unwrap().remove(0).unwrap();
        topic.create(1, &[]);
        // A broker that lags behind its controller would still write to the old one.
        let watermarks = || topic.admin.inner().fetch_watermarks(&topic.name, 0, seconds(2));
        eventually("the topic is empty", || watermarks() == Ok((0, 0)));
    };
    let mut expected = fill("first", 5);
    let siding = scenario.start();
    scenario.target.await_accepted(5);
    let seek_and_drain = || {
        await_error(&siding, "ledger", "deleted and created again");
        siding.await_alert("seek_needed");
        let before = scenario.target.accepted_count();
        siding.post("/queues/ledger/seek", json!({"to": "earliest"})).is(200);
        siding.await_drained("ledger");
        scenario.target.accepted().split_off(before)
    };

    siding.stop();
    recreate();
    expected.extend(fill("second", 10));
    siding.start();
    seek_and_drain();
    assert_eq!(scenario.target.accepted(), expected);
    let requests = scenario.target.requests();
    let ids: std::collections::BTreeSet<_> = requests.iter().map(|request| request.header("idempotency-key")).collect();
    assert_eq!(ids.len(), expected.len());
    siding.await_cleared("seek_needed");

    // While it runs, a few records may be read before the next survey notices.
    recreate();
    let third = fill("third", 20);
    let after = seek_and_drain();
    let (early, sought) = after.split_at(after.len().saturating_sub(third.len()));
    assert_eq!(sought, third, "{after:?}");
    assert!(early.iter().all(|body| third[10..].contains(body)), "{after:?}");
}

fn a_store_that_replaces_a_lost_one_waits_for_a_seek(scenario: Scenario) {
    let orders = scenario.queue("orders", 1, "mode = 'continuous'");
    orders.send(numbered(10, 5));
    let siding = scenario.start();
    scenario.target.await_accepted(10);
    siding.stop();
    if scenario.folder().join("siding.db").exists() {
        scenario.configure("service.database = 'sqlite://new.db'");
    } else {
        scenario.use_postgres();
    }

    orders.send(numbered(10, 5));
    siding.start();
    await_error(&siding, "orders", "another database committed offset 10");
    siding.await_alert("seek_needed");
    assert_eq!(scenario.target.accepted_count(), 10);
    siding.cli(&["queue", "seek", "orders", "--partition", "0", "--to", "committed", "--yes"]).succeeds();
    siding.await_cleared("seek_needed");
}

#[test]
fn two_nodes_with_separate_sqlite_files_in_one_group_both_say_so() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 2, "mode = 'continuous'");
    orders.send((0..10).map(|n| Record::new(n.to_string()).partition(n % 2)));
    let first = scenario.start();
    first.await_drained("orders");
    // A clean stop is sure to have mirrored the positions.
    first.restart();
    let second = scenario.start_named("second", "service.database = 'sqlite://second.db'");
    for (node, words) in [(&second, "separate SQLite files"), (&first, "a Siding with its own database")] {
        node.await_api("/queues/orders", |queue| queue["partitions"].to_string().contains(words));
    }
    second.await_alert("seek_needed");
}
