//! Parked messages as CSV in which no cell can be taken for a formula.

use anyhow::Result;

use crate::model::ExportedMessage;

pub const CSV_COLUMNS: &str = "id,queue,partition,offset,status,tries,revision,parked_at,key,system,interface,endpoint,error_group,error,payload,payload_base64\n";

pub fn csv_rows(page: Vec<ExportedMessage>) -> Result<String> {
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
            message.key.unwrap_or_default(),
            message.system.unwrap_or_default(),
            message.interface.unwrap_or_default(),
            message.endpoint.map(|name| name.to_string()).unwrap_or_default(),
            message.error_group.unwrap_or_default(),
            message.error.unwrap_or_default(),
            content.payload.unwrap_or_default(),
            content.payload_base64.unwrap_or_default(),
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
