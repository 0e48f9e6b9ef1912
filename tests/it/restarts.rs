//! Where a queue starts, and where it carries on after a stop or a crash.

use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer},
};

use crate::support::*;

#[test]
fn kills_at_random_moments_under_load_lose_nothing_keep_order_and_repeat_within_the_bound() {
    let seed = std::env::var("SEED").map_or_else(|_| fastrand::u64(..), |seed| seed.parse().unwrap());
    println!("SEED={seed}");
    let (scenario, mut rng) = (Scenario::new(), fastrand::Rng::with_seed(seed));
    let retries = "max_try_count = 0\nretry_backoff = ['10ms']";
    let continuous = scenario.queue("continuous", 3, &format!("mode = 'continuous'\nmax_unsaved = 50\n{retries}"));
    let sequential = scenario.queue("sequential", 2, &format!("mode = 'sequential'\n{retries}"));
    let mut answers = rng.fork();
    scenario.target.answer(move |_| {
        let status = match answers.u32(..200) {
            0..4 => 400,
            4 => 503,
            _ => 200,
        };
        Reply::status(status).after(millis(answers.u64(..4)))
    });
    let siding = scenario.start();

    const KILLS: usize = 8;
    for _ in 0..KILLS {
        let before = scenario.target.accepted_count();
        continuous.send(numbered(1500, 200));
        sequential.send(numbered(100, 20));
        scenario.target.await_accepted(before + rng.usize(1..1200));
        siding.kill();
        siding.start();
    }
    siding.await_no_lag("continuous");
    siding.await_no_lag("sequential");
    siding.await_parked("", 0);
    let summary = scenario.verify();
    println!("{summary:?}");
    assert_eq!(summary.delivered, KILLS * 1600);
}

#[test]
fn a_message_in_flight_at_a_crash_is_sent_again_with_the_same_idempotency_key() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, "mode = 'sequential'").send(["1", "2", "3"].map(Record::new));
    scenario.target.answer(|request| if request.body == "2" { Reply::never() } else { Reply::ok() });
    let siding = scenario.start();
    eventually("the second is in flight", || scenario.target.tries_of("2").len() == 1);
    siding.kill();
    scenario.target.answer(|_| Reply::ok());
    siding.start();

    scenario.target.await_accepted(3);
    assert_eq!(scenario.target.accepted(), ["1", "2", "3"]);
    let tries = scenario.target.tries_of("2");
    assert_eq!(tries[0].header("idempotency-key"), tries[1].header("idempotency-key"));
}

#[test]
fn sigterm_finishes_the_tries_in_flight_and_repeats_nothing() {
    let scenario = Scenario::new();
    scenario.queue("continuous", 3, "mode = 'continuous'").send(numbered(600, 100));
    scenario.queue("sequential", 1, "mode = 'sequential'").send(numbered(30, 1));
    // Uneven times leave finished ranges above the cursor.
    scenario.target.answer(|request| Reply::ok().after(millis(request.position().unwrap().offset as u64 % 4 * 300)));
    let siding = scenario.start();

    for _ in 0..3 {
        scenario.target.await_accepted(scenario.target.accepted_count() + 20);
        eventually("a try is in flight", || scenario.target.requests().iter().any(|request| request.ended.is_none()));
        siding.restart();
    }
    scenario.target.answer(|_| Reply::ok());
    assert_eq!(scenario.verify(), Summary { delivered: 630, repeats: 0 });
    assert_eq!(scenario.target.requests().len(), 630, "no try was abandoned");
}

#[test]
fn a_try_that_outlasts_the_shutdown_timeout_is_abandoned_and_sent_again() {
    let scenario = Scenario::new();
    scenario.configure("service.shutdown_timeout = '1s'");
    let orders = scenario.queue("orders", 1, "mode = 'continuous'");
    orders.send([Record::keyed("a", "slow")]);
    scenario.target.answer(|_| Reply::never());
    let siding = scenario.start();
    eventually("it is in flight", || scenario.target.requests().len() == 1);

    siding.signal("TERM");
    assert_eq!(siding.await_exit().code(), Some(1));
    assert!(siding.log().contains("shutdown_timeout"));
    orders.crashed();
    scenario.target.answer(|_| Reply::ok());
    siding.start();
    scenario.target.await_accepted(1);
}

/// Offsets 0 to 3, one a minute from ten minutes ago, then a fifth once the queue has started. Gives what arrives.
fn starting(start: &str, before_start: impl Fn(&Scenario, &Queue)) -> Vec<String> {
    let (scenario, first) = (Scenario::new(), chrono::Utc::now() - seconds(600));
    let start = start.replace("SECOND_MINUTE", &(first + seconds(90)).to_rfc3339());
    let orders = scenario.queue("orders", 1, &format!("mode = 'sequential'\nstart = {start}"));
    let at = |minute: i64| Some(first.timestamp_millis() + minute * 60_000);
    let old = orders.send((0..4).map(|minute| Record { timestamp: at(minute), ..Record::new(minute.to_string()) }));
    orders.excuse(&old);
    before_start(&scenario, &orders);
    let siding = scenario.start();
    siding.await_api("/queues/orders", |queue| queue["partitions"][0]["next_offset"] == 4);

    // `start` is for the first start only.
    siding.stop();
    orders.send([Record::new("4")]);
    siding.start();
    scenario.verify();
    scenario.target.accepted()
}

#[test]
fn a_queue_can_start_at_the_latest_record() {
    assert_eq!(starting("'latest'", |_, _| ()), ["4"]);
}

#[test]
fn a_queue_can_start_at_a_time() {
    assert_eq!(starting("'SECOND_MINUTE'", |_, _| ()), ["2", "3", "4"]);
}

#[test]
fn a_queue_can_start_at_given_offsets() {
    assert_eq!(starting("{ 0 = 1 }", |_, _| ()), ["1", "2", "3", "4"]);
}

#[test]
fn the_offset_that_another_consumer_committed_to_the_group_outranks_start() {
    let commit = |scenario: &Scenario, orders: &Queue| {
        let (mut client, mut offsets) = (ClientConfig::new(), TopicPartitionList::new());
        client.set("bootstrap.servers", scenario.services.kafka()).set("group.id", format!("{}.orders", scenario.name));
        offsets.add_partition_offset(&orders.topic.name, 0, Offset::Offset(3)).unwrap();
        let consumer: BaseConsumer = client.create().unwrap();
        eventually("the commit", || consumer.commit(&offsets, CommitMode::Sync).is_ok());
    };
    assert_eq!(starting("'earliest'", commit), ["3", "4"]);
}
