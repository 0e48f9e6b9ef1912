//! `siding parked export`: CSV for a spreadsheet, or JSON lines that keep every byte.

use anyhow::Result;

use super::{
    Client,
    arguments::{ExportFormat, Paging},
    output,
};
use crate::{
    model::{ExportedMessage, Filter},
    ops::CsvRow as _,
};

pub async fn run(client: &Client, filter: Filter, limit: Option<u64>, format: ExportFormat) -> Result<()> {
    // Written with the first page, so that a refusal leaves the output empty.
    let mut heading = if format == ExportFormat::Csv { ExportedMessage::HEADING } else { "" };
    let write = |page: Vec<ExportedMessage>| {
        let mut text = String::from(std::mem::take(&mut heading));
        match format {
            ExportFormat::Csv => text += &output::printable_block(&ExportedMessage::csv(page)?),
            ExportFormat::Jsonl => {
                for message in page {
                    text += &output::safe_json(&serde_json::to_string(&message)?);
                }
            }
        }
        output::write(text.as_bytes())
    };
    let paging = Paging { limit: limit.unwrap_or(u64::MAX), after: None };
    client.pages(&["parked", "export"], &filter, &paging, write).await.map(drop)
}
