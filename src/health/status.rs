//! Puts together how every queue and end point stands.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;

use super::{
    causes::{self, Standing},
    facts::{self, Facts},
};
use crate::{
    model::{
        Misses, Mode, OwnerState, ParkedCounts, PartitionState, PartitionStatus, QueueStatus, ShadowReport,
        SourceStatus,
    },
    parts::Parts,
    queue::{self, Queue},
    store::{self, PartitionRow},
};

/// How long status waits for Kafka before it shows what was last known.
const FRESH_LIMIT: Duration = Duration::from_secs(1);
/// How long status says that another consumer had overtaken a partition.
const OVERTAKEN_SHOWN: Duration = Duration::from_secs(24 * 3600);

/// Asks Kafka afresh. The cost depends on `queues` alone.
pub async fn of_queues(parts: &Parts, queues: &[Arc<Queue>]) -> store::Result<Vec<QueueStatus>> {
    let sound: Vec<_> = queues.iter().filter(|queue| queue.topic_state().fault.is_none()).cloned().collect();
    let _ = timeout(FRESH_LIMIT, queue::survey(&sound)).await;
    let only = if let [queue] = queues { Some(queue.name()) } else { None };
    as_last_known(parts, queues, &parts.store.partitions(only).await?).await
}

pub async fn as_last_known(
    parts: &Parts,
    queues: &[Arc<Queue>],
    rows: &[PartitionRow],
) -> store::Result<Vec<QueueStatus>> {
    let may_have_any = rows.iter().any(|row| row.parked.retry > 0);
    let timed = if may_have_any { parts.store.timed_retries().await? } else { [].into() };
    let status = |partitions: &Vec<Facts>| {
        queue_status(partitions).map(|queue| QueueStatus { timed_retries: timed.get(&queue.name).copied(), ..queue })
    };
    Ok(facts::gather(parts, queues, rows).await?.iter().filter_map(status).collect())
}

/// `rows` are in order.
pub async fn of_sources(parts: &Parts, rows: &[PartitionRow]) -> store::Result<Vec<SourceStatus>> {
    let mut sources = super::sources::status(parts, rows);
    if sources.iter().any(|source| source.parked.retry > 0) {
        let timed = parts.store.timed_retries().await?;
        sources.iter_mut().for_each(|source| source.timed_retries = timed.get(&source.name).copied());
    }
    Ok(sources)
}

/// It has no queues unless the node is a shadow.
pub async fn of_shadow(parts: &Parts) -> store::Result<ShadowReport> {
    let queues = Vec::from_iter(parts.queues.values().cloned());
    let report = |QueueStatus { name, lag, .. }| Some(parts.queues[&name].shadow.as_ref()?.lock().report(&name, lag));
    Ok(ShadowReport { queues: of_queues(parts, &queues).await?.into_iter().filter_map(report).collect() })
}

/// After a single run: whether anything that was there at its start is left parked or unread.
pub async fn has_leftovers(parts: &Parts) -> store::Result<bool> {
    let left = |facts: &Facts| {
        let (row, log) = (&facts.row, facts.topic.log(facts.row.instance.partition));
        // A partition whose end was never seen may hold anything.
        let unread = row.cursor.as_ref().zip(log.and_then(|log| log.first_end)).is_none_or(|(at, end)| at.next < end);
        facts.is_active() && (row.parked.total() > 0 || row.memo.halt.is_some() || unread)
    };
    let (rows, queues) = (parts.store.partitions(None).await?, Vec::from_iter(parts.queues.values().cloned()));
    let parked = super::sources::status(parts, &rows).iter().any(|source| source.parked.total() > 0);
    Ok(parked || facts::gather(parts, &queues, &rows).await?.iter().flatten().any(left))
}

fn queue_status(facts: &[Facts]) -> Option<QueueStatus> {
    let first @ Facts { queue, topic, now, .. } = facts.first()?;
    let settings = &queue.settings;
    let partitions: Vec<_> = facts.iter().map(partition_status).collect();
    let sum = |count: fn(&ParkedCounts) -> i64| partitions.iter().map(|partition| count(&partition.parked)).sum();
    let missed =
        |of: fn(&OwnerState) -> Option<Misses>| facts.iter().map(|it| Misses::count(of(&it.row.memo), *now)).sum();
    let (without_order_value, without_search_value): (u64, u64) =
        (missed(|it| it.unordered), missed(|it| it.unsearchable));
    let overtaken = facts.iter().find_map(|facts| {
        let overtaken = facts.row.memo.overtaken.filter(|it| now.since(it.noticed_at) < OVERTAKEN_SHOWN)?;
        Some(format!("{}: {}", facts.row.instance, causes::resent(overtaken)))
    });
    let missed = |count: u64, key: &str, effect: &str| {
        let advice = "a list of selectors needs a value from each of them, and { first = [...] } takes alternatives";
        (count > 0).then(|| format!("{key} found no value in {count} of the latest messages, which {effect}; {advice}"))
    };
    let warnings = [
        causes::superseded(first).map(|stop| stop.explanation),
        overtaken,
        missed(without_order_value, "order_by", "so kept no order"),
        missed(without_search_value, "search", "tracking so cannot find"),
        topic.warning.clone(),
    ];
    let streaming = settings.retry_schedule.is_always() && facts.iter().any(Facts::is_working);
    // A recreated topic may lack a partition that still has parked messages.
    let in_topic = partitions.iter().filter(|partition| partition.partition < topic.partitions().max(1));
    Some(QueueStatus {
        name: settings.name.clone(),
        topic: settings.topic.clone(),
        mode: settings.mode,
        direction: settings.direction,
        lag: in_topic.map(|partition| partition.lag).sum(),
        parked: ParkedCounts { retry: sum(|n| n.retry), hold: sum(|n| n.hold), waiting: sum(|n| n.waiting) },
        timed_retries: None,
        error: facts.iter().find_map(Facts::kafka_fault).map(|fault| fault.error.to_string()),
        warning: warnings.into_iter().flatten().reduce(|all, next| format!("{all}. Also, {next}")),
        without_order_value,
        without_search_value,
        last_retry_at: facts
            .iter()
            .filter_map(|facts| facts.row.memo.retry.last_started_at)
            .chain(streaming.then_some(*now))
            .max(),
        retry_schedule: settings.retry_schedule.to_string(),
        next_retry_at: settings.retry_schedule.next_after(*now).filter(|_| facts.iter().any(Facts::is_working)),
        partitions,
    })
}

fn partition_status(facts: &Facts) -> PartitionStatus {
    let (row, settings, Standing { state, stop, since }) = (&facts.row, &facts.queue.settings, causes::explain(facts));
    let schedule = &settings.instance(row.instance.partition).schedule;
    let blocker = facts.blocker.as_ref().filter(|_| settings.mode == Mode::Sequential);
    let stuck = row.memo.stuck.filter(|_| state == PartitionState::EndpointDown);
    let last_streamed =
        if facts.is_working() { Some(facts.now) } else { row.paused_at.into_iter().chain(row.lease_until).min() };
    PartitionStatus {
        partition: row.instance.partition,
        instance: row.instance.to_string(),
        state,
        reason: stop.as_ref().map(causes::Stop::reason),
        cause: stop.as_ref().map(|stop| stop.cause),
        remedy: stop.as_ref().and_then(|stop| stop.remedy.clone()),
        until: stop.as_ref().and_then(|stop| stop.until),
        explanation: stop.map(|stop| stop.explanation),
        since,
        blocked_by: blocker.map(|blocker| blocker.id).or(stuck.and_then(|stuck| stuck.parked)),
        retry_at: blocker.and_then(|blocker| blocker.retry_at),
        node: row.owner.clone(),
        next_offset: row.cursor.as_ref().map(|cursor| cursor.next),
        end_offset: facts.end(),
        lag: facts.lag(),
        parked: row.parked,
        oldest_unread_at: facts.oldest_unread_at(),
        retention_left_seconds: facts.retention_left().map(|left| left.as_secs()),
        schedule: schedule.to_string(),
        last_run_at: if schedule.is_always() {
            last_streamed.filter(|_| row.memo.has_run)
        } else {
            row.memo.instance.last_started_at
        },
        next_run_at: row.report.as_ref().and_then(|report| report.next_firing_at).filter(|_| facts.is_working()),
    }
}
