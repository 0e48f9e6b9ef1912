//! A route's template: what it is escaped for, and the encoding in which it is sent.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::{
    escape::Escape,
    message::Message,
    template::Template,
    text::{charset, declared},
};

pub struct BodyTemplate {
    template: Template,
    escape: Escape,
    pub content_type: String,
    /// The one that the content type names.
    charset: Option<Charset>,
}

impl BodyTemplate {
    pub fn compile(source: &str, content_type: Option<&str>) -> Result<Self, String> {
        let content_type = content_type.unwrap_or_else(|| content_type_of(source));
        if !content_type.contains('/') || !content_type.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return Err("write a media type, such as \"text/xml; charset=utf-8\"".into());
        }
        let written = declared(first_printed(source).as_bytes()).filter(|label| !label.contains('{'));
        written.map(Charset::named).transpose()?;
        let (escape, charset) = (escape_for(content_type), charset(content_type).map(Charset::named).transpose()?);
        if escape == Escape::Url && charset.as_ref().is_some_and(|it| !it.encoding.is_ascii_compatible()) {
            return Err("a form cannot be sent in that charset; use UTF-8".into());
        }
        Ok(Self { template: Template::compile(source, escape)?, escape, content_type: content_type.into(), charset })
    }

    /// The content type's charset counts before an XML declaration, which is then corrected to agree with it.
    pub fn render(&self, message: &Message) -> Result<Vec<u8>, String> {
        let mut text = self.template.render(message)?;
        let declared = declared(text.as_bytes()).map(Charset::named).transpose()?;
        let Some(charset) = self.charset.as_ref().or(declared.as_ref()) else { return Ok(text.into()) };
        if let Some(declared) = declared.as_ref().filter(|it| !it.label.eq_ignore_ascii_case(&charset.label)) {
            text = text.replacen(&declared.label, &charset.label, 1);
        }
        match self.escape {
            _ if charset.encoding == UTF_8 => Ok(text.into()),
            Escape::Xml | Escape::Html => charset.encode(&charset.with_references(&text)),
            Escape::Url => charset.encode_form(&text),
            _ => charset.encode(&text),
        }
    }
}

struct Charset {
    label: String,
    encoding: &'static Encoding,
}

impl Charset {
    fn named(label: &str) -> Result<Self, String> {
        let encoding = Encoding::for_label_no_replacement(label.as_bytes());
        let unknown = || format!("Siding cannot write the encoding {label:.40}; name one such as UTF-8 or ISO-8859-1");
        Ok(Self { label: label.into(), encoding: encoding.ok_or_else(unknown)? })
    }

    fn has(&self, character: char) -> bool {
        if character.is_ascii() || [UTF_16LE, UTF_16BE].contains(&self.encoding) {
            return true;
        }
        // encoding_rs follows browsers, which take ASCII and ISO-8859-1 to mean the larger windows-1252.
        let label = self.label.to_ascii_lowercase();
        let is_narrower = self.encoding.name().strip_prefix("windows-").is_some_and(|page| !label.contains(page));
        let text = character.to_string();
        let (bytes, ..) = self.encoding.encode(&text);
        self.encoding.decode_without_bom_handling(&bytes).0 == text
            && !(is_narrower && (bytes[0] < 0xa0 || label.contains("ascii") || label.starts_with("ansi")))
    }

    fn encode(&self, text: &str) -> Result<Vec<u8>, String> {
        if let Some(character) = text.chars().find(|character| !self.has(*character)) {
            return Err(format!("its output holds U+{:04X}, which {} cannot carry", u32::from(character), self.label));
        }
        // Only a label that gives no byte order takes a mark.
        let mark = (!self.label.to_ascii_lowercase().ends_with("le") && self.encoding == UTF_16LE).then_some(0xfeff);
        let wide = |bytes: fn(u16) -> [u8; 2]| mark.into_iter().chain(text.encode_utf16()).flat_map(bytes).collect();
        Ok(match self.encoding {
            encoding if encoding == UTF_16LE => wide(u16::to_le_bytes),
            encoding if encoding == UTF_16BE => wide(u16::to_be_bytes),
            encoding => encoding.encode(text).0.into_owned(),
        })
    }

    /// Writes `&#8364;` for a character that it lacks, except in CDATA and in names, where that means nothing.
    fn with_references(&self, xml: &str) -> String {
        let (mut output, mut in_cdata, mut in_tag, mut quote) = (String::new(), false, false, None);
        for (at, character) in xml.char_indices() {
            match character {
                _ if in_cdata => in_cdata = !xml[at..].starts_with("]]>"),
                '<' => {
                    in_cdata = xml[at..].starts_with("<![CDATA[");
                    (in_tag, quote) = (!xml[at..].starts_with("<!"), None);
                }
                '>' if quote.is_none() => in_tag = false,
                '"' | '\'' if in_tag && quote.is_none_or(|it| it == character) => quote = quote.xor(Some(character)),
                _ if (!in_tag || quote.is_some()) && !self.has(character) => {
                    output += &format!("&#{};", u32::from(character));
                    continue;
                }
                _ => {}
            }
            output.push(character);
        }
        output
    }

    fn encode_form(&self, form: &str) -> Result<Vec<u8>, String> {
        let mut encoded = String::new();
        for piece in form.split_inclusive(['&', '=', '+']) {
            let text = piece.trim_end_matches(['&', '=', '+']);
            match percent_decode_str(text).decode_utf8() {
                Ok(plain) if !plain.is_ascii() => {
                    encoded.extend(percent_encode(&self.encode(&plain)?, NON_ALPHANUMERIC))
                }
                _ => encoded += text,
            }
            encoded += &piece[text.len()..];
        }
        Ok(encoded.into())
    }
}

fn first_printed(source: &str) -> &str {
    let mut rest = source.trim_start();
    while let Some((_, after)) =
        [("{%", "%}"), ("{#", "#}")].iter().find_map(|(open, close)| rest.strip_prefix(open)?.split_once(close))
    {
        rest = after.trim_start();
    }
    rest
}

fn content_type_of(source: &str) -> &'static str {
    match first_printed(source).as_bytes() {
        [b'<', ..] => "application/xml",
        [b'{' | b'[', ..] => "application/json",
        _ => "text/plain; charset=utf-8",
    }
}

fn escape_for(content_type: &str) -> Escape {
    let media_type = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    match media_type.rsplit(['/', '+']).next().unwrap_or_default().trim_start_matches("x-") {
        "json" => Escape::Json,
        "ndjson" | "jsonl" | "jsonlines" => Escape::JsonLines,
        "xml" => Escape::Xml,
        "html" => Escape::Html,
        "csv" | "comma-separated-values" => Escape::Csv,
        "tab-separated-values" => Escape::Tsv,
        "www-form-urlencoded" => Escape::Url,
        _ => Escape::None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_is_escaped_for_what_it_prints_first_or_for_its_content_type() {
        let sniffed = |source| escape_for(content_type_of(source));
        assert_eq!(
            ["\n{\"a\": 1}", "[1]", "{{ json.a }}", "{# x #}{% set a = 1 %} {}"].map(sniffed),
            [Escape::Json; 4]
        );
        assert_eq!(["<a/>", "{%- if key -%}\n<a/>{% endif %}"].map(sniffed), [Escape::Xml; 2]);
        assert_eq!(sniffed("order {{ key }}"), Escape::None);
        assert_eq!(["application/soap+xml; action=\"a/json\"", "Text/XML"].map(escape_for), [Escape::Xml; 2]);
        assert_eq!(escape_for("application/x-www-form-urlencoded"), Escape::Url);
    }
}
