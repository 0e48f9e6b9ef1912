//! `split`, on each way into a queue.

use serde_json::json;

use crate::support::*;

const CQIN: &str = "mode = 'continuous'\nformat = 'maximo'\ndirection = 'inbound'\nstart = 'earliest'\n\
                    endpoint = 'maximo'\norder_by.xml = '//WONUM'\nmax_try_count = 1\nmax_message_size = 1000";

fn work_orders(numbers: impl IntoIterator<Item = usize>) -> String {
    let order = |number| format!(r#"<WORKORDER action="AddChange"><WONUM>WO{number}</WONUM></WORKORDER>"#);
    let orders = String::from_iter(numbers.into_iter().map(order));
    format!(
        r#"<?xml version="1.0"?><SyncMXWO xmlns="http://www.ibm.com/maximo"><MXWOSet>{orders}</MXWOSet></SyncMXWO>"#
    )
}

#[test]
fn one_bad_work_order_of_a_post_is_held_and_maximo_gets_the_other_499() {
    let scenario = Scenario::new();
    scenario.unchecked();
    let (maximo, cqin) = (Maximo::behind(&scenario), scenario.queue("cqin", 3, CQIN));
    maximo.refuse(">WO7<", "BMXAA4153E", "The site is not valid.");
    scenario.configure(
        "auth.tokens.sap = { token = 'sap-token', role = 'sender', systems = ['SAP'] }
         auth.tokens.ops = { token = 'ops-token', role = 'viewer' }
         sources.meaweb = { type = 'esqueue', routes = [{ queue = 'cqin', split = { xml = '//WORKORDER' } }] }",
    );
    let siding = scenario.start();
    let post = |system: &str, body: String| {
        siding.request("POST", &format!("/meaweb/esqueue/{system}/MXWO"), &[("apikey", "sap-token")], body)
    };
    let written = || (0..3).map(|partition| cqin.topic.watermarks(partition).1).collect::<Vec<_>>();
    assert!(post("SAP", "<SyncMXPO/>".into()).is(400).text().contains("finds no record"));
    let one_too_large = work_orders(0..3).replace("WO2", &"x".repeat(1000));
    assert!(post("SAP", one_too_large).is(413).text().contains("part 3 has"));
    post("GIS", work_orders(0..3)).is(403);
    siding.use_token("sap-token");
    for query in ["system=GIS", "header=system%3DGIS&header=interface%3DMXWO", "interface=MXWO"] {
        siding
            .call("POST", &format!("/queues/cqin/messages?split=//WORKORDER&{query}"), None, work_orders(0..3))
            .is(403);
    }
    assert_eq!(written(), [0; 3]);

    assert_eq!(post("SAP", work_orders(0..500)).is(200).json()["parts"], 500);
    assert!(written().iter().sum::<i64>() == 500 && !written().contains(&0), "{:?}", written());
    siding.use_token("ops-token");
    assert_eq!(siding.await_parked("status=hold", 1)[0]["key"], "WO7");
    let mut bodies = Vec::from_iter(maximo.await_applied(499).into_iter().map(|applied| applied.body));
    let mut wanted = Vec::from_iter((0..500).filter(|number| *number != 7).map(|number| work_orders([number])));
    bodies.sort();
    wanted.sort();
    assert!(bodies == wanted);
}

#[test]
fn siding_send_gives_each_part_its_own_key_its_place_and_its_numbers() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nactive = false\norder_by.json = '$.id'");
    let (siding, records) = (scenario.start(), [r#"{"id": 12345678901234567890, "total": 10.50}"#, r#"{"total":1e3}"#]);
    let file = scenario.file("orders.json", format!(r#"{{"orders": [{}]}}"#, records.join(",\n")));
    let sent = siding.cli(&["send", "orders", &file, "--split", "$.orders[*]", "--key", "whole"]).succeeds();
    assert_eq!(sent.stdout.trim(), "Sent 2 messages to orders.");
    let tail = Tail::of(&scenario.services, &orders.topic.name);
    let parts = [tail.next(), tail.next()];
    for (part, (value, key, index)) in
        parts.iter().zip([(records[0], "12345678901234567890", "1"), (records[1], "whole", "2")])
    {
        assert_eq!((part.value.as_deref(), part.key.as_deref()), (Some(value.as_bytes()), Some(key.as_bytes())));
        let place = ["split-index", "split-count", "split-id"].map(|name| part.header_text(name).unwrap());
        assert_eq!(place, [index, "2", parts[0].header_text("split-id").unwrap()]);
    }
    let refused = siding.cli(&["send", "orders", &file, "--split", "$.orders["]);
    assert!(refused.code != Some(0) && refused.stderr.contains("`split` is not valid"), "{refused:?}");
    siding.call("POST", "/queues/orders/messages/lines?split=$", None, "1").is(400);
}

#[test]
fn a_source_parks_what_it_cannot_split_whole_and_a_part_by_itself() {
    let scenario = Scenario::new();
    let topic = Topic::named(&scenario.services, &unique("split"));
    topic.create(1, &[]);
    std::fs::create_dir(scenario.folder().join("inbox")).unwrap();
    scenario.configure(&format!(
        "[sources.drop]\ntype = 'directory'\ndirectory = 'inbox'\nmin_age = '0s'\ntopic = '{}'\nmax_message_size = 20
         split = {{ json = '$[*]', xml = '/S/A' }}",
        topic.name
    ));
    scenario.file("inbox/a", json!([[1], ["x".repeat(30)], [2]]).to_string());
    scenario.file("inbox/b", "<S><A>3</A><A>4</S>");
    let (siding, tail) = (scenario.start(), Tail::of(&scenario.services, &topic.name));
    assert_eq!(tail.texts(2), ["[1]", "[2]"]);
    let held = siding.await_parked("queue=drop&status=hold", 2);
    assert!(text(&held[0]["error"]).contains("max_message_size") && text(&held[1]["error"]).contains("as XML"));

    for (row, edit, wanted) in
        [(&held[0], "[5,6]", &["[5,6]"][..]), (&held[1], "<S><A/><A>4</A></S>", &["<S><A/></S>", "<S><A>4</A></S>"])]
    {
        siding.call("PUT", &format!("/parked/{}/payload", id(row)), None, edit).is(200);
        siding.cli(&["parked", "retry", &id(row)]).succeeds();
        assert_eq!(tail.texts(wanted.len()), wanted);
    }
    siding.await_parked("queue=drop&status=delivered", 2);
}
