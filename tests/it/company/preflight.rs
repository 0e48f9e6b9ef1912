//! What `check --connect` says of end points, and the command line with an authority of the company's own.

use super::{CONTINUOUS, route_to, says, siding};
use crate::support::*;

#[test]
fn check_tries_each_end_point_without_sending_and_lists_what_it_did_not_try() {
    let (scenario, closed) = (Scenario::new(), Target::start());
    scenario.queue("orders", 1, &format!("{CONTINUOUS}\nprocessor = 'p'"));
    let names = ["absent", "closed", "untrusted", "rows", "folder", "copy"];
    route_to(&scenario, &names);
    let (database, copy) =
        (OtherDatabase::new(&scenario, "postgres"), Topic::named(&scenario.services, &unique("copy")));
    let (obstacle, statement) = (scenario.file("outbox", ""), "statement = 'INSERT INTO orders VALUES (1)'");
    closed.listener.close();
    scenario.configure(&format!(
        "[endpoints]
         closed = {{ type = 'http', url = '{}/{{{{ key }}}}' }}
         untrusted = {{ type = 'http', url = 'https://{}/' }}
         absent = {{ type = 'sql', url = '{}_absent', {statement} }}
         rows = {{ type = 'sql', url = '{}', {statement} }}
         folder = {{ type = 'file', directory = 'outbox/a' }}
         copy = {{ type = 'kafka', topic = '{}' }}",
        closed.url(),
        scenario.services.variable("KAFKA_TLS"),
        database.url,
        database.url,
        copy.name,
    ));
    let said = siding(&scenario, &["check", "--connect"]).exits(1).stdout;
    for (name, cause) in [
        ("closed", "Connection refused"),
        ("untrusted", "certificate verify failed"),
        ("absent", "_absent\" does not exist"),
        ("rows", "\"orders\" does not exist"),
        ("folder", "cannot write in"),
        ("copy", "does not exist"),
    ] {
        let start = format!("failed   end point {name}: ");
        assert!(said.lines().any(|line| line.starts_with(&start) && line.contains(cause)), "{name}:\n{said}");
    }

    route_to(&scenario, &names[1..]);
    scenario.configure(&format!("endpoints.untrusted.tls.ca = '{}'", scenario.services.tls_file("ca.pem")));
    closed.listener.open();
    database.run("CREATE TABLE orders (id int)");
    std::fs::remove_file(obstacle).unwrap();
    copy.create(1, &[]);
    let said = siding(&scenario, &["check", "--connect"]).succeeds().stdout;
    says(&said, &["its certificate is trusted", "will be created", "untried  end point target: its path and login"]);
    says(&said, &["untried  end point absent: no queue sends to it"]);
    let tables = database.count("pg_tables WHERE schemaname = 'public'");
    assert_eq!((closed.requests().len(), database.count("orders"), tables, copy.watermarks(0).1), (0, 0, 1, 0));
    assert!(!scenario.folder().join("outbox").exists());
}

#[test]
fn the_command_line_names_a_certificate_that_it_does_not_trust_and_takes_an_authority() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, CONTINUOUS);
    let file = |name| scenario.services.tls_file(name);
    scenario.configure(&format!("service.tls = {{ cert = '{}', key = '{}' }}", file("server.pem"), file("server.key")));
    let node = scenario.start();
    says(&node.cli(&["status"]).exits(1).stderr, &["the certificate of https://", "is not trusted", "--ca-file"]);
    says(&node.cli(&["status", "--ca-file", &file("server.key")]).exits(2).stderr, &["holds no PEM certificate"]);
    says(&node.cli(&["status", "--ca-file", &file("ca.pem")]).succeeds().stdout, &["orders"]);
    run(node.client(&["status"]).env("SIDING_CA_FILE", file("ca.pem")), b"").succeeds();
}
