//! Dates and times as spreadsheet programs spell them. A date is converted only if it can be no other.

use std::sync::LazyLock;

use chrono::{Datelike as _, NaiveDate};
use regex::Regex;

/// The start of each month's name in English, German, French, Spanish, Italian, Dutch and Portuguese.
const MONTHS: [&str; 12] = [
    "jan|ene|gen",
    "feb|fév|fev",
    "mar|mär|mrz|mrt|maa",
    "apr|avr|abr",
    "may|mai|mag|mei",
    "jun|juin|giu",
    "jul|juil|lug",
    "aug|aoû|ago",
    "sep|set",
    "oct|okt|ott|out",
    "nov",
    "dec|dez|déc|dic",
];
const LONGEST: usize = 60;

static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let month = format!(r"(?:{})\p{{L}}{{0,6}}\.?", MONTHS.join("|"));
    let (day, year) = ("(?:[0-2]?[0-9]|3[01])", "(?:19|20|21|99)?[0-9]{2}");
    let dates = [
        format!("[0-9]{{4}}[-/.]{day}[-/.]{day}"),
        format!(r"{day}[-/.] ?{day}[-/.] ?{year}"),
        format!(r"{day}[-/. ]+{month}(?:[-/, ]+{year})?"),
        format!(r"(?:\p{{L}}+, )?{month}[-/ ]{year}"),
        format!(r"(?:\p{{L}}+, )?{month}[-/ ]{day}(?:[-/, ]+{year})?"),
    ];
    let time = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?:[.,][0-9]+)?(?:\s?[AP]M)?(?: ?Z| ?[-+][0-9:]{2,5})?";
    Regex::new(&format!("(?i)^(?:(?:{})(?:[T ,]+{time})?|{time})$", dates.join("|"))).expect("the pattern is valid")
});

pub fn is_date(text: &str) -> bool {
    text.len() <= LONGEST && text.contains(|c: char| c.is_ascii_digit()) && DATE.is_match(text)
}

fn iso_day(text: &str) -> Option<NaiveDate> {
    let day = text.get(..10).filter(|day| day.as_bytes()[4] == b'-' && day.as_bytes()[7] == b'-')?;
    day.parse().ok()
}

/// Whether no program would have turned what was typed into this.
pub fn is_iso(text: &str) -> bool {
    iso_day(text).is_some()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Ymd,
    Dmy,
    Mdy,
}

/// Each day that the text can be, as ISO 8601 spells it. Only a text with a whole year and no time has any.
pub fn readings(text: &str) -> Vec<(Order, String)> {
    use Order::*;
    let formats = [
        (Ymd, "%Y-%m-%d"),
        (Ymd, "%Y/%m/%d"),
        (Ymd, "%Y.%m.%d"),
        (Dmy, "%d/%m/%Y"),
        (Dmy, "%d-%m-%Y"),
        (Dmy, "%d.%m.%Y"),
        (Dmy, "%d-%b-%Y"),
        (Dmy, "%d %B %Y"),
        (Mdy, "%m/%d/%Y"),
        (Mdy, "%m-%d-%Y"),
        (Mdy, "%B %d, %Y"),
    ];
    let read = |(order, format)| {
        let day = NaiveDate::parse_from_str(text, format).ok().filter(|day| (1000..10_000).contains(&day.year()))?;
        Some((order, day.to_string()))
    };
    formats.into_iter().filter_map(read).collect()
}

/// A date that has lost its format shows as its count of days.
pub fn day_count(text: &str) -> Option<i64> {
    text.split(['.', ',']).next()?.parse().ok().filter(|days| (10_000..100_000).contains(days))
}

/// Runs of digits, runs of letters, and each other character.
fn parts(text: &str) -> Vec<&str> {
    let class = |c: char| (c.is_ascii_digit(), c.is_alphabetic());
    let (mut parts, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let length = rest.find(|c| class(c) != class(first)).unwrap_or(rest.len());
        let (part, after) = rest.split_at(if first.is_alphanumeric() { length } else { first.len_utf8() });
        parts.push(part);
        rest = after;
    }
    parts
}

/// Whether both have the same punctuation, and numbers of the same widths.
pub fn is_spelt_like(model: &str, text: &str) -> bool {
    let (ours, theirs) = (parts(model), parts(text));
    let is_padded = is_iso(model) || ours.iter().any(|part| part.len() == 2 && part.starts_with('0'));
    let is_alike = |(ours, theirs): (&&str, &&str)| match [ours, theirs]
        .map(|it| it.starts_with(|c: char| c.is_ascii_digit()))
    {
        [true, true] => {
            ours.len() == theirs.len() || !is_padded && ours.len().max(theirs.len()) <= 2 && !theirs.starts_with('0')
        }
        [false, false] => {
            ours == theirs
                || [ours, theirs]
                    .iter()
                    .all(|it| it.starts_with(char::is_alphabetic) || "+-".contains(**it) && is_iso(text))
        }
        _ => false,
    };
    ours.len() == theirs.len() && ours.iter().zip(&theirs).all(is_alike)
}

/// Its numbers but for zeros, with a month's name as its number, the hour from 0 to 23, and no century.
fn numbers(text: &str) -> Vec<u64> {
    let text = text.to_lowercase();
    let (parts, mut numbers) = (parts(&text), Vec::new());
    let hour = parts.iter().position(|part| *part == ":").and_then(|colon| colon.checked_sub(1));
    for (index, part) in parts.iter().enumerate() {
        let month = || (1..).zip(MONTHS).find(|(_, names)| names.split('|').any(|name| part.starts_with(name)));
        numbers.extend(match (part.parse::<u64>(), parts.last()) {
            (Ok(number), Some(&"am")) if hour == Some(index) => Some(number % 12),
            (Ok(number), Some(&"pm")) if hour == Some(index) => Some(number % 12 + 12),
            (Ok(number), _) => Some(if part.len() == 4 { number % 100 } else { number }),
            (Err(_), _) => month().map(|(month, _)| month),
        });
    }
    numbers.retain(|number| *number != 0);
    numbers
}

/// Whether `cell` is what a spreadsheet program can make of `stored` by itself. It also makes dates of `1-2` and `MAR1`.
pub fn is_respelling(stored: &str, cell: &str) -> bool {
    if let Some((day, count)) = iso_day(stored).zip(day_count(cell)) {
        return NaiveDate::from_ymd_opt(1899, 12, 30).is_some_and(|zero| (day - zero).num_days() == count);
    } else if stored.len() > LONGEST || !is_date(cell) {
        return false;
    }
    let is_within = |some: Vec<u64>, mut all: Vec<u64>| {
        some.iter().all(|number| all.iter().position(|it| it == number).map(|at| all.swap_remove(at)).is_some())
    };
    match (numbers(stored), numbers(cell)) {
        (old, new) if is_date(stored) && is_spelt_like(stored, cell) => old == new && !stored.contains(['+', 'Z', 'T']),
        // A format can hide the seconds, and a year is added where there was none.
        (old, new) if is_date(stored) => is_within(new, old),
        (old, new) => old.len() == 2 && parts(stored).len() <= 3 && is_within(old, new),
    }
}
