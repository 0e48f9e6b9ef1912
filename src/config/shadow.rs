//! What `serve --shadow` puts in place of the real database and consumer groups.

use std::path::{Path, PathBuf};

use super::database::Database;

#[derive(Clone, Debug)]
pub struct Shadow {
    folder: PathBuf,
    /// Tells this run's consumer groups from any other's.
    tag: u32,
}

impl Shadow {
    /// `folder` is empty, and lasts as long as the run.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), tag: fastrand::u32(..) }
    }

    pub(super) fn database(&self) -> Database {
        Database::Sqlite(self.folder.join("shadow.db"))
    }

    /// It starts as the real one does, so that an ACL for a prefix covers both.
    pub(super) fn group_beside(&self, real: &str) -> String {
        format!("{real}.shadow-{:08x}", self.tag)
    }
}
