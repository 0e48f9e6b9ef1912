//! Makes messages of the rows that a `sql` source's query found.

use std::{borrow::Cow, collections::HashSet};

use bytes::Bytes;

use super::message::SourceMessage;
use crate::{
    config::{Grouping, SqlSource},
    expr::Scalar,
    model::{Header, Mark, Record},
    sql::{Page, Row},
    table::{Layout, column},
};

#[derive(Default)]
pub struct Selected {
    pub messages: Vec<SourceMessage>,
    /// What `done_statement` is run with for them.
    pub done: Vec<Row>,
}

/// `None` for a null.
fn content(cell: &Scalar) -> Option<Cow<'_, [u8]>> {
    Some(match cell {
        Scalar::Null => return None,
        Scalar::Bool(truth) => truth.to_string().into_bytes().into(),
        Scalar::Integer(number) => number.to_string().into_bytes().into(),
        Scalar::Decimal(text) | Scalar::Text(text) | Scalar::List { json: text, .. } => text.as_bytes().into(),
        Scalar::Bytes(bytes) | Scalar::Binary { bytes, .. } => bytes[..].into(),
    })
}

fn owned(cell: &Scalar) -> Option<Bytes> {
    content(cell).map(|content| content.into_owned().into())
}

fn mark<'a>(cells: impl Iterator<Item = &'a Scalar>) -> Mark {
    Mark::of(cells.map(|cell| content(cell).unwrap_or(Cow::Borrowed(b"\xff\0null"))))
}

/// The last group of a page that is cut is left for the next, since it may have more rows.
pub fn select(source: &SqlSource, page: &Page) -> Result<Selected, String> {
    if page.columns.is_empty() {
        return Ok(Selected::default());
    }
    let in_query = |cause| format!("in the query's result {cause}");
    let find = |name: &String| column(&page.columns, name).map_err(in_query);
    let (key, payload) = (source.key.as_ref().map(find).transpose()?, source.payload.as_ref().map(find).transpose()?);
    let headers = source.headers.iter().map(find).collect::<Result<Vec<_>, _>>()?;
    let parameters = source.done_statement.uses().iter().map(|number| find(&source.parameters[number - 1]));
    let parameters = parameters.collect::<Result<Vec<_>, _>>()?;
    let layout = Layout::new(&page.columns, &source.grouping, &headers).map_err(in_query)?;

    let mut groups = Vec::from_iter(page.rows.chunk_by(|row, next| layout.is_one_group(row, next)));
    let (mut selected, mut seen) = (Selected::default(), HashSet::new());
    if layout.is_grouped() && !groups.iter().all(|rows| seen.insert(mark(layout.group_of(&rows[0]).flatten()))) {
        return Err("the rows of a group are not next to each other; start the query's ORDER BY with `group_by`".into());
    }
    groups.pop_if(|_| page.is_cut && layout.is_grouped());
    for rows in groups {
        let header = |(name, column): (&String, &usize)| {
            Some(Header { name: name.clone().into(), value: Some(owned(&rows[0][*column])?) })
        };
        let headers = Vec::from_iter(source.headers.iter().zip(&headers).filter_map(header));
        let json = || layout.json(None, &Vec::from_iter(rows.iter().map(|row| &row[..])));
        let mut message = match payload.map(|column| owned(&rows[0][column])).ok_or_else(json) {
            Ok(value) => Record { headers, ..Record::of(value) }.into(),
            Err(Ok(json)) => SourceMessage::from_json(headers, json),
            Err(Err((index, fault))) => {
                let record = Record { headers, ..Record::of(Some(each_row(&page.columns, rows)?.into())) };
                SourceMessage::unfinished(record, format!("row {} of its group: {fault}", index + 1))
            }
        };
        message.record.key = key.and_then(|column| owned(&rows[0][column]));
        message.mark = Some(mark(rows.iter().flatten()));
        selected.messages.push(message);
        for row in rows {
            let values = Vec::from_iter(parameters.iter().map(|column| row[*column].clone()));
            if selected.done.last().is_none_or(|last| last.values != values) {
                selected.done.push(Row { statement: 0, values });
            }
        }
    }
    Ok(selected)
}

/// A JSON array with every column of every row.
fn each_row(columns: &[String], rows: &[Vec<Scalar>]) -> Result<Vec<u8>, String> {
    let layout = Layout::new(columns, &Grouping::default(), &[])?;
    let objects = rows.iter().map(|row| layout.json(None, &[row]).map_err(|(_, fault)| fault));
    Ok([b"[", &objects.collect::<Result<Vec<_>, _>>()?.join(&b',')[..], b"]"].concat())
}
