//! Finds the PostgreSQL server that takes writes, and looks again whenever that one fails.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{
    StreamExt as _,
    future::{join, join_all},
    stream::FuturesUnordered,
};
use parking_lot::Mutex;
use secrecy::{ExposeSecret as _, SecretString};
use sqlx::{Connection as _, PgConnection, PgPool, Row as _, postgres::PgPoolOptions};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    error::{Error, Result},
    pooled::{Kept, TRUSTED_IDLE},
};
use crate::postgres::{Pems, Server};

pub(super) const READ_LIMIT: Duration = Duration::from_secs(60);
pub(super) const WRITE_LIMIT: Duration = Duration::from_secs(20);
const LEAST_CONNECT_LIMIT: Duration = Duration::from_secs(5);
/// The head start that each host has on the next, so that the URL's order decides between two that take writes.
const NEXT_HOST_AFTER: Duration = Duration::from_millis(500);
const SEARCH_AGAIN: Duration = Duration::from_millis(250);

/// Each has connections of its own, so that none waits behind another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Read,
    Write,
    /// Checkpoints, and taking partitions.
    Own,
    Renew,
}

/// The connections to one server.
pub(super) struct Pools {
    by_purpose: [PgPool; 4],
    /// One of those for [`Purpose::Own`].
    pub kept: Kept,
    host: usize,
    pems: Pems,
    is_writable: bool,
    /// Ends the statements under way, once the server has stopped answering.
    pub abandoned: CancellationToken,
}

impl Pools {
    pub fn of(&self, purpose: Purpose) -> &PgPool {
        &self.by_purpose[purpose as usize]
    }

    pub async fn close(&self) {
        let give_back = async { drop(self.kept.give_back().await) };
        join(give_back, join_all(self.by_purpose.iter().map(PgPool::close))).await;
    }
}

pub(super) struct Found {
    pub link: PgConnection,
    pub version: String,
    pub is_writable: bool,
    host: usize,
    pems: Pems,
}

pub(super) struct Servers {
    hosts: Mutex<Vec<Server>>,
    lease: Duration,
    present: Mutex<Option<Arc<Pools>>>,
    /// Held during a search. When the latest one failed, and why.
    search: tokio::sync::Mutex<Option<(Instant, Error)>>,
}

fn hosts(urls: &[SecretString]) -> Result<Vec<Server>> {
    urls.iter().map(|url| Ok(Server::new(url.expose_secret())?)).collect()
}

impl Servers {
    pub fn new(urls: &[SecretString], lease: Duration) -> Result<Self> {
        Ok(Self { hosts: hosts(urls)?.into(), lease, present: Mutex::default(), search: tokio::sync::Mutex::default() })
    }

    /// `urls` name the same hosts. The connections that are open go on.
    pub fn use_login_of(&self, urls: &[SecretString]) -> Result<()> {
        let (hosts, present) = (hosts(urls)?, self.present.lock());
        if let Some(pools) = &*present {
            pools.by_purpose.iter().for_each(|pool| pool.set_connect_options(hosts[pools.host].options(&pools.pems)));
        }
        *self.hosts.lock() = hosts;
        Ok(())
    }

    /// For connecting, and for a renewal. A longer lease allows for a slower database.
    pub fn answer_limit(&self) -> Duration {
        LEAST_CONNECT_LIMIT.max(2 * self.lease)
    }

    pub fn present(&self) -> Option<Arc<Pools>> {
        self.present.lock().clone()
    }

    /// A server that takes no writes still serves reads, until one that does is found.
    pub async fn pools(&self, purpose: Purpose) -> Result<Arc<Pools>> {
        let usable = || self.present().filter(|pools| pools.is_writable || purpose == Purpose::Read);
        if let Some(pools) = usable() {
            return Ok(pools);
        }
        let mut failure = self.search.lock().await;
        if usable().is_none() && failure.as_ref().is_none_or(|(at, _)| at.elapsed() >= SEARCH_AGAIN) {
            let error = match self.find().await {
                Ok(Found { link, is_writable, host, pems, .. }) => {
                    tokio::spawn(timeout(LEAST_CONNECT_LIMIT, link.close()));
                    let mut present = self.present.lock();
                    if is_writable || present.is_none() {
                        *present = Some(Arc::new(self.open_pools(host, pems, is_writable)));
                    }
                    (!is_writable).then_some(Error::ReadOnly)
                }
                Err(error) => Some(error),
            };
            *failure = error.map(|error| (Instant::now(), error));
        }
        usable().ok_or_else(|| failure.as_ref().map_or(Error::NotOpen, |(_, error)| error.clone()))
    }

    /// None of these connections is used again.
    pub fn distrust(&self, pools: &Arc<Pools>) {
        self.present.lock().take_if(|present| Arc::ptr_eq(present, pools));
    }

    /// The first server that takes writes, or else one that answers.
    pub async fn find(&self) -> Result<Found> {
        let limit = self.answer_limit();
        let attempt = |(host, turn): (usize, u32)| async move {
            if turn > 0 {
                sleep(NEXT_HOST_AFTER * turn).await;
            }
            (host, timeout(limit, self.connect(host)).await.unwrap_or(Err(Error::Timeout(limit))))
        };
        let hosts = 0..self.hosts.lock().len();
        let mut attempts: FuturesUnordered<_> = hosts.clone().zip(0..).map(attempt).collect();
        let (mut best, mut unheard) = (Err(Error::NotOpen), BTreeSet::from_iter(hosts));
        while let Some((host, answer)) = attempts.next().await {
            unheard.remove(&host);
            match (answer, &best) {
                (Ok(found), _) if found.is_writable => return Ok(found),
                // A standby may be promoted while another host keeps silent, so the standby is asked again.
                (Ok(found), _) => {
                    attempts.extend((!unheard.is_empty()).then(|| attempt((host, 1))));
                    best = Ok(found);
                }
                (Err(error), Err(earlier)) if earlier.is_away() => best = Err(error),
                (Err(_), _) => {}
            }
        }
        best
    }

    async fn connect(&self, host: usize) -> Result<Found> {
        let server = self.hosts.lock()[host].clone();
        let (mut link, pems) = server.connect().await.map_err(|error| match error {
            sqlx::Error::Configuration(cause) => Error::Refused(cause.to_string()),
            other => other.into(),
        })?;
        let facts = "SELECT current_setting('transaction_read_only'), current_setting('server_encoding'),
            current_setting('server_version')";
        let facts = sqlx::raw_sql(facts).fetch_one(&mut link).await?;
        let encoding: String = facts.try_get(1)?;
        // SQL_ASCII stores whatever bytes it is given.
        if !["UTF8", "SQL_ASCII"].contains(&&*encoding) {
            return Err(Error::Refused(format!(
                "the database's encoding is {encoding}, which cannot hold every character that an error or a key may \
                 have. Use one made with ENCODING 'UTF8'; pg_dump and pg_restore carry the data over"
            )));
        }
        Ok(Found { link, is_writable: facts.try_get::<&str, _>(0)? == "off", version: facts.try_get(2)?, host, pems })
    }

    fn open_pools(&self, host: usize, pems: Pems, is_writable: bool) -> Pools {
        // The first two end the transaction of a node that froze or vanished while it held a cursor's lock.
        let settings = format!(
            "SET idle_in_transaction_session_timeout = {}; SET tcp_user_timeout = '10s';
             SET statement_timeout = {}; SET jit = off; SET default_transaction_isolation = 'read committed';
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
            (self.lease * 5 / 6).as_millis(),
            READ_LIMIT.as_millis()
        );
        // A plan that is made while a table is small is kept while it grows, and a checkpoint must not then read it all.
        let by_index = "; SET enable_seqscan = off";
        let pool = |(size, wait, more): (_, _, &str)| {
            let settings = format!("{settings}{more}");
            let pool = PgPoolOptions::new().max_connections(size).acquire_timeout(wait).test_before_acquire(false);
            let pool = pool.before_acquire(|link, idle| {
                Box::pin(async move { Ok(idle.idle_for < TRUSTED_IDLE || link.ping().await.is_ok()) })
            });
            let pool = pool.after_connect(move |link, _| {
                let settings = sqlx::AssertSqlSafe(settings.clone());
                Box::pin(async move { sqlx::raw_sql(settings).execute(link).await.map(drop) })
            });
            pool.connect_lazy_with(self.hosts.lock()[host].options(&pems))
        };
        let limit = self.answer_limit();
        let by_purpose = [(4, WRITE_LIMIT, ""), (3, WRITE_LIMIT, ""), (3, limit, by_index), (1, limit, "")].map(pool);
        Pools { by_purpose, kept: Kept::default(), host, pems, is_writable, abandoned: CancellationToken::new() }
    }
}
