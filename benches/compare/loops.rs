//! The contenders with no promises: rdkafka to reqwest, with no order, store or metrics. Each runs as a child process.

use std::sync::Arc;

use anyhow::Context as _;
use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    consumer::{Consumer, StreamConsumer},
};
use sqlx::{
    ConnectOptions,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};
use tokio::{sync::Semaphore, task::JoinSet};

struct Setup {
    config: ClientConfig,
    topic: String,
    http: reqwest::Client,
    url: reqwest::Url,
}

pub async fn run(arguments: &[String]) -> anyhow::Result<()> {
    let [kind, brokers, topic, group, url, partitions, concurrency] = arguments else {
        anyhow::bail!("wrong arguments")
    };
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("group.id", group).set("fetch.queue.backoff.ms", "10");
    config.set("fetch.wait.max.ms", "100").set("queued.max.messages.kbytes", "16384");
    let http = reqwest::Client::builder().no_proxy().build()?;
    let setup = Arc::new(Setup { config, topic: topic.clone(), http, url: url.parse()? });
    let (partitions, concurrency): (i32, usize) = (partitions.parse()?, concurrency.parse()?);
    let mut loops = JoinSet::new();
    if kind == "bare" {
        loops.spawn(bare(setup, partitions, partitions as usize * concurrency));
    } else {
        for partition in 0..partitions {
            loops.spawn(one_at_a_time(setup.clone(), partition, kind == "durable"));
        }
    }
    loops.join_next().await.context("no partitions")??
}

impl Setup {
    fn consumer(&self, partitions: std::ops::Range<i32>) -> anyhow::Result<StreamConsumer> {
        let (consumer, mut list): (StreamConsumer, _) = (self.config.create()?, TopicPartitionList::new());
        for partition in partitions {
            list.add_partition_offset(&self.topic, partition, Offset::Beginning)?;
        }
        consumer.assign(&list)?;
        Ok(consumer)
    }

    async fn post(&self, body: Vec<u8>) -> reqwest::Result<()> {
        let request = self.http.post(self.url.clone()).header("content-type", "application/json").body(body);
        request.send().await?.bytes().await.map(drop)
    }
}

async fn bare(setup: Arc<Setup>, partitions: i32, in_flight: usize) -> anyhow::Result<()> {
    let (consumer, places) = (setup.consumer(0..partitions)?, Arc::new(Semaphore::new(in_flight)));
    loop {
        let place = places.clone().acquire_owned().await?;
        let (body, setup) = (consumer.recv().await?.payload().unwrap_or_default().to_vec(), setup.clone());
        tokio::spawn(async move { (setup.post(body).await, drop(place)) });
    }
}

/// If `durable`, the offset is committed to SQLite after each message, with the settings that Siding uses.
async fn one_at_a_time(setup: Arc<Setup>, partition: i32, durable: bool) -> anyhow::Result<()> {
    let options = SqliteConnectOptions::new().filename(format!("{partition}.db")).create_if_missing(true);
    let mut db = options.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full).connect().await?;
    sqlx::raw_sql("CREATE TABLE position (next INTEGER); INSERT INTO position VALUES (0)").execute(&mut db).await?;
    let consumer = setup.consumer(partition..partition + 1)?;
    loop {
        let (body, offset) =
            consumer.recv().await.map(|message| (message.payload().unwrap_or_default().to_vec(), message.offset()))?;
        setup.post(body).await?;
        if durable {
            sqlx::query("UPDATE position SET next = ?").bind(offset + 1).execute(&mut db).await?;
        }
    }
}
