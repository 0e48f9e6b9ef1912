//! A broker, a database, a disk or a network fails and comes back. Siding carries on unaided, and logs two lines.

use std::{
    os::unix::{fs::MetadataExt, process::CommandExt},
    process::Command,
    sync::Arc,
};

use serde_json::json;

use crate::support::*;

const DATABASE: [&str; 2] = ["delivery pauses until progress can be saved", "the database works again"];
const BROKER: [&str; 2] = [" ERROR ", "the topic can be read again"];

/// A node with one queue, which the checkers allow no repeat.
struct Patient {
    siding: Arc<Siding>,
    orders: Arc<Queue>,
    scenario: Scenario,
}

impl Patient {
    fn start(scenario: Scenario) -> Self {
        let orders = scenario.queue("orders", 2, "mode = 'continuous'\nmax_try_count = 1\nmax_unsaved = 20");
        let siding = scenario.start();
        siding.await_spread("orders", 1);
        Self { siding, orders, scenario }
    }

    /// Breaks something in the middle of a backlog. `meanwhile` runs once the node has said so.
    fn rides_out(&self, [start, end]: [&str; 2], fail: impl FnOnce(), meanwhile: impl FnOnce(), mend: impl FnOnce()) {
        let (Self { siding, orders, .. }, target) = (self, &self.scenario.target);
        let (logged, accepted) = (siding.log().len(), target.accepted_count());
        let lines = |text: &str| siding.log()[logged..].lines().filter(|line| line.contains(text)).count();
        target.answer(|_| Reply::ok().after(millis(200)));
        orders.send(numbered(600, 60));
        target.await_accepted(accepted + 20);
        fail();
        eventually("the fault is logged", || lines(start) > 0);
        target.answer(|_| Reply::ok());
        meanwhile();
        throughout(seconds(3), "the node runs", || siding.is_running());

        mend();
        orders.send(numbered(50, 50));
        target.await_accepted(accepted + 650);
        eventually("its end is logged", || lines(end) > 0);
        assert_eq!((lines(start), lines(end)), (1, 1));
        // Room for a partition's own complaint and an alert, but not for a line for each attempt.
        assert!(lines(" WARN ") + lines(" ERROR ") <= 5);
    }

    /// While it cannot save, the lease or `max_unsaved` stops it.
    fn rides_out_its_database(&self, fail: impl FnOnce(), mend: impl FnOnce()) {
        let sent = || self.scenario.target.accepted_count();
        let before = std::cell::Cell::new(0);
        let fail = || {
            fail();
            before.set(sent());
        };
        let paused = || throughout(seconds(1), "delivery is paused", || sent() <= before.get() + 2 * 20);
        self.rides_out(DATABASE, fail, paused, mend);
    }
}

/// Past the limit, a write fails as on a full disk. Only a process's own user may set it.
fn limit_file_size(pid: u32, limit: &str) -> Output {
    let mut command = Command::new("prlimit");
    if let Ok(process) = std::fs::metadata(format!("/proc/{pid}")) {
        command.uid(process.uid()).gid(process.gid());
    }
    run(command.current_dir("/").args([format!("--pid={pid}"), format!("--fsize={limit}:")]), b"")
}

#[test]
fn a_full_disk_under_sqlite_pauses_delivery_until_there_is_room() {
    let patient = Patient::start(Scenario::new());
    // Room for the log, and less than the database has written already.
    let limit = |bytes| drop(limit_file_size(patient.siding.pid(), bytes).succeeds());
    patient.rides_out_its_database(|| limit("16384"), || limit("unlimited"));
}

#[test]
fn a_restart_of_postgres_and_a_full_disk_under_it_are_ridden_out() {
    let (scenario, postgres) = (Scenario::new(), Services::private(&["postgres"]));
    let database = postgres.database();
    scenario.configure(&format!("service.database = '{}'", database.url));
    let patient = Patient::start(scenario);
    patient.rides_out_its_database(|| postgres.halt("postgres"), || drop(postgres.start("postgres")));

    // PostgreSQL cannot write its log, so it panics, fails to recover and stays down, as on a real full disk.
    let fill_disk = || {
        let pid_file = sql(&database.url, "SELECT pg_read_file('postmaster.pid')").remove(0);
        let server = pid_file.lines().next().unwrap();
        limit_file_size(server.parse().unwrap(), "0").succeeds();
        // One of them may have ended by now, and any new one inherits the limit.
        let children = run(Command::new("ps").args(["-o", "pid=", "--ppid", server]), b"").succeeds().stdout;
        children.split_whitespace().for_each(|pid| drop(limit_file_size(pid.parse().unwrap(), "0")));
    };
    patient.rides_out_its_database(fill_disk, || {
        postgres.halt("postgres");
        postgres.start("postgres");
    });
}

#[test]
fn a_cut_or_silent_network_to_postgres_is_ridden_out() {
    let scenario = Scenario::new();
    let (proxy, url) = proxied(&scenario.use_postgres());
    scenario.configure(&format!("service.database = '{url}'"));
    let patient = Patient::start(scenario);
    let fail = || {
        proxy.cut();
        patient.siding.request("GET", "/readyz", &[], "").is(503);
    };
    patient.rides_out_its_database(fail, || proxy.mend());
    patient.siding.request("GET", "/readyz", &[], "").is(200);
    patient.rides_out_its_database(|| proxy.blackhole(), || proxy.mend());
}

#[test]
fn a_broker_restart_and_a_cut_or_silent_network_to_it_are_ridden_out() {
    let services = Services::private(&["kafka"]);
    let (scenario, proxy) = (Scenario::on(services.clone()), Proxy::to_kafka(&services));
    scenario.configure(&format!("providers.kafka.bootstrap_servers = '{}'", proxy.address()));
    let patient = Patient::start(scenario);
    let says_so = || drop(patient.siding.await_state("orders", 0, "error"));
    patient.rides_out(BROKER, || services.halt("kafka"), says_so, || drop(services.start("kafka")));
    patient.rides_out(BROKER, || proxy.cut(), says_so, || proxy.mend());
    patient.rides_out(BROKER, || proxy.blackhole(), says_so, || proxy.mend());
}

on_both_databases!(parked_messages_are_sent_while_kafka_is_gone);

fn parked_messages_are_sent_while_kafka_is_gone(scenario: Scenario) {
    let orders = scenario.queue("orders", 2, "mode = 'continuous'\nmax_try_count = 1");
    scenario.target.answer(|_| Reply::status(400));
    orders.send(numbered(40, 8));
    let siding = scenario.start();
    siding.await_parked("", 40);

    let nowhere = Target::start();
    nowhere.listener.close();
    scenario.configure(&format!("providers.kafka.bootstrap_servers = '{}'", nowhere.listener.address));
    siding.restart();
    siding.await_state("orders", 0, "error");
    scenario.target.answer(|_| Reply::ok());
    siding.post("/parked/bulk", json!({"action": "retry", "filter": {"queue": "orders"}})).is(200);
    scenario.target.await_accepted(40);
    siding.await_parked("", 0);
}
