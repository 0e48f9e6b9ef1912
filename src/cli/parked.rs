//! `siding parked`: the listings, and the way to the other commands.

use std::process::ExitCode;

use anyhow::Result;

use super::{
    Client, Usage, act, action,
    arguments::{ExportFormat, Listing, Parked},
    correct, edit, export,
    output::{brief, optional, relative, shell_word, table, tell},
    show, spreadsheet,
};
use crate::{
    model::{ActionId, ErrorGroup, Filter, ParkedMessage},
    ops::{BulkAction, BulkRequest},
};

pub async fn run(client: &Client, command: Parked) -> Result<ExitCode> {
    let asking = |action| BulkRequest { action, ..BulkRequest::default() };
    let on = |request, selection| act::on_selection(client, request, selection, None);
    match command {
        Parked::Groups(listing) => groups(client, listing).await?,
        Parked::List(listing) => list(client, listing).await?,
        Parked::Show { id, payload: true, revision } => show::payload_only(client, id, revision).await?,
        Parked::Show { id, payload: false, revision } => show::run(client, id, revision).await?,
        Parked::Export { fields: Some(fields), separator, limit, filter, .. } => {
            spreadsheet::export(client, filter.into(), fields, separator, limit).await?;
        }
        Parked::Import(import) => return spreadsheet::import(client, import).await,
        Parked::Export { format, limit, filter, .. } => {
            export::run(client, filter.into(), limit, if client.json { ExportFormat::Jsonl } else { format }).await?;
        }
        Parked::Edit(edit) if edit.set.is_empty() && edit.replace.is_empty() => return edit::run(client, edit).await,
        Parked::Edit(edit) => return correct::run(client, edit).await,
        Parked::Retry { at, selection, wait } => {
            let request = BulkRequest { at, ..asking(BulkAction::Retry) };
            return act::on_selection(client, request, selection, wait.patience()).await;
        }
        Parked::Hold(selection) => return on(asking(BulkAction::Hold), selection).await,
        Parked::Delete(selection) => return on(asking(BulkAction::Delete), selection).await,
        Parked::Reopen(selection) => return on(asking(BulkAction::Reopen), selection).await,
        Parked::Note(selection) if selection.confirming.note.is_none() => {
            return Err(
                Usage("give the note with --note, as in: siding parked note 17 --note 'asked SAP'".into()).into()
            );
        }
        Parked::Note(selection) => return on(asking(BulkAction::Note), selection).await,
        Parked::Assign { to, selection } => {
            return on(BulkRequest { assignee: Some(to), ..asking(BulkAction::Assign) }, selection).await;
        }
        Parked::Undo { action_id, confirming } => {
            let request = BulkRequest { action_id: Some(ActionId(action_id)), ..asking(BulkAction::Undo) };
            return act::run(client, request, confirming, None).await;
        }
        Parked::Action { action_id, stop, paging } => action::show(client, action_id, stop, &paging).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The flags that make this filter, for a shell.
fn flags(filter: &Filter) -> String {
    let flag = |(name, value): (String, serde_json::Value)| {
        let word = shell_word(&value.as_str().map_or_else(|| value.to_string(), String::from));
        let joint = if value.is_boolean() || word.starts_with('-') || word.starts_with("'-") { '=' } else { ' ' };
        format!("--{}{joint}{word}", name.replace('_', "-"))
    };
    filter.conditions().map(flag).collect::<Vec<_>>().join(" ")
}

async fn groups(client: &Client, Listing { paging, filter }: Listing) -> Result<()> {
    let filter = Filter::from(filter);
    let page = client.list::<ErrorGroup>(&["error-groups"], &filter, &paging).await?;
    client.print_page(&page, "No parked message with an error matches.", super::groups::listing)?;
    if let Some(ErrorGroup { id, example_id, parked, .. }) = page.items.first()
        && !client.json
        && parked.hold + parked.retry > 0
    {
        tell(format!("\nLook at one of the first group:  siding parked show {example_id}"));
        let flags = flags(&Filter { error_group: Some(id.clone()), ..filter });
        tell(format!("Try ten once its cause is gone:  siding parked retry {flags} --limit 10 --wait"));
    }
    Ok(())
}

async fn list(client: &Client, Listing { paging, filter }: Listing) -> Result<()> {
    const HEADINGS: [&str; 12] = [
        ">ID",
        "INSTANCE",
        ">OFFSET",
        "STATUS",
        ">TRIES",
        "SYSTEM",
        "INTERFACE",
        "KEY",
        "PARKED",
        "DUE",
        "ASSIGNEE",
        "ERROR",
    ];
    let page = client.list(&["parked"], &Filter::from(filter), &paging).await?;
    let row = |message: &ParkedMessage| {
        [
            message.id.to_string(),
            message.queue.instance(message.partition).to_string(),
            message.offset.to_string(),
            message.status.as_str().into(),
            message.tries.to_string(),
            brief(message.system.as_deref().unwrap_or_default(), 24),
            brief(message.interface.as_deref().unwrap_or_default(), 24),
            brief(message.business_key.as_deref().or(message.key.as_deref()).unwrap_or_default(), 24),
            relative(message.parked_at),
            optional(message.retry_at.map(relative)),
            brief(message.assignee.as_deref().unwrap_or_default(), 24),
            brief(message.error.as_deref().unwrap_or_default(), 100),
        ]
    };
    client.print_page(&page, "No parked message matches.", |messages| table(HEADINGS, messages.iter().map(row)))
}
