//! What is accepted, and warned of.

use super::{Folder, SMALLEST};

const FIRST: &str = r#"
[providers.kafka]
bootstrap_servers = "a:1"
security_protocol = "SASL_SSL"
sasl_mechanism = "PLAIN"
username = "u"
password = "kafka-secret"
[queues.orders]
topic = "t"
mode = "continuous"
processor = "p"
[processors.p]
routes = [{ endpoint = "open" }]
[sources.meaweb]
type = "esqueue"
routes = [{ queue = "orders" }]
[endpoints]
open = { type = "http", url = "http://a", headers.Accept = "*/*" }
basic = { type = "http", url = "http://a", auth = { type = "basic", username = "u", password = "erp-secret" } }
header = { type = "http", url = "http://a", headers.apikey = "erp-secret" }
maximo = { type = "maximo", url = "http://a", api_key = "erp-secret" }
table = { type = "sql", url = "sqlite://a", statement = "DELETE FROM a" }
[endpoints.oauth]
type = "http"
url = "http://a"
auth = { type = "oauth2", token_url = "http://t", client_id = "i", client_secret = "erp-secret" }
"#;

fn warnings(second: &str) -> String {
    let folder = Folder::new();
    let stylesheet = "<xsl:stylesheet version='1.0' xmlns:xsl='http://www.w3.org/1999/XSL/Transform'/>";
    folder.write("map.xsl", stylesheet);
    let settings = folder.load(&[folder.write("queues.toml", FIRST), folder.write("local.toml", second)]).unwrap();
    folder.tidy(&settings.warnings().join("\n"))
}

#[test]
fn a_later_file_that_drops_routes_or_redirects_credentials_is_warned_of() {
    for (second, expected) in [
        ("[[processors.p.routes]]\nskip = true", "`processors.p.routes` replaces all the routes at queues.toml:13"),
        ("sources.meaweb.routes = [{ queue = 'orders' }]", "replaces all the routes at queues.toml:16"),
        ("endpoints.basic.url = 'http://b'", "replaces the address at queues.toml:19, but keeps its credentials"),
        ("endpoints.basic = { url = 'http://b', auth.username = 'v' }", "keeps its credentials"),
        ("endpoints.header.url = 'http://b'", "keeps its credentials"),
        ("endpoints.maximo.url = 'http://b'", "keeps its credentials"),
        ("endpoints.oauth.url = 'http://b'", "keeps its credentials"),
        ("endpoints.oauth.auth.token_url = 'http://b'", "keeps its credentials"),
        ("providers.kafka.bootstrap_servers = 'b:1'", "keeps its credentials"),
    ] {
        let found = warnings(second);
        assert!(found.starts_with("local.toml:1: ") && found.contains(expected) && !found.contains('\n'), "{found}");
    }
}

#[test]
fn a_later_file_that_is_complete_is_not() {
    for second in [
        "",
        "endpoints.open.url = 'http://b'",
        "endpoints.basic = { url = 'http://a', timeout = '1s' }",
        "endpoints.basic = { url = 'http://b', auth.password = 'other' }",
        "endpoints.header = { url = 'http://b', headers.apikey = 'other' }",
        "endpoints.header = { url = 'http://b', headers.APIKEY = 'other' }",
        "endpoints.maximo = { url = 'http://b', api_key = 'other' }",
    ] {
        assert_eq!(warnings(second), "", "{second}");
    }
    assert_eq!(super::changed(SMALLEST).warnings(), [""; 0]);
}

#[test]
fn a_setting_that_would_do_nothing_is_warned_of() {
    for (route, expected) in [
        (
            "template = '{}', endpoint = 'table'",
            "`processors.q.routes.template` makes a body that a sql end point never",
        ),
        ("template_file = 'map.xsl', endpoint = 'open'", "`processors.q.routes.template_file` is an XSL stylesheet"),
        ("endpoint = 'open'", "queues.toml:12: `processors.p` is the processor of no queue"),
    ] {
        let found = warnings(&format!("queues.orders.processor = 'q'\nprocessors.q.routes = [{{ {route} }}]"));
        assert!(found.contains(expected), "{found}");
    }
}

#[test]
fn a_sql_source_that_could_reorder_or_lose_rows_is_warned_of() {
    let of = |query: &str, done: &str| {
        warnings(&format!(
            "[sources.t]\ntype = 'sql'\nurl = 'sqlite://a'\nqueue = 'orders'\nparameters = ['id']\n\
             query = 'SELECT id FROM t {query}'\ndone_statement = 'DELETE FROM t WHERE {done}'"
        ))
    };
    assert_eq!(of("order by id", "id = $1"), "");
    assert!(of("", "id = $1").contains("has no ORDER BY"));
    assert!(of("ORDER BY id", "id <= $1").contains("takes a range of rows"));
}
