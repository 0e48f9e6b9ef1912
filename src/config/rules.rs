//! `[[rules]]`: what known errors mean. The built-in rules follow a site's own.

use std::{sync::Arc, time::Duration};

use super::{
    endpoints::{Endpoint, Target},
    maximo_rules::MAXIMO_RULES,
    processors::AddressKeys,
    reader::{Kind, Named, Shape, Syntax, Table, Value, keys, kinds::*, units::DAY},
};
use crate::model::{Address, Change, EndpointName, Literal, QueueName, RuleOutcome};

const MOST_RULES: usize = 1000;
const MOST_CHANGES: usize = 100;
const ERROR_LIMIT: usize = 4096;
const ADVICE_LIMIT: usize = 2000;
const ASSIGNEE_LIMIT: usize = 100;

#[derive(Debug, Default)]
pub struct Rule {
    pub name: String,
    pub is_built_in: bool,
    pub error: Option<ErrorPattern>,
    pub when: Option<String>,
    /// `None` is every queue, as it is every end point.
    pub queues: Option<Vec<QueueName>>,
    pub endpoints: Option<Vec<EndpointName>>,
    pub address: Address,
    pub outcome: Option<RuleOutcome>,
    pub retry_backoff: Option<Vec<Duration>>,
    /// `Some(None)` is unlimited.
    pub max_try_count: Option<Option<u32>>,
    pub assign: Option<String>,
    pub advice: Option<String>,
    pub changes: Vec<Change>,
}

impl Rule {
    pub fn applies_to(&self, queue: &str) -> bool {
        self.queues.as_ref().is_none_or(|queues| queues.iter().any(|name| &**name == queue))
    }

    /// The tries in all that it gives a message of a queue that would give `of_queue`. A built-in rule only adds.
    pub fn tries(&self, of_queue: Option<u32>) -> Option<u32> {
        match self.max_try_count {
            Some(own) if self.is_built_in => own.zip(of_queue).map(|(own, of_queue)| own.max(of_queue)),
            own => own.unwrap_or(of_queue),
        }
    }
}

/// Part of an error's text, in which `*` stands for any text, and `·` separates passages that may come in any
/// order. Letter case and the amount of space are ignored.
#[derive(Debug)]
pub struct ErrorPattern {
    pub written: String,
    /// Each passage's stretches of text, in their order.
    passages: Vec<Vec<String>>,
    /// A code that means an outage must lead the error, which may go on to quote a payload.
    must_lead: bool,
}

impl ErrorPattern {
    fn new(written: &str) -> Self {
        let parts = |passage: &str| Vec::from_iter(passage.split('*').map(Self::fold).filter(|part| !part.is_empty()));
        let passages = written.split('·').map(parts).filter(|parts| !parts.is_empty()).collect();
        Self { written: written.into(), passages, must_lead: false }
    }

    /// An error as [`Self::matches`] takes it.
    pub fn fold(text: &str) -> String {
        text.split_whitespace().collect::<Vec<_>>().join(" ").chars().flat_map(char::to_lowercase).collect()
    }

    pub fn matches(&self, folded: &str) -> bool {
        let is_found = |parts: &Vec<String>| {
            parts.iter().try_fold(folded, |rest, part| Some(rest.split_once(&**part)?.1)).is_some()
        };
        let leads = || self.passages.first().is_some_and(|parts| folded.starts_with(&parts[0]));
        self.passages.iter().all(is_found) && (!self.must_lead || leads())
    }
}

keys! {
    pub struct Keys {
        /// For history, filters and metrics.
        name: Option<String> = name().required("\"record-locked\""),
        /// Part of the error's text, in any letter case, with * for any text.
        error: Option<ErrorPattern> = text(error),
        /// An expression over the message that must hold.
        when: Option<String> = source(Syntax::Expression),
        /// Only for these queues.
        queues = later(Shape::Text.list()),
        /// Only for these end points.
        endpoints = later(Shape::Text.list()),
        /// What the error means.
        outcome: Option<RuleOutcome> = choice(&[
            ("retry", RuleOutcome::Retry),
            ("hold", RuleOutcome::Hold),
            ("unavailable", RuleOutcome::Unavailable),
            ("delivered", RuleOutcome::Delivered),
            ("delete", RuleOutcome::Delete),
        ]),
        /// In place of the queue's.
        retry_backoff: Option<Vec<Duration>> = non_empty_list(duration(Duration::ZERO..=30 * DAY)),
        /// In place of the queue's. 0 is no limit.
        max_try_count: Option<u32> = number(0..=1_000_000),
        /// Whom the message is assigned to.
        assign: Option<String> = text(|value| limited(value, value.line()?, ASSIGNEE_LIMIT)),
        /// Shown with the message.
        advice: Option<String> = text(|value| limited(value, value.text()?, ADVICE_LIMIT)),
        /// A correction, applied once before the next try.
        changes = later(Shape::Tables(ChangeKeys::declarations)),
    } with { address: AddressKeys }
}

keys! {
    struct ChangeKeys {
        /// The path of a JSON value.
        json: Option<String> = source(Syntax::JsonPath),
        /// The path of an XML element or attribute.
        xml: Option<String> = source(Syntax::XmlPath),
        /// Its new value.
        set: Option<Literal> = Kind::new(Shape::Text, literal),
        /// The value that it must have had.
        was: Option<Literal> = Kind::new(Shape::Text, literal),
        /// Text to find anywhere in the payload.
        replace: Option<String> = text(|value| value.verbatim()),
        /// What takes its place.
        with: Option<String> = text(|value| value.verbatim()),
    }
}

fn limited(value: &Value, text: String, limit: usize) -> Option<String> {
    let fits = (1..=limit).contains(&text.len());
    if !fits {
        value.reject(if text.is_empty() { "is empty" } else { "is too long" }, format!("write 1 to {limit} bytes"));
    }
    fits.then_some(text)
}

fn error(value: &Value) -> Option<ErrorPattern> {
    let pattern = ErrorPattern::new(&limited(value, value.text()?, ERROR_LIMIT)?);
    if pattern.passages.is_empty() {
        value.reject("has no text to look for", "for a rule that takes every error, leave `error` out");
        return None;
    }
    Some(pattern)
}

/// A number or a boolean without quotes keeps its type, which counts where it is set over null.
fn literal(value: &Value) -> Option<Literal> {
    let text = value.verbatim()?;
    if value.is_string() {
        return Some(text.into());
    }
    let hint = "write a string in quotes, true or false, or a number in plain digits";
    Literal::from_json(&text).map_err(|_| value.reject("is not valid", hint)).ok()
}

fn change(table: &Table) -> Option<Change> {
    let ChangeKeys { json, xml, set, was, replace, with } = ChangeKeys::of(table);
    if [&*json, &xml, &replace].iter().filter(|key| key.is_set()).count() != 1 {
        let hint =
            r#"write { json = "$.siteid", set = "BEDFORD" }, the same with xml, or { replace = "A", with = "B" }"#;
        table.reject("needs exactly one of `json`, `xml` and `replace` in each change", hint);
        return None;
    }
    let (unused, hint) = match replace.is_set() {
        true => (vec![&*set, &was], "`replace` goes with `with`"),
        false => (vec![&*with], "a path goes with `set`, and perhaps `was`"),
    };
    unused
        .into_iter()
        .filter(|key| key.is_set())
        .for_each(|key| key.reject_key("does not belong in this change", hint));
    if replace.is_set() {
        with.require(table, "\"NEW\"");
        if replace.value.as_deref() == Some("") {
            replace.reject("is empty", "give the text to find");
        }
        return Some(Change::Replace { old: replace.value?, with: with.value? });
    }
    set.require(table, "\"BEDFORD\"");
    let (set, was) = (set.value?, was.unless_wrong()?);
    match json.value {
        Some(path) => Some(Change::Json { path, set, was }),
        None => Some(Change::Xml { path: xml.value?, set, was }),
    }
}

fn rule(table: &Table, earlier: &mut Vec<String>, queues: &[&str], endpoints: &[&str]) -> Option<Rule> {
    use RuleOutcome::*;
    let keys = Keys::of(table);
    if let Some(name) = &keys.name.value {
        let taken = earlier.iter().map(String::as_str).chain(MAXIMO_RULES.iter().map(|rule| rule.name));
        if taken.into_iter().any(|other| other.eq_ignore_ascii_case(name)) {
            keys.name.reject("is the name of another rule, or of a built-in one", "give each rule a name of its own");
        }
        earlier.push(name.clone());
    }
    let outcome = keys.outcome.value;
    let ends_tries = matches!(outcome, Some(Unavailable | Delivered | Delete));
    if ends_tries && !keys.error.is_set() && !keys.when.is_set() {
        keys.outcome.reject("would apply to every error", "say which with `error` or `when`");
    }
    let of_retries = [&*keys.retry_backoff, &keys.max_try_count].map(|key| (key, ends_tries || outcome == Some(Hold)));
    for (key, _) in
        of_retries.into_iter().chain([(&*keys.changes, ends_tries)]).filter(|(key, idle)| *idle && key.is_set())
    {
        key.reject_key("does nothing with this `outcome`", "remove it, or write outcome = \"retry\"");
    }
    let effects = [&*keys.outcome, &keys.retry_backoff, &keys.max_try_count, &keys.assign, &keys.advice, &keys.changes];
    if !effects.iter().any(|key| key.is_set()) {
        keys.name.warn("is that of a rule that only counts", "give it an `outcome`, `assign`, `advice` or `changes`");
    }
    let changes = keys.changes.non_empty_list(|item| item.table(change));
    if changes.as_ref().is_some_and(|changes| changes.len() > MOST_CHANGES) {
        keys.changes.reject_key("has too many changes", format!("{MOST_CHANGES} is the most"));
    }
    Some(Rule {
        is_built_in: false,
        queues: keys.queues.non_empty_list(|item| item.reference("queues", queues).map(Into::into)),
        endpoints: keys.endpoints.non_empty_list(|item| item.reference("endpoints", endpoints).map(Into::into)),
        outcome,
        retry_backoff: keys.retry_backoff.value,
        max_try_count: keys.max_try_count.value.map(|count| Some(count).filter(|count| *count > 0)),
        assign: keys.assign.value,
        advice: keys.advice.value,
        changes: changes.unwrap_or_default(),
        address: keys.address.address()?,
        error: keys.error.unless_wrong()?,
        when: keys.when.unless_wrong()?,
        name: keys.name.value?,
    })
}

fn built_in(endpoints: &Named<Endpoint>) -> impl Iterator<Item = Rule> {
    let is_maximo = |name: &&str| endpoints.get(name).is_some_and(|it| matches!(it.target, Target::Maximo(_)));
    let of_maximo: Vec<EndpointName> = endpoints.names().into_iter().filter(is_maximo).map(Into::into).collect();
    MAXIMO_RULES.iter().map(move |known| {
        let is_outage = known.outcome == RuleOutcome::Unavailable;
        Rule {
            name: known.name.into(),
            is_built_in: true,
            error: Some(ErrorPattern { must_lead: is_outage, ..ErrorPattern::new(known.code) }),
            endpoints: is_outage.then(|| of_maximo.clone()),
            outcome: Some(known.outcome),
            max_try_count: known.least_tries.map(Some),
            advice: Some(known.advice.into()),
            ..Rule::default()
        }
    })
}

/// The site's own in their order, and then the built-in ones.
pub fn read_all(list: &Value, queues: &[&str], endpoints: &Named<Endpoint>) -> Option<Vec<Arc<Rule>>> {
    if list.is_set() && !list.is_list() {
        list.reject_key("must be a list of tables", "head each rule with [[rules]], and give it a `name`");
        return None;
    }
    if let Some(earlier) = list.replaces() {
        list.warn(format_args!("replaces all the rules at {earlier}"), "to add rules, name this file in `include`");
    }
    let (mut names, endpoint_names) = (Vec::new(), endpoints.names());
    let read = |item: &Value| item.table(|table| rule(table, &mut names, queues, &endpoint_names));
    let own = if list.is_set() { list.list(read)? } else { Vec::new() };
    if own.len() > MOST_RULES {
        list.reject_key("has too many rules", format!("{MOST_RULES} is the most"));
    }
    Some(own.into_iter().chain(built_in(endpoints)).map(Arc::new).collect())
}
