//! The calls that rdkafka does not wrap, or wraps in a way that blocks, panics or drops what Siding needs. This is the
//! only `unsafe` in Siding.
#![allow(unsafe_code)]

pub mod admin;
pub mod commits;
pub mod fetch;
mod objects;
pub mod setup;
pub mod tokens;
mod waking_queue;
