//! What a reload replaces, and what it leaves alone.

use std::{sync::Arc, thread};

use super::*;

#[test]
fn queues_are_added_changed_and_removed_and_the_others_are_left_alone() {
    let scenario = Scenario::new();
    let [kept, changed, _] = ["kept", "changed", "removed"].map(|name| scenario.queue(name, 1, CONTINUOUS));
    let siding = scenario.start();
    ["kept", "changed", "removed"].iter().for_each(|queue| drop(siding.await_state(queue, 0, "running")));
    assert_eq!(delivery(&scenario, &changed).path, "/");

    let added = scenario.queue("added", 1, CONTINUOUS);
    scenario.unset("queues.removed");
    scenario.configure(&format!(
        "endpoints.other = {{ type = 'http', url = '{}/other', auth = {{ type = 'bearer', token = 'a-new-secret' }} }}
         queues.changed = {{ endpoint = 'other', start = 'latest' }}
         service.max_buffered = '64MiB'",
        scenario.target.url()
    ));
    save(&scenario);
    let preview = siding.cli(&["reload", "--dry-run"]).succeeds().stdout;
    for line in [
        "added    queues.added",
        "changed  queues.changed",
        "removed  queues.removed",
        "restart changes service.max_buffered",
        "queues.changed.start has changed",
    ] {
        assert!(preview.contains(line) && !preview.contains("a-new-secret"), "{preview}");
    }
    assert_eq!(delivery(&scenario, &changed).path, "/");
    assert!(siding.list("/audit", "").is_empty());

    let reloaded = siding.cli(&["reload", "--json", "--note", "a new interface"]).succeeds().json();
    assert_eq!(
        ["added", "changed", "removed", "needs_restart"].map(|list| reloaded[list].clone()),
        [
            json!(["queues.added", "endpoints.other"]),
            json!(["queues.changed"]),
            json!(["queues.removed"]),
            json!(["service.max_buffered"])
        ]
    );
    let request = delivery(&scenario, &changed);
    assert_eq!((&*request.path, request.header("authorization")), ("/other", Some("Bearer a-new-secret")));
    assert_eq!([&added, &kept].map(|queue| delivery(&scenario, queue).path), ["/", "/"]);
    siding.call("GET", "/queues/removed", None, "").is(404);
    assert_eq!(["kept", "changed"].map(|queue| takings(&siding, queue)), [1, 2]);
    siding.await_api("/nodes", |nodes| {
        nodes["items"][0]["digest"] == reloaded["digest"] && nodes["items"][0]["partitions"] == 3
    });
    let entry = &siding.list("/audit", "")[0];
    assert_eq!([&entry["action"], &entry["note"]], ["reload", "a new interface"]);
    assert!(text(&entry["target"]).contains("removed queues.removed"), "{entry}");
    assert!(!siding.log().contains("a-new-secret"));
}

#[test]
fn a_hangup_brings_a_new_template_token_recipient_and_source() {
    let scenario = Scenario::new();
    scenario.file("body.txt", "old {{ body }}");
    scenario.configure(
        "processors.p.routes = [{ template_file = 'body.txt', content_type = 'text/plain', endpoint = 'target' }]
         auth.tokens.ops = { token = 'the-first-token-0123', role = 'operator' }",
    );
    let orders = scenario.queue("orders", 1, &format!("{CONTINUOUS}\nprocessor = 'p'"));
    let siding = scenario.start();
    siding.use_token("the-first-token-0123");
    assert!(delivery(&scenario, &orders).text().starts_with("old "));

    scenario.file("body.txt", "new {{ body }}");
    let hook = scenario.webhook("chat", "");
    std::fs::create_dir(scenario.folder().join("inbox")).unwrap();
    scenario.file("inbox/one.txt", "from a file");
    scenario.configure(
        "auth.tokens.ops.token = 'the-second-token-0123'
         sources.drop = { type = 'directory', directory = 'inbox', min_age = '0s', queue = 'orders' }",
    );
    orders.expect(Key { partition: 0, offset: 1 }, None);
    save(&scenario);
    siding.signal("HUP");
    eventually("the first token is refused", || siding.call("GET", "/queues", None, "").status == 401);
    siding.use_token("the-second-token-0123");
    scenario.target.await_accepted(2);
    assert_eq!(scenario.target.accepted()[1], "new from a file");
    siding.await_api("/audit", |audit| audit["items"][0]["actor"] == "SIGHUP");

    scenario.target.reject("bad");
    orders.send([Record::new("bad")]);
    hook.await_accepted(1);
    scenario.unset("sources.drop");
    assert_eq!(reload(&scenario, &siding)["removed"], json!(["sources.drop"]));
    assert!(siding.list("/sources", "").is_empty());
}

#[test]
fn while_a_changed_queue_finishes_its_try_the_others_deliver_and_the_listener_takes_its_messages() {
    let scenario = Scenario::new();
    let [slow, other] = ["slow", "other"].map(|name| scenario.queue(name, 1, "mode = 'sequential'"));
    scenario.target.answer(|request| Reply::ok().after(if request.text() == "slow" { seconds(8) } else { millis(0) }));
    let siding = scenario.start();
    delivery(&scenario, &other);
    slow.send([Record::new("slow")]);
    eventually("the try is under way", || !scenario.target.tries_of("slow").is_empty());

    scenario.configure("queues.slow.max_try_count = 7");
    save(&scenario);
    let node = Arc::clone(&siding);
    let reloading = thread::spawn(move || node.post("/reload", json!({})).is(200));
    slow.expect(Key { partition: 0, offset: 1 }, Some(0));
    siding.call("POST", "/queues/slow/messages", None, "posted").is(201);
    let mut meanwhile = 0;
    while scenario.target.tries_of("slow")[0].ended.is_none() {
        delivery(&scenario, &other);
        meanwhile += usize::from(!reloading.is_finished());
    }
    assert!(meanwhile >= 10, "{meanwhile} were delivered during the reload");
    reloading.join().unwrap();
    assert_eq!((scenario.verify().repeats, takings(&siding, "slow"), takings(&siding, "other")), (0, 2, 1));
}

#[test]
fn a_queue_whose_try_outlasts_the_shutdown_timeout_is_replaced_as_after_a_crash() {
    for on_postgres in [false, true] {
        let scenario = Scenario::new();
        on_postgres.then(|| scenario.use_postgres());
        scenario.configure("service.shutdown_timeout = '1s'\nendpoints.target.timeout = '5m'");
        let orders = scenario.queue("orders", 1, "mode = 'sequential'");
        scenario.target.answer(|request| if request.header("x-new").is_some() { Reply::ok() } else { Reply::never() });
        orders.send(["first", "second"].map(Record::new));
        let siding = scenario.start();
        eventually("the try is under way", || !scenario.target.requests().is_empty());
        orders.crashed();
        scenario.configure("endpoints.target.headers.x-new = 'yes'");
        reload(&scenario, &siding);
        scenario.target.await_accepted(2);
        assert_eq!(scenario.target.accepted(), ["first", "second"]);
        assert_eq!(siding.lines_with("with work unsaved"), 1);
    }
}

#[test]
fn a_paused_end_point_stays_paused_when_it_is_replaced() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, CONTINUOUS);
    let siding = scenario.start();
    siding.cli(&["endpoint", "pause", "target"]).succeeds();
    orders.send(numbered(5, 5));
    siding.await_cause("orders", 0, "endpoint_paused");
    scenario.configure("endpoints.target.timeout = '7s'");
    assert_eq!(reload(&scenario, &siding)["changed"], json!(["queues.orders", "endpoints.target"]));
    eventually("the new queue has the partition", || takings(&siding, "orders") == 2);
    throughout(seconds(1), "nothing is sent", || scenario.target.requests().is_empty());
    siding.cli(&["endpoint", "resume", "target"]).succeeds();
    scenario.target.await_accepted(5);
}

#[test]
fn a_node_that_reloads_undoes_nothing_that_another_has_added_and_the_difference_shows() {
    let scenario = Scenario::new();
    scenario.use_postgres();
    scenario.queue("orders", 2, CONTINUOUS);
    scenario.target.reject("bad");
    let (first, second) = (scenario.start(), scenario.start());
    let digests = || {
        let nodes = first.list("/nodes", "");
        (nodes.len() == 2).then(|| nodes[0]["digest"] == nodes[1]["digest"])
    };
    eventually("the digests are equal", || digests() == Some(true));

    scenario.queue("added", 1, CONTINUOUS).send([Record::new("bad")]);
    save(&scenario);
    assert!(first.cli(&["reload"]).succeeds().stdout.contains("Another configuration still runs on node-2"));
    eventually("the digests differ", || digests() == Some(false));
    first.await_parked("queue=added", 1);

    // The second node has never had that queue, so its parked message forbids that node nothing.
    scenario.unset("queues.added");
    scenario.queue("later", 1, CONTINUOUS);
    assert_eq!(reload(&scenario, &second)["added"], json!(["queues.later"]));
    first.post("/reload", json!({})).is(409);
}
