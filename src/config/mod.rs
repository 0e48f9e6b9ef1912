//! Text in, checked settings out. `read` knows TOML and nothing of Siding; `sections` knows the keys.

mod describe;
mod read;
mod secrets;
mod sections;
mod settings;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

pub use describe::describe;
pub use read::{Problems, parse_size};
pub use secrets::Secrets;
pub use settings::*;

pub use crate::model::parse_duration;

/// Reads `files`, each overriding those before it, and reports everything that is wrong with them at once.
pub fn load(files: &[PathBuf]) -> Result<Settings, Problems> {
    load_in(files, &|name| std::env::var_os(name))
}

fn load_in(files: &[PathBuf], environment: read::Environment) -> Result<Settings, Problems> {
    let (settings, secrets) = read::Reader::open(files, environment)?.read(sections::settings)?;
    Ok(Settings { secrets, ..settings })
}
