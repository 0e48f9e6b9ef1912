//! `siding status` among many queues, and what `check` says of a `start` that would not do what it seems to.

use crate::{support::*, triage::ONE_TRY};

#[test]
fn status_shows_only_the_queues_that_match_or_have_a_problem() {
    let scenario = Scenario::new();
    let [orders, assets, _, _] =
        ["sap-orders", "gis-assets", "sap-items", "gis-sites"].map(|name| scenario.queue(name, 1, ONE_TRY));
    scenario.queue("unused", 1, &format!("{ONE_TRY}\nactive = false"));
    scenario.target.answer(|request| Reply::status(422).body(request.body.clone()));
    orders.send([Record::new("no such vendor")]);
    assets.send([Record::new("unknown layer")]);
    let siding = scenario.start();
    siding.await_parked("status=hold", 2);
    ["sap-items", "gis-sites"].iter().for_each(|queue| drop(siding.await_state(queue, 0, "running")));
    siding.cli(&["queue", "pause", "gis-sites"]).succeeds();

    let shown = |arguments: &[&str]| {
        let status = siding.cli(&[&["status", "--json"], arguments].concat()).succeeds().json();
        column(status["queues"].as_array().unwrap(), "name")
    };
    assert_eq!(shown(&["SAP-*"]), ["sap-orders", "sap-items"]);
    assert_eq!(shown(&["unused", "*-?ites"]), ["gis-sites", "unused"]);
    assert_eq!(shown(&["--problems"]), ["sap-orders", "gis-assets", "gis-sites"]);
    let text = siding.cli(&["status", "sap-*", "--problems"]).succeeds().stdout;
    assert!(
        text.contains("no such vendor")
            && text.contains("1 of 2")
            && !text.contains("gis")
            && !text.contains("sap-items"),
        "{text}"
    );
    assert!(siding.cli(&["status", "sap-items", "--problems"]).succeeds().stdout.contains("Nothing needs attention"));
    assert!(siding.cli(&["status", "sap-*", "sap"]).exits(2).stderr.contains("no queue or source matches \"sap\""));
}

#[test]
fn a_start_that_names_a_missing_partition_omits_one_or_comes_too_late_is_warned_of() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 3, &format!("{ONE_TRY}\nstart = {{ 0 = 0, 7 = 5 }}"));
    let check = || run(&mut scenario.command(&["check", "--connect"]), b"").succeeds().stdout;
    let doubts = ["`start` names partition 7, but the topic has 3", "`start` omits partitions 1, 2,"];
    let first = check();
    assert!(doubts.iter().all(|doubt| first.contains(doubt)) && !first.contains("no effect"), "{first}");

    orders.send(numbered(3, 3).zip(0..).map(|(record, partition)| record.partition(partition)));
    let siding = scenario.start();
    siding.await_no_lag("orders");
    assert_eq!(doubts.map(|doubt| siding.lines_with(doubt)), [1, 1]);
    scenario.verify();
    siding.stop();
    assert!(!check().contains("`start`"), "it has done what it says");
    scenario.unset("queues.orders.start");
    assert!(!check().contains("`start`"));
    scenario.configure("queues.orders.start = 'earliest'");
    let too_late = "`start` has no effect on partitions 0, 1, 2,";
    assert!(check().contains(too_late));
    siding.start();
    eventually("a start says so too", || siding.lines_with(too_late) == 1);
    siding.stop();
    // Then only the consumer group has the positions.
    scenario.configure("service.database = 'sqlite://another.db'");
    assert!(check().contains(too_late));
}
