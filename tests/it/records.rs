//! Whatever Kafka can hold is delivered, and parked, exactly as it is.

use std::collections::BTreeMap;

use rdkafka::producer::Producer;
use serde_json::json;

use crate::support::*;

const ONE_TRY: &str = "mode = 'continuous'\nmax_try_count = 1";
const TEN_MIB: usize = 10 << 20;

/// Has every message refused once, held, and after a restart retried. Gives the held rows and each one's two requests.
fn through_parking(scenario: &Scenario, count: usize) -> Vec<(serde_json::Value, [Request; 2])> {
    scenario.target.answer(|_| Reply::status(400));
    let siding = scenario.start();
    let held = siding.await_parked("status=hold", count);
    siding.restart();
    scenario.target.answer(|_| Reply::ok());
    let retry = |row| {
        let detail = siding.get(&format!("/parked/{}", id(row)));
        siding.cli(&["parked", "retry", &id(row)]).succeeds();
        detail
    };
    let details: Vec<_> = held.iter().map(retry).collect();
    scenario.target.await_accepted(count);
    let with_requests = |detail: serde_json::Value| {
        let mut requests = scenario.target.requests();
        requests.retain(|request| detail["offset"] == request.position().unwrap().offset);
        (detail, requests.try_into().unwrap())
    };
    details.into_iter().map(with_requests).collect()
}

#[test]
fn null_and_empty_keys_and_values_stay_distinct_through_parking() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, ONE_TRY).send([
        Record { value: None, ..Record::keyed("null value", "") },
        Record::keyed("empty value", ""),
        Record::new("null key"),
        Record::keyed("", "empty key"),
        Record::default(),
    ]);
    let expected = [
        (Some("null value"), "", Some("true")),
        (Some("empty value"), "", None),
        (None, "null key", None),
        (Some(""), "empty key", None),
        (None, "", Some("true")),
    ];
    for ((row, requests), (key, body, tombstone)) in through_parking(&scenario, 5).into_iter().zip(expected) {
        assert_eq!(row["key"], json!(key));
        for request in requests {
            assert_eq!((request.header("siding-key"), request.header("siding-tombstone")), (key, tombstone));
            assert_eq!(request.body, body);
        }
    }
}

#[test]
fn binary_keys_and_values_odd_headers_and_the_timestamp_are_parked_exactly() {
    let scenario = Scenario::new();
    scenario.configure("endpoints.target.forward_headers = ['twice', 'binary']");
    let (every_byte, timestamp): (Vec<u8>, _) = ((0..=255).collect(), chrono::Utc::now().timestamp_millis() - 12_345);
    let record = Record::keyed(*b"\xff\0\r\n%k", every_byte.clone()).header("twice", "1").header("empty", "");
    let mut record = record.header("twice", "2").header("binary", *b"\xfe\0").header(*b"\xc3\x28", "odd name");
    record.headers.push(("null".into(), None));
    scenario.queue("orders", 1, ONE_TRY).send([Record { timestamp: Some(timestamp), ..record }]);

    let (row, requests) = through_parking(&scenario, 1).remove(0);
    assert_eq!((&row["key_base64"], epoch_millis(&row["timestamp"])), (&json!("/wANCiVr"), timestamp));
    let headers = json!([
        { "name": "twice", "value": "1" },
        { "name": "empty", "value": "" },
        { "name": "twice", "value": "2" },
        { "name": "binary", "value": "\u{fffd}\0", "value_base64": "/gA=" },
        { "name": "\u{fffd}(", "name_base64": "wyg=", "value": "odd name" },
        { "name": "null", "value": null },
    ]);
    assert_eq!(row["headers"], headers);
    for request in requests {
        assert_eq!(request.body, every_byte);
        assert_eq!(
            (request.header("siding-key"), request.header("binary")),
            (Some("%FF%00%0D%0A%25k"), Some("%FE%00"))
        );
        assert_eq!(request.headers.get_all("twice").iter().collect::<Vec<_>>(), ["1", "2"]);
    }
}

#[test]
fn every_compression_codec_is_read() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, "mode = 'sequential'");
    // A producer leaves a batch uncompressed unless that makes it smaller.
    let bodies = ["gzip", "snappy", "lz4", "zstd"].map(|codec| {
        let body = codec.repeat(1000);
        orders.send_with(Some(&orders.topic.producer(&[("compression.type", codec)])), [Record::new(&*body)]);
        body
    });
    // Java frames snappy in a way of its own.
    let arguments = ["--topic", &orders.topic.name, "--compression-codec", "snappy"];
    scenario.services.kafka_tool("ConsoleProducer", &arguments, b"from Java\n").succeeds();
    orders.expect(Key { partition: 0, offset: 4 }, Some(0));
    scenario.start();
    scenario.target.await_accepted(5);
    assert_eq!(scenario.target.accepted(), [&bodies[..], &["from Java".into()]].concat());
}

#[test]
fn a_ten_mebibyte_message_is_delivered_parked_and_edited() {
    let scenario = Scenario::new();
    let (original, edited) = (vec![b'o'; TEN_MIB], vec![b'e'; TEN_MIB]);
    scenario.queue("orders", 1, ONE_TRY).send([Record::keyed("a", &*original)]);
    scenario.target.answer(|request| Reply::status(if request.body[0] == b'o' { 400 } else { 200 }));
    let siding = scenario.start();

    let held = id(&siding.await_parked("status=hold", 1)[0]);
    siding.cli(&["parked", "edit", &held, &scenario.file("edited", &edited), "--retry"]).succeeds();
    scenario.target.await_accepted(1);
    let sent: Vec<_> = scenario.target.requests().into_iter().map(|request| request.body).collect();
    assert!(sent == [&original[..], &edited]);
    assert!(siding.call("GET", &format!("/parked/{held}/payload?revision=0"), None, "").is(200).body == original);
}

#[test]
fn a_message_over_the_limit_is_held_unsent_and_its_queue_behaves_as_for_any_failure() {
    let scenario = Scenario::new();
    let records = [Record::keyed("a", vec![b'x'; TEN_MIB + 1]), Record::keyed("a", "a2"), Record::keyed("b", "b1")];
    scenario.queue("continuous", 1, "mode = 'continuous'").send(records.clone());
    scenario.queue("sequential", 1, "mode = 'sequential'").send(records);
    let siding = scenario.start();

    let held = siding.await_parked("status=hold", 2);
    assert!(held.iter().all(|row| text(&row["error"]).contains("max_message_size")), "{held:?}");
    siding.await_parked("status=waiting&queue=continuous", 1);
    siding.await_state("sequential", 0, "blocked");
    scenario.target.await_accepted(1);
    assert_eq!(scenario.target.requests().iter().map(Request::text).collect::<Vec<_>>(), ["b1"]);

    for row in held {
        siding.cli(&["parked", "edit", &id(&row), &scenario.file("shorter", "a1"), "--retry"]).succeeds();
    }
    scenario.target.await_accepted(6);
}

/// The last run has ended, and the lag is 0, though the topic's last offsets hold no message.
fn runs_end_with_no_lag(siding: &Siding, queue: &str, delivered: i64) {
    siding.await_no_lag(queue);
    siding.await_api(&format!("/queues/{queue}/runs"), |runs| {
        let finished = runs["items"].as_array().unwrap().iter().filter(|run| !run["finished_at"].is_null());
        finished.map(|run| run["delivered"].as_i64().unwrap()).sum::<i64>() == delivered
    });
}

#[test]
fn aborted_records_are_never_delivered_and_a_final_transaction_marker_leaves_no_lag() {
    let scenario = Scenario::new();
    let settings = [("streaming", "mode = 'continuous'"), ("scheduled", "mode = 'sequential'\nschedule = '1s'")];
    let queues = settings.map(|(name, settings)| scenario.queue(name, 1, settings));
    let producer = queues[0].topic.producer(&[("transactional.id", &scenario.name)]);
    let transaction = |body: &str, commit: bool| {
        producer.begin_transaction().unwrap();
        for queue in &queues {
            let records = [(); 2].map(|()| Record::keyed("a", body));
            if commit {
                queue.send_with(Some(&producer), records)
            } else {
                queue.topic.produce(Some(&producer), records)
            };
        }
        if commit { producer.commit_transaction(PATIENCE) } else { producer.abort_transaction(PATIENCE) }.unwrap();
    };
    transaction("aborted", false);
    transaction("committed", true);
    let siding = scenario.start();
    runs_end_with_no_lag(&siding, "scheduled", 2);

    transaction("committed", true);
    transaction("aborted", false);
    for name in ["streaming", "scheduled"] {
        siding.await_api(&format!("/queues/{name}"), |queue| queue["partitions"][0]["next_offset"] == 12);
        siding.await_no_lag(name);
    }
    runs_end_with_no_lag(&siding, "scheduled", 4);
    assert_eq!(scenario.target.accepted(), ["committed"; 8]);
}

#[test]
fn the_gaps_that_compaction_leaves_are_passed_without_an_alarm() {
    let scenario = Scenario::new();
    let orders = scenario.queue_without_topic("orders", "mode = 'continuous'\nschedule = '1s'");
    let eager = [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")];
    orders.topic.create(1, &eager);
    let keys = ["a", "kept", "a", "a", "b", "a", "b", "also kept", "b"];
    orders.topic.produce(None, keys.map(|key| Record::keyed(key, key)));
    // Kafka compacts only closed segments, and a later record closes this one.
    let later = Some(chrono::Utc::now().timestamp_millis() + 1000);
    orders.topic.produce(None, [Record { timestamp: later, ..Record::keyed("last", "last") }]);
    let kept = [1, 5, 7, 8, 9];
    eventually("Kafka has compacted the topic", || orders.topic.offsets(0) == kept);
    kept.into_iter().for_each(|offset| orders.expect(Key { partition: 0, offset }, None));

    let siding = scenario.start();
    runs_end_with_no_lag(&siding, "orders", 5);
    assert!(siding.list("/alerts", "").is_empty());
}

#[test]
fn a_key_sent_by_siding_lands_where_the_java_producer_puts_it() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 7, "mode = 'continuous'");
    let keys: Vec<_> = (0..24).map(|n| format!("{}{n}", "wö".repeat(n % 5))).collect();
    let lines: String = keys.iter().map(|key| format!("{key}\t{key}\n")).collect();
    let arguments = ["--topic", &orders.topic.name, "--reader-property", "parse.key=true"];
    scenario.services.kafka_tool("ConsoleProducer", &arguments, lines.as_bytes()).succeeds();
    let siding = scenario.start();
    for key in &keys {
        run(&mut siding.client(&["send", "orders", "--key", key]), key.as_bytes()).succeeds();
    }
    for partition in 0..7 {
        (0..orders.topic.watermarks(partition).1).for_each(|offset| orders.expect(Key { partition, offset }, None));
    }

    scenario.target.await_accepted(keys.len() * 2);
    let mut partitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for request in scenario.target.requests() {
        partitions.entry(request.text()).or_default().push(request.position().unwrap().partition);
    }
    assert!(partitions.values().all(|both| both.len() == 2 && both[0] == both[1]), "{partitions:?}");
}
