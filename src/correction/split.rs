//! Makes a message of each record in a larger one. A part is cut out of the payload's own text, in its own encoding.

use std::{collections::BTreeSet, ops::Range};

use bytes::Bytes;

use super::{charset::Source, document::Format};
use crate::{
    config::Split,
    expr::{Json, JsonPath, Xml, XmlPath},
    model::{Header, Mark, Record, hex, without_utf8_mark},
};

/// The most bytes that are split, unless `max_message_size` is higher.
pub const WHOLE_LIMIT: u64 = 64 << 20;
const MOST_PARTS: usize = 50_000;
/// What the parts may take beyond twice the payload, since each repeats the wrappers and the headers.
const REPEATED_LIMIT: u64 = 64 << 20;

pub struct Splitter {
    json: Option<JsonPath>,
    xml: Option<XmlPath>,
}

/// Is given the stretches of the text that make up a part.
type Visit<'a> = &'a mut dyn FnMut(&mut dyn Iterator<Item = &Range<usize>>) -> Result<(), String>;

impl Splitter {
    pub fn compile(Split { json, xml }: &Split) -> Result<Self, String> {
        Ok(Self {
            json: json.as_deref().map(JsonPath::parse).transpose()?,
            xml: xml.as_deref().map(XmlPath::of_elements).transpose()?,
        })
    }

    /// At least one, in the payload's order, each with the record's key and headers. A tombstone stays as it is.
    pub fn parts(&self, record: &Record) -> Result<Vec<Record>, String> {
        let Some(payload) = &record.value else { return Ok(vec![record.clone()]) };
        let each = Record { value: None, ..record.clone() };
        let overhead = each.size() + size_of_val(&each.headers[..]) as u64;
        let content_type = record.header("content-type").and_then(|value| str::from_utf8(value).ok());
        let values = self.cut(payload, content_type, overhead).map_err(|why| format!("it cannot be split: {why}"))?;
        let origin = Header::new("split-id", hex(&Mark::of([payload]).to_bytes()));
        let count = Header::new("split-count", values.len().to_string());
        let part = |(value, number): (Bytes, usize)| {
            let mut part = Record { value: Some(value), ..each.clone() };
            part.headers.extend([origin.clone(), Header::new("split-index", number.to_string()), count.clone()]);
            part
        };
        Ok(values.into_iter().zip(1..).map(part).collect())
    }

    fn cut(&self, payload: &[u8], content_type: Option<&str>, overhead: u64) -> Result<Vec<Bytes>, String> {
        let source = Source::read(payload, content_type)?;
        source.check_reversible()?;
        let (text, mut parts) = (&*source.text, Vec::new());
        let is_json = self.xml.is_none() || self.json.is_some() && Format::of(text) == Some(Format::Json);
        let mut room = REPEATED_LIMIT + 2 * payload.len() as u64;
        let mut keep = |stretches: &mut dyn Iterator<Item = &Range<usize>>| -> Result<(), String> {
            let part = Bytes::from(source.encode(&String::from_iter(stretches.map(|at| &text[at.clone()]))));
            room = room.checked_sub(part.len() as u64 + overhead).ok_or(
                "what each part repeats comes to over 64 MiB in all; send fewer records at once, or less around them",
            )?;
            if parts.len() == MOST_PARTS {
                return Err(format!("it has more than {MOST_PARTS} records; send fewer at once"));
            }
            parts.push(if is_json { part.slice_ref(without_utf8_mark(&part)) } else { part });
            Ok(())
        };
        match (&self.json, &self.xml) {
            (Some(path), _) if is_json => cut_json(text, path, &mut keep),
            (_, Some(path)) => cut_xml(text, path, &mut keep),
            _ => Ok(()),
        }?;
        if parts.is_empty() {
            return Err("the path finds no record in it; check the path's names, in which letter case counts".into());
        }
        Ok(parts)
    }
}

/// A match within another stays part of that one.
fn cut_json(text: &str, path: &JsonPath, visit: Visit) -> Result<(), String> {
    let root = Json::parse(text).map_err(|cause| format!("the payload cannot be read as JSON: {cause}"))?;
    let (mut found, mut end) = (Vec::from_iter(path.all(&root)?.into_iter().map(Json::range)), 0);
    found.sort_unstable_by_key(|range| range.start);
    for range in found {
        if range.start >= end {
            end = range.end;
            visit(&mut std::iter::once(&range))?;
        }
    }
    Ok(())
}

fn cut_xml(text: &str, path: &XmlPath, visit: Visit) -> Result<(), String> {
    let xml = Xml::parse(text).map_err(|cause| format!("the payload cannot be read as XML: {cause}"))?;
    let records = BTreeSet::from_iter(path.elements(&xml, 0));
    Cutter { xml: &xml, records: &records, before: Vec::new(), after: Vec::new() }.descend(0, 0..text.len(), visit)
}

/// A part is the document without the other records, and without the elements that hold only other records' parts.
struct Cutter<'a> {
    xml: &'a Xml,
    records: &'a BTreeSet<usize>,
    /// What stands around the element in hand, from the outside in.
    before: Vec<Range<usize>>,
    after: Vec<Range<usize>>,
}

impl Cutter<'_> {
    fn descend(&mut self, element: usize, whole: Range<usize>, visit: Visit) -> Result<(), String> {
        let (xml, records) = (self.xml, self.records);
        if records.contains(&element) {
            return visit(&mut self.before.iter().chain([&whole]).chain(self.after.iter().rev()));
        }
        let source = |child: &usize| xml.elements[*child].source.clone();
        let (holders, mut others): (Vec<_>, Vec<_>) =
            xml.children(element).partition(|child| records.range(*child..xml.elements[*child].end).next().is_some());
        let (Some(first), Some(last)) = (holders.first(), holders.last()) else { return Ok(()) };
        others.retain(|other| (first..last).contains(&other));
        let depths = (self.before.len(), self.after.len());
        for holder in &holders {
            let (earlier, later) = others.split_at(others.partition_point(|other| other < holder));
            self.before.push(whole.start..source(first).start);
            self.before.extend(earlier.iter().map(source));
            self.after.push(source(last).end..whole.end);
            self.after.extend(later.iter().rev().map(source));
            self.descend(*holder, source(holder), visit)?;
            self.before.truncate(depths.0);
            self.after.truncate(depths.1);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(path: &str, payload: impl Into<Vec<u8>>) -> Result<Vec<Vec<u8>>, String> {
        let parts = Splitter::compile(&Split::at(path))?.parts(&Record::of(Some(payload.into().into())))?;
        Ok(parts.into_iter().map(|part| part.value.unwrap().into()).collect())
    }

    fn texts(path: &str, payload: &str) -> Vec<String> {
        split(path, payload).unwrap().into_iter().map(|part| String::from_utf8(part).unwrap()).collect()
    }

    #[test]
    fn an_xml_part_keeps_all_but_the_other_records() {
        let around = |inside: &str| {
            format!(
                "\n<?xml version='1.0'?><!-- c --><s:Envelope xmlns:s='s'><s:Header><id>7</id></s:Header><s:Body>\
                 <Sync xmlns='m' a='&amp;'><Set>\n  {inside}\n</Set></Sync></s:Body></s:Envelope>\n"
            )
        };
        let records = ["<WO n='1'><![CDATA[<WO>]]></WO>", "<WO/>", "<WO><WO>child</WO></WO>"];
        assert_eq!(texts("//WO", &around(&records.join("\n  <!-- next -->"))), records.map(around));
        assert_eq!(texts("/Sync/Set/WO", &around(&records.concat())), records.map(around));
    }

    #[test]
    fn a_child_keeps_its_own_parent_and_no_other() {
        let parts = texts("//L", "<S><P><N>1</N><L>a</L><X/><Y/><L>b</L><Z/></P><P><N>2</N><L>c</L></P></S>");
        let wanted = [
            "<S><P><N>1</N><L>a</L><X/><Y/><Z/></P></S>",
            "<S><P><N>1</N><X/><Y/><L>b</L><Z/></P></S>",
            "<S><P><N>2</N><L>c</L></P></S>",
        ];
        assert_eq!(parts, wanted);
    }

    #[test]
    fn an_xml_part_keeps_its_encoding_and_byte_order_mark() {
        let latin = |inside: &[u8]| [b"<?xml version='1.0' encoding='ISO-8859-1'?><S>", inside, b"</S>"].concat();
        let parts = split("//A", latin(b"<A>\xfc</A><A>\xe9</A>")).unwrap();
        assert_eq!(parts, [latin(b"<A>\xfc</A>"), latin(b"<A>\xe9</A>")]);
        let wide = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes));
        let parts = split("//A", wide("<S><A>ü</A><A>😀</A></S>")).unwrap();
        assert_eq!(parts, [wide("<S><A>ü</A></S>"), wide("<S><A>😀</A></S>")]);
    }

    #[test]
    fn a_json_part_is_its_own_text_and_comes_once() {
        let records = [r#"{"n": 10.50, "o": {"n": 1e400}}"#, r#"{"n":12345678901234567890123}"#];
        assert_eq!(texts("$.orders[*]", &format!("\u{feff}{{\"orders\": [{}]}}", records.join(" , "))), records);
        assert_eq!(texts("$..[?@.n]", &format!("[{}]", records.join(","))), records);
        assert_eq!(texts("$[1,0,1]", "[1,2]"), ["1", "2"]);
    }

    #[test]
    fn what_cannot_be_split_says_why() {
        let crowded = format!("<S>{}</S>", "<A/><B>0123456789</B>".repeat(4000));
        for (path, payload, cause) in [
            ("//wo", "<S><WO/></S>", "finds no record"),
            ("$.orders[*]", r#"{"orders": []}"#, "finds no record"),
            ("//A", "<S><A></S>", "cannot be read as XML"),
            ("$[*]", "<S/>", "cannot be read as JSON"),
            ("//A/@n", "<S/>", "attribute"),
            ("$[*]", &format!("[{}0]", "0,".repeat(MOST_PARTS)), "more than 50000"),
            ("//A", &crowded, "over 64 MiB"),
        ] {
            assert!(split(path, payload).unwrap_err().contains(cause), "{path}: {cause}");
        }
    }
}
