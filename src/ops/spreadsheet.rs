//! Chosen fields of parked messages as CSV, and such a file as a correction.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    BulkResult, Error, Page, Paging, Result, Session, compute,
    correcting::{load, shown_payload},
    selection::Individual,
};
use crate::{
    auth::Permission::{Operate, Read},
    codec::Decodable,
    correction::spreadsheet::{Columns, Found, Import, Sheet},
    model::{Filter, ParkedMessage, printable},
    processor::Masks,
};

/// The messages that are looked up together.
const CHUNK: usize = 1000;
/// The payloads that are read together end with the one that crosses this.
const CHUNK_BYTES: u64 = 4 << 20;
/// Of a file's name in the audit trail, in characters.
const NAME_LIMIT: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Separator {
    #[default]
    Comma,
    Semicolon,
    Tab,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FieldsQuery {
    /// Up to 50 JSON or XML paths, with commas between them.
    pub fields: String,
    /// Excel expects semicolons where a comma is the decimal sign.
    #[serde(default)]
    #[param(inline)]
    pub separator: Separator,
    /// Only the oldest this many.
    #[param(minimum = 1)]
    pub limit: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ImportQuery {
    /// The file's name, for the audit trail.
    pub name: Option<String>,
    /// Take every cell as it stands, even one that looks like a spreadsheet program's work.
    #[serde(default)]
    pub as_typed: bool,
}

/// The columns of an export of chosen fields.
#[derive(Clone)]
pub struct FieldExport {
    columns: Arc<Columns>,
    separator: u8,
}

impl FieldExport {
    pub fn new(query: &FieldsQuery) -> Result<Self> {
        if query.limit == Some(0) {
            return Err(Error::Invalid("limit must be at least 1; leave it out to take every match".into()));
        }
        let separator = match query.separator {
            Separator::Comma => b',',
            Separator::Semicolon => b';',
            Separator::Tab => b'\t',
        };
        Ok(Self { columns: Columns::parse(&query.fields).map_err(Error::Invalid)?.into(), separator })
    }

    pub fn heading(&self) -> String {
        self.columns.heading(self.separator)
    }
}

/// A message with the record of its revision, unless its queue is no longer configured, and the caller's masks.
struct Loaded(ParkedMessage, Option<Decodable>, Option<Arc<Masks>>);

impl Loaded {
    fn read<T>(&self, look: impl FnOnce(Found) -> T) -> T {
        let (payload, content_type) =
            self.1.as_ref().map(|it| shown_payload(it, self.2.as_deref())).unwrap_or_default();
        look(Found { message: &self.0, payload: payload.as_deref(), content_type: content_type.as_deref() })
    }
}

impl Session {
    /// Takes as many from the start of `messages`, which are in order, as fit in memory. One that is gone is left out.
    async fn load_first(&self, messages: &mut Vec<ParkedMessage>) -> Result<Vec<Loaded>> {
        let mut bytes = 0;
        let has_room = |message: &&ParkedMessage| {
            bytes += message.size;
            bytes - message.size < CHUNK_BYTES
        };
        let ids = Vec::from_iter(messages.iter().take_while(has_room).map(|message| message.id));
        let mut records = {
            let _turn = self.ops.searches.take().await?;
            self.parts.store.records(&ids).await?
        };
        records.sort_by_key(|(id, ..)| *id);
        let (mut records, mut loaded) = (records.into_iter().peekable(), Vec::new());
        for message in messages.drain(..ids.len()) {
            let Some((_, revision, record)) = records.next_if(|(id, ..)| *id == message.id) else { continue };
            let record = match self.codec_of(&message.queue) {
                Ok(codec) => Some(load(&*codec, record).await?),
                Err(_) => None,
            };
            let masks = self.masks_of(&message.queue).cloned();
            loaded.push(Loaded(ParkedMessage { revision, ..message }, record, masks));
        }
        Ok(loaded)
    }

    /// A row of CSV for each message. A page may end early if the payloads are large.
    pub async fn export_fields(&self, filter: Filter, export: FieldExport, paging: &Paging) -> Result<Page<String>> {
        self.caller.may(Read)?;
        let Page { items: mut rest, next } = self.parked(filter.clone(), paging).await?;
        let ids = Vec::from_iter(rest.iter().map(|message| message.id));
        let loaded = self.load_first(&mut rest).await?;
        let next = if rest.is_empty() { next } else { Some(ids[ids.len() - rest.len() - 1].to_string()) };
        self.audit_export(&filter, loaded.iter().map(|one| one.0.queue.clone()).collect()).await?;
        let rows =
            move || loaded.iter().map(|one| one.read(|found| export.columns.row(found, export.separator))).collect();
        Ok(Page { items: compute(rows).await?, next })
    }

    /// Previews the file's changes as an edit, which is confirmed with its selection as any other is.
    pub async fn import(&self, file: Bytes, ImportQuery { name, as_typed }: ImportQuery) -> Result<BulkResult> {
        self.caller.may(Operate)?;
        let sheet = compute(move || Sheet::read(&file)).await?.map_err(Error::Invalid)?;
        let (ids, mut import) = (sheet.ids(), Import::new(sheet));
        for chunk in ids.chunks(CHUNK) {
            let mut rest = self.parts.store.parked_summaries(chunk).await?;
            rest.retain(|message| {
                self.caller.sees(&message.queue) && self.caller.sees_system(message.system.as_deref())
            });
            while !rest.is_empty() {
                let loaded = self.load_first(&mut rest).await?;
                let add =
                    move || loaded.iter().try_for_each(|one| one.read(|found| import.add(found))).map(|()| import);
                import = compute(add).await?.map_err(Error::TooLarge)?;
            }
        }
        let (rows, report) = compute(move || import.finish(as_typed)).await?;
        let name =
            name.map_or("a spreadsheet".into(), |name| printable(&name).chars().take(NAME_LIMIT).collect::<String>());
        let target = format!("the messages in {name}: {}", report.fields.join(", "));
        let rows = rows.into_iter().map(|(id, revision, changes)| Individual { id, revision: Some(revision), changes });
        Ok(BulkResult { sheet: Some(report), ..self.preview_each(rows.collect(), target).await? })
    }
}
