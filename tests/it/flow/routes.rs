//! What a route sets for its own messages.

use serde_json::json;

use super::from;
use crate::support::*;

const ROUTED: &str = "mode = 'continuous'\nprocessor = 'main'";

fn fault(code: &str) -> String {
    format!(
        "<s:Envelope xmlns:s='http://schemas.xmlsoap.org/soap/envelope/'><s:Body><s:Fault><faultcode>s:{code}</faultcode>\
         <faultstring>Plant is locked</faultstring></s:Fault></s:Body></s:Envelope>"
    )
}

#[test]
fn each_route_has_its_own_lanes_tries_and_search_and_a_change_that_would_reorder_is_refused() {
    let scenario = Scenario::new();
    let routes = |po: &str, before: &str| {
        scenario.configure(&format!(
            "processors.main.routes = [{before}
               {{ interface = 'MXPO', endpoint = 'target', order_by = {po}, search.json = '$.ponum', max_try_count = 1 }},
               {{ interface = 'MXWO', endpoint = 'target', order_by.json = '$.wonum', retry_backoff = ['10ms'] }}]"
        ));
    };
    let first = "{ first = [{ json = '$.ponum' }, { xml = '//PONUM' }] }";
    routes(first, "");
    let queue =
        scenario.queue("in", 1, &format!("{ROUTED}\nmax_try_count = 3\nretry_backoff = ['1h']\ntracking = {{}}"));
    queue.send([
        from("SAP", "MXPO", r#"{"ponum": "P1", "note": "bad"}"#),
        from("SAP", "MXPO", "<PO><PONUM>P1</PONUM></PO>"),
        from("SAP", "MXPO", r#"{"ponum": "P2"}"#),
        from("SAP", "MXWO", r#"{"wonum": "W1", "ponum": "P2", "note": "bad"}"#),
        from("SAP", "MXWO", r#"{"wonum": "W1"}"#),
        from("SAP", "MXWO", r#"{"wonum": "W2", "ponum": "P1"}"#),
    ]);
    scenario.target.reject("bad");
    let siding = scenario.start();
    let held = siding.await_parked("status=hold", 2);
    assert_eq!(
        [column(&held, "tries"), column(&held, "business_key")],
        [[json!(1), json!(3)], [json!("P1"), json!("W1")]]
    );
    assert_eq!(column(&siding.await_parked("status=waiting", 2), "offset"), [1, 4]);
    siding.await_api("/tracking?search=P2", |found| found["items"][0]["offset"] == 2 && found["items"][1].is_null());

    let reload = || {
        run(&mut scenario.command(&["check"]), b"").succeeds();
        siding.post("/reload", json!({}))
    };
    let overlapping = "{ system = 'SAP', endpoint = 'target' },";
    for (po, before) in [("{ json = '$.ponum' }", ""), (first, overlapping)] {
        routes(po, before);
        let refusal = reload();
        assert!(refusal.status != 200 && refusal.text().contains("order_by"), "{refusal:?}");
    }
    routes(first, "{ interface = 'MXASSET', endpoint = 'target' },");
    reload().is(200);
}

#[test]
fn routes_vary_one_end_points_request_and_share_its_login() {
    let scenario = Scenario::new();
    scenario.configure(&format!(
        "endpoints.target = {{ url = '{}/soap?client=1', auth = {{ type = 'bearer', token = 'one-login' }}, headers = {{ SOAPAction = 'none', x-site = 'A' }} }}
         processors.main.routes = [
           {{ interface = 'PO', endpoint = 'target', path = '/orders/{{{{ json.id }}}}', method = 'PUT', headers.soapaction = 'create' }},
           {{ interface = 'WO', endpoint = 'target', headers.SOAPAction = 'wo-{{{{ json.id }}}}' }},
           {{ endpoint = 'target' }}]",
        scenario.target.url()
    ));
    let queue = scenario.queue("out", 1, "mode = 'sequential'\nprocessor = 'main'");
    queue.send(["PO", "WO", "other"].map(|interface| from("SAP", interface, r#"{"id": "a/b"}"#)));
    scenario.start();
    scenario.target.await_accepted(3);
    let seen = Vec::from_iter(scenario.target.requests().iter().map(|request| {
        assert_eq!([request.header("authorization"), request.header("x-site")], [Some("Bearer one-login"), Some("A")]);
        assert_eq!(request.headers.get_all("soapaction").iter().count(), 1);
        format!("{} {} {}", request.method, request.path, request.header("soapaction").unwrap())
    }));
    assert_eq!(
        seen,
        ["PUT /soap/orders/a%2Fb?client=1 create", "POST /soap?client=1 wo-a/b", "POST /soap?client=1 none"]
    );
}

#[test]
fn a_soap_fault_fails_the_try_whatever_its_status() {
    let scenario = Scenario::new();
    let statuses = [200, 202, 400, 401, 409, 429, 500, 503];
    scenario
        .queue("out", 1, "mode = 'continuous'\nmax_try_count = 1")
        .send(statuses.map(|status| Record::new(status.to_string())));
    scenario
        .target
        .answer(|request| Reply::status(request.text().parse().unwrap()).body(fault("Server")).accepting(false));
    for row in scenario.start().await_parked("status=hold", statuses.len()) {
        assert!(text(&row["error"]).ends_with("SOAP fault Server: Plant is locked"), "{row}");
    }
}

#[test]
fn check_warns_where_a_login_page_would_count_as_delivered_and_its_advice_holds_the_message() {
    let scenario = Scenario::new();
    scenario.configure("processors.main.routes = [{ endpoint = 'target', headers.SOAPAction = 'create' }]");
    scenario.queue("out", 1, &format!("{ROUTED}\nmax_try_count = 1")).send(["page", "answer"].map(Record::new));
    let check = || {
        let output = run(&mut scenario.command(&["check"]), b"").succeeds();
        output.stdout + &output.stderr
    };
    let warning = check();
    let advice =
        warning.split_once("give the end point ").and_then(|(_, rest)| rest.split_once(", or")).expect(&warning).0;
    scenario.configure(&format!("endpoints.target.{advice}"));
    assert!(!check().contains("HTML"));
    scenario.target.answer(|request| match &*request.text() {
        "page" => Reply::ok().body("<!DOCTYPE html><HTML><body>Sign in</body></HTML>").accepting(false),
        _ => Reply::ok(),
    });
    assert_eq!(scenario.start().await_parked("status=hold", 1)[0]["offset"], 0);
    scenario.target.await_accepted(1);
}

#[test]
fn mistakes_in_these_keys_are_named() {
    for (keys, hint) in [
        ("processors.main.routes = [{ endpoint = 'folder', path = '/a' }]", "is for end points of the type http"),
        ("processors.main.routes = [{ endpoint = 'target', path = '/a/../b' }]", "cannot leave it"),
        (
            "processors.main.routes = [{ endpoint = 'target', path = 'http://other/a' }]",
            "what follows the end point's url",
        ),
        ("processors.main.routes = [{ endpoint = 'target', order_by.first = [] }]", "is empty"),
        ("processors.main.routes = [{ skip = true, max_try_count = 1 }]", "skips its messages"),
        ("endpoints.target.closed = ['SUN 2-4']", "SUN 02:00-04:00"),
        ("endpoints.target.closed = ['MON-SUN']", "covers the whole week"),
        ("endpoints.target.max_in_flight = 'automatic'", "or \"auto\""),
        ("endpoints.target.max_in_flight = { weekdays = 4 }", "neither `default` nor a time"),
    ] {
        let scenario = Scenario::new();
        scenario.queue_without_topic("out", ROUTED);
        scenario.configure(
            "endpoints.folder = { type = 'file', directory = '.' }\nprocessors.main.routes = [{ endpoint = 'target' }]",
        );
        scenario.configure(keys);
        let errors = run(&mut scenario.command(&["check"]), b"").exits(2).stderr;
        assert!(errors.contains(hint), "{keys}: {errors}");
    }
}
