//! A valid configuration as it was written: where each key is, and all that was read for it.

use std::{fmt, sync::Arc};

use openssl::sha::Sha256;

use super::{
    context::Notes,
    document::{Content, Document, Node, Problem},
    files::Files,
    problems::{Problems, line},
    secrets::Secrets,
};

pub struct Written {
    pub(super) document: Document,
    pub(super) notes: Notes,
    pub(super) files: Arc<Files>,
}

impl fmt::Debug for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Written").finish_non_exhaustive()
    }
}

/// Equal only for equal settings. Secrets go into it, so it is for comparing and not for showing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint([u8; 32]);

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Fingerprint")
    }
}

impl AsRef<[u8]> for Fingerprint {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl<Piece: AsRef<[u8]>> FromIterator<Piece> for Fingerprint {
    fn from_iter<Pieces: IntoIterator<Item = Piece>>(pieces: Pieces) -> Self {
        let mut hash = Sha256::new();
        for piece in pieces {
            hash.update(&(piece.as_ref().len() as u64).to_le_bytes());
            hash.update(piece.as_ref());
        }
        Self(hash.finish())
    }
}

/// What is found wrong with a key after the configuration has loaded.
pub struct Refusal {
    keys: Vec<String>,
    fault: String,
    hint: String,
}

impl Refusal {
    /// `keys` is as `["queues", "cqin", "order_by"]`, and `fault` continues a sentence that starts with that key.
    pub fn new(keys: &[&str], fault: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { keys: keys.iter().map(|key| (*key).into()).collect(), fault: fault.into(), hint: hint.into() }
    }

    /// For a table of which no client could be made.
    pub fn unusable(keys: &[&str], cause: &anyhow::Error) -> Self {
        Self::new(keys, "cannot be used", format!("{cause:#}"))
    }
}

impl Written {
    pub fn files(&self) -> &Arc<Files> {
        &self.files
    }

    pub fn secrets(&self) -> &Secrets {
        &self.notes.secrets
    }

    /// Each as `FILE:LINE: what is doubtful; the remedy`.
    pub fn warnings(&self) -> Vec<String> {
        let warnings = std::collections::BTreeSet::from_iter(&self.notes.warnings);
        warnings.into_iter().map(|warning| line(warning, &self.document, &self.notes)).collect()
    }

    /// A key that is not written is reported at its table's heading, or else with only the file.
    pub fn refuse(&self, refusals: impl IntoIterator<Item = Refusal>) -> Problems {
        let root = &self.document.root;
        let problem = |Refusal { keys, fault, hint }| {
            let nearest = (keys.len().min(2)..=keys.len()).rev().find_map(|depth| root.find(&keys[..depth]));
            Problem { place: nearest.unwrap_or(root).key, title: format!("`{}` {fault}", keys.join(".")), hint }
        };
        Problems::new(refusals.into_iter().map(problem).collect(), &self.document, &self.notes, self.files.clone())
    }

    /// The names in the table under `keys`.
    pub fn names(&self, keys: &[&str]) -> impl Iterator<Item = &str> {
        self.document.root.find(keys).into_iter().flat_map(Node::children).map(|child| child.name.as_str())
    }

    /// Of all under `keys`, with the files named there. Comments, the order of keys and overridden values do not count.
    pub fn fingerprint(&self, keys: &[&str]) -> Option<Fingerprint> {
        Some(self.hash(self.document.root.find(keys)?, true))
    }

    /// Of each item of the list under `keys`.
    pub fn item_fingerprints(&self, keys: &[&str]) -> Vec<Fingerprint> {
        let Some(Node { content: Content::List(items), .. }) = self.document.root.find(keys) else { return Vec::new() };
        items.iter().map(|item| self.hash(item, true)).collect()
    }

    /// As [`Self::fingerprint`], without what depends on the machine: where its files are, and its certificates and keys.
    pub fn portable_fingerprint(&self, keys: &[&str]) -> Option<Fingerprint> {
        Some(self.hash(self.document.root.find(keys)?, false))
    }

    fn hash(&self, node: &Node, on_node: bool) -> Fingerprint {
        let within = |nodes: &mut dyn Iterator<Item = &Node>| nodes.map(|node| self.hash(node, on_node)).collect();
        let (kind, content): (&str, Fingerprint) = match &node.content {
            Content::List(items) => ("list", within(&mut items.iter())),
            Content::Table(children) => {
                let mut children: Vec<_> = children.iter().collect();
                children.sort_by_key(|child| &child.name);
                ("table", within(&mut children.into_iter()))
            }
            Content::Text(_) => {
                let pieces = self.notes.readings.get(&node.place).map(|reading| {
                    [reading.text.as_bytes(), reading.file.as_bytes(), if on_node { &reading.on_node } else { &[] }]
                });
                ("text", pieces.into_iter().flatten().collect())
            }
        };
        [node.name.as_bytes(), kind.as_bytes(), content.as_ref()].into_iter().collect()
    }
}
