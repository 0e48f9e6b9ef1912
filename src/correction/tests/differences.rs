//! What an edit of one message offers for the others.

use super::*;

fn offered(before: &str, after: &str) -> Option<Vec<Change>> {
    between(before.as_bytes(), after.as_bytes(), None)
}

#[test]
fn an_edit_in_one_item_of_a_list_fits_any_item() {
    let changes =
        offered(r#"{"id":1,"l":[{"s":"OK"},{"s":"BAD"}]}"#, "{\n\"l\": [{\"s\":\"OK\"},{\"s\":\"GOOD\"}], \"id\": 1}");
    assert_eq!(changes, Some(vec![set_where("$.l[*].s", "GOOD", "BAD")]));
    let other = corrected(&changes.unwrap(), r#"{"l":[{"s":"BAD"},{"s":"X"},{"s":"BAD"}]}"#);
    assert_eq!(other.unwrap().unwrap(), r#"{"l":[{"s":"GOOD"},{"s":"X"},{"s":"GOOD"}]}"#);
    assert_eq!(
        offered("<r><l s='A'>1</l><l s='A'>2</l></r>", "<r>\n <l s=\"B\">1</l>\n <l s='B'>3</l>\n</r>"),
        Some(vec![set_where("/r/l/@s", "B", "A"), set_where("/r/l", "3", "2")])
    );
}

#[test]
fn an_edit_that_spared_an_equal_item_keeps_its_index() {
    assert_eq!(offered("[1,1,5]", "[1,2.50,5]"), Some(vec![set_where("$[1]", "2.50", "1")]));
    assert_eq!(offered("[1.0,1]", "[2,1]"), Some(vec![set_where("$[0]", "2", "1.0")]));
    assert_eq!(
        offered("<r><l>A</l><l>A</l></r>", "<r><l>B</l><l>A</l></r>"),
        Some(vec![set_where("/r/l[1]", "B", "A")])
    );
}

#[test]
fn null_can_be_filled_in_and_set() {
    let expected = vec![set_where("$.a", number("5"), Literal::Null), set_where("$.b", Literal::Null, "x")];
    assert_eq!(offered(r#"{"a":null,"b":"x"}"#, r#"{"a":5,"b":null}"#), Some(expected));
}

#[test]
fn an_edit_that_changes_cannot_repeat_offers_nothing() {
    for (before, after) in [
        (r#"{"a":1}"#, r#"{ "a": 1 }"#),
        (r#"{"a":1}"#, r#"{"a":2,"b":1}"#),
        (r#"{"a":1,"b":[]}"#, r#"{"a":2,"b":{}}"#),
        (r#"{"a":"1"}"#, r#"{"a":1}"#),
        (r#"{"a":"1","b":1}"#, r#"{"a":1,"b":2}"#),
        (r#"{"a":1}"#, r#"{"a":2"#),
        ("[1,2]", "[3]"),
        ("<a xmlns='u'>1</a>", "<a xmlns='v'>2</a>"),
        ("<a>x<b>1</b></a>", "<a>y<b>2</b></a>"),
        ("same", "same"),
    ] {
        assert_eq!(offered(before, after), None, "{before} {after}");
    }
}

#[test]
fn an_edit_of_plain_text_or_of_a_broken_document_is_a_replacement() {
    assert_eq!(offered("7;BEDFROD;x", "7;BEDFORD;x"), Some(vec![replace("BEDFROD", "BEDFORD")]));
    assert_eq!(offered("a;1;b;1", "a;1;b;2"), Some(vec![replace("b;1", "b;2")]));
    assert_eq!(offered(r#"{"a":[1],"b":"x",}"#, r#"{"a":[1],"b":"x"}"#), Some(vec![replace("x\",}", "x\"}")]));
}
