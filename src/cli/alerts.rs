//! `siding alerts`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::{
    arguments::Alerts,
    client::Client,
    exit_status,
    output::{optional, printable, relative, table},
};
use crate::{
    model::{Alert, TestedRecipient, variant_name},
    ops::Page,
};

pub async fn run(client: &Client, command: Alerts) -> Result<ExitCode> {
    match command {
        Alerts::List { all, paging } => {
            let page = client.list(&["alerts"], &[("all", all)], &paging).await?;
            let nothing = if all { "There are no alerts." } else { "No alert is open." };
            client.print_page(&page, nothing, |alerts| alerts.iter().map(entry).collect::<Vec<_>>().join("\n\n"))?;
            Ok(ExitCode::SUCCESS)
        }
        Alerts::Test { name } => {
            let tested: Page<TestedRecipient> = client.post(&["alerts", "test"], &json!({ "recipient": name })).await?;
            let row = |TestedRecipient { recipient, error, doubt }: &TestedRecipient| {
                let outcome = match (error, doubt) {
                    (Some(_), _) => "failed",
                    (_, Some(_)) => "in doubt",
                    _ => "sent",
                };
                [recipient.clone(), outcome.into(), optional(error.as_ref().or(doubt.as_ref()))]
            };
            client.print(&tested, table(["RECIPIENT", "NOTICE", "ERROR"], tested.items.iter().map(row)))?;
            Ok(exit_status(tested.items.iter().all(|tested| tested.error.is_none() && tested.doubt.is_none())))
        }
    }
}

fn entry(alert: &Alert) -> String {
    let Alert { id, subject, opened_at, .. } = alert;
    let cleared = optional(alert.cleared_at.map(|at| format!(", cleared {}", relative(at))));
    let unsent = optional(alert.notice_error.as_ref().map(|error| format!("\n  Not yet sent to {}", printable(error))));
    let (kind, message) = (variant_name(&alert.kind), printable(&alert.message));
    format!("{id}  {kind}  {subject}  opened {}{cleared}\n  {message}{unsent}", relative(*opened_at))
}
