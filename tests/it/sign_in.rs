//! Signing in to the console, and TLS on the listener. What a person sees is tested in tests/browser.

use crate::{support::*, triage::ONE_TRY};

const PASSWORD: &str = "a long password";

fn add_user(scenario: &Scenario, password: &str) {
    let hash = run(binary().arg("hash-password"), password.as_bytes()).succeeds().stdout;
    scenario.configure(&format!("auth.users.ops = {{ password_hash = '{}', role = 'operator' }}", hash.trim()));
}

fn attempt(siding: &Siding, name: &str, password: &str) -> Response {
    siding.request("POST", "/sign-in", &[("origin", &siding.url())], format!("name={name}&password={password}"))
}

fn sign_in(siding: &Siding) -> String {
    let response = attempt(siding, "OPS", PASSWORD).is(303);
    let (cookie, attributes) = response.headers["set-cookie"].to_str().unwrap().split_once(';').unwrap();
    assert!(attributes.contains("HttpOnly") && attributes.contains("SameSite=Lax"));
    cookie.into()
}

/// Two nodes on one database.
fn cluster(scenario: &Scenario) -> [std::sync::Arc<Siding>; 2] {
    scenario.use_postgres();
    scenario.queue("orders", 2, ONE_TRY);
    add_user(scenario, PASSWORD);
    [scenario.start(), scenario.start()]
}

#[test]
fn a_sign_in_holds_on_every_node_until_it_is_ended_or_the_password_changes() {
    let scenario = Scenario::new();
    let [first, second] = cluster(&scenario);
    let read = |cookie: &str| second.request("GET", "/api/v1/queues", &[("cookie", cookie)], "").status;
    let (ended, kept) = (sign_in(&first), sign_in(&first));
    assert_eq!([read(&ended), read(&format!("{ended}0"))], [200, 401]);
    first.request("POST", "/sign-out", &[("cookie", &ended), ("origin", &first.url())], "").is(303);
    second.restart();
    assert_eq!([read(&ended), read(&kept)], [401, 200]);
    add_user(&scenario, "another password");
    second.restart();
    assert_eq!(read(&kept), 401);
    assert!(!first.log().contains(PASSWORD));
}

#[test]
fn attempts_are_counted_over_all_nodes_and_alike_for_a_name_that_does_not_exist() {
    let scenario = Scenario::new();
    let nodes = cluster(&scenario);
    for name in ["ops", "nobody"] {
        for count in 0..10 {
            attempt(&nodes[count % 2], name, if name == "ops" { "wrong" } else { PASSWORD }).is(403);
        }
        assert!(attempt(&nodes[0], name, PASSWORD).is(429).headers.contains_key("retry-after"));
    }
}

#[test]
fn a_cookie_changes_nothing_for_a_request_from_another_site() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, ONE_TRY);
    add_user(&scenario, PASSWORD);
    let siding = scenario.start();
    let cookie = sign_in(&siding);
    let post = |path, sign| siding.request("POST", path, &[("cookie", &cookie), sign], "");
    for path in ["/api/v1/queues/orders/pause", "/sign-out", "/sign-in"] {
        for sign in [("origin", "https://example.com"), ("sec-fetch-site", "same-site"), ("accept", "*/*")] {
            assert!(!post(path, sign).is(403).text().contains("is wrong"));
        }
    }
    post("/api/v1/queues/orders/pause", ("sec-fetch-site", "same-origin")).is(200);
    let page = siding.request("GET", "/", &[("cookie", &cookie)], "").is(200);
    assert!(page.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
}

#[test]
fn every_node_shows_the_same_sum_of_all_nodes_tries() {
    let scenario = Scenario::new();
    scenario.use_postgres();
    let queue = scenario.queue("orders", 2, ONE_TRY);
    let nodes = scenario.start_cluster(2, "orders");
    queue.send(numbered(20, 10).map(|record| record.partition(0)));
    queue.send(numbered(30, 10).map(|record| record.partition(1)));
    scenario.target.await_accepted(50);
    let series = r#"siding_tries_total{queue="orders",endpoint="target",outcome="delivered"}"#;
    let own = |node: &std::sync::Arc<Siding>| node.metric(series).unwrap_or_default();
    eventually("each node has made some of the tries", || {
        matches!([own(&nodes[0]), own(&nodes[1])], [20.0, 30.0] | [30.0, 20.0])
    });
    for node in nodes.iter() {
        node.await_api("/rates", |rates| {
            let minutes = rates["items"][0]["minutes"].as_array().unwrap();
            minutes.iter().filter_map(|minute| minute["delivered"].as_u64()).sum::<u64>() == 50
        });
    }
}

#[test]
fn with_tls_the_listener_speaks_only_https() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, ONE_TRY);
    let file = |name| scenario.services.tls_file(name);
    scenario.configure(&format!("service.tls = {{ cert = '{}', key = '{}' }}", file("server.pem"), file("server.key")));
    let siding = scenario.start();
    assert!(siding.url().starts_with("https://"));
    let status = |url: String| run(siding.client(&["status", "--url", &url]).env("SSL_CERT_FILE", file("ca.pem")), b"");
    assert!(status(siding.url()).succeeds().stdout.contains("orders"));
    status(siding.url().replace("https", "http")).exits(1);
}

#[test]
fn a_short_password_is_not_hashed_and_a_password_is_not_taken_for_a_hash() {
    assert!(run(binary().arg("hash-password"), b"short\n").exits(2).stderr.contains("at least 8"));
    let scenario = Scenario::new();
    scenario.queue_without_topic("orders", ONE_TRY);
    scenario.configure(&format!("auth.users.ops = {{ password_hash = '{PASSWORD}', role = 'operator' }}"));
    let errors = run(&mut scenario.command(&["check"]), b"").exits(2).stderr;
    assert!(errors.contains("siding hash-password") && !errors.contains(PASSWORD), "{errors}");
}
