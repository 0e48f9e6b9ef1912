//! Tells a cell that someone changed from one that a spreadsheet program did.

use encoding_rs::WINDOWS_1252;
use unicode_normalization::UnicodeNormalization as _;

use super::{
    cell::{EMPTY, NULL, Stored, is_marker, needs_apostrophe},
    dates, numbers,
};
use crate::model::{Literal, ValueKind, is_unsafe};

/// As Excel spells them in English, German, French, Spanish, Italian, Dutch and Portuguese.
const TRUE: [&str; 7] = ["true", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro"];
const FALSE: [&str; 5] = ["false", "falsch", "faux", "falso", "onwaar"];

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Same,
    /// The stored value in another spelling.
    Respelt,
    /// Why it may not be what was typed, and the remedy.
    Doubtful(String),
    New(Literal),
}

/// What a column's stored values say about the values that belong in it.
#[derive(Default)]
pub struct Usage {
    /// The length of the longest code with a leading zero.
    padded_width: usize,
    date: Option<String>,
    /// In which the spreadsheet has respelt dates that nobody changed.
    date_orders: Vec<dates::Order>,
    kinds: Vec<ValueKind>,
    /// A point in a cell may part thousands.
    pub has_decimal_comma: bool,
}

impl Usage {
    pub fn note(&mut self, stored: &Stored, cell: &str) {
        let Stored::Value(value) = stored else { return };
        if cell != value.text() && dates::is_iso(value.text()) {
            let same = Vec::from_iter(dates::readings(cell.trim()).into_iter().filter(|(_, day)| day == value.text()));
            if let [(order, _)] = same[..]
                && !self.date_orders.contains(&order)
            {
                self.date_orders.push(order);
            }
        }
        if is_padded(value.text()) {
            self.padded_width = self.padded_width.max(value.text().len());
        }
        if self.date.is_none() && dates::is_date(value.text()) {
            self.date = Some(value.text().into());
        }
        if *value != Literal::Null && !self.kinds.contains(&value.kind()) {
            self.kinds.push(value.kind());
        }
    }

    /// The day that a cell names, if that is sure.
    fn iso_date(&self, cell: &str) -> Option<String> {
        let mut days = dates::readings(cell);
        days.dedup_by(|one, other| one.1 == other.1);
        if days.len() > 1 {
            days.retain(|(order, _)| self.date_orders == [*order]);
        }
        days.pop().map(|(_, day)| day)
    }

    /// A null takes the type that all its neighbours have.
    fn kind(&self, old: Option<&Literal>) -> ValueKind {
        match (old.map(Literal::kind), &self.kinds[..]) {
            (Some(ValueKind::Null) | None, [kind]) => *kind,
            (Some(ValueKind::Null) | None, _) => ValueKind::Text,
            (Some(kind), _) => kind,
        }
    }
}

fn is_padded(text: &str) -> bool {
    text.len() > 1 && text.starts_with('0') && numbers::is_digits(text)
}

fn truth(text: &str) -> Option<bool> {
    let is_among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_among(&TRUE) { Some(true) } else { is_among(&FALSE).then_some(false) }
}

/// With `as_typed`, no spreadsheet program has had the file, so every difference is meant.
pub fn judge(stored: &Stored, cell: &str, usage: &Usage, as_typed: bool) -> Verdict {
    let old = if let Stored::Value(value) = stored { Some(value) } else { None };
    let text = old.filter(|old| **old != Literal::Null).map(Literal::text);
    let (trimmed, exported) = (cell.trim(), stored.cell());
    let is = |text: &str| cell == text || !as_typed && trimmed.replace("\r\n", "\n") == text.replace("\r\n", "\n");
    if is(&exported) || text.is_some_and(is) || trimmed.is_empty() && text.is_none() {
        return Verdict::Same;
    }
    let typed = |new: &str| match usage.kind(old) {
        _ if text == Some(new) => Verdict::Same,
        ValueKind::Boolean if matches!(new, "true" | "false") => Verdict::New(Literal::Boolean(new == "true")),
        ValueKind::Number => Verdict::New(Literal::Number(new.into())),
        _ => Verdict::New(new.into()),
    };
    let plain = |cell: &str| match cell {
        _ if cell.eq_ignore_ascii_case(NULL) => Verdict::New(Literal::Null),
        _ if cell.eq_ignore_ascii_case(EMPTY) => typed(""),
        _ if is_marker(cell) => Verdict::Doubtful("is not a value; has it been copied from another row?".into()),
        _ if as_typed => typed(cell),
        _ if text.is_some_and(|text| is_respelling(text, cell)) => Verdict::Respelt,
        _ => match meaning(text.unwrap_or_default(), usage.kind(old), cell.trim(), usage) {
            Ok(new) => typed(&new),
            Err(doubt) => Verdict::Doubtful(doubt),
        },
    };
    // An apostrophe is part of the value, as in 't Hoen, unless it changes how the rest is read.
    let is_guard = |rest: &&str| {
        needs_apostrophe(rest)
            || !numbers::readings(rest).is_empty()
            || dates::is_date(rest)
            || plain(rest) != typed(rest)
    };
    let as_formula = trimmed.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).filter(|it| !it.contains('"'));
    as_formula.or_else(|| cell.strip_prefix('\'').filter(is_guard)).map_or_else(|| plain(cell), typed)
}

fn is_respelling(stored: &str, cell: &str) -> bool {
    let is_lossy = || {
        let pairs = || stored.chars().zip(cell.chars());
        stored.chars().count() == cell.chars().count()
            && pairs().all(|(old, new)| old == new || !old.is_ascii() && matches!(new, '?' | '\u{fffd}'))
    };
    let is_misread = || WINDOWS_1252.decode_without_bom_handling(stored.as_bytes()).0 == cell;
    // To take the space off a word is a correction, but a spreadsheet takes it off a number by itself.
    stored.trim() == cell.trim() && cell != cell.trim()
        || truth(stored).is_some_and(|it| Some(it) == truth(cell.trim()) && cell == cell.to_uppercase())
        || numbers::is_respelling(stored.trim(), cell.trim())
        || dates::is_respelling(stored.trim(), cell.trim())
        || !stored.is_ascii() && (is_lossy() || is_misread() || stored.nfc().eq(cell.nfc()))
}

/// The new value that a cell stands for, or why that is not sure.
fn meaning(stored: &str, kind: ValueKind, cell: &str, usage: &Usage) -> Result<String, String> {
    let is_error = cell.starts_with('#')
        && (cell.ends_with(['!', '?']) && !cell.contains(' ')
            || ["#N/A", "#NV", "#N/D", "#N/B"].contains(&cell)
            || cell.starts_with("###"));
    let width = if is_padded(stored) { stored.len() } else { usage.padded_width };
    let date = Some(stored).filter(|stored| dates::is_date(stored)).or(usage.date.as_deref());
    if let Some(day) = date.filter(|model| model.len() == 10 && dates::is_iso(model)).and_then(|_| usage.iso_date(cell))
    {
        return Ok(day);
    }
    let is_invisible =
        |c: char| is_unsafe(c) && !"\r\n".contains(c) || "\u{a0}\u{ad}\u{200b}\u{202f}\u{feff}".contains(c);
    let invisible =
        cell.chars().find(|c| is_invisible(*c) && !stored.contains(*c) && numbers::readings(cell).is_empty());
    if let Some(character) = invisible {
        return Err(format!("has the invisible character U+{:04X}; type it again", u32::from(character)));
    }
    let is_odd_date = match date {
        _ if dates::is_date(cell) && dates::is_spelt_like(stored, cell) => false,
        Some(model) if dates::is_date(cell) => model == stored || !dates::is_spelt_like(model, cell),
        Some(_) => !numbers::is_digits(stored) && dates::day_count(cell).is_some(),
        None => dates::is_date(cell) && !dates::is_iso(cell),
    };
    let as_text = "format the column as text, and type it again";
    Err(match cell {
        "" => format!("is empty; put the value back, or type {EMPTY} or {NULL}"),
        _ if cell.starts_with('=') => "is a formula; paste its value".into(),
        _ if is_error => "is a spreadsheet's error, and not a value".into(),
        _ if cell.contains('\u{fffd}') => "has a character that was lost; type it again".into(),
        _ if cell.contains(['\n', '\r']) && !stored.contains('\n') => "has a line break; is a quote not closed?".into(),
        _ if cell.starts_with('"') && cell.ends_with('"') && !stored.starts_with('"') => "has quotes around it".into(),
        _ if numbers::is_scientific(cell) || numbers::may_have_lost_digits(cell) => {
            format!("may have lost digits; {as_text}")
        }
        _ if numbers::is_digits(cell) && cell.len() < width && !is_padded(cell) => {
            format!("may have lost leading zeros, since codes in this column have {width} digits; {as_text}")
        }
        _ if is_odd_date => format!("is a date that is not spelt like {}; {as_text}", date.unwrap_or("2030-01-31")),
        _ => return spelt_as_stored(stored, kind, cell, usage),
    })
}

/// A spreadsheet saves booleans and numbers in its own language.
fn spelt_as_stored(stored: &str, kind: ValueKind, cell: &str, usage: &Usage) -> Result<String, String> {
    if let Some(truth) = truth(cell).filter(|_| kind == ValueKind::Boolean || matches!(stored, "true" | "false")) {
        return Ok(truth.to_string());
    }
    let is_number = |text: &str| matches!(Literal::from_json(text), Ok(Literal::Number(_)));
    if kind != ValueKind::Number && !is_number(stored) || numbers::formatted_readings(cell).is_empty() {
        return Ok(cell.into());
    }
    // Where there are no types, a whole number may be a code, and `1,5` a list of two.
    let is_amount = kind == ValueKind::Number || stored.contains('.');
    match &numbers::readings(cell)[..] {
        [one, other] if cell.contains(',') || usage.has_decimal_comma => {
            Err(format!("may be {one} or {other}; write it with no separator for thousands, or with another decimal"))
        }
        // A reader that expects a whole number may refuse `12.0`.
        [only]
            if kind == ValueKind::Number
                && stored.parse::<i128>().is_ok()
                && only.trim_end_matches('0').ends_with('.') =>
        {
            Ok(only.trim_end_matches('0').trim_end_matches('.').into())
        }
        [first, ..] if first == cell || !is_amount && cell.starts_with('+') => Ok(cell.into()),
        [only] if is_amount => Ok(only.clone()),
        _ => Err("is a formatted number; write it as in -1234.50".into()),
    }
}
