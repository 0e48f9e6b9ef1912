//! The commands and flags of `siding parked`.

use std::{path::PathBuf, time::Duration};

use clap::{ArgGroup, Args, Subcommand, ValueEnum};

use super::values::{count, later, time};
use crate::{
    model::{ActionId, Filter, Statuses, Timestamp, parse_duration},
    ops::Separator,
};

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
    ///
    /// With --set or --replace, correct every message that a filter matches.
    Edit(Edit),
    /// Send messages again, now, with fresh tries
    Retry {
        /// Then, and not now: 06:00, 'tomorrow 06:00', RFC 3339, or a wait such as 2h
        #[arg(long, value_name = "TIME", value_parser = later, conflicts_with = "wait")]
        at: Option<Timestamp>,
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
    /// Take back a correction, a hold or a deletion, for the messages that have not been sent since
    Undo {
        /// As the action, or `siding audit`, gave it
        action_id: i64,
        #[command(flatten)]
        confirming: Confirming,
    },
    /// Show how far an action came and which messages it took, or stop it
    Action {
        /// As the action, or `siding audit`, gave it
        action_id: i64,
        /// Stop it, if it is running
        #[arg(long)]
        stop: bool,
        #[command(flatten)]
        paging: Paging,
    },
    /// Leave the text of --note on messages, or on an error group
    Note(Selection),
    /// Say who looks after messages, or an error group
    Assign {
        /// A person or a team; me is you, and '' nobody
        #[arg(long, value_name = "NAME")]
        to: String,
        #[command(flatten)]
        selection: Selection,
    },
    /// Print parked messages with their payloads
    Export {
        /// How to write them; --json means jsonl
        #[arg(long, default_value = "csv")]
        format: ExportFormat,
        /// Only these JSON or XML values, as CSV for `parked import`: '$.ponum,$.siteid'
        #[arg(long, value_name = "PATH,…", conflicts_with = "format")]
        fields: Option<String>,
        /// Between the cells; Excel expects semicolon where a comma is the decimal sign [default: comma]
        #[arg(long, requires = "fields")]
        separator: Option<Separator>,
        /// Only the oldest N
        #[arg(long, value_name = "N", value_parser = count)]
        limit: Option<u64>,
        #[command(flatten)]
        filter: FilterFlags,
    },
    /// Correct messages from an edited `parked export --fields`
    Import(Import),
}

#[derive(Args)]
pub struct Import {
    /// The spreadsheet, saved as CSV; - is standard input
    pub file: PathBuf,
    /// Take every cell as it stands, even a lost zero or a respelt date
    #[arg(long)]
    pub as_typed: bool,
    /// Retry the messages that it changes
    #[arg(long, required_if_eq("wait", "true"))]
    pub retry: bool,
    /// The time of that retry: 06:00, 'tomorrow 06:00', RFC 3339, or a wait such as 2h
    #[arg(long, value_name = "TIME", value_parser = later, requires = "retry", conflicts_with = "wait")]
    pub at: Option<Timestamp>,
    #[command(flatten)]
    pub wait: Wait,
    #[command(flatten)]
    pub confirming: Confirming,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ExportFormat {
    Csv,
    Jsonl,
}

impl ExportFormat {
    /// The last part of an export's route.
    pub fn file(self) -> &'static str {
        if self == Self::Csv { "export.csv" } else { "export.jsonl" }
    }
}

#[derive(Args)]
#[command(group = ArgGroup::new("changes").multiple(true).conflicts_with_all(["file", "revision"]))]
pub struct Edit {
    /// The message's id; or give a filter
    #[arg(conflicts_with_all = ["FilterFlags", "limit"])]
    pub id: Option<i64>,
    /// The new payload; - is standard input [default: open $VISUAL or $EDITOR]
    #[arg(conflicts_with_all = ["FilterFlags", "limit"])]
    pub file: Option<PathBuf>,
    /// Refuse if the message is no longer at this revision
    #[arg(long, value_name = "N")]
    pub revision: Option<u32>,
    /// Set a JSON or XML value, as in '$.siteid=BEDFORD' or '//SITEID=BEDFORD'; may be repeated
    #[arg(long, value_name = "PATH=VALUE", group = "changes")]
    pub set: Vec<String>,
    /// Only where the value is this; one for each --set
    #[arg(long, value_name = "VALUE", requires = "set", allow_negative_numbers = true)]
    pub was: Vec<String>,
    /// Replace this text wherever it stands, after any --set; may be repeated
    #[arg(long, num_args = 2, value_names = ["OLD", "NEW"], group = "changes", allow_hyphen_values = true)]
    pub replace: Vec<String>,
    /// Correct the messages that wait behind these too
    #[arg(long, requires = "changes")]
    pub behind: bool,
    /// Only the oldest N that would change
    #[arg(long, value_name = "N", value_parser = count)]
    pub limit: Option<u64>,
    /// Retry it once the edit is saved
    #[arg(long, required_if_eq("wait", "true"))]
    pub retry: bool,
    /// The time of that retry: 06:00, 'tomorrow 06:00', RFC 3339, or a wait such as 2h
    #[arg(long, value_name = "TIME", value_parser = later, requires = "retry", conflicts_with = "wait")]
    pub at: Option<Timestamp>,
    #[command(flatten)]
    pub wait: Wait,
    #[command(flatten)]
    pub confirming: Confirming,
    #[command(flatten)]
    pub filter: FilterFlags,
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
    #[command(flatten)]
    pub confirming: Confirming,
    #[command(flatten)]
    pub filter: FilterFlags,
}

#[derive(Args)]
pub struct Confirming {
    /// Count them, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Act on a filter without asking
    #[arg(short, long)]
    pub yes: bool,
    /// Act on just what a --dry-run --json found, which gave this id
    #[arg(long, value_name = "ID", conflicts_with = "dry_run")]
    pub selection: Option<String>,
    /// Why, for the audit trail
    #[arg(long)]
    pub note: Option<String>,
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
    /// With this text in the key, error or payload, in any letter case
    #[arg(long)]
    text: Option<String>,
    /// Parked at or after this time: RFC 3339, or how long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Parked before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    /// Whose error this rule matched
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,
    /// Assigned to this name; me is you
    #[arg(long, value_name = "NAME")]
    assignee: Option<String>,
    /// Assigned to you
    #[arg(long, conflicts_with = "assignee")]
    mine: bool,
    /// Edited; or with =false, never edited
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    edited: Option<bool>,
    /// Taken by this action
    #[arg(long = "action-id", value_name = "ID")]
    taken_by: Option<i64>,
}

impl From<FilterFlags> for Filter {
    fn from(flags: FilterFlags) -> Self {
        Self {
            queue: flags.queue,
            status: flags.status,
            partition: flags.partition,
            key: flags.key,
            system: flags.system,
            interface: flags.interface,
            endpoint: flags.endpoint,
            error_group: flags.error_group,
            text: flags.text,
            since: flags.since,
            until: flags.until,
            assignee: flags.assignee.or(flags.mine.then(|| "me".into())),
            rule: flags.rule,
            edited: flags.edited,
            action_id: flags.taken_by.map(ActionId),
        }
    }
}
