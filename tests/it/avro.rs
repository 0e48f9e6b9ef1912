//! Avro topics, with Apicurio's registry and Confluent's Python client.

use serde_json::{Value, json};

use crate::support::*;

const QUEUE: &str = "mode = 'continuous'\nformat = 'avro'";

/// Siding reaches the registry through the proxy.
fn setup() -> (Scenario, Registry, Proxy) {
    let scenario = Scenario::new();
    let registry = Registry::start(&scenario.services);
    let proxy = Proxy::to(registry.address);
    scenario.configure(&format!("providers.kafka.schema_registry.url = '{}'", Registry::url_at(proxy.address())));
    (scenario, registry, proxy)
}

fn report_schema() -> Value {
    let line = json!({ "type": "record", "name": "Line", "fields": [
        { "name": "item", "type": "string" },
        { "name": "cost", "type": { "type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2 } },
    ]});
    json!({ "type": "record", "name": "Report", "namespace": "plant", "fields": [
        { "name": "id", "type": "long" },
        { "name": "at", "type": { "type": "long", "logicalType": "timestamp-millis" } },
        { "name": "day", "type": { "type": "int", "logicalType": "date" } },
        { "name": "state", "type": { "type": "enum", "name": "State", "symbols": ["OPEN", "DONE"] }, "default": "OPEN" },
        { "name": "lines", "type": { "type": "array", "items": line } },
        { "name": "spare", "type": ["null", "Line"], "default": null },
        { "name": "readings", "type": { "type": "map", "values": ["null", "double", "string"] } },
        { "name": "photo", "type": "bytes" },
    ]})
}

/// A record with the one field `name`, a string.
fn note_schema(name: &str) -> Value {
    json!({ "type": "record", "name": unique("Note"), "fields": [{ "name": name, "type": "string" }] })
}

fn note(frame: &[u8], key: &str, text: &str) -> Record {
    Record::keyed(key, [frame, &[2 * text.len() as u8], text.as_bytes()].concat())
}

fn await_outage(siding: &Siding, path: &str, list: &str, cause: &str) {
    siding.await_api(path, |status| {
        status[list][0]["state"] == "error" && text(&status[list][0]["reason"]).contains(cause)
    });
}

#[test]
fn a_json_report_from_activemq_is_avro_for_confluents_client_and_that_clients_avro_is_json_for_an_end_point() {
    let (scenario, registry, _proxy) = setup();
    let (broker, schema) = (Broker::start(&scenario.services, "activemq"), report_schema().to_string());
    let (address, topic) = (broker.queue("IN"), Topic::named(&scenario.services, &unique("reports")));
    scenario.file("report.avsc", &schema);
    scenario.configure(&broker.provider());
    scenario.configure(&format!(
        "[sources.in]\ntype = 'amqp'\naddress = '{address}'\nkey = 'correlation_id'\ntopic = '{}'\nformat = 'avro'
         avro = {{ schema_file = 'report.avsc', register = true }}",
        topic.name
    ));
    let created = run(&mut scenario.command(&["topics", "create"]), b"").succeeds().stdout;
    assert_eq!(created.trim(), format!("Created {} with 1 partition.", topic.name));
    run(&mut scenario.command(&["check", "--connect"]), b"").succeeds();
    let latest = format!("/subjects/{}-value/versions/latest", topic.name);
    assert_eq!(registry.call(&latest, None).0, 404, "a check registers nothing");

    let report = r#"{"id": 1234567890123456789, "at": "2030-01-31T09:00:00.250+01:00", "day": "1969-12-31",
        "lines": [{"item": "pümp", "cost": 1234567890123456789012.10}, {"item": "seal", "cost": -0.05}],
        "readings": {"bar": 1.5, "state": "ok", "none": null}, "photo": "AP8B"}"#;
    let messages = json!([{ "text": report.replace("-0.05", "0.005") }, { "text": report, "correlation_id": "r-1" }]);
    broker.jms(&["send", &address], messages);
    scenario
        .configure("processors.p.routes = [{ when = \"json.state == 'DONE'\", endpoint = 'target' }, { skip = true }]");
    let inbound = scenario.queue("inbound", 1, &format!("{QUEUE}\nprocessor = 'p'"));
    let siding = scenario.start();

    let expected = json!([{ "key": "b'r-1'", "value": {
        "id": 1_234_567_890_123_456_789_i64,
        "at": "datetime.datetime(2030, 1, 31, 8, 0, 0, 250000, tzinfo=datetime.timezone.utc)",
        "day": "datetime.date(1969, 12, 31)",
        "state": "OPEN",
        "lines": [
            { "item": "pümp", "cost": "Decimal('1234567890123456789012.10')" },
            { "item": "seal", "cost": "Decimal('-0.05')" },
        ],
        "spare": null,
        "readings": { "bar": 1.5, "state": "ok", "none": null },
        "photo": r"b'\x00\xff\x01'",
    }}]);
    assert_eq!(registry.python(&topic.name, ["read", "1"], "").json(), expected);
    let registered: Value = serde_json::from_str(text(&registry.call(&latest, None).1["schema"])).unwrap();
    assert_eq!(registered, report_schema());
    let held = siding.await_parked("queue=in&status=hold", 1).remove(0);
    assert!(text(&held["error"]).contains("$.lines[1].cost must be a decimal"), "{held}");

    let value = "{'id': -9223372036854775807, 'at': datetime.datetime(1969, 12, 31, 23, 59, 59, 999000, datetime.timezone.utc), \
        'day': datetime.date(2030, 1, 31), 'state': 'DONE', 'lines': [], 'photo': b'\\x00\\xff\\x01', \
        'spare': {'item': 'a \"b\"', 'cost': Decimal('-1234567890123456789012.10')}, 'readings': {'t': float('inf'), 'u': 0.1}}";
    let lines = format!("('skipped', {})\n('k', {value})\n", value.replace("DONE", "OPEN"));
    registry.python(&inbound.topic.name, ["write", &schema], &lines);
    inbound.expect(Key { partition: 0, offset: 1 }, None);
    scenario.target.await_accepted(1);
    let request = scenario.target.requests().remove(0);
    assert_eq!(
        request.text(),
        r#"{"id":-9223372036854775807,"at":"1969-12-31T23:59:59.999Z","day":"2030-01-31","state":"DONE","lines":[],"spare":{"item":"a \"b\"","cost":-1234567890123456789012.10},"readings":{"t":"Infinity","u":0.1},"photo":"AP8B"}"#
    );
    assert_eq!([request.header("content-type"), request.header("siding-key")], [Some("application/json"), Some("k")]);
}

#[test]
fn operators_send_browse_search_edit_and_retry_json_while_the_topic_holds_avro() {
    let (scenario, registry, _proxy) = setup();
    let notes = scenario.queue("notes", 1, &format!("{QUEUE}\nmax_try_count = 1\norder_by.json = '$.text'"));
    let (subject, inner) = (format!("{}-value", notes.topic.name), format!("{}-inner", notes.topic.name));
    let first = registry.register(&subject, &note_schema("text"), json!([]));
    scenario.target.reject("wrong");
    let siding = scenario.start();
    let send = |json: &'static str| siding.call("POST", "/queues/notes/messages", Some("application/json"), json);

    assert!(send(r#"{"text": 1}"#).is(400).text().contains("$.text must be a string"));
    let lines = b"{\"text\": \"a\"}\n{\"txt\": \"b\"}\n";
    assert!(run(&mut siding.client(&["send", "notes", "--lines"]), lines).exits(2).stderr.contains("number 2"));
    send(r#"{ "text": "wrong" }"#).is(201);
    notes.expect(Key { partition: 0, offset: 0 }, None);
    let written = Tail::of(&scenario.services, &notes.topic.name).next();
    assert_eq!((written.key.as_deref(), &written.value), (Some(&b"wrong"[..]), &note(&first, "", "wrong").value));
    assert_eq!(written.header_text("content-type"), None);

    // A version registered since, whose type is in another subject, is found when a message needs it.
    let part = note_schema("text");
    registry.register(&inner, &part, json!([]));
    let second = json!({ "type": "record", "name": "Outer", "fields": [{ "name": "part", "type": part["name"] }] });
    registry.register(&subject, &second, json!([{ "name": part["name"], "subject": inner, "version": 1 }]));
    eventually("the new version", || send(r#"{"part": {"text": "b"}}"#).status == 201);
    notes.expect(Key { partition: 0, offset: 1 }, None);
    let browsed = siding.list("/queues/notes/messages", "from=earliest");
    assert_eq!(column(&browsed, "payload"), [r#"{"text":"wrong"}"#, r#"{"part":{"text":"b"}}"#]);

    let held = siding.await_parked("status=hold&text=%22wrong%22", 1).remove(0);
    let payload = format!("/parked/{}/payload", held["id"]);
    assert!(siding.call("PUT", &payload, None, r#"{"text": null}"#).is(400).text().contains("$.text must be a string"));
    siding.call("PUT", &payload, None, r#"{"text": "right"}"#).is(200);
    assert_eq!(siding.call("GET", &payload, None, "").text(), r#"{"text":"right"}"#);
    assert_eq!(siding.call("GET", &format!("{payload}?revision=0"), None, "").text(), r#"{"text":"wrong"}"#);
    siding.cli(&["parked", "retry", &id(&held), "--wait"]).succeeds();
    scenario.target.await_accepted(2);
    assert!(scenario.target.accepted().contains(&r#"{"text":"right"}"#.into()));

    let routed = run(&mut scenario.command(&["route", "notes", "-"]), br#"{"part": {"text": "c"}}"#).succeeds();
    assert!(routed.stdout.contains(r#"{"part":{"text":"c"}}"#), "{routed:?}");
}

#[test]
fn a_record_that_cannot_be_decoded_is_held_once_with_the_reason_and_the_rest_flow() {
    let (scenario, registry, _proxy) = setup();
    let notes = scenario.queue("notes", 1, QUEUE);
    let good = registry.register(&format!("{}-value", notes.topic.name), &note_schema("text"), json!([]));
    let nulls = registry.register(&unique("nulls"), &json!({ "type": "array", "items": "null" }), json!([]));
    let chain = json!({ "type": "record", "name": "Chain", "fields": [{ "name": "next", "type": ["null", "Chain"] }] });
    let chain = registry.register(&unique("chain"), &chain, json!([]));
    let huge = b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f";
    let bad = [
        (br#"{"text": "json"}"#.to_vec(), "does not start with a zero byte"),
        (Vec::new(), "does not start with a zero byte"),
        (b"\0\x7f\xff\xff\xff\0".to_vec(), "the registry does not have it"),
        ([&good[..], huge].concat(), "ends too soon"),
        ([&nulls[..], huge].concat(), "over the max_message_size"),
        ([chain, vec![2; 500_000]].concat(), "nests more than 100 deep"),
    ];
    notes.send(bad.iter().map(|(value, _)| Record::new(value.clone())));
    notes.send([note(&good, "a", "fine"), Record { key: Some("a".into()), ..Record::default() }]);
    let siding = scenario.start();

    let held = siding.await_parked("status=hold", bad.len());
    for (row, (_, reason)) in held.iter().zip(&bad) {
        assert!(text(&row["error"]).contains(reason) && row["tries"] == 1, "{row}");
    }
    scenario.target.await_accepted(2);
    assert_eq!(scenario.target.accepted(), [r#"{"text":"fine"}"#, ""]);
    assert_eq!(scenario.target.requests()[1].header("siding-tombstone"), Some("true"));
    assert!(siding.peak_rss() < 300 << 20);

    // It is shown as it is, and an edit takes the subject's schema.
    let payload = format!("/parked/{}/payload", held[0]["id"]);
    let shown = siding.call("GET", &payload, None, "").body;
    assert_eq!(shown, bad[0].0);
    siding.call("PUT", &payload, None, shown).is(200);
    siding.cli(&["parked", "retry", &id(&held[0]), "--wait"]).succeeds();
    assert_eq!(scenario.target.accepted()[2], r#"{"text":"json"}"#);
}

#[test]
fn a_registry_that_is_away_parks_nothing_and_uses_no_try_for_records_parked_rows_and_sources() {
    let (scenario, registry, proxy) = setup();
    let notes = scenario.queue("notes", 1, &format!("{QUEUE}\nmax_try_count = 1"));
    let old = registry.register(&unique("old"), &note_schema("old"), json!([]));
    let new = registry.register(&format!("{}-value", notes.topic.name), &note_schema("new"), json!([]));
    scenario.target.reject("first");
    notes.send([note(&old, "a", "first")]);
    let siding = scenario.start();
    let held = siding.await_parked("status=hold", 1).remove(0);

    // A schema that is known needs no registry, and nothing passes the record whose schema is not.
    proxy.cut();
    scenario.target.answer(|_| Reply::ok());
    notes.send([note(&old, "b", "1"), note(&new, "b", "2"), note(&old, "b", "3")]);
    await_outage(&siding, "/queues/notes", "partitions", "schema registry");
    scenario.target.await_accepted(1);
    throughout(seconds(4), "only the first has gone", || scenario.target.accepted() == [r#"{"old":"1"}"#]);
    siding.call("POST", "/queues/notes/messages", None, r#"{"new": "x"}"#).is(503);
    assert_eq!(siding.list("/parked", "").len(), 1);
    proxy.mend();
    scenario.target.await_accepted(3);
    assert_eq!(scenario.target.accepted(), [r#"{"old":"1"}"#, r#"{"new":"2"}"#, r#"{"old":"3"}"#]);
    siding.await_state("notes", 0, "running");

    // After a restart no schema is known.
    proxy.cut();
    std::fs::create_dir(scenario.folder().join("inbox")).unwrap();
    scenario.file("inbox/note.json", r#"{"new": "from a file"}"#);
    scenario.configure("sources.drop = { type = 'directory', directory = 'inbox', min_age = '0s', queue = 'notes' }");
    siding.restart();
    assert_eq!(siding.call("GET", &format!("/parked/{}/payload", held["id"]), None, "").text(), r#"{"old":"first"}"#);
    siding.cli(&["parked", "retry", &id(&held)]).succeeds();
    await_outage(&siding, "/queues/notes", "partitions", "schema registry");
    await_outage(&siding, "/sources", "items", "schema registry");
    let detail = || siding.get(&format!("/parked/{}", held["id"]));
    let history = detail()["history"].clone();
    throughout(seconds(2), "it is untried", || detail()["tries"] == 0 && detail()["history"] == history);
    assert_eq!(siding.list("/parked", "").len(), 1);
    notes.expect(Key { partition: 0, offset: 4 }, None);
    proxy.mend();
    scenario.target.await_accepted(5);
    siding.await_parked("status=delivered", 1);
    assert!(scenario.target.accepted().contains(&r#"{"new":"from a file"}"#.into()));
}

#[test]
fn a_single_run_ends_on_a_wrong_registry_path_without_parking_and_delivers_once_it_is_corrected() {
    let (scenario, registry, proxy) = setup();
    let notes = scenario.queue("notes", 1, &format!("{QUEUE}\nretry_backoff = ['0s']"));
    notes.send([note(&registry.register(&unique("note"), &note_schema("text"), json!([])), "a", "late")]);
    let once = || run(&mut scenario.command(&["serve", "--once"]), b"");
    scenario.configure(&format!("providers.kafka.schema_registry.url = 'http://{}'", proxy.address()));
    assert!(run(&mut scenario.command(&["check", "--connect"]), b"").exits(1).stdout.contains("check the path"));
    assert!(once().exits(3).stderr.contains("check the path"));

    // The second run parks it for a retry, and the third must fetch its schema again for that.
    scenario.configure(&format!("providers.kafka.schema_registry.url = '{}'", Registry::url_at(proxy.address())));
    scenario.target.reject("late");
    once().exits(3);
    scenario.target.answer(|_| Reply::ok());
    once().succeeds();
    assert_eq!(scenario.target.accepted(), [r#"{"text":"late"}"#]);
}

/// The registry here is a double, since the real one has no logins and always behaves.
#[test]
fn a_registry_gets_the_login_and_its_refusals_and_endless_or_missing_answers_are_outages() {
    let (scenario, double) = (Scenario::new(), Target::start());
    let login = "username = 'siding', password = 'registry-secret'";
    scenario.configure(&format!("providers.kafka.schema_registry = {{ url = '{}/r/', {login} }}", double.url()));
    scenario.queue("notes", 1, QUEUE).send([note(b"\0\0\0\0\x07", "a", "hello")]);
    double.answer(|_| Reply::status(401).body(r#"{"error_code": 401, "message": "registry-secret is wrong"}"#));
    let siding = scenario.start();
    await_outage(&siding, "/queues/notes", "partitions", "answered 401");
    assert!(!format!("{}{}", siding.get("/queues/notes"), siding.log()).contains("registry-secret"));
    double.answer(|_| Reply::ok().endless_body());
    await_outage(&siding, "/queues/notes", "partitions", "over 4MiB");
    double.answer(|_| Reply::never());
    await_outage(&siding, "/queues/notes", "partitions", "did not answer within 10s");
    double.answer(|_| Reply::ok().body(r#"{"schema": "\"string\""}"#));
    scenario.target.await_accepted(1);
    assert_eq!(scenario.target.accepted(), [r#""hello""#]);
    let request = double.requests().remove(0);
    assert_eq!(request.path, format!("/r/schemas/ids/7?subject={}-notes-value", scenario.name));
    assert_eq!(request.header("authorization"), Some("Basic c2lkaW5nOnJlZ2lzdHJ5LXNlY3JldA=="));
}

#[test]
fn a_bulk_correction_changes_avro_under_its_own_schema_and_leaves_what_does_not_fit() {
    let (scenario, registry, _proxy) = setup();
    let notes = scenario.queue("notes", 1, &format!("{QUEUE}\nmax_try_count = 1"));
    let frame = registry.register(&unique("notes"), &note_schema("text"), json!([]));
    scenario.target.reject("WRONG");
    notes.send([note(&frame, "a", "WRONG"), note(&frame, "b", "WRONG")]);
    let siding = scenario.start();
    siding.await_parked("status=hold", 2);
    let edit = |set: Value| {
        let changes = json!([{ "json": "$.text", "set": set }]);
        let request = json!({ "action": "edit", "filter": { "queue": "notes" }, "changes": changes, "retry": true });
        let result = siding.post("/parked/bulk", request).is(200).json();
        json!([result["count"], result["preview"]["unreadable"]])
    };
    assert_eq!((edit(Value::Null), edit("right".into())), (json!([0, 2]), json!([2, 0])));
    scenario.target.await_accepted(2);
    assert_eq!(scenario.target.accepted(), [r#"{"text":"right"}"#; 2]);
}
