//! An installation under test: a folder, a configuration, queues on fresh topics, a target and some nodes.
//! Unless it opts out, a scenario cannot end without passing the promise checkers.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use parking_lot::{Mutex, RwLockReadGuard, RwLockWriteGuard};
use rdkafka::producer::FutureProducer;
use tempfile::TempDir;
use toml::{Table, Value};

use super::{
    Database, Key, PATIENCE, Record, Services, Siding, Target, Topic, binary, failure::CauseRepeater,
    promises::Summary, services::MACHINE, unique, within,
};

/// The documented default.
const MAX_UNSAVED: i64 = 2000;

/// A scenario's hold on [`MACHINE`].
enum Turn {
    Shared { _held: RwLockReadGuard<'static, ()> },
    Alone { _held: RwLockWriteGuard<'static, ()> },
}

pub struct Scenario {
    /// The service's name, so a queue's consumer group is `NAME.QUEUE`, and its topic `NAME-QUEUE`.
    pub name: String,
    pub target: Arc<Target>,
    // Nodes come first, to be killed before what they use is removed.
    nodes: Mutex<Vec<Arc<Siding>>>,
    queues: Arc<Mutex<Vec<Arc<Queue>>>>,
    database: Mutex<Option<Database>>,
    pub services: Arc<Services>,
    setup: Arc<Setup>,
    checked: Mutex<bool>,
    _turn: Turn,
    _cause: CauseRepeater,
}

/// What a node reads each time it starts.
struct Setup {
    folder: TempDir,
    config: Mutex<Table>,
    environment: Mutex<BTreeMap<String, String>>,
}

impl Scenario {
    /// SQLite, a provider `kafka` on the shared broker, an end point `target`, and no queue yet.
    pub fn new() -> Self {
        Self::on(Services::shared())
    }

    pub fn on(services: Arc<Services>) -> Self {
        // Recursive, because a test may have two scenarios at once.
        Self::with(Turn::Shared { _held: MACHINE.read_recursive() }, services)
    }

    /// Waits until no other scenario runs, and then starts services of its own. For a test that allows no repeats from
    /// nodes that it keeps busy: one that is starved of CPU for longer than a lease is rightly taken for frozen.
    pub fn alone(services: &[&str]) -> Self {
        Self::with(Turn::Alone { _held: MACHINE.write() }, Services::private_in_turn(services))
    }

    /// As [`Scenario::alone`], on the shared services. For a test that holds Siding to a time.
    pub fn undisturbed() -> Self {
        Self::with(Turn::Alone { _held: MACHINE.write() }, Services::shared())
    }

    fn with(turn: Turn, services: Arc<Services>) -> Self {
        let setup = Setup { folder: TempDir::new().unwrap(), config: Mutex::default(), environment: Mutex::default() };
        let scenario = Self {
            name: unique("test"),
            target: Arc::new(Target::start()),
            nodes: Mutex::default(),
            queues: Arc::default(),
            database: Mutex::default(),
            services,
            setup: Arc::new(setup),
            checked: Mutex::new(true),
            _turn: turn,
            _cause: CauseRepeater::new(),
        };
        let (name, kafka, url) = (&scenario.name, scenario.services.kafka(), scenario.target.url());
        scenario.configure(&format!(
            "service = {{ name = '{name}', listen = '127.0.0.1:0' }}
             providers.kafka.bootstrap_servers = '{kafka}'
             endpoints.target = {{ type = 'http', url = '{url}/' }}"
        ));
        scenario
    }

    /// Moves the store to a fresh PostgreSQL database, and returns its URL.
    pub fn use_postgres(&self) -> String {
        let url = self.database.lock().insert(self.services.database()).url.clone();
        self.configure(&format!("service.database = '{url}'"));
        url
    }

    /// Lays TOML over the configuration, key by key. A node sees it at its next start.
    #[track_caller]
    pub fn configure(&self, toml: &str) {
        overlay(&mut self.setup.config.lock(), toml.parse().unwrap());
    }

    /// Removes a key or table, such as `queues.orders`.
    pub fn unset(&self, path: &str) {
        let (mut config, (parents, last)) = (self.setup.config.lock(), path.rsplit_once('.').unwrap_or(("", path)));
        let table = parents.split_terminator('.').fold(&mut *config, |table, name| table[name].as_table_mut().unwrap());
        table.remove(last).unwrap();
    }

    pub fn set_env(&self, name: &str, value: &str) {
        self.setup.environment.lock().insert(name.to_owned(), value.to_owned());
    }

    pub fn folder(&self) -> &Path {
        self.setup.folder.path()
    }

    /// Writes a file beside the configuration, and returns its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        self.setup.write(name, content).to_str().unwrap().to_owned()
    }

    /// A queue on a new topic. `settings` are its keys; it delivers to `target` unless they say otherwise.
    #[track_caller]
    pub fn queue(&self, name: &str, partitions: i32, settings: &str) -> Arc<Queue> {
        let queue = self.queue_without_topic(name, settings);
        queue.topic.create(partitions, &[]);
        queue
    }

    /// For a topic that is made later, or with settings of its own.
    #[track_caller]
    pub fn queue_without_topic(&self, name: &str, settings: &str) -> Arc<Queue> {
        self.add_queue(name, Topic::named(&self.services, &format!("{}-{name}", self.name)), settings)
    }

    /// Queues `PREFIX-0`, `PREFIX-1` and so on, each as [`Scenario::queue`] makes one.
    pub fn queues(&self, prefix: &str, count: usize, partitions: i32, settings: &str) -> Vec<Arc<Queue>> {
        let clients = Topic::named(&self.services, &self.name);
        let add = |name: String| self.add_queue(&name, clients.beside(&format!("{}-{name}", self.name)), settings);
        let queues: Vec<_> = (0..count).map(|index| format!("{prefix}-{index}")).map(add).collect();
        clients.create_all(&Vec::from_iter(queues.iter().map(|queue| &*queue.topic.name)), partitions, &[]);
        queues
    }

    #[track_caller]
    fn add_queue(&self, name: &str, topic: Topic, settings: &str) -> Arc<Queue> {
        if !settings.parse::<Table>().unwrap().contains_key("processor") {
            self.configure(&format!("queues.{name}.endpoint = 'target'"));
        }
        self.configure(&format!("[queues.{name}]\ntopic = '{}'\n{settings}", topic.name));
        let queue =
            Arc::new(Queue { name: name.to_owned(), topic, target: self.target.clone(), setup: self.setup.clone() });
        self.queues.lock().push(queue.clone());
        queue
    }

    /// A command that reads the configuration, such as `check`, to give to [`super::run`].
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.setup.command(arguments)
    }

    /// Starts one more node, named `node-1`, `node-2` and so on.
    pub fn start(&self) -> Arc<Siding> {
        let (setup, node) = (self.setup.clone(), format!("node-{}", self.nodes.lock().len() + 1));
        let own = setup.write(&format!("{node}.toml"), format!("service.node = '{node}'"));
        self.start_with(move || {
            let mut command = setup.command(&["serve"]);
            command.arg("-c").arg(&own);
            command
        })
    }

    /// Starts a node with a command line of the test's own.
    pub fn start_with(&self, command: impl Fn() -> Command + Send + Sync + 'static) -> Arc<Siding> {
        let queues = self.queues.clone();
        let node = Arc::new(Siding::launch(command, move || queues.lock().iter().for_each(|queue| queue.crashed())));
        self.nodes.lock().push(node.clone());
        node
    }

    /// Opts out of the checks that are made on drop.
    pub fn unchecked(&self) {
        *self.checked.lock() = false;
    }

    /// Waits until every message has arrived or is parked, then checks each queue's promises. Gives their totals.
    #[track_caller]
    pub fn verify(&self) -> Summary {
        self.unchecked();
        let (nodes, queues) = (self.nodes.lock().clone(), self.queues.lock().clone());
        let mut total = Summary { delivered: 0, repeats: 0 };
        for queue in queues {
            let summary = queue.verify(nodes.iter().find(|node| node.is_running()).map(Arc::as_ref));
            total =
                Summary { delivered: total.delivered + summary.delivered, repeats: total.repeats + summary.repeats };
        }
        for node in nodes {
            assert!(!node.log().contains("panicked at"), "siding panicked");
        }
        total
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        if !std::thread::panicking() && *self.checked.get_mut() {
            self.verify();
        }
    }
}

impl Setup {
    /// By renaming, since another node may be reading the file.
    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let (path, draft) = (self.folder.path().join(name), self.folder.path().join(unique(".draft")));
        std::fs::write(&draft, content).and_then(|()| std::fs::rename(&draft, &path)).unwrap();
        path
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let (mut command, config) = (binary(), self.write("queues.toml", self.config.lock().to_string()));
        command.current_dir(&self.folder).envs(&*self.environment.lock()).args(arguments).arg("-c").arg(config);
        command
    }
}

fn overlay(base: &mut Table, top: Table) {
    for (name, value) in top {
        match (base.get_mut(&name), value) {
            (Some(Value::Table(base)), Value::Table(top)) => overlay(base, top),
            (_, value) => drop(base.insert(name, value)),
        }
    }
}

/// A queue's topic, and its account with the promise checkers.
pub struct Queue {
    pub name: String,
    pub topic: Topic,
    target: Arc<Target>,
    setup: Arc<Setup>,
}

impl Queue {
    /// Produces records that must then arrive, in the order that the queue's `mode` and `order_by` promise.
    pub fn send(&self, records: impl IntoIterator<Item = Record>) -> Vec<Key> {
        self.send_with(None, records)
    }

    pub fn send_with(&self, producer: Option<&FutureProducer>, records: impl IntoIterator<Item = Record>) -> Vec<Key> {
        let (sequential, by_key) = (self.is_sequential(), self.setting("order_by").is_none_or(|by| by == "key".into()));
        let lane = |record: &Record| {
            let key = record.key.as_ref().filter(|key| by_key && !key.is_empty());
            if sequential { Some(0) } else { key.map(|key| BuildHasherDefault::<DefaultHasher>::new().hash_one(key)) }
        };
        let mut lanes = Vec::new();
        let positions = self.topic.produce(producer, records.into_iter().inspect(|record| lanes.push(lane(record))));
        positions.iter().zip(lanes).for_each(|(position, lane)| self.expect(*position, lane));
        positions
    }

    /// Tells the checkers of a record that reached the topic some other way, or corrects its lane.
    pub fn expect(&self, position: Key, lane: Option<u64>) {
        self.target.books(&self.name, |books| {
            books.ledger.produced(position, lane);
            books.produced.insert(position);
        });
    }

    /// These need not arrive: an operator passed over them, Kafka discarded them, or the test leaves them unread.
    pub fn excuse(&self, positions: &[Key]) {
        self.target.books(&self.name, |books| {
            positions.iter().for_each(|position| books.ledger.excuse(*position));
            books.settled.extend(positions);
        });
    }

    /// How many of its messages have yet to arrive.
    pub fn outstanding(&self) -> usize {
        self.target.books(&self.name, |books| books.produced.len().saturating_sub(books.settled.len()))
    }

    /// The highest offset that has arrived from a partition.
    pub fn latest_arrival(&self, partition: i32) -> Option<i64> {
        let own = Key { partition, offset: 0 }..=Key { partition, offset: i64::MAX };
        self.target.books(&self.name, |books| books.settled.range(own).next_back().map(|key| key.offset))
    }

    /// Allows one crash's repeats in each partition. `Siding::kill` does this; a freeze or a backward seek needs it too.
    pub fn crashed(&self) {
        self.target.books(&self.name, |books| {
            let partitions: BTreeSet<_> = books.produced.iter().map(|position| position.partition).collect();
            partitions.into_iter().for_each(|partition| books.ledger.crashed(partition));
        });
    }

    fn setting(&self, key: &str) -> Option<Value> {
        self.setup.config.lock().get("queues")?.get(&self.name)?.get(key).cloned()
    }

    fn is_sequential(&self) -> bool {
        self.setting("mode") == Some("sequential".into())
    }

    /// With no node left to ask, nothing more can arrive and nothing counts as parked.
    #[track_caller]
    fn verify(&self, node: Option<&Siding>) -> Summary {
        let missing = || self.target.books(&self.name, |books| &books.produced - &books.settled);
        if let Some(node) = node {
            let parked = within(PATIENCE, &format!("every message of {} to arrive or be parked", self.name), || {
                let (missing, parked) = (missing(), || self.parked(node));
                match if missing.is_empty() { missing.clone() } else { &missing - &parked() } {
                    lost if lost.is_empty() => Ok(Vec::from_iter(missing)),
                    lost => Err(format!("{} are neither, the first of them {:?}", lost.len(), lost.first())),
                }
            });
            // One that arrived after all is held to the order like any other.
            self.excuse(&Vec::from_iter(&missing() & &BTreeSet::from_iter(parked)));
        }
        let unsaved = self.setting("max_unsaved").and_then(|count| count.as_integer()).unwrap_or(MAX_UNSAVED);
        let repeats_per_crash = if self.is_sequential() { 1 } else { unsaved as usize };
        let checked = self.target.books(&self.name, |books| books.ledger.check(repeats_per_crash));
        checked.unwrap_or_else(|fault| panic!("{} broke a promise: {fault}", self.name))
    }

    fn parked(&self, node: &Siding) -> BTreeSet<Key> {
        let rows = ["", "&status=deleted"].map(|status| node.list("/parked", &format!("queue={}{status}", self.name)));
        let position = |row: &serde_json::Value| Key {
            partition: row["partition"].as_i64().unwrap() as i32,
            offset: row["offset"].as_i64().unwrap(),
        };
        rows.iter().flatten().map(position).collect()
    }
}

#[test]
#[should_panic(expected = "orders broke a promise")]
fn a_scenario_in_which_a_message_is_taken_twice_fails_without_being_asked_to_check() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, "mode = 'continuous'").send([Record::new("twice")]);
    let mut statuses = [503].into_iter();
    scenario.target.answer(move |_| super::Reply::status(statuses.next().unwrap_or(200)).accepting(true));
    scenario.start();
    scenario.target.await_accepted(2);
}
