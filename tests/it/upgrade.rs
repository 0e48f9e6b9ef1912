//! Stores that earlier versions wrote still open, show everything, and drain.
//!
//! `scripts/fixtures` writes the pair for the newest migration. A released pair is never written again: it stands for
//! the databases that users have. A new migration gets a new pair.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use serde_json::{Value, json};

use crate::support::*;

const ORDERS: [(&str, &str); 8] = [
    ("a", "held"),
    ("a", "waiting"),
    ("b", "retry"),
    ("c", "deleted"),
    ("d", "delivered"),
    ("e", "unfinished"),
    ("f", "finished"),
    ("g", "finished"),
];
const RELEASE: &str = "tests/fixtures/releases/0.1.0";
const LEDGER: [&str; 2] = ["read", "unread"];

#[test]
fn every_sqlite_fixture_opens_whole_and_drains() {
    let url = |scenario: &Scenario| format!("sqlite://{}", scenario.folder().join("siding.db").display());
    if let Some(path) = to_write("db") {
        let scenario = Scenario::new();
        fill(&scenario);
        let _ = fs::remove_file(&path);
        sql(&url(&scenario), &format!("PRAGMA page_size = 512; VACUUM INTO '{}'", path.display()));
    }
    for fixture in fixtures("db") {
        let scenario = Scenario::new();
        fs::copy(fixture, scenario.folder().join("siding.db")).unwrap();
        check_and_drain(&scenario, &url(&scenario));
    }
}

#[test]
fn every_postgres_fixture_opens_whole_and_drains() {
    if let Some(path) = to_write("sql") {
        let scenario = Scenario::new();
        let url = scenario.use_postgres();
        fill(&scenario);
        let dump = run(Command::new("pg_dump").args(["--inserts", "--no-owner", "--no-privileges", &url]), b"");
        // What is left loads into any version of PostgreSQL, without psql.
        let is_kept =
            |line: &&str| !line.is_empty() && !["--", "\\", "SET "].iter().any(|start| line.starts_with(start));
        fs::write(
            path,
            dump.succeeds().stdout.lines().filter(is_kept).flat_map(|line| [line, "\n"]).collect::<String>(),
        )
        .unwrap();
    }
    for fixture in fixtures("sql") {
        let scenario = Scenario::new();
        let url = scenario.use_postgres();
        let dump = fs::read_to_string(fixture).unwrap();
        sql(&url, &dump.replace("SELECT pg_catalog.setval(", "SELECT '', pg_catalog.setval("));
        check_and_drain(&scenario, &url);
    }
}

#[test]
fn the_configurations_that_a_release_shipped_still_pass_check() {
    for name in ["maximo", "queues"] {
        let path = repository(&format!("{RELEASE}/{name}.toml"));
        let text = fs::read_to_string(&path).unwrap();
        let required =
            text.split("${").skip(1).filter_map(|rest| rest.split_once('}')).filter(|(it, _)| !it.contains(':'));
        let value = |name: &str| if name.ends_with("URL") { "http://localhost/".into() } else { name.repeat(4) };
        run(binary().envs(required.map(|(name, _)| (name, value(name)))).args(["check", "-c"]).arg(path), b"")
            .succeeds();
    }
}

/// The store was written by the release's own binary, named by `SIDING_BINARY`, with `SIDING_WRITE_FIXTURE=release`.
#[test]
fn a_released_configuration_finds_its_lanes_in_a_released_store() {
    const IDS: [&str; 5] = ["\"Tür\"", "7", "10.50", "12345678901234567890123", "true"];
    let (scenario, fixture) = (Scenario::new(), repository(&format!("{RELEASE}/ordered.db")));
    scenario.unchecked();
    let (orders, store) = (scenario.queue("orders", 1, "mode = 'continuous'"), scenario.folder().join("siding.db"));
    let url = format!("sqlite://{}", store.display());
    let send = |word: &str| {
        let body = |id| format!(r#"{{"order": {{"id": {id}}}, "is": "{word}"}}"#);
        orders.send(IDS.map(|id| Record::new(body(id)).header("site", "BEDFORD")))
    };
    let variables = [
        ("NAME", &*scenario.name),
        ("DATABASE", &url),
        ("KAFKA", scenario.services.kafka()),
        ("TARGET", &scenario.target.url()),
    ]
    .map(|(name, value)| (name, value.to_owned()));
    let serve = move || {
        let mut command = binary();
        command.envs(variables.clone()).args(["serve", "-c"]).arg(repository(&format!("{RELEASE}/ordered.toml")));
        command
    };
    send("bad");
    if std::env::var("SIDING_WRITE_FIXTURE").is_ok_and(|name| name == "release") {
        scenario.target.reject("bad");
        let siding = scenario.start_with(serve);
        siding.await_parked("status=hold", IDS.len());
        siding.stop();
        sql(&url, &format!("PRAGMA page_size = 512; VACUUM INTO '{}'", fixture.display()));
        return;
    }
    fs::copy(fixture, store).unwrap();
    sql(&url, &format!("UPDATE queues SET topic = '{}'; UPDATE cursors SET topic_id = NULL", orders.topic.name));
    send("later");
    let siding = scenario.start_with(serve);
    siding.await_parked("status=waiting", IDS.len());
    assert_eq!(scenario.target.requests().len(), 0);
    siding.cli(&["parked", "retry", "--queue", "orders", "--yes"]).succeeds();
    scenario.target.await_accepted(2 * IDS.len());
}

fn to_write(extension: &str) -> Option<PathBuf> {
    Some(repository(&format!("tests/fixtures/stores/{}.{extension}", std::env::var("SIDING_WRITE_FIXTURE").ok()?)))
}

fn fixtures(extension: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(repository("tests/fixtures/stores")).unwrap().map(|entry| entry.unwrap().path());
    let found: Vec<_> = all.filter(|path| Path::extension(path).is_some_and(|own| own == extension)).collect();
    assert!(!found.is_empty());
    found
}

/// The checkers are off, since each scenario sees only half of the story.
fn queues(scenario: &Scenario) -> [Arc<Queue>; 2] {
    scenario.unchecked();
    scenario.configure("service.keep_resolved = '3650d'");
    [
        scenario.queue("orders", 1, "mode = 'continuous'\nretry_backoff = ['1h']"),
        scenario.queue("ledger", 1, "mode = 'sequential'\nschedule = '0 0 29 2 *'"),
    ]
}

fn records(orders: &[(&str, &str)]) -> Vec<Record> {
    orders.iter().map(|(key, body)| Record::keyed(*key, *body).header("raw", [0, 255])).collect()
}

/// Leaves the store as a crash would, with a try under way.
fn fill(scenario: &Scenario) {
    let [orders, ledger] = queues(scenario);
    scenario
        .target
        .answer(|request| Reply::status(if request.body == "read" { 200 } else { 400 }).body("no such site"));
    orders.send(records(&ORDERS[..5]));
    ledger.send([Record::new(LEDGER[0])]);
    let siding = scenario.start();
    let act = |path: &str| drop(siding.post(path, json!({"note": "for the fixture"})).is(200));
    let rows: Vec<_> = siding.await_parked("", 5).iter().map(|row| format!("/parked/{}", id(row))).collect();
    siding.await_state("ledger", 0, "idle");
    act("/queues/ledger/run");
    siding.await_api("/queues/ledger/runs", |runs| has_finished_run(runs["items"].as_array().unwrap()));
    act("/queues/ledger/pause");

    scenario.target.answer(|request| if request.body == "unfinished" { Reply::never() } else { Reply::ok() });
    act(&format!("{}/hold", rows[0]));
    siding.call("PUT", &format!("{}/payload", rows[0]), None, "edited").is(200);
    act(&format!("{}/delete", rows[3]));
    act(&format!("{}/retry", rows[4]));
    siding.await_parked("status=delivered", 1);
    orders.send(records(&ORDERS[5..]));
    siding.await_api("/queues/orders", |queue| queue["lag"] == 1 && queue["partitions"][0]["end_offset"] == 8);
    act("/queues/orders/pause");
    siding.kill();
}

fn has_finished_run(runs: &[Value]) -> bool {
    runs.iter().any(|run| run["instance"] == "ledger-0" && run["delivered"] == 1 && run["finished_at"].is_string())
}

fn check_and_drain(scenario: &Scenario, url: &str) {
    let [orders, ledger] = queues(scenario);
    orders.send(records(&ORDERS));
    ledger.send(LEDGER.map(Record::new));
    // Topics like the ones it knew stand in for them, and the audit trail must not have aged out.
    let (name, now) = (&scenario.name, chrono::Utc::now().timestamp_millis());
    sql(
        url,
        &format!(
            "UPDATE queues SET topic = '{name}-' || name; UPDATE cursors SET topic_id = NULL;
             UPDATE parked SET topic_id = NULL; UPDATE audit SET at = {now}"
        ),
    );
    let generation = sql(url, "SELECT generation FROM cursors WHERE queue = 'orders'").remove(0);
    let siding = scenario.start();

    let mut paths = Vec::new();
    for (offset, status) in ["hold", "waiting", "retry", "deleted", "delivered"].into_iter().enumerate() {
        let path = format!("/parked/{}", id(&siding.await_parked(&format!("status={status}"), 1)[0]));
        let (row, (key, body)) = (siding.get(&path), ORDERS[offset]);
        assert_eq!((&row["offset"], &row["key"]), (&json!(offset), &json!(key)));
        assert_eq!(row["headers"][0]["value_base64"], "AP8=");
        assert_eq!(row["history"].as_array().unwrap().len(), [1, 0, 1, 1, 2][offset]);
        assert!(status == "waiting" || row["history"][0]["reply"] == "no such site", "{row}");
        assert_eq!(siding.call("GET", &format!("{path}/payload?revision=0"), None, "").text(), body);
        paths.push(path);
    }
    let audit = siding.list("/audit", "");
    let actions: Vec<_> = audit.iter().rev().map(|entry| entry["action"].as_str().unwrap()).collect();
    assert_eq!(actions, [&["run", "pause", "hold", "edit", "delete", "retry", "pause"][..], &["read"; 5]].concat());
    assert!(has_finished_run(&siding.list("/queues/ledger/runs", "")));
    for (queue, next) in [("orders", 5), ("ledger", 1)] {
        let partition = &siding.await_api(&format!("/queues/{queue}"), |queue| queue["lag"] == 1)["partitions"][0];
        assert_eq!((&partition["state"], &partition["next_offset"]), (&json!("paused"), &json!(next)));
    }

    let retries = [0, 2].map(|offset| format!("{}/retry", paths[offset]));
    let controls = ["/queues/orders/resume", "/queues/ledger/resume", "/queues/ledger/run"].map(String::from);
    retries.iter().chain(&controls).for_each(|path| drop(siding.post(path, json!({})).is(200)));
    ["orders", "ledger"].iter().for_each(|queue| siding.await_drained(queue));
    let mut arrived = scenario.target.accepted();
    assert!(arrived.iter().position(|body| body == "edited") < arrived.iter().position(|body| body == "waiting"));
    arrived.sort();
    assert_eq!(arrived, ["edited", "retry", "unfinished", "unread", "waiting"]);
    assert!(scenario.target.tries_of("unfinished")[0].header("idempotency-key").unwrap().contains(&generation));
}
