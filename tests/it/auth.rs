//! Tokens, roles and queue limits, on every route that the OpenAPI document lists.

use serde_json::json;

use crate::{support::*, triage::*};

const TOKENS: [(&str, &str, &str); 5] = [
    ("operator", "operator", ""),
    ("viewer", "viewer", ""),
    ("sender", "sender", ""),
    ("own", "operator", ", queues = ['orders']"),
    ("stranger", "operator", ", queues = ['other']"),
];

fn token(name: &str) -> String {
    format!("{name}-0123456789abcdef")
}

/// Message 1 of `orders`, and message 2 of `other`, are on hold.
fn start(scenario: &Scenario) -> std::sync::Arc<Siding> {
    let queues =
        ["orders", "other"].map(|name| scenario.queue(name, 1, &format!("{ONE_TRY}\ntracking.store_payload = true")));
    for (name, role, limit) in TOKENS {
        scenario.configure(&format!("auth.tokens.{name} = {{ token = '{}', role = '{role}'{limit} }}", token(name)));
    }
    scenario.unchecked();
    scenario.target.answer(refuse_bad);
    let siding = scenario.start();
    siding.use_token(&token("operator"));
    for (queue, count) in queues.iter().zip(1..) {
        queue.send([Record::keyed(queue.name.to_string(), format!("bad {}", queue.name))]);
        siding.await_parked("status=hold", count);
    }
    siding
}

#[test]
fn every_route_admits_only_the_roles_and_queues_that_it_should() {
    let scenario = Scenario::new();
    scenario.configure(
        "sources.target = { type = 'directory', directory = '.', pattern = '*.none', queue = 'other' }
         sources.meaweb = { type = 'esqueue', routes = [{ queue = 'orders' }] }",
    );
    let siding = start(&scenario);
    siding
        .post("/parked/bulk", serde_json::json!({"action": "note", "filter": {"queue": "orders"}, "note": "the first"}))
        .is(200);
    let tracked = siding.get("/tracking?search=orders")["items"][0]["id"].as_str().unwrap().to_owned();
    let call = |method: &str, path: &str, token: Option<&str>, body: &'static str| {
        let bearer = token.map(|token| format!("Bearer {token}"));
        siding.request(method, path, &Vec::from_iter(bearer.as_deref().map(|bearer| ("authorization", bearer))), body)
    };
    let document = call("GET", "/api/openapi.json", Some(&token("viewer")), "").is(200).json();
    let mut walked = 0;
    for (route, operations) in document["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let id = if route.contains("/tracking") { &tracked } else { "1" };
            let path = route.replace("{queue}", "orders").replace("{id}", id).replace("{name}", "target");
            let path = path.replace("{system}/{service}", "SAP/MXPO");
            let path = if route.ends_with("/tracking") { path + "?search=orders" } else { path };
            let path = if route.ends_with("/fields.csv") { path + "?fields=$.a" } else { path };
            let body = match route.rsplit('/').next().unwrap() {
                "seek" => r#"{"to": "latest", "dry_run": true}"#,
                "bulk" => r#"{"action": "retry", "filter": {"queue": "orders"}, "dry_run": true}"#,
                "erase" => r#"{"text": "nobody", "dry_run": true}"#,
                "reconcile" => "1003",
                "outcomes" => r#"{"ids": [1]}"#,
                "import" => "id,revision,$.a\n99,0,b",
                "pause" | "resume" if route.starts_with("/api/v1/endpoints") && !route.contains('{') => {
                    r#"{"pattern": "t*"}"#
                }
                "{service}" => "<PO/>",
                _ => "",
            };
            let is_open = ["/healthz", "/readyz"].contains(&&**route);
            let reads = method == "GET" || route.ends_with("/outcomes") || route.ends_with("/reconcile");
            let sends = method == "POST" && (route.contains("/messages") || route.contains("/esqueue"));
            let concerns_all = ["/metrics", "/api/v1/alerts/test", "/api/v1/nodes", "/api/v1/reload", "/api/v1/erase"]
                .contains(&&**route)
                || route.contains("{name}")
                || route.contains("/endpoints/");
            let concerns_orders = ["{queue}", "{id}", "{system}", "/bulk"].iter().any(|part| route.contains(part));
            for presented in [None, Some(""), Some("operator-0123456789abcde"), Some("operator-0123456789abcdeff")] {
                let expected = if is_open { 200 } else { 401 };
                assert_eq!(
                    call(&method, &path, presented, body).status,
                    expected,
                    "{method} {route} with {presented:?}"
                );
            }
            for (name, allowed) in [
                ("viewer", reads),
                ("sender", sends),
                ("stranger", !concerns_orders && !concerns_all),
                ("own", !concerns_all),
                ("operator", true),
            ] {
                let response = call(&method, &path, Some(&token(name)), body);
                // A message id names its queue, so another queue's is unknown rather than forbidden.
                let refusal = if name == "stranger" && route.contains("/tracking") { 404 } else { 403 };
                let expected: &[u16] = if allowed || is_open { &[200, 201, 409] } else { &[refusal] };
                assert!(expected.contains(&response.status), "{method} {route} as {name}: {response:?}");
            }
            walked += 1;
        }
    }
    assert!(walked >= 40, "{walked}");
    call("GET", "/no/such/route", None, "").is(401);
    assert!(!siding.log().contains("0123456789abcdef"));
}

#[test]
fn a_token_limited_to_a_queue_neither_sees_nor_touches_another() {
    let scenario = Scenario::new();
    let siding = start(&scenario);
    sh(&siding, "queue run orders").succeeds();
    siding.await_api("/alerts", |alerts| alerts["items"].as_array().unwrap().len() == 2);
    siding.use_token(&token("stranger"));
    sh(&siding, "queue run other --note mine").succeeds();
    for list in ["/queues", "/endpoints", "/parked", "/parked/export", "/error-groups", "/alerts", "/audit"] {
        let seen = siding.get(list).to_string();
        assert!(seen.contains("other") && !seen.contains("orders"), "{list}: {seen}");
    }
    for list in ["/parked", "/error-groups", "/audit"] {
        siding.call("GET", &format!("{list}?queue=orders"), None, "").is(403);
    }
    assert_eq!(siding.post("/parked/outcomes", json!({ "ids": [1, 2] })).json()["failed"], 1);
    assert_eq!(sh(&siding, "parked delete --status hold --yes --json").json()["count"], 1);
    assert_eq!(siding.get("/audit")["items"][0]["actor"], "stranger");
    assert!(sh(&siding, "queue pause orders").exits(1).stderr.contains("limited to other"));
    siding.use_token("wrong");
    assert!(sh(&siding, "status").exits(1).stderr.contains("SIDING_TOKEN"));
    siding.use_token(&token("viewer"));
    assert_eq!(siding.get("/parked/1")["status"], "hold");
}

#[test]
fn without_auth_a_foreign_host_or_origin_is_refused() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, ONE_TRY);
    let siding = scenario.start();
    let pause = |headers: &[(&str, &str)]| siding.request("POST", "/api/v1/queues/orders/pause", headers, "");
    for header in [
        ("host", "example.com"),
        ("origin", "https://example.com"),
        ("origin", "null"),
        ("origin", "http://localhost:1"),
    ] {
        pause(&[header]).is(403);
    }
    assert!(siding.list("/audit", "").is_empty());
    pause(&[("origin", &siding.url())]).is(200);
    run(siding.client(&["queue", "resume", "orders"]).env("USER", "night-shift"), b"").succeeds();
    assert_eq!(
        Vec::from_iter(siding.list("/audit", "").iter().map(|entry| &entry["actor"])),
        ["local:night-shift", "local"]
    );
}
