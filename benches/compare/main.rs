//! The benchmark: every contender reads the same pre-filled topic on real Kafka and posts to the same target.
//! `scripts/bench` runs it, and docs/performance.md gives the method.

mod bridge;
mod contender;
mod corrections;
mod database;
mod idle;
mod inflow;
mod latency;
mod loops;
mod machine;
mod pace;
mod parked;
mod process;
mod race;
mod report;
mod rounds;
mod scripted;
mod sources;
mod spread;
mod target;
mod topic;
mod tracking;
mod workloads;

use anyhow::Context as _;

use report::Report;

const WORKLOADS: [&str; 25] = [
    "instant",
    "slow",
    "sequential",
    "failing",
    "batches",
    "busy-partition",
    "partitions",
    "backlog",
    "envelopes",
    "http2",
    "latency",
    "parked",
    "corrections",
    "tracking",
    "tracked-search",
    "idle",
    "many",
    "bridge",
    "csv",
    "exactly-once",
    "throttled",
    "auto",
    "bad-path",
    "isolated",
    "hot-key",
];

/// Siding's, so that the allocator is no advantage over the bare loops.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let Some(("loop", rest)) = arguments.split_first().map(|(first, rest)| (first.as_str(), rest)) {
        return loops::run(rest).await;
    }
    let chosen = if arguments.is_empty() { WORKLOADS.map(String::from).to_vec() } else { arguments };
    let mut bench = rounds::Bench::new(std::env::var("SIDING_TEST_KAFKA").context("run this with scripts/bench")?)?;
    for workload in &chosen {
        match workload.as_str() {
            "instant" => bench.instant().await?,
            "slow" => bench.slow().await?,
            "sequential" => bench.sequential().await?,
            "failing" => bench.failing().await?,
            "batches" => bench.batches().await?,
            "busy-partition" => bench.busy_partition().await?,
            "partitions" => bench.partitions().await?,
            "backlog" => bench.long_backlog().await?,
            "envelopes" => bench.envelopes().await?,
            "http2" => bench.http2().await?,
            "latency" => bench.latency().await?,
            "parked" => bench.parked().await?,
            "corrections" => bench.corrections().await?,
            "tracking" => bench.tracking().await?,
            "tracked-search" => bench.tracked_search().await?,
            "idle" => bench.idle().await?,
            "many" => bench.many().await?,
            "bridge" => bench.bridge().await?,
            "csv" => bench.csv().await?,
            "exactly-once" => bench.exactly_once().await?,
            "throttled" => bench.throttled().await?,
            "auto" => bench.auto().await?,
            "bad-path" => bench.bad_path().await?,
            "isolated" => bench.isolated().await?,
            "hot-key" => bench.hot_key().await?,
            "scale" => {
                bench.long_backlog().await?;
                bench.partitions().await?;
            }
            "other-build" => bench.other_build().await?,
            other => anyhow::bail!("there is no workload {other:?}; choose from {}", WORKLOADS.join(", ")),
        }
        database::Database::drop_unused().await?;
    }
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("benchmark.json");
    std::fs::write(&path, serde_json::to_string_pretty::<Report>(&bench.report)?)?;
    println!("{}\nAs JSON: {}", bench.report, path.display());
    Ok(())
}
