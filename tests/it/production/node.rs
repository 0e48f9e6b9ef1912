//! Nodes whose configurations differ, a message that takes long to prepare, and the limits of the process.

use std::{process::Command, time::Instant};

use serde_json::json;

use super::{CONTINUOUS, one_each};
use crate::support::*;

fn order_holds_when_a_node_starts_with(change: &str) {
    let scenario = Scenario::new();
    scenario.use_postgres();
    let orders = scenario.queue("orders", 2, "mode = 'continuous'\nmax_try_count = 1");
    let send = |word: &str| {
        orders.send(one_each(2).map(|it| Record { value: Some(json!({"id": 7, "is": word}).to_string().into()), ..it }))
    };
    scenario.target.reject("bad");
    let earlier = scenario.start_named("earlier", "");
    earlier.await_spread("orders", 1);
    let later = scenario.start_named("later", change);

    send("bad");
    later.await_parked("status=hold", 2);
    let status = earlier.await_api("/queues/orders", |queue| queue["warning"].is_string());
    assert!(text(&status["warning"]).contains("same configuration"), "{status}");
    earlier.stop();
    send("behind");
    later.await_spread("orders", 1);
    throughout(seconds(3), "nothing passes the held messages", || scenario.target.accepted_count() == 0);
    scenario.target.answer(|_| Reply::ok());
    later.cli(&["parked", "retry", "--queue", "orders", "--yes"]).succeeds();
    later.await_drained("orders");
}

#[test]
fn order_holds_when_a_node_starts_with_another_order_by() {
    order_holds_when_a_node_starts_with("queues.orders.order_by = { json = '$.id' }");
}

#[test]
fn order_holds_when_a_node_starts_with_another_mode() {
    order_holds_when_a_node_starts_with("queues.orders.mode = 'sequential'");
}

#[test]
fn nothing_halts_when_a_node_starts_with_another_topic() {
    let scenario = Scenario::new();
    // One queue has two topics here.
    scenario.unchecked();
    scenario.use_postgres();
    let orders = scenario.queue("orders", 2, CONTINUOUS);
    let other = orders.topic.beside(&unique("other"));
    other.create(2, &[]);
    orders.send(one_each(2));
    let earlier = scenario.start_named("earlier", "");
    earlier.await_drained("orders");

    let later = scenario.start_named("later", &format!("queues.orders.topic = '{}'", other.name));
    for round in 1..=2 {
        other.produce(None, one_each(2));
        scenario.target.await_accepted(2 + 2 * round);
        later.await_drained("orders");
        earlier.await_api("/queues/orders", |queue| queue["warning"].to_string().contains(&other.name));
    }
    assert_eq!(later.await_spread("orders", 1), ["later", "later"]);
    assert_eq!(later.alerts("seek_needed"), [(); 0].map(|()| json!(null)));
    assert_eq!(scenario.target.accepted_count(), 6);
}

#[test]
fn a_slow_template_delays_no_lease_no_request_and_no_other_queue() {
    let scenario = Scenario::undisturbed();
    scenario.unchecked();
    scenario.use_postgres();
    let nested = "{% for a in json.lines %}{% for b in json.lines %}{% endfor %}{% endfor %}done";
    scenario.configure(&format!("[[processors.slow.routes]]\nendpoint = 'target'\ntemplate = '{nested}'"));
    let (slow, quick) =
        (scenario.queue("slow", 4, "mode = 'continuous'\nprocessor = 'slow'"), scenario.queue("quick", 1, CONTINUOUS));
    let siding = scenario.start();
    ["slow", "quick"].iter().for_each(|queue| drop(siding.await_spread(queue, 1)));
    // A partition that has just been taken still asks Kafka about its log, behind the long polls of the others.
    quick.send(one_each(1));
    eventually("the other queue has begun", || quick.outstanding() == 0);
    let lines = json!({"lines": Vec::from_iter(0..1000)}).to_string();
    slow.send((0..200).map(|n| Record::new(&*lines).partition(n % 4)));

    throughout(seconds(5), "the API and the other queue answer within a second", || {
        let began = Instant::now();
        siding.request("GET", "/readyz", &[], "").is(200);
        quick.send(one_each(1));
        eventually("the other queue delivers", || quick.outstanding() == 0);
        began.elapsed() < seconds(1)
    });
    assert!(siding.get("/queues/slow")["lag"].as_i64() > Some(0), "the template was not slow");
    assert_eq!(siding.lines_with("took the partition"), 5);
}

#[test]
fn a_node_that_wakes_from_a_freeze_does_not_blame_the_database() {
    let scenario = Scenario::undisturbed();
    scenario.unchecked();
    let _database = scenario.use_distant_postgres(millis(20));
    // Retries without end keep a transaction open nearly all the time.
    scenario.queue("orders", 1, "mode = 'continuous'\nmax_try_count = 0\nretry_backoff = ['10ms']").send(one_each(1));
    scenario.target.answer(|_| Reply::status(400));
    let siding = scenario.start();
    for span in [3, 7, 3] {
        let tries = scenario.target.requests().len();
        eventually("it retries", || scenario.target.requests().len() >= tries + 3);
        siding.signal("STOP");
        std::thread::sleep(seconds(span));
        siding.signal("CONT");
        throughout(seconds(2), "the database is not blamed", || siding.partitions()[0]["cause"] != "database_down");
    }
}

#[test]
fn a_node_that_wakes_from_a_freeze_does_not_blame_kafka() {
    let scenario = Scenario::alone(&["kafka"]);
    let kafka = Proxy::to_kafka(&scenario.services);
    scenario.configure(&format!("providers.kafka.bootstrap_servers = '{}'", kafka.address()));
    scenario.queue("orders", 1, CONTINUOUS).send(one_each(1));
    let siding = scenario.start();
    siding.await_no_lag("orders");
    // The node asks once a second, so it freezes with a question under way, and wakes before the answer.
    kafka.blackhole();
    std::thread::sleep(millis(1200));
    siding.signal("STOP");
    std::thread::sleep(seconds(4));
    siding.signal("CONT");
    std::thread::sleep(millis(100));
    kafka.mend();
    throughout(seconds(2), "nothing is blamed", || siding.partitions()[0]["cause"].is_null());
    assert_eq!(siding.lines_with("ERROR"), 0);
}

#[test]
fn the_limit_on_open_files_is_raised_and_is_named_when_it_is_hit() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, CONTINUOUS);
    let serve = scenario.command(&["serve"]);
    let words = Vec::from_iter([serve.get_program()].into_iter().chain(serve.get_args()).map(ToOwned::to_owned));
    let folder = scenario.folder().to_owned();
    let siding = scenario.start_with(move || {
        let mut command = Command::new("prlimit");
        command.current_dir(&folder).arg("--nofile=64:900").args(&words);
        command
    });
    let prlimit = |arguments: &[&str]| {
        run(Command::new("prlimit").args(["--pid", &siding.pid().to_string()]).args(arguments), b"").succeeds().stdout
    };
    assert_eq!(prlimit(&["--nofile", "--output=SOFT", "--noheadings"]).trim(), "900");
    siding.await_state("orders", 0, "running");

    prlimit(&["--nofile=16:"]);
    eventually("the log names the limit", || siding.log().contains("its limit of 16 open files"));
    orders.send(numbered(5, 5));
    prlimit(&["--nofile=900:"]);
    siding.await_drained("orders");
}
