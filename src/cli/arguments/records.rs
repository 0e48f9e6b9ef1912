//! The commands and flags for the records that Siding keeps: `siding track`, `siding audit` and `siding erase`.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};

use super::{
    parked::{ExportFormat, Paging},
    values::time,
};
use crate::model::{Timestamp, TrackedStatus};

#[derive(Args)]
#[command(subcommand_negates_reqs = true, disable_help_subcommand = true)]
pub struct Track {
    #[command(subcommand)]
    pub command: Option<TrackCommand>,
    /// A value of a queue's tracking.search, such as a work order's number; its start and a *; or a message id
    #[arg(required = true)]
    pub search: Option<String>,
    /// Only in this queue
    #[arg(long, global = true)]
    pub queue: Option<String>,
    /// Print only the stored payload of the message with this id, byte for byte unless to a terminal
    #[arg(long, conflicts_with = "queue")]
    pub payload: bool,
    /// With --payload: as it was last edited, not as it was received
    #[arg(long, requires = "payload")]
    pub edited: bool,
    #[command(flatten)]
    pub paging: Paging,
}

#[derive(Subcommand)]
pub enum TrackCommand {
    /// List the messages that were read in a period, with their receipts
    Export {
        #[command(flatten)]
        period: Period,
        /// Only those of this external system
        #[arg(long, value_name = "NAME")]
        system: Option<String>,
        /// Only those of this interface
        #[arg(long, value_name = "NAME")]
        interface: Option<String>,
        /// Only those that stand so now
        #[arg(long, ignore_case = true)]
        status: Option<TrackedStatus>,
        /// For a spreadsheet, or for scripts [default: csv; with --json, jsonl]
        #[arg(long, ignore_case = true)]
        format: Option<ExportFormat>,
    },
    /// Say what became of each business number in a file
    Reconcile {
        /// One number in each row, as a spreadsheet saves it; - is standard input
        file: PathBuf,
        /// The column with the numbers, by its heading or its number
        #[arg(long, value_name = "HEADING")]
        column: Option<String>,
        #[command(flatten)]
        period: Period,
        /// Print a file in place of a table
        #[arg(long, ignore_case = true)]
        format: Option<ExportFormat>,
    },
}

#[derive(Args)]
pub struct Period {
    /// From this time on: a date such as 2030-01-01, an RFC 3339 time, or how long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub since: Option<Timestamp>,
    /// Before this time; a date is the start of that day
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub until: Option<Timestamp>,
}

#[derive(Args)]
pub struct Audit {
    /// Only the entries about this queue
    #[arg(long)]
    pub queue: Option<String>,
    /// Only what this user or token did
    #[arg(long, value_name = "NAME")]
    pub actor: Option<String>,
    /// Only these actions, such as read,export
    #[arg(long, value_name = "ACTIONS")]
    pub action: Option<String>,
    #[command(flatten)]
    pub period: Period,
    /// Export every entry that matches
    #[arg(long, ignore_case = true, conflicts_with_all = ["limit", "after"])]
    pub format: Option<ExportFormat>,
    #[command(flatten)]
    pub paging: Paging,
}

#[derive(Args)]
#[command(group = ArgGroup::new("value").required(true))]
pub struct Erase {
    /// Every message that holds this text, in any letter case
    #[arg(long, group = "value")]
    pub text: Option<String>,
    /// Every message with this search value, order_by value or key
    #[arg(long, value_name = "VALUE", group = "value")]
    pub search: Option<String>,
    /// Also the open messages, which are then never delivered
    #[arg(long)]
    pub open: bool,
    /// Show what would be erased, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Erase without asking
    #[arg(short, long)]
    pub yes: bool,
    /// Erase only if the same is found as by the --dry-run that gave this id
    #[arg(long, value_name = "ID", conflicts_with = "dry_run")]
    pub selection: Option<String>,
    /// Why, for the audit trail, such as the request's number
    #[arg(long)]
    pub note: Option<String>,
}
