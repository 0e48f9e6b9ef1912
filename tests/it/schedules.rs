//! A scheduled queue works only in its runs, and its history shows them.

use std::collections::{BTreeMap, BTreeSet};

use chrono::Utc;
use serde_json::Value;

use crate::support::*;

/// Fires on a 29 February at 03:17, and so in effect only on request.
const NEVER: &str = "schedule = '17 3 29 2 *'";

#[derive(Debug)]
struct Run {
    instance: String,
    started: i64,
    finished: i64,
    delivered: i64,
    failed: i64,
}

/// The finished runs whose instance's name passes `wanted`, oldest first.
fn runs(siding: &Siding, queue: &str, wanted: impl Fn(&str) -> bool) -> Vec<Run> {
    let mut runs = siding.list(&format!("/queues/{queue}/runs"), "");
    runs.retain(|run| wanted(text(&run["instance"])) && !run["finished_at"].is_null());
    let run = |run: &Value| Run {
        instance: text(&run["instance"]).to_owned(),
        started: epoch_millis(&run["started_at"]),
        finished: epoch_millis(&run["finished_at"]),
        delivered: run["delivered"].as_i64().unwrap(),
        failed: run["failed"].as_i64().unwrap(),
    };
    runs.sort_by_key(|run| epoch_millis(&run["started_at"]));
    runs.iter().map(run).collect()
}

/// The finished runs of one instance, once they pass `test`.
#[track_caller]
fn await_runs(siding: &Siding, instance: &str, test: impl Fn(&[Run]) -> bool) -> Vec<Run> {
    within(PATIENCE, &format!("the runs of {instance}"), || {
        let runs = runs(siding, instance.rsplit_once('-').unwrap().0, |name| name == instance);
        if test(&runs) { Ok(runs) } else { Err(format!("{runs:?}")) }
    })
}

fn delivered(runs: &[Run]) -> i64 {
    runs.iter().map(|run| run.delivered).sum()
}

#[track_caller]
fn assert_one_run_per_firing(runs: &[Run], interval: i64) {
    for pair in runs.windows(2) {
        assert!(pair[0].started / interval < pair[1].started / interval, "two runs for one firing: {pair:?}");
        assert!(pair[0].finished <= pair[1].started, "runs overlap: {pair:?}");
    }
}

#[test]
fn every_form_of_schedule_delivers_only_in_its_runs_and_the_history_shows_them() {
    let scenario = Scenario::new();
    let forms = [("interval", "2s"), ("cron", "*/2 * * * * *"), ("maximo", "2s,*,*,*,*,*,*,*,*,*")];
    let queues =
        forms.map(|(name, form)| scenario.queue(name, 1, &format!("mode = 'continuous'\nschedule = '{form}'")));
    let (siding, mut sent) = (scenario.start(), 0);
    eventually("three runs of each have had work", || {
        sent += queues.each_ref().map(|queue| queue.send(numbered(1, 1)).len() as i64)[0];
        forms.iter().all(|(name, _)| runs(&siding, name, |_| true).iter().filter(|run| run.delivered > 0).count() >= 3)
    });

    for (name, _) in forms {
        let runs = await_runs(&siding, &format!("{name}-0"), |runs| delivered(runs) == sent);
        assert_one_run_per_firing(&runs, 2000);
        let mut requests = scenario.target.requests();
        requests.retain(|request| request.header("siding-queue") == Some(name));
        let mut requests = requests.iter();
        for run in &runs {
            for request in requests.by_ref().take(run.delivered as usize) {
                assert!((run.started..=run.finished).contains(&request.epoch_millis), "{request:?} is outside {run:?}");
            }
        }
        assert!(siding.cli(&["queue", "runs", name]).succeeds().stdout.contains(&format!("{name}-0")));
    }
}

#[test]
fn a_run_reads_up_to_the_end_it_saw_and_run_now_does_not_wait_for_the_schedule() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, &format!("mode = 'sequential'\n{NEVER}"));
    orders.send(numbered(5, 1));
    scenario.target.answer(|_| Reply::ok().after(millis(200)));
    let siding = scenario.start();
    siding.await_state("orders", 0, "idle");
    throughout(seconds(1), "nothing is sent", || scenario.target.requests().is_empty());

    siding.cli(&["queue", "run", "orders"]).succeeds();
    scenario.target.await_accepted(1);
    orders.send(numbered(2, 1));
    assert_eq!(delivered(&await_runs(&siding, "orders-0", |runs| runs.len() == 1)), 5);
    siding.await_api("/queues/orders", |queue| queue["lag"] == 2);
    assert_eq!(scenario.target.requests().len(), 5);

    siding.cli(&["queue", "run", "orders"]).succeeds();
    assert_eq!(await_runs(&siding, "orders-0", |runs| runs.len() == 2)[1].delivered, 2);
}

#[test]
fn max_run_ends_a_run_and_the_next_carries_on() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, "mode = 'sequential'\nschedule = '2s'\nmax_run = '1s'").send(numbered(12, 1));
    scenario.target.answer(|_| Reply::ok().after(millis(250)));
    let runs = await_runs(&scenario.start(), "orders-0", |runs| delivered(runs) == 12);
    assert!(runs.iter().all(|run| run.delivered <= 4), "{runs:?}");
    assert_one_run_per_firing(&runs, 2000);
}

#[test]
fn a_run_longer_than_its_interval_is_not_overlapped_and_only_keep_runs_are_kept() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, "mode = 'sequential'\nschedule = '500ms'\nkeep_runs = 6").send(numbered(3, 1));
    scenario.target.answer(|_| Reply::ok().after(seconds(1)));
    let siding = scenario.start();
    let runs = await_runs(&siding, "orders-0", |runs| runs.len() >= 3);
    assert_one_run_per_firing(&runs, 500);
    assert_eq!(runs[0].delivered, 3);
    assert!(await_runs(&siding, "orders-0", |later| later[0].started > runs[2].started).len() <= 6);
}

#[test]
fn the_retry_instance_takes_failed_messages_on_its_own_schedule() {
    let scenario = Scenario::new();
    let settings = "mode = 'continuous'\nretry_schedule = '2s'\nretry_backoff = ['10ms']\nmax_try_count = 4";
    scenario.queue("orders", 1, settings).send([Record::new("bad")]);
    scenario.target.reject("bad");
    let siding = scenario.start();

    siding.await_parked("status=hold", 1);
    let mut runs = await_runs(&siding, "orders-retry", |runs| runs.iter().map(|run| run.failed).sum::<i64>() == 3);
    assert_one_run_per_firing(&runs, 2000);
    runs.retain(|run| run.failed > 0);
    assert_eq!(runs.len(), 3, "{runs:?}");
    for (run, request) in runs.iter().zip(&scenario.target.requests()[1..]) {
        assert!((run.started..=run.finished).contains(&request.epoch_millis), "{request:?} is outside {run:?}");
    }
}

#[test]
fn an_operators_retry_and_the_messages_it_frees_do_not_wait_for_a_schedule() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, &format!("mode = 'continuous'\nmax_try_count = 1\n{NEVER}"));
    orders.send(["bad", "behind", "further behind"].map(|body| Record::keyed("a", body)));
    scenario.target.reject("bad");
    let siding = scenario.start();
    siding.await_state("orders", 0, "idle");
    siding.cli(&["queue", "run", "orders"]).succeeds();
    assert_eq!(await_runs(&siding, "orders-0", |runs| runs.len() == 1)[0].failed, 1);

    scenario.target.answer(|_| Reply::ok());
    siding.cli(&["parked", "retry", &id(&siding.await_parked("status=hold", 1)[0])]).succeeds();
    scenario.target.await_accepted(3);
}

#[test]
fn a_partition_can_have_its_own_schedule_or_be_inactive() {
    let scenario = Scenario::new();
    let overrides =
        "instances = { 1.schedule = 'always', 2.active = false, 3 = { schedule = '200ms', keep_runs = 0 } }";
    let orders = scenario.queue("orders", 4, &format!("mode = 'continuous'\n{NEVER}\n{overrides}"));
    let sent = orders.send((0..4).map(|partition| Record::new(partition.to_string()).partition(partition)));
    let siding = scenario.start();

    scenario.target.await_accepted(2);
    siding.await_state("orders", 0, "idle");
    siding.await_state("orders", 2, "inactive");
    assert_eq!(BTreeSet::from_iter(scenario.target.accepted()), ["1", "3"].map(String::from).into());
    siding.cli(&["queue", "run", "orders"]).succeeds();
    await_runs(&siding, "orders-0", |runs| delivered(runs) == 1);
    assert!(runs(&siding, "orders", |instance| instance == "orders-3").is_empty());
    assert!(scenario.target.tries_of("2").is_empty());
    orders.excuse(&sent[2..3]);
}

#[test]
fn cron_is_read_in_the_services_time_zone() {
    let scenario = Scenario::new();
    scenario.configure("service.time_zone = 'Asia/Kathmandu'");
    scenario.queue("orders", 1, "mode = 'continuous'\nschedule = '0 6 * * *'");
    let partition = scenario.start().await_state("orders", 0, "idle");
    assert!(text(&partition["next_run_at"]).contains("T00:15:00"), "{partition}");
}

#[test]
fn a_process_frozen_for_ten_intervals_makes_one_run_and_is_then_on_schedule() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nschedule = '1s'\nkeep_runs = 200");
    let siding = scenario.start();
    await_runs(&siding, "orders-0", |runs| !runs.is_empty());

    siding.signal("STOP");
    orders.send(numbered(5, 5));
    throughout(seconds(10), "it is frozen", || scenario.target.requests().is_empty());
    let woken = Utc::now().timestamp_millis();
    siding.signal("CONT");
    let runs = await_runs(&siding, "orders-0", |runs| runs.iter().filter(|run| run.started >= woken).count() >= 4);
    assert_one_run_per_firing(&runs, 1000);
    scenario.target.await_accepted(5);
}

#[test]
fn five_hundred_instances_that_fire_at_once_make_one_run_each() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 500, "mode = 'continuous'\nschedule = '5s'");
    orders.send((0..500).map(|partition| Record::new("x").partition(partition)));
    let siding = scenario.start();
    scenario.target.await_accepted(500);

    let since = Utc::now().timestamp_millis() / 5000;
    let runs = within(PATIENCE, "a firing that all 500 answer", || {
        let runs = runs(&siding, "orders", |instance| instance != "orders-retry");
        let mut firings: BTreeMap<i64, usize> = BTreeMap::new();
        runs.iter().for_each(|run| *firings.entry(run.started / 5000).or_default() += 1);
        if firings.range(since + 1..).any(|(_, count)| *count == 500) { Ok(runs) } else { Err(format!("{firings:?}")) }
    });
    let mut instances: BTreeMap<String, Vec<Run>> = BTreeMap::new();
    runs.into_iter().for_each(|run| instances.entry(run.instance.clone()).or_default().push(run));
    instances.values().for_each(|runs| assert_one_run_per_firing(runs, 5000));
}

#[test]
fn a_restart_in_the_middle_of_a_long_interval_leaves_the_next_firing_where_it_was() {
    let scenario = Scenario::new();
    for (name, interval) in [("weekly", "7d"), ("hourly", "1h")] {
        scenario.queue(name, 1, &format!("mode = 'continuous'\nschedule = '{interval}'"));
    }
    let siding = scenario.start();
    let next = |name| epoch_millis(&siding.await_state(name, 0, "idle")["next_run_at"]);
    let before = ["weekly", "hourly"].map(|name| (name, next(name)));
    siding.restart();
    for (name, firing) in before {
        let (after, runs) = (next(name), runs(&siding, name, |_| true));
        // The hour may really strike during the test.
        assert!((after == firing && runs.is_empty()) || Utc::now().timestamp_millis() >= firing, "{after} {runs:?}");
    }
}

#[test]
fn a_restart_repeats_no_firing_and_those_missed_while_stopped_make_one_run() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, "mode = 'continuous'\nschedule = '4s'");
    let siding = scenario.start();
    await_runs(&siding, "orders-0", |runs| !runs.is_empty());
    siding.restart();
    let count = await_runs(&siding, "orders-0", |runs| runs.len() >= 2).len();

    siding.stop();
    let stopped = Utc::now().timestamp_millis() / 4000;
    eventually("two firings are missed", || Utc::now().timestamp_millis() / 4000 >= stopped + 2);
    siding.start();
    assert_one_run_per_firing(&await_runs(&siding, "orders-0", |runs| runs.len() >= count + 2), 4000);
}
