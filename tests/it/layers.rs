//! The crate's layers: a module imports only from those below it, and each outside system has one user.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

/// From the top. Modules on one line may use each other.
const LAYERS: &[&[&str]] = &[
    &["main", "cli", "simulation", "fuzzing", "properties"],
    &["app", "demo"],
    &["api", "console"],
    &["ops", "auth"],
    &["node"],
    &["health"],
    &["parts"],
    &["queue"],
    &["telemetry"],
    &["source", "processor"],
    &["endpoint"],
    &["correction", "table", "sql", "exactly_once"],
    &["codec", "expr"],
    &["kafka", "amqp", "http", "store", "postgres"],
    &["config", "tasks"],
    &["engine", "grouping"],
    &["model"],
];

pub struct File {
    pub path: PathBuf,
    module: String,
    /// Without its comments and its tests.
    pub code: String,
}

pub fn files() -> Vec<File> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut folders, mut files) = (vec![root.clone()], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.file_stem().is_some_and(|stem| stem == "tests") {
                continue;
            } else if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let text = fs::read_to_string(&path).unwrap();
                let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
                let code = code.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
                let path = path.strip_prefix(&root).unwrap().to_owned();
                let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs").to_owned();
                files.push(File { path, module, code });
            }
        }
    }
    files
}

/// The modules named after `crate::`, alone or in braces.
fn imports(code: &str) -> BTreeSet<String> {
    let first_word =
        |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect::<String>();
    let mut found = BTreeSet::new();
    for path in code.split("crate::").skip(1) {
        found.insert(first_word(path));
        let mut depth = 0;
        for (at, c) in path.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            if depth <= 0 {
                break;
            } else if depth == 1 && matches!(c, '{' | ',') {
                found.insert(first_word(&path[at + 1..]));
            }
        }
    }
    found.remove("");
    found
}

fn layer(module: &str) -> usize {
    LAYERS.iter().position(|layer| layer.contains(&module)).unwrap_or_else(|| panic!("{module} is in no layer"))
}

#[test]
fn imports_are_found_in_every_form() {
    let code = "use crate::{api::{self, b}, ops,\n store::Store};\nfn f() { crate::model::x(a, b) }";
    assert_eq!(Vec::from_iter(imports(code)), ["api", "model", "ops", "store"]);
}

#[test]
fn no_module_imports_from_a_layer_above_it() {
    for File { path, module, code } in files() {
        for imported in imports(&code) {
            assert!(layer(&imported) >= layer(&module), "{} imports {imported}, which is above it", path.display());
        }
    }
}

#[test]
fn each_outside_system_has_its_own_module_and_the_core_uses_none() {
    for File { path, module, code } in files() {
        let is_pure = ["model", "engine"].contains(&&*module);
        for (word, allowed) in [
            ("rdkafka::", module == "kafka"),
            ("fe2o3_amqp::", module == "amqp"),
            // `sql` uses other systems' databases, and never ours.
            ("sqlx::", ["store", "sql", "postgres"].contains(&&*module)),
            ("tokio::", !is_pure),
            ("reqwest::", !is_pure),
            ("allow(unsafe_code)", path.starts_with("kafka/ffi")),
        ] {
            assert!(allowed || !code.contains(word), "{} uses {word}", path.display());
        }
    }
}
