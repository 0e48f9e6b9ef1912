//! Counts what a target that cannot keep up is sent. `scripts/bench` measures the rates.

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;

use super::{CONTINUOUS, accepted_with};
use crate::support::*;

#[test]
fn a_hidden_limit_is_found_with_few_rejections_and_shown_as_throttled() {
    let scenario = Scenario::new();
    scenario.queue("out", 3, &format!("{CONTINUOUS}\nmax_try_count = 1")).send(numbered(1000, 1000));
    let (mut tokens, mut last) = (20.0_f64, Instant::now());
    scenario.target.answer(move |request| {
        (tokens, last) = ((tokens + (request.began - last).as_secs_f64() * 100.0).min(20.0), request.began);
        if tokens < 1.0 {
            return Reply::status(429).header("retry-after", "1");
        }
        tokens -= 1.0;
        Reply::ok()
    });
    let siding = scenario.start();
    siding.await_api("/endpoints", |all| all["items"][0]["state"] == "throttled");
    scenario.target.await_accepted(1000);
    let rejected = scenario.target.requests().len() - 1000;
    assert!((1..200).contains(&rejected) && !siding.log().contains("is down"), "{rejected}");
    siding.await_api("/paces", |all| {
        let points = all["items"][0]["points"].as_array().unwrap();
        let sum = |key: &str| points.iter().filter_map(|point| point[key].as_u64()).sum::<u64>();
        (sum("replies"), sum("throttled")) == (1000, rejected as u64) && sum("rate") > 0
    });
}

#[test]
fn auto_narrows_for_a_target_that_slows_and_the_plot_shows_its_limit() {
    let scenario = Scenario::new();
    scenario.configure("endpoints.target.max_in_flight = 'auto'");
    scenario.queue("out", 3, CONTINUOUS).send(numbered(400, 400));
    let (mut ends, most) = (Vec::new(), Arc::new(Mutex::new(0)));
    let noted = most.clone();
    scenario.target.answer(move |request| {
        ends.retain(|end| *end > request.began);
        let (in_flight, mut most) = (ends.len() as u64 + 1, noted.lock());
        let delay = millis(30 + 30 * in_flight * in_flight / 16);
        *most = in_flight.max(*most);
        ends.push(request.began + delay);
        Reply::ok().after(delay)
    });
    let siding = scenario.start();
    scenario.target.await_accepted(400);
    assert!((3..=16).contains(&*most.lock()), "{most:?} of 48 were under way");
    let point = &siding.list("/paces", "")[0]["points"][0];
    assert!(
        point["limit"].as_u64() >= point["in_flight"].as_u64() && point["reply_ms"].as_f64() > Some(30.0),
        "{point}"
    );
}

#[test]
fn messages_that_get_503_from_a_healthy_target_back_off_each_by_itself_and_use_no_try() {
    let scenario = Scenario::new();
    let queue = scenario.queue("out", 1, &format!("{CONTINUOUS}\nmax_try_count = 1"));
    queue.send((0..20).map(|number| Record::new(format!("bad {number}"))));
    scenario.target.answer(|request| Reply::status(if request.text().contains("bad") { 503 } else { 200 }));
    let siding = scenario.start();
    eventually("status names one of them", || {
        queue.send([Record::new("good")]);
        siding.get("/queues/out")["partitions"][0]["cause"] == "message_unavailable"
    });
    let tries = scenario.target.requests().iter().filter(|request| request.status == Some(503)).count();
    assert!(tries < 20 * 10, "{tries}");
    scenario.target.answer(|_| Reply::ok());
    eventually("they arrive", || queue.outstanding() == 0);
}

#[test]
fn a_message_that_was_turned_away_once_is_not_blamed_for_the_time_that_its_node_was_away() {
    let scenario = Scenario::new();
    scenario.queue("out", 1, CONTINUOUS).send([Record::new("unlucky")]);
    scenario.target.answer(|_| Reply::status(503).after(seconds(1)));
    let siding = scenario.start();
    eventually("it is tried", || !scenario.target.requests().is_empty());
    siding.stop();
    // As long as status gives a message that is turned away.
    std::thread::sleep(seconds(10));
    scenario.target.answer(|_| Reply::ok().after(seconds(2)));
    siding.start();
    eventually("it arrives", || {
        let partition = siding.get("/queues/out")["partitions"][0].take();
        assert_ne!(partition["cause"], "message_unavailable", "{partition}");
        scenario.target.accepted_count() == 1
    });
}

on_both_databases!(customers_that_hang_are_away_or_are_throttled_hold_up_no_other_however_many_messages_they_have);

fn customers_that_hang_are_away_or_are_throttled_hold_up_no_other_however_many_messages_they_have(scenario: Scenario) {
    scenario.configure(
        "service.max_buffered = '16MiB'\nendpoints.target = { isolate_by = 'json.customer', timeout = '10s' }",
    );
    let (customers, filling) = (["hangs", "away", "throttled", "fine"], "x".repeat(20_000));
    let message =
        |number: usize| Record::new(format!(r#"{{"customer": "{}", "text": "{filling}"}}"#, customers[number % 4]));
    let queue = scenario.queue("out", 1, &format!("{CONTINUOUS}\nmax_try_count = 1"));
    queue.send((0..1600).map(message));
    scenario.target.answer(|request| match &request.body[14..18] {
        b"hang" => Reply::never(),
        b"away" => Reply::status(503),
        b"thro" => Reply::status(429),
        _ => Reply::ok(),
    });
    let siding = scenario.start();
    scenario.target.await_accepted(400);
    let wasted = scenario.target.requests().len() - 400;
    assert!(wasted < 200 && siding.get("/queues/out")["parked"]["waiting"].as_u64() > Some(0), "{wasted}");
    siding.await_api("/endpoints", |all| {
        let endpoint = &all["items"][0];
        endpoint["state"] == "up"
            && endpoint["troubled_values"][0]["value"] == "away"
            && endpoint["troubled_values"][1].is_object()
    });
    assert!(siding.cli(&["status"]).succeeds().stdout.contains(r#"end point target for "away": down"#));
    scenario.target.answer(|_| Reply::ok());
    scenario.target.await_accepted(1600);
}

#[test]
fn a_key_that_fills_the_window_lets_the_others_pass_and_keeps_its_order() {
    let scenario = Scenario::new();
    scenario.configure("service.max_buffered = '16MiB'");
    let (queue, filling) = (scenario.queue("out", 1, CONTINUOUS), "x".repeat(40_000));
    queue.send((0..600).map(|_| Record::keyed("hot", format!("hot {filling}"))));
    queue.send((0..50).map(|number| Record::keyed(format!("k{number}"), "other")));
    scenario.target.answer(|_| Reply::ok().after(millis(200)));
    let siding = scenario.start();
    eventually("the others have arrived", || accepted_with(&scenario, "other") == 50);
    assert!(accepted_with(&scenario, "hot") < 200);
    assert!(siding.list("/alerts", "").is_empty() && siding.get("/queues/out")["parked"]["waiting"].as_u64() > Some(0));
    scenario.target.answer(|_| Reply::ok());
    scenario.target.await_accepted(650);
}
