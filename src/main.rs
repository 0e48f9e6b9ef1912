//! Siding delivers Kafka messages to other systems, parks what fails, and loses none.

mod amqp;
mod api;
mod app;
mod auth;
mod cli;
mod codec;
mod config;
mod console;
mod correction;
mod demo;
mod endpoint;
mod engine;
mod exactly_once;
mod expr;
mod grouping;
mod health;
mod http;
mod kafka;
mod model;
mod node;
mod ops;
mod parts;
mod postgres;
mod processor;
#[cfg(test)]
mod properties;
mod queue;
#[cfg(test)]
mod simulation;
mod source;
mod sql;
mod store;
mod table;
mod tasks;
mod telemetry;

use std::process::ExitCode;

/// A try makes dozens of small allocations, freed on other threads. With the system's allocator they take a quarter of
/// the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::io::Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let status = runtime.block_on(cli::run());
    // A call to a broker that is away may still be blocking a thread, and nothing depends on its answer.
    runtime.shutdown_background();
    Ok(status)
}
