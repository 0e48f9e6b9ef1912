//! The `amqp` end point and source, against the stand-in for IBM MQ.

use fe2o3_amqp::types::messaging::{AmqpValue, Body};

use crate::support::*;

#[test]
fn mq_takes_what_the_end_point_sends_and_refuses_what_is_meant_for_another_broker() {
    for (broker, properties) in [("ibm-mq", true), ("ibm-mq", false), ("artemis", true)] {
        let (scenario, mq) = (Scenario::new(), QueueManager::holding([]));
        scenario.configure(&mq.provider(broker));
        scenario
            .configure(&format!("endpoints.mq = {{ type = 'amqp', address = 'DEV.IN', properties = {properties} }}"));
        let orders = scenario.queue("orders", 1, "mode = 'sequential'\nmax_try_count = 1\nendpoint = 'mq'");
        orders.topic.produce(None, [Record::keyed("k", "one").header("JMSCorrelationID", "7").header("site", "A")]);
        scenario.start();
        eventually("MQ to answer", || mq.put().len() + mq.refusals().len() == 1);
        if broker == "artemis" {
            assert!(mq.refusals()[0].starts_with("AMQXR0032E"));
            continue;
        }
        assert_eq!(mq.refusals(), [""; 0]);
        let message = mq.put().remove(0);
        assert_eq!(message.properties.unwrap().to.as_deref(), Some("DEV.IN"));
        assert_eq!(message.body, Body::Value(AmqpValue("one".into())));
        assert_eq!(message.application_properties.map(|all| all.0.len()), properties.then_some(3));
    }
}

/// A list (`0xd0`) or a map (`0xd1`) of encoded values.
fn compound(code: u8, items: &[&[u8]]) -> Vec<u8> {
    let content = items.concat();
    [&[code][..], &(content.len() as u32 + 4).to_be_bytes(), &(items.len() as u32).to_be_bytes(), &content].concat()
}

fn section(code: u8, value: &[u8]) -> Vec<u8> {
    [&[0, 0x53, code], value].concat()
}

#[test]
fn sections_that_nest_without_end_crash_nothing_and_lose_nothing() {
    const DEPTH: u32 = 100_000;
    let opening = |below: u32| [&[0xd0][..], &(9 * below + 5).to_be_bytes(), &[0, 0, 0, 1]].concat();
    let lists: Vec<u8> = (0..DEPTH).rev().flat_map(opening).chain([0x40]).collect();
    let described = [[0, 0x53, 1].repeat(DEPTH as usize), vec![0x40]].concat();
    let body = |text: &str| section(0x77, &[&[0xa1, text.len() as u8], text.as_bytes()].concat());
    let annotated = |code, value: &[u8]| section(code, &compound(0xd1, &[b"\xa3\x03x-a", value]));
    let messages = [
        [annotated(0x72, &lists), body("message annotations")].concat(),
        [annotated(0x71, &described), body("delivery annotations")].concat(),
        [body("footer"), annotated(0x78, &lists)].concat(),
        [section(0x74, &compound(0xd1, &[b"\xa1\x01p", &described])), body("application properties")].concat(),
        [section(0x73, &compound(0xd0, &[&lists])), body("properties")].concat(),
        section(0x77, &lists),
        body("last"),
    ];
    let (scenario, mq) = (Scenario::new(), QueueManager::holding(messages.clone()));
    let topic = Topic::named(&scenario.services, &unique("nested"));
    topic.create(1, &[]);
    scenario.configure(&mq.provider("ibm-mq"));
    scenario.configure(&format!("sources.in = {{ type = 'amqp', address = 'DEV.OUT', topic = '{}' }}", topic.name));
    let siding = scenario.start();
    eventually("all are accepted", || {
        assert!(!siding.log().contains("overflowed its stack"), "{}", siding.log());
        mq.accepted() == 7
    });
    let texts = Tail::of(&scenario.services, &topic.name).texts(4);
    assert_eq!(texts, ["message annotations", "delivery annotations", "footer", "last"]);

    let held = siding.await_parked("status=hold", 3);
    for (row, cause) in held.iter().zip(["headers have over 65536 bytes", "not valid AMQP", "nested more than 64 deep"])
    {
        assert!(text(&row["error"]).contains(cause), "{row}");
    }
    assert!(siding.call("GET", &format!("/parked/{}/payload", held[1]["id"]), None, "").body == messages[4]);
}
