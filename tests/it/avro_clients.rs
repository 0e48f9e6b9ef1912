//! What Confluent's clients and registry do beyond the plain case: odd names, bare bytes, unions, contexts and GUIDs.

use serde_json::{Value, json};

use crate::{endpoints::sql::Db, support::*};

const QUEUE: &str = "mode = 'continuous'\nformat = 'avro'\nmax_try_count = 1";

fn setup() -> (Scenario, Registry) {
    let scenario = Scenario::new();
    let registry = Registry::start(&scenario.services);
    scenario.configure(&format!("providers.kafka.schema_registry.url = '{}'", Registry::url_at(registry.address)));
    (scenario, registry)
}

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let fields: Value = fields.iter().map(|(name, kind)| json!({ "name": name, "type": kind })).collect();
    json!({ "type": "record", "name": name, "fields": fields })
}

#[test]
fn odd_names_bare_bytes_and_floats_cross_both_ways_with_confluents_client() {
    let (scenario, registry) = setup();
    let order = record("shop-db.public.orders.Value", &[("price", json!("float"))]);
    let cases = [
        (
            "orders",
            order,
            "{'price': 1.5}",
            r#"{"price":1.5}"#,
            r#"{"price": 0.30000000000000004}"#,
            json!({ "price": f64::from(0.3_f32) }),
        ),
        ("blobs", json!("bytes"), r"b'\x02\xff'", r#""Av8=""#, r#""AP8=""#, json!(r"b'\x00\xff'")),
    ];
    let queues = cases.each_ref().map(|case| scenario.queue(case.0, 1, QUEUE));
    let siding = scenario.start();
    for ((name, schema, written, delivered, sent, read), queue) in cases.iter().zip(queues) {
        (0..2).for_each(|offset| queue.expect(Key { partition: 0, offset }, None));
        registry.python(&queue.topic.name, ["write", &schema.to_string()], &format!("('k', {written})"));
        eventually(delivered, || scenario.target.accepted().contains(&delivered.to_string()));
        siding.call("POST", &format!("/queues/{name}/messages"), None, *sent).is(201);
        assert_eq!(&registry.python(&queue.topic.name, ["read", "2"], "").json()[1]["value"], read);
    }
}

#[test]
fn a_receiver_is_told_which_record_a_union_holds_and_an_edit_or_a_sender_keeps_to_it() {
    let (scenario, registry) = setup();
    let schema = json!(["shop.Made", "shop.Cancelled"].map(|name| record(name, &[("id", json!("string"))])));
    let routes = "[{ when = \"headers['siding-avro-type'] == 'shop.Made'\", skip = true }, { endpoint = 'target' }]";
    scenario.configure(&format!("processors.p.routes = {routes}"));
    let events = scenario.queue("events", 1, &format!("{QUEUE}\nprocessor = 'p'"));
    let lines = "('a', ('shop.Made', {'id': 'made'}))\n('b', ('shop.Cancelled', {'id': 'wrong'}))";
    registry.python(&events.topic.name, ["write", &schema.to_string()], lines);
    (1..3).for_each(|offset| events.expect(Key { partition: 0, offset }, None));
    scenario.target.reject("wrong");
    let siding = scenario.start();

    let held = siding.await_parked("status=hold", 1).remove(0);
    siding.call("PUT", &format!("/parked/{}/payload", held["id"]), None, r#"{"id": "right"}"#).is(200);
    siding.cli(&["parked", "retry", &id(&held), "--wait"]).succeeds();
    let send = ["send", "events", "--header", "siding-avro-type=shop.Cancelled"];
    run(&mut siding.client(&send), br#"{"id": "sent"}"#).succeeds();
    scenario.target.await_accepted(2);
    let requests = scenario.target.requests();
    assert_eq!(
        Vec::from_iter(requests.iter().map(Request::text)),
        ["wrong", "right", "sent"].map(|id| json!({ "id": id }).to_string())
    );
    for request in requests {
        let told = ["siding-avro-type", "siding-avro-branches"].map(|name| request.header(name));
        assert_eq!(told, [Some("shop.Cancelled"), Some(r#"{"$":"shop.Cancelled"}"#)]);
    }
}

/// A double, since the real registry here has no contexts and no GUIDs. Its id 1 is another schema in each context.
fn registry_with_contexts(request: &Request) -> Reply {
    let url = url::Url::parse(&format!("http://registry{}", request.path)).unwrap();
    let query = |name| url.query_pairs().find(|(own, _)| own == name).map(|(_, value)| value.into_owned());
    let pair = |first, second| record("Pair", &[(first, json!("string")), (second, json!("string"))]).to_string();
    let referring =
        json!({ "schema": r#""Pair""#, "references": [{ "name": "Pair", "subject": "pair", "version": 1 }] });
    let found = match (url.path(), query("subject").as_deref()) {
        ("/schemas/ids/1", Some(":.plant:moves-value")) => Some(json!({ "schema": pair("from", "to") })),
        ("/schemas/ids/1", None) => Some(json!({ "schema": pair("to", "from") })),
        // It is under a subject that is named after its record.
        ("/schemas/ids/2", Some(":.plant:")) => Some(referring),
        ("/subjects/:.plant:pair/versions/1", _) => query("deleted").map(|_| json!({ "schema": pair("old", "new") })),
        ("/schemas/guids/07070707-0707-0707-0707-070707070707", _) => Some(json!({ "schema": pair("left", "right") })),
        _ => None,
    };
    found.map_or(Reply::status(404).body(r#"{"error_code": 40403}"#), |found| Reply::ok().body(found.to_string()))
}

#[test]
fn an_id_is_looked_up_in_the_subjects_context_and_a_header_may_hold_an_id_or_a_guid() {
    let (scenario, double) = (Scenario::new(), Target::start());
    double.answer(registry_with_contexts);
    scenario.configure(&format!("providers.kafka.schema_registry.url = '{}'", double.url()));
    let moves = scenario.queue("moves", 1, &format!("{QUEUE}\navro.subject = ':.plant:moves-value'"));
    moves.send([
        Record::keyed("k", b"\0\0\0\0\x01\x02a\x02b"),
        Record::keyed("k", b"\0\0\0\0\x02\x02a\x02b"),
        Record::keyed("k", b"\x02a\x02b").header("__value_schema_id", b"\0\0\0\0\x01"),
        Record::keyed("k", b"\0\x0awrong").header("__value_schema_id", [&[1][..], &[7; 16]].concat()),
    ]);
    scenario.target.reject("wrong");
    let siding = scenario.start();
    let held = siding.await_parked("status=hold", 1).remove(0);
    let edit = |json: &'static str| siding.call("PUT", &format!("/parked/{}/payload", held["id"]), None, json);
    assert!(edit(r#"{"from": "a", "to": "b"}"#).is(400).text().contains("$.left is missing"));
    edit(r#"{"left": "", "right": "b"}"#).is(200);
    siding.cli(&["parked", "retry", &id(&held), "--wait"]).succeeds();
    let moved = r#"{"from":"a","to":"b"}"#;
    assert_eq!(scenario.target.accepted(), [moved, r#"{"old":"a","new":"b"}"#, moved, r#"{"left":"","right":"b"}"#]);
}

#[test]
fn avros_bytes_arrays_and_nulls_reach_sql_as_such_and_a_string_that_looks_like_base64_stays_text() {
    let schema = record(
        "Part",
        &[
            ("photo", json!(["null", "bytes"])),
            ("hashes", json!({ "type": "array", "items": { "type": "fixed", "name": "Hash", "size": 1 } })),
            ("note", json!("string")),
            ("total", json!(["null", "double"])),
        ],
    );
    let on_postgres =
        ("a bytea, b bytea[], c bytea, d numeric", "t::text", r#"("\\x00ff","{""\\\\x07""}","\\x4150383d",)"#);
    let on_sqlite = ("a, b, c, d", "quote(a) || b || quote(c) || quote(d)", r#"X'00FF'["Bw=="]'AP8='NULL"#);
    for (open, (columns, shown, expected)) in [Db::postgres, Db::sqlite].into_iter().zip([on_postgres, on_sqlite]) {
        let (scenario, double) = (Scenario::new(), Target::start());
        let (db, answer) = (open(&scenario), json!({ "schema": schema.to_string() }).to_string());
        double.answer(move |_| Reply::ok().body(answer.clone()));
        db.run(&format!("CREATE TABLE t ({columns})"));
        scenario.configure(&format!(
            r#"providers.kafka.schema_registry.url = '{}'
               endpoints.db.statement = 'INSERT INTO t VALUES ($1, $2, $3, $4)'
               endpoints.db.parameters = ['json.photo', 'json.hashes', 'json.note', "raw('$.total')"]"#,
            double.url()
        ));
        let parts = scenario.queue("parts", 1, &format!("{QUEUE}\nendpoint = 'db'"));
        parts.topic.produce(None, [Record::new(b"\0\0\0\0\x01\x02\x04\x00\xff\x02\x07\x00\x08AP8=\x00")]);
        scenario.start();
        db.await_count("t", 1);
        assert_eq!(db.run(&format!("SELECT {shown} FROM t")), [expected]);
    }
}
