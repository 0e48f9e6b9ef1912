//! Seeded documents and values, judged by parsers that know nothing of corrections.

use fastrand::Rng;
use serde_json::Value;

use super::*;

const PIECES: [&str; 20] =
    ["a", "b", "ab", " ", "\"", "'", "\\", "<", ">", "&", "]", "]]", "]]>", "\n", "\r", "\t", "é", "😀", "&amp;", "=1"];

fn text(random: &mut Rng) -> String {
    (0..random.usize(..4)).map(|_| PIECES[random.usize(..PIECES.len())]).collect()
}

fn json(random: &mut Rng, depth: usize) -> Value {
    match random.u8(..if depth < 3 { 7 } else { 5 }) {
        _ if depth == 0 => (0..4).map(|_| (text(random), json(random, 1))).collect(),
        0 => Value::Null,
        1 => random.i32(..).into(),
        2..5 => text(random).into(),
        5 => (0..random.usize(..4)).map(|_| json(random, depth + 1)).collect(),
        _ => (0..random.usize(..4)).map(|_| (text(random), json(random, depth + 1))).collect(),
    }
}

fn xml(random: &mut Rng, depth: usize) -> String {
    let content = [
        "a",
        "b",
        "ab",
        "]]a",
        "a>",
        "]b",
        "&lt;",
        "&#97;",
        "&#x1F600;",
        "é",
        "a\r\nb",
        "a\rb",
        "<!--a-->",
        "<?a b?>",
        "<![CDATA[]]>",
        "<![CDATA[a]]]]>",
        "<![CDATA[]a]>b]]>",
    ];
    let name = ["a", "b", "p:a"][random.usize(..3)];
    let attributes = ["", " a='a\"b'", " p:a = \"&amp;\r\nb>\" a=''"][random.usize(..3)];
    let declaration = if depth == 0 { " xmlns:p='u'" } else { "" };
    let inside: String = match random.u8(..if depth < 3 { 4 } else { 3 }) {
        0 if depth > 0 => return format!("<{name}{attributes}/>"),
        1 | 2 if depth > 0 => (0..random.usize(..4)).map(|_| content[random.usize(..content.len())]).collect(),
        _ => (0..random.usize(1..4)).map(|_| xml(random, depth + 1)).collect(),
    };
    format!("<{name}{declaration}{attributes}>{inside}</{name}>")
}

fn document(random: &mut Rng) -> String {
    match random.u8(..4) {
        0 => json(random, 0).to_string().replace('é', "\\u00e9").replace('😀', "\\ud83d\\ude00"),
        1 => format!("{:#}", json(random, 0)),
        _ => xml(random, 0),
    }
}

/// The names that give a document its structure, and its values, in its order.
fn parsed(document: &str) -> (Vec<String>, Vec<String>) {
    fn add(value: &Value, names: &mut Vec<String>, values: &mut Vec<String>) {
        match value {
            Value::Object(members) => members.iter().for_each(|(name, member)| {
                names.push(name.clone());
                add(member, names, values);
            }),
            Value::Array(items) => items.iter().for_each(|item| add(item, names, values)),
            Value::String(text) => values.push(text.clone()),
            other => values.push(other.to_string()),
        }
    }
    let (mut names, mut values) = (Vec::new(), Vec::new());
    if !document.starts_with('<') {
        add(
            &serde_json::from_str(document).unwrap_or_else(|error| panic!("{error} in {document}")),
            &mut names,
            &mut values,
        );
        return (names, values);
    }
    let xml = roxmltree::Document::parse(document).unwrap_or_else(|error| panic!("{error} in {document}"));
    for element in xml.descendants().filter(|node| node.is_element()) {
        names.push(format!("{:?} {}", element.tag_name(), element.ancestors().count()));
        values.extend(element.attributes().map(|attribute| attribute.value().to_owned()));
        if element.first_element_child().is_none() {
            values.push(element.children().filter(|child| child.is_text()).filter_map(|child| child.text()).collect());
        }
    }
    (names, values)
}

#[test]
fn any_field_can_be_set_by_its_path_and_the_edit_is_found_again() {
    let (mut random, mut changed) = (Rng::with_seed(17), 0);
    for _ in 0..1500 {
        let before = document(&mut random);
        let (all, (names, mut values)) = (fields(before.as_bytes(), None), parsed(&before));
        assert_eq!(Vec::from_iter(all.iter().map(|field| field.value.clone())), values, "{before:?}");
        let Some(index) = random.choice(0..all.len()) else { continue };
        let field = &all[index];
        values[index] = if field.kind == ValueKind::Number { random.u64(..).to_string() } else { text(&mut random) };
        let change = set_where(&field.path, &*values[index], &*field.value);
        let Some(after) = corrected(std::slice::from_ref(&change), &before).unwrap() else {
            assert_eq!(values[index], field.value, "{change} in {before:?}");
            continue;
        };
        let expected = (names, values);
        assert_eq!(parsed(&after), expected, "{change} in {before:?}");
        let units: Vec<u16> = before.encode_utf16().collect();
        let head = String::from_utf16(&units[..field.start]).unwrap();
        // An element that closes itself loses its `/>`, and a JSON string's quote may come or go.
        let tail = String::from_utf16(&units[units.len().min(field.end + 2)..]).unwrap_or_default();
        assert!(after.starts_with(&head) && after.ends_with(&tail), "{change} in {before:?}");
        assert_eq!(corrected(&[set(&field.path, &*expected.1[index])], &after), Ok(None));
        let again =
            between(before.as_bytes(), after.as_bytes(), None).unwrap_or_else(|| panic!("{change} in {before:?}"));
        assert_eq!(parsed(&corrected(&again, &before).unwrap().unwrap()), expected);
        changed += 1;
    }
    assert!(changed > 1000, "{changed}");
}

#[test]
fn a_replacement_changes_every_text_and_never_the_structure() {
    let (mut random, mut changed) = (Rng::with_seed(17), 0);
    for _ in 0..3000 {
        let (before, with) = (document(&mut random), text(&mut random));
        let old = ["a", "b", "ab", "]", "\"", "<", "&", "\n", "é", "😀", "\\", "a]"][random.usize(..12)];
        let after = corrected(&[replace(old, &with)], &before).unwrap();
        changed += usize::from(after.is_some());
        let (names, values) = parsed(&before);
        let expected = (names, values.iter().map(|value| value.replace(old, &with)).collect());
        assert_eq!(parsed(after.as_ref().unwrap_or(&before)), expected, "{old:?} by {with:?} in {before:?}");
    }
    assert!(changed > 900, "{changed}");
}

#[test]
fn a_damaged_payload_is_corrected_or_refused_without_a_panic() {
    let changes =
        [set("$..*", Literal::Null), set_where("//*", Literal::Null, "a"), set("//@*", "<"), replace("a", "]]>")];
    let corrections = changes.map(|change| Correction::new(&[change]).unwrap());
    let (mut random, mut counts) = (Rng::with_seed(17), [0; 2]);
    for _ in 0..2000 {
        let original = document(&mut random).into_bytes();
        let (mut damaged, at) = (original.clone(), random.usize(..original.len()));
        damaged.splice(at..original.len().min(at + random.usize(..3)), text(&mut random).into_bytes());
        between(&damaged, &original, None);
        let is_readable = !fields(&damaged, None).is_empty();
        for correction in &corrections {
            let result = correction.apply(&damaged, None);
            counts[usize::from(result.is_ok())] += 1;
            assert!(result.ok().flatten().is_none_or(|made| !is_readable || !fields(&made, None).is_empty()));
        }
    }
    assert!(counts.iter().all(|count| *count > 1000), "{counts:?}");
}
