//! Reads the exports of Maximo's settings tables from a folder.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context as _, Result, anyhow, bail};

use crate::{cli::spreadsheet, table::SavedTable};

/// Each with the columns that it must have.
const TABLES: [(&str, &[&str]); 9] = [
    ("MAXQUEUE", &["QUEUENAME", "ISSEQUENTIAL", "ISINBOUND"]),
    ("MSGHUBPROVIDERCFG", &["PROVIDER", "PROPNAME", "PROPVALUE"]),
    ("CRONTASKINSTANCE", &["CRONTASKNAME", "INSTANCENAME", "SCHEDULE"]),
    ("CRONTASKPARAM", &["CRONTASKNAME", "INSTANCENAME", "PARAMETER", "VALUE"]),
    ("MAXEXTSYSTEM", &["EXTSYSNAME", "ENDPOINTNAME"]),
    ("MAXEXTIFACEOUT", &["EXTSYSNAME", "IFACENAME"]),
    ("MAXEXTIFACEIN", &["EXTSYSNAME", "IFACENAME", "ISCONTINUOUSQUEUE"]),
    ("MAXENDPOINT", &["ENDPOINTNAME", "HANDLERNAME"]),
    ("MAXENDPOINTDTL", &["ENDPOINTNAME", "PROPERTY", "VALUE"]),
];

pub struct Row(BTreeMap<String, String>);

impl Row {
    /// Empty for null, and for a column that was not exported.
    pub fn get(&self, column: &str) -> &str {
        let is_null = |cell: &&str| ["null", "(null)", "[null]", "<null>"].contains(&&*cell.to_lowercase());
        self.0.get(column).map(String::as_str).filter(|cell| !is_null(cell)).unwrap_or_default()
    }

    pub fn is(&self, column: &str, value: &str) -> bool {
        self.get(column).eq_ignore_ascii_case(value)
    }

    /// `None` if it is neither yes nor no.
    pub fn flag(&self, column: &str) -> Option<bool> {
        match &*self.get(column).to_lowercase() {
            "y" | "yes" | "true" | "wahr" | "vrai" => Some(true),
            "n" | "no" | "false" | "falsch" | "faux" => Some(false),
            _ => self.number(column).filter(|number| *number <= 1).map(|number| number == 1),
        }
    }

    /// A whole number, perhaps with a spreadsheet's zeros after its point.
    pub fn number(&self, column: &str) -> Option<u32> {
        let (whole, zeros) = self.get(column).split_once(['.', ',']).unwrap_or((self.get(column), "0"));
        whole.parse().ok().filter(|_| ["0", "00"].contains(&zeros))
    }
}

pub struct Tables(BTreeMap<&'static str, Vec<Row>>);

fn rows(file: &[u8], needed: &[&str]) -> Result<Vec<Row>> {
    let name = |cell: &String| cell.rsplit('.').next().unwrap_or_default().to_uppercase();
    let has = |row: &[String], column: &str| row.iter().any(|cell| name(cell) == column);
    let is_heading = |row: &[String]| needed.iter().all(|column| has(row, column));
    let SavedTable(all) = SavedTable::read(file, is_heading).map_err(|fault| anyhow!(fault))?;
    let Some(at) = all.iter().position(|row| is_heading(row)) else {
        bail!("no row has the headings {}; export the table with its column names", needed.join(", "))
    };
    let columns = Vec::from_iter(all[at].iter().map(name));
    if let Some(twice) =
        columns.iter().find(|it| !it.is_empty() && columns.iter().filter(|other| other == it).count() > 1)
    {
        bail!("two columns have the heading {twice}; keep one");
    }
    // Database tools underline the headings, repeat them on each page, and count the rows at the end.
    let is_data =
        |row: &&Vec<String>| row.len() > 1 && !is_heading(row) && !row.concat().bytes().all(|byte| byte == b'-');
    let row = |cells: &Vec<String>| match cells.len() > columns.len() {
        true => bail!(
            "the row for {:?} has more cells than there are headings; quote the values that hold the separator",
            cells[0]
        ),
        false => Ok(Row(columns.iter().cloned().zip(cells.iter().cloned()).collect())),
    };
    all[at + 1..].iter().filter(is_data).map(row).collect()
}

impl Tables {
    /// A file is named after its table, in any letter case. A tool may have added a schema before that, or a date after.
    pub fn read(folder: &Path) -> Result<Self> {
        let files =
            fs::read_dir(folder).and_then(|files| files.map(|file| Ok(file?.path())).collect::<Result<Vec<_>, _>>());
        let (mut files, mut tables) =
            (files.with_context(|| format!("cannot list {}", folder.display()))?, BTreeMap::new());
        files.sort();
        for (table, needed) in TABLES {
            let is_its = |file: &&std::path::PathBuf| {
                let name = file.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
                !name.starts_with(['.', '~'])
                    && name.split(|c: char| !c.is_ascii_alphabetic()).any(|word| word == table)
            };
            match Vec::from_iter(files.iter().filter(is_its))[..] {
                [] => {}
                [file] => {
                    let read = rows(&spreadsheet::read(file)?, needed);
                    tables.insert(table, read.with_context(|| format!("cannot use {}", file.display()))?);
                }
                [one, other, ..] => bail!("{} and {} are both for {table}; keep one", one.display(), other.display()),
            }
        }
        if !tables.contains_key("MAXQUEUE") {
            bail!("{} has no MAXQUEUE.csv; the manual's page on Maximo has the query for each table", folder.display());
        }
        Ok(Self(tables))
    }

    pub fn rows(&self, table: &str) -> &[Row] {
        self.0.get(table).map_or(&[], Vec::as_slice)
    }

    pub fn missing(&self) -> impl Iterator<Item = &'static str> {
        TABLES.into_iter().map(|(table, _)| table).filter(|table| !self.0.contains_key(table))
    }
}
