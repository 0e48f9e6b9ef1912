//! The commands and flags of `siding parked`.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Subcommand, ValueEnum};

use super::values::{count, time};
use crate::model::{Filter, Statuses, Timestamp, parse_duration};

#[derive(Subcommand)]
pub enum Parked {
    /// Count parked messages by the cause of their errors
    Groups(Listing),
    /// List parked messages, oldest first
    List(Listing),
    /// Show one message with its payload, tries and edits
    Show {
        /// The message's id
        id: i64,
        /// Print only the payload, byte for byte unless to a terminal
        #[arg(long)]
        payload: bool,
        /// The payload's revision; 0 is the original [default: the latest]
        #[arg(long, value_name = "N")]
        revision: Option<u32>,
    },
    /// Correct the payload of a message on hold; the original is kept
    Edit(Edit),
    /// Send messages again, now, with fresh tries
    Retry {
        #[command(flatten)]
        wait: Wait,
        #[command(flatten)]
        selection: Selection,
    },
    /// Keep messages from being sent until they are retried
    Hold(Selection),
    /// Give up on messages and free their lanes; a filter takes waiting ones only if --status names them
    Delete(Selection),
    /// Bring deleted messages back, on hold
    Reopen(Selection),
    /// Print parked messages with their payloads
    Export {
        /// How to write them; --json means jsonl
        #[arg(long, default_value = "csv")]
        format: ExportFormat,
        /// Only the oldest N
        #[arg(long, value_name = "N", value_parser = count)]
        limit: Option<u64>,
        #[command(flatten)]
        filter: FilterFlags,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ExportFormat {
    Csv,
    Jsonl,
}

#[derive(Args)]
pub struct Edit {
    /// The message's id
    pub id: i64,
    /// The new payload; - is standard input [default: open $VISUAL or $EDITOR]
    pub file: Option<PathBuf>,
    /// Refuse if the message is no longer at this revision
    #[arg(long, value_name = "N")]
    pub revision: Option<u32>,
    /// Why, for the audit trail
    #[arg(long)]
    pub note: Option<String>,
    /// Retry it once the edit is saved
    #[arg(long, required_if_eq("wait", "true"))]
    pub retry: bool,
    #[command(flatten)]
    pub wait: Wait,
}

#[derive(Args)]
pub struct Wait {
    /// Wait for the outcomes and count them; exit with 1 unless all were delivered
    #[arg(long)]
    pub wait: bool,
    /// Stop waiting when nothing has moved for this long
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration, requires = "wait")]
    pub timeout: Duration,
}

#[derive(Args)]
pub struct Selection {
    /// The messages' ids; or give a filter
    #[arg(value_name = "ID", conflicts_with_all = ["FilterFlags", "limit"])]
    pub ids: Vec<i64>,
    /// Only the oldest N that match
    #[arg(long, value_name = "N", value_parser = count)]
    pub limit: Option<u64>,
    /// Count them, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Act on a filter without asking
    #[arg(short, long)]
    pub yes: bool,
    /// Why, for the audit trail
    #[arg(long)]
    pub note: Option<String>,
    #[command(flatten)]
    pub filter: FilterFlags,
}

#[derive(Args)]
pub struct Listing {
    #[command(flatten)]
    pub paging: Paging,
    #[command(flatten)]
    pub filter: FilterFlags,
}

#[derive(Args)]
pub struct Paging {
    /// Show at most N
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = count)]
    pub limit: u64,
    /// Carry on where an earlier listing ended
    #[arg(long, value_name = "CURSOR")]
    pub after: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Filter")]
pub struct FilterFlags {
    /// In this queue
    #[arg(long)]
    queue: Option<String>,
    /// Comma-separated: retry, hold, waiting, delivered, deleted, open or all
    #[arg(long)]
    status: Option<Statuses>,
    /// From this partition
    #[arg(long, value_name = "N")]
    partition: Option<i32>,
    /// With this Kafka key
    #[arg(long)]
    key: Option<String>,
    /// From or to this external system
    #[arg(long)]
    system: Option<String>,
    /// Of this interface
    #[arg(long)]
    interface: Option<String>,
    /// Bound for this end point
    #[arg(long)]
    endpoint: Option<String>,
    /// In this error group, as `parked groups` names it
    #[arg(long, value_name = "GROUP")]
    error_group: Option<String>,
    /// With this text in the error or the payload, in any letter case
    #[arg(long)]
    text: Option<String>,
    /// Parked at or after this time: RFC 3339, or how long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Parked before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
}

impl From<FilterFlags> for Filter {
    fn from(flags: FilterFlags) -> Self {
        let FilterFlags { queue, status, partition, key, system, interface, endpoint, error_group, text, since, until } =
            flags;
        Self { queue, status, partition, key, system, interface, endpoint, error_group, text, since, until }
    }
}
