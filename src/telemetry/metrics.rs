//! Prometheus metrics. Counters are this node's own; gauges are read from the store, so every node gives the same.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::AtomicU64,
    time::Duration,
};

use parking_lot::Mutex;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram, info::Info},
    registry::Registry,
};

use crate::{
    model::{
        Alert, EndpointState, EndpointStatus, OutcomeKind, PartitionState, QueueName, QueueStatus, SourceState,
        SourceStatus, Tally, Timestamp, variant_name,
    },
    tasks,
};

/// Every value is a configured name or a number, so none needs escaping.
type Labels = Vec<(&'static str, String)>;

pub struct Meters {
    pub traffic: super::traffic::NodeTraffic,
    tries: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
    /// Each queue and end point that has a meter.
    metered: Mutex<BTreeSet<(QueueName, String)>>,
    source_messages: Family<Labels, Counter>,
    rule_matches: Family<Labels, Counter>,
}

/// How many tries one rule has matched in one queue.
pub type RuleMeter = Counter;

/// The series of one queue and end point, looked up once.
pub struct Meter {
    tries: [Counter; OutcomeKind::ALL.len()],
    duration: Option<Histogram>,
}

impl Default for Meters {
    fn default() -> Self {
        let buckets =
            || Histogram::new([0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0]);
        Self {
            tries: Family::default(),
            source_messages: Family::default(),
            rule_matches: Family::default(),
            durations: Family::new_with_constructor(buckets),
            metered: Mutex::default(),
            traffic: Default::default(),
        }
    }
}

impl Meters {
    /// The counters of what a source has sent, and parked.
    pub fn of_source(&self, source: &str) -> [Counter; 2] {
        let labels = |outcome: &str| vec![("source", source.to_owned()), ("outcome", outcome.to_owned())];
        ["sent", "parked"].map(|outcome| self.source_messages.get_or_create_owned(&labels(outcome)))
    }

    pub fn of_rule(&self, rule: &str, queue: &str) -> RuleMeter {
        self.rule_matches.get_or_create_owned(&vec![("rule", rule.to_owned()), ("queue", queue.to_owned())])
    }

    /// `endpoint` is empty for messages that reach none.
    pub fn meter(&self, queue: &str, endpoint: &str) -> Meter {
        self.metered.lock().insert((queue.into(), endpoint.into()));
        let labels = vec![("queue", queue.to_owned()), ("endpoint", endpoint.to_owned())];
        let with = |outcome: OutcomeKind| [labels.clone(), vec![("outcome", outcome.as_str().into())]].concat();
        Meter {
            tries: OutcomeKind::ALL.map(|outcome| self.tries.get_or_create_owned(&with(outcome))),
            duration: (!endpoint.is_empty()).then(|| self.durations.get_or_create_owned(&labels)),
        }
    }

    /// Each queue's tries on this node since it started.
    pub fn totals(&self) -> BTreeMap<QueueName, Tally> {
        let (metered, mut totals) = (self.metered.lock().clone(), BTreeMap::<_, Tally>::new());
        for (queue, endpoint) in metered {
            let counts = self.meter(&queue, &endpoint).tries.map(|counter| counter.get());
            let (total, delivered) = (totals.entry(queue).or_default(), counts[OutcomeKind::Delivered as usize]);
            total.delivered += delivered;
            total.failed += counts.iter().sum::<u64>() - delivered;
        }
        totals
    }
}

impl Meter {
    pub fn count(&self, outcome: OutcomeKind, duration: Duration) {
        self.tries[outcome as usize].inc();
        if let Some(histogram) = &self.duration {
            histogram.observe(duration.as_secs_f64());
        }
    }
}

/// What the gauges are read from.
pub struct Stored {
    pub queues: Vec<QueueStatus>,
    pub endpoints: Vec<EndpointStatus>,
    pub sources: Vec<SourceStatus>,
    pub alerts: Vec<Alert>,
}

/// In the OpenMetrics text format. `stored` is `None` if the database cannot even be read.
pub fn encode(meters: &Meters, stored: Option<&Stored>, database_is_up: bool, now: Timestamp) -> String {
    let mut registry = Registry::with_prefix("siding");
    registry.register("build", "The running version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    registry.register("tries", "Tries on this node, by outcome", meters.tries.clone());
    registry.register("delivery_duration_seconds", "How long tries took on this node", meters.durations.clone());
    registry.register("source_messages", "Messages that sources took on this node", meters.source_messages.clone());
    registry.register("rule_matches", "Tries on this node whose error a rule matched", meters.rule_matches.clone());
    registry.register("task_restarts", "Background tasks that failed and were started again", tasks::RESTARTS.clone());
    let up: Gauge = Gauge::default();
    up.set(database_is_up.into());
    registry.register(
        "database_up",
        "Whether the database takes writes; if it cannot be read, the other gauges are absent",
        up,
    );
    if let Some(stored) = stored {
        gauges(&mut registry, stored, now);
    }
    let mut text = String::new();
    let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
    text
}

fn gauges(registry: &mut Registry, stored: &Stored, now: Timestamp) {
    use {EndpointState as E, PartitionState as P, SourceState as S};
    let mut gauge = |name: &str, help: &str| {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        registry.register(name, help, family.clone());
        move |labels: &[(&'static str, &str)], value: f64| {
            family
                .get_or_create(&labels.iter().map(|(name, value)| (*name, (*value).to_owned())).collect())
                .inc_by(value);
        }
    };
    let lag = gauge("lag_messages", "Offsets that are neither delivered nor parked");
    let age = gauge("oldest_unread_age_seconds", "The age of the oldest such message; 0 if there is none");
    let left = gauge("retention_left_seconds", "The time until Kafka may discard that message");
    let parked = gauge("parked_messages", "Open parked messages, by status");
    let partition_state = gauge("partition_state", "1 for the state that a partition is in");
    let endpoint_state = gauge("endpoint_state", "1 for the state that an end point is in");
    let source_state = gauge("source_state", "1 for the state that a source is in");
    let last_run =
        gauge("last_run_timestamp_seconds", "When an instance last ran; the retry instance's partition is retry");
    let alerts = gauge("open_alerts", "Open alerts, by kind");
    let seconds = |time: Timestamp| time.0 as f64 / 1000.0;

    let of_sources = stored.sources.iter().map(|source| (&source.name, source.parked));
    for (name, counts) in stored.queues.iter().map(|queue| (&queue.name, queue.parked)).chain(of_sources) {
        for (status, count) in [("retry", counts.retry), ("hold", counts.hold), ("waiting", counts.waiting)] {
            parked(&[("queue", name), ("status", status)], count as f64);
        }
    }
    for source in &stored.sources {
        for state in [S::Starting, S::Running, S::Idle, S::Paused, S::Inactive, S::Blocked, S::Unassigned, S::Error] {
            source_state(&[("source", &source.name), ("state", &variant_name(&state))], (state == source.state).into());
        }
    }
    for queue in &stored.queues {
        let name = ("queue", &*queue.name);
        queue.last_retry_at.inspect(|at| last_run(&[name, ("partition", "retry")], seconds(*at)));
        for partition in &queue.partitions {
            let number = partition.partition.to_string();
            let labels = [name, ("partition", &number)];
            partition.lag.inspect(|count| lag(&labels, *count as f64));
            age(&labels, partition.oldest_unread_at.map_or(0.0, |at| now.since(at).as_secs_f64()));
            partition.retention_left_seconds.inspect(|time| left(&labels, *time as f64));
            partition.last_run_at.inspect(|at| last_run(&labels, seconds(*at)));
            for state in
                [P::Running, P::Idle, P::Paused, P::Inactive, P::Blocked, P::EndpointDown, P::Unassigned, P::Error]
            {
                partition_state(
                    &[labels[0], labels[1], ("state", &variant_name(&state))],
                    (state == partition.state).into(),
                );
            }
        }
    }
    for endpoint in &stored.endpoints {
        for state in [E::Up, E::Down, E::Paused, E::Unknown, E::Closed, E::Throttled] {
            endpoint_state(
                &[("endpoint", &endpoint.name), ("state", &variant_name(&state))],
                (state == endpoint.state).into(),
            );
        }
    }
    for alert in &stored.alerts {
        alerts(&[("kind", &variant_name(&alert.kind)), ("queue", alert.queue.as_deref().unwrap_or_default())], 1.0);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// Dashboards and rules depend on these names and labels: a line may be added, never changed or removed.
    #[test]
    fn metric_names_and_labels_are_kept() {
        let (at, parked) = ("2030-01-01T00:00:00Z", json!({"retry": 1, "hold": 2, "waiting": 3}));
        let partition = json!({"partition": 0, "instance": "cqin-0", "state": "blocked", "lag": 7, "parked": parked,
            "oldest_unread_at": at, "retention_left_seconds": 600, "last_run_at": at});
        let stored = Stored {
            queues: from_value(json!([{"name": "cqin", "topic": "t", "mode": "continuous", "direction": "inbound",
                "parked": parked, "last_retry_at": at, "partitions": [partition]}]))
            .unwrap(),
            endpoints: from_value(json!([{"name": "erp", "type": "http", "state": "down", "queues": ["cqin"]}]))
                .unwrap(),
            sources: from_value(json!([{"name": "jms", "type": "amqp", "from": "", "to": "", "state": "paused",
                "taken": 9, "parked": parked}]))
            .unwrap(),
            alerts: from_value(json!([{"id": 1, "kind": "messages_held", "queue": "cqin", "subject": "cqin",
                "message": "", "opened_at": at}]))
            .unwrap(),
        };
        let meters = Meters::default();
        meters.meter("cqin", "erp").count(OutcomeKind::Failed, Duration::from_millis(20));
        meters.of_source("jms")[0].inc();
        meters.of_rule("record-locked", "cqin").inc();
        let text = encode(&meters, Some(&stored), true, at.parse::<Timestamp>().unwrap() + Duration::from_secs(90));
        let mut lines: Vec<_> = text.lines().filter(|line| !line.starts_with("# HELP")).collect();
        // Other tests in this process make tasks fail.
        lines.retain(|line| !line.contains("siding_task_restarts"));
        lines.sort_unstable();
        insta::assert_snapshot!(lines.join("\n").replace(env!("CARGO_PKG_VERSION"), "VERSION"));
    }
}
