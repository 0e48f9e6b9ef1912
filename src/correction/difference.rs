//! Turns an operator's edit into changes that fit other messages. They are tried, and must give that edit again.

use std::{collections::HashMap, ops::ControlFlow};

use indexmap::IndexMap;

use super::{
    apply::{Correction, MOST_CHANGES},
    charset::Source,
    document::Document,
    fields::walk,
};
use crate::model::{Change, Literal, ValueKind};

/// A payload with more values than this is not compared.
const MOST_VALUES: usize = 100_000;
/// Of the text to replace, and of its replacement.
const TEXT_LIMIT: usize = 200;
/// How often the text to replace is widened, so that it matches nowhere else.
const WIDENINGS: usize = 5;

/// `None` if nothing changed, or if changes cannot say it, as when a field was added or got another type.
pub fn between(before: &[u8], after: &[u8], content_type: Option<&str>) -> Option<Vec<Change>> {
    let (old, new) = (Source::read(before, content_type).ok()?.text, Source::read(after, content_type).ok()?.text);
    let edited = Document::detect(&new);
    let gives_the_edit = |changes: &Vec<Change>| {
        let Ok(Some(made)) = Correction::new(changes).and_then(|it| it.apply(before, content_type)) else {
            return false;
        };
        Source::read(&made, content_type).is_ok_and(|made| {
            made.text == new
                || Document::detect(&made.text).zip(edited.as_ref()).is_some_and(|(made, it)| made.same(it))
        })
    };
    match Document::detect(&old) {
        Some(original) => [true, false]
            .into_iter()
            .find_map(|generalises| assignments(&original, edited.as_ref()?, generalises).filter(gives_the_edit)),
        None => replacements(&old, &new).map(|change| vec![change]).find(gives_the_edit),
    }
}

/// Other messages have the mistake in other items of a list. So a change that `generalises` is for every item, unless
/// the edit treated items with the same value differently.
fn assignments(before: &Document, after: &Document, generalises: bool) -> Option<Vec<Change>> {
    let mut edited = HashMap::new();
    walk(after, &mut |paths, leaf| {
        edited.insert(paths.exact.clone(), Literal::of_kind(leaf.kind, &leaf.value));
        if edited.len() > MOST_VALUES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let (mut alike, mut is_comparable) = (IndexMap::<_, Vec<_>>::new(), edited.len() <= MOST_VALUES);
    walk(before, &mut |paths, leaf| {
        let Some(new) = edited.remove(&paths.exact) else {
            is_comparable = false;
            return ControlFlow::Break(());
        };
        let old = Literal::of_kind(leaf.kind, &leaf.value);
        alike.entry((paths.general.clone(), old)).or_default().push((paths.exact.clone(), new));
        ControlFlow::Continue(())
    });
    let mut changes = Vec::new();
    for ((general, old), mut values) in alike {
        if generalises && values.iter().all(|(_, new)| *new == values[0].1) {
            values = vec![(general, values.swap_remove(0).1)];
        }
        for (path, new) in values.into_iter().filter(|(_, new)| *new != old) {
            // Text is as good as a number where one is already, and keeps its digits on its way through a browser.
            let portable = |value: &Literal| match (old.kind(), value) {
                (ValueKind::Number, Literal::Number(digits)) => Literal::Text(digits.clone()),
                _ => value.clone(),
            };
            changes.push(Change::set(&path, portable(&new), Some(portable(&old))));
        }
    }
    (is_comparable && changes.len() <= MOST_CHANGES).then_some(changes)
}

/// The words that differ, with more and more of what surrounds them.
fn replacements<'a>(old: &'a str, new: &'a str) -> impl Iterator<Item = Change> + 'a {
    let shared = |pairs: &mut dyn Iterator<Item = (char, char)>| -> usize {
        pairs.take_while(|(left, right)| left == right).map(|(character, _)| character.len_utf8()).sum()
    };
    let start = shared(&mut old.chars().zip(new.chars()));
    let end = shared(&mut old[start..].chars().rev().zip(new[start..].chars().rev()));
    let whole_words = |(head, tail): (&'a str, &'a str)| {
        (head.trim_end_matches(char::is_alphanumeric), tail.trim_start_matches(char::is_alphanumeric))
    };
    let wider = move |(head, tail): &(&'a str, &'a str)| {
        let (mut head, mut tail) = (head.chars(), tail.chars());
        head.next_back().or(tail.clone().next()).map(|_| {
            tail.next();
            whole_words((head.as_str(), tail.as_str()))
        })
    };
    let outsides = std::iter::successors(Some(whole_words((&old[..start], &old[old.len() - end..]))), wider);
    let insides = outsides.map(move |(head, tail)| [old, new].map(|text| &text[head.len()..text.len() - tail.len()]));
    let insides = insides.take(1 + WIDENINGS).take_while(|texts| texts.iter().all(|text| text.len() <= TEXT_LIMIT));
    insides.map(|[old, with]| Change::Replace { old: old.into(), with: with.into() })
}
