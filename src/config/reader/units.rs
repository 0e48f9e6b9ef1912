//! Sizes and rates as people write them, and the units that ranges are stated in.

use std::time::Duration;

use crate::model::parse_duration;

pub const MILLISECOND: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_mins(1);
pub const HOUR: Duration = Duration::from_hours(1);
pub const DAY: Duration = Duration::from_hours(24);

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const TIB: u64 = 1 << 40;

const BINARY: [(&str, u64); 4] = [("TiB", TIB), ("GiB", GIB), ("MiB", MIB), ("KiB", KIB)];
const DECIMAL: [(&str, u64); 6] =
    [("TB", 1_000_000_000_000), ("GB", 1_000_000_000), ("MB", 1_000_000), ("kB", 1000), ("B", 1), ("", 1)];

/// A number of bytes, or a number and a unit: `10MiB`, `1.5 GB`.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let parse = || {
        let text = text.trim();
        let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let unit = &text[number.len()..];
        let (_, unit) = BINARY.iter().chain(&DECIMAL).find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
        let number = number.trim_end().replace('_', "");
        let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
        // `1.000` is a thousand to many people, and no byte has parts.
        if fraction.len() > 2 || *unit == 1 && !fraction.is_empty() {
            return None;
        }
        let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
        Some(digits.checked_mul(*unit)? / 10_u64.pow(fraction.len() as u32))
    };
    parse().ok_or_else(|| "a size is a number of bytes, or has a unit as in 512KiB, 10MiB, 1.5GiB or 10MB".into())
}

pub(super) fn format_size(bytes: u64) -> String {
    let (name, unit) =
        BINARY.iter().find(|(_, unit)| bytes >= *unit && bytes.is_multiple_of(*unit)).unwrap_or(&("B", 1));
    format!("{}{name}", bytes / unit)
}

/// The time between two events at a rate such as `100/s` or `5/10m`.
pub fn parse_rate(text: &str) -> Result<Duration, String> {
    const FORM: &str = "a rate is a whole number per unit of time, such as 100/s, 30/m or 5/10s";
    let (count, period) = text.split_once('/').ok_or(FORM)?;
    let count: u32 = count.trim().parse().map_err(|_| FORM)?;
    let implied = if period.trim_start().starts_with(|c: char| c.is_ascii_digit()) { "" } else { "1" };
    let spacing = parse_duration(&format!("{implied}{}", period.trim()))?.checked_div(count);
    let spacing = spacing.filter(|spacing| (Duration::from_micros(1)..=DAY).contains(spacing));
    spacing.ok_or_else(|| "it must be from 1/d to 1000000/s".into())
}
