//! Times how fast Siding fills a topic.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer as _},
};

use crate::{
    contender::binary,
    process::Process,
    topic::{Topic, unique},
};

const STALL: Duration = Duration::from_secs(300);

pub struct Inflow {
    /// Messages a second, after the first fifth.
    pub rate: f64,
    /// From the start of the process.
    pub seconds: f64,
    pub peak_megabytes: f64,
}

/// `config` ends in the table of a source or an end point, which is given a new topic of one partition.
///
/// Only the topic's committed end is watched meanwhile. Its records are counted afterwards.
pub async fn rate_into_kafka(kafka: &str, config: &str, messages: u64) -> Result<Inflow> {
    let (topic, name) = (Topic::create(kafka, 1).await?, unique("bench"));
    let config = format!(
        "service = {{ name = '{name}', listen = '127.0.0.1:0' }}\nproviders.kafka.bootstrap_servers = '{kafka}'\n\
         {config}\ntopic = '{}'",
        topic.name
    );
    let mut client = ClientConfig::new();
    client.set("bootstrap.servers", kafka).set("group.id", unique("reader")).set("isolation.level", "read_committed");
    // The answer to a commit would end a poll early, as if there were no more records.
    client.set("enable.auto.commit", "false");
    let watcher: BaseConsumer = client.set("fetch.queue.backoff.ms", "10").create()?;
    let (process, began) = (Process::start(Command::new(binary()).arg("serve"), &config)?, Instant::now());
    // A transaction's end takes an offset too, so the last record is known only by a pause.
    let mut ends = vec![(0, began)];
    while let Some(&(last, at)) = ends.last()
        && (last < messages || at.elapsed() < Duration::from_secs(1))
    {
        let end = watcher.fetch_watermarks(&topic.name, 0, STALL).map_or(0, |(_, end)| end as u64);
        ends.extend((end > last).then(|| (end, Instant::now())));
        ensure!(began.elapsed() < STALL, "only {end} of {messages} messages arrived:\n{}", process.log());
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let (&(end, finished), peak_megabytes) = (&ends[ends.len() - 1], process.peak_megabytes()?);
    let (from, started) = ends.iter().copied().find(|(end, _)| *end >= messages / 5).unwrap_or(ends[0]);

    let mut start = TopicPartitionList::new();
    start.add_partition_offset(&topic.name, 0, Offset::Beginning)?;
    watcher.assign(&start)?;
    let wait = |count| Duration::from_secs(if count < messages { 30 } else { 1 });
    let count = (0..).take_while(|count| watcher.poll(wait(*count)).is_some_and(|it| it.is_ok())).count() as u64;
    ensure!(count == messages && from < end, "{count} messages arrived of {messages}");
    let timed = messages as f64 * (end - from) as f64 / end as f64;
    Ok(Inflow {
        rate: timed / (finished - started).as_secs_f64(),
        seconds: (finished - began).as_secs_f64(),
        peak_megabytes,
    })
}
