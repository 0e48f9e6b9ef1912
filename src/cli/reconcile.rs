//! `siding track reconcile`

use std::path::Path;

use anyhow::Result;
use reqwest::Method;

use super::{
    arguments::ExportFormat,
    client::Client,
    output::{self, moment, number, optional, printable, table, tell},
    spreadsheet,
};
use crate::{
    model::{Finding, Reconciled, Reconciliation, variant_name},
    ops::{CsvRow as _, ReconcileQuery},
};

fn worded(status: Finding) -> String {
    variant_name(&status).replace('_', " ")
}

pub async fn run(client: &Client, file: &Path, query: ReconcileQuery, format: Option<ExportFormat>) -> Result<()> {
    let request = client.request(Method::POST, client.url(&["tracking", "reconcile"])).query(&query);
    let found: Reconciliation = client.fetch(request.body(spreadsheet::read(file)?)).await?;
    let row = |item: &Reconciled| {
        let Reconciled { value, status, messages, at, receipt, by, parked_id, note, .. } = item.clone();
        let (parked, several) =
            (parked_id.filter(|_| status == Finding::Parked), Some(messages).filter(|count| *count > 1));
        [
            value,
            worded(status),
            optional(at.map(moment)),
            optional(receipt),
            optional(by),
            optional(parked),
            optional(several),
            optional(note),
        ]
    };
    let (mut remarks, counts) =
        (Vec::new(), found.counts.iter().map(|(status, count)| format!("{} {}", number(*count), worded(*status))));
    remarks.push(format!("\n{}.", Vec::from_iter(counts).join(", ")));
    remarks.extend(
        (!found.headings.is_empty()).then(|| format!("Taken for headings: {}", printable(&found.headings.join("; ")))),
    );
    remarks.extend(found.gaps.iter().map(|gap| printable(gap)));
    match format {
        None if client.json => return output::json(&found),
        None => {
            let headings = ["NUMBER", "STATUS", "WHEN", "RECEIPT", "BY", ">PARKED AS", ">MESSAGES", "NOTE"];
            return output::say(format!("{}\n{}", table(headings, found.items.iter().map(row)), remarks.join("\n")));
        }
        Some(ExportFormat::Csv) => {
            let rows = output::printable_block(&Reconciled::csv(found.items)?);
            output::write(format!("\u{feff}{}{rows}", Reconciled::HEADING).as_bytes())?;
        }
        Some(ExportFormat::Jsonl) => {
            found
                .items
                .iter()
                .try_for_each(|item| output::write(output::safe_json(&serde_json::to_string(item)?).as_bytes()))?;
        }
    }
    tell(remarks.join("\n").trim_start());
    Ok(())
}
