//! The bounds on memory, on the store and on an end point's load.

use std::time::Instant;

use serde_json::json;

use crate::support::*;

const MIB: u64 = 1 << 20;
/// docs/guarantees.md states these: what the process needs beyond `max_buffered`, and how many more copies of its
/// largest message a partition may hold.
const OVERHEAD: u64 = 96 * MIB;
const COPIES: u64 = 8;
/// The part of that which is for the code of the release binary.
const CODE: u64 = 40 * MIB;

on_both_databases!(
    a_queue_stops_reading_at_max_parked_and_goes_on_when_there_is_room,
    a_queue_stops_reading_at_max_parked_bytes,
    a_bulk_retry_obeys_the_end_points_limits_and_live_traffic_passes_it,
);

fn fills_up(scenario: &Scenario, limit: &str, expected: std::ops::RangeInclusive<usize>) {
    let orders = scenario.queue("orders", 1, &format!("mode = 'continuous'\nmax_try_count = 1\n{limit}"));
    scenario.target.answer(|_| Reply::status(400));
    orders.send((0..100).map(|_| Record::new([b'x'; 1000])));
    let siding = scenario.start();
    assert!(siding.await_state("orders", 0, "blocked")["reason"].as_str().unwrap().contains("max_parked"));
    siding.await_alert("limit_reached");
    let parked = siding.list("/parked", "").len();
    assert!(expected.contains(&parked), "{parked} are parked");
    assert_eq!(scenario.target.requests().len(), parked);

    scenario.target.answer(|_| Reply::ok());
    siding.cli(&["parked", "retry", "--queue", "orders", "--yes"]).succeeds();
    scenario.target.await_accepted(100);
    siding.await_cleared("limit_reached");
}

fn a_queue_stops_reading_at_max_parked_and_goes_on_when_there_is_room(scenario: Scenario) {
    fills_up(&scenario, "max_parked = 25", 25..=25);
}

fn a_queue_stops_reading_at_max_parked_bytes(scenario: Scenario) {
    // The tries that are under way when it is reached are parked too.
    fills_up(&scenario, "max_parked_bytes = 20000\nconcurrency = 4", 20..=23);
}

fn a_bulk_retry_obeys_the_end_points_limits_and_live_traffic_passes_it(scenario: Scenario) {
    const PARKED: usize = 400;
    const RATE: usize = 50;
    let orders = scenario.queue("orders", 2, "mode = 'continuous'\nmax_try_count = 1");
    let other = scenario.queue("other", 1, "mode = 'continuous'");
    scenario.target.answer(|_| Reply::status(400));
    orders.send((0..PARKED).map(|_| Record::new("parked")));
    let siding = scenario.start();
    siding.await_parked("status=hold", PARKED);
    scenario.configure(&format!("[endpoints.target]\nmax_in_flight = 3\nrate_limit = '{RATE}/s'"));
    siding.restart();
    (0..2).for_each(|partition| drop(siding.await_state("orders", partition, "running")));

    // Slow replies press on max_in_flight, and then quick ones on the rate.
    let mut slow = 0..60;
    scenario.target.answer(move |_| Reply::ok().after(millis(slow.next().map_or(0, |_| 150))));
    siding.post("/parked/bulk", json!({"action": "retry", "filter": {"queue": "orders"}})).is(200);
    scenario.target.await_accepted(PARKED / 20);
    [&orders, &other].iter().for_each(|queue| drop(queue.send((0..20).map(|_| Record::new("live")))));
    scenario.target.await_accepted(PARKED + 40);

    let tries = scenario.target.requests().split_off(PARKED);
    let last_live = tries.iter().rposition(|request| request.body == "live").unwrap();
    assert!(last_live < PARKED * 3 / 4, "the last live message was number {last_live}");
    let open_at = |at: Instant| tries.iter().filter(|other| other.began <= at && other.ended > Some(at)).count();
    assert_eq!(tries.iter().map(|request| open_at(request.began)).max(), Some(3));
    // A busy machine may hand the target a few at once, but never more than are in flight.
    for stretch in tries.windows(2 * RATE + 5) {
        let span = stretch[stretch.len() - 1].began - stretch[0].began;
        assert!(span >= seconds(2), "{} tries in {span:?}", stretch.len());
    }
}

/// With the target away, builds a backlog far larger than `max_buffered`; then lets it through.
fn backlog_fits(max_buffered: u64, partitions: i32, count: usize, message: usize, compression: &str) {
    let scenario = Scenario::new();
    scenario.configure(&format!("service.max_buffered = {max_buffered}"));
    let orders = scenario.queue("orders", partitions, "mode = 'continuous'\nmax_try_count = 1");
    scenario.target.stop_recording();
    scenario.target.listener.close();
    let producer = orders.topic.producer(&[("compression.type", compression)]);
    let record = |n: usize| Record::new(vec![b'x'; message]).partition(n as i32 % partitions);
    orders.send_with(Some(&producer), (0..count).map(record));
    let siding = scenario.start();
    (0..partitions).for_each(|partition| drop(siding.await_state("orders", partition as usize, "endpoint_down")));
    let nothing_parked = json!({"retry": 0, "hold": 0, "waiting": 0});
    throughout(seconds(4), "nothing is parked", || siding.get("/queues/orders")["parked"] == nothing_parked);
    let while_down = siding.peak_data() + CODE;

    // With one try each, a message that had used it would be held, and never arrive.
    scenario.target.listener.open();
    scenario.target.await_accepted(count);
    let (peak, limit) =
        (siding.peak_data() + CODE, max_buffered + OVERHEAD + COPIES * partitions as u64 * message as u64);
    let [max_buffered, while_down, peak, limit] = [max_buffered, while_down, peak, limit].map(|bytes| bytes / MIB);
    println!(
        "{count} of {message} bytes, max_buffered {max_buffered} MiB: {while_down} MiB while down, {peak} at most"
    );
    assert!(peak <= limit, "{peak} MiB, and {limit} are allowed");
}

#[test]
fn a_long_backlog_behind_a_dead_target_stays_within_max_buffered() {
    let count = size("SIDING_BACKLOG_SMALL", 20_000);
    // At any count, several times what the process may take.
    backlog_fits(16 * MIB, 4, count, (400_000_000 / count).max(100), "none");
}

#[test]
fn a_backlog_of_ten_mebibyte_messages_stays_within_max_buffered() {
    backlog_fits(64 * MIB, 1, size("SIDING_BACKLOG_LARGE", 50), 10 << 20, "none");
}

#[test]
fn a_backlog_that_inflates_thousands_of_times_stays_within_max_buffered() {
    backlog_fits(16 * MIB, 1, 1200, 900_000, "zstd");
}
