//! Works out what is owed to recipients that take only some assignees', systems' or rules' messages.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    config::Recipient,
    model::{Alert, AlertKind, Interest, QueueName, Remedy, Share},
    parts::Parts,
    store::{self, Owed, Store, Wanted},
};

const MOST_ALERTS: usize = 100_000;

/// Its cost grows with the failed messages of the queues that have alerts.
pub async fn update(parts: &Parts) -> store::Result<()> {
    let recipients =
        Vec::from_iter(parts.settings.recipients.iter().filter_map(|it| Some((it, it.interest.as_ref()?))));
    if recipients.is_empty() {
        return Ok(());
    }
    let mut by_queue = BTreeMap::<_, Vec<_>>::new();
    for alert in parts.store.alerts(None, false, None, MOST_ALERTS).await? {
        alert
            .queue
            .clone()
            .into_iter()
            .zip([alert])
            .for_each(|(queue, alert)| by_queue.entry(queue).or_default().push(alert));
    }
    for (recipient, interest) in recipients {
        let (Recipient { name, queues, .. }, mut owed) = (&**recipient, BTreeMap::new());
        for (queue, alerts) in
            by_queue.iter().filter(|(queue, _)| queues.as_ref().is_none_or(|own| own.contains(queue)))
        {
            owed.extend(of_queue(&parts.store, queue, alerts, interest).await?);
        }
        parts.store.reconcile_shares(name, owed).await?;
    }
    Ok(())
}

fn group_of(alert: &Alert) -> Option<&String> {
    if let Some(Remedy::ReviewErrors { error_group, .. }) = &alert.remedy { Some(error_group) } else { None }
}

async fn of_queue(
    store: &Store,
    queue: &QueueName,
    alerts: &[Alert],
    interest: &Interest,
) -> store::Result<Vec<(i64, Owed)>> {
    let is_about_groups = |alert: &Alert| matches!(alert.kind, AlertKind::MessagesHeld | AlertKind::MessagesFailing);
    let groups =
        if alerts.iter().any(is_about_groups) { store.wanted(queue, None, interest).await? } else { Vec::new() };
    let (announced, mut owed) = (BTreeSet::from_iter(alerts.iter().filter_map(group_of)), Vec::new());
    for alert in alerts {
        let blocker;
        let own = match (&alert.remedy, group_of(alert)) {
            (Some(Remedy::RepairMessage { id }), _) => {
                blocker = store.wanted(queue, Some(*id), interest).await?;
                Vec::from_iter(&blocker)
            }
            (_, Some(group)) => groups.iter().filter(|wanted| wanted.group.as_ref() == Some(group)).collect(),
            // It stands for the kinds of error that have no alert of their own.
            _ if is_about_groups(alert) => {
                groups.iter().filter(|it| it.group.as_ref().is_some_and(|group| !announced.contains(group))).collect()
            }
            _ => continue,
        };
        let Some(Wanted { example, error, is_any_held, .. }) =
            own.iter().min_by_key(|it| (!it.is_any_held, it.example))
        else {
            continue;
        };
        let count = own.iter().map(|wanted| wanted.count).sum();
        let share = Share { count, example: *example, error: error.clone(), filter: filter(interest) };
        owed.push((alert.id, Owed { share, is_news: *is_any_held || alert.kind != AlertKind::MessagesHeld }));
    }
    Ok(owed)
}

/// As narrow as a filter can be, which has one value for each name.
fn filter(Interest { assignees, systems, rules }: &Interest) -> Vec<(String, String)> {
    let single = |(name, values): (&str, &Vec<String>)| match &values[..] {
        [value] => Some((name.into(), value.clone())),
        _ => None,
    };
    [("assignee", assignees), ("system", systems), ("rule", rules)].into_iter().filter_map(single).collect()
}
