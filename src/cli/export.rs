//! `siding parked export`: CSV for a spreadsheet, or JSON lines that keep every byte.

use anyhow::Result;

use super::{
    Client,
    arguments::{ExportFormat, Paging},
    output::{self, optional},
};
use crate::model::{ExportedMessage, Filter};

const COLUMNS: &str = "id,queue,partition,offset,status,tries,revision,parked_at,key,system,interface,endpoint,error_group,error,payload,payload_base64\n";

pub async fn run(client: &Client, filter: Filter, limit: Option<u64>, format: ExportFormat) -> Result<()> {
    // Written with the first page, so that a refusal leaves the output empty.
    let mut heading = if format == ExportFormat::Csv { COLUMNS } else { "" };
    let write = |page: Vec<ExportedMessage>| {
        let mut text = String::from(std::mem::take(&mut heading));
        match format {
            ExportFormat::Csv => text += &output::printable_block(&csv(page)?),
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

fn csv(page: Vec<ExportedMessage>) -> Result<String> {
    // Always quoted, or a spreadsheet that splits at semicolons would find new cells within the text.
    let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    for ExportedMessage { message, content } in page {
        let cells = [
            message.id.to_string(),
            message.queue.to_string(),
            message.partition.to_string(),
            message.offset.to_string(),
            message.status.as_str().into(),
            message.tries.to_string(),
            message.revision.to_string(),
            message.parked_at.to_string(),
            optional(message.key),
            optional(message.system),
            optional(message.interface),
            optional(message.endpoint),
            optional(message.error_group),
            optional(message.error),
            optional(content.payload),
            optional(content.payload_base64),
        ];
        writer.write_record(cells.map(inert))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// An apostrophe before what a spreadsheet would take for a formula.
fn inert(cell: String) -> String {
    let start = cell.trim_start_matches(|c: char| c.is_whitespace() || c.is_control());
    let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) || cell.starts_with(['\t', '\r']);
    if is_formula { format!("'{cell}") } else { cell }
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn a_cell_that_could_be_a_formula_gets_an_apostrophe() {
        for cell in ["=1+1", "+1", "-1", "@SUM(A1)", " \n=1", "\0=1", "\tx", "＝1"] {
            assert_eq!(inert(cell.into()), format!("'{cell}"));
        }
        for cell in ["", "1", "a=b", "{\"a\": -1}"] {
            assert_eq!(inert(cell.into()), cell);
        }
    }
}
