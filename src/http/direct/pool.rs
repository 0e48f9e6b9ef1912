//! The connections to each server that no request is using.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use super::connection::Connection;
use crate::http::clients::IDLE_LIMIT;

const CLOSE_LIMIT: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Server {
    /// With when each was last used. The latest is last.
    idle: Vec<(Instant, Connection)>,
    waiting: VecDeque<oneshot::Sender<Connection>>,
}

#[derive(Default)]
struct Servers {
    /// By scheme, host and port, since a route may have a URL of its own.
    by_name: HashMap<String, Server>,
    is_watched: bool,
}

#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Servers>>);

impl Servers {
    fn with<T>(&mut self, name: &str, work: impl FnOnce(&mut Server) -> T) -> T {
        match self.by_name.get_mut(name) {
            Some(server) => work(server),
            None => work(self.by_name.entry(name.into()).or_default()),
        }
    }
}

impl Pool {
    /// A connection, or else a place in the line for the next that becomes free.
    pub fn take(&self, server: &str) -> Result<Connection, oneshot::Receiver<Connection>> {
        self.0.lock().with(server, |Server { idle, waiting }| {
            idle.pop_if(|(used_at, _)| used_at.elapsed() < IDLE_LIMIT).map(|(_, connection)| connection).ok_or_else(
                || {
                    let (place, freed) = oneshot::channel();
                    waiting.retain(|earlier| !earlier.is_closed());
                    waiting.push_back(place);
                    freed
                },
            )
        })
    }

    pub fn put(&self, server: &str, mut connection: Connection) {
        let mut servers = self.0.lock();
        servers.with(server, |Server { idle, waiting }| {
            while let Some(first) = waiting.pop_front() {
                let Err(unwanted) = first.send(connection) else { return };
                connection = unwanted;
            }
            idle.push((Instant::now(), connection));
        });
        if !std::mem::replace(&mut servers.is_watched, true) {
            tokio::spawn(close_unused(Arc::downgrade(&self.0)));
        }
    }
}

/// Runs for as long as any connection is idle.
async fn close_unused(servers: Weak<Mutex<Servers>>) {
    loop {
        sleep(IDLE_LIMIT / 4).await;
        let Some(servers) = servers.upgrade() else { return };
        let mut servers = servers.lock();
        for Server { idle, .. } in servers.by_name.values_mut() {
            // Without its sender, a connection says goodbye as TLS asks.
            for (_, Connection { io, .. }) in idle.extract_if(.., |(used_at, _)| used_at.elapsed() >= IDLE_LIMIT) {
                tokio::spawn(timeout(CLOSE_LIMIT, io));
            }
        }
        if servers.by_name.values().all(|server| server.idle.is_empty()) {
            servers.is_watched = false;
            return;
        }
    }
}
