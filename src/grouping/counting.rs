//! Counts the values that a group's errors have in their variable parts.

use std::{cmp::Reverse, collections::HashMap};

use crate::model::{ErrorValue, ErrorVariable, FieldSelector, ValueCount, names_in_path};

const MOST_VARIABLES: usize = 4;
const MOST_VALUES: usize = 10;

#[derive(Default)]
struct Part {
    is_field: bool,
    /// The sum of its places in the errors' lists of values, which have the likeliest first.
    places: u64,
    counts: HashMap<String, u64>,
}

/// `rows` has each list of values as it is stored, with how many messages have it. The most telling part comes first.
pub fn common_values(rows: &[(String, u64)]) -> Vec<ErrorVariable> {
    let mut parts = HashMap::<String, Part>::new();
    for (stored, count) in rows {
        let values: Vec<ErrorValue> = serde_json::from_str(stored).unwrap_or_default();
        for (ErrorValue { part, value, path }, place) in values.into_iter().zip(0..) {
            let part = parts.entry(part).or_default();
            (part.is_field, part.places) = (path.is_some(), part.places + place * count);
            *part.counts.entry(value).or_default() += count;
        }
    }
    let messages: u64 = rows.iter().map(|(_, count)| count).sum();
    let mut ranked: Vec<_> = parts
        .into_iter()
        .map(|(key, Part { is_field, places, counts })| {
            let (total, distinct) = (counts.values().sum::<u64>().max(1), counts.len() as u64);
            let mut values: Vec<_> = counts.into_iter().map(|(value, count)| ValueCount { value, count }).collect();
            values.sort_unstable_by(|a, b| b.count.cmp(&a.count).then_with(|| a.value.cmp(&b.value)));
            values.truncate(MOST_VALUES);
            let name = names_in_path(&key).next_back().filter(|_| is_field).map(String::from);
            let variable = ErrorVariable { name, field: is_field.then(|| FieldSelector::of(&key)), values, distinct };
            // A part that differs in every message is an id, and one that few have is a coincidence.
            ((total * 2 < messages, distinct == total, !is_field, places / total, Reverse(total), key), variable)
        })
        .collect();
    ranked.sort_by(|a, b| a.0.cmp(&b.0));
    ranked.into_iter().map(|(_, variable)| variable).take(MOST_VARIABLES).collect()
}
