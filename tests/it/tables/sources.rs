//! Tables in.

use serde_json::{Value, json};
use sqlx::{Connection as _, PgConnection};

use super::use_recipe;
use crate::support::*;

const OUTBOX: &str = "CREATE TABLE outbox (id bigint PRIMARY KEY, aggregate varchar(20), event varchar(20), body text)";

/// With an inactive queue of that name, and a reader of its topic.
fn scenario(kind: &str, queue: &str) -> (Scenario, OtherDatabase, Tail) {
    let scenario = Scenario::new();
    let queue = scenario.queue(queue, 1, "mode = 'sequential'\nactive = false");
    let (database, tail) = (OtherDatabase::new(&scenario, kind), Tail::of(&scenario.services, &queue.topic.name));
    (scenario, database, tail)
}

fn await_reason(siding: &Siding, part: &str) {
    siding.await_api("/sources", |page| text(&page["items"][0]["reason"]).contains(part));
}

on_each_database!(
    an_outbox_is_sent_in_order_and_emptied,
    maximos_interface_tables_give_a_message_for_each_transaction,
    check_finds_a_misspelt_column_while_the_table_is_empty
);

fn check_finds_a_misspelt_column_while_the_table_is_empty(kind: &str) {
    let (scenario, database, _) = scenario(kind, "orders");
    use_recipe(&scenario, "[sources.outbox]", &database);
    database.run(OUTBOX);
    run(&mut scenario.command(&["check", "--connect"]), b"").succeeds();
    scenario.configure("sources.outbox.key = 'aggregat'");
    let checked = run(&mut scenario.command(&["check", "--connect"]), b"").exits(1).stdout;
    assert!(checked.contains("no column aggregat; the columns are id, aggregate"), "{checked}");
}

fn an_outbox_is_sent_in_order_and_emptied(kind: &str) {
    // Beyond what a float holds, so that a rounded id would delete a row that was not sent.
    const FIRST: i64 = 9_007_199_254_740_993;
    let (scenario, database, tail) = scenario(kind, "orders");
    use_recipe(&scenario, "[sources.outbox]", &database);
    let rows =
        Vec::from_iter((0..1500).rev().map(|n| format!("({}, 'order-{n}', 'created', 'it''s {n} €')", FIRST + n)));
    database.run(&format!("{OUTBOX}; INSERT INTO outbox VALUES (1, NULL, NULL, NULL), {}", rows.join(",")));
    assert!(run(&mut scenario.command(&["check", "--connect"]), b"").succeeds().stdout.contains("ok       outbox"));
    let siding = scenario.start();
    let tombstone = tail.next();
    assert_eq!((tombstone.header_text("event"), &tombstone.key, &tombstone.value), (None, &None, &None));
    for n in 0..1500 {
        let record = tail.next();
        assert_eq!(record.header_text("event"), Some("created"));
        assert_eq!(
            [record.key.unwrap(), record.value.unwrap()],
            [format!("order-{n}"), format!("it's {n} €")].map(Vec::from)
        );
    }
    eventually("the table is empty", || database.count("outbox") == 0);
    let source = siding.await_api("/sources", |page| page["items"][0]["taken"] == 1501)["items"][0].to_string();
    assert!(!source.contains(scenario.services.variable("PASSWORD")), "{source}");
}

fn maximos_interface_tables_give_a_message_for_each_transaction(kind: &str) {
    let (scenario, database, tail) = scenario(kind, "sqin");
    use_recipe(&scenario, "[sources.mxin]", &database);
    // The first has more rows than the first query asks for, and the third two sites.
    let lines = Vec::from_iter((1..=150).map(|n| format!("(7, {n}, 'PO1', 'BEDFORD', {n}, 'PUMP', 2.5)"))).join(",");
    database.run(&format!(
        "CREATE TABLE mxin_inter_trans (transid bigint PRIMARY KEY, ifacename varchar(30), extsysname varchar(30),
             action varchar(10), translanguage varchar(4));
         CREATE TABLE mxpo_iface (transid bigint, transseq bigint, ponum varchar(8), siteid varchar(8), polinenum int,
             itemnum varchar(8), orderqty decimal(5, 1));
         INSERT INTO mxpo_iface VALUES (10, 1, 'PO4', 'A', 1, 'NUT', 0.5), (9, 1, 'PO3', 'A', 1, 'X', 1), (9, 2, 'PO3', 'B', 2, 'X', 1),
             (8, 1, 'PO2', 'NASHUA', NULL, NULL, NULL), {lines};
         INSERT INTO mxin_inter_trans VALUES (10, 'MXPOInterface', 'GIS', 'Add', 'EN'), (9, 'MXPOInterface', 'SAP', 'Add', 'EN'),
             (8, 'MXPOInterface', 'SAP', 'Delete', 'EN'), (7, 'MXPOInterface', 'SAP', 'AddChange', 'EN'), (6, 'Other', 'SAP', '', 'EN')"
    ));
    let siding = scenario.start();
    let lines = Vec::from_iter((1..=150).map(|n| json!({"polinenum": n, "itemnum": "PUMP", "orderqty": 2.5})));
    let nut = [json!({"polinenum": 1, "itemnum": "NUT", "orderqty": 0.5})];
    for (system, id, wanted) in [
        ("SAP", "7", json!({"_action": "AddChange", "ponum": "PO1", "siteid": "BEDFORD", "poline": lines})),
        ("SAP", "8", json!({"_action": "Delete", "ponum": "PO2", "siteid": "NASHUA", "poline": []})),
        ("GIS", "10", json!({"_action": "Add", "ponum": "PO4", "siteid": "A", "poline": nut})),
    ] {
        let record = tail.next();
        let headers = ["system", "interface", "transid"].map(|name| record.header_text(name).unwrap());
        assert_eq!(headers, [system, "MXPOInterface", id]);
        assert_eq!(serde_json::from_slice::<Value>(&record.value.unwrap()).unwrap(), wanted);
    }
    let held = siding.await_parked("queue=mxin&status=hold", 1).remove(0);
    assert!(text(&held["error"]).contains("row 2 of its group: its \"siteid\""), "{held}");
    eventually("only the other interface's row is left", || database.count("mxin_inter_trans") == 1);
    let path = format!("/parked/{}", id(&held));
    siding.post(&format!("{path}/retry"), json!({})).is(200);
    siding.await_api(&path, |row| text(&row["error"]).contains("edit it into one"));
}

#[test]
fn a_row_that_commits_late_with_a_lower_id_is_sent_and_one_node_reads_at_a_time() {
    let (scenario, database, tail) = scenario("postgres", "orders");
    scenario.use_postgres();
    use_recipe(&scenario, "[sources.outbox]", &database);
    database.run(OUTBOX);
    let mut slow = block_on(PgConnection::connect(&database.url)).unwrap();
    block_on(sqlx::raw_sql("BEGIN; INSERT INTO outbox (id, body) VALUES (1, 'late')").execute(&mut slow)).unwrap();
    let first = scenario.start();
    first.await_api("/sources", |page| page["items"][0]["state"] == "idle");
    let second = scenario.start();
    database.run("INSERT INTO outbox (id, body) SELECT n, n FROM generate_series(2, 500) n");
    assert!(tail.texts(499).into_iter().eq((2..=500).map(|n| n.to_string())));
    first.stop();
    block_on(sqlx::raw_sql("COMMIT").execute(&mut slow)).unwrap();
    assert_eq!(tail.texts(1), ["late"]);
    assert_eq!(second.get("/sources")["items"][0]["node"], "node-2");
}

#[test]
fn values_keep_their_digits_and_their_types() {
    for (kind, columns, values, wanted) in [
        (
            "postgres",
            "at timestamptz, cost numeric, odd float8, ok boolean, doc jsonb, bin bytea, ref uuid, gone text",
            r#"'2030-01-02 03:04:05.5Z', 12345678901234567890.10, 'NaN', true, '{"a": 1.50}', '\x00ff', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', NULL"#,
            r#"{"at":"2030-01-02T04:04:05.5+01:00","cost":12345678901234567890.10,"odd":"NaN","ok":true,"doc":{"a": 1.50},"bin":"AP8=","ref":"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11","gone":null}"#,
        ),
        (
            "mariadb",
            "at datetime(1), cost decimal(22, 2), big bigint unsigned, day date, code varchar(9) COLLATE utf8mb4_bin, bin blob",
            "'2030-01-02 03:04:05.5', 12345678901234567890.10, 18446744073709551615, '2030-01-02', '007😀', 'ab'",
            r#"{"at":"2030-01-02T03:04:05.5","cost":12345678901234567890.10,"big":18446744073709551615,"day":"2030-01-02","code":"007😀","bin":"YWI="}"#,
        ),
        (
            "sqlite",
            "at text, cost real, whole, bin blob",
            "'007', 0.1, 5, x'00ff'",
            r#"{"at":"007","cost":0.1,"whole":5,"bin":"AP8="}"#,
        ),
    ] {
        let (scenario, database, tail) = scenario(kind, "orders");
        database.run(&format!("CREATE TABLE t ({columns}); INSERT INTO t VALUES ({values})"));
        let options =
            if kind == "postgres" { "?options=-ctimezone%3DEurope/Berlin%20-cdatestyle%3DGerman" } else { "" };
        scenario.configure(&format!(
            "[sources.t]\ntype = 'sql'\nurl = '{}{options}'\nqueue = 'orders'\nquery = 'SELECT * FROM t'
             done_statement = 'DELETE FROM t WHERE at = $1 AND cost = $2 AND bin = $3'\nparameters = ['at', 'cost', 'bin']",
            database.url
        ));
        run(&mut scenario.command(&["serve", "--once"]), b"").succeeds();
        assert_eq!((tail.texts(1), database.count("t")), (vec![wanted.to_owned()], 0));
    }
}

#[test]
fn a_mistake_in_the_statements_is_named_and_sends_no_row_twice() {
    let (scenario, database, tail) = scenario("postgres", "orders");
    use_recipe(&scenario, "[sources.outbox]", &database);
    let siding = scenario.start();
    await_reason(&siding, "\"outbox\" does not exist");
    database.run("CREATE TABLE outbox (id bigint PRIMARY KEY, aggregate text, event text, body text);
         CREATE TABLE pin (id bigint REFERENCES outbox); INSERT INTO outbox (id, body) VALUES (1, 'one'); INSERT INTO pin VALUES (1)");
    await_reason(&siding, "rows were sent, but their done_statement failed");
    database.run("INSERT INTO outbox (id, body) VALUES (2, 'two')");
    assert_eq!(tail.texts(2), ["one", "two"]);
    database.run(
        "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
         CREATE TRIGGER keep BEFORE DELETE ON outbox FOR EACH ROW EXECUTE FUNCTION keep()",
    );
    await_reason(&siding, "still finds a row after its done_statement");
    database
        .run("TRUNCATE pin, outbox; DROP TRIGGER keep ON outbox; INSERT INTO outbox (id, body) VALUES (3, 'three')");
    assert_eq!(tail.texts(1), ["three"]);

    scenario.configure("sources.outbox.key = 'aggregat'");
    database.run("INSERT INTO outbox (id) VALUES (4); INSERT INTO pin VALUES (4)");
    let checked = run(&mut scenario.command(&["check", "--connect"]), b"").exits(1).stdout;
    assert!(checked.contains("no column aggregat; the columns are id, aggregate"), "{checked}");
}
