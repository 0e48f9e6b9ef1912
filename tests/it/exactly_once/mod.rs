//! `exactly_once`: what comes again is dropped, what is new is not, and what cannot be written says why.

mod proof;

use std::fs;

use fe2o3_amqp::types::{
    messaging::{AmqpValue, Body, Message, Properties},
    primitives::Value,
};
use serde_json::json;

use crate::support::*;

fn anonymous(text: &str) -> AmqpMessage {
    Message::builder().body(Body::Value(AmqpValue(Value::from(text)))).build()
}

fn identified(id: &str, text: &str) -> AmqpMessage {
    Message { properties: Some(Properties::builder().message_id(id.to_owned()).build()), ..anonymous(text) }
}

/// Source `in`, with these keys, writes to a topic with these settings.
fn source(keys: &str, settings: &[(&str, &str)]) -> (Scenario, Topic, Tail) {
    let scenario = Scenario::new();
    let topic = Topic::named(&scenario.services, &unique("once"));
    topic.create(1, settings);
    fs::create_dir(scenario.folder().join("inbox")).unwrap();
    scenario.configure(&format!("[sources.in]\ntopic = '{}'\nexactly_once = true\n{keys}", topic.name));
    let tail = Tail::of(&scenario.services, &topic.name);
    (scenario, topic, tail)
}

const FOLDER: &str = "type = 'directory'\ndirectory = 'inbox'\nmin_age = '0s'";

#[test]
fn a_brokers_message_without_an_id_is_parked_and_one_that_comes_again_is_dropped() {
    let (scenario, _topic, tail) = source("type = 'amqp'", &[]);
    let broker = Broker::start(&scenario.services, "rabbitmq");
    let queue = broker.queue("IN");
    scenario.configure(&format!("{}\nsources.in.address = '{queue}'", broker.provider()));
    broker.send(&queue, [identified("1", "first"), anonymous("nameless")]);
    let siding = scenario.start();
    assert_eq!(tail.texts(1), ["first"]);
    let held = siding.await_parked("queue=in&status=hold", 1).remove(0);
    assert!(text(&held["error"]).contains("it has no message id"), "{held}");

    siding.restart();
    broker.send(&queue, [identified("1", "first"), identified("1", "the same id"), identified("2", "first")]);
    let records = [tail.next(), tail.next()];
    let seen = records.each_ref().map(|it| (it.header_text("JMSMessageID").unwrap(), it.value.as_deref().unwrap()));
    assert_eq!(seen, [("1", &b"the same id"[..]), ("2", b"first")]);
    siding.cli(&["parked", "retry", &id(&held)]).succeeds();
    assert_eq!(tail.texts(1), ["nameless"]);
}

#[test]
fn what_kafka_refuses_is_parked_once_and_the_rest_of_its_transaction_arrives_once() {
    let (scenario, _topic, tail) =
        source(&format!("{FOLDER}\nsplit.json = '$[*]'\ndone_directory = 'done'"), &[("max.message.bytes", "100000")]);
    let obstacle = scenario.file("done", "a file where the folder should be");
    scenario.file("inbox/a", json!([1, "x".repeat(200_000), 2]).to_string());
    scenario.file("inbox/b", "not JSON");
    let siding = scenario.start();
    assert_eq!(tail.texts(2), ["1", "2"]);
    siding.await_api("/sources", |page| text(&page["items"][0]["reason"]).contains("cannot be moved"));
    siding.kill();
    fs::remove_file(obstacle).unwrap();
    scenario.file("inbox/c", "[3]");
    siding.start();
    assert_eq!(tail.texts(1), ["3"]);
    let errors = column(&siding.await_parked("queue=in", 2), "error");
    let has = |cause: &str| errors.iter().any(|error| text(error).contains(cause));
    assert!(has("max.message.bytes") && has("cannot be split"), "{errors:?}");
}

#[test]
fn a_file_that_is_moved_back_is_sent_again() {
    for keys in ["", "lines = true"] {
        let (scenario, _topic, tail) = source(&format!("{FOLDER}\n{keys}"), &[]);
        let (file, done) = (scenario.file("inbox/a", "again"), scenario.folder().join("inbox/done/a"));
        let siding = scenario.start();
        eventually("it has moved", || done.exists());
        siding.stop();
        fs::rename(done, file).unwrap();
        siding.start();
        assert_eq!(tail.texts(2), ["again"; 2]);
    }
}

#[test]
fn rows_whose_done_statement_failed_before_a_crash_are_not_sent_again_and_a_new_one_just_like_them_is() {
    let keys = "type = 'sql'\nquery = 'SELECT id FROM outbox ORDER BY id'\npayload = 'id'\nparameters = ['id']";
    let (scenario, _topic, tail) = source(&format!("{keys}\ndone_statement = 'DELETE FROM outbox WHERE id = $1'"), &[]);
    let database = OtherDatabase::new(&scenario, "postgres");
    scenario.configure(&format!("sources.in.url = '{}'", database.url));
    database.run(
        "CREATE TABLE outbox (id int PRIMARY KEY); INSERT INTO outbox VALUES (2), (3);
         CREATE TABLE pin (id int REFERENCES outbox); INSERT INTO pin VALUES (3)",
    );
    let siding = scenario.start();
    siding.await_api("/sources", |page| text(&page["items"][0]["reason"]).contains("done_statement failed"));
    siding.kill();
    database.run("DELETE FROM pin; INSERT INTO outbox VALUES (1)");
    siding.start();
    assert_eq!(tail.texts(3), ["2", "3", "1"]);
    siding.await_api("/sources", |page| database.count("outbox") == 0 && page["items"][0]["state"] == "idle");
    siding.restart();
    database.run("INSERT INTO outbox VALUES (3)");
    assert_eq!(tail.texts(1), ["3"]);
}

#[test]
fn an_end_point_holds_only_the_record_that_kafka_refuses_and_siding_reads_its_transactions() {
    let scenario = Scenario::new();
    scenario.unchecked();
    let copy = scenario.queue_without_topic("copy", "mode = 'sequential'");
    copy.topic.create(1, &[("max.message.bytes", "100000")]);
    scenario.configure(&format!(
        "endpoints.out = {{ type = 'kafka', topic = '{}', exactly_once = true }}",
        copy.topic.name
    ));
    let orders = scenario.queue("orders", 3, "mode = 'continuous'\nendpoint = 'out'\nmax_try_count = 1");
    orders.topic.produce(None, numbered(50, 50).chain([Record::new("x".repeat(200_000))]).chain(numbered(50, 50)));
    let siding = scenario.start();
    assert!(text(&siding.await_parked("status=hold", 1)[0]["error"]).contains("max.message.bytes"));
    scenario.target.await_accepted(100);
    ["orders", "copy"].into_iter().for_each(|queue| siding.await_no_lag(queue));
    assert_eq!((scenario.target.accepted_count(), copy.topic.offsets(0).len()), (100, 100));
}

#[test]
fn each_missing_right_is_named_until_it_is_granted() {
    let (scenario, topic, tail) = source(FOLDER, &[]);
    let (services, id) = (&scenario.services, format!("{}.in:source", scenario.name));
    scenario.configure(&format!(
        "[providers.kafka]\nbootstrap_servers = '{}'\nsecurity_protocol = 'SASL_PLAINTEXT'
         sasl_mechanism = 'PLAIN'\nusername = 'limited'\npassword = '{}'",
        services.variable("KAFKA_SASL"),
        services.variable("PASSWORD")
    ));
    let grant = |operation: &str, kind: &str, name: &str| {
        let grant = ["--add", "--allow-principal", "User:limited", "--operation", operation, kind, name];
        services.kafka_tool("AclCommand", &grant, b"").succeeds();
    };
    grant("Read", "--topic", &topic.name);
    scenario.file("inbox/a", "one");
    let siding = scenario.start();
    for (named, operation, kind, name) in [
        ("transactional id", "Write", "--transactional-id", &id),
        ("group", "Read", "--group", &id),
        ("topic", "Write", "--topic", &topic.name),
    ] {
        let wanted = format!("denies access to {named} {name}, on which exactly_once needs");
        siding.await_api("/sources", |page| text(&page["items"][0]["reason"]).contains(&wanted));
        grant(operation, kind, name);
    }
    assert_eq!(tail.texts(1), ["one"]);
}
