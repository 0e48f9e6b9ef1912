//! Where a queue begins in a partition that has no position yet.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::instances::by_partition;
use crate::{
    config::reader::{Kind, Shape, Value, keys, kinds::line},
    model::{Offset, Partition, Timestamp},
};

const MOST_NAMED: usize = 10;
const LAST_OFFSET: Offset = Offset::MAX / 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    Time(Timestamp),
    /// A partition that is not named starts at its earliest offset.
    Offsets(BTreeMap<Partition, Offset>),
    /// The same, with the offsets that this consumer group has committed.
    Group(String),
}

/// This is stored, so it must stay as it is.
impl fmt::Display for Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Earliest => f.write_str("earliest"),
            Self::Latest => f.write_str("latest"),
            Self::Time(time) => write!(f, "{time}"),
            Self::Group(group) => write!(f, "group {group}"),
            Self::Offsets(offsets) => {
                offsets.iter().try_for_each(|(partition, offset)| write!(f, "{partition}={offset} "))
            }
        }
    }
}

impl Start {
    /// Where this does not do what it seems to, in a topic of `count` partitions of which `positioned` have a position.
    pub fn doubts(&self, count: Partition, positioned: &BTreeSet<Partition>) -> Vec<String> {
        let mut doubts = Vec::new();
        let mut doubt = |partitions: Vec<Partition>, [before, after]: [&str; 2]| {
            let named = Vec::from_iter(partitions.iter().take(MOST_NAMED).map(Partition::to_string)).join(", ");
            match partitions.len() {
                0 => {}
                1 => doubts.push(format!("{before} partition {named}{after}")),
                2..=MOST_NAMED => doubts.push(format!("{before} partitions {named}{after}")),
                all => doubts.push(format!("{before} partitions {named} and {} more{after}", all - MOST_NAMED)),
            }
        };
        if let Self::Offsets(offsets) = self {
            let missing = offsets.range(count..).map(|(partition, _)| *partition).collect();
            doubt(missing, ["`start` names", &format!(", but the topic has {count}, numbered from 0")]);
            let omitted =
                (0..count).filter(|partition| !offsets.contains_key(partition) && !positioned.contains(partition));
            doubt(omitted.collect(), ["`start` omits", ", where everything that Kafka still has will be delivered"]);
        }
        let advice = ", where the database or the consumer group has a position already; only a seek moves that";
        doubt(positioned.range(..count).copied().collect(), ["`start` has no effect on", advice]);
        doubts
    }
}

keys! {
    struct Keys {
        /// Another consumer's group. The queue begins at its offsets.
        group: Option<String> = line(),
    }
}

pub fn start() -> Kind<Option<Start>> {
    let words = Shape::Like(&["earliest", "latest", "2030-01-31T08:00:00Z"]);
    Kind::new(
        Shape::Either(vec![words, Shape::Table(Keys::declarations), Shape::Number(0, LAST_OFFSET as u64).named()]),
        read,
    )
}

fn read(value: &Value) -> Option<Start> {
    if value.is_table() && value.entries().iter().any(|(key, _)| *key == "group") {
        return value.table(Keys::of).group.value.map(Start::Group);
    } else if value.is_table() {
        return Some(Start::Offsets(by_partition(value, |offset| offset.number(&(0..=LAST_OFFSET)))));
    }
    value.parse(|text| match text.to_ascii_lowercase().as_str() {
        "earliest" => Ok(Start::Earliest),
        "latest" => Ok(Start::Latest),
        // Kafka reads a negative time as "earliest" or "latest".
        _ => text.parse().ok().filter(|time| *time >= Default::default()).map(Start::Time).ok_or_else(|| {
            "write \"earliest\", \"latest\", a time since 1970 with its offset such as \"2030-01-31T08:00:00Z\", \
             each partition's next offset as in { 0 = 81234 }, or another consumer's as in { group = \"old\" }"
                .into()
        }),
    })
}
