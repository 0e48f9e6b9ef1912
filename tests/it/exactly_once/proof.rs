//! Numbered messages go to Kafka while Siding is killed and frozen, and a reader must see each once and in order.
//!
//! `scripts/prove-exactly-once` sets the sizes. Its runs have servers of their own, which are restarted too.

use std::{ops::Range, sync::Arc, thread::sleep, time::Instant};

use super::identified;
use crate::support::*;

/// How messages come, and the server that holds them until then.
struct Way<'a> {
    feed: &'a dyn Fn(Range<usize>),
    server: Option<&'a str>,
}

struct Proof {
    scenario: Scenario,
    topic: Topic,
    messages: usize,
    kills: usize,
}

#[derive(Clone, Copy, Debug)]
enum Fault<'a> {
    Kill,
    Freeze,
    Restart(&'a str),
}

struct Reader {
    tail: Tail,
    next: usize,
}

impl Reader {
    fn check(&mut self, record: Record) {
        let message: serde_json::Value = serde_json::from_slice(&record.value.unwrap()).unwrap();
        assert_eq!(message["n"].to_string().trim_matches('"'), self.next.to_string(), "a repeat, a loss or disorder");
        self.next += 1;
    }

    fn follow_to(&mut self, count: usize) {
        while self.next < count {
            self.check(self.tail.next());
        }
    }
}

impl Proof {
    fn new() -> Self {
        let size = |name: &str| Some(std::env::var(name).ok()?.parse::<usize>().unwrap());
        Self::sized(size("SIDING_PROOF_MESSAGES"), size("SIDING_PROOF_KILLS"))
    }

    /// With a number of messages, it has servers of its own.
    fn sized(messages: Option<usize>, kills: Option<usize>) -> Self {
        let services = if messages.is_some() { Services::private(&["kafka", "postgres"]) } else { Services::shared() };
        let (topic, scenario) = (Topic::named(&services, &unique("once")), Scenario::on(services));
        topic.create(1, &[]);
        scenario.unchecked();
        Self { scenario, topic, messages: messages.unwrap_or(2000), kills: kills.unwrap_or(3) }
    }

    /// Ends the table of a source or an end point.
    fn configure(&self, table: &str) {
        self.scenario.configure(&format!("{table}\ntopic = '{}'\nexactly_once = true", self.topic.name));
    }

    fn run(&self, Way { feed, server }: Way) {
        let (scenario, services, began) = (&self.scenario, &self.scenario.services, Instant::now());
        let mut faults = vec![Fault::Kill; self.kills];
        if services.is_private() {
            // A frozen node needs another, and so a store that they share.
            scenario.use_postgres();
            faults.extend([Fault::Freeze, Fault::Restart("kafka")].into_iter().chain(server.map(Fault::Restart)));
        }
        fastrand::shuffle(&mut faults);
        let (mut node, mut reader) = (scenario.start(), Reader { tail: Tail::of(services, &self.topic.name), next: 0 });
        let (mut fed, mut under_way) = (0, 0);
        for (round, fault) in faults.iter().enumerate() {
            // New messages come with each fault, which strikes soon after the first of them has been committed.
            let end = self.messages * (round + 1) / (faults.len() + 1);
            reader.follow_to(fed);
            // Held still meanwhile, or it would take them as fast as they come.
            node.signal("STOP");
            feed(fed..end);
            node.signal("CONT");
            reader.follow_to(end.min(fed + 1));
            sleep(millis(fastrand::u64(..60)));
            match fault {
                Fault::Kill => node.kill(),
                Fault::Freeze => node.signal("STOP"),
                Fault::Restart(name) => services.halt(name),
            }
            while let Ok(record) = reader.tail.poll(millis(200)) {
                reader.check(record);
            }
            (fed, under_way) = (end, under_way + usize::from(reader.next < end));
            match fault {
                Fault::Kill => node.start(),
                Fault::Freeze => node = self.take_over(&node, &mut reader, fed),
                Fault::Restart(name) => drop(services.start(name)),
            }
        }
        feed(fed..self.messages);
        reader.follow_to(self.messages);
        assert!(node.list("/parked", "").is_empty() && !node.log().contains("panicked at"));

        // Whatever would still come again would come before this one.
        node.restart();
        feed(self.messages..self.messages + 1);
        reader.follow_to(self.messages + 1);
        throughout(seconds(1), "nothing more comes", || reader.tail.poll(millis(10)).is_err());
        println!(
            "{}: {} messages once and in order in {:.0?}, through {} kills and {:?}; {under_way} faults left messages unsent",
            std::thread::current().name().unwrap_or_default(),
            self.messages,
            began.elapsed(),
            self.kills,
            Vec::from_iter(faults.iter().filter(|fault| !matches!(fault, Fault::Kill))),
        );
    }

    /// Another node takes over. The frozen one wakes while that works, and is stopped once it has had its chance.
    fn take_over(&self, frozen: &Siding, reader: &mut Reader, fed: usize) -> Arc<Siding> {
        let next = self.scenario.start();
        let has_taken =
            |path: &str| next.try_get(path, seconds(5)).is_some_and(|all| all.to_string().contains("\"node-2\""));
        eventually("the other node to take over", || has_taken("/sources") || has_taken("/queues"));
        // It first waits one lease, of 3 s.
        sleep(millis(fastrand::u64(3000..5000)));
        frozen.signal("CONT");
        reader.follow_to(fed);
        sleep(seconds(5));
        frozen.stop();
        next
    }
}

fn from_broker(kind: &'static str) {
    let proof = Proof::new();
    let broker = Broker::start(&proof.scenario.services, kind);
    let queue = broker.queue_for_one_consumer();
    proof.scenario.configure(&broker.provider());
    // Small batches, so that each blow lands while messages are under way.
    proof.configure(&format!("[sources.in]\ntype = 'amqp'\naddress = '{queue}'\nprefetch = 100"));
    let message = |n: usize| identified(&format!("ID:{queue}-{n}"), &format!(r#"{{"n":{n}}}"#));
    proof.run(Way { feed: &|numbers| broker.send_as(&queue, false, numbers.map(message)), server: Some(kind) });
}

#[test]
fn artemis() {
    from_broker("artemis");
}

#[test]
fn activemq() {
    from_broker("activemq");
}

#[test]
fn rabbitmq() {
    from_broker("rabbitmq");
}

#[test]
fn folder() {
    let proof = Proof::new();
    std::fs::create_dir(proof.scenario.folder().join("inbox")).unwrap();
    proof.configure("[sources.in]\ntype = 'directory'\ndirectory = 'inbox'\nfile_format = 'csv'\nmin_age = '0s'");
    let feed = |numbers: Range<usize>| {
        for rows in Vec::from_iter(numbers).chunks(200) {
            let text = String::from_iter(rows.iter().map(|n| format!("{n},x\n")));
            proof.scenario.file(&format!("inbox/{:09}.csv", rows[0]), format!("n,text\n{text}"));
        }
    };
    proof.run(Way { feed: &feed, server: None });
}

#[test]
fn folder_of_whole_files() {
    from_whole_files(&Proof::new());
}

#[test]
fn a_source_goes_on_after_kafka_restarts_between_its_transactions() {
    from_whole_files(&Proof::sized(Some(6000), Some(0)));
}

fn from_whole_files(proof: &Proof) {
    std::fs::create_dir(proof.scenario.folder().join("inbox")).unwrap();
    proof.configure("[sources.in]\ntype = 'directory'\ndirectory = 'inbox'\nmin_age = '0s'\nsplit.json = '$[*]'");
    let feed = |numbers: Range<usize>| {
        for records in Vec::from_iter(numbers).chunks(2) {
            let text = Vec::from_iter(records.iter().map(|n| format!(r#"{{"n":{n}}}"#))).join(",");
            proof.scenario.file(&format!("inbox/{:09}.json", records[0]), format!("[{text}]"));
        }
    };
    proof.run(Way { feed: &feed, server: None });
}

#[test]
fn table() {
    let proof = Proof::new();
    let database = OtherDatabase::new(&proof.scenario, "postgres");
    database.run("CREATE TABLE outbox (n bigint PRIMARY KEY)");
    proof.configure(&format!(
        "[sources.in]\ntype = 'sql'\nurl = '{}'\nquery = 'SELECT n FROM outbox ORDER BY n LIMIT 200'
         done_statement = 'DELETE FROM outbox WHERE n = $1'\nparameters = ['n']",
        database.url
    ));
    let feed = |numbers: Range<usize>| {
        database.run(&format!("INSERT INTO outbox SELECT generate_series({}, {} - 1)", numbers.start, numbers.end));
    };
    proof.run(Way { feed: &feed, server: Some("postgres") });
}

#[test]
fn endpoint() {
    let proof = Proof::new();
    proof.configure("[endpoints.out]\ntype = 'kafka'\nbatch.max_messages = 100");
    // Rare checkpoints leave a crash many delivered messages to repeat.
    let queue = proof.scenario.queue("in", 1, "mode = 'continuous'\nendpoint = 'out'\ncheckpoint_interval = '5s'");
    let feed = |numbers: Range<usize>| {
        queue.topic.produce(None, numbers.map(|n| Record::keyed("one lane", format!(r#"{{"n":{n}}}"#))));
    };
    proof.run(Way { feed: &feed, server: None });
}
