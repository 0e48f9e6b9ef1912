//! The files of a `directory` source: which are finished, reading them, and moving them aside. Every call blocks.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::{batches::BatchSize, message::SourceMessage};
use crate::{
    codec::lines::{self, Position},
    config::{DirectorySource, FileFormat},
    model::{FilePosition, Header, Mark, Record, Timestamp},
    table,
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

/// Why each of these files cannot be cut into lines or rows. Finding that out may take reading all of one.
pub type Refusals = BTreeMap<Entry, String>;

/// A file that is being read by lines or rows.
pub struct OpenFile {
    file: Entry,
    reader: Reader,
    pub is_at_end: bool,
}

enum Reader {
    /// With the most bytes in a line.
    Lines(lines::Reader, u64),
    /// `None` for an empty file.
    Rows(Option<Box<table::Reader>>),
}

#[derive(Default)]
pub struct Listing {
    /// Oldest first.
    pub files: Vec<Entry>,
    /// Why a file that should be sent is left where it is.
    pub passed_over: Option<String>,
    /// A file is too new to be sent.
    pub has_unfinished: bool,
}

/// Passes over a file of more than `largest` bytes, unless it is read by lines or rows.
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
            listing.has_unfinished = true;
            continue;
        } else if source.is_whole() && entry.size > largest {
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

    pub fn mark(&self) -> Mark {
        let FilePosition { size, modified, .. } = self.start();
        Mark::of([
            self.path.file_name().unwrap_or_default().as_encoded_bytes(),
            &size.to_be_bytes(),
            &modified.0.to_be_bytes(),
        ])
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

    pub fn whole(&self) -> Result<Option<SourceMessage>, String> {
        self.reading(|| {
            let (mut value, headers) = (Vec::new(), vec![Header::new("file-name", self.name())]);
            File::open(&self.path)?.take(self.size).read_to_end(&mut value)?;
            Ok(SourceMessage { mark: Some(self.mark()), ..Record { headers, ..Record::of(Some(value.into())) }.into() })
        })
    }

    /// What follows `at`, or why the file is refused. A line of more than `largest` bytes is parked in pieces.
    pub fn open(
        &self,
        at: &FilePosition,
        format: Option<&FileFormat>,
        largest: u64,
    ) -> Result<Option<Result<OpenFile, String>>, String> {
        let at = Position { bytes: at.bytes, lines: at.lines, is_mid_line: at.is_mid_line };
        let open = |file| match format {
            Some(format) => table::Reader::open(file, format, at).map(|rows| Reader::Rows(rows.map(Box::new))),
            None => lines::Reader::of_file(file, at, largest).map(|lines| Reader::Lines(lines, largest)),
        };
        self.reading(|| match open(File::open(&self.path)?) {
            Err(error) if error.kind() == ErrorKind::InvalidData => Ok(Err(error.to_string())),
            opened => Ok(Ok(OpenFile { file: self.clone(), reader: opened?, is_at_end: false })),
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

impl Reader {
    fn position(&self) -> Position {
        match self {
            Self::Lines(lines, _) => lines.position(),
            Self::Rows(rows) => rows.as_ref().map(|rows| rows.position()).unwrap_or_default(),
        }
    }

    /// `None` at the end, and `Some(None)` for a blank line. `mark` is the file's.
    fn next_message(&mut self, name: &Header, mark: Mark) -> io::Result<Option<Option<SourceMessage>>> {
        let headers = |line: u64| vec![name.clone(), Header::new("file-line", line.to_string())];
        let (start, message) = match self {
            Self::Lines(lines, largest) => {
                let start = lines.position();
                let Some(line) = lines.next_line()? else { return Ok(None) };
                if line.message.is_empty() {
                    return Ok(Some(None));
                }
                let fault = line.is_piece.then(|| format!("it is a piece of a line of over {largest} bytes"));
                let record = Record { headers: headers(line.number), ..Record::of(Some(line.message.into())) };
                (start, SourceMessage { fault, ..record.into() })
            }
            Self::Rows(None) => return Ok(None),
            Self::Rows(Some(rows)) => {
                let Some(table::Item { start, content }) = rows.next_item()? else { return Ok(None) };
                let mut headers = headers(start.lines + 1);
                headers.extend(rows.headers());
                (start, SourceMessage::from_rows(headers, content))
            }
        };
        Ok(Some(Some(SourceMessage { mark: Some(mark.at(start.bytes)), ..message })))
    }
}

impl OpenFile {
    pub fn position(&self) -> FilePosition {
        let Position { bytes, lines, is_mid_line } = self.reader.position();
        FilePosition { bytes, lines, is_mid_line, ..self.file.start() }
    }

    /// `None` if the file has changed.
    pub fn next_batch(&mut self, size: BatchSize) -> Result<Option<Vec<SourceMessage>>, String> {
        let Self { file, reader, is_at_end } = self;
        let (name, mark, start) = (Header::new("file-name", file.name()), file.mark(), reader.position().bytes);
        file.reading(|| {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while size.has_room(batch.len(), bytes.max(reader.position().bytes - start)) {
                let Some(message) = reader.next_message(&name, mark)? else {
                    *is_at_end = true;
                    break;
                };
                bytes += message.as_ref().map_or(0, |message| message.record.size());
                batch.extend(message);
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
        let mut lines = file.open(&file.start(), None, 8).unwrap().unwrap().unwrap();
        let batch = lines.next_batch(BatchSize::PLAIN).unwrap().unwrap();
        let seen = batch.iter().map(|SourceMessage { record, fault, .. }| {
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
