//! JSON text to a datum. What the schema cannot hold is refused, with its path. Only a float is rounded.

use std::{collections::HashMap, str::FromStr};

use apache_avro::Uuid;
use base64::{Engine as _, prelude::BASE64_STANDARD as BASE64};
use indexmap::IndexMap;
use num_bigint::Sign;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    branches::{Branches, Path},
    number::{self, DIGITS_LIMIT, Number},
    original::Original,
    schema::{Clock, Field, Meaning, Schema, Type},
};
use crate::model::{DEEPEST, storable_text, without_utf8_mark};

/// Unions within unions, and defaults within defaults, could take for ever. Effort is counted in bytes looked at.
const EFFORT: usize = 64 << 20;
const EFFORT_PER_BYTE: usize = 128;
const EFFORT_PER_VALUE: usize = 32;
/// How much of a name from the payload an error quotes.
const QUOTE_LIMIT: usize = 100;

/// Appends to `datum`, which may grow to `limit`.
pub fn from_json(
    schema: &Schema,
    json: &[u8],
    branches: &Branches,
    datum: Vec<u8>,
    limit: usize,
) -> Result<Vec<u8>, String> {
    from_edit(schema, json, branches, None, datum, limit)
}

/// A value that is as in `original` keeps its bytes, and another keeps its union's branch if it fits that.
pub fn from_edit(
    schema: &Schema,
    json: &[u8],
    branches: &Branches,
    original: Option<Original>,
    datum: Vec<u8>,
    limit: usize,
) -> Result<Vec<u8>, String> {
    let json = without_utf8_mark(json);
    let root: &RawValue = serde_json::from_slice(json).map_err(|error| format!("it is not JSON: {error}"))?;
    let effort = EFFORT + EFFORT_PER_BYTE * json.len();
    let mut encoder =
        Encoder { schema, branches, path: Path::root(!branches.is_empty()), datum, limit, effort, in_default: false };
    match encoder.value(schema.root, root.get(), original, 0) {
        Ok(()) => Ok(encoder.datum),
        Err(Misfit::At(path, cause)) => Err(format!("${} {cause}", path.into_iter().rev().collect::<String>())),
        Err(Misfit::Limit(cause)) => Err(cause),
    }
}

enum Misfit {
    /// The path runs from the inside out.
    At(Vec<String>, String),
    /// No other branch of a union is tried.
    Limit(String),
}

impl Misfit {
    fn here(cause: impl Into<String>) -> Self {
        Self::At(Vec::new(), cause.into())
    }

    fn within(mut self, step: impl FnOnce() -> String) -> Self {
        if let Self::At(path, _) = &mut self {
            path.push(step());
        }
        self
    }

    fn in_member(self, name: &str) -> Self {
        self.within(|| format!(".{}", storable_text(name.as_bytes(), QUOTE_LIMIT)))
    }
}

struct Encoder<'a> {
    schema: &'a Schema,
    branches: &'a Branches,
    path: Path,
    datum: Vec<u8>,
    limit: usize,
    effort: usize,
    /// A schema spells bytes as Latin-1 text, whatever they mean.
    in_default: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Duration {
    months: u32,
    days: u32,
    milliseconds: u32,
}

fn read<'a, T: Deserialize<'a>>(json: &'a str, what: &str) -> Result<T, Misfit> {
    serde_json::from_str(json).map_err(|_| Misfit::here(format!("must be {what}")))
}

fn string(json: &str) -> Option<String> {
    json.starts_with('"').then(|| serde_json::from_str(json).ok())?
}

fn put_long(datum: &mut Vec<u8>, long: i64) {
    let mut zigzag = ((long << 1) ^ (long >> 63)) as u64;
    while zigzag >= 0x80 {
        datum.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    datum.push(zigzag as u8);
}

fn put_bytes(datum: &mut Vec<u8>, bytes: &[u8]) {
    put_long(datum, bytes.len() as i64);
    datum.extend_from_slice(bytes);
}

impl Encoder<'_> {
    fn value(&mut self, kind: usize, json: &str, original: Option<Original>, depth: usize) -> Result<(), Misfit> {
        let spent = || Misfit::Limit("it takes too many steps to match with the schema's unions and defaults".into());
        self.effort = self.effort.checked_sub(EFFORT_PER_VALUE + json.len()).ok_or_else(spent)?;
        let original = original.filter(|original| original.kind() == kind);
        let unchanged = original.and_then(|original| original.unchanged(json));
        match &self.schema.types[kind] {
            _ if unchanged.is_some() => self.datum.extend_from_slice(unchanged.unwrap_or_default()),
            Type::Record(_) | Type::Array(_) | Type::Map(_) if depth >= DEEPEST && json.starts_with(['{', '[']) => {
                return Err(Misfit::Limit(format!("it nests more than {DEEPEST} deep")));
            }
            Type::Record(fields) => self.record(fields, json, original, depth + 1)?,
            Type::Array(kind) => {
                let items: Vec<&RawValue> = read(json, "an array")?;
                put_long(&mut self.datum, items.len() as i64);
                let mut originals = original.into_iter().flat_map(Original::children);
                for (index, item) in items.iter().enumerate() {
                    let outer = self.path.enter_item(index);
                    let written = self.value(*kind, item.get(), originals.next(), depth + 1);
                    self.path.leave(outer);
                    written.map_err(|misfit| misfit.within(|| format!("[{index}]")))?;
                }
                self.datum.extend((!items.is_empty()).then_some(0));
            }
            Type::Map(kind) => {
                let members: IndexMap<String, &RawValue> = read(json, "an object")?;
                put_long(&mut self.datum, members.len() as i64);
                let originals: HashMap<_, _> = original.into_iter().flat_map(Original::members).collect();
                for (name, value) in &members {
                    put_bytes(&mut self.datum, name.as_bytes());
                    let outer = self.path.enter_member(name);
                    let written = self.value(*kind, value.get(), originals.get(name).copied(), depth + 1);
                    self.path.leave(outer);
                    written.map_err(|misfit| misfit.in_member(name))?;
                }
                self.datum.extend((!members.is_empty()).then_some(0));
            }
            Type::Union(branches) => self.union(branches, json, original.and_then(|it| it.children().next()), depth)?,
            scalar => self.scalar(scalar, json)?,
        }
        if self.datum.len() > self.limit { Err(self.too_large()) } else { Ok(()) }
    }

    fn too_large(&self) -> Misfit {
        Misfit::Limit(format!("as Avro it is over the max_message_size of {}", self.limit))
    }

    fn record(&mut self, fields: &[Field], json: &str, original: Option<Original>, depth: usize) -> Result<(), Misfit> {
        let mut members: IndexMap<String, &RawValue> = read(json, "an object")?;
        let mut originals = original.into_iter().flat_map(Original::children);
        for Field { name, kind, default } in fields {
            let (outer, original) = (self.path.enter_member(name), originals.next());
            let written = match (members.swap_remove(name), default) {
                (Some(value), _) => self.value(*kind, value.get(), original, depth),
                (None, Some(default)) => {
                    let outer = std::mem::replace(&mut self.in_default, true);
                    let written = self.value(*kind, default, None, depth);
                    self.in_default = outer;
                    written.map_err(|misfit| missing(misfit, "is missing, and its default does not fit its type"))
                }
                (None, None) => self.value(*kind, "null", None, depth).map_err(|misfit| missing(misfit, "is missing")),
            };
            self.path.leave(outer);
            written.map_err(|misfit| misfit.in_member(name))?;
        }
        members.first().map_or(Ok(()), |(name, _)| Err(Misfit::here("is not a field of the schema").in_member(name)))
    }

    /// The branch that is asked for, or else the original one or the first that fits, rounding as little as can be. If
    /// none does, the one that got furthest says why.
    fn union(
        &mut self,
        branches: &[usize],
        json: &str,
        original: Option<Original>,
        depth: usize,
    ) -> Result<(), Misfit> {
        let (start, mut misfits) = (self.datum.len(), Vec::new());
        let mut candidates: Vec<_> = branches.iter().enumerate().collect();
        if let Some(wanted) =
            self.branches.at(&self.path).filter(|_| json.starts_with('{') && self.schema.is_ambiguous(branches))
        {
            candidates.retain(|(_, branch)| self.schema.branch_names.get(branch).is_some_and(|name| name == wanted));
            if candidates.is_empty() {
                let wanted = storable_text(wanted.as_bytes(), QUOTE_LIMIT);
                return Err(Misfit::here(format!("is said to be a {wanted}, which its union lacks")));
            }
        }
        candidates.sort_by_key(|(_, branch)| original.is_none_or(|original| original.kind() != **branch));
        candidates.sort_by_cached_key(|(_, branch)| match self.schema.types[**branch] {
            Type::Double if !number::is_exactly::<f64>(json) => 1,
            Type::Float if !number::is_exactly::<f32>(json) => 2,
            _ => 0,
        });
        for (index, branch) in candidates {
            let is_null = matches!(self.schema.types[*branch], Type::Null);
            if is_null != (json == "null") {
                self.effort = self.effort.saturating_sub(1);
                continue;
            }
            put_long(&mut self.datum, index as i64);
            match self.value(*branch, json, original, depth) {
                Err(Misfit::At(path, cause)) => misfits.push((path, cause)),
                settled => return settled,
            }
            self.datum.truncate(start);
        }
        let only_one = misfits.len() == 1;
        match misfits.into_iter().rev().max_by_key(|(path, _)| path.len()) {
            Some((path, cause)) if only_one || !path.is_empty() => Err(Misfit::At(path, cause)),
            _ => Err(Misfit::here("fits no branch of its union")),
        }
    }

    fn scalar(&mut self, kind: &Type, json: &str) -> Result<(), Misfit> {
        match kind {
            Type::Boolean => self.datum.push(read::<bool>(json, "true or false")?.into()),
            Type::Int(clock) => put_long(&mut self.datum, count::<i32>(json, *clock)?),
            Type::Long(clock) => put_long(&mut self.datum, count::<i64>(json, *clock)?),
            Type::Float => self.datum.extend(float::<f32>(json, "float")?.to_le_bytes()),
            Type::Double => self.datum.extend(float::<f64>(json, "double")?.to_le_bytes()),
            Type::String => put_bytes(&mut self.datum, read::<String>(json, "a string")?.as_bytes()),
            Type::Enum(symbols) => {
                let index = string(json).and_then(|symbol| symbols.get_index_of(&symbol));
                put_long(&mut self.datum, index.ok_or_else(|| Misfit::here("must be a symbol of its enum"))? as i64);
            }
            Type::Bytes(Some(size), _) if *size > self.limit => return Err(self.too_large()),
            Type::Bytes(size, meaning) => {
                let bytes = if self.in_default { latin_1(json) } else { binary(json, *size, *meaning) }?;
                self.effort = self.effort.saturating_sub(bytes.len());
                match size {
                    None if self.schema.is_bare_bytes() => self.datum.extend(bytes),
                    None => put_bytes(&mut self.datum, &bytes),
                    Some(size) if bytes.len() == *size => self.datum.extend(bytes),
                    Some(size) => return Err(Misfit::here(format!("must take up {size} bytes"))),
                }
            }
            _ => read(json, "null")?,
        }
        Ok(())
    }
}

fn missing(misfit: Misfit, cause: &str) -> Misfit {
    if let Misfit::At(..) = misfit { Misfit::here(cause) } else { misfit }
}

fn count<T: TryFrom<i64>>(json: &str, clock: Option<Clock>) -> Result<i64, Misfit> {
    let count = number::whole(json).or_else(|| clock?.count(&string(json)?));
    count.filter(|count| T::try_from(*count).is_ok()).ok_or_else(|| match clock {
        Some(clock) => Misfit::here(format!("must be like \"{}\", and no finer", clock.example())),
        None => Misfit::here(format!("must be a whole number of up to {} bits", 8 * size_of::<T>())),
    })
}

/// The nearest one.
fn float<F: FromStr + Copy + Into<f64>>(json: &str, name: &str) -> Result<F, Misfit> {
    let float = match json {
        r#""NaN""# | r#""Infinity""# | r#""-Infinity""# => json.trim_matches('"').parse().ok(),
        _ => json.parse::<F>().ok().filter(|float| (*float).into().is_finite()),
    };
    float.ok_or_else(|| Misfit::here(format!("must be a number within the range of a {name}")))
}

fn latin_1(json: &str) -> Result<Vec<u8>, Misfit> {
    let bytes = string(json).and_then(|text| text.chars().map(|c| u8::try_from(c).ok()).collect());
    bytes.ok_or_else(|| Misfit::here("must be Latin-1 text"))
}

fn binary(json: &str, size: Option<usize>, meaning: Meaning) -> Result<Vec<u8>, Misfit> {
    let number = || Number::parse(json.trim_matches('"'));
    match meaning {
        Meaning::Plain => {
            string(json).and_then(|text| BASE64.decode(text).ok()).ok_or_else(|| Misfit::here("must be base64 text"))
        }
        Meaning::Uuid => {
            let uuid = string(json).and_then(|text| Uuid::parse_str(&text).ok());
            Ok(uuid.ok_or_else(|| Misfit::here("must be a UUID"))?.into_bytes().into())
        }
        Meaning::Duration => {
            let Duration { months, days, milliseconds } = read(json, "an object of months, days and milliseconds")?;
            Ok([months, days, milliseconds].map(u32::to_le_bytes).concat())
        }
        Meaning::Decimal { precision, scale } => {
            let unscaled = number().and_then(|number| number.unscaled(scale, precision)).ok_or_else(|| {
                Misfit::here(format!("must be a decimal of up to {precision} digits, {scale} of them after the point"))
            })?;
            let (bytes, fill) = (unscaled.to_signed_bytes_be(), if unscaled.sign() == Sign::Minus { 0xff } else { 0 });
            Ok([vec![fill; size.unwrap_or(0).saturating_sub(bytes.len())], bytes].concat())
        }
        Meaning::BigDecimal => {
            let (unscaled, scale) = number()
                .and_then(|number| Some((number.unscaled(number.scale, DIGITS_LIMIT)?, number.scale)))
                .ok_or_else(|| Misfit::here(format!("must be a decimal of up to {DIGITS_LIMIT} digits")))?;
            let mut bytes = Vec::new();
            put_bytes(&mut bytes, &unscaled.to_signed_bytes_be());
            put_long(&mut bytes, scale);
            Ok(bytes)
        }
    }
}
