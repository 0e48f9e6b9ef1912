//! Loading again, and telling what has changed.

use std::{fs, os::unix::fs::symlink};

use openssl::pkey::PKey;
use secrecy::ExposeSecret;

use super::{Folder, SMALLEST, erp, files::certificate};
use crate::config::{Changes, FileSet, Part, Refusal, Settings, difference};

const INSTALLATION: &str = r#"
[service]
tls = { cert = "listener.pem", key = "listener.key" }
[providers]
other = { bootstrap_servers = "b:1", security_protocol = "SSL", tls.ca = "ca.pem" }
broker = { type = "amqp", broker = "artemis", urls = "amqp://a" }
[queues]
orders.provider = "kafka"
"routed.v1" = { topic = "r", mode = "continuous", processor = "p", provider = "kafka" }
[processors.p]
routes = [{ system = "A", schema = "a.json", endpoint = "copy" }, { template_file = "t.xml", endpoint = "crm" }]
[endpoints]
crm = { type = "http", url = "http://crm/${SITE:-a}", auth = { type = "bearer", token = "${file:crm-token}" } }
copy = { type = "kafka", topic = "c", provider = "other" }
[sources]
jms = { type = "amqp", address = "a", queue = "orders" }
meaweb = { type = "esqueue", routes = [{ queue = "orders" }] }
[alerts.chat]
type = "webhook"
url = "http://chat"
[auth.tokens]
ops = { token = "ops-token", role = "operator" }
"#;

fn write_certificate(folder: &Folder, name: &str) {
    let key = PKey::generate_ed25519().unwrap();
    folder.write(&format!("{name}.pem"), certificate(&key).unwrap());
    folder.write(&format!("{name}.key"), key.private_key_to_pem_pkcs8().unwrap());
}

fn start(folder: &Folder) -> Settings {
    for (name, text) in [("a.json", "{}"), ("t.xml", "<a/>"), ("crm-token", "first-token"), ("edits.toml", "")] {
        folder.write(name, text);
    }
    write_certificate(folder, "listener");
    write_certificate(folder, "ca");
    let files = [("queues.toml", SMALLEST), ("site.toml", INSTALLATION), ("edits.toml", "")];
    folder.load(&files.map(|(name, text)| folder.write(name, text))).unwrap()
}

fn summary(Changes { added, changed, removed, needs_restart }: Changes) -> String {
    let lists = [("+", added), ("", changed), ("-", removed), ("!", needs_restart)];
    let marked = lists.iter().flat_map(|(mark, names)| names.iter().map(move |name| format!("{mark}{name}")));
    marked.collect::<Vec<_>>().join(" ")
}

fn after(edit: impl FnOnce(&Folder)) -> String {
    let folder = Folder::new();
    let running = start(&folder);
    edit(&folder);
    summary(difference(&running, &folder.reload(&running, FileSet::Configuration).unwrap()))
}

#[test]
fn an_edit_changes_its_part_and_what_uses_that_and_nothing_else() {
    for (edit, expected) in [
        ("# only a comment", ""),
        ("queues.orders.topic = 'orders'", ""),
        ("queues.orders.concurrency = 2", "queues.orders sources.jms"),
        ("queues.'routed.v1'.tracking = {}", "queues.routed.v1"),
        ("endpoints.erp.headers.A = 'b'", "queues.orders endpoints.erp sources.jms"),
        ("providers.other.properties.linger.ms = 1", "providers.other queues.routed.v1 endpoints.copy"),
        ("providers.broker.urls = 'amqp://b'", "providers.broker sources.jms"),
        ("sources.meaweb.routes = [{ queue = 'routed.v1' }]", "sources.meaweb"),
        ("alerts.chat.token = 'new-token'", "alerts.chat"),
        ("auth.tokens.ops.token = 'new-token'", "auth.tokens.ops"),
        ("auth.tokens.ci = { token = 't', role = 'sender' }", "+auth.tokens.ci"),
        ("service.keep_resolved = '1d'", "service.keep_resolved"),
        ("service.time_zone = 'Asia/Tokyo'", "queues.orders queues.routed.v1 sources.jms service.time_zone"),
        ("service.lease = '3000ms'", ""),
        ("service = { name = 'b', lease = '5s', listen = '[::1]:1' }", "!service.name !service.listen !service.lease"),
    ] {
        assert_eq!(after(|folder| drop(folder.write("edits.toml", edit))), expected, "{edit}");
    }
    let without_alerts = INSTALLATION.replace("[alerts.chat]\ntype = \"webhook\"\nurl = \"http://chat\"", "");
    assert_eq!(after(|folder| drop(folder.write("site.toml", without_alerts))), "-alerts.chat");
}

#[test]
fn the_content_of_each_file_that_a_part_names_counts() {
    for (file, text, expected) in [
        ("t.xml", "<b/>", "queues.routed.v1 processors.p"),
        ("t.xml", "\u{feff}<a/>\r\n", ""),
        ("a.json", "true", "queues.routed.v1 processors.p"),
        ("crm-token", "second-token", "queues.routed.v1 endpoints.crm"),
    ] {
        assert_eq!(after(|folder| drop(folder.write(file, text))), expected, "{file}");
    }
    assert_eq!(after(|folder| write_certificate(folder, "ca")), "providers.other queues.routed.v1 endpoints.copy");
    assert_eq!(after(|folder| write_certificate(folder, "listener")), "service.tls");
}

#[test]
fn a_new_secret_is_read_without_the_configuration_that_is_being_edited() {
    let folder = Folder::new();
    let running = start(&folder);
    let changed =
        |settings: &Settings| [FileSet::Configuration, FileSet::Secrets].map(|set| settings.files().have_changed(set));
    assert_eq!(changed(&running), [false, false]);
    folder.write("edits.toml", "[queues.half");
    folder.write("t.xml", "{{ half");
    assert_eq!(changed(&running), [true, false]);
    folder.write("crm-token", "second-token");
    assert_eq!(changed(&running), [true, true]);

    let renewed = folder.reload(&running, FileSet::Secrets).unwrap();
    assert_eq!(summary(difference(&running, &renewed)), "queues.routed.v1 endpoints.crm");
    assert_eq!((changed(&renewed), renewed.secrets.redact("second-token".into())), ([true, false], "[secret]".into()));
    assert_eq!(running.fingerprint(Part::Auth), renewed.fingerprint(Part::Auth));
    assert!(folder.reload(&renewed, FileSet::Configuration).is_err());
}

#[test]
fn a_refused_load_knows_when_another_could_succeed() {
    let folder = Folder::new();
    let running = start(&folder);
    folder.write("edits.toml", "processors.p.routes = [{ template_file = 'late.xml', endpoint = 'crm' }]");
    let problems = folder.reload(&running, FileSet::Configuration).unwrap_err();
    let line = folder.tidy(&problems.lines().join("\n"));
    assert!(line.starts_with("edits.toml:1: `processors.p.routes.template_file` cannot be read"), "{line}");
    assert!(!problems.files().have_changed(FileSet::Configuration));
    folder.write("late.xml", "<a/>");
    assert!(problems.files().have_changed(FileSet::Configuration));
}

#[test]
fn a_swap_of_a_kubernetes_volume_is_seen() {
    let folder = Folder::new();
    let at = |name: &str| folder.root.path().join(name);
    folder.write("..1/queues.toml", SMALLEST);
    folder.write("..2/queues.toml", SMALLEST.replace("9000", "9001"));
    symlink("..1", at("..data")).unwrap();
    symlink("..data/queues.toml", at("queues.toml")).unwrap();
    let running = folder.load(&[at("queues.toml")]).unwrap();
    symlink("..2", at("..data_tmp")).unwrap();
    fs::rename(at("..data_tmp"), at("..data")).unwrap();
    fs::remove_dir_all(at("..1")).unwrap();
    assert!(running.files().have_changed(FileSet::Configuration));
    assert!(erp(&folder.reload(&running, FileSet::Configuration).unwrap()).url.expose_secret().contains("9001"));
}

#[test]
fn a_key_that_needs_a_restart_keeps_its_running_value_through_every_reload() {
    let folder = Folder::new();
    let database = "service.database = 'postgres://a:old-password@db/siding'\n";
    let mut running = folder.change(database).unwrap();
    write_certificate(&folder, "a");
    let edit = "service = { name = 'b', database = 'sqlite://b', tls = { cert = 'a.pem', key = 'a.key' } }";
    folder.write("local.toml", edit);
    for _ in 0..2 {
        let new = folder.reload(&running, FileSet::Configuration).unwrap();
        assert_eq!(summary(difference(&running, &new)), "!service.name !service.tls !service.database");
        assert!(new.queues[0].group_id == "siding.orders" && new.service.tls.is_none());
        assert_eq!(new.secrets.redact("old-password".into()), "[secret]");
        running = new;
    }
    folder.write("local.toml", database);
    assert_eq!(summary(difference(&running, &folder.reload(&running, FileSet::Configuration).unwrap())), "");
}

#[test]
fn a_reload_cannot_leave_an_open_listener_without_auth() {
    let folder = Folder::new();
    let running = folder.change("service.listen = '0.0.0.0:1'\nauth.tokens.a = { token = 't', role = 'viewer' }");
    folder.write("local.toml", "service.listen = '127.0.0.1:1'");
    let problems = folder.reload(&running.unwrap(), FileSet::Configuration).unwrap_err();
    assert!(problems.to_string().contains("keep [auth] until the node has been restarted"), "{problems}");
}

#[test]
fn the_digest_is_equal_on_nodes_that_differ_only_in_what_is_their_own() {
    let digest = |folder: Folder, file: &str, text: &str| {
        let paths = start(&folder).paths;
        folder.write(file, text);
        folder.load(&paths).unwrap().digest().to_owned()
    };
    let first = digest(Folder::new(), "edits.toml", "");
    assert_eq!(first.len(), 12);
    let own = "service = { node = 'b', listen = '127.0.0.1:2', database = 'postgres://pool/siding' } # node b";
    assert_eq!(digest(Folder::new(), "edits.toml", own), first);
    for (file, text) in [("edits.toml", "service.lease = '9s'"), ("t.xml", "<b/>"), ("crm-token", "second-token")] {
        assert_ne!(digest(Folder::new(), file, text), first, "{file}");
    }
    assert_ne!(digest(Folder::new().with("SITE", "b"), "edits.toml", ""), first);

    let folder = Folder::new();
    let running = start(&folder);
    folder.write("edits.toml", "service.lease = '9s'");
    let (reloaded, restarted) = (folder.reload(&running, FileSet::Configuration), folder.load(&running.paths));
    assert_ne!(reloaded.unwrap().digest(), restarted.unwrap().digest());
}

#[test]
fn a_later_refusal_points_at_its_key_or_else_at_its_table_or_else_at_the_file() {
    let folder = Folder::new();
    let settings = folder.load(&[folder.write("queues.toml", SMALLEST)]).unwrap();
    let keys: [&[&str]; 3] = [&["queues", "orders", "topic"], &["queues", "orders", "order_by"], &["queues", "old"]];
    let problems = settings.refuse(keys.map(|keys| Refusal::new(keys, "is refused", "undo that")));
    assert_eq!(
        folder.tidy(&problems.lines().join("\n")),
        "queues.toml: `queues.old` is refused; undo that\n\
         queues.toml:5: `queues.orders.order_by` is refused; undo that\n\
         queues.toml:6: `queues.orders.topic` is refused; undo that"
    );
    assert!(problems.to_string().contains("6 | topic = \"orders\""), "{problems}");
}
