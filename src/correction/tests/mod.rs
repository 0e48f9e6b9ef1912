//! Each case gives the whole payload that is expected, so a byte that moves fails it.

mod differences;
mod masks;
mod random;

use super::*;
use crate::model::{Change, Literal, ValueKind};

const XSI: &str = "xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\"";

fn set(path: &str, value: impl Into<Literal>) -> Change {
    Change::set(path, value, None)
}

fn set_where(path: &str, value: impl Into<Literal>, was: impl Into<Literal>) -> Change {
    Change::set(path, value, Some(was.into()))
}

fn replace(old: &str, with: &str) -> Change {
    Change::Replace { old: old.into(), with: with.into() }
}

fn number(digits: &str) -> Literal {
    Literal::Number(digits.into())
}

fn corrected(changes: &[Change], payload: &str) -> Result<Option<String>, String> {
    let bytes = Correction::new(changes)?.apply(payload.as_bytes(), None)?;
    Ok(bytes.map(|bytes| String::from_utf8(bytes).unwrap()))
}

#[track_caller]
fn gives(change: Change, payload: &str, expected: &str) {
    assert_eq!(corrected(&[change], payload), Ok(Some(expected.into())));
}

#[track_caller]
fn leaves(change: Change, payload: &str) {
    assert_eq!(corrected(&[change], payload), Ok(None));
}

#[track_caller]
fn refuses(change: Change, payload: &str, cause: &str) {
    let error = corrected(&[change], payload).unwrap_err();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn a_json_value_is_set_wherever_the_path_matches_and_nothing_else_moves() {
    gives(
        set("$..site", "B\"\\\n\u{1}é"),
        "\u{feff} {\"site\" : \"A\",\r\n \"n\": 1.10e0, \"l\": [{\"site\":\"\\u0041\"}], \"x\": \"\\/\"}\n",
        "\u{feff} {\"site\" : \"B\\\"\\\\\\n\\u0001é\",\r\n \"n\": 1.10e0, \"l\": [{\"site\":\"B\\\"\\\\\\n\\u0001é\"}], \"x\": \"\\/\"}\n",
    );
    gives(set("$[?@.n == 2].s", "x"), r#"[{"n":1,"s":""},{"n":2,"s":""}]"#, r#"[{"n":1,"s":""},{"n":2,"s":"x"}]"#);
    gives(set("$[0,0]", "x"), r#"["a"]"#, r#"["x"]"#);
    gives(set("$", "2"), " 1 ", " 2 ");
    leaves(set("$.absent", "x"), r#"{"a":1}"#);
    leaves(set("$.a", "A"), r#"{"a":"\u0041"}"#);
    refuses(set("$.a", "x"), r#"{"a":[1]}"#, "$.a cannot be set: it holds other values");
    refuses(set("$.a", "x"), r#"{"a":1"#, "the payload cannot be read as JSON");
    refuses(set("$.a", "x"), "<a/>", "the payload cannot be read as JSON");
}

#[test]
fn a_json_value_keeps_its_type_unless_null_is_involved() {
    gives(set("$[0]", "12345678901234567890.10"), "[1]", "[12345678901234567890.10]");
    gives(set("$[0]", number("5.0")), r#"["1"]"#, r#"["5.0"]"#);
    gives(set("$[0]", "false"), "[true]", "[false]");
    gives(set("$[0]", "null"), r#"["a"]"#, r#"["null"]"#);
    gives(set("$[*]", Literal::Null), r#"["a",1,null]"#, "[null,null,null]");
    gives(set("$[0]", "5"), "[null]", r#"["5"]"#);
    gives(set("$[0]", number("5")), "[null]", "[5]");
    for text in ["abc", "007", "1,5", "+1", " 1", "", "null", "1, \"admin\": true", "\"1\""] {
        refuses(set("$[0]", text), "[1]", "it is a number");
    }
    refuses(set("$[0]", "yes"), "[true]", "it is true or false");
    refuses(set("$[0]", number("1]")), "[null]", "it is a number");
}

#[test]
fn was_picks_the_values_to_set() {
    gives(set_where("$[*]", "B", "A"), r#"["A","a","A ",{},null]"#, r#"["B","a","A ",{},null]"#);
    gives(set_where("$[*]", "2", "1.0"), r#"[1,"1",1e0,"1.0"]"#, r#"[2,"1",2,"2"]"#);
    gives(set_where("$[*]", "x", Literal::Null), r#"[null,"null",""]"#, r#"["x","null",""]"#);
    leaves(set_where("$[0]", "1", "9007199254740993"), "[9007199254740992]");
    gives(set_where("//s", "B", "A"), "<r><s> A </s><s>C</s></r>", "<r><s>B</s><s>C</s></r>");
    let swap = [set_where("$[*]", "B", "A"), set_where("$[*]", "A", "B")];
    assert_eq!(corrected(&swap, r#"["A","B"]"#).unwrap().unwrap(), r#"["B","A"]"#);
}

#[test]
fn paths_of_both_formats_serve_a_queue_that_has_both() {
    let both = [set("$.s", "B"), set("/s", "B")];
    assert_eq!(corrected(&both, r#"{"s":"A"}"#).unwrap().unwrap(), r#"{"s":"B"}"#);
    assert_eq!(corrected(&both, "<s>A</s>").unwrap().unwrap(), "<s>B</s>");
}

#[test]
fn an_xml_value_is_escaped_for_where_it_lands() {
    let value = "<&\"'>]]>\t\r\n.";
    gives(set("/a", value), "\n<a>x</a>", "\n<a>&lt;&amp;\"'&gt;]]&gt;\t&#13;\n.</a>");
    gives(
        set("/a/@*", value),
        "<a xmlns='u' b = '>' c=\"/\"/>",
        "<a xmlns='u' b = '&lt;&amp;\"&apos;&gt;]]&gt;&#9;&#13;&#10;.' c=\"&lt;&amp;&quot;'&gt;]]&gt;&#9;&#13;&#10;.\"/>",
    );
    gives(
        set("/a", value),
        "<a>\n <![CDATA[x]]>\n</a>",
        "<a>\n <![CDATA[<&\"'>]]]]><![CDATA[>\t]]>&#13;<![CDATA[\n.]]>\n</a>",
    );
    gives(set("//b", "x"), "<a xmlns:p='u'><p:b c='/' /><b></b></a>", "<a xmlns:p='u'><p:b c='/' >x</p:b><b>x</b></a>");
    gives(set("/a", "y"), "<a>\r\n  x<!-- <c> -->x<?p ?>\r\n</a>", "<a>\r\n  y<!-- <c> --><?p ?>\r\n</a>");
    gives(set("/a", "x"), "<a>x </a>", "<a>x</a>");
    gives(set("/a", " x\n"), "<a>x</a>", "<a>&#32;x&#10;</a>");
    leaves(set("/a", "&"), "<a>\n &#x26;\n</a>");
    leaves(set("/a", ""), "<a/>");
    refuses(set("/a", "\u{1}"), "<a/>", "XML cannot hold the character U+0001");
    refuses(set("/a", "x"), "<a><b/></a>", "it holds other values");
    refuses(set(".", "x"), "<a/>", "it holds other values");
    refuses(set("/a", "x"), "<a>", "the payload cannot be read as XML");
}

#[test]
fn null_in_xml_is_nil() {
    let within = |element: &str| format!("<a {XSI}>{element}</a>");
    gives(set("//b", "x"), &within("<b xsi:nil='true' c='1'/>"), &within("<b c='1'>x</b>"));
    gives(set_where("//b", "", Literal::Null), &within("<b xsi:nil='1'/>"), &within("<b/>"));
    gives(set("//b", "null"), &within("<b xsi:nil='true'></b>"), &within("<b>null</b>"));
    gives(set("//b", "y"), &within("<b xsi:nil='false'>x</b>"), &within("<b xsi:nil='false'>y</b>"));
    gives(set("//b", Literal::Null), &within("<b xsi:nil='false'>x</b>"), &within("<b xsi:nil='true'></b>"));
    gives(set("//b", Literal::Null), &within("<b/>"), &within("<b xsi:nil=\"true\"/>"));
    gives(set("/b", Literal::Null), "<b>null</b>", &format!("<b {XSI} xsi:nil=\"true\"></b>"));
    leaves(set("//b", Literal::Null), &within("<b xsi:nil='true'/>"));
    refuses(set("/b/@c", Literal::Null), "<b c='1'/>", "an attribute cannot be null");
    refuses(set("/b", Literal::Null), "<b xmlns:xsi='other'/>", "another namespace");
}

#[test]
fn text_is_replaced_within_values_and_escaped_there() {
    gives(
        replace("site", "\"x"),
        r#"{"site":"\u00e9 s\u0069te\/site","site":1}"#,
        r#"{"site":"\u00e9 \"x\/\"x","site":1}"#,
    );
    gives(replace("n", "_"), r#"["\n",null,"n"]"#, r#"["\n",null,"_"]"#);
    gives(replace("😀", ""), r#"["a\ud83d\ude00\ud83d"]"#, r#"["a\ud83d"]"#);
    gives(replace("100", "200"), r#"[1001,"1001"]"#, r#"[2001,"2001"]"#);
    refuses(replace("100", "x"), "[1001]", "it is a number");
    gives(
        replace("a", "<"),
        "<a xmlns:a='a' a='a&amp;'>a<!--a--><b>&apos;a</b>a<![CDATA[a]]></a>",
        "<a xmlns:a='a' a='&lt;&amp;'>&lt;<!--a--><b>&apos;&lt;</b>&lt;<![CDATA[<]]></a>",
    );
    gives(replace("R&D", "Lab"), "<a>R&amp;<![CDATA[D!]]></a>", "<a>Lab<![CDATA[!]]></a>");
    gives(replace("x", ""), "<a>]]x><![CDATA[]x]>]]></a>", "<a>]]&gt;<![CDATA[]]]]><![CDATA[>]]></a>");
    leaves(replace("\"", "'"), r#"{"a":"b"}"#);
    gives(replace("A", "\"<"), "A,B\r\nA", "\"<,B\r\n\"<");
}

#[test]
fn markup_is_replaced_only_if_the_document_still_parses() {
    gives(replace("\"siteId\":", "\"siteid\":"), r#"{"siteId":"\"siteId\":"}"#, r#"{"siteid":"\"siteid\":"}"#);
    gives(replace("<s>A</s>", "<s>B</s>"), "<r><s>A</s><t>A</t></r>", "<r><s>B</s><t>A</t></r>");
    gives(replace("<br>", "]]>"), "<r><![CDATA[<br>]]></r>", "<r><![CDATA[]]]]><![CDATA[>]]></r>");
    refuses(replace("<s>", "<t>"), "<s></s>", "after the replacement, the payload cannot be read as XML");
    gives(replace(",}", "}"), r#"{"a":1,}"#, r#"{"a":1}"#);
    refuses(replace("1", "2"), r#"{"a":1,}"#, "the payload cannot be read as JSON");
}

#[test]
fn the_encoding_and_its_mark_are_kept() {
    let apply =
        |path, value, payload: &[u8], content_type| Correction::new(&[set(path, value)])?.apply(payload, content_type);
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        for mark in ["", "\u{feff}"] {
            let bytes =
                |text: &str| format!("{mark}<a b='é'>{text}</a>").encode_utf16().flat_map(unit).collect::<Vec<_>>();
            assert_eq!(apply("/a", "€😀", &bytes("x"), None), Ok(Some(bytes("€😀"))));
        }
    }
    for (label, spelt) in [
        ("ISO-8859-1", &b"\xfc&#8364;&#20013;"[..]),
        ("windows-1252", b"\xfc\x80&#20013;"),
        ("US-ASCII", b"&#252;&#8364;&#20013;"),
    ] {
        let bytes = |text| {
            [b"<?xml version='1.0' encoding='", label.as_bytes(), b"'?><a b='\xe9\x81'>", text, b"</a>"].concat()
        };
        assert_eq!(apply("/a", "ü€中", &bytes(b"x"), None), Ok(Some(bytes(spelt))));
    }
    let latin = Some("application/json; charset=iso-8859-1");
    assert_eq!(apply("$[0]", "ü😀", b"[\"x\"]", latin).unwrap().unwrap(), b"[\"\xfc\\ud83d\\ude00\"]");
    assert!(apply("$[0]", "y", b"[\"\xfc\"]", None).unwrap_err().contains("not valid UTF-8"));
    let twice_in_shift_jis = b"<?xml version='1.0' encoding='Shift_JIS'?><a b='\x87\x90'>x</a>";
    assert!(apply("/a", "y", twice_in_shift_jis, None).unwrap_err().contains("could not be kept"));
    assert!(Correction::new(&[replace("x", "中")]).unwrap().apply(b"x", latin).unwrap_err().contains("has no '中'"));
}

#[test]
fn a_correction_has_limits() {
    assert!(Correction::new(&[]).unwrap_err().contains("from 1 to 100"));
    assert!(Correction::new(&vec![set("$.a", "b"); 101]).unwrap_err().contains("from 1 to 100"));
    refuses(set("$.a[", "b"), "{}", "\"$.a[\" is not a path");
    refuses(replace("", "b"), "{}", "is empty");
    refuses(set("$.a", "b".repeat(65537)), "{}", "65536 bytes");
    refuses(replace("a", &"b".repeat(65536)), &format!("[\"{}\"]", "a".repeat(1000)), "more than 16777216 bytes");
}

#[test]
fn fields_have_their_paths_and_places() {
    let brief = |payload: &str| {
        let all = fields(payload.as_bytes(), None).into_iter();
        all.map(|it| format!("{} {} {:?} {}:{}", it.path, it.general_path, it.value, it.line, it.column))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        brief("{\"é\": [{\"a b\": \"x\\n\"},\n 1.50], \"n\": null, \"e\": {}}"),
        [r#"$.é[0]["a b"] $.é[*]["a b"] "x\n" 1:17"#, r#"$.é[1] $.é[*] "1.50" 2:2"#, r#"$.n $.n "null" 2:14"#]
    );
    assert_eq!(
        brief("<r xmlns:p='u' p:a='1' a='2'>\n<l>x</l><l/><m·>y</m·></r>"),
        [
            r#"/r/@{u}a /r/@{u}a "1" 1:21"#,
            r#"/r/@{}a /r/@{}a "2" 1:27"#,
            r#"/r/l[1] /r/l "x" 2:4"#,
            r#"/r/l[2] /r/l "" 2:11"#,
            r#"/r/*[3] /r/*[3] "y" 2:17"#
        ]
    );
    assert!(brief("plain").is_empty() && brief("{broken").is_empty());
    assert_eq!(brief(&format!("[\"{}\"{}]", "x".repeat(1025), ",1".repeat(3000)))[1999], "$[2000] $[*] \"1\" 1:5028");

    let found = fields("[\"😀\",{\"q\":10},{\"q\":[]}]".as_bytes(), None);
    let [_, field] = &found[..] else { panic!("{found:?}") };
    assert_eq!(
        (&*field.path, field.kind, field.column, field.start, field.end),
        ("$[1].q", ValueKind::Number, 11, 11, 13)
    );
}
