//! `siding parked edit` with `--set` or `--replace`, and the offer of that after one message has been mended.

use std::process::ExitCode;

use anyhow::Result;

use super::{
    Client, Usage, act,
    arguments::{Edit, Selection},
    output::{messages, shell_word, tell},
};
use crate::{
    model::{Change, Filter, Literal, ParkedMessage},
    ops::{BulkAction, BulkRequest, BulkResult, Mended},
};

fn changes(Edit { set, was, replace, .. }: &Edit) -> Result<Vec<Change>, Usage> {
    if !was.is_empty() && was.len() != set.len() {
        return Err(Usage("give one --was for each --set, in the same order, or none".into()));
    }
    let mut changes = Vec::new();
    for (index, assignment) in set.iter().enumerate() {
        let (path, value) = Change::split_assignment(assignment).map_err(Usage)?;
        changes.push(Change::set(path, value, was.get(index).map(|was| was.as_str().into())));
    }
    let pairs = replace.as_chunks().0.iter();
    changes.extend(pairs.map(|[old, with]| Change::Replace { old: old.clone(), with: with.clone() }));
    Ok(changes)
}

pub async fn run(client: &Client, edit: Edit) -> Result<ExitCode> {
    let changes = changes(&edit)?;
    let Edit { id, behind, limit, retry, at, wait, confirming, filter, .. } = edit;
    let request = BulkRequest { action: BulkAction::Edit, changes, behind, retry, at, ..BulkRequest::default() };
    let selection = Selection { ids: Vec::from_iter(id), limit, confirming, filter };
    act::on_selection(client, request, selection, wait.patience()).await
}

/// Names the command that would mend the rest of a delivered message's error group in the same way, if any would change.
pub async fn suggest(client: &Client, message: &ParkedMessage) -> Result<()> {
    let Mended { changes } = client.get(&["parked", &message.id.to_string(), "correction"]).await?;
    let Some(group) = message.error_group.as_ref().filter(|_| !changes.is_empty()) else { return Ok(()) };
    let mut command = format!("siding parked edit --queue {} --error-group {group}", message.queue);
    for change in &changes {
        let (Change::Json { path, set, was: Some(was) } | Change::Xml { path, set, was: Some(was) }) = change else {
            return Ok(());
        };
        if [set, was].contains(&&Literal::Null) {
            // A flag's value is always text.
            return Ok(());
        }
        command +=
            &format!(" --set {} --was={}", shell_word(&format!("{path}={}", set.text())), shell_word(was.text()));
    }
    let filter =
        Filter { queue: Some(message.queue.to_string()), error_group: Some(group.clone()), ..Filter::default() };
    let request = BulkRequest { action: BulkAction::Edit, filter, changes, dry_run: true, ..BulkRequest::default() };
    let BulkResult { count, .. } = client.post(&["parked", "bulk"], &request).await?;
    if count > 0 {
        tell(format!("The same correction fits {} more in its group:\n  {command} --behind --retry", messages(count)));
    }
    Ok(())
}
