//! A target that is away, overloaded or broken is not the message's fault; a message that breaks its target is.

use std::time::Instant;

use crate::support::*;

/// With one try allowed, a message that used it would be on hold and would never arrive.
const ONE_TRY: &str = "mode = 'continuous'\nmax_try_count = 1";

fn no_try_was_used(scenario: &Scenario, siding: &Siding, count: usize) {
    scenario.target.await_accepted(count);
    assert!(scenario.target.requests().iter().all(|request| request.header("siding-try") == Some("1")));
    siding.await_parked("", 0);
}

#[test]
fn a_target_that_is_away_uses_no_tries_and_its_messages_stay_in_kafka() {
    let scenario = Scenario::new();
    scenario.queue("continuous", 2, ONE_TRY).send(numbered(200, 20));
    scenario.queue("sequential", 1, "mode = 'sequential'\nmax_try_count = 1").send(numbered(20, 20));
    scenario.target.listener.close();
    let siding = scenario.start();

    let partition = siding.await_state("sequential", 0, "endpoint_down");
    assert!(text(&partition["reason"]).contains("refused") && !partition["since"].is_null(), "{partition}");
    siding.await_api("/queues/continuous", |queue| queue["lag"] == 200);
    assert!(siding.list("/parked", "").is_empty());
    scenario.target.listener.open();
    no_try_was_used(&scenario, &siding, 220);
    siding.await_api("/endpoints", |endpoints| endpoints["items"][0]["state"] == "up");
}

fn waits_as_asked(status: u16, retry_after: impl Fn() -> String + Send + 'static) {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, ONE_TRY).send(numbered(3, 1));
    let mut first = true;
    scenario.target.answer(move |_| match std::mem::take(&mut first) {
        true => Reply::status(status).header("retry-after", &retry_after()),
        false => Reply::ok(),
    });
    no_try_was_used(&scenario, &scenario.start(), 3);
    let requests = scenario.target.requests();
    assert!(requests[1].began - requests[0].began >= seconds(3), "{requests:?}");
}

#[test]
fn retry_after_in_seconds_is_honoured() {
    waits_as_asked(429, || "3".into());
}

#[test]
fn retry_after_as_a_date_is_honoured() {
    // A date has whole seconds, so this one is from 3.1 to 4.1 seconds ahead.
    waits_as_asked(503, || (chrono::Utc::now() + millis(4100)).format("%a, %d %b %Y %H:%M:%S GMT").to_string());
}

#[test]
fn a_connection_that_the_server_closed_between_runs_costs_no_try_and_raises_no_alert() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, &format!("{ONE_TRY}\nschedule = '1s'"));
    let siding = scenario.start();
    for round in 1..=3 {
        orders.send(numbered(8, 8));
        no_try_was_used(&scenario, &siding, round * 8);
        siding.await_api("/queues/orders", |queue| queue["partitions"][0]["next_offset"] == round * 8);
        scenario.target.listener.hang_up();
    }
    assert_eq!(scenario.target.requests().len(), 24);
    assert!(siding.list("/alerts", "").is_empty());
    assert!(!siding.log().contains("WARN"));
}

#[test]
fn a_message_that_always_times_out_is_parked_while_the_rest_flow() {
    let scenario = Scenario::new();
    scenario.configure("endpoints.target.timeout = '2s'");
    let orders = scenario.queue("orders", 1, ONE_TRY);
    scenario.target.answer(|request| if request.body == "poison" { Reply::never() } else { Reply::ok() });
    orders.send([Record::keyed("poison", "poison")]);
    let siding = scenario.start();

    let mut others = 0;
    eventually("it is on hold", || {
        others += orders.send(numbered(2, 2)).len();
        !siding.list("/parked", "status=hold").is_empty()
    });
    // More than five if it was itself the probe, with nothing delivered since its last try to compare it with.
    let tries = scenario.target.tries_of("poison").len();
    assert!((5..10).contains(&tries), "{tries}");
    scenario.target.await_accepted(others);
    assert_eq!(column(&siding.await_parked("", 1), "offset"), [0]);
}

fn is_not_drained_by(status: u16) {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nmax_try_count = 2\nretry_backoff = ['1s']");
    orders.send(numbered(500, 500));
    scenario.target.answer(move |_| Reply::status(status));
    let siding = scenario.start();

    let partition = siding.await_state("orders", 0, "endpoint_down");
    assert!(text(&partition["reason"]).contains(&status.to_string()), "{partition}");
    // `down_after`, what was in flight by then, and the probes.
    throughout(seconds(3), "few were tried", || scenario.target.requests().len() < 20 + 16 + 30);
    let held = siding.list("/parked", "status=hold").len();
    assert!(held <= 20, "{held} are on hold");

    scenario.target.answer(|_| Reply::ok());
    scenario.target.await_accepted(500 - held);
    siding.await_parked("", held);
}

#[test]
fn a_target_that_answers_500_to_everything_goes_down_and_recovers_unaided() {
    is_not_drained_by(500);
}

#[test]
fn a_target_that_answers_404_to_everything_goes_down_and_recovers_unaided() {
    is_not_drained_by(404);
}

#[test]
fn good_messages_behind_thirty_that_get_500_arrive() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nmax_try_count = 2\nretry_backoff = ['100ms']");
    orders.send((0..60).map(|n| Record::keyed(n.to_string(), if n < 30 { "bad" } else { "good" })));
    scenario.target.answer(|request| Reply::status(if request.body == "bad" { 500 } else { 200 }));
    let siding = scenario.start();
    scenario.target.await_accepted(30);
    siding.await_parked("status=hold", 30);
}

#[test]
fn when_four_requests_in_five_get_429_all_arrive_and_no_try_is_used() {
    let scenario = Scenario::new();
    scenario.queue("orders", 2, ONE_TRY).send(numbered(60, 30));
    let mut statuses = [429, 429, 429, 429, 200].into_iter().cycle();
    scenario.target.answer(move |_| Reply::status(statuses.next().unwrap()));
    no_try_was_used(&scenario, &scenario.start(), 60);
}

#[test]
fn while_a_target_is_down_one_probe_at_a_time_goes_out_over_all_its_queues() {
    let scenario = Scenario::new();
    for name in ["first", "second"] {
        scenario.queue(name, 2, ONE_TRY).send(numbered(40, 40));
    }
    scenario.target.answer(|_| Reply::status(503).after(millis(200)));
    let siding = scenario.start();
    siding.await_state("first", 0, "endpoint_down");
    eventually("the first tries have ended", || {
        scenario.target.requests().iter().all(|request| request.ended.is_some())
    });

    let (since, before) = (Instant::now(), scenario.target.requests().len());
    eventually("four probes", || scenario.target.requests().len() >= before + 4);
    let probes: Vec<_> = scenario.target.requests().into_iter().filter(|request| request.began > since).collect();
    assert!(probes.windows(2).all(|pair| pair[0].ended.is_some_and(|ended| ended <= pair[1].began)), "{probes:?}");
    scenario.target.answer(|_| Reply::ok());
    no_try_was_used(&scenario, &siding, 80);
}
