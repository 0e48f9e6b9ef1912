//! Where a queue begins in a partition that has no position yet.

use std::collections::BTreeMap;

use super::instances::by_partition;
use crate::{
    config::reader::{Kind, Shape, Value},
    model::{Offset, Partition, Timestamp},
};

const LAST_OFFSET: Offset = Offset::MAX / 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    Time(Timestamp),
    /// A partition that is not named starts at its earliest offset.
    Offsets(BTreeMap<Partition, Offset>),
}

pub fn start() -> Kind<Option<Start>> {
    let words = Shape::Like(&["earliest", "latest", "2030-01-31T08:00:00Z"]);
    Kind::new(Shape::Either(vec![words, Shape::Number(0, LAST_OFFSET as u64).named()]), read)
}

fn read(value: &Value) -> Option<Start> {
    if value.is_table() {
        return Some(Start::Offsets(by_partition(value, |offset| offset.number(&(0..=LAST_OFFSET)))));
    }
    value.parse(|text| match text.to_ascii_lowercase().as_str() {
        "earliest" => Ok(Start::Earliest),
        "latest" => Ok(Start::Latest),
        // Kafka reads a negative time as "earliest" or "latest".
        _ => text.parse().ok().filter(|time| *time >= Default::default()).map(Start::Time).ok_or_else(|| {
            "write \"earliest\", \"latest\", a time since 1970 with its offset such as \"2030-01-31T08:00:00Z\", \
             or each partition's next offset as in { 0 = 81234 }"
                .into()
        }),
    })
}
