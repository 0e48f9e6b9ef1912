//! One load, from the names of files to what a section makes of them.

use std::path::PathBuf;

use super::{
    context::{Check, Context, Notes},
    document::Document,
    expand::Environment,
    files::{Disk, FileSet},
    include::{Includer, Join, identity},
    layers::overlay,
    problems::Problems,
    table::Table,
    value::Value,
    written::Written,
};

/// `section` gives `None` only after a mistake has been noted.
pub fn read<T>(
    paths: &[PathBuf],
    (environment, disk): (Environment, &Disk),
    (check, join): (Check, Join),
    section: impl FnOnce(&Table) -> Option<T>,
) -> Result<(T, Written), Problems> {
    let (mut document, mut notes, mut unreadable) = (Document::default(), Notes::default(), Vec::new());
    let seen = paths.iter().map(|path| identity(path)).collect();
    let mut includer = Includer { environment, disk, join, document: &mut document, notes: &mut notes, seen };
    for path in paths {
        match disk.text(FileSet::Configuration, path) {
            Ok(text) => {
                let mut layer = includer.document.parse(path, text);
                includer.add_to(&mut layer, path);
                includer.document.layers.push(layer);
            }
            Err(cause) => unreadable.push(format!("cannot read {}: {cause}", path.display())),
        }
    }
    if paths.is_empty() || !unreadable.is_empty() {
        return Err(Problems::of_files(unreadable, disk.files()));
    }
    document.root =
        overlay(&document.layers).map_err(|error| Problems::of_files(vec![error.to_string()], disk.files()))?;

    let context = Context { check, document: &document, environment, disk, notes: notes.into() };
    let result = Value::root(&context).table(section);
    let notes = context.notes.take();
    // What was salvaged from a file with bad syntax tells which values are ordinary, but its mistakes are noise.
    let problems = if document.syntax_errors.is_empty() { &notes.problems } else { &document.syntax_errors };
    match result {
        Some(result) if problems.is_empty() => Ok((result, Written { document, notes, files: disk.files() })),
        _ => Err(Problems::new(problems.clone(), &document, &notes, disk.files())),
    }
}
