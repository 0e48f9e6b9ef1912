//! Declares a table's keys, once: the reader and the JSON Schema both follow from that. The compiler warns of a key
//! that is declared and then not used.

use std::ops::Deref;

use super::{
    schema::{Declaration, Shape},
    table::Table,
    value::Value,
};

/// Makes a struct with a [`Field`] for each key. `Keys::of(table)` reads them all, and `Keys::declarations` lists them.
///
/// ```text
/// keys! {
///     struct Keys {
///         /// What an editor says of the key.
///         timeout: Duration = duration(MILLISECOND..=HOUR).or("20s"),
///         /// A key whose meaning depends on others has no type here, and is read from its field.
///         endpoint = later(Shape::Text),
///     } with { limits: LimitKeys }
/// }
/// ```
macro_rules! keys {
    (
        $(#[$about:meta])*
        $visibility:vis struct $name:ident {
            $($(#[doc = $description:literal])+ $key:ident $(: $type:ty)? = $kind:expr,)*
        } $(with { $($group:ident: $($group_type:ident)::+),+ })?
    ) => {
        $(#[$about])*
        $visibility struct $name<'a> {
            $(pub $key: $crate::config::reader::Field<'a $(, $type)?>,)*
            $($(pub $group: $($group_type)::+<'a>,)+)?
        }

        impl<'a> $name<'a> {
            pub fn of(table: &$crate::config::reader::Table<'a>) -> Self {
                Self {
                    $($key: $crate::config::reader::Kind::field($kind, table, stringify!($key)),)*
                    $($($group: $($group_type)::+::of(table),)+)?
                }
            }

            pub fn declarations() -> Vec<$crate::config::reader::Declaration> {
                let own = [$($kind.declaration(stringify!($key), concat!($($description),+)),)*];
                own.into_iter()$($(.chain($($group_type)::+::declarations()))+)?.collect()
            }
        }
    };
}
pub(in crate::config) use keys;

/// A key that has been read. It dereferences to the place where the key is, or would be, written.
pub struct Field<'a, T = ()> {
    pub value: T,
    pub at: Value<'a>,
    pub name: &'static str,
}

impl<'a, T> Deref for Field<'a, T> {
    type Target = Value<'a>;

    fn deref(&self) -> &Value<'a> {
        &self.at
    }
}

impl<T> Field<'_, T> {
    /// For a key that only some settings of `table` need. `example` is a value as it would be written.
    pub fn require(&self, table: &Table, example: &str) {
        if !self.is_set() {
            table.note_missing(self.name, example);
        }
    }
}

impl<T> Field<'_, Option<T>> {
    /// `Some(None)` if the key is absent, and `None` if it is wrong.
    pub fn unless_wrong(self) -> Option<Option<T>> {
        if self.at.is_set() { self.value.map(Some) } else { Some(self.value) }
    }
}

/// How a key is written and read. Most give `None` if the key is absent, or if it is wrong and that has been noted.
pub struct Kind<T> {
    pub(super) shape: Shape,
    pub(super) read: Box<dyn Fn(&Value) -> T>,
    default: Option<&'static str>,
    example: Option<&'static str>,
    hidden: bool,
}

impl<T: 'static> Kind<T> {
    pub fn new(shape: Shape, read: impl Fn(&Value) -> T + 'static) -> Self {
        Self { shape, read: Box::new(read), default: None, example: None, hidden: false }
    }

    /// `example` is a value as it would be written, for the hint when the key is missing.
    pub fn required(self, example: &'static str) -> Self {
        Self { example: Some(example), ..self }
    }

    /// Keeps the value, and all within it, out of errors.
    pub fn hidden(self) -> Self {
        Self { hidden: true, ..self }
    }

    /// What an editor suggests.
    pub fn like(self, examples: &'static [&'static str]) -> Self {
        Self { shape: Shape::Like(examples), ..self }
    }

    /// Reads an absent key as `default`. A wrong one still gives `None`, so that nothing is concluded from it.
    pub fn if_absent(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    pub fn field<'a>(self, table: &Table<'a>, name: &'static str) -> Field<'a, T> {
        let name = name.trim_start_matches("r#");
        let at = if self.hidden { table.get(name).hidden() } else { table.get(name) };
        let value = match self.default.filter(|_| !at.is_set()) {
            Some(default) => (self.read)(&at.written_as(default)),
            None => (self.read)(&at),
        };
        let field = Field { value, at, name };
        self.example.inspect(|example| field.require(table, example));
        field
    }

    pub fn read(&self, value: &Value) -> T {
        (self.read)(value)
    }

    pub fn into_shape(self) -> Shape {
        self.shape
    }

    pub fn declaration(self, name: &'static str, description: &'static str) -> Declaration {
        Declaration { name: name.trim_start_matches("r#"), description, shape: self.shape, default: self.default }
    }
}

impl<T: 'static> Kind<Option<T>> {
    /// Reads an absent key as `default`, and goes on with that after a mistake.
    pub fn or(self, default: &'static str) -> Kind<T> {
        let Self { shape, read, example, hidden, .. } = self;
        let read = move |value: &Value| {
            read(value).or_else(|| read(&value.written_as(default))).expect("a key's own default is valid")
        };
        Kind { shape, read: Box::new(read), default: Some(default), example, hidden }
    }
}
