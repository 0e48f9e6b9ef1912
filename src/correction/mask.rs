//! Hides chosen fields of a payload, and puts their values back into an edit that was made without seeing them.
//!
//! Each hidden field has a mark of its own, so a value follows its mark when an edit moves or removes a list's items.

use std::ops::Range;

use bytes::Bytes;

use super::{
    charset::Source,
    document::{Document, Format, Path},
    json,
    leaf::{Splice, spliced},
    masked_values::MaskedValues,
    spelling::Landing,
};
use crate::{
    config::Selector,
    expr::{Json, readable},
    model::{Header, MASKED, ValueKind},
};

const HIDDEN_WHOLE: &str = "[masked whole, since it cannot be read as the JSON or XML that its mask is for]";
/// How much of a payload that is hidden whole is looked for in its errors.
const WORDS_LIMIT: usize = 1 << 20;

#[derive(Debug)]
pub enum MaskedField {
    Header(String),
    Path(Path),
}

impl MaskedField {
    pub fn compile(selectors: &[Selector]) -> Result<Vec<Self>, String> {
        let compile = |selector: &Selector| match selector {
            Selector::Header(name) => Ok(Self::Header(name.clone())),
            Selector::Json(path) => Path::parse(Format::Json, path).map(Self::Path),
            Selector::Xml(path) => Path::parse(Format::Xml, path).map(Self::Path),
            Selector::First(_) => Err("a mask has no alternatives".into()),
        };
        selectors.iter().map(compile).collect()
    }
}

/// The fields that are hidden in one message.
#[derive(Default)]
pub struct Mask<'a>(pub Vec<&'a MaskedField>);

/// A stretch of a payload's text that is hidden.
struct Place {
    range: Range<usize>,
    /// `Bare` for any JSON value, with its quotes or brackets.
    landing: Landing,
}

impl Place {
    fn mark(&self, index: usize) -> String {
        let mark = if index == 0 { MASKED.into() } else { format!("{} {}]", mark_start(), index + 1) };
        if self.landing == Landing::Bare { format!("\"{mark}\"") } else { mark }
    }
}

fn mark_start() -> &'static str {
    MASKED.trim_end_matches(']')
}

/// A payload's text, with its hidden places in order.
struct Found<'a> {
    source: Source<'a>,
    places: Vec<Place>,
    values: Vec<String>,
}

impl Found<'_> {
    fn with(&self, text_of: impl Fn(usize, &Place) -> Option<String>) -> Option<String> {
        let splice =
            |(index, place): (usize, &Place)| Some(Splice { range: place.range.clone(), text: text_of(index, place)? });
        spliced(&self.source.text, self.places.iter().enumerate().filter_map(splice).collect())
    }

    fn text_at(&self, place: &Place) -> &str {
        &self.source.text[place.range.clone()]
    }
}

fn count_leaves(value: &Json) -> usize {
    match value.members() {
        Ok(members) if value.text().starts_with(['{', '[']) => members.values().map(count_leaves).sum(),
        _ => 1,
    }
}

/// `None` if a path cannot be followed, or could miss a value.
fn places_in(document: &Document, paths: &[&Path]) -> Option<Vec<Place>> {
    let mut places = Vec::new();
    // A path finds only the last of two members with one name.
    if matches!(document, Document::Json(text, root) if json::leaves(text).count() != count_leaves(root)) {
        return None;
    }
    let of_attribute = |leaf: super::leaf::Leaf| Place { range: leaf.range(), landing: leaf.runs[0].landing };
    for path in paths {
        match (document, path) {
            (Document::Json(_, root), Path::Json(path)) => {
                places
                    .extend(path.all(root).ok()?.iter().map(|it| Place { range: it.range(), landing: Landing::Bare }));
            }
            (Document::Xml(_), Path::Xml(xml_path)) if xml_path.names_attribute() => {
                places.extend(document.matches(path).ok()?.into_iter().flatten().map(of_attribute));
            }
            (Document::Xml(xml), Path::Xml(path)) => {
                for element in path.elements(&xml.xml, 0).into_iter().map(|element| element.max(1)) {
                    // The attributes of a single value only say something about that value. In an edit, one with a mark
                    // is of an element whose children a mark stands for.
                    let is_single = xml.content(element).is_some_and(|leaf| !leaf.value.is_empty());
                    let attributes = xml.attributes(element).into_iter();
                    places.extend(
                        attributes.filter(|it| !is_single || it.value.starts_with(mark_start())).map(of_attribute),
                    );
                    places.push(Place { range: xml.inside(element), landing: Landing::XmlText });
                }
            }
            _ => {}
        }
    }
    places.retain(|place| !place.range.is_empty());
    places.sort_by_key(|place| (place.range.start, std::cmp::Reverse(place.range.end)));
    places.dedup_by(|inner, outer| inner.range.start < outer.range.end);
    Some(places)
}

impl Mask<'_> {
    fn paths(&self) -> Vec<&Path> {
        self.0.iter().filter_map(|field| if let MaskedField::Path(path) = field { Some(path) } else { None }).collect()
    }

    /// Whether it hides anything of payloads.
    pub fn has_paths(&self) -> bool {
        !self.paths().is_empty()
    }

    pub fn hides_header(&self, header: &[u8]) -> bool {
        self.0.iter().any(|it| matches!(it, MaskedField::Header(name) if header.eq_ignore_ascii_case(name.as_bytes())))
    }

    /// `None` if the payload must be hidden whole.
    fn find<'a>(&self, payload: &'a [u8], content_type: Option<&str>) -> Option<Found<'a>> {
        let (source, paths) = (Source::read(payload, content_type).ok()?, self.paths());
        let format = Format::of(&source.text).filter(|format| paths.iter().any(|path| path.format() == *format))?;
        let document = Document::parse(format, &source.text).ok()?;
        let places = places_in(&document, &paths)?;
        let is_hidden = |at: usize| {
            places.get(places.partition_point(|place| place.range.end <= at)).is_some_and(|it| it.range.contains(&at))
        };
        let hidden = document.leaves().filter(|leaf| leaf.kind != ValueKind::Null && is_hidden(leaf.range().start));
        let values = hidden.map(|leaf| leaf.value).collect();
        Some(Found { source, places, values })
    }

    pub fn is_hidden_whole(&self, payload: &[u8], content_type: Option<&str>) -> bool {
        self.has_paths() && !payload.is_empty() && self.find(payload, content_type).is_none()
    }

    /// The payload as it is shown, in its own encoding.
    pub fn hide(&self, payload: Bytes, content_type: Option<&str>) -> Bytes {
        if !self.has_paths() || payload.is_empty() {
            return payload;
        }
        let shown = self
            .find(&payload, content_type)
            .and_then(|found| Some(found.source.encode(&found.with(|index, place| Some(place.mark(index)))?)));
        shown.map_or(HIDDEN_WHOLE.into(), Bytes::from)
    }

    /// For a value that could not be taken out of its envelope.
    pub fn hide_whole(&self, value: Bytes) -> Bytes {
        if self.0.is_empty() { value } else { HIDDEN_WHOLE.into() }
    }

    /// Of a payload that is hidden whole, every word counts as one.
    pub fn values(&self, payload: &[u8], content_type: Option<&str>, headers: &[Header]) -> MaskedValues {
        let mut values = MaskedValues::default();
        let of_headers = headers.iter().filter(|header| self.hides_header(&header.name));
        of_headers.filter_map(|header| header.value.as_ref()).for_each(|value| values.add(&readable(value, None)));
        match self.has_paths().then(|| self.find(payload, content_type)) {
            None => {}
            Some(Some(found)) => found.values.iter().for_each(|value| values.add(value)),
            Some(None) => {
                let text = readable(&payload[..payload.len().min(WORDS_LIMIT)], content_type).replace('\0', "");
                let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 1);
                words.for_each(|word| values.add(word));
                text.split(['"', '<', '>', ',', ';', '\n']).filter(|part| part.len() > 1).for_each(|it| values.add(it));
            }
        }
        values
    }

    /// Gives each mark in `edit` the value that it stands for in `original`. With `keeps_all`, each must still be there.
    pub fn restore(
        &self,
        original: &[u8],
        edit: Bytes,
        content_type: Option<&str>,
        keeps_all: bool,
    ) -> Result<Bytes, String> {
        let Some(before) = self.has_paths().then(|| self.find(original, content_type)).flatten() else {
            return Ok(edit);
        };
        let marks = |text: &str| text.matches(mark_start()).count();
        if !keeps_all
            && marks(&Source::read(&edit, content_type).map_or_else(|_| readable(&edit, None), |it| it.text)) == 0
        {
            return Ok(edit);
        }
        let after =
            self.find(&edit, content_type).ok_or("it has masked fields, and can no longer be read as JSON or XML")?;
        let known = before.places.iter().enumerate().map(|(index, place)| (place.mark(index), place));
        let known = std::collections::HashMap::<_, _>::from_iter(known);
        let stands_for =
            |place: &Place| known.get(after.text_at(place).trim()).filter(|it| it.landing == place.landing);
        let restored =
            after.with(|_, place| stands_for(place).map(|was| before.text_at(was).into())).unwrap_or_default();
        let kept =
            std::collections::BTreeSet::from_iter(after.places.iter().filter_map(stands_for).map(|it| it.range.start));
        if keeps_all && kept.len() < before.places.len() {
            return Err("it would change a masked field, which takes unmasked = true".into());
        }
        let restored_bytes = after.source.encode(&restored);
        let is_still_hidden = self
            .find(&restored_bytes, content_type)
            .is_some_and(|found| found.source.text == restored && found.places.len() == after.places.len());
        if marks(&restored) > marks(&before.source.text) || !is_still_hidden {
            return Err(format!(
                "a mark such as {MASKED} has been changed, or moved to a field that is not masked, so the value behind it \
                 would be lost; leave each mark as it is, or replace it whole"
            ));
        }
        Ok(restored_bytes.into())
    }
}
