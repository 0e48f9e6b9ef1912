//! The `directory` source, and how the store treats a source's parked rows.

use std::{
    fs::{self, File},
    io::Read as _,
    time::SystemTime,
};

use crate::support::*;

/// Source `drop` reads `inbox` into a topic, which does not exist yet. A file is finished after an hour.
fn scenario(keys: &str) -> (Scenario, Topic) {
    let scenario = Scenario::new();
    let topic = Topic::named(&scenario.services, &unique("dropped"));
    fs::create_dir(scenario.folder().join("inbox")).unwrap();
    let source = format!("type = 'directory'\ndirectory = 'inbox'\nmin_age = '1h'\ntopic = '{}'", topic.name);
    scenario.configure(&format!("[sources.drop]\n{source}\n{keys}"));
    (scenario, topic)
}

fn put(scenario: &Scenario, name: &str, content: impl AsRef<[u8]>, hours_old: u64) {
    let path = scenario.file(&format!("inbox/{name}"), content);
    File::open(path).unwrap().set_modified(SystemTime::now() - seconds(3600 * hours_old)).unwrap();
}

fn names(scenario: &Scenario, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(scenario.folder().join(folder)).into_iter().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn await_reason(siding: &Siding, part: &str) {
    siding.await_api("/sources", |page| page["items"][0]["reason"].as_str().is_some_and(|text| text.contains(part)));
}

#[test]
fn finished_files_go_oldest_first_and_move_only_once_kafka_has_them() {
    let (scenario, topic) = scenario("pattern = '*.xml'\nsystem = 'SAP'");
    for (name, hours_old) in [("a.xml", 2), ("b.xml", 3), ("growing.xml", 0), ("other.txt", 4), (".hidden.xml", 4)] {
        put(&scenario, name, name, hours_old);
    }
    let siding = scenario.start();
    await_reason(&siding, "does not exist");
    assert_eq!(names(&scenario, "inbox").len(), 5);

    topic.create(1, &[]);
    let tail = Tail::of(&scenario.services, &topic.name);
    let first = tail.next();
    assert_eq!([first.header_text("file-name"), first.header_text("system")], [Some("b.xml"), Some("SAP")]);
    assert_eq!(tail.texts(1), ["a.xml"]);
    eventually("both have moved", || names(&scenario, "inbox/done") == ["a.xml", "b.xml"]);
    assert_eq!(names(&scenario, "inbox"), [".hidden.xml", "done", "growing.xml", "other.txt"]);

    put(&scenario, "a.xml", "another", 2);
    assert_eq!(tail.texts(1), ["another"]);
    eventually("the first of that name is kept", || names(&scenario, "inbox/done").len() == 3);
}

#[test]
fn a_file_that_cannot_be_moved_is_not_sent_again_even_after_a_restart() {
    let (scenario, topic) = scenario("lines = true\ndone_directory = 'done'\nschedule = '7d'");
    topic.create(1, &[]);
    let obstacle = scenario.file("done", "a file where the folder should be");
    put(&scenario, "rows.csv", (0..2500).map(|number| format!("{number}\r\n")).collect::<String>(), 2);
    let (siding, tail) = (scenario.start(), Tail::of(&scenario.services, &topic.name));
    await_reason(&siding, "cannot be moved");
    siding.stop();
    fs::remove_file(obstacle).unwrap();
    siding.start();
    siding.await_api("/sources", |page| page["items"][0]["next_run_at"].is_string());
    assert_eq!(names(&scenario, "done"), ["rows.csv"]);

    put(&scenario, "more.csv", "2500", 2);
    throughout(seconds(2), "it waits for its schedule", || names(&scenario, "inbox") == ["more.csv"]);
    siding.cli(&["source", "run", "drop"]).succeeds();
    assert!(tail.texts(2501).into_iter().eq((0..=2500).map(|number| number.to_string())));
}

#[test]
fn a_done_folder_that_is_the_inbox_and_lines_in_utf_16_are_refused_with_their_cause() {
    let (scenario, topic) = scenario("lines = true\ndone_directory = 'done'");
    topic.create(1, &[]);
    let done = scenario.folder().join("done");
    std::os::unix::fs::symlink("inbox", &done).unwrap();
    put(&scenario, "wide.csv", "a\0\n\0b\0", 3);
    put(&scenario, "plain.csv", "plain", 2);
    let siding = scenario.start();
    await_reason(&siding, "done_directory leads to");
    fs::remove_file(done).unwrap();
    await_reason(&siding, "it is UTF-16");
    assert_eq!(Tail::of(&scenario.services, &topic.name).texts(1), ["plain"]);
    assert_eq!(names(&scenario, "inbox"), ["wide.csv"]);
}

#[test]
fn a_folder_and_siding_send_make_the_same_messages_of_a_file_and_refuse_the_same_files() {
    let (scenario, topic) = scenario("lines = true");
    topic.create(1, &[]);
    let orders = scenario.queue("orders", 1, "mode = 'continuous'\nactive = false");
    let lines: Vec<_> = (0..1500).map(|number| format!(" Köln {number}\r")).collect();
    let text = format!("\u{feff}{}\r\n \r\n", lines.join("\r\n"));
    let mut gzip = Vec::new();
    flate2::read::GzEncoder::new(text.as_bytes(), flate2::Compression::fast()).read_to_end(&mut gzip).unwrap();
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let siding = scenario.start();
    let tails = [&topic, &orders.topic].map(|topic| Tail::of(&scenario.services, &topic.name));
    let send = |file: &[u8]| run(&mut siding.client(&["send", "orders", "--lines"]), file);

    for (file, cause) in [(&b"first\rsecond\r"[..], "carriage returns"), (&gzip[..gzip.len() - 9], "damaged gzip")] {
        put(&scenario, "refused", file, 3);
        await_reason(&siding, cause);
        assert!(send(file).exits(2).stderr.contains(cause));
    }
    for (name, file) in [("a.txt", text.as_bytes()), ("b.gz", &gzip), ("c.txt", &utf16)] {
        put(&scenario, name, file, 2);
        send(file).succeeds();
        assert!(tails.iter().all(|tail| tail.texts(lines.len()) == lines), "{name}");
    }
    eventually("only the refused file is left", || names(&scenario, "inbox") == ["done", "refused"]);
    assert_eq!([&topic, &orders.topic].map(|topic| topic.watermarks(0).1), [4500; 2]);
}

#[test]
fn what_kafka_refuses_is_parked_and_keeps_its_source_from_being_removed() {
    let (scenario, topic) = scenario("max_parked = 1");
    topic.create(1, &[("max.message.bytes", "100000")]);
    put(&scenario, "large", "x".repeat(200_000), 3);
    put(&scenario, "small", "small", 2);
    let siding = scenario.start();
    let held = siding.await_parked("queue=drop", 1).remove(0);
    assert!(siding.cli(&["parked", "show", &id(&held)]).succeeds().stdout.contains("max.message.bytes"));
    await_reason(&siding, "max_parked");
    siding.await_api("/alerts", |page| page["items"].as_array().unwrap().len() == 2);
    assert_eq!(siding.alerts("messages_held")[0]["subject"], format!("drop/{}", held["error_group"].as_str().unwrap()));
    siding.stop();

    let without = scenario.file("without.toml", "");
    let config = fs::read_to_string(scenario.folder().join("queues.toml")).unwrap();
    fs::write(&without, config.replace("sources.drop", "sources.renamed")).unwrap();
    let refusal = run(binary().args(["serve", "-c", &without]), b"").exits(1).stderr;
    assert!(refusal.contains("source drop has 1 parked") && refusal.contains("[sources.drop]"), "{refusal}");

    siding.start();
    siding.cli(&["parked", "delete", &id(&held)]).succeeds();
    assert_eq!(Tail::of(&scenario.services, &topic.name).texts(1), ["small"]);
}

#[test]
fn a_single_run_carries_a_file_through_a_queues_envelope_to_its_end_point() {
    let (scenario, _) = scenario("system = 'SAP'\ninterface = 'MXPO'");
    scenario.unchecked();
    let keys = "mode = 'sequential'\nformat = 'maximo'\ndirection = 'inbound'\nstart = 'earliest'\nendpoint = 'out'";
    let queue = scenario.queue("sqin", 1, keys);
    scenario.unset("sources.drop.topic");
    scenario.configure("sources.drop.queue = 'sqin'\nendpoints.out = { type = 'file', directory = 'out' }");
    fs::create_dir(scenario.folder().join("out")).unwrap();
    put(&scenario, "po.xml", "<PO/>", 2);
    run(&mut scenario.command(&["serve", "--once"]), b"").succeeds();

    let envelope = Tail::of(&scenario.services, &queue.topic.name).next().value.unwrap();
    let envelope: serde_json::Value = serde_json::from_slice(&envelope).unwrap();
    assert_eq!([&envelope["SENDER"], &envelope["INTERFACE"]], ["SAP", "MXPO"]);
    let written = scenario.folder().join("out").join(&names(&scenario, "out")[0]);
    assert_eq!(fs::read_to_string(written).unwrap(), "<PO/>");
}
