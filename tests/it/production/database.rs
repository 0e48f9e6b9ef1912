//! A database that is far away, read-only, full, failed over or not there yet.

use std::{process::Command, time::Instant};

use serde_json::{Value, json};

use super::{CONTINUOUS, all_arrive, one_each};
use crate::support::*;

/// Every signal says that nothing can be saved. Gives what `/readyz` says.
#[track_caller]
fn await_outage(siding: &Siding, cause: &str) -> String {
    siding.await_cause("orders", 0, cause);
    assert_eq!(siding.metric("siding_database_up"), Some(0.0));
    siding.request("GET", "/readyz", &[], "").is(503).text()
}

#[track_caller]
fn await_recovery(siding: &Siding) {
    siding.await_readiness(200);
    assert_eq!(siding.metric("siding_database_up"), Some(1.0));
    siding.await_drained("orders");
}

#[test]
fn a_hundred_partitions_deliver_with_the_database_200_ms_away() {
    let scenario = Scenario::new();
    let _database = scenario.use_distant_postgres(millis(200));
    let queues = scenario.queues("orders", 4, 25, CONTINUOUS);
    let siding = scenario.start();
    for round in 1..=3 {
        queues.iter().for_each(|queue| drop(queue.send(one_each(25))));
        scenario.target.await_accepted(round * 100);
        queues.iter().for_each(|queue| siding.await_drained(&queue.name));
    }
    siding.await_readiness(200);
    assert_eq!(siding.lines_with("took the partition"), 100);
}

#[test]
fn a_database_too_slow_for_the_lease_is_named_and_a_longer_lease_mends_it() {
    let scenario = Scenario::new();
    let database = scenario.use_distant_postgres(millis(0));
    scenario.configure("service.lease = '1s'");
    let orders = scenario.queue("orders", 1, CONTINUOUS);
    let siding = scenario.start();
    siding.await_state("orders", 0, "running");
    database.delay(millis(800));
    assert!(await_outage(&siding, "database_slow").contains("too slow"));
    let remedy = &siding.await_cause("orders", 0, "database_slow")["remedy"];
    assert_eq!(*remedy, json!({"action": "change_setting", "key": "service.lease"}));

    database.delay(millis(0));
    scenario.configure("service.lease = '10s'");
    siding.restart();
    siding.await_state("orders", 0, "running");
    database.delay(millis(800));
    orders.send(numbered(5, 5));
    await_recovery(&siding);
}

#[test]
fn delivery_goes_on_soon_after_a_read_only_spell() {
    let scenario = Scenario::undisturbed();
    let url = scenario.use_postgres();
    let (server, name) = url.rsplit_once('/').unwrap();
    let administer = |statements: &str| sql(&format!("{server}/postgres"), statements);
    let queues = [scenario.queue("orders", 3, CONTINUOUS)];
    let siding = scenario.start();
    siding.await_state("orders", 0, "running");

    administer(&format!("ALTER DATABASE {name} SET default_transaction_read_only = on"));
    administer(&format!("SELECT '', pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"));
    let began = Instant::now();
    assert!(await_outage(&siding, "database_down").contains("read-only"));
    std::thread::sleep(seconds(8).saturating_sub(began.elapsed()));
    queues[0].send(one_each(3));
    throughout(seconds(1), "nothing is sent that cannot be saved", || scenario.target.accepted_count() == 0);

    // Sessions that began read-only stay so.
    administer(&format!("ALTER DATABASE {name} RESET default_transaction_read_only"));
    all_arrive(&queues, Instant::now(), 5, "the database took writes");
    await_recovery(&siding);
}

#[test]
fn delivery_goes_on_soon_after_a_standby_is_promoted() {
    let scenario = Scenario::alone(&["kafka", "postgres", "standby"]);
    let ([_first, second], url) = proxied_pair(&scenario.services, &scenario.use_postgres());
    scenario.configure(&format!("service.database = '{url}'"));
    let queues = [scenario.queue("orders", 3, "mode = 'continuous'\nmax_try_count = 1")];
    scenario.target.reject("bad");
    queues[0].send([Record::new("bad")]);
    let siding = scenario.start();
    siding.await_parked("status=hold", 1);

    // A host that is lost closes no connection.
    for (lost, limit) in [(None, 5), (Some(&second), 15)] {
        lost.iter().for_each(|proxy| proxy.blackhole());
        scenario.services.fail_over();
        let promoted = Instant::now();
        let accepted = scenario.target.accepted_count();
        queues[0].send(one_each(3));
        scenario.target.await_accepted(accepted + 3);
        siding.await_no_lag("orders");
        println!("saved {:.1} s after the promotion", promoted.elapsed().as_secs_f64());
        assert!(promoted.elapsed() < seconds(limit), "{:?}", promoted.elapsed());
        siding.await_parked("status=hold", 1);
        scenario.services.start("standby");
    }
    scenario.verify();
}

#[test]
fn a_node_that_reaches_kafka_and_not_the_database_leaves_its_partitions_to_one_that_does() {
    let scenario = Scenario::new();
    let ((database, url), orders) = (proxied(&scenario.use_postgres()), scenario.queue("orders", 2, CONTINUOUS));
    let (_cut_off, other) =
        (scenario.start_named("cut-off", &format!("service.database = '{url}'")), scenario.start_named("other", ""));
    let theirs = other.await_spread("orders", 2).iter().position(|node| node == "cut-off").unwrap();
    database.cut();
    other.await_cause("orders", theirs, "owner_silent");
    orders.send(one_each(2));
    assert_eq!(other.await_spread("orders", 1), ["other", "other"]);
    other.await_drained("orders");
    database.mend();
    other.await_spread("orders", 2);
}

#[test]
fn a_full_disk_shows_in_every_signal_and_a_notice_goes_out() {
    let scenario = Scenario::new();
    let hook = scenario.webhook("chat", "");
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nmax_try_count = 1");
    scenario.target.reject("bad");
    let siding = scenario.start();
    siding.await_state("orders", 0, "running");
    let limit_files = |size: &str| {
        run(Command::new("prlimit").args(["--pid", &siding.pid().to_string(), &format!("--fsize={size}:")]), b"")
            .succeeds()
    };
    let notice = |count: usize| -> Value {
        hook.await_accepted(count);
        serde_json::from_str(&hook.accepted()[count - 1]).unwrap()
    };

    // Small writes still fit, as they may on a full disk.
    let used = std::fs::metadata(scenario.folder().join("siding.db-wal")).unwrap().len();
    limit_files(&(used + (400 << 10)).to_string());
    orders.send([Record::new(format!("bad{}", "x".repeat(900_000)))]);
    await_outage(&siding, "database_down");
    assert!(notice(1).to_string().contains("database_down"), "{}", notice(1));
    throughout(seconds(2), "the node is not ready", || siding.request("GET", "/readyz", &[], "").status == 503);
    assert!(siding.await_alert("database_down").contains("can save nothing"));

    limit_files("unlimited");
    siding.await_parked("status=hold", 1);
    siding.await_readiness(200);
    let is_cleared = |body: &String| body.contains("database_down") && body.contains("\"cleared\"");
    eventually("a notice says that it has cleared", || hook.accepted().iter().any(is_cleared));
}

#[test]
fn an_encoding_that_cannot_hold_every_error_is_refused_at_start_and_by_check() {
    let scenario = Scenario::new();
    let database = scenario.services.database_with("ENCODING 'LATIN1' TEMPLATE template0");
    scenario.configure(&format!("service.database = '{}'", database.url));
    scenario.queue("orders", 1, CONTINUOUS);
    for command in [&["serve"][..], &["check", "--connect"]] {
        let Output { stdout, stderr, .. } = run(&mut scenario.command(command), b"").exits(1);
        assert!(format!("{stdout}{stderr}").contains("encoding is LATIN1"), "{stdout}{stderr}");
    }
}

#[test]
fn serve_waits_for_a_database_that_is_away_and_says_why_it_is_not_ready() {
    let scenario = Scenario::new();
    let database = scenario.use_distant_postgres(millis(0));
    scenario.queue("orders", 1, CONTINUOUS).send(numbered(5, 5));
    database.cut();
    let siding = scenario.start();
    siding.request("GET", "/healthz", &[], "").is(200);
    assert!(siding.await_readiness(503).contains("refused"));
    assert_eq!(siding.metric("siding_database_up"), Some(0.0));
    assert!(siding.cli(&["status"]).stderr.contains("refused"));
    siding.restart();

    database.mend();
    await_recovery(&siding);
    scenario.verify();
}

#[test]
fn a_row_that_cannot_be_read_is_named_and_stops_no_other_partition() {
    let scenario = Scenario::new();
    let (url, orders) = (scenario.use_postgres(), scenario.queue("orders", 2, CONTINUOUS));
    let siding = scenario.start();
    siding.await_spread("orders", 1);
    siding.stop();
    sql(&url, "UPDATE cursors SET finished = 'damaged' WHERE part = 1");
    orders.send(one_each(2));
    siding.start();
    scenario.target.await_accepted(1);
    assert!(text(&siding.await_cause("orders", 1, "cannot_save")["reason"]).contains("cannot read"));
    siding.await_alert("queue_error");
    assert_eq!(siding.lines_with("ERROR"), 1);
    sql(&url, "UPDATE cursors SET finished = '[]' WHERE part = 1");
    siding.await_drained("orders");
}
