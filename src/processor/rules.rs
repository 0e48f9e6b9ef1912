//! Finds the rule that speaks of an error, and what that makes of the try.

use std::sync::Arc;

use crate::{
    config::{ErrorPattern, Queue, Rule},
    correction::Correction,
    endpoint::TryResult,
    expr::{Expression, Message},
    grouping::Words,
    model::{Blame, EndpointName, Outcome, RuleOutcome, Ruling},
};

struct Compiled {
    rule: Arc<Rule>,
    when: Option<Expression>,
    correction: Option<Correction>,
}

/// Those that apply to one queue.
pub struct Rules {
    rules: Vec<Compiled>,
    queue: Arc<Queue>,
}

pub struct Matched<'a> {
    pub rule: &'a Arc<Rule>,
    pub correction: Option<&'a Correction>,
    /// `None` if the rule only assigns, advises or counts.
    pub ruling: Option<Ruling>,
    is_known: bool,
}

/// A try that failed, as rules see it.
pub struct Failure<'a> {
    pub message: &'a Message<'a>,
    /// `None` if the message was routed nowhere.
    pub endpoint: Option<&'a EndpointName>,
    pub route: Option<usize>,
    pub result: &'a TryResult,
    pub words: &'a Words,
}

impl Rules {
    pub fn new(all: &[Arc<Rule>], queue: &Arc<Queue>) -> Result<Self, String> {
        let compile = |rule: &Arc<Rule>| {
            let when = rule.when.as_deref().map(Expression::compile).transpose()?;
            let correction = (!rule.changes.is_empty()).then(|| Correction::new(&rule.changes)).transpose()?;
            Ok(Compiled { rule: rule.clone(), when, correction })
        };
        let own = all.iter().filter(|rule| rule.applies_to(&queue.name));
        let rules = own.map(|rule| compile(rule).map_err(|cause: String| format!("rule {}: {cause}", rule.name)));
        Ok(Self { rules: rules.collect::<Result<_, _>>()?, queue: queue.clone() })
    }

    /// The first that matches. `doubts` gets the reason of each `when` that cannot be judged, and so does not hold.
    pub fn find(&self, failure: &Failure, doubts: &mut Vec<String>) -> Option<Matched<'_>> {
        let Failure { message, endpoint, route, result, words } = failure;
        let texts = [result.error.as_deref().unwrap_or_default(), &words.text()].map(ErrorPattern::fold);
        let mut matches = |Compiled { rule, when, .. }: &&Compiled| {
            let holds = |when: &Expression| {
                let note = |cause| doubts.push(format!("the `when` of rule {} failed: {cause}", rule.name));
                when.holds(message).map_err(note).unwrap_or(false)
            };
            rule.endpoints.as_ref().is_none_or(|names| endpoint.is_some_and(|name| names.contains(name)))
                && rule.address.matches(message.system.as_deref(), message.interface.as_deref())
                && rule.error.as_ref().is_none_or(|pattern| texts.iter().any(|text| pattern.matches(text)))
                && when.as_ref().is_none_or(holds)
        };
        let of_kind = |built_in| self.rules.iter().filter(move |it| it.rule.is_built_in == built_in);
        let built_in = of_kind(true).filter(|it| may_judge(&it.rule, result.outcome, result)).find(&mut matches);
        let outcome = overruled(result.outcome, built_in.and_then(|it| it.rule.outcome));
        let first = of_kind(false).filter(|it| may_judge(&it.rule, outcome, result)).find(&mut matches).or(built_in)?;

        // What a site's rule leaves unsaid is as the built-in one says.
        let (rule, known) = (
            &first.rule,
            built_in.map(|it| &it.rule).filter(|_| first.rule.outcome.is_none_or(|it| it == RuleOutcome::Retry)),
        );
        let counting = Some(rule).into_iter().chain(known).find(|rule| rule.max_try_count.is_some());
        let ruling = Ruling {
            outcome: rule.outcome.or(known.and_then(|known| known.outcome)),
            retry_backoff: rule.retry_backoff.clone(),
            max_try_count: counting.map(|rule| rule.tries(self.queue.retries(*route).max_try_count)),
            is_corrected: false,
        };
        let decides = ruling != Ruling::default() || first.correction.is_some();
        let is_known = rule.error.is_some() || built_in.is_some();
        Some(Matched { rule, correction: first.correction.as_ref(), ruling: decides.then_some(ruling), is_known })
    }
}

/// An outage is not the message's fault, so only a rule that names the error and says otherwise applies to one.
fn may_judge(rule: &Rule, outcome: Outcome, result: &TryResult) -> bool {
    use RuleOutcome::*;
    match outcome {
        Outcome::Failed(_) | Outcome::InProgress { stated: false } => true,
        // It was never sent.
        Outcome::Invalid => !matches!(rule.outcome, Some(Unavailable | Delivered)),
        // "Connection refused" must not fall to a rule that deletes what is "refused".
        Outcome::Unavailable { .. } | Outcome::Throttled { .. } | Outcome::TimedOut => {
            match rule.outcome.filter(|_| rule.error.is_some()) {
                Some(Delivered | Delete) => result.reply.is_some(),
                Some(Retry | Hold | Unavailable) => true,
                None => false,
            }
        }
        // An earlier try is still running, and may yet succeed or fail.
        Outcome::InProgress { stated: true } | Outcome::Delivered | Outcome::Skipped => false,
    }
}

impl Matched<'_> {
    /// What the try counts as now. An error that a rule knows by its text says that the target works; a rule for any
    /// error must not hide a target that refuses everything.
    pub fn outcome(&self, outcome: Outcome) -> Outcome {
        let Some(ruling) = &self.ruling else { return outcome };
        match (outcome, ruling.outcome) {
            (_, Some(RuleOutcome::Unavailable)) => overruled(outcome, ruling.outcome),
            (Outcome::Failed(_), _) if self.is_known => Outcome::Failed(Blame::Message),
            (Outcome::Failed(_) | Outcome::Invalid, _) | (_, None) => outcome,
            (_, Some(_)) => Outcome::Failed(Blame::Message),
        }
    }
}

fn overruled(outcome: Outcome, by: Option<RuleOutcome>) -> Outcome {
    match (outcome, by) {
        (Outcome::Failed(_) | Outcome::InProgress { .. }, Some(RuleOutcome::Unavailable)) => {
            Outcome::Unavailable { broke: false, retry_after: None }
        }
        _ => outcome,
    }
}
