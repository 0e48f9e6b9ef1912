//! A seek does what its dry run showed, and counts messages.

use rdkafka::producer::Producer as _;
use serde_json::{Value, json};

use crate::{support::*, triage::*};

fn preview(siding: &Siding, to: Value) -> Value {
    siding.post("/queues/orders/seek", json!({"to": to, "dry_run": true})).is(200).json()
}

fn confirm(siding: &Siding, to: Value, preview: &Value) -> Response {
    siding.post("/queues/orders/seek", json!({"to": to, "selection": preview["selection"]}))
}

/// Skipped, replayed, finished since and arrived since.
fn counts(result: &Value) -> [i64; 4] {
    ["skipped", "replayed", "finished_since", "arrived_since"].map(|name| result[name].as_i64().unwrap())
}

fn lettered(prefix: &'static str, count: usize) -> impl Iterator<Item = Record> {
    (0..count).map(move |n| Record::keyed("k", format!("{prefix}{n}")))
}

fn paused(scenario: &Scenario) -> std::sync::Arc<Siding> {
    let siding = scenario.start();
    siding.await_state("orders", 0, "running");
    sh(&siding, "queue pause orders").succeeds();
    throughout(millis(600), "its owner hears of it", || {
        siding.get("/queues/orders")["partitions"][0]["state"] == "paused"
    });
    siding
}

on_both_databases!(
    a_seek_to_the_end_skips_only_what_it_counted,
    a_rewind_repeats_only_what_it_counted,
    a_seek_that_the_queue_has_passed_meanwhile_repeats_nothing,
);

fn a_seek_to_the_end_skips_only_what_it_counted(scenario: Scenario) {
    let orders = scenario.queue("orders", 1, ONE_TRY);
    let siding = paused(&scenario);
    orders.excuse(&orders.send(lettered("seen", 3)));
    let shown = preview(&siding, json!("latest"));
    assert_eq!((counts(&shown), &shown["upper_bound"]), ([3, 0, 0, 0], &json!(false)));
    orders.send(lettered("later", 40));
    siding.restart();

    assert!(confirm(&siding, json!("earliest"), &shown).is(400).text().contains("another seek"));
    assert!(confirm(&siding, json!("latest"), &json!({"selection": "mistyped"})).is(409).text().contains("dry run"));
    assert_eq!(counts(&confirm(&siding, json!("latest"), &shown).is(200).json()), [3, 0, 0, 40]);
    assert!(confirm(&siding, json!("latest"), &shown).is(409).text().contains("has been moved"));
    sh(&siding, "queue resume orders").succeeds();
    scenario.target.await_accepted(40);
    assert!(scenario.target.accepted().iter().all(|body| body.starts_with("later")));
}

fn a_rewind_repeats_only_what_it_counted(scenario: Scenario) {
    let orders = scenario.queue("orders", 1, ONE_TRY);
    scenario.target.reject("bad");
    orders.send(lettered("seen", 25));
    let siding = scenario.start();
    siding.await_drained("orders");
    let shown = sh(&siding, "queue seek orders --to earliest --dry-run --json").json();
    assert_eq!(counts(&shown), [0, 25, 0, 0]);
    orders.send(lettered("later", 29).chain([Record::new("bad")]));
    siding.await_parked("status=hold", 1);
    siding.await_no_lag("orders");
    scenario.verify();

    let said = sh(&siding, &format!("queue seek orders --to earliest --selection {}", text(&shown["selection"])));
    let said = said.succeeds().stdout;
    assert!(said.contains("replay 25 messages") && said.contains("neither skipped nor replayed: 30"), "{said}");
    orders.topic.produce(None, lettered("last", 1));
    eventually("the last has come", || scenario.target.accepted().contains(&"last0".into()));
    let expected = Vec::from_iter((0..25).map(|n| format!("seen{n}")).chain(["last0".into()]));
    assert_eq!(scenario.target.accepted()[54..], expected);
    assert_eq!(siding.list("/parked", "").len(), 1);
    assert!(sh(&siding, "queue seek orders --to earliest").exits(1).stderr.contains("parked message"));
}

fn a_seek_that_the_queue_has_passed_meanwhile_repeats_nothing(scenario: Scenario) {
    let orders = scenario.queue("orders", 1, "mode = 'sequential'");
    let siding = paused(&scenario);
    orders.send(lettered("seen", 3));
    let shown = preview(&siding, json!("latest"));
    orders.send(lettered("later", 5));
    sh(&siding, "queue resume orders").succeeds();
    siding.await_drained("orders");
    assert_eq!(counts(&confirm(&siding, json!("latest"), &shown).is(200).json()), [0, 0, 3, 5]);
    orders.send(lettered("last", 1));
    siding.await_drained("orders");
    assert_eq!(scenario.verify().repeats, 0);
}

#[test]
fn the_markers_of_transactions_and_what_was_aborted_are_not_counted() {
    let scenario = Scenario::new();
    scenario.unchecked();
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nactive = false");
    let producer = orders.topic.producer(&[("transactional.id", &unique("seek"))]);
    for round in 0..12 {
        producer.begin_transaction().unwrap();
        orders.topic.produce(Some(&producer), lettered("one", 1));
        if round % 6 == 5 { producer.abort_transaction(PATIENCE) } else { producer.commit_transaction(PATIENCE) }
            .unwrap();
    }
    eventually("the last marker is written", || orders.topic.watermarks(0).1 == 24);
    let siding = scenario.start();
    let said = sh(&siding, "queue seek orders --to latest").succeeds().stdout;
    assert!(said.contains("skip 10 messages and replay 0 messages."), "{said}");
    assert_eq!(siding.list("/audit", "")[0]["count"], 10);
    assert_eq!(counts(&preview(&siding, json!(7))), [0, 6, 0, 0]);
}

#[test]
fn what_compaction_has_removed_is_not_counted() {
    let scenario = Scenario::new();
    scenario.unchecked();
    let orders = scenario.queue_without_topic("orders", "mode = 'continuous'\nactive = false");
    orders.topic.create(1, &[("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")]);
    orders.topic.produce(None, numbered(100, 5));
    eventually("the log is compacted", || {
        orders.topic.produce(None, [Record::keyed(unique("roll"), "")]);
        orders.topic.offsets(0).first() == Some(&95)
    });
    let shown = preview(&scenario.start(), json!(100));
    assert_eq!((counts(&shown), &shown["upper_bound"]), ([5, 0, 0, 0], &json!(false)));
}

#[test]
fn beyond_a_million_offsets_the_count_is_said_to_be_an_upper_bound() {
    let scenario = Scenario::new();
    scenario.unchecked();
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nactive = false");
    let lines = "x\n".repeat(1_000_001);
    scenario.services.kafka_tool("ConsoleProducer", &["--topic", &orders.topic.name], lines.as_bytes()).succeeds();
    let said = sh(&scenario.start(), "queue seek orders --to latest --dry-run").succeeds().stdout;
    assert!(said.contains("skip at most 1,000,001 messages") && said.contains("upper bounds"), "{said}");
}
