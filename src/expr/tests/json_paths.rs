//! Each part of RFC 9535, with exact numbers.

use super::*;
use crate::expr::{json::Json, json_path::JsonPath};

const DOCUMENT: &str = r#"{"a/b": 1, "q'\"": 2, "é😀": 3, "wo-num": 4, "D\\user": 5, "limit": 10.5, "re": "p.m.",
    "n": [0, 1, 2, 3, 4], "l": [{"id": 9007199254740993, "c": 10.50, "s": "pump", "t": [1.0]},
    {"id": 9007199254740992, "c": 0.10000000000000000001, "s": "a\nb", "t": [], "x": null}]}"#;

fn matches(path: &str, document: &str) -> Result<String, String> {
    let root = Json::parse(document)?;
    Ok(JsonPath::parse(path)?.all(&root)?.into_iter().map(Json::text).collect::<Vec<_>>().join(" "))
}

#[test]
fn a_path_finds_what_the_standard_says() {
    table(
        r#"
        $["a\/b", 'q\'"', "q'\"", '\u00E9\ud83d\ude00'] => 1 2 2 3
        $.é😀 => 3
        $.wo-num => 4
        $['D\user', 'D\\user'] => 5 5
        $ .n [ -1 , 0 , 9 , 01 ] => 4 0 1
        $.n[1:3, :1, -1:, ::3, 3:1, ::0] => 1 2 0 4 0 3
        $.n[::-2, 3:1:-1, -9:1, 9:3:-1] => 4 2 0 3 2 0 4
        $..t..* => 1.0
        $..[?@.s].c => 10.50 0.10000000000000000001
        $.l[?@.id == 9007199254740993].s => "pump"
        $.l[?@.c > 0.1 && @.c < 1e0].id => 9007199254740992
        $.l[?(@.c == $.limit)].c => 10.50
        $.l[?@.x].t => []
        $.l[?!@.x].t => [1.0]
        $.l[?@.x == null].t => []
        $.l[?@.no == $.nor && @.no <= $.nor && !(@.no < 1)].t => [1.0] []
        $.l[?@.s > 5 || @.c == '10.50' || @.c >= true].t =>
        $.n[?@ == 1 || @ > 2 && @ != 4] => 1 3
        $.l[?@.t == $.l[0].t].s => "pump"
        $.l[?length(@.s) == 3 && length(@) == 5 && count(@.t.*) == 0].t => []
        $.l[?value(@..[0]) == 1].s => "pump"
        $.l[?match(@.s, 'um') || match(@.s, 'a.b') || match(@.s, '(') || match(@.c, '.*')].s =>
        $.l[?search(@.s, '\\p{Ll}m') && match(@.s, $.re)].s => "pump"
        $.l[?@.t[?@ == 1]].s => "pump"
        $.l[?@.* == 1] => held: only a path of names and indexes
        $.l[?length(@.s)] => held: goes wrong at character 17
        $.l[?match(@.s, 'a') == true] => held: a JSON path looks like
        $.l[?@.c = 1] => held: a JSON path looks like
        $.l[?@.c == 01] => held: a JSON path looks like
        $.l[?count(1) == 1] => held: a JSON path looks like
        $.n[9007199254740992] => held: a JSON path looks like
        $.n[] => held: a JSON path looks like
        $.. => held: a JSON path looks like
        "#,
        |path| matches(path, DOCUMENT),
    );
    values(
        DOCUMENT,
        r#"[json_each('$.l[?@.c > 1].c') | sum, raw("$.l[?@.s != 'pump'].c")] => [10.50,0.10000000000000000001]"#,
    );
}

#[test]
fn a_path_has_limits_on_its_length_its_depth_and_its_matches() {
    fails(matches(&format!("${}", ".a".repeat(33)), "1"), "32 steps");
    fails(matches(&format!("$[?{}@]", "(".repeat(100_000)), "1"), "nests more than 16");
    let nested = format!("{}1{}", "[".repeat(30), "]".repeat(30));
    fails(matches(&format!("${}", "[0,0]".repeat(30)), &nested), "more than 1000000 matches");
}
