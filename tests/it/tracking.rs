//! What happened to a business record can be looked up, and says each thing once.

use serde_json::{Value, json};

use crate::support::*;

const TRACKED: &str =
    "mode = 'continuous'\nmax_try_count = 2\nretry_backoff = ['10ms']\ntracking.search.json = '$.wonum'";

fn order(wonum: &str, note: &str) -> Record {
    Record::keyed(wonum, json!({"wonum": wonum, "note": note}).to_string())
}

/// The messages with that value, once their events are as given, newest message first.
#[track_caller]
fn await_stories(siding: &Siding, search: &str, stories: &[&str]) -> Vec<Value> {
    within(PATIENCE, &format!("{search} to be {stories:?}"), || {
        let found = siding.list("/tracking", &format!("search={search}"));
        let story = |message: &Value| {
            Vec::from_iter(message["events"].as_array().unwrap().iter().map(|event| text(&event["event"]))).join(" ")
        };
        if found.iter().map(story).eq(stories.iter().copied()) { Ok(found) } else { Err(format!("{found:#?}")) }
    })
}

fn tells_each_story(scenario: Scenario) {
    let orders = scenario.queue("orders", 1, &format!("{TRACKED}\ntracking.store_payload = true"));
    scenario.target.reject("bad");
    orders.send([order("WO-1", "fine"), order("WO-2", "bad"), order("WO-2", "behind"), order("WO-3", "bad")]);
    orders.send([Record::new("no JSON")]);
    let siding = scenario.start();

    let fine = await_stories(&siding, "wo-1", &["received delivered"]).remove(0);
    let key = scenario.target.tries_of(r#"{"wonum":"WO-1","note":"fine"}"#)[0].headers["idempotency-key"].clone();
    assert_eq!(key, text(&fine["id"]));
    assert_eq!(await_stories(&siding, text(&fine["id"]), &["received delivered"]), std::slice::from_ref(&fine));
    assert_eq!(
        siding.cli(&["track", text(&fine["id"]), "--payload"]).succeeds().stdout,
        r#"{"wonum":"WO-1","note":"fine"}"#
    );
    assert!(
        await_stories(&siding, &text(&fine["id"]).replace("-0-0", "-0-4"), &["received delivered"])[0]["search"]
            .is_null()
    );

    // An entry and its events are read one after the other, so a try may end between the two.
    siding.await_parked("status=hold&text=WO-2", 1);
    let stopped = await_stories(&siding, "WO-2", &["received", "received error error"]);
    assert_eq!(column(&stopped, "parked_status"), ["waiting", "hold"]);
    let shown = siding.cli(&["track", "WO-2"]).succeeds().stdout;
    assert!(shown.contains("HTTP 400: it is bad") && shown.contains("siding parked show"), "{shown}");
    let page = siding.get("/tracking?search=WO-2&limit=1");
    let rest = siding.get(&format!("/tracking?search=WO-2&after={}", text(&page["next"])));
    assert_eq!([&page["items"], &rest["items"]], [&json!([stopped[0]]), &json!([stopped[1]])]);
    siding.cli(&["parked", "delete", &stopped[1]["parked_id"].to_string()]).succeeds();
    await_stories(&siding, "WO-2", &["received delivered", "received error error deleted"]);

    let held = await_stories(&siding, "WO-3", &["received error error"])[0]["parked_id"].to_string();
    scenario.target.answer(|_| Reply::ok());
    for action in ["delete", "reopen", "retry"] {
        siding.cli(&["parked", action, &held]).succeeds();
    }
    await_stories(&siding, "WO-3", &["received error error deleted reopened delivered"]);
    await_stories(&siding, "WO", &[]);
    siding.call("GET", "/tracking?search=%20", None, "").is(400);
    siding.call("GET", "/tracking/x/payload", None, "").is(404);
}

#[test]
fn a_record_is_found_by_its_value_or_id_with_all_that_happened_to_it_on_sqlite() {
    tells_each_story(Scenario::new());
}

#[test]
fn a_record_is_found_by_its_value_or_id_with_all_that_happened_to_it_on_postgres() {
    let scenario = Scenario::new();
    scenario.use_postgres();
    tells_each_story(scenario);
}

on_both_databases!(an_edit_is_shown_with_both_payloads_even_after_the_parked_message_is_gone);

fn an_edit_is_shown_with_both_payloads_even_after_the_parked_message_is_gone(scenario: Scenario) {
    scenario.configure("service.keep_resolved = '1s'");
    scenario.target.reject("bad");
    scenario.queue("orders", 1, &format!("{TRACKED}\ntracking.store_payload = true")).send([order("WO-1", "bad")]);
    let siding = scenario.start();
    let held = id(&siding.await_parked("status=hold", 1)[0]);
    run(&mut siding.client(&["parked", "edit", &held, "-", "--retry"]), b"mended").succeeds();
    eventually("it is purged", || siding.call("GET", &format!("/parked/{held}"), None, "").status == 404);

    let found = await_stories(&siding, "WO-1", &["received error error edited delivered"]).remove(0);
    let revisions = column(found["events"].as_array().unwrap(), "revision");
    assert_eq!((&found["revision"], json!(revisions)), (&json!(1), json!([null, null, null, 1, 1])));
    let story = siding.cli(&["track", "WO-1"]).succeeds().stdout;
    assert!(story.contains("delivered  revision 1") && story.contains("--payload --edited"), "{story}");
    let received = siding.cli(&["track", &id(&found), "--payload"]).succeeds();
    assert!(received.stdout.contains("bad") && received.stderr.contains("as it was received"), "{received:?}");
    assert_eq!(siding.cli(&["track", &id(&found), "--payload", "--edited"]).succeeds().stdout, "mended");
}

#[test]
fn a_crash_leaves_each_message_tracked_once() {
    const COUNT: usize = 20_000;
    let scenario = Scenario::new();
    scenario.target.stop_recording();
    let orders = scenario.queue("orders", 2, "mode = 'continuous'\norder_by = 'none'\ntracking.search.header = 'site'");
    orders.send(numbered(COUNT, 100).map(|record| record.header("site", "north")));
    let siding = scenario.start();
    scenario.target.await_accepted(COUNT / 4);
    siding.kill();
    siding.start();
    scenario.target.await_accepted(COUNT);
    siding.await_no_lag("orders");
    let ids = column(&siding.list("/tracking", "search=north"), "id");
    assert_eq!([ids.len(), std::collections::BTreeSet::from_iter(ids.iter().map(text)).len()], [COUNT; 2]);
}

#[test]
fn what_is_closed_is_forgotten_after_keep_and_what_is_open_never() {
    let scenario = Scenario::new();
    scenario.target.reject("bad");
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nmax_try_count = 1\ntracking.keep = '1s'");
    orders.send([Record::keyed("open", "bad")]);
    let siding = scenario.start();
    let open = await_stories(&siding, "open", &["received error"]).remove(0);
    siding.call("GET", &format!("/tracking/{}/payload", text(&open["id"])), None, "").is(404);
    orders.send([Record::keyed("closed", "fine")]);
    siding.await_api("/queues/orders", |queue| queue["partitions"][0]["next_offset"] == 2);
    await_stories(&siding, "closed", &[]);
    await_stories(&siding, "open", &["received error"]);
    siding.cli(&["parked", "delete", &open["parked_id"].to_string()]).succeeds();
    await_stories(&siding, "open", &[]);
}

#[test]
fn stored_payloads_are_saved_early_when_they_fill_the_memory() {
    let scenario = Scenario::new();
    scenario.configure("service.max_buffered = '1MiB'");
    let keys = "mode = 'continuous'\ncheckpoint_interval = '10m'\ntracking.store_payload = true";
    scenario.queue("orders", 1, keys).send((0..20).map(|_| Record::keyed("large", vec![b'x'; 300_000])));
    let siding = scenario.start();
    scenario.target.await_accepted(20);
    assert!(siding.list("/tracking", "search=large").len() >= 16);
}

#[test]
fn a_token_finds_only_its_own_queues_and_an_untracked_queue_says_so() {
    let scenario = Scenario::new();
    scenario.configure("auth.tokens.own = { token = 'own-token', role = 'viewer', queues = ['own', 'plain'] }");
    scenario.configure("auth.tokens.all = { token = 'all-token', role = 'viewer' }");
    for name in ["own", "other"] {
        scenario.queue(name, 1, &format!("{TRACKED}\ntracking.store_payload = true")).send([order("WO-1", name)]);
    }
    scenario.queue("plain", 1, "mode = 'continuous'");
    let siding = scenario.start();
    siding.use_token("all-token");
    await_stories(&siding, "WO-1", &["received delivered"; 2]);
    let other = id(&siding.list("/tracking", "search=WO-1&queue=other")[0]);
    siding.use_token("own-token");
    assert_eq!(await_stories(&siding, "WO-1", &["received delivered"])[0]["queue"], "own");
    await_stories(&siding, &other, &[]);
    siding.call("GET", &format!("/tracking/{other}/payload"), None, "").is(404);
    assert!(siding.cli(&["track", "WO-1", "--queue", "plain"]).exits(1).stderr.contains("not tracked"));
    let nothing = siding.cli(&["track", "WO-2"]).succeeds().stdout;
    assert!(nothing.contains("not tracked: plain\n") && nothing.contains("a seek skipped it"), "{nothing}");
    siding.post("/alerts/test", json!({})).is(403);
}
