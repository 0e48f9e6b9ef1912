//! JSON to Avro and back, against the library's own reader, and what hostile schemas and data come to.

use apache_avro::{reader::datum::GenericDatumReader, types::Value};

use super::{branches::Branches, decode::to_json, encode::from_json, schema::Schema};
use crate::{
    codec::registry::conversion::{Conversion as _, Datum},
    model::{AVRO_BRANCHES, Header, Record},
};

const LIMIT: usize = 1 << 20;

fn encode(schema: &str, json: &str) -> Result<Vec<u8>, String> {
    from_json(&Schema::parse(&[schema]).unwrap(), json.as_bytes(), &Branches::default(), Vec::new(), LIMIT)
}

fn decode(schema: &str, datum: &[u8]) -> Result<String, String> {
    to_json(&Schema::parse(&[schema]).unwrap(), datum, LIMIT).map(|json| String::from_utf8(json.text).unwrap())
}

fn through(schema: &str, json: &str) -> String {
    decode(schema, &encode(schema, json).unwrap()).unwrap()
}

fn logical(kind: &str, name: &str) -> String {
    format!(r#"{{"type": "{kind}", "logicalType": "{name}"}}"#)
}

fn record(name: &str, fields: &str) -> String {
    format!(r#"{{"type": "record", "name": "{name}", "fields": [{fields}]}}"#)
}

const MONEY: &str = r#"{"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 2}"#;
const FIXED_MONEY: &str =
    r#"{"type": "fixed", "name": "M", "size": 4, "logicalType": "decimal", "precision": 9, "scale": 3}"#;
const UUID: &str = "01234567-89ab-cdef-0123-456789abcdef";
const CHAIN: &str = r#"{"type": "record", "name": "C", "fields": [{"name": "next", "type": ["null", "C"]}]}"#;

#[test]
fn each_type_is_written_as_the_library_reads_it_and_comes_back_as_the_same_json() {
    let duration =
        apache_avro::Duration::new(apache_avro::Months::new(1), apache_avro::Days::new(2), apache_avro::Millis::new(3));
    let fixed = |size, name| format!(r#"{{"type": "fixed", "name": "F", "size": {size}, "logicalType": "{name}"}}"#);
    for (schema, json, value) in [
        (r#""boolean""#.into(), "true", Value::Boolean(true)),
        (r#""int""#.into(), "-2147483648", Value::Int(i32::MIN)),
        (r#""long""#.into(), "9223372036854775807", Value::Long(i64::MAX)),
        (r#""long""#.into(), "-9223372036854775808", Value::Long(i64::MIN)),
        (r#""float""#.into(), "0.1", Value::Float(0.1)),
        (r#""double""#.into(), r#""-Infinity""#, Value::Double(f64::NEG_INFINITY)),
        (r#""string""#.into(), r#""é\n\u0000,""#, Value::String("é\n\0,".into())),
        (r#""bytes""#.into(), r#""AP8=""#, Value::Bytes(vec![0, 255])),
        (r#"["null", "int", "string"]"#.into(), r#""1""#, Value::Union(2, Box::new("1".into()))),
        (r#"["int", "long"]"#.into(), "2147483648", Value::Union(1, Box::new(Value::Long(1 << 31)))),
        (r#"{"type": "array", "items": "null"}"#.into(), "[null,null]", Value::Array(vec![Value::Null; 2])),
        (r#"{"type": "map", "values": "int"}"#.into(), "{}", Value::Map(Default::default())),
        (r#"{"type": "enum", "name": "E", "symbols": ["A", "B"]}"#.into(), r#""B""#, Value::Enum(1, "B".into())),
        (MONEY.into(), "1.28", Value::Decimal([0, 128].into())),
        (FIXED_MONEY.into(), "-0.001", Value::Decimal([255; 4].into())),
        (logical("bytes", "big-decimal"), "-1.50", Value::BigDecimal("-1.50".parse().unwrap())),
        (logical("int", "date"), r#""1969-12-31""#, Value::Date(-1)),
        (logical("int", "time-millis"), r#""00:01:00.007""#, Value::TimeMillis(60_007)),
        (logical("long", "time-micros"), r#""23:59:59.999999""#, Value::TimeMicros(86_399_999_999)),
        (logical("long", "timestamp-micros"), r#""1969-12-31T23:59:59.999999Z""#, Value::TimestampMicros(-1)),
        (logical("long", "timestamp-nanos"), r#""1677-09-21T00:12:43.145224192Z""#, Value::TimestampNanos(i64::MIN)),
        (logical("long", "timestamp-millis"), "9223372036854775807", Value::TimestampMillis(i64::MAX)),
        (logical("long", "local-timestamp-millis"), r#""1970-01-01T00:00:01.000""#, Value::LocalTimestampMillis(1000)),
        (fixed(16, "uuid"), &format!("{UUID:?}"), Value::Uuid(UUID.parse().unwrap())),
        (fixed(12, "duration"), r#"{"months":1,"days":2,"milliseconds":3}"#, Value::Duration(duration)),
    ] {
        // A field's bytes have a length, which those of a whole value lack.
        let schema = record("Outer", &format!(r#"{{"name": "v", "type": {schema}}}"#));
        let (json, value) = (&*format!(r#"{{"v":{json}}}"#), Value::Record(vec![("v".into(), value)]));
        let (datum, parsed) = (encode(&schema, json).unwrap(), apache_avro::Schema::parse_str(&schema).unwrap());
        let read = GenericDatumReader::builder(&parsed).build().unwrap().read_value(&mut &datum[..]).unwrap();
        assert_eq!((read, &*decode(&schema, &datum).unwrap()), (value, json), "{schema}");
    }
}

#[test]
fn a_float_is_the_nearest_one_and_any_other_number_or_time_is_unchanged_or_refused() {
    let (instant, long) = (logical("long", "timestamp-millis"), "123456789012345678901234567890123456.78");
    for (schema, json, expected) in [
        (MONEY, long, long),
        (MONEY, r#""1.5e2""#, "150.00"),
        (MONEY, "-0.000", "0.00"),
        (r#""long""#, "1.20e2", "120"),
        (r#""double""#, "0.10000000000000001", "0.1"),
        (r#""float""#, "0.10000000149011612", "0.1"),
        (r#""float""#, "3.141592653589793", "3.1415927"),
        (r#""float""#, "16777217", "16777216.0"),
        (r#""float""#, "1e-99", "0.0"),
        (r#""double""#, "0.12345678901234567890123", "0.12345678901234568"),
        (r#"["null", "float"]"#, "3.141592653589793", "3.1415927"),
        (r#"["float", "double"]"#, "3.14159265358979323846", "3.141592653589793"),
        (r#"["double", "long"]"#, "1234567890123456789", "1234567890123456789"),
        (&instant, r#""1970-01-01T01:00:00.5000+01:00""#, r#""1970-01-01T00:00:00.500Z""#),
        (&instant, "1", r#""1970-01-01T00:00:00.001Z""#),
    ] {
        assert_eq!(through(schema, json), expected);
    }
    for (schema, json) in [
        (MONEY, "1.005"),
        (MONEY, &format!("9{long}")),
        (MONEY, "1e2000000000"),
        (r#""int""#, "2147483648"),
        (r#""long""#, "9223372036854775808"),
        (r#""long""#, "1.5"),
        (r#""long""#, r#""1""#),
        (r#""double""#, "1e999"),
        (r#""float""#, "1e39"),
        (r#""float""#, r#""1""#),
        (&instant, r#""2030-01-31T08:00:00.0000000001Z""#),
        (&instant, r#""2016-12-31T23:59:60Z""#),
        (&instant, r#""2030-01-31T08:00:00""#),
    ] {
        assert!(encode(schema, json).unwrap_err().starts_with("$ must be"), "{json}");
    }
}

#[test]
fn a_missing_field_takes_its_default_or_null_and_a_misfit_is_told_with_its_path() {
    let inner = record("I", &format!(r#"{{"name": "cost", "type": {MONEY}, "default": "\u00ff"}}"#));
    let schema = record(
        "R",
        &format!(
            r#"{{"name": "id", "type": "int"}}, {{"name": "note", "type": ["string", "null"]}},
               {{"name": "parts", "type": ["null", {{"type": "array", "items": {inner}}}], "default": [{{}}]}}"#
        ),
    );
    assert_eq!(through(&schema, "\u{feff} {\"id\": 1}"), r#"{"id":1,"note":null,"parts":[{"cost":-0.01}]}"#);
    for (json, error) in [
        ("{}", "$.id is missing"),
        (r#"{"id": 1, "note": 2}"#, "$.note must be a string"),
        (r#"{"id": 1, "parts": [{}, {"cots": 1}]}"#, "$.parts[1].cots is not a field of the schema"),
        ("[]", "$ must be an object"),
        ("<a/>", "it is not JSON: expected value at line 1 column 1"),
    ] {
        assert_eq!(encode(&schema, json).unwrap_err(), error);
    }
}

#[test]
fn blocks_with_sizes_and_types_from_other_schemas_are_read() {
    assert_eq!(decode(r#"{"type": "array", "items": "int"}"#, b"\x03\x04\x02\x04\x02\x06\x00").unwrap(), "[1,2,3]");
    let part = r#"{"type": "enum", "name": "a.E", "symbols": ["X"]}"#;
    let schema = Schema::parse(&[part, r#"["null", "a.E"]"#]).unwrap();
    assert_eq!(to_json(&schema, b"\x02\x00", LIMIT).unwrap().text, br#""X""#);
    assert!(Schema::parse(&[r#"["null", "a.E"]"#]).is_err());
}

#[test]
fn schemas_that_bend_the_specification_are_read_as_confluents_clients_read_them() {
    let field = |name: &str, kind: &str| format!(r#"{{"name": "{name}", "type": {kind}}}"#);
    let debezium = format!(
        r#"{{"type": "record", "name": "Envelope", "namespace": "shop-db.public.2orders", "fields": [{}, {}]}}"#,
        field("before", &format!(r#"["null", {}]"#, record("Value", &field("unit price €", r#""int""#)))),
        field("after", r#"["null", "shop-db.public.2orders.Value"]"#),
    );
    for (schema, json) in [
        (&*debezium, r#"{"before":null,"after":{"unit price €":1}}"#),
        (&record("my-topic.Wert$1", &field("1st", r#"["null", "Wert$1"]"#)), r#"{"1st":{"1st":null}}"#),
        (r#"{"type": "enum", "name": "E", "symbols": ["in progress", "1"], "default": "?"}"#, r#""in progress""#),
        (r#"{"type": "error", "name": "E", "namespace": null, "doc": 1, "fields": []}"#, "{}"),
        (
            &record("R", r#"{"name": "a", "type": "int", "default": "x", "order": "ASC", "aliases": ["a b"]}"#),
            r#"{"a":1}"#,
        ),
        (&record("R", &field("a", r#"{"type": "string", "avro.java.string": "String"}"#)), r#"{"a":"x"}"#),
        (&record("R", &field("a", r#"{"type": {"type": "array", "items": {"type": "int"}}}"#)), r#"{"a":[1]}"#),
        (&logical("string", "timestamp-millis"), r#""x""#),
        (&logical("long", "of-our-own"), "1"),
        (&logical("bytes", "decimal"), r#""AQ==""#),
        (r#"{"type": "bytes", "logicalType": "decimal", "precision": 4}"#, "12"),
    ] {
        assert_eq!(through(schema, json), json, "{schema}");
    }
    assert_eq!(encode(r#""bytes""#, r#""AP8=""#).unwrap(), [0, 255]);
    assert_eq!(decode(r#""bytes""#, &[2, 255]).unwrap(), r#""Av8=""#);
}

#[test]
fn the_branch_of_each_union_of_records_is_told_and_can_be_asked_for() {
    let [made, gone] = ["shop.Made", "shop.Gone"].map(|name| record(name, r#"{"name": "id", "type": "int"}"#));
    let text = record(
        "R",
        &format!(
            r#"{{"name": "all", "type": {{"type": "array", "items": ["null", {made}, {gone}]}}}},
               {{"name": "by key", "type": {{"type": "map", "values": ["shop.Made", "shop.Gone"]}}}},
               {{"name": "plain", "type": ["null", "shop.Gone"]}}"#
        ),
    );
    let schema = Schema::parse(&[&text]).unwrap();
    let told = |json: &str, wanted: &str| {
        let asking = Record { headers: vec![Header::new(AVRO_BRANCHES, wanted.to_owned())], ..Record::default() };
        let datum = from_json(&schema, json.as_bytes(), &Branches::of(&asking), Vec::new(), LIMIT)?;
        let read = to_json(&schema, &datum, LIMIT).unwrap();
        assert_eq!(read.text, json.as_bytes());
        Ok::<_, String>(String::from_utf8(read.branches.headers().remove(0).value.unwrap().into()).unwrap())
    };
    let json = r#"{"all":[{"id":1},null,{"id":2}],"by key":{"k":{"id":3}},"plain":{"id":4}}"#;
    let wanted = r#"{"$.all[0]":"shop.Made","$.all[2]":"shop.Gone","$[\"by key\"].k":"shop.Gone"}"#;
    assert_eq!(told(json, wanted).unwrap(), wanted);
    assert_eq!(told(json, "{}").unwrap(), wanted.replace("Gone", "Made"));
    assert_eq!(
        told(json, r#"{"$.all[0]": "Lost"}"#).unwrap_err(),
        "$.all[0] is said to be a Lost, which its union lacks"
    );
    let long = told(&json.replace("null", &[r#"{"id":1}"#; 1000].join(",")), "{}").unwrap();
    assert!(long.len() < 2100 && long.ends_with(r#""truncated":"true"}"#), "{long}");
}

#[test]
fn a_hostile_datum_ends_in_an_error() {
    let (huge, nulls) = (b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f", r#"{"type": "array", "items": "null"}"#);
    for (schema, datum, error) in [
        (r#""string""#, &huge[..], "ends too soon"),
        (r#""string""#, b"\x01", "negative"),
        (r#""string""#, b"\x02\xff", "not UTF-8"),
        (r#""long""#, &[0xff; 11], "more than 64 bits"),
        (r#""int""#, huge, "more than 32 bits"),
        (r#""int""#, b"\0\0", "left over"),
        (r#"["null", "int"]"#, b"\x04", "lacks"),
        (nulls, huge, "max_message_size"),
        (nulls, &b"\xfe\x7f".repeat(1000), "max_message_size"),
        (CHAIN, &[2; 100_000], "nests more than 100"),
        (&record("S", r#"{"name": "s", "type": "S"}"#), b"", "nests more than 100"),
        (MONEY, &[1; 1024], "more than 1000 digits"),
    ] {
        let found = decode(schema, datum).unwrap_err();
        assert!(found.contains(error), "{schema}: {found}");
    }
    let deepest = format!("{}null{}", r#"{"next":"#.repeat(100), "}".repeat(100));
    assert_eq!(through(CHAIN, &deepest), deepest);
}

#[test]
fn hostile_json_and_schemas_end_in_an_error() {
    let nested = |depth| format!("{}1{}", r#"{"next":"#.repeat(depth), "}".repeat(depth));
    assert!(encode(CHAIN, &nested(1000)).unwrap_err().contains("nests more than 100"));
    let next = |other: &str| format!(r#"{{"name": "next", "type": ["A", {other}]}}"#);
    let either = record("A", &next(&record("B", &next(r#""B""#))));
    assert!(
        encode(&either, &nested(60).replace('1', &format!("{:?}", "x".repeat(10_000))))
            .unwrap_err()
            .contains("too many steps")
    );

    // Each level has two of the one below, and all of it takes no bytes.
    let doubling = (1..25).fold(record("L0", ""), |inner, level| {
        let fields = r#"{"name": "a", "default": {}, "type": A}, {"name": "b", "default": {}, "type": "B"}"#;
        record(&format!("L{level}"), &fields.replacen('B', &format!("L{}", level - 1), 1).replacen('A', &inner, 1))
    });
    assert!(decode(&doubling, b"").unwrap_err().contains("max_message_size"));
    assert!(encode(&doubling, "{}").unwrap_err().contains("too many steps"));
    let vast = r#"{"type": "fixed", "name": "V", "size": 1000000000000, "logicalType": "decimal", "precision": 5}"#;
    assert!(encode(vast, "1").unwrap_err().contains("max_message_size"));

    let arrays = |depth| format!(r#"{}"int"{}"#, r#"{"type": "array", "items": "#.repeat(depth), "}".repeat(depth));
    assert!(Schema::parse(&[&arrays(64)]).is_ok());
    for (schema, error) in [(arrays(65), "64 deep"), (arrays(5000), "not JSON"), (record(&"n".repeat(501), ""), "500")]
    {
        assert!(Schema::parse(&[&schema]).err().unwrap().contains(error), "{error}");
    }
}

#[test]
fn a_damaged_datum_is_refused_or_gives_valid_json() {
    let kinds = [MONEY, FIXED_MONEY, CHAIN, &logical("bytes", "big-decimal"), &logical("int", "date"), r#""double""#];
    let fields = kinds.iter().zip(0..).map(|(kind, n)| format!(r#"{{"name": "f{n}", "type": {kind}}}"#));
    let text = format!(r#"{{"type": "map", "values": {}}}"#, record("R", &fields.collect::<Vec<_>>().join(",")));
    let sound = encode(&text, r#"{"a": {"f0": 1, "f1": 2, "f2": {"next": {}}, "f3": 1.5, "f4": 3, "f5": 4}}"#).unwrap();
    let (schema, mut random, mut read) = (Schema::parse(&[&text]).unwrap(), fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let mut datum = sound.clone();
        for _ in 0..random.usize(1..4) {
            datum[random.usize(..sound.len())] = random.u8(..);
        }
        if let Ok(json) = to_json(&schema, &datum, LIMIT) {
            serde_json::from_slice::<&serde_json::value::RawValue>(&json.text).unwrap();
            read += 1;
        }
    }
    assert!(read > 1000, "{read}");
}

#[test]
fn an_edit_keeps_the_bytes_of_every_value_that_it_leaves_alone() {
    let same_fields = ["A", "B"].map(|name| record(name, r#"{"name": "n", "type": ["int", "long"]}"#)).join(",");
    let types = [
        r#""string""#.into(),
        r#"["int", "long"]"#.into(),
        r#"["string", {"type": "enum", "name": "E", "symbols": ["X"]}]"#.into(),
        r#"["double", "float"]"#.into(),
        r#""float""#.into(),
        MONEY.into(),
        r#"{"type": "map", "values": ["string", "bytes"]}"#.into(),
        format!(r#"{{"type": "array", "items": [{same_fields}]}}"#),
    ];
    let fields: Vec<_> =
        (0..).zip(types).map(|(n, kind): (u8, String)| format!(r#"{{"name": "f{n}", "type": {kind}}}"#)).collect();
    let schema = Schema::parse(&[&record("R", &fields.join(","))]).unwrap();
    // Each union has its second branch, the NaN has a payload, and the decimal has a byte more than it needs.
    let value = |site: &[u8], long: u8, photo: u8, n: u8| {
        let middle = b"\x02\x00\x02\xcd\xcc\xcc\x3d\x01\x00\xc0\x7f\x04\x00\x05\x04\x02a\x02\x02\x00\x02b\x02\x02";
        [b"\0\0\0\0\x07\x02", site, &[2, long], middle, &[photo], b"\0\x04\x02\x02\x02\x02\x02", &[n, 0]].concat()
    };
    let current = value(b"A", 2, 0, 4);
    let json = String::from_utf8(to_json(&schema, &value(b"A", 2, 0, 4)[5..], LIMIT).unwrap().text).unwrap();
    let revised = |json: String| {
        let datum = Datum { bytes: &current[5..], in_header: None };
        schema.revise(json.as_bytes(), datum, current[..5].into(), LIMIT).unwrap()
    };
    assert_eq!(revised(json.replace(r#""f0":"A""#, r#""f0":"B""#)), value(b"B", 2, 0, 4));
    assert_eq!(revised(json.replace(',', " , ")), value(b"A", 2, 0, 4));
    let edited = json
        .replace(r#""f1":1"#, r#""f1":3"#)
        .replace(r#""b":"AA==""#, r#""b":"AQ==""#)
        .replace(r#""n":2"#, r#""n":4"#);
    assert_eq!(revised(edited), value(b"A", 6, 1, 8));
}
