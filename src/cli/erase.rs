//! `siding erase`: it previews, asks, and asks again about open messages.

use std::process::ExitCode;

use anyhow::Result;

use super::{
    Usage,
    arguments::Erase,
    client::Client,
    exit_status,
    output::{self, messages, number, table, tell},
};
use crate::model::{EraseRequest, Erasure, OpenMessage};

fn counted(Erasure { messages, tracking_entries, texts, .. }: &Erasure) -> String {
    let [messages, entries, texts] = [messages, tracking_entries, texts].map(|count| number(*count));
    format!("parked messages {messages}, tracking entries {entries}, other texts {texts}")
}

fn named(open: &[OpenMessage]) -> String {
    let row = |it: &OpenMessage| [it.id.to_string(), it.queue.to_string(), it.status.as_str().into()];
    table([">ID", "QUEUE", "STATUS"], open.iter().map(row))
}

fn preview(found: &Erasure, open: bool) -> String {
    let mut text = format!("To be erased: {}.", counted(found));
    if !found.open.is_empty() {
        let fate = if open { "will be erased too, with their tracking entries" } else { "are erased only with --open" };
        text += &format!("\n\nThese have not been delivered, and {fate}:\n{}", named(&found.open));
    }
    text
}

pub async fn run(
    client: &Client,
    Erase { text, search, open, dry_run, yes, selection, note }: Erase,
) -> Result<ExitCode> {
    let mut request = EraseRequest { text, search, dry_run: true, selection: None, open, note };
    let is_confirmed = yes || selection.is_some();
    request.selection = match selection {
        Some(selection) => Some(selection),
        None => {
            let found: Erasure = client.post(&["erase"], &request).await?;
            if dry_run {
                let selection = output::optional(found.selection.as_ref());
                client.print(
                    &found,
                    format!(
                        "{}\n\nNothing was erased. To erase just these, add --selection {selection}",
                        preview(&found, open)
                    ),
                )?;
                return Ok(ExitCode::SUCCESS);
            }
            tell(preview(&found, open));
            if !is_confirmed && !output::can_ask() {
                return Err(Usage("nothing was erased; there is no terminal to ask at, so add --yes".into()).into());
            } else if !is_confirmed {
                output::confirm("Erase them? This cannot be undone.")?;
                let question =
                    format!("Also erase {} that will then never be delivered?", messages(found.open.len() as u64));
                request.open = !found.open.is_empty() && output::confirm(&question).is_ok();
            }
            found.selection
        }
    };
    let done: Erasure = client.post(&["erase"], &EraseRequest { dry_run: false, ..request }).await?;
    let mut text = format!("Erased: {}.\n{}", counted(&done), done.remains.join("\n"));
    if !done.open.is_empty() {
        let advice = "Erase again once they are delivered, or with --open while no try of them is under way";
        text += &format!("\n\nThese open messages still hold it. {advice}:\n{}", named(&done.open));
    }
    client.print(&done, text)?;
    Ok(exit_status(done.open.is_empty()))
}
