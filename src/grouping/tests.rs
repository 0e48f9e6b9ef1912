//! The corpus of errors runs through real end points, in `tests/it/groups/`.

use super::{PayloadValues, Words, common_values, fixed_parts};
use crate::model::{ErrorCause, ErrorValue, FieldSelector, REPLY_LIMIT};

fn cause(error: &str, payload: &str) -> ErrorCause {
    crate::processor::cause_of(&Words::of(error, None), Some(payload.as_bytes()), None, None)
}

fn fields(error: &str, payload: &str) -> Vec<String> {
    let values = cause(error, payload).values.into_iter();
    values.filter_map(|it| Some(format!("{}={}", it.path?, it.value))).collect()
}

#[test]
fn ids_numbers_and_times_do_not_split_a_group() {
    let first = "HTTP 422: WO-1003 (7f3e2a10-aaaa-4bbb-8ccc-0123456789ab) costs 10.50 at 2030-01-01T10:00:00Z";
    let second = "HTTP 422: WO-77 (deadbeef-aaaa-4bbb-8ccc-ffffffffffff) costs 7 at Mon, 09 Dec 2031 23:59:59 GMT";
    assert_eq!(cause(first, "").group, cause(second, "").group);
    assert_eq!(cause(first, "").name, "HTTP 422 · ‹…› (‹…›) costs ‹…› at ‹…›");
}

#[test]
fn the_status_a_code_and_any_word_however_late_do() {
    let late = |word: &str| format!("HTTP 400: {} {word}", "so it goes on and on ".repeat(500));
    for (one, other) in [
        ("HTTP 400: no", "HTTP 404: no"),
        ("HTTP 400: BMXAA4153E", "HTTP 400: BMXAA4195E"),
        ("no (SQLSTATE 22P02)", "no (SQLSTATE 22003)"),
        (&late("site"), &late("asset")),
    ] {
        let (one, other) = (cause(one, ""), cause(other, ""));
        assert!(one.group != other.group && one.name != other.name, "{one:?}");
    }
}

/// Groups' ids are stored, and are in links and scripts. A change that moves this one must regroup the stored rows.
#[test]
fn an_id_stays_what_it_is() {
    assert_eq!(cause("HTTP 422: Site BEDFROD is not valid", r#"{"siteid":"BEDFROD"}"#).group, "a55c7de42476");
}

#[test]
fn a_value_points_at_the_field_that_the_error_speaks_of() {
    let order = r#"{"ponum":"PO-7","note":"BEDFROD","siteid":"BEDFROD","lines":[{"qty":1},{"qty":-4,"bin":"a b"}]}"#;
    assert_eq!(fields("PO-7: site BEDFROD is not valid", order), ["$.siteid=BEDFROD", "$.ponum=PO-7"]);
    assert_eq!(fields("BEDFROD is unknown", order), ["$.note=BEDFROD", "$.siteid=BEDFROD"]);
    assert_eq!(fields("qty -4 is negative", order), ["$.lines[1].qty=-4"]);
    assert_eq!(fields("no such place: 'A B'", order), ["$.lines[1].bin=a b"]);
    assert_eq!(fields("line 1 is wrong", order), [""; 0]);
    let xml = r#"<PO><LINE site="NORTH"/><LINE site="SOUTH"/></PO>"#;
    assert_eq!(fields("Site SOUTH is closed", xml), ["/PO/LINE[2]/@site=SOUTH"]);
}

#[test]
fn a_value_beyond_the_fields_that_are_listed_is_masked_too() {
    let of = |depot: &str| {
        let payload = format!(r#"{{"lines":[{}0],"depot":"{depot}"}}"#, "0,".repeat(3000));
        cause(&format!("nothing is known of {depot}"), &payload).group
    };
    assert_eq!(of("NORTH"), of("SOUTH"));
}

#[test]
fn a_reply_that_was_cut_in_a_list_has_the_cause_of_the_whole_reply() {
    let item = |line: usize| format!(r#"{{"line":{line},"message":"the \"unit\" is unknown"}}"#);
    let reply = format!(r#"{{"errors":[{}]}}"#, Vec::from_iter((0..200).map(item)).join(","));
    let group = |end: usize| {
        let words = Words::of(&format!("HTTP 400: {}", &reply[..490]), Some(&reply[..end]));
        words.cause(&PayloadValues::default()).group
    };
    assert!((REPLY_LIMIT - 60..=REPLY_LIMIT).all(|end| group(end) == group(reply.len())));
}

#[test]
fn an_error_that_error_text_chose_stands_for_its_reply() {
    let text = |error| Words::of(error, Some(r#"{"message": "no site", "node": "a", "mood": "calm"}"#)).text();
    assert_eq!(text("HTTP 400: no site"), "HTTP 400 · no site");
    assert_eq!(text(r#"HTTP 400: {"message": "no si"#), "HTTP 400 · no site · mood: calm");
}

#[test]
fn values_are_counted_and_an_id_comes_after_what_repeats() {
    let stored = |number: usize| {
        let site = if number.is_multiple_of(4) { "NASHUA" } else { "BEDFROD" };
        let payload = format!(r#"{{"order":"PO-{number}","lines":[{{"site":"{site}"}}]}}"#);
        let values: Vec<ErrorValue> = cause(&format!("order PO-{number}: {site} is unknown"), &payload).values;
        (serde_json::to_string(&values).unwrap(), 1)
    };
    let found = common_values(&Vec::from_iter((0..40).map(stored).chain([("not JSON".into(), 1)])));
    assert_eq!(found[0].field, Some(FieldSelector::Json("$.lines[*].site".into())));
    assert_eq!(
        Vec::from_iter(found[0].values.iter().map(|it| (&*it.value, it.count))),
        [("BEDFROD", 30), ("NASHUA", 10)]
    );
    assert_eq!((found[1].name.as_deref(), found[1].distinct, found[1].values.len()), (Some("order"), 40, 10));
}

#[test]
fn any_text_has_a_short_name_whose_fixed_parts_are_in_its_words() {
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "{", "}", "[", "]", "\"", "'", ":", ",", " ", " ", "\\", "\\u00", "<", ">", "</", "<p>", "<a b=\"", "<![CDATA[", "&#",
        "{\"a\":", "{\"code\":", "<html>", "<?xml", "é", "İ", "ß", "東", "«", "»", "‹", "›", "…", "·", "\u{202e}", "\0", "-", ".",
        "(", ")", "=", "/", "; ", "Site ", "id ", "error ", "column ", "be ", " or ", "BMXAA4153E ", "NORTH", "north", "7",
        "E10", "Jan 5", "10:00", " at a.b(c)", "a@b.c",
    ];
    let mut rng = fastrand::Rng::with_seed(7);
    let payload = r#"{"site":"NORTH","n":7,"‹":"é","x":"- İ","y":"東","z":"ß"}"#;
    for round in 0..1500 {
        let length = if round % 100 == 0 { 600 } else { rng.usize(..30) };
        let error: String = (0..length).map(|_| PIECES[rng.usize(..PIECES.len())]).collect();
        let (name, text) = (cause(&error, payload).name, Words::of(&error, None).text());
        assert!((1..=701).contains(&name.chars().count()) && !name.contains(crate::model::is_unsafe), "{error:?}");
        assert_eq!(name.matches('‹').count(), name.matches('›').count(), "{error:?}");
        let rest = fixed_parts(&name).iter().try_fold(&text[..], |rest, part| Some(rest.split_once(part)?.1));
        assert!(rest.is_some(), "{name:?} is not in {text:?}");
    }
}

#[test]
fn the_worst_replies_take_time_in_proportion_to_their_length() {
    let payload = serde_json::to_string(&Vec::from_iter((1..300).map(|count| "ab ".repeat(count)))).unwrap();
    for piece in
        ["[", "{\"a\":", "{\"a\":1}", "<a>", "<a>b", "'a ", "ab ", "1.", "id a1", "a.", "(code 1", "E10:", "a-"]
    {
        let time = |length: usize| {
            let (error, began) = (piece.repeat(length / piece.len()) + "</a>", std::time::Instant::now());
            cause(&error, &payload);
            began.elapsed()
        };
        let (short, long) = (time(4 << 10), time(64 << 10));
        assert!(long < 100 * short.max(std::time::Duration::from_millis(20)), "{piece}: {short:?} and {long:?}");
    }
}
