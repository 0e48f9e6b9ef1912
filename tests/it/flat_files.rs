//! CSV and Maximo's flat files, in and out. `src/table/tests.rs` has the ways in which a file may be written.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

const ROWS: &str = "rows.POLINE = ['POLINENUM', 'POLINE_DESCRIPTION']";

fn scenario(keys: &str) -> Scenario {
    let scenario = Scenario::new();
    scenario.unchecked();
    fs::create_dir(scenario.folder().join("inbox")).unwrap();
    scenario.configure(&format!("[sources.drop]\ntype = 'directory'\ndirectory = 'inbox'\nmin_age = '0s'\n{keys}"));
    scenario
}

#[test]
fn a_flat_file_from_excel_reaches_maximo_and_a_bad_rows_parent_does_once_it_is_edited() {
    let scenario = scenario(&format!("file_format = 'maximo-flat'\ngroup_by = ['PONUM']\n{ROWS}\nqueue = 'sqin'"));
    let maximo = Maximo::behind(&scenario);
    scenario.configure("endpoints.maximo.object_structure = 'MXPO'");
    let keys = "mode = 'sequential'\nformat = 'maximo'\ndirection = 'inbound'\nstart = 'earliest'\nendpoint = 'maximo'";
    scenario.queue("sqin", 1, keys);
    scenario.file("inbox/a.csv", b"SAP;MXPO;Add;EN\r\nPONUM\r\nK\xf6ln\r\n");
    scenario.file(
        "inbox/b.csv",
        "\u{feff}SAP;MXPOInterface;AddChange;EN\r\nPONUM;SITEID;POLINENUM;POLINE_DESCRIPTION\r\n001;Köln;1;\"Seal; red\"\r\n\
         001;Köln;2;Hose\r\n;;;\r\n002;Ulm;1;Nut\r\n002;Ulm;2;Bolt; long\r\n003;Bonn;;\r\n",
    );
    let siding = scenario.start();
    let order = |number: &str, site: &str, lines: &[&str]| {
        let line = |(text, number): (&&str, u8)| json!({"polinenum": number.to_string(), "description": text});
        json!({"_action": "AddChange", "ponum": number, "siteid": site, "poline": Vec::from_iter(lines.iter().zip(1..).map(line))})
    };
    let applied =
        |count| Vec::from_iter(maximo.await_applied(count).iter().map(|it| it.body.parse::<Value>().unwrap()));
    assert_eq!(applied(2), [order("001", "Köln", &["Seal; red", "Hose"]), order("003", "Bonn", &[])]);
    siding.await_api("/systems", |page| {
        page["items"][0]["system"] == "SAP" && page["items"][0]["interface"] == "MXPOInterface"
    });
    siding.await_api("/sources", |page| text(&page["items"][0]["reason"]).contains("line 3 is not UTF-8"));

    let held = siding.await_parked("queue=drop&status=hold&system=SAP", 1).remove(0);
    assert!(text(&held["error"]).starts_with("line 7: cell 5 has a value"), "{held}");
    let path = format!("/parked/{}", id(&held));
    siding.post(&format!("{path}/retry"), json!({})).is(200);
    siding.await_api(&path, |row| row["status"] == "hold");
    let rows = siding.call("GET", &format!("{path}/payload"), None, "").is(200).text();
    siding.call("PUT", &format!("{path}/payload"), None, rows.replace("Bolt; long", "\"Bolt; long\"")).is(200);
    siding.post(&format!("{path}/retry"), json!({})).is(200);
    assert_eq!(applied(3)[2], order("002", "Ulm", &["Nut", "Bolt; long"]));
}

#[test]
fn a_large_csv_carries_on_after_a_stop_with_no_row_repeated_and_each_with_its_line() {
    const COUNT: usize = 20_000;
    let scenario = scenario("file_format = 'csv'");
    let topic = Topic::named(&scenario.services, &unique("rows"));
    topic.create(1, &[]);
    scenario.configure(&format!("sources.drop.topic = '{}'", topic.name));
    let rows = String::from_iter((0..COUNT).map(|n| format!("{n},\"two\r\nlines\"\r\n")));
    scenario.file("inbox/rows.csv", format!("Report\r\nn,text\r\n{rows}"));
    let (siding, tail) = (scenario.start(), Tail::of(&scenario.services, &topic.name));
    eventually("the first batch", || topic.watermarks(0).1 > 0);
    siding.restart();
    for n in 0..COUNT {
        let record = tail.next();
        assert_eq!(record.header_text("file-line").unwrap(), (3 + 2 * n).to_string());
        assert_eq!(record.value.unwrap(), format!(r#"{{"n":"{n}","text":"two\r\nlines"}}"#).into_bytes());
    }
    eventually("it has moved", || scenario.folder().join("inbox/done/rows.csv").exists());
    assert_eq!(topic.watermarks(0).1, COUNT as i64);
}

#[test]
fn what_a_file_end_point_writes_a_folder_reads_back() {
    let scenario = scenario(&format!("file_format = 'maximo-flat'\ngroup_by = ['PONUM']\n{ROWS}\nqueue = 'back'"));
    scenario.configure(&format!(
        "[endpoints.flat]\ntype = 'file'\ndirectory = 'inbox'\nfile_format = 'maximo-flat'\nseparator = '|'
         columns = ['PONUM', 'DESCRIPTION']\n{ROWS}"
    ));
    let back = scenario.queue("back", 1, "mode = 'sequential'\nactive = false");
    let xml = r#"<PublishMXPO xmlns="http://www.ibm.com/maximo" transLanguage="DE"><MXPOSet><PO action="Add"><PONUM>1</PONUM>
        <DESCRIPTION>a|b</DESCRIPTION><POLINE><POLINENUM>1</POLINENUM><DESCRIPTION>5"</DESCRIPTION></POLINE>
        <POLINE><POLINENUM>2</POLINENUM></POLINE></PO></MXPOSet></PublishMXPO>"#;
    let published = |payload: &str| Record::new(payload).header("system", "SAP").header("interface", "MXPO");
    let out = scenario.queue("out", 1, "mode = 'continuous'\nendpoint = 'flat'");
    out.topic.produce(None, [published(xml), published(r#"{"wonum": 1}"#)]);
    let (siding, tail) = (scenario.start(), Tail::of(&scenario.services, &back.topic.name));
    assert!(text(&siding.await_parked("queue=out&status=hold", 1)[0]["error"]).contains("none of the columns"));

    let first = tail.next();
    let lines = json!([{"polinenum": "1", "description": "5\""}, {"polinenum": "2", "description": ""}]);
    let wanted = json!({"_action": "Add", "ponum": "1", "description": "a|b", "poline": lines});
    assert_eq!(first.value.as_deref().unwrap(), wanted.to_string().as_bytes());
    let content = |record: &Record| {
        let name = record.header_text("file-name").unwrap();
        assert!(name.starts_with("SAP_MXPO_out-") && name.ends_with(".dat"), "{name}");
        let read = || fs::read_to_string(scenario.folder().join("inbox/done").join(name)).map_err(|it| it.to_string());
        within(PATIENCE, "the file to move", read)
    };
    let file = "SAP|MXPO|Add|DE\nPONUM|DESCRIPTION|POLINENUM|POLINE_DESCRIPTION\n1|\"a|b\"|1|\"5\"\"\"\n1|\"a|b\"|2|\n";
    assert_eq!(content(&first), file);
    out.topic.produce(None, [first]);
    assert_eq!(content(&tail.next()), file);
}
