//! What a mask hides, and what an edit that was made under it keeps.

use bytes::Bytes;

use crate::{
    config::Selector,
    correction::{Mask, MaskedField, MaskedValues, Needle},
};

fn fields(paths: &[&str]) -> Vec<MaskedField> {
    let selector = |path: &&str| {
        if path.starts_with('$') { Selector::Json((*path).into()) } else { Selector::Xml((*path).into()) }
    };
    MaskedField::compile(&Vec::from_iter(paths.iter().map(selector))).unwrap()
}

fn hidden(paths: &[&str], payload: &str) -> String {
    String::from_utf8(Mask(fields(paths).iter().collect()).hide(payload.to_owned().into(), None).into()).unwrap()
}

fn restored(paths: &[&str], original: &str, edit: &str, keeps_all: bool) -> Result<String, String> {
    let restored =
        Mask(fields(paths).iter().collect()).restore(original.as_bytes(), edit.to_owned().into(), None, keeps_all);
    restored.map(|bytes| String::from_utf8(bytes.into()).unwrap())
}

#[test]
fn each_kind_of_value_is_hidden_and_comes_back_byte_for_byte() {
    for (paths, payload, shown) in [
        (&["$.a"][..], r#"{"a": "x\u0041", "b": 1}"#, r#"{"a": "[masked]", "b": 1}"#),
        (&["$..pay"], r#"[{"pay":10.50},{"pay":null}]"#, r#"[{"pay":"[masked]"},{"pay":"[masked 2]"}]"#),
        (&["$.p", "$.p.n"], r#"{"p":{"n":[1,2]},"q":2}"#, r#"{"p":"[masked]","q":2}"#),
        (&["$.absent"], r#"{"a":1}"#, r#"{"a":1}"#),
        (&["//S"], "<r><S c='1'>a<!--b--><![CDATA[c]]></S><T>a</T></r>", "<r><S c='1'>[masked]</S><T>a</T></r>"),
        (&["//P"], "<r><P id='7'><N>x</N></P></r>", "<r><P id='[masked]'>[masked 2]</P></r>"),
        (&["//P/@ssn", "$.ssn"], r#"<r><P ssn="1&amp;" n="2"/></r>"#, r#"<r><P ssn="[masked]" n="2"/></r>"#),
    ] {
        assert_eq!(hidden(paths, payload), shown);
        assert_eq!(restored(paths, payload, shown, true).as_deref(), Ok(payload));
    }
}

#[test]
fn a_payload_in_which_a_path_could_miss_the_value_is_hidden_whole() {
    for payload in [r#"{"ssn":"S1"#, "ssn,S1", "<r><ssn>S1</ssn></r>", r#"{"ssn":"S1","ssn":"x"}"#, r#"{"ssn":1} S1"#] {
        assert!(hidden(&["$.ssn"], payload).starts_with("[masked whole"), "{payload}");
        let fields = fields(&["$.ssn"]);
        let values = Mask(fields.iter().collect()).values(payload.as_bytes(), None, &[]);
        assert_eq!(values.hide("refused S1 at line 1".into()), "refused [masked] at line 1", "{payload}");
    }
}

#[test]
fn a_payload_keeps_its_encoding() {
    let wide = |text: &str| Bytes::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let fields = fields(&["//S"]);
    let (mask, payload) = (Mask(fields.iter().collect()), wide("\u{feff}<r><S>Müller</S><T>ü</T></r>"));
    assert_eq!(mask.hide(payload.clone(), None), wide("\u{feff}<r><S>[masked]</S><T>ü</T></r>"));
    let edited = mask.restore(&payload, wide("\u{feff}<r><S>[masked]</S><T>ö</T></r>"), None, false);
    assert_eq!(edited, Ok(wide("\u{feff}<r><S>Müller</S><T>ö</T></r>")));
}

#[test]
fn a_value_follows_its_mark_and_never_to_where_it_would_show() {
    let (paths, original) = (["$[?@.t == 's'].v"], r#"[{"t":"s","v":1},{"t":"s","v":2}]"#);
    let edited = |edit, keeps_all| restored(&paths, original, edit, keeps_all);
    assert_eq!(edited(r#"[{"t":"s","v":"[masked 2]"}]"#, false).unwrap(), r#"[{"t":"s","v":2}]"#);
    assert_eq!(
        edited(r#"[{"t":"s","v":7},{"t":"s","v":"[masked 2]"}]"#, false).unwrap(),
        r#"[{"t":"s","v":7},{"t":"s","v":2}]"#
    );
    assert!(edited(r#"[{"t":"s","v":7},{"t":"s","v":"[masked 2]"}]"#, true).unwrap_err().contains("unmasked = true"));
    for edit in [
        r#"[{"t":"other","v":"[masked]"}]"#,
        r#"[{"t":"s","w":"[masked]"}]"#,
        r#"[{"t":"s","v":"[masked]x"}]"#,
        r#"[{"t":"s","v":"[masked 3]"}]"#,
        r#"[{"t":"s","v":"[masked]"}"#,
    ] {
        assert!(edited(edit, false).is_err(), "{edit}");
    }
}

#[test]
fn an_echo_is_hidden_however_it_is_spelt() {
    for (value, error, shown) in [
        ("123-45-6789", "ssn 123456789, or 123 45 6789!", "ssn [masked], or [masked]!"),
        ("Jörg O'Neil", r"no J\u00f6rg O\u0027Neil here", "no [masked] here"),
        ("Jörg O'Neil", "<m>J&#246;RG O&apos;NEIL</m> /p/J%C3%B6rg%20O%27Neil?x", "<m>[masked]</m> /p/[masked]?x"),
        ("Straße", "STRASSE", "[masked]"),
        ("5000.50", "pay 5000.5 or 5,000.50", "pay [masked] or [masked]"),
        ("DE89370400440532013000", "iban DE8937040044", "iban [masked]"),
        ("12", "line 12 of 120", "line [masked] of 120"),
        (r"CORP\nick", r#""CORP\\nick""#, r#""[masked]""#),
        ("masked", "a [masked] b", "a [masked] b"),
    ] {
        let mut values = MaskedValues::default();
        values.add(value);
        assert_eq!(values.hide(error.into()), shown);
    }
}

#[test]
fn a_text_to_erase_is_found_in_any_case_escape_and_encoding() {
    let needle = Needle::new("Müller & Co", false);
    let wide = Vec::from_iter("<a>MÜLLER &amp; CO</a>".encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [r#""m\u00fcller & co""#.as_bytes(), b"M\xfcller & Co", &wide] {
        assert!(needle.is_in_bytes(bytes), "{bytes:?}");
    }
    assert!(!needle.is_in("Müller, Co") && !Needle::new("1003", true).is_in("10031"));
}
