//! The part of XPath that names a value. A name matches in any namespace unless it is written `{namespace}name`.

use super::xml::{Name, Xml};

const SYNTAX: &str = "an XML path looks like //WORKORDER/WONUM, /Order/Line[2]/@item, //Line[@type='A'] or \
                      /{http://www.ibm.com/maximo}SyncMXASSET/@messageID";

#[derive(Debug)]
pub struct XmlPath {
    absolute: bool,
    steps: Vec<Step>,
    attribute: Option<Pattern>,
}

#[derive(Debug)]
struct Step {
    /// It follows `//`.
    anywhere: bool,
    name: Pattern,
    filters: Vec<Filter>,
}

#[derive(Debug)]
enum Filter {
    Position(usize),
    Attribute(Pattern, Option<String>),
    Child(Pattern, Option<String>),
}

/// `None` matches anything.
#[derive(Debug, Default)]
struct Pattern {
    namespace: Option<String>,
    local: Option<String>,
}

impl XmlPath {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        Self::read(text.strip_suffix("/text()").unwrap_or(text)).ok_or_else(|| SYNTAX.into())
    }

    pub fn of_elements(text: &str) -> Result<Self, String> {
        match Self::parse(text)? {
            path if path.names_attribute() => {
                Err("it ends at an attribute; name the elements, as in //WORKORDER".into())
            }
            path => Ok(path),
        }
    }

    fn read(text: &str) -> Option<Self> {
        let mut path = Self { absolute: text.starts_with('/'), steps: Vec::new(), attribute: None };
        let mut rest = text.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(text);
        if rest == "." {
            return Some(path);
        }
        loop {
            let anywhere = take(&mut rest, "//");
            if !anywhere && !take(&mut rest, "/") && !path.steps.is_empty() {
                return rest.is_empty().then_some(path);
            }
            if take(&mut rest, "@") {
                if anywhere {
                    path.steps.push(Step { anywhere, name: Pattern::default(), filters: Vec::new() });
                }
                path.attribute = Some(Pattern::read(&mut rest)?);
                return rest.is_empty().then_some(path);
            }
            let mut step = Step { anywhere, name: Pattern::read(&mut rest)?, filters: Vec::new() };
            while take(&mut rest, "[") {
                step.filters.push(Filter::read(&mut rest)?);
            }
            path.steps.push(step);
        }
    }

    pub fn names_attribute(&self) -> bool {
        self.attribute.is_some()
    }

    /// Whether the path ends at attributes of that name.
    pub fn ends_at(&self, attribute: &Name) -> bool {
        self.attribute.as_ref().is_some_and(|pattern| pattern.matches(attribute))
    }

    /// Whether a path can have that local name as a step.
    pub fn can_spell(mut name: &str) -> bool {
        Pattern::read(&mut name).is_some() && name.is_empty()
    }

    /// The text of the first match.
    pub fn first<'a>(&self, xml: &'a Xml, from: usize) -> Option<&'a str> {
        self.elements(xml, from).into_iter().find_map(|element| self.value(xml, element))
    }

    pub fn value<'a>(&self, xml: &'a Xml, element: usize) -> Option<&'a str> {
        match &self.attribute {
            Some(name) => name.attribute_of(xml, element),
            None => Some(xml.text(element)),
        }
    }

    /// The elements that its steps lead to. A path from the top is tried inside a SOAP body too.
    pub fn elements(&self, xml: &Xml, from: usize) -> Vec<usize> {
        let from = if self.absolute { 0 } else { from };
        let found = self.walk(xml, from);
        match xml.soap_body() {
            Some(body) if found.is_empty() && from == 0 => self.walk(xml, body),
            _ => found,
        }
    }

    fn walk(&self, xml: &Xml, from: usize) -> Vec<usize> {
        self.steps.iter().fold(vec![from], |parents, step| {
            let (mut found, mut searched) = (Vec::new(), 0);
            for parent in parents {
                if step.anywhere {
                    let end = xml.elements[parent].end;
                    let parents = (parent.max(searched)..end).filter(|it| xml.elements[*it].end > it + 1);
                    parents.for_each(|parent| found.extend(step.among_children(xml, parent)));
                    searched = searched.max(end);
                } else {
                    found.extend(step.among_children(xml, parent));
                }
            }
            found.sort_unstable();
            found
        })
    }
}

impl Step {
    fn among_children(&self, xml: &Xml, parent: usize) -> Vec<usize> {
        let mut found: Vec<usize> = self.name.children_of(xml, parent).collect();
        for filter in &self.filters {
            let mut position = 0;
            found.retain(|&element| {
                position += 1;
                let is = |text: &str, wanted: &Option<String>| wanted.as_ref().is_none_or(|wanted| wanted == text);
                match filter {
                    Filter::Position(wanted) => position == *wanted,
                    Filter::Attribute(name, wanted) => name.attribute_of(xml, element).is_some_and(|it| is(it, wanted)),
                    Filter::Child(name, wanted) => name.children_of(xml, element).any(|it| is(xml.text(it), wanted)),
                }
            });
        }
        found
    }
}

impl Filter {
    fn read(rest: &mut &str) -> Option<Self> {
        let (inside, after) = rest.split_once(']')?;
        if let Ok(position) = inside.trim().parse() {
            *rest = after;
            return (position > 0).then_some(Self::Position(position));
        }
        let kind = if take(rest, "@") { Self::Attribute } else { Self::Child };
        let name = Pattern::read(rest)?;
        let mut wanted = None;
        if take(rest, "=") {
            let quote = ["'", "\""].into_iter().find(|quote| take(rest, quote))?;
            let (text, after) = rest.split_once(quote)?;
            (wanted, *rest) = (Some(text.into()), after);
        }
        take(rest, "]").then(|| kind(name, wanted))
    }
}

impl Pattern {
    fn read(rest: &mut &str) -> Option<Self> {
        let mut namespace = None;
        if take(rest, "{") {
            let (uri, after) = rest.split_once('}')?;
            (namespace, *rest) = (Some(uri.into()), after);
        }
        if take(rest, "*") {
            return Some(Self { namespace, local: None });
        }
        let end = rest.find(|c: char| !c.is_alphanumeric() && !"_-.:".contains(c)).unwrap_or(rest.len());
        let (name, after) = rest.split_at(end);
        *rest = after;
        let local = name.split_once(':').map_or(name, |(_prefix, local)| local);
        local
            .starts_with(|c: char| c.is_alphabetic() || c == '_')
            .then(|| Self { namespace, local: Some(local.into()) })
    }

    fn matches(&self, name: &Name) -> bool {
        self.local.as_ref().is_none_or(|local| **local == *name.local)
            && self.namespace.as_ref().is_none_or(|namespace| **namespace == *name.namespace)
    }

    fn children_of(&self, xml: &Xml, parent: usize) -> impl Iterator<Item = usize> {
        xml.children(parent).filter(|child| self.matches(&xml.elements[*child].name))
    }

    fn attribute_of<'a>(&self, xml: &'a Xml, element: usize) -> Option<&'a str> {
        xml.elements[element].attributes.iter().find(|(name, _)| self.matches(name)).map(|(_, value)| value.as_str())
    }
}

fn take(rest: &mut &str, token: &str) -> bool {
    rest.trim_start().strip_prefix(token).map(|after| *rest = after).is_some()
}
