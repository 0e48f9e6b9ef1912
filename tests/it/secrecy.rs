//! A configured secret shows in no log, error or answer, whoever repeats it.

use base64::{Engine as _, engine::general_purpose::STANDARD};

use crate::support::*;

const TOKEN: &str = "token-7f3a9c1e";
const QUERY_KEY: &str = "query-5b2d8e4f";
const URL_PASSWORD: &str = "userinfo-9e1c3a7b";
const WRONG_PASSWORD: &str = "wrong-4d6f2b8a";

#[test]
fn secrets_show_nowhere_even_at_trace_level_and_when_the_target_echoes_them() {
    let scenario = Scenario::new();
    let (password, sasl) = (scenario.services.variable("PASSWORD"), scenario.services.variable("KAFKA_SASL"));
    let (away, echo) = (Target::start(), scenario.target.listener.address);
    away.listener.close();
    scenario.set_env("RUST_LOG", "trace");
    scenario.set_env("TOKEN", TOKEN);
    // Its URL holds the same password as Kafka's.
    scenario.use_postgres();
    for (provider, password) in [("kafka", password), ("locked", WRONG_PASSWORD)] {
        scenario.configure(&format!(
            "[providers.{provider}]\nbootstrap_servers = '{sasl}'\nsecurity_protocol = 'SASL_PLAINTEXT'
             sasl_mechanism = 'PLAIN'\nusername = 'siding'\npassword = '{password}'"
        ));
    }
    for (endpoint, address) in [("target", echo), ("away", away.listener.address)] {
        scenario.configure(&format!(
            "[endpoints.{endpoint}]\ntype = 'http'\nurl = 'http://me:{URL_PASSWORD}@{address}/in?apikey={QUERY_KEY}'
             headers.X-Token = 'Bearer ${{TOKEN}}'"
        ));
    }
    scenario.queue("echoed", 1, "mode = 'continuous'\nprovider = 'kafka'\nmax_try_count = 1").send(numbered(1, 1));
    let unsent = scenario.queue("unsent", 1, "mode = 'continuous'\nprovider = 'kafka'\nendpoint = 'away'");
    unsent.excuse(&unsent.send(numbered(1, 1)));
    scenario.queue("locked", 1, "mode = 'continuous'\nprovider = 'locked'");
    scenario.target.answer(|request| {
        let token = request.header("x-token").unwrap().trim_start_matches("Bearer ");
        Reply::status(400).body(format!("you sent {token} to {} with {:?}", request.path, request.headers))
    });

    let siding = scenario.start();
    let held = siding.await_parked("status=hold", 1).remove(0);
    assert!(text(&held["error"]).contains("you sent"), "{held}");
    siding.await_state("unsent", 0, "endpoint_down");
    siding.await_api("/queues/locked", |queue| !queue["error"].is_null());

    let basic = STANDARD.encode(format!("me:{URL_PASSWORD}"));
    let received = format!("{:?}", scenario.target.requests());
    assert!([TOKEN, QUERY_KEY, &basic].iter().all(|secret| received.contains(secret)), "{received}");
    let paths = ["/queues", "/endpoints", "/alerts", "/error-groups", "/parked", &format!("/parked/{}", id(&held))];
    let mut shown = paths.map(|path| siding.get(path).to_string()).to_vec();
    shown.push(siding.request("GET", "/metrics", &[], "").is(200).text());
    shown.push(format!("{:?}", siding.cli(&["status"])));
    shown.push(format!("{:?}", run(&mut scenario.command(&["check", "--connect"]), b"").exits(1)));
    scenario.verify();
    siding.stop();
    shown.push(siding.log());
    for secret in [TOKEN, QUERY_KEY, URL_PASSWORD, &basic, WRONG_PASSWORD, password] {
        let leak = shown.iter().flat_map(|text| text.lines()).find(|line| line.contains(secret));
        assert_eq!(leak, None, "it shows {secret}");
    }
}
