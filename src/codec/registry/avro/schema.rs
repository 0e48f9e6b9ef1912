//! An Avro schema as a table of types that refer to each other by index, so that a recursive one needs no cycle.

use std::collections::HashMap;

use apache_avro::schema::{self as parsed, InnerDecimalSchema, Name, UuidSchema};
use indexmap::IndexSet;
use serde_json::{Value, json};

use crate::codec::registry::conversion::TEXT_LIMIT;

const NESTING_LIMIT: usize = 64;
const NAME_LIMIT: usize = 500;
/// Where a field's default is kept from the parser.
const DEFAULT: &str = "siding.default";

pub struct Schema {
    pub types: Vec<Type>,
    pub root: usize,
    /// The full names of the records that share a union with another record or a map, and "map" for such a map.
    pub branch_names: HashMap<usize, String>,
}

pub enum Type {
    Null,
    Boolean,
    Int(Option<Clock>),
    Long(Option<Clock>),
    Float,
    Double,
    String,
    /// With the size of a `fixed`.
    Bytes(Option<usize>, Meaning),
    Enum(IndexSet<String>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<Field>),
}

pub struct Field {
    pub name: String,
    pub kind: usize,
    /// JSON, as schemas spell it.
    pub default: Option<String>,
}

/// What a number counts. Each but the first has the decimal places of its seconds.
#[derive(Clone, Copy)]
pub enum Clock {
    Date,
    Time(u32),
    Instant(u32),
    Local(u32),
}

#[derive(Clone, Copy)]
pub enum Meaning {
    Plain,
    Decimal { precision: usize, scale: i64 },
    BigDecimal,
    Uuid,
    Duration,
}

impl Schema {
    /// The last of `texts`. Each may use the names that those before it define.
    pub fn parse(texts: &[&str]) -> Result<Self, String> {
        if texts.iter().map(|text| text.len()).sum::<usize>() > TEXT_LIMIT {
            return Err("it is larger than 1MiB".into());
        }
        super::names::allow_any();
        let mut fields = Vec::new();
        for (index, text) in texts.iter().enumerate() {
            let mut kind = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
            disarm(&mut kind, 0)?;
            fields.push(json!({ "name": format!("part{index}"), "type": kind }));
        }
        let parts = json!({ "type": "record", "name": "siding_parts", "fields": fields });
        let parts = parsed::Schema::parse(&parts).map_err(|error| error.to_string())?;
        let mut table = Table::default();
        let parts = table.add(&parts)?;
        let root = if let Type::Record(fields) = &table.types[parts] { fields.last() } else { None };
        Ok(Self { root: root.ok_or("it is empty")?.kind, types: table.types, branch_names: table.branch_names })
    }

    /// Whether the JSON of this union leaves open which of its branches an object is.
    pub fn is_ambiguous(&self, branches: &[usize]) -> bool {
        branches.iter().filter(|branch| self.branch_names.contains_key(branch)).count() > 1
    }

    /// Confluent's clients write such a value with no length in front.
    pub fn is_bare_bytes(&self) -> bool {
        matches!(self.types[self.root], Type::Bytes(None, _))
    }
}

/// Takes out what would let a small schema cost the parser without bound: it copies a type for each alias and a
/// namespace for each name, and expands the defaults within defaults.
fn disarm(kind: &mut Value, depth: usize) -> Result<(), String> {
    if depth > NESTING_LIMIT {
        return Err(format!("its types nest more than {NESTING_LIMIT} deep"));
    }
    let members = match kind {
        Value::Array(branches) => return branches.iter_mut().try_for_each(|branch| disarm(branch, depth + 1)),
        Value::Object(members) => members,
        _ => return Ok(()),
    };
    // The last two say nothing of the datum, and the parser is stricter about them than other readers are.
    members.retain(|key, _| !matches!(key.as_str(), "aliases" | "doc" | "order"));
    if let Some(default) = members.remove("default") {
        members.insert(DEFAULT.into(), default);
    }
    let has_fields = members.contains_key("fields");
    for (key, value) in members {
        match (key.as_str(), value) {
            ("name" | "namespace", Value::String(name)) if name.len() > NAME_LIMIT => {
                return Err(format!("it has a name of over {NAME_LIMIT} bytes"));
            }
            // The kind of record that a protocol throws.
            ("type", Value::String(kind)) if kind == "error" && has_fields => *kind = "record".into(),
            ("fields", Value::Array(fields)) => fields.iter_mut().try_for_each(|field| disarm(field, depth))?,
            ("type" | "items" | "values", inner) => disarm(inner, depth + 1)?,
            _ => {}
        }
    }
    Ok(())
}

#[derive(Default)]
struct Table<'a> {
    types: Vec<Type>,
    named: HashMap<&'a Name, usize>,
    /// What a union would call each record and map.
    objects: HashMap<usize, String>,
    branch_names: HashMap<usize, String>,
}

impl<'a> Table<'a> {
    fn add(&mut self, schema: &'a parsed::Schema) -> Result<usize, String> {
        use parsed::Schema as S;
        if let S::Ref { name } = schema {
            return self.named.get(name).copied().ok_or_else(|| format!("it does not define {name}"));
        }
        let index = self.types.len();
        self.types.push(Type::Null);
        self.named.extend(schema.name().map(|name| (name, index)));
        self.objects.extend(match schema {
            S::Record(record) => Some((index, record.name.fullname(None))),
            S::Map(_) => Some((index, "map".into())),
            _ => None,
        });
        self.types[index] = match schema {
            S::Null | S::Ref { .. } => Type::Null,
            S::Boolean => Type::Boolean,
            S::Int => Type::Int(None),
            S::Long => Type::Long(None),
            S::Float => Type::Float,
            S::Double => Type::Double,
            S::String | S::Uuid(UuidSchema::String) => Type::String,
            S::Bytes => Type::Bytes(None, Meaning::Plain),
            S::Fixed(fixed) => Type::Bytes(Some(fixed.size), Meaning::Plain),
            S::Uuid(UuidSchema::Bytes) => Type::Bytes(None, Meaning::Uuid),
            S::Uuid(UuidSchema::Fixed(fixed)) => Type::Bytes(Some(fixed.size), Meaning::Uuid),
            S::Duration(fixed) => Type::Bytes(Some(fixed.size), Meaning::Duration),
            S::BigDecimal => Type::Bytes(None, Meaning::BigDecimal),
            S::Decimal(decimal) => {
                let size = if let InnerDecimalSchema::Fixed(fixed) = &decimal.inner { Some(fixed.size) } else { None };
                let scale = i32::try_from(decimal.scale).map_err(|_| "a decimal's scale is too large")?.into();
                Type::Bytes(size, Meaning::Decimal { precision: decimal.precision, scale })
            }
            S::Date => Type::Int(Some(Clock::Date)),
            S::TimeMillis => Type::Int(Some(Clock::Time(3))),
            S::TimeMicros => Type::Long(Some(Clock::Time(6))),
            S::TimestampMillis => Type::Long(Some(Clock::Instant(3))),
            S::TimestampMicros => Type::Long(Some(Clock::Instant(6))),
            S::TimestampNanos => Type::Long(Some(Clock::Instant(9))),
            S::LocalTimestampMillis => Type::Long(Some(Clock::Local(3))),
            S::LocalTimestampMicros => Type::Long(Some(Clock::Local(6))),
            S::LocalTimestampNanos => Type::Long(Some(Clock::Local(9))),
            S::Enum(symbols) => Type::Enum(symbols.symbols.iter().cloned().collect()),
            S::Array(array) => Type::Array(self.add(&array.items)?),
            S::Map(map) => Type::Map(self.add(&map.types)?),
            S::Union(union) => {
                let branches: Vec<_> =
                    union.variants().iter().map(|branch| self.add(branch)).collect::<Result<_, _>>()?;
                let objects = branches.iter().filter(|branch| self.objects.contains_key(branch));
                if objects.clone().count() > 1 {
                    self.branch_names.extend(objects.map(|branch| (*branch, self.objects[branch].clone())));
                }
                Type::Union(branches)
            }
            S::Record(record) => {
                Type::Record(record.fields.iter().map(|field| self.field(field)).collect::<Result<_, _>>()?)
            }
        };
        Ok(index)
    }

    fn field(&mut self, field: &'a parsed::RecordField) -> Result<Field, String> {
        let default = field.custom_attributes.get(DEFAULT).map(Value::to_string);
        Ok(Field { name: field.name.clone(), kind: self.add(&field.schema)?, default })
    }
}
