//! A seeded simulation of whole clusters of engines, and the contract that its store shares with the real ones.
//!
//! A failure prints its seed. `SIDING_SEED=N cargo test --bin siding simulation` replays that seed alone with every
//! event printed, and `SIDING_SEEDS=N` runs more of them.

mod actions;
mod calls;
mod contract;
mod faults;
mod memory;
mod node;
mod operator;
#[path = "../../tests/it/support/promises.rs"]
mod promises;
mod requests;
mod scenario;
mod target;
mod world;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use world::World;

fn number_from(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("a whole number"))
}

#[test]
fn every_promise_holds_through_faults_and_everything_drains() {
    if let Some(seed) = number_from("SIDING_SEED") {
        return World::new(seed, true).run().unwrap();
    }
    let (next, seeds) = (AtomicU64::new(0), number_from("SIDING_SEEDS").unwrap_or(2000));
    let work = || {
        let mut seen = world::Coverage::default();
        while let seed = next.fetch_add(1, Relaxed)
            && seed < seeds
        {
            let mut world = World::new(seed, false);
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| world.run()));
            if let Err(broken) = result.unwrap_or_else(|_| Err("a panic".into())) {
                next.store(seeds, Relaxed);
                panic!("{broken}\nreplay it with SIDING_SEED={seed}");
            }
            seen.extend(world.seen);
        }
        seen
    };
    let seen = std::thread::scope(|scope| {
        let other = scope.spawn(work);
        &work() | &other.join().unwrap()
    });
    // A scenario that stops reaching these would pass without testing anything.
    for case in [
        "crash",
        "takeover",
        "fenced",
        "replay",
        "repeat",
        "probe",
        "excused",
        "rescue",
        "loss",
        "full",
        "hold-next",
        "run",
        "split",
        "renewed",
        "disowned",
        "reordered",
        "refused",
        "parked by a former ordering",
        "corrected while it waited",
        "sent after its correction was undone",
        "undone hold",
        "undone deletion",
        "sent at its time",
        "overflow",
        "set back",
        "value down",
        "closed",
    ] {
        assert!(seeds < 500 || seen.contains(case), "no seed reached: {case}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let calls = |seed| {
        let mut world = World::new(seed, false);
        world.run().unwrap();
        format!("{:?}", world.store.calls)
    };
    for seed in 0..5 {
        assert_eq!(calls(seed), calls(seed));
    }
    assert_ne!(calls(1), calls(2));
}
