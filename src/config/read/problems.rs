//! Everything that is wrong with a configuration, as one text for a terminal.

use std::{collections::BTreeMap, fmt};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{
    document::{Document, Place},
    snippet::Line,
};
use crate::config::Secrets;

const MOST_SHOWN: usize = 100;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub place: Place,
    pub title: String,
    pub hint: String,
}

/// Displays as complete `error:` paragraphs. It holds only that text, so no secret can leak through `Debug` either.
#[derive(thiserror::Error)]
#[error("{0}")]
pub struct Problems(String);

impl fmt::Debug for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Problems {
    pub(super) fn of_files(mut titles: Vec<String>) -> Self {
        if titles.is_empty() {
            titles.push("no configuration file was given".into());
        }
        let errors: String = titles.iter().map(|title| format!("error: {}\n", printable(title))).collect();
        Self(errors + "  = help: name the configuration file with --config or SIDING_CONFIG")
    }

    pub(super) fn render(
        mut problems: Vec<Problem>,
        document: &Document,
        shown: &BTreeMap<Place, Option<String>>,
        secrets: &Secrets,
    ) -> Self {
        problems.sort();
        problems.dedup();
        let safe = |text: &str| printable(&secrets.redact(text.into()));
        let mut text = String::new();
        for Problem { place, title, hint } in problems.iter().take(MOST_SHOWN) {
            let file = &document.files[place.file];
            let group = Group::with_title(Level::ERROR.primary_title(safe(title)));
            let group = if *place == document.root.place && document.syntax_errors.is_empty() {
                group.element(Origin::path(printable(&file.name)))
            } else {
                let line = Line::at(*place, document, shown);
                let expanded = shown.get(place).and_then(Option::as_deref);
                let label = expanded.map(|text| format!("expands to {:?}", secrets.redact(text.into())));
                let snippet = Snippet::source(line.text).line_start(line.number).path(printable(&file.name));
                group.element(snippet.annotation(AnnotationKind::Primary.span(line.mark).label(label)))
            };
            text += &Renderer::plain().render(&[group.element(Level::HELP.message(safe(hint)))]);
            text += "\n\n";
        }
        Self(match problems.len() {
            1 => text + "The configuration has 1 error.",
            count @ ..=MOST_SHOWN => text + &format!("The configuration has {count} errors."),
            count => text + &format!("The configuration has {count} errors; these are the first {MOST_SHOWN}."),
        })
    }
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
