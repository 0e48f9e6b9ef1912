//! How much a queue has delivered lately.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{QueueName, Timestamp};

pub const RATES_KEPT: Duration = Duration::from_secs(3600);
const SLOT_MS: i64 = 10_000;
const MINUTE_MS: i64 = 60_000;
const MINUTES: i64 = 60;
/// The present rate is the mean of the whole slots within this time.
pub const RECENT_RATE: Duration = Duration::from_millis(RECENT_MS as u64);
const RECENT_MS: i64 = 3 * SLOT_MS;

/// The start of the slot in which tries at `time` are counted.
pub fn rate_slot(time: Timestamp) -> Timestamp {
    Timestamp(time.0 - time.0.rem_euclid(SLOT_MS))
}

/// Tries, by how they ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Tally {
    pub delivered: u64,
    /// Failed, invalid or unavailable.
    pub failed: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueueRates {
    pub queue: QueueName,
    /// Over the last half minute, on all nodes.
    pub delivered_per_second: f64,
    /// When the first of `minutes` began.
    pub since: Timestamp,
    /// Sixty of them, oldest first. The last is still filling.
    pub minutes: Vec<Tally>,
}

impl QueueRates {
    pub fn new(queue: QueueName, slots: &[(Timestamp, Tally)], now: Timestamp) -> Self {
        let first = now.0.div_euclid(MINUTE_MS) - (MINUTES - 1);
        let (mut minutes, mut recent) = (vec![Tally::default(); MINUTES as usize], 0);
        let filling = rate_slot(now).0;
        for (slot, tally) in slots {
            let index = usize::try_from(slot.0.div_euclid(MINUTE_MS) - first).ok();
            if let Some(minute) = index.and_then(|index| minutes.get_mut(index)) {
                minute.delivered += tally.delivered;
                minute.failed += tally.failed;
            }
            if (filling - RECENT_MS..filling).contains(&slot.0) {
                recent += tally.delivered;
            }
        }
        let delivered_per_second = recent as f64 * 1000.0 / RECENT_MS as f64;
        Self { queue, delivered_per_second, since: Timestamp(first * MINUTE_MS), minutes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_add_up_by_the_minute_and_the_rate_leaves_out_the_one_that_is_filling() {
        let at = |time: &str| format!("2030-01-01T{time}Z").parse::<Timestamp>().unwrap();
        let slots =
            [("08:00:50", 1000), ("08:01:00", 7), ("08:59:30", 5), ("08:59:40", 30), ("09:00:00", 60), ("09:00:10", 9)];
        let slots = slots.map(|(time, delivered)| (at(time), Tally { delivered, failed: 1 }));
        let rates = QueueRates::new("cqin".into(), &slots, at("09:00:15"));
        assert_eq!((rates.since, rates.delivered_per_second), (at("08:01:00"), 3.0));
        assert_eq!([0, 1, 58, 59].map(|minute| rates.minutes[minute].delivered), [7, 0, 35, 69]);
        assert_eq!(rates.minutes.iter().map(|minute| minute.failed).sum::<u64>(), 5);
    }
}
