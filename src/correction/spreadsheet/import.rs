//! Compares a spreadsheet's rows with the messages as they are stored, and gives each its changes.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::{
    cell::Stored,
    columns::{Found, record_of},
    numbers,
    read::{Row, Sheet},
    verdict::{Usage, Verdict, judge},
};
use crate::{
    correction::json::check_kind,
    model::{Change, Literal, ParkedId, Respelling, RowFault, RowRefusal, SheetReport},
};

const REFUSALS_SHOWN: usize = 1000;
/// How much of a value a report quotes.
const QUOTE_LIMIT: usize = 60;
/// Of the stored values that one import compares.
const STORED_LIMIT: usize = 128 << 20;

pub struct Import {
    sheet: Sheet,
    stored: HashMap<ParkedId, Result<Vec<Stored>, Fault>>,
    stored_bytes: usize,
}

/// The changes for one message, which were worked out for that revision of it.
pub type RowChanges = (ParkedId, u32, Vec<Change>);
type Fault = (RowFault, String);

fn brief(text: &str) -> String {
    text.chars().take(QUOTE_LIMIT).chain(text.chars().nth(QUOTE_LIMIT).map(|_| '…')).collect()
}

impl Import {
    pub fn new(sheet: Sheet) -> Self {
        Self { sheet, stored: HashMap::new(), stored_bytes: 0 }
    }

    /// Keeps what the message has in the sheet's columns, and not its payload.
    pub fn add(&mut self, Found { message, payload, content_type }: Found) -> Result<(), String> {
        let Ok(index) = self.sheet.rows.binary_search_by_key(&message.id, |row| row.id) else { return Ok(()) };
        let (row, record) = (&self.sheet.rows[index], record_of(message));
        let stored = match &row.record {
            Some(other) if !other.trim_start_matches('\'').eq_ignore_ascii_case(&record) => Err((
                RowFault::NotFound,
                format!("that id belongs to the record {record}, not {}; was the file exported here?", brief(other)),
            )),
            _ if !message.status.is_open() => {
                Err((RowFault::Resolved, format!("it has been {}", message.status.as_str())))
            }
            _ if row.revision != message.revision => Err((
                RowFault::Stale,
                format!(
                    "it is at revision {}, and the row is for revision {}; export it again",
                    message.revision, row.revision
                ),
            )),
            _ => Ok(self.sheet.columns.stored(payload, content_type)),
        };
        let size =
            |stored: &Stored| size_of::<Stored>() + if let Stored::Value(it) = stored { it.text().len() } else { 0 };
        self.stored_bytes += stored.iter().flatten().map(size).sum::<usize>();
        self.stored.insert(message.id, stored);
        match self.stored_bytes > STORED_LIMIT {
            true => Err(format!(
                "the fields of these messages take more than {STORED_LIMIT} bytes; import the file in parts"
            )),
            false => Ok(()),
        }
    }

    fn usages(&self) -> Vec<Usage> {
        let mut cells = self.sheet.rows.iter().flat_map(|row| &row.cells);
        let has_decimal_comma = self.sheet.has_semicolons || cells.any(|cell| numbers::has_decimal_comma(cell));
        let mut usages = Vec::from_iter(self.sheet.columns.paths().map(|_| Usage::default()));
        usages.iter_mut().for_each(|usage| usage.has_decimal_comma = has_decimal_comma);
        for row in &self.sheet.rows {
            let Some(Ok(stored)) = self.stored.get(&row.id) else { continue };
            usages.iter_mut().zip(stored).zip(&row.cells).for_each(|((usage, stored), cell)| usage.note(stored, cell));
        }
        usages
    }

    /// The changes are in the order of their ids. With `as_typed`, no cell is taken for a spreadsheet's work.
    pub fn finish(mut self, as_typed: bool) -> (Vec<RowChanges>, SheetReport) {
        let (usages, mut all, mut respelt) = (self.usages(), Vec::new(), IndexMap::new());
        let mut refusals = std::mem::take(&mut self.sheet.refusals);
        for row in &self.sheet.rows {
            match self.changes(row, &usages, as_typed, &mut respelt) {
                Ok(changes) => all.push((row.id, row.revision, changes)),
                Err((cause, explanation)) => {
                    refusals.push(RowRefusal { row: row.number, id: Some(row.id), cause, explanation })
                }
            }
        }
        let (accepted, refused) = (all.len() as u64, refusals.len() as u64);
        all.retain(|(.., changes)| !changes.is_empty());
        refusals.sort_by_key(|refusal| refusal.row);
        refusals.truncate(REFUSALS_SHOWN);
        respelt.sort_keys();
        let (fields, changed) = (self.sheet.columns.paths().map(String::from).collect(), all.len() as u64);
        let respelt = respelt.into_values().collect();
        (all, SheetReport { fields, changed, unchanged: accepted - changed, refused, refusals, respelt })
    }

    /// One doubtful cell stops its whole row, since half a correction could be delivered.
    fn changes(
        &self,
        row: &Row,
        usages: &[Usage],
        as_typed: bool,
        respelt: &mut IndexMap<usize, Respelling>,
    ) -> Result<Vec<Change>, Fault> {
        let missing = || Err((RowFault::NotFound, "there is no such parked message".into()));
        let (stored, mut changes) = (self.stored.get(&row.id).cloned().unwrap_or_else(missing)?, Vec::new());
        for (column, ((path, cell), stored)) in self.sheet.columns.paths().zip(&row.cells).zip(stored).enumerate() {
            let misfit = |cause: &str| (RowFault::Misfit, format!("{path} cannot be set: {cause}"));
            match (judge(&stored, cell, &usages[column], as_typed), stored) {
                (Verdict::Same, _) => {}
                (_, Stored::Absent) => return Err(misfit("the message has no such field, in that letter case")),
                (_, Stored::Unreadable) => return Err(misfit("the payload is neither JSON nor XML")),
                (Verdict::Respelt, stored) => {
                    let (field, stored, cell) = (path.into(), brief(&stored.cell()), brief(cell));
                    let found = Respelling { field, count: 0, row: row.number, stored, cell };
                    let known = respelt.entry(column).or_insert_with(|| found.clone());
                    *known = Respelling {
                        count: known.count + 1,
                        ..if found.row < known.row { found } else { known.clone() }
                    };
                }
                (Verdict::Doubtful(doubt), _) => {
                    return Err((RowFault::Doubtful, format!("{} in {path} {doubt}", Literal::from(brief(cell)))));
                }
                (Verdict::New(value), stored) => {
                    let was = if let Stored::Value(was) = stored { Some(was) } else { None };
                    let kind =
                        was.as_ref().filter(|was| ![was, &&value].contains(&&&Literal::Null)).unwrap_or(&value).kind();
                    check_kind(kind, value.text()).map_err(|cause| misfit(&cause))?;
                    changes.push(Change::set(path, value, was));
                }
            }
        }
        Ok(changes)
    }
}
