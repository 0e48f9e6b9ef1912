//! An end point's `batch`.

use std::time::Duration;

use crate::config::reader::{Value, keys, kinds::*, units::*};

#[derive(Clone, Copy, Debug)]
pub struct Batch {
    pub max_messages: usize,
    pub max_bytes: u64,
    pub linger: Duration,
    /// The target applies all of a batch, in order, or none of it.
    pub atomic: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BatchFormat {
    #[default]
    Array,
    Lines,
}

/// The kind of batch that a type of end point can send.
#[derive(Clone, Copy, PartialEq)]
pub enum Support {
    Http,
    Maximo,
    Sql,
    /// A `kafka` end point with `exactly_once`, which always sends batches.
    Transactions,
    None,
}

keys! {
    pub struct Keys {
        /// The whole batch must be done within the timeout.
        max_messages: usize = number(1..=10_000).or("100"),
        /// Of the records, before templates and framing.
        max_bytes: u64 = size(1..=64 * MIB).or("1MiB"),
        /// How long a message waits for others.
        linger: Duration = duration(Duration::ZERO..=MINUTE).or("10ms"),
        /// Only for a target that applies all of a request, in order, or none.
        atomic: Option<bool> = boolean(),
        /// For http: a JSON array or JSON lines.
        format: BatchFormat = choice(&[("array", BatchFormat::Array), ("lines", BatchFormat::Lines)]).or("array"),
    }
}

pub fn read(value: &Value, support: Support) -> Option<(Batch, BatchFormat)> {
    if !value.is_set() {
        let batch = Batch { max_messages: 1000, max_bytes: 4 * MIB, linger: 2 * MILLISECOND, atomic: true };
        return (support == Support::Transactions).then_some((batch, BatchFormat::Array));
    } else if support == Support::None {
        value.reject_key(
            "is for http, maximo and sql end points only",
            "remove it; a kafka one takes it with exactly_once",
        );
        return None;
    }
    let Keys { max_messages, max_bytes, linger, atomic, format } = value.table(Keys::of);
    let is_transaction = matches!(support, Support::Sql | Support::Transactions);
    match (support, atomic.value) {
        (_, Some(false)) if is_transaction => {
            atomic.reject("is always true for sql and kafka", "a batch is one transaction; remove it")
        }
        (Support::Maximo, Some(true)) => atomic.reject("is never true for maximo", "it commits each item; remove it"),
        _ => {}
    }
    if format.is_set() && support != Support::Http {
        format.reject_key("is for http end points only", "remove it");
    }
    let atomic = atomic.value.unwrap_or(is_transaction);
    let batch = Batch { max_messages: max_messages.value, max_bytes: max_bytes.value, linger: linger.value, atomic };
    Some((batch, format.value))
}
