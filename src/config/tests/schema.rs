//! The JSON Schema for editors says what the reader does.

use std::{collections::BTreeMap, fs, sync::LazyLock};

use jsonschema::Validator;
use serde_json::Value;

use super::{
    changed,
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

/// In the form of [`accepted_keys`].
fn collect_keys(schema: &Value, path: &str, keys: &mut BTreeMap<String, String>) {
    if let Some(words) = schema["enum"].as_array() {
        let words: Vec<_> = words.iter().map(|word| word.to_string().replace('"', "")).collect();
        keys.insert(path.into(), words.join(" | "));
    }
    for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}").trim_start_matches('.').to_owned();
        keys.entry(path.clone()).or_default();
        collect_keys(inner, &path, keys);
    }
    let forms = schema["anyOf"].as_array().into_iter().flatten();
    forms.chain(schema.get("items")).for_each(|form| collect_keys(form, path, keys));
    if let Some(each) = schema.get("additionalProperties") {
        collect_keys(each, &format!("{path}.*"), keys);
    }
}

#[test]
fn the_schema_has_exactly_the_keys_and_choices_that_the_reader_accepts() {
    let (accepted, mut described) = (accepted_keys(), BTreeMap::new());
    collect_keys(&schema(), "", &mut described);
    let only_in = |these: &BTreeMap<String, String>, those: &BTreeMap<String, String>| {
        let differing = these.iter().filter(|(key, choices)| those.get(*key) != Some(choices));
        differing.map(|(key, choices)| format!("  {key} {choices}\n")).collect::<String>()
    };
    assert!(
        accepted == described,
        "\nThe reader accepts these. Give each a line, with its choices in this order, in src/config/schema.rs:\n{}\
         The schema has these. Remove them there, or add the table that they belong to to every_kind_of_table() in \
         src/config/tests/contract.rs:\n{}",
        only_in(&accepted, &described),
        only_in(&described, &accepted)
    );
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
