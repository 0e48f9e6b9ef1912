//! The `amqp` source and end point, against real brokers.

use std::sync::Arc;

use fe2o3_amqp::types::{
    messaging::{AmqpValue, ApplicationProperties, Body, Data, Message, MessageId, Properties},
    primitives::{SimpleValue, Value},
};
use serde_json::json;

use crate::support::*;

struct Bridge {
    scenario: Scenario,
    broker: Broker,
    /// The broker's queue that source `in` reads, and the topic that it writes.
    queue: String,
    topic: Topic,
}

impl Bridge {
    fn new(kind: &'static str, keys: &str) -> Self {
        let services = Services::shared();
        Self::on(Broker::start(&services, kind), services, keys)
    }

    fn on(broker: Broker, services: Arc<Services>, keys: &str) -> Self {
        let (queue, topic) = (broker.queue("IN"), Topic::named(&services, &unique("bridged")));
        topic.create(1, &[]);
        let scenario = Scenario::on(services);
        scenario.configure(&broker.provider());
        scenario
            .configure(&format!("[sources.in]\ntype = 'amqp'\naddress = '{queue}'\ntopic = '{}'\n{keys}", topic.name));
        Self { scenario, broker, queue, topic }
    }

    fn tail(&self) -> Tail {
        Tail::of(&self.scenario.services, &self.topic.name)
    }

    /// Adds a queue that sends the topic on to a new queue of the broker, and names that.
    fn way_back(&self) -> String {
        let back = self.broker.queue("OUT");
        self.scenario.configure(&format!(
            "endpoints.back = {{ type = 'amqp', address = '{back}' }}
             queues.out = {{ topic = '{}', mode = 'sequential', endpoint = 'back' }}",
            self.topic.name
        ));
        back
    }

    fn send(&self, texts: &[&str]) {
        self.broker.send(&self.queue, texts.iter().map(|text| message(*text)));
    }
}

fn message(value: impl Into<Value>) -> AmqpMessage {
    Message::builder().body(Body::Value(AmqpValue(value.into()))).build()
}

fn await_source(siding: &Siding, state: &str) -> serde_json::Value {
    siding.await_api("/sources", |page| page["items"][0]["state"] == state)["items"][0].take()
}

/// What every broker must pass.
fn suite(bridge: Bridge) {
    bridge.scenario.configure("sources.in = { key = 'correlation_id', max_message_size = '1MiB' }");
    let (back, large, binary) = (bridge.way_back(), "é".repeat(300_000), vec![0, 255, 1]);
    let first = Message {
        properties: Some(
            Properties::builder().message_id("ID:first".to_owned()).correlation_id("c-1".to_owned()).build(),
        ),
        application_properties: Some(
            ApplicationProperties::builder().insert("site", "Bedford").insert("empty", "").insert("n", 7).build(),
        ),
        ..message("one")
    };
    let bytes = Message { body: Body::Data(vec![Data(binary.clone().into())].into()), ..message(Value::Null) };
    bridge.broker.send(&bridge.queue, [first, message("x".repeat(1_100_000)), bytes, message(&*large), message("")]);
    let (siding, tail) = (bridge.scenario.start(), bridge.tail());

    let first = tail.next();
    assert_eq!((first.key.as_deref(), first.value.as_deref()), (Some(&b"c-1"[..]), Some(&b"one"[..])));
    assert_eq!(["site", "empty", "n"].map(|name| first.header_text(name)), ["Bedford", "", "7"].map(Some));
    assert!(first.header_text("JMSMessageID").unwrap().starts_with("ID:"));
    assert_eq!(tail.next().value, Some(binary.clone()));
    assert!(tail.texts(2) == [large.clone(), String::new()]);

    let held = siding.await_parked("queue=in&status=hold", 1).remove(0);
    assert!(held["error"].as_str().unwrap().contains("max_message_size"), "{held}");
    siding.call("PUT", &format!("/parked/{}/payload", held["id"]), None, "shortened").is(200);
    siding.cli(&["parked", "retry", "--queue", "in", "--yes"]).succeeds();
    assert_eq!(tail.texts(1), ["shortened"]);
    siding.await_parked("queue=in&status=delivered", 1);

    let returned = bridge.broker.receive(&back, 5);
    assert!(returned.iter().all(|message| message.header.as_ref().unwrap().durable));
    assert_eq!(returned[0].body, message("one").body);
    assert_eq!(returned[0].properties.as_ref().unwrap().correlation_id, Some(MessageId::String("c-1".into())));
    assert_eq!(returned[0].application_properties.as_ref().unwrap().get("site"), Some(&SimpleValue::from("Bedford")));
    assert_eq!(returned[1].body, Body::Data(vec![Data(binary.into())].into()));
    assert!(returned[2].body == message(large).body);

    // All were accepted, so a clean restart repeats none.
    siding.restart();
    bridge.send(&["after"]);
    assert_eq!(tail.texts(1), ["after"]);
    bridge.broker.receive(&back, 1);
}

#[test]
fn messages_cross_activemq_both_ways_and_one_too_large_is_parked() {
    suite(Bridge::new("activemq", ""));
}

#[test]
fn messages_cross_rabbitmq_both_ways_and_one_too_large_is_parked() {
    suite(Bridge::new("rabbitmq", ""));
}

/// docs/sources.md says how to give it a queue manager.
#[test]
fn messages_cross_artemis_or_a_given_queue_manager_both_ways_and_one_too_large_is_parked() {
    let services = Services::shared();
    match std::env::var_os("SIDING_TEST_IBM_MQ") {
        Some(_) => suite(Bridge::on(Broker::ibm_mq(&services), services, "")),
        None => suite(Bridge::new("artemis", "")),
    }
}

fn jms_round_trip(kind: &'static str) {
    let bridge = Bridge::new(kind, "key = 'group_id'");
    let back = bridge.way_back();
    let ids = bridge.broker.jms(
        &["send", &bridge.queue],
        json!([
            {"text": "café", "correlation_id": "c-1", "properties": {"JMSXGroupID": "g-1", "site": "Bedford", "urgent": true}},
            {"map": {"reading": "NaN"}},
            {"bytes": "AP8B"},
            {"map": {"id": 9_007_199_254_740_993_i64, "name": "pump", "cost": 1.5}},
        ]),
    );
    let (siding, tail) = (bridge.scenario.start(), bridge.tail());
    let (text, bytes, map) = (tail.next(), tail.next(), tail.next());
    assert_eq!((text.key.as_deref(), text.value.as_deref()), (Some(&b"g-1"[..]), Some("café".as_bytes())));
    let headers = ["site", "urgent", "JMSCorrelationID", "JMSMessageID"].map(|name| text.header_text(name));
    assert_eq!(headers, [Some("Bedford"), Some("true"), Some("c-1"), ids[0].as_str()]);
    assert_eq!(bytes.value.unwrap(), [0, 255, 1]);
    assert_eq!(map.header_text("content-type"), Some("application/json"));
    let map: serde_json::Value = serde_json::from_slice(&map.value.unwrap()).unwrap();
    assert_eq!(map, json!({"id": 9_007_199_254_740_993_i64, "name": "pump", "cost": 1.5}));

    let returned = bridge.broker.jms(&["receive", &back, "3"], json!([]));
    let (text, properties) = (&returned[0], &returned[0]["properties"]);
    assert_eq!(
        [&text["text"], &text["correlation_id"], &text["durable"]],
        [&json!("café"), &json!("c-1"), &json!(true)]
    );
    assert_eq!([&properties["site"], &properties["SidingKey"], &properties["JMSXGroupID"]], ["Bedford", "g-1", "g-1"]);
    assert_eq!(returned[1]["bytes"], "AP8B");

    // Unedited, it is converted again and fails again.
    let path = format!("/parked/{}", siding.await_parked("queue=in&status=hold", 1)[0]["id"]);
    siding.post(&format!("{path}/retry"), json!({})).is(200);
    let again = siding.await_api(&path, |row| row["status"] == "hold");
    assert!(again["error"].as_str().unwrap().contains("NaN"), "{again}");
    siding.call("PUT", &format!("{path}/payload"), None, r#"{"reading":null}"#).is(200);
    siding.post(&format!("{path}/retry"), json!({})).is(200);
    assert_eq!(tail.texts(1), [r#"{"reading":null}"#]);
}

#[test]
fn a_jms_client_of_activemq_is_understood_and_reads_what_is_sent_back() {
    jms_round_trip("activemq");
}

#[test]
fn a_jms_client_of_artemis_is_understood_and_reads_what_is_sent_back() {
    jms_round_trip("artemis");
}

#[test]
fn a_durable_subscription_keeps_what_its_selector_picks_through_a_stop_and_a_crash() {
    for kind in ["activemq", "artemis"] {
        let (bridge, news) =
            (Bridge::new(kind, "subscription = 'siding'\nselector = \"site = 'Bedford'\""), unique("news"));
        bridge.scenario.configure(&format!("sources.in.address = '{news}'"));
        let (siding, tail) = (bridge.scenario.start(), bridge.tail());
        await_source(&siding, "running");
        siding.kill();
        siding.start();
        siding.await_api("/sources", |_| siding.log().matches("took the source").count() == 2);
        await_source(&siding, "running");
        siding.stop();
        let from = |site: &str, text: &str| json!({"text": text, "properties": {"site": site}});
        bridge
            .broker
            .jms(&["publish", &news], json!([from("Bedford", "1"), from("Nashua", "2"), from("Bedford", "3")]));
        siding.start();
        assert_eq!(tail.texts(2), ["1", "3"], "{kind}");
    }
}

#[test]
fn one_node_runs_a_source_a_pause_holds_and_another_node_takes_over() {
    let bridge = Bridge::new("artemis", "");
    bridge.scenario.use_postgres();
    let (first, tail) = (bridge.scenario.start(), bridge.tail());
    await_source(&first, "running");
    let second = bridge.scenario.start();
    bridge.send(&["1", "2"]);
    assert_eq!(tail.texts(2), ["1", "2"]);
    assert_eq!(await_source(&second, "running")["node"], "node-1");
    let metrics = || first.request("GET", "/metrics", &[], "").text();
    eventually("both are counted", || {
        metrics().contains(r#"siding_source_messages_total{source="in",outcome="sent"} 2"#)
    });

    second.cli(&["source", "pause", "in"]).succeeds();
    assert!(second.cli(&["status"]).succeeds().stdout.contains("siding source resume in"));
    eventually("the owner has paused", || first.log().contains("the source is paused"));
    bridge.send(&["3", "4"]);
    first.kill();
    second.await_api("/sources", |page| page["items"][0]["node"] == "node-2");
    throughout(seconds(4), "nothing is taken", || bridge.topic.watermarks(0).1 == 2);
    second.cli(&["source", "resume", "in"]).succeeds();
    assert_eq!(tail.texts(2), ["3", "4"]);
}

#[test]
fn a_wrong_password_is_explained_and_tls_reaches_the_second_address() {
    let bridge = Bridge::new("artemis", "");
    let (scenario, services) = (&bridge.scenario, &bridge.scenario.services);
    scenario.configure("providers.broker.password = 'not-the-password'");
    assert!(run(&mut scenario.command(&["check", "--connect"]), b"").exits(1).stdout.contains("refused the login"));
    let siding = scenario.start();
    assert!(await_source(&siding, "error")["reason"].as_str().unwrap().contains("check `username` and `password`"));
    assert!(!siding.log().contains("not-the-password"));

    let plain: std::net::SocketAddr = bridge.broker.address.parse().unwrap();
    let (dead, [ca, cert, key]) =
        (Proxy::to(plain), ["ca.pem", "client.pem", "client.key"].map(|name| services.tls_file(name)));
    dead.cut();
    scenario.configure(&bridge.broker.provider());
    scenario.configure(&format!(
        "[providers.broker]\nurls = ['amqps://{}', 'amqps://127.0.0.1:{}']\ntls = {{ ca = '{ca}', cert = '{cert}', key = '{key}' }}",
        dead.address(),
        plain.port() + 1
    ));
    siding.restart();
    bridge.send(&["secure"]);
    assert_eq!(bridge.tail().texts(1), ["secure"]);
}

#[test]
fn a_broker_that_is_away_costs_the_end_point_no_try() {
    let bridge = Bridge::new("artemis", "active = false");
    let (back, proxy) = (bridge.way_back(), Proxy::to(bridge.broker.address.parse().unwrap()));
    bridge
        .scenario
        .configure(&format!("providers.broker.urls = 'amqp://{}'\nqueues.out.max_try_count = 1", proxy.address()));
    let siding = bridge.scenario.start();
    bridge.topic.produce(None, [Record::new("1")]);
    siding.await_no_lag("out");
    siding.await_api("/queues/out", |queue| queue["partitions"][0]["next_offset"] == 1);
    proxy.cut();
    bridge.topic.produce(None, [Record::new("2")]);
    siding.await_state("out", 0, "endpoint_down");
    proxy.mend();
    let bodies: Vec<_> = bridge.broker.receive(&back, 2).into_iter().map(|message| message.body).collect();
    assert_eq!(bodies, [message("1").body, message("2").body]);
}

#[test]
fn fifty_thousand_messages_cross_in_order_while_siding_the_broker_and_kafka_are_each_killed() {
    const COUNT: usize = 50_000;
    let services = Services::private(&["kafka"]);
    // Small batches, so that each blow lands while messages are under way.
    let bridge = Bridge::on(Broker::start(&services, "artemis"), services.clone(), "prefetch = 20");
    bridge.broker.send(&bridge.queue, (0..COUNT).map(|number| message(number.to_string())));
    let (siding, tail, mut next) = (bridge.scenario.start(), bridge.tail(), 0);
    let mut follow_to = |count: usize| {
        while next < count {
            let number: usize = tail.texts(1)[0].parse().unwrap();
            assert!(number <= next, "{number} came before {next}");
            next += usize::from(number == next);
        }
    };
    follow_to(COUNT / 10);
    siding.kill();
    siding.start();
    for (name, count) in [("artemis", 3 * COUNT / 10), ("kafka", 5 * COUNT / 10)] {
        follow_to(count);
        services.halt(name);
        assert!(await_source(&siding, "error")["taken"].as_u64().unwrap() < COUNT as u64, "{name} was killed too late");
        services.start(name);
    }
    follow_to(COUNT);
    assert!(siding.list("/parked", "").is_empty());
}

#[test]
fn mistakes_in_a_bridges_configuration_get_their_remedies() {
    let scenario = Scenario::new();
    scenario.configure(
        "providers.classic = { type = 'amqp', broker = 'activemq', urls = 'tcp://localhost:61616' }
         providers.leaky = { type = 'amqp', broker = 'artemis', urls = 'amqp://app:hunter2secret@localhost' }
         providers.rabbit = { type = 'amqp', broker = 'rabbitmq', urls = 'amqp://localhost' }
         queues.orders = { topic = 'orders', mode = 'continuous', endpoint = 'target' }
         sources.orders = { type = 'amqp', provider = 'rabbit', address = 'a', selector = 'a = 1' }",
    );
    let errors = run(&mut scenario.command(&["check"]), b"").exits(2).stderr;
    for remedy in
        ["OpenWire", "in `username` and `password`", "bind a queue", "name of a queue", "`queue` or a `topic`"]
    {
        assert!(errors.contains(remedy), "{remedy}: {errors}");
    }
    assert!(!errors.contains("hunter2secret"), "{errors}");
}
