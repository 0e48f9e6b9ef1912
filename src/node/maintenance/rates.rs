//! Saves how many tries the node has made, for the console's charts.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::failures::Failures;
use crate::{
    model::{QueueName, Tally},
    node::shared::Shared,
    tasks,
};

const RATES_EVERY: Duration = Duration::from_secs(2);

/// Samples the counters that metrics keep anyway, so a try costs nothing more. An idle node writes nothing.
pub async fn save(shared: Arc<Shared>) {
    let (mut saved, mut failures) = (BTreeMap::<QueueName, Tally>::new(), Failures::of("save the rates"));
    loop {
        tasks::tick(RATES_EVERY).await;
        let totals = shared.meters.totals();
        let since_saved = |(queue, total): (&QueueName, &Tally)| {
            let before = saved.get(queue).copied().unwrap_or_default();
            let new = Tally { delivered: total.delivered - before.delivered, failed: total.failed - before.failed };
            (*total != before).then(|| (queue.clone(), new))
        };
        let new: BTreeMap<_, _> = totals.iter().filter_map(since_saved).collect();
        if !new.is_empty() && failures.note(&shared.store, shared.store.add_tries(&new).await).is_some() {
            saved = totals;
        }
    }
}
