//! A target that follows the IETF's draft on `Idempotency-Key`, and messages that time out.

use std::collections::{HashMap, hash_map::Entry};

use super::held_errors;
use crate::support::*;

const OUTSTANDING: &str = r#"{"title": "A request is outstanding for this Idempotency-Key", "status": 409}"#;

#[test]
fn a_409_while_the_first_request_runs_uses_no_try_and_is_never_taken_for_a_delivery() {
    for (mode, settings, body) in [
        ("continuous", "delivered_on = [409]", OUTSTANDING),
        ("sequential", "delivered_on = [409]", "request in progress"),
        ("continuous", "", ""),
    ] {
        let scenario = Scenario::new();
        scenario.configure(&format!("[endpoints.target]\n{settings}"));
        let orders = scenario.queue("orders", 1, &format!("mode = '{mode}'\nmax_try_count = 1"));
        orders.send([Record::keyed("a", "first"), Record::keyed("a", "second")]);
        // The first request is still running for two more tries, and then fails.
        let conflict = || Reply::status(409).body(body);
        let mut replies = [Reply::hang_up(), conflict(), conflict()].into_iter();
        scenario.target.answer(move |_| replies.next().unwrap_or_else(Reply::ok));
        scenario.start();
        scenario.target.await_accepted(2);
        assert_eq!(scenario.target.accepted(), ["first", "second"]);
        let tries = scenario.target.tries_of("first");
        assert_eq!(Vec::from_iter(tries.iter().map(|it| it.header("siding-try").unwrap())), ["1"; 4]);
        assert!(tries[3].began - tries[2].began >= seconds(1), "{tries:?}");
    }
}

#[test]
fn a_409_to_a_first_try_is_the_messages_fault() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, "mode = 'continuous'\nmax_try_count = 1").send([Record::new("taken")]);
    scenario.target.answer(|_| Reply::status(409).body("the work order is in progress"));
    assert_eq!(held_errors(&scenario.start(), 1), ["HTTP 409: the work order is in progress"]);
    assert_eq!(scenario.target.requests().len(), 1);
}

#[test]
fn the_timeouts_of_a_message_that_is_alone_are_bounded_and_are_no_outage() {
    for mode in ["continuous", "sequential"] {
        let scenario = Scenario::new();
        scenario.configure("endpoints.target.timeout = '1s'");
        let settings = format!("mode = '{mode}'\nmax_try_count = 2\nretry_backoff = ['0s']");
        scenario.queue("orders", 1, &settings).send([Record::new("slow")]);
        scenario.target.answer(|_| Reply::never());
        let siding = scenario.start();
        eventually("it is on hold", || {
            assert_ne!(siding.list("/endpoints", "")[0]["state"], "down");
            !siding.list("/parked", "status=hold").is_empty()
        });
        assert_eq!(scenario.target.requests().len(), 6, "four free tries, and the two that count");
    }
}

#[test]
fn with_a_new_key_after_each_failure_a_retry_reaches_a_target_that_replays_and_a_repeat_keeps_its_key() {
    for on_postgres in [false, true] {
        let scenario = Scenario::new();
        on_postgres.then(|| scenario.use_postgres());
        scenario.configure("endpoints.target.new_key_after_failure = true");
        let orders = scenario.queue("orders", 1, "mode = 'continuous'\nmax_try_count = 2\nretry_backoff = ['0s']");
        // The checkers would object to the changing key.
        scenario.unchecked();
        orders.send([Record::new("order")]);
        let (mut statuses, mut answered) = ([500, 400, 200].into_iter(), HashMap::new());
        scenario.target.answer(move |request| {
            match answered.entry(request.header("idempotency-key").unwrap().to_owned()) {
                Entry::Occupied(first) => Reply::status(*first.get()),
                Entry::Vacant(new) => match *new.insert(statuses.next().unwrap_or(418)) {
                    200 => Reply::hang_up(),
                    status => Reply::status(status),
                },
            }
        });
        let siding = scenario.start();
        let held = siding.await_parked("status=hold", 1).remove(0);
        siding.restart();
        siding.cli(&["parked", "retry", &id(&held)]).succeeds();
        siding.await_parked("status=delivered", 1);

        let requests = scenario.target.requests();
        let keys = Vec::from_iter(requests.iter().map(|request| request.header("idempotency-key").unwrap()));
        assert_eq!(keys, ["", "-f1", "-f2", "-f2"].map(|ending| format!("{}{ending}", keys[0])));
    }
}
