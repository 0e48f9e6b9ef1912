//! One partition on this node.

pub mod alarm;
pub mod clock;
pub mod driver;
pub mod handle;
pub mod payloads;
pub mod reader;
pub mod schemas;
