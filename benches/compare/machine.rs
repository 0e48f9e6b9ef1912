//! What the machine does, whoever the contender is.

use std::{
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};

use crate::spread::Spread;

/// The ticks that all cores have spent idle, and in all.
pub fn machine_ticks() -> Result<(f64, f64)> {
    let stat = std::fs::read_to_string("/proc/stat")?;
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(8).map(str::parse).collect::<Result<_, _>>()?;
    Ok((ticks.get(3..5).context("/proc/stat is short")?.iter().sum(), ticks.iter().sum()))
}

/// In nanoseconds, over ten seconds. A virtual machine's host moves its cores nearer and farther apart, and every
/// contender hands messages from one to the other.
pub fn core_round_trips() -> Spread {
    const SAMPLE: Duration = Duration::from_millis(20);
    let sample = |_| {
        thread::sleep(9 * SAMPLE);
        let (turn, began) = (AtomicU32::new(0), Instant::now());
        let play = |side: u32| {
            while began.elapsed() < SAMPLE {
                for _ in 0..1000 {
                    let now = turn.load(SeqCst);
                    if now % 2 == side {
                        turn.store(now + 1, SeqCst);
                    }
                }
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| play(1));
            play(0);
        });
        SAMPLE.as_nanos() as f64 / f64::from(turn.into_inner().div_ceil(2))
    };
    (0..50).map(sample).collect()
}
