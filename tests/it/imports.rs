//! No files import each other in a circle, within a module or across modules. A name that a file only passes on with
//! `use` counts for the file that defines it.

use std::collections::{BTreeMap, BTreeSet};

use crate::layers;

type Path = Vec<String>;
type Graph = BTreeMap<Path, BTreeSet<Path>>;

#[derive(Default)]
struct Imports {
    /// What each name that `use` brings in stands for.
    names: BTreeMap<String, Path>,
    /// The paths that the file's own code needs.
    needed: Vec<Path>,
}

/// Words, and each other character that is not a space. `::` is one.
fn tokens(code: &str) -> Vec<&str> {
    let (mut rest, mut found) = (code.trim_start(), Vec::new());
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let (token, after) = rest.split_at(if rest.starts_with("::") { 2 } else { word.max(first.len_utf8()) });
        found.push(token);
        rest = after.trim_start();
    }
    found
}

/// Each name of a `use` statement with its path. `tokens` start after the keyword.
fn use_tree(tokens: &[&str]) -> Vec<(String, Path)> {
    let (mut found, mut path, mut prefixes) = (Vec::new(), Path::new(), Vec::new());
    let (mut name, mut is_alias) = (None, false);
    for token in tokens {
        match *token {
            "::" => {}
            "as" => is_alias = true,
            "{" => {
                prefixes.push(path.len());
                name = None;
            }
            "," | "}" | ";" => {
                found.extend(name.take().map(|name| (name, path.clone())));
                if *token == ";" {
                    break;
                } else if *token == "}" {
                    prefixes.pop();
                }
                path.truncate(prefixes.last().copied().unwrap_or_default());
            }
            alias if std::mem::take(&mut is_alias) => name = Some(alias.to_owned()),
            "self" if !path.is_empty() => name = path.last().cloned(),
            segment => {
                path.push(segment.into());
                name = Some(segment.into());
            }
        }
    }
    found
}

fn imports(code: &str) -> Imports {
    let (tokens, mut imports, mut at) = (tokens(code), Imports::default(), 0);
    while at < tokens.len() {
        let (before, rest) = tokens.split_at(at);
        let is_public = matches!(before, [.., "pub"] | [.., "pub", "(", _, ")"]);
        if rest[0] == "use" && (is_public || matches!(before, [] | [.., ";" | "{" | "}" | "]"])) {
            let names = use_tree(&rest[1..]);
            imports.needed.extend(names.iter().filter(|_| !is_public).map(|(_, path)| path.clone()));
            imports.names.extend(names);
            at += rest.iter().position(|token| *token == ";").unwrap_or(1);
        } else if matches!(rest, ["mod", ..] | ["(", "in", ..]) {
            at += rest.iter().position(|token| matches!(*token, ";" | ")" | "{")).unwrap_or_default() + 1;
        } else {
            let length = rest.chunks(2).take_while(|pair| pair.get(1) == Some(&"::")).count() * 2 + 1;
            // A name alone may be one that the file both passes on and uses.
            imports.needed.push(rest.iter().take(length).step_by(2).map(|token| (*token).into()).collect());
            at += length;
        }
    }
    imports
}

/// The file that defines what `path` means in the file `from`, if that is in this crate.
fn definer(files: &BTreeMap<Path, Imports>, from: &Path, path: &[String]) -> Option<Path> {
    let mut file = from.clone();
    for (index, segment) in path.iter().enumerate() {
        let (child, rest) = ([&file[..], std::slice::from_ref(segment)].concat(), &path[index + 1..]);
        let is_last_and_first = path.len() == 1;
        match (&**segment, files.get(&file).and_then(|imports| imports.names.get(segment))) {
            ("crate", _) => file.clear(),
            ("super", _) => drop(file.pop()),
            ("self", _) => {}
            _ if files.contains_key(&child) && !is_last_and_first => file = child,
            (_, Some(named)) if named[0] != *segment => return definer(files, &file, &[named, rest].concat()),
            _ => return (index > 0).then_some(file),
        }
    }
    (path.len() > 1).then_some(file)
}

/// Each circle as the files on it, among `sources` that are given by their paths below `src`.
fn circles<'a>(sources: impl IntoIterator<Item = (&'a str, &'a str)>) -> BTreeSet<String> {
    let module =
        |path: &str| path.trim_end_matches(".rs").trim_end_matches("/mod").split('/').map(Into::into).collect();
    let files: BTreeMap<Path, _> = sources.into_iter().map(|(path, code)| (module(path), imports(code))).collect();
    let imported = |file: &Path| -> BTreeSet<Path> {
        let definers = files[file].needed.iter().filter_map(|path| definer(&files, file, path));
        definers.filter(|other| other != file && files.contains_key(other)).collect()
    };
    let (mut of_files, mut of_modules) = (Graph::new(), Graph::new());
    for file in files.keys() {
        let others = imported(file);
        let modules = others.iter().map(|other| other[..1].to_vec()).filter(|module| module[0] != file[0]);
        of_modules.entry(file[..1].to_vec()).or_default().extend(modules);
        of_files.insert(file.clone(), others);
    }
    &circles_in(&of_files) | &circles_in(&of_modules)
}

fn circles_in(graph: &Graph) -> BTreeSet<String> {
    let shortest_circle = |start: &Path| {
        let (mut trails, mut seen) = (std::collections::VecDeque::from([vec![start]]), BTreeSet::new());
        while let Some(mut trail) = trails.pop_front() {
            let next = &graph[trail[trail.len() - 1]];
            if next.contains(start) {
                let first = (0..trail.len()).min_by_key(|at| trail[*at])?;
                trail.rotate_left(first);
                return Some(Vec::from_iter(trail.iter().map(|file| file.join("/"))).join(" > "));
            }
            trails.extend(next.iter().filter(|file| seen.insert(*file)).map(|file| [&trail[..], &[file]].concat()));
        }
        None
    };
    graph.keys().filter_map(shortest_circle).collect()
}

#[test]
fn a_circle_is_found_however_it_is_written() {
    let with = |parent: &'static str, b: &'static str| {
        let files = [("m/mod.rs", parent), ("m/a.rs", "use super::{b::{self, B as C}, other};"), ("m/b.rs", b)];
        Vec::from_iter(circles(files))
    };
    let parent = "mod a; mod b; pub use self::{a::A, b::B};";
    assert_eq!(with(parent, "use std::a; // a"), [""; 0]);
    for b in ["use super::a::A;", "use super::A;", "use crate::{m::{A}};", "fn f() { super::a::g() }", "use super::a;"]
    {
        assert_eq!(with(parent, b), ["m/a > m/b"], "{b}");
    }
    for parent in ["mod a; fn other() { a::f() }", "pub use a::A; fn other(_: A) {}"] {
        assert_eq!(with(parent, ""), ["m > m/a"], "{parent}");
    }
    let across = [("m/a.rs", "use crate::n::a::A;"), ("m/b.rs", ""), ("n/a.rs", ""), ("n/b.rs", "use crate::m::b::B;")];
    assert_eq!(Vec::from_iter(circles(across.into_iter().chain([("m/mod.rs", ""), ("n/mod.rs", "")]))), ["m > n"]);
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let files = layers::files();
    // The simulation is test code, which the layers leave out elsewhere too.
    let found = circles(
        files
            .iter()
            .filter(|file| !file.path.starts_with("simulation"))
            .map(|file| (file.path.to_str().unwrap(), &*file.code)),
    );
    assert!(found.is_empty(), "each of these imports the next, and the last the first: {found:#?}");
}
