//! What each database must keep, and how Siding gets to it.

use serde_json::json;

use crate::support::*;

on_both_databases!(
    any_bytes_and_an_endless_reply_are_parked,
    a_change_that_would_strand_or_reorder_parked_messages_is_refused_with_the_remedy,
    every_acknowledged_action_survives_a_crash,
);

fn any_bytes_and_an_endless_reply_are_parked(scenario: Scenario) {
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nmax_try_count = 1");
    let every_byte: Vec<u8> = (0..=255).collect();
    scenario.target.answer(|request| match request.position().unwrap().offset {
        0 => Reply::status(400).body(request.body.clone()),
        1 => Reply::status(400).body(vec![0; 5 << 20]),
        _ => Reply::status(400).endless_body(),
    });
    orders.send((0..3).map(|n| Record::keyed(&every_byte[n..], &*every_byte).header("raw", &*every_byte)));
    let siding = scenario.start();
    for row in siding.await_parked("status=hold", 3) {
        let path = format!("/parked/{}", id(&row));
        assert_eq!(siding.call("GET", &format!("{path}/payload"), None, "").is(200).body, every_byte);
        let detail = siding.get(&path);
        assert!(detail["error"].as_str().unwrap().starts_with("HTTP 400"));
        assert!(detail["history"][0]["reply"].as_str().unwrap().len() <= 64 << 10);
    }
    scenario.target.answer(|_| Reply::ok());
    siding.cli(&["parked", "retry", "--queue", "orders", "--yes"]).succeeds();
    scenario.target.await_accepted(3);
    for again in &scenario.target.requests()[3..] {
        let first = scenario.target.requests().into_iter().find(|first| first.position() == again.position()).unwrap();
        assert_eq!((&again.body, again.header("siding-key")), (&first.body, first.header("siding-key")));
    }
}

fn a_change_that_would_strand_or_reorder_parked_messages_is_refused_with_the_remedy(scenario: Scenario) {
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nmax_try_count = 1");
    scenario.target.answer(|_| Reply::status(400));
    orders.send(numbered(3, 1));
    let siding = scenario.start();
    siding.await_parked("", 3);
    siding.stop();

    let topic = &orders.topic.name;
    let queue = |name: &str, topic: &str, rest: &str| {
        scenario.unset("queues");
        scenario.configure(&format!("[queues.{name}]\ntopic = '{topic}'\nendpoint = 'target'\n{rest}"));
    };
    for (name, topic, rest, remedy) in [
        ("renamed", &**topic, "mode = 'continuous'", "Put [queues.orders] back"),
        ("orders", "elsewhere", "mode = 'continuous'", "Go back to topic"),
        ("orders", topic, "mode = 'sequential'", "Go back to mode = \"continuous\""),
        ("orders", topic, "mode = 'continuous'\norder_by = 'none'", "order_by = \"key\""),
    ] {
        queue(name, topic, rest);
        let said = run(&mut scenario.command(&["serve"]), b"").exits(1).stderr;
        assert!(said.contains("3 parked messages") && said.contains(remedy), "{said}");
    }
    queue("orders", topic, "mode = 'continuous'");
    scenario.target.answer(|_| Reply::ok());
    siding.start();
    siding.cli(&["parked", "retry", "--queue", "orders", "--yes"]).succeeds();
    scenario.target.await_accepted(3);
}

fn every_acknowledged_action_survives_a_crash(scenario: Scenario) {
    let ledger = scenario.queue("ledger", 1, "mode = 'sequential'\nmax_try_count = 1");
    scenario.target.answer(|request| Reply::status(if request.text() == "bad" { 400 } else { 200 }));
    let sent = ledger.send(["bad", "passed over", "last"].map(Record::new));
    ledger.excuse(&sent[..2]);
    let siding = scenario.start();
    let path = format!("/parked/{}", id(&siding.await_parked("status=hold", 1)[0]));
    let then_crash = |response: Response| {
        response.is(200);
        siding.kill();
        siding.start();
    };
    then_crash(siding.post("/queues/ledger/pause", json!({})));
    then_crash(siding.call("PUT", &format!("{path}/payload"), None, "edited"));
    then_crash(siding.post("/queues/ledger/seek", json!({"to": 2})));
    then_crash(siding.post(&format!("{path}/delete"), json!({})));

    assert_eq!(siding.await_state("ledger", 0, "paused")["next_offset"], 2);
    let row = siding.get(&path);
    assert_eq!((&row["status"], &row["revision"]), (&json!("deleted"), &json!(1)));
    assert_eq!(siding.list("/audit", "").len(), 4);
    siding.post("/queues/ledger/resume", json!({})).is(200);
    siding.await_drained("ledger");
    assert_eq!(scenario.target.accepted(), ["last"]);
}

#[test]
fn sqlite_refuses_a_second_process_and_the_first_carries_on() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, "mode = 'continuous'");
    scenario.start();
    let said = run(&mut scenario.command(&["serve"]), b"").exits(1).stderr;
    assert!(said.contains("another Siding process is using") && said.contains("postgres://"), "{said}");
    orders.send(numbered(10, 5));
}

#[test]
fn postgres_is_reached_over_tls_and_an_unknown_certificate_is_refused() {
    let scenario = Scenario::new();
    let (url, authority) = (scenario.use_postgres(), scenario.services.tls_file("ca.pem"));
    let orders = scenario.queue("orders", 1, "mode = 'continuous'");
    for options in ["sslmode=require".to_owned(), format!("sslmode=verify-full&sslrootcert={authority}")] {
        scenario.configure(&format!("service.database = '{url}?{options}'"));
        orders.send(numbered(10, 5));
        let siding = scenario.start();
        siding.await_drained("orders");
        let encrypted = "SELECT CAST(bool_and(ssl) AS TEXT) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                         WHERE datname = current_database() AND application_name = 'siding'";
        assert_eq!(sql(&url, encrypted), ["true"]);
        siding.stop();
    }
    scenario.configure(&format!("service.database = '{url}?sslmode=verify-full'"));
    let said = run(&mut scenario.command(&["serve"]), b"").exits(1).stderr;
    assert!(said.contains("certificate") && !said.contains(scenario.services.variable("PASSWORD")), "{said}");
}
