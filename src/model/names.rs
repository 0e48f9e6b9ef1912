//! The names and numbers that identify things.

use std::{
    borrow::Borrow,
    fmt::{self, Write as _},
    ops::Deref,
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[schema(value_type = String)]
        pub struct $name(Arc<str>);

        impl From<&str> for $name {
            fn from(name: &str) -> Self {
                Self(name.into())
            }
        }

        impl AsRef<Arc<str>> for $name {
            fn as_ref(&self) -> &Arc<str> {
                &self.0
            }
        }

        impl Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

name!(
    /// The name of a queue.
    QueueName
);
name!(
    /// The name of an end point.
    EndpointName
);
name!(
    /// The name of a provider.
    ProviderName
);

pub type Partition = i32;
pub type Offset = i64;
/// Rises each time that Kafka gives a partition another leader.
pub type LeaderEpoch = i32;

/// One partition of one queue. It displays as the name of its instance, `cqin-0`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instance {
    pub queue: QueueName,
    pub partition: Partition,
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.queue, self.partition)
    }
}

impl QueueName {
    pub fn instance(&self, partition: Partition) -> Instance {
        Instance { queue: self.clone(), partition }
    }

    pub fn retry_instance(&self) -> String {
        format!("{self}-retry")
    }
}

/// The id of a parked message. Ids rise in the order of parking and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct ParkedId(pub i64);

impl fmt::Display for ParkedId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Counts a partition's owners. A write under an older epoch is refused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(pub i64);

/// Messages that keep their order among themselves. A message with no lane is ordered with nothing.
///
/// It is a stored hash, so the function must never change. A collision only orders two keys that need no order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane(pub i64);

impl Lane {
    /// The one lane of a sequential partition.
    pub const WHOLE: Self = Self(0);

    pub fn of(key: &[u8]) -> Self {
        Self(fnv1a(key).cast_signed())
    }
}

pub fn fnv1a(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3))
}

/// Names one record for good: a seek renews the generation, so an id never stands for other content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MessageId {
    pub instance: Instance,
    pub generation: Arc<str>,
    pub offset: Offset,
}

impl MessageId {
    /// Reads an id, or the idempotency key of any of its revisions and retries.
    pub fn parse(text: &str) -> Option<Self> {
        let id = ["-f", "-r"].into_iter().fold(text, |text, mark| {
            text.rsplit_once(mark).filter(|(_, count)| count.parse::<u32>().is_ok()).map_or(text, |(id, _)| id)
        });
        let mut parts = id.rsplitn(4, '-');
        let (offset, partition, generation) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?, parts.next()?);
        Some(Self {
            instance: QueueName::from(parts.next()?).instance(partition),
            generation: generation.into(),
            offset,
        })
    }

    /// An edit makes a new key, or a target that remembers keys would drop the correction.
    pub fn idempotency_key(&self, revision: u32) -> String {
        let mut key = String::with_capacity(64);
        let _ = if revision == 0 { write!(key, "{self}") } else { write!(key, "{self}-r{revision}") };
        key
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}-{}", self.instance.queue, self.generation, self.instance.partition, self.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_id_is_read_back_from_any_of_its_idempotency_keys() {
        let id = MessageId { instance: QueueName::from("a-r1-2").instance(3), generation: "0f".into(), offset: 45 };
        for (revision, failures) in [(0, ""), (7, ""), (0, "-f1"), (7, "-f12")] {
            assert_eq!(MessageId::parse(&(id.idempotency_key(revision) + failures)).as_ref(), Some(&id));
        }
        assert_eq!(["WO-1003", "0f-3-45", "a-0f-3-x", ""].map(MessageId::parse), [None, None, None, None]);
    }

    #[test]
    fn stored_lanes_are_the_published_fnv1a_values() {
        assert_eq!(Lane::of(b"").0.cast_unsigned(), 0xcbf2_9ce4_8422_2325);
        assert_eq!(Lane::of(b"foobar").0.cast_unsigned(), 0x8594_4171_f739_67e8);
    }
}
