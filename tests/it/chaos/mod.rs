//! Three nodes, three brokers, PostgreSQL with a standby and a flaky target, under a seeded series of faults.
//! `scripts/chaos` sets the sizes.

mod faults;
mod installation;

use std::{
    collections::BTreeMap,
    sync::mpsc::{self, RecvTimeoutError},
    thread::scope,
    time::{Duration, Instant},
};

use self::{
    faults::Fault,
    installation::{Installation, NODES, PARTITIONS},
};
use crate::support::*;

/// After a fault, how soon every partition must move, and status must show nothing wrong.
const RECOVERY: Duration = seconds(30);
/// What the flaky target brings about.
const OF_THE_TARGET: [&str; 2] = ["endpoint_down", "message_failed"];

#[test]
fn no_promise_breaks_under_a_series_of_faults() {
    let (messages, rounds) = (size("SIDING_CHAOS_MESSAGES", 6000), size("SIDING_CHAOS_FAULTS", 6).max(1));
    let (queues, seed) = (size("SIDING_CHAOS_QUEUES", 5), size("SIDING_CHAOS_SEED", fastrand::usize(..1 << 32)));
    println!("{messages} messages, {rounds} faults and {queues} queues; SIDING_CHAOS_SEED={seed} repeats the series");
    let mut rng = fastrand::Rng::with_seed(seed as u64);
    let (site, began) = (Installation::start(queues, messages.div_ceil(rounds), rng.fork()), Instant::now());
    let target = &site.scenario.target;

    let (mut deck, mut slowest, mut sent) = (Vec::new(), BTreeMap::<String, (usize, [Duration; 2])>::new(), 0);
    let mut breaches = Vec::new();
    for round in 0..rounds {
        // Messages come with each fault, so that the last meets as busy an installation as the first.
        let (accepted, count) = (target.accepted_count(), (messages * (round + 1) / rounds).saturating_sub(sent));
        sent += site.send(count);
        target.await_accepted(accepted + count / 20);
        if deck.is_empty() {
            deck = Fault::deck(&mut rng);
        }
        let faults = deck.pop().unwrap();
        println!("{} {:>8} accepted  {faults:?}", time_of_day(), target.accepted_count());
        let recovery = with_status_checked(&site, &faults, &mut breaches, || {
            let later: Vec<_> = scope(|threads| {
                let cause = |fault: &'_ Fault| {
                    let (site, fault, round, mut rng) = (&site, *fault, &faults, rng.fork());
                    threads.spawn(move || fault.cause(site, round, &mut rng))
                };
                Vec::from_iter(faults.iter().map(cause)).into_iter().map(|thread| thread.join().unwrap()).collect()
            });
            let recovery = await_recovery(&site);
            later.into_iter().for_each(|repair| repair.carry_out(&site));
            // A rebalance that is still to come would meet the next fault, which may allow no repeats.
            site.queues[0].topic.await_stable_groups(queues, NODES);
            await_clean_status(&site);
            recovery
        });
        sent += queues * PARTITIONS as usize;
        if recovery[1] > RECOVERY {
            let [moved, clean] = recovery;
            note(
                &mut breaches,
                format!("after {faults:?}, all moved in {moved:.1?} and status was clean in {clean:.1?}"),
            );
        }
        let name = if let [fault] = faults[..] { format!("{fault:?}") } else { "Two at once".into() };
        let (times, longest) = slowest.entry(name).or_default();
        (*times, *longest) = (*times + 1, [0, 1].map(|index| recovery[index].max(longest[index])));
    }

    target.await_accepted(sent);
    site.queues.iter().for_each(|queue| site.nodes[0].siding.await_drained(&queue.name));
    let (took, summary) = (began.elapsed().as_secs(), site.scenario.verify());
    assert_eq!(summary.delivered, sent);
    println!("{sent} delivered in {took}s, none lost or out of order, {} repeats", summary.repeats);
    println!("| Fault | Times | Every partition moved within | Status was clean within |");
    for (fault, (times, [moved, clean])) in &slowest {
        println!("| {fault} | {times} | {:.1} s | {:.1} s |", moved.as_secs_f64(), clean.as_secs_f64());
    }
    assert!(breaches.is_empty(), "with SIDING_CHAOS_SEED={seed}:\n{}", breaches.join("\n"));
}

/// Gives each partition one more message, and waits until it has delivered something, and then until status is clean.
/// Returns how long after the fault each was.
fn await_recovery(site: &Installation) -> [Duration; 2] {
    let ended = Instant::now();
    let places = site.queues.iter().flat_map(|queue| (0..PARTITIONS).map(move |partition| (queue, partition)));
    let mut unmoved: Vec<_> =
        places.map(|(queue, partition)| (queue, partition, queue.latest_arrival(partition))).collect();
    for queue in &site.queues {
        queue.send((0..PARTITIONS).map(|partition| Record::new("{}").partition(partition)));
    }
    within(PATIENCE, "every partition to move", || {
        unmoved.retain(|(queue, partition, before)| queue.latest_arrival(*partition) == *before);
        let Some((queue, partition, _)) = unmoved.first() else { return Ok(()) };
        Err(format!("{} have not, among them {}-{partition}", unmoved.len(), queue.name))
    });
    let took = ended.elapsed();
    await_clean_status(site);
    [took, ended.elapsed()]
}

fn await_clean_status(site: &Installation) {
    for node in &site.nodes {
        within(PATIENCE, "status to show no trouble", || {
            let causes = node.causes().ok_or("it does not answer")?;
            causes
                .into_iter()
                .find(|(cause, _)| !OF_THE_TARGET.contains(&&**cause))
                .map_or(Ok(()), |(_, shown)| Err(shown))
        });
    }
}

/// While `work` runs, asks the nodes in turn for their status, which may blame nothing but what `faults` bring about.
fn with_status_checked<T>(
    site: &Installation,
    faults: &[Fault],
    breaches: &mut Vec<String>,
    work: impl FnOnce() -> T,
) -> T {
    let is_true = |cause: &str| OF_THE_TARGET.contains(&cause) || faults.iter().any(|fault| fault.explains(cause));
    scope(|threads| {
        let (_working, ended) = mpsc::channel::<()>();
        threads.spawn(move || {
            let nodes =
                (0..NODES).cycle().take_while(|_| ended.recv_timeout(millis(700)) == Err(RecvTimeoutError::Timeout));
            let mut causes =
                nodes.flat_map(|node| site.nodes[node].causes().into_iter().flatten().map(move |it| (node, it)));
            if let Some((node, (_, shown))) = causes.find(|(_, (cause, _))| !is_true(cause)) {
                note(breaches, format!("during {faults:?}, node-{node} gave a false cause: {shown}"));
            }
        });
        work()
    })
}

/// The run goes on after a breach, and fails at its end.
fn note(breaches: &mut Vec<String>, what: String) {
    let breach = format!("{} {what}", time_of_day());
    println!("{breach}");
    breaches.push(breach);
}

/// In UTC, as the nodes' logs have it.
fn time_of_day() -> String {
    chrono::Utc::now().format("%T%.3f").to_string()
}
