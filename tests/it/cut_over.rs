//! The steps of docs/maximo.md: from Maximo's settings, through a shadow, to the first delivery.

use std::{fs, path::Path, process::Command};

use base64::{Engine as _, prelude::BASE64_STANDARD as BASE64};
use serde_json::json;

use crate::support::*;

/// Each of the fixture's files, as `save` leaves it, in a folder `export`.
fn export(folder: &Path, save: impl Fn(&str, String) -> (String, Vec<u8>)) {
    fs::create_dir_all(folder.join("export")).unwrap();
    for file in fs::read_dir(repository("tests/fixtures/maximo")).unwrap().map(|entry| entry.unwrap().path()) {
        let (name, bytes) = save(file.file_name().unwrap().to_str().unwrap(), fs::read_to_string(&file).unwrap());
        fs::write(folder.join("export").join(name), bytes).unwrap();
    }
}

fn siding_in(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = binary();
    command.current_dir(folder).args(arguments);
    command
}

fn converted(save: impl Fn(&str, String) -> (String, Vec<u8>)) -> (Output, String) {
    let folder = tempfile::tempdir().unwrap();
    export(folder.path(), save);
    let output = run(&mut siding_in(folder.path(), &["init", "--from-maximo", "export"]), b"");
    if output.code == Some(0) {
        let checked = run(&mut siding_in(folder.path(), &["check"]), b"").succeeds().stdout;
        assert!(!checked.contains("processor of no queue"), "{checked}");
    }
    (output, fs::read_to_string(folder.path().join("queues.toml")).unwrap_or_default())
}

#[test]
fn maximos_settings_become_a_configuration_with_no_secret_and_a_list_of_the_rest() {
    let (output, text) = converted(|name, text| (name.into(), text.into()));
    let (said, config) =
        (output.succeeds().stdout, serde_json::to_value(text.parse::<toml::Table>().unwrap()).unwrap());
    assert!(!text.contains("-secret") && !said.contains("-secret"), "{text}");
    let (cqin, kafka) = (&config["queues"]["cqin"], &config["providers"]["kafka1"]);
    assert_eq!(
        [&kafka["bootstrap_servers"], &kafka["password"]],
        ["kafka-0.example.com:9092,kafka-1.example.com:9092", "${KAFKA1_PASSWORD:-not-set}"]
    );
    let schedules = [&cqin["schedule"], &cqin["instances"]["1"]["schedule"], &cqin["retry_schedule"]];
    assert_eq!(schedules.map(|schedule| &self::text(schedule)[..2]), ["1m", "5m", "1h"]);
    assert_eq!([&config["queues"]["sqin"]["mode"], &config["queues"]["sqin"]["compression"]], ["sequential", "none"]);
    assert_eq!(column(config["sources"]["meaweb"]["routes"].as_array().unwrap(), "queue"), ["cqin", "sqin"]);
    let routes = config["processors"]["to_destination"]["routes"].as_array().unwrap();
    assert_eq!(column(routes, "endpoint"), ["saphttp", "gissoap", "xmlout"]);
    assert_eq!(routes[1]["interface"], "MXASSETInterface");
    for lack in [
        "jms/maximo",
        "ops@example.com",
        "1M,0,0",
        "OwnProcessor",
        "OLD, which is disabled",
        "HEADERS",
        "EJB",
        "MXLOCInterface to GIS",
    ] {
        assert!(said.split_once("Not carried over").unwrap().1.contains(lack) && text.contains(lack), "{lack}: {said}");
    }

    let as_excel_saves = |name: &str, text: String| {
        let mut writer = csv::WriterBuilder::new()
            .delimiter(b';')
            .flexible(true)
            .terminator(csv::Terminator::CRLF)
            .from_writer(Vec::new());
        let rows = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes()).into_records();
        for (number, row) in rows.map(Result::unwrap).enumerate() {
            writer
                .write_record(row.iter().map(|cell| if number == 0 { cell.to_lowercase() } else { cell.into() }))
                .unwrap();
        }
        let name = format!("maximo.{}", name.to_lowercase().replace(".csv", "_203001310800.txt"));
        (
            name,
            ["\u{feff}Export of January, 2030;;\r\n;;\r\n".as_bytes(), &writer.into_inner().unwrap(), b";;\r\n"]
                .concat(),
        )
    };
    assert_eq!(converted(as_excel_saves).1, text);
    let (alone, _) =
        converted(|name, text| (if name == "MAXQUEUE.csv" { name.into() } else { "other".into() }, text.into()));
    assert!(alone.succeeds().stdout.contains("all that MAXENDPOINT says"));
    let (refused, written) = converted(|name, text| (name.into(), text.replace("cqin,0,1", "cqin,maybe,1").into()));
    assert!(refused.exits(1).stderr.contains("ISSEQUENTIAL of p01-manage-cqin") && written.is_empty());
}

fn published(destination: &str, key: Option<&str>, number: u32) -> Record {
    let payload = BASE64.encode(format!("<PO><PONUM>{number}</PONUM></PO>"));
    let envelope =
        json!({"INTERFACE": "MXPOInterface", "SENDER": "MX", "destination": destination, "payload": payload})
            .to_string();
    key.map_or_else(|| Record::new(envelope.clone()), |key| Record::keyed(key, envelope.clone()))
}

#[test]
fn a_cut_over_is_rehearsed_from_the_export_to_the_first_delivery() {
    let (scenario, hook) = (Scenario::new(), Target::start());
    let (folder, name) = (scenario.folder().to_owned(), &scenario.name);
    let [cqout, cqin, _sqin] = ["cqout", "cqin", "sqin"].map(|queue| {
        let topic = Topic::named(&scenario.services, &format!("{name}-{queue}"));
        topic.create(1, &[]);
        topic
    });
    export(&folder, |file, text| {
        let own = format!("PROVIDER,PROPNAME,PROPVALUE\nKAFKA1,BOOTSTRAPSERVERS,{}\n", scenario.services.kafka());
        let text = if file.starts_with("MSGHUB") { own } else { text.replace("p01-manage", name) };
        (
            file.into(),
            text.replace("https://sap.example.com", &scenario.target.url())
                .replace("https://gis.example.com", &scenario.target.url())
                .into(),
        )
    });
    run(&mut siding_in(&folder, &["init", "--from-maximo", "export"]), b"").succeeds();
    fs::create_dir(folder.join("drop")).unwrap();
    fs::write(folder.join("drop/a.xml"), "<a/>").unwrap();
    let site = format!(
        "[service]\nname = '{name}'\nlisten = '127.0.0.1:0'\n[endpoints.maximo]\nurl = '{}'\n",
        scenario.target.url()
    );
    let acting = format!(
        "[alerts.hook]\ntype = 'webhook'\nurl = '{}'\n[sources.drop]\ntype = 'directory'\ndirectory = 'drop'\nqueue = 'cqin'\n",
        hook.url()
    );
    scenario.file("site.toml", format!("{site}{acting}[queues.cqout]\nstart = 'earliest'"));
    let command =
        move |arguments: &[&str]| siding_in(&folder, &[arguments, &["-c", "queues.toml", "-c", "site.toml"]].concat());

    cqout.produce(
        None,
        [
            published("SAP", Some("a"), 1),
            published("NEW", Some("a"), 2),
            published("SAP", Some("b"), 3),
            published("SAP", None, 4),
            published("ARCHIVE", Some("a"), 5),
        ],
    );
    let as_shadow = command.clone();
    let shadow = scenario.start_with(move || as_shadow(&["serve", "--shadow"]));
    shadow.await_api("/shadow", |report| report["queues"][2]["read"] == 5 && report["queues"][2]["lag"] == 0);
    let report = shadow.cli(&["shadow", "report", "--json"]).json()["queues"][2].take();
    let sap = json!({"system": "SAP", "interface": "MXPOInterface", "route": 1, "endpoint": "saphttp", "would_send": 3, "would_skip": 0, "would_hold": 0});
    assert_eq!(
        [&report["routes"][0], &report["without_lane"], &report["busiest_keys"][0]],
        [&sap, &json!(1), &json!({"key": "a", "count": 3})]
    );
    assert!(
        shadow.cli(&["shadow", "report"]).succeeds().stdout.contains("takes system NEW and interface MXPOInterface")
    );
    for page in ["/", "/parked", "/tracking", "/shadow", "/parked?nonsense=1"] {
        assert!(shadow.request("GET", page, &[], "").text().contains("This is a shadow"), "{page}");
    }
    shadow.request("POST", "/meaweb/esqueue/SAP/MXITEMInterface", &[], "<a/>").is(409);
    shadow.call("POST", "/queues/cqin/messages", None, "<a/>").is(409);
    shadow.cli(&["alerts", "test"]).exits(1);
    shadow.cli(&["reload"]).succeeds();
    shadow.call("POST", "/queues/cqin/messages", None, "<a/>").is(409);
    shadow.stop();
    assert_eq!(run(&mut command(&["serve", "--shadow", "--once", "--json"]), b"").json()["queues"][2]["read"], 5);
    let exists = |name: &str| scenario.folder().join(name).exists();
    assert!(scenario.target.requests().is_empty() && hook.requests().is_empty() && cqin.watermarks(0).1 == 0);
    assert_eq!(["siding.db", "out", "drop/a.xml"].map(exists), [false, false, true]);

    // Maximo has processed the first two. Had the shadow committed in the real group, `start` would have no effect.
    scenario.file("site.toml", format!("{site}[queues.cqout]\nactive = true\nstart = {{ 0 = 2 }}"));
    let starts = || run(&mut command(&["check", "--connect"]), b"").succeeds().stdout;
    let checked = starts();
    assert!(
        checked.contains("cqout: partition 0 will start at offset 2 (`start` says so), with 3 messages to deliver"),
        "{checked}"
    );
    assert!(
        checked.contains("cqin: partition 0 is inactive, and would start at offset 0 (`start` is latest)"),
        "{checked}"
    );
    run(&mut command(&["serve", "--once"]), b"").succeeds();
    assert_eq!(scenario.target.accepted(), ["<PO><PONUM>3</PONUM></PO>", "<PO><PONUM>4</PONUM></PO>"]);
    assert!(exists("out") && starts().contains("at offset 5 (its position in the database), with 0 messages"));
}
