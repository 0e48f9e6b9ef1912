//! `siding test`, with no service at all.

use std::fs;

use tempfile::TempDir;

use super::says;
use crate::support::*;

const CONFIG: &str = r#"
service.database = "${DATABASE_URL}"
auth.tokens.ops = { token = "${file:/absent/token}", role = "operator" }

[providers.kafka]
bootstrap_servers = "${KAFKA_SERVERS}"
security_protocol = "SASL_SSL"
sasl_mechanism = "PLAIN"
username = "${KAFKA_USER}"
password = "${KAFKA_PASSWORD}"
tls.ca = "/absent/ca.pem"
schema_registry.url = "${REGISTRY}"

[queues]
orders = { topic = "orders", mode = "continuous", processor = "p", order_by.json = "$.po" }
assets = { topic = "assets", mode = "continuous", endpoint = "rows", format = "registry", key_format = "registry" }

[processors.p]
routes = [
  { system = "GIS", endpoint = "folder" },
  { endpoint = "erp", template = """
{"po": "{{ json.po }}",
 "at": "{{ timestamp }}"}""" },
]

[endpoints]
erp = { type = "http", url = "${ERP_URL}/orders", headers.apikey = "${ERP_API_KEY}", signing_secret = "${SIGNING}" }
rows = { type = "sql", url = "${ERP_DATABASE}", statement = "DELETE FROM a WHERE id = $1", parameters = ["key.id"] }
folder = { type = "file", directory = "outbox" }
"#;

struct Project(TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(TempDir::new().unwrap());
        for (name, text) in [
            ("queues.toml", CONFIG),
            ("samples/orders/po.json", r#"{"po": "PO-1"}"#),
            ("samples/orders/map.json", "{}"),
            ("samples/orders/map.json.labels", "system = 'GIS'"),
            ("samples/Assets/gone", ""),
            ("samples/Assets/gone.labels", "key = '{\"id\": 7}'\ntombstone = true"),
        ] {
            project.write(name, text);
        }
        project
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn test(&self, arguments: &[&str]) -> Output {
        run(binary().current_dir(&self.0).arg("test").args(arguments), b"")
    }
}

#[test]
fn expectations_are_written_once_and_hold_elsewhere_until_the_configuration_changes() {
    let (project, elsewhere) = (Project::new(), Project::new());
    says(&project.test(&[]).exits(1).stdout, &["There is no po.json.expected", "0 passed, 3 failed"]);
    project.test(&["--write"]).succeeds();
    let names = ["orders/po.json", "orders/map.json", "Assets/gone"].map(|name| format!("samples/{name}.expected"));
    let [order, map, gone] = names.each_ref().map(|name| project.read(name));
    says(
        &order,
        &[
            "Lane       PO-1",
            "Route      2 of processor p",
            "POST https://unset.invalid/orders",
            "2030-01-31T08:00:00Z",
        ],
    );
    says(&map, &["write outbox/GIS_"]);
    says(&gone, &["Lane       {\"id\": 7}", "$1 = 7"]);

    // As Windows checks them out, and with a secret that is set.
    names
        .iter()
        .for_each(|name| elsewhere.write(name, &format!("\u{feff}{}", project.read(name).replace('\n', "\r\n"))));
    let with_secret = run(binary().current_dir(&elsewhere.0).env("ERP_API_KEY", "a-real-key").arg("test"), b"");
    says(&with_secret.succeeds().stdout, &["3 passed, 0 failed"]);

    project.write("queues.toml", &CONFIG.replace("{{ json.po }}", "{{ json.po | lower }}"));
    says(&project.test(&[]).exits(1).stdout, &[r#"-{"po": "PO-1","#, r#"+{"po": "po-1","#, "2 passed, 1 failed"]);
    assert_eq!(project.read(&names[0]), order);
}

#[test]
fn what_would_let_a_sample_go_untried_is_a_mistake_and_a_templates_mistake_shows_its_line() {
    for (name, text, code, cause) in [
        ("samples/order/a", "", 2, "is named after no queue"),
        ("samples/orders/old.json.expected", "", 2, "has no sample old.json"),
        ("samples/orders/map.json.labels", "sytem = 'GIS'", 2, "unknown field `sytem`"),
        (
            "queues.toml",
            &CONFIG.replace("timestamp", "timestamp | nope"),
            2,
            r#"That line is: "at": "{{ timestamp | nope }}"}"#,
        ),
        ("queues.toml", &CONFIG.replace("\"folder\" }", "\"folder\", template = '{{ a b }}' }"), 2, "'{{ a b }}'"),
    ] {
        let project = Project::new();
        project.write(name, text);
        let Output { stdout, stderr, .. } = project.test(&["--write"]).exits(code);
        says(&(stdout + &stderr), &[cause]);
    }
    says(&Project::new().test(&["samples/orders"]).exits(2).stderr, &["there is no sample"]);
}
