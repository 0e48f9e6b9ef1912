//! What a wrong file is told.

use super::{Folder, SMALLEST};

#[test]
fn all_mistakes_are_reported_at_once_in_the_file_that_made_them() {
    let folder = Folder::new().with("MODE", "sequental");
    let first = SMALLEST.replace("topic =", "topc =").replace("\"continuous\"", "\"${MODE}\"");
    let second =
        "[queues.orders]\nMESSAGEPROCESSOR = 'psdi.iface.jms.QueueToMaximoProcessor'\nretry_backoff = ['1s', 30]\n";
    let problems = folder.load(&[folder.write("queues.toml", first), folder.write("local.toml", second)]).unwrap_err();
    insta::assert_snapshot!("mistakes", folder.tidy(&problems));
}

#[test]
fn each_line_of_bad_syntax_is_reported_once() {
    let errors = Folder::new()
        .errors("[queues.orders]\nschedule = 1m\n\nmode = “sequential”\n\nactive = true\nactive = false\n");
    insta::assert_snapshot!("syntax", errors);
}

/// A table, a line in it, and what the one resulting error says.
const MISTAKES: &[(&str, &str, &str)] = &[
    ("service", "listen = '0.0.0.0:8480'", "without a token"),
    ("service", "listen = 8480", "an IP address and a port"),
    ("service", "name = 'a/b'", "a name is up to 64"),
    ("service", "time_zone = 'europe/berln'", "did you mean `Europe/Berlin`?"),
    ("service", "database = 'sqlite::memory:'", "would lose messages"),
    ("service", "time_zone = 'ＵＴＣ'", "write an IANA name"),
    ("service", "name = 'p01–manage'", "characters outside ASCII"),
    ("service", "```", "Markdown fence"),
    ("service", "name\u{a0}= 'a'", "non-breaking or invisible space"),
    ("service", "database = 'siding.db'", "write sqlite://FILE"),
    ("service", "max_buffered = 0", "from 1MiB to 1TiB"),
    ("service", "node = '${NODE}'", "NODE, which is not set"),
    ("service", "node = '${NODE'", "never closed"),
    ("service", "node = '${A:-${A:-${A:-${A:-${A:-x}}}}}'", "more than 4 deep"),
    ("service", "node = '${file:absent}'", "cannot be read from absent"),
    ("service", "node = ['a']", "must be a single value"),
    ("providers.kafka", "type = 'pulsar'\nurls = []", "the choices are kafka, amqp"),
    ("providers.kafka", "bootstrap_servers = 'kafka'", "HOST:PORT"),
    ("providers.kafka", "bootstrap_servers = 'SSL://kafka:9093'", "set `security_protocol`"),
    ("providers.kafka", "bootstrap_servers = []", "is empty"),
    ("providers.kafka", "security.protocol = 'SSL'", "did you mean `security_protocol`?"),
    ("providers.kafka", "security_protocol = 'SASL_SSL'\nsasl_mechanism = 'plain'\nusername = 'a'", "no `password`"),
    ("providers.kafka", "username = 'a'", "SASL is off"),
    ("providers.kafka", "tls = {}", "not encrypted"),
    ("providers.kafka.properties", "group.instance.id = 'a'", "Siding runs the consumer group"),
    ("providers.kafka.properties", "'topic.auto.offset.reset' = 'latest'", "a silent reset"),
    ("providers.kafka.properties", "'Request.Required.Acks' = 1", "all in-sync replicas"),
    ("providers.kafka.properties", "'fetch.message.max.bytes' = 1", "`max_buffered`"),
    ("providers.kafka.properties", "linger.ms = 1\n'linger.ms' = 2", "is set twice"),
    ("providers.kafka", "schema_registry.url = 'localhost:8081'", "must start with http://"),
    ("providers.kafka", "schema_registry.url = 'http://a:b@c'", "the login belongs in"),
    ("providers.kafka", "schema_registry = { url = 'http://a', username = 'b' }", "only one of"),
    ("queues.orders", "format = 'avro'", "needs a schema registry"),
    ("queues.orders", "avro.subject = 'a'", "for format = \"avro\" only"),
    ("queues.orders", "format = 'arvo'\navro.subject = 'a'", "`avro`"),
    ("providers.second", "bootstrap_servers = 'a:1'", "name one of kafka, second"),
    ("queues", "topic = 'a'", "put it under a line [queues.NAME]"),
    ("queues.'a b'", "topic = 't'\nmode = 'continuous'\nendpoint = 'erp'", "is not a valid name"),
    ("queues.Orders", "topic = 't'\nmode = 'continuous'\nendpoint = 'erp'", "only in letter case"),
    ("queues.b", "topic = 't'\nmode = 'continuous'\nendpoint = 'erp'\ngroup_id = 'siding.orders'", "shares its"),
    ("queues.orders", "topic = 'a b'", "a Kafka topic is"),
    ("queues.orders", "endpoint = 'epr'", "did you mean `erp`?"),
    ("queues.orders", "endpoint = 'psdi.iface.jms.QueueToDestManagerProcessor'", "a route for each system"),
    ("queues.orders", "'Maximum Try Count' = 2", "did you mean `max_try_count`?"),
    ("queues.orders", "mode = 'sequential'\nconcurrency = 4", "for continuous queues only"),
    ("queues.orders", "concurrency = 0", "from 1 to 10000"),
    ("queues.orders", "concurrency = 1.5", "a whole number"),
    ("queues.orders", "max_try_count = -1", "from 0 to"),
    ("queues.orders", "retry_backoff = []", "is empty"),
    ("queues.orders", "schedule = '0 0 31 4 *'", "never fires"),
    ("queues.orders", "start = 2030-01-31T08:00:00", "with its offset"),
    ("queues.orders", "start = '1969-12-31T23:59:59.999Z'", "since 1970"),
    ("queues.orders.instances.01", "", "is not a partition"),
    ("queues.orders.instances.1", "concurrency = 2", "the keys here are active, keep_runs, max_run, schedule"),
    ("endpoints.erp", "url = 'localhost:9000'", "must start with http://"),
    ("endpoints.erp", "url = 'http://a{{ key }}/'", "must not choose its host"),
    ("endpoints.erp", "url = 'http://a/{{ kee }}'", "kee"),
    ("endpoints.erp", "headers.Host = '{{ key }}'", "must not choose the host"),
    ("endpoints.erp", "auth = { type = 'bearer', token = 'Bearer a' }", "give only the token"),
    ("endpoints.erp", "auth = { type = 'bearer', token = 'a' }\nheaders.Authorization = 'b'", "clashes with `auth`"),
    ("endpoints.erp", "signing_secret = 'whsec_c2hvcnQ='", "24 to 64 bytes"),
    ("endpoints.erp", "proxy = 'a:3128'", "must start with http://"),
    ("endpoints.m", "type = 'maximo'\nurl = 'http://a'\nusername = 'u'", "needs one way to log in"),
    ("endpoints.m", "type = 'maximo'\nurl = 'http://a'\napi_key = 'k'\nbatch = {}", "needs an `object_structure`"),
    ("endpoints.s", "type = 'sql'\nurl = 'sqlite://a'\nstatement = 'SELECT $2'\nparameters = ['key']", "uses $2"),
    ("endpoints.s", "type = 'sql'\nurl = 'sqlite://a'\nstatement = 'SELECT 1; SELECT 2'", "write one statement"),
    ("endpoints.s", "type = 'sql'\nurl = 'sqlite://a'\nstatement = 'SELECT 1'\nmarker_table = 'a b'", "55 letters"),
    ("endpoints.f", "type = 'file'\ndirectory = 'a'\nname = 'b/{{ id }}'", "is not a plain file name"),
    ("endpoints.f", "type = 'file'\ndirectory = 'a'\nname = 'b.xml'", "the same for every message"),
    ("endpoints.k", "type = 'kafka'\ntopic = 'a'\nbatch = {}", "http, maximo and sql end points only"),
    ("endpoints.s", "type = 'sql'\nurl = 'oracle://a/b'\nstatement = 'SELECT 1'", "SQL Server are not supported"),
    ("endpoints.s", "type = 'sql'\nurl = 'mysql://a'\nstatement = 'SELECT 1'", "name the database"),
    ("endpoints.s", "type = 'sql'\nurl = 'sqlite://a'", "has no `statement`"),
    (
        "endpoints.s",
        "type = 'sql'\nurl = 'sqlite://a'\nstatements = [{ statement = 'SELECT $1', parameters = ['item'] }]",
        "`item` is not known",
    ),
    ("endpoints.f", "type = 'file'\ndirectory = 'a'\nfile_format = 'maximo-flat'", "has no `columns`"),
    ("endpoints.f", "type = 'file'\ndirectory = 'a'\nseparator = ';'", "is for flat files"),
    ("endpoints.erp", "tls = {}", "not encrypted"),
    ("endpoints.erp", "timeout = '0s'", "from 1ms to 1h"),
    ("endpoints.erp", "rate_limit = '0/s'", "from 1/d"),
    ("endpoints.erp", "delivered_on = [409]\nfailed_on = [409]", "has 409, and so does `delivered_on`"),
    ("endpoints.erp", "headers = { 'a b' = '' }", "a header's name is"),
    ("endpoints.erp", "headers = { a = \"1\\r\\nb: 2\" }", "must be one line"),
    ("endpoints.erp", "headers = { a = 'é' }", "one line of ASCII"),
    ("endpoints.erp", "headers = { Idempotency-Key = '1' }", "Siding sets this header"),
    ("endpoints.erp", "headers = { a = '1', A = '2' }", "is set twice"),
    ("endpoints.erp", "url = 'http://a:b@c'\nheaders.authorization = 'x'", "clashes with the user"),
    ("endpoints.erp", "forward_headers = ['siding-try']", "Siding sets this header"),
    ("endpoints.erp", "forward_headers = ['a']\nheaders.A = '1'", "sets this header too"),
    ("auth", "", "has no token"),
    ("auth.tokens", "a = { token = ' ', role = 'viewer' }", "is empty"),
    ("auth.tokens", "a = { token = 'a b', role = 'viewer' }", "cannot be sent in a header"),
    (
        "auth.tokens",
        "a = { token = 't', role = 'viewer' }\nb = { token = 't', role = 'sender' }",
        "also the token of `a`",
    ),
    ("auth.tokens", "a = { token = 't', role = 'viewer', queues = ['cqin'] }", "names none of the queues"),
    ("auth.tokens", "a = { token = 't', role = 'viewer', queues = [] }", "is empty"),
];

#[test]
fn one_mistake_gives_one_error_that_names_its_cause() {
    let folder = Folder::new();
    for (table, line, expected) in MISTAKES {
        let errors = folder.errors(&format!("[{table}]\n{line}"));
        assert!(errors.contains(expected) && errors.ends_with("has 1 error."), "{line}\n{errors}");
    }
}

#[test]
fn a_source_that_would_lose_or_misread_rows_is_refused() {
    let folder = Folder::new();
    let files = |keys: &str| format!("type = 'directory'\ndirectory = 'a'\n{keys}");
    let table = |query: &str, done: &str, keys: &str| {
        format!(
            "type = 'sql'\nurl = 'sqlite://a'\nquery = '{query}'\ndone_statement = '{done}'\nparameters = ['id']\n{keys}"
        )
    };
    for (keys, expected) in [
        (files("split = { xml = '//A/@b' }"), "ends at an attribute"),
        (files("split = {}"), "needs a path"),
        (files("group_by = 'a'"), "with a `file_format`"),
        (files("file_format = 'csv'\nlines = true"), "beside `file_format`"),
        (files("file_format = 'csv'\nseparator = ';;'"), "one punctuation mark"),
        (files("file_format = 'csv'\nencoding = 'ANSI'"), "such as UTF-8 or windows-1252"),
        (files("file_format = 'csv'\ngroup_by = 'a'\nrows.b = ['A']"), "names the column A twice"),
        (table("SELECT * FROM a WHERE id > $1", "SELECT $1", ""), "a late commit would be missed"),
        (table("DELETE FROM a RETURNING *", "SELECT $1", ""), "is not a query"),
        (table("SELECT * FROM a LIMIT 5", "SELECT $1", "group_by = 'id'"), "could cut a group in two"),
        (table("SELECT * FROM a", "DELETE FROM a", ""), "rows that have not been sent"),
        (table("SELECT * FROM a", "SELECT $2", ""), "uses $2"),
    ] {
        let errors = folder.errors(&format!("[sources.in]\nqueue = 'orders'\n{keys}"));
        assert!(errors.contains(expected) && errors.ends_with("has 1 error."), "{keys}\n{errors}");
    }
}

#[test]
fn a_key_cannot_send_escapes_to_the_terminal() {
    let errors = Folder::new().errors("\"\\u001b[2J\" = 1\n[queues.\"\\u009b2J\"]\n[auth.tokens.a]\nqueues = ['x']");
    assert!(!errors.contains(|c: char| c.is_control() && c != '\n'), "{errors:?}");
}

#[test]
fn a_flood_of_mistakes_is_cut_short() {
    let errors = Folder::new().errors(&(0..500).map(|n| format!("key{n} = 1\n")).collect::<String>());
    assert_eq!(errors.matches("error: ").count(), 100);
    assert!(errors.ends_with("500 errors; these are the first 100."));
}

#[test]
fn a_damaged_file_loads_or_is_told_why_and_never_panics() {
    const PIECES: &[&str] =
        &["\"", "'", "\"\"\"", "\n", "[", "]", "{", "}", "=", ".", ",", "#", "é", "日", "\\", "${", "\t", "-1"];
    let folder = Folder::new();
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..2000 {
        let (table, line, _) = random.choice(MISTAKES).unwrap();
        let mut text = format!("[{table}]\n{line}\n{SMALLEST}");
        for _ in 0..random.usize(1..4) {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + random.usize(..3));
            text.replace_range(start..end, random.choice(PIECES).unwrap());
        }
        if let Err(problems) = folder.load(&[folder.write("queues.toml", &text)]) {
            assert!(problems.to_string().contains("= help: "), "{text}");
        }
    }
}
