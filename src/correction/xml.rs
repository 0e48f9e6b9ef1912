//! The values of an XML document: attributes, and the text of elements. Null is `xsi:nil`.
//!
//! Space around an element's text is layout, and no part of the value, if it has a line break.

use std::{cell::OnceCell, ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    charset::Charset,
    leaf::{Leaf, Run, Splice},
    spelling::{Landing, reference},
};
use crate::{
    expr::{Name, SCHEMA_INSTANCE, Xml},
    model::{Literal, ValueKind},
};

pub struct XmlDocument<'a> {
    pub text: &'a str,
    pub xml: Xml,
    /// Whether the root declares the prefix `xsi`. `None` if that prefix stands for another namespace anywhere.
    root_declares_xsi: OnceCell<Option<bool>>,
}

struct StartTag<'a> {
    name: &'a str,
    /// Without the declarations of namespaces, so in step with the parsed ones.
    attributes: Vec<Attribute>,
    declares_xsi: bool,
    /// Where another attribute would go.
    attributes_end: usize,
    end: usize,
    closes_itself: bool,
}

struct Attribute {
    /// With the space before it.
    whole: Range<usize>,
    value: Run,
}

pub fn is_nil_attribute(name: &Name) -> bool {
    &*name.local == "nil" && &*name.namespace == SCHEMA_INSTANCE
}

impl<'a> XmlDocument<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        Ok(Self { text, xml: Xml::parse(text)?, root_declares_xsi: OnceCell::new() })
    }

    /// The first byte at or after `from` that is one of `wanted`.
    fn find(&self, from: usize, wanted: &[u8]) -> usize {
        self.text.as_bytes()[from..]
            .iter()
            .position(|byte| wanted.contains(byte))
            .map_or(self.text.len(), |at| from + at)
    }

    fn start_tag(&self, element: usize) -> StartTag<'a> {
        let (text, start) = (self.text, self.xml.elements[element].source.start + 1);
        let mut at = self.find(start, b" \t\r\n/>");
        let (name, mut attributes, mut declares_xsi) = (&text[start..at], Vec::new(), false);
        loop {
            let open = self.find(at, b"\"'>");
            let quote = text.as_bytes()[open];
            if quote == b'>' {
                let closes_itself = text[..open].ends_with('/');
                return StartTag { name, attributes, declares_xsi, attributes_end: at, end: open + 1, closes_itself };
            }
            let (close, name) = (self.find(open + 1, &[quote]), text[at..self.find(at, b"=")].trim_ascii());
            declares_xsi |= name == "xmlns:xsi";
            if name != "xmlns" && !name.starts_with("xmlns:") {
                let value = Run { range: open + 1..close, landing: Landing::Attribute(quote.into()) };
                attributes.push(Attribute { whole: at..close + 1, value });
            }
            at = close + 1;
        }
    }

    pub fn attributes(&self, element: usize) -> Vec<Leaf> {
        let attributes = self.start_tag(element).attributes.into_iter();
        attributes.map(|attribute| Leaf::new(self.text, ValueKind::Text, vec![attribute.value])).collect()
    }

    /// All that is between its tags.
    pub fn inside(&self, element: usize) -> Range<usize> {
        let (tag, end) = (self.start_tag(element), self.xml.elements[element].source.end);
        tag.end..if tag.closes_itself { tag.end } else { self.text[..end].rfind('<').unwrap_or(end) }
    }

    /// The text from `start` to the next tag.
    fn text_from(&self, start: usize) -> Leaf {
        let (mut runs, mut at) = (Vec::new(), start);
        let after =
            |from: usize, end: &str| self.text[from..].find(end).map_or(self.text.len(), |at| from + at + end.len());
        loop {
            let markup = self.find(at, b"<");
            runs.extend((markup > at).then_some(Run { range: at..markup, landing: Landing::XmlText }));
            at = match &self.text[markup..] {
                rest if rest.starts_with("<!--") => after(markup + 4, "-->"),
                rest if rest.starts_with("<?") => after(markup + 2, "?>"),
                rest if rest.starts_with("<![CDATA[") => {
                    let end = after(markup + 9, "]]>");
                    runs.push(Run { range: markup + 9..end - 3, landing: Landing::CData });
                    end
                }
                _ => break,
            };
        }
        self.drop_layout(runs.iter_mut(), |range, text| range.start = range.end - text.trim_ascii_start().len());
        self.drop_layout(runs.iter_mut().rev(), |range, text| range.end = range.start + text.trim_ascii_end().len());
        runs.retain(|run| !run.range.is_empty() || run.landing == Landing::CData);
        if runs.is_empty() {
            runs.push(Run { range: start..start, landing: Landing::XmlText });
        }
        Leaf::new(self.text, ValueKind::Text, runs)
    }

    fn drop_layout<'r>(&self, runs: impl Iterator<Item = &'r mut Run>, trim: fn(&mut Range<usize>, &str)) {
        let breaks = |range: &Range<usize>| self.text[range.clone()].matches(['\n', '\r']).count();
        for run in runs.take_while(|run| run.landing == Landing::XmlText) {
            let mut trimmed = run.range.clone();
            trim(&mut trimmed, &self.text[run.range.clone()]);
            if breaks(&trimmed) < breaks(&run.range) {
                run.range = trimmed;
            }
            if !run.range.is_empty() {
                return;
            }
        }
    }

    /// `None` if it holds other elements.
    pub fn content(&self, element: usize) -> Option<Leaf> {
        if element == 0 || self.xml.children(element).next().is_some() {
            return None;
        }
        let tag = self.start_tag(element);
        let mut leaf = match tag.closes_itself {
            true => {
                let slash = Run { range: tag.end - 2..tag.end - 2, landing: Landing::XmlText };
                Leaf::new(self.text, ValueKind::Text, vec![slash])
            }
            false => self.text_from(tag.end),
        };
        if self.xml.is_nil(element) {
            (leaf.kind, leaf.value) = (ValueKind::Null, Literal::Null.text().into());
        }
        Some(Leaf { element: Some(element), ..leaf })
    }

    /// The text before, between and after the elements that it holds.
    fn texts(&self, element: usize) -> impl Iterator<Item = Leaf> {
        let tag = self.start_tag(element);
        let starts = (!tag.closes_itself && !self.xml.is_nil(element)).then_some(tag.end).into_iter();
        starts
            .chain(self.xml.children(element).map(|child| self.xml.elements[child].source.end))
            .map(|at| self.text_from(at))
    }

    /// Every attribute's value and all text.
    pub fn leaves(&self) -> impl Iterator<Item = Leaf> {
        (1..self.xml.elements.len()).flat_map(|element| {
            let attributes = self.attributes(element).into_iter().zip(&self.xml.elements[element].attributes);
            attributes.filter(|(_, (name, _))| !is_nil_attribute(name)).map(|(leaf, _)| leaf).chain(self.texts(element))
        })
    }

    pub fn set(&self, leaf: &Leaf, value: &Literal, charset: Charset) -> Result<Vec<Splice>, String> {
        let is_null = *value == Literal::Null;
        if (is_null, value.text()) == (leaf.kind == ValueKind::Null, &leaf.value) {
            return Ok(Vec::new());
        }
        let empty = |run: &Run| Splice { range: run.range.clone(), text: String::new() };
        let mut splices: Vec<Splice> = leaf.runs.iter().map(empty).collect();
        let target = leaf.runs.iter().position(|run| run.landing == Landing::CData).unwrap_or(0);
        if !is_null {
            splices[target].text = spell(value.text(), leaf.runs[target].landing, charset)?;
        }
        let Some(element) = leaf.element else {
            return if is_null { Err("an attribute cannot be null; set it to empty text".into()) } else { Ok(splices) };
        };
        let tag = self.start_tag(element);
        if tag.closes_itself && !splices[0].text.is_empty() {
            splices[0] = Splice { range: tag.end - 2..tag.end, text: format!(">{}</{}>", splices[0].text, tag.name) };
        }
        let nil = self.xml.elements[element].attributes.iter().position(|(name, _)| is_nil_attribute(name));
        splices.extend(match nil.map(|index| &tag.attributes[index]) {
            Some(nil) if is_null => Some(Splice { range: nil.value.range.clone(), text: "true".into() }),
            Some(nil) if matches!(self.text[nil.value.range.clone()].trim(), "false" | "0") => None,
            Some(nil) => Some(Splice { range: nil.whole.clone(), text: String::new() }),
            None if is_null => Some(self.nil_attribute(&tag)?),
            None => None,
        });
        Ok(splices)
    }

    fn nil_attribute(&self, tag: &StartTag) -> Result<Splice, String> {
        let root_declares = self.root_declares_xsi.get_or_init(|| {
            let mut uris =
                self.text.split("xmlns:xsi").skip(1).filter_map(|rest| rest.trim_ascii_start().strip_prefix('='));
            let is_usual = uris.all(|rest| rest.split(['"', '\'']).nth(1) == Some(SCHEMA_INSTANCE));
            is_usual.then(|| self.start_tag(1).declares_xsi)
        });
        let is_declared =
            root_declares.ok_or("null is xsi:nil, and xsi stands for another namespace here")? || tag.declares_xsi;
        let declaration = if is_declared { String::new() } else { format!(" xmlns:xsi=\"{SCHEMA_INSTANCE}\"") };
        Ok(Splice { range: tag.attributes_end..tag.attributes_end, text: declaration + " xsi:nil=\"true\"" })
    }

    /// Whether they differ only in layout, escapes, comments, prefixes and the order of attributes.
    pub fn same(&self, other: &Self) -> bool {
        let parts = |document: &Self, index: usize| {
            let (element, name) = (&document.xml.elements[index], |it: &Name| (it.namespace.clone(), it.local.clone()));
            let attributes = element.attributes.iter().filter(|(name, _)| !is_nil_attribute(name));
            let mut attributes: Vec<_> = attributes.map(|(it, value)| (name(it), value.clone())).collect();
            attributes.sort();
            let is_leaf = element.end == index + 1;
            let texts = document.texts(index).map(|leaf| leaf.value);
            let texts: Vec<_> =
                texts.filter(|text| !if is_leaf { text } else { text.trim_ascii() }.is_empty()).collect();
            (name(&element.name), element.end, attributes, document.xml.is_nil(index), texts)
        };
        let count = self.xml.elements.len();
        count == other.xml.elements.len() && (1..count).all(|index| parts(self, index) == parts(other, index))
    }
}

/// Space at either end of an element's text is written as references, which no reader takes for layout.
fn spell(value: &str, landing: Landing, charset: Charset) -> Result<String, String> {
    let is_space = |character: char| landing == Landing::XmlText && " \t\r\n".contains(character);
    let (before, rest) = value.split_at(value.len() - value.trim_start_matches(is_space).len());
    let (inside, after) = rest.split_at(rest.trim_end_matches(is_space).len());
    let mut spelt: String = before.chars().map(reference).collect();
    landing.write(inside, charset, &mut spelt)?;
    spelt.extend(after.chars().map(reference));
    Ok(spelt)
}

/// Whether the text holds a whole tag, or an attribute with its value.
pub fn has_markup(text: &str) -> bool {
    static MARKUP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"</?[^\s<>]+[^<>]*>|\w=("[^"]*"|'[^']*')"#).expect("the pattern is valid"));
    MARKUP.is_match(text)
}
