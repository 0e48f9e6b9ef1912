//! One marked value is looked for wherever someone who may not see it could look, and after it has been erased.

use base64::{Engine as _, prelude::BASE64_STANDARD as BASE64};
use serde_json::{Value, json};

use crate::support::*;

const MARKED: &str = "QZ-7731-MARKED";
/// In the payroll's messages, and not masked.
const PLAIN: &str = "Lena-Plain";
const TOKENS: &str = "[auth.tokens]
    admin = { token = 'admin', role = 'operator', unmasked = true }
    operator = { token = 'operator', role = 'operator' }
    viewer = { token = 'viewer', role = 'viewer' }
    monitor = { token = 'monitor', role = 'monitor', unmasked = true }
    gis = { token = 'gis', role = 'operator', systems = ['GIS'], unmasked = true }
    sender = { token = 'sender', role = 'sender' }";
const MASK: &str = "[{ json = '$.ssn' }, { xml = '//SSN' }, { header = 'ssn' }]";
const TRACKED: &str = "max_try_count = 1\ntracking = { store_payload = true, receipt = 'reply.body' }";

fn slip(note: &str) -> Value {
    json!({"name": PLAIN, "ssn": MARKED, "note": note})
}

fn of_payroll(key: &str, payload: impl ToString) -> Record {
    Record::keyed(key, payload.to_string()).header("system", "PAYROLL").header("ssn", MARKED).header("copy", MARKED)
}

/// Every reply quotes its request.
fn echo(scenario: &Scenario) {
    scenario.target.answer(|request| {
        let status = [("bad", 400), ("away", 503)].into_iter().find(|(word, _)| request.text().contains(word));
        Reply::status(status.map_or(200, |(_, status)| status))
            .body(format!("refused {}", request.text().to_lowercase()))
    });
}

fn has(text: &str, value: &str) -> bool {
    text.to_lowercase().contains(&value.to_lowercase())
}

/// The answer of every route that the API's own description has, but for those that would stop the queues.
fn every_answer(siding: &Siding, parked: &[Value], tracked: &[Value]) -> Vec<(String, String)> {
    let document = siding.request("GET", "/api/openapi.json", &[("authorization", "Bearer admin")], "").json();
    let mut asked = Vec::new();
    for (route, operations) in document["paths"].as_object().unwrap() {
        let ids = match route {
            _ if route.contains("tracking/{id}") => tracked.iter().map(id).collect(),
            _ if route.contains("actions/{id}") => (1..6).map(|id| id.to_string()).collect(),
            _ if route.contains("{id}") => parked.iter().map(id).collect(),
            _ => vec![String::new()],
        };
        let queries: &[&str] = match route.trim_start_matches("/api/v1") {
            "/tracking" => &["search=*", "search=clean"],
            "/parked/fields.csv" => &["status=all&fields=$.ssn,$.name,//SSN"],
            "/parked/{id}/payload" => &["", "revision=0"],
            "/tracking/{id}/payload" => &["", "edited=true"],
            "/queues/{queue}/messages" => &["from=earliest"],
            "/alerts" => &["all=true"],
            route if route.starts_with("/parked") && !route.contains('{') || route == "/error-groups" => {
                &["status=all"]
            }
            _ => &[""],
        };
        for (id, queue) in ids.iter().flat_map(|id| ["staff", "strict", "down"].map(|queue| (id, queue))) {
            let path = route.replace("{id}", id).replace("{queue}", queue);
            asked.extend(
                queries
                    .iter()
                    .filter(|_| operations["get"].is_object())
                    .map(|it| ("GET", format!("{path}?{it}"), String::new())),
            );
        }
    }
    for action in ["retry", "hold", "delete", "note"] {
        let request = json!({"action": action, "filter": {"status": "all"}, "dry_run": true});
        asked.push(("POST", "/api/v1/parked/bulk".into(), request.to_string()));
    }
    for change in [
        json!({"replace": "bad", "with": "good"}),
        json!({"replace": "\"ssn\":", "with": "\"x\":"}),
        json!({"json": "$.ssn", "set": "1"}),
    ] {
        let request = json!({"action": "edit", "filter": {"status": "open"}, "changes": [change], "dry_run": true});
        asked.push(("POST", "/api/v1/parked/bulk".into(), request.to_string()));
    }
    let sheet = parked.iter().map(|message| format!("{},{},x\n", id(message), message["revision"])).collect::<String>();
    asked.push(("POST", "/api/v1/parked/import".into(), format!("id,revision,$.ssn\n{sheet}")));
    asked.push(("POST", "/api/v1/tracking/reconcile".into(), "clean\nedited".into()));
    asked.push(("POST", "/api/v1/erase".into(), json!({"text": PLAIN, "dry_run": true}).to_string()));
    asked.sort();
    asked.dedup();
    assert!(asked.len() > 80, "{asked:?}");
    let answer = |(method, path, body): (&str, String, String)| {
        let response = siding.call(method, &format!("/../..{path}"), None, body);
        assert!(response.status < 500, "{path}: {}", response.text());
        (path, response.text())
    };
    asked.into_iter().map(answer).collect()
}

fn only_the_unmasked_and_the_target_get_a_masked_value(scenario: Scenario) {
    let (hook, collector) = (Target::start(), Target::start());
    scenario.configure(TOKENS);
    scenario.configure(&format!(
        "service.otlp_url = '{}'
         alerts.hook = {{ type = 'webhook', url = '{}' }}
         endpoints.other = {{ type = 'http', url = '{}/other' }}
         processors.staff.routes = [{{ system = 'PAYROLL', endpoint = 'target', mask = {MASK} }}, {{ endpoint = 'target' }}]",
        collector.url(),
        hook.url(),
        scenario.target.url()
    ));
    scenario.set_env("RUST_LOG", "debug");
    let staff = scenario.queue("staff", 1, &format!("mode = 'continuous'\nprocessor = 'staff'\n{TRACKED}"));
    let strict = scenario.queue("strict", 1, &format!("mode = 'sequential'\nmask = {MASK}\n{TRACKED}"));
    let down = scenario.queue("down", 1, &format!("mode = 'continuous'\nmask = {MASK}\nendpoint = 'other'"));
    echo(&scenario);
    staff.send([
        of_payroll("clean", slip("fine")),
        of_payroll("edited", slip("bad")),
        of_payroll(MARKED, slip("bad too")),
        of_payroll("xml", format!("<P><SSN>{MARKED}</SSN><N>bad</N></P>")),
        of_payroll("broken", format!("{{\"bad\": \"{MARKED}\"")),
        Record::keyed("map", "bad map").header("system", "GIS"),
    ]);
    strict.send([of_payroll("k", slip("bad"))]);
    down.excuse(&down.send([of_payroll("k", slip("away"))]));
    let siding = scenario.start();
    siding.use_token("admin");
    let held = siding.await_parked("queue=staff&status=hold", 5);
    siding.await_state("strict", 0, "blocked");
    siding.await_state("down", 0, "endpoint_down");

    siding.use_token("operator");
    let path = format!("/parked/{}/payload", id(&held[0]));
    let shown = siding.call("GET", &path, None, "").is(200).text();
    assert_eq!(shown, slip("bad").to_string().replace(MARKED, "[masked]"));
    siding.call("PUT", &path, None, shown.replace("ssn", "open")).is(400);
    siding.call("PUT", &format!("/parked/{}/payload", id(&held[3])), None, "{}").is(403);
    siding.call("PUT", &path, None, shown.replace("bad", "mended")).is(200);
    siding.cli(&["parked", "retry", &id(&held[0]), "--wait"]).succeeds();
    assert!(scenario.target.accepted().contains(&slip("mended").to_string()));
    siding.cli(&["parked", "edit", "--queue", "staff", "--replace", "too", "also", "--yes"]);
    siding.use_token("admin");
    let corrected = siding.call("GET", &format!("/parked/{}/payload", id(&held[1])), None, "").text();
    assert_eq!(corrected, slip("bad also").to_string());
    siding.cli(&["parked", "note", "--text", MARKED, "--note", &format!("is {MARKED} right?"), "--yes"]).succeeds();
    siding.cli(&["parked", "export", "--text", MARKED]).succeeds();

    let (parked, tracked) = (siding.list("/parked", "status=all"), siding.list("/tracking", "search=*"));
    let showing = |token: &str, value: &str| {
        siding.use_token(token);
        let shows = |(_, answer): &(String, String)| has(answer, value) || answer.contains(&BASE64.encode(value));
        Vec::from_iter(every_answer(&siding, &parked, &tracked).into_iter().filter(shows))
    };
    assert!(showing("admin", MARKED).len() > 20 && showing("viewer", PLAIN).len() > 20);
    for (token, value) in [
        ("operator", MARKED),
        ("viewer", MARKED),
        ("monitor", MARKED),
        ("monitor", PLAIN),
        ("gis", MARKED),
        ("gis", PLAIN),
        ("sender", PLAIN),
    ] {
        assert_eq!(showing(token, value), [], "{token}");
    }

    let found = |token: &str| {
        siding.use_token(token);
        let searches = [
            ("/parked", "text=7731"),
            ("/error-groups", "text=7731"),
            ("/parked", &format!("key={MARKED}")),
            ("/tracking", "search=QZ*"),
            ("/tracking", &format!("search={MARKED}")),
            ("/parked", "text=lena-p"),
        ];
        let was = json!({"action": "edit", "filter": {"queue": "staff"}, "changes": [{"json": "$.ssn", "was": MARKED, "set": "1"}], "dry_run": true});
        let by_condition = siding.post("/parked/bulk", was).json()["count"] != 0;
        (searches.map(|(path, query)| !siding.list(path, query).is_empty()), by_condition)
    };
    assert_eq!(
        [found("admin"), found("operator")],
        [([true; 6], true), ([false, false, false, false, false, true], false)]
    );
    assert!(siding.list("/tracking", "search=clean")[0]["sha256"].is_null());
    siding.use_token("monitor");
    assert!(text(&siding.list("/error-groups", "")[0]["example"]).starts_with("HTTP 400"));
    assert_eq!(siding.get("/queues/strict")["partitions"][0]["cause"], "message_failed");
    siding.call("GET", "/parked?text=a", None, "").is(403);

    siding.use_token("admin");
    let readings = siding.list("/audit", "actor=VIEWER&action=read,export");
    for (action, target) in [
        ("read", format!("parked message {}", id(&held[0]))),
        ("read", "offsets 0 to 5 of staff-0".into()),
        ("export", "parked messages with status".into()),
        ("read", "tracked message".into()),
    ] {
        assert!(
            readings.iter().any(|it| it["action"] == action && text(&it["target"]).starts_with(&target)),
            "{target}: {readings:#?}"
        );
    }
    eventually("an error has been announced", || hook.accepted().iter().any(|notice| has(notice, PLAIN)));
    scenario.verify();
    siding.stop();
    for (place, text) in
        [("log", siding.log()), ("notices", hook.accepted().concat()), ("spans", collector.accepted().concat())]
    {
        assert!(has(&text, "[masked]") && !has(&text, MARKED), "{place}: {text}");
    }
}

#[test]
fn a_new_mask_also_hides_the_errors_that_are_stored_already() {
    let scenario = Scenario::new();
    scenario.queue("staff", 1, &format!("mode = 'sequential'\n{TRACKED}")).send([of_payroll("k", slip("bad"))]);
    echo(&scenario);
    let siding = scenario.start();
    let held = id(&siding.await_parked("status=hold", 1)[0]);
    let paths = ["/queues", "/error-groups", "/tracking?search=k", &format!("/parked/{held}")].map(String::from);
    assert!(paths.iter().all(|path| has(&siding.get(path).to_string(), MARKED)));
    scenario.configure(&format!("queues.staff.mask = {MASK}"));
    siding.restart();
    for path in paths {
        siding.await_api(&path, |answer| has(&answer.to_string(), "[masked]") && !has(&answer.to_string(), MARKED));
    }
}

fn stored(scenario: &Scenario, database: Option<&str>) -> String {
    let Some(url) = database else {
        let files = ["siding.db", "siding.db-wal"].map(|name| std::fs::read(scenario.folder().join(name)).unwrap());
        return String::from_utf8_lossy(&files.concat()).into_owned();
    };
    let tables = sql(url, "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'");
    let rows = tables
        .iter()
        .flat_map(|table| sql(url, &format!("SET bytea_output = 'escape'; SELECT t::text FROM {table} t")));
    rows.collect()
}

fn erases(scenario: &Scenario, database: Option<&str>) {
    let staff = scenario.queue(
        "staff",
        1,
        "mode = 'continuous'\nmax_try_count = 1\ntracking = { store_payload = true, search.json = '$.name' }",
    );
    echo(scenario);
    let other = |key, note: &str| Record::keyed(key, json!({"name": "Other", "note": note}).to_string());
    let sent = staff.send([
        of_payroll("a", slip("fine")),
        of_payroll("b", slip("bad")),
        of_payroll("c", slip("bad")),
        other("c", "behind"),
        other("d", "bad"),
    ]);
    staff.excuse(&sent[1..3]);
    let siding = scenario.start();
    let held = siding.await_parked("status=hold", 3);
    siding.await_parked("status=waiting", 1);
    siding.await_api("/alerts", |alerts| has(&alerts.to_string(), MARKED));
    siding
        .cli(&["parked", "delete", "--key", "b", "--text", MARKED, "--yes", "--note", &format!("asked by {MARKED}")])
        .succeeds();
    siding.cli(&["parked", "note", &id(&held[1]), "--note", &format!("ask {PLAIN}")]).succeeds();
    assert!(has(&stored(scenario, database), MARKED));

    let preview = siding.cli(&["erase", "--text", &MARKED.to_lowercase(), "--dry-run", "--json"]).json();
    assert_eq!(
        [&preview["messages"], &preview["tracking_entries"], &preview["open"][0]["id"]],
        [&json!(1), &json!(2), &held[1]["id"]]
    );
    let by_value = siding.cli(&["erase", "--search", PLAIN, "--dry-run", "--json"]).json();
    assert_eq!([&by_value["messages"], &by_value["open"]], [&preview["messages"], &preview["open"]]);
    for (request, status) in [
        (json!({"text": MARKED, "open": true}), 400),
        (json!({"text": MARKED, "note": MARKED}), 400),
        (json!({"text": "QZ"}), 400),
        (json!({"text": MARKED, "selection": "0"}), 409),
    ] {
        siding.post("/erase", request).is(status);
    }
    siding.cli(&["erase", "--text", MARKED]).exits(2);
    assert!(siding.cli(&["erase", "--text", MARKED, "--yes"]).exits(1).stdout.contains("still hold it"));
    assert_eq!(column(&siding.list("/parked", "status=all&key=c"), "status"), ["hold", "waiting"]);
    assert!(siding.list("/parked", "status=deleted").is_empty());

    siding.cli(&["erase", "--text", MARKED, "--open", "--yes", "--note", "request 12"]).succeeds();
    let left = stored(scenario, database);
    assert!(!has(&left, MARKED) && !has(&left, PLAIN) && has(&left, "Other"));
    assert_eq!(column(&siding.list("/audit", "action=erase"), "count"), [1, 2]);
    staff.send([other("c", "later")]);
    scenario.target.await_accepted(3);
    assert_eq!(column(&siding.await_parked("", 1), "id"), [held[2]["id"].clone()]);

    siding.cli(&["queue", "pause", "staff"]).succeeds();
    siding.await_state("staff", 0, "paused");
    staff.excuse(&staff.send([of_payroll("e", slip("fine"))]));
    siding.await_api("/queues/staff", |queue| queue["lag"] == 1);
    let erased = siding.cli(&["erase", "--text", MARKED, "--yes"]).succeeds();
    assert!(erased.stdout.contains("Messages of staff are still in Kafka"));
}

#[test]
fn after_an_erasure_the_bytes_are_gone_from_sqlites_files() {
    erases(&Scenario::new(), None);
}

#[test]
fn after_an_erasure_no_row_of_postgres_has_the_value() {
    let scenario = Scenario::new();
    erases(&scenario, Some(&scenario.use_postgres()));
}

on_both_databases!(only_the_unmasked_and_the_target_get_a_masked_value);
