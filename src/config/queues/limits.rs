//! The limits that a queue and a source both have.

use crate::config::reader::{keys, kinds::*, units::*};

keys! {
    pub struct Keys {
        /// A larger message is held.
        max_message_size: u64 = size(1..=512 * MIB).or("10MiB"),
        /// At this many open parked messages, reading stops.
        max_parked: u64 = number(1..=1_000_000_000).or("1000000"),
        /// At this size of open parked messages, reading stops.
        max_parked_bytes: u64 = size(1..=100 * TIB).or("10GiB"),
    }
}
