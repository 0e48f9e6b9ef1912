//! Works out what a reply means: its receipt, or its error's cause, rule and correction. It may parse the whole payload.

use std::{cell::OnceCell, sync::Arc};

use bytes::Bytes;

use super::{
    decoding::decode,
    route::check_size,
    rules::{Failure, Rules},
};
use crate::{
    codec::{Codec, Decodable},
    config::{self, Rule, Secrets},
    correction::{self, MaskedValues},
    endpoint::TryResult,
    expr::{Expression, Reply},
    grouping::{PayloadValues, Words},
    model::{
        CorrectedValue, Diagnosis, EndpointName, ErrorCause, MessageId, OutcomeKind, RuleMatch, RuleOutcome, Ruling,
        rule_actor, storable_text,
    },
};

const NOTE_LIMIT: usize = 2000;
const FAULT_LIMIT: usize = 300;
const RECEIPT_LIMIT: usize = 200;

/// A message whose try had an error.
pub struct Tried {
    pub id: MessageId,
    pub revision: u32,
    pub record: Decodable,
    pub endpoint: Option<EndpointName>,
    /// The index of the route that took it.
    pub route: Option<usize>,
    /// Who has made its revisions so far.
    pub editors: Vec<String>,
}

pub struct Examined {
    /// With the outcome that the rule gives it.
    pub result: TryResult,
    pub cause: Option<ErrorCause>,
    pub rule: Option<Arc<Rule>>,
    pub ruling: Option<Ruling>,
    /// The payload with the rule's changes, if they change it. [`Examiner::wrap`] takes it.
    pub payload: Option<Bytes>,
    pub correction: Option<CorrectedValue>,
    /// Why the changes could not be made.
    pub fault: Option<String>,
    /// Why rules that might have matched could not be judged.
    pub doubts: Vec<String>,
    /// What `tracking.receipt` found in the reply to a delivery.
    pub receipt: Option<String>,
}

impl Examined {
    /// For a try that the rules never saw.
    pub fn plain(result: TryResult) -> Self {
        let (cause, rule, ruling, payload, correction, fault, doubts, receipt) = Default::default();
        Self { result, cause, rule, ruling, payload, correction, fault, doubts, receipt }
    }

    fn hide(&mut self, masked: &MaskedValues) {
        let texts = [&mut self.result.error, &mut self.result.reply, &mut self.fault, &mut self.receipt];
        texts.into_iter().for_each(|text| masked.hide_in_place(text));
        self.doubts.iter_mut().for_each(|doubt| *doubt = masked.hide(std::mem::take(doubt)));
    }

    /// What is kept of a try of this revision that the engine has counted so.
    pub fn into_parts(self, counted: OutcomeKind, revision: u32) -> (TryResult, Option<RuleMatch>, Option<Diagnosis>) {
        let Self { result, cause, rule, ruling, correction, fault, .. } = self;
        let outcome = ruling.and_then(|ruling| ruling.outcome);
        // The engine may yet have put the error down to the target, and then the message stays as it is.
        let is_excused = counted == OutcomeKind::Unavailable;
        let rule = rule.filter(|_| !is_excused || outcome == Some(RuleOutcome::Unavailable));
        let correction = correction.filter(|_| !is_excused);
        let revision = correction.as_ref().map(|_| revision + 1);
        let matched = rule.as_ref().map(|rule| RuleMatch { name: rule.name.clone(), outcome, revision, fault });
        let diagnosis = cause.map(|cause| Diagnosis {
            cause,
            rule: rule.as_ref().map(|rule| rule.name.clone()),
            assignee: rule.and_then(|rule| rule.assign.clone()),
            correction,
        });
        (result, matched, diagnosis)
    }
}

/// The cause of an error about this payload and key.
pub fn cause_of(words: &Words, payload: Option<&[u8]>, content_type: Option<&str>, key: Option<&[u8]>) -> ErrorCause {
    let fields = payload.map(|payload| correction::fields(payload, content_type)).unwrap_or_default();
    let is_unlisted = fields.is_empty() || fields.len() >= correction::MOST_FIELDS;
    words.cause(&PayloadValues::new(&fields, key, payload.filter(|_| is_unlisted)))
}

pub struct Examiner {
    rules: Rules,
    secrets: Secrets,
    max_message_size: u64,
    receipt: Option<Expression>,
}

impl Examiner {
    pub fn new(all: &config::Settings, queue: &Arc<config::Queue>) -> anyhow::Result<Self> {
        let rules = Rules::new(&all.rules, queue).map_err(anyhow::Error::msg)?;
        let receipt = queue.tracking.as_ref().and_then(|tracking| tracking.receipt.as_deref());
        let receipt = receipt.map(Expression::compile_for_reply).transpose().map_err(anyhow::Error::msg)?;
        Ok(Self { rules, secrets: all.secrets.clone(), max_message_size: queue.max_message_size, receipt })
    }

    pub fn takes_receipts(&self) -> bool {
        self.receipt.is_some()
    }

    /// A reply in which it finds nothing, or that it cannot read, has none.
    fn receipt(&self, TryResult { reply, status, .. }: &TryResult) -> Option<String> {
        let expression = self.receipt.as_ref()?;
        // The reply is text by now, whatever its declaration says.
        let text = reply.as_deref().unwrap_or_default().trim_start();
        let text = text.strip_prefix("<?xml").and_then(|rest| rest.split_once("?>")).map_or(text, |(_, rest)| rest);
        let found = expression.text_for_reply(&Reply::new((*status)?, Bytes::copy_from_slice(text.as_bytes()), None));
        Some(storable_text(found.ok()??.trim().as_bytes(), RECEIPT_LIMIT))
    }

    /// For a try with no error.
    pub fn accept(&self, result: TryResult, masked: &MaskedValues) -> Examined {
        let mut examined = Examined { receipt: self.receipt(&result), ..Examined::plain(result) };
        examined.hide(masked);
        Examined { result: examined.result.cut(), ..examined }
    }

    /// `result` is as the end point gave it, before it is cut. Rules see it so; nothing that comes of it has a `masked` value.
    pub fn examine(&self, tried: &Tried, result: TryResult, masked: &MaskedValues) -> Examined {
        let extended = OnceCell::new();
        let (mut message, _) = decode(&tried.id, &tried.record, &extended);
        message.revision = tried.revision;
        let words = Words::of(result.error.as_deref().unwrap_or_default(), result.reply.as_deref());
        let failure = Failure {
            message: &message,
            endpoint: tried.endpoint.as_ref(),
            route: tried.route,
            result: &result,
            words: &words,
        };
        let mut doubts = Vec::new();
        let matched = self.rules.find(&failure, &mut doubts);
        let (payload, content_type) = (message.body().map(|body| &body[..]), message.content_type());

        let mut examined = Examined { doubts, ..Examined::plain(result) };
        if let Some(matched) = matched {
            let (rule, result) = (matched.rule, &mut examined.result);
            result.outcome = matched.outcome(result.outcome);
            // The error is all that status shows of why an end point is down.
            if let Some(advice) = rule.advice.as_ref().filter(|_| rule.outcome == Some(RuleOutcome::Unavailable)) {
                result.error = result.error.take().map(|error| format!("{error}; {advice}"));
            }
            let is_due = !tried.editors.contains(&rule_actor(&rule.name));
            match matched
                .correction
                .filter(|_| is_due)
                .zip(payload)
                .map(|(it, payload)| it.apply(payload, content_type))
            {
                Some(Ok(corrected)) => examined.payload = corrected.map(Bytes::from),
                Some(Err(fault)) => examined.fault = Some(self.shown(fault, FAULT_LIMIT)),
                None => {}
            }
            (examined.rule, examined.ruling) = (Some(rule.clone()), matched.ruling);
        }
        // An outage says nothing about the payload.
        let payload = payload
            .filter(|_| examined.result.outcome.kind() != OutcomeKind::Unavailable || examined.result.reply.is_some());
        if examined.ruling.as_ref().is_some_and(|ruling| ruling.outcome == Some(RuleOutcome::Delivered)) {
            examined.receipt = self.receipt(&examined.result);
        }
        let unhidden = examined.result.clone();
        examined.hide(masked);
        let TryResult { error, reply, .. } = &examined.result;
        let words = if unhidden == examined.result {
            words
        } else {
            Words::of(error.as_deref().unwrap_or_default(), reply.as_deref())
        };
        let mut cause = cause_of(&words, payload, content_type, message.record.key.as_deref());
        cause.redact(|text| masked.hide(self.secrets.redact(text)));
        Examined { cause: Some(cause), result: examined.result.cut(), ..examined }
    }

    /// Puts the corrected payload, if there is one, in the queue's format. That may ask a schema registry.
    pub async fn wrap(&self, codec: &dyn Codec, tried: &Tried, examined: &mut Examined) {
        let (Some(payload), Some(rule), Some(ruling)) =
            (examined.payload.clone(), &examined.rule, &mut examined.ruling)
        else {
            return;
        };
        let current = tried.record.record();
        let revised = async {
            check_size("the corrected payload", payload.len(), self.max_message_size)?;
            codec.revise(current.clone(), payload.clone()).await.map_err(|outage| outage.to_string())?
        };
        match revised.await {
            Ok(revised) => {
                let (unwrapped, value) = (revised.is_wrapped().then_some(payload), revised.into_record().value);
                let (value, before) = (value.unwrap_or_default(), current.value.as_ref().map_or(0, Bytes::len));
                let note = rule.changes.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
                let (growth, note) = (value.len() as i64 - before as i64, self.shown(note, NOTE_LIMIT));
                examined.correction = Some(CorrectedValue { value, unwrapped, growth, note });
                ruling.is_corrected = true;
            }
            Err(fault) => (examined.payload, examined.fault) = (None, Some(self.shown(fault, FAULT_LIMIT))),
        }
    }

    fn shown(&self, text: String, limit: usize) -> String {
        storable_text(self.secrets.redact(text).as_bytes(), limit)
    }
}
