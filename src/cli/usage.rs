//! What all commands share about how they were called, and how they end.

use std::{path::PathBuf, process::ExitCode};

pub const DEFAULT_CONFIG: &str = "queues.toml";

/// A mistake in the arguments or the configuration, for which the exit status is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

pub fn config_files(given: &[PathBuf]) -> Vec<PathBuf> {
    if given.is_empty() { vec![DEFAULT_CONFIG.into()] } else { given.into() }
}

pub fn exit_status(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
