//! Takes the words out of an error, whether that is plain text, JSON, XML or a page, or one of those inside another.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    json, keys, markup,
    passage::{Leaf, Passage, Role},
};
use crate::model::WHOLE_REPLY_LIMIT;

/// A gateway may put a target's reply in a string of its own, and another gateway that.
const DEEPEST: usize = 3;

static DOCUMENT: LazyLock<Regex> = LazyLock::new(|| {
    let json = r#"(?:\[\s*)?\{\s*"[^"]*"\s*:|^\s*\[\s*""#;
    let markup = r"<!doctype|<\?xml|<html|<(?:[a-z0-9-]+:)?envelope|^\s*<[a-z][^>]*>(?s:.*)(?:</|/>)|^\s*<[a-z][^>]*/>";
    Regex::new(&format!("(?i){json}|{markup}")).expect("the pattern is valid")
});

/// The frames of Java, .NET, JavaScript and Python, whose lines and depth vary with the path that a call took.
static STACK_FRAME: LazyLock<Regex> = LazyLock::new(|| {
    let frames = [
        r"(?:^| )at (?:async |new )?[^ ()]+\.[^ ()]+ ?\([^()]*\)(?: ~?\[[^ \]]*\]| in [^ ]+:line [0-9]+)?",
        r"(?:^| )at (?:async |new )?(?:[^ ()]+ \([^ ()]+:[0-9]+:[0-9]+\)|[^ ()]*/[^ ()]+:[0-9]+:[0-9]+)",
        r"(?:^| )[^ ()]+\.[^ ()]+\((?:[^ ()]+\.(?:java|kt|scala|groovy):[0-9]+|Native Method|Unknown Source)\)",
        r" at (?:java|javax|jakarta|org|com|psdi)\.[^ ]*$",
        r" \.\.\. [0-9]+ (?:more|common frames omitted)",
        r#" File "[^"]+", line [0-9]+, in [^ ]+"#,
    ];
    Regex::new(&frames.join("|")).expect("the pattern is valid")
});

pub fn of(text: &str) -> Vec<Passage> {
    let text = text[..text.floor_char_boundary(WHOLE_REPLY_LIMIT)].trim_start_matches('\u{feff}');
    let mut found = Found::default();
    found.add(Leaf { keys: Vec::new(), text: text.into(), object: 0 }, 0);
    found.passages
}

#[derive(Default)]
struct Found {
    passages: Vec<Passage>,
    /// Above the numbers of all objects so far.
    objects: usize,
}

impl Found {
    fn add(&mut self, Leaf { keys, text, object }: Leaf, depth: usize) {
        let Some((label, role)) = keys::read(&keys, &text) else { return };
        let mut rest = &text[..];
        while let Some(start) = DOCUMENT.find(rest).filter(|_| depth < DEEPEST && role != Role::Value) {
            let (before, document) = rest.split_at(start.start());
            self.add_words(&label, role, before, object);
            let (leaves, after) = match document.trim_start() {
                markup if markup.starts_with('<') => (markup::leaves(markup), ""),
                json => json::leaves(json),
            };
            let first = self.objects + 1;
            self.objects = first + leaves.iter().map(|leaf| leaf.object).max().unwrap_or(0);
            for leaf in leaves {
                let keys = [&keys[..], &leaf.keys].concat();
                self.add(Leaf { keys, text: leaf.text, object: first + leaf.object }, depth + 1);
            }
            rest = after;
        }
        self.add_words(&label, role, rest, object);
    }

    fn add_words(&mut self, label: &str, role: Role, text: &str, object: usize) {
        let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut text = STACK_FRAME.replace_all(&line, "").trim().to_owned();
        // A sender is free to choose the prefix of a SOAP code's namespace.
        if let Some((_, code)) = text.split_once(':').filter(|(prefix, code)| {
            role == Role::Code && !text.contains([' ', '/']) && !code.contains(':') && is_namespace(prefix)
        }) {
            text = code.into();
        }
        if !text.is_empty() {
            self.passages.push(Passage { label: label.into(), text, role, object });
        }
    }
}

fn is_namespace(prefix: &str) -> bool {
    let prefix = prefix.trim_end_matches(|c: char| c.is_ascii_digit()).to_ascii_lowercase();
    prefix.starts_with("soap") || ["s", "a", "env", "ns"].contains(&&*prefix)
}
