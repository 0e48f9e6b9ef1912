//! A datum to JSON text.
//!
//! No length or count in the datum is believed: nothing is allocated for one, and since each value writes at least a
//! byte, the limit on the text bounds the time too. The library's reader has neither that bound nor one on depth.

use apache_avro::Uuid;
use base64::{Engine as _, prelude::BASE64_STANDARD as BASE64};
use serde::Serialize;

use super::{
    branches::{Branches, Path},
    number,
    original::Span,
    schema::{Clock, Meaning, Schema, Type},
};
use crate::model::DEEPEST;

const CUT_SHORT: &str = "it ends too soon";

#[derive(Debug)]
pub struct Json {
    pub text: Vec<u8>,
    /// Where each string that stands for bytes has its opening quote.
    pub binary: Vec<usize>,
    pub branches: Branches,
}

pub fn to_json(schema: &Schema, datum: &[u8], limit: usize) -> Result<Json, String> {
    decode(schema, datum, limit, None)
}

/// The JSON's text, and where each value is in it and in the datum.
pub fn to_spans(schema: &Schema, datum: &[u8], limit: usize) -> Result<(Vec<u8>, Vec<Span>), String> {
    let mut spans = Vec::new();
    decode(schema, datum, limit, Some(&mut spans)).map(|json| (json.text, spans))
}

fn decode(schema: &Schema, datum: &[u8], limit: usize, spans: Option<&mut Vec<Span>>) -> Result<Json, String> {
    let ((json, binary, branches), path) = (Default::default(), Path::root(!schema.branch_names.is_empty()));
    let mut decoder =
        Decoder { schema, input: Input(datum), size: datum.len(), json, binary, branches, path, spans, limit };
    match schema.types[schema.root] {
        Type::Bytes(None, meaning) => decoder.input.take(datum.len()).and_then(|all| decoder.binary(all, meaning))?,
        _ => decoder.value(schema.root, 0)?,
    }
    if !decoder.input.0.is_empty() {
        return Err(format!("{} bytes are left over at its end", decoder.input.0.len()));
    }
    decoder.json.shrink_to_fit();
    Ok(Json { text: decoder.json, binary: decoder.binary, branches: decoder.branches })
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8], String> {
        self.0.split_off(..count).ok_or_else(|| CUT_SHORT.into())
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], String> {
        self.take(N)?.try_into().map_err(|_| CUT_SHORT.into())
    }

    fn long(&mut self) -> Result<i64, String> {
        let mut zigzag = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            if shift == 63 && byte > 1 {
                break;
            }
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err("a number has more than 64 bits".into())
    }

    fn size(&mut self) -> Result<usize, String> {
        self.long()?.try_into().map_err(|_| "a length or an index is negative".into())
    }

    fn bytes(&mut self) -> Result<&'a [u8], String> {
        let size = self.size()?;
        self.take(size)
    }
}

struct Decoder<'a> {
    schema: &'a Schema,
    input: Input<'a>,
    /// Of the whole datum.
    size: usize,
    json: Vec<u8>,
    binary: Vec<usize>,
    branches: Branches,
    path: Path,
    spans: Option<&'a mut Vec<Span>>,
    limit: usize,
}

impl Decoder<'_> {
    fn value(&mut self, kind: usize, depth: usize) -> Result<(), String> {
        let Some(spans) = &mut self.spans else { return self.convert(kind, depth) };
        let (index, json, datum) = (spans.len(), self.json.len(), self.size - self.input.0.len());
        spans.push(Span::default());
        self.convert(kind, depth)?;
        if let Some(spans) = &mut self.spans {
            let (json, datum) = (json..self.json.len(), datum..self.size - self.input.0.len());
            spans[index] = Span { kind, json, datum, inner: spans.len() - index - 1 };
        }
        Ok(())
    }

    fn convert(&mut self, kind: usize, depth: usize) -> Result<(), String> {
        match &self.schema.types[kind] {
            Type::Record(_) | Type::Array(_) | Type::Map(_) if depth >= DEEPEST => {
                Err(format!("it nests more than {DEEPEST} deep"))
            }
            Type::Record(fields) => {
                self.json.push(b'{');
                for field in fields {
                    self.member(&field.name, field.kind, depth)?;
                    self.json.push(b',');
                }
                self.close(b'}')
            }
            Type::Array(items) => self.blocks(*b"[]", |decoder, index| {
                let outer = decoder.path.enter_item(index);
                decoder.value(*items, depth + 1).map(|()| decoder.path.leave(outer))
            }),
            Type::Map(values) => self.blocks(*b"{}", |decoder, _| {
                let name = text(decoder.input.bytes()?)?;
                decoder.member(name, *values, depth)
            }),
            Type::Union(branches) => {
                let branch = branches.get(self.input.size()?).ok_or("it takes a branch that its union lacks")?;
                if let Some(name) = self.schema.branch_names.get(branch).filter(|_| self.schema.is_ambiguous(branches))
                {
                    self.branches.note(&self.path, name);
                }
                self.value(*branch, depth)
            }
            scalar => self.scalar(scalar),
        }
    }

    fn scalar(&mut self, kind: &Type) -> Result<(), String> {
        match kind {
            Type::Boolean => match self.input.array()? {
                [byte @ ..=1] => self.write(&(byte == 1)),
                _ => Err("a boolean is neither 0 nor 1".into()),
            },
            Type::Int(clock) => {
                let int = i32::try_from(self.input.long()?).map_err(|_| "an int has more than 32 bits")?;
                self.count(int.into(), *clock)
            }
            Type::Long(clock) => self.input.long().and_then(|long| self.count(long, *clock)),
            Type::Float => self.input.array().and_then(|bytes| self.float(f32::from_le_bytes(bytes))),
            Type::Double => self.input.array().and_then(|bytes| self.float(f64::from_le_bytes(bytes))),
            Type::String => self.input.bytes().and_then(text).and_then(|text| self.string(text)),
            Type::Enum(symbols) => {
                let symbol = symbols.get_index(self.input.size()?).ok_or("it has a symbol that its enum lacks")?;
                self.string(symbol)
            }
            Type::Bytes(size, meaning) => {
                let bytes = if let Some(size) = size { self.input.take(*size) } else { self.input.bytes() }?;
                self.binary(bytes, *meaning)
            }
            _ => self.plain("null"),
        }
    }

    fn blocks(
        &mut self,
        [open, close]: [u8; 2],
        item: impl Fn(&mut Self, usize) -> Result<(), String>,
    ) -> Result<(), String> {
        self.json.push(open);
        let mut index = 0;
        loop {
            let count = self.input.long()?;
            if count == 0 {
                return self.close(close);
            } else if count < 0 {
                // The block's size, for a reader that skips it.
                self.input.size()?;
            }
            self.room(count.unsigned_abs().try_into().unwrap_or(usize::MAX))?;
            for _ in 0..count.unsigned_abs() {
                item(self, index)?;
                index += 1;
                self.json.push(b',');
            }
        }
    }

    fn binary(&mut self, bytes: &[u8], meaning: Meaning) -> Result<(), String> {
        let mut input = Input(bytes);
        match meaning {
            Meaning::Plain => {
                self.binary.push(self.json.len());
                self.room(bytes.len()).and_then(|()| self.string(&BASE64.encode(bytes)))
            }
            Meaning::Decimal { scale, .. } => self.decimal(bytes, scale),
            Meaning::BigDecimal => self.decimal(input.bytes()?, input.long()?),
            Meaning::Uuid => self.string(&Uuid::from_slice(bytes).map_err(|_| "a UUID is not 16 bytes")?.to_string()),
            Meaning::Duration => {
                let [months, days, rest] = [input.array()?, input.array()?, input.array()?].map(u32::from_le_bytes);
                self.plain(&format!(r#"{{"months":{months},"days":{days},"milliseconds":{rest}}}"#))
            }
        }
    }

    fn decimal(&mut self, unscaled: &[u8], scale: i64) -> Result<(), String> {
        if unscaled.len() > number::BYTES_LIMIT {
            return Err(format!("a decimal has more than {} digits", number::DIGITS_LIMIT));
        }
        self.plain(&number::show(unscaled, scale))
    }

    /// A time that text cannot show stays a number.
    fn count(&mut self, count: i64, clock: Option<Clock>) -> Result<(), String> {
        match clock.and_then(|clock| clock.show(count)) {
            Some(time) => self.string(&time),
            None => self.write(&count),
        }
    }

    fn float(&mut self, float: impl Serialize + Into<f64> + Copy) -> Result<(), String> {
        match float.into() {
            f64::INFINITY => self.string("Infinity"),
            f64::NEG_INFINITY => self.string("-Infinity"),
            wide if wide.is_nan() => self.string("NaN"),
            _ => self.write(&float),
        }
    }

    fn member(&mut self, name: &str, kind: usize, depth: usize) -> Result<(), String> {
        self.string(name).map(|()| self.json.push(b':'))?;
        let outer = self.path.enter_member(name);
        self.value(kind, depth + 1).map(|()| self.path.leave(outer))
    }

    fn close(&mut self, bracket: u8) -> Result<(), String> {
        self.json.pop_if(|last| *last == b',');
        self.json.push(bracket);
        self.room(0)
    }

    fn string(&mut self, text: &str) -> Result<(), String> {
        self.room(text.len()).and_then(|()| self.write(text))
    }

    fn write(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), String> {
        serde_json::to_writer(&mut self.json, value).map_err(|error| error.to_string())?;
        self.room(0)
    }

    fn plain(&mut self, json: &str) -> Result<(), String> {
        self.room(json.len()).map(|()| self.json.extend_from_slice(json.as_bytes()))
    }

    fn room(&self, more: usize) -> Result<(), String> {
        if self.json.len().saturating_add(more) <= self.limit {
            return Ok(());
        }
        Err(format!("as JSON it is over the max_message_size of {}", self.limit))
    }
}

fn text(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|_| "a string is not UTF-8".into())
}
