//! What someone who is limited to some queues sees is all that concerns those, and nothing else.

use serde_json::json;

use crate::{support::*, triage::ONE_TRY};

/// Words that differ for each offset, so that each message has its own kind of error.
pub fn error_of_its_own(request: &Request) -> String {
    let offset = request.position().unwrap().offset;
    format!(
        "the {} is wrong",
        String::from_iter([offset / 16, offset % 16].map(|digit| char::from(b'g' + digit as u8)))
    )
}

on_both_databases!(pages_are_cut_after_they_are_filtered_and_the_audit_trail_has_their_end_points);

fn pages_are_cut_after_they_are_filtered_and_the_audit_trail_has_their_end_points(scenario: Scenario) {
    scenario.configure("auth.tokens.own = { token = 'own-token', role = 'operator', queues = ['own', 'second'] }");
    scenario.configure("auth.tokens.all = { token = 'all-token', role = 'operator' }");
    for name in ["mine", "theirs"] {
        scenario.configure(&format!("endpoints.{name} = {{ type = 'http', url = '{}' }}", scenario.target.url()));
    }
    scenario.target.answer(|request| Reply::status(422).body(error_of_its_own(request)));
    let [own, _, noisy, _] = [("own", "mine"), ("second", "target"), ("noisy", "target"), ("far", "theirs")]
        .map(|(name, endpoint)| scenario.queue(name, 1, &format!("{ONE_TRY}\nendpoint = '{endpoint}'")));
    own.send(numbered(2, 2));
    let siding = scenario.start();
    siding.use_token("all-token");
    eventually("its two alerts", || siding.list("/alerts", "").len() == 2);
    noisy.send(numbered(60, 60));
    siding.await_parked("status=hold", 62);
    eventually("over fifty newer ones", || siding.list("/alerts", "").len() == 53);
    for endpoint in ["target", "theirs"] {
        siding.cli(&["endpoint", "pause", endpoint]).succeeds();
    }

    siding.use_token("own-token");
    let page = siding.get("/alerts?limit=1");
    let rest = siding.get(&format!("/alerts?limit=1&after={}", text(&page["next"])));
    assert_eq!(
        [&page["items"][0]["queue"], &rest["items"][0]["queue"], &rest["next"]],
        [&json!("own"), &json!("own"), &json!(null)]
    );
    let endpoints = siding.list("/endpoints", "");
    assert_eq!(
        [column(&endpoints, "name"), column(&endpoints, "may_pause")],
        [[json!("mine"), json!("target")], [json!(true), json!(false)]]
    );
    siding.post("/endpoints/target/resume", json!({})).is(403);
    siding.cli(&["endpoint", "pause", "mine"]).succeeds();
    assert_eq!(column(&siding.list("/audit", ""), "target"), ["end point mine", "end point target"]);
    assert_eq!(column(&siding.list("/audit", "queue=own"), "actor"), ["own"]);
    siding.use_token("all-token");
}

on_both_databases!(what_an_operator_sends_is_audited_and_what_a_sender_sends_is_not);

fn what_an_operator_sends_is_audited_and_what_a_sender_sends_is_not(scenario: Scenario) {
    scenario.configure("auth.tokens.system = { token = 'system-token', role = 'sender' }");
    scenario.configure("auth.tokens.person = { token = 'person-token', role = 'operator' }");
    scenario.queue("orders", 1, "mode = 'continuous'\nactive = false");
    let siding = scenario.start();
    let send =
        |route: &str, body: &'static str| siding.call("POST", &format!("/queues/orders/{route}"), None, body).is(201);
    for token in ["system-token", "person-token"] {
        siding.use_token(token);
        send("messages", "one");
        send("messages/lines", "a\nb\nc");
    }
    let entries = siding.list("/audit", "queue=orders");
    let entries =
        Vec::from_iter(entries.iter().map(|it| json!([it["actor"], it["action"], it["target"], it["count"]])));
    let expected =
        [json!(["person", "send", "lines to queue orders", 3]), json!(["person", "send", "offset 4 of orders-0", 1])];
    assert_eq!(entries, expected);

    (0..40).for_each(|_| drop(send("messages", "more")));
    let counts = column(&siding.list("/audit", ""), "count");
    assert_eq!((counts.len(), counts.iter().filter_map(|count| count.as_i64()).sum()), (20, 44));
}
