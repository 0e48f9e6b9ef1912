//! Queues of Maximo's envelopes: routed by destination, and shown to operators as their payloads.

use std::io::Read as _;

use base64::{Engine as _, prelude::BASE64_STANDARD as BASE64};
use flate2::{Compression, bufread::ZlibEncoder};
use serde_json::{Value, json};
use sqlx::{Connection as _, PgConnection};

use crate::support::*;

const OUTBOUND: &str = "mode = 'continuous'\nformat = 'maximo'\ndirection = 'outbound'\nstart = 'earliest'";

fn envelope(destination: &str, payload: impl AsRef<[u8]>) -> Record {
    let mut packed = Vec::new();
    ZlibEncoder::new(payload.as_ref(), Compression::fast()).read_to_end(&mut packed).unwrap();
    let fields = json!({
        "interfacetype": "MAXIMO", "INTERFACE": "MXWOInterface", "SENDER": "MX", "destination": destination,
        "mimetype": "application/xml", "compressed": "1", "payload": BASE64.encode(packed),
    });
    Record::new(fields.to_string())
}

fn work_order(number: &str) -> String {
    format!(
        r#"<PublishMXWO xmlns="http://www.ibm.com/maximo"><WORKORDER><WONUM>{number}</WONUM></WORKORDER></PublishMXWO>"#
    )
}

#[test]
fn envelopes_reach_an_http_a_sql_and_a_file_end_point_by_destination() {
    let scenario = Scenario::new();
    let database = scenario.services.database();
    let mut connection = block_on(PgConnection::connect(&database.url)).unwrap();
    block_on(sqlx::query("CREATE TABLE orders (wonum TEXT)").execute(&mut connection)).unwrap();
    scenario.configure(&format!(
        r#"endpoints.files = {{ type = 'file', directory = 'out' }}
           processors.out.routes = [{{ system = 'sap', endpoint = 'target' }}, {{ system = 'REPORT*', endpoint = 'db' }},
                                    {{ system = 'EXTSYS1', interface = 'MXWO*', endpoint = 'files' }}]
           [endpoints.db]
           type = 'sql'
           url = '{}'
           statement = 'INSERT INTO orders VALUES ($1)'
           parameters = ["xml('//WONUM')"]"#,
        database.url
    ));
    let cqout = scenario.queue("cqout", 3, &format!("{OUTBOUND}\nprocessor = 'out'"));
    cqout.send([envelope("SAP", work_order("1"))]);
    cqout.topic.produce(None, [envelope("REPORTING", work_order("2")), envelope("EXTSYS1", work_order("3"))]);
    let siding = scenario.start();

    siding.await_api("/queues/cqout", |queue| queue["lag"] == 0);
    scenario.target.await_accepted(1);
    assert_eq!(scenario.target.accepted(), [work_order("1")]);
    assert_eq!(scenario.target.requests()[0].header("content-type"), Some("application/xml"));
    eventually("the row", || {
        block_on(sqlx::query_scalar::<_, String>("SELECT wonum FROM orders").fetch_all(&mut connection)).unwrap()
            == ["2"]
    });
    eventually("the file", || {
        std::fs::read_dir(scenario.folder().join("out")).into_iter().flatten().flatten().any(|file| {
            file.file_name().to_string_lossy().starts_with("EXTSYS1_MXWOInterface_")
                && std::fs::read_to_string(file.path()).unwrap() == work_order("3")
        })
    });
}

fn operators_work_on_the_payload(scenario: &Scenario) {
    let cqout = scenario.queue("cqout", 1, &format!("{OUTBOUND}\nmax_try_count = 1\nprocessor = 'out'"));
    scenario.configure("processors.out.routes = [{ system = 'SAP', endpoint = 'target' }]");
    scenario.target.answer(|request| Reply::status(if request.text().contains("WRONG") { 400 } else { 200 }));
    cqout.send([envelope("SAP", work_order("WRONG-1")), envelope("SAP", work_order("WRONG-2"))]);
    let siding = scenario.start();
    siding.await_parked("status=hold&system=SAP&interface=MXWOInterface", 2);

    let row = id(&siding.await_parked("text=wrong-2", 1)[0]);
    let payload = |query: &str| siding.call("GET", &format!("/parked/{row}/payload{query}"), None, "").is(200).text();
    assert_eq!(payload(""), work_order("WRONG-2"));
    assert_eq!(siding.list("/queues/cqout/messages", "from=earliest")[1]["payload"], work_order("WRONG-2"));

    siding.call("PUT", &format!("/parked/{row}/payload"), None, work_order("RIGHT")).is(200);
    assert_eq!([payload(""), payload("?revision=0")], [work_order("RIGHT"), work_order("WRONG-2")]);
    let exported = siding.cli(&["parked", "export", "--format", "jsonl", "--text", "right"]).succeeds().stdout;
    assert_eq!(serde_json::from_str::<Value>(&exported).unwrap()["payload"], work_order("RIGHT"));
    // It is routed by the destination that the edit kept.
    siding.post(&format!("/parked/{row}/retry"), json!({})).is(200);
    scenario.target.await_accepted(1);
    assert_eq!(scenario.target.accepted(), [work_order("RIGHT")]);

    siding.cli(&["send", "cqout", &scenario.file("new.xml", work_order("NEW")), "--system", "SAP"]).succeeds();
    cqout.expect(Key { partition: 0, offset: 2 }, None);
    scenario.target.await_accepted(2);
    assert_eq!(scenario.target.accepted()[1], work_order("NEW"));
}

#[test]
fn operators_search_browse_edit_and_send_the_payload_on_sqlite() {
    operators_work_on_the_payload(&Scenario::new());
}

#[test]
fn operators_search_browse_edit_and_send_the_payload_on_postgres() {
    let scenario = Scenario::new();
    scenario.use_postgres();
    operators_work_on_the_payload(&scenario);
}

#[test]
fn a_record_that_cannot_be_decoded_or_inflates_past_the_limit_is_held_once_with_the_reason() {
    let scenario = Scenario::new();
    let cqout = scenario.queue("cqout", 1, &format!("{OUTBOUND}\nmax_message_size = '1MiB'\nretry_backoff = ['0s']"));
    cqout.send([Record::new(*b"\xff\x00"), envelope("SAP", vec![0; 64 << 20]), envelope("SAP", "<good/>")]);
    let siding = scenario.start();
    scenario.target.await_accepted(1);

    let held = siding.await_parked("status=hold", 2);
    for (row, reason) in held.iter().zip(["not a Maximo envelope", "inflates to more than"]) {
        let detail = siding.get(&format!("/parked/{}", id(row)));
        assert!(detail["error"].as_str().unwrap().contains(reason), "{detail}");
        assert_eq!(detail["history"].as_array().unwrap().len(), 1);
    }
    assert_eq!(siding.call("GET", &format!("/parked/{}/payload", id(&held[0])), None, "").body, b"\xff\x00"[..]);
    assert_eq!(scenario.target.requests().len(), 1);
}

#[test]
fn inflated_payloads_count_against_the_memory_limit() {
    let scenario = Scenario::new();
    scenario.configure("service.max_buffered = '8MiB'");
    scenario.target.answer(|_| Reply::never());
    scenario.unchecked();
    let cqout = scenario.queue("cqout", 1, OUTBOUND);
    cqout.send(vec![envelope("SAP", vec![b' '; 1 << 20]); 300]);
    let siding = scenario.start();
    eventually("the first try", || !scenario.target.requests().is_empty());
    throughout(seconds(2), "it holds under half of the payloads", || siding.peak_rss() < 150 << 20);
    assert_eq!(siding.get("/queues/cqout/messages?from=earliest&limit=100")["next"], "0:4");
}

#[test]
fn a_bulk_correction_reaches_inside_the_envelope_and_keeps_the_payloads_encoding() {
    let scenario = Scenario::new();
    let cqout = scenario.queue("cqout", 1, &format!("{OUTBOUND}\nmax_try_count = 1"));
    scenario.target.reject("WRONG");
    let latin =
        |number: &[u8]| [b"<?xml version='1.0' encoding='ISO-8859-1'?><A d='\xfc'><N>", number, b"</N></A>"].concat();
    cqout.send([envelope("SAP", latin(b"WRONG")), envelope("SAP", latin(b"WRONG"))]);
    let siding = scenario.start();
    siding.await_parked("status=hold", 2);
    siding
        .cli(&["parked", "edit", "--system", "SAP", "--set", "//N=Tür & <Tor>", "--retry", "--wait", "-y"])
        .succeeds();
    let sent = scenario.target.requests().pop().unwrap();
    assert_eq!(sent.body, latin(b"T\xfcr &amp; &lt;Tor&gt;"));
}
