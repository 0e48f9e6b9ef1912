//! The real Kafka and PostgreSQL: the set that all tests share, or a private one that a test may break.

use std::{
    collections::HashMap,
    net::{SocketAddr, TcpListener, TcpStream},
    path::PathBuf,
    process::Command,
    sync::Arc,
};

use parking_lot::RwLock;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{Output, block_on, run, seconds};

const HOW_TO_START: &str = "run scripts/test, or first: eval \"$(scripts/services start)\"";
/// As many as `scripts/services` uses.
const PORTS: u16 = 30;

/// Whatever loads the machine shares this, so that a scenario can have it alone.
pub(super) static MACHINE: RwLock<()> = RwLock::new(());

/// A name that no other test, in this run or an earlier one, has used. It suits topics, groups and databases.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}_{:012x}", fastrand::u64(..1 << 48))
}

pub fn repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub struct Services {
    variables: HashMap<String, String>,
    private_port: Option<u16>,
}

impl Services {
    pub fn shared() -> Arc<Self> {
        let variables = std::env::vars().filter(|(name, _)| name.starts_with("SIDING_TEST_")).collect();
        Arc::new(Self { variables, private_port: None })
    }

    /// Starts such services as `"kafka"`, `"cluster"`, `"postgres"` and `"standby"` on ports of their own. They are stopped and deleted on drop.
    pub fn private(names: &[&str]) -> Arc<Self> {
        // Starting them takes both cores, which a scenario that runs alone must have.
        let _turn = MACHINE.read_recursive();
        Self::private_in_turn(names)
    }

    /// For a caller who holds [`MACHINE`].
    pub(super) fn private_in_turn(names: &[&str]) -> Arc<Self> {
        // Below the ports that the system hands out, so that a halted service finds its own free again.
        let is_free = |first: &u16| (*first..first + PORTS).all(|port| TcpListener::bind(("127.0.0.1", port)).is_ok());
        let port = (0..100).map(|_| fastrand::u16(670..1070) * 30).find(is_free).expect("no free ports");
        let mut services = Self { variables: HashMap::new(), private_port: Some(port) };
        for name in names {
            let exports = services.start(name).stdout;
            let pairs = exports.lines().filter_map(|line| line.strip_prefix("export ")?.split_once('='));
            services.variables.extend(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())));
        }
        Arc::new(services)
    }

    /// Kills `"kafka"`, `"broker-1"` or `"postgres"` and keeps its data.
    pub fn halt(&self, name: &str) {
        self.control(&["halt", name]).succeeds();
    }

    pub fn start(&self, name: &str) -> Output {
        self.control(&["start", name]).succeeds()
    }

    /// `"STOP"` freezes a broker, `"CONT"` wakes it, and `"TERM"` stops it cleanly.
    pub fn signal(&self, name: &str, signal: &str) {
        self.control(&["signal", name, signal]).succeeds();
    }

    /// Kills PostgreSQL's primary, and returns once its standby takes writes.
    pub fn fail_over(&self) {
        self.control(&["failover"]).succeeds();
    }

    pub fn is_private(&self) -> bool {
        self.private_port.is_some()
    }

    /// Runs `scripts/services` on this set, shared or not.
    pub fn script(&self, arguments: &[&str], input: &[u8]) -> Output {
        run(
            script().envs(self.private_port.map(|port| ("SIDING_SERVICES_PORT", port.to_string()))).args(arguments),
            input,
        )
    }

    fn control(&self, arguments: &[&str]) -> Output {
        assert!(self.private_port.is_some(), "other tests use the shared services; take Services::private");
        self.script(arguments, b"")
    }

    /// The value of `SIDING_TEST_{name}`.
    pub fn variable(&self, name: &str) -> &str {
        let name = format!("SIDING_TEST_{name}");
        self.variables.get(&name).unwrap_or_else(|| panic!("{name} is not set: {HOW_TO_START}"))
    }

    /// The PLAINTEXT listener, or those of a cluster.
    pub fn kafka(&self) -> &str {
        let cluster = self.variables.get("SIDING_TEST_CLUSTER").filter(|_| self.is_private());
        cluster.map_or_else(|| self.variable("KAFKA"), String::as_str)
    }

    pub fn brokers(&self) -> Vec<SocketAddr> {
        self.kafka().split(',').map(|address| address.parse().unwrap()).collect()
    }

    /// A file of the test authority: `ca.pem`, `server.pem`, `server.key`, `client.pem` or `client.key`.
    pub fn tls_file(&self, name: &str) -> String {
        format!("{}/{name}", self.variable("TLS"))
    }

    pub fn require_kafka(&self) {
        let address = self.brokers()[0];
        if let Err(error) = TcpStream::connect_timeout(&address, seconds(10)) {
            panic!("no Kafka at {address} ({error}): {HOW_TO_START}");
        }
    }

    /// Runs a class of `org.apache.kafka.tools` against the broker.
    pub fn kafka_tool(&self, class: &str, arguments: &[&str], input: &[u8]) -> Output {
        run(script().args(["kafka-tool", class, "--bootstrap-server", self.kafka()]).args(arguments), input)
    }

    pub fn database(self: &Arc<Self>) -> Database {
        self.database_with("")
    }

    /// `options` end the `CREATE DATABASE` statement.
    pub fn database_with(self: &Arc<Self>, options: &str) -> Database {
        let (name, server) = (unique("siding"), self.variable("POSTGRES"));
        let database = Database { url: format!("{server}/{name}"), name, services: self.clone() };
        if let Err(error) = database.administer(&format!("CREATE DATABASE {} {options}", database.name)) {
            panic!("cannot make a PostgreSQL database ({error}): {HOW_TO_START}");
        }
        database
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        if self.private_port.is_some() {
            self.control(&["stop"]);
        }
    }
}

fn script() -> Command {
    Command::new(repository("scripts/services"))
}

/// A fresh PostgreSQL database, removed on drop.
pub struct Database {
    pub url: String,
    pub name: String,
    services: Arc<Services>,
}

impl Database {
    fn administer(&self, statement: &str) -> sqlx::Result<()> {
        block_on(async {
            let mut connection =
                PgConnection::connect(&format!("{}/postgres", self.services.variable("POSTGRES"))).await?;
            sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await?;
            connection.close().await
        })
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = self.administer(&format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}
