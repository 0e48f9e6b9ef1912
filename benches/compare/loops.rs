//! The contenders with no promises: rdkafka to reqwest, with no order, store or metrics. Each runs as a child process.

use std::{io::Read as _, sync::Arc};

use anyhow::Context as _;
use base64::{Engine as _, prelude::BASE64_STANDARD};
use flate2::bufread::ZlibDecoder;
use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    consumer::{Consumer, StreamConsumer},
};
use sqlx::{
    ConnectOptions, Connection as _, PgConnection, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};
use tokio::{sync::Semaphore, task::JoinSet};

struct Setup {
    config: ClientConfig,
    topic: String,
    http: reqwest::Client,
    url: reqwest::Url,
}

/// The first argument is `bare`, `inflating`, `single`, or the URL of a database to commit to.
pub async fn run(arguments: &[String]) -> anyhow::Result<()> {
    let [kind, brokers, topic, group, url, partitions, concurrency] = arguments else {
        anyhow::bail!("wrong arguments")
    };
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("group.id", group).set("fetch.queue.backoff.ms", "10");
    config.set("fetch.wait.max.ms", "100").set("queued.max.messages.kbytes", "16384");
    // Each of these policies would copy every request.
    let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let http = http.retry(reqwest::retry::never().max_retries_per_request(0)).build()?;
    let setup = Arc::new(Setup { config, topic: topic.clone(), http, url: url.parse()? });
    let (partitions, concurrency): (i32, usize) = (partitions.parse()?, concurrency.parse()?);
    let mut loops = JoinSet::new();
    if kind == "bare" || kind == "inflating" {
        loops.spawn(bare(setup, partitions, partitions as usize * concurrency, kind == "inflating"));
    } else {
        for partition in 0..partitions {
            loops.spawn(one_at_a_time(setup.clone(), partition, kind.clone()));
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

async fn bare(setup: Arc<Setup>, partitions: i32, in_flight: usize, inflates: bool) -> anyhow::Result<()> {
    let (consumer, places) = (setup.consumer(0..partitions)?, Arc::new(Semaphore::new(in_flight)));
    loop {
        let place = places.clone().acquire_owned().await?;
        let (body, setup) = (consumer.recv().await?.payload().unwrap_or_default().to_vec(), setup.clone());
        tokio::spawn(async move {
            let _place = place;
            anyhow::Ok(setup.post(if inflates { work_order(&body)? } else { body }).await?)
        });
    }
}

/// The XML in an envelope, if it has a work order's number.
fn work_order(envelope: &[u8]) -> anyhow::Result<Vec<u8>> {
    #[derive(serde::Deserialize)]
    struct Envelope<'a> {
        payload: &'a str,
    }
    let (packed, mut xml) =
        (BASE64_STANDARD.decode(serde_json::from_slice::<Envelope>(envelope)?.payload)?, String::new());
    ZlibDecoder::new(&packed[..]).read_to_string(&mut xml)?;
    roxmltree::Document::parse(&xml)?.descendants().find(|node| node.has_tag_name("WONUM")).context("no WONUM")?;
    Ok(xml.into())
}

/// Where a partition's offset is committed, with the settings that Siding uses.
enum Position {
    Nowhere,
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl Position {
    async fn open(kind: &str) -> anyhow::Result<Self> {
        let create = sqlx::raw_sql("CREATE TABLE position (next BIGINT); INSERT INTO position VALUES (0)");
        if kind.starts_with("postgres:") {
            let mut db = PgConnection::connect(kind).await?;
            create.execute(&mut db).await?;
            return Ok(Self::Postgres(db));
        }
        let Some(file) = kind.strip_prefix("sqlite://") else { return Ok(Self::Nowhere) };
        let options = SqliteConnectOptions::new().filename(file).create_if_missing(true);
        let mut db =
            options.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full).connect().await?;
        create.execute(&mut db).await?;
        Ok(Self::Sqlite(db))
    }

    async fn commit(&mut self, next: i64) -> sqlx::Result<()> {
        const UPDATE: &str = "UPDATE position SET next = $1";
        match self {
            Self::Nowhere => Ok(()),
            Self::Sqlite(db) => sqlx::query(UPDATE).bind(next).execute(db).await.map(drop),
            Self::Postgres(db) => sqlx::query(UPDATE).bind(next).execute(db).await.map(drop),
        }
    }
}

async fn one_at_a_time(setup: Arc<Setup>, partition: i32, kind: String) -> anyhow::Result<()> {
    let (mut position, consumer) = (Position::open(&kind).await?, setup.consumer(partition..partition + 1)?);
    loop {
        let (body, offset) =
            consumer.recv().await.map(|message| (message.payload().unwrap_or_default().to_vec(), message.offset()))?;
        setup.post(body).await?;
        position.commit(offset + 1).await?;
    }
}
