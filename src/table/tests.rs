use std::io::{Cursor, Read as _};

use encoding_rs::{UTF_8, WINDOWS_1252};
use serde_json::{Value, json};

use super::{Content, GROUP_ROWS, Reader, flat_file};
use crate::{
    codec::lines::Position,
    config::{FileFormat, FlatFile, Grouping},
    expr::Message,
    model::{MessageId, QueueName, Record},
};

const CLEAN: &str = "wonum,site,note\n0017,Köln,\"a, \"\"b\"\"\"\n18,Bonn,\n19,Ulm,1.50\n";

fn names(list: &str) -> Vec<String> {
    list.split_terminator(',').map(String::from).collect()
}

fn csv() -> FileFormat {
    FileFormat {
        is_maximo: false,
        separator: None,
        encoding: UTF_8,
        columns: Vec::new(),
        grouping: Grouping::default(),
    }
}

fn orders() -> FileFormat {
    let rows = vec![("POLINE".into(), names("POLINENUM,POLINE_DESCRIPTION")), ("POTERM".into(), names("TERMID"))];
    FileFormat { is_maximo: true, grouping: Grouping { group_by: names("PONUM"), rows }, ..csv() }
}

fn open(file: impl AsRef<[u8]>, format: &FileFormat, at: Position) -> Result<Option<Reader>, String> {
    Reader::open(Cursor::new(file.as_ref().to_vec()), format, at).map_err(|error| error.to_string())
}

fn next(reader: &mut Reader) -> Option<(u64, Value)> {
    let item = reader.next_item().unwrap()?;
    let content = match item.content {
        Content::Json(json) => serde_json::from_slice(&json).unwrap(),
        Content::Bad { fault, .. } => fault.into(),
    };
    Some((item.start.lines + 1, content))
}

/// Each message, or its fault as a string.
fn read(file: impl AsRef<[u8]>, format: &FileFormat) -> Result<Vec<Value>, String> {
    let Some(mut reader) = open(file, format, Position::default())? else { return Ok(Vec::new()) };
    Ok(std::iter::from_fn(|| next(&mut reader)).map(|(_, content)| content).collect())
}

#[test]
fn a_file_as_it_is_saved_or_typed_gives_the_messages_of_a_clean_one() {
    let wanted = [
        json!({"wonum": "0017", "site": "Köln", "note": "a, \"b\""}),
        json!({"wonum": "18", "site": "Bonn", "note": ""}),
        json!({"wonum": "19", "site": "Ulm", "note": "1.50"}),
    ];
    let parted = |separator: &str| CLEAN.replace(", ", "\0").replace(',', separator).replace('\0', ", ");
    let texts = [
        CLEAN.into(),
        format!("\u{feff}{}\x1a", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().into(),
        parted(";"),
        parted("\t"),
        format!("sep=~\n{}", parted("~")),
        format!("Work orders,,\n,,\n{CLEAN},,\n\n"),
        format!("Work orders, March\n\n{}", parted(";")),
        format!("Exported by,Ann\n{CLEAN}"),
        format!("Work orders,March,\n{CLEAN}"),
        CLEAN.replace('\n', ",,\n"),
        format!("wonum,site,note\n{CLEAN}"),
        CLEAN.replace("wonum,site", " wonum , site").replace(",Bonn", ", Bonn "),
        CLEAN.replace("19,", "wonum,site,note\n19,"),
    ];
    let utf16 = format!("\u{feff}{}", parted("\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut gzip = Vec::new();
    flate2::read::GzEncoder::new(CLEAN.as_bytes(), flate2::Compression::fast()).read_to_end(&mut gzip).unwrap();
    for file in texts.map(String::into_bytes).into_iter().chain([utf16, gzip]) {
        assert_eq!(read(&file, &csv()).as_deref(), Ok(&wanted[..]), "{}", file.escape_ascii());
    }
    let western = FileFormat { encoding: WINDOWS_1252, ..csv() };
    assert_eq!(read(WINDOWS_1252.encode(CLEAN).0, &western).unwrap(), wanted);
    assert_eq!(read(format!("\u{feff}{CLEAN}"), &western).unwrap(), wanted);
    let named = FileFormat { columns: names("wonum,site"), ..csv() };
    assert_eq!(read(format!("Exported,2030-01-01\n{}", CLEAN.replace("wonum", "WONUM")), &named).unwrap(), wanted);
    assert_eq!([read("", &csv()), read("a,b\n", &csv())], [Ok(vec![]), Ok(vec![])]);
}

#[test]
fn a_doubtful_file_is_refused_whole_with_its_cause() {
    let late_damage = [CLEAN.repeat(10_000).as_bytes(), b"\xfc"].concat();
    let joined = "A,B,Add\nPONUM\n1\nA,B,Delete\nPONUM\n2\n";
    let flat = || FileFormat { is_maximo: true, ..csv() };
    for (file, format, cause) in [
        (&*WINDOWS_1252.encode(CLEAN).0, csv(), "line 2 is not UTF-8"),
        (&late_damage, csv(), "line 40001 is not UTF-8"),
        (b"PK\x03\x04", csv(), "workbook"),
        (b"a,A\n1,2", csv(), "two columns are named A"),
        (b"a,b;c\n1,2;3", csv(), "set `separator`"),
        (b"a;b\n1;2", FileFormat { separator: Some(b','), ..csv() }, "its separator is ';'"),
        (b"Exported by,Ann\nsite,city,note\nB,Bonn,new", csv(), "the rows below have more cells"),
        (b"Meter report,January\nasset,reading\nP1,5", csv(), "line 2 looks like names too"),
        (b"asset,reading\nname,kWh\nP1,5\nP2,", csv(), "line 2 looks like names too"),
        (b"17,Bonn\n18,Ulm", csv(), "looks like a value"),
        (CLEAN.as_bytes(), FileFormat { columns: names("siteid"), ..csv() }, "no column siteid"),
        (CLEAN.as_bytes(), flat(), "in line 1 \"note\" is not one of the actions"),
        (joined.as_bytes(), flat(), "line 5 is the header of another"),
        (format!("a,b\n{}", "x".repeat(8 << 20)).as_bytes(), csv(), "line 2 has 8 MiB"),
    ] {
        let refusal = read(file, &format).unwrap_err();
        assert!(refusal.contains(cause), "{cause}: {refusal}");
    }
}

#[test]
fn a_bad_row_has_its_line_and_spoils_no_other_wherever_the_reading_is_taken_up() {
    let file = "a,b\n1,x\n\n2,\"open\n3,\"two\nlines\"\n4\n5,x,y\n6, \"x\"\n7,\"x\"y\n8,5\" pipe\n9,\"end";
    for ending in ["\n", "\r\n", "\r"] {
        let (file, mut at, mut seen) = (file.replace('\n', ending), Position::default(), Vec::new());
        while let Some(mut reader) = open(&file, &csv(), at).unwrap()
            && let Some((line, content)) = next(&mut reader)
        {
            seen.push((line, content.as_str().map_or_else(|| content["b"].to_string(), String::from)));
            at = reader.position();
        }
        let wanted = [
            (2, "\"x\""),
            (4, "line 4: a quote is not closed"),
            (5, "\"two"),
            (7, "line 7: it has 1 of the"),
            (8, "line 8: cell 3 has a value"),
            (9, "line 9: a space stands before"),
            (10, "line 10: a quote is not closed"),
            (11, r#""5\" pipe""#),
            (12, "line 12: a quote is not closed"),
        ];
        let fits = seen.iter().zip(wanted).all(|((line, text), (at, start))| *line == at && text.starts_with(start));
        assert!(fits && seen.len() == wanted.len(), "{ending:?}: {seen:#?}");
        assert_eq!(read(&file, &csv()).unwrap().len(), wanted.len());
    }
}

#[test]
fn a_quote_that_is_never_closed_holds_no_more_than_a_row_in_memory() {
    let read = read(format!("a,b\n1,\"x\n{}", format!("2,{}\n", "y".repeat(1 << 20)).repeat(10)), &csv()).unwrap();
    assert_eq!((read[0].is_string(), read.iter().filter(|row| row["a"] == "2").count()), (true, 10));
}

#[test]
fn a_parents_rows_are_one_message_and_a_bad_one_holds_them_all() {
    let rows = "PONUM,DESCRIPTION,POLINENUM,POLINE_DESCRIPTION,TERMID\n1,Pumps,1,Seal,\n1,Pumps,2,Hose,\n1,Pumps,,,NET\n\
                2,None,,,\n3,A,1,,\nx,3,A,2,,y\n3,A,3,,\n4,A,1,,\n4,B,2,,\n5,A,1,,\n,,2,,\n";
    for first in ["SAP,MXPO,AddChange,EN", "SAP, MXPO, addchange", "Orders\n\"SAP,MXPO,AddChange,EN\",,,,"] {
        let file = format!("{first}\n{rows}");
        let (read, above) = (read(&file, &orders()).unwrap(), first.lines().count());
        let lines = json!([{"polinenum": "1", "description": "Seal"}, {"polinenum": "2", "description": "Hose"}]);
        let order = json!({
            "_action": "AddChange", "ponum": "1", "description": "Pumps", "poline": lines, "poterm": [{"termid": "NET"}]
        });
        assert_eq!((read.len(), &read[0], &read[1]["poline"]), (5, &order, &json!([])));
        for (fault, (line, cause)) in
            read[2..].iter().zip([(7, "cell 6"), (10, "its \"description\""), (12, "its col")])
        {
            assert!(fault.as_str().unwrap().starts_with(&format!("line {}: {cause}", line + above)), "{fault}");
        }
        let headers = open(&file, &orders(), Position::default()).unwrap().unwrap().headers();
        assert_eq!(Record { headers, ..Record::default() }.header("interface").unwrap(), "MXPO");
    }
}

#[test]
fn every_piece_of_an_endless_group_is_bad() {
    let format = FileFormat { grouping: Grouping { group_by: names("a"), rows: Vec::new() }, ..csv() };
    let file = format!("a,b\n{}2,y\n", "1,x\n".repeat(GROUP_ROWS + 1));
    let mut reader = open(&file, &format, Position::default()).unwrap().unwrap();
    assert!(next(&mut reader).unwrap().1.is_string());
    let mut reader = open(&file, &format, reader.position()).unwrap().unwrap();
    assert!(next(&mut reader).unwrap().1.as_str().unwrap().contains("a piece of a group"));
    assert_eq!(next(&mut reader).unwrap().1, json!({"a": "2", "rows": [{"b": "y"}]}));
}

fn write(payload: &str, system: &str, separator: u8) -> Result<String, String> {
    let id = MessageId { instance: QueueName::from("out").instance(0), generation: "0".into(), offset: 0 };
    let record = Record::default();
    let mut message = Message::new(&id, &record, Some(payload.to_owned().into()), None);
    (message.system, message.interface) = (Some(system.into()), Some("MXPO".into()));
    let format = FlatFile { separator, columns: names("PONUM,DESCRIPTION"), rows: orders().grouping.rows };
    flat_file(&format, &message).map(|file| String::from_utf8(file).unwrap())
}

#[test]
fn xml_becomes_a_row_for_each_child_and_a_childs_value_never_stands_in_for_its_parents() {
    let xml = r#"<m:PublishMXPO xmlns:m="http://www.ibm.com/maximo" transLanguage="EN"><m:MXPOSet>
        <m:PO action="Replace"><m:PONUM>1</m:PONUM><m:POTERM><m:TERMID>NET</m:TERMID></m:POTERM>
          <m:POLINE><m:POLINENUM>1</m:POLINENUM><m:DESCRIPTION>5" pipe, red</m:DESCRIPTION></m:POLINE></m:PO>
        <m:PO action="Replace"><m:PONUM>2</m:PONUM><m:DESCRIPTION>A &amp; B</m:DESCRIPTION></m:PO>
        </m:MXPOSet></m:PublishMXPO>"#;
    let wanted = "SAP,MXPO,Replace,EN\nPONUM,DESCRIPTION,POLINENUM,POLINE_DESCRIPTION,TERMID\n\
                  1,,1,\"5\"\" pipe, red\",\n1,,,,NET\n2,A & B,,,\n";
    assert_eq!(write(xml, "SAP", b',').as_deref(), Ok(wanted));
    for (payload, system, cause) in [
        (&*xml.replacen("Replace", "Delete", 1), "SAP", "differ in their action"),
        (xml, "S,AP", "a separator in it"),
        (r#"{"wonum": 1}"#, "SAP", "none of the columns"),
        (r#"{"ponum": 1, "poline": [{"x": 1}]}"#, "SAP", "a POLINE has a value for none"),
        (r#"{"ponum": {"a": 1}}"#, "SAP", "not a single value"),
        ("a,b", "SAP", "neither XML nor JSON"),
    ] {
        assert!(write(payload, system, b',').unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn whatever_is_written_reads_back_the_same() {
    const PIECES: [&str; 14] = [",", ";", "|", "\t", "\"", "\n", "\r", " ", "ü", "x", "0", "=", "\u{feff}", "\x1a"];
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..200 {
        let mut text = || String::from_iter((0..random.usize(..6)).map(|_| PIECES[random.usize(..PIECES.len())]));
        let order = |number: usize| {
            let line = |line: usize| json!({"polinenum": line.to_string(), "description": text()});
            let lines = Vec::from_iter((0..number).map(line));
            json!({"_action": "Add", "ponum": format!("{number}{}", text()), "description": text(), "poline": lines, "poterm": []})
        };
        let records = Vec::from_iter((0..3).map(order));
        let file = write(&Value::from(records.clone()).to_string(), "SAP", b",;\t|"[round % 4]).unwrap();
        assert_eq!(read(&file, &orders()), Ok(records), "{file:?}");
    }
}
