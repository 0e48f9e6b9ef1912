//! `siding route --error`: what the rules would make of an error, on a message's first try.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use serde::Serialize;

use super::output::{self, printable, printable_block, say};
use crate::{
    config::{Queue, Settings},
    endpoint::TryResult,
    model::{Outcome, RuleOutcome, format_duration},
    processor::{Examiner, Processor, Tried},
};

#[derive(Serialize)]
pub struct Failure {
    error_group: String,
    error_name: String,
    rule: Option<String>,
    outcome: RuleOutcome,
    /// For `retry`. Null is no limit.
    max_try_count: Option<u32>,
    retry_backoff: Vec<String>,
    assign: Option<String>,
    advice: Option<String>,
    /// The payload with the rule's changes, if they change it.
    corrected: Option<String>,
    /// Why a rule's `when` could not be judged, or its changes not be made.
    warnings: Vec<String>,
}

impl Failure {
    pub async fn of(
        settings: &Settings,
        queue: &Arc<Queue>,
        processor: &Processor,
        tried: &Tried,
        result: TryResult,
    ) -> Result<Self> {
        let (examiner, is_invalid) = (Examiner::new(settings, queue)?, result.outcome == Outcome::Invalid);
        let mut examined = examiner.examine(tried, result, &processor.masked_values(&tried.record));
        examiner.wrap(&**processor.codec(), tried, &mut examined).await;
        let (ruling, cause) = (examined.ruling.unwrap_or_default(), examined.cause.unwrap_or_default());
        let retries = queue.retries(tried.route);
        let most = ruling.max_try_count.unwrap_or(retries.max_try_count);
        let max_try_count = most.map(|most| most.max(1 + u32::from(ruling.is_corrected)));
        let outcome = match ruling.outcome {
            None if is_invalid && !ruling.is_corrected => RuleOutcome::Hold,
            None | Some(RuleOutcome::Retry) if max_try_count == Some(1) => RuleOutcome::Hold,
            outcome => outcome.unwrap_or(RuleOutcome::Retry),
        };
        let usual = if ruling.is_corrected { vec![Duration::ZERO] } else { retries.backoff };
        let (rule, shown) = (examined.rule.as_ref(), |text: String| settings.secrets.redact(text));
        let is_idle = rule.is_some_and(|rule| !rule.changes.is_empty()) && !ruling.is_corrected;
        let fault = examined.fault.or(is_idle.then(|| "they change nothing in this payload".into()));
        let fault = fault.map(|fault| format!("the rule's changes were not made: {fault}"));
        Ok(Self {
            error_group: cause.group,
            error_name: cause.name,
            rule: rule.map(|rule| rule.name.clone()),
            outcome,
            max_try_count,
            retry_backoff: ruling.retry_backoff.unwrap_or(usual).into_iter().map(format_duration).collect(),
            assign: rule.and_then(|rule| rule.assign.clone()),
            advice: rule.and_then(|rule| settings.advice(&rule.name)),
            corrected: examined.payload.map(|payload| shown(crate::expr::readable(&payload, None).into())),
            warnings: examined.doubts.into_iter().chain(fault).map(shown).collect(),
        })
    }

    pub fn has_rule(&self) -> bool {
        self.rule.is_some()
    }

    pub fn print(&self) -> Result<()> {
        let waits = self.retry_backoff.join(", ");
        let then = match (self.outcome, self.max_try_count) {
            (RuleOutcome::Retry, _) if self.corrected.is_some() => format!("corrected, and retried after {waits}"),
            (RuleOutcome::Retry, Some(most)) => format!("retried after {waits}, and held after {most} tries in all"),
            (RuleOutcome::Retry, None) => format!("retried after {waits}, without limit"),
            (RuleOutcome::Hold, _) if self.corrected.is_some() => "corrected, and put on hold".into(),
            (RuleOutcome::Hold, _) => "put on hold".into(),
            (RuleOutcome::Unavailable, _) => "its end point counts as unavailable, and it uses no try".into(),
            (RuleOutcome::Delivered, _) => "counted as delivered".into(),
            (RuleOutcome::Delete, _) => "deleted".into(),
        };
        let facts = [
            ("Cause", Some(format!("{} (group {})", self.error_name, self.error_group))),
            ("Rule", self.rule.clone().or(Some("none matches".into()))),
            ("Then", Some(then)),
            ("Assignee", self.assign.clone()),
            ("Advice", self.advice.clone()),
        ];
        for (label, value) in facts.into_iter().chain(self.warnings.iter().map(|it| ("Warning", Some(it.clone())))) {
            value.map_or(Ok(()), |value| say(format!("{label:10} {}", printable(&value))))?;
        }
        let Some(payload) = &self.corrected else { return Ok(()) };
        output::write(format!("\n{}", printable_block(payload)).as_bytes())
    }
}
