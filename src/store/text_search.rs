//! The condition of a search by text: it is in a parked message's error, keys or present payload, in any letter case.
//!
//! The stored bytes are read as the console shows them, so nothing is kept for a search and parking pays nothing for
//! it. Neither database can decode a column or fold its case beyond A to Z. So the text is encoded instead, in each
//! encoding and case, as a regular expression over the column's hexadecimal digits.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::sql::{Dialect, Sql};

/// Enough to tell a single-byte encoding from UTF-8: each leading byte has its continuations.
const IS_UTF_8: &str = "^(?:[0-7].|[cd].[89ab].|e.[89ab].[89ab].|f[0-4][89ab].[89ab].[89ab].)*$";

/// Appends `AND` and the condition on the row `m`. Space around `text` counts only if there is nothing else.
pub(super) fn narrow(sql: Sql, dialect: Dialect, text: &str) -> Sql {
    let text = Some(text.trim()).filter(|trimmed| !trimmed.is_empty()).unwrap_or(text);
    let sql =
        sql.push("AND EXISTS (SELECT 1 FROM (SELECT m.record_key AS bytes UNION ALL SELECT").push(match dialect {
            Dialect::Sqlite => "CAST(m.error AS BLOB) UNION ALL SELECT CAST(m.business_key AS BLOB)",
            Dialect::Postgres => "convert_to(m.error, 'UTF8') UNION ALL SELECT convert_to(m.business_key, 'UTF8')",
        });
    let sql = sql.push(
        "UNION ALL SELECT COALESCE(r.unwrapped, r.value) FROM revisions r
         WHERE r.parked_id = m.id AND r.revision = m.revision) AS t WHERE CASE",
    );
    Cases { sql, dialect }.decide_by_ascii(text).in_utf_16(text).in_bytes(text).sql.push("ELSE FALSE END)")
}

/// The arms of a `CASE` over `t.bytes`. The first that applies decides.
struct Cases {
    sql: Sql,
    dialect: Dialect,
}

impl Cases {
    fn push(self, text: &'static str) -> Self {
        Self { sql: self.sql.push(text), ..self }
    }

    fn test(self, [sqlite, postgres]: [&'static str; 2], pattern: &str) -> Self {
        let sql = match self.dialect {
            Dialect::Sqlite => self.sql.push(sqlite).bind(pattern.to_ascii_uppercase()),
            Dialect::Postgres => self.sql.push(postgres).bind(pattern),
        };
        Self { sql, ..self }
    }

    fn matches(self, pattern: &str) -> Self {
        self.test(["hex(t.bytes) REGEXP ?", r#"encode(t.bytes, 'hex') COLLATE "C" ~ ?"#], pattern)
    }

    fn starts_with(self, pattern: &str) -> Self {
        let start =
            ["hex(substr(t.bytes, 1, 200)) REGEXP ?", r#"encode(substr(t.bytes, 1, 200), 'hex') COLLATE "C" ~ ?"#];
        self.test(start, &format!("^(?:{pattern})"))
    }

    /// Spares most rows the regular expressions. Without a NUL or a mark of UTF-16, A to Z are themselves in every
    /// encoding. PostgreSQL reads such bytes as Latin-1, which accepts them all.
    fn decide_by_ascii(self, text: &str) -> Self {
        let longest = text.split(|c: char| !c.is_ascii()).max_by_key(|run| run.len()).unwrap_or_default();
        if longest.is_empty() {
            return self;
        }
        let (is_plain, has_it) = match self.dialect {
            Dialect::Sqlite => ("instr(t.bytes, x'00') = 0", "instr(lower(CAST(t.bytes AS TEXT)), ?) > 0"),
            Dialect::Postgres => (
                "position(decode('00', 'hex') IN t.bytes) = 0",
                r#"strpos(lower(convert_from(t.bytes, 'LATIN1') COLLATE "C"), ?) > 0"#,
            ),
        };
        let sql = self.sql.push("WHEN").push(is_plain).push("AND substr(t.bytes, 1, 2) NOT IN (?, ?)");
        let sql = sql.bind(Bytes::from_static(b"\xff\xfe")).bind(Bytes::from_static(b"\xfe\xff"));
        if text.is_ascii() {
            return Self { sql: sql.push("THEN").push(has_it).bind(longest.to_ascii_lowercase()), ..self };
        }
        // Given an AND here, SQLite would work out both of its sides.
        let sql = sql.push("THEN CASE WHEN NOT").push(has_it).bind(longest.to_ascii_lowercase()).push("THEN FALSE");
        Self { sql, ..self }.in_bytes(text).push("ELSE FALSE END")
    }

    /// With its mark, or starting with a character of Latin-1, as JSON and XML do.
    fn in_utf_16(mut self, text: &str) -> Self {
        for (encoding, start) in [(UTF_16LE, "fffe|..00"), (UTF_16BE, "feff|00")] {
            let Some(spelt) = spell(text, encoding) else { continue };
            self = self.push("WHEN").starts_with(start).push("AND").matches(&format!("^(?:....)*{spelt}"));
            self = self.push("THEN TRUE");
        }
        self.push("WHEN").starts_with("fffe|feff").push("THEN FALSE")
    }

    /// In UTF-8; in the code page that an XML declaration names; or else in Windows-1252, which includes ISO-8859-1.
    fn in_bytes(mut self, text: &str) -> Self {
        let anywhere = |encoding| spell(text, encoding).map(|spelt| format!("^(?:..)*{spelt}"));
        if let Some(pattern) = anywhere(UTF_8) {
            self = self.push("WHEN").matches(&pattern).push("THEN TRUE");
        }
        if text.is_ascii() {
            return self;
        }
        let (declaration, code_pages) = (declaration(), code_pages(text));
        let named = [ascii("iso-8859-"), ascii("windows-125")].join("|");
        self = self.push("WHEN").starts_with(&format!("{declaration}(?:{named})")).push("THEN");
        self = match code_pages {
            Some(code_pages) => self.matches(&format!("^{declaration}(?:{code_pages})")),
            None => self.push("FALSE"),
        };
        match anywhere(WINDOWS_1252) {
            Some(pattern) => self.push("WHEN").matches(&pattern).push("THEN NOT").matches(IS_UTF_8),
            None => self,
        }
    }
}

/// Up to the name of its encoding.
fn declaration() -> String {
    format!("{}(?:[^3].|3[^e])*{}2[27]", ascii("<?xml"), ascii("encoding="))
}

/// For each code page that has `text`: its name, the end of the name, and `text` somewhere after that.
fn code_pages(text: &str) -> Option<String> {
    let names =
        (1..=16).map(|part| format!("iso-8859-{part}")).chain((1250..=1258).map(|page| format!("windows-{page}")));
    let mut by_spelling = BTreeMap::<_, Vec<_>>::new();
    for name in names {
        if let Some(spelt) = Encoding::for_label(name.as_bytes()).and_then(|encoding| spell(text, encoding)) {
            by_spelling.entry(spelt).or_default().push(ascii(&name));
        }
    }
    let branches = by_spelling.iter().map(|(spelt, names)| format!("(?:{})2[27](?:..)*{spelt}", names.join("|")));
    (!by_spelling.is_empty()).then(|| Vec::from_iter(branches).join("|"))
}

fn ascii(text: &str) -> String {
    spell(text, UTF_8).unwrap_or_default()
}

/// The pattern for `text` in any case, unless `encoding` lacks one of its letters.
fn spell(text: &str, encoding: &'static Encoding) -> Option<String> {
    let letter = |c| match &Vec::from_iter(cases(c).into_iter().filter_map(|case| hex(case, encoding)))[..] {
        [] => None,
        [only] => Some(only.clone()),
        several => Some(format!("(?:{})", several.join("|"))),
    };
    text.chars().map(letter).collect()
}

/// One letter for one: `ß` is not `SS`.
fn cases(c: char) -> BTreeSet<char> {
    if matches!(c, 'σ' | 'ς' | 'Σ') {
        return ['σ', 'ς', 'Σ'].into();
    }
    let others = [String::from_iter(c.to_lowercase()), String::from_iter(c.to_uppercase())];
    others.iter().filter_map(|other| other.parse().ok()).chain([c]).collect()
}

fn hex(c: char, encoding: &'static Encoding) -> Option<String> {
    let text = c.to_string();
    // encoding_rs reads UTF-16, and does not write it.
    let bytes: Vec<u8> = if encoding == UTF_16LE {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else if encoding == UTF_16BE {
        text.encode_utf16().flat_map(u16::to_be_bytes).collect()
    } else {
        let (bytes, _, is_missing) = encoding.encode(&text);
        (!is_missing).then(|| bytes.into_owned())?
    };
    Some(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}
