//! Status says that all is well only where a try has shown it, and names the right thing where it is not.

use serde_json::{Value, json};

use crate::{support::*, triage::ONE_TRY};

fn endpoint(siding: &Siding, name: &str) -> Value {
    siding.list("/endpoints", "").into_iter().find(|endpoint| endpoint["name"] == name).unwrap()
}

#[track_caller]
fn await_endpoint(siding: &Siding, test: impl Fn(&Value) -> bool) -> Value {
    siding.await_api("/endpoints", |page| test(&page["items"][0]))["items"][0].take()
}

on_both_databases!(an_outage_outlasts_short_runs_a_pause_and_restarts_and_ends_only_with_an_answer);

fn an_outage_outlasts_short_runs_a_pause_and_restarts_and_ends_only_with_an_answer(scenario: Scenario) {
    let hook = scenario.webhook("chat", "clear_after = '0s'");
    let orders = scenario.queue("orders", 1, &format!("{ONE_TRY}\nschedule = '8s'\nmax_run = '1s'"));
    let siding = scenario.start();
    siding.await_state("orders", 0, "idle");
    assert_eq!(endpoint(&siding, "target")["state"], "unknown", "nothing has been tried");
    scenario.target.answer(|_| Reply::status(503));
    orders.send(numbered(3, 3));
    let since = await_endpoint(&siding, |target| target["state"] == "down")["since"].take();
    let is_still_down = || {
        let target = endpoint(&siding, "target");
        (&target["state"], &target["since"]) == (&json!("down"), &since)
    };
    eventually("the alert opens", || {
        assert!(is_still_down(), "{}", endpoint(&siding, "target"));
        !siding.alerts("endpoint_down").is_empty()
    });

    siding.cli(&["queue", "pause", "orders"]).succeeds();
    await_endpoint(&siding, |target| target["is_probed"] == false);
    siding.kill();
    siding.start();
    throughout(seconds(6), "it is down, since the same time", is_still_down);
    let status = siding.cli(&["status"]).succeeds().stdout;
    assert!(status.contains("end point target: down for 1m") && status.contains("nothing is being sent"), "{status}");
    siding.cli(&["queue", "resume", "orders"]).succeeds();
    assert_eq!(siding.await_state("orders", 0, "endpoint_down")["since"], since);
    hook.await_accepted(1);
    let events = || Vec::from_iter(hook.accepted().iter().map(|body| serde_json::from_str::<Value>(body).unwrap()));
    assert_eq!(column(&events(), "event"), ["opened"]);
    assert!(text(&events()[0]["url"]).ends_with("/endpoints"));

    scenario.target.answer(|_| Reply::ok());
    siding.await_cleared("endpoint_down");
    hook.await_accepted(2);
    siding.await_no_lag("orders");
    siding.restart();
    assert_eq!(endpoint(&siding, "target")["state"], "up");
}

#[test]
fn a_target_stays_down_while_kafka_is_away() {
    let scenario = Scenario::new();
    scenario.unchecked();
    scenario.target.answer(|_| Reply::status(503));
    scenario.queue("orders", 1, ONE_TRY).send(numbered(3, 3));
    let siding = scenario.start();
    let since = await_endpoint(&siding, |target| target["state"] == "down")["since"].take();
    siding.stop();
    let no_broker = Target::start();
    no_broker.listener.close();
    scenario.configure(&format!("providers.kafka.bootstrap_servers = '{}'", no_broker.listener.address));
    siding.start();
    siding.await_state("orders", 0, "error");
    throughout(seconds(4), "it is down", || endpoint(&siding, "target")["since"] == since);
}

#[test]
fn a_brief_failure_with_nothing_left_to_send_opens_no_alert_and_is_not_taken_for_recovery() {
    let scenario = Scenario::new();
    scenario.target.answer(|_| Reply::status(503));
    let orders = scenario.queue("orders", 1, ONE_TRY);
    orders.send(numbered(1, 1));
    let siding = scenario.start();
    siding.await_state("orders", 0, "endpoint_down");
    siding.cli(&["queue", "hold-next", "orders"]).succeeds();
    let target = await_endpoint(&siding, |target| {
        assert_ne!(target["state"], "up");
        target["state"] == "unknown"
    });
    assert!(text(&target["reason"]).contains("503") && siding.alerts("endpoint_down").is_empty(), "{target}");
}

#[test]
fn a_partition_names_the_end_points_that_its_own_messages_wait_for() {
    let scenario = Scenario::new();
    scenario.unchecked();
    scenario.target.answer(|request| Reply::status(503).body(format!("closed {}", request.path)));
    for name in ["alpha", "beta"] {
        scenario
            .configure(&format!("endpoints.{name} = {{ type = 'http', url = '{}/{name}' }}", scenario.target.url()));
    }
    scenario.configure("processors.p.routes = [{ when = \"key == 'a'\", endpoint = 'alpha' }, { endpoint = 'beta' }]");
    let [one, both] = ["one", "both"].map(|name| scenario.queue(name, 1, &format!("{ONE_TRY}\nprocessor = 'p'")));
    one.send([Record::keyed("b", "for beta")]);
    both.send(["a", "b"].map(|key| Record::keyed(key, key)));
    let siding = scenario.start();
    let reason = |queue: &Value| text(&queue["partitions"][0]["reason"]).to_owned();
    siding.await_api("/queues/both", |queue| {
        ["alpha is down", "beta is down"].iter().all(|it| reason(queue).contains(it))
    });
    siding.await_state("one", 0, "endpoint_down");
    throughout(seconds(4), "it names beta alone", || {
        let reason = reason(&siding.get("/queues/one"));
        reason.contains("beta is down") && !reason.contains("alpha")
    });
    let status = siding.cli(&["status", "one"]).succeeds().stdout;
    assert!(status.contains("closed /alpha") && status.contains("closed /beta"), "{status}");
}

on_both_databases!(only_a_held_message_that_has_a_lane_stops_one);

fn only_a_held_message_that_has_a_lane_stops_one(scenario: Scenario) {
    scenario.target.reject("bad");
    let orders = scenario.queue("orders", 1, ONE_TRY);
    orders.send([Record::new("bad, with no key")]);
    scenario.queue("unordered", 1, &format!("{ONE_TRY}\norder_by = 'none'")).send([Record::keyed("a", "bad")]);
    let siding = scenario.start();
    siding.await_parked("status=hold", 2);
    let status = siding.cli(&["status"]).succeeds().stdout;
    assert!(!status.contains("lane") && status.contains("2 messages failed or on hold"), "{status}");
    orders.send([Record::keyed("a", "bad")]);
    let keyed = siding.await_parked("queue=orders&status=hold", 2).remove(1);
    let partition = &siding.get("/queues/orders")["partitions"][0];
    assert_eq!([&partition["cause"], &partition["remedy"]["id"]], [&json!("lane_stopped"), &keyed["id"]]);
}

#[test]
fn retention_is_watched_while_the_schema_registry_is_away_and_no_noise_hides_that() {
    let scenario = Scenario::new();
    scenario.unchecked();
    let registry = Target::start();
    registry.answer(|_| Reply::status(503));
    scenario.configure(&format!("providers.kafka.schema_registry.url = '{}'", registry.url()));
    let notes = scenario.queue_without_topic("notes", "mode = 'continuous'\nformat = 'avro'");
    notes.topic.create(1, &[("retention.ms", "3600000")]);
    let written = chrono::Utc::now().timestamp_millis() - 45 * 60_000;
    notes.send([Record { timestamp: Some(written), ..Record::new(&b"\0\0\0\0\x07\x02a"[..]) }]);
    let noisy = scenario.queue("noisy", 1, ONE_TRY);
    let siding = scenario.start();
    assert!(siding.await_alert("retention_closing").contains("in 14m"));
    let partition = &siding.get("/queues/notes")["partitions"][0];
    assert_eq!((text(&partition["cause"]), epoch_millis(&partition["oldest_unread_at"])), ("registry_down", written));

    scenario.target.answer(|request| Reply::status(422).body(crate::limited::error_of_its_own(request)));
    noisy.send(numbered(20, 20));
    eventually("twenty newer alerts", || siding.alerts("messages_held").len() == 20);
    let status = siding.cli(&["status"]).succeeds().stdout;
    assert!(status.contains("notes-0: retention closing"), "{status}");
}
