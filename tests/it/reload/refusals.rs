//! A configuration that cannot be used changes nothing, and is not forgotten.

use super::*;

const REFUSED: &str = "configuration_refused";

fn line_of(text: &str, start: &str) -> String {
    format!("queues.toml:{}", 1 + text.lines().position(|line| line.starts_with(start)).unwrap())
}

#[test]
fn a_mistake_is_reported_with_its_line_and_keeps_an_alert_open_while_the_former_configuration_works() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, CONTINUOUS);
    let siding = scenario.start();
    delivery(&scenario, &orders);
    scenario.configure("endpoints.target.headers.x-new = 'yes'");
    for (mistake, key, cause) in [
        ("queues.orders.concurency = 5", "queues.orders.concurency", "concurrency"),
        ("providers.kafka.properties.nonsense = '1'", "providers.kafka.properties.nonsense", "librdkafka has no"),
    ] {
        scenario.configure(mistake);
        let line = line_of(&save(&scenario), key.rsplit('.').next().unwrap());
        for arguments in [&["reload", "--dry-run"][..], &["reload"]] {
            let errors = siding.cli(arguments).exits(2).stderr;
            assert!(errors.contains(&line) && errors.contains(cause), "{errors}");
        }
        assert!(run(&mut scenario.command(&["check"]), b"").exits(2).stderr.contains(&line));
        eventually("the alert has it", || {
            siding.alerts(REFUSED).iter().any(|alert| text(&alert["message"]).contains(cause))
        });
        scenario.unset(key);
    }
    let alert = siding.alerts(REFUSED).remove(0);
    assert_eq!([&alert["subject"], &alert["remedy"]["action"]], ["node-1", "reload"]);
    assert!(
        text(&alert["message"]).ends_with("siding reload") && !text(&alert["explanation"]).contains("siding reload")
    );
    assert_eq!((delivery(&scenario, &orders).header("x-new"), takings(&siding, "orders")), (None, 1));
    assert_eq!(column(&siding.list("/audit", ""), "action"), ["refused reload"; 2]);

    reload(&scenario, &siding);
    siding.await_cleared(REFUSED);
    assert_eq!(delivery(&scenario, &orders).header("x-new"), Some("yes"));
}

#[test]
fn what_parked_messages_forbid_is_refused_alike_by_a_reload_by_check_and_by_a_start() {
    let scenario = Scenario::new();
    let [orders, _] = ["orders", "other"].map(|name| scenario.queue(name, 1, CONTINUOUS));
    scenario.target.reject("bad");
    orders.send([Record::keyed("a", "bad")]);
    let siding = scenario.start();
    let held = id(&siding.await_parked("status=hold", 1)[0]);
    let refused = |cause: &str| {
        save(&scenario);
        let errors = siding.cli(&["reload"]).exits(2).stderr;
        let checked = run(&mut scenario.command(&["check", "--connect"]), b"").exits(1).stdout;
        assert!(
            [&errors, &checked].iter().all(|told| told.contains(cause) && told.contains("queues.toml")),
            "{errors}{checked}"
        );
    };
    scenario.configure("queues.orders.topic = 'another'");
    refused("has another topic");
    scenario.configure(&format!("queues.orders = {{ topic = '{}', order_by = 'none' }}", orders.topic.name));
    refused("orders them another way");
    scenario.unset("queues.orders");
    refused("is no longer in the configuration");
    assert!(siding.await_alert(REFUSED).contains("--queue orders"));
    delivery(&scenario, &orders);
    assert_eq!(takings(&siding, "orders"), 1);

    siding.cli(&["parked", "delete", &held]).succeeds();
    scenario.verify();
    assert_eq!(reload(&scenario, &siding)["removed"], json!(["queues.orders"]));
    siding.await_cleared(REFUSED);
    siding.cli(&["parked", "list", "--status", "deleted"]).succeeds();
}

#[test]
fn a_message_that_is_parked_while_its_queue_stops_brings_the_former_queue_back() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, CONTINUOUS);
    scenario
        .target
        .answer(|request| if request.text() == "bad" { Reply::status(422).after(seconds(5)) } else { Reply::ok() });
    let siding = scenario.start();
    orders.send([Record::keyed("a", "bad")]);
    eventually("the try is under way", || !scenario.target.requests().is_empty());
    scenario.configure("queues.orders.order_by = 'none'\nendpoints.target.headers.x-new = 'yes'");
    save(&scenario);
    assert!(siding.post("/reload", json!({})).is(409).text().contains("has 1 parked message but"));
    assert_eq!((delivery(&scenario, &orders).header("x-new"), takings(&siding, "orders")), (None, 2));
    assert_eq!(scenario.target.tries_of("bad").len(), 1);
}

#[test]
fn while_the_database_is_away_a_token_can_change_and_a_new_queue_is_refused() {
    let scenario = Scenario::new();
    let (proxy, url) = proxied(&scenario.use_postgres());
    scenario.configure(&format!(
        "service.database = '{url}'\nauth.tokens.ops = {{ token = 'the-first-token-0123', role = 'operator' }}"
    ));
    let orders = scenario.queue("orders", 1, CONTINUOUS);
    let siding = scenario.start();
    siding.use_token("the-first-token-0123");
    delivery(&scenario, &orders);
    siding.await_no_lag("orders");
    proxy.cut();
    siding.await_readiness(503);

    scenario.configure("auth.tokens.ops.token = 'the-second-token-0123'");
    assert_eq!(reload(&scenario, &siding)["changed"], json!(["auth.tokens.ops"]));
    siding.use_token("the-second-token-0123");
    let added = scenario.queue("added", 1, CONTINUOUS);
    save(&scenario);
    assert!(siding.post("/reload", json!({})).is(503).text().contains("nothing has changed"));

    proxy.mend();
    siding.await_readiness(200);
    eventually("both are audited", || siding.list("/audit", "").len() == 2);
    siding.await_alert(REFUSED);
    reload(&scenario, &siding);
    delivery(&scenario, &added);
}

#[test]
fn a_wrong_database_password_and_a_change_that_needs_an_absent_database_are_refused_at_once() {
    let scenario = Scenario::new();
    let ((database, url), orders) = (proxied(&scenario.use_postgres()), scenario.queue("orders", 1, CONTINUOUS));
    let refusal = |siding: &Siding, change: &str| {
        scenario.configure(change);
        save(&scenario);
        let refused = siding.post("/reload", json!({}));
        assert_ne!(refused.status, 200);
        refused.text()
    };
    scenario.configure(&format!("service.database = '{url}'"));
    let siding = scenario.start();
    delivery(&scenario, &orders);
    let typo = format!("service.database = '{}'", url.replace(scenario.services.variable("PASSWORD"), "mistyped"));
    assert!(refusal(&siding, &typo).contains("password authentication failed"));

    database.cut();
    eventually("the outage has lasted", || siding.lines_with("delivery pauses") > 0);
    throughout(seconds(2), "the node is not ready", || siding.request("GET", "/readyz", &[], "").status == 503);
    let change =
        format!("service.database = '{url}'\nendpoints.new = {{ type = 'http', url = 'http://127.0.0.1:9/' }}");
    assert!(refusal(&siding, &change).contains("database"));
    database.mend();
    eventually("the outage has ended", || siding.lines_with("works again") > 0);
    reload(&scenario, &siding);
    assert_eq!(takings(&siding, "orders"), 1);
    delivery(&scenario, &orders);
}
