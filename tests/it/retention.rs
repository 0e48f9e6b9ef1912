//! Kafka's retention: the time left, the rescue of a backlog, and records that vanished all the same.

use rdkafka::{Offset, TopicPartitionList};
use serde_json::json;

use crate::support::*;

on_both_databases!(
    a_blocked_queue_delivers_its_whole_backlog_in_order_after_kafka_has_deleted_it,
    records_that_vanished_while_the_service_was_stopped_are_reported_with_their_range,
);

fn a_blocked_queue_delivers_its_whole_backlog_in_order_after_kafka_has_deleted_it(scenario: Scenario) {
    let ledger = scenario.queue_without_topic("ledger", "mode = 'sequential'\nmax_try_count = 1");
    ledger.topic.create(1, &[("retention.ms", "12000")]);
    scenario.target.answer(|_| Reply::status(400));
    let siding = scenario.start();
    siding.await_state("ledger", 0, "running");
    // More than a sequential partition keeps in memory.
    ledger.send(numbered(400, 7));
    let blocker = siding.await_state("ledger", 0, "blocked")["blocked_by"].to_string();
    eventually("Kafka has deleted everything", || ledger.topic.watermarks(0) == (400, 400));
    assert_eq!(siding.get("/queues/ledger")["parked"], json!({"retry": 0, "hold": 1, "waiting": 399}));

    siding.restart();
    scenario.target.answer(|_| Reply::ok());
    siding.cli(&["parked", "retry", &blocker]).succeeds();
    scenario.target.await_accepted(400);
    let sent: Vec<_> = numbered(400, 7).map(|record| String::from_utf8(record.value.unwrap()).unwrap()).collect();
    assert_eq!(scenario.target.accepted(), sent);
    assert!(siding.alerts("records_lost").is_empty());
}

fn records_that_vanished_while_the_service_was_stopped_are_reported_with_their_range(scenario: Scenario) {
    let queues =
        [scenario.queue("orders", 1, "mode = 'continuous'"), scenario.queue("ledger", 1, "mode = 'sequential'")];
    queues.iter().for_each(|queue| drop(queue.send(numbered(5, 5))));
    let siding = scenario.start();
    scenario.target.await_accepted(10);
    siding.stop();
    for queue in &queues {
        queue.excuse(&queue.send(numbered(10, 5))[..7]);
        // This moves the start of the log as retention does, but to a known offset.
        let mut start = TopicPartitionList::new();
        start.add_partition_offset(&queue.topic.name, 0, Offset::Offset(12)).unwrap();
        block_on(queue.topic.admin.delete_records(&start, &admin_options())).unwrap();
    }

    siding.start();
    let range = "offsets 5 to 11";
    assert!(siding.await_state("ledger", 0, "error")["reason"].as_str().unwrap().contains(range));
    siding.await_drained("orders");
    eventually("each queue has its alert", || siding.alerts("records_lost").len() == 2);
    assert!(siding.alerts("records_lost").iter().all(|alert| alert["message"].as_str().unwrap().contains(range)));
    assert_eq!(scenario.target.accepted_count(), 13, "the sequential queue waits");
    let gaps = siding.get("/tracking/gaps?queue=orders")["items"].to_string();
    assert!(gaps.contains(": offsets 5 to 11 of orders-0, which Kafka discarded unread."), "{gaps}");

    siding.post("/queues/ledger/seek", json!({"to": "earliest"})).is(200);
    siding
        .await_api("/alerts", |open| open["items"].as_array().unwrap().iter().all(|alert| alert["queue"] == "orders"));
}

#[test]
fn status_and_metrics_show_the_time_left_and_an_alert_opens_when_a_rescue_has_no_room() {
    let scenario = Scenario::new();
    let orders = scenario.queue_without_topic("orders", "mode = 'continuous'\nmax_parked = 5");
    orders.topic.create(1, &[("retention.ms", "3600000")]);
    orders.send(numbered(1, 1));
    let siding = scenario.start();
    siding.await_drained("orders");
    siding.cli(&["endpoint", "pause", "target"]).succeeds();
    siding.await_state("orders", 0, "paused");
    let written = chrono::Utc::now().timestamp_millis() - 45 * 60_000;
    orders.send(numbered(20, 20).map(|record| Record { timestamp: Some(written), ..record }));

    siding.await_alert("retention_closing");
    siding.await_alert("limit_reached");
    let status = siding.get("/queues/orders");
    assert_eq!(status["parked"]["waiting"], 5);
    let in_metrics = siding.metric("siding_retention_left_seconds{");
    for left in [status["partitions"][0]["retention_left_seconds"].as_f64(), in_metrics] {
        assert!(left.is_some_and(|left| (700.0..=900.0).contains(&left)), "{left:?}");
    }
    siding.cli(&["endpoint", "resume", "target"]).succeeds();
    siding.await_drained("orders");
    siding.await_cleared("retention_closing");
}
