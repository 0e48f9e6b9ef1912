//! An XML document as a flat list of its elements, in document order. No entity is ever fetched or expanded.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    sync::Arc,
};

use roxmltree::{Document, Node, ParsingOptions};
use smol_str::SmolStr;

use super::DEEPEST;

pub const SCHEMA_INSTANCE: &str = "http://www.w3.org/2001/XMLSchema-instance";
const MOST_NODES: u32 = 2_000_000;
/// Room for these spares a small document the growing of its tables.
const USUAL_ELEMENTS: usize = 48;
const USUAL_TEXT: usize = 1024;
const MOST_ATTRIBUTES: usize = 1000;
/// Namespace declarations, times their different prefixes.
const MOST_SCOPE: usize = 25_000_000;

#[derive(Debug)]
pub struct Xml {
    /// The first stands for the document itself.
    pub elements: Vec<Element>,
    /// All text, so that an element's is one range of it.
    text: String,
}

#[derive(Debug)]
pub struct Element {
    pub name: Name,
    pub attributes: Vec<(Name, String)>,
    /// The index after its last descendant.
    pub end: usize,
    /// Where it is in the text that was parsed, with its tags.
    pub source: Range<usize>,
    text: Range<usize>,
}

#[derive(Debug)]
pub struct Name {
    /// Empty for none.
    pub namespace: Arc<str>,
    pub local: SmolStr,
}

/// A document repeats a few namespaces many times.
struct Names<'a> {
    namespaces: HashMap<&'a str, Arc<str>>,
    /// Nearly every element has that of the one before it.
    latest_namespace: Arc<str>,
}

impl<'a> Names<'a> {
    fn get(&mut self, namespace: Option<&'a str>, local: &'a str) -> Name {
        let namespace = namespace.unwrap_or_default();
        if *self.latest_namespace != *namespace {
            self.latest_namespace = self.namespaces.entry(namespace).or_insert_with(|| namespace.into()).clone();
        }
        Name { namespace: self.latest_namespace.clone(), local: local.into() }
    }
}

/// The parser compares each attribute with the others of its element, and copies every prefix in scope to each element
/// that declares one. Both grow with the square of the size.
fn check_cost(text: &str) -> Result<(), String> {
    // Each attribute has its quotes, and counting those settles it for most payloads.
    if memchr::memchr2_iter(b'"', b'\'', text.as_bytes()).nth(MOST_ATTRIBUTES).is_none() {
        return Ok(());
    }
    let (mut declarations, mut prefixes) = (0_usize, HashSet::new());
    // A tag holds no `<`, not even in a value.
    for mut tag in text.split('<').skip(1).filter(|tag| !tag.starts_with(['/', '!', '?'])) {
        let mut attributes = 0;
        while let Some(at) = tag.find(['"', '\'', '>']).filter(|at| !tag[*at..].starts_with('>')) {
            attributes += 1;
            if let Some((_, prefix)) = tag[..at].split_once("xmlns") {
                declarations += 1;
                prefixes.insert(prefix);
            }
            tag = tag[at + 1..].split_once(&tag[at..=at]).map_or("", |(_, rest)| rest);
        }
        if attributes > MOST_ATTRIBUTES {
            return Err(format!("an element has more than {MOST_ATTRIBUTES} attributes"));
        } else if declarations.saturating_mul(prefixes.len()) > MOST_SCOPE {
            return Err("it declares too many namespaces; declare each once, on the root".into());
        }
    }
    Ok(())
}

impl Xml {
    pub fn parse(text: &str) -> Result<Self, String> {
        check_cost(text)?;
        let allow_dtd = !text.contains("<!ENTITY");
        let options = ParsingOptions { allow_dtd, nodes_limit: MOST_NODES, entity_resolver: None };
        let document = Document::parse_with_options(text.trim_start(), options).map_err(|error| match error {
            roxmltree::Error::DtdDetected => "it declares entities, which are never expanded; remove them".into(),
            roxmltree::Error::NodesLimitReached => format!("it has more than {MOST_NODES} nodes"),
            error => error.to_string(),
        })?;
        let mut xml = Self { elements: Vec::with_capacity(USUAL_ELEMENTS), text: String::with_capacity(USUAL_TEXT) };
        let mut names = Names { namespaces: HashMap::new(), latest_namespace: Arc::default() };
        xml.add(document.root(), 0, text.len() - text.trim_start().len(), &mut names)?;
        Ok(xml)
    }

    /// `skipped` is the space before the document, which the parser did not see.
    fn add<'a>(
        &mut self,
        node: Node<'a, '_>,
        depth: usize,
        skipped: usize,
        names: &mut Names<'a>,
    ) -> Result<(), String> {
        if depth > DEEPEST {
            return Err(format!("it nests more than {DEEPEST} deep"));
        }
        let (index, start) = (self.elements.len(), self.text.len());
        let name = names.get(node.tag_name().namespace(), node.tag_name().name());
        let attributes = node.attributes().map(|it| (names.get(it.namespace(), it.name()), it.value().into()));
        let source = skipped + node.range().start..skipped + node.range().end;
        self.elements.push(Element { name, attributes: attributes.collect(), end: 0, source, text: 0..0 });
        for child in node.children() {
            if child.is_element() {
                self.add(child, depth + 1, skipped, names)?;
            } else if child.is_text() {
                self.text += child.text().unwrap_or_default();
            }
        }
        self.elements[index].end = self.elements.len();
        self.elements[index].text = start..self.text.len();
        Ok(())
    }

    /// With that of its descendants, and without the space that a pretty-printer puts around it.
    pub fn text(&self, element: usize) -> &str {
        self.text[self.elements[element].text.clone()].trim_ascii()
    }

    /// Whether the element is XML Schema's null.
    pub fn is_nil(&self, element: usize) -> bool {
        let is_nil = |(name, value): &(Name, String)| {
            &*name.local == "nil" && &*name.namespace == SCHEMA_INSTANCE && matches!(value.trim(), "true" | "1")
        };
        self.elements[element].attributes.iter().any(is_nil) && self.text(element).is_empty()
    }

    pub fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        let within = move |index: usize| (index < self.elements[parent].end).then_some(index);
        std::iter::successors(within(parent + 1), move |child| within(self.elements[*child].end))
    }

    pub fn soap_body(&self) -> Option<usize> {
        let child = |parent, name| self.children(parent).find(|child| &*self.elements[*child].name.local == name);
        child(child(0, "Envelope")?, "Body")
    }
}

#[cfg(test)]
mod tests {
    use super::Xml;

    #[test]
    fn what_would_cost_the_square_of_its_size_is_refused() {
        let attributes = |name: &str, count| (0..count).map(|n| format!(" {name}{n}='>\"'")).collect::<String>();
        assert!(Xml::parse(&format!("<a{}>{}</a>", attributes("a", 1000), "'x' ".repeat(2000))).is_ok());
        assert!(Xml::parse(&format!("<a{}/>", attributes("a", 1001))).unwrap_err().contains("1000 attributes"));

        let children = "<b xmlns:z='u'/>".repeat(30_000);
        assert!(Xml::parse(&format!("<a>{children}</a>")).is_ok());
        let crowded = format!("<a{}>{children}</a>", attributes("xmlns:a", 1000));
        assert!(Xml::parse(&crowded).unwrap_err().contains("too many namespaces"));
    }
}
