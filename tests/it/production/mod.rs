//! The set-ups that users run: three brokers, a database some way off, nodes that differ, and hundreds of queues.

mod database;
mod kafka;
mod node;
mod scale;

use std::{sync::Arc, time::Instant};

use crate::support::*;

const CONTINUOUS: &str = "mode = 'continuous'";

/// One record for each of a queue's partitions.
fn one_each(partitions: i32) -> impl Iterator<Item = Record> {
    (0..partitions).map(|partition| Record::keyed("key", "body").partition(partition))
}

/// Everything that has been sent to `queues` must arrive within `limit` seconds of `since`.
#[track_caller]
fn all_arrive(queues: &[Arc<Queue>], since: Instant, limit: u64, what: &str) {
    within(seconds(limit).saturating_sub(since.elapsed()), &format!("delivery within {limit} s of {what}"), || {
        let waiting: Vec<_> = queues.iter().filter(|queue| queue.outstanding() > 0).map(|queue| &queue.name).collect();
        if waiting.is_empty() { Ok(()) } else { Err(format!("{waiting:?} have not delivered")) }
    });
    println!("all delivered {:.1} s after {what}", since.elapsed().as_secs_f64());
}
