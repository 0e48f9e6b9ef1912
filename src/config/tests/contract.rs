//! What users are promised: the accepted keys, the manual's examples and the standard installation.

use std::{collections::BTreeMap, fs, path::Path};

use super::{Folder, SMALLEST, changed};
use crate::config::{describe, read::Reader, sections};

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
[queues.selected]
topic = 'a'
mode = 'continuous'
processor = 'p'
order_by.json = '$.a'
[processors.p]
routes = [{ skip = true }]
[sources.meaweb]
type = 'esqueue'
routes = [{ queue = 'orders' }]
[alerts]
email = { type = 'email', smtp_url = 'smtp://a', from = 'a@b', to = 'a@b' }
webhook = { type = 'webhook', url = 'http://a' }
";

const SIGN_IN: &str = "
[auth.users.day]
password_hash = '$argon2id$v=19$m=19456,t=2,p=1$c29tZXNhbHRzb21lc2FsdA$AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA'
role = 'viewer'
[auth.oidc]
issuer = 'https://a'
client_id = 'i'
roles.staff = 'viewer'
[service]
public_url = 'https://a'
";

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A section asks for all its keys wherever it appears, so this needs one table of each kind and type.
fn accepted_keys() -> BTreeMap<String, String> {
    let tables = "[queues.orders.instances.0]\n[auth.tokens.ops]\ntoken = 'x'\nrole = 'viewer'\n";
    let folder = Folder::new();
    let reader = Reader::open(
        &[folder.write("queues.toml", format!("{SMALLEST}{ENDPOINTS}{tables}{SIGN_IN}"))],
        &|_| None,
        |_, _| Ok(()),
    )
    .unwrap();
    reader.read(sections::settings).unwrap();
    reader.accepted.take()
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
        let spellings = [format!("`{name}`"), format!("`[{}", key.replace('*', "NAME"))];
        assert!(spellings.iter().any(|spelling| reference.contains(spelling)), "{key}");
    }
}

#[test]
fn the_manuals_complete_examples_load_and_its_fragments_have_known_keys_and_valid_values() {
    let pages = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.chain([repository().join("README.md")]).filter(|page| page.extension() == Some("md".as_ref()));
    let mut complete = 0;
    for text in pages.filter_map(|page| fs::read_to_string(page).ok()) {
        for example in text.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            let folder = with_required_variables(example);
            let result = folder.load(&[folder.write("example.toml", example)]);
            if ["[providers.", "[queues.", "[endpoints."].iter().all(|section| example.contains(section)) {
                result.unwrap();
                complete += 1;
            } else {
                let errors = result.err().map(|problems| problems.to_string()).unwrap_or_default();
                let faults = ["bad TOML", "is not a known key", "is not valid"];
                assert!(!faults.iter().any(|fault| errors.contains(fault)), "{errors}");
            }
        }
    }
    assert!(complete > 0);
}

fn with_required_variables(example: &str) -> Folder {
    let names = example.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    names.fold(Folder::new(), |folder, name| match name {
        _ if name.contains("DATABASE") && name.ends_with("URL") => folder.with(name, "postgres://localhost/siding"),
        "SMTP_URL" => folder.with(name, "smtp://localhost"),
        _ if name.ends_with("URL") => folder.with(name, "https://localhost/"),
        _ => folder.with(name, name),
    })
}

#[test]
fn the_standard_installation_needs_only_a_login() {
    let folder = Folder::new().with("KAFKA_USERNAME", "siding").with("KAFKA_PASSWORD", "secret");
    let settings = folder.load(&[repository().join("queues.toml")]).unwrap();
    let provider = &settings.providers["kafka"];
    assert_eq!((provider.sasl.as_ref().unwrap().mechanism, provider.tls.is_some()), ("SCRAM-SHA-512", false));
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
