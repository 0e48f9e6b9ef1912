//! Every command and flag. The doc comments are the help.

use std::{ffi::OsString, net::SocketAddr, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};

use crate::{
    model::{Filter, Statuses, Timestamp, parse_duration},
    ops::Position,
};

/// Delivers Kafka messages to other systems, parks what fails, and loses none
#[derive(Parser)]
#[command(name = "siding", bin_name = "siding", version, max_term_width = 100)]
#[command(
    after_help = "A token is read from SIDING_TOKEN. Exit status: 0 done, 1 failed, 2 bad usage or configuration."
)]
pub struct Cli {
    /// The configuration; repeat it to override earlier files [default: queues.toml]
    #[arg(short, long, value_name = "FILE", env = "SIDING_CONFIG", hide_env_values = true)]
    #[arg(global = true, help_heading = "Global options")]
    pub config: Vec<PathBuf>,
    /// Where the service listens [default: the configuration's service.listen]
    #[arg(long, env = "SIDING_URL", hide_env_values = true, global = true, help_heading = "Global options")]
    pub url: Option<String>,
    /// Print JSON for scripts instead of tables
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Try Siding with sample traffic; it needs no configuration and no Kafka
    Demo {
        /// Where the demo's console and API listen
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8480", value_parser = address)]
        listen: SocketAddr,
    },
    /// Write a starting configuration; a file that exists is left alone
    Init {
        /// IBM Maximo's four queues, in place of one plain queue
        #[arg(long)]
        maximo: bool,
    },
    /// Run the service
    Serve {
        /// Run every active instance once, retry what is due, and exit: 3 if anything is left parked or undelivered
        #[arg(long)]
        once: bool,
        /// Reload whenever the configuration's files change; secrets and certificates are always followed
        #[arg(long, conflicts_with = "once")]
        watch: bool,
    },
    /// Have the running service read its configuration again, and replace only what has changed
    Reload {
        /// Only list what would change
        #[arg(long)]
        dry_run: bool,
        /// Why, for the audit trail
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// Check the configuration, and show when each instance would run
    Check {
        /// Also try the brokers, topics, schema registries and database
        #[arg(long)]
        connect: bool,
    },
    /// Show which route a sample takes and the request it would make; this sends nothing and needs no broker
    Route(Route),
    /// Show queues, partitions, lag, and why anything is not moving
    Status {
        /// Only the queues and sources with such a name; * and ? are wildcards
        #[arg(value_name = "PATTERN")]
        patterns: Vec<String>,
        /// Only those that are not moving, or have failed messages, a warning or an alert
        #[arg(long)]
        problems: bool,
    },
    /// Write messages to a queue
    Send(Send),
    /// Find, repair and reprocess messages that failed
    #[command(subcommand)]
    Parked(Box<Parked>),
    /// Control a queue
    #[command(subcommand)]
    Queue(Queue),
    /// Stop and restart sending to an end point, for its maintenance
    #[command(subcommand)]
    Endpoint(Endpoint),
    /// List, pause, resume and run the sources that read brokers and folders
    #[command(subcommand)]
    Source(Source),
    /// List or create the queues' topics; this needs no running service
    #[command(subcommand)]
    Topics(Topics),
    /// List alerts, or test their notices
    #[command(subcommand)]
    Alerts(Alerts),
    /// Show what happened to a business record, in queues with `tracking`
    Track(Track),
    /// Print the password_hash for a console user; the password is asked for, or read from standard input
    HashPassword,
    /// Show who did what, newest first
    Audit {
        /// Only the entries about this queue
        #[arg(long)]
        queue: Option<String>,
        #[command(flatten)]
        paging: Paging,
    },
    /// Copy the SQLite database, whether or not the service is running
    Backup {
        /// The copy; it must not exist yet
        file: PathBuf,
    },
    /// Print the configuration's JSON Schema, for editors
    Schema,
    /// Print a shell's completion script
    Completions {
        /// The shell that will read it
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Subcommand)]
pub enum Alerts {
    /// List the open alerts, newest first, with what to do about each
    List {
        /// Include those that have cleared
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        paging: Paging,
    },
    /// Have the service send a test notice now; it fails if a server does not accept it
    Test {
        /// The NAME of one [alerts.NAME] [default: all of them]
        name: Option<String>,
    },
}

#[derive(Args)]
pub struct Track {
    /// The value of a queue's tracking.search, such as a work order's number, or a message id
    pub search: String,
    /// Only in this queue
    #[arg(long)]
    pub queue: Option<String>,
    /// Print only the stored payload of the message with this id, byte for byte unless to a terminal
    #[arg(long, conflicts_with = "queue")]
    pub payload: bool,
    #[command(flatten)]
    pub paging: Paging,
}

#[derive(Args)]
pub struct Send {
    /// The queue's name
    pub queue: String,
    /// Each file is one message; none, or -, is standard input
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub labels: Labels,
    /// Each line that is not blank is one message
    #[arg(long)]
    pub lines: bool,
}

#[derive(Args)]
pub struct Route {
    /// The queue's name
    pub queue: String,
    /// A payload, or a whole Maximo envelope; - is standard input
    #[arg(default_value = "-")]
    pub file: PathBuf,
    #[command(flatten)]
    pub labels: Labels,
}

#[derive(Args)]
pub struct Labels {
    /// The Kafka key; messages with the same key keep their order
    #[arg(long)]
    pub key: Option<OsString>,
    /// A record header; repeat it for more
    #[arg(long, value_name = "NAME=VALUE", value_parser = header)]
    header: Vec<String>,
    /// The external system that it comes from or goes to
    #[arg(long, value_name = "NAME")]
    system: Option<String>,
    /// Its enterprise service or publish channel
    #[arg(long, value_name = "NAME")]
    interface: Option<String>,
}

impl Labels {
    /// Each as `NAME=VALUE`.
    pub fn headers(&self) -> impl Iterator<Item = String> {
        let named = [("system", &self.system), ("interface", &self.interface)].into_iter();
        self.header.iter().cloned().chain(named.filter_map(|(name, value)| Some(format!("{name}={}", value.as_ref()?))))
    }
}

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

#[derive(Subcommand)]
pub enum Queue {
    /// Stop delivering, until resumed; a restart does not undo it
    Pause(Control),
    /// Deliver again after a pause
    Resume(Control),
    /// Start a run now, whatever the schedule
    Run(Control),
    /// Show the recent runs of a queue's instances
    Runs {
        /// The queue's name
        queue: String,
        #[command(flatten)]
        paging: Paging,
    },
    /// Move the queue's position, skipping or replaying messages
    Seek {
        #[command(flatten)]
        control: Control,
        /// An offset, an RFC 3339 time, earliest, latest or committed
        #[arg(long, value_name = "POSITION")]
        to: Position,
        /// Count what would be skipped or replayed, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Do not ask first, even at a terminal
        #[arg(short, long)]
        yes: bool,
    },
    /// Put the message that is stuck, or else the next unread one, on hold
    HoldNext(Control),
    /// Look at the messages in the topic without consuming them
    Browse {
        /// The queue's name
        queue: String,
        /// Only this partition
        #[arg(long, value_name = "N")]
        partition: Option<i32>,
        /// An offset, an RFC 3339 time, earliest, latest or committed [default: the first unread]
        #[arg(long, value_name = "POSITION")]
        from: Option<Position>,
        #[command(flatten)]
        paging: Paging,
    },
}

#[derive(Args)]
pub struct Control {
    /// The queue's name
    pub queue: String,
    /// Only this partition
    #[arg(long, value_name = "N")]
    pub partition: Option<i32>,
    /// Why, for the audit trail
    #[arg(long)]
    pub note: Option<String>,
}

#[derive(Subcommand)]
pub enum Endpoint {
    /// Stop sending to it, until resumed; no tries are used meanwhile
    Pause(EndpointControl),
    /// Send to it again
    Resume(EndpointControl),
}

#[derive(Args)]
pub struct EndpointControl {
    /// The end point's name
    pub name: String,
    /// Why, for the audit trail
    #[arg(long)]
    pub note: Option<String>,
}

#[derive(Subcommand)]
pub enum Source {
    /// Show each source and its state
    List,
    /// Stop taking messages, until resumed; they stay with the broker or in the folder
    Pause(SourceControl),
    /// Take messages again
    Resume(SourceControl),
    /// Run a directory source now, whatever its schedule
    Run(SourceControl),
}

#[derive(Args)]
pub struct SourceControl {
    /// The source's name
    pub name: String,
    /// Why, for the audit trail
    #[arg(long)]
    pub note: Option<String>,
}

#[derive(Subcommand)]
pub enum Topics {
    /// Show each queue's topic as Kafka has it
    List,
    /// Create the topics that do not exist; others are left as they are
    Create(CreateTopics),
}

#[derive(Args)]
pub struct CreateTopics {
    /// Only the topics of these queues or sources
    #[arg(value_name = "QUEUE")]
    pub queues: Vec<String>,
    /// Partitions for each [default: 3 for a continuous queue, otherwise 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..=10_000))]
    pub partitions: Option<i32>,
    /// Copies of each partition [default: the broker's]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..=100))]
    pub replication: Option<i32>,
    /// How long Kafka keeps a message [default: the queue's retention, else the broker's]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub retention: Option<Duration>,
}

fn count(text: &str) -> Result<u64, &'static str> {
    text.parse().ok().filter(|count| *count > 0).ok_or("write a whole number, 1 or more")
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "write an address and a port, such as 127.0.0.1:8480")
}

fn header(text: &str) -> Result<String, &'static str> {
    text.find('=').filter(|at| *at > 0).map(|_| text.into()).ok_or("write a header as NAME=VALUE")
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = |_| parse_duration(text).map(|ago| Timestamp::now() - ago);
    text.parse().or_else(ago).map_err(|_| "write a time such as 2030-01-31T08:00:00Z, or how long ago, such as 2h")
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory as _;

    fn help(command: &mut clap::Command) -> String {
        let own =
            format!("$ {} --help\n{}\n", command.get_bin_name().unwrap_or("siding").to_owned(), command.render_help());
        let below = command.get_subcommands_mut().filter(|command| command.get_name() != "help");
        below.fold(own, |text, command| text + &help(command))
    }

    #[test]
    fn the_help_changes_only_on_purpose() {
        let mut command = super::Cli::command().term_width(100);
        command.build();
        insta::assert_snapshot!("help", help(&mut command));
    }
}
