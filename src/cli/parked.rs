//! `siding parked` and `siding audit`: the listings, and the way to the other commands.

use std::process::ExitCode;

use anyhow::Result;

use super::{
    Client, act,
    arguments::{ExportFormat, Listing, Paging, Parked},
    edit, export,
    output::{brief, moment, number, optional, relative, table, tell},
    show,
};
use crate::model::{Action, AuditEntry, ErrorGroup, Filter, ParkedMessage};

pub async fn run(client: &Client, command: Parked) -> Result<ExitCode> {
    match command {
        Parked::Groups(listing) => groups(client, listing).await?,
        Parked::List(listing) => list(client, listing).await?,
        Parked::Show { id, payload: true, revision } => show::payload_only(client, id, revision).await?,
        Parked::Show { id, payload: false, revision } => show::run(client, id, revision).await?,
        Parked::Export { format, limit, filter } => {
            export::run(client, filter.into(), limit, if client.json { ExportFormat::Jsonl } else { format }).await?;
        }
        Parked::Edit(arguments) => return edit::run(client, arguments).await,
        Parked::Retry { selection, wait } => return act::run(client, Action::Retry, selection, wait.patience()).await,
        Parked::Hold(selection) => return act::run(client, Action::Hold, selection, None).await,
        Parked::Delete(selection) => return act::run(client, Action::Delete, selection, None).await,
        Parked::Reopen(selection) => return act::run(client, Action::Reopen, selection, None).await,
    }
    Ok(ExitCode::SUCCESS)
}

async fn groups(client: &Client, Listing { paging, filter }: Listing) -> Result<()> {
    let page = client.list::<ErrorGroup>(&["error-groups"], &Filter::from(filter), &paging).await?;
    let row = |group: &ErrorGroup| {
        let (first, last) = (relative(group.first_at), relative(group.last_at));
        [group.id.clone(), number(group.count), group.queues.join(","), first, last, brief(&group.example, 120)]
    };
    client.print_page(&page, "No parked message with an error matches.", |groups| {
        table(["GROUP", ">COUNT", "QUEUE", "FIRST", "LAST", "EXAMPLE"], groups.iter().map(row))
    })?;
    if let Some(ErrorGroup { id, example_id, parked, .. }) = page.items.first()
        && !client.json
        && parked.hold + parked.retry > 0
    {
        tell(format!("\nLook at one of the first group:  siding parked show {example_id}"));
        tell(format!("Try ten once its cause is gone:  siding parked retry --error-group {id} --limit 10 --wait"));
    }
    Ok(())
}

async fn list(client: &Client, Listing { paging, filter }: Listing) -> Result<()> {
    let page = client.list(&["parked"], &Filter::from(filter), &paging).await?;
    let row = |message: &ParkedMessage| {
        [
            message.id.to_string(),
            message.queue.instance(message.partition).to_string(),
            message.offset.to_string(),
            message.status.as_str().into(),
            message.tries.to_string(),
            brief(message.key.as_deref().unwrap_or_default(), 24),
            relative(message.parked_at),
            brief(message.error.as_deref().unwrap_or_default(), 100),
        ]
    };
    client.print_page(&page, "No parked message matches.", |messages| {
        table([">ID", "INSTANCE", ">OFFSET", "STATUS", ">TRIES", "KEY", "PARKED", "ERROR"], messages.iter().map(row))
    })
}

pub async fn audit(client: &Client, queue: Option<String>, paging: &Paging) -> Result<()> {
    let page = client.list(&["audit"], &[("queue", queue)], paging).await?;
    let row = |entry: &AuditEntry| {
        let AuditEntry { at, actor, action, queue, target, count, note, .. } = entry.clone();
        [moment(at), actor, action, optional(queue), number(count), brief(&target, 120), brief(&optional(note), 120)]
    };
    client.print_page(&page, "The audit trail is empty.", |entries| {
        table(["WHEN", "WHO", "ACTION", "QUEUE", ">COUNT", "ON", "NOTE"], entries.iter().map(row))
    })
}
