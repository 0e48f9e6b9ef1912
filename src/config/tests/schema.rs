//! The JSON Schema for editors says what the reader does.

use std::{collections::BTreeSet, fs, sync::LazyLock};

use jsonschema::Validator;
use serde_json::Value;

use super::{
    Folder, changed,
    contract::{accepted_keys, every_kind_of_table, repository},
};
use crate::config::schema;

static VALIDATOR: LazyLock<Validator> = LazyLock::new(|| jsonschema::validator_for(&schema()).unwrap());

/// What an editor would underline.
pub fn objections(toml: &str) -> Vec<String> {
    let document = as_json(toml::Value::Table(toml.parse().unwrap()));
    VALIDATOR.iter_errors(&document).map(|error| format!("{}: {error}", error.instance_path())).collect()
}

fn as_json(value: toml::Value) -> Value {
    match value {
        toml::Value::Table(table) => table.into_iter().map(|(key, value)| (key, as_json(value))).collect(),
        toml::Value::Array(items) => items.into_iter().map(as_json).collect(),
        toml::Value::Datetime(time) => time.to_string().into(),
        other => serde_json::to_value(other).unwrap(),
    }
}

/// The reader lists a table's keys when it meets an unknown one.
#[test]
fn each_type_of_table_is_read_with_the_keys_that_the_schema_gives_it() {
    let folder = Folder::new();
    let base = folder.write("queues.toml", every_kind_of_table());
    let tables: toml::Table = every_kind_of_table().parse().unwrap();
    for section in ["providers", "queues", "endpoints", "sources", "alerts"] {
        let names = tables[section].as_table().unwrap().keys();
        let unknown: String = names.map(|name| format!("{section}.{name}.zzzzzz = 1\n")).collect();
        let errors = folder.load(&[base.clone(), folder.write("local.toml", unknown)]).unwrap_err().to_string();
        let lists = errors.lines().filter_map(|line| line.split_once("the keys here are "));
        let read: BTreeSet<_> = lists.flat_map(|(_, keys)| keys.split(", ")).collect();
        let (described, prefix) = (accepted_keys(), format!("{section}.*."));
        let described = described.keys().filter_map(|key| key.strip_prefix(&prefix)).filter(|key| !key.contains('.'));
        assert_eq!(read, described.collect(), "{section}");
    }
}

#[test]
fn the_schema_has_each_keys_default_range_and_description() {
    let schema = schema();
    let of = |section: &str, key: &str| &schema["properties"][section]["additionalProperties"]["properties"][key];
    let concurrency = of("queues", "concurrency");
    assert_eq!([&concurrency["default"], &concurrency["minimum"], &concurrency["maximum"]], [16, 1, 10_000]);
    assert_eq!(
        (&of("queues", "active")["default"], &of("endpoints", "timeout")["default"]),
        (&true.into(), &"20s".into())
    );
    let types = of("endpoints", "url")["description"].as_str().unwrap().lines().map(|line| line.split(": ").next());
    assert_eq!(types.flatten().collect::<Vec<_>>(), ["http", "maximo", "sql"]);
}

#[test]
fn the_shipped_configurations_match_the_schema() {
    let starters = ["src/cli/starters/plain.toml", "src/cli/starters/maximo.toml"];
    for path in ["queues.toml", "maximo.toml", "src/demo/queues.toml"].into_iter().chain(starters) {
        assert_eq!(objections(&fs::read_to_string(repository().join(path)).unwrap()), [""; 0], "{path}");
    }
    assert_eq!(objections(&every_kind_of_table()), [""; 0]);
}

#[test]
fn the_schema_allows_the_other_spellings_that_the_reader_does() {
    let spellings = r#"
        service.max_buffered = 2000000
        providers.kafka = { bootstrap_servers = ["a:1", "b:2"], properties.socket.keepalive.enable = true }
        endpoints.erp = { method = "put", delivered_on = 409, failed_on = "502, 503", headers = { a = 1, b = true } }
        [queues.orders]
        mode = " Continuous "
        active = "TRUE"
        format = "${FORMAT:-raw}"
        concurrency = "${CONCURRENCY:-4}"
        start = 2030-01-31T08:00:00Z
        retry_backoff = "1s, 5s"
        order_by = [{ header = "site" }, { json = "$.id" }]
    "#;
    changed(spellings);
    assert_eq!(objections(spellings), [""; 0]);
}

#[test]
fn the_schema_objects_to_unknown_keys_and_choices_and_to_values_of_the_wrong_kind() {
    for mistake in [
        "queue.a.topic = 'a'",
        "queues.a.max_try_cont = 2",
        "queues.a.mode = 'sequental'",
        "queues.a.active = 'yes'",
        "queues.a.concurrency = -1",
        "queues.a.max_run = 30",
        "queues.a.order_by.jsn = '$.a'",
        "endpoints.a.auth = 'basic'",
        "processors.a.routes = [{ sytem = 'SAP' }]",
    ] {
        assert_eq!(objections(mistake).len(), 1, "{mistake}");
    }
}
