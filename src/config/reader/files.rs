//! The files that a configuration is made of. Each is read once and kept, so that a later change is seen by its
//! content, whether the file was rewritten, renamed into place or swapped behind a symbolic link.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use encoding_rs::UTF_8;

use crate::model::{Undecodable, decode_text};

const LARGEST: usize = 1 << 20;
const MOST_MATCHES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileSet {
    /// The TOML files, what `include` matches, templates and schemas.
    Configuration,
    /// What `${file:…}` names, certificates and keys.
    Secrets,
}

type Content = Result<Arc<[u8]>, String>;
type Matches = Result<Vec<PathBuf>, String>;

/// What one load found on disk, failures included.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Files {
    contents: BTreeMap<(FileSet, PathBuf), Content>,
    /// By the folder that a pattern starts at, and the pattern.
    matches: BTreeMap<(PathBuf, String), Matches>,
}

impl Files {
    /// Whether a load that reads `afresh` would find anything else than this one did. This blocks on the disk.
    pub fn would_read_differently(&self, afresh: FileSet) -> bool {
        self.have_changed(FileSet::Secrets) || afresh == FileSet::Configuration && self.have_changed(afresh)
    }

    /// Whether a file of `set` now reads differently, or `include` matches other files. This blocks on the disk.
    pub fn have_changed(&self, set: FileSet) -> bool {
        let mut contents = self.contents.iter().filter(|((own, path), _)| *own == set && !is_stream(path));
        contents.any(|((_, path), content)| read_bytes(path) != *content)
            || set == FileSet::Configuration
                && self.matches.iter().any(|((folder, pattern), matches)| find(folder, pattern) != *matches)
    }
}

/// Where a load gets its files.
#[derive(Default)]
pub struct Disk<'a> {
    earlier: Option<&'a Files>,
    keeps_configuration: bool,
    /// A secret that is missing, from a file or a variable, is then no mistake.
    pub(super) may_lack_secrets: bool,
    read: RefCell<Files>,
}

impl<'a> Disk<'a> {
    /// Reads secrets afresh, and with [`FileSet::Configuration`] everything else too.
    pub fn after(earlier: &'a Files, afresh: FileSet) -> Self {
        Self { earlier: Some(earlier), keeps_configuration: afresh == FileSet::Secrets, ..Self::default() }
    }

    pub fn without_secrets() -> Self {
        Self { may_lack_secrets: true, ..Self::default() }
    }

    pub fn bytes(&self, set: FileSet, path: &Path) -> Content {
        let key = (set, path.to_owned());
        let is_kept = || self.keeps_configuration && set == FileSet::Configuration || is_stream(path);
        let kept = self.earlier.and_then(|files| files.contents.get(&key)).filter(|_| is_kept());
        let mut read = self.read.borrow_mut();
        read.contents.entry(key).or_insert_with(|| kept.cloned().unwrap_or_else(|| read_bytes(path))).clone()
    }

    /// As people save text: with a byte-order mark, as UTF-16, with any line endings. Lines then end in `\n` alone.
    pub fn text(&self, set: FileSet, path: &Path) -> Result<String, String> {
        let bytes = self.bytes(set, path)?;
        let text = decode_text(&bytes, UTF_8).map_err(|Undecodable { encoding, line }| match encoding == UTF_8 {
            true => format!("line {line} is not UTF-8; save the file as UTF-8"),
            false => "it is damaged UTF-16; save it as UTF-8".into(),
        })?;
        if text.contains('\0') {
            return Err("it holds NUL bytes, as UTF-16 without a byte-order mark does; save it as UTF-8".into());
        }
        Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
    }

    /// The files that `pattern` names, in name order.
    pub(super) fn matching(&self, folder: &Path, pattern: &str) -> Matches {
        let key = (folder.to_owned(), pattern.to_owned());
        let kept = self.earlier.and_then(|files| files.matches.get(&key)).filter(|_| self.keeps_configuration);
        let mut read = self.read.borrow_mut();
        read.matches.entry(key).or_insert_with(|| kept.cloned().unwrap_or_else(|| find(folder, pattern))).clone()
    }

    pub(super) fn files(&self) -> Arc<Files> {
        Arc::new(self.read.borrow().clone())
    }
}

/// A pipe, as from a shell's `<(…)`, can be read only once.
fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn read_bytes(path: &Path) -> Content {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(LARGEST as u64 + 1).read_to_end(&mut bytes));
    match read {
        Ok(..=LARGEST) => Ok(bytes.into()),
        Ok(_) => Err("it is larger than 1MiB".into()),
        Err(error) => Err(error.to_string()),
    }
}

fn find(folder: &Path, pattern: &str) -> Matches {
    let Some(wildcard) = pattern.find(['*', '?', '[']) else { return Ok(vec![folder.join(pattern)]) };
    // A folder that is not mounted must not pass for an empty one, or a reload would remove its queues.
    let start = folder.join(&pattern[..pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1)]);
    Path::new(".").join(&start).read_dir().map_err(|error| format!("cannot list {}: {error}", start.display()))?;

    let whole = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    // Names that start with a dot are editors' lock files, and the folders behind a Kubernetes volume's links.
    let options = glob::MatchOptions {
        case_sensitive: false,
        require_literal_separator: true,
        require_literal_leading_dot: true,
    };
    let found = glob::glob_with(&whole.to_string_lossy(), options).map_err(|error| error.msg)?;
    let found = found.filter(|path| !path.as_ref().is_ok_and(|path| path.is_dir())).take(MOST_MATCHES + 1);
    let mut paths = found.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
    if paths.len() > MOST_MATCHES {
        return Err(format!("it matches more than {MOST_MATCHES} files"));
    }
    paths.sort();
    Ok(paths)
}
