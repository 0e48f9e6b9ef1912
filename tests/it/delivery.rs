//! What an HTTP target is sent, and how its answers are read.

use serde_json::json;

use crate::support::*;

#[test]
fn a_delivery_carries_the_payload_its_position_and_only_the_headers_asked_for() {
    let scenario = Scenario::new();
    scenario.configure(&format!(
        "[endpoints.target]\nurl = '{}/orders?lean=1'\nmethod = 'put'
         headers = {{ apikey = 'from the end point' }}\nforward_headers = ['Trace-Id']",
        scenario.target.url()
    ));
    let orders = scenario.queue("orders", 2, "mode = 'continuous'");
    let record = Record::keyed("WO 1001", " {\"cost\": 10.50}\r\n").partition(1).header("trace-id", "t\r\nInjected: 1");
    orders.send([Record::new("first").partition(1), record.header("private", "p").header("apikey", "from the record")]);
    scenario.start();

    scenario.target.await_accepted(2);
    let request = scenario.target.tries_of(" {\"cost\": 10.50}\r\n").remove(0);
    assert_eq!((&*request.method, &*request.path), ("PUT", "/orders?lean=1"));
    for (name, value) in [
        ("content-type", Some("application/json")),
        ("siding-queue", Some("orders")),
        ("siding-partition", Some("1")),
        ("siding-offset", Some("1")),
        ("siding-try", Some("1")),
        ("siding-key", Some("WO 1001")),
        ("siding-tombstone", None),
        ("trace-id", Some("t%0D%0AInjected: 1")),
        ("apikey", Some("from the end point")),
        ("injected", None),
        ("private", None),
    ] {
        assert_eq!(Vec::from_iter(request.headers.get_all(name)), Vec::from_iter(value), "{name}");
    }
    assert!(request.header("idempotency-key").is_some_and(|id| id.contains("orders")));
}

#[test]
fn the_content_type_is_the_end_points_else_the_messages_else_sniffed() {
    let scenario = Scenario::new();
    let url = scenario.target.url();
    scenario
        .configure(&format!("endpoints.typed = {{ type = 'http', url = '{url}', headers.Content-Type = 'a/own' }}"));
    let declaring = |body| Record::new(body).header("Content-Type", "a/declared");
    scenario.queue("plain", 1, "mode = 'continuous'").send([declaring("<declared/>"), Record::new("<sniffed/>")]);
    scenario.queue("typed", 1, "mode = 'continuous'\nendpoint = 'typed'").send([declaring("<own/>")]);
    scenario.start();

    scenario.target.await_accepted(3);
    for (body, kind) in [("<own/>", "a/own"), ("<declared/>", "a/declared"), ("<sniffed/>", "application/xml")] {
        assert_eq!(scenario.target.tries_of(body)[0].header("content-type"), Some(kind));
    }
}

#[test]
fn status_lists_override_the_default_outcomes() {
    let scenario = Scenario::new();
    scenario.configure("[endpoints.target]\ndelivered_on = [409]\nfailed_on = [503]\nunavailable_on = [423]");
    scenario.queue("orders", 1, "mode = 'continuous'\nmax_try_count = 1").send(["409", "503", "423"].map(Record::new));
    let mut locked = [423; 3].into_iter();
    scenario.target.answer(move |request| match request.text().parse().unwrap() {
        423 => Reply::status(locked.next().unwrap_or(200)),
        status => Reply::status(status).accepting(status == 409),
    });
    let siding = scenario.start();

    scenario.target.await_accepted(2);
    siding.await_no_lag("orders");
    assert_eq!(column(&siding.await_parked("", 1), "offset"), [1]);
    assert_eq!(["409", "503", "423"].map(|body| scenario.target.tries_of(body).len()), [1, 1, 4]);
}

#[test]
fn a_redirect_is_a_failure_and_is_not_followed() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, "mode = 'continuous'\nmax_try_count = 1").send(["302", "307"].map(Record::new));
    scenario.target.answer(|request| Reply::status(request.text().parse().unwrap_or(200)).header("location", "/login"));
    let held = scenario.start().await_parked("status=hold", 2);
    assert!(text(&held[0]["error"]).starts_with("HTTP 302"), "{held:?}");
    assert_eq!(scenario.target.requests().iter().map(|request| &request.path).collect::<Vec<_>>(), ["/", "/"]);
}

#[test]
fn on_timeout_hold_never_sends_a_message_that_may_have_landed_twice() {
    let scenario = Scenario::new();
    scenario.configure("[endpoints.target]\ntimeout = '3s'\non_timeout = 'hold'");
    let orders = scenario.queue("orders", 1, "mode = 'continuous'");
    orders.send(["timeout", "lost reply", "504", "good"].map(Record::new));
    scenario.target.answer(|request| match &*request.text() {
        "timeout" => Reply::never(),
        "lost reply" => Reply::hang_up(),
        "504" => Reply::status(504),
        _ => Reply::ok(),
    });
    // A target that was never reached cannot have the message, so this holds nothing.
    scenario.target.listener.close();
    let siding = scenario.start();
    siding.await_state("orders", 0, "endpoint_down");
    scenario.target.listener.open();

    assert_eq!(column(&siding.await_parked("status=hold", 3), "offset"), [0, 1, 2]);
    scenario.target.await_accepted(1);
    assert_eq!(scenario.target.requests().len(), 4);
}

#[test]
fn a_continuous_partition_has_as_many_tries_in_flight_as_its_concurrency() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, "mode = 'continuous'\nconcurrency = 5").send(numbered(40, 20));
    scenario.target.answer(|_| Reply::ok().after(millis(300)));
    scenario.start();

    scenario.target.await_accepted(40);
    let requests = scenario.target.requests();
    let in_flight = |at| requests.iter().filter(|other| other.began <= at && Some(at) < other.ended).count();
    assert_eq!(requests.iter().map(|request| in_flight(request.began)).max(), Some(5));
}

#[test]
fn what_siding_send_writes_is_delivered_with_its_key_and_headers() {
    let scenario = Scenario::new();
    scenario.configure("endpoints.target.forward_headers = ['system']");
    let orders = scenario.queue("orders", 1, "mode = 'sequential'");
    let siding = scenario.start();
    assert_eq!(["/healthz", "/readyz"].map(|path| siding.request("GET", path, &[], "").status), [200; 2]);

    let arguments = ["send", "orders", "--lines", "--key", "WO1", "--header", "system=SAP"];
    run(&mut siding.client(&arguments), b"one\ntwo\n").succeeds();
    let sent = siding.call("POST", "/queues/orders/messages?key=WO1&system=SAP", None, "three").is(201).json();
    assert_eq!(sent, json!({ "partition": 0, "offset": 2 }));
    (0..3).for_each(|offset| orders.expect(Key { partition: 0, offset }, Some(0)));

    scenario.target.await_accepted(3);
    assert_eq!(scenario.target.accepted(), ["one", "two", "three"]);
    for request in scenario.target.requests() {
        assert_eq!((request.header("siding-key"), request.header("system")), (Some("WO1"), Some("SAP")));
    }
}
