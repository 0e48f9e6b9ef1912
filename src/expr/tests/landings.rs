//! Every type in every place where a value can land, and the bytes that are then sent.

use super::*;

const FIELDS: &str = r#"{"null": null, "yes": true, "dec": 10.50, "list": [1, "a"], "name": "Smith, Jane \"JJ\"",
    "door": "Tür", "euro": "5 €", "tag": "<b>", "lines": "a\nb"}"#;

fn body(content_type: Option<&str>, source: &str, payload: impl AsRef<[u8]>) -> Result<Vec<u8>, String> {
    with(payload, |message| BodyTemplate::compile(source, content_type)?.render(message))
}

#[test]
fn each_type_has_one_spelling_in_each_place() {
    let places = [Escape::Json, Escape::Xml, Escape::Csv, Escape::Url, Escape::Header, Escape::FileName, Escape::None];
    let print = |field: &str| {
        let printed = places.map(|place| {
            let [before, after] = if place == Escape::Xml { ["<a>", "</a>"] } else { [""; 2] };
            let output = render(place, &format!("{before}{{{{ {field} }}}}{after}"), FIELDS);
            output.map_or("held".into(), |it| it[before.len()..it.len() - after.len()].to_owned())
        });
        Ok(printed.join("|"))
    };
    table(
        r#"
        json.null => null|||held||held|
        raw('$.null') => null|||held||held|null
        json.null | default('x') => null|x|x|x|x|x|x
        json.missing => held|held|held|held|held|held|held
        json.yes => true|true|true|true|true|true|true
        json.dec => 10.50|10.50|10.50|10.50|10.50|10.50|10.50
        json.door => "Tür"|Tür|Tür|T%C3%BCr|T%C3%BCr|Tür|Tür
        json.list => [1, "a"]|[1, &quot;a&quot;]|"[1, ""a""]"|%5B1%2C%20%22a%22%5D|[1, "a"]|[1, %22a%22]|[1, "a"]
        key => held|held|held|k%FF|k%FF|k%FF|held
        timestamp | format_time('%H:%M') => "08:00"|08:00|08:00|08%3A00|08:00|08%3A00|08:00
        now => held|held|held|held|held|held|held
        "#,
        print,
    );
    let scalars = ["json.dec * 2", "timestamp", "offset * partition"].map(|source| value(source, FIELDS).unwrap());
    let expected =
        [Scalar::Decimal("21.00".into()), Scalar::Text("2030-01-31T08:00:00.250Z".into()), Scalar::Integer(14)];
    assert_eq!(scalars, expected);
}

#[test]
fn null_may_be_a_whole_field_but_not_a_part_of_one() {
    let run = |row: &str| {
        let (place, source) = row.split_once(' ').unwrap();
        let places =
            [Escape::Json, Escape::JsonLines, Escape::Xml, Escape::Html, Escape::Csv, Escape::Tsv, Escape::Header];
        render(places.into_iter().find(|it| format!("{it:?}") == place).unwrap(), source, FIELDS)
    };
    table(
        r#"
        Json ["{{ json.null }}", "a", "WO-{{ json.null | default('x') }}"] => ["", "a", "WO-x"]
        Json "WO-{{ json.null }}" => held: `json.null` is null, which would leave a gap
        Json "\"{{ raw('$.null') }}" => held: `raw('$.null')` is null
        Json "{{ json.null }}-1" => held: leave a gap
        Json "{{ json.null | safe }}" => held: `json.null` is null
        JsonLines {% for n in json.list %}{{ [n] }}{{ '\n' | safe }}{% endfor %} => [1]⏎["a"]⏎
        JsonLines {{ json.yes }}, => held: one of its lines is not JSON
        Xml <a b="{{ json.null }}"> {{ json.null }} </a> => <a b="">  </a>
        Xml {% set b %}{{ json.null }}{% endset %}<a>{{ b | length }}</a> => <a>0</a>
        Xml <a>WO-{{ json.null }}</a> => held: leave a gap
        Xml <a b="{{ json.null }}x"/> => held: leave a gap
        Html <p>{{ json.tag }}<br> => <p>&lt;b&gt;<br>
        Csv a,{{ json.null }},"{{ json.null }}" => a,,""
        Csv a,WO-{{ json.null }} => held: leave a gap
        Header Bearer {{ json.null }} => held: leave a gap
        Header {{ json.null }}{{ json.null }}x => held: leave a gap
        Csv {{ json.name }},{{ json.lines }},{{ json.dec }} => "Smith, Jane ""JJ""","a⏎b",10.50
        Csv 1;Ms {{ json.name }}, {{ json.door }};"{{ json.name }}" => 1;"Ms Smith, Jane ""JJ"", Tür";"Smith, Jane ""JJ"""
        Csv {{ [json.name, json.null, 1.0] | join(',' | safe) }} => "Smith, Jane ""JJ""",,1.0
        Csv {% for it in [json.name, 2] %}{{ it }}{{ "," if not loop.last else "\n" }}{% endfor %}. => "Smith, Jane ""JJ""",2⏎.
        Csv {% set between = ";" %}1{{ between }}{{ [json.name, 2] | join(';') }} => 1;"Smith, Jane ""JJ""";2
        Csv 1;{{ json.tag ~ '"' }}, {{ json.door }} => 1;"<b>"", Tür"
        Csv {{ json.name }};1,50 => held: put its fields in quotes
        Tsv 1,2{{ "\t" }}{{ json.name }},3 => 1,2	"Smith, Jane ""JJ"",3"
        Xml <a><![CDATA[x {{ json.tag }}]]>{{ json.tag }}</a> => <a><![CDATA[x ]]>&lt;b&gt;<![CDATA[]]>&lt;b&gt;</a>
        Xml <a><![CDATA[<i>{{ json.tag }}</i>]]></a> => <a><![CDATA[<i>&lt;b&gt;</i>]]></a>
        Csv a, "{{ json.name }}" => held: remove the quotes
        "#,
        run,
    );
}

#[test]
fn a_csv_reader_gets_back_every_text() {
    let mut rng = fastrand::Rng::with_seed(4);
    let pieces = ["\"", ",", ";", "\t", "|", "\r\n", "\n", "\r", "é", " ", "x", "'", "\\"];
    for round in 0..400 {
        let text: String = (0..rng.usize(..5)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let separator = [",", ";", "\t", "|"][round % 4];
        let source = "{% for _ in [1, 2] %}{{ json }}/\"{{ json }}\"/a{{ json }}{{ json }}z\r\n{% endfor %}";
        let made = body(Some("text/csv; header=absent"), &source.replace('/', separator), json!(text).to_string());
        let made = made.unwrap();
        let mut reader = csv::ReaderBuilder::new();
        let mut reader = reader.has_headers(false).delimiter(separator.as_bytes()[0]).from_reader(&made[..]);
        let rows: Vec<Vec<String>> = reader.deserialize().map(Result::unwrap).collect();
        assert_eq!(rows, vec![vec![text.clone(), text.clone(), format!("a{text}{text}z")]; 2]);
    }
}

#[test]
fn a_body_is_sent_in_the_encoding_that_it_declares() {
    let run = |row: &str| {
        let (content_type, source) = row.split_once(' ').unwrap();
        let bytes = body(Some(content_type).filter(|it| *it != "-"), source, FIELDS)?;
        Ok(bytes.escape_ascii().to_string().replace("\\'", "'").replace("\\\"", "\""))
    };
    table(
        r#"
        - <?xml version='1.0' encoding='ISO-8859-1'?><a b='{{ json.euro }}'>{{ json.door }}€</a> => <?xml version='1.0' encoding='ISO-8859-1'?><a b='5 &#8364;'>T\xfcr&#8364;</a>
        - {% set a = 1 %} <?xml version='1.0' encoding='windows-1252'?><a>€</a> => <?xml version='1.0' encoding='windows-1252'?><a>\x80</a>
        - <?xml version='1.0' encoding='US-ASCII'?><a>ü</a> => <?xml version='1.0' encoding='US-ASCII'?><a>&#252;</a>
        - <?xml version='1.0' encoding='US-ASCII'?><a><![CDATA[ü]]></a> => held: U+00FC, which US-ASCII cannot carry
        - <?xml version='1.0' encoding='US-ASCII'?><ü/> => held: U+00FC
        text/xml;charset=utf-8 <?xml version='1.0' encoding='latin1'?><a>ü</a> => <?xml version='1.0' encoding='utf-8'?><a>\xc3\xbc</a>
        text/csv;charset="ISO-8859-15" {{ json.door }},{{ json.euro }} => T\xfcr,5 \xa4
        text/plain;charset=iso-8859-1 {{ json.euro }} => held: U+20AC, which iso-8859-1 cannot carry
        text/plain;charset=Shift_JIS 日 => \x93\xfa
        text/plain;charset=UTF-16 aü => \xff\xfea\x00\xfc\x00
        text/plain;charset=UTF-16BE aü => \x00a\x00\xfc
        application/x-www-form-urlencoded;charset=latin1 a={{ json.door }}&b=%26 => a=T%FCr&b=%26
        "#,
        run,
    );
    fails(check(Syntax::Template, "<?xml version='1.0' encoding='EBCDIC'?><a/>"), "cannot write the encoding EBCDIC");
    fails(check(Syntax::ContentType, "text/csv; charset=utf-32"), "cannot write the encoding utf-32");
}

#[test]
fn a_whole_document_can_be_put_inside_another() {
    let wrap = |payload: &[u8]| String::from_utf8(body(None, "<s>{{ body | safe }}</s>", payload).unwrap()).unwrap();
    assert_eq!(wrap(b"\xef\xbb\xbf<?xml version=\"1.0\"?><a/>"), "<s><a/></s>");
    assert_eq!(
        wrap(b"<?xml version='1.0' encoding='ISO-8859-1'?><!DOCTYPE a SYSTEM 'a'><a>\xfc</a>"),
        "<s><a>ü</a></s>"
    );
    let kept = "<?xml-stylesheet href='a'?><a><![CDATA[<?xml version='1.0'?>]]><!-- <?xml v?> --></a>";
    assert_eq!(wrap(kept.as_bytes()), format!("<s>{kept}</s>"));
    let alone = b"<?xml version='1.0' encoding='ISO-8859-1'?><a>\xfc</a>";
    assert_eq!(body(Some("text/xml"), "{{ body | safe }}", alone).unwrap(), alone);
}
