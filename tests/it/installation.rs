//! The standard installation as shipped, and each way of reaching a secured broker.

use crate::support::*;

#[test]
fn the_shipped_configuration_moves_ten_thousand_messages_through_each_queue_and_kafka_shows_no_lag() {
    const QUEUES: [(&str, i32, &str); 4] =
        [("cqin", 3, "continuous"), ("sqin", 1, "sequential"), ("cqout", 3, "continuous"), ("sqout", 1, "sequential")];
    let scenario = Scenario::new();
    for (name, partitions, mode) in QUEUES {
        // This gives the topic and tells the checkers what to hold it to. Siding reads the shipped file instead.
        scenario.queue(name, partitions, &format!("mode = '{mode}'")).send(numbered(10_000, 100));
    }
    let (name, target) = (&scenario.name, scenario.target.url());
    let local = format!("service = {{ name = '{name}', listen = '127.0.0.1:0', database = 'sqlite://siding.db' }}");
    let local = scenario.file("local.toml", local);
    let environment = [
        ("KAFKA_BOOTSTRAP_SERVERS", scenario.services.variable("KAFKA_SASL").to_owned()),
        ("KAFKA_USERNAME", "siding".to_owned()),
        ("KAFKA_PASSWORD", scenario.services.variable("PASSWORD").to_owned()),
        ("TOPIC_PREFIX", name.clone()),
        ("SCHEDULE", "1s,*,*,*,*,*,*,*,*,*".to_owned()),
        ("MAXIMO_URL", format!("{target}/in")),
        ("EXTERNAL_URL", format!("{target}/out")),
    ];
    let siding = scenario.start_with(move || {
        let mut command = binary();
        command.envs(environment.clone()).args(["serve", "-c"]).arg(repository("queues.toml")).args(["-c", &local]);
        command
    });

    scenario.target.await_accepted(40_000);
    assert_eq!(scenario.verify(), Summary { delivered: 40_000, repeats: 0 });
    for request in scenario.target.requests() {
        assert_eq!(request.path[1..], request.header("siding-queue").unwrap()[2..]);
    }

    let groups = QUEUES.map(|(queue, ..)| format!("--group={name}.{queue}"));
    let arguments: Vec<_> = groups.iter().map(String::as_str).chain(["--describe"]).collect();
    within(PATIENCE, "Kafka's own tool to show no lag", || {
        let table = scenario.services.kafka_tool("consumer.group.ConsumerGroupCommand", &arguments, b"").succeeds();
        // GROUP, TOPIC, PARTITION, CURRENT-OFFSET, LOG-END-OFFSET, LAG
        let rows = table.stdout.lines().filter(|line| line.starts_with(name));
        let lags: Vec<_> = rows.map(|row| row.split_whitespace().nth(5)).collect();
        if lags == [Some("0"); 8] { Ok(()) } else { Err(table.stdout) }
    });
    QUEUES.iter().for_each(|(queue, ..)| siding.await_no_lag(queue));
    siding.stop();
}

fn through(scenario: &Scenario, provider: &str, listener: &str, settings: &str) -> Vec<Key> {
    let servers = scenario.services.variable(listener);
    scenario.configure(&format!("[providers.{provider}]\nbootstrap_servers = '{servers}'\n{settings}"));
    scenario.queue(provider, 1, &format!("mode = 'continuous'\nprovider = '{provider}'")).send(numbered(10, 3))
}

#[test]
fn every_sasl_mechanism_signs_in() {
    let scenario = Scenario::new();
    let password = scenario.file("password", format!("{}\n", scenario.services.variable("PASSWORD")));
    for (provider, mechanism) in [("plain", "PLAIN"), ("scram256", "SCRAM-SHA-256"), ("scram512", "SCRAM-SHA-512")] {
        let settings = format!(
            "security_protocol = 'SASL_PLAINTEXT'\nsasl_mechanism = '{mechanism}'
             username = 'siding'\npassword = '${{file:{password}}}'"
        );
        through(&scenario, provider, "KAFKA_SASL", &settings);
    }
    scenario.start();
    assert_eq!(scenario.verify().delivered, 30);
}

#[test]
fn tls_connects_with_and_without_a_client_certificate() {
    let scenario = Scenario::new();
    let [ca, cert, key] = ["ca.pem", "client.pem", "client.key"].map(|name| scenario.services.tls_file(name));
    through(&scenario, "server_only", "KAFKA_TLS", &format!("security_protocol = 'SSL'\ntls.ca = '{ca}'"));
    let mutual = format!("security_protocol = 'SSL'\ntls = {{ ca = '{ca}', cert = '{cert}', key = '{key}' }}");
    through(&scenario, "mutual", "KAFKA_TLS", &mutual);
    scenario.start();
    assert_eq!(scenario.verify().delivered, 20);
}

/// The broker also admits clients with no certificate, so only a different treatment shows that one was presented.
#[test]
fn the_broker_knows_siding_by_its_client_certificate() {
    let scenario = Scenario::new();
    // Signed by the same authority, but for a name that the broker grants nothing.
    let [ca, cert, key] = ["ca.pem", "server.pem", "server.key"].map(|name| scenario.services.tls_file(name));
    let settings = format!("security_protocol = 'SSL'\ntls = {{ ca = '{ca}', cert = '{cert}', key = '{key}' }}");
    through(&scenario, "stranger", "KAFKA_TLS", &settings);
    scenario.unchecked();
    let says = |queue: &serde_json::Value| text(&queue["error"]).contains("denies access");
    scenario.start().await_api("/queues/stranger", says);
    assert!(scenario.target.requests().is_empty());
}

#[test]
fn a_broker_whose_certificate_is_not_trusted_is_not_read() {
    let scenario = Scenario::new();
    through(&scenario, "untrusted", "KAFKA_TLS", "security_protocol = 'SSL'");
    scenario.unchecked();
    scenario.start().await_api("/queues/untrusted", |queue| text(&queue["error"]).contains("certificate"));
    assert!(scenario.target.requests().is_empty());
}
