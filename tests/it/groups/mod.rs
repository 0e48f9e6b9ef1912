//! Errors are grouped by their causes.

mod corpus;

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use self::corpus::with_several;
use crate::{endpoints::sql::Db, support::*};

const ONE_TRY: &str = "mode = 'continuous'\nmax_try_count = 1";
const TABLES: &str = "CREATE TYPE state AS ENUM ('open');
    CREATE TABLE sites (name text PRIMARY KEY); INSERT INTO sites VALUES ('BEDFORD');
    CREATE TABLE orders (id bigint NOT NULL, amount numeric, due date, token uuid, state state, plant varchar(4),
    bin varchar(8), qty int CHECK (qty > 0) CHECK (qty < 1000), site text REFERENCES sites)";

fn orders_table(scenario: &Scenario) -> Db {
    let (db, columns) =
        (Db::postgres(scenario), ["id", "amount", "due", "token", "state", "plant", "bin", "qty", "site"]);
    db.run(TABLES);
    let values = Vec::from_iter((1..=columns.len()).map(|place| format!("${place}"))).join(", ");
    let parameters = columns.map(|name| format!("'json.{name} | default(none)'")).join(", ");
    scenario.configure(&format!(
        "endpoints.db = {{ statement = 'INSERT INTO orders VALUES ({values})', parameters = [{parameters}] }}"
    ));
    db
}

#[test]
fn no_two_causes_share_a_group_and_nearly_every_cause_makes_one() {
    let cases = corpus::cases(include_str!("../../fixtures/errors.toml"));
    let scenario = Scenario::new();
    scenario.unchecked();
    let (_db, url) = (orders_table(&scenario), scenario.target.url());
    scenario.configure(&format!(
        "endpoints.target.down_after = 0
         endpoints.maximo = {{ type = 'maximo', url = '{url}/maximo', api_key = 'key', down_after = 0, object_structure = 'MXPO' }}"
    ));
    let mut sent = HashMap::new();
    for (via, endpoint) in [("http", "target"), ("maximo", "maximo"), ("sql", "db")] {
        let own = || cases.iter().filter(|case| case.via == via);
        let queue = scenario.queue(via, 1, &format!("{ONE_TRY}\nendpoint = '{endpoint}'"));
        let positions = queue.send(own().map(|case| Record::new(&*case.payload)));
        sent.extend(positions.iter().zip(own()).map(|(at, case)| ((via.to_owned(), at.offset), case.clone())));
    }
    let replies = sent.clone();
    scenario.target.answer(move |request| {
        let case = &replies[&(request.header("siding-queue").unwrap().to_owned(), request.position().unwrap().offset)];
        Reply::status(case.status).body(case.reply.clone())
    });
    let siding = scenario.start();
    let rows = siding.await_parked("status=hold", cases.len());
    let cause = |row: &Value| &*sent[&(text(&row["queue"]).to_owned(), row["offset"].as_i64().unwrap())].cause;
    let pairs: Vec<_> = rows.iter().map(|row| (cause(row), text(&row["error_group"]))).collect();
    let causes = BTreeSet::from_iter(pairs.iter().map(|(cause, _)| cause)).len();
    let (merged, split) =
        (with_several(pairs.iter().map(|(cause, group)| (*group, *cause))), with_several(pairs.iter().copied()));
    println!("{} errors of {causes} causes; split: {:?}", cases.len(), split.keys());
    assert!(cases.len() >= 200 && merged.is_empty(), "{merged:?}");
    assert!(split.len() * 20 <= causes, "{split:?}");

    let groups = siding.list("/error-groups", "");
    let alike = with_several(groups.iter().map(|group| (text(&group["name"]), text(&group["id"]))));
    assert!(alike.len() <= split.len(), "groups with one name: {alike:?}");

    // The rule that each group offers is a sound one, and matches that group.
    let offered: String = groups.iter().map(|group| text(&group["rule_toml"])).collect();
    scenario.configure(&offered);
    run(&mut scenario.command(&["check"]), b"").succeeds();
    siding.post("/reload", json!({})).is(200);
    siding.cli(&["parked", "retry", "--status", "hold", "--yes"]).succeeds();
    let matches =
        |rules: &Value| rules["items"].as_array().unwrap().iter().map(|it| it["open"].as_u64().unwrap()).sum::<u64>();
    let unsplit = pairs.iter().filter(|(cause, _)| !split.contains_key(cause)).count();
    siding.await_api("/rules?limit=1000", |rules| matches(rules) >= unsplit as u64);
    for row in siding.await_parked("status=hold", cases.len()) {
        assert!(row["rule"].is_string(), "no rule matches {row}");
    }
}

fn sites_with_their_counts(scenario: Scenario) {
    let sites: Vec<_> = (0..15).map(|site| format!("SITE{}", char::from(b'A' + site))).collect();
    let order =
        |(site, number)| Record::new(format!(r#"{{"ponum": "PO-{number}", "lines": [{{"siteid": "{site}"}}]}}"#));
    let all = sites.iter().zip(1..).flat_map(|(site, count)| std::iter::repeat_n(site, count));
    scenario.queue("orders", 2, ONE_TRY).send(all.zip(1000..).map(order));
    scenario.target.answer(|request| {
        let order: Value = serde_json::from_slice(&request.body).unwrap();
        Reply::status(422).body(format!(
            "{}: Site {} is not valid",
            text(&order["ponum"]),
            text(&order["lines"][0]["siteid"])
        ))
    });
    let siding = scenario.start();
    let rows = siding.await_parked("status=hold", 120);
    let [group] = &siding.list("/error-groups", "")[..] else { panic!("there is more than one group") };
    assert_eq!(
        (text(&group["name"]), &group["counted"]),
        ("HTTP 422 · ‹ponum›: Site ‹siteid› is not valid", &json!(120))
    );
    let variable = &group["variables"][0];
    assert_eq!((&variable["field"], &variable["distinct"]), (&json!({"json": "$.lines[*].siteid"}), &json!(15)));
    assert_eq!(variable["values"][1], json!({"value": "SITEN", "count": 14}));
    let narrowed = &siding.list("/error-groups", "text=SITEC")[0]["variables"][0]["values"];
    assert_eq!(*narrowed, json!([{"value": "SITEC", "count": 3}]));

    let listing = siding.cli(&["parked", "groups"]).succeeds().stdout;
    let values = "siteid: SITEO (15), SITEN (14), SITEM (13), SITEL (12), SITEK (11), and 10 more";
    assert!(listing.contains("Site ‹siteid› is not valid") && listing.contains(values), "{listing}");
    let detail = siding.get(&format!("/parked/{}", id(&rows[0])));
    assert_eq!(detail["error_fields"][0]["field"], json!({"json": "$.lines[0].siteid"}));
    assert!(text(&detail["error"]).contains(text(&detail["error_fields"][0]["value"])), "{detail}");
}

#[test]
fn one_error_over_fifteen_sites_is_one_group_with_their_counts_on_sqlite() {
    sites_with_their_counts(Scenario::new());
}

#[test]
fn one_error_over_fifteen_sites_is_one_group_with_their_counts_on_postgres() {
    let scenario = Scenario::new();
    scenario.use_postgres();
    sites_with_their_counts(scenario);
}

#[test]
fn three_hundred_values_that_one_column_refuses_make_one_group_and_one_alert() {
    let scenario = Scenario::new();
    let (_db, mut rng) = (orders_table(&scenario), fastrand::Rng::with_seed(3));
    let mut amount = || {
        (0..rng.usize(4..30))
            .map(|_| rng.choice(Vec::from_iter("abcXYZé ,.;'\"-/(<{".chars())).unwrap())
            .collect::<String>()
    };
    let orders = (0..300).map(|id| Record::new(json!({"id": id, "amount": format!("x{}", amount())}).to_string()));
    scenario.queue("orders", 1, &format!("{ONE_TRY}\nendpoint = 'db'")).send(orders);
    let siding = scenario.start();
    siding.await_parked("status=hold", 300);
    let groups = siding.list("/error-groups", "");
    assert_eq!(column(&groups, "name"), [r#"invalid input syntax for type numeric: "‹amount›" (SQLSTATE 22P02)"#]);
    assert_eq!(groups[0]["variables"][0]["distinct"], 300);
    eventually("an alert", || !siding.alerts("messages_held").is_empty());
    assert_eq!(siding.alerts("messages_held").len(), 1);
}

/// The rows are put back as the release stored them: with ids of groups that merge two causes and split another.
fn stored_rows_are_regrouped(scenario: Scenario, url: &str) {
    let orders = scenario.queue("orders", 2, ONE_TRY);
    scenario.target.answer(|request| {
        let order: Value = serde_json::from_slice(&request.body).unwrap();
        let detail = order["site"].as_str().map_or("the period is closed".into(), |site| format!("{site} is no site"));
        Reply::status(400).body(json!({"message": "It went wrong. ".repeat(50), "detail": detail}).to_string())
    });
    let batch = || (0..300).map(|n| Record::new([r#"{"site":"North"}"#, r#"{"site":"South"}"#, "{}"][n % 3]));
    orders.send(batch());
    let siding = scenario.start();
    siding.await_parked("status=hold", 300);
    let ids = column(&siding.list("/error-groups", ""), "id");
    siding.stop();
    sql(
        url,
        "UPDATE parked SET error_name = NULL, error_values = NULL, error_group = 'old' || (id % 2); DELETE FROM group_counts;
         INSERT INTO group_counts SELECT queue, status, error_group, part, count(*) FROM parked GROUP BY 1, 2, 3, 4",
    );
    orders.send(batch());
    siding.start();
    let page =
        siding.await_api("/error-groups", |page| column(page["items"].as_array().unwrap(), "count") == [400, 200]);
    assert_eq!(column(page["items"].as_array().unwrap(), "id"), ids);
    assert_eq!(page["items"][0]["variables"][0]["values"][0], json!({"value": "North", "count": 200}));
}

#[test]
fn rows_that_a_release_stored_join_the_groups_of_new_ones_on_sqlite() {
    let scenario = Scenario::new();
    let url = format!("sqlite://{}", scenario.folder().join("siding.db").display());
    stored_rows_are_regrouped(scenario, &url);
}

#[test]
fn rows_that_a_release_stored_join_the_groups_of_new_ones_on_postgres() {
    let scenario = Scenario::new();
    let url = scenario.use_postgres();
    stored_rows_are_regrouped(scenario, &url);
}

#[test]
fn a_store_that_the_release_wrote_groups_with_new_messages() {
    let (scenario, store) = (Scenario::new(), "tests/fixtures/stores/0001_queues.db");
    scenario.unchecked();
    std::fs::copy(repository(store), scenario.folder().join("siding.db")).unwrap();
    scenario.configure("service.keep_resolved = '3650d'");
    scenario.queue("later", 1, ONE_TRY).send([Record::new("new")]);
    for (queue, mode) in [("orders", "continuous"), ("ledger", "sequential")] {
        scenario.queue(queue, 1, &format!("mode = '{mode}'\nactive = false"));
    }
    let url = format!("sqlite://{}", scenario.folder().join("siding.db").display());
    sql(&url, &format!("UPDATE queues SET topic = '{}-' || name; UPDATE cursors SET topic_id = NULL", scenario.name));
    scenario.target.answer(|_| Reply::status(400).body("no such site"));
    let page = scenario.start().await_api("/error-groups?status=all", |page| page["items"][0]["count"] == 5);
    assert_eq!(page["items"][0]["name"], "HTTP 400 · no such site");
    assert_eq!(page["items"][0]["queues"], json!(["later", "orders"]));
}
