//! Finds what a message is ordered by, and what it is searched by. A queue has one of each, and a route may have its own.

use crate::{
    config::{self, OrderBy},
    expr::{Message, Selectors},
    model::{Lane, MOST_SEARCH_VALUES, Record, SEARCH_LIMIT, storable_text},
};

pub enum Order {
    /// That of a sequential queue.
    Whole,
    Key,
    System,
    None,
    Value(Selectors),
}

impl Order {
    pub fn compile(order_by: &OrderBy) -> Result<Self, String> {
        Ok(match order_by {
            OrderBy::Key => Self::Key,
            OrderBy::System => Self::System,
            OrderBy::None => Self::None,
            OrderBy::Value(selectors) => Self::Value(Selectors::compile(selectors)?),
        })
    }

    /// The lane, where the record alone gives it.
    pub fn lane_of(&self, record: &Record) -> Option<Lane> {
        match self {
            Self::Whole => Some(Lane::WHOLE),
            Self::Key => record.key.as_deref().map(Lane::of),
            Self::System | Self::None | Self::Value(_) => None,
        }
    }

    /// What names the lane otherwise, or why nothing does. Lanes are stored, so this must never change.
    pub fn value(&self, message: &Message) -> Option<Result<Vec<u8>, String>> {
        match self {
            Self::Whole | Self::Key | Self::None => None,
            // Routes ignore a name's letter case, so order does too. Messages with no system keep their order as well.
            Self::System => Some(Ok(message.system.as_deref().unwrap_or("-").trim().to_uppercase().into())),
            Self::Value(selectors) => Some(selectors.value(message)),
        }
    }
}

/// `None` for no selectors.
pub fn compile_search(selectors: &[config::Selector]) -> Result<Option<Selectors>, String> {
    (!selectors.is_empty()).then(|| Selectors::compile(selectors)).transpose()
}

/// The first record's, and then those of the others, each once.
pub fn search_values(selectors: &Selectors, message: &Message) -> Vec<String> {
    let (first, mut others) = (selectors.value(message).ok(), selectors.each_value(message));
    others.retain(|other| Some(other) != first.as_ref());
    if others.is_empty() {
        return Vec::from_iter(first.as_deref().map(search_text));
    }
    let all = first.into_iter().chain(others);
    let distinct = indexmap::IndexSet::<_>::from_iter(all.map(|value| search_text(&value)));
    distinct.into_iter().take(MOST_SEARCH_VALUES).collect()
}

pub fn search_text(value: &[u8]) -> String {
    storable_text(value.trim_ascii(), SEARCH_LIMIT)
}
