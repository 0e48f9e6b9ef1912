//! Each kind of value into each kind of column, and whose fault an error is.

use std::process::Command;

use serde_json::json;

use super::{await_down, held_errors, queue_to, sql::Db};
use crate::support::*;

/// The column's type, the parameter, the JSON of `v`, and the column as text or else a part of the error.
type Case = (&'static str, &'static str, &'static str, Result<&'static str, &'static str>);

const CASES: &[Case] = &[
    ("numeric", "raw('$.v')", "null", Ok("NULL")),
    ("text", "raw('$.v')", "null", Ok("NULL")),
    ("jsonb", "json.v", "null", Ok("NULL")),
    ("text[]", "json.v", "null", Ok("NULL")),
    ("text", "json.v", r#""null""#, Ok("null")),
    ("numeric", "raw('$.v')", "10.50", Ok("10.50")),
    ("numeric", "json.v", "10.0", Ok("10.0")),
    ("numeric[]", "json.v", "[10.50, 0.12345678901234567890123]", Ok("{10.50,0.12345678901234567890123}")),
    ("integer", "json.v", "10.00", Ok("10")),
    ("integer", "json.v", "10.01", Err("22P02")),
    ("text[]", "json.v", r#"["pump","seal"]"#, Ok("{pump,seal}")),
    ("text[]", "raw('$.v')", r#"["pump", "seal"]"#, Ok("{pump,seal}")),
    (
        "text[]",
        "json.v",
        r#"["a,b", "\"\\", "NULL", null, "", " {x} "]"#,
        Ok(r#"{"a,b","\"\\","NULL",NULL,""," {x} "}"#),
    ),
    ("text[]", "json.v | map('upper')", r#"["a"]"#, Ok("{A}")),
    ("text[]", "json.v", "[]", Ok("{}")),
    ("text[]", "json.v", r#""{a,b}""#, Ok("{a,b}")),
    ("text[]", "json.v", r#""pump""#, Err("22P02")),
    ("text[]", "json.v", r#"["\u0000"]"#, Err("NUL")),
    ("tags", "json.v", r#"["a"]"#, Ok("{a}")),
    ("positive[]", "json.v", "[1.0, 2]", Ok("{1,2}")),
    ("positive[]", "json.v", "[-1]", Err("23514")),
    ("bigint[]", "json.v", "[[9007199254740993, 2], [3, null]]", Ok("{{9007199254740993,2},{3,NULL}}")),
    ("integer[]", "json.v", "[[1], [[2]]]", Err("differ in length")),
    ("integer[]", "json.v", "[[], []]", Err("are empty")),
    ("boolean[]", "json.v", "[true, false]", Ok("{t,f}")),
    ("box[]", "json.v", r#"["(1,1),(0,0)", "(2,2),(0,0)"]"#, Ok("{(1,1),(0,0);(2,2),(0,0)}")),
    ("jsonb[]", "json.v", r#"["1", 1, {"a": 1}, [2], null]"#, Ok(r#"{"\"1\"",1,"{\"a\": 1}",[2],NULL}"#)),
    ("jsonb", "json.v", r#"["pump","seal"]"#, Ok(r#"["pump", "seal"]"#)),
    ("text", "json.v", r#"["pump","seal"]"#, Ok(r#"["pump","seal"]"#)),
    ("bytea", "json.v", r#""a\\\\b\u0000""#, Ok(r"\x615c5c6200")),
    ("bytea", "json.v", r#""\\x00ff""#, Ok(r"\x00ff")),
    ("bytea", "headers.binary", "0", Ok(r"\xff27")),
    ("text", "headers.binary", "0", Err("not UTF-8")),
    ("date", "json.v", "20300115", Ok("2030-01-15")),
    ("timestamptz", "json.v", "1700001105", Err("to_timestamp")),
    ("ltree", "json.v", r#""plant.pumps""#, Ok("plant.pumps")),
    ("ltree", "json.v", r#""plant..pumps""#, Err("42601")),
    ("ltree[]", "json.v", r#"["a", "b c"]"#, Err("42601")),
    ("tsquery", "json.v", r#""a & & b""#, Err("42601")),
    ("jsonpath", "json.v", r#""$$""#, Err("42601")),
    ("regclass", "json.v", r#""nowhere""#, Err("42P01")),
    ("regclass", "json.v", r#""no.where""#, Err("3F000")),
];

/// Sends each record to the end point of its index, and gives what the table `tN` then holds, or the error.
fn outcomes(
    scenario: &Scenario,
    db: &Db,
    statements: Vec<(String, &str)>,
    records: Vec<Record>,
) -> Vec<Result<String, String>> {
    let mut routes = String::new();
    for (index, (statement, parameter)) in statements.iter().enumerate() {
        let (url, statement, parameter) = (&db.url, json!(statement), json!(parameter));
        let keys = format!("type = 'sql', url = '{url}', statement = {statement}, parameters = [{parameter}]");
        scenario.configure(&format!("endpoints.e{index} = {{ {keys} }}"));
        routes += &format!("{{ system = '{index}', endpoint = 'e{index}' }},");
    }
    scenario.unset("endpoints.db");
    scenario.configure(&format!("processors.p.routes = [{routes}]"));
    let queue = scenario.queue("values", 1, "mode = 'continuous'\nmax_try_count = 1\nprocessor = 'p'");
    queue
        .topic
        .produce(None, records.into_iter().enumerate().map(|(index, it)| it.header("system", index.to_string())));
    let siding = scenario.start();
    let outcome = |index: usize| {
        within(PATIENCE, &format!("{:?}", statements[index]), || {
            let stored = db.run(&format!("SELECT coalesce(CAST(v AS text), 'NULL') FROM t{index}")).pop();
            let held = || siding.list("/parked", "status=hold").into_iter().find(|row| row["offset"] == index);
            let outcome = stored.map(Ok).or_else(|| Some(Err(text(&held()?["error"]).to_owned())));
            outcome.ok_or_else(|| siding.list("/endpoints", "").iter().map(|it| it["reason"].to_string()).collect())
        })
    };
    (0..statements.len()).map(outcome).collect()
}

/// Its connections are one to a case, and the server has a hundred for all the tests.
const CASES_AT_ONCE: usize = 14;

fn each_case_holds(statement: fn(usize) -> String) {
    for cases in CASES.chunks(CASES_AT_ONCE) {
        let scenario = Scenario::new();
        let db = Db::postgres(&scenario);
        db.run("CREATE EXTENSION ltree; CREATE DOMAIN tags AS text[]; CREATE DOMAIN positive AS int CHECK (VALUE > 0)");
        let create = |(index, (kind, ..)): (usize, &Case)| {
            format!(
                "CREATE TABLE t{index} (v {kind});
                 CREATE PROCEDURE put{index}(v {kind}) LANGUAGE sql AS 'INSERT INTO t{index} VALUES (v)';"
            )
        };
        db.run(&cases.iter().enumerate().map(create).collect::<String>());
        let statements = cases.iter().enumerate().map(|(index, case)| (statement(index), case.1)).collect();
        let records =
            cases.iter().map(|case| Record::new(format!(r#"{{"v": {}}}"#, case.2)).header("binary", b"\xff'"));
        for (case, found) in cases.iter().zip(outcomes(&scenario, &db, statements, records.collect())) {
            match (case.3, &found) {
                (Err(part), Err(error)) => assert!(error.contains(part), "{case:?}: {error}"),
                (expected, _) => assert_eq!(found.as_deref().map_err(String::as_str), expected, "{case:?}"),
            }
        }
    }
}

#[test]
fn each_value_is_stored_as_it_is_meant_or_fails_alone() {
    each_case_holds(|index| format!("INSERT INTO t{index} VALUES ($1)"));
}

#[test]
fn the_same_holds_for_the_arguments_of_a_procedure() {
    each_case_holds(|index| format!("CALL put{index}($1)"));
}

#[test]
fn null_is_null_in_each_format_on_both_databases() {
    let xml = r#"<a xmlns:i="http://www.w3.org/2001/XMLSchema-instance"><nil i:nil="true"/><empty/></a>"#;
    let cases = [
        ("raw('$.v')", r#"{"v": null}"#, "NULL"),
        ("json.v", r#"{"v": null}"#, "NULL"),
        ("xml('//nil')", xml, "NULL"),
        ("xml_each('//nil')[0]", xml, "NULL"),
        ("xml_each('/a')[0].xml('nil')", xml, "NULL"),
        ("xml('//empty')", xml, ""),
        ("key", "{}", "NULL"),
    ];
    for open in [Db::postgres, Db::sqlite] {
        let scenario = Scenario::new();
        let db = open(&scenario);
        db.run(&(0..cases.len()).map(|index| format!("CREATE TABLE t{index} (v text);")).collect::<String>());
        let statements =
            cases.iter().zip(0..).map(|(case, index)| (format!("INSERT INTO t{index} VALUES ($1)"), case.0));
        let found = outcomes(&scenario, &db, statements.collect(), cases.map(|case| Record::new(case.1)).into());
        assert_eq!(found, cases.map(|case| Ok(case.2.to_owned())));
    }
}

#[test]
fn dates_and_times_are_what_psql_stores_under_each_setting_of_the_url_the_role_and_the_database() {
    let (scenario, role) = (Scenario::new(), unique("clerk"));
    let db = Db::postgres(&scenario);
    let mut url: url::Url = db.url.parse().unwrap();
    url.set_username(&role).unwrap();
    let (password, name) = (url.password().unwrap(), &url.path()[1..]);
    db.run(&format!(
        "CREATE ROLE {role} LOGIN PASSWORD '{password}'; GRANT ALL ON SCHEMA public TO {role};
         CREATE TABLE t (at timestamptz, day date, local timestamp, shown text); GRANT INSERT ON t TO {role}"
    ));
    let insert = "INSERT INTO t VALUES ($1, $2, $3::timestamptz, $3::timestamptz::text)";
    let values = ["2030-01-15 12:00:00", "01/02/2030", "2030-07-01T00:00:00Z"];
    let parameters = "['json[0]', 'json[1]', 'json[2]']";
    scenario.configure(&format!("endpoints.db = {{ statement = '{insert}', parameters = {parameters} }}"));
    let (orders, mut seen) = (queue_to(&scenario, "db", 1), std::collections::HashSet::new());
    let options = format!("{url}?options=-c%20timezone%3DAsia/Kathmandu%20--DateStyle%3DSQL%2C%5C%20MDY");
    for (setting, url) in [
        ("SELECT ''".into(), db.url.as_str()),
        (format!("ALTER DATABASE {name} SET timezone = 'Europe/Berlin'"), url.as_str()),
        (format!("ALTER DATABASE {name} SET datestyle = 'German'"), url.as_str()),
        (
            format!("ALTER ROLE {role} SET timezone = 'America/Lima'; ALTER ROLE {role} SET datestyle = DMY"),
            url.as_str(),
        ),
        (format!("ALTER ROLE {role} IN DATABASE {name} SET TIME ZONE 9"), url.as_str()),
        ("SELECT ''".into(), options.as_str()),
    ] {
        db.run(&format!("TRUNCATE t; {setting}"));
        let literal =
            (1..=3).fold(insert.to_owned(), |text, n| text.replace(&format!("${n}"), &format!("'{}'", values[n - 1])));
        run(Command::new("psql").env_remove("PGTZ").args(["-X", url, "-c", &literal]), b"").succeeds();
        scenario.configure(&format!("endpoints.db.url = '{url}'"));
        orders.topic.produce(None, [Record::new(json!(values).to_string())]);
        let siding = scenario.start();
        db.await_count("t", 2);
        siding.stop();
        let rows = db.run("SELECT t::text FROM t");
        assert_eq!(rows[0], rows[1], "{setting} {url}");
        assert!(seen.insert(rows[0].clone()), "{setting} changed nothing");
        assert_eq!(siding.log().contains("with datestyle = 'ISO, MDY'; confirm"), setting.contains("Berlin"));
        db.run(&format!("GRANT ALL ON siding_applied TO {role}"));
    }
    db.run(&format!("DROP OWNED BY {role}; DROP ROLE {role}"));
}

#[test]
fn a_bad_value_inside_a_batch_fails_alone_and_a_fault_of_the_schema_is_still_an_outage() {
    let scenario = Scenario::new();
    let db = Db::postgres(&scenario);
    db.run("CREATE EXTENSION ltree; CREATE TABLE t (path ltree)");
    let statement = "INSERT INTO t VALUES (text2ltree($1)) ON CONFLICT (path) DO NOTHING";
    scenario.configure(&format!("endpoints.db = {{ statement = '{statement}', parameters = ['body'], batch = {{}} }}"));
    let paths = queue_to(&scenario, "db", 1);
    paths.topic.produce(None, ["a", "b..c", "d"].map(Record::new));
    let siding = scenario.start();
    await_down(&siding, "db", "42P10");
    db.run("CREATE UNIQUE INDEX ON t (path)");
    let errors = held_errors(&siding, 1);
    assert!(errors[0].contains("ltree syntax error"), "{errors:?}");
    db.await_count("t", 2);

    let trigger = "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM audit; RETURN NEW; END';
                   CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()";
    let faults = [
        ("ALTER TABLE t RENAME path TO place", "42703", "ALTER TABLE t RENAME place TO path"),
        (trigger, "42P01", "CREATE TABLE audit ()"),
    ];
    for ((fault, code, remedy), count) in faults.into_iter().zip(3..) {
        db.run(fault);
        paths.topic.produce(None, [Record::new(format!("p{count}"))]);
        await_down(&siding, "db", code);
        db.run(remedy);
        db.await_count("t", count);
    }
    held_errors(&siding, 1);
}
