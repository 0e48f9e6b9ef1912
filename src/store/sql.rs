//! Statements that run on both databases. Only fixed text is ever SQL; everything else is a bound value.

use std::{fmt::Write as _, sync::Arc};

use bytes::Bytes;

use crate::model::{ActionId, EndpointName, Instance, Lane, ParkedId, QueueName, Status, Timestamp};

/// SQLite's inserts are cut to this size, so that all but the last of a series reuse one prepared statement.
pub const ROWS_PER_INSERT: usize = 100;
/// PostgreSQL's time, in milliseconds since 1970.
pub const CLOCK: &str = "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

#[derive(Clone, Debug)]
pub enum Value {
    Int(Option<i64>),
    /// Shared, since many rows of an insert have the same names.
    Text(Option<Arc<str>>),
    Blob(Option<Bytes>),
    /// Stands for a subquery with one column, `value`: write `id IN (?)` or `FROM (?) AS list`.
    Ints(Vec<i64>),
    /// The database's time, and so many milliseconds more.
    Now(i64),
    /// One value for each row of a list, as a PostgreSQL array.
    Column(Vec<Value>),
}

impl Value {
    pub fn int(&self) -> Option<i64> {
        match self {
            Self::Int(number) => *number,
            Self::Now(later) => Some(*later),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { text.as_deref() } else { None }
    }

    pub fn blob(&self) -> Option<&[u8]> {
        if let Self::Blob(bytes) = self { bytes.as_deref() } else { None }
    }

    /// With the time filled in, if it is known.
    pub fn at(self, now: Option<Timestamp>) -> Self {
        match (self, now) {
            (Self::Now(later), Some(now)) => Self::Int(Some(now.0.saturating_add(later))),
            (other, _) => other,
        }
    }
}

/// A statement as one database takes it.
pub struct Rendered {
    pub text: String,
    pub values: Vec<Value>,
    pub cached: bool,
}

impl Rendered {
    pub fn plain(text: &str) -> Self {
        Self { text: text.into(), values: Vec::new(), cached: true }
    }
}

/// A statement with a `?` for each value.
#[derive(Clone, Debug)]
pub struct Sql {
    pub(super) text: String,
    pub(super) values: Vec<Value>,
    /// False where the text varies with the number of rows, which would flood the statement cache.
    pub(super) cached: bool,
}

impl Sql {
    pub fn new(text: &'static str) -> Self {
        Self { text: text.into(), values: Vec::new(), cached: true }
    }

    pub fn push(mut self, text: &'static str) -> Self {
        self.text.push(' ');
        self.text.push_str(text);
        self
    }

    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    /// Binds the two values of `queue = ? AND part = ?`.
    pub fn at(self, instance: &Instance) -> Self {
        self.bind(&instance.queue).bind(instance.partition)
    }

    /// Appends `(?, ?, …)`, which planners follow into an index more surely than a subquery. An empty one matches nothing.
    pub fn list<T: Into<Value>>(self, values: impl IntoIterator<Item = T>) -> Self {
        let mut values = values.into_iter();
        let Some(first) = values.next() else { return self.push("(NULL)") };
        values.fold(self.push("(?").bind(first), |sql, value| sql.push(", ?").bind(value)).push(")")
    }

    /// Appends `VALUES (…), (…)`. Both databases allow 32,766 values in a statement.
    pub fn values<const N: usize>(mut self, rows: impl IntoIterator<Item = [Value; N]>) -> Self {
        let (tuple, mut count) = (format!("({})", ["?"; N].join(", ")), 0);
        for row in rows {
            self.text.push_str(if count == 0 { " VALUES " } else { ", " });
            self.text.push_str(&tuple);
            self.values.extend(row);
            count += 1;
        }
        self.cached = count <= 4 || count == ROWS_PER_INSERT;
        self
    }

    pub(super) fn render(mut self, dialect: Dialect, now: Option<Timestamp>) -> Rendered {
        self.values = self.values.into_iter().map(|value| value.at(now)).collect();
        debug_assert_eq!(self.text.matches('?').count(), self.values.len(), "{}", self.text);
        if dialect == Dialect::Sqlite && !self.values.iter().any(|value| matches!(value, Value::Ints(_))) {
            return Rendered { text: self.text, values: self.values, cached: self.cached };
        }
        let mut pieces = self.text.split('?');
        let mut text = String::from(pieces.next().unwrap_or_default());
        for ((piece, value), number) in pieces.zip(&self.values).zip(1..) {
            let _ = match (dialect, value) {
                (Dialect::Sqlite, Value::Ints(_)) => write!(text, "SELECT value FROM json_each(?){piece}"),
                (Dialect::Sqlite, _) => write!(text, "?{piece}"),
                (Dialect::Postgres, Value::Ints(_)) => write!(text, "SELECT unnest(${number}) AS value{piece}"),
                (Dialect::Postgres, Value::Now(_)) => write!(text, "({CLOCK} + ${number}){piece}"),
                (Dialect::Postgres, _) => write!(text, "${number}{piece}"),
            };
        }
        Rendered { text, values: self.values, cached: self.cached }
    }
}

macro_rules! bindable {
    ($($variant:ident: $type:ty => $convert:expr;)*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }

        impl From<Option<$type>> for Value {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )*};
}

bindable! {
    Int: i64 => i64::from;
    Int: i32 => i64::from;
    Int: u32 => i64::from;
    Int: bool => i64::from;
    Int: u64 => |count| i64::try_from(count).unwrap_or(i64::MAX);
    Int: usize => |count| i64::try_from(count).unwrap_or(i64::MAX);
    Int: Timestamp => |time| time.0;
    Int: ParkedId => |id| id.0;
    Int: ActionId => |id| id.0;
    Int: Lane => |lane| lane.0;
    Text: &str => |text| without_nul(&text.into());
    Text: String => |text| without_nul(&text.into());
    Text: &Arc<str> => without_nul;
    Text: &QueueName => |name| without_nul(name.as_ref());
    Text: &EndpointName => |name| without_nul(name.as_ref());
    Text: Status => |status| status.as_str().into();
    Blob: Bytes => Bytes::from;
}

/// PostgreSQL refuses NUL in text.
fn without_nul(text: &Arc<str>) -> Arc<str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.clone() }
}

impl From<Vec<i64>> for Value {
    fn from(numbers: Vec<i64>) -> Self {
        Self::Ints(numbers)
    }
}

impl From<&[ParkedId]> for Value {
    fn from(ids: &[ParkedId]) -> Self {
        Self::Ints(ids.iter().map(|id| id.0).collect())
    }
}

impl From<&[Lane]> for Value {
    fn from(lanes: &[Lane]) -> Self {
        Self::Ints(lanes.iter().map(|lane| lane.0).collect())
    }
}
