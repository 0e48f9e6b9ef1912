//! One partition on this node.

pub mod alarm;
pub mod clock;
mod driver;
mod failures;
pub mod handle;
mod opening;
pub mod owner;
mod payloads;
mod preparer;
mod reader;
mod schemas;
mod self_wakes;
