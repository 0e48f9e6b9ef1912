//! `siding backup`: a copy of the SQLite store, whether or not the service is running.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::{
    Usage, config_files,
    output::{self, messages, number, say},
};
use crate::{
    config::{self, Database},
    store::{self, Backup},
};

pub async fn run(files: &[PathBuf], file: &Path, as_json: bool) -> Result<()> {
    let Database::Sqlite(database) = config::load_database(&config_files(files))? else {
        let advice = "service.database is PostgreSQL, and backup copies SQLite only; use pg_dump --format=custom";
        return Err(Usage(advice.into()).into());
    };
    if file == "-" {
        return Err(Usage("a backup cannot go to standard output; name a file".into()).into());
    }
    let Backup { bytes, parked } = store::back_up(&database, file).await?;
    if as_json {
        return output::json(&json!({ "file": file.to_string_lossy(), "bytes": bytes, "parked": parked }));
    }
    let (from, to) = (database.display(), file.display());
    say(format!("Copied {from} to {to}: {} bytes, with {} parked.", number(bytes), messages(parked)))
}
