//! Everything that is wrong with a configuration, as plain text.

use std::{fmt, sync::Arc};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{
    context::Notes,
    document::{Document, Problem},
    files::Files,
    snippet::Line,
};

const MOST_SHOWN: usize = 100;

/// Displays as complete `error:` paragraphs, without colour. `Debug` shows the same, so no secret leaks through either.
#[derive(Clone, thiserror::Error)]
#[error("{text}")]
pub struct Problems {
    text: String,
    lines: Vec<String>,
    files: Arc<Files>,
}

impl fmt::Debug for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Problems {
    /// One for each problem, as `FILE:LINE: what is wrong; the remedy`.
    pub fn lines(&self) -> &[String] {
        &self.lines
    }

    /// What the load read. Until one of these files changes, another load would fail alike.
    pub fn files(&self) -> &Arc<Files> {
        &self.files
    }

    pub(super) fn of_files(mut titles: Vec<String>, files: Arc<Files>) -> Self {
        if titles.is_empty() {
            titles.push("no configuration file was given".into());
        }
        let lines: Vec<_> = titles.iter().map(|title| printable(title)).collect();
        let errors: String = lines.iter().map(|line| format!("error: {line}\n")).collect();
        Self { text: errors + "  = help: name the configuration file with --config or SIDING_CONFIG", lines, files }
    }

    pub(super) fn new(mut problems: Vec<Problem>, document: &Document, notes: &Notes, files: Arc<Files>) -> Self {
        problems.sort();
        problems.dedup();
        let shown = &problems[..problems.len().min(MOST_SHOWN)];
        let text: String = shown.iter().map(|problem| paragraph(problem, document, notes) + "\n\n").collect();
        let total = match problems.len() {
            1 => "The configuration has 1 error.".into(),
            count @ ..=MOST_SHOWN => format!("The configuration has {count} errors."),
            count => format!("The configuration has {count} errors; these are the first {MOST_SHOWN}."),
        };
        Self { text: text + &total, lines: shown.iter().map(|problem| line(problem, document, notes)).collect(), files }
    }
}

/// Such a problem is put down to the first file, since later ones only override.
fn has_no_line(problem: &Problem, document: &Document) -> bool {
    problem.place == document.root.place && document.syntax_errors.is_empty()
}

fn paragraph(problem: &Problem, document: &Document, notes: &Notes) -> String {
    let safe = |text: &str| printable(&notes.secrets.redact(text.into()));
    let Problem { place, title, hint } = problem;
    let file = &document.files[place.file];
    let group = Group::with_title(Level::ERROR.primary_title(safe(title)));
    let group = if has_no_line(problem, document) {
        group.element(Origin::path(printable(&document.files[0].name)))
    } else {
        let line = Line::at(*place, document, &notes.shown);
        let expanded = notes.shown.get(place).and_then(Option::as_deref);
        let label = expanded.map(|text| format!("expands to {:?}", notes.secrets.redact(text.into())));
        let snippet = Snippet::source(line.text).line_start(line.number).path(printable(&file.name));
        group.element(snippet.annotation(AnnotationKind::Primary.span(line.mark).label(label)))
    };
    Renderer::plain().render(&[group.element(Level::HELP.message(safe(hint)))])
}

pub(super) fn line(problem: &Problem, document: &Document, notes: &Notes) -> String {
    let Problem { place, title, hint } = problem;
    let place = if has_no_line(problem, document) { document.files[0].name.clone() } else { document.locate(*place) };
    printable(&format!("{place}: {}", notes.secrets.redact(format!("{title}; {hint}"))))
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
