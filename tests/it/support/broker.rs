//! A real AMQP broker, started when a test first asks for it, with an AMQP client and a JMS client for it.

use std::{
    io::{Read as _, Write as _},
    net::TcpStream,
    sync::Arc,
    time::{Duration, Instant},
};

use fe2o3_amqp::{
    Connection, Receiver, Sender, Session,
    connection::ConnectionHandle,
    link::CreditMode,
    session::SessionHandle,
    types::{
        messaging::{Body, Header, Message, Source, Target, TerminusDurability},
        primitives::{Symbol, Value},
    },
};
use rdkafka::{
    ClientConfig, Message as _, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    message::Headers,
};

use super::{PATIENCE, Record, Services, block_on, seconds, unique, within};

pub type AmqpMessage = Message<Body<Value>>;

pub struct Broker {
    /// As `broker` in the configuration.
    pub kind: &'static str,
    /// `HOST:PORT`
    pub address: String,
    login: (String, String),
    services: Arc<Services>,
}

impl Broker {
    pub fn start(services: &Arc<Services>, kind: &'static str) -> Self {
        let exports = services.script(&["start", kind], b"").succeeds().stdout;
        let address = exports.trim().rsplit_once('=').unwrap().1.to_owned();
        Self {
            kind,
            address,
            login: ("siding".into(), services.variable("PASSWORD").into()),
            services: services.clone(),
        }
    }

    /// The queue manager that `SIDING_TEST_IBM_MQ` names.
    pub fn ibm_mq(services: &Arc<Services>) -> Self {
        let [address, user, password] =
            ["IBM_MQ", "IBM_MQ_USER", "IBM_MQ_PASSWORD"].map(|name| services.variable(name).to_owned());
        Self { kind: "ibm-mq", address, login: (user, password), services: services.clone() }
    }

    /// The table `[providers.broker]`.
    pub fn provider(&self) -> String {
        let Self { kind, address, login: (user, password), .. } = self;
        format!(
            "providers.broker = {{ type = 'amqp', broker = '{kind}', urls = 'amqp://{address}', username = '{user}', \
             password = '{password}' }}"
        )
    }

    /// A new queue. On IBM MQ it is the existing, empty `SIDING.{purpose}`.
    pub fn queue(&self, purpose: &str) -> String {
        let name = if self.kind == "ibm-mq" { format!("SIDING.{purpose}") } else { unique(purpose) };
        self.send(&name, []);
        name
    }

    /// A new queue that gives messages to one consumer at a time. RabbitMQ takes that wish only in AMQP 0-9-1.
    pub fn queue_for_one_consumer(&self) -> String {
        if self.kind != "rabbitmq" {
            return self.queue("IN");
        }
        let (name, mut socket) = (unique("IN"), TcpStream::connect(&self.address).unwrap());
        let short = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        let long = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
        let method = |channel: u8, [class, method]: [u8; 2], arguments: &[&[u8]]| {
            [&[1, 0, channel][..], &long(&[&[0, class, 0, method], &arguments.concat()[..]].concat()), &[0xce]].concat()
        };
        let login = long(format!("\0{}\0{}", self.login.0, self.login.1).as_bytes());
        let wish = long(&[&short("x-single-active-consumer")[..], b"t\x01"].concat());
        // Each with the method that answers it: start, tune, the connection's open-ok, the channel's, and declare-ok.
        for (request, answer) in [
            (b"AMQP\0\0\x09\x01".to_vec(), [10, 10]),
            (method(0, [10, 11], &[&[0; 4], &short("PLAIN"), &login, &short("en_US")]), [10, 30]),
            (
                [method(0, [10, 31], &[&[0, 1, 0, 2, 0, 0, 0, 0]]), method(0, [10, 40], &[&short("/"), &[0, 0]])]
                    .concat(),
                [10, 41],
            ),
            (method(1, [20, 10], &[&[0]]), [20, 11]),
            (method(1, [50, 10], &[&[0, 0], &short(&name), &[0b10], &wish]), [50, 11]),
        ] {
            let mut start = [0; 7];
            socket.write_all(&request).and_then(|()| socket.read_exact(&mut start)).unwrap();
            let mut frame = vec![0; u32::from_be_bytes(start[3..].try_into().unwrap()) as usize + 1];
            socket.read_exact(&mut frame).unwrap();
            assert_eq!([frame[1], frame[3]], answer, "{}", frame.escape_ascii());
        }
        name
    }

    async fn session(&self) -> (ConnectionHandle<()>, SessionHandle<()>) {
        let login = fe2o3_amqp::sasl_profile::SaslProfile::Plain {
            username: self.login.0.clone(),
            password: self.login.1.clone(),
        };
        let builder = Connection::builder().container_id(unique("test")).sasl_profile(login);
        let mut connection = builder.open(&*format!("amqp://{}", self.address)).await.unwrap();
        let session = Session::begin(&mut connection).await.unwrap();
        (connection, session)
    }

    fn terminus(&self, queue: &str, declares: bool) -> String {
        match self.kind {
            "rabbitmq" if declares => format!("/queue/{queue}"),
            "rabbitmq" => format!("/queues/{queue}"),
            _ => queue.into(),
        }
    }

    /// Durably, and in order. Returns once the broker has accepted them all.
    pub fn send(&self, queue: &str, messages: impl IntoIterator<Item = AmqpMessage>) {
        self.send_as(queue, true, messages);
    }

    /// With `declares`, RabbitMQ makes the queue, and refuses one that was made in another way.
    pub fn send_as(&self, queue: &str, declares: bool, messages: impl IntoIterator<Item = AmqpMessage>) {
        block_on(async {
            let (mut connection, mut session) = self.session().await;
            let target =
                Target::builder().address(self.terminus(queue, declares)).capabilities(vec![Symbol::from("queue")]);
            let durability =
                if self.kind == "rabbitmq" { TerminusDurability::Configuration } else { TerminusDurability::None };
            let sender = Sender::builder().name("test").target(target.durable(durability).build());
            let (mut sender, mut outcomes) = (sender.attach(&mut session).await.unwrap(), Vec::new());
            for message in messages {
                let header = Some(Header { durable: true, ..Header::default() });
                outcomes.push(sender.send_batchable(Message { header, ..message }).await.unwrap());
            }
            for outcome in outcomes {
                assert!(outcome.await.unwrap().is_accepted());
            }
            let _ = connection.close().await;
        });
    }

    pub fn receive(&self, queue: &str, count: u32) -> Vec<AmqpMessage> {
        block_on(async {
            let (mut connection, mut session) = self.session().await;
            let address = if self.kind == "rabbitmq" { format!("/queues/{queue}") } else { queue.into() };
            let source = Source::builder().address(address).capabilities(vec![Symbol::from("queue")]).build();
            let receiver = Receiver::builder().name("test").source(source).credit_mode(CreditMode::Auto(count));
            let mut receiver = receiver.auto_accept(true).attach(&mut session).await.unwrap();
            let mut messages = Vec::new();
            for _ in 0..count {
                messages.push(tokio::time::timeout(PATIENCE, receiver.recv()).await.unwrap().unwrap().into_message());
            }
            let _ = (receiver.close().await, connection.close().await);
            messages
        })
    }

    /// Runs `scripts/jms/Client.java`, which says what the arguments and the JSON are.
    pub fn jms(&self, arguments: &[&str], messages: serde_json::Value) -> serde_json::Value {
        self.services.script(&[&["jms", self.kind], arguments].concat(), messages.to_string().as_bytes()).json()
    }
}

/// Follows partition 0 of a topic from its start, as an ordinary consumer, which reads only what is committed.
pub struct Tail(BaseConsumer);

impl Tail {
    pub fn of(services: &Services, topic: &str) -> Self {
        let (mut client, mut start) = (ClientConfig::new(), TopicPartitionList::new());
        client.set("bootstrap.servers", services.kafka()).set("group.id", unique("reader"));
        let consumer: BaseConsumer = client.set("isolation.level", "read_committed").create().unwrap();
        start.add_partition_offset(topic, 0, Offset::Beginning).unwrap();
        consumer.assign(&start).unwrap();
        Self(consumer)
    }

    #[track_caller]
    pub fn next(&self) -> Record {
        within(PATIENCE, "a record", || self.poll(seconds(1)))
    }

    /// A poll may end early with nothing. The errors that have piled up while a broker was away are passed over at once.
    pub fn poll(&self, wait: Duration) -> Result<Record, String> {
        let (began, mut complaint) = (Instant::now(), String::new());
        let message = loop {
            match self.0.poll(wait.saturating_sub(began.elapsed())) {
                Some(Ok(message)) => break message,
                Some(Err(error)) if began.elapsed() < wait => complaint = error.to_string(),
                Some(Err(error)) => return Err(error.to_string()),
                None => return Err(complaint),
            }
        };
        let headers = message.headers().into_iter().flat_map(|headers| headers.iter());
        Ok(Record {
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
            headers: headers.map(|header| (header.key.into(), header.value.map(Vec::from))).collect(),
            ..Record::default()
        })
    }

    #[track_caller]
    pub fn texts(&self, count: usize) -> Vec<String> {
        (0..count).map(|_| String::from_utf8(self.next().value.unwrap()).unwrap()).collect()
    }
}

impl Record {
    /// The last header of that name.
    pub fn header_text(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().rfind(|(own, _)| own == name.as_bytes())?;
        str::from_utf8(value.as_ref()?).ok()
    }
}
