//! Several messages in one request or transaction.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    held_errors, queue_to,
    sql::{APPEND, Db, LOG},
    tombstone,
};
use crate::support::*;

fn array(request: &Request) -> Vec<Value> {
    serde_json::from_slice(&request.body).unwrap()
}

/// The accepted requests, once they hold `count` items between them.
#[track_caller]
fn await_items(target: &Target, count: usize, items: fn(&Request) -> Vec<Value>) -> Vec<(Request, Vec<Value>)> {
    within(PATIENCE, &format!("{count} items"), || {
        let accepted = target.requests().into_iter().filter(|request| request.accepted);
        let batches: Vec<_> = accepted.map(|request| (request.clone(), items(&request))).collect();
        let total: usize = batches.iter().map(|(_, items)| items.len()).sum();
        if total == count { Ok(batches) } else { Err(format!("there are {total}")) }
    })
}

#[test]
fn a_batch_holds_one_message_of_each_lane_and_only_those_for_its_url() {
    let scenario = Scenario::new();
    let url = format!("{}/{{{{ json.n % 2 }}}}", scenario.target.url());
    scenario.configure(&format!(
        "endpoints.target = {{ url = '{url}', batch = {{ max_messages = 20, linger = '50ms' }} }}"
    ));
    queue_to(&scenario, "target", 1).topic.produce(None, numbered(600, 75));
    scenario.start();
    let batches = await_items(&scenario.target, 600, array);
    let (mut latest, mut ids) = (BTreeMap::new(), BTreeSet::new());
    for (request, items) in &batches {
        let lanes: BTreeSet<_> = items.iter().map(|item| item["key"].as_str().unwrap()).collect();
        assert!(items.len() <= 20 && lanes.len() == items.len());
        assert!(ids.insert(request.header("idempotency-key").unwrap()));
        for item in items {
            let n = item["payload"]["n"].as_i64().unwrap();
            assert_eq!(request.path, format!("/{}", n % 2));
            assert!(latest.insert(item["key"].as_str(), n) < Some(n) && ids.insert(item["id"].as_str().unwrap()));
        }
    }
    assert!(batches.len() < 200, "{} requests", batches.len());
}

#[test]
fn any_payload_is_one_line_of_json_and_spoils_no_other() {
    let scenario = Scenario::new();
    scenario.configure("endpoints.target = { forward_headers = ['trace'], batch = { format = 'lines', max_messages = 5, linger = '30s' } }");
    let records = [
        Record::new("\u{feff}{\r\n\"a\": 0.12345678901234567890\n}\n").header("trace", "1").header("trace", "2"),
        Record::new("1},{\"id\":\n2"),
        Record::keyed(b"\xff", b"\"\xff\""),
        Record::new(""),
        tombstone("gone"),
    ];
    queue_to(&scenario, "target", 1).topic.produce(None, records);
    scenario.start();
    let lines = |request: &Request| request.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (request, mut items) = await_items(&scenario.target, 5, lines).remove(0);
    assert_eq!(request.header("content-type"), Some("application/x-ndjson"));
    assert!(request.text().contains("0.12345678901234567890"));
    items.sort_by_key(|item| item["offset"].as_i64());
    assert_eq!(items[0]["headers"], json!({ "trace": "2" }));
    items
        .iter_mut()
        .for_each(|item| item.as_object_mut().unwrap().retain(|name, _| !["id", "offset", "try"].contains(&&**name)));
    assert_eq!(
        json!(items[1..]),
        json!([{ "text": "1},{\"id\":\n2" }, { "key_base64": "/w==", "base64": "Iv8i" }, { "text": "" }, { "key": "gone", "tombstone": true }])
    );
}

#[test]
fn a_rejected_atomic_batch_is_split_until_only_the_bad_message_fails() {
    let scenario = Scenario::new();
    scenario.configure("endpoints.target.batch = { max_messages = 32, atomic = true }");
    scenario.target.answer(|request| Reply::status(if request.text().contains(r#"{"n":40}"#) { 422 } else { 200 }));
    queue_to(&scenario, "target", 1).topic.produce(None, numbered(100, 100));
    let held = scenario.start().await_parked("status=hold", 1).remove(0);
    assert_eq!((&held["offset"], &held["tries"]), (&json!(40), &json!(1)));
    await_items(&scenario.target, 99, array);
}

#[test]
fn each_item_of_a_bulk_request_has_its_own_outcome() {
    let scenario = Scenario::new();
    let maximo = Maximo::behind(&scenario);
    scenario.configure(
        "endpoints.maximo = { object_structure = 'MXAPIASSET', batch = { max_messages = 4, linger = '1s' } }",
    );
    maximo.refuse("NORTH", "BMXAA4153E", "NORTH is not a valid site.");
    let bodies = [r#"{"siteid":"BEDFORD"}"#, r#"{"siteid":"NORTH"}"#, "<xml/>", " { } ", r#"{"_action":"Delete"}"#];
    queue_to(&scenario, "maximo", 1).topic.produce(None, bodies.map(Record::new));
    let errors = held_errors(&scenario.start(), 2);
    assert!(errors[0] == "BMXAA4153E - NORTH is not a valid site." && errors[1].contains("JSON object"), "{errors:?}");
    let applied: Vec<_> = maximo.await_applied(3).into_iter().map(|applied| applied.body).collect();
    assert_eq!(
        applied,
        [r#"{"_action":"AddChange","siteid":"BEDFORD"}"#, r#"{"_action":"AddChange"}"#, r#"{"_action":"Delete"}"#]
    );
    assert_eq!(scenario.target.requests().len(), 1);
}

#[test]
fn a_sql_batch_keeps_its_lanes_in_order_and_a_bad_row_holds_up_only_its_own() {
    for (open, position) in [Db::postgres, Db::sqlite].into_iter().zip(["serial", "integer PRIMARY KEY"]) {
        let scenario = Scenario::new();
        let db = open(&scenario);
        db.run(&LOG.replace("(lane", &format!("(position {position}, lane")));
        scenario.configure(APPEND);
        scenario.configure("endpoints.db.batch.max_messages = 64");
        let mut records: Vec<_> = numbered(400, 4).collect();
        records[201].value = Some(r#"{"n":-1}"#.into());
        queue_to(&scenario, "db", 1).topic.produce(None, records);
        let siding = scenario.start();
        assert_eq!(siding.await_parked("status=hold", 1)[0]["offset"], 201);
        siding.await_parked("status=waiting", 49);
        db.await_count("log", 350);
        siding.cli(&["parked", "delete", &id(&siding.await_parked("status=hold", 1)[0])]).succeeds();
        db.await_count("log", 399);
        let overtaken = "log AS a JOIN log AS b ON a.lane = b.lane AND a.position < b.position AND a.n >= b.n";
        assert_eq!((db.count(overtaken), db.count("siding_applied")), (0, 399));
    }
}
