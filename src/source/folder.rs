//! The files of a `directory` source: which are finished, reading them, and moving them aside. Every call blocks.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::writer::{BATCH_BYTES, BATCH_MESSAGES, SourceMessage};
use crate::{
    codec::lines::{self, Position},
    config::DirectorySource,
    model::{FilePosition, Header, Record, Timestamp},
};

/// The most files that one listing keeps. A run lists again until none is left.
pub const LISTING_LIMIT: usize = 10_000;
/// How far ahead a file server's clock may be.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    modified: SystemTime,
    path: PathBuf,
    pub size: u64,
}

/// Why each of these files cannot be split into lines. Finding that out may take reading all of one.
pub type Refusals = BTreeMap<Entry, String>;

/// A file that is being read by lines.
pub struct Lines {
    file: Entry,
    reader: lines::Reader,
    largest: u64,
    pub is_at_end: bool,
}

#[derive(Default)]
pub struct Listing {
    /// Oldest first.
    pub files: Vec<Entry>,
    /// Why a file that should be sent is left where it is.
    pub passed_over: Option<String>,
}

/// Passes over a file of more than `largest` bytes, unless it is read by lines.
pub fn list(
    source: &DirectorySource,
    refusals: &mut Refusals,
    before: SystemTime,
    largest: u64,
) -> Result<Listing, String> {
    let unreadable = |error| format!("cannot list {}: {error}", source.directory.display());
    if source.done_directory.canonicalize().ok() == Some(source.directory.canonicalize().map_err(unreadable)?) {
        return Err("done_directory leads to `directory`, so files would be sent for ever; choose another".into());
    }
    refusals.retain(|entry, _| entry.is_unchanged());
    let mut listing = Listing::default();
    for found in fs::read_dir(&source.directory).map_err(unreadable)? {
        let found = found.map_err(unreadable)?;
        let name = found.file_name().to_string_lossy().into_owned();
        // A link is not followed: whoever may write to the folder could otherwise have any file of this machine sent.
        let wanted =
            |metadata: &Metadata| metadata.is_file() && !name.starts_with('.') && source.pattern.matches(&name);
        let Some(metadata) = found.metadata().ok().filter(wanted) else { continue };
        let entry =
            Entry { modified: metadata.modified().map_err(unreadable)?, path: found.path(), size: metadata.len() };
        let fault = if entry.modified > SystemTime::now() + CLOCK_SKEW {
            "it is dated in the future; touch it".into()
        } else if entry.modified > before {
            continue;
        } else if !source.lines && entry.size > largest {
            format!("with over {largest} bytes it is too large even to park; split it, or move it away")
        } else if let Some(fault) = refusals.get(&entry).cloned().or_else(|| entry.why_unreadable()) {
            fault
        } else {
            listing.files.push(entry);
            if listing.files.len() == 2 * LISTING_LIMIT {
                listing.files.select_nth_unstable(LISTING_LIMIT);
                listing.files.truncate(LISTING_LIMIT);
            }
            continue;
        };
        listing.passed_over = Some(entry.passed_over(&fault));
    }
    listing.files.sort_unstable();
    listing.files.truncate(LISTING_LIMIT);
    Ok(listing)
}

impl Entry {
    fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn why_unreadable(&self) -> Option<String> {
        File::open(&self.path).err().filter(|error| error.kind() != ErrorKind::NotFound).map(|error| error.to_string())
    }

    pub fn passed_over(&self, fault: &str) -> String {
        format!("{:?} is left where it is, and the other files go on: {fault}", self.name())
    }

    pub fn start(&self) -> FilePosition {
        let modified = Timestamp::from(chrono::DateTime::<chrono::Utc>::from(self.modified));
        FilePosition { name: self.name(), size: self.size, modified, ..FilePosition::default() }
    }

    fn is_unchanged(&self) -> bool {
        let same =
            |now: Metadata| now.is_file() && now.len() == self.size && now.modified().ok() == Some(self.modified);
        fs::symlink_metadata(&self.path).is_ok_and(same)
    }

    /// What `read` gives, unless the file has changed or gone since it was listed.
    fn reading<T>(&self, read: impl FnOnce() -> io::Result<T>) -> Result<Option<T>, String> {
        if !self.is_unchanged() {
            return Ok(None);
        }
        let result = read();
        let result = Some(result).filter(|_| self.is_unchanged()).transpose();
        result.map_err(|error| format!("cannot read {}: {error}", self.path.display()))
    }

    fn record(&self, value: Vec<u8>) -> Record {
        Record { value: Some(value.into()), headers: vec![Header::new("file-name", self.name())], ..Record::default() }
    }

    pub fn whole(&self) -> Result<Option<SourceMessage>, String> {
        self.reading(|| {
            let mut value = Vec::new();
            File::open(&self.path)?.take(self.size).read_to_end(&mut value)?;
            Ok(SourceMessage { record: self.record(value), fault: None })
        })
    }

    /// The lines after `at`, or why the file has none. A line of more than `largest` bytes is parked in pieces.
    pub fn lines(&self, at: &FilePosition, largest: u64) -> Result<Option<Result<Lines, String>>, String> {
        let at = Position { bytes: at.bytes, lines: at.lines, is_mid_line: at.is_mid_line };
        self.reading(|| match lines::Reader::of_file(File::open(&self.path)?, at, largest) {
            Err(error) if error.kind() == ErrorKind::InvalidData => Ok(Err(error.to_string())),
            opened => Ok(Ok(Lines { file: self.clone(), reader: opened?, largest, is_at_end: false })),
        })
    }

    /// Leaves a file that has changed since it was listed, so that it is sent again. Overwrites nothing.
    pub fn move_to(&self, folder: &Path) -> Result<(), String> {
        if !self.is_unchanged() {
            return Ok(());
        }
        let mut target = folder.join(self.path.file_name().unwrap_or_default());
        if target.symlink_metadata().is_ok() {
            let (name, stamp) = (self.name(), chrono::Utc::now().format("%Y%m%dT%H%M%S%.6fZ"));
            target =
                folder.join(format!("{stamp}-{}", &name[name.ceil_char_boundary(name.len().saturating_sub(200))..]));
        }
        let moved = fs::create_dir_all(folder).and_then(|()| match fs::rename(&self.path, &target) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => fs::copy(&self.path, &target)
                .and_then(|_| File::open(&target)?.sync_all())
                .and_then(|()| fs::remove_file(&self.path)),
            renamed => renamed,
        });
        moved.map_err(|error| {
            format!("{:?} was sent, but cannot be moved to {}: {error}", self.name(), folder.display())
        })
    }
}

impl Lines {
    pub fn position(&self) -> FilePosition {
        let Position { bytes, lines, is_mid_line } = self.reader.position();
        FilePosition { bytes, lines, is_mid_line, ..self.file.start() }
    }

    /// `None` if the file has changed.
    pub fn next_batch(&mut self) -> Result<Option<Vec<SourceMessage>>, String> {
        let Self { file, reader, largest, is_at_end } = self;
        file.reading(|| {
            let (mut batch, end) = (Vec::new(), reader.position().bytes + BATCH_BYTES);
            while reader.position().bytes < end && batch.len() < BATCH_MESSAGES {
                let Some(line) = reader.next_line()? else {
                    *is_at_end = true;
                    break;
                };
                if !line.message.is_empty() {
                    let mut record = file.record(line.message);
                    record.headers.push(Header::new("file-line", line.number.to_string()));
                    let fault = line.is_piece.then(|| format!("it is a piece of a line of over {largest} bytes"));
                    batch.push(SourceMessage { record, fault });
                }
            }
            Ok(batch)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(path: PathBuf, content: &str) -> Entry {
        fs::write(&path, content).unwrap();
        Entry { modified: path.metadata().unwrap().modified().unwrap(), size: content.len() as u64, path }
    }

    #[test]
    fn lines_lose_their_endings_and_every_piece_of_an_endless_one_is_parked() {
        let folder = tempfile::tempdir().unwrap();
        let file = entry(folder.path().join("a"), "\u{feff}a\r\n\n0123456789\nlast");
        let mut lines = file.lines(&file.start(), 8).unwrap().unwrap().unwrap();
        let batch = lines.next_batch().unwrap().unwrap();
        let seen = batch.iter().map(|SourceMessage { record, fault }| {
            (record.value.as_deref().unwrap(), &**record.header("file-line").unwrap(), fault.is_some())
        });
        let wanted = [("a", "1", false), ("01234567", "3", true), ("89", "3", true), ("last", "4", false)];
        assert_eq!(Vec::from_iter(seen), wanted.map(|(line, at, parked)| (line.as_bytes(), at.as_bytes(), parked)));
        assert_eq!((lines.position().bytes, lines.is_at_end), (file.size, true));
    }

    #[test]
    fn a_file_that_grew_since_it_was_listed_is_neither_read_nor_moved() {
        let folder = tempfile::tempdir().unwrap();
        let file = entry(folder.path().join("a"), "half");
        fs::write(&file.path, "half and more").unwrap();
        assert!(file.whole().unwrap().is_none());
        file.move_to(&folder.path().join("done")).unwrap();
        assert!(file.path.exists());
    }
}
