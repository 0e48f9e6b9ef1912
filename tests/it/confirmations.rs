//! What an operator confirms is what happens, and each message's history says so.

use serde_json::{Value, json};

use crate::{
    support::*,
    triage::{ONE_TRY, refuse_bad, sh},
};

on_both_databases!(
    a_selection_is_acted_on_and_nothing_else,
    a_bulk_action_is_in_each_messages_history_and_names_its_messages_after_they_are_purged,
    a_long_action_can_be_stopped_and_its_record_is_true_after_a_crash,
);

#[track_caller]
pub fn bulk(siding: &Siding, request: Value) -> Value {
    siding.post("/parked/bulk", request).is(200).json()
}

/// The request, as it confirms its own preview, and that preview.
#[track_caller]
pub fn previewed(siding: &Siding, mut request: Value) -> (Value, Value) {
    request["dry_run"] = true.into();
    let preview = bulk(siding, request.clone());
    (request["dry_run"], request["selection"]) = (false.into(), preview["selection"].clone());
    (request, preview)
}

fn a_selection_is_acted_on_and_nothing_else(scenario: Scenario) {
    let orders = scenario.queue("orders", 1, ONE_TRY);
    scenario.target.answer(refuse_bad);
    orders.send([Record::keyed("a", "bad WO-501"), Record::keyed("a", "bad WO-502")]);
    let siding = scenario.start();
    siding.await_parked("status=waiting", 1);
    let first = id(&siding.await_parked("status=hold", 1)[0]);

    let (delete, preview) = previewed(&siding, json!({ "action": "delete", "filter": { "queue": "orders" } }));
    assert_eq!((&preview["count"], id(&preview["preview"]["sample"][0]["message"])), (&json!(1), first.clone()));
    siding.post(&format!("/parked/{first}/delete"), json!({})).is(200);
    let second = id(&siding.await_parked("status=hold&text=WO-502", 1)[0]);
    let other = json!({ "action": "delete", "filter": { "status": "hold" }, "selection": preview["selection"] });
    assert!(siding.post("/parked/bulk", other).is(400).text().contains("another request"));
    let deleted = bulk(&siding, delete.clone());
    assert_eq!(json!([deleted["count"], deleted["skipped"], deleted["left"]["changed"]]), json!([0, 1, 1]));
    assert!(siding.post("/parked/bulk", delete).is(409).text().contains("already confirmed"));
    siding.post("/parked/bulk", json!({ "action": "delete", "selection": "unknown" })).is(409);

    // Someone else's revision is not sent under a retry that was agreed before it.
    let (retry, _) = previewed(&siding, json!({ "action": "retry", "filter": { "queue": "orders" } }));
    siding.call("PUT", &format!("/parked/{second}/payload"), None, "theirs").is(200);
    assert_eq!(bulk(&siding, retry)["count"], 0);
    siding.post(&format!("/parked/{second}/retry"), json!({ "revision": 0 })).is(412);
    let named = json!({ "action": "retry", "messages": [{ "id": second.parse::<i64>().unwrap(), "revision": 0 }] });
    assert_eq!(bulk(&siding, named)["skipped"], 1);
    assert_eq!(siding.get(&format!("/parked/{second}"))["status"], "hold");
    siding.post(&format!("/parked/{second}/retry"), json!({ "revision": 1 })).is(200);
    scenario.target.await_accepted(1);
    assert_eq!(scenario.target.accepted(), ["theirs"]);
}

#[test]
fn a_delete_says_that_it_takes_waiting_messages_and_sends_none_of_them_meanwhile() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, ONE_TRY);
    scenario.target.answer(refuse_bad);
    orders.send((0..3000).map(|n| Record::keyed(format!("{}", n % 1500), if n < 1500 { "bad" } else { "well" })));
    let siding = scenario.start();
    siding.await_parked("status=waiting", 1500);
    siding.await_parked("status=hold", 1500);
    let asked = sh(&siding, "parked delete --status all").exits(2).stderr;
    assert!(asked.contains("delete 3,000 messages") && asked.contains("1,500 of them have not failed"), "{asked}");
    assert_eq!(sh(&siding, "parked delete --status all --yes --json").json()["count"], 3000);
    orders.send([Record::keyed("0", "later")]);
    scenario.target.await_accepted(1);
    assert_eq!(scenario.target.accepted(), ["later"]);
}

#[test]
fn the_command_that_groups_suggests_takes_the_messages_that_it_counted() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, ONE_TRY);
    scenario.target.answer(|_| Reply::status(400).body("no"));
    orders.send((0..10).map(|n| Record::new(if n < 7 { "-it's $HOME" } else { "other" })));
    let siding = scenario.start();
    siding.await_parked("status=hold", 10);
    let told = siding.cli(&["parked", "groups", "--text=-it's $HOME", "--edited=false"]).succeeds().stderr;
    let suggested = told.lines().find_map(|line| line.split_once("siding parked retry")).unwrap().1;
    let line =
        format!("{} --url {} parked retry {suggested} --dry-run --json", env!("CARGO_BIN_EXE_siding"), siding.url());
    assert_eq!(run(std::process::Command::new("sh").args(["-c", &line]), b"").json()["count"], 7);
}

fn a_bulk_action_is_in_each_messages_history_and_names_its_messages_after_they_are_purged(scenario: Scenario) {
    let orders = scenario.queue("orders", 2, ONE_TRY);
    scenario.target.answer(refuse_bad);
    let positions = orders.send((0..8).map(|n| Record::new(format!("bad {n}"))));
    let siding = scenario.start();
    let mut ids = column(&siding.await_parked("status=hold", 8), "id");
    ids.sort_by_key(Value::as_i64);
    let action = bulk(&siding, json!({ "action": "delete", "filter": { "queue": "orders" }, "note": "test data" }));
    let action = &action["action_id"];
    for id in &ids {
        let entry = &siding.get(&format!("/parked/{id}"))["audit"][0];
        assert_eq!(json!([entry["action"], entry["action_id"], entry["note"]]), json!(["delete", action, "test data"]));
    }
    let entry = &siding.list("/audit", "")[0];
    assert_eq!(json!([entry["parked_ids"], entry["progress"]["state"]]), json!([ids[..5], "done"]));
    assert_eq!(siding.list("/parked", &format!("status=all&action_id={action}")).len(), 8);

    orders.excuse(&positions);
    scenario.configure("service.keep_resolved = '1s'");
    siding.stop();
    let siding = scenario.start();
    siding.await_parked("status=all", 0);
    let shown = sh(&siding, &format!("parked action {action} --json")).json();
    assert_eq!(column(shown["messages"]["items"].as_array().unwrap(), "id"), ids);
}

fn a_long_action_can_be_stopped_and_its_record_is_true_after_a_crash(scenario: Scenario) {
    const COUNT: i64 = 12_000;
    let orders = scenario.queue("orders", 1, ONE_TRY);
    scenario.target.stop_recording();
    scenario.target.answer(|_| Reply::status(400).body("no"));
    orders.send((0..COUNT).map(|n| Record::new(format!(r#"{{"n":{n},"a":"old","b":"old"}}"#))));
    let siding = scenario.start();
    siding.await_api("/queues/orders", |queue| queue["parked"]["hold"] == COUNT);
    let ends: [(_, _, &dyn Fn(i64)); 2] = [
        ("a", "stopped", &|action| drop(sh(&siding, &format!("parked action {action} --stop")).succeeds())),
        ("b", "interrupted", &|_| {
            siding.kill();
            siding.start();
        }),
    ];
    for (action, (field, state, end)) in (1..).zip(ends) {
        let mut edit =
            siding.client(&["parked", "edit", "--queue", "orders", "--yes", "--set", &format!("$.{field}=new")]);
        let edit = std::thread::spawn(move || run(&mut edit, b""));
        let path = format!("/actions/{action}");
        eventually("the first chunk", || {
            let record = siding.call("GET", &path, None, "");
            record.status == 200 && record.json()["count"] != 0
        });
        end(action);
        edit.join().unwrap().exits(1);
        let record = siding.await_api(&path, |record| record["state"] == state);
        let changed = siding.list("/parked", &format!("text=%22{field}%22:%22new%22")).len() as i64;
        assert_eq!(json!([record["count"], record["total"]]), json!([changed, COUNT]));
        assert!((1..COUNT).contains(&changed), "{changed}");
        assert_eq!(siding.list(&format!("{path}/messages"), "").len() as i64, changed);
        assert!(sh(&siding, "audit").stdout.contains(&format!("{state}: ")));
    }
}
