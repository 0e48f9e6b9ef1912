//! `siding queue`.

use anyhow::Result;

use super::{
    Client,
    arguments::{Control, Paging, Queue},
    output::{brief, can_ask, confirm, messages, moment, number, optional, table},
};
use crate::{
    model::{QueueStatus, RunSummary, format_duration},
    ops::{BrowseQuery, BrowsedMessage, ControlRequest, HeldNext, PartitionSeek, SeekRequest, SeekResult},
};

pub async fn run(client: &Client, command: Queue) -> Result<()> {
    match command {
        Queue::Pause(control) => order(client, control, "pause", "Paused").await,
        Queue::Resume(control) => order(client, control, "resume", "Resumed").await,
        Queue::Run(control) => order(client, control, "run", "Started a run of").await,
        Queue::Runs { queue, paging } => runs(client, &queue, &paging).await,
        Queue::Seek { control: Control { queue, partition, note }, to, dry_run, selection, yes } => {
            seek(client, &queue, SeekRequest { to, partition, dry_run, selection, note }, yes).await
        }
        Queue::HoldNext(control) => hold_next(client, control).await,
        Queue::Browse { queue, partition, from, paging } => {
            browse(client, &queue, BrowseQuery { partition, from }, &paging).await
        }
    }
}

async fn order(client: &Client, Control { queue, partition, note }: Control, action: &str, done: &str) -> Result<()> {
    let status: QueueStatus = client.post(&["queues", &queue, action], &ControlRequest { partition, note }).await?;
    let subject = partition.map_or(queue, |partition| status.name.instance(partition).to_string());
    client.print(&status, format!("{done} {subject}."))
}

async fn hold_next(client: &Client, Control { queue, partition, note }: Control) -> Result<()> {
    let held: HeldNext = client.post(&["queues", &queue, "hold-next"], &ControlRequest { partition, note }).await?;
    let outcome = match held.id {
        Some(id) => format!("is on hold: siding parked show {id}"),
        None => format!("goes on hold as soon as no try of it is under way: siding parked list --queue {queue}"),
    };
    client.print(&held, format!("Offset {} of {queue}-{} {outcome}", held.offset, held.partition))
}

async fn runs(client: &Client, queue: &str, paging: &Paging) -> Result<()> {
    let page = client.list(&["queues", queue, "runs"], &(), paging).await?;
    let row = |run: &RunSummary| {
        let took = run.finished_at.map_or_else(|| "running".into(), |end| format_duration(end.since(run.started_at)));
        [run.instance.clone(), moment(run.started_at), took, number(run.delivered), number(run.failed)]
    };
    let none =
        format!("No run of {queue} is on record. Only scheduled instances have runs; one that streams has none.");
    client.print_page(&page, &none, |runs| {
        table(["INSTANCE", "STARTED", ">TOOK", ">DELIVERED", ">FAILED"], runs.iter().map(row))
    })
}

async fn seek(client: &Client, queue: &str, request: SeekRequest, yes: bool) -> Result<()> {
    let path = ["queues", queue, "seek"];
    let mut result: SeekResult = client.post(&path, &SeekRequest { dry_run: true, ..request.clone() }).await?;
    let dry_run = request.dry_run;
    if !dry_run {
        if !yes && can_ask() {
            confirm(&format!("In {queue}, this will {}. Go ahead?", seek_effect(&result)))?;
        }
        result = client.post(&path, &SeekRequest { selection: result.selection, ..request }).await?;
    }
    let row = |&PartitionSeek { partition, from, to, skipped, replayed }: &PartitionSeek| {
        [format!("{queue}-{partition}"), optional(from), to.to_string(), number(skipped), number(replayed)]
    };
    let moves = table(["INSTANCE", ">FROM", ">TO", ">SKIPPED", ">REPLAYED"], result.partitions.iter().map(row));
    let verdict = if dry_run { "Nothing was changed. A seek would" } else { "Moved. The queue will" };
    let notes = [
        (result.finished_since > 0).then(|| {
            format!(
                "Delivered or parked since the count, and neither skipped nor replayed: {}.",
                number(result.finished_since)
            )
        }),
        (result.arrived_since > 0)
            .then(|| format!("Arrived since the count, and not skipped: {}.", number(result.arrived_since))),
        result
            .upper_bound
            .then(|| "These are upper bounds: there was too much to read, so offsets were counted.".into()),
        result.selection.as_ref().map(|id| format!("To do just this, put --selection {id} in place of --dry-run.")),
    ];
    let notes: String = notes.into_iter().flatten().map(|note| format!("\n{note}")).collect();
    client.print(&result, format!("{moves}\n{verdict} {}.{notes}", seek_effect(&result)))
}

fn seek_effect(result: &SeekResult) -> String {
    let most = |count: i64| {
        format!("{}{}", if result.upper_bound && count > 0 { "at most " } else { "" }, messages(count.unsigned_abs()))
    };
    format!("skip {} and replay {}", most(result.skipped), most(result.replayed))
}

async fn browse(client: &Client, queue: &str, query: BrowseQuery, paging: &Paging) -> Result<()> {
    let page = client.list(&["queues", queue, "messages"], &query, paging).await?;
    let row = |message: &BrowsedMessage| {
        [
            message.partition.to_string(),
            message.offset.to_string(),
            optional(message.timestamp.map(moment)),
            brief(message.key.as_deref().unwrap_or_default(), 24),
            number(message.size),
            brief(message.content.payload.as_deref().unwrap_or("(null)"), 100),
        ]
    };
    let if_empty = match query.from {
        Some(_) => "The topic has no message from there on.",
        None => "No message is unread. Add --from earliest to see those already delivered.",
    };
    client.print_page(&page, if_empty, |messages| {
        table([">PARTITION", ">OFFSET", "TIME", "KEY", ">BYTES", "PAYLOAD"], messages.iter().map(row))
    })
}
