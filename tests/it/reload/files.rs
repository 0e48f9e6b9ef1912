//! Files that change with no command: secrets and certificates always, and the rest under `--watch`.

use std::{fs, net::TcpStream, os::unix::fs::symlink, path::Path};

use openssl::{
    ssl::{SslConnector, SslMethod},
    x509::X509,
};

use super::*;

const PROMISED: std::time::Duration = seconds(10);

/// As the kubelet does: a new folder, one rename of the link `..data`, and then a link for each new name.
fn project(volume: &Path, files: &[(&str, &str)]) {
    let (folder, former) = (unique("..version"), fs::read_link(volume.join("..data")));
    fs::create_dir_all(volume.join(&folder)).unwrap();
    files.iter().for_each(|(name, text)| fs::write(volume.join(&folder).join(name), text).unwrap());
    symlink(&folder, volume.join("..data_tmp")).unwrap();
    fs::rename(volume.join("..data_tmp"), volume.join("..data")).unwrap();
    for (name, _) in files.iter().filter(|(name, _)| !volume.join(name).exists()) {
        symlink(format!("..data/{name}"), volume.join(name)).unwrap();
    }
    former.iter().for_each(|former| fs::remove_dir_all(volume.join(former)).unwrap());
}

#[test]
fn watch_follows_a_config_map_and_applies_a_forbidden_change_once_it_is_allowed() {
    let scenario = Scenario::new();
    let [orders, extra] = ["orders", "extra"].map(|name| scenario.queue(name, 1, CONTINUOUS));
    scenario.target.reject("bad");
    scenario.unset("queues.extra");
    scenario.configure("include = ['team-*.toml']\nservice.database = 'sqlite://../siding.db'");
    let (volume, main) = (scenario.folder().join("volume"), save(&scenario));
    project(&volume, &[("queues.toml", &main)]);
    let file = volume.join("queues.toml");
    let siding = scenario.start_with(move || {
        let mut command = binary();
        command.args(["serve", "--watch", "-c"]).arg(&file);
        command
    });
    delivery(&scenario, &orders);

    let team = format!("[queues.extra]\ntopic = '{}'\nendpoint = 'target'\n{CONTINUOUS}", extra.topic.name);
    project(&volume, &[("queues.toml", &main), ("team-a.toml", &team)]);
    delivery(&scenario, &extra);
    project(&volume, &[("queues.toml", &main), ("team-a.toml", &format!("{team}\nconcurency = 1"))]);
    assert!(siding.await_alert("configuration_refused").contains("team-a.toml:6"));

    extra.send([Record::new("bad")]);
    let held = id(&siding.await_parked("status=hold", 1)[0]);
    project(&volume, &[("queues.toml", &main), ("team-a.toml", "")]);
    siding.await_api("/alerts", |alerts| alerts.to_string().contains("cannot be removed yet"));
    scenario.verify();
    siding.cli(&["parked", "delete", &held]).succeeds();
    siding.await_api("/queues", |queues| queues["items"].as_array().unwrap().len() == 1);
    siding.await_cleared("configuration_refused");
    let actions = || column(&siding.list("/audit", ""), "action");
    assert_eq!(actions(), ["reload", "delete", "refused reload", "refused reload", "reload"]);
    assert_eq!(takings(&siding, "orders"), 1);
}

#[test]
fn a_changed_secret_is_used_within_ten_seconds_and_brings_no_other_edit_with_it() {
    let scenario = Scenario::undisturbed();
    scenario.file("token", "the-first-secret\n");
    scenario.configure("endpoints.target.auth = { type = 'bearer', token = '${file:token}' }");
    let orders = scenario.queue("orders", 1, CONTINUOUS);
    let siding = scenario.start();
    let uses = |secret: &str| {
        let sent = delivery(&scenario, &orders).header("authorization").unwrap().to_owned();
        if sent == format!("Bearer {secret}") { Ok(()) } else { Err(sent) }
    };
    uses("the-first-secret").unwrap();

    scenario.configure("endpoints.target.headers.x-new = 'yes'\nqueues.orders.concurency = 1");
    save(&scenario);
    scenario.file("token", "the-second-secret\n");
    within(PROMISED, "the second secret", || uses("the-second-secret"));
    assert_eq!(delivery(&scenario, &orders).header("x-new"), None);

    fs::remove_file(scenario.folder().join("token")).unwrap();
    assert!(siding.await_alert("configuration_refused").contains("token"));
    uses("the-second-secret").unwrap();
    scenario.file("token", "the-third-secret");
    within(PROMISED, "the third secret", || uses("the-third-secret"));
    siding.await_cleared("configuration_refused");
    assert!(!siding.log().contains("-secret"));
}

#[test]
fn a_renewed_certificate_is_served_within_ten_seconds_and_never_with_the_wrong_key() {
    let scenario = Scenario::undisturbed();
    scenario.queue("orders", 1, CONTINUOUS);
    let read = |name: &str| fs::read(scenario.services.tls_file(name)).unwrap();
    scenario.file("own.pem", read("server.pem"));
    scenario.file("own.key", read("server.key"));
    scenario.configure("service.tls = { cert = 'own.pem', key = 'own.key' }");
    let siding = scenario.start();
    let serves = |name: &str| {
        let mut connector = SslConnector::builder(SslMethod::tls()).unwrap();
        connector.set_ca_file(scenario.services.tls_file("ca.pem")).unwrap();
        let stream = TcpStream::connect(siding.url().trim_start_matches("https://")).unwrap();
        let link = connector.build().connect("localhost", stream).unwrap();
        (link.ssl().peer_certificate() == X509::from_pem(&read(name)).ok()).then_some(()).ok_or_else(String::new)
    };
    serves("server.pem").unwrap();

    scenario.file("own.pem", read("client.pem"));
    eventually("the pair is refused", || siding.log().contains("is not the key of `cert`"));
    serves("server.pem").unwrap();
    scenario.file("own.key", read("client.key"));
    within(PROMISED, "the renewed certificate", || serves("client.pem"));
}

#[test]
fn a_changed_password_of_the_database_is_used_for_new_connections() {
    let scenario = Scenario::new();
    let (admin, user) = (scenario.use_postgres(), unique("user").replace('-', "_"));
    sql(&admin, &format!("CREATE USER {user} PASSWORD 'the-first'; GRANT ALL ON SCHEMA public TO {user}"));
    let write_url = |password: &str| {
        scenario.file("url", format!("postgres://{user}:{password}@{}", admin.split_once('@').unwrap().1))
    };
    write_url("the-first");
    scenario.configure("service.database = '${file:url}'");
    let orders = scenario.queue("orders", 1, CONTINUOUS);
    let siding = scenario.start();
    delivery(&scenario, &orders);
    siding.await_no_lag("orders");

    sql(&admin, &format!("ALTER USER {user} PASSWORD 'the-second'"));
    sql(&admin, &format!("SELECT pg_terminate_backend(pid)::text FROM pg_stat_activity WHERE usename = '{user}'"));
    siding.await_readiness(503);
    write_url("the-second");
    siding.await_readiness(200);
    delivery(&scenario, &orders);
    assert_eq!(siding.lines_with("changed service.database"), 1);
}
