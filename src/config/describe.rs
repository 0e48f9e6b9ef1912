//! Says when a valid configuration would run and retry, so that a schedule can be checked before it is used.

use std::time::Duration;

use chrono_tz::Tz;

use super::{
    queues::{InstanceSettings, Queue},
    settings::Settings,
    sources::{Origin, Source},
};
use crate::{
    engine::Schedule,
    model::{Timestamp, format_duration},
};

const FIRINGS_SHOWN: usize = 3;
const TRIES_SHOWN: u32 = 8;

pub fn describe(settings: &Settings, now: Timestamp) -> String {
    let clock = Clock { zone: settings.service.time_zone, now };
    let mut text = format!("Times are in {}. A backoff varies by up to 20%.\n", clock.zone);
    for queue in &settings.queues {
        let Queue { name, mode, direction, topic, processor, .. } = &**queue;
        let kind = format!("{mode:?}, {direction:?}").to_lowercase();
        text += &format!("\n{name}: {kind}, from topic {topic} to {processor}\n");
        let rows = clock.rows(queue);
        let width = rows.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
        text.extend(rows.iter().map(|(label, detail)| format!("  {label:width$}  {detail}\n")));
    }
    for source in &settings.sources {
        let Source { name, origin, destination, active, .. } = &**source;
        text += &format!("\n{name}: source, from {origin} to {destination}\n");
        match origin {
            _ if !active => text += "  inactive\n",
            Origin::Directory(directory) => text += &format!("  {}\n", clock.firings(&directory.schedule)),
            Origin::Sql(table) => text += &format!("  {}\n", clock.firings(&table.schedule)),
            Origin::Amqp(_) => {}
        }
    }
    for (name, endpoint) in &settings.endpoints {
        let closed = &endpoint.limits.closed;
        let from = if closed.at(now) { Some(now) } else { closed.next_change(now) };
        if let Some((from, to)) = from.and_then(|from| Some((from, closed.next_change(from)?))) {
            let from = if from == now { "now".into() } else { clock.show(from) };
            text += &format!("\nEnd point {name} is next closed from {from} to {}\n", clock.show(to));
        }
    }
    let own: Vec<_> = settings.rules.iter().filter(|rule| !rule.is_built_in).map(|rule| &*rule.name).collect();
    if !own.is_empty() {
        text += &format!("\nRules, in the order in which they are tried: {}\n", own.join(", "));
    }
    text
}

struct Clock {
    zone: Tz,
    now: Timestamp,
}

impl Clock {
    fn rows(&self, queue: &Queue) -> Vec<(String, String)> {
        let mut rows = vec![(format!("{}-*", queue.name), self.instance(&queue.instance))];
        for (partition, instance) in &queue.instances {
            rows.push((queue.name.instance(*partition).to_string(), self.instance(instance)));
        }
        let Some(active) = [&queue.instance].into_iter().chain(queue.instances.values()).find(|one| one.active) else {
            return rows;
        };
        rows.push((queue.name.retry_instance(), self.firings(&queue.retry_schedule)));
        rows.push(("tries".into(), self.tries(queue, active.schedule.next_after(self.now).unwrap_or(self.now))));
        rows
    }

    fn instance(&self, instance: &InstanceSettings) -> String {
        match instance.max_run {
            _ if !instance.active => "inactive".into(),
            Some(limit) if !instance.schedule.is_always() => {
                format!("{}; a run lasts at most {}", self.firings(&instance.schedule), format_duration(limit))
            }
            _ => self.firings(&instance.schedule),
        }
    }

    fn firings(&self, schedule: &Schedule) -> String {
        if schedule.is_always() {
            return schedule.to_string();
        }
        let next: Vec<_> = schedule.firings_after(self.now).take(FIRINGS_SHOWN).map(|time| self.show(time)).collect();
        format!("\"{schedule}\", next at {}", next.join(", "))
    }

    fn tries(&self, queue: &Queue, failure: Timestamp) -> String {
        let total = queue.max_try_count.unwrap_or(u32::MAX);
        let backoffs = queue.retry_backoff.iter().chain(queue.retry_backoff.last().into_iter().cycle());
        let mut time = failure;
        let mut later = Vec::new();
        for (_, backoff) in (1..total.min(TRIES_SHOWN)).zip(backoffs) {
            // A try takes some time, so a firing at the very end of the backoff comes too early.
            let due = time + *backoff;
            time = queue.retry_schedule.next_after(due).unwrap_or(due);
            later.push(format!("+{}", format_duration(time.since(failure))));
        }
        let later = later.join(", ");
        let whole_seconds = Duration::from_secs(failure.since(Timestamp::ZERO).as_secs());
        let start = format!("a message that fails at {}", self.show(Timestamp::ZERO + whole_seconds));
        match queue.max_try_count {
            Some(1) => "a message that fails is held at once".into(),
            Some(..=TRIES_SHOWN) => format!("{start} is tried again at {later}, then held"),
            Some(total) => format!("{start} is tried again at {later} and so on, and held after {total} tries"),
            None => format!("{start} is tried again at {later} and so on, without limit"),
        }
    }

    fn show(&self, time: Timestamp) -> String {
        time.to_utc().with_timezone(&self.zone).format("%a %Y-%m-%d %H:%M:%S%.f %Z").to_string()
    }
}
