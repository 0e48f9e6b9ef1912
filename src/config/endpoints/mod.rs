//! `[endpoints.NAME]`: the keys that every type has. A template or an expression is kept as text known to compile.

mod amqp;
mod batch;
mod file;
mod http;
mod http_auth;
mod kafka;
mod maximo;
mod sql;
mod statement;

use std::time::Duration;

pub use self::{
    amqp::{AmqpBody, AmqpTarget},
    batch::{Batch, BatchFormat},
    file::Directory,
    http::Http,
    http_auth::{HttpAuth, OAuth2},
    kafka::KafkaTopic,
    maximo::Maximo,
    sql::Sql,
    statement::Statement,
};
use super::{
    providers::Providers,
    reader::{Declarations, Shape, Table, keys, kinds::*, units::*},
};

#[derive(Debug)]
pub struct Endpoint {
    pub timeout: Duration,
    pub hold_on_timeout: bool,
    pub max_in_flight: Option<usize>,
    /// The least time between two tries, from `rate_limit`.
    pub spacing: Option<Duration>,
    /// `None` turns it off.
    pub down_after: Option<u32>,
    pub batch: Option<Batch>,
    pub target: Target,
}

#[derive(Debug)]
pub enum Target {
    Amqp(AmqpTarget),
    Http(Http),
    Maximo(Maximo),
    Sql(Sql),
    File(Directory),
    Kafka(KafkaTopic),
}

#[derive(Clone, Copy)]
pub enum Type {
    Http,
    Maximo,
    Sql,
    File,
    Kafka,
    Amqp,
}

const TYPES: &[(&str, Type, Declarations)] = &[
    ("http", Type::Http, http::Keys::declarations),
    ("maximo", Type::Maximo, maximo::Keys::declarations),
    ("sql", Type::Sql, sql::Keys::declarations),
    ("file", Type::File, file::Keys::declarations),
    ("kafka", Type::Kafka, kafka::Keys::declarations),
    ("amqp", Type::Amqp, amqp::Keys::declarations),
];

keys! {
    pub struct Keys {
        /// The kind of target.
        r#type: Option<Type> = types(TYPES).required("\"http\""),
        /// For one try.
        timeout: Duration = duration(MILLISECOND..=HOUR).or("20s"),
        /// hold is for a target that must never get a repeat.
        on_timeout: bool = choice(&[("retry", false), ("hold", true)]).or("retry"),
        /// Tries at once on each node.
        max_in_flight: Option<usize> = number(1..=100_000),
        /// On each node.
        rate_limit: Option<Duration> = parsed(parse_rate).like(&["100/s", "5/10m"]),
        /// This many errors such as 500 in a row mean an outage. 0 turns that off.
        down_after: u32 = number(0..=1_000_000).or("20"),
        /// Several messages to a request, for http, maximo and sql.
        batch = later(Shape::Table(batch::Keys::declarations)),
    }
}

pub fn read(table: &Table, providers: &Providers) -> Option<Endpoint> {
    let keys = Keys::of(table);
    let kind = table.of_type(keys.r#type.value)?;
    let support = match kind {
        Type::Http => batch::Support::Http,
        Type::Maximo => batch::Support::Maximo,
        Type::Sql => batch::Support::Sql,
        Type::File | Type::Kafka | Type::Amqp => batch::Support::None,
    };
    let (batch, format) = batch::read(&keys.batch, support).unzip();
    Some(Endpoint {
        timeout: keys.timeout.value,
        hold_on_timeout: keys.on_timeout.value,
        max_in_flight: keys.max_in_flight.value,
        spacing: keys.rate_limit.value,
        down_after: Some(keys.down_after.value).filter(|count| *count > 0),
        batch,
        target: match kind {
            Type::Http => Target::Http(http::read(table, format.unwrap_or_default())?),
            Type::Maximo => Target::Maximo(maximo::read(table, &keys.batch)?),
            Type::Sql => Target::Sql(sql::read(table)?),
            Type::File => Target::File(file::read(table)?),
            Type::Amqp => Target::Amqp(amqp::read(table, providers)?),
            Type::Kafka => Target::Kafka(kafka::read(table, providers)?),
        },
    })
}
