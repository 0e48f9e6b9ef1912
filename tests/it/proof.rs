//! An auditor is shown that messages arrived, and told when tracking cannot know.

use serde_json::{Value, json};

use crate::support::*;

fn orders(numbers: &[&str], note: &str) -> Record {
    let orders = Vec::from_iter(numbers.iter().map(|number| json!({"ponum": number})));
    let payload = json!({"site": "A", "orders": orders, "note": note}).to_string();
    Record::new(payload).header("system", if note == "unwanted" { "OLD" } else { "SAP" }).header("interface", "MXPO")
}

fn sha256(body: &str) -> String {
    openssl::sha::sha256(body.as_bytes()).map(|byte| format!("{byte:02x}")).concat()
}

fn each_number_gets_what_became_of_it(scenario: Scenario) {
    scenario.configure("processors.po.routes = [{ system = 'OLD', skip = true }, { endpoint = 'target' }]");
    let queue = scenario.queue(
        "po",
        1,
        "mode = 'continuous'\nprocessor = 'po'\nmax_try_count = 1\nconcurrency = 1
         tracking = { search.json = '$.orders[*].ponum', receipt = \"reply.status ~ '/' ~ reply.json.document\" }",
    );
    scenario.target.answer(|request| match request.text().contains("bad") {
        true => Reply::status(400),
        false => {
            let reply =
                json!({"long": "x".repeat(5000), "document": format!("45{}", request.position().unwrap().offset)});
            Reply::status(201).body(reply.to_string())
        }
    });
    let sent = queue.send([
        orders(&["PO-1", "PO-2", "=PO-3"], "fine"),
        orders(&["PO-4"], "bad"),
        orders(&["PO-5"], "bad"),
        orders(&["PO-6"], "bad"),
        orders(&["PO-7"], "unwanted"),
        orders(&["001003"], "fine"),
    ]);
    queue.excuse(&sent[4..5]);
    let siding = scenario.start();
    let held = siding.await_parked("status=hold", 3);
    siding.await_no_lag("po");
    siding.cli(&["parked", "edit", &id(&held[0]), "--set", "$.note=mended", "--retry", "--wait", "--yes"]).succeeds();
    siding
        .request("POST", &format!("/api/v1/parked/{}/delete", id(&held[1])), &[("siding-user", "night-shift")], "")
        .is(200);

    let found = |search: &str| siding.list("/tracking", &format!("search={search}"));
    let (second, mended) = (found("po-2").remove(0), found("PO-4").remove(0));
    let accepted = scenario.target.accepted();
    assert_eq!(
        [&second["receipt"], &second["sha256"], &second["revision"]],
        [&json!("201/450"), &json!(sha256(&accepted[0])), &json!(0)]
    );
    assert_eq!(
        [&mended["receipt"], &mended["sha256"], &mended["revision"]],
        [&json!("201/451"), &json!(sha256(&accepted[2])), &json!(1)]
    );
    assert_eq!([found("po-*").len(), found("%3Dpo*").len(), found("P_*").len(), found("PO-").len()], [5, 1, 0, 0]);

    let exported = |flags: &[&str]| {
        let lines = siding.cli(&[&["track", "export", "--format", "jsonl"], flags].concat()).succeeds().stdout;
        Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()))
    };
    assert_eq!(exported(&["--since", "2020-01-01", "--system", "sap", "--interface", "mxpo"]).len(), 5);
    assert_eq!(column(&exported(&["--status", "deleted"]), "by"), ["local:night-shift"]);
    assert!(exported(&["--until", "1h"]).is_empty());
    let sheet = siding.cli(&["track", "export", "--status", "delivered"]).succeeds().stdout;
    assert!(
        sheet.lines().count() == 4 && sheet.contains(r#""SAP","MXPO","PO-1 | PO-2 | =PO-3","delivered""#),
        "{sheet}"
    );

    let list = scenario.file("list.csv", "Orders of March;\r\n;\r\nOrder;Total\r\npo-2;1,50\r\nPO-5;2\r\nPO-6;2\r\nPO-7;2\r\nPO-8;2\r\n1003;2\r\n4,5E+09;2\r\n");
    assert!(siding.cli(&["track", "reconcile", &list]).exits(2).stderr.contains("Order, Total"));
    let reconciled =
        |since| siding.cli(&["track", "reconcile", &list, "--column", "order", "--since", since, "--json"]).json();
    let items = reconciled("1h")["items"].as_array().unwrap().clone();
    assert_eq!(
        column(&items, "status"),
        ["delivered", "deleted", "parked", "skipped", "never_seen", "delivered", "unclear"]
    );
    assert_eq!(
        [&items[0]["receipt"], &items[1]["by"], &items[5]["note"]],
        ["201/450", "local:night-shift", "read as 001003"]
    );

    let gaps = |since| reconciled(since)["gaps"].to_string();
    assert!(gaps("8d").contains("older than `keep`") && !gaps("1h").contains("`keep`") && !gaps("1h").contains("seek"));
    siding.cli(&["queue", "pause", "po"]).succeeds();
    siding.await_state("po", 0, "paused");
    siding.cli(&["queue", "seek", "po", "--to", "5", "--yes"]).succeeds();
    assert!(gaps("1h").contains("A seek by") && gaps("1h").contains("Unread in po"), "{}", gaps("1h"));

    assert_eq!(column(&siding.list("/audit", "actor=local:night-shift"), "action"), ["delete"]);
    assert!(siding.list("/audit", "until=2020-01-01T00:00:00Z").is_empty());
    let trail = siding.cli(&["audit", "--action", "seek,pause", "--since", "1h", "--format", "csv"]).succeeds().stdout;
    assert!(trail.lines().count() == 3 && trail.contains("po-0 from offset 6 to offset 5"), "{trail}");
}

on_both_databases!(each_number_gets_what_became_of_it);

#[test]
fn a_large_export_takes_no_more_memory_than_a_small_one() {
    let scenario = Scenario::new();
    let url = scenario.use_postgres();
    scenario.queue("po", 1, "mode = 'continuous'\ntracking = {}");
    let siding = scenario.start();
    siding.await_no_lag("po");
    let peak_after = |first: usize, last: usize| {
        sql(
            &url,
            &format!(
                "INSERT INTO tracked (queue, generation, part, record_offset, search, received_at, closed_at, endpoint)
             SELECT 'po', 'g', 0, n, repeat('x', 200), 4e12, 4e12, 'target' FROM generate_series({first}, {last}) AS n"
            ),
        );
        assert_eq!(siding.cli(&["track", "export"]).succeeds().stdout.lines().count(), last + 1);
        siding.peak_data()
    };
    // Held whole, the larger one would take over 30 MB.
    let (small, large) = (peak_after(1, 10_000), peak_after(10_001, 100_000));
    assert!(large < small + (16 << 20), "{small} {large}");
}
