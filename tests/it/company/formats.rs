//! Protobuf, JSON Schema and keys with schemas, against Confluent's Python client; and CloudEvents.

use serde_json::json;

use super::{CONTINUOUS, says};
use crate::support::*;

const SITE: &str = "syntax = 'proto3'; package plant; message Site { string id = 1; }";
const ORDER: &str = "syntax = 'proto3'; package shop; import 'site.proto'; import 'google/protobuf/timestamp.proto';
    message Other {}
    message Events { message Order { int64 id = 1; uint64 sum = 2; plant.Site site = 3; google.protobuf.Timestamp at = 4;
        map<string, int32> lines = 5; } }";
const PROTOBUF: &str = "from order_pb2 import Events
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer, ProtobufDeserializer
";

fn setup(keys: &str) -> (Scenario, Registry, std::sync::Arc<Queue>) {
    let scenario = Scenario::new();
    scenario.unchecked();
    let registry = Registry::start(&scenario.services);
    scenario.configure(&format!("providers.kafka.schema_registry.url = '{}'", Registry::url_at(registry.address)));
    let queue = scenario.queue("orders", 1, &format!("{CONTINUOUS}\n{keys}"));
    (scenario, registry, queue)
}

fn python(scenario: &Scenario, registry: &Registry, queue: &Queue, program: &str) -> String {
    registry.python(&queue.topic.name, ["run", scenario.folder().to_str().unwrap()], program).stdout
}

fn correct_all(node: &Siding, change: &str) {
    node.await_parked("status=hold", 1);
    node.cli(&["parked", "edit", "--queue", "orders", "--set", change, "--retry", "--yes"]).succeeds();
}

#[test]
fn protobuf_crosses_both_ways_and_is_browsed_and_corrected_as_json() {
    let (scenario, registry, queue) = setup("format = 'registry'\nregistry.message = 'shop.Events.Order'");
    scenario.file("site.proto", SITE);
    scenario.file("order.proto", ORDER);
    let write = "order = Events.Order(id=-2**63 + 1, sum=2**64 - 1, site={'id': 'BEDFROD'}, lines={'b': 2, 'a': 0})
order.at.FromJsonString('2030-01-31T08:00:00.5Z')
produce([('k', ProtobufSerializer(Events.Order, registry)(order, context))])";
    python(&scenario, &registry, &queue, &format!("{PROTOBUF}{write}"));
    let order = |site: &str| {
        format!(
            r#"{{"id":-9223372036854775807,"sum":18446744073709551615,"site":{{"id":"{site}"}},"at":"2030-01-31T08:00:00.500Z","lines":{{"a":0,"b":2}}}}"#
        )
    };
    scenario.target.reject("BEDFROD");
    let node = scenario.start();
    correct_all(&node, "$.site.id=BEDFORD");
    scenario.target.await_accepted(1);
    let requests = scenario.target.requests();
    assert_eq!(Vec::from_iter(requests.iter().map(Request::text)), [order("BEDFROD"), order("BEDFORD")]);
    assert_eq!(requests[1].header("siding-protobuf-type"), Some("shop.Events.Order"));
    assert_eq!(node.list("/queues/orders/messages", "from=earliest")[0]["payload"], order("BEDFROD"));

    let misfit = node.call("POST", "/queues/orders/messages", None, r#"{"site": {"name": 1}}"#).is(400);
    says(&misfit.text(), &["does not fit Protobuf schema", "at site"]);
    node.call("POST", "/queues/orders/messages", None, order("ULM")).is(201);
    let read = "order = ProtobufDeserializer(Events.Order)(consume(2)[1].value(), context)
print(order.id, order.sum, order.site.id, order.at.ToJsonString(), sorted(order.lines.items()))";
    assert_eq!(
        python(&scenario, &registry, &queue, &format!("{PROTOBUF}{read}")).trim(),
        "-9223372036854775807 18446744073709551615 ULM 2030-01-31T08:00:00.500Z [('a', 0), ('b', 2)]"
    );
}

#[test]
fn a_proto_file_is_registered_for_writing_and_a_queue_for_avro_alone_names_the_remedy() {
    let (scenario, _registry, queue) =
        setup("format = 'registry'\nregistry = { schema_file = 'site.proto', register = true }");
    scenario.file("site.proto", SITE.replace("plant", &unique("plant")).replace('\'', "\""));
    scenario.configure(&format!(
        "queues.old = {{ topic = '{}', mode = 'continuous', format = 'avro', endpoint = 'target' }}",
        queue.topic.name
    ));
    let node = scenario.start();
    node.call("POST", "/queues/orders/messages", None, r#"{"id": "ULM"}"#).is(201);
    scenario.target.await_accepted(1);
    assert_eq!(scenario.target.accepted(), [r#"{"id":"ULM"}"#]);
    says(text(&node.await_parked("queue=old", 1)[0]["error"]), &["PROTOBUF", r#"set format = "registry""#]);
}

#[test]
fn json_schema_crosses_both_ways_and_an_edit_must_fit_it() {
    let (scenario, registry, queue) = setup("format = 'registry'");
    let schema =
        json!({"title": unique("Order"), "type": "object", "properties": {"site": {"type": "string", "maxLength": 7}}});
    let clients = format!(
        "from confluent_kafka.schema_registry.json_schema import JSONSerializer, JSONDeserializer\nschema = '{schema}'\n"
    );
    let write = "produce([('k', JSONSerializer(schema, registry)({'id': 2**63 + 1, 'site': 'BEDFROD'}, context))])";
    python(&scenario, &registry, &queue, &format!("{clients}{write}"));
    scenario.target.reject("BEDFROD");
    let node = scenario.start();
    let path = format!("/parked/{}/payload", id(&node.await_parked("status=hold", 1)[0]));
    says(&node.call("PUT", &path, None, r#"{"site": "too long a name"}"#).is(400).text(), &["at $/site"]);
    correct_all(&node, "$.site=BEDFORD");
    scenario.target.await_accepted(1);
    assert_eq!(scenario.target.accepted()[0].replace(' ', ""), r#"{"id":9223372036854775809,"site":"BEDFORD"}"#);

    node.call("POST", "/queues/orders/messages", None, r#"{"id": 9007199254740993, "site": "ULM"}"#).is(201);
    let read = "print(JSONDeserializer(schema)(consume(2)[1].value(), context))";
    let read = python(&scenario, &registry, &queue, &format!("{clients}{read}"));
    assert_eq!(read.trim(), "{'id': 9007199254740993, 'site': 'ULM'}");
}

#[test]
fn a_tombstone_with_an_avro_key_deletes_its_row_and_a_key_that_is_sent_is_encoded() {
    let (scenario, registry, queue) = setup("key_format = 'registry'\nendpoint = 'rows'");
    let database = OtherDatabase::new(&scenario, "postgres");
    database.run(r"CREATE TABLE assets (id bigint, tag bytea); INSERT INTO assets VALUES (9007199254740993, '\x00ff'), (2, '\x00ff')");
    scenario.configure(&format!(
        "[endpoints.rows]\ntype = 'sql'\nurl = '{}'\nparameters = ['key.id', 'key.tag']
         statement = 'INSERT INTO assets VALUES ($1, $2)'
         tombstone_statement = 'DELETE FROM assets WHERE id = $1 AND tag = $2'",
        database.url
    ));
    let fields = json!([{"name": "id", "type": "long"}, {"name": "tag", "type": "bytes"}]);
    let schema = json!({"type": "record", "name": unique("Key"), "fields": fields});
    let key = format!("AvroSerializer(registry, '{schema}')({{'id': 2**53 + 1, 'tag': b'\\x00\\xff'}}, key_context)");
    python(&scenario, &registry, &queue, &format!("produce([({key}, None), ('plain', 'x')])"));
    let node = scenario.start();
    says(text(&node.await_parked("status=hold", 1)[0]["error"]), &["its key cannot be decoded", "`key_format`"]);
    eventually("the row to be deleted", || database.count("assets") == 1);
    assert_eq!(
        node.list("/queues/orders/messages", "from=earliest")[0]["key"],
        r#"{"id":9007199254740993,"tag":"AP8="}"#
    );

    says(&run(&mut node.client(&["send", "orders", "--key", "7"]), b"x").exits(2).stderr, &["its key is wrong"]);
    run(&mut node.client(&["send", "orders", "--key", r#"{"id": 7, "tag": "AQ=="}"#]), b"x").succeeds();
    eventually("the row to be added", || database.count(r"assets WHERE id = 7 AND tag = '\x01'") == 1);
    let read =
        python(&scenario, &registry, &queue, "print(AvroDeserializer(registry)(consume(3)[2].key(), key_context))");
    assert_eq!(read.trim(), r"{'id': 7, 'tag': b'\x01'}");
}

#[test]
fn a_binary_cloud_event_keeps_its_attributes() {
    let scenario = Scenario::new();
    scenario.configure("endpoints.target.headers = { ce-source = '/own' }");
    let attributes =
        [("specversion", "1.0"), ("id", "old"), ("id", "7"), ("source", "/a"), ("subject", "Tür \"1\" 5%")];
    let event = attributes
        .iter()
        .fold(Record::new("event"), |record, (name, value)| record.header(format!("ce_{name}"), *value));
    let other = Record::new("other").header("ce_id", "8");
    scenario.queue("events", 1, CONTINUOUS).send([event.header("content-type", "text/x-event"), other]);
    scenario.start();
    scenario.target.await_accepted(2);
    let request = scenario.target.tries_of("event").remove(0);
    let sent = |name| Vec::from_iter(request.headers.get_all(name).iter().map(|value| value.to_str().unwrap()));
    assert_eq!(
        ["ce-specversion", "ce-id", "ce-source", "ce-subject", "content-type"].map(sent),
        [["1.0"], ["7"], ["/own"], ["T%C3%BCr%20%221%22%205%25"], ["text/x-event"]]
    );
    assert_eq!(scenario.target.tries_of("other")[0].header("ce-id"), None);
}
