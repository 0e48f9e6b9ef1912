//! Several nodes on one PostgreSQL database, and what tests of faults ask of a node: owners, alerts, metrics, log lines.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde_json::Value;
use url::Url;

use super::{PATIENCE, Proxy, Scenario, Services, Siding, Target, binary, within};

/// Runs each function, which takes a [`Scenario`], as one test on SQLite and one on PostgreSQL.
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::support::Scenario;

            #[test]
            fn sqlite() {
                super::$test(Scenario::new());
            }

            #[test]
            fn postgres() {
                let scenario = Scenario::new();
                scenario.use_postgres();
                super::$test(scenario);
            }
        }
    )*};
}
pub(crate) use on_both_databases;

/// A proxy in front of a database, and the URL that leads through it.
pub fn proxied(database: &str) -> (Proxy, String) {
    let mut url = Url::parse(database).unwrap();
    let proxy = Proxy::to(([127, 0, 0, 1], url.port().unwrap()).into());
    url.set_port(Some(proxy.address().port())).unwrap();
    (proxy, url.into())
}

/// A proxy in front of the primary and one in front of its standby, and the URL that names both.
pub fn proxied_pair(services: &Services, database: &str) -> ([Proxy; 2], String) {
    let ((first, url), second) = (proxied(database), Proxy::to(services.variable("STANDBY").parse().unwrap()));
    let url = url.replace(&first.address().to_string(), &format!("{},{}", first.address(), second.address()));
    ([first, second], format!("{url}?target_session_attrs=read-write"))
}

impl Scenario {
    /// Moves the store to PostgreSQL, with `delay` added to each round trip.
    pub fn use_distant_postgres(&self, delay: Duration) -> Proxy {
        let (proxy, url) = proxied(&self.use_postgres());
        proxy.delay(delay);
        self.configure(&format!("service.database = '{url}'"));
        proxy
    }

    /// A recipient of notices.
    pub fn webhook(&self, name: &str, keys: &str) -> Target {
        let hook = Target::start();
        self.configure(&format!("[alerts.{name}]\ntype = 'webhook'\nurl = '{}/hook-secret'\n{keys}", hook.url()));
        hook
    }

    /// Starts a node that has settings of its own, and signs its requests with the header `x-node`.
    pub fn start_named(&self, name: &str, settings: &str) -> Arc<Siding> {
        let own = format!("service.node = '{name}'\nendpoints.target.headers.x-node = '{name}'\n{settings}");
        let own = self.file(&format!("{name}.toml"), own);
        // For its side effect: it writes queues.toml.
        self.command(&[]);
        let folder = self.folder().to_owned();
        self.start_with(move || {
            let mut command = binary();
            command.current_dir(&folder).args(["serve", "-c", "queues.toml", "-c", &own]);
            command
        })
    }

    /// Starts `node-0`, `node-1` and so on, and waits until each has a part of `queue`.
    pub fn start_cluster(&self, count: usize, queue: &str) -> Vec<Arc<Siding>> {
        let nodes: Vec<_> = (0..count).map(|index| self.start_named(&format!("node-{index}"), "")).collect();
        nodes[0].await_spread(queue, count);
        nodes
    }
}

impl Siding {
    /// The node of each partition, once all have one and `count` nodes share them evenly.
    #[track_caller]
    pub fn await_spread(&self, queue: &str, count: usize) -> Vec<String> {
        let owners = |queue: &Value| -> Option<Vec<String>> {
            let owned = |partition: &Value| {
                partition["node"].as_str().filter(|_| partition["state"] != "unassigned").map(str::to_owned)
            };
            queue["partitions"].as_array()?.iter().map(owned).collect()
        };
        let is_even = |owners: Vec<String>| {
            let share = |node| owners.iter().filter(|owner| *owner == node).count();
            BTreeSet::from_iter(&owners).len() == count
                && owners.iter().all(|node| share(node) <= owners.len().div_ceil(count))
        };
        owners(&self.await_api(&format!("/queues/{queue}"), |queue| owners(queue).is_some_and(is_even))).unwrap()
    }

    /// Every partition of every queue.
    pub fn partitions(&self) -> Vec<Value> {
        let mut queues = self.get("/queues");
        let queues = queues["items"].as_array_mut().unwrap().iter_mut();
        queues.flat_map(|queue| std::mem::take(queue["partitions"].as_array_mut().unwrap())).collect()
    }

    /// A partition's status, once it has this `cause`.
    #[track_caller]
    pub fn await_cause(&self, queue: &str, partition: usize, cause: &str) -> Value {
        let has_cause = |queue: &Value| queue["partitions"][partition]["cause"] == cause;
        self.await_api(&format!("/queues/{queue}"), has_cause)["partitions"][partition].take()
    }

    /// What `/readyz` says, once it answers with `status`.
    #[track_caller]
    pub fn await_readiness(&self, status: u16) -> String {
        within(PATIENCE, &format!("/readyz to answer {status}"), || {
            let answer = self.request("GET", "/readyz", &[], "");
            if answer.status == status { Ok(answer.text()) } else { Err(answer.text()) }
        })
    }

    /// Waits until nothing of `queue` is unread or parked.
    #[track_caller]
    pub fn await_drained(&self, queue: &str) {
        let none_parked =
            |queue: &Value| ["retry", "hold", "waiting"].iter().all(|status| queue["parked"][status] == 0);
        self.await_api(&format!("/queues/{queue}"), |queue| queue["lag"] == 0 && none_parked(queue));
    }

    /// Alerts of one kind, the cleared ones too.
    pub fn alerts(&self, kind: &str) -> Vec<Value> {
        self.list("/alerts", "all=true").into_iter().filter(|alert| alert["kind"] == kind).collect()
    }

    /// The message of an open alert of this kind, once there is one.
    #[track_caller]
    pub fn await_alert(&self, kind: &str) -> String {
        within(PATIENCE, &format!("a {kind} alert"), || {
            let open = self.list("/alerts", "");
            let found = open.iter().find(|alert| alert["kind"] == kind).and_then(|alert| alert["message"].as_str());
            found.map(str::to_owned).ok_or_else(|| format!("{open:?}"))
        })
    }

    /// Waits until the alert has cleared, and checks that it was the only one of its kind.
    #[track_caller]
    pub fn await_cleared(&self, kind: &str) {
        let all = within(PATIENCE, &format!("the {kind} alert to clear"), || {
            let all = self.alerts(kind);
            if all.iter().all(|alert| alert["cleared_at"].is_string()) { Ok(all) } else { Err(format!("{all:?}")) }
        });
        assert_eq!(all.len(), 1, "{all:?}");
    }

    /// The value of the first series that starts with `series`.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let text = self.request("GET", "/metrics", &[], "").is(200).text();
        text.lines().find(|line| line.starts_with(series))?.rsplit(' ').next()?.parse().ok()
    }

    pub fn lines_with(&self, text: &str) -> usize {
        self.log().lines().filter(|line| line.contains(text)).count()
    }
}

/// A size that the environment variable `name` may raise.
pub fn size(name: &str, usual: usize) -> usize {
    std::env::var(name).map_or(usual, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}
