//! The keys that a queue sets for all its partitions, and `[queues.NAME.instances.N]` for one.

use std::{collections::BTreeMap, time::Duration};

use chrono_tz::Tz;

use crate::{
    config::reader::{Shape, Value, keys, kinds::*, units::*},
    engine::Schedule,
    model::Partition,
};

pub const SCHEDULE: Shape = Shape::Like(&["always", "1m", "*/5 6-18 * * MON-FRI"]);

#[derive(Clone, Debug)]
pub struct InstanceSettings {
    pub active: bool,
    pub schedule: Schedule,
    pub max_run: Option<Duration>,
    pub keep_runs: u32,
}

keys! {
    pub struct Keys {
        /// While inactive it reads nothing, and Kafka's retention runs on.
        active: bool = boolean().or("true"),
        /// always, an interval, cron, or Maximo's form.
        schedule = later(SCHEDULE),
        /// Ends a scheduled run.
        max_run: Option<Duration> = duration(10 * MILLISECOND..=366 * DAY),
        /// Rows of history for each instance.
        keep_runs: u32 = number(0..=100_000).or("20"),
    }
}

impl Keys<'_> {
    /// A partition takes what it does not set from its `queue`.
    pub fn read(&self, queue: Option<&InstanceSettings>, zone: Tz) -> InstanceSettings {
        let unless = |value: &Value| queue.filter(|_| !value.is_set());
        let schedule = self.schedule.parse(|text| Schedule::parse(text, zone));
        InstanceSettings {
            active: unless(&self.active).map_or(self.active.value, |queue| queue.active),
            schedule: schedule.or_else(|| Some(queue?.schedule.clone())).unwrap_or(Schedule::Always),
            max_run: self.max_run.value.or_else(|| queue?.max_run),
            keep_runs: unless(&self.keep_runs).map_or(self.keep_runs.value, |queue| queue.keep_runs),
        }
    }
}

pub fn by_partition<T>(value: &Value, read: impl Fn(&Value) -> Option<T>) -> BTreeMap<Partition, T> {
    let entries = value.entries().into_iter().filter_map(|(key, entry)| {
        // One spelling for each number, or `1` and `01` would be two tables for one partition.
        let partition = key.parse().ok().filter(|number: &Partition| *number >= 0 && number.to_string() == key);
        if partition.is_none() {
            entry.reject_key("is not a partition", "write the partition's number: 0, 1, 2 and so on");
        }
        partition.zip(read(&entry))
    });
    entries.collect()
}
