//! The `file` end point. A file appears under its name whole and on disk, or not at all.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write as _},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use super::{PreparedMessage, TryResult, shown};
use crate::{
    config::{Directory, FlatFile},
    expr::{Escape, Message, Template},
    model::sniff_content_type,
    table::flat_file,
};

const NAME_LIMIT: usize = 255;
/// Each write takes a thread, which a hung mount never gives back.
const WRITERS: usize = 32;
const DRAFT_PREFIX: &str = ".siding-";
const DRAFT_SUFFIX: &str = ".tmp";
/// Longer than any timeout, so a draft of this age was left by a crash.
const DRAFT_LIFE: Duration = Duration::from_hours(2);
/// The start of Maximo's `{system}_{channel}_{id}.xml`.
const DEFAULT_START: &str = "{% if system %}{{ system }}_{% endif %}{% if interface %}{{ interface }}_{% endif %}";

pub struct Client {
    folder: Arc<Folder>,
    name: Template,
    is_named: bool,
    flat: Option<FlatFile>,
    writers: Arc<Semaphore>,
    timeout: Duration,
}

struct Folder {
    path: PathBuf,
    overwrite: bool,
    swept_at: Mutex<Option<Instant>>,
}

impl Client {
    pub fn new(settings: &Directory, timeout: Duration) -> anyhow::Result<Self> {
        let name = Template::compile(settings.name.as_deref().unwrap_or(DEFAULT_START), Escape::FileName);
        let folder = Folder { path: settings.path.clone(), overwrite: settings.overwrite, swept_at: Mutex::default() };
        Ok(Self {
            folder: folder.into(),
            name: name.map_err(anyhow::Error::msg)?,
            is_named: settings.name.is_some(),
            flat: settings.flat.clone(),
            writers: Semaphore::new(WRITERS).into(),
            timeout,
        })
    }

    /// The file's name, and its content if that is not the payload.
    pub fn prepare(&self, message: &Message) -> Result<(String, Option<Bytes>), String> {
        let flat = self.flat.as_ref().map(|format| flat_file(format, message).map(Bytes::from)).transpose();
        Ok((self.file_name(message)?, flat.map_err(|why| format!("no flat file can be made of it: {why}"))?))
    }

    fn file_name(&self, message: &Message) -> Result<String, String> {
        let mut name = self.name.render(message).map_err(|why| format!("the file's name cannot be made: {why}"))?;
        if !self.is_named {
            let kind =
                message.content_type().unwrap_or_else(|| sniff_content_type(message.body().map_or(&[], |body| body)));
            let known = [("xml", "xml"), ("json", "json"), ("csv", "csv"), ("text/", "txt")];
            let extension =
                known.iter().find(|(sign, _)| kind.contains(sign)).map_or("bin", |(_, extension)| extension);
            let extension = if self.flat.is_some() { "dat" } else { extension };
            name += &format!("{}.{extension}", message.id.idempotency_key(message.revision));
        }
        match name.len() {
            1..=NAME_LIMIT if !name.starts_with('.') && !name.contains(['/', '\\', '\0']) => Ok(name),
            1..=NAME_LIMIT => Err(format!("the file's name {name:?} starts with a dot or holds a separator")),
            length => Err(format!("the file's name would have {length} bytes, and must have 1 to {NAME_LIMIT}")),
        }
    }

    pub fn describe(&self, name: &str, prepared_message: &PreparedMessage) -> String {
        format!("write {}\n\n{}", self.folder.path.join(name).display(), shown(&prepared_message.bytes()))
    }

    pub async fn deliver(&self, name: &str, prepared_message: &PreparedMessage, deadline: Instant) -> TryResult {
        let (folder, path, body) = (self.folder.clone(), self.folder.path.join(name), prepared_message.bytes());
        let write = async {
            let permit = self.writers.clone().acquire_owned().await.map_err(io::Error::other)?;
            let write = move || (folder.write(&path, &body, deadline), permit).0;
            tokio::task::spawn_blocking(write).await?
        };
        let Ok(written) = timeout_at(deadline, write).await else { return TryResult::timed_out(self.timeout) };
        let Err(error) = written else { return TryResult::DELIVERED };
        let text = format!("cannot write to {}: {error}", self.folder.path.display());
        match error.kind() {
            ErrorKind::AlreadyExists => TryResult::failed(format!(
                "the file's name is taken by other content; add {{{{ id }}}} to `name`, or set overwrite = true: {name}"
            )),
            ErrorKind::IsADirectory | ErrorKind::InvalidFilename | ErrorKind::FileTooLarge => TryResult::failed(text),
            _ => TryResult::unavailable(false, text),
        }
    }
}

impl Folder {
    fn write(&self, path: &Path, body: &[u8], deadline: Instant) -> io::Result<()> {
        if !self.path.is_dir() {
            // Wrapped, so that a file in the folder's place is not taken for one in the message's.
            fs::create_dir_all(&self.path).map_err(io::Error::other)?;
            self.path.ancestors().skip(1).for_each(|parent| drop(File::open(parent).and_then(|it| it.sync_all())));
        }
        self.sweep();
        let mut builder = tempfile::Builder::new();
        // The umask decides who may read it, as for any other file.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let draft = builder.prefix(DRAFT_PREFIX).suffix(DRAFT_SUFFIX).rand_bytes(12).tempfile_in(&self.path);
        // Only the kind is kept, since the rest names a draft that differs each time.
        let mut draft = draft.map_err(|error| io::Error::other(error.kind().to_string()))?;
        draft.as_file_mut().write_all(body)?;
        draft.as_file().sync_all()?;
        // An abandoned try must not land on top of a later message.
        if Instant::now() >= deadline {
            return Err(ErrorKind::TimedOut.into());
        }
        if let Err(refused) = if self.overwrite { draft.persist(path) } else { draft.persist_noclobber(path) } {
            let is_repeat = refused.error.kind() == ErrorKind::AlreadyExists
                && fs::metadata(path).is_ok_and(|there| there.is_file() && there.len() == body.len() as u64)
                && fs::read(path)? == body;
            if !is_repeat {
                return Err(refused.error);
            }
        }
        File::open(&self.path)?.sync_all()
    }

    fn sweep(&self) {
        let mut swept_at = self.swept_at.lock();
        if swept_at.is_some_and(|at| at.elapsed() < DRAFT_LIFE) {
            return;
        }
        *swept_at = Some(Instant::now());
        drop(swept_at);
        for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let is_draft = name.to_str().is_some_and(|it| it.starts_with(DRAFT_PREFIX) && it.ends_with(DRAFT_SUFFIX));
            let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
            if is_draft && age().is_some_and(|age| age > DRAFT_LIFE) {
                // Another node may have been quicker.
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
