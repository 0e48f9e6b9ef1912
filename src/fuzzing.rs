//! What the targets in fuzz/ link with. Unless `cargo fuzz` builds it, this library is empty.

#![cfg(fuzzing)]
#![allow(dead_code, unused_imports)]

mod amqp;
mod codec;
mod config;
mod engine;
mod expr;
mod grouping;
mod http;
mod model;
pub mod properties;
