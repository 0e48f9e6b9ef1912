//! Makes a cause of an error's passages: the group's id, its name, and the values in the variable parts.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use indexmap::IndexSet;

use super::{
    masking::{Variable, variables},
    passage::{Passage, Role, SEPARATOR},
    payload::PayloadValues,
    tokens::words,
    vocabulary::{GRAMMAR, TIME_OR_ADDRESS, has_digit, is_among},
};
use crate::model::{ErrorCause, ErrorValue, Field, VARIABLE_MARKS, fnv1a, is_unsafe, names_in_path};

/// In characters. A longer passage, or a longer name, loses its middle.
const PASSAGE_SHOWN: usize = 300;
const NAME_LIMIT: usize = 700;
const MOST_VALUES: usize = 8;
/// How many fields are named for a value that several have.
const MOST_FIELDS: usize = 3;
/// In bytes, for a value that is not from a field. A field's is kept whole, since a correction compares it.
const VALUE_LIMIT: usize = 100;
/// A reply that repeats this many fields with their values repeats the payload, whose fields vary.
const ECHOED_FIELDS: usize = 3;
const ELLIPSIS: char = '…';

struct Masked<'a> {
    text: &'a str,
    variables: Vec<Variable<'a>>,
}

impl<'a> Masked<'a> {
    fn new(text: &'a str, role: Role, payload: &'a PayloadValues<'a>) -> Self {
        Self { text, variables: variables(text, role, payload) }
    }

    /// Each fixed stretch, and the variable after it.
    fn stretches(&self) -> impl Iterator<Item = (&'a str, Option<&Variable<'a>>)> {
        let starts = [0].into_iter().chain(self.variables.iter().map(|variable| variable.range.end));
        let ends = self.variables.iter().map(Some).chain([None]);
        starts
            .zip(ends)
            .map(|(start, next)| (&self.text[start..next.map_or(self.text.len(), |it| it.range.start)], next))
    }

    fn is_all_variable(&self) -> bool {
        !self.variables.is_empty() && self.stretches().all(|(fixed, _)| words(fixed).is_empty())
    }

    /// The fixed words of each clause. How many values there are, and so whether a noun is plural, does not count.
    fn clauses(&self) -> BTreeSet<String> {
        let (mut clauses, mut clause) = (BTreeSet::new(), String::new());
        for ((fixed, next), index) in self.stretches().zip(0..) {
            if index > 0 && next.is_some() && only_joins(fixed) && !fixed.contains(';') {
                continue;
            }
            let mut end = 0;
            for (word, place) in words(fixed).into_iter().map(Some).chain([None]).zip(0..) {
                let gap = &fixed[end..word.as_ref().map_or(fixed.len(), |word| word.start)];
                clause.extend(gap.matches(['<', '>']));
                if gap.contains(';') || gap.contains(". ") {
                    clauses.insert(std::mem::take(&mut clause));
                }
                let Some(word) = word else { break };
                end = word.end;
                let word = fixed[word].to_lowercase();
                clause += if index > 0 && place == 0 { word.trim_end_matches('s') } else { &word };
                clause.push(' ');
            }
        }
        clauses.insert(clause);
        clauses.remove("");
        clauses
    }

    fn shown(&self, mentions: &Mentions) -> String {
        let ([open, close], mut shown, mut previous) = (VARIABLE_MARKS, String::new(), None);
        for (fixed, next) in self.stretches() {
            let field = next.map(|variable| mentions.fields_of(self.text, variable).first().copied());
            let name = field.map(|field| field.and_then(|field| names_in_path(&field.general_path).next_back()));
            if name.is_some()
                && name == previous
                && only_joins(fixed)
                && !fixed.contains(['(', ')'])
                && (name != Some(None) || words(fixed).is_empty())
            {
                continue;
            }
            shown += &fixed.replace(|c| VARIABLE_MARKS.contains(&c) || is_unsafe(c), "…");
            if let Some(name) = name {
                let name = name.map_or(ELLIPSIS.into(), |name| name.chars().take(40).collect::<String>());
                shown += &format!("{open}{}{close}", name.replace(VARIABLE_MARKS, ""));
            }
            previous = name;
        }
        shown
    }
}

/// Whether this is only what stands between the items of a list.
fn only_joins(fixed: &str) -> bool {
    !fixed.contains(['<', '>']) && words(fixed).into_iter().all(|word| is_among("and or", &fixed[word]))
}

/// The fixed words of a whole error, in lower case.
struct Mentions(HashSet<String>);

impl Mentions {
    /// 3 if the error has the field's name, 2 if it has the start of it, as "site" is of `siteid`, and 1 if the end.
    fn weigh(&self, field: &Field) -> u8 {
        let name = names_in_path(&field.general_path).next_back().unwrap_or_default().to_lowercase();
        let cuts = || name.char_indices().map(|(at, _)| name.split_at(at));
        let has = |part: &str| part.len() >= 3 && self.0.contains(part) && !is_among(GRAMMAR, part);
        match () {
            () if self.0.contains(&name) => 3,
            () if cuts().any(|(start, _)| has(start)) => 2,
            () => cuts().any(|(_, end)| has(end)).into(),
        }
    }

    /// The fields that the error most likely means by a value, and only the first of a list's items.
    fn fields_of<'a>(&self, text: &str, variable: &Variable<'a>) -> Vec<&'a Field> {
        let mut paths = HashSet::new();
        let fields = variable.fields.iter().filter(|field| paths.insert(&field.general_path));
        let weighed: Vec<_> = fields.map(|field| (self.weigh(field), *field)).collect();
        let best = weighed.iter().map(|(weight, _)| *weight).max().unwrap_or(0);
        // A small number is as likely a position or a limit.
        let value = &text[variable.range.clone()];
        let is_doubtful = best == 0 && !variable.is_quoted && value.len() < 4 && !value.contains(char::is_alphabetic);
        let likeliest = weighed.into_iter().filter(|(weight, _)| *weight == best && !is_doubtful);
        likeliest.map(|(_, field)| field).take(MOST_FIELDS).collect()
    }
}

struct Part<'a> {
    passage: &'a Passage,
    label: Masked<'a>,
    text: Masked<'a>,
}

impl Part<'_> {
    fn is_echo(&self) -> bool {
        let key = self.passage.label.rsplit('.').next().unwrap_or_default();
        let is_own =
            |field: &&Field| names_in_path(&field.path).next_back().is_some_and(|it| it.eq_ignore_ascii_case(key));
        matches!(&self.text.variables[..], [only] if only.range.len() == self.text.text.len() && only.fields.iter().any(is_own))
    }

    /// Whether a reply has it depends on the value, which may be null or empty.
    fn is_refused_value(&self) -> bool {
        self.passage.role == Role::Value || self.passage.label == "value" && self.text.is_all_variable()
    }

    fn signature(&self) -> String {
        let join = |clauses: BTreeSet<String>| Vec::from_iter(clauses).join(";");
        format!("{}:{}", join(self.label.clauses()), join(self.text.clauses()))
    }

    /// False for what only repeats the status, or is there for programs.
    fn matters(&self, status: &str) -> bool {
        let Passage { text, role, label, .. } = self.passage;
        let is_for_programs = *role == Role::Code
            && (text == "about:blank" || text.contains("/rfc") || label == "codes" && !has_digit(text));
        let is_bare_variable = self.text.is_all_variable()
            && *role != Role::Value
            && self.text.variables.iter().all(|it| it.fields.is_empty());
        !is_for_programs && !is_bare_variable && status.strip_prefix("HTTP ") != Some(text)
    }
}

pub fn of<'a>(passages: &'a [Passage], payload: &'a PayloadValues<'a>) -> ErrorCause {
    let part = |passage: &'a Passage| {
        let Passage { label, text, role, .. } = passage;
        Part { passage, label: Masked::new(label, Role::Name, payload), text: Masked::new(text, *role, payload) }
    };
    let mut parts: Vec<_> = passages.iter().map(part).collect();
    let mut echoes = BTreeMap::<_, usize>::new();
    parts.iter().filter(|part| part.is_echo()).for_each(|part| *echoes.entry(part.passage.object).or_default() += 1);
    if echoes.values().any(|count| *count >= ECHOED_FIELDS) {
        parts.retain(|part| {
            let is_field = !matches!(part.passage.role, Role::Message | Role::Code)
                && payload.has_name(part.passage.label.rsplit('.').next().unwrap_or_default());
            !part.is_echo() && !is_field
        });
    }

    let fixed = parts.iter().flat_map(|part| part.text.stretches().map(|(fixed, _)| fixed).chain([part.label.text]));
    let mentions = fixed.flat_map(|fixed| words(fixed).into_iter().map(|word| fixed[word].to_lowercase()));
    let mentions = Mentions(mentions.collect());
    ErrorCause { group: id(&parts), name: name(&parts, &mentions), values: values(&parts, &mentions) }
}

/// Neither the order of a reply's members and items counts, nor how often one is repeated.
fn id(parts: &[Part]) -> String {
    let mut objects = BTreeMap::<_, BTreeSet<_>>::new();
    for part in parts.iter().filter(|part| !part.is_refused_value()) {
        objects.entry(part.passage.object).or_default().insert(part.signature());
    }
    let objects: BTreeSet<_> = objects.into_values().map(|members| Vec::from_iter(members).join("|")).collect();
    format!("{:012x}", fnv1a(Vec::from_iter(objects).join("\n").as_bytes()) >> 16)
}

fn name(parts: &[Part], mentions: &Mentions) -> String {
    let status = parts.first().map_or("", |first| first.text.text);
    let shown = parts.iter().filter(|part| part.matters(status)).map(|part| {
        let (label, text) = (part.label.shown(mentions), part.text.shown(mentions));
        // A name's fixed words are in every error of its group.
        shortened(
            if label.is_empty() || part.is_refused_value() { text } else { format!("{label}: {text}") },
            PASSAGE_SHOWN,
        )
    });
    let name = Vec::from_iter(shown.collect::<IndexSet<_>>()).join(SEPARATOR);
    if name.is_empty() {
        format!("{}{ELLIPSIS}{}", VARIABLE_MARKS[0], VARIABLE_MARKS[1])
    } else {
        shortened(name, NAME_LIMIT)
    }
}

/// Keeps the start and the end, where errors most often differ, and never half of a variable's mark.
fn shortened(text: String, limit: usize) -> String {
    let places: Vec<_> = text.char_indices().map(|(at, _)| at).collect();
    if places.len() <= limit {
        return text;
    }
    let ([open, close], head, tail) =
        (VARIABLE_MARKS, &text[..places[limit / 2]], &text[places[places.len() - limit / 2]..]);
    let head = head.rfind(open).filter(|at| !head[*at..].contains(close)).map_or(head, |at| &head[..at]);
    let tail = tail.split_once(close).filter(|(before, _)| !before.contains(open)).map_or(tail, |(_, after)| after);
    format!("{head}{ELLIPSIS}{tail}")
}

/// The stretches of a cause's name that the [words](super::Words::text) of its errors have too, in their order.
pub fn fixed_parts(name: &str) -> Vec<&str> {
    let fixed = name.split(VARIABLE_MARKS).step_by(2).flat_map(|fixed| fixed.split([ELLIPSIS, '·']));
    // A sign or a mark beside a value may be the value's own.
    fixed.map(|fixed| fixed.trim_matches(|c: char| !c.is_alphanumeric())).filter(|fixed| !fixed.is_empty()).collect()
}

/// Those of the payload first, and among them those whose fields the error names.
fn values(parts: &[Part], mentions: &Mentions) -> Vec<ErrorValue> {
    let (mut values, mut seen) = (Vec::new(), HashSet::new());
    for Part { text: masked, .. } in parts {
        let mut lead = "";
        for (fixed, variable) in masked.stretches() {
            let Some(variable) = variable else { break };
            lead = if only_joins(fixed) { lead } else { fixed };
            let (fields, text) = (mentions.fields_of(masked.text, variable), &masked.text[variable.range.clone()]);
            for field in &fields {
                let Field { path, general_path, value, .. } = (*field).clone();
                values.push((1 + mentions.weigh(field), ErrorValue { part: general_path, value, path: Some(path) }));
            }
            let is_unique =
                !variable.is_quoted && (TIME_OR_ADDRESS.is_match(text) || text.len() > 20 && has_digit(text));
            if fields.is_empty() && !is_unique {
                let part = format!("{:04x}", fnv1a(lead.to_lowercase().as_bytes()) >> 48);
                let value = text[..text.floor_char_boundary(VALUE_LIMIT)].into();
                values.push((0, ErrorValue { part, value, path: None }));
            }
        }
    }
    values.retain(|(_, value)| seen.insert((value.part.clone(), value.value.clone())));
    values.sort_by_key(|(weight, _)| std::cmp::Reverse(*weight));
    values.into_iter().map(|(_, value)| value).take(MOST_VALUES).collect()
}
