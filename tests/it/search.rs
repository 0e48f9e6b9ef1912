//! A search by text finds what the console shows, in any encoding and case, and nothing else, on both databases.

use encoding_rs::{Encoding, ISO_8859_2, WINDOWS_1251, WINDOWS_1252};
use serde_json::json;

use crate::{support::*, triage::*};

fn encoded(encoding: &'static Encoding, text: &str) -> Vec<u8> {
    encoding.encode(text).0.into_owned()
}

fn declared(name: &str, text: &str) -> Vec<u8> {
    let encoding = Encoding::for_label(name.as_bytes()).unwrap();
    encoded(encoding, &format!("<?xml version='1.0' encoding='{name}'?><a>{text}</a>"))
}

fn utf_16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

fn a_search_reads_keys_errors_and_payloads_as_a_person_does(scenario: &Scenario) {
    let queue = scenario.queue("orders", 1, &format!("{ONE_TRY}\ntracking.search = {{ header = 'order' }}"));
    scenario.target.answer(|request| match request.header("siding-key") {
        Some("refused") => Reply::status(422).body("GRÖSSE fehlt"),
        _ => Reply::status(422).body("no"),
    });
    let (longest, longest_ascii) = ("Жж".repeat(256), "Ab".repeat(512));
    let records = [
        Record::keyed("WO-1003/Bühne", "{}"),
        Record::keyed("refused", "x").header("order", "PO-Köln"),
        Record::new("{\"text\": \"ÜBERGABE Halle 7\"}"),
        Record::new(encoded(WINDOWS_1252, "ÜBERGABE für 5 €")),
        Record::new(utf_16("\u{feff}<a>Übergabe 😀</a>", u16::to_le_bytes)),
        Record::new(utf_16("\u{feff}<a>übergabe Привет</a>", u16::to_be_bytes)),
        Record::new(utf_16("<a>ÜBERGABE</a>", u16::to_le_bytes)),
        Record::new(utf_16("<a>ÜBERGABE</a>", u16::to_be_bytes)),
        Record::new(declared("ISO-8859-1", "ÜBERGABE")),
        Record::new(declared("ISO-8859-2", "ŁÓDŹ")),
        Record::new(declared("windows-1251", "ПРИВЕТ")),
        Record::new("ΟΔΟΣ привет (a.b)*"),
        // Their bytes spell other things in other encodings: ä, é, °, Ã; and qq, zz.
        Record::new("中 阿 ðÿ"),
        Record::new(utf_16("\u{feff}煱空", u16::to_le_bytes)),
        // Half a byte on, these digits spell jj.
        Record::new(b"\0\x06\xa6\xa0".to_vec()),
        Record::new(longest.clone()),
        Record::new(utf_16(&longest_ascii, u16::to_le_bytes)),
        Record::new(declared("iso-8859-5", &longest)),
        // With no declaration, such bytes are shown as Windows-1252.
        Record::new([encoded(ISO_8859_2, "ŁÓDŹ "), encoded(WINDOWS_1251, "ПРИВЕТ")].concat()),
        Record::keyed(encoded(WINDOWS_1252, "BÜHNE"), ""),
    ];
    let count = records.len();
    queue.send(records);
    let siding = scenario.start();
    siding.await_parked("status=hold", count);

    let handovers = &[2, 3, 4, 5, 6, 7, 8][..];
    for (text, expected) in [
        ("WO-1003/Bühne", &[0][..]),
        ("o-100", &[0]),
        ("bühne", &[0, 19]),
        ("wo-1003 ", &[0]),
        ("\t1003\u{a0}\r\n", &[0]),
        ("KÖLN", &[1]),
        ("größe", &[]),
        ("grösse FEHLT", &[1]),
        ("übergabe", handovers),
        ("ÜBERGABE ", handovers),
        ("BERgabe", handovers),
        ("ubergabe", &[]),
        ("übergabe halle", &[2]),
        ("FÜR 5 €", &[3]),
        ("😀", &[4]),
        ("привет", &[5, 10, 11]),
        ("łódź", &[9]),
        ("£ód¬", &[18]),
        ("οδος", &[11]),
        ("(A.B)*", &[11]),
        ("т (a.b)*", &[11]),
        ("т .a", &[]),
        ("中", &[12]),
        ("ä", &[]),
        ("é", &[]),
        ("°", &[]),
        ("qq", &[]),
        ("zz", &[]),
        ("煱", &[13]),
        ("jj", &[]),
        (&longest.to_uppercase(), &[15, 17]),
        (&longest_ascii.to_lowercase(), &[16]),
        ("   ", &[]),
    ] {
        let found = siding.list("/parked", &serde_urlencoded::to_string([("text", text)]).unwrap());
        let mut offsets = Vec::from_iter(found.iter().map(|message| message["offset"].as_i64().unwrap()));
        offsets.sort_unstable();
        assert_eq!(offsets, expected, "{text:?}");
    }

    // Groups, a bulk action's count and the action itself go by the same matches.
    assert_eq!(siding.list("/error-groups", "text=%C3%BCbergabe+")[0]["count"], handovers.len());
    for dry_run in [true, false] {
        let request = json!({ "action": "delete", "filter": { "text": "übergabe " }, "dry_run": dry_run });
        assert_eq!(siding.post("/parked/bulk", request).is(200).json()["count"], handovers.len());
    }
    assert_eq!(siding.list("/parked", "status=deleted&text=bergabe").len(), handovers.len());
}

#[test]
fn a_search_reads_keys_errors_and_payloads_as_a_person_does_on_sqlite() {
    a_search_reads_keys_errors_and_payloads_as_a_person_does(&Scenario::new());
}

#[test]
fn a_search_reads_keys_errors_and_payloads_as_a_person_does_on_postgres() {
    let scenario = Scenario::new();
    scenario.use_postgres();
    a_search_reads_keys_errors_and_payloads_as_a_person_does(&scenario);
}
