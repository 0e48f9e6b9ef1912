//! Why a configuration was not applied.

use std::{sync::Arc, time::Instant};

use crate::{
    config::{Files, Problems, Refusal, Settings},
    model::{QueueName, Remedy},
    store::{self, Conflict},
};

#[derive(Debug, thiserror::Error)]
pub enum NotApplied {
    #[error("{0}")]
    Mistaken(#[from] Problems),
    /// With the first of the queues whose parked messages forbid it.
    #[error("{0}\nTo see the parked messages: siding parked list --queue {1}")]
    Forbidden(Problems, QueueName),
    #[error("{0}")]
    Store(#[from] store::Error),
    #[error("{0}")]
    Busy(&'static str),
}

impl NotApplied {
    pub fn unless_empty(conflicts: Vec<Conflict>, settings: &Settings) -> Result<(), Self> {
        let Some(first) = conflicts.first().map(|conflict| conflict.name.clone()) else { return Ok(()) };
        let refusal = |Conflict { name, section, key, message }: Conflict| match key {
            Some(key) => Refusal::new(&[section, &name, key], "cannot change yet", message),
            None => Refusal::new(&[section, &name], "cannot be removed yet", message),
        };
        Err(Self::Forbidden(settings.refuse(conflicts.into_iter().map(refusal)), first))
    }

    /// Each cause on one line, with its file and line if it has those.
    pub fn lines(&self) -> Vec<String> {
        match self {
            Self::Mistaken(problems) | Self::Forbidden(problems, _) => problems.lines().to_vec(),
            Self::Store(_) | Self::Busy(_) => vec![self.to_string()],
        }
    }

    /// The lines, and the command that helps with parked messages.
    pub fn briefly(&self) -> String {
        let command = matches!(self, Self::Forbidden(..)).then(|| self.remedy().command());
        self.lines().join("\n") + &command.unwrap_or_default()
    }

    pub(super) fn remedy(&self) -> Remedy {
        match self {
            Self::Forbidden(_, queue) => Remedy::ReviewParked { queue: queue.clone() },
            _ => Remedy::Reload,
        }
    }

    /// What ends a start. Parked messages are no mistake of the file's, so a supervisor may try again.
    pub(super) fn into_fatal(self) -> anyhow::Error {
        match self {
            Self::Mistaken(problems) => problems.into(),
            other => anyhow::Error::msg(other.briefly()),
        }
    }
}

/// What a node remembers of a reload that failed.
pub(super) struct Refused {
    /// As that reload read them.
    pub files: Arc<Files>,
    pub lines: Vec<String>,
    pub remedy: Remedy,
    /// When to try again, if the same files may then be accepted.
    pub again_at: Option<Instant>,
}
