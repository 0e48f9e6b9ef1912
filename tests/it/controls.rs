//! Sending, browsing, pausing and seeking; creating topics; and running once.

use std::time::Instant;

use serde_json::{Value, json};

use crate::{support::*, triage::*};

#[test]
fn a_sent_message_keeps_its_bytes_and_goes_where_java_would_put_its_key() {
    let scenario = Scenario::new();
    scenario.queue("orders", 7, "mode = 'continuous'\nactive = false");
    let siding = scenario.start();
    let send = |query: &str, media_type| {
        siding.call("POST", &format!("/queues/orders/messages?{query}"), media_type, &b"\0\xff"[..]).is(201).json()
    };
    let keys = ["", "a", "WO-1001", "foobar", "a-little-bit-long-string", "é"];
    let ours = keys.map(|key| format!("{}", send(&format!("key={key}"), None)["partition"]));
    let theirs = Topic::named(&scenario.services, &unique("java"));
    theirs.create(7, &[]);
    let lines: String = keys.iter().map(|key| format!("{key}\tx\n")).collect();
    scenario
        .services
        .kafka_tool("ConsoleProducer", &["--topic", &theirs.name, "--property", "parse.key=true"], lines.as_bytes())
        .succeeds();
    for partition in 0..7 {
        let expected = ours.iter().filter(|ours| **ours == partition.to_string()).count();
        assert_eq!(theirs.watermarks(partition).1, expected as i64, "{ours:?}");
    }

    let place = send("key=%FF%00&header=a%3D1&header=a%3D&header=null&header=b%3D%FE&system=SAP", Some("text/csv"));
    let query = format!("partition={}&from={}", place["partition"], place["offset"]);
    let found = siding.list("/queues/orders/messages", &query).remove(0);
    assert_eq!([&found["key_base64"], &found["payload_base64"]], ["/wA=", "AP8="]);
    let headers = json!([
        { "name": "a", "value": "1" },
        { "name": "a", "value": "" },
        { "name": "null", "value": null },
        { "name": "b", "value": "\u{fffd}", "value_base64": "/g==" },
        { "name": "system", "value": "SAP" },
        { "name": "content-type", "value": "text/csv" },
    ]);
    assert_eq!(found["headers"], headers);
}

#[test]
fn ten_thousand_lines_are_sent_in_seconds_in_order_and_browsing_consumes_none() {
    let scenario = Scenario::new();
    scenario.queue("orders", 3, "mode = 'continuous'\nactive = false");
    let siding = scenario.start();
    let lines: Vec<_> = (0..10_000).map(|n| format!("{n:0100}")).collect();
    let (began, input) = (Instant::now(), lines.join("\r\n\n"));
    let sent =
        run(&mut siding.client(&["send", "orders", "--lines", "--key", "k", "--header", "a=b"]), input.as_bytes());
    assert_eq!(sent.succeeds().stdout, "Sent 10,000 messages to orders.\n");
    assert!(began.elapsed() < seconds(30), "{:?}", began.elapsed());
    let browsed = siding.list("/queues/orders/messages", "");
    assert!(browsed.iter().map(|message| &message["payload"]).eq(&lines));
    assert_eq!(siding.get("/queues/orders")["lag"], 10_000);
    assert!(sh(&siding, "queue run orders").exits(1).stderr.contains("inactive"));
    assert_eq!(sh(&siding, "queue seek orders --to latest --json").json()["partitions"].as_array().unwrap().len(), 3);
    assert_eq!(sh(&siding, "queue browse orders --json").json()["items"], json!([]));
}

#[test]
fn pauses_and_seeks_hold_across_a_crash() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 2, "mode = 'sequential'");
    let siding = scenario.start();
    siding.await_state("orders", 0, "running");
    sh(&siding, "queue pause orders --partition 0").succeeds();
    siding.kill();
    siding.start();
    let unread = orders.send(["a", "b", "c"].map(|value| Record::new(value).partition(0)));
    orders.send([Record::new("other").partition(1)]);
    scenario.target.await_accepted(1);
    assert_eq!(siding.await_state("orders", 0, "paused")["lag"], 3);
    assert!(sh(&siding, "queue run orders --partition 0").exits(1).stderr.contains("is paused"));

    let seek = |flags: &str| sh(&siding, &format!("queue seek orders --partition 0 --json {flags}")).json();
    assert_eq!(seek("--to latest --dry-run")["skipped"], 3);
    assert_eq!(seek("--to 2")["skipped"], 2);
    orders.excuse(&unread[..2]);
    sh(&siding, "endpoint pause target").succeeds();
    sh(&siding, "queue resume orders").succeeds();
    siding.kill();
    siding.start();
    assert_eq!(siding.get("/endpoints")["items"][0]["state"], "paused");
    let waits_for_it =
        |queue: &serde_json::Value| text(&queue["partitions"][0]["reason"]).contains("end point target is paused");
    assert_eq!(siding.await_api("/queues/orders", waits_for_it)["lag"], 1);
    throughout(seconds(2), "the end point gets nothing", || scenario.target.accepted_count() == 1);
    sh(&siding, "endpoint resume target").succeeds();
    siding.await_api("/queues/orders", |queue| queue["lag"] == 0);
    assert_eq!(scenario.target.accepted(), ["other", "c"]);

    scenario.verify();
    assert_eq!(seek("--to 2000-01-01T00:00:00Z")["replayed"], 3);
    scenario.target.await_accepted(5);
    assert_eq!(scenario.target.accepted()[2..], ["a", "b", "c"]);
}

#[test]
fn topics_are_created_to_fit_their_queues_and_check_says_what_is_missing() {
    let scenario = Scenario::new();
    let cqin = scenario.queue_without_topic("cqin", "mode = 'continuous'");
    let sqin = scenario.queue_without_topic("sqin", "mode = 'sequential'");
    scenario.queue_without_topic("wide", "mode = 'sequential'").topic.create(2, &[("max.message.bytes", "1000000")]);
    let command = |line: &str| run(&mut scenario.command(&line.split(' ').collect::<Vec<_>>()), b"");
    assert!(command("check --connect").exits(1).stdout.contains("siding topics create"));
    command("topics create cqn").exits(2);
    let too_many = command("topics create cqin --replication 9").exits(1).stdout;
    assert!(too_many.contains("only 1 broker") && too_many.contains("--replication"), "{too_many}");
    let created = command("topics create --retention 2d --json").json()["items"].take();
    assert_eq!(Vec::from_iter(created.as_array().unwrap().iter().map(|topic| &topic["created"])), [true, true, false]);
    eventually("Kafka lists them", || command("topics list --json").json()["items"][1]["retention_ms"] == 172_800_000);
    assert_eq!([cqin.topic.partitions(), sqin.topic.partitions()], [3, 1]);
    let checked = command("check --connect").succeeds().stdout;
    assert!(checked.contains("warning  wide: it is sequential") && !checked.contains("warning  sqin"), "{checked}");

    let siding = scenario.start();
    let largest = "x".repeat(10 << 20);
    sqin.expect(Key { partition: 0, offset: 0 }, Some(0));
    run(&mut siding.client(&["send", "sqin", "--key", "k"]), largest.as_bytes()).succeeds();
    let refused = run(&mut siding.client(&["send", "wide"]), largest.as_bytes()).exits(1).stderr;
    assert!(refused.contains("max.message.bytes"), "{refused}");
    scenario.target.await_accepted(1);

    scenario.configure("providers.kafka.properties.'no.such.property' = '1'");
    assert!(command("check").exits(2).stderr.contains("no.such.property"));
}

#[test]
fn serving_once_drains_the_queues_and_its_exit_status_tells_of_leftovers() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 3, &format!("{ONE_TRY}\nschedule = '7d'"));
    scenario.target.answer(refuse_bad);
    let once = || run(&mut scenario.command(&["serve", "--once"]), b"");
    orders.send(numbered(100, 10));
    once().succeeds();
    assert_eq!(scenario.target.accepted_count(), 100);
    orders.send(["bad", "good"].map(Record::new));
    once().exits(3);
    assert_eq!(scenario.target.accepted_count(), 101);
    let held: Vec<Value> = scenario.start().list("/parked", "");
    assert_eq!(held[0]["error"], "HTTP 422: bad");
}
