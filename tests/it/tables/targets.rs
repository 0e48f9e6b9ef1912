//! Tables out, and MariaDB as a target.

use serde_json::json;

use super::use_recipe;
use crate::support::*;

fn published(number: usize, quantities: &[i32]) -> Record {
    let line = |(quantity, line): (&i32, u8)| {
        format!("<POLINE><POLINENUM>{line}</POLINENUM><ORDERQTY>{quantity}</ORDERQTY></POLINE>")
    };
    let lines = String::from_iter(quantities.iter().zip(1..).map(line));
    let xml = format!(
        r#"<PublishMXPO xmlns="http://www.ibm.com/maximo" transLanguage="EN" messageID="{number}"><MXPOSet>
           <PO action="Add"><PONUM>PO'{number}</PONUM>{lines}</PO></MXPOSet></PublishMXPO>"#
    );
    Record::keyed(number.to_string(), xml).header("system", "SAP").header("interface", "MXPOInterface")
}

on_each_database!(a_header_its_lines_and_the_queue_row_are_written_together_and_once);

fn a_header_its_lines_and_the_queue_row_are_written_together_and_once(kind: &str) {
    let scenario = Scenario::new();
    let database = OtherDatabase::new(&scenario, kind);
    use_recipe(&scenario, "[endpoints.mxout]", &database);
    // With no keys, so that only the marker can prevent a repeat.
    database.run(
        "CREATE TABLE po_iface (transid bigint, ponum varchar(9));
         CREATE TABLE poline_iface (transid bigint, transseq int, polinenum int, orderqty int CHECK (orderqty > 0));
         CREATE TABLE mxout_inter_trans (transid bigint, extsysname varchar(9), ifacename varchar(20), action varchar(9),
             translanguage varchar(4))",
    );
    let settings = "mode = 'continuous'\nendpoint = 'mxout'\nmax_try_count = 1\ncheckpoint_interval = '10m'";
    let queue = scenario.queue("out", 1, settings);
    let orders = |numbers: std::ops::Range<usize>| numbers.map(|number| published(number, &[5, 6, 7][..number % 4]));
    queue.topic.produce(None, orders(0..20));
    let siding = scenario.start();
    eventually("the first twenty", || database.count("mxout_inter_trans") == 20);
    siding.kill();
    queue.topic.produce(None, [published(99, &[1, 0])].into_iter().chain(orders(20..40)));
    scenario.configure("endpoints.mxout.batch = {}\nqueues.out.checkpoint_interval = '100ms'");
    siding.start();
    assert!(text(&siding.await_parked("status=hold", 1)[0]["error"]).contains("orderqty"));
    siding.await_no_lag("out");

    assert_eq!(["po_iface", "poline_iface", "mxout_inter_trans"].map(|table| database.count(table)), [40, 60, 40]);
    let row = "SELECT concat(ponum, ' ', extsysname, ' ', ifacename, ' ', action, ' ', translanguage, ' ', transseq, ' ', orderqty)
               FROM po_iface JOIN poline_iface USING (transid) JOIN mxout_inter_trans USING (transid)
               WHERE transid = 2 ORDER BY polinenum";
    assert_eq!(database.run(row), ["PO'2 SAP MXPOInterface Add EN 1 5", "PO'2 SAP MXPOInterface Add EN 2 6"]);
}

#[test]
fn an_item_that_lacks_a_value_holds_its_message_and_says_which() {
    let scenario = Scenario::new();
    let database = OtherDatabase::new(&scenario, "sqlite");
    database.run("CREATE TABLE line (id, cost)");
    scenario.configure(&format!(
        "[endpoints.db]\ntype = 'sql'\nurl = '{}'\nparameters = ['key']\ntombstone_statement = 'DELETE FROM line WHERE id = $1'
         [[endpoints.db.statements]]\nstatement = 'DELETE FROM line WHERE id = $1'
         [[endpoints.db.statements]]\nstatement = 'INSERT INTO line VALUES ($1, $2)'
         for_each = 'json.lines'\nparameters = ['key', 'item.cost']",
        database.url
    ));
    let order = |key: &str, lines: serde_json::Value| Record::keyed(key, json!({"lines": lines}).to_string());
    let records = [
        order("a", json!([{"cost": 1}])),
        order("a", json!([{"cost": 2.5}, {"cost": 3}])),
        order("b", json!([{"cost": 4}])),
        Record { value: None, ..Record::keyed("b", "") },
        order("c", json!([{"cost": 5}, {}])),
        order("d", json!("text")),
    ];
    scenario.queue("orders", 1, "mode = 'continuous'\nendpoint = 'db'").topic.produce(None, records);
    let siding = scenario.start();
    let errors = column(&siding.await_parked("status=hold", 2), "error");
    assert!(text(&errors[0]).contains("statement 2: for item 2, the parameter $2 has no value"), "{errors:?}");
    assert!(text(&errors[1]).contains("`json.lines` is not a list"), "{errors:?}");
    siding.await_no_lag("orders");
    assert_eq!(database.run("SELECT concat(id, cost) FROM line ORDER BY cost"), ["a2.5", "a3"]);
}

#[test]
fn mariadb_gets_each_value_unchanged_or_holds_its_message_and_a_missing_table_costs_no_try() {
    let scenario = Scenario::new();
    let database = OtherDatabase::new(&scenario, "mariadb");
    scenario.configure(&format!(
        "[endpoints.db]\ntype = 'sql'\nurl = '{}'\nkeep_markers = '1s'\nparameters = ['key', 'json.cost', 'json.note']
         statement = 'INSERT INTO t VALUES ($1, $2, $3) ON DUPLICATE KEY UPDATE note = $3, cost = $2'",
        database.url
    ));
    let row = |key: &str, cost: &str, note: &str| Record::keyed(key, format!(r#"{{"cost": {cost}, "note": {note}}}"#));
    let queue = scenario.queue("orders", 1, "mode = 'continuous'\nendpoint = 'db'\nmax_try_count = 1");
    let rows = [
        row("a", "1", "null"),
        row("a", "12345678901234567890.12", r#""\\'); -- ?😀""#),
        row("b", "1", r#""longer than twelve""#),
        row("c", r#""many""#, "null"),
    ];
    queue.topic.produce(None, rows);
    let siding = scenario.start();
    siding.await_api("/endpoints", |page| page.to_string().contains("t' doesn't exist"));
    database.run("CREATE TABLE t (id varchar(9) PRIMARY KEY, cost decimal(22, 2), note varchar(12))");
    let errors = column(&siding.await_parked("status=hold", 2), "error");
    assert!(text(&errors[0]).contains("too long") && text(&errors[1]).contains("Incorrect decimal"), "{errors:?}");
    siding.await_no_lag("orders");
    assert_eq!(database.run("SELECT concat(id, cost, note) FROM t"), ["a12345678901234567890.12\\'); -- ?😀"]);

    database.run("UPDATE siding_applied SET applied_at = applied_at - 100 * right(id, 1) - 100");
    eventually("the older marker is pruned", || {
        queue.topic.produce(None, [row("d", "1", "null")]);
        database.count("siding_applied WHERE applied_at < UNIX_TIMESTAMP() - 150") == 0
    });
}
