//! What each outcome does to a message, to its lane and to its end point.

use std::time::Duration;

use serde_json::{Value, json};

use super::{ONE_TRY, await_counts, detail, on_both_databases, refuse_as_told, reload};
use crate::{endpoints::sql::Db, support::*};

const RESOLVING: &str = "rules = [
    { name = 'known', error = 'already EXISTS', outcome = 'delivered' },
    { name = 'obsolete', error = 'order * is cancelled', outcome = 'delete' }]";

fn events(siding: &Siding, key: &str, offset: i64) -> Vec<String> {
    let tracked =
        siding.list("/tracking", &format!("search={key}")).into_iter().find(|it| it["offset"] == offset).unwrap();
    let line = |event: &Value| format!("{}: {}", text(&event["event"]), event["detail"].as_str().unwrap_or(""));
    tracked["events"].as_array().unwrap().iter().skip(1).map(line).collect()
}

#[test]
fn a_rule_that_deletes_or_counts_as_delivered_frees_the_lane_and_leaves_a_trace() {
    on_both_databases(|scenario| {
        refuse_as_told(scenario);
        let bodies = ["400 no luck", "409 it already exists", "422 order 7 is cancelled", "last"];
        // In `fresh` the rules meet records, and in `behind` rows that waited for a held message.
        let queues = [("fresh", "sequential", 1), ("behind", "continuous", 0)].map(|(name, mode, first)| {
            let queue = scenario.queue(name, 1, &format!("mode = '{mode}'\nmax_try_count = 1\ntracking = {{}}"));
            let sent = queue.send(bodies[first..].iter().map(|body| Record::keyed(name, *body)));
            queue.excuse(&sent[..sent.len() - 1]);
            (name, 1 - first as i64)
        });
        scenario.configure(RESOLVING);
        let siding = scenario.start();
        siding.await_parked("status=waiting", 3);
        siding.post(&format!("/parked/{}/delete", id(&siding.await_parked("status=hold", 1)[0])), json!({})).is(200);
        scenario.target.await_accepted(2);

        for (queue, offset) in queues {
            siding.await_drained(queue);
            let known =
                detail(&siding, &siding.await_parked(&format!("queue={queue}&status=delivered&rule=known"), 1)[0]);
            assert_eq!(
                (&known["history"][0]["outcome"], &known["history"][0]["rule"]["name"]),
                (&json!("delivered"), &json!("known"))
            );
            assert_eq!(events(&siding, queue, offset), ["delivered: by rule known, after HTTP 409: it already exists"]);
            let obsolete = &siding.await_parked(&format!("queue={queue}&status=deleted&rule=obsolete"), 1)[0];
            let shown = siding.cli(&["parked", "show", &id(obsolete)]).succeeds().stdout;
            assert!(shown.contains("rule obsolete deleted it"), "{shown}");
            let story = ["error: HTTP 422: order 7 is cancelled", "deleted: by rule obsolete"];
            assert_eq!(events(&siding, queue, offset + 1), story);
        }
        assert_eq!(scenario.target.requests().len(), 7);
        await_counts(&siding, "obsolete", 2, 0);
        let metrics = siding.request("GET", "/metrics", &[], "").text();
        assert!(metrics.contains(r#"siding_rule_matches_total{rule="known",queue="fresh"} 1"#), "{metrics}");

        let deleted = &siding.list("/parked", "queue=fresh&status=deleted")[0];
        siding.post(&format!("/parked/{}/reopen", id(deleted)), json!({})).is(200);
        siding.restart();
        await_counts(&siding, "obsolete", 2, 1);
    });
}

#[test]
fn the_first_rule_that_matches_sets_tries_backoff_assignee_and_advice() {
    on_both_databases(|scenario| {
        refuse_as_told(scenario);
        scenario.configure(
            "rules = [
             { name = 'elsewhere', error = 'locked', queues = ['other'], outcome = 'delete' },
             { name = 'of-sap', error = 'locked', system = 'sap*', when = 'key == \"b\"', outcome = 'hold', assign = 'basis' },
             { name = 'locked', error = 'locked', retry_backoff = ['10ms', '300ms'], max_try_count = 3, assign = 'finance', advice = 'Ask them.' }]",
        );
        scenario.queue("other", 1, ONE_TRY);
        let orders = scenario.queue("orders", 1, "mode = 'continuous'\nmax_try_count = 2\nretry_backoff = ['1h']");
        let of_sap = |key, body| Record::keyed(key, body).header("system", "SAP1");
        orders.send([of_sap("a", "400 a is locked"), of_sap("b", "400 b is locked"), of_sap("c", "400 unknown")]);
        let siding = scenario.start();
        let locked = detail(&siding, &siding.await_parked("status=hold&rule=locked&assignee=finance", 1)[0]);
        assert_eq!((&locked["tries"], &locked["advice"]), (&json!(3), &json!("Ask them.")));
        let tries = scenario.target.tries_of("400 a is locked");
        assert!(tries.len() == 3 && tries[2].began - tries[1].began >= Duration::from_millis(300));
        assert_eq!(siding.await_parked("status=hold&rule=of-sap&assignee=basis", 1)[0]["tries"], 1);
        assert_eq!(siding.await_parked("status=retry", 1)[0]["rule"], Value::Null);
        await_counts(&siding, "locked", 3, 1);
        assert_eq!(siding.list("/error-groups", "rule=locked")[0]["advice"], "Ask them.");

        // An operator's choice of assignee stands.
        siding.cli(&["parked", "assign", &id(&locked), "--to", "stores"]).succeeds();
        siding.cli(&["parked", "retry", "--rule", "locked", "--yes"]).succeeds();
        await_counts(&siding, "locked", 6, 1);
        siding.await_parked("status=hold&assignee=stores", 1);
    });
}

#[test]
fn an_error_that_a_rule_calls_an_outage_uses_no_try() {
    let scenario = Scenario::new();
    scenario.configure(
        "rules = [{ name = 'night', error = 'batch run', outcome = 'unavailable', advice = 'It ends by six' }]",
    );
    scenario.target.answer(|_| Reply::status(400).body("closed for the batch run"));
    scenario.queue("orders", 1, ONE_TRY).send(numbered(40, 10));
    let siding = scenario.start();
    let reason = "HTTP 400: closed for the batch run; It ends by six";
    siding.await_api("/endpoints", |list| list["items"][0]["reason"] == reason);
    siding.await_api("/rules", |rules| rules["items"][0]["matches"].as_u64() > Some(0));
    scenario.target.answer(|_| Reply::ok());
    scenario.target.await_accepted(40);
}

#[test]
fn an_outage_falls_only_to_a_rule_that_names_the_targets_answer() {
    let scenario = Scenario::new();
    scenario.configure(
        "rules = [{ name = 'lost', error = 'was lost', outcome = 'delete' }, { name = 'row', error = 'row is locked', outcome = 'hold' },
                  { name = 'all', when = 'true', outcome = 'delete' }]",
    );
    let mut outages = [Reply::hang_up(), Reply::status(503).body("later")].into_iter();
    scenario.target.answer(move |request| match &*request.text() {
        "locked" => Reply::status(503).body("the row is locked"),
        _ => outages.next().unwrap_or_else(Reply::ok),
    });
    scenario.queue("orders", 1, "mode = 'sequential'").send(["sound", "locked"].map(Record::new));
    let siding = scenario.start();
    assert_eq!(siding.await_parked("status=hold&rule=row", 1)[0]["offset"], 1);
    assert_eq!(scenario.target.accepted(), ["sound"]);
    assert_eq!(siding.get("/endpoints")["items"][0]["state"], "up");
}

#[test]
fn a_rule_for_every_error_does_not_hide_a_target_that_refuses_everything() {
    let scenario = Scenario::new();
    scenario.configure("endpoints.target.down_after = 3\nrules = [{ name = 'all', outcome = 'hold' }]");
    scenario.target.answer(|_| Reply::status(500));
    scenario.queue("orders", 1, "mode = 'continuous'\nconcurrency = 1").send(numbered(20, 20));
    let siding = scenario.start();
    siding.await_api("/endpoints", |list| list["items"][0]["state"] == "down");
    scenario.target.answer(|_| Reply::ok());
    scenario.target.await_accepted(17);
    siding.await_parked("status=hold&rule=all", 3);
}

#[test]
fn a_rule_decides_on_no_message_by_the_answer_to_a_whole_batch() {
    let scenario = Scenario::new();
    scenario.unchecked();
    scenario.configure(&format!("endpoints.target.batch = {{ max_messages = 16 }}\n{RESOLVING}"));
    scenario.target.answer(|request| match request.text().contains("old") {
        true => Reply::status(409).body("one already exists"),
        false => Reply::ok(),
    });
    scenario.queue("orders", 1, ONE_TRY).send((0..16).map(|n| Record::new(if n == 5 { "old" } else { "new" })));
    let siding = scenario.start();
    siding.await_drained("orders");
    assert_eq!(column(&siding.list("/parked", "status=all"), "offset"), [5]);
    assert_eq!(scenario.target.accepted().concat().matches("\"new\"").count(), 15);
    assert!(scenario.target.requests()[0].text().matches("offset").count() > 1);
}

#[test]
fn rules_apply_to_sql_to_files_and_to_messages_that_are_invalid() {
    let scenario = Scenario::new();
    scenario.unchecked();
    let db = Db::postgres(&scenario);
    db.run("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (2)");
    std::fs::create_dir(scenario.folder().join("out")).unwrap();
    scenario.file("out/taken", "other");
    scenario.configure(
        "endpoints.db = { statement = 'INSERT INTO orders VALUES ($1)', parameters = ['json.id'], batch.max_messages = 8 }
         endpoints.files = { type = 'file', directory = 'out', name = 'taken{{ id[:0] }}' }
         rules = [{ name = 'unsent', error = 'JSON', outcome = 'delivered' },
                  { name = 'stored', error = 'SQLSTATE 23505', endpoints = ['db'], outcome = 'delivered' },
                  { name = 'taken', endpoints = ['files'], assign = 'files' },
                  { name = 'noise', error = 'cannot be read as JSON', outcome = 'delete' }]",
    );
    let bodies = [r#"{"id":1}"#, r#"{"id":2}"#, r#"{"id":3}"#, "noise"];
    scenario.queue("rows", 1, &format!("{ONE_TRY}\nendpoint = 'db'")).send(bodies.map(Record::new));
    scenario.queue("files", 1, &format!("{ONE_TRY}\nendpoint = 'files'")).send([Record::new("x")]);
    let siding = scenario.start();
    siding.await_drained("rows");
    let rows = ["stored", "noise"].map(|rule| siding.await_parked(&format!("status=all&rule={rule}"), 1).remove(0));
    assert_eq!(
        (column(&rows, "offset"), column(&rows, "status")),
        (vec![json!(1), json!(3)], vec![json!("delivered"), json!("deleted")])
    );
    assert_eq!(db.count("orders"), 3);
    siding.await_parked("status=hold&assignee=files", 1);
}

#[test]
fn a_record_that_another_user_updated_passes_by_itself_unless_the_site_says_otherwise() {
    let scenario = Scenario::new();
    let maximo = Maximo::behind(&scenario);
    scenario.configure("endpoints.maximo = { object_structure = 'MXPO', down_after = 2 }");
    maximo.refuse("", "BMXAA8229W", "Record has been updated by another user.");
    let orders =
        scenario.queue("orders", 1, &format!("{ONE_TRY}\nretry_backoff = ['10ms', '1s']\nendpoint = 'maximo'"));
    let order = |n: usize| Record::keyed(n.to_string(), format!(r#"{{"ponum":"{n}"}}"#));
    orders.send((0..30).map(order));
    let siding = scenario.start();
    let tries = |rule: &Value| rule["name"] == "maximo-record-updated" && rule["matches"].as_u64() >= Some(60);
    siding.await_api("/rules", |rules| rules["items"].as_array().unwrap().iter().any(tries));
    assert_eq!(siding.list("/parked", "status=hold").len(), 0);
    maximo.refuse_nothing();
    maximo.await_applied(30);
    assert_eq!(siding.list("/alerts", "all=true"), [Value::Null; 0]);

    // A rule for every error comes before no outage, but one that names the code does.
    scenario.configure(
        "rules = [{ name = 'own', error = 'BMXAA8229W', outcome = 'hold' }, { name = 'rest', outcome = 'hold' }]",
    );
    reload(&scenario, &siding);
    maximo.refuse("30", "BMXAA8229W", "Record has been updated by another user.");
    orders.send([order(30)]);
    siding.await_parked("status=hold&rule=own", 1);
    maximo.refuse("31", "BMXAA6395E", "No database.");
    orders.send([order(31)]);
    siding.await_api("/endpoints", |list| list["items"].as_array().unwrap().iter().any(|it| it["state"] == "down"));
    maximo.refuse_nothing();
    maximo.await_applied(31);
}
