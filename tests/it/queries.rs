//! Filters, paging, groups, bulk actions and the purge give the same answers on both databases.

use serde_json::{Value, json};

use crate::{support::*, triage::*};

fn offsets(messages: &[Value]) -> Vec<i64> {
    let mut offsets: Vec<_> = messages.iter().map(|message| message["offset"].as_i64().unwrap()).collect();
    offsets.sort_unstable();
    offsets
}

fn queries_find_exactly_what_they_name(scenario: &Scenario) {
    let (orders, other) = (scenario.queue("orders", 1, ONE_TRY), scenario.queue("other", 2, ONE_TRY));
    scenario.target.answer(|request| match request.header("siding-queue") {
        Some("orders") => Reply::status(422).body("Unknown Site"),
        _ => Reply::status(400).body("closed period"),
    });
    orders.send([
        Record::keyed("a", "Pump 100%_done").header("system", "SAP").header("interface", "MXPO"),
        Record::keyed("a", "behind it"),
        Record::keyed("", "café\\n"),
        Record::keyed(b"\xff\0".to_vec(), b"\0\xfe Binary".to_vec()),
        Record::default(),
        Record::new("x".repeat(200_000) + "'; needle"),
    ]);
    other.send((0..7).map(|n| Record::new("entry").partition(n % 2)));
    let siding = scenario.start();
    siding.await_parked("status=hold", 12);
    let all = siding.await_parked("queue=orders", 6);

    let (site, parked_at) = (all[0]["error_group"].as_str().unwrap(), all[0]["parked_at"].as_str().unwrap());
    let failed = &[0, 2, 3, 4, 5][..];
    for (query, expected) in [
        ("status=waiting", &[1][..]),
        ("status=retry,hold", failed),
        ("status=deleted", &[]),
        ("partition=1", &[]),
        ("key=a", &[0, 1]),
        ("key=", &[2]),
        ("system=SAP&interface=MXPO&endpoint=target", &[0]),
        ("system=%00", &[]),
        ("endpoint=none", &[]),
        (&format!("error_group={site}"), failed),
        ("text=unknown+SITE", failed),
        ("text=pump", &[0]),
        ("text=%25", &[0]),
        ("text=_", &[0]),
        ("text=CAF%C3%A9%5C", &[2]),
        ("text=251", &[]),
        ("text=Binary", &[3]),
        ("text=binary+", &[3]),
        ("text=%27%3B+NEEDLE", &[5]),
        (&format!("key=a&since={parked_at}"), &[0, 1]),
        (&format!("key=a&until={parked_at}"), &[]),
    ] {
        assert_eq!(offsets(&siding.list("/parked", &format!("queue=orders&{query}"))), expected, "{query}");
    }
    assert_eq!([&all[2]["key"], &all[3]["key_base64"], &all[4]["key"]], [&json!(""), &json!("/wA="), &Value::Null]);
    let exported = siding.list("/parked/export", "queue=orders&text=Binary");
    assert_eq!(exported[0]["payload_base64"], "AP4gQmluYXJ5");
    let tombstone = siding.call("GET", &format!("/parked/{}/payload", id(&all[4])), None, "").is(200);
    assert_eq!(tombstone.headers["siding-tombstone"], "true");

    for list in ["/parked", "/error-groups"] {
        let (mut paged, mut after) = (Vec::new(), String::new());
        loop {
            let page = siding.get(&format!("{list}?limit=1{after}"));
            paged.push(page["items"][0].clone());
            let Some(next) = page["next"].as_str() else { break };
            after = format!("&after={next}");
        }
        assert_eq!(paged, siding.list(list, ""));
    }
    let groups =
        |query| Vec::from_iter(siding.list("/error-groups", query).iter().map(|it| json!([it["count"], it["queues"]])));
    assert_eq!(groups(""), [json!([7, ["other"]]), json!([5, ["orders"]])]);
    assert_eq!(groups("text=pump"), [json!([1, ["orders"]])]);

    // A search reads the present revision.
    let first = format!("/parked/{}", id(&all[0]));
    siding.call("PUT", &format!("{first}/payload?note=why"), None, "Valve").is(200);
    assert_eq!(["text=pump", "text=valve"].map(|query| siding.list("/parked", query).len()), [0, 1]);
    let detail = siding.get(&first);
    assert_eq!([&detail["revisions"][1]["size"], &detail["audit"][0]["note"]], [&json!(5), &json!("why")]);
    assert_eq!(detail["headers"][0], json!({ "name": "system", "value": "SAP" }));

    let bulk = |body| siding.post("/parked/bulk", body).is(200).json()["count"].take();
    assert_eq!(bulk(json!({ "action": "delete", "filter": { "text": "closed" }, "dry_run": true })), 7);
    assert_eq!(bulk(json!({ "action": "delete", "filter": { "text": "closed" }, "limit": 3 })), 3);
    assert_eq!(siding.list("/parked", "queue=other").len(), 4);
    assert_eq!(siding.list("/audit", "queue=other")[0]["count"], 3);
    let ids: Vec<_> = siding.list("/parked", "status=all").iter().map(|message| message["id"].clone()).collect();
    let outcomes = siding.post("/parked/outcomes", json!({ "ids": ids })).is(200).json();
    assert_eq!(outcomes, json!({ "delivered": 0, "failed": 9, "behind": 1, "deleted": 3, "pending": [] }));
    scenario.verify();

    siding.stop();
    scenario.configure("service.keep_resolved = '0s'\nqueues.other.schedule = '1s'");
    siding.start();
    siding.await_parked("status=deleted", 0);
    assert_eq!(siding.list("/parked", "status=all").len(), 10);
    eventually("each instance has a run", || {
        let runs = siding.list("/queues/other/runs", "");
        ["other-0", "other-1", "other-retry"].iter().all(|name| runs.iter().any(|run| run["instance"] == *name))
    });
}

#[test]
fn queries_find_exactly_what_they_name_on_sqlite() {
    queries_find_exactly_what_they_name(&Scenario::new());
}

#[test]
fn queries_find_exactly_what_they_name_on_postgres() {
    let scenario = Scenario::new();
    scenario.use_postgres();
    queries_find_exactly_what_they_name(&scenario);
}

#[test]
fn messages_of_a_removed_queue_can_be_read_but_not_reopened() {
    let scenario = Scenario::new();
    let (old, _) = (scenario.queue("old", 1, ONE_TRY), scenario.queue("new", 1, ONE_TRY));
    scenario.target.answer(refuse_bad);
    old.send([Record::new("bad")]);
    let siding = scenario.start();
    let id = id(&siding.await_parked("status=hold", 1)[0]);
    sh(&siding, &format!("parked delete {id}")).succeeds();
    scenario.verify();
    scenario.unset("queues.old");
    siding.restart();
    siding.await_parked("queue=old&status=deleted", 1);
    for line in [&format!("parked reopen {id}"), "parked reopen --queue old --yes"] {
        assert!(sh(&siding, line).exits(1).stderr.contains("put [queues.old] or [sources.old] back"));
    }
    assert_eq!(sh(&siding, "parked reopen --status deleted --yes --json").json()["count"], 0);
}
