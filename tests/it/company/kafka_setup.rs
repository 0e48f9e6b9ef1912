//! Rights, a managed service's refusals, and beginning where another consumer has got to.

use super::{CONTINUOUS, await_reason, route_to, says, siding};
use crate::support::*;

#[test]
fn check_names_each_missing_right_and_the_least_rights_are_enough_to_deliver() {
    let scenario = Scenario::new();
    let (services, group) = (&scenario.services, format!("{}.orders", scenario.name));
    scenario.configure(&format!(
        "[providers.kafka]\nbootstrap_servers = '{}'\nsecurity_protocol = 'SASL_PLAINTEXT'
         sasl_mechanism = 'PLAIN'\nusername = 'limited'\npassword = '{}'",
        services.variable("KAFKA_SASL"),
        services.variable("PASSWORD")
    ));
    let orders = scenario.queue("orders", 1, &format!("{CONTINUOUS}\nprocessor = 'p'"));
    route_to(&scenario, &["copy"]);
    let (topic, copy) = (&*orders.topic.name, orders.topic.beside(&unique("copy")));
    copy.create(1, &[]);
    scenario.configure(&format!("endpoints.copy = {{ type = 'kafka', topic = '{}' }}", copy.name));
    let grant = |operation: &str, resources: &[&str]| {
        let grant = [&["--add", "--allow-principal", "User:limited", "--operation", operation], resources].concat();
        services.kafka_tool("AclCommand", &grant, b"").succeeds();
    };
    let check = || siding(&scenario, &["check", "--connect"]);

    grant("Describe", &["--topic", topic, "--topic", &copy.name, "--group", &group]);
    let missing = [("topic", topic, "Read"), ("group", &group, "Read"), ("topic", &copy.name, "Write")];
    let missing =
        missing.map(|(kind, name, right)| format!("denies access to {kind} {name}, on which it needs {right}"));
    says(&check().exits(1).stdout, &missing.each_ref().map(String::as_str));

    grant("Read", &["--topic", topic, "--group", &group]);
    grant("Write", &["--topic", &copy.name]);
    says(&check().succeeds().stdout, &["but not write to it", "warning  orders: without DescribeConfigs"]);
    orders.send(numbered(3, 3));
    let node = scenario.start();
    scenario.target.await_accepted(3);
    node.await_no_lag("orders");
}

#[test]
fn a_topic_is_created_without_a_setting_that_is_refused_and_a_refusal_has_the_brokers_words() {
    let scenario = Scenario::new();
    scenario.unchecked();
    let topic = Topic::named(&scenario.services, &unique("managed"));
    scenario.configure(&format!(
        "queues.orders = {{ topic = '{}', mode = 'continuous', endpoint = 'target' }}",
        topic.name
    ));
    says(
        &siding(&scenario, &["topics", "create", "--partitions", "11"]).exits(1).stdout,
        &["This plan allows 10 partitions"],
    );
    says(
        &siding(&scenario, &["topics", "create", "--replication", "3"]).exits(1).stdout,
        &["only 1 broker", "--replication"],
    );
    let created = siding(&scenario, &["topics", "create", "--retention", "2d"]).succeeds().stdout;
    says(
        &created,
        &["Created", "the broker's own max.message.bytes,", "Invalid config max.message.bytes for this plan"],
    );
    eventually("its retention to be the one asked for", || {
        siding(&scenario, &["topics", "list", "--json"]).json()["items"][0]["retention_ms"] == 172_800_000
    });
}

#[test]
fn a_refused_session_timeout_names_its_remedy() {
    let scenario = Scenario::new();
    scenario.configure("providers.kafka.properties = { session.timeout.ms = 3000 }");
    scenario.queue("orders", 1, CONTINUOUS);
    await_reason(&scenario.start(), "orders", "properties = { session.timeout.ms = 30000 }");
}

#[test]
fn a_queue_begins_at_another_groups_offsets_and_waits_if_that_has_none() {
    let scenario = Scenario::new();
    scenario.unchecked();
    let old = unique("old");
    let orders = scenario.queue("orders", 2, &format!("{CONTINUOUS}\nstart = {{ group = '{old}' }}"));
    let records =
        |partition| (0..4).map(move |offset| Record::new(format!("{partition}:{offset}")).partition(partition));
    orders.topic.produce(None, records(0).chain(records(1)));
    let cause = format!("`start` names group {old}, which has no offset");
    says(&siding(&scenario, &["check", "--connect"]).exits(1).stdout, &[&cause]);
    let node = scenario.start();
    await_reason(&node, "orders", &cause);
    assert_eq!(scenario.target.accepted_count(), 0);

    let place = format!("{}:0", orders.topic.name);
    let commit = ["--reset-offsets", "--group", &old, "--topic", &place, "--to-offset", "3", "--execute"];
    scenario.services.kafka_tool("consumer.group.ConsumerGroupCommand", &commit, b"").succeeds();
    scenario.target.await_accepted(5);
    node.await_no_lag("orders");
    let mut delivered = scenario.target.accepted();
    delivered.sort();
    assert_eq!(delivered, ["0:3", "1:0", "1:1", "1:2", "1:3"]);
    says(&node.log(), &["`start` omits partition 1"]);
}
