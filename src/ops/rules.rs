//! The rules, and how often each has matched.

use super::{Page, Paging, Result, Session};
use crate::{config::Rule, model::RuleStatus};

impl Session {
    /// In the order in which they are tried. Rules and counts are those of the queues that the caller may see.
    pub async fn rules(&self, paging: &Paging) -> Result<Page<RuleStatus>> {
        let (queues, settings) = (self.readable_queues(None).await?, &self.parts.settings);
        let counts = {
            let _turn = self.ops.searches.take().await?;
            self.parts.store.rule_counts(&queues).await?
        };
        let shown = |text: String| settings.secrets.redact(text);
        let status = |rule: &Rule| {
            let counts = counts.get(&rule.name).copied().unwrap_or_default();
            RuleStatus {
                name: rule.name.clone(),
                built_in: rule.is_built_in,
                error: rule.error.as_ref().map(|pattern| shown(pattern.written.clone())),
                outcome: rule.outcome,
                changes: rule.changes.iter().map(|change| shown(change.to_string())).collect(),
                assign: rule.assign.clone(),
                advice: settings.advice(&rule.name),
                matches: counts.matches,
                last_matched_at: counts.last_at,
                open: counts.open,
            }
        };
        let visible = settings.rules.iter().filter(|rule| queues.iter().any(|queue| rule.applies_to(queue)));
        paging.slice(visible.map(|rule| status(rule)).collect())
    }
}
