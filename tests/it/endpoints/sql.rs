//! The `sql` end point, on PostgreSQL and SQLite.

use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, SqliteConnection, sqlite::SqliteConnectOptions};

use super::{await_down, held_errors, queue_to, tombstone};
use crate::support::*;

/// The database behind the end point `db`.
pub struct Db {
    pub url: String,
    postgres: Option<Database>,
}

impl Db {
    pub fn postgres(scenario: &Scenario) -> Self {
        let database = scenario.services.database();
        Self { url: database.url.clone(), postgres: Some(database) }.behind(scenario)
    }

    pub fn sqlite(scenario: &Scenario) -> Self {
        Self { url: format!("sqlite://{}", scenario.file("target.db", "")), postgres: None }.behind(scenario)
    }

    fn behind(self, scenario: &Scenario) -> Self {
        scenario.configure(&format!("endpoints.db = {{ type = 'sql', url = '{}' }}", self.url));
        self
    }

    /// Gives the first column of each row, which must be text.
    #[track_caller]
    pub fn run(&self, script: &str) -> Vec<String> {
        let script = sqlx::raw_sql(AssertSqlSafe(script));
        let rows: sqlx::Result<Vec<String>> = block_on(async {
            if self.postgres.is_some() {
                let mut link = PgConnection::connect(&self.url).await?;
                return script.fetch_all(&mut link).await?.iter().map(|row| row.try_get(0)).collect();
            }
            let mut link =
                SqliteConnection::connect_with(&self.url.parse::<SqliteConnectOptions>()?.busy_timeout(PATIENCE))
                    .await?;
            script.fetch_all(&mut link).await?.iter().map(|row| row.try_get(0)).collect()
        });
        rows.unwrap()
    }

    /// `rows` is what follows FROM.
    pub fn count(&self, rows: &str) -> usize {
        self.run(&format!("SELECT CAST(count(*) AS text) FROM {rows}"))[0].parse().unwrap()
    }

    /// Waits for at least `count`, for as long as the number keeps rising.
    #[track_caller]
    pub fn await_count(&self, rows: &str, count: usize) {
        let mut seen = 0;
        while seen < count {
            let more = || Some(self.count(rows)).filter(|now| *now > seen).ok_or_else(|| format!("there are {seen}"));
            seen = within(PATIENCE, &format!("{count} rows in {rows}"), more);
        }
    }
}

/// A table that would take a repeat, so that only the marker can prevent one.
pub const LOG: &str = "CREATE TABLE log (lane text, n integer CHECK (n >= 0))";
pub const APPEND: &str =
    "endpoints.db = { statement = 'INSERT INTO log (lane, n) VALUES ($1, $2)', parameters = ['key', 'json.n'] }";

fn survives_crashes(open: fn(&Scenario) -> Db, total: usize, batch: &str) {
    let scenario = Scenario::new();
    let db = open(&scenario);
    db.run(LOG);
    scenario.configure(APPEND);
    scenario.configure(batch);
    // Rare checkpoints leave a crash many applied messages to repeat.
    let settings = "mode = 'continuous'\nendpoint = 'db'\nconcurrency = 4\ncheckpoint_interval = '1s'";
    scenario.queue("orders", 2, settings).topic.produce(None, numbered(total, 500));
    let siding = scenario.start();
    for quarter in 1..=3 {
        db.await_count("log", total * quarter / 4);
        siding.kill();
        siding.start();
    }
    db.await_count("(SELECT DISTINCT n FROM log) AS numbers", total);
    siding.await_api("/queues/orders", |queue| queue["lag"] == 0);
    assert_eq!((db.count("log"), siding.list("/parked", "").len()), (total, 0));
}

#[test]
fn under_kill_9_postgres_holds_each_of_100_000_messages_exactly_once() {
    survives_crashes(Db::postgres, 100_000, "endpoints.db.batch.max_messages = 200");
}

#[test]
fn under_kill_9_postgres_holds_each_single_message_exactly_once() {
    survives_crashes(Db::postgres, 3000, "");
}

#[test]
fn under_kill_9_sqlite_holds_each_message_exactly_once() {
    survives_crashes(Db::sqlite, 6000, "endpoints.db.batch.max_messages = 50");
}

#[test]
fn a_batch_of_repeats_and_new_messages_applies_only_the_new() {
    for open in [Db::postgres, Db::sqlite] {
        let scenario = Scenario::new();
        let db = open(&scenario);
        db.run(LOG);
        scenario.configure(APPEND);
        scenario.configure("endpoints.db.batch.linger = '200ms'");
        let orders = scenario.queue("orders", 1, "mode = 'continuous'\nendpoint = 'db'\ncheckpoint_interval = '10m'");
        orders.topic.produce(None, numbered(10, 3));
        let siding = scenario.start();
        db.await_count("log", 10);
        siding.kill();
        orders.topic.produce(None, numbered(10, 3));
        siding.start();
        let delivered = r#"siding_tries_total{queue="orders",endpoint="db",outcome="delivered"}"#;
        eventually("the ten to be sent again with the new ten", || siding.metric(delivered) == Some(20.0));
        assert_eq!(db.count("log"), 20);
    }
}

#[test]
fn values_reach_typed_columns_unrounded_and_text_stays_text() {
    let scenario = Scenario::new();
    let db = Db::postgres(&scenario);
    db.run(
        "CREATE TABLE t (k text PRIMARY KEY, id bigint, cost numeric, qty int, at timestamptz, ref uuid, ok boolean, \
         doc jsonb, note varchar(40), bin bytea);
         CREATE PROCEDURE forget(name text) LANGUAGE sql AS 'DELETE FROM t WHERE k = name'",
    );
    scenario.configure(
        r#"[endpoints.db]
           statement = "INSERT INTO t VALUES ($2, $1, $3, $4, $5, $6, $7, $8, $9, $10); -- one statement"
           tombstone_statement = "CALL forget($2)"
           parameters = ["json.id", "key", "raw('$.cost')", "json.qty", "json.at", "json.ref", "json.ok", "json.doc",
                         "json.note | default(none)", "headers.bin"]"#,
    );
    let row = |key: &str, qty: &str, note: &str| {
        let body = format!(
            r#"{{"id": 9007199254740993123, "cost": 0.12345678901234567890123, "qty": {qty}, "at": "2030-01-31T09:00:00+01:00",
                "ref": "7f3e2a10-aaaa-4bbb-8ccc-0123456789ab", "ok": true, "doc": {{"a": [1.00000000000000000001]}}, "note": {note}}}"#
        );
        Record::keyed(key, body).header("bin", b"\xff'")
    };
    let note = r"it's \' $1); -- é";
    let records = [row("gone", "1", "null"), tombstone("gone"), row("kept", "10.0", &json!(note).to_string())];
    let bad = [
        row("half", "1.5", "null"),
        row("long", "1", &json!("n".repeat(41)).to_string()),
        row("nul", "1", r#""\u0000""#),
    ];
    queue_to(&scenario, "db", 1).topic.produce(None, records.into_iter().chain(bad));
    let errors = held_errors(&scenario.start(), 3);
    assert!(errors[0].contains("22P02") && errors[1].contains("22001") && errors[2].contains("NUL"), "{errors:?}");
    db.await_count("siding_applied", 3);
    assert_eq!(
        db.run("SELECT concat_ws('|', k, id, cost, qty, at AT TIME ZONE 'UTC', ref, ok, doc, note, bin) FROM t"),
        [format!(
            "kept|9007199254740993123|0.12345678901234567890123|10|2030-01-31 08:00:00|7f3e2a10-aaaa-4bbb-8ccc-0123456789ab|t|\
             {{\"a\": [1.00000000000000000001]}}|{note}|\\xff27"
        )]
    );
}

#[test]
fn on_sqlite_a_missing_table_is_an_outage_and_bad_data_fails() {
    let scenario = Scenario::new();
    let db = Db::sqlite(&scenario);
    scenario.configure(
        r#"[endpoints.db]
           statement = "INSERT INTO t VALUES ($3, $1, json($2))"
           tombstone_statement = "DELETE FROM t WHERE k = $3"
           parameters = ["json.v", "json.doc", "key"]"#,
    );
    let row = |key: &str, v: &str, doc: &str| Record::keyed(key, format!(r#"{{"v": {v}, "doc": "{doc}"}}"#));
    let good = [
        row("a", "9007199254740993", "1"),
        row("b", "10.5", "1"),
        row("c", "true", "1"),
        row("d", "0", "1"),
        tombstone("d"),
    ];
    queue_to(&scenario, "db", 1)
        .topic
        .produce(None, good.into_iter().chain([row("e", "null", "1"), row("f", "1", "{")]));
    let siding = scenario.start();
    await_down(&siding, "db", "no such table: t");
    db.run("CREATE TABLE t (k, v NOT NULL, doc)");
    assert_eq!(held_errors(&siding, 2), ["SQLite: NOT NULL constraint failed: t.v", "SQLite: malformed JSON"]);
    db.await_count("siding_applied", 5);
    assert_eq!(
        db.run("SELECT typeof(v) || ' ' || v FROM t ORDER BY k"),
        ["integer 9007199254740993", "real 10.5", "integer 1"]
    );
}

#[test]
fn the_documented_grants_suffice_and_a_missing_one_a_cut_line_or_a_deadlock_uses_no_try() {
    let (scenario, role) = (Scenario::new(), unique("writer"));
    let db = Db::postgres(&scenario);
    let mut url: url::Url = db.url.parse().unwrap();
    let proxy = Proxy::to(url.socket_addrs(|| None).unwrap()[0]);
    url.set_username(&role).and(url.set_port(Some(proxy.address().port()))).unwrap();
    let password = url.password().unwrap();
    db.run(&format!(
        "{LOG}; REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE ROLE {role} LOGIN PASSWORD '{password}'"
    ));
    scenario.configure(APPEND);
    scenario.configure(&format!("endpoints.db.url = '{url}'"));
    let orders = queue_to(&scenario, "db", 1);
    orders.topic.produce(None, numbered(5, 5));
    let siding = scenario.start();
    await_down(&siding, "db", "cannot create the marker table siding_applied: permission denied");
    let manual = std::fs::read_to_string(repository("docs/endpoints.md")).unwrap();
    db.run(
        &manual
            .split("```sql\n")
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap()
            .replace("TO siding;", &format!("TO {role};")),
    );
    await_down(&siding, "db", "permission denied for table log");
    db.run(&format!("GRANT INSERT ON log TO {role}"));
    db.await_count("log", 5);

    proxy.cut();
    orders.topic.produce(None, numbered(5, 5));
    await_down(&siding, "db", "cannot connect to PostgreSQL");
    proxy.mend();
    db.await_count("log", 10);

    db.run(
        "CREATE SEQUENCE calls;
         CREATE FUNCTION contend() RETURNS trigger SECURITY DEFINER LANGUAGE plpgsql AS
         'BEGIN IF nextval(''calls'') < 7 THEN RAISE deadlock_detected; END IF; RETURN NEW; END';
         CREATE TRIGGER contend BEFORE INSERT ON log FOR EACH ROW EXECUTE FUNCTION contend()",
    );
    orders.topic.produce(None, numbered(1, 1));
    db.await_count("log", 11);
    assert_eq!(siding.list("/parked", "status=hold").len(), 0);
    siding.stop();
    assert!(!siding.log().contains("cannot prune") && !siding.log().contains(password), "{}", siding.log());
    db.run(&format!("DROP OWNED BY {role}; DROP ROLE {role}"));
}

#[test]
fn expired_markers_are_pruned_except_those_just_before_a_long_stop() {
    for (open, ago) in
        [Db::postgres, Db::sqlite].into_iter().zip(["now() - interval '1 minute' *", "unixepoch() - 60 *"])
    {
        let scenario = Scenario::new();
        let db = open(&scenario);
        db.run(LOG);
        scenario.configure(APPEND);
        let orders = queue_to(&scenario, "db", 1);
        orders.topic.produce(None, numbered(1, 1));
        let siding = scenario.start();
        db.await_count("log", 1);
        siding.stop();
        db.run(&format!(
            "INSERT INTO siding_applied VALUES ('old-young', 'db-0', {ago} 9000), ('old-last', 'db-0', {ago} 50000),
             ('old-near', 'db-0', {ago} 50030), ('old-past', 'db-0', {ago} 50090), ('old-idle', 'db-1', {ago} 90000)"
        ));
        siding.start();
        orders.topic.produce(None, numbered(1, 1));
        eventually("a marker to be pruned", || db.count("siding_applied WHERE id = 'old-past'") == 0);
        assert_eq!(db.count("siding_applied WHERE id LIKE 'old-%'"), 4);
    }
}
