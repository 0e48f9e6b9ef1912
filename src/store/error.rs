//! What can go wrong with the database, and whom it stops.

use std::{sync::Arc, time::Duration};

use crate::model::format_duration;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("the database failed: {0}")]
    Database(#[from] Arc<sqlx::Error>),
    #[error("the database did not answer within {} s", .0.as_secs())]
    Timeout(Duration),
    #[error("the database is read-only, as a standby is")]
    ReadOnly,
    #[error(
        "the database is too slow: renewing the lease took {:.1} s, and service.lease is {}. Raise that, or move the \
         database nearer", .took.as_secs_f64(), format_duration(*.lease)
    )]
    Slow { took: Duration, lease: Duration },
    #[error("the database has not been opened yet")]
    NotOpen,
    #[error("the database holds {0} that this version of Siding cannot read")]
    Unreadable(String),
    #[error("{0}")]
    Refused(String),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::ColumnDecode { index, .. } => Self::Unreadable(format!("a value in column {index}")),
            other => Self::Database(Arc::new(other)),
        }
    }
}

impl Error {
    /// PostgreSQL's SQLSTATE, which has five characters, or SQLite's result code.
    fn code(&self) -> Option<String> {
        let Self::Database(error) = self else { return None };
        Some(error.as_database_error()?.code()?.into_owned())
    }

    fn has_state(&self, prefixes: &[&str]) -> bool {
        self.code().is_some_and(|code| code.len() == 5 && prefixes.iter().any(|prefix| code.starts_with(prefix)))
    }

    /// Whether one statement's data is at fault, while the database works.
    pub fn is_about_data(&self) -> bool {
        /// Too big, a constraint, a mismatch.
        const SQLITE: [u32; 3] = [18, 19, 20];
        let sqlite = self.code().filter(|code| code.len() < 5).and_then(|code| code.parse::<u32>().ok());
        matches!(self, Self::Unreadable(_) | Self::Refused(_))
            || self.has_state(&["22", "23", "54", "P0"])
            || sqlite.is_some_and(|code| SQLITE.contains(&(code & 0xff)))
    }

    /// The server has ended a transaction that this node left idle, as a frozen node does.
    pub(super) fn is_own_delay(&self) -> bool {
        self.has_state(&["25P03"])
    }

    /// Whether the server is gone, going or no longer the one that takes writes.
    pub fn is_away(&self) -> bool {
        match self {
            Self::Database(error) if error.as_database_error().is_none() => {
                matches!(**error, sqlx::Error::Io(_) | sqlx::Error::Protocol(_) | sqlx::Error::PoolTimedOut)
            }
            Self::Database(_) => self.has_state(&["08", "25006", "53", "57P"]),
            Self::Timeout(_) | Self::ReadOnly | Self::Slow { .. } | Self::NotOpen => true,
            Self::Unreadable(_) | Self::Refused(_) => false,
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;
