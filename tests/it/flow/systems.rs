//! Order, rights, status and silence, for each external system.

use serde_json::json;

use super::{CONTINUOUS, accepted_with, from};
use crate::support::*;

#[test]
fn with_order_by_system_a_system_that_hangs_stops_no_other_and_a_crash_repeats_one_message_of_each() {
    let scenario = Scenario::new();
    scenario.configure(&format!(
        "endpoints.sap = {{ type = 'http', url = '{}/sap', timeout = '5s' }}
         processors.main.routes = [{{ system = 'SAP', endpoint = 'sap' }}, {{ endpoint = 'target' }}]",
        scenario.target.url()
    ));
    let queue =
        scenario.queue("sqout", 1, "mode = 'continuous'\nprocessor = 'main'\norder_by = 'system'\nsave_each = true");
    let systems = Vec::from_iter((0..600).map(|number| ["SAP", "GIS", "gis"][number % 3]));
    let positions = queue.send(systems.iter().map(|system| from(system, "MXPO", system.to_uppercase())));
    positions.iter().zip(systems).for_each(|(at, system)| queue.expect(*at, Some(u64::from(system == "SAP"))));
    scenario.target.answer(|request| if request.path == "/sap" { Reply::never() } else { Reply::ok() });
    let siding = scenario.start();
    scenario.target.await_accepted(200);
    siding.kill();
    siding.start();
    eventually("all of the GIS's", || queue.outstanding() == 200);
    assert!((400..=401).contains(&accepted_with(&scenario, "GIS")));
    scenario.target.answer(|_| Reply::ok());
    eventually("all of SAP's", || queue.outstanding() == 0);
}

on_both_databases!(a_token_sends_as_its_own_systems_and_sees_and_repairs_only_theirs);

fn a_token_sends_as_its_own_systems_and_sees_and_repairs_only_theirs(scenario: Scenario) {
    scenario.unchecked();
    scenario.configure(
        "auth.tokens.all = { token = 'all-token', role = 'operator' }
         auth.tokens.meters = { token = 'meter-token', role = 'sender', systems = ['Meters'] }
         auth.tokens.own = { token = 'own-token', role = 'operator', systems = ['METERS'] }
         sources.meaweb = { type = 'esqueue', routes = [{ queue = 'in' }] }",
    );
    scenario.queue("in", 1, &format!("{CONTINUOUS}\nmax_try_count = 1\ntracking.store_payload = true"));
    scenario.target.answer(|request| Reply::status(422).body(format!("value {} is wrong", request.text())));
    let siding = scenario.start();
    siding.use_token("all-token");
    siding.call("POST", "/queues/in/messages?system=HR&interface=PAY&key=K", None, "PAYROLL-7").is(201);
    siding.await_parked("status=hold", 1);
    siding.cli(&["parked", "note", "1", "--note", "about PAYROLL-7"]).succeeds();
    let tracked = siding.list("/tracking", "search=K")[0]["id"].take();

    siding.use_token("meter-token");
    let post = |system: &str| {
        siding.request("POST", &format!("/meaweb/esqueue/{system}/READING"), &[("apikey", "meter-token")], "SENT-1")
    };
    assert!(post("SAP").is(403).text().contains("limited to the systems Meters"));
    for query in ["", "?system=SAP", "?header=system=SAP", "?header=System=SAP"] {
        siding.call("POST", &format!("/queues/in/messages{query}"), None, "forged").is(403);
        siding.call("POST", &format!("/queues/in/messages/lines{query}"), None, "forged").is(403);
    }
    post("meters").is(200);
    siding.call("POST", "/queues/in/messages?system=METERS&key=K", None, "SENT-2").is(201);

    siding.use_token("own-token");
    assert_eq!(column(&siding.await_parked("status=hold", 1), "system"), ["meters"]);
    assert_eq!(column(&siding.await_parked("status=waiting", 1), "system"), ["METERS"]);
    let document =
        siding.request("GET", "/api/openapi.json", &[("authorization", "Bearer own-token")], "").is(200).json();
    for route in document["paths"].as_object().unwrap().keys().filter_map(|route| route.strip_prefix("/api/v1")) {
        let id = if route.contains("/tracking") { text(&tracked) } else { "1" };
        let path = route.replace("{queue}", "in").replace("{id}", id);
        for query in ["", "?search=K", "?from=earliest", "?fields=$.a"] {
            let answer = siding.call("GET", &format!("{path}{query}"), None, "").text();
            assert!(!answer.contains("PAYROLL") && !answer.contains("\"HR\""), "{path}{query}: {answer}");
        }
    }
    assert_eq!(
        [siding.list("/queues/in/messages", "from=earliest").len(), siding.list("/tracking", "search=K").len()],
        [2, 1]
    );
    for path in ["/parked/1/delete", "/queues/in/pause", "/endpoints/target/pause"] {
        siding.post(path, json!({})).is(403);
    }
    assert_eq!(
        siding.post("/parked/bulk", json!({"action": "delete", "filter": {"status": "hold"}})).is(200).json()["count"],
        1
    );
    siding.use_token("all-token");
    assert_eq!(siding.get("/parked/1")["status"], "hold");
}

on_both_databases!(each_interface_shows_its_state_and_one_that_falls_silent_opens_an_alert);

fn each_interface_shows_its_state_and_one_that_falls_silent_opens_an_alert(scenario: Scenario) {
    scenario.configure(
        "processors.main.routes = [{ system = 'GIS', interface = 'NEVER', endpoint = 'target', silent_after = '3s' },
           { system = 'SAP', endpoint = 'target', silent_after = '8s' }, { endpoint = 'target' }]",
    );
    let queue = scenario.queue("in", 1, &format!("{CONTINUOUS}\nprocessor = 'main'\nmax_try_count = 1"));
    queue.send((0..20).map(|_| from("SAP", "MXPO", "good")));
    queue.send([from("SAP", "RARE", "good"), from("GIS", "MXASSET", "bad")]);
    scenario.target.reject("bad");
    let siding = scenario.start();
    let subjects = || {
        let open =
            Vec::from_iter(siding.alerts("interface_silent").into_iter().filter(|it| it["cleared_at"].is_null()));
        column(&open, "subject")
    };
    eventually("two alerts", || subjects().len() == 2);
    let all = siding.list("/systems", "");
    let brief = |it: &serde_json::Value| {
        json!([it["system"], it["interface"], it["state"], it["last_hour"]["delivered"], it["parked"]["hold"]])
    };
    let expected = [
        json!(["GIS", "MXASSET", "held", 0, 1]),
        json!(["GIS", "NEVER", "silent", 0, 0]),
        json!(["SAP", "MXPO", "silent", 20, 0]),
        json!(["SAP", "RARE", "delivering", 1, 0]),
    ];
    assert_eq!(Vec::from_iter(all.iter().map(brief)), expected);
    assert!(all[2]["last_delivered_at"].is_string() && siding.cli(&["systems"]).succeeds().stdout.contains("silent"));

    siding.restart();
    throughout(seconds(5), "a restart is no sign of life", || subjects().len() == 2);
    eventually("a message clears its alert", || {
        queue.send([from("sap", "mxpo", "good")]);
        subjects() == ["in/GIS/NEVER"]
    });
}
