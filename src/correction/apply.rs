//! Applies a list of changes to a payload. What was JSON or XML still is afterwards, or nothing is changed.

use std::{borrow::Cow, collections::BTreeMap};

use super::{
    charset::{Charset, Source},
    document::{Document, Format, Path},
    json,
    leaf::{Splice, spliced},
    spelling::Landing,
};
use crate::model::{Change, Literal, ValueKind};

pub const MOST_CHANGES: usize = 100;
/// Of a path or a value.
const TEXT_LIMIT: usize = 64 << 10;
/// Of all the new text that goes into one payload, before it is escaped.
const WRITING_LIMIT: usize = 16 << 20;

#[derive(Debug)]
pub struct Correction(Vec<Pass>);

/// Each pass works on what the one before it made.
#[derive(Debug)]
enum Pass {
    /// All are judged against the same payload, so two of them can swap values. On one value, the last counts.
    Set(Vec<Assignment>),
    Replace {
        old: String,
        with: String,
    },
}

#[derive(Debug)]
struct Assignment {
    name: String,
    path: Path,
    value: Literal,
    was: Option<Literal>,
}

/// The work on one payload.
struct Writer {
    charset: Charset,
    written: usize,
}

impl Correction {
    pub fn new(changes: &[Change]) -> Result<Self, String> {
        if !(1..=MOST_CHANGES).contains(&changes.len()) {
            return Err(format!("a correction has from 1 to {MOST_CHANGES} changes"));
        }
        let within_limit = |texts: [&str; 3]| match texts.iter().all(|text| text.len() <= TEXT_LIMIT) {
            true => Ok(()),
            false => Err(format!("a change's path and values may each have {TEXT_LIMIT} bytes")),
        };
        let mut passes = Vec::new();
        for change in changes {
            let (format, path, value, was) = match change {
                Change::Json { path, set, was } => (Format::Json, path, set, was),
                Change::Xml { path, set, was } => (Format::Xml, path, set, was),
                Change::Replace { old, .. } if old.is_empty() => return Err("the text to replace is empty".into()),
                Change::Replace { old, with } => {
                    within_limit([old, with, ""])?;
                    passes.push(Pass::Replace { old: old.clone(), with: with.clone() });
                    continue;
                }
            };
            within_limit([path, value.text(), was.as_ref().map_or("", Literal::text)])?;
            let assignment = Assignment {
                name: path.clone(),
                path: Path::parse(format, path)?,
                value: value.clone(),
                was: was.clone(),
            };
            match passes.last_mut() {
                Some(Pass::Set(assignments)) => assignments.push(assignment),
                _ => passes.push(Pass::Set(vec![assignment])),
            }
        }
        Ok(Self(passes))
    }

    /// The corrected payload, or `None` if nothing would change. `content_type` may name its encoding.
    pub fn apply(&self, payload: &[u8], content_type: Option<&str>) -> Result<Option<Vec<u8>>, String> {
        let source = Source::read(payload, content_type)?;
        let (mut text, mut writer) = (Cow::from(&*source.text), Writer { charset: source.charset, written: 0 });
        let format = Format::of(&text);
        // Replacements can mend a broken document, but then they must mend all of it.
        let mut damage = None;
        for pass in &self.0 {
            let splices = match (pass, format) {
                (Pass::Set(assignments), _) => writer.set(&text, self.format_for(format), assignments)?,
                (Pass::Replace { old, with }, None) => writer.replace_as_typed(&text, old, with, |_| true)?,
                (Pass::Replace { old, with }, Some(format)) => match Document::parse(format, &text) {
                    Ok(document) if format.has_markup(old) => {
                        damage.get_or_insert(Damage::ByReplacement);
                        writer.replace_with_markup(&text, &document, old, with)?
                    }
                    Ok(document) => writer.replace_in_values(&text, &document, old, with)?,
                    Err(_) => {
                        damage.get_or_insert(Damage::Earlier);
                        writer.replace_as_typed(&text, old, with, |_| true)?
                    }
                },
            };
            if !splices.is_empty() {
                text = spliced(&text, splices).ok_or("two of the changes concern the same text")?.into();
            }
        }
        if let Some((damage, format)) = damage.zip(format) {
            Document::parse(format, &text).map_err(|cause| match damage {
                Damage::Earlier => cause,
                Damage::ByReplacement => format!("after the replacement, {cause}"),
            })?;
        }
        (text != source.text).then(|| source.bytes_with(&text)).transpose()
    }

    /// Where there are paths for both JSON and XML, those for the payload's own format count.
    fn format_for(&self, payload: Option<Format>) -> Format {
        let assignments = self.0.iter().flat_map(|pass| if let Pass::Set(all) = pass { &all[..] } else { &[] });
        let mut formats = assignments.map(|assignment| assignment.path.format());
        formats.clone().find(|format| Some(*format) == payload).or(formats.next()).unwrap_or(Format::Json)
    }
}

/// Why a document may no longer parse.
enum Damage {
    Earlier,
    ByReplacement,
}

impl Writer {
    fn spend(&mut self, times: usize, text: &str) -> Result<(), String> {
        self.written = self.written.saturating_add(times.saturating_mul(text.len()));
        match self.written > WRITING_LIMIT {
            true => Err(format!("the correction would write more than {WRITING_LIMIT} bytes into one payload")),
            false => Ok(()),
        }
    }

    fn set(&mut self, text: &str, format: Format, assignments: &[Assignment]) -> Result<Vec<Splice>, String> {
        let (document, mut by_place) = (Document::parse(format, text)?, BTreeMap::new());
        for Assignment { name, path, value, was } in assignments {
            let refused = |cause: &str| format!("{name} cannot be set: {cause}");
            for leaf in document.matches(path)? {
                let Some(leaf) = leaf else {
                    if was.is_some() {
                        continue;
                    }
                    return Err(refused("it holds other values; name one of those"));
                };
                if was.as_ref().is_none_or(|was| leaf.was(was)) {
                    self.spend(1, value.text())?;
                    let splices = document.set(&leaf, value, self.charset).map_err(|cause| refused(&cause))?;
                    by_place.insert(leaf.range().start, splices);
                }
            }
        }
        Ok(by_place.into_values().flatten().collect())
    }

    /// Names, tags and comments stay as they are.
    fn replace_in_values(
        &mut self,
        text: &str,
        document: &Document,
        old: &str,
        with: &str,
    ) -> Result<Vec<Splice>, String> {
        let mut splices = Vec::new();
        for leaf in document.leaves() {
            let occurs = match leaf.kind {
                ValueKind::Text | ValueKind::Number => leaf.value.contains(old),
                ValueKind::Boolean => leaf.value == old,
                ValueKind::Null => false,
            };
            if occurs {
                self.spend(leaf.value.matches(old).count(), with)?;
                json::check_kind(leaf.kind, &leaf.value.replace(old, with))
                    .map_err(|cause| format!("the text cannot be replaced in {}: {cause}", leaf.value))?;
                splices.extend(leaf.replace(text, old, with, self.charset)?);
            }
        }
        Ok(splices)
    }

    /// Text with a whole tag or a member's name in it is meant as the document spells it, unless it is within a value.
    fn replace_with_markup(
        &mut self,
        text: &str,
        document: &Document,
        old: &str,
        with: &str,
    ) -> Result<Vec<Splice>, String> {
        let runs = document.leaves().flat_map(|leaf| leaf.runs);
        let ends: BTreeMap<_, _> = runs.map(|run| (run.range.start, run.range.end)).collect();
        let is_markup = |at: usize| ends.range(..=at).next_back().is_none_or(|(_, end)| *end < at + old.len());
        let mut splices = self.replace_as_typed(text, old, with, is_markup)?;
        splices.extend(self.replace_in_values(text, document, old, with)?);
        Ok(splices)
    }

    fn replace_as_typed(
        &mut self,
        text: &str,
        old: &str,
        with: &str,
        is_meant: impl Fn(usize) -> bool,
    ) -> Result<Vec<Splice>, String> {
        let places = text.match_indices(old).map(|(at, _)| at).filter(|at| is_meant(*at));
        let splice = |at| {
            let mut splice = Splice { range: at..at + old.len(), text: String::new() };
            self.spend(1, with)?;
            Landing::Bare.write(with, self.charset, &mut splice.text).map(|()| splice)
        };
        places.map(splice).collect()
    }
}
