//! A source with `type = "directory"`.

use std::{path::PathBuf, time::Duration};

use chrono_tz::Tz;

use crate::{
    config::{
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
    pub schedule: Schedule,
    /// A file that changed more recently may still be being written.
    pub min_age: Duration,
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
    }
}

pub fn read(table: &Table, zone: Tz) -> Option<DirectorySource> {
    let Keys { directory, done_directory: done, pattern, schedule, min_age, lines } = Keys::of(table);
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
        schedule,
        min_age: min_age.value,
    })
}

fn pattern(text: &str) -> Result<Glob, String> {
    if text.is_empty() || text.contains(['/', '[', '{']) {
        return Err("write a file name, with * and ? as wildcards".into());
    }
    Ok(Glob::new(text))
}
