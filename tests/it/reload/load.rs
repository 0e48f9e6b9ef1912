//! Many reloads on a cluster that is busy.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use super::*;

const RELOADS: usize = 50;

#[test]
fn fifty_reloads_on_two_busy_nodes_repeat_lose_and_reorder_nothing_and_refuse_no_post() {
    let scenario = Scenario::undisturbed();
    scenario.use_postgres();
    let (url, inbox) = (scenario.target.url(), Target::start());
    scenario.configure(&format!(
        "providers.second.bootstrap_servers = '{}'
         endpoints.steady = {{ type = 'http', url = '{url}/steady' }}
         endpoints.inbox = {{ type = 'http', url = '{}' }}
         sources.meaweb = {{ type = 'esqueue', routes = [{{ queue = 'posted' }}] }}",
        scenario.services.kafka(),
        inbox.url()
    ));
    let retried = "max_try_count = 0\nretry_backoff = ['50ms']";
    let busy = [
        scenario.queue("lanes", 4, &format!("provider = 'kafka'\nmode = 'continuous'\n{retried}")),
        scenario.queue("ordered", 2, &format!("provider = 'second'\nmode = 'sequential'\n{retried}")),
        scenario.queue(
            "steady",
            2,
            &format!("provider = 'kafka'\nmode = 'continuous'\nendpoint = 'steady'\n{retried}"),
        ),
    ];
    scenario.queue("posted", 1, "provider = 'kafka'\nmode = 'sequential'\nendpoint = 'inbox'");
    let passing = scenario.queue("passing", 1, &format!("provider = 'kafka'\n{CONTINUOUS}"));
    // Some tries fail, so that parked messages are handed over too.
    let mut tries = 0;
    scenario.target.answer(move |_| {
        tries += 1;
        Reply::status(if tries % 20 == 0 { 422 } else { 200 }).after(millis(15))
    });
    let nodes = [scenario.start(), scenario.start()];
    busy.iter().for_each(|queue| drop(nodes[0].await_spread(&queue.name, 2)));
    let steady_takings = || nodes.iter().map(|node| takings(node, "steady")).sum::<usize>();
    let (takings_before, done) = (steady_takings(), AtomicBool::new(false));

    let posts = thread::scope(|threads| {
        threads.spawn(|| {
            while !done.load(Relaxed) {
                for queue in busy.iter().filter(|queue| queue.outstanding() < 100) {
                    queue.send(numbered(40, 16));
                }
                thread::sleep(millis(50));
            }
        });
        let poster = threads.spawn(|| {
            let post = |number: &usize| {
                let (node, json) = (&nodes[number % 2], [("content-type", "application/json")]);
                assert!(node.request("POST", "/meaweb/esqueue/SAP/PO", &json, format!("[{number}]")).status == 200);
                thread::sleep(millis(20));
            };
            (0..).take_while(|_| !done.load(Relaxed)).inspect(post).count()
        });
        let reloads = threads.spawn(|| {
            for round in 0..RELOADS {
                scenario.configure(&format!(
                    "endpoints.target.headers.x-round = '{round}'\nendpoints.inbox.headers.x-round = '{round}'"
                ));
                match round % 10 {
                    3 => scenario.unset("queues.passing"),
                    6 => scenario.configure(&format!(
                        "[queues.passing]\nprovider = 'kafka'\ntopic = '{}'\nendpoint = 'target'\n{CONTINUOUS}",
                        passing.topic.name
                    )),
                    // New clients, which leave their consumer group and join it again.
                    9 => scenario.configure(&format!("providers.second.properties.'client.id' = 'round-{round}'")),
                    _ => {}
                }
                save(&scenario);
                thread::scope(|both| {
                    for node in &nodes {
                        both.spawn(|| assert!(node.post("/reload", json!({})).is(200).text().contains("queues.lanes")));
                    }
                });
                let round = round.to_string();
                let is_new = |request: &Request| request.accepted && request.header("x-round") == Some(&round);
                eventually("the new configuration delivers", || scenario.target.requests().iter().rev().any(is_new));
            }
        });
        let reloaded = reloads.join();
        done.store(true, Relaxed);
        reloaded.unwrap();
        poster.join().unwrap()
    });

    let summary = scenario.verify();
    inbox.await_accepted(posts);
    assert_eq!(inbox.accepted(), Vec::from_iter((0..posts).map(|number| format!("[{number}]"))));
    assert_eq!((summary.repeats, steady_takings()), (0, takings_before));
    let steady = Vec::from_iter(scenario.target.requests().into_iter().filter(|request| request.path == "/steady"));
    let longest_gap =
        steady.windows(2).map(|pair| pair[1].began.saturating_duration_since(pair[0].began)).max().unwrap();
    eprintln!(
        "{} delivered and {posts} posted; the untouched queue's longest gap was {longest_gap:?}",
        summary.delivered
    );
    assert!(summary.delivered > 20 * RELOADS && posts > RELOADS && longest_gap < seconds(2));
    eventually("the nodes agree", || {
        BTreeSet::from_iter(nodes[0].list("/nodes", "").iter().map(|node| node["digest"].to_string())).len() == 1
    });
    let mut audited = column(&nodes[0].list("/audit", ""), "action");
    audited.retain(|action| action != "send");
    assert_eq!(audited, ["reload"; 2 * RELOADS]);
}
