//! Hundreds of queues, thousands of partitions, and a lane of tens of thousands.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{CONTINUOUS, all_arrive, one_each};
use crate::support::*;

#[test]
fn three_hundred_queues_all_deliver_soon_after_the_start_on_either_database() {
    let scenario = Scenario::alone(&["kafka", "postgres"]);
    let queues = scenario.queues("orders", 300, size("SIDING_SCALE_PARTITIONS", 2) as i32, CONTINUOUS);
    for database in ["SQLite", "PostgreSQL"] {
        if database == "PostgreSQL" {
            scenario.use_postgres();
            // Another database may not share the consumer groups. It starts at the end of what the first delivered.
            for queue in &queues {
                let group = format!("group_id = 'again-{}'\nstart = {{ 0 = 1, 1 = 1 }}", queue.name);
                scenario.configure(&format!("[queues.{}]\n{group}", queue.name));
            }
        }
        queues.iter().for_each(|queue| drop(queue.send(one_each(2))));
        let (began, siding) = (Instant::now(), scenario.start());
        all_arrive(&queues, began, 20, &format!("the start on {database}"));
        siding.stop();
    }
}

#[test]
fn two_thousand_partitions_deliver_with_the_database_5_ms_away() {
    let scenario = Scenario::alone(&["kafka", "postgres"]);
    let _database = scenario.use_distant_postgres(millis(5));
    let queues = scenario.queues("orders", 20, 100, CONTINUOUS);
    let siding = scenario.start();
    for what in ["the start", "the first had been saved"] {
        let began = Instant::now();
        queues.iter().for_each(|queue| drop(queue.send(one_each(100))));
        all_arrive(&queues, began, PATIENCE.as_secs(), what);
        queues.iter().for_each(|queue| siding.await_drained(&queue.name));
    }
    assert_eq!(siding.lines_with("took the partition"), 2000);
    siding.stop();
}

/// The usual time from one message of a released lane to the next.
fn step_of_lane(scenario: &Scenario, siding: &Siding, queue: &Queue, length: usize) -> Duration {
    const TIMED: usize = 300;
    scenario.target.answer(|_| Reply::status(400));
    queue.send(numbered(length, 1));
    siding.await_api(&format!("/queues/{}", queue.name), |queue| queue["parked"]["waiting"] == length - 1);
    scenario.target.answer(|_| Reply::ok());
    let (before, accepted) = (scenario.target.requests().len(), scenario.target.accepted_count());
    siding.post("/parked/bulk", json!({"action": "retry", "filter": {"queue": queue.name, "status": "hold"}})).is(200);
    scenario.target.await_accepted(accepted + TIMED);
    let requests = scenario.target.requests();
    let mut steps = Vec::from_iter(requests[before..][..TIMED].windows(2).map(|pair| pair[1].began - pair[0].began));
    steps.sort();
    steps[steps.len() / 2]
}

#[test]
fn a_long_lane_drains_as_fast_as_a_short_one_on_either_database() {
    let scenario = Scenario::undisturbed();
    // The long lanes are left undrained.
    scenario.unchecked();
    for database in ["sqlite", "postgres"] {
        if database == "postgres" {
            scenario.use_postgres();
            scenario.unset("queues");
        }
        let queue =
            |length| scenario.queue(&format!("{database}-{length}"), 1, "mode = 'continuous'\nmax_try_count = 1");
        let (short, long, siding) = (queue("short"), queue("long"), scenario.start());
        let short_step = step_of_lane(&scenario, &siding, &short, 500);
        siding.await_drained(&short.name);
        let long_step = step_of_lane(&scenario, &siding, &long, 50_000);
        println!("on {database} a step takes {short_step:?} in a lane of 500, and {long_step:?} in one of 50,000");
        assert!(long_step < 2 * short_step, "{database}: {long_step:?} against {short_step:?}");
        siding.stop();
    }
}
