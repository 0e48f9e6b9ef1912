//! The `file` and `kafka` end points.

use std::{collections::BTreeMap, fs, path::Path};

use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    message::Headers,
};
use serde_json::json;

use super::{await_down, held_errors, queue_to, tombstone};
use crate::support::*;

/// Names and contents, once there are exactly `count` files.
#[track_caller]
fn await_files(folder: &Path, count: usize) -> BTreeMap<String, String> {
    within(PATIENCE, &format!("{count} files"), || {
        let read =
            |entry: fs::DirEntry| Some((entry.file_name().into_string().ok()?, fs::read_to_string(entry.path()).ok()?));
        let files: BTreeMap<_, _> = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(read).collect();
        let is_done = files.len() == count && files.keys().all(|name| !name.starts_with('.'));
        if is_done { Ok(files) } else { Err(format!("{files:?}")) }
    })
}

#[test]
fn a_file_gets_maximos_name_once_its_folder_can_be_made() {
    let scenario = Scenario::new();
    scenario.configure("endpoints.files = { type = 'file', directory = 'out' }");
    let obstacle = scenario.file("out", "a file where the folder should be");
    let published = Record::new("<PublishMXPO/>").header("system", "SAP").header("interface", "MXPOInterface");
    queue_to(&scenario, "files", 1).topic.produce(None, [published, Record::new("{}")]);
    await_down(&scenario.start(), "files", "cannot write to");
    fs::remove_file(&obstacle).unwrap();
    let files = Vec::from_iter(await_files(Path::new(&obstacle), 2));
    assert!(files[0].0.starts_with("SAP_MXPOInterface_files-") && files[0].0.ends_with("-0-0.xml"), "{files:?}");
    assert!(files[1].0.starts_with("files-") && files[1].0.ends_with("-0-1.json"), "{files:?}");
    assert_eq!([&files[0].1, &files[1].1], ["<PublishMXPO/>", "{}"]);
}

#[test]
fn a_name_stays_in_the_folder_a_repeat_adds_nothing_and_no_file_is_overwritten_unasked() {
    let scenario = Scenario::new();
    scenario.configure("endpoints.files = { type = 'file', directory = 'out', name = '{{ key }}.txt' }");
    let records = [("../up", "kept in"), ("a", "first"), ("a", "first"), ("a", "second"), (&"n".repeat(300), "long")];
    queue_to(&scenario, "files", 1).topic.produce(None, records.map(|(key, body)| Record::keyed(key, body)));
    let (siding, folder) = (scenario.start(), scenario.folder().join("out"));
    let errors = held_errors(&siding, 2);
    assert!(errors[0].contains("taken by other content") && errors[1].contains("304 bytes"), "{errors:?}");
    assert_eq!(json!(await_files(&folder, 2)), json!({ "%2E.%2Fup.txt": "kept in", "a.txt": "first" }));

    scenario.configure("endpoints.files.overwrite = true");
    siding.restart();
    siding.cli(&["parked", "retry", &id(&siding.await_parked("status=hold", 2)[0])]).succeeds();
    eventually("the file to be replaced", || await_files(&folder, 2)["a.txt"] == "second");
}

#[test]
fn a_record_reaches_another_topic_with_its_key_and_headers_once_that_topic_exists() {
    let scenario = Scenario::new();
    let copy = Topic::named(&scenario.services, &unique("copy"));
    scenario.configure(&format!("endpoints.relay = {{ type = 'kafka', topic = '{}' }}", copy.name));
    let mut first = Record::keyed(b"\xff\x00", "value").header("twice", "1").header("twice", b"\xfe");
    first.headers.push((b"null".into(), None));
    let records =
        [first.clone(), tombstone("gone"), Record::keyed("large", vec![b'x'; 100_000]), Record::new("keyless")];
    let settings = "mode = 'continuous'\nconcurrency = 1\nmax_try_count = 1\nendpoint = 'relay'";
    scenario.queue("relay", 1, settings).topic.produce(None, records);
    let siding = scenario.start();
    await_down(&siding, "relay", "does not exist");
    copy.create(1, &[("max.message.bytes", "50000"), ("cleanup.policy", "compact")]);
    let errors = held_errors(&siding, 2);
    assert!(errors[0].contains("larger than topic") && errors[1].contains("needs a key"), "{errors:?}");

    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", scenario.services.kafka()).set("group.id", unique("reader"));
    let (reader, mut start) = (config.create::<BaseConsumer>().unwrap(), TopicPartitionList::new());
    start.add_partition_offset(&copy.name, 0, Offset::Beginning).and_then(|()| reader.assign(&start)).unwrap();
    let mut copies = [(); 2].map(|()| reader.poll(PATIENCE).unwrap().unwrap().detach());
    copies.sort_by_key(|copy| copy.payload().is_none());
    assert_eq!((copies[0].key(), copies[0].payload()), (first.key.as_deref(), first.value.as_deref()));
    assert_eq!((copies[1].key(), copies[1].payload()), (Some(&b"gone"[..]), None));
    let mut headers: Vec<(Vec<u8>, _)> =
        copies[0].headers().unwrap().iter().map(|header| (header.key.into(), header.value.map(Vec::from))).collect();
    assert_eq!((headers.pop().unwrap().0, headers), (b"Idempotency-Key".into(), first.headers));
}
