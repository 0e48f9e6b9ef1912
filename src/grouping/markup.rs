//! Lists the texts of a page or an XML document, which may be cut or not well formed.

use std::sync::LazyLock;

use html5gum::{DefaultEmitter, Token, Tokenizer};
use regex::{Captures, Regex};

use super::passage::{Leaf, kept_keys};

/// The elements that a page, or a part of one, starts with.
const PAGE: &[&str] =
    &["html", "head", "body", "title", "meta", "h1", "h2", "h3", "p", "div", "pre", "center", "b", "br", "span"];
const INLINE: &[&str] = &["a", "b", "i", "u", "em", "strong", "span", "code", "font", "small", "tt", "kbd", "samp"];
/// What a page does not show, or shows on every page.
const UNREAD: &[&str] = &["script", "style", "noscript", "template", "svg", "nav", "footer", "address"];

static CDATA: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)<!\[CDATA\[(.*?)(?:\]\]>|$)").expect("the pattern is valid"));

fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn tokens(markup: &str, is_page: bool) -> impl Iterator<Item = Token> {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(is_page);
    Tokenizer::new_with_emitter(markup, emitter).flatten()
}

pub fn leaves(markup: &str) -> Vec<Leaf> {
    let first = tokens(markup, false).find_map(|token| match token {
        Token::StartTag(tag) => Some(text_of(&tag.name)),
        _ => None,
    });
    if first.is_some_and(|name| PAGE.contains(&&*name)) { of_page(markup) } else { of_document(markup) }
}

/// One for each block.
fn of_page(page: &str) -> Vec<Leaf> {
    let (mut blocks, mut unread) = (vec![String::new()], None);
    for token in tokens(page, true) {
        let (name, opens) = match token {
            Token::StartTag(tag) => (text_of(&tag.name), !tag.self_closing),
            Token::EndTag(tag) => (text_of(&tag.name), false),
            Token::String(text) if unread.is_none() => {
                blocks.last_mut().into_iter().for_each(|block| *block += &text_of(&text));
                continue;
            }
            _ => continue,
        };
        if !INLINE.contains(&&*name) {
            blocks.push(String::new());
        }
        match &unread {
            None if opens && UNREAD.contains(&&*name) => unread = Some(name),
            Some(open) if !opens && *open == name => unread = None,
            _ => {}
        }
    }
    blocks.into_iter().zip(0..).map(|(text, object)| Leaf { keys: Vec::new(), text, object }).collect()
}

/// One for each text and each attribute, under the local names of its elements.
fn of_document(document: &str) -> Vec<Leaf> {
    // HTML has no CDATA sections.
    let escaped = CDATA.replace_all(document, |found: &Captures| found[1].replace('&', "&amp;").replace('<', "&lt;"));
    let local = |name: &[u8]| text_of(name.rsplit(|byte| *byte == b':').next().unwrap_or(name));
    let (mut open, mut leaves) = (Vec::<(String, usize)>::new(), Vec::new());
    for (token, number) in tokens(&escaped, false).zip(0..) {
        match token {
            Token::StartTag(tag) => {
                open.push((local(&tag.name), number));
                let is_own = |name: &[u8]| name != b"xmlns" && !name.contains(&b':');
                for (name, value) in tag.attributes.iter().filter(|(name, _)| is_own(name)) {
                    let name = text_of(name);
                    let keys = kept_keys(open.iter().map(|(outer, _)| &**outer).chain([&*name]));
                    leaves.push(Leaf { keys, text: text_of(value), object: number });
                }
                open.truncate(open.len() - usize::from(tag.self_closing));
            }
            Token::EndTag(_) => drop(open.pop()),
            Token::String(text) => {
                // An element's text goes with its attributes if it has some, and otherwise with its siblings.
                let own = open.last().filter(|(_, own)| leaves.last().is_some_and(|last| last.object == *own));
                let object = own.or(open.iter().nth_back(1)).map_or(0, |(_, object)| *object);
                let keys = kept_keys(open.iter().map(|(name, _)| &**name));
                leaves.push(Leaf { keys, text: text_of(&text), object });
            }
            _ => {}
        }
    }
    leaves
}
