//! A rule's `changes`.

use serde_json::json;

use super::{ONE_TRY, await_counts, detail, on_both_databases};
use crate::support::*;

const SITE: &str = "rules = [{ name = 'site', error = 'BEDFROD', changes = [
    { json = '$.siteid', set = 'BEDFORD', was = 'BEDFROD' }, { xml = '//SITEID', set = 'A & B' }] }]";

#[test]
fn a_correction_is_a_revision_by_the_rule_and_the_lane_keeps_its_order() {
    on_both_databases(|scenario| {
        scenario.configure(SITE);
        scenario.target.reject("BEDFROD");
        let orders = scenario.queue("orders", 1, &format!("{ONE_TRY}\nretry_backoff = ['1h']\ntracking = {{}}"));
        let bodies = [r#"{ "siteid": "BEDFROD", "n": 1.10 }"#, "<PO><SITEID>BEDFROD</SITEID></PO>", "sound"];
        orders.send(bodies.map(|body| Record::keyed("a", body)));
        let siding = scenario.start();
        siding.await_drained("orders");
        let corrected = [r#"{ "siteid": "BEDFORD", "n": 1.10 }"#, "<PO><SITEID>A &amp; B</SITEID></PO>", "sound"];
        assert_eq!(scenario.target.accepted(), corrected);
        for (row, payload) in siding.await_parked("status=delivered&rule=site", 2).iter().zip(corrected) {
            let row = detail(&siding, row);
            assert_eq!((&row["revision"], &row["revisions"][1]["edited_by"]), (&json!(1), &json!("rule site")));
            assert_eq!((&row["history"][0]["rule"]["revision"], &row["size"]), (&json!(1), &json!(payload.len() + 1)));
        }
        let events = &siding.list("/tracking", "search=a")[2]["events"];
        assert_eq!(column(events.as_array().unwrap(), "event"), ["received", "error", "edited", "delivered"]);
        assert_eq!(events[2]["detail"], "by rule site");
    });
}

#[test]
fn a_correction_is_made_once_however_often_the_message_fails() {
    on_both_databases(|scenario| {
        scenario
            .configure("rules = [{ name = 'grow', error = 'it is x', changes = [{ replace = 'x', with = 'x ' }] }]");
        scenario.target.reject("x");
        scenario.queue("orders", 1, ONE_TRY).send([Record::new("x")]);
        let siding = scenario.start();
        siding.await_parked("status=hold", 1);
        siding.restart();
        siding.cli(&["parked", "retry", "--rule", "grow", "--yes"]).succeeds();
        await_counts(&siding, "grow", 3, 1);
        assert_eq!(siding.await_parked("status=hold", 1)[0]["revision"], 1);
        assert_eq!(Vec::from_iter(scenario.target.requests().iter().map(Request::text)), ["x", "x ", "x "]);
    });
}

#[test]
fn a_correction_works_inside_an_envelope_and_on_an_invalid_message_and_says_when_it_cannot() {
    let scenario = Scenario::new();
    scenario.unchecked();
    scenario.file("order.json", r#"{"properties": {"qty": {"type": "integer", "minimum": 1}}}"#);
    scenario.configure(
        "processors.checked.routes = [{ schema = 'order.json', endpoint = 'target' }]
         rules = [{ name = 'qty', error = '/qty', changes = [{ json = '$.qty', set = 1 }] },
                  { name = 'text', error = 'it is 7', changes = [{ json = '$.qty', set = 'seven' }] }]",
    );
    scenario.target.reject("7");
    let keys = "processor = 'checked'\nformat = 'maximo'\ndirection = 'inbound'\nstart = 'earliest'";
    scenario.queue("orders", 1, &format!("{ONE_TRY}\n{keys}"));
    let siding = scenario.start();
    for (key, body) in [("a", r#"{"qty":null}"#), ("b", r#"{"qty":7}"#)] {
        siding.call("POST", &format!("/queues/orders/messages?key={key}&system=SAP&interface=PO"), None, body).is(201);
    }
    scenario.target.await_accepted(1);
    assert_eq!(scenario.target.accepted(), [r#"{"qty":1}"#]);
    let refused = detail(&siding, &siding.await_parked("status=hold", 1)[0]);
    assert!(refused["revision"] == 0 && text(&refused["history"][0]["rule"]["fault"]).contains("$.qty"), "{refused}");
}
