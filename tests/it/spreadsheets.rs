//! The spreadsheet round trip, through the command line and the API.

use base64::{Engine as _, prelude::BASE64_STANDARD as BASE64};
use serde_json::{Value, json};

use crate::{
    support::*,
    triage::{ONE_TRY, sh},
};

on_both_databases!(each_message_gets_its_own_value_from_a_file_that_excel_has_saved);

fn order(number: usize, account: &str) -> String {
    format!(r#"{{ "item": "{number:06}", "account" : "{account}", "due": "2030-01-15", "ref": 1234567890123456789 }}"#)
}

fn refuse_unknown(request: &Request) -> Reply {
    if request.text().contains("UNKNOWN") { Reply::status(400).body("=no such account") } else { Reply::ok() }
}

fn cells(export: &str, separator: u8) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new().delimiter(separator).has_headers(false).from_reader(export.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

fn each_message_gets_its_own_value_from_a_file_that_excel_has_saved(scenario: Scenario) {
    let orders = scenario.queue("orders", 1, ONE_TRY);
    scenario.target.answer(refuse_unknown);
    orders.send((0..1200).map(|n| Record::keyed(format!("{}", n % 1100), order(n, "UNKNOWN"))));
    let siding = scenario.start();
    siding.await_parked("status=hold", 1100);
    siding.await_parked("status=waiting", 100);
    let export =
        sh(&siding, "parked export --queue orders --fields $.item,$.account,$.due,$.ref --separator semicolon");
    let mut rows = cells(&export.succeeds().stdout, b';');
    let heading = rows.remove(0).join(";");
    assert_eq!((&*heading, rows.len()), ("id;revision;record;key;error;$.item;$.account;$.due;$.ref", 1200));
    assert_eq!(cells(&sh(&siding, "parked export --fields $.item --limit 1001").stdout, b',').len(), 1002);

    // As a German Excel saves it once the accounts are filled in and the rows are sorted by them.
    let number = |row: &[String]| row[5].parse::<usize>().unwrap();
    rows.sort_by_key(|row| std::cmp::Reverse(number(row)));
    let id_of = |n: usize| rows[1199 - n][0].clone();
    let saved = rows.iter().filter(|row| number(row) != 500).map(|row| {
        let (n, due) = (number(row), if number(row) == 501 { "20.01.30" } else { "15.01.2030" });
        format!("{};0;{};;;{n};\"Köln \"\"{n}\"\"\";{due};1,23457E+18\r\n", row[0], row[2])
    });
    let file = scenario
        .file("Konten.csv", format!("\u{feff}Konten;;\r\n{heading}\r\n{};;;;;;;;\r\n", saved.collect::<String>()));
    sh(&siding, &format!("parked edit {} --set $.due=2030-02-01 --yes", id_of(502))).succeeds();
    sh(&siding, &format!("parked delete {}", id_of(503))).succeeds();
    let import = |flags: &str| sh(&siding, &format!("parked import {file} {flags}"));

    let asked = import("--retry").exits(2).stderr;
    for told in [
        "Rows: 1,196 with changes, 0 without, 3 refused.",
        "it is at revision 1, and the row is for revision 0",
        r#"in $.item, 1,197 cells have only another spelling, such as "1199" for "001199" in row 3"#,
        // Tries end in any order, so any message may have the lowest id.
        &format!(r#"$.account: "UNKNOWN" -> "Köln \"{}\"""#, number(rows.iter().find(|row| row[0] == "1").unwrap())),
    ] {
        assert!(asked.contains(told), "{told}\n{asked}");
    }
    siding.await_parked("edited=true", 1);
    let done: Value = serde_json::from_str(&import("--retry --yes --wait --json").exits(1).stdout).unwrap();
    assert_eq!(json!([done["count"], done["delivered"]]), json!([1196, 1196]));
    let refusals = done["sheet"]["refusals"].as_array().unwrap().iter().map(|it| json!([it["row"], it["cause"]]));
    assert_eq!(Value::from_iter(refusals), json!([[699, "resolved"], [700, "stale"], [701, "doubtful"]]));
    let mut accepted = scenario.target.accepted();
    accepted.sort();
    let expected = (0..1200).filter(|n| !(500..504).contains(n)).map(|n| order(n, &format!(r#"Köln \"{n}\""#)));
    assert!(accepted.into_iter().eq(expected), "a byte differs that was not to change");
    let action = siding.get(&format!("/actions/{}", done["action_id"]));
    assert!(action["target"].as_str().unwrap().contains("Konten.csv"), "{action}");
    assert!(import("--yes").exits(1).stdout.starts_with("Corrected 0 messages."));
    scenario.unchecked();
}

#[test]
fn xml_in_an_envelope_goes_out_and_comes_back_in_its_own_encoding() {
    let scenario = Scenario::new();
    let keys = format!("{ONE_TRY}\nformat = 'maximo'\ndirection = 'outbound'\nstart = 'earliest'");
    let (cqout, other) = (scenario.queue("cqout", 1, &keys), scenario.queue("other", 1, ONE_TRY));
    let token = |name: &str| format!("{name}-0123456789abcdef0123456789abcdef");
    for (name, keys) in
        [("all", "role = 'operator'"), ("some", "role = 'operator', queues = ['other']"), ("viewer", "role = 'viewer'")]
    {
        scenario.configure(&format!("auth.tokens.{name} = {{ token = '{}', {keys} }}", token(name)));
    }
    scenario.unchecked();
    scenario.target.answer(refuse_unknown);
    let xml = |site: &[u8], code: &[u8]| {
        [b"<WO town='K\xf6ln'><SITE>", site, b"</SITE><CODE>", code, b"</CODE></WO>"].concat()
    };
    let envelope =
        json!({ "mimetype": "text/xml; charset=ISO-8859-1", "payload": BASE64.encode(xml(b"UNKNOWN", b"007")) });
    cqout.send([Record::new(envelope.to_string())]);
    other.send([Record::new("UNKNOWN")]);
    let siding = scenario.start();
    siding.use_token(&token("all"));
    siding.await_parked("status=hold", 2);
    let export = siding.call("GET", "/parked/fields.csv?fields=/WO/@town,//SITE,//CODE", None, "").is(200).text();
    let mut values = Vec::from_iter(cells(&export, b',').into_iter().skip(1).map(|row| row[5..].join(" ")));
    values.sort();
    assert_eq!(values, ["(unreadable) (unreadable) (unreadable)", "Köln UNKNOWN 007"]);
    for query in ["fields=SITE", "fields=$.a&limit=0", "fields=$.a&separator=x", "fields=$.a&queu=x", "queue=cqout"] {
        siding.call("GET", &format!("/parked/fields.csv?{query}"), None, "").is(400);
    }

    let edited = export.replace(r#""UNKNOWN",007"#, "Süd & €,7");
    let import = |query: &str| siding.call("POST", &format!("/parked/import{query}"), Some("text/csv"), edited.clone());
    siding.use_token(&token("viewer"));
    import("").is(403);
    siding.use_token(&token("some"));
    let hidden = import("").is(200).json();
    assert_eq!(
        json!([hidden["count"], hidden["sheet"]["refusals"][0]["explanation"]]),
        json!([0, "there is no such parked message"])
    );
    siding.use_token(&token("all"));
    siding.call("POST", "/parked/import", Some("text/csv"), "a,b").is(400);
    assert_eq!(import("").is(200).json()["sheet"]["respelt"][0]["field"], "//CODE");
    let selection = import("?as_typed=true").is(200).json()["selection"].take();
    siding.post("/parked/bulk", json!({ "action": "edit", "selection": selection, "retry": true })).is(200);
    scenario.target.await_accepted(1);
    assert_eq!(scenario.target.requests().last().unwrap().body, xml(b"S\xfcd &amp; &#8364;", b"7"));
}
