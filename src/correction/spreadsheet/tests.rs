//! Exported files as Excel and people give them back.

use super::{
    cell::Stored,
    verdict::{Usage, Verdict, judge},
    *,
};
use crate::{
    correction::Correction,
    model::{Literal, ParkedMessage, RowFault, SheetReport},
};

fn message(id: i64) -> ParkedMessage {
    let json = serde_json::json!({
        "id": id, "queue": "q", "partition": 0, "offset": id, "status": "hold", "tries": 1, "revision": 0, "size": 1,
        "key": "=1+1", "error": "no\r\n\"site\";", "parked_at": "2030-01-01T00:00:00Z", "updated_at": "2030-01-01T00:00:00Z",
    });
    serde_json::from_value(json).unwrap()
}

/// The messages have ids from 1001. Gives each payload as the file leaves it.
fn imported(file: impl AsRef<[u8]>, payloads: &[&str]) -> Result<(Vec<String>, SheetReport), String> {
    let mut import = Import::new(Sheet::read(file.as_ref())?);
    for (id, payload) in (1001..).zip(payloads) {
        import.add(Found { message: &message(id), payload: Some(payload.as_bytes()), content_type: None })?;
    }
    let ((rows, report), mut after) = (import.finish(false), Vec::from_iter(payloads.iter().map(|it| it.to_string())));
    for (id, _, changes) in rows {
        let payload = &mut after[id.0 as usize - 1001];
        *payload = String::from_utf8(Correction::new(&changes)?.apply(payload.as_bytes(), None)?.unwrap()).unwrap();
    }
    Ok((after, report))
}

fn exported(fields: &str, payloads: &[&str], separator: u8) -> String {
    let columns = Columns::parse(fields).unwrap();
    let rows = (1001..).zip(payloads).map(|(id, it)| {
        columns.row(Found { message: &message(id), payload: Some(it.as_bytes()), content_type: None }, separator)
    });
    columns.heading(separator) + &rows.collect::<String>()
}

/// Each row is the stored value as JSON, the cell, and what comes of it, with ` | ` between them.
#[track_caller]
fn verdicts(neighbour: &str, rows: &str) {
    let wrong = |row: &str| {
        let [stored, cell, expected] = row.trim_start().split(" | ").collect::<Vec<_>>()[..] else { panic!("{row}") };
        let ([stored, neighbour], mut usage) =
            ([stored, neighbour].map(|it| Stored::Value(Literal::from_json(it).unwrap())), Usage::default());
        usage.note(&stored, cell);
        usage.note(&neighbour, &neighbour.cell());
        let got = match judge(&stored, cell, &usage, false) {
            Verdict::New(value) => value.to_string(),
            Verdict::Doubtful(doubt) if expected.strip_prefix("? ").is_some_and(|it| doubt.contains(it)) => {
                return None;
            }
            other => format!("{other:?}"),
        };
        (got != expected).then(|| format!("{row}   gave {got}"))
    };
    let all: Vec<_> = rows.lines().filter(|row| !row.trim().is_empty()).filter_map(wrong).collect();
    assert!(all.is_empty(), "\n{}", all.join("\n"));
}

#[test]
fn what_excel_makes_of_a_cell_that_nobody_touched_is_not_written() {
    verdicts(
        "null",
        r#"
        "00123" | 123 | Respelt
        "1234567890123456789" | 1.23457E+18 | Respelt
        1200000000000000001 | 1.2E+18 | Respelt
        "1234567890123456789" | 1,23457E+18 | Respelt
        "1234567890123456789" | 1234567890123450000 | Respelt
        "123456789012" | 1.23457E+11 | Respelt
        "12E3" | 1.20E+04 | Respelt
        10.50 | 10.5 | Respelt
        10.50 | 10,5 | Respelt
        1234.5 | $1,234.50 | Respelt
        1234.5 | 1.234,50 € | Respelt
        -5 | (5.00) | Respelt
        0.25 | 25% | Respelt
        0.1234567890123 | 0.123456789 | Respelt
        "+4930123" | 4930123 | Respelt
        " 12" | 12 | Respelt
        "2030-01-15" | 1/15/2030 | Respelt
        "2030-01-15" | 15.01.30 | Respelt
        "2030-01-15" | 15-Jan-30 | Respelt
        "2030-01-15" | January 15, 2030 | Respelt
        "2030-01-15" | 47498 | Respelt
        "2030-01-15" | 2030-01-15 00:00:00 | Respelt
        "2030-01-15 14:30:59" | 1/15/2030 2:30 PM | Respelt
        "01/02/2030" | 1/2/2030 | Respelt
        "08:30:00" | 8:30 | Respelt
        "1-2" | 2-Jan | Respelt
        "MAR1" | 1-Mar | Respelt
        "10-20-30" | 10/20/2030 | Respelt
        1.5 | 01. Mai | Respelt
        true | TRUE | Respelt
        "false" | FALSCH | Respelt
        "Łódź" | ?ód? | Respelt
        "Köln" | KÃ¶ln | Respelt
        "-A" | '-A | Same
        "-A" | -A | Same
        "A" |  A  | Same
        null |  | Same
        "#,
    );
}

#[test]
fn a_new_value_that_may_not_be_what_was_typed_is_refused() {
    verdicts(
        "null",
        r#"
        "00123" | 124 | ? leading zeros
        "A" | 1.2E+18 | ? lost digits
        5 | 1,2E+18 | ? lost digits
        "A" | 1234567890123450000 | ? lost digits
        "2030-01-15" | 1/2/2030 | ? not spelt like 2030-01-15
        "2030-01-15" | 1/20/30 | ? not spelt like
        "2030-01-15" | 47499 | ? not spelt like
        "2030-01-15T08:00:00Z" | 2030-01-16 | ? not spelt like
        "2030-01-15 08:00:00" | 1/15/2030 9:00 | ? not spelt like
        "A" | 3-Apr | ? is a date
        null | 1/20/2030 | ? is a date
        "A" | #N/A | ? error
        "A" | #NAME? | ? error
        "A" | ######## | ? error
        "A" | =B2 | ? formula
        "A" |  | ? is empty
        "A" | (absent) | ? not a value
        "A" |  "B" | ? quotes
        5 | 1,234 | ? may be 1234 or 1.234
        5 | $6.00 | ? formatted
        "5" | 1,5 | ? formatted
        "#,
    );
    verdicts(
        "null",
        "\"A\" | B\u{a0}C | ? U+00A0\n\"A\" | B\0 | ? U+0000\n\"ö\" | o\u{308} | Respelt\n5 | 1\u{a0}500 | 1500",
    );
    verdicts(r#""00777""#, "\"A\" | 124 | ? have 5 digits\n\"A\" | 12345 | \"12345\"");
    verdicts(r#""2030-01-15""#, "null | 3/4/2030 | ? not spelt like 2030-01-15\n\"\" | 2030-02-01 | \"2030-02-01\"");
}

#[test]
fn a_deliberate_change_is_written_as_its_field_spells_it() {
    verdicts(
        "null",
        r#"
        "BEDFROD" |  BEDFORD  | "BEDFORD"
        "BEDFORD " | BEDFORD | "BEDFORD"
        "bedford" | BEDFORD | "BEDFORD"
        "00123" | 00124 | "00124"
        "123" | '00123 | "00123"
        "00123" | '123 | "123"
        "00123" | ="123" | "123"
        "A" | 't Hoen | "'t Hoen"
        "A" | '=B2 | "=B2"
        "A" | '(null) | "(null)"
        "A" | (NULL) | null
        "A" | (empty) | ""
        "A" | 6000-200-10 | "6000-200-10"
        "10-20-30" | 10-20-31 | "10-20-31"
        "2030-01-15" | 2030-01-16 | "2030-01-16"
        "2030-01-15" | 1/20/2030 | "2030-01-20"
        "2030-01-15" | 02.03.2030 | "2030-03-02"
        "2030-01-15" | 20 Feb 2030 | "2030-02-20"
        "2030-01-15" | 2030/2/3 | "2030-02-03"
        5 | 1500.0 | 1500
        5 | 1500 | 1500
        "2030-01-02" | 2030-02-01 | "2030-02-01"
        "1/2/2030" | 12/25/2030 | "12/25/2030"
        "2030-01-15T08:00:00+01:00" | 2030-01-15T08:00:00-01:00 | "2030-01-15T08:00:00-01:00"
        "1,50" | 1.50 | "1.50"
        10.4 | 10 | 10
        5 | -5 | -5
        5 | 12,5 | 12.5
        5 | 1,234.50 | 1234.50
        5 | 1.234 | 1.234
        "5.00" | 1.234,5 | "1234.5"
        1 | 12345678901234567891 | 12345678901234567891
        true | FALSE | false
        "false" | WAHR | "true"
        null | 5 | "5"
        "#,
    );
    verdicts("7", "null | 5,5 | 5.5");
    verdicts("null", r##""A" | #12 | "#12""##);
    let stored = Stored::Value("00123".into());
    assert_eq!(judge(&stored, "123", &Usage::default(), true), Verdict::New("123".into()));
}

#[test]
fn an_export_has_no_formula_and_changes_nothing_when_it_comes_back() {
    let values = [
        "=1+1",
        "+1",
        "-A",
        "@x",
        " \n=1",
        "\tx",
        "＝1",
        "'",
        "(null)",
        "",
        " a ",
        "a\r\nb;\"c\",",
        "\u{1b}[2J",
        "007",
        "#N/A",
    ];
    let mut payloads = Vec::from_iter(values.map(|value| serde_json::json!({ "a": value, "l": [1, 2] }).to_string()));
    payloads.extend([r#"{"a": -1.50, "l": [3, 3]}"#, r#"{"a": null}"#, "<a>x</a>", "{"].map(String::from));
    let payloads = Vec::from_iter(payloads.iter().map(String::as_str));
    for separator in *b",;\t" {
        let file = exported("$.a, $.l[0,1],/a", &payloads, separator);
        let mut reader = csv::ReaderBuilder::new().delimiter(separator).from_reader(file.as_bytes());
        let rows = Vec::from_iter(reader.records().map(Result::unwrap));
        let is_inert = |cell: &str| {
            cell == "-1.50" || !cell.trim_start().starts_with(['=', '+', '-', '@', '＝']) && !cell.contains('\u{1b}')
        };
        assert!(rows.iter().flatten().all(is_inert), "{file}");
        let fields = |row: usize| Vec::from_iter(rows[row].iter().skip(5)).join("|");
        let expected =
            ["'=1+1|(several values)|(absent)", "-1.50|3|(absent)", "(null)|(absent)|(absent)", "(absent)|(absent)|x"];
        assert_eq!([0, 15, 16, 17].map(fields), expected);
        let (after, report) = imported(&file, &payloads).unwrap();
        assert_eq!(
            (after, report.unchanged, report.respelt),
            (Vec::from_iter(payloads.iter().map(|it| it.to_string())), 19, vec![])
        );
    }
}

#[test]
fn every_way_of_saving_gives_the_same_changes() {
    let before = [r#"{"site": "A", "n": 1}"#, r#"{"site": "A", "n": 2}"#, r#"{"site": "A", "n": 3}"#];
    let expected = [r#"{"site": "Köln", "n": 1}"#, r#"{"site": "A", "n": 2}"#, r#"{"site": "C", "n": 4.5}"#];
    let clean = "id,revision,$.site,$.n\n1001,0,Köln,1\n1003,0,C,4.5\n";
    let files = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        clean.replace(',', "\t"),
        clean.replace(',', " , "),
        format!("sep=;\n{}", clean.replace(',', ";").replace("4.5", "4,5").replace("1001", "1.001")),
        format!("Orders \"to mend,,,\n\n{clean},,,\n\n"),
        "who,$.n,ID,$.site,Revision,,\nme,4.5,\"1,003\",C,0.0\n,,,,\n,1,1001,Köln,0,,\n2 rows\n,1,1001,Köln,0".into(),
    ];
    let utf16 = format!("\u{feff}{}", clean.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in files.map(String::into_bytes).into_iter().chain([utf16]) {
        let (after, report) = imported(&file, &before).unwrap();
        assert_eq!(
            (after, report.changed, report.refusals),
            (expected.map(String::from).into(), 2, vec![]),
            "{}",
            file.escape_ascii()
        );
    }
}

#[test]
fn a_row_is_written_whole_or_is_reported_with_its_number() {
    let before = [r#"{"code": "007", "n": 1}"#; 10];
    let file = "Title\r\nid;revision;record;$.code;$.n;$.x\r\n1001;0;q/0/1001;7;2\r\n\r\n1002;0;;8;2\r\n1003;1;;007;2\r\n\
                1004;0;q/0/1005;007;2\r\n1005;0;;007;two\r\n1006;0;;007;1.234\r\n1007;0;;007;1;x\r\n1008;0;;007;2\r\n\
                1008;0;;007;3\r\n1009;0;;007;2;;slipped\r\n1.01E+3;0;;007;2\r\n9;0;;007;2\r\n1010;0;;7;1\r\n";
    let (after, report) = imported(file, &before).unwrap();
    assert_eq!(after[0], r#"{"code": "007", "n": 2}"#);
    assert_eq!(after[1..], before[1..]);
    use RowFault::*;
    let causes =
        [Doubtful, Stale, NotFound, Misfit, Doubtful, Misfit, Malformed, Malformed, Malformed, Malformed, NotFound];
    assert_eq!(Vec::from_iter(report.refusals.iter().map(|it| (it.row, it.cause))), Vec::from_iter((5..).zip(causes)));
    assert_eq!((report.changed, report.unchanged, report.refused), (1, 1, 11));
    let [respelt] = &report.respelt[..] else { panic!("{report:?}") };
    assert_eq!(
        (&*respelt.field, respelt.count, respelt.row, &*respelt.stored, &*respelt.cell),
        ("$.code", 2, 3, "007", "7")
    );
}

#[test]
fn dates_that_nobody_changed_say_whether_the_day_or_the_month_comes_first() {
    let before = [r#"["2030-01-15"]"#, r#"["2030-01-02"]"#, r#"["2030-01-15"]"#];
    let third = |first: &str, second: &str| {
        let file = format!("id,revision,$[0]\n1001,0,{first}\n1002,0,{second}\n1003,0,3/4/2030");
        let (mut after, report) = imported(file, &before).unwrap();
        assert_eq!(after[..2], before[..2]);
        (after.remove(2), report.refused)
    };
    assert_eq!(third("1/15/2030", "1/2/2030"), (r#"["2030-03-04"]"#.into(), 0));
    assert_eq!(third("15/01/2030", "02/01/2030"), (r#"["2030-04-03"]"#.into(), 0));
    assert_eq!(third("1/15/2030", "2/1/2030"), (before[2].into(), 1));
    assert_eq!(third("2030-01-15", "2030-01-02"), (before[2].into(), 1));
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    for (file, cause) in [
        (&b"PK\x03\x04"[..], "is a workbook"),
        (b"id,revision,$.a\n1,0,K\xf6ln", "line 2 is not UTF-8"),
        (b"", "no row has the headings"),
        (b"\"id,revision,$.a\"\n", "no row has the headings"),
        (b"id,revision,payload\n", "no heading is a path"),
        (b"id,revision,$.a,$.a\n", "two columns are for $.a"),
        (b"id,revision,ID,$.a\n", "2 columns have the heading id"),
        (b"id,revision,$.a[\n", "is not a path"),
        (format!("id,revision,$.a\n{}", "1,0,x\n".repeat(100_001)).as_bytes(), "more than 100000 rows"),
    ] {
        let error = Sheet::read(file).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert!(Columns::parse("siteid").unwrap_err().contains("such as $.siteid"));
}

#[test]
fn a_damaged_file_is_read_or_refused_without_a_panic() {
    let payloads = [r#"{"a": "2030-01-15", "b": 1.50}"#, r#"{"a": "007", "b": null}"#];
    let (file, mut random, mut changed) = (exported("$.a,$.b", &payloads, b','), fastrand::Rng::with_seed(17), 0);
    let pieces =
        ["\"", ",", "\n", "\r", "é", "'", "1", "E+", "-", ".", "/", ":", "Mai", "%", " ", "99999999999999999999"];
    for _ in 0..1500 {
        let mut damaged = Vec::from_iter(file.chars());
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..damaged.len());
            damaged.splice(at..at + random.usize(..2), pieces[random.usize(..pieces.len())].chars());
        }
        let Ok((after, report)) = imported(String::from_iter(damaged), &payloads) else { continue };
        assert!(after.iter().all(|payload| serde_json::from_str::<serde::de::IgnoredAny>(payload).is_ok()));
        changed += report.changed;
    }
    assert!(changed > 50, "{changed}");
}
