//! A connection to any of the databases.

use std::time::Duration;

use secrecy::ExposeSecret as _;
use sqlx::{
    AssertSqlSafe, Column as _, ConnectOptions as _, Executor as _, SqlSafeStr as _, SqliteConnection,
    mysql::MySqlConnectOptions, sqlite::SqliteConnectOptions,
};

use super::{
    mysql,
    page::Page,
    plan::{Fault, Item, Markers, Plan},
    postgres, sqlite,
};
use crate::config::{SqlUrl, Statement};

/// A firewall may have dropped an older idle connection without a word.
pub const IDLE_LIMIT: Duration = Duration::from_mins(1);

pub enum Server {
    Postgres(Box<crate::postgres::Server>),
    MySql(Box<MySqlConnectOptions>),
    Sqlite(Box<SqliteConnectOptions>),
}

pub enum Connection {
    Postgres(postgres::Connection),
    MySql(mysql::Connection),
    Sqlite(SqliteConnection),
}

impl Server {
    /// Connects to nothing.
    pub fn new(url: &SqlUrl, timeout: Duration) -> sqlx::Result<Self> {
        Ok(match url {
            SqlUrl::Postgres(url) => Self::Postgres(crate::postgres::Server::new(url.expose_secret())?.into()),
            SqlUrl::MySql(url) => Self::MySql(mysql::options(url.expose_secret())?.disable_statement_logging().into()),
            SqlUrl::Sqlite(path) => {
                let options = SqliteConnectOptions::new().filename(path).busy_timeout(timeout / 2);
                Self::Sqlite(options.pragma("synchronous", "EXTRA").disable_statement_logging().into())
            }
        })
    }

    pub async fn connect(&self, plan: &Plan) -> Result<Connection, Fault> {
        Ok(match self {
            Self::Postgres(server) => Connection::Postgres(postgres::connect(server, plan).await?),
            Self::MySql(options) => Connection::MySql(mysql::connect(options, plan).await?),
            Self::Sqlite(options) => Connection::Sqlite(sqlite::connect(options, plan).await?),
        })
    }
}

impl Connection {
    /// Applies all of them or none. With markers, it passes over those that were applied before.
    pub async fn apply(&mut self, plan: &Plan, items: &[Item<'_>]) -> Result<(), Fault> {
        match self {
            Self::Postgres(connection) => postgres::apply(connection, plan, items).await,
            Self::MySql(connection) => mysql::apply(connection, plan, items).await,
            Self::Sqlite(link) => sqlite::apply(link, plan, items).await,
        }
    }

    /// Gives the number of markers deleted.
    pub async fn prune(&mut self, plan: &Plan, markers: &Markers, instance: &str) -> sqlx::Result<u64> {
        match self {
            Self::Postgres(connection) => postgres::prune(&mut connection.link, markers, instance).await,
            Self::MySql(connection) => mysql::prune(&mut connection.link, markers, instance).await,
            Self::Sqlite(link) => sqlite::prune(link, plan, markers, instance).await,
        }
    }

    /// The first `limit` rows, as they are now. The query can change nothing. After an error, drop the connection.
    pub async fn read(&mut self, plan: &Plan, query: &Statement, limit: usize) -> Result<Page, Fault> {
        let query = query.with(|_| String::new());
        let page = match self {
            Self::Postgres(connection) => postgres::read(&mut connection.link, &query, limit).await,
            Self::MySql(connection) => mysql::read(&mut connection.link, &query, limit).await,
            Self::Sqlite(link) => sqlite::read(link, plan, &query, limit).await,
        };
        page.map_err(Fault::setup("the query failed"))
    }

    /// The names of a query's columns, whether or not it finds a row.
    pub async fn columns(&mut self, query: &Statement) -> Result<Vec<String>, Fault> {
        fn names(prepared: impl sqlx::Statement) -> Vec<String> {
            prepared.columns().iter().map(|column| column.name().into()).collect()
        }
        let query = AssertSqlSafe(query.with(|_| String::new())).into_sql_str();
        let columns = match self {
            Self::Postgres(connection) => connection.link.prepare(query).await.map(names),
            Self::MySql(connection) => connection.link.prepare(query).await.map(names),
            Self::Sqlite(link) => link.prepare(query).await.map(names),
        };
        columns.map_err(Fault::setup("the query failed"))
    }
}
