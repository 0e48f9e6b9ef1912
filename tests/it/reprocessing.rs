//! A message fails, is parked, and an operator deals with it from the command line.

use serde_json::json;

use crate::support::*;

const TWO_TRIES: &str = "max_try_count = 2\nretry_backoff = ['100ms']";

#[test]
fn a_rejected_message_holds_up_only_its_key_until_it_is_corrected() {
    let scenario = Scenario::new();
    let cqin = scenario.queue("cqin", 1, "mode = 'continuous'\nmax_try_count = 3\nretry_backoff = ['100ms']");
    scenario.target.reject("bad");
    cqin.send(["a1", "a2 bad", "a3", "b1", "a4", "b2"].map(|body| Record::keyed(&body[..1], body)));
    let siding = scenario.start();

    let held = siding.await_parked("status=hold", 1).remove(0);
    assert_eq!((&held["offset"], &held["tries"]), (&json!(1), &json!(3)));
    assert_eq!(held["error"], "HTTP 400: it is bad");
    cqin.send([Record::keyed("a", "a5"), Record::keyed("b", "b3")]);
    siding.await_parked("status=waiting", 3);
    scenario.target.await_accepted(4);
    let tries = scenario.target.tries_of("a2 bad");
    assert_eq!(tries.iter().map(|request| request.header("siding-try").unwrap()).collect::<Vec<_>>(), ["1", "2", "3"]);
    assert_eq!(scenario.target.requests().len(), 4 + 3);
    assert!(siding.cli(&["parked", "show", &id(&held)]).succeeds().stdout.contains("it is bad"));

    siding.cli(&["parked", "edit", &id(&held), &scenario.file("corrected", "a2 good")]).succeeds();
    assert_eq!(siding.get(&format!("/parked/{}", id(&held)))["status"], "hold");
    siding.cli(&["parked", "retry", &id(&held)]).succeeds();
    scenario.target.await_accepted(8);
    assert_eq!(scenario.target.accepted()[4..], ["a2 good", "a3", "a4", "a5"]);
    assert_ne!(scenario.target.tries_of("a2 good")[0].header("idempotency-key"), tries[0].header("idempotency-key"));

    siding.await_parked("", 0);
    let original = siding.cli(&["parked", "show", &id(&held), "--payload", "--revision", "0"]);
    assert_eq!(original.succeeds().stdout, "a2 bad");
    let history = siding.get(&format!("/parked/{}", id(&held)))["history"].take();
    assert_eq!(column(history.as_array().unwrap(), "outcome"), ["failed", "failed", "failed", "delivered"]);
    assert_eq!(column(history.as_array().unwrap(), "revision"), [0, 0, 0, 1]);
}

#[test]
fn nothing_passes_a_failed_sequential_message_across_restarts_until_it_is_repaired_or_deleted() {
    let scenario = Scenario::new();
    let sqin = scenario.queue("sqin", 1, &format!("mode = 'sequential'\n{TWO_TRIES}"));
    scenario.target.reject("bad");
    sqin.send(["1", "2 bad", "3", "4 bad", "5"].map(|body| Record::keyed(body, body)));
    let siding = scenario.start();

    let held = siding.await_parked("status=hold", 1).remove(0);
    for restart in [Siding::stop, Siding::kill] {
        restart(&siding);
        siding.start();
        assert_eq!(siding.await_state("sqin", 0, "blocked")["blocked_by"], held["id"]);
        throughout(seconds(4), "only the first two were tried", || scenario.target.requests().len() == 3);
    }
    assert_eq!(siding.list("/parked", "").len(), 1, "what follows stays in Kafka");
    assert!(siding.cli(&["status"]).succeeds().stdout.contains("blocked"));

    let editor = "sed -i s/bad/good/";
    run(siding.client(&["parked", "edit", &id(&held), "--retry"]).env("EDITOR", editor), b"").succeeds();
    scenario.target.await_accepted(3);
    let held = siding.await_parked("status=hold", 1).remove(0);
    assert_eq!(scenario.target.accepted(), ["1", "2 good", "3"]);

    siding.cli(&["parked", "delete", &id(&held)]).succeeds();
    scenario.target.await_accepted(4);
    assert_eq!(scenario.target.accepted(), ["1", "2 good", "3", "5"]);
    siding.await_no_lag("sqin");
}

#[test]
fn a_passing_failure_is_retried_unaided_after_each_backoff() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nretry_backoff = ['300ms', '1s']");
    let mut statuses = [400, 500, 400].into_iter();
    scenario.target.answer(move |_| Reply::status(statuses.next().unwrap_or(200)));
    orders.send([Record::keyed("a", "first"), Record::keyed("a", "second")]);
    scenario.start();

    scenario.target.await_accepted(2);
    let tries = scenario.target.tries_of("first");
    assert_eq!(tries.len(), 4);
    for (pair, backoff) in tries.windows(2).zip([300, 1000, 1000]) {
        // Stored times are whole milliseconds.
        assert!(pair[1].began - pair[0].began >= millis(backoff - 2), "{pair:?}");
    }
}

#[test]
fn with_no_try_limit_a_message_is_retried_until_an_operator_holds_it() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nmax_try_count = 0\nretry_backoff = ['20ms']");
    scenario.target.reject("bad");
    orders.send([Record::new("bad")]);
    let siding = scenario.start();

    eventually("30 tries", || scenario.target.requests().len() >= 30);
    let parked = id(&siding.await_parked("status=retry", 1)[0]);
    eventually("the hold falls between two tries", || siding.cli(&["parked", "hold", &parked]).code == Some(0));
    let (tries, parked) = (scenario.target.requests().len(), siding.get(&format!("/parked/{parked}")));
    assert_eq!(parked["tries"], tries);
    assert_eq!(parked["history"].as_array().unwrap().len(), 21, "the first try and the latest 20");
    throughout(seconds(1), "it is left alone", || scenario.target.requests().len() == tries);
}

#[test]
fn without_an_order_a_failed_message_holds_up_nothing() {
    let scenario = Scenario::new();
    let unordered = scenario.queue("unordered", 1, &format!("mode = 'continuous'\norder_by = 'none'\n{TWO_TRIES}"));
    let keyless = scenario.queue("keyless", 1, &format!("mode = 'continuous'\n{TWO_TRIES}"));
    scenario.target.reject("bad");
    unordered.send(["bad", "good"].map(|body| Record::keyed("same", body)));
    keyless.send(["bad", "good"].map(Record::new));
    let siding = scenario.start();
    siding.await_parked("status=hold", 2);
    scenario.target.await_accepted(2);
}

#[test]
fn hold_next_sets_aside_a_message_that_cannot_be_told_from_an_outage() {
    let scenario = Scenario::new();
    let sqout = scenario.queue("sqout", 1, "mode = 'sequential'");
    scenario.target.answer(|request| if request.body == "poison" { Reply::hang_up() } else { Reply::ok() });
    sqout.send(["before", "poison", "after"].map(Record::new));
    let siding = scenario.start();

    eventually("more tries than would fail it among others", || scenario.target.tries_of("poison").len() > 6);
    let partition = siding.await_state("sqout", 0, "endpoint_down");
    assert!(text(&partition["reason"]).contains("Offset 1"), "{partition}");
    assert!(siding.list("/parked", "").is_empty());

    siding.cli(&["queue", "hold-next", "sqout"]).succeeds();
    let held = siding.await_parked("status=hold", 1).remove(0);
    assert_eq!(held["offset"], 1);
    siding.await_state("sqout", 0, "blocked");
    siding.cli(&["parked", "delete", &id(&held)]).succeeds();
    scenario.target.await_accepted(2);
    assert_eq!(scenario.target.accepted(), ["before", "after"]);
}

#[test]
fn a_reopened_message_is_outside_the_order_and_holds_up_nothing() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nmax_try_count = 1");
    scenario.target.reject("bad");
    let bad = orders.send(["bad", "second"].map(|body| Record::keyed("a", body)))[0];
    let siding = scenario.start();
    let held = id(&siding.await_parked("status=hold", 1)[0]);
    siding.cli(&["parked", "delete", &held]).succeeds();
    scenario.target.await_accepted(1);

    siding.cli(&["parked", "reopen", &held]).succeeds();
    scenario.target.books("orders", |books| books.ledger.unordered(bad));
    orders.send([Record::keyed("a", "third")]);
    scenario.target.await_accepted(2);
    scenario.target.answer(|_| Reply::ok());
    siding.cli(&["parked", "retry", &held]).succeeds();
    scenario.target.await_accepted(3);
    assert_eq!(scenario.target.accepted(), ["second", "third", "bad"]);
}
