//! Where each value of a datum is, so that an edit can keep the bytes of those that it leaves alone.
//!
//! JSON does not say all that a datum does: `5` may be a union's `int` or its `long`, and `"A"` a string or a symbol.

use std::ops::Range;

/// One value. Those within it follow it.
#[derive(Debug, Default)]
pub struct Span {
    /// Its type in the schema.
    pub kind: usize,
    pub json: Range<usize>,
    pub datum: Range<usize>,
    /// How many values are within it, at any depth.
    pub inner: usize,
}

/// A value as it was before the edit.
#[derive(Clone, Copy)]
pub struct Original<'a> {
    /// Its own first.
    spans: &'a [Span],
    json: &'a [u8],
    datum: &'a [u8],
}

impl<'a> Original<'a> {
    pub fn root(spans: &'a [Span], json: &'a [u8], datum: &'a [u8]) -> Option<Self> {
        (!spans.is_empty()).then_some(Self { spans, json, datum })
    }

    pub fn kind(self) -> usize {
        self.spans[0].kind
    }

    /// Its bytes, if `json` is still its JSON.
    pub fn unchanged(self, json: &str) -> Option<&'a [u8]> {
        (self.json[self.spans[0].json.clone()] == *json.as_bytes()).then(|| &self.datum[self.spans[0].datum.clone()])
    }

    /// A record's fields, an array's items, a map's values, or the value in a union.
    pub fn children(self) -> impl Iterator<Item = Self> {
        let mut rest = &self.spans[1..=self.spans[0].inner];
        std::iter::from_fn(move || Some(Self { spans: rest.split_off(..=rest.first()?.inner)?, ..self }))
    }

    /// A map's values with their names.
    pub fn members(self) -> impl Iterator<Item = (String, Self)> {
        let mut after_previous = self.spans[0].json.start;
        self.children().filter_map(move |child| {
            let value = &child.spans[0].json;
            // Between a bracket or a comma, and a colon.
            let name = &self.json[std::mem::replace(&mut after_previous, value.end) + 1..value.start - 1];
            Some((serde_json::from_slice(name).ok()?, child))
        })
    }
}
