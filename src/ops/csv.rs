//! Lists as CSV in which no cell can be taken for a formula.

use crate::{
    correction::spreadsheet::inert,
    model::{AuditEntry, ExportedMessage, Reconciled, TrackedEntry, optional, variant_name},
};

pub trait CsvRow: Sized {
    /// With its line break.
    const HEADING: &str;

    fn cells(self) -> Vec<String>;

    fn csv(page: Vec<Self>) -> anyhow::Result<String> {
        // Always quoted, or a spreadsheet that splits at semicolons would find new cells within the text.
        let mut writer = ::csv::WriterBuilder::new().quote_style(::csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
        page.into_iter().try_for_each(|row| writer.write_record(row.cells().into_iter().map(inert)))?;
        Ok(String::from_utf8(writer.into_inner()?)?)
    }
}

impl CsvRow for ExportedMessage {
    const HEADING: &str = "id,queue,partition,offset,status,tries,revision,parked_at,key,system,interface,endpoint,\
        error_group,error,payload,payload_base64\n";

    fn cells(self) -> Vec<String> {
        let Self { message, content } = self;
        vec![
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
        ]
    }
}

impl CsvRow for TrackedEntry {
    const HEADING: &str =
        "id,queue,system,interface,search,status,received_at,at,by,endpoint,revision,sha256,receipt,parked_id\n";

    fn cells(self) -> Vec<String> {
        vec![
            self.id,
            self.queue.to_string(),
            optional(self.system),
            optional(self.interface),
            self.search.join(" | "),
            variant_name(&self.status),
            self.received_at.to_string(),
            optional(self.at),
            optional(self.by),
            optional(self.endpoint),
            self.revision.to_string(),
            optional(self.sha256),
            optional(self.receipt),
            optional(self.parked_id),
        ]
    }
}

impl CsvRow for Reconciled {
    const HEADING: &str = "value,status,at,receipt,by,messages,id,parked_id,note\n";

    fn cells(self) -> Vec<String> {
        let Self { value, status, messages, id, at, receipt, by, parked_id, note } = self;
        let rest = [messages.to_string(), optional(id), optional(parked_id), optional(note)];
        [value, variant_name(&status), optional(at), optional(receipt), optional(by)].into_iter().chain(rest).collect()
    }
}

impl CsvRow for AuditEntry {
    const HEADING: &str = "id,at,actor,action,queue,target,count,note,action_id,parked_id\n";

    fn cells(self) -> Vec<String> {
        let Self { id, at, actor, action, queue, parked_id, target, count, note, action_id, .. } = self;
        let rest = [count.to_string(), optional(note), optional(action_id), optional(parked_id)];
        [id.to_string(), at.to_string(), actor, action, optional(queue), target].into_iter().chain(rest).collect()
    }
}
