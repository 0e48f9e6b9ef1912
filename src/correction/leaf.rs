//! A single value of a document, with the stretches of the text that spell it.

use std::ops::Range;

use super::{charset::Charset, spelling::Landing};
use crate::{
    expr::Number,
    model::{Literal, ValueKind},
};

pub struct Leaf {
    pub kind: ValueKind,
    /// As [`Literal::text`] gives it.
    pub value: String,
    /// At least one. Comments and CDATA sections part an XML element's text into several.
    pub runs: Vec<Run>,
    /// The XML element whose content it is.
    pub element: Option<usize>,
}

#[derive(Clone)]
pub struct Run {
    pub range: Range<usize>,
    pub landing: Landing,
}

/// What takes the place of a range of the document's text.
pub struct Splice {
    pub range: Range<usize>,
    pub text: String,
}

impl Leaf {
    pub fn new(text: &str, kind: ValueKind, runs: Vec<Run>) -> Self {
        let mut value = String::new();
        runs.iter().for_each(|run| run.landing.read(&text[run.range.clone()], &mut value));
        Self { kind, value, runs, element: None }
    }

    pub fn range(&self) -> Range<usize> {
        self.runs[0].range.start..self.runs[self.runs.len() - 1].range.end
    }

    /// Whether it meets a change's `was`. Text meets the value that it spells, since a command line has only text.
    pub fn was(&self, was: &Literal) -> bool {
        let same_number =
            || matches!((Number::parse(&self.value), Number::parse(was.text())), (Ok(a), Ok(b)) if a == b);
        match (self.kind, was) {
            (ValueKind::Text, Literal::Null) => false,
            _ if self.value == was.text() => true,
            (ValueKind::Number, _) => same_number(),
            (ValueKind::Null, _) => self.element.is_some() && was.text().is_empty(),
            // As expressions read an element.
            _ => self.element.is_some() && self.value.trim_ascii() == was.text(),
        }
    }

    /// A splice for each run that spells part of an `old`.
    pub fn replace(&self, text: &str, old: &str, with: &str, charset: Charset) -> Result<Vec<Splice>, String> {
        let mut starts = self.value.match_indices(old).map(|(start, _)| start).peekable();
        let (mut splices, mut in_value, mut match_end) = (Vec::new(), 0, 0);
        for Run { range, landing } in &self.runs {
            let (spelt, mut new, mut kept_from) = (&text[range.clone()], String::new(), 0);
            for (place, character) in landing.characters(spelt) {
                if starts.next_if_eq(&in_value).is_some() {
                    landing.keep(&spelt[kept_from..place.start], &mut new);
                    landing.write(with, charset, &mut new)?;
                    match_end = in_value + old.len();
                }
                if in_value < match_end {
                    kept_from = place.end;
                }
                in_value += character.len_utf8();
            }
            if kept_from > 0 {
                landing.keep(&spelt[kept_from..], &mut new);
                splices.push(Splice { range: range.clone(), text: new });
            }
        }
        Ok(splices)
    }
}

/// `None` if two of the splices overlap.
pub fn spliced(text: &str, mut splices: Vec<Splice>) -> Option<String> {
    splices.sort_by_key(|splice| (splice.range.start, splice.range.end));
    let (mut result, mut at) = (String::with_capacity(text.len()), 0);
    for splice in splices {
        result += text.get(at..splice.range.start)?;
        result += &splice.text;
        at = splice.range.end;
    }
    Some(result + &text[at..])
}
