//! Routes, schemas, templates and selectors on plain records, and `siding route`.

use serde_json::json;

use crate::support::*;

const ROUTES: &str = r#"
[[processors.p.routes]]
when = "json.status == 'DRAFT'"
skip = true

[[processors.p.routes]]
system = "SAP"
schema = "po.json"
template = '{"po": {{ json.ponum }}, "total": {{ raw("$.total") }}, "tax": {{ json.tax | default(0) }}}'
endpoint = "target"
"#;

fn routed(scenario: &Scenario) {
    scenario.configure(ROUTES);
    scenario.configure(&format!("endpoints.target.url = '{}/{{{{ json.ponum }}}}'", scenario.target.url()));
    scenario.file("po.json", r#"{"required": ["ponum"]}"#);
}

#[test]
fn a_message_is_reshaped_without_rounding_skipped_or_held_until_the_configuration_is_corrected() {
    let scenario = Scenario::new();
    routed(&scenario);
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nprocessor = 'p'");
    let to = |system, body| Record::new(body).header("system", system);
    let sent = orders.send([
        to("SAP", r#"{"ponum": 9223372036854775807, "total": 1234567890.12345678901234567890}"#),
        to("SAP", r#"{"status": "DRAFT"}"#),
        to("SAP", r#"{"total": 1}"#),
        to("SAP", r#"{"ponum": 2, "total": 1, "tax": 1e-2000}"#),
        to("SAP", "<not json/>"),
        to("CRM", r#"{"ponum": 3}"#),
        to("HR", r#"{"ponum": 4}"#),
    ]);
    orders.excuse(&[sent[1], sent[6]]);
    let siding = scenario.start();

    let held = siding.await_parked("status=hold", 5);
    let reasons = ["\"ponum\" is a required", "raw(", "cannot be read as JSON", "takes system CRM", "takes system HR"];
    for (row, reason) in held.iter().zip(reasons) {
        assert!(row["error"].as_str().unwrap().contains(reason), "{row}");
    }
    scenario.target.await_accepted(1);
    let request = &scenario.target.requests()[0];
    assert_eq!(request.text(), r#"{"po": 9223372036854775807, "total": 1234567890.12345678901234567890, "tax": 0}"#);
    assert_eq!((&*request.path, request.header("content-type")), ("/9223372036854775807", Some("application/json")));
    let metrics = siding.request("GET", "/metrics", &[], "").text();
    assert!(metrics.lines().any(|line| line.contains("outcome=\"skipped\"") && line.ends_with(" 1")), "{metrics}");

    scenario.configure("processors.p.routes = [{ system = 'CRM', endpoint = 'target' }, { skip = true }]");
    siding.restart();
    for row in &held[3..] {
        siding.post(&format!("/parked/{}/retry", id(row)), json!({})).is(200);
    }
    siding.await_parked("status=delivered", 2);
    assert_eq!(siding.get(&format!("/parked/{}", id(&held[4])))["history"][1]["outcome"], "skipped");
    assert_eq!(scenario.target.accepted()[1..], [r#"{"ponum": 3}"#]);
}

#[test]
fn a_null_holds_a_message_and_its_retry_arrives_as_exact_csv_in_the_declared_encoding() {
    let scenario = Scenario::new();
    let route = |site: &str| {
        let row = format!("{{{{ 'WO-' ~ {site} }}}};{{{{ json.name }}}};{{{{ json.cost * 3 }}}};{{{{ offset }}}};");
        let template = row + "{{ timestamp <= now() and timestamp > now() | add_time('-1h') }}";
        let keys = format!("content_type = 'text/csv; charset=ISO-8859-1', template = \"{template}\"");
        scenario.configure(&format!("processors.p.routes = [{{ endpoint = 'target', {keys} }}]"));
    };
    route("json.site");
    let orders = scenario.queue("orders", 1, "mode = 'sequential'\nprocessor = 'p'");
    let order = |site| Record::new(format!(r#"{{"site": {site}, "name": "Tür; \"A\"", "cost": 0.10}}"#));
    orders.send([order("1"), order("null")]);
    let siding = scenario.start();
    let held = siding.await_parked("status=hold", 1);
    assert!(text(&held[0]["error"]).contains("`json.site` is null"), "{}", held[0]);

    route("json.site | default('X')");
    siding.restart();
    siding.post(&format!("/parked/{}/retry", id(&held[0])), json!({})).is(200);
    scenario.target.await_accepted(2);
    let bodies: Vec<_> = scenario.target.requests().iter().map(|request| request.body.to_vec()).collect();
    assert_eq!(bodies, [b"WO-1;\"T\xfcr; \"\"A\"\"\";0.30;0;true", b"WO-X;\"T\xfcr; \"\"A\"\"\";0.30;1;true"]);
}

#[test]
fn a_selector_keeps_one_work_order_in_order_while_others_pass() {
    let scenario = Scenario::new();
    let keys = "mode = 'continuous'\nmax_try_count = 1\norder_by = [{ json = '$.wonum' }, { xml = '//WONUM' }]";
    let orders = scenario.queue("orders", 1, keys);
    scenario.target.answer(|request| Reply::status(if request.text().contains("bad") { 400 } else { 200 }));
    let later = "<m:WO xmlns:m='urn:m'><m:WONUM>1</m:WONUM></m:WO>";
    let bodies = [r#"{"wonum": 1, "x": "bad"}"#, later, r#"{"wonum": 2}"#, "bad, with no lane", "no lane"];
    orders.send(bodies.map(|body| Record::keyed("same", body)));
    let siding = scenario.start();
    let held = siding.await_parked("status=hold", 2);
    assert_eq!(siding.await_parked("status=waiting", 1)[0]["offset"], 1);
    scenario.target.await_accepted(2);
    assert!(scenario.target.tries_of(later).is_empty());

    siding.stop();
    scenario.configure("queues.orders.order_by = 'key'");
    let refusal = run(&mut scenario.command(&["serve"]), b"").exits(1).stderr;
    assert!(refusal.contains(r#"order_by = [{ json = "$.wonum" }, { xml = "//WONUM" }]"#), "{refusal}");
    scenario.configure(&format!("[queues.orders]\n{keys}"));
    siding.start();
    siding.post(&format!("/parked/{}/delete", id(&held[0])), json!({})).is(200);
    scenario.target.await_accepted(3);
    assert_eq!(scenario.target.accepted()[2], later);
}

#[test]
fn an_end_point_that_is_down_does_not_hold_up_the_other_and_uses_no_tries() {
    let scenario = Scenario::new();
    scenario.configure(&format!(
        "service.max_buffered = '1MiB'
         endpoints.other = {{ type = 'http', url = '{}/down' }}
         processors.p.routes = [{{ system = 'down', endpoint = 'other' }}, {{ endpoint = 'target' }}]",
        scenario.target.url()
    ));
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nprocessor = 'p'\nmax_try_count = 1");
    scenario.target.answer(|request| Reply::status(if request.path == "/down" { 503 } else { 200 }));
    // Half of these are more than the memory holds. An even number of keys gives each lane one end point.
    let records = numbered(800, 50).map(|record| record.header("padding", [b'.'; 2000]));
    orders.send(records.zip(["up", "down"].iter().cycle()).map(|(it, name)| it.header("system", *name)));
    let siding = scenario.start();

    scenario.target.await_accepted(400);
    let parked = &siding.get("/queues/orders")["parked"];
    assert!(parked["waiting"].as_u64() > Some(0) && parked["hold"] == 0 && parked["retry"] == 0, "{parked}");
    scenario.target.answer(|_| Reply::ok());
    scenario.target.await_accepted(800);
}

#[test]
fn two_queues_on_one_topic_each_get_every_message_and_fail_apart() {
    let scenario = Scenario::new();
    let first = scenario.queue("first", 2, "mode = 'continuous'");
    let keys = format!("topic = '{}', endpoint = 'target', mode = 'sequential', max_try_count = 1", first.topic.name);
    scenario.configure(&format!("queues.second = {{ {keys} }}"));
    scenario.target.answer(|it| Reply::status(if it.header("siding-queue") == Some("second") { 400 } else { 200 }));
    first.send(numbered(40, 4).map(|record| record.partition(0)));
    let siding = scenario.start();
    scenario.target.await_accepted(40);

    let held = siding.await_parked("queue=second&status=hold", 1);
    scenario.target.answer(|_| Reply::ok());
    siding.post(&format!("/parked/{}/retry", id(&held[0])), json!({})).is(200);
    scenario.target.await_accepted(80);
    assert_eq!(scenario.target.accepted()[40..], Vec::from_iter((0..40).map(|n| format!(r#"{{"n":{n}}}"#))));
}

#[test]
fn route_shows_the_request_for_a_sample_and_sends_nothing() {
    let scenario = Scenario::new();
    routed(&scenario);
    scenario.configure(
        "endpoints.target.headers.apikey = 'a-secret-key'
         queues.q = { topic = 't', mode = 'continuous', processor = 'p', order_by.json = '$.ponum' }",
    );
    let route = |sample: &str, flags: &[&str]| {
        run(scenario.command(&["route", "q", "--system", "SAP"]).args(flags), sample.as_bytes())
    };
    let shown = route("\u{feff}{\"ponum\": \"a/1\", \"total\": 1.50}\r\n", &[]).succeeds().stdout;
    for part in ["Lane       a/1", "2 of processor p", "POST ", "/a%2F1", r#"{"po": "a/1", "total": 1.50, "tax": 0}"#] {
        assert!(shown.contains(part) && !shown.contains("a-secret-key"), "{part}\n{shown}");
    }
    assert_eq!(route(r#"{"status": "DRAFT"}"#, &["--json"]).json()["outcome"], "skip");
    assert!(route("{}", &[]).exits(1).stdout.contains("held as invalid"));

    scenario.configure("queues.q = { format = 'maximo', direction = 'outbound', start = 'latest' }");
    let envelope = r#"{"destination": "CRM", "compressed": "0", "payload": "e30="}"#;
    assert!(route(envelope, &[]).exits(1).stdout.contains("takes system CRM"));
    assert_eq!(route(r#"{"ponum": 1, "total": 2}"#, &["--json"]).json()["endpoint"], "target");
    assert!(scenario.target.requests().is_empty());
}
