//! Siding delivers Kafka messages to other systems, parks what fails, and loses none.

mod config;
mod engine;
mod kafka;
mod model;
#[cfg(test)]
mod simulation;
mod store;

fn main() {}
