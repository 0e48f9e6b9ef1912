//! Envelopes as Maximo may write them, and what editing does to them.

use base64::{Engine as _, prelude::BASE64_STANDARD as BASE64};
use bytes::Bytes;
use serde_json::{Value, json};

use super::{compression::deflate, *};
use crate::{
    config::{self, Compression},
    model::Header,
};

/// `<WO>1001</WO>`, compressed by Python's zlib and gzip modules.
const ZLIB: &str = "eJyzCfe3MzQwMLTRBzIAFnYDMg==";
const GZIP: &str = "H4sIAAAAAAACA7MJ97czNDAwtNEHMgB6lO9xDQAAAA==";

fn queue(keys: &str) -> std::sync::Arc<Queue> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = format!(
        "providers.kafka.bootstrap_servers = 'localhost:9092'\nendpoints.e = {{ type = 'http', url = 'http://localhost/' }}
         [queues.q]\ntopic = 't'\nmode = 'continuous'\nendpoint = 'e'\nformat = 'maximo'\nstart = 'latest'\n{keys}"
    );
    std::fs::write(&file, text).unwrap();
    config::load(&[file.path().into()], crate::expr::check).unwrap().queues.remove(0)
}

fn outbound() -> std::sync::Arc<Queue> {
    queue("direction = 'outbound'\nmax_message_size = 1000")
}

fn read(queue: &Queue, value: impl ToString) -> Decoded {
    envelope::decode(queue, value.to_string().as_bytes())
}

fn revise(queue: &Queue, value: &Bytes, edit: Bytes) -> Bytes {
    envelope::revise(queue, Compression::Zlib, value, edit)
}

fn unwrapped(queue: &Queue, value: &Bytes) -> Bytes {
    envelope::decode(queue, value).payload.unwrap().unwrap()
}

#[test]
fn a_payload_is_read_however_it_was_packed() {
    let (queue, plain) = (outbound(), BASE64.encode("<WO>1001</WO>"));
    for envelope in [
        json!({ "compressed": "1", "payload": ZLIB }),
        json!({ "compressed": "true", "payload": GZIP }),
        json!({ "Compressed": true, "PAYLOAD": ZLIB }),
        json!({ "payload": ZLIB }),
        json!({ "compressed": "0", "payload": plain }),
        json!({ "compressed": "1", "payload": plain }),
        json!({ "payload": plain.trim_end_matches('=') }),
        json!({ "compressed": 1, "payload": format!("{}\r\n{}", &ZLIB[..8], &ZLIB[8..]) }),
    ] {
        assert_eq!(read(&queue, &envelope).payload, Ok(Some("<WO>1001</WO>".into())), "{envelope}");
    }
}

#[test]
fn the_system_is_the_destination_outbound_and_the_sender_inbound() {
    let envelope = json!({ "SENDER": "MX", "destination": "SAP", "INTERFACE": "MXPO", "payload": "!" });
    let [out, inward] = [outbound(), queue("direction = 'inbound'")].map(|queue| read(&queue, &envelope));
    assert_eq!([out.system.unwrap(), inward.system.unwrap(), out.interface.unwrap()], ["SAP", "MX", "MXPO"]);
}

#[test]
fn what_cannot_be_opened_says_why() {
    let packed = |bytes: &[u8]| json!({ "compressed": "1", "payload": BASE64.encode(bytes) }).to_string();
    let cut = |text| packed(&BASE64.decode(text).unwrap()[..14]);
    let sized = |size| packed(&deflate(Compression::Zlib, &vec![b' '; size]));
    for (value, reason) in [
        ("<WO/>".into(), "not a Maximo envelope"),
        (r#"{"wonum": "1001"}"#.into(), "no string named `payload`"),
        (r#"{"payload": "not base64!"}"#.into(), "not base64"),
        (packed(b"\x00\x01\x02"), "neither zlib nor gzip"),
        (cut(ZLIB), "damaged"),
        (cut(GZIP), "damaged"),
        (sized(1001), "max_message_size of 1000"),
    ] {
        let error = read(&outbound(), &value).payload.unwrap_err();
        assert!(error.contains(reason), "{value}: {error}");
    }
    assert_eq!(read(&outbound(), sized(1000)).payload.unwrap().unwrap().len(), 1000);
}

#[test]
fn any_payload_survives_writing_in_each_compression_within_the_stated_size() {
    let mut rng = fastrand::Rng::with_seed(5);
    for compression in [Compression::Zlib, Compression::Gzip, Compression::None] {
        let codec = Maximo::new(&queue("direction = 'inbound'\nmax_message_size = 5000"), compression);
        for size in [0, 1, 2, 3, 100, 5000] {
            let payload: Bytes = (0..size).map(|_| rng.u8(..)).collect();
            let headers = vec![Header { name: "system".into(), value: Some("SAP".into()) }];
            let record = codec.wrap(Record { value: Some(payload.clone()), headers, ..Record::default() });
            let decoded = record.decode();
            assert_eq!((decoded.payload, decoded.system.as_deref()), (Ok(Some(payload)), Some("SAP")));
            assert!(record.record().size() <= codec.largest_value());
        }
    }
}

#[test]
fn an_edit_changes_only_the_payload_and_keeps_its_compression() {
    let queue = outbound();
    let head = r#"{"MEAMessageID":12345678901234567890123,"odd":{"a": [1]},"compressed":"true","Payload":""#;
    let revised = revise(&queue, &format!("{head}{GZIP}\"}}").into(), "<WO>7</WO>".into());
    assert!(revised.starts_with(format!("{head}H4sI").as_bytes()), "{revised:?}");
    assert_eq!(unwrapped(&queue, &revised), "<WO>7</WO>");
}

#[test]
fn a_broken_envelope_is_mended_with_a_whole_one_or_with_a_payload() {
    let queue = outbound();
    let broken = Bytes::from(r#"{"destination":"SAP","compressed":"0","payload":"!"}"#);
    let whole = Bytes::from(json!({ "compressed": "1", "payload": ZLIB }).to_string());
    assert_eq!(revise(&queue, &broken, whole.clone()), whole);

    let revised = revise(&queue, &broken, r#"{"payload":"its own"}"#.into());
    assert_eq!(serde_json::from_slice::<Value>(&revised).unwrap()["destination"], "SAP");
    assert_eq!(unwrapped(&queue, &revised), r#"{"payload":"its own"}"#);
    assert_eq!(unwrapped(&queue, &revise(&queue, &"junk".into(), "<a/>".into())), "<a/>");
}

#[test]
fn an_edit_keeps_every_byte_around_the_payload() {
    let queue = outbound();
    let around = |payload: &[u8], flag: &str| {
        let payload = BASE64.encode(payload);
        Bytes::from(format!(
            "\u{feff} {{\r\n \"\\u0061\" : 1.0, \"a\": 2,\n \"payload\" : \"{payload}\"{flag} , \"z\":[ ]}}\n"
        ))
    };
    assert_eq!(revise(&queue, &around(b"<a/>", ""), "<b/>".into()), around(b"<b/>", ""));
    let zlib = |payload| deflate(Compression::Zlib, payload);
    assert_eq!(revise(&queue, &around(&zlib(b"<a/>"), ""), "<b/>".into()), around(&zlib(b"<b/>"), ""));
    // Without the flag, this text would be taken for zlib.
    assert_eq!(revise(&queue, &around(b"<a/>", ""), "x^2".into()), around(b"x^2", r#","compressed":"0""#));
}
