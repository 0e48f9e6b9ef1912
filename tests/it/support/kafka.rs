//! A topic of a test's own, and a producer that controls every byte of a record.

use std::{sync::Arc, thread::sleep};

use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    client::DefaultClientContext,
    consumer::{BaseConsumer, Consumer},
    error::RDKafkaErrorCode,
    message::OwnedHeaders,
    producer::{FutureProducer, FutureRecord, Producer},
};

use super::{Key, PATIENCE, Services, block_on, eventually, millis, seconds, unique, within};

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    /// Chosen as Java's producer would, if unset.
    pub partition: Option<i32>,
    /// Milliseconds since 1970.
    pub timestamp: Option<i64>,
}

impl Record {
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self { value: Some(value.into()), ..Self::default() }
    }

    pub fn keyed(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..Self::new(value) }
    }

    pub fn header(mut self, name: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), Some(value.into())));
        self
    }

    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// rdkafka's own call takes only names that are UTF-8, which Kafka does not require.
    #[allow(unsafe_code)]
    fn raw_headers(&self) -> OwnedHeaders {
        let headers = OwnedHeaders::new();
        let list = std::ptr::from_ref(headers.as_borrowed()).cast_mut().cast();
        for (name, value) in &self.headers {
            let (value, size) = value.as_ref().map_or((std::ptr::null(), 0), |value| (value.as_ptr(), value.len()));
            // SAFETY: a `BorrowedHeaders` is the address of the C list, which `headers` owns. Both slices are copied.
            unsafe {
                let name_size = name.len() as isize;
                rdkafka::bindings::rd_kafka_header_add(
                    list,
                    name.as_ptr().cast(),
                    name_size,
                    value.cast(),
                    size as isize,
                );
            }
        }
        headers
    }
}

/// `count` records `{"n":0}`, `{"n":1}`, … spread over `keys` keys.
pub fn numbered(count: usize, keys: usize) -> impl Iterator<Item = Record> {
    (0..count).map(move |n| Record::keyed(format!("key-{}", n % keys), format!(r#"{{"n":{n}}}"#)))
}

/// Deleted on drop.
pub struct Topic {
    pub name: String,
    pub admin: Arc<AdminClient<DefaultClientContext>>,
    producer: FutureProducer,
    client: ClientConfig,
    services: Arc<Services>,
}

impl Topic {
    /// A handle on a topic that does not exist until [`Topic::create`].
    pub fn named(services: &Arc<Services>, name: &str) -> Self {
        services.require_kafka();
        let mut client = ClientConfig::new();
        client.set("bootstrap.servers", services.kafka()).set("message.max.bytes", "16777216");
        let admin = Arc::new(client.create().unwrap());
        client.set("partitioner", "murmur2_random").set("max.in.flight", "1").set("linger.ms", "2");
        let mut own = client.clone();
        // On a cluster a write is tried again when its leader fails, and must still be written once.
        own.set("enable.idempotence", (services.brokers().len() > 1).to_string());
        Self { name: name.to_owned(), admin, producer: own.create().unwrap(), client, services: services.clone() }
    }

    /// As [`Topic::named`], with this one's clients, of which hundreds would be too many.
    pub fn beside(&self, name: &str) -> Self {
        let Self { admin, producer, client, services, .. } = self;
        let (admin, producer, client, services) = (admin.clone(), producer.clone(), client.clone(), services.clone());
        Self { name: name.to_owned(), admin, producer, client, services }
    }

    /// `settings` are Kafka's own, such as `retention.ms`.
    pub fn create(&self, partitions: i32, settings: &[(&str, &str)]) {
        self.create_all(&[&self.name], partitions, settings);
    }

    /// Makes topics of other names, with a replica on each broker.
    pub fn create_all(&self, names: &[&str], partitions: i32, settings: &[(&str, &str)]) {
        let replicas = self.services.brokers().len() as i32;
        let topics = names.iter().map(|name| NewTopic::new(name, partitions, TopicReplication::Fixed(replicas)));
        self.create_each(topics.collect(), settings);
    }

    /// With the ids of each partition's brokers, the leader first.
    pub fn create_on(&self, brokers: &[&[i32]], settings: &[(&str, &str)]) {
        let topic = NewTopic::new(&self.name, brokers.len() as i32, TopicReplication::Variable(brokers));
        self.create_each(vec![topic], settings);
    }

    fn create_each<'a>(&self, mut topics: Vec<NewTopic<'a>>, settings: &[(&'a str, &'a str)]) {
        // A broker that has just started answers before it names a controller, and an admin call asks only once.
        let metadata = || self.admin.inner().fetch_metadata(Some(&self.name), seconds(2));
        let brokers = self.services.brokers().len();
        eventually("the brokers are ready", || metadata().is_ok_and(|metadata| metadata.brokers().len() == brokers));
        topics.iter_mut().for_each(|topic| topic.config = settings.to_vec());
        for created in block_on(self.admin.create_topics(&topics, &admin_options())).unwrap() {
            created.unwrap();
        }
        for NewTopic { name, num_partitions, .. } in topics {
            for partition in 0..num_partitions {
                let has_leader = || self.admin.inner().fetch_watermarks(name, partition, seconds(2)).is_ok();
                eventually("the new topic has leaders", has_leader);
            }
        }
    }

    /// Each partition's leader, or -1, and its replicas that are in sync. It asks `broker` alone.
    pub fn leaders(&self, broker: i32) -> Option<Vec<(i32, Vec<i32>)>> {
        let address = self.services.brokers()[broker as usize - 1].to_string();
        let client: BaseConsumer = ClientConfig::new().set("bootstrap.servers", address).create().unwrap();
        let metadata = client.fetch_metadata(Some(&self.name), seconds(1)).ok()?;
        let mut partitions: Vec<_> = metadata.topics().first()?.partitions().iter().collect();
        partitions.sort_by_key(|partition| partition.id());
        Some(partitions.iter().map(|it| (it.leader(), it.isr().to_vec())).collect())
            .filter(|all: &Vec<_>| !all.is_empty())
    }

    /// Until every broker of a cluster has caught up with every topic.
    pub fn await_in_sync(&self) {
        let client: BaseConsumer = self.client.create().unwrap();
        eventually("every replica is in sync", || {
            client.fetch_metadata(None, seconds(2)).is_ok_and(|metadata| {
                let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
                metadata.brokers().len() == 3 && partitions.all(|it| it.isr().len() == it.replicas().len())
            })
        });
    }

    /// Until the cluster has `count` consumer groups of `members` members, and none of them is rebalancing.
    pub fn await_stable_groups(&self, count: usize, members: usize) {
        let client: BaseConsumer = self.client.create().unwrap();
        within(PATIENCE, "the consumer groups to be stable", || {
            let listed = client.fetch_group_list(None, seconds(2)).map_err(|error| error.to_string())?;
            let groups = Vec::from_iter(listed.groups().iter().map(|group| (group.state(), group.members().len())));
            if groups == vec![("Stable", members); count] { Ok(()) } else { Err(format!("{groups:?}")) }
        });
    }

    pub fn partitions(&self) -> i32 {
        let metadata = self.admin.inner().fetch_metadata(Some(&self.name), PATIENCE).unwrap();
        metadata.topics()[0].partitions().len() as i32
    }

    /// The first offset that Kafka still holds, and the next that it will give.
    pub fn watermarks(&self, partition: i32) -> (i64, i64) {
        self.admin.inner().fetch_watermarks(&self.name, partition, PATIENCE).unwrap()
    }

    /// The offsets at which an ordinary consumer finds records.
    pub fn offsets(&self, partition: i32) -> Vec<i64> {
        let (mut client, mut start) = (ClientConfig::new(), TopicPartitionList::new());
        client.set("bootstrap.servers", self.services.kafka()).set("group.id", unique("reader"));
        let consumer: BaseConsumer = client.set("enable.partition.eof", "true").create().unwrap();
        start.add_partition_offset(&self.name, partition, Offset::Beginning).unwrap();
        consumer.assign(&start).unwrap();
        std::iter::from_fn(|| Some(consumer.poll(PATIENCE)?.ok()?.offset())).collect()
    }

    /// A producer with librdkafka properties of its own, such as `compression.type` or `transactional.id`.
    pub fn producer(&self, properties: &[(&str, &str)]) -> FutureProducer {
        let mut client = self.client.clone();
        client.extend(properties.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));
        let producer: FutureProducer = client.create().unwrap();
        if client.get("transactional.id").is_some() {
            producer.init_transactions(PATIENCE).unwrap();
        }
        producer
    }

    /// Returns where each record landed, once Kafka has them all. The promise checkers are not told: see `Queue::send`.
    pub fn produce(&self, producer: Option<&FutureProducer>, records: impl IntoIterator<Item = Record>) -> Vec<Key> {
        let producer = producer.unwrap_or(&self.producer);
        let enqueue = |record: Record| loop {
            let Record { key, value, partition, timestamp, .. } = &record;
            let headers = (!record.headers.is_empty()).then(|| record.raw_headers());
            let (key, payload, partition, timestamp) = (key.as_ref(), value.as_ref(), *partition, *timestamp);
            match producer.send_result(FutureRecord { topic: &self.name, partition, payload, key, timestamp, headers })
            {
                Ok(receipt) => break receipt,
                Err((error, _)) => assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::QueueFull)),
            }
            sleep(millis(10));
        };
        let receipts: Vec<_> = records.into_iter().map(enqueue).collect();
        let landed =
            receipts.into_iter().map(|receipt| block_on(receipt).unwrap().map_err(|(error, _)| error).unwrap());
        landed.map(|landed| Key { partition: landed.partition, offset: landed.offset }).collect()
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        if !self.services.is_private() {
            let briefly = AdminOptions::new().request_timeout(Some(seconds(2)));
            let _ = block_on(self.admin.delete_topics(&[&self.name], &briefly));
        }
    }
}

pub fn admin_options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}
