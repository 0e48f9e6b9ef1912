//! `siding reload`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::{
    arguments::Paging,
    client::{Client, Refusal},
    output::{printable, printable_block, tell},
};
use crate::{config::Changes, model::NodeStatus, node::Reloaded};

pub async fn run(client: &Client, dry_run: bool, note: Option<String>) -> Result<ExitCode> {
    let reloaded: Reloaded = match client.post(&["reload"], &json!({ "dry_run": dry_run, "note": note })).await {
        Ok(reloaded) => reloaded,
        Err(error) => {
            let Some(Refusal { status: 409, detail }) = error.downcast_ref() else { return Err(error) };
            tell(format!(
                "{}\nNothing has changed: the node goes on with its former configuration.",
                printable_block(detail)
            ));
            return Ok(ExitCode::from(2));
        }
    };
    // The reload has happened, whether or not the others can be listed.
    let nodes = client.list(&["nodes"], &(), &Paging { limit: u64::MAX, after: None }).await;
    client.print(&reloaded, account(&reloaded, dry_run, &nodes.map(|page| page.items).unwrap_or_default()))?;
    Ok(ExitCode::SUCCESS)
}

fn account(Reloaded { node, digest, changes, warnings }: &Reloaded, dry_run: bool, nodes: &[NodeStatus]) -> String {
    let Changes { added, changed, removed, needs_restart } = changes;
    let mut lines = vec![match (changes.is_empty(), dry_run) {
        (true, true) => format!("A reload would change nothing on {node}."),
        (true, false) => format!("Nothing has changed on {node}."),
        (false, true) => format!("A reload would make these changes on {node}:"),
        (false, false) => format!("Reloaded {node}:"),
    }];
    for (label, names) in [("added", added), ("changed", changed), ("removed", removed)] {
        lines.extend(names.iter().map(|name| format!("  {label:8} {}", printable(name))));
    }
    if !needs_restart.is_empty() {
        lines.push(format!("Only a restart changes {}.", printable(&needs_restart.join(", "))));
    }
    lines.extend(warnings.iter().map(|warning| format!("warning  {}", printable(warning))));
    let others = nodes.iter().filter(|other| other.live && other.name != *node && other.digest != *digest);
    let others = Vec::from_iter(others.map(|other| printable(&other.name)));
    if !others.is_empty() && !dry_run {
        lines.push(format!(
            "Another configuration still runs on {}. Each node is reloaded by itself.",
            others.join(", ")
        ));
    }
    lines.join("\n")
}
