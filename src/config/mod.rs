//! Text in, checked settings out. `read` knows TOML and nothing of Siding; `sections` knows the keys.

mod bridges;
mod database;
mod describe;
mod read;
mod routing;
mod schema;
mod secrets;
mod sections;
mod settings;
mod statement;
mod targets;
#[cfg(test)]
mod tests;
mod watching;

use std::path::PathBuf;

pub use bridges::*;
pub use database::Database;
pub use describe::describe;
pub use read::{Check, Problems, Syntax, looks_secret};
pub use routing::*;
pub use schema::schema;
pub use secrets::Secrets;
pub use settings::*;
pub use statement::Statement;
pub use targets::*;
pub use watching::*;

/// Reads `files`, each overriding those before it, and reports everything that is wrong with them at once.
pub fn load(files: &[PathBuf], check: Check) -> Result<Settings, Problems> {
    load_in(files, &|name| std::env::var_os(name), check)
}

/// Only `service.listen` and whether it has TLS, for a client in whose shell the service's secrets may not be set.
pub fn load_listen(files: &[PathBuf]) -> Result<(std::net::SocketAddr, bool), Problems> {
    load_part(files, sections::listen)
}

/// Only `service.database`, for the same reason.
pub fn load_database(files: &[PathBuf]) -> Result<Database, Problems> {
    load_part(files, sections::database)
}

fn load_part<T>(files: &[PathBuf], part: fn(&read::Table) -> Option<T>) -> Result<T, Problems> {
    Ok(read::Reader::open(files, &|name| std::env::var_os(name), |_, _| Ok(()))?.read(part)?.0)
}

fn load_in(files: &[PathBuf], environment: read::Environment, check: Check) -> Result<Settings, Problems> {
    let (settings, secrets) = read::Reader::open(files, environment, check)?.read(sections::settings)?;
    Ok(Settings { secrets, ..settings })
}
