//! Every command and flag. The doc comments are the help.

mod parked;
mod records;
mod values;

use std::{ffi::OsString, net::SocketAddr, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, value_parser};

pub use self::parked::{Confirming, Edit, ExportFormat, Import, Listing, Paging, Parked, Selection, Wait};
pub use self::records::{Audit, Erase, Period, Track, TrackCommand};
use self::values::{address, header};
use crate::{model::parse_duration, ops::Position};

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
    /// A PEM file of authorities to trust for the service's certificate, beside the system's
    #[arg(long, value_name = "FILE", env = "SIDING_CA_FILE", hide_env_values = true)]
    #[arg(global = true, help_heading = "Global options")]
    pub ca_file: Option<PathBuf>,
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
        /// Make it from CSV exports of Maximo's settings tables, each named after its table
        #[arg(long, value_name = "FOLDER", conflicts_with = "maximo")]
        from_maximo: Option<PathBuf>,
    },
    /// Run the service
    Serve {
        /// Run every active instance once, retry what is due, and exit: 3 if anything is left parked or undelivered
        #[arg(long)]
        once: bool,
        /// Reload whenever the configuration's files change; secrets and certificates are always followed
        #[arg(long, conflicts_with = "once")]
        watch: bool,
        /// Read, route and render every queue's messages, but send nothing and leave the database and consumer groups alone
        #[arg(long)]
        shadow: bool,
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
        /// Also try the database, brokers, rights, registries, sources and end points; this sends no message
        #[arg(long)]
        connect: bool,
    },
    /// Show which route a sample takes and the request it would make; this sends nothing and needs no broker
    Route(Route),
    /// Check that samples take the route and lane, and make the request, that is expected; this needs no broker or secrets
    Test {
        /// It has a folder of samples for each queue, named after that queue
        #[arg(default_value = "samples")]
        folder: PathBuf,
        /// Save what each sample does now as what is expected of it
        #[arg(long)]
        write: bool,
    },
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
    /// List the external systems' interfaces, with their states, rates and last deliveries
    Systems {
        #[command(flatten)]
        paging: Paging,
    },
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
    /// List the rules for known errors, and how often each has matched
    Rules {
        /// Print a rule for this error group, to add to the configuration
        #[arg(long, value_name = "ERROR_GROUP")]
        for_group: Option<String>,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show who did what, newest first
    Audit(Audit),
    /// Remove a person's payloads, replies, tracking entries and alert texts; it shows them first
    Erase(Erase),
    /// Ask a service that runs with --shadow what it has found
    #[command(subcommand)]
    Shadow(Shadow),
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

#[derive(Subcommand)]
pub enum Shadow {
    /// Count what would have been sent, skipped and held, by system, interface and route
    Report,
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
    /// Each record that this path finds is one message, as with //WORKORDER or '$.orders[*]'
    #[arg(long, value_name = "PATH", conflicts_with = "lines")]
    pub split: Option<String>,
}

#[derive(Args)]
pub struct Route {
    /// The queue's name
    pub queue: String,
    /// A payload, or a whole Maximo envelope; - is standard input
    #[arg(default_value = "-")]
    pub file: PathBuf,
    /// Show what the rules would do if the target refused the message with this error
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub error: Option<String>,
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
        /// Do just what the --dry-run that gave this showed
        #[arg(long, value_name = "ID")]
        selection: Option<String>,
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
    Pause {
        #[command(flatten)]
        control: EndpointControl,
        /// Resume by itself then: 06:00, 'tomorrow 06:00', '2030-01-31 06:00', or a wait such as 2h
        #[arg(long, value_name = "TIME", value_parser = values::later)]
        until: Option<crate::model::Timestamp>,
    },
    /// Send to it again
    Resume(EndpointControl),
}

#[derive(Args)]
pub struct EndpointControl {
    /// The end point's name, or a pattern for several, such as 'sap-*'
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
    /// Run a directory or sql source now, whatever its schedule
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
