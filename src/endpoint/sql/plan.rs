//! What both databases are asked to do, and how that can fail.

use std::{sync::Once, time::Duration};

use crate::{config::Statement, expr::Scalar, model::Blame};

pub(super) const PRUNED_AT_ONCE: u64 = 5000;

pub(super) struct Plan {
    /// The statement, then that for tombstones if there is one.
    pub(super) statements: Vec<Statement>,
    /// The marker table, whose name needs no quoting.
    pub(super) markers: String,
    pub(super) keep: Duration,
    pub(super) timeout: Duration,
    pub(super) time_warning: Once,
}

impl Plan {
    pub(super) fn marker_index(&self) -> String {
        format!("{}_age", self.markers.rsplit('.').next().unwrap_or_default())
    }

    /// A crash repeats what was applied just before it, however long the stop that follows. So the markers this close
    /// to an instance's newest expired one stay, until later ones have expired too.
    pub(super) fn last_stretch(&self) -> Duration {
        self.keep.min(Duration::from_hours(1))
    }
}

/// A message's values for one of the statements, in the order of [`Statement::uses`].
pub struct Row {
    pub(super) statement: usize,
    pub(super) values: Vec<Scalar>,
}

impl Row {
    pub fn size(&self) -> usize {
        size(&self.values)
    }
}

fn size(values: &[Scalar]) -> usize {
    let own = |value: &Scalar| match value {
        Scalar::Text(text) | Scalar::Decimal(text) => text.len(),
        Scalar::List { json, items } => json.len() + size(items),
        Scalar::Binary { text, bytes } => text.len() + bytes.len(),
        Scalar::Bytes(bytes) => bytes.len(),
        Scalar::Null | Scalar::Bool(_) | Scalar::Integer(_) => 0,
    };
    size_of_val(values) + values.iter().map(own).sum::<usize>()
}

pub(super) struct Item<'a> {
    pub(super) id: String,
    pub(super) instance: String,
    pub(super) row: &'a Row,
}

pub(super) enum Fault {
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
    pub(super) fn setup(doing: &str) -> impl FnOnce(sqlx::Error) -> Self {
        move |error| {
            let cause = error.as_database_error().map_or_else(|| error.to_string(), |error| error.message().into());
            Self::Outage(format!("{doing}: {cause}"))
        }
    }
}
