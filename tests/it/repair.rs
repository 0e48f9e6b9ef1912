//! Correcting in bulk, undo, timed retries, notes and assignees.

use serde_json::{Value, json};

use crate::{
    confirmations::{bulk, previewed},
    support::*,
    triage::{ONE_TRY, refuse_bad, sh},
};

on_both_databases!(
    thousands_are_corrected_with_those_behind_them_and_lanes_keep_their_order,
    an_edit_is_undone_for_the_messages_that_have_not_been_delivered,
    a_hold_and_a_deletion_are_undone_in_order,
    a_timed_retry_keeps_its_lane_through_a_restart_and_needs_no_run,
    notes_and_assignees_stay_with_messages_and_with_their_group,
);

fn order(number: usize, site: &str) -> String {
    format!(
        "{{ \"ponum\":\"PO-{number}\",\r\n \"siteid\" : \"{site}\", \"total\":10.50, \"id\":12345678901234567890 }}"
    )
}

fn refuse_typos(request: &Request) -> Reply {
    match request.text().contains("BEDFROD") {
        true => Reply::status(400).body("Site BEDFROD is not valid"),
        false => Reply::ok(),
    }
}

fn payload(siding: &Siding, message: &Value) -> String {
    siding.call("GET", &format!("/parked/{}/payload", id(message)), None, "").is(200).text()
}

fn thousands_are_corrected_with_those_behind_them_and_lanes_keep_their_order(scenario: Scenario) {
    let orders = scenario.queue("orders", 3, ONE_TRY);
    scenario.target.answer(refuse_typos);
    // In each lane, the second has the same mistake and the third has none.
    let site = |n| if n < 2400 { "BEDFROD" } else { "NASHUA" };
    orders.send((0..3600).map(|n| Record::keyed(format!("{}", n % 1200), order(n, site(n)))));
    orders.send([Record::new(r#"{"siteid": "BEDFROD""#), Record::new(r#"{"site": "BEDFROD"}"#)]);
    let siding = scenario.start();
    siding.await_parked("status=hold", 1202);
    siding.await_parked("status=waiting", 2400);
    let edit =
        |flags: &str| sh(&siding, &format!("parked edit --status hold --set $.siteid=BEDFORD --was BEDFROD {flags}"));

    let preview = edit("--behind --dry-run --json").json();
    let counts = ["behind", "unchanged", "unreadable"].map(|count| &preview["preview"][count]);
    assert_eq!(json!([preview["count"], counts]), json!([2400, [1200, 1201, 1]]));
    let difference = json!([{ "path": "$.siteid", "before": "BEDFROD", "after": "BEDFORD" }]);
    assert_eq!(preview["preview"]["sample"][0]["differences"], difference);
    assert!(edit("--retry").exits(2).stderr.contains(r#"$.siteid: "BEDFROD" -> "BEDFORD""#));
    siding.await_parked("edited=true", 0);

    assert_eq!(edit("--behind --limit 5 --retry --yes --wait --json").json()["delivered"], 10);
    let rest = edit("--behind --retry --yes --wait --json").json();
    assert_eq!(json!([rest["count"], rest["delivered"]]), json!([2390, 2390]));
    scenario.target.await_accepted(3600);
    let (mut accepted, site) = (scenario.target.accepted(), |n| if n < 2400 { "BEDFORD" } else { "NASHUA" });
    let mut expected = Vec::from_iter((0..3600).map(|n| order(n, site(n))));
    accepted.sort();
    expected.sort();
    assert!(accepted == expected, "a byte differs that was not to change");
    assert_eq!(scenario.target.requests().len(), 1202 + 3600, "none that waited was sent before its correction");
    assert_eq!(siding.list("/parked", &format!("status=all&action_id={}", rest["action_id"])).len(), 2390);
}

#[test]
fn one_delivered_edit_leads_to_the_command_that_mends_the_rest() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, &format!("{ONE_TRY}\norder_by = {{ json = '$.ponum' }}"));
    scenario.target.answer(refuse_typos);
    orders.send((0..4).map(|n| Record::new(order(n, "BEDFROD")).header("system", "SAP").header("interface", "MXPO")));
    let siding = scenario.start();
    let first = id(&siding.await_parked("status=hold", 4)[0]);
    let listed = sh(&siding, "parked list").stdout;
    assert!(["SAP", "MXPO", "PO-3"].iter().all(|shown| listed.contains(shown)), "{listed}");
    let fixed = scenario.file("fixed", order(0, "Bed's ford"));
    let told = siding.cli(&["parked", "edit", &first, &fixed, "--retry", "--wait"]).succeeds().stderr;
    assert!(told.contains("fits 3 messages more"), "{told}");
    let command = told.lines().last().unwrap().replacen("siding", env!("CARGO_BIN_EXE_siding"), 1);
    run(std::process::Command::new("sh").args(["-c", &format!("{command} --yes --url {}", siding.url())]), b"")
        .succeeds();
    scenario.target.await_accepted(4);
    assert!(scenario.target.accepted().contains(&order(3, "Bed's ford")));
}

fn an_edit_is_undone_for_the_messages_that_have_not_been_delivered(scenario: Scenario) {
    let orders = scenario.queue("orders", 1, ONE_TRY);
    scenario.target.answer(refuse_typos);
    orders.send((0..5).map(|n| Record::new(order(n, "BEDFROD"))));
    let siding = scenario.start();
    let held = siding.await_parked("status=hold", 5);
    let edit =
        |line: &str| sh(&siding, &format!("parked edit --queue orders --yes --json {line}")).json()["action_id"].take();
    let (first, second) = (edit("--replace BEDFROD X"), edit("--set $.total=7"));
    sh(&siding, &format!("parked retry {} --wait", id(&held[0]))).succeeds();
    assert!(scenario.target.accepted()[0].contains(r#""X", "total":7,"#));

    let undo = |action: &Value, flags: &str| sh(&siding, &format!("parked undo {action} {flags}")).succeeds().stdout;
    assert!(undo(&first, "--yes").starts_with("Undone for 0 messages."), "a later edit stands on it");
    assert!(undo(&second, "--dry-run").starts_with("Would undo it for 4 messages. 1 cannot be"));
    assert!(undo(&second, "--yes").starts_with("Undone for 4 messages."));
    assert_eq!(payload(&siding, &held[1]), order(1, "X"));

    // Retried, and not sent yet: the payload that failed must not go out in place of its correction.
    sh(&siding, "endpoint pause target").succeeds();
    siding.await_state("orders", 0, "paused");
    let retried = sh(&siding, "parked retry --queue orders --yes --json").json()["action_id"].take();
    assert!(
        sh(&siding, &format!("parked undo {retried} --yes")).exits(1).stderr.contains("only edit, hold and delete")
    );
    assert!(undo(&first, "--yes").starts_with("Undone for 4 messages."));
    let restored = siding.await_parked("status=hold", 4);
    assert_eq!((payload(&siding, &held[4]), &restored[3]["size"]), (order(4, "BEDFROD"), &held[4]["size"]));
    assert_eq!(siding.get("/queues/orders")["parked"], json!({ "retry": 0, "hold": 4, "waiting": 0 }));
}

fn a_hold_and_a_deletion_are_undone_in_order(scenario: Scenario) {
    let orders = scenario.queue("orders", 1, ONE_TRY);
    scenario.target.answer(refuse_bad);
    orders.send(["bad", "2", "3", "4"].map(|value| Record::keyed("a", value)));
    let siding = scenario.start();
    siding.await_parked("status=waiting", 3);
    siding.await_parked("status=hold", 1);
    for (action, count) in [("hold", 3), ("delete", 4)] {
        let done = bulk(&siding, json!({ "action": action, "filter": { "status": "open" } }));
        siding.await_parked("status=waiting", 0);
        let (undo, preview) = previewed(&siding, json!({ "action": "undo", "action_id": done["action_id"] }));
        assert_eq!(
            json!([done["count"], preview["count"], bulk(&siding, undo)["count"]]),
            json!([count, count, count])
        );
        assert_eq!(column(&siding.list("/parked", ""), "status"), ["hold", "waiting", "waiting", "waiting"]);
    }
    scenario.target.answer(|_| Reply::ok().after(millis(50)));
    sh(&siding, "parked retry --queue orders --yes").succeeds();
    scenario.target.await_accepted(4);
    assert_eq!(scenario.target.accepted(), ["bad", "2", "3", "4"]);
}

fn a_timed_retry_keeps_its_lane_through_a_restart_and_needs_no_run(scenario: Scenario) {
    let orders = scenario.queue("orders", 1, &format!("{ONE_TRY}\nretry_schedule = '0 0 1 1 *'"));
    scenario.target.answer(refuse_bad);
    orders.send([Record::keyed("a", "bad period"), Record::keyed("a", "behind"), Record::keyed("b", "bad tomorrow")]);
    let siding = scenario.start();
    let held = siding.await_parked("status=hold", 2);
    scenario.target.answer(|_| Reply::ok());
    assert!(
        sh(&siding, "parked retry --queue orders --yes --at 2001-01-01T00:00:00Z").exits(2).stderr.contains("passed")
    );
    sh(&siding, "parked retry --key b --yes --at 1d").succeeds();
    sh(&siding, &format!("parked retry {} --at 8s", id(&held[0]))).succeeds();
    let due = epoch_millis(&siding.get(&format!("/parked/{}", id(&held[0])))["retry_at"]);
    assert!(sh(&siding, "parked list --key b").stdout.contains("in 23h"));
    assert_eq!(column(&siding.list("/error-groups", ""), "timed").iter().filter_map(Value::as_i64).sum::<i64>(), 2);

    siding.kill();
    siding.start();
    orders.send([Record::keyed("a", "later"), Record::keyed("c", "free")]);
    scenario.target.await_accepted(4);
    let mut accepted = scenario.target.accepted();
    accepted.retain(|body| body != "free");
    assert_eq!(accepted, ["bad period", "behind", "later"]);
    let delivered = siding.await_api(&format!("/parked/{}", id(&held[0])), |message| message["status"] == "delivered");
    assert!(epoch_millis(&delivered["history"][1]["started_at"]) >= due, "{delivered}");
    assert_eq!(scenario.target.tries_of("bad tomorrow").len(), 1);
}

fn notes_and_assignees_stay_with_messages_and_with_their_group(scenario: Scenario) {
    let orders = scenario.queue("orders", 1, ONE_TRY);
    scenario
        .target
        .answer(|request| Reply::status(400).body(if request.body.len() > 3 { "closed" } else { "unknown" }));
    orders.send(["period", "period", "odd"].map(Record::new));
    let siding = scenario.start();
    siding.await_parked("status=hold", 3);
    let (odd, group) = (id(&siding.list("/parked", "text=odd")[0]), siding.list("/error-groups", "")[0]["id"].clone());
    let (delete, _) = previewed(&siding, json!({ "action": "delete", "filter": { "text": "odd" } }));
    sh(&siding, &format!("parked assign --error-group {} --to finance --note opens-at-six --yes", text(&group)))
        .succeeds();
    sh(&siding, &format!("parked assign {odd} --to me")).succeeds();
    sh(&siding, &format!("parked note {odd}")).exits(2);
    sh(&siding, &format!("parked note {odd} --note asked-SAP")).succeeds();

    orders.send([Record::new("period")]);
    siding.await_parked("assignee=finance", 3);
    let marks = |row: &Value| json!([row["assignee"], row["note"]]);
    let groups = Vec::from_iter(siding.list("/error-groups", "").iter().map(marks));
    assert_eq!(groups, [json!(["finance", "opens-at-six"]), json!([null, null])]);
    let mine = sh(&siding, "parked list --mine --json").json()["items"].take();
    assert_eq!(column(mine.as_array().unwrap(), "note"), ["asked-SAP"]);
    siding.cli(&["parked", "assign", "--assignee", "finance", "--to", "", "--yes"]).succeeds();
    siding.await_parked("assignee=finance", 0);
    assert_eq!(bulk(&siding, delete)["count"], 1, "a note does not spoil a preview");
}

#[test]
fn a_field_that_the_action_would_ignore_or_a_change_that_makes_no_sense_is_refused() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, ONE_TRY);
    let siding = scenario.start();
    for (mut request, cause) in [
        (json!({ "action": "delete", "at": "2999-01-01T00:00:00Z" }), "at does not go with"),
        (json!({ "action": "retry", "changes": [{ "replace": "a", "with": "b" }] }), "changes does not go with"),
        (json!({ "action": "retry", "at": "2999-01-01T00:00:00Z" }), "more than a year"),
        (json!({ "action": "edit" }), "edit needs changes"),
        (json!({ "action": "edit", "changes": [{ "json": "$.[", "set": 1 }] }), "$.["),
        (json!({ "action": "undo", "action_id": 1 }), "filter does not go with"),
        (json!({ "action": "assign", "assignee": "a\nb" }), "one line"),
        (json!({ "action": "note", "note": " " }), "needs a note"),
        (json!({ "action": "hold", "messages": [{ "id": 1 }] }), "not both"),
    ] {
        request["filter"] = json!({ "queue": "orders" });
        let told = siding.post("/parked/bulk", request).is(400).text();
        assert!(told.contains(cause), "{told}");
    }
}
