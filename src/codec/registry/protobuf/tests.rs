//! Protobuf to JSON and back, and what wrong schemas and data come to.

use super::{Conversion as _, Datum, Header, PROTOBUF_TYPE, Record, Schema, shared_types};

const LIMIT: usize = 1 << 16;

fn schema(text: &str) -> Schema {
    Schema::parse(vec![(String::new(), format!("syntax = 'proto3'; package p; {text}"))], None).unwrap()
}

fn datum(bytes: &[u8]) -> Datum<'_> {
    Datum { bytes, in_header: None }
}

fn write(schema: &Schema, json: &str) -> Result<Vec<u8>, String> {
    schema.write(json.as_bytes(), &Record::default(), Vec::new(), LIMIT)
}

fn read(schema: &Schema, bytes: &[u8]) -> Result<String, String> {
    Ok(String::from_utf8(schema.read(datum(bytes), LIMIT)?.text).unwrap())
}

fn with_field(field: &str) -> Schema {
    let imports =
        ["timestamp", "duration", "wrappers", "struct"].map(|name| format!("import 'google/protobuf/{name}.proto';"));
    schema(&format!("{} message M {{ {field} a_b = 1; }} enum E {{ NO = 0; YES = 1; }}", imports.concat()))
}

#[test]
fn each_type_comes_back_as_it_went() {
    for (field, values) in [
        ("int64", &["0", "9007199254740993", "-9223372036854775808"][..]),
        ("uint64", &["18446744073709551615"]),
        ("sint32", &["-2147483648"]),
        ("float", &["0.3", r#""NaN""#, r#""-Infinity""#]),
        ("double", &["0.1", "1e+300"]),
        ("bool", &["false", "true"]),
        ("string", &[r#""""#, r#""Tür\n""#]),
        ("bytes", &[r#""AP8=""#]),
        ("E", &[r#""NO""#, r#""YES""#, "7"]),
        ("repeated int32", &["[]", "[1,2]"]),
        ("map<int64, E>", &[r#"{"-1":"YES","2":"NO","10":"NO","11":"NO","12":"NO"}"#]),
        ("optional int32", &["0"]),
        ("google.protobuf.Timestamp", &[r#""2030-01-31T08:00:00.000000001Z""#]),
        ("google.protobuf.Duration", &[r#""1.500s""#]),
        ("google.protobuf.Int64Value", &["0", "9007199254740993"]),
        ("google.protobuf.Struct", &[r#"{"a":null,"b":[true,"x"],"c":1.5,"d":{}}"#]),
    ] {
        let schema = with_field(field);
        for json in values.iter().map(|value| format!(r#"{{"a_b":{value}}}"#)) {
            assert_eq!(read(&schema, &write(&schema, &json).unwrap()), Ok(json), "{field}");
        }
    }
    for (field, json) in [("int32", r#"{"a_b":0}"#), ("optional int32", "{}"), ("M", "{}")] {
        assert_eq!(read(&with_field(field), &[0]).as_deref(), Ok(json));
    }
    let bytes = with_field("repeated bytes").read(datum(b"\0\x0a\x01a\x0a\x00"), LIMIT).unwrap();
    assert_eq!((&bytes.text[..], bytes.binary), (&br#"{"a_b":["YQ==",""]}"#[..], vec![8, 15]));
}

#[test]
fn what_would_not_arrive_as_it_is_written_is_refused() {
    for (field, json, cause) in [
        ("int64", r#"{"a_b":9007199254740993.0}"#, "not exact"),
        ("int64", r#"{"a_b":1e18}"#, "not exact"),
        ("uint64", r#"{"a_b":18446744073709551616}"#, "out of range"),
        ("google.protobuf.Int64Value", r#"{"a_b":9007199254740993.0}"#, "not exact"),
        ("int32", r#"{"a_b":1.5}"#, "at a_b: "),
        ("repeated E", r#"{"a_b":["NO","MAYBE"]}"#, "at a_b[1]: "),
        ("int32", r#"{"c":1}"#, "'c'"),
        ("int32", "{} {}", "trailing"),
    ] {
        let fault = write(&with_field(field), json).unwrap_err();
        assert!(fault.contains(cause), "{json}: {fault}");
    }
    let old = Schema::parse(vec![(String::new(), "message M { required int32 a = 1; }".into())], None).unwrap();
    assert!(write(&old, "{}").unwrap_err().contains("required field M.a"));
}

#[test]
fn a_nested_message_is_found_by_its_place_unless_clients_differ_on_that() {
    let nested = schema("message A {} message B { message C {} message D { int32 n = 1; } }");
    let record = Record { headers: vec![Header::new(PROTOBUF_TYPE, "p.B.D")], ..Record::default() };
    let written = nested.write(br#"{"n":1}"#, &record, Vec::new(), LIMIT).unwrap();
    assert_eq!((&written[..], read(&nested, &written).as_deref()), (&[4, 2, 2, 8, 1][..], Ok(r#"{"n":1}"#)));
    let in_header = nested.read(Datum { bytes: &[8, 1], in_header: Some(&[4, 2, 2]) }, LIMIT).unwrap();
    assert_eq!((&in_header.text[..], in_header.headers), (&br#"{"n":1}"#[..], record.headers));
    assert!(read(&nested, &[2, 4]).unwrap_err().contains("no message at the place [2]"));

    let doubtful = schema("message A { map<string, string> m = 1; message B {} message C {} }");
    assert!(read(&doubtful, &[4, 0, 2]).unwrap_err().contains("could be p.A.B or p.A.C"));
    assert!(read(&doubtful, &[4, 0, 0]).is_ok() && read(&doubtful, &[4, 0, 4]).is_ok());
}

#[test]
fn an_edit_keeps_unknown_fields_or_is_refused() {
    let schema = schema("message M { int32 n = 1; M inner = 2; repeated M list = 3; }");
    // Field 9 is in the message, in its inner one, and in the item of its list.
    let bytes = |n: u8, inner: u8| [0, 8, n, 18, 4, 8, inner, 72, 2, 26, 4, 8, 3, 72, 3, 72, 1];
    let (current, json) = (bytes(1, 2), read(&schema, &bytes(1, 2)).unwrap());
    let revise = |old, new| schema.revise(json.replace(old, new).as_bytes(), datum(&current), Vec::new(), LIMIT);
    assert_eq!(revise(r#""n":1"#, r#""n":5"#).unwrap(), bytes(5, 2));
    assert_eq!(revise(r#""n":2"#, r#""n":6"#).unwrap(), bytes(1, 6));
    assert!(revise(r#""n":3"#, r#""n":7"#).unwrap_err().contains("its list has fields that the schema does not name"));
}

#[test]
fn the_files_that_clients_have_built_in_can_be_imported_and_no_other() {
    let imports = String::from_iter(shared_types::imports().map(|name| format!("import '{name}';")));
    let money =
        schema(&format!("{imports} message M {{ google.type.Money m = 1 [(confluent.field_meta).doc = 'x']; }}"));
    assert_eq!(read(&money, &[0, 10, 2, 16, 5]).unwrap(), r#"{"m":{"currency_code":"","units":5,"nanos":0}}"#);
    for (text, cause) in
        [("import 'Cargo.toml';", "not found"), ("\nmessage {", "line 2"), ("enum E { A = 0; }", "no message")]
    {
        let fault = Schema::parse(vec![(String::new(), text.into())], None).err().unwrap();
        assert!(fault.contains(cause), "{fault}");
    }
}

#[test]
fn any_bytes_are_read_the_same_after_they_are_written_again_or_else_refused() {
    let schema = schema(
        "import 'google/protobuf/timestamp.proto'; message M { M inner = 1; repeated sint64 n = 2; map<bool, M> m = 3; \
         google.protobuf.Timestamp at = 4; oneof one { float f = 5; bytes b = 6; } }",
    );
    let (mut random, mut readable) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let likely = [0, 0, 1, 2, 4, 8, 10, 16, 18, 26, 34, 45, 50, 255];
        let bytes = Vec::from_iter([0].into_iter().chain((0..random.usize(..9)).map(|_| likely[random.usize(..14)])));
        let Ok(json) = read(&schema, &bytes) else { continue };
        assert_eq!(read(&schema, &write(&schema, &json).unwrap()), Ok(json), "{bytes:?}");
        readable += usize::from(bytes.len() > 2);
    }
    assert!(readable > 500, "{readable}");
    let deep = (0..200).fold(Vec::new(), |inner: Vec<u8>, _| {
        let mut outer = vec![10];
        prost::encoding::encode_varint(inner.len() as u64, &mut outer);
        [outer, inner].concat()
    });
    assert!(read(&schema, &[&[0], &deep[..]].concat()).unwrap_err().contains("recursion limit"));
}
