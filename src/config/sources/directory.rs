//! A source with `type = "directory"`.

use std::{path::PathBuf, time::Duration};

use chrono_tz::Tz;
use encoding_rs::Encoding;

use crate::{
    config::{
        columns::{Grouping, GroupingKeys, names, separator},
        queues::SCHEDULE,
        reader::{Table, keys, kinds::*, units::*},
    },
    engine::Schedule,
    model::Glob,
};

#[derive(Clone, Debug)]
pub struct DirectorySource {
    pub directory: PathBuf,
    pub done_directory: PathBuf,
    pub pattern: Glob,
    pub lines: bool,
    pub format: Option<FileFormat>,
    pub schedule: Schedule,
    /// A file that changed more recently may still be being written.
    pub min_age: Duration,
}

impl DirectorySource {
    /// Whether each file is one message.
    pub fn is_whole(&self) -> bool {
        !self.lines && self.format.is_none()
    }
}

#[derive(Clone, Debug)]
pub struct FileFormat {
    /// It has a first line above its header.
    pub is_maximo: bool,
    /// `None` to tell it from each file.
    pub separator: Option<u8>,
    /// Of a file without a byte-order mark.
    pub encoding: &'static Encoding,
    /// Some that the header must have.
    pub columns: Vec<String>,
    pub grouping: Grouping,
}

keys! {
    pub struct Keys {
        /// The folder to read.
        directory: Option<PathBuf> = path().required("\"inbox\""),
        /// Where sent files go. By default `done` inside that folder.
        done_directory: Option<PathBuf> = path(),
        /// A file name with * and ?.
        pattern: Glob = parsed(pattern).or("*"),
        /// When to look for files. always is every second.
        schedule = later(SCHEDULE),
        /// How long a file must be unchanged.
        min_age: Duration = duration(Duration::ZERO..=24 * HOUR).or("5s"),
        /// Each line is a message.
        lines: bool = boolean().or("false"),
        /// Each row, or group of rows, is a JSON message.
        file_format: Option<bool> = choice(&[("csv", false), ("maximo-flat", true)]),
        /// Between the cells. By default a comma, a semicolon, a tab or a bar, as each file shows.
        separator: Option<u8> = separator(),
        /// Of a file without a byte-order mark.
        encoding: &'static Encoding = parsed(encoding).like(&["UTF-8", "windows-1252"]).or("UTF-8"),
        /// Columns that the header must have, as their fields are to be spelt.
        columns: Option<Vec<String>> = names(),
    } with { grouping: GroupingKeys }
}

pub fn read(table: &Table, zone: Tz) -> Option<DirectorySource> {
    let Keys {
        directory,
        done_directory: done,
        pattern,
        schedule,
        min_age,
        lines,
        file_format,
        separator,
        encoding,
        columns,
        grouping,
    } = Keys::of(table);
    let of_a_format = [&*separator, &*encoding, &*columns, &*grouping.group_by, &*grouping.rows];
    for key in of_a_format.into_iter().filter(|key| key.is_set() && !file_format.is_set()) {
        key.reject_key(
            "is for files with a `file_format`",
            "add file_format = \"csv\" or \"maximo-flat\", or remove it",
        );
    }
    if lines.value && file_format.is_set() {
        lines.reject_key("is set beside `file_format`", "remove it; each row is a message already");
    }
    let columns = columns.value.unwrap_or_default();
    let format = file_format.value.map(|is_maximo| FileFormat {
        is_maximo,
        separator: separator.value,
        encoding: encoding.value,
        grouping: grouping.grouping(table, &columns),
        columns,
    });
    let schedule = schedule.parse(|text| Schedule::parse(text, zone)).unwrap_or(Schedule::Always);
    let directory = directory.value?;
    if done.value.as_ref() == Some(&directory) {
        done.reject("is the same as `directory`", "files moved there would be sent again; choose another folder");
    }
    Some(DirectorySource {
        done_directory: done.value.unwrap_or_else(|| directory.join("done")),
        directory,
        pattern: pattern.value,
        lines: lines.value,
        format,
        schedule,
        min_age: min_age.value,
    })
}

fn encoding(label: &str) -> Result<&'static Encoding, String> {
    let found = Encoding::for_label(label.as_bytes()).filter(|encoding| encoding.is_ascii_compatible());
    found.ok_or_else(|| "write a name such as UTF-8 or windows-1252; UTF-16 is known by its byte-order mark".into())
}

fn pattern(text: &str) -> Result<Glob, String> {
    if text.is_empty() || text.contains(['/', '[', '{']) {
        return Err("write a file name, with * and ? as wildcards".into());
    }
    Ok(Glob::new(text))
}
