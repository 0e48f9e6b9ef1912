//! Examines the tries that had an error, or a reply that is kept, before the engine hears of them. That happens on
//! threads of their own, so that neither a checkpoint nor a lease waits for a payload to be parsed.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::preparer::on_own_thread;
use crate::{
    correction::MaskedValues,
    endpoint::TryResult,
    model::{Blame, MASKED, Outcome, RuleOutcome},
    processor::{Examined, Tried},
    queue::state::Queue,
    tasks,
};

/// How long the corrected payloads of one request may take to encode, which may need a schema registry.
const WRAP_LIMIT: Duration = Duration::from_secs(10);

/// The messages of one request, each with its result. `is_shared` if several got one answer for all.
pub async fn examine(queue: Arc<Queue>, tries: Vec<(Option<Tried>, TryResult)>, is_shared: bool) -> Vec<Examined> {
    let unexamined = |(_, result): &(_, TryResult)| match queue.processor.masks() {
        Some(_) => TryResult { error: result.error.as_ref().map(|_| MASKED.into()), reply: None, ..*result },
        None => result.clone().cut(),
    };
    let unexamined: Vec<_> = tries.iter().map(unexamined).map(Examined::plain).collect();
    let work = async {
        let each = on_own_thread(queue.clone(), move |queue| {
            // The answer to a batch may quote any of its messages.
            let mut masked = MaskedValues::default();
            tries
                .iter()
                .flat_map(|(tried, _)| tried)
                .for_each(|it| masked.extend(queue.processor.masked_values(&it.record)));
            let examine = |(tried, result): (Option<Tried>, TryResult)| match tried.filter(|_| result.error.is_some()) {
                Some(tried) => (queue.examiner.examine(&tried, result, &masked), Some(tried)),
                None => (queue.examiner.accept(result, &masked), None),
            };
            (tries.into_iter().map(examine).collect::<Vec<_>>(), masked)
        });
        let ((each, masked), mut all, deadline) = (each.await, Vec::new(), Instant::now() + WRAP_LIMIT);
        for (mut examined, tried) in each {
            if let Some(tried) = tried.filter(|_| !is_shared) {
                let wrapping = queue.examiner.wrap(&**queue.processor.codec(), &tried, &mut examined);
                if timeout_at(deadline, wrapping).await.is_err() {
                    examined.fault = Some("it took too long to put in the queue's format".into());
                }
                masked.hide_in_place(&mut examined.fault);
            }
            examined.doubts.iter().for_each(|doubt| tracing::debug!(queue = %queue.name(), "{doubt}"));
            all.push(examined);
        }
        all
    };
    let mut all = tasks::finish("examination of an error", work).await.unwrap_or(unexamined);
    if is_shared {
        agree(&mut all);
    }
    all
}

/// One answer does not say which message it is about. Unless it is an outage for all, an answer that a rule decides on
/// is taken as a refusal of the batch, and the engine sends smaller ones until each message has an answer of its own.
fn agree(all: &mut [Examined]) {
    let is_outage = |it: &Examined| it.ruling.as_ref().is_some_and(|it| it.outcome == Some(RuleOutcome::Unavailable));
    if all.iter().any(|it| it.ruling.is_some()) && !all.iter().all(is_outage) {
        all.iter_mut().for_each(|it| it.result.outcome = Outcome::Failed(Blame::Message));
    }
}
