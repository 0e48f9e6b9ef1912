//! Copies a SQLite store as of one moment. It only reads, so a running service neither waits for it nor is changed.

use std::{error::Error as AnyError, fs::File, path::Path};

use sqlx::{ConnectOptions as _, Connection as _, SqliteConnection, sqlite::SqliteConnectOptions};

use super::{Error, Result};

pub struct Backup {
    pub bytes: u64,
    /// Open parked messages.
    pub parked: u64,
}

/// `to` appears only once it is whole, checked and on disk, and never replaces a file.
pub async fn back_up(database: &Path, to: &Path) -> Result<Backup> {
    let refusal = |cause: &dyn std::fmt::Display| {
        Error::Refused(format!("cannot copy {} to {}: {cause}", database.display(), to.display()))
    };
    if database.try_exists().is_ok_and(|exists| !exists) {
        return Err(refusal(&"there is no such database; check service.database"));
    } else if to.symlink_metadata().is_ok() {
        return Err(refusal(&"that name is taken, and a backup replaces nothing; name a new file"));
    }
    copy(database, to).await.map_err(|cause| refusal(&cause))
}

async fn copy(database: &Path, to: &Path) -> std::result::Result<Backup, Box<dyn AnyError>> {
    let to = std::path::absolute(to)?;
    let folder = to.parent().filter(|folder| folder.is_dir()).ok_or("its folder does not exist")?;
    // Readable by its owner alone, as the store is. SQLite writes into a file that is empty.
    let draft = tempfile::Builder::new().prefix(".siding-backup-").tempfile_in(folder)?;
    let name = draft.path().to_str().ok_or("the name of its folder is not UTF-8")?;

    let mut original = read_only(database).await?;
    sqlx::query("VACUUM INTO ?").bind(name).execute(&mut original).await?;
    original.close().await?;

    let mut copy = read_only(draft.path()).await?;
    let verdict: String = sqlx::query_scalar("PRAGMA quick_check(1)").fetch_one(&mut copy).await?;
    if verdict != "ok" {
        return Err(format!("the copy is damaged: {verdict}").into());
    }
    let parked = sqlx::query_scalar("SELECT COALESCE(SUM(retry_rows + hold_rows + waiting_rows), 0) FROM cursors");
    let parked = parked.fetch_one(&mut copy).await.map_err(|error| format!("it is not Siding's database: {error}"))?;
    copy.close().await?;

    draft.as_file().sync_all()?;
    let bytes = draft.persist_noclobber(&to).map_err(|failure| failure.error)?.metadata()?.len();
    File::open(folder)?.sync_all()?;
    Ok(Backup { bytes, parked })
}

async fn read_only(path: &Path) -> sqlx::Result<SqliteConnection> {
    SqliteConnectOptions::new().filename(path).read_only(true).disable_statement_logging().connect().await
}
