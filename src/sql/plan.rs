//! What any of the databases is asked to do, and how that can fail.

use std::{sync::Once, time::Duration};

use crate::{config::Statement, expr::Scalar, model::Blame};

pub const PRUNED_AT_ONCE: u64 = 5000;

pub struct Plan {
    pub statements: Vec<Statement>,
    /// `None` for a source, whose statement may well run twice.
    pub markers: Option<Markers>,
    pub timeout: Duration,
    pub(super) time_warning: Once,
}

impl Plan {
    pub fn new(statements: Vec<Statement>, markers: Option<Markers>, timeout: Duration) -> Self {
        Self { statements, markers, timeout, time_warning: Once::new() }
    }
}

#[derive(Clone)]
pub struct Markers {
    /// Its name needs no quoting.
    pub table: String,
    pub keep: Duration,
}

impl Markers {
    pub(super) fn index(&self) -> String {
        format!("{}_age", self.table.rsplit('.').next().unwrap_or_default())
    }

    /// A crash repeats what was applied just before it, however long the stop that follows. So the markers this close
    /// to an instance's newest expired one stay, until later ones have expired too.
    pub(super) fn last_stretch(&self) -> Duration {
        self.keep.min(Duration::from_hours(1))
    }
}

/// The values for one run of one of the statements, in the order of [`Statement::uses`].
pub struct Row {
    pub statement: usize,
    pub values: Vec<Scalar>,
}

impl Row {
    pub fn size(&self) -> usize {
        size_of::<Self>() + size(&self.values)
    }
}

pub(super) fn size(values: &[Scalar]) -> usize {
    let own = |value: &Scalar| match value {
        Scalar::Text(text) | Scalar::Decimal(text) => text.len(),
        Scalar::List { json, items } => json.len() + size(items),
        Scalar::Binary { text, bytes } => text.len() + bytes.len(),
        Scalar::Bytes(bytes) => bytes.len(),
        Scalar::Null | Scalar::Bool(_) | Scalar::Integer(_) => 0,
    };
    size_of_val(values) + values.iter().map(own).sum::<usize>()
}

/// A message: its marker, and all that is run for it.
pub struct Item<'a> {
    pub id: String,
    pub instance: String,
    pub rows: &'a [Row],
}

pub enum Fault {
    /// The message's own.
    Refused {
        text: String,
        detail: Option<String>,
        blame: Blame,
    },
    /// Rolled back in favour of another transaction.
    Contended(String),
    /// Ended for taking too long.
    Slow(String),
    /// It may have committed.
    Lost(String),
    Outage(String),
}

impl Fault {
    pub fn into_text(self) -> String {
        let (Self::Refused { text, .. }
        | Self::Contended(text)
        | Self::Slow(text)
        | Self::Lost(text)
        | Self::Outage(text)) = self;
        text
    }

    pub(super) fn setup(doing: &str) -> impl FnOnce(sqlx::Error) -> Self {
        move |error| {
            let cause = error.as_database_error().map_or_else(|| error.to_string(), |error| error.message().into());
            Self::Outage(format!("{doing}: {cause}"))
        }
    }
}
