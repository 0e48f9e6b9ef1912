//! Every type through every operator, filter and test.

use super::*;

const FIELDS: &str = r#"{"null": null, "yes": true, "int": 5, "dec": 10.50, "text": "ab", "digits": "5", "empty": "",
    "list": [3, 1.50, 2], "map": {"a": 1}, "gaps": ["a", null], "long": 1234567890.1234567890, "two": 2.00,
    "lines": [{"n": "b", "cost": 0.10, "qty": 10}, {"n": "A", "cost": 0.20, "qty": 2.5}, {"n": "B", "cost": 1}],
    "inner": "{\"cost\": 1.10, \"tags\": [\"x\"]}"}"#;
const ELEMENTS: &str = r#"<PO xmlns:i="http://www.w3.org/2001/XMLSchema-instance" n="12"><TOTAL>957.00</TOTAL>
    <MAX>1000</MAX><ID>007</ID><NAME>Pump</NAME><OK>false</OK><EMPTY/><NIL i:nil="true" why="x"/>
    <Q>9</Q><Q>10</Q><Q>2.50</Q></PO>"#;

const ARITHMETIC: [&str; 7] = ["+", "-", "*", "/", "//", "%", "**"];
const ORDERINGS: [&str; 4] = ["<", "<=", ">", ">="];
/// Each takes the value before it.
const FILTERS: &str = "upper; lower; title; capitalize; trim; indent; split; lines; replace('a', 'b'); length; count; \
    first; last; reverse; list; batch(2); slice(2); items; dictsort; join; sort; min; max; sum; unique; groupby('a'); \
    map('upper'); map(attribute='a'); select; reject; selectattr('a'); rejectattr('a'); zip([1]); chain([1]); int; \
    float; abs; round; bool; string; pprint; format; b64encode; b64decode; parse_json; parse_time; \
    parse_time(unit='s'); parse_time('%Y'); format_time; epoch; add_time('1h')";

fn holds(source: &str, body: &str) -> Result<bool, String> {
    with(body, |message| Expression::compile(source)?.holds(message))
}

fn absent_values() -> [(&'static str, &'static str, &'static str); 7] {
    [
        ("json.null", FIELDS, "null"),
        ("raw('$.null')", FIELDS, "null"),
        ("xml('//NIL')", ELEMENTS, "null"),
        ("xml_each('//NIL')[0]", ELEMENTS, "null"),
        ("system", FIELDS, "null"),
        ("json.missing", FIELDS, "undefined"),
        ("xml('//MISSING')", ELEMENTS, "undefined"),
    ]
}

#[test]
fn null_and_missing_hold_the_message_in_every_operator_and_filter_unless_a_default_follows() {
    for (field, body, noun) in absent_values() {
        let operators = ARITHMETIC.into_iter().chain(["~"]);
        let mut uses: Vec<_> =
            operators.flat_map(|it| [format!("{field} {it} 2"), format!("2 {it} {field}")]).collect();
        uses.extend(FILTERS.split("; ").map(|filter| format!("{field} | {filter}")));
        uses.extend(
            [
                "-X",
                "X[0:1]",
                "'a' | replace('a', X)",
                "'%s' | format(X)",
                "1.55 | round(X)",
                "'a b' | split(X)",
                "'ab'[:X]",
            ]
            .map(|it| it.replace('X', field)),
        );
        for source in uses {
            let error = value(&source, body).expect_err(&source);
            assert!(error.contains(&format!("`{field}` is {noun}")), "{source}: {error}");
            assert_eq!(value(&format!("({source}) | default(7)"), body), Ok(Scalar::Integer(7)), "{source}");
        }
        let joined = value(&format!("'WO-' ~ {field} | default('x') | upper"), body);
        assert_eq!(joined, Ok(Scalar::Text("WO-X".into())));
    }
}

#[test]
fn null_and_missing_make_no_condition_true() {
    for (field, body, _) in absent_values() {
        for other in ["0", "-5.5", "'None'", "false", "[]", "now()", "headers.missing"] {
            for operator in ORDERINGS.into_iter().chain(["==", "in"]) {
                for source in [format!("{field} {operator} {other}"), format!("{other} {operator} {field}")] {
                    assert_eq!(holds(&source, body), Ok(false), "{source}");
                }
            }
        }
        for rest in
            ["| upper == 'NONE'", "| int == 0", "| float < 1", "~ '' == 'None'", "is startingwith('')", "is even"]
        {
            assert_eq!(holds(&format!("{field} {rest}"), body), Ok(false), "{field} {rest}");
        }
        assert_eq!(holds(&format!("{field} != 'APPR' and {field} | length == 0"), body), Ok(true));
        fails(holds(&format!("{field} + 1 > 0"), body), field);
    }
}

#[test]
fn unlike_types_are_never_equal_ordered_or_added_up() {
    let types = ["json.yes", "json.dec", "json.text", "json.list", "json.map", "key"];
    for (left, right) in types.iter().flat_map(|left| types.iter().map(move |right| (left, right))) {
        if left != right {
            assert_eq!(holds(&format!("{left} == {right} or {left} in [{right}]"), FIELDS), Ok(false));
            assert_eq!(holds(&format!("{left} != {right}"), FIELDS), Ok(true));
            for operator in ORDERINGS.into_iter().chain(ARITHMETIC) {
                fails(holds(&format!("{left} {operator} {right}"), FIELDS), left);
            }
            for filter in ["sort", "min", "max"] {
                fails(holds(&format!("[{left}, {right}] | {filter}"), FIELDS), "different types");
            }
        }
    }
}

#[test]
fn no_filter_prints_a_python_word_or_a_float_for_any_type() {
    let mut printed = 0;
    for field in ["json.yes", "json.long", "json.gaps", "[true, none, 0.10]", "{'a': none}", "key", "timestamp"] {
        for filter in FILTERS.split("; ").filter(|it| !["title", "capitalize", "pprint"].contains(it)) {
            let Ok(output) = render(Escape::None, &format!("{{{{ {field} | {filter} }}}}"), FIELDS) else { continue };
            let is_wrong =
                ["None", "NONE", "none", "True", "\u{fffd}", "1234567,"].iter().any(|it| output.contains(it));
            assert!(!is_wrong && !output.ends_with(".1234567"), "{field} | {filter} gave {output}");
            printed += 1;
        }
    }
    assert!(printed > 80, "{printed}");
}

#[test]
fn decimals_are_exact_and_keep_their_places() {
    values(
        FIELDS,
        r#"
        [0.1 + 0.2, 0.1 + 0.2 == 0.3, json.dec, 1_0.50, -json.dec] => [0.3,true,10.50,10.50,-10.50]
        [json.long, json.long + 0, json.long * 1.0] => [1234567890.1234567890,1234567890.1234567890,1234567890.12345678900]
        [json.dec * 3, json.dec - 0.5, json.dec * 1.19, 0.00 * 5, 1.10 - 1.1] => [31.50,10.00,12.4950,0.00,0.00]
        [json.dec / 2, 10.00 / 2, 4 / 2, 1 / 8, 100 / 0.01, 0 / 3] => [5.25,5.00,2.0,0.125,10000.0,0.0]
        [2 / 3, -200 / 3] => [0.6666666666666666666666666666666667,-66.66666666666666666666666666666667]
        [7 // 2, -7 // 2, 7.5 // 2, -7 % 3, 7 % -3, json.dec % 1] => [3,-4,3.0,2,-2,0.50]
        [1.1 ** 2, 2 ** -2, 2 ** 3.0, 9 ** 0.5, 2 ** 130] => [1.21,0.25,8.0,3.0,1361129467683753853853498429727072845824]
        [1e3, 1.5e-7, 9223372036854775807 + 1] => [1000.0,0.00000015,9223372036854775808]
        [json.two == 2, json.dec == 10.5, 9007199254740993 > 9007199254740992.0, 1 < json.dec < 11] => [true,true,true,true]
        [2.675 | round(2), 2.5 | round, -2.5 | round, 2.5 | round(method='even'), 1.5 | round(2)] => [2.68,3.0,-3.0,2.0,1.50]
        [1.01 | round(1, 'ceil'), -1.01 | round(1, 'floor'), 1250 | round(-2), 5 | round(2), 0.004 | round(2)] => [1.1,-1.1,1300,5,0.00]
        [json.dec | int, -1.9 | int, ' 12 ' | int, '0xff' | int(base=16), 'x' | int(3), json.null | int(default=4)] => [10,-1,12,255,3,4]
        ['10.50' | float, 5 | float, '+.5' | float, '5.' | float, json.null | float(0), -1.50 | abs] => [10.50,5.0,0.5,5.0,0,1.50]
        '12345678901234567890.5' | int => 12345678901234567890
        '%.2f|%07.1f|%-6.0f|%+f|%03d|%s|%%|%3s|%x|%.1e' | format(2.675, -1.25, 2.5, 1, 7.0, 1.50, true, 255, 1500.0) => "2.68|-0001.3|3     |+1.000000|007|1.50|%|true|ff|1.5e+03"
        '%(a).10f' | format(a=json.long) => "1234567890.1234567890"
        [json.list[json.two], 'abc'[:json.two], range(4 / 2) | list, {2: 'b'}[json.two]] => [2,"ab",[0,1],"b"]
        ['a' if 0.00 else 'b', json.dec is number, json.dec is float, json.two is even, 7.5 is divisibleby(2.5)] => ["b",true,true,true,true]
        [1.255 | round(json.two), 1.5 | round(headers.priority)] => [1.26,1.5000000000]
        1 / 0 => held: divided by zero
        1.5 % 0.0 => held: divided by zero
        9 ** 9999999 => held: over 1000 digits
        (-8) ** 0.5 => held: no finite result
        'NaN' | float => held: not a number
        'inf' | int => held: not a number
        '1,50' | float => held: not a number
        '1e99999999999999999999' | float => held: over 1000 digits
        json.empty | float => held: `float` of `json.empty`: a text is not a number
        "#,
    );
}

#[test]
fn text_is_not_repeated_or_joined_where_a_calculation_may_be_meant() {
    values(
        FIELDS,
        r#"
        json.digits * 2 => held: convert it with `| float`
        json.text * 2 => held: convert it with `| float`
        json.digits + json.digits => held: join with `~`
        json.digits > 4 => held: convert it with `| float`
        json.digits != 5 => held: convert one side
        json.digits not in [4, 5] => held: convert one side
        json.yes != 1 => held: convert one side
        json.digits > '10' => held: another order as numbers
        json.list * 2 => held: a list, not a number
        json.text | join(',') => held: text, not a list
        json.list | upper => held: a list, not text
        key | upper => held: binary
        [json.digits == 5, json.yes == 2, json.digits | int == 5, json.digits != 6, json.digits < '6'] => [false,false,true,true,true]
        ['0' * 3, json.text + json.digits, '00' + json.digits, [0] * 2, [1] + json.gaps] => ["000","ab5","005",[0,0],[1,"a",null]]
        'x' ~ json.yes ~ json.dec ~ json.map ~ [none] ~ ('y' if false) ~ raw('$.dec') => "xtrue10.50{\"a\": 1}[null]10.50"
        ['false', 'N', '0.0', '', 'true', 'Y', 1] | map('bool') | list => [false,false,false,false,true,true,true]
        [headers.priority > 9, headers.priority * 2, raw('$.dec') > 9, raw('$.null') == 'null'] => [true,20,true,true]
        "#,
    );
}

#[test]
fn lists_are_ordered_grouped_and_added_up_exactly() {
    values(
        FIELDS,
        r#"
        [json.list | sort, json.list | min, json.list | max, json.list | sum] => [[1.50,2,3],1.50,3,6.50]
        [json.lines | sum(attribute='cost'), json.lines | map(attribute='qty', default=0) | sum, [] | sum] => [1.30,12.5,0]
        json.lines | sort(attribute='n,cost', reverse=true) | join('/', attribute='cost') => "1/0.10/0.20"
        json.lines | sort(attribute='qty') | map(attribute='n') | join => "BAb"
        (json.lines | max(attribute='cost')).n => "B"
        json.lines | selectattr('qty', 'lt', 5) | map(attribute='n') | list => ["A"]
        json.lines | groupby('n') | map(attribute='list') | map('length') | list => [1,2]
        [[2, 2.0, '2', 'a', 'A'] | unique | list, {'a': 2, 'b': 1.5} | dictsort(by='value')] => [[2,"2","a"],[["b",1.5],["a",2]]]
        [2.0 in json.list, json.list == [3.0, 1.5, 2], json.map == {'a': 1.0}, 'a' in json.map, [1, 2] < [1, 2.5]] => [true,true,true,true,true]
        [json.gaps | map('default', '-') | join, json.gaps | select | join, [[1], [2]] | sum(start=[])] => ["a-","a",[1,2]]
        json.list | join(', ' | safe) | length => 10
        json.gaps | join(',') => held: `join` of `json.gaps`: a value is null
        json.gaps | map('upper') | list => held: null
        json.gaps | max => held: null
        json.lines | sum(attribute='qty') => held: undefined
        {json.null: 1} => held: null
        "#,
    );
}

#[test]
fn a_default_keeps_null_only_where_null_is_a_value() {
    values(
        FIELDS,
        r#"
        json.null | default(0) => null
        [json.null | default(0), json.missing | default(0), json.null | default(0, true), json.null or 0] => [null,0,0,0]
        [json.missing.deeper[0].name | default(1), (json.missing > 1) | default(2), json.gaps | join | d(3)] => [1,2,3]
        json.text | float | default(0) => held: not a number
        ('a' if json.missing > 1 else 'b') | default('c') => held: `json.missing` is undefined
        "#,
    );
    assert_eq!(value("json.null | default(0)", FIELDS), Ok(Scalar::Null));
}

#[test]
fn what_xml_and_xml_each_give_is_the_same_in_every_operator_and_filter() {
    let operators = ARITHMETIC.into_iter().chain(ORDERINGS).chain(["==", "!=", "~", "in"]);
    let mut uses: Vec<_> =
        operators.flat_map(|it| ["2", "'957.00'", "X"].map(|other| format!("X {it} {other}"))).collect();
    uses.extend(FILTERS.split("; ").map(|filter| format!("X | {filter}")));
    uses.extend(
        ["X", "not X", "X[1:]", "X is string", "X is none", "{'Pump': 1}[X]", "X.xml('@why')"].map(String::from),
    );
    for name in ["TOTAL", "NAME", "EMPTY", "NIL"] {
        for source in &uses {
            let of = |field: String| value(&source.replace('X', &field), ELEMENTS).ok();
            assert_eq!(of(format!("xml('//{name}')")), of(format!("xml_each('//{name}')[0]")), "{name}: {source}");
        }
    }
    values(
        ELEMENTS,
        r#"
        [xml('//TOTAL') > 1000, xml('//TOTAL') > xml('//MAX'), xml('//TOTAL') == 957, xml('/PO/@n') > 9] => [false,false,true,true]
        [xml('//ID') == '007', xml('//ID') == '7', xml('//ID') in [7], xml('//ID'), xml('//OK') == false] => [true,false,true,"007",true]
        [xml('//TOTAL') * 2, xml('//TOTAL') + 1, xml('//MAX') - xml('//TOTAL'), xml('//TOTAL') | round(1)] => [1914.00,958.00,43.00,957.0]
        [xml_each('//Q') | sum, xml_each('//Q') | max, xml_each('//Q') | sort, '10' in xml_each('//Q')] => [21.50,"10",["2.50","9","10"],true]
        xml_each('//Q') | select('gt', 5) | join('+') => "9+10"
        [xml('//NIL'), xml('//NIL') is none, xml('//NIL') == '', xml('//EMPTY') < 1, xml('//NIL').xml('@why')] => [null,true,true,false,"x"]
        xml('//TOTAL') + xml('//MAX') => held: join with `~`
        xml('//NAME') > 5 => held: `xml('//NAME')`: a text is not a number
        xml('//EMPTY') * 2 => held: not a number
        "#,
    );
}

#[test]
fn base64_and_json_in_a_string_go_both_ways() {
    values(
        FIELDS,
        r#"
        ['Tür' | b64encode, key | b64encode, 'VMO8cg==' | b64decode, 'VMO8\ncg' | b64decode] => ["VMO8cg==","a/8=","Tür","Tür"]
        'a_8' | b64decode == key => true
        [(json.inner | parse_json).cost * 2, json.inner | parse_json] => [2.20,{"cost": 1.10, "tags": ["x"]}]
        {'a': json.dec, 'b': json.null, 'c': 'x"'} | json_string => "{\"a\":10.50,\"b\":null,\"c\":\"x\\\"\"}"
        'a/8=' | b64decode => held: binary
        '*' | b64decode => held: not base64
        json.text | parse_json => held: not JSON
        "#,
    );
    let encoded =
        render(Escape::Json, r#"{% filter b64encode %}["{{ json.int }}", {{ json.null }}]{% endfilter %}"#, FIELDS);
    assert_eq!(encoded.unwrap(), r#""WyI1IiwgbnVsbF0=""#);
    assert_eq!(value("'XHg=' | b64decode", FIELDS), Ok(Scalar::Binary { text: "\\x".into(), bytes: b"\\x".into() }));
}

#[test]
fn every_kind_of_statement_calculates_exactly() {
    table(
        r#"
        {% for n in json.list if n > 1.5 %}{{ n * 0.1 }} {% else %}-{% endfor %}. => 0.3 0.2 .
        {% set s = namespace(t=0) %}{% for l in json.lines %}{% set s.t = s.t + l.cost %}{% endfor %}{{ s.t }} => 1.30
        {% with a = 0.1 + 0.2 %}{% if a > 0.3 %}x{% elif a == 0.3 %}y{% endif %}{% endwith %} => y
        {% macro m(a, b=0.10) %}{{ a + b }}{{ caller() }}{% endmacro %}{% call m(0.2) %}!{% endcall %} => 0.30!
        {% set t | upper %}a{{ 1.0 }}{% endset %}{{ t }}{% filter replace('1', '2') %}{{ 1.10 }}{% endfilter %} => A1.02.20
        {% for a, b in json.map | items %}{{ a }}{{ b }}{% continue %}x{% endfor %}{% do range(1) %} => a1
        {% for n in [1.0, [2.0]] recursive %}{% if n is sequence %}{{ loop(n) }}{% else %}{{ n }};{% endif %}{% endfor %} => 1.0;2.0;
        {% for tag in json.text %}{{ tag }}{% endfor %} => held: `json.text`: a value is text, not a list
        {% for c in json.text | list %}{{ c }},{% endfor %}{% for n in json.null %}x{% endfor %} => a,b,
        {% for n in json.null | default([1]) %}{{ n }}{% endfor %}{% set s = json.null | default('x') %}{{ s }} => 1x
        "#,
        |source| render(Escape::None, source, FIELDS),
    );
    let chain = |length| value(&format!("0{}", " + 0.1".repeat(length)), FIELDS);
    assert_eq!(chain(240), Ok(Scalar::Decimal("24.0".into())));
    fails(chain(300), "chains more than 250");
}

#[test]
fn a_quotient_that_does_not_end_is_calculated_with_as_a_fraction() {
    values(
        FIELDS,
        "[(20 / 60 * 3600) | int, 1 / 3 + 2 / 3, 100 / 3 * 3 == 100, -(1 / 3) * 3, 1 / (1 / 3)] => [1200,1.0,true,-1.0,3.0]
        [2 // (2 / 3), 2 % (2 / 3), (1 / 3) ** 2 * 9, (-1 / 3) | abs * 3, ([1 / 3] * 3) | sum] => [3.0,0.0,1.0,1.0,1.0]
        (1 / 3) / 0 => held: divided by zero",
    );
}

#[test]
fn a_number_has_no_order_with_a_text_that_is_none_and_finds_its_entry_in_a_table() {
    values(
        "<R><S>1</S><MAX>1000</MAX><SUM>957,00</SUM><E/><Q>9</Q><Q>10</Q><Q>N/A</Q></R>",
        "xml('//SUM') > xml('//MAX') => held: one text is a number and another is not
        xml('//SUM') < '1000' => held: one text is a number and another is not
        xml_each('//Q') | min => held: one text is a number and another is not
        [xml('//E') < xml('//MAX'), xml('//E') >= xml('//MAX')] => [false,false]
        [{1: 'open'}[xml('//S')] | default('?'), {2: 'shut'}[xml('//S')] | default('?')] => [\"open\",\"?\"]
        [xml('//S') in {1: 'open'}, xml('//S') not in {1: 'open'}] => [true,false]
        {'1': 'open'}[1] | default('?') => held: convert one side
        1 not in {'1': 'open'} => held: convert one side
        true == 1 => held: a boolean is compared with 0 or 1
        ['9', '10'] | max => held: convert them with",
    );
}

#[test]
fn raw_is_true_and_compares_as_its_json_value_does() {
    let conditions = [
        "X",
        "not X",
        "X and true",
        "true and X",
        "X or false",
        "(1 if X else 0) == 1",
        "X | bool",
        "[X] | select | list",
        "[{'a': X}] | rejectattr('a') | list",
        "X | default(7, true) == 7",
        "X == 5",
        "X != 5",
        "X > 4",
        "X not in [5]",
        "X == true",
        "X == 'A'",
        "X != 'A'",
        "X in {'A': 1}",
        "X == [5]",
    ];
    for json in [
        "false", "true", "0", "-0.0e5", "5", "5.0", "1", "null", r#""""#, r#""5""#, r#""A""#, r#""no""#, "[ ]", "[5]",
        "{}",
    ] {
        let body = format!(r#"{{"v": {json}}}"#);
        for source in conditions {
            let of = |field| holds(&source.replace('X', field), &body).ok();
            assert_eq!(of("raw('$.v')"), of("json.v"), "{source} of {json}");
        }
        let source = "{% if X %}a{% endif %}{% for n in [1] if X %}b{% endfor %}";
        let of = |field| render(Escape::Json, &format!("\"{}\"", source.replace('X', field)), &body).unwrap();
        assert_eq!(of("raw('$.v')"), of("json.v"), "{json}");
    }
    values(
        FIELDS,
        r#"
        [raw('$.text') == '"ab"', raw('$.dec') == '10.50', raw('$.dec') == '10.5', '"a"' in raw('$.map'), 3 in raw('$.list')] => [true,true,false,true,true]
        [raw('$.digits') == raw('$.int'), raw('$.digits') == json.digits, raw('$.int') < raw('$.dec')] => [false,true,true]
        [raw('$.dec') or 0, raw('$.null') or 0] => [10.50,0]
        '{"a":' ~ raw('$.text') ~ '}' => "{\"a\":\"ab\"}"
        "#,
    );
}

#[test]
fn texts_that_spell_numbers_are_not_sorted_as_text_unless_that_is_asked_for() {
    values(
        "<R><Q>9</Q><Q>N/A</Q><Q>10</Q><P>10</P><P/><P>9</P></R>",
        r#"
        xml_each('//Q') | sort => held: one text is a number and another is not
        ['9', 'x', '10'] | sort => held: another order as numbers
        ['9', '10a', '10'] | min => held: another order as numbers
        {'a': '9', 'b': '10'} | dictsort(by='value') => held: another order as numbers
        [xml_each('//Q') | sort(as_text=true), ['9', '10'] | max(as_text=true)] => [["10","9","N/A"],"9"]
        [['b', '02', '01'] | sort, {'9': 1, '10': 2} | dictsort | first] => [["01","02","b"],["10",2]]
        [xml_each('//P') | sort, xml_each('//P') | select | max] => [["","9","10"],"10"]
        [{'n': xml('//P[1]')}, {'n': xml('//P[3]')}] | groupby('n') | map(attribute='grouper') | list => ["9","10"]
        xml_each('//P') | max => held: an element is empty
        "#,
    );
}
