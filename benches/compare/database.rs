//! The databases that Siding is raced on. PostgreSQL is behind a proxy that puts it 1 ms away.

use std::{
    fmt,
    io::{Read as _, Write as _},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{OnceLock, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, bail};
use sqlx::{AssertSqlSafe, Connection as _, PgConnection};

use crate::topic::unique;

/// What the proxy adds to a round trip. Threads keep this time, since tokio's timers round up to a millisecond.
const DISTANCE: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Database {
    Sqlite,
    Postgres,
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Sqlite { "SQLite" } else { "PostgreSQL" })
    }
}

impl Database {
    pub fn chosen() -> Result<Vec<Self>> {
        Ok(match std::env::var("SIDING_BENCH_DATABASE").ok().as_deref() {
            None => vec![Self::Sqlite, Self::Postgres],
            Some("sqlite") => vec![Self::Sqlite],
            Some("postgres") => vec![Self::Postgres],
            Some(other) => bail!("SIDING_BENCH_DATABASE is {other:?}, and must be sqlite or postgres"),
        })
    }

    /// The URL of a new one, since a database serves one installation. A SQLite file is in the contender's own folder.
    pub async fn create(self) -> Result<String> {
        static PROXY: OnceLock<SocketAddr> = OnceLock::new();
        if self == Self::Sqlite {
            return Ok("sqlite://siding.db".into());
        }
        let ((server, mut link), name) = (postgres().await?, unique("bench").replace('-', "_"));
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&mut link).await?;
        let (login, address) = server.rsplit_once('@').context("SIDING_TEST_POSTGRES has no login")?;
        if PROXY.get().is_none() {
            let _ = PROXY.set(start_proxy(address.parse()?)?);
        }
        Ok(format!("{login}@{}/{name}", PROXY.wait()))
    }

    /// Call this when no contender runs. What a race has left would be vacuumed and written out during the next.
    pub async fn drop_unused() -> Result<()> {
        let (_, mut link) = postgres().await?;
        let left = sqlx::query_scalar::<_, String>("SELECT datname FROM pg_database WHERE datname LIKE 'bench%'");
        for name in left.fetch_all(&mut link).await? {
            sqlx::raw_sql(AssertSqlSafe(format!("DROP DATABASE {name} WITH (FORCE)"))).execute(&mut link).await?;
        }
        Ok(())
    }
}

/// The server's URL, and a connection to it.
async fn postgres() -> Result<(String, PgConnection)> {
    let server = std::env::var("SIDING_TEST_POSTGRES").context("run this with scripts/bench")?;
    PgConnection::connect(&format!("{server}/postgres")).await.map(|link| (server, link)).map_err(Into::into)
}

fn start_proxy(server: SocketAddr) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(join(client, server))));
    Ok(address)
}

/// Requests pass at once, and replies take the whole distance.
fn join(mut client: TcpStream, server: SocketAddr) -> std::io::Result<()> {
    let mut server = TcpStream::connect(server)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut requests, mut replies) = (client.try_clone()?, server.try_clone()?);
    let (late, due) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::spawn(move || (std::io::copy(&mut requests, &mut server), server.shutdown(Shutdown::Both)));
    thread::spawn(move || {
        let mut buffer = vec![0; 256 << 10];
        while let Ok(length @ 1..) = replies.read(&mut buffer)
            && late.send((Instant::now() + DISTANCE, buffer[..length].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        let pass = |(at, bytes): (Instant, Vec<u8>)| {
            thread::sleep(at.saturating_duration_since(Instant::now()));
            client.write_all(&bytes)
        };
        (due.into_iter().try_for_each(pass), client.shutdown(Shutdown::Both))
    });
    Ok(())
}
