//! `[endpoints.NAME]`: the keys that every type has. A template or an expression is kept as text known to compile.

mod amqp;
mod batch;
mod file;
mod http;
mod http_auth;
mod kafka;
mod maximo;
mod sql;

use std::time::Duration;

pub use self::{
    amqp::{AmqpBody, AmqpTarget},
    batch::{Batch, BatchFormat},
    file::{Directory, FlatFile},
    http::{Http, METHODS, headers as http_headers},
    http_auth::HttpAuth,
    kafka::KafkaTopic,
    maximo::Maximo,
    sql::{Sql, SqlStep},
};
use super::{
    providers::Providers,
    reader::{Declarations, Kind, Shape, Syntax, Table, keys, kinds::*, units::*},
    weekly::{by_time, windows},
};
use crate::{
    engine::{Limits, MaxInFlight},
    model::{Timestamp, Weekly},
};

#[derive(Debug)]
pub struct Endpoint {
    pub timeout: Duration,
    pub hold_on_timeout: bool,
    pub limits: Limits,
    /// An expression.
    pub isolate_by: Option<String>,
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
        /// Tries at once on each node: a number, auto, or a table of those by the time of the week.
        max_in_flight: Option<Weekly<Option<MaxInFlight>>> = by_time(max_in_flight),
        /// Times of the week in which nothing is sent, such as "SUN 02:00-04:00".
        closed: Weekly<bool> = windows(),
        /// An expression. Each of its values is down, throttled or slow by itself.
        isolate_by: Option<String> = source(Syntax::Expression),
        /// On each node.
        rate_limit: Option<Duration> = parsed(parse_rate).like(&["100/s", "5/10m"]),
        /// This many errors such as 500 in a row mean an outage. 0 turns that off.
        down_after: u32 = number(0..=1_000_000).or("20"),
        /// Several messages to a request, for http, maximo, sql, and kafka with exactly_once.
        batch = later(Shape::Table(batch::Keys::declarations)),
    }
}

fn max_in_flight() -> Kind<Option<MaxInFlight>> {
    Kind::new(Shape::Number(1, 100_000), |value| {
        value.parse(|text| match text.replace('_', "").parse() {
            Ok(most @ 1..=100_000) => Ok(MaxInFlight::Fixed(most)),
            _ if text.eq_ignore_ascii_case("auto") => Ok(MaxInFlight::Auto),
            _ => Err("write a whole number from 1 to 100000, or \"auto\"".into()),
        })
    })
}

pub fn read(table: &Table, providers: &Providers) -> Option<Endpoint> {
    let keys = Keys::of(table);
    let kind = table.of_type(keys.r#type.value)?;
    let topic = matches!(kind, Type::Kafka).then(|| kafka::read(table, providers)).flatten();
    let support = match kind {
        Type::Http => batch::Support::Http,
        Type::Maximo => batch::Support::Maximo,
        Type::Sql => batch::Support::Sql,
        Type::Kafka if topic.as_ref().is_some_and(|topic| topic.exactly_once) => batch::Support::Transactions,
        Type::File | Type::Kafka | Type::Amqp => batch::Support::None,
    };
    if keys.closed.value.at(Timestamp::ZERO) && keys.closed.value.next_change(Timestamp::ZERO).is_none() {
        keys.closed
            .reject_key("covers the whole week, so nothing would ever be sent", "to stop sending, pause the end point");
    }
    let (batch, format) = batch::read(&keys.batch, support).unzip();
    Some(Endpoint {
        timeout: keys.timeout.value,
        hold_on_timeout: keys.on_timeout.value,
        limits: Limits {
            max_in_flight: keys.max_in_flight.value.unwrap_or_default().map(Option::unwrap_or_default),
            closed: keys.closed.value,
            spacing: keys.rate_limit.value,
            down_after: Some(keys.down_after.value).filter(|count| *count > 0),
        },
        isolate_by: keys.isolate_by.value,
        batch,
        target: match kind {
            Type::Http => Target::Http(http::read(table, format.unwrap_or_default())?),
            Type::Maximo => Target::Maximo(maximo::read(table, &keys.batch)?),
            Type::Sql => Target::Sql(sql::read(table)?),
            Type::File => Target::File(file::read(table)?),
            Type::Amqp => Target::Amqp(amqp::read(table, providers)?),
            Type::Kafka => Target::Kafka(topic?),
        },
    })
}
