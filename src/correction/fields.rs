//! Lists a payload's values, each with a path that a change accepts and its place in the text.

use std::{collections::HashMap, ops::ControlFlow};

use super::{
    charset::Source,
    document::Document,
    json,
    leaf::Leaf,
    xml::{XmlDocument, is_nil_attribute},
};
use crate::{
    expr::{Json, MOST_SEGMENTS, Members, XmlPath},
    model::Field,
};

pub const MOST_FIELDS: usize = 2000;
/// A field with a longer value is not listed.
const VALUE_LIMIT: usize = 1024;
/// Nor is one with a longer path.
const PATH_LIMIT: usize = 1024;

/// The first fields of a JSON or XML payload, in its order. Any other payload has none.
pub fn fields(payload: &[u8], content_type: Option<&str>) -> Vec<Field> {
    let Ok(source) = Source::read(payload, content_type) else { return Vec::new() };
    let (text, mut found) = (&*source.text, Vec::new());
    let Some(document) = Document::detect(text) else { return Vec::new() };
    walk(&document, &mut |paths, leaf| {
        if leaf.value.len() <= VALUE_LIMIT {
            found.push((paths.clone(), leaf));
        }
        if found.len() < MOST_FIELDS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    found.sort_by_key(|(_, leaf)| leaf.range().start);
    let (mut at, mut line, mut column, mut start) = (0, 1, 1, 0);
    let field = |(Paths { exact, general }, leaf): (Paths, Leaf)| {
        let range = leaf.range();
        for character in text[at..range.start].chars() {
            (line, column) = if character == '\n' { (line + 1, 1) } else { (line, column + 1) };
            start += character.len_utf16();
        }
        at = range.start;
        let end = start + text[range].encode_utf16().count();
        Field { path: exact, general_path: general, value: leaf.value, kind: leaf.kind, line, column, start, end }
    };
    found.into_iter().map(field).collect()
}

/// [`Field::path`] and [`Field::general_path`].
#[derive(Clone, Default)]
pub struct Paths {
    pub exact: String,
    pub general: String,
}

type Visit<'v> = &'v mut dyn FnMut(&Paths, Leaf) -> ControlFlow<()>;

/// Visits each value that a path can name.
pub fn walk(document: &Document, visit: Visit) {
    let mut walk = Walk { paths: Paths::default(), visit };
    let _ = match document {
        Document::Json(text, root) => walk.within("$", "$", |walk| walk.json(text, root, 0)),
        Document::Xml(document) => walk.children(document, 0),
    };
}

struct Walk<'v> {
    paths: Paths,
    visit: Visit<'v>,
}

impl Walk<'_> {
    fn within(&mut self, exact: &str, general: &str, go: impl FnOnce(&mut Self) -> ControlFlow<()>) -> ControlFlow<()> {
        let outer = (self.paths.exact.len(), self.paths.general.len());
        if outer.0 + exact.len() <= PATH_LIMIT {
            self.paths.exact += exact;
            self.paths.general += general;
            go(self)?;
            self.paths.exact.truncate(outer.0);
            self.paths.general.truncate(outer.1);
        }
        ControlFlow::Continue(())
    }

    fn leaf(&mut self, leaf: Option<Leaf>) -> ControlFlow<()> {
        leaf.map_or(ControlFlow::Continue(()), |leaf| (self.visit)(&self.paths, leaf))
    }

    fn json(&mut self, text: &str, value: &Json, depth: usize) -> ControlFlow<()> {
        match value.members() {
            Ok(Members::Object(members)) if depth < MOST_SEGMENTS => members.iter().try_for_each(|(name, member)| {
                let step = json::step(name);
                self.within(&step, &step, |walk| walk.json(text, member, depth + 1))
            }),
            Ok(Members::Array(items)) if depth < MOST_SEGMENTS => {
                items.iter().enumerate().try_for_each(|(index, item)| {
                    self.within(&format!("[{index}]"), "[*]", |walk| walk.json(text, item, depth + 1))
                })
            }
            _ => self.leaf(json::leaf(text, value.range())),
        }
    }

    fn children(&mut self, document: &XmlDocument, parent: usize) -> ControlFlow<()> {
        let name = |element: usize| &*document.xml.elements[element].name.local;
        // How many there are of each name, and how many have been seen.
        let mut counts = HashMap::<&str, (usize, usize)>::new();
        document.xml.children(parent).for_each(|child| counts.entry(name(child)).or_default().0 += 1);
        document.xml.children(parent).enumerate().try_for_each(|(index, child)| {
            let (count, position) = counts.entry(name(child)).or_default();
            *position += 1;
            let general = match XmlPath::can_spell(name(child)) {
                true => format!("/{}", name(child)),
                false => format!("/*[{}]", index + 1),
            };
            let is_exact = *count == 1 || general.ends_with(']');
            let exact = if is_exact { general.clone() } else { format!("{general}[{position}]") };
            self.within(&exact, &general, |walk| walk.element(document, child))
        })
    }

    fn element(&mut self, document: &XmlDocument, element: usize) -> ControlFlow<()> {
        let all = &document.xml.elements[element].attributes;
        for (leaf, (name, _)) in document.attributes(element).into_iter().zip(all) {
            let is_shared = all.iter().filter(|(other, _)| other.local == name.local).count() > 1;
            let namespace = if is_shared { format!("{{{}}}", name.namespace) } else { String::new() };
            if XmlPath::can_spell(&name.local) && !is_nil_attribute(name) && namespace.matches('}').count() < 2 {
                let step = format!("/@{namespace}{}", name.local);
                self.within(&step, &step, |walk| walk.leaf(Some(leaf)))?;
            }
        }
        self.leaf(document.content(element))?;
        self.children(document, element)
    }
}
