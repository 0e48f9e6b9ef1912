//! `siding source`, and the sources' table in `siding status`.

use anyhow::Result;
use serde_json::json;

use super::{
    Client,
    arguments::{Paging, Source, SourceControl},
    output::{number, optional, printable, relative, table},
};
use crate::model::{SourceStatus, variant_name};

pub async fn run(client: &Client, command: Source) -> Result<()> {
    let (SourceControl { name, note }, action, done) = match command {
        Source::List => {
            let page = client.list(&["sources"], &(), &Paging { limit: u64::MAX, after: None }).await?;
            return client.print_page(&page, "No source has the type amqp, directory or sql.", overview);
        }
        Source::Pause(control) => (control, "pause", "Paused"),
        Source::Resume(control) => (control, "resume", "Resumed"),
        Source::Run(control) => (control, "run", "Started a run of"),
    };
    let status: SourceStatus = client.post(&["sources", &name, action], &json!({ "note": note })).await?;
    client.print(&status, format!("{done} source {name}."))
}

pub fn overview(sources: &[SourceStatus]) -> String {
    let row = |source: &SourceStatus| {
        [
            source.name.to_string(),
            printable(&source.from),
            source.to.clone(),
            variant_name(&source.state),
            number(source.taken),
            number(source.parked.total()),
            optional(source.next_run_at.map(relative)),
            optional(source.node.as_ref()),
        ]
    };
    table(["SOURCE", "FROM", "TO", "STATE", ">TAKEN", ">PARKED", "NEXT RUN", "NODE"], sources.iter().map(row))
}
