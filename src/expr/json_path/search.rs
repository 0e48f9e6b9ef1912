//! Follows a JSON path through a document, no further than its caller wants matches and with a limit on its work.

use std::{
    cell::{Cell, RefCell},
    cmp::Ordering,
    ops::ControlFlow,
};

use regex::Regex;

use super::query::{Condition, Pattern, Query, Segment, Selector, Term, regex};
use crate::expr::{
    json::{Json, Members},
    number::Number,
};

/// Looking at a value, or at 64 bytes of it, is a step.
const MOST_STEPS: usize = 20_000_000;
const STEPS_TO_COMPILE: usize = 20_000;

type Flow = Result<ControlFlow<()>, String>;
type Visit<'v, 'a> = &'v mut dyn FnMut(&'a Json) -> ControlFlow<()>;

pub struct Search<'a> {
    root: &'a Json,
    steps: Cell<usize>,
    /// The last pattern that came from the payload, with whether it must match the whole text.
    compiled: RefCell<Option<(String, bool, Option<Regex>)>>,
}

fn each<T>(items: impl IntoIterator<Item = T>, mut act: impl FnMut(T) -> Flow) -> Flow {
    let mut flows = items.into_iter().map(&mut act);
    flows.find(|flow| *flow != Ok(ControlFlow::Continue(()))).unwrap_or(Ok(ControlFlow::Continue(())))
}

impl<'a> Search<'a> {
    pub fn new(root: &'a Json) -> Self {
        Self { root, steps: Cell::new(0), compiled: RefCell::default() }
    }

    fn spend(&self, steps: usize) -> Result<(), String> {
        self.steps.set(self.steps.get() + steps);
        match self.steps.get() > MOST_STEPS {
            true => Err(format!("a JSON path takes more than {MOST_STEPS} steps; simplify it")),
            false => Ok(()),
        }
    }

    pub fn first(&self, segments: &[Segment], from: &'a Json) -> Result<Option<&'a Json>, String> {
        let mut first = None;
        let _ = self.walk(segments, from, &mut |value| {
            first = Some(value);
            ControlFlow::Break(())
        })?;
        Ok(first)
    }

    pub fn walk(&self, segments: &[Segment], value: &'a Json, visit: Visit<'_, 'a>) -> Flow {
        self.spend(1)?;
        let Some((segment, rest)) = segments.split_first() else { return Ok(visit(value)) };
        let members = value.members()?;
        let flow = each(&segment.selectors, |selector| {
            self.spend(1)?;
            let mut follow = |child| self.walk(rest, child, visit);
            match (selector, members) {
                (Selector::Name(name), _) => each(members.named(name), follow),
                (Selector::Any, _) => each(members.values(), follow),
                (Selector::Filter(condition), _) => each(members.values(), |child| {
                    if self.holds(condition, child)? { follow(child) } else { Ok(ControlFlow::Continue(())) }
                }),
                (Selector::Index(index), Members::Array(items)) => {
                    let index = if *index < 0 { index + items.len() as i64 } else { *index };
                    each(usize::try_from(index).ok().and_then(|index| items.get(index)), follow)
                }
                (&Selector::Slice { start, end, step }, Members::Array(items)) => {
                    each(slice(start, end, step, items.len() as i64), |index| follow(&items[index as usize]))
                }
                _ => Ok(ControlFlow::Continue(())),
            }
        })?;
        if flow.is_break() || !segment.descends {
            return Ok(flow);
        }
        each(members.values(), |child| self.walk(segments, child, visit))
    }

    fn start(&self, query: &Query, current: &'a Json) -> &'a Json {
        if query.is_from_root { self.root } else { current }
    }

    fn holds(&self, condition: &Condition, current: &'a Json) -> Result<bool, String> {
        self.spend(1)?;
        let first_that_is = |conditions: &[Condition], wanted: bool| {
            let mut results = conditions.iter().map(|condition| self.holds(condition, current));
            results.find(|result| *result != Ok(!wanted)).unwrap_or(Ok(!wanted))
        };
        let value = |term| self.value(term, current);
        let equal = |left: &Option<Json>, right: &Option<Json>| match (left, right) {
            (Some(left), Some(right)) => self.equal(left, right),
            _ => Ok(left.is_none() && right.is_none()),
        };
        match condition {
            Condition::Any(conditions) => first_that_is(conditions, true),
            Condition::All(conditions) => first_that_is(conditions, false),
            Condition::Not(condition) => self.holds(condition, current).map(|holds| !holds),
            Condition::Exists(query) => Ok(self.first(&query.segments, self.start(query, current))?.is_some()),
            Condition::Equal(left, right) => equal(&value(left)?, &value(right)?),
            Condition::Less { left, right, or_equal } => match (value(left)?, value(right)?) {
                (Some(left), Some(right)) if self.order(&left, &right)? == Some(Ordering::Less) => Ok(true),
                (left, right) => Ok(*or_equal && equal(&left, &right)?),
            },
            Condition::Matches { text, pattern } => {
                let Some(text) = self.string(value(text)?.as_ref())? else { return Ok(false) };
                let regex = match pattern {
                    Pattern::Literal(regex) => return Ok(regex.as_ref().is_some_and(|regex| regex.is_match(&text))),
                    Pattern::InPayload { term, is_whole } => {
                        self.string(value(term)?.as_ref())?.map(|it| self.compile(it, *is_whole)).transpose()?
                    }
                };
                Ok(regex.flatten().is_some_and(|regex| regex.is_match(&text)))
            }
        }
    }

    fn compile(&self, pattern: String, is_whole: bool) -> Result<Option<Regex>, String> {
        let mut compiled = self.compiled.borrow_mut();
        if compiled.as_ref().is_none_or(|(last, was_whole, _)| *last != pattern || *was_whole != is_whole) {
            self.spend(STEPS_TO_COMPILE + pattern.len())?;
            let regex = regex(&pattern, is_whole)?;
            *compiled = Some((pattern, is_whole, regex));
        }
        Ok(compiled.as_ref().and_then(|(.., regex)| regex.clone()))
    }

    fn string(&self, value: Option<&Json>) -> Result<Option<String>, String> {
        let Some(value) = value.filter(|value| value.text().starts_with('"')) else { return Ok(None) };
        self.spend(value.text().len() / 64)?;
        value.unquoted().map(Some)
    }

    fn value(&self, term: &Term, current: &'a Json) -> Result<Option<Json>, String> {
        let number = |count: usize| Json::parse(&count.to_string()).map(Some);
        let count_and_last = |query: &Query| {
            let (mut count, mut last) = (0, None);
            let flow = self.walk(&query.segments, self.start(query, current), &mut |value| {
                (count, last) = (count + 1, Some(value));
                ControlFlow::Continue(())
            });
            flow.map(|_| (count, last))
        };
        match term {
            Term::Literal(json) => Ok(Some(json.clone())),
            Term::Only(query) => count_and_last(query).map(|(count, last)| last.filter(|_| count == 1).cloned()),
            Term::Count(query) => number(count_and_last(query)?.0),
            Term::Length(term) => {
                let Some(value) = self.value(term, current)? else { return Ok(None) };
                match value.members()? {
                    Members::Object(members) => number(members.len()),
                    Members::Array(items) => number(items.len()),
                    Members::None => self.string(Some(&value))?.map_or(Ok(None), |text| number(text.chars().count())),
                }
            }
        }
    }

    /// Only two numbers or two strings have one.
    fn order(&self, left: &Json, right: &Json) -> Result<Option<Ordering>, String> {
        let is_number = |json: &Json| json.text().starts_with(|c: char| c == '-' || c.is_ascii_digit());
        if is_number(left) && is_number(right) {
            self.spend(left.text().len() + right.text().len())?;
            return Ok(Some(Number::parse(left.text())?.cmp(&Number::parse(right.text())?)));
        }
        Ok(self.string(Some(left))?.zip(self.string(Some(right))?).map(|(left, right)| left.cmp(&right)))
    }

    fn equal(&self, left: &Json, right: &Json) -> Result<bool, String> {
        self.spend(1)?;
        let all = |pairs: &mut dyn Iterator<Item = (&Json, Option<&Json>)>| {
            let mut results = pairs.map(|(left, right)| right.map_or(Ok(false), |right| self.equal(left, right)));
            results.find(|result| *result != Ok(true)).unwrap_or(Ok(true))
        };
        Ok(match (left.members()?, right.members()?) {
            (Members::Array(left), Members::Array(right)) => {
                left.len() == right.len() && all(&mut left.iter().zip(right.iter().map(Some)))?
            }
            (Members::Object(left), Members::Object(right)) => {
                left.len() == right.len() && all(&mut left.iter().map(|(name, value)| (value, right.get(name))))?
            }
            _ => self.order(left, right)?.map_or(left.text() == right.text(), Ordering::is_eq),
        })
    }
}

fn slice(start: Option<i64>, end: Option<i64>, step: i64, length: i64) -> impl Iterator<Item = i64> {
    let (lowest, highest) = if step < 0 { (-1, length - 1) } else { (0, length) };
    let bound = |index: i64| (if index < 0 { index + length } else { index }).clamp(lowest, highest);
    let (from, to) = if step < 0 { (highest, lowest) } else { (lowest, highest) };
    let (from, to) = (start.map_or(from, bound), end.map_or(to, bound));
    std::iter::successors(Some(from), move |index| Some(index + step))
        .take_while(move |index| (to - index).signum() == step.signum() && step != 0)
}
