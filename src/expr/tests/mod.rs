//! Templates, expressions, selectors and schemas over payloads as systems write them.

mod json_paths;
mod landings;
mod operators;
mod times;

use bytes::Bytes;
use serde_json::{Value, json};

use super::*;
use crate::{
    config::Selector,
    model::{Header, MessageId, QueueName, Record},
};

const ORDER: &str = r#"{"id": 9223372036854775807, "big": 123456789012345678901234567890, "total": 10.50,
    "exact": 0.12345678901234567890123, "ok": true, "none": null, "lines": [{"n": 1.10}, {"n": 2e0}], "all": [1e-4000]}"#;
const SOAP: &str = r#"<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>
    <m:SyncMXWO xmlns:m="http://www.ibm.com/maximo" messageID="77"><m:WORKORDER action="Add">
      <m:WONUM> 1001 </m:WONUM><m:NOTE><![CDATA[a<b]]> &amp; café</m:NOTE>
      <m:LINE type="A"><m:ITEM>x</m:ITEM></m:LINE><m:LINE type="B"><m:ITEM>y</m:ITEM></m:LINE>
    </m:WORKORDER></m:SyncMXWO></s:Body></s:Envelope>"#;

fn with<T>(body: impl AsRef<[u8]>, look: impl FnOnce(&Message) -> T) -> T {
    let id = MessageId { instance: QueueName::from("q").instance(2), generation: "g".into(), offset: 7 };
    let headers = vec![Header::new("Site", "BEDFORD"), Header::new("Priority", "10")];
    let timestamp = Some("2030-01-31T08:00:00.250Z".parse().unwrap());
    let record = Record { key: Some(b"k\xff"[..].into()), headers, timestamp, ..Record::default() };
    look(&Message::new(&id, &record, Some(Bytes::copy_from_slice(body.as_ref())), None))
}

fn render(escape: Escape, source: &str, body: impl AsRef<[u8]>) -> Result<String, String> {
    with(body, |message| Template::compile(source, escape)?.render(message))
}

fn value(source: &str, body: impl AsRef<[u8]>) -> Result<Scalar, String> {
    with(body, |message| Expression::compile(source)?.value(message))
}

fn select(selectors: &[Selector], body: impl AsRef<[u8]>) -> Result<String, String> {
    with(body, |message| Ok(String::from_utf8(Selectors::compile(selectors)?.value(message)?).unwrap()))
}

#[track_caller]
fn fails<T: std::fmt::Debug>(result: Result<T, String>, reason: &str) {
    let error = result.unwrap_err();
    assert!(error.contains(reason), "{error}");
}

/// Each row is a source, ` => `, and either its output or `held: ` and a part of the reason.
#[track_caller]
fn table(rows: &str, run: impl Fn(&str) -> Result<String, String>) {
    let wrong = |row: &str| {
        let (source, expected) = row.trim().split_once(" =>").unwrap();
        let expected = expected.trim().replace('⏎', "\n");
        match (run(source.trim()), expected.strip_prefix("held: ")) {
            (Ok(output), None) if output == expected => None,
            (Err(error), Some(reason)) if error.contains(reason) => None,
            (got, _) => Some(format!("{}\n    gave {got:?}", row.trim())),
        }
    };
    let wrong: Vec<String> = rows.trim().lines().filter_map(wrong).collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

/// A table of expressions, with their values as JSON.
#[track_caller]
fn values(body: &str, rows: &str) {
    table(rows, |source| render(Escape::Json, &format!("{{{{ {source} }}}}"), body));
}

#[test]
fn numbers_pass_unchanged() {
    let source = "[{{ json.id }}, {{ json.big }}, {{ raw('$.exact') }}, {{ raw('$.total') }}, {{ json.lines }}]";
    let expected = r#"[9223372036854775807, 123456789012345678901234567890, 0.12345678901234567890123, 10.50, [{"n": 1.10}, {"n": 2e0}]]"#;
    assert_eq!(render(Escape::Json, source, ORDER).unwrap(), expected);
    let built = "{{ {'x': raw('$.exact'), 'y': [json.ok, json.none, json.total]} }}";
    assert_eq!(render(Escape::Json, built, ORDER).unwrap(), r#"{"x":0.12345678901234567890123,"y":[true,null,10.50]}"#);
    assert_eq!(value("json.id", ORDER), Ok(Scalar::Integer(i64::MAX)));
    assert_eq!(value("json.big", ORDER), Ok(Scalar::Decimal("123456789012345678901234567890".into())));
    assert_eq!(value("json.total > 50 or json.id == 9223372036854775806", ORDER), Ok(Scalar::Bool(false)));
}

#[test]
fn a_number_that_is_too_long_fails_wherever_it_is_used() {
    for source in ["json.all[0]", "json.all[0] > 0", "json.all | sum", "json.all | join(',')", "json.all | list"] {
        fails(value(source, ORDER), "raw(");
    }
}

#[test]
fn any_text_stays_one_value_in_json_and_xml() {
    let mut rng = fastrand::Rng::with_seed(3);
    let pieces = ["\"", "\\", "'", "<", "]]>", "&", "\r\n", "\t", "é", "😀", "{{", "null", "x", " ", ","];
    for _ in 0..200 {
        let text: String = (0..rng.usize(..6)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let body = json!({ "t": text, "nul": format!("\0{text}") }).to_string();
        let source = r#"{% macro m(v) %}<{{ v }}>{% endmacro %}[{{ json.nul }}, "\"{{ json.t }}", "{{ raw('$.t') }}", "{{ m(json.t) }}"]"#;
        let made: Value = serde_json::from_str(&render(Escape::Json, source, &body).unwrap()).unwrap();
        assert_eq!(made, json!([format!("\0{text}"), format!("\"{text}"), text, format!("<{text}>")]));

        let made = render(Escape::Xml, "<a b='{{ json.t }}'>.{{ json.t }}</a>", &body).unwrap();
        let document = roxmltree::Document::parse(&made).unwrap();
        let root = document.root_element();
        assert_eq!((root.attribute("b").unwrap(), &root.text().unwrap()[1..]), (&*text, &*text));
    }
}

#[test]
fn a_value_cannot_leave_its_place_in_a_url_a_header_or_a_file_name() {
    let body = r#"{"t": "../a?b#c\r\né", "up": "..", "none": null}"#;
    assert_eq!(render(Escape::Url, "/{{ json.t }}/{{ key }}", body).unwrap(), "/..%2Fa%3Fb%23c%0D%0A%C3%A9/k%FF");
    assert_eq!(render(Escape::Header, "{{ json.t }}", body).unwrap(), "../a?b#c%0D%0A%C3%A9");
    assert_eq!(render(Escape::FileName, "{{ json.t }}", body).unwrap(), "%2E.%2Fa%3Fb#c%0D%0Aé");
    fails(render(Escape::Url, "/a/{{ json.up }}", body), "would change the URL's path");
    fails(render(Escape::Url, "/a/{{ json.none }}", body), "null");
}

#[test]
fn a_template_fails_on_a_missing_value_broken_output_or_endless_work() {
    fails(render(Escape::Json, "[{{ json.ponum }}]", ORDER), "json.ponum");
    fails(render(Escape::Json, "[{{ raw('$.ponum') }}]", ORDER), "raw('$.ponum')");
    fails(render(Escape::Xml, "<a>{{ xml('//NOPE') }}</a>", SOAP), "xml('//NOPE')");
    fails(render(Escape::Json, "[{{ json.id }},]", ORDER), "does not make JSON");
    fails(render(Escape::Json, "[{{ json.id }}]", SOAP), "cannot be read as JSON");
    fails(render(Escape::None, "{{ 'abcdefgh' * 900000000 }}", ORDER), "steps");
    let source = "[{{ json.ponum | default(none) }}, {{ id }}, {{ headers.site }}{% if json.ponum %}, 1{% endif %}]";
    assert_eq!(render(Escape::Json, source, ORDER).unwrap(), r#"[null, "q-g-2-7", "BEDFORD"]"#);
}

#[test]
fn mistakes_are_found_before_any_message() {
    fails(check(Syntax::Template, "{{ jsn.id }}"), "`jsn` is not known");
    fails(check(Syntax::Template, "a\n{{ json.id }"), "line 2");
    fails(check(Syntax::Template, "{{ raw('id') }}"), "a JSON path looks like");
    fails(check(Syntax::Template, "{{ json.id | uper }}"), "`uper`");
    fails(check(Syntax::Expression, "json.id is defind"), "`defind`");
    fails(check(Syntax::Expression, "{{ json.id }}"), "not a template");
    fails(check(Syntax::Expression, "reply.status"), "`reply` is not known");
    fails(check(Syntax::JsonPath, "$.a[?(@.b]"), "a JSON path looks like");
    fails(check(Syntax::XmlPath, "//a[last()]"), "an XML path looks like");
    fails(check(Syntax::Schema, r#"{"type": "strng"}"#), "not a JSON Schema");
    fails(check(Syntax::Schema, r#"{"$ref": "other.json"}"#), "never fetched");
}

#[test]
fn a_condition_takes_a_missing_field_as_false_and_a_reply_may_be_anything() {
    let holds = |source| with(ORDER, |message| Expression::compile(source)?.holds(message));
    assert_eq!(["json.status == 'APPR'", "json.a.b", "json.lines[-1].n == 2"].map(holds), [false, false, true].map(Ok));
    let failed = Expression::compile_for_reply("reply.status == 200 and (reply.json.error or xml('//Fault'))").unwrap();
    let of = |body: &'static [u8]| failed.holds_for_reply(&Reply::new(200, body.into(), None)).unwrap();
    assert_eq!(
        [of(br#"{"error": "no"}"#), of(b"<Fault>no</Fault>"), of(b"{}"), of(b"\xff")],
        [true, true, false, false]
    );
}

#[test]
fn xml_paths_see_through_prefixes_and_soap() {
    for (path, expected) in [
        ("//WORKORDER/WONUM", "1001"),
        ("/SyncMXWO/other:WORKORDER/WONUM/text()", "1001"),
        ("/{http://www.ibm.com/maximo}SyncMXWO/@messageID", "77"),
        ("/Envelope/Body/*/*/NOTE", "a<b & café"),
        ("//LINE[2]/ITEM", "y"),
        ("//LINE[@type = 'B']/ITEM", "y"),
        ("//LINE[ITEM='y']/@type", "B"),
        ("//@action", "Add"),
    ] {
        assert_eq!(select(&[Selector::Xml(path.into())], SOAP).as_deref(), Ok(expected), "{path}");
    }
    fails(select(&[Selector::Xml("//{urn:other}WONUM".into())], SOAP), "missing");
    let source =
        "{% for line in xml_each('//LINE') %}{{ line.xml('@type') }}{{ line.xml('ITEM') }}{{ line }};{% endfor %}";
    assert_eq!(render(Escape::None, source, SOAP).unwrap(), "Axx;Byy;");
}

#[test]
fn text_is_read_in_the_encoding_that_it_was_saved_in() {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
    let both = [Selector::Json("$.a".into()), Selector::Xml("/a".into())];
    for text in [r#"{"a": "café"}"#, "<?xml version='1.0' encoding='UTF-16'?><a>café</a>", "\r\n<a>café</a>"] {
        let marked = format!("\u{feff}{text}");
        let wide = [&*marked, text].map(|text| [utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)]);
        for bytes in wide.into_iter().flatten().chain([marked.clone().into(), text.into()]) {
            assert_eq!(select(&both, &bytes).as_deref(), Ok("café"), "{bytes:?}");
        }
    }
    assert_eq!(select(&both, b"<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?><a>caf\xe9</a>").as_deref(), Ok("café"));
    let shown = [Some("text/plain; charset=latin1"), None].map(|content_type| readable(b"caf\xe9", content_type));
    assert_eq!(shown, ["café", "caf\u{fffd}"]);
    fails(select(&both, b"<a>caf\xe9</a>"), "not valid UTF-8");
}

#[test]
fn entities_and_deep_nesting_are_refused() {
    let path = [Selector::Xml("//a".into())];
    fails(select(&path, "<!DOCTYPE a [<!ENTITY e 'x'>]><a>&e;</a>"), "entities");
    assert_eq!(select(&path, "<!DOCTYPE a SYSTEM 'a.dtd'><a>1</a>").as_deref(), Ok("1"));
    let nested = |open: &str, close: &str, depth| format!("{}1{}", open.repeat(depth), close.repeat(depth));
    assert_eq!(select(&path, nested("<a>", "</a>", 100)).as_deref(), Ok("1"));
    assert_eq!(select(&[Selector::Json("$..[0]".into())], nested("[", "]", 100)).unwrap().len(), 199);
    for depth in [101, 100_000] {
        fails(select(&path, nested("<a>", "</a>", depth)), "nests more than 100");
        fails(value("json", nested("[", "]", depth)), "nests more than 100");
    }
}

#[test]
fn selectors_join_their_values_and_a_number_is_its_text() {
    let selectors = [Selector::Header("site".into()), Selector::Json("$..['wo num']".into())];
    for body in [r#"{"wo num": 1001}"#, r#"{"set": [{"wo num": "1001"}]}"#] {
        assert_eq!(select(&selectors, body).as_deref(), Ok("BEDFORD/1001"));
    }
    for body in ["{}", r#"{"wo num": null}"#, r#"{"wo num": ""}"#] {
        fails(select(&selectors, body), "missing or empty");
    }
}

#[test]
fn a_selector_finds_the_system_of_an_envelope_as_a_header() {
    let id = MessageId { instance: QueueName::from("q").instance(0), generation: "g".into(), offset: 0 };
    let record = Record::default();
    let mut message = Message::new(&id, &record, None, None);
    message.system = Some("SAP".into());
    assert_eq!(Selectors::compile(&[Selector::Header("System".into())]).unwrap().value(&message).unwrap(), b"SAP");
}

#[test]
fn a_schema_names_each_place_that_is_wrong_but_not_its_value() {
    let schema = json!({ "required": ["ponum"], "properties": { "total": { "maximum": 5 } } }).to_string();
    let validate = |body| with(body, |message| Schema::compile(&schema)?.validate(message));
    let error = validate(ORDER).unwrap_err();
    assert!(error.contains("ponum") && error.contains("/total") && !error.contains("10.5"), "{error}");
    assert_eq!(validate(r#"{"ponum": 1, "total": 5}"#), Ok(()));
}

#[test]
fn a_parameter_tells_null_a_list_and_bytes_from_text() {
    let nil = r#"<a xmlns:i="http://www.w3.org/2001/XMLSchema-instance"><b i:nil="true"/><c/></a>"#;
    assert_eq!([value("raw('$.none')", ORDER), value("xml('//b')", nil)], [Ok(Scalar::Null), Ok(Scalar::Null)]);
    assert_eq!(value("xml('//c')", nil), Ok(Scalar::Text(String::new())));
    let items = vec![Scalar::Text("a".into()), Scalar::Null];
    for source in ["json", "raw('$')"] {
        assert_eq!(
            value(source, r#"["a", null]"#),
            Ok(Scalar::List { json: r#"["a", null]"#.into(), items: items.clone() })
        );
    }
    let id = MessageId { instance: QueueName::from("q").instance(0), generation: "g".into(), offset: 0 };
    let record = Record::default();
    let mut message = Message::new(&id, &record, Some(r#"["AP8=","AP8="]"#.into()), None);
    message.binary = [1].into();
    let of = |source| Expression::compile(source).unwrap().value(&message).unwrap();
    assert_eq!(of("json[0]"), Scalar::Binary { text: "AP8=".into(), bytes: vec![0, 255] });
    assert_eq!(of("json[1]"), Scalar::Text("AP8=".into()));
}
