//! `include`: other files add to the one that names them, and none overrides another.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    context::Notes,
    document::{Content, Document, Node, Place, Problem},
    expand::{Environment, Expansion},
    files::{Disk, FileSet},
};

const KEY: &str = "include";

/// Whether several files may each add to the table or the list under these keys.
pub type Join = fn(&[&str]) -> bool;

pub struct Includer<'a> {
    pub environment: Environment<'a>,
    pub disk: &'a Disk<'a>,
    pub join: Join,
    pub document: &'a mut Document,
    pub notes: &'a mut Notes,
    /// The files that were named or included so far, by [`identity`].
    pub seen: BTreeSet<PathBuf>,
}

/// The same for every path to one file.
pub fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

impl Includer<'_> {
    /// `root` is the tree of the file at `path`.
    pub fn add_to(&mut self, root: &mut Node, path: &Path) {
        let Some(include) = root.find(&[KEY]) else { return };
        for (place, path) in self.paths(include, path.parent().unwrap_or(path)) {
            if !self.seen.insert(identity(&path)) {
                continue;
            }
            match self.disk.text(FileSet::Configuration, &path) {
                Ok(text) => {
                    let included = self.document.parse(&path, text);
                    self.add(root, included, &[]);
                }
                Err(cause) => {
                    let fault = format!("names {}, which cannot be read: {cause}", path.display());
                    self.reject(place, &fault, "mend the file, or move it away");
                }
            }
        }
    }

    fn paths(&mut self, include: &Node, folder: &Path) -> Vec<(Place, PathBuf)> {
        let items = match &include.content {
            Content::List(items) => &items[..],
            _ => std::slice::from_ref(include),
        };
        let (mut paths, start) = (Vec::new(), self.document.files[include.place.file].folder.clone());
        for Node { place, content, .. } in items {
            // Any other content is reported when the key is read as a list.
            let Content::Text(written) = content else { continue };
            let text = Expansion::new(self.environment, self.disk, &start).expand(written, 0);
            let Ok(text) = text.map_err(|(fault, hint)| self.reject(*place, &fault, &hint)) else { continue };
            for pattern in text.split(',').map(str::trim).filter(|pattern| !pattern.is_empty()) {
                match self.disk.matching(folder, &pattern.replace('\\', "/")) {
                    Ok(found) if found.is_empty() => self.notes.warnings.push(Problem {
                        place: *place,
                        title: format!("`{KEY}` has a pattern that matches no file"),
                        hint: format!("a relative path starts at {}", start.display()),
                    }),
                    Ok(found) => paths.extend(found.into_iter().map(|path| (*place, path))),
                    Err(cause) => {
                        let hint = format!("write a pattern such as queues.d/*.toml, from {}", start.display());
                        self.reject(*place, &format!("cannot be followed: {cause}"), &hint);
                    }
                }
            }
        }
        paths
    }

    fn reject(&mut self, place: Place, fault: &str, hint: &str) {
        self.notes.problems.push(Problem { place, title: format!("`{KEY}` {fault}"), hint: hint.into() });
    }

    fn add(&mut self, into: &mut Node, from: Node, keys: &[&str]) {
        let joins = keys.is_empty() || (self.join)(keys);
        match (&mut into.content, from.content) {
            (Content::List(items), Content::List(more)) if joins => items.extend(more),
            (Content::Table(children), Content::Table(more)) if joins => {
                for child in more {
                    let name = child.name.clone();
                    match children.iter_mut().find(|known| known.name == name) {
                        _ if keys.is_empty() && name == KEY => {
                            self.reject(child.key, "is in an included file", "list every pattern in the main file");
                        }
                        Some(known) => self.add(known, child, &[keys, &[&name]].concat()),
                        None => children.push(child),
                    }
                }
            }
            _ => self.notes.problems.push(Problem {
                place: from.key,
                title: format!("`{}` is defined twice", keys.join(".")),
                hint: format!("the first is at {}; rename or remove one of the two", self.document.locate(into.key)),
            }),
        }
    }
}
