//! What users are promised: the accepted keys and the standard installation.

use std::{collections::BTreeMap, fs, path::Path};

use super::{Folder, SMALLEST, changed};
use crate::config::{describe, schema};

const ENDPOINTS: &str = "[endpoints]
basic = { type = 'http', url = 'http://a', auth = { type = 'basic', username = 'u', password = 'p' } }
bearer = { type = 'http', url = 'http://a', auth = { type = 'bearer', token = 't' } }
oauth2 = { type = 'http', url = 'http://a', auth = { type = 'oauth2', token_url = 'http://a', client_id = 'i', client_secret = 's' } }
maximo = { type = 'maximo', url = 'http://a', api_key = 'k' }
sql = { type = 'sql', url = 'sqlite://a', statement = 'DELETE FROM a' }
file = { type = 'file', directory = 'a' }
kafka = { type = 'kafka', topic = 'a' }
amqp = { type = 'amqp', address = 'a' }
[providers.broker]
type = 'amqp'
broker = 'artemis'
urls = 'amqp://a'
[sources.jms]
type = 'amqp'
address = 'a'
topic = 'a'
key = 'group_id'
[sources.by_header]
type = 'amqp'
address = 'a'
topic = 'a'
key.header = 'a'
[sources.drop]
type = 'directory'
directory = 'a'
queue = 'orders'
[sources.outbox]
type = 'sql'
url = 'sqlite://a.db'
query = 'SELECT id FROM a'
done_statement = 'DELETE FROM a WHERE id = $1'
parameters = ['id']
queue = 'orders'
[queues.selected]
topic = 'a'
mode = 'continuous'
processor = 'p'
order_by.json = '$.a'
tracking.search.json = '$.a'
[processors.p]
routes = [{ skip = true }]
[sources.meaweb]
type = 'esqueue'
routes = [{ queue = 'orders' }]
[alerts]
email = { type = 'email', smtp_url = 'smtp://a', from = 'a@b', to = 'a@b' }
webhook = { type = 'webhook', url = 'http://a' }
";

pub const PASSWORD_HASH: &str =
    "$argon2id$v=19$m=19456,t=2,p=1$c29tZXNhbHRzb21lc2FsdA$AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

const SIGN_IN: &str = "
[auth.oidc]
issuer = 'https://a'
client_id = 'i'
roles.staff = 'viewer'
[service]
public_url = 'https://a'
";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// One table of each kind and type.
pub fn every_kind_of_table() -> String {
    let tables = "[queues.orders.instances.0]\n[auth.tokens.ops]\ntoken = 'x'\nrole = 'viewer'\n";
    let user = format!("[auth.users.day]\npassword_hash = '{PASSWORD_HASH}'\nrole = 'viewer'\n");
    format!("{SMALLEST}{ENDPOINTS}{tables}{user}{SIGN_IN}")
}

/// Each with its choices, if it has any.
pub fn accepted_keys() -> BTreeMap<String, String> {
    let mut keys = BTreeMap::new();
    collect_keys(&schema(), "", &mut keys);
    keys
}

fn collect_keys(schema: &serde_json::Value, path: &str, keys: &mut BTreeMap<String, String>) {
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
fn no_key_or_choice_is_ever_removed() {
    let line = |(key, choices): (String, String)| if choices.is_empty() { key } else { format!("{key} = {choices}") };
    insta::assert_snapshot!("keys", accepted_keys().into_iter().map(line).collect::<Vec<_>>().join("\n"));
}

#[test]
fn the_reference_names_every_key() {
    let reference = fs::read_to_string(repository().join("docs/configuration.md")).unwrap();
    for key in accepted_keys().keys() {
        let name = key.trim_end_matches(".*").rsplit('.').next().unwrap();
        let spellings = [format!("`{name}`"), format!("`[{}", key.replace('*', "NAME")), format!("`[[{key}]]`")];
        assert!(spellings.iter().any(|spelling| reference.contains(spelling)), "{key}");
    }
}

#[test]
fn the_standard_installation_needs_only_a_login() {
    let folder = Folder::new().with("KAFKA_USERNAME", "siding").with("KAFKA_PASSWORD", "secret");
    let settings = folder.load(&[repository().join("queues.toml")]).unwrap();
    let provider = &settings.providers["kafka"];
    let is_scram = matches!(provider.sasl, Some(crate::config::Sasl::Password { mechanism: "SCRAM-SHA-512", .. }));
    assert!(is_scram && provider.tls.is_none());
    insta::assert_snapshot!("standard", describe(&settings, "2030-01-01T08:00:20Z".parse().unwrap()));
}

#[test]
fn the_maximo_example_needs_only_its_secrets() {
    let secrets = ["KAFKA_USERNAME", "KAFKA_PASSWORD", "MAXIMO_API_KEY", "SAP_PASSWORD", "EXTSYS_TOKEN", "OPS_TOKEN"];
    let folder = secrets.into_iter().fold(Folder::new(), |folder, name| folder.with(name, name));
    let settings = folder.load(&[repository().join("maximo.toml")]).unwrap();
    assert_eq!(settings.queues.iter().map(|queue| queue.concurrency).collect::<Vec<_>>(), [4, 1, 1, 1]);
}

#[test]
fn check_shows_firings_in_the_services_zone_and_when_each_try_happens() {
    let settings = changed(
        r#"
        service.time_zone = "America/New_York"
        [queues]
        orders = { schedule = "30 2 * * *", retry_schedule = "30s", max_run = "1h", instances.2.active = false }
        stream = { topic = "t", mode = "sequential", endpoint = "erp", max_try_count = 0 }
        once = { topic = "t", mode = "continuous", endpoint = "erp", max_try_count = 1 }
        off = { topic = "t", mode = "continuous", endpoint = "erp", active = false }
        "#,
    );
    insta::assert_snapshot!("firings", describe(&settings, "2030-03-09T00:00:00.250Z".parse().unwrap()));
}
