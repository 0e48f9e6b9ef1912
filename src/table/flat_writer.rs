//! Writes an XML or JSON message as a Maximo flat file: a row for each child, on which its parent's values repeat.

use csv::{QuoteStyle, WriterBuilder};

use super::{
    first_line::{FirstLine, action},
    layout::field_name,
    rows::trimmed,
};
use crate::{
    config::FlatFile,
    expr::{Json, Members, Message, Xml, text},
};

const FILE_LIMIT: usize = 64 << 20;

#[derive(Clone, Copy)]
enum Node<'a> {
    Xml(&'a Xml, usize),
    Json(&'a Json),
}

impl Node<'_> {
    /// Those of that name, in any letter case.
    fn members(self, name: &str) -> Result<Vec<Self>, String> {
        let mut found = Vec::new();
        match self {
            Self::Xml(xml, element) => {
                let named = xml.children(element).filter(|it| xml.elements[*it].name.local.eq_ignore_ascii_case(name));
                found.extend(named.map(|child| Self::Xml(xml, child)));
            }
            Self::Json(json) => {
                let Members::Object(members) = json.members()? else { return Ok(found) };
                for (_, value) in members.iter().filter(|(own, _)| own.eq_ignore_ascii_case(name)) {
                    found.extend(items(value)?);
                }
            }
        }
        Ok(found)
    }

    /// Empty if it is missing or null. A boolean is 1 or 0, as in Maximo's XML.
    fn value(self, name: &str) -> Result<String, String> {
        match self.members(name)?[..] {
            [] => Ok(String::new()),
            [Self::Xml(xml, element)] if xml.children(element).next().is_none() => Ok(xml.text(element).into()),
            [Self::Json(json)] if !json.text().starts_with(['{', '[']) => match json.text() {
                "true" => Ok("1".into()),
                "false" => Ok("0".into()),
                _ => json.unquoted(),
            },
            _ => Err(format!("its {name} is not a single value; list its fields under `rows`")),
        }
    }

    fn action(self) -> Result<Option<&'static str>, String> {
        match self {
            Self::Xml(xml, element) => action(attribute(xml, element, "action").unwrap_or_default()),
            Self::Json(_) => action(&self.value("_action")?),
        }
    }
}

fn items(json: &Json) -> Result<Vec<Node<'_>>, String> {
    let all = if let Members::Array(items) = json.members()? { &items[..] } else { std::slice::from_ref(json) };
    Ok(all.iter().filter(|item| item.text() != "null").map(Node::Json).collect())
}

fn attribute<'a>(xml: &'a Xml, element: usize, name: &str) -> Option<&'a str> {
    xml.elements[element].attributes.iter().find(|(own, _)| &*own.local == name).map(|(_, value)| value.trim())
}

pub fn flat_file(format: &FlatFile, message: &Message) -> Result<Vec<u8>, String> {
    let body = message.body().ok_or("it is a tombstone, which has no rows; skip such messages in a route")?;
    let text = text::decode(body, message.content_type())?;
    if !text.trim_start().starts_with('<') {
        let root = Json::parse(&text).map_err(|cause| format!("it is neither XML nor JSON: {cause}"))?;
        return write(format, message, &items(&root)?, None);
    }
    let xml = Xml::parse(&text).map_err(|cause| format!("it cannot be read as XML: {cause}"))?;
    let root = xml.children(xml.soap_body().unwrap_or(0)).next().ok_or("its SOAP body is empty")?;
    let sets = Vec::from_iter(xml.children(root).filter(|child| xml.elements[*child].name.local.ends_with("Set")));
    let records = if sets.is_empty() { vec![root] } else { sets.iter().flat_map(|set| xml.children(*set)).collect() };
    let records = Vec::from_iter(records.into_iter().map(|record| Node::Xml(&xml, record)));
    write(format, message, &records, attribute(&xml, root, "transLanguage"))
}

fn write(format: &FlatFile, message: &Message, records: &[Node], language: Option<&str>) -> Result<Vec<u8>, String> {
    let (Some(system), Some(interface)) = (message.system.clone(), message.interface.clone()) else {
        return Err("it names no system or no interface for the file's first line; give it those headers".into());
    };
    let action = records.first().ok_or("it has no record")?.action()?;
    let language = language.or_else(|| str::from_utf8(message.record.header("language")?).ok());
    let language = language.filter(|language| !language.is_empty()).map(String::from);
    let mut file = (FirstLine { system, interface, action, language }.text(format.separator)? + "\n").into_bytes();
    let header = Vec::from_iter(format.columns.iter().chain(format.rows.iter().flat_map(|(_, it)| it)).cloned());
    write_row(&mut file, format.separator, &header)?;
    for record in records {
        if record.action()? != action {
            return Err("its records differ in their action, and a flat file has one; split the message".into());
        }
        let mut parent = format.columns.iter().map(|name| record.value(name)).collect::<Result<Vec<_>, _>>()?;
        if parent.iter().all(String::is_empty) {
            return Err(format!("a record has a value for none of the columns {}", format.columns.join(", ")));
        }
        parent.resize(header.len(), String::new());
        let (mut start, length) = (format.columns.len(), file.len());
        for (name, columns) in &format.rows {
            for child in record.members(name)? {
                let mut row = parent.clone();
                for (cell, column) in row[start..].iter_mut().zip(columns) {
                    *cell = child.value(field_name(name, column))?;
                }
                if row == parent {
                    return Err(format!("a {name} has a value for none of the columns {}", columns.join(", ")));
                }
                write_row(&mut file, format.separator, &row)?;
            }
            start += columns.len();
        }
        if file.len() == length {
            write_row(&mut file, format.separator, &parent)?;
        }
    }
    Ok(file)
}

fn write_row(file: &mut Vec<u8>, separator: u8, cells: &[String]) -> Result<(), String> {
    if file.len() > FILE_LIMIT {
        return Err("its flat file would have over 64 MiB; split the message".into());
    }
    // A reader keeps the spaces around a value only within quotes.
    let has_spaces = cells.iter().any(|cell| trimmed(cell) != cell);
    let style = if has_spaces { QuoteStyle::Always } else { QuoteStyle::Necessary };
    let mut writer = WriterBuilder::new().delimiter(separator).quote_style(style).from_writer(file);
    writer.write_record(cells).map_err(|error| error.to_string())?;
    writer.flush().map_err(|error| error.to_string())
}
