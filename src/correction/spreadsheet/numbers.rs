//! Numbers as spreadsheet programs spell them, in any region.

use std::sync::LazyLock;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive as _};
use regex::Regex;

/// Excel keeps this many digits, and makes zeros of the rest.
const KEPT_DIGITS: usize = 15;
const LONGEST: usize = 100;

/// A number with a point for its decimals, or with a comma. Its thousands may be parted by the other, or by a space.
static SPELLINGS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [(r"\.", ","), (",", r"\.")].map(|(point, other)| {
        let whole = format!(r"[1-9][0-9]{{0,2}}(?:[{other}\s'’][0-9]{{2,3}})*[{other}\s'’][0-9]{{3}}|[0-9]*");
        Regex::new(&format!(r"^([-+−]?)({whole})(?:{point}([0-9]*))?([eE][-+]?[0-9]{{1,3}})?$"))
            .expect("the pattern is valid")
    })
});

/// Each number that the text can be, as JSON would spell it but for leading zeros. `1,234` can be two.
pub fn readings(text: &str) -> Vec<String> {
    if text.len() > LONGEST || !text.contains(|c: char| c.is_ascii_digit()) {
        return Vec::new();
    }
    let read = |spelling: &Regex| {
        let found = spelling.captures(text)?;
        let [sign, whole, places, exponent] = [1, 2, 3, 4].map(|part| found.get(part).map_or("", |it| it.as_str()));
        let whole = whole.replace(|c: char| !c.is_ascii_digit(), "");
        (!whole.is_empty() || !places.is_empty()).then(|| {
            let (sign, point) =
                (if matches!(sign, "" | "+") { "" } else { "-" }, if places.is_empty() { "" } else { "." });
            format!("{sign}{whole:0>1}{point}{places}{exponent}")
        })
    };
    let mut all = Vec::from_iter(SPELLINGS.iter().filter_map(read));
    all.dedup();
    all
}

/// The same, with what a cell's format adds: a currency, a percent sign, or brackets or a trailing sign for a loss.
pub fn formatted_readings(text: &str) -> Vec<BigDecimal> {
    let is_added = |c: char| c.is_whitespace() || "$€£¥%()".contains(c);
    let bare = text.trim_matches(is_added);
    let unsigned = bare.strip_suffix('-').or_else(|| bare.strip_prefix('-')).map(|rest| rest.trim_matches(is_added));
    let is_loss = unsigned.is_some() || text.contains('(');
    let numbers = readings(unsigned.unwrap_or(bare)).into_iter().filter_map(|it| it.parse::<BigDecimal>().ok());
    let numbers = numbers.map(|it| if is_loss { -it } else { it });
    numbers.map(|it| if text.contains('%') { it * BigDecimal::new(1.into(), 2) } else { it }).collect()
}

/// Whether it is a number that only a comma for its decimals explains.
pub fn has_decimal_comma(text: &str) -> bool {
    text.rfind(',') > text.rfind('.') && matches!(&readings(text)[..], [only] if only.contains('.'))
}

/// For an id, which has no decimals, so `1.234` is over a thousand.
pub fn whole(text: &str) -> Option<i64> {
    let readings = readings(text.trim().trim_start_matches('\''));
    let numbers =
        readings.iter().filter(|it| !it.contains(['e', 'E', '-'])).filter_map(|it| it.parse::<BigDecimal>().ok());
    numbers.filter(BigDecimal::is_integer).max()?.to_i64()
}

/// As Excel shows a number that is too wide for its cell.
pub fn is_scientific(text: &str) -> bool {
    ["E+", "E-", "e+", "e-"].iter().any(|mark| text.contains(mark)) && !readings(text).is_empty()
}

pub fn may_have_lost_digits(text: &str) -> bool {
    let digits = text.trim_start_matches(['-', '0']);
    digits.len() > KEPT_DIGITS && is_digits(digits) && digits[KEPT_DIGITS..].bytes().all(|digit| digit == b'0')
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `cell` is what a spreadsheet program can make of `stored` by itself.
pub fn is_respelling(stored: &str, cell: &str) -> bool {
    // No program takes a comma out of a number. Someone has mended it.
    if stored.contains(',') && !cell.contains(',') {
        return false;
    }
    let is_rounded = |exact: &BigDecimal, shown: &BigDecimal| {
        let places = match () {
            () if may_have_lost_digits(cell) => KEPT_DIGITS as i64 - shown.digits() as i64,
            () if is_scientific(cell) || shown.fractional_digit_count() >= 2 || shown.digits() >= 10 => {
                shown.fractional_digit_count()
            }
            () => return false,
        };
        // Excel cuts off what it cannot keep, and rounds what it cannot show.
        exact.with_scale_round(places, RoundingMode::HalfUp) == *shown
            || shown.digits() >= KEPT_DIGITS as u64 && exact.with_scale_round(places, RoundingMode::Down) == *shown
    };
    let shown = formatted_readings(cell);
    // A stored number with a point is read as every program but a spreadsheet reads it.
    formatted_readings(stored).first().is_some_and(|exact| shown.iter().any(|it| exact == it || is_rounded(exact, it)))
}
