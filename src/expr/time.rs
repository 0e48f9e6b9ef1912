//! A date and time. No zone and no epoch unit is ever assumed.

use std::{
    cmp::Ordering,
    fmt::{self, Write},
    sync::Arc,
};

use bigdecimal::RoundingMode;
use chrono::{
    DateTime, Datelike, FixedOffset, MappedLocalTime, NaiveDateTime, NaiveTime, SecondsFormat, TimeDelta, TimeZone,
    Utc,
    format::{Item, Parsed, StrftimeItems},
};
use chrono_tz::Tz;
use minijinja::value::{Object, ObjectRepr};

use super::number::Number;

const NO_ZONE: &str = "a time has no offset; say where it is from, as in parse_time(zone='Europe/Berlin')";
const OUT_OF_RANGE: &str = "a time is outside the years 0 to 9999; if it is a number, check its unit";
const ISO_FORMATS: [&str; 7] = [
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%dT%H:%M",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%d",
    "%Y%m%dT%H%M%S%.f",
    "%Y%m%d",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Time {
    Instant(DateTime<FixedOffset>),
    /// What a clock showed, in a place that is not known.
    Local(NaiveDateTime),
}

pub fn zone(name: &str) -> Result<Tz, String> {
    let found = chrono_tz::TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(name));
    found.ok_or_else(|| format!("`{name:.60}` is not a time zone such as 'Europe/Berlin' or 'UTC'"))
}

/// In nanoseconds.
pub fn unit(name: &str) -> Result<i64, String> {
    let units = [("s", 1_000_000_000), ("ms", 1_000_000), ("us", 1000), ("ns", 1)];
    let found = units.into_iter().find(|(unit, _)| *unit == name);
    found.map(|(_, length)| length).ok_or_else(|| "a unit is 's', 'ms', 'us' or 'ns'".into())
}

pub fn check_format(format: &str) -> Result<(), String> {
    if format.contains('%') && !StrftimeItems::new(format).any(|item| item == Item::Error) {
        return Ok(());
    }
    Err("a time's format looks like '%d.%m.%Y %H:%M:%S'".into())
}

impl Time {
    pub fn of(time: DateTime<Utc>) -> Self {
        Self::Instant(time.fixed_offset())
    }

    pub fn from_epoch(count: &Number, unit: i64) -> Result<Self, String> {
        let nanoseconds = count.times(&unit.into())?.rounded(0, RoundingMode::Floor)?.whole().ok_or(OUT_OF_RANGE)?;
        let seconds = i64::try_from(nanoseconds.div_euclid(1_000_000_000)).map_err(|_| OUT_OF_RANGE)?;
        let time = DateTime::from_timestamp(seconds, nanoseconds.rem_euclid(1_000_000_000) as u32);
        Self::of(time.ok_or(OUT_OF_RANGE)?).checked()
    }

    /// Without a format, ISO 8601.
    pub fn parse(text: &str, format: Option<&str>) -> Result<Self, String> {
        let text = text.trim();
        let Some(format) = format else {
            let text = text.to_ascii_uppercase();
            let read = |format| Self::read(&text, format).or_else(|_| Self::read(&text, &format!("{format}%#z")));
            // Without separators, a short text could be cut into fields in several ways.
            let is_whole = text.get(4..5) == Some("-") || text.bytes().take_while(u8::is_ascii_digit).count() == 8;
            let found = ISO_FORMATS.into_iter().find_map(|format| read(format).ok()).filter(|_| is_whole);
            return found.ok_or_else(|| {
                "a text is not a time such as 2030-01-31T08:00:00Z; give parse_time its format or its unit".into()
            });
        };
        check_format(format)?;
        if format.contains("%Z") {
            return Err("%Z cannot be read, since zones share abbreviations; use %z, or give a zone".into());
        }
        Self::read(text, format).map_err(|cause| format!("a text is not a time of the format {format:.60}: {cause}"))
    }

    fn read(text: &str, format: &str) -> Result<Self, String> {
        let mut fields = Parsed::new();
        let mut read = || {
            chrono::format::parse(&mut fields, text, StrftimeItems::new(format))?;
            let has_clock = fields.hour_mod_12().is_some() || fields.minute().is_some();
            let local = match fields.timestamp() {
                Some(_) => return fields.to_datetime().map(Self::Instant),
                None if has_clock => fields.to_naive_date()?.and_time(fields.to_naive_time()?),
                None => fields.to_naive_date()?.and_time(NaiveTime::MIN),
            };
            let offset = fields.offset().map(|_| fields.to_fixed_offset()).transpose()?;
            let instant = offset.and_then(|offset| local.and_local_timezone(offset).single());
            Ok(instant.map_or(Self::Local(local), Self::Instant))
        };
        let time = read().map_err(|error: chrono::ParseError| error.to_string())?.checked()?;
        match time.local().year() {
            year @ ..1000 if !text.contains(&format!("{year:04}")) => Err("the year does not have four digits".into()),
            _ => Ok(time),
        }
    }

    fn checked(self) -> Result<Self, String> {
        let year = match self {
            Self::Instant(time) => time.year(),
            Self::Local(time) => time.year(),
        };
        if (0..=9999).contains(&year) { Ok(self) } else { Err(OUT_OF_RANGE.into()) }
    }

    fn local(self) -> NaiveDateTime {
        match self {
            Self::Instant(time) => time.naive_local(),
            Self::Local(time) => time,
        }
    }

    fn instant(self) -> Result<DateTime<FixedOffset>, String> {
        if let Self::Instant(time) = self { Ok(time) } else { Err(NO_ZONE.into()) }
    }

    /// Takes a time without an offset as that zone's.
    pub fn read_in(self, zone: Tz) -> Result<Self, String> {
        let Self::Local(local) = self else { return Ok(self) };
        match zone.from_local_datetime(&local) {
            MappedLocalTime::Single(time) => Ok(Self::Instant(time.fixed_offset())),
            MappedLocalTime::Ambiguous(..) => Err(format!("a time occurs twice in {zone}, as the clocks go back")),
            MappedLocalTime::None => Err(format!("a time does not exist in {zone}, as the clocks go forward")),
        }
    }

    /// Without a format, RFC 3339.
    pub fn format(self, format: Option<&str>, zone: Option<Tz>) -> Result<String, String> {
        let zoned = zone.map(|zone| self.instant().map(|time| time.with_timezone(&zone))).transpose()?;
        let Some(format) = format else {
            return Ok(zoned.map_or(self, |time| Self::Instant(time.fixed_offset())).checked()?.to_string());
        };
        check_format(format)?;
        let formatted = match (zoned, self) {
            (Some(time), _) => time.format(format),
            (None, Self::Local(time)) if !format.contains("%s") => time.format(format),
            (None, _) => self.instant()?.format(format),
        };
        let mut text = String::new();
        write!(text, "{formatted}").map_err(|_| NO_ZONE)?;
        Ok(text)
    }

    /// Rounded down.
    pub fn epoch(self, unit: i64) -> Result<i128, String> {
        let time = self.instant()?;
        let nanoseconds = i128::from(time.timestamp()) * 1_000_000_000 + i128::from(time.timestamp_subsec_nanos());
        Ok(nanoseconds.div_euclid(unit.into()))
    }

    pub fn plus(self, delta: TimeDelta) -> Result<Self, String> {
        let moved = match self {
            Self::Instant(time) => time.checked_add_signed(delta).map(Self::Instant),
            Self::Local(time) => time.checked_add_signed(delta).map(Self::Local),
        };
        moved.ok_or(OUT_OF_RANGE)?.checked()
    }

    pub fn compare(self, other: Self) -> Result<Ordering, String> {
        match (self, other) {
            (Self::Local(this), Self::Local(other)) => Ok(this.cmp(&other)),
            _ => Ok(self.instant()?.cmp(&other.instant()?)),
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Instant(time) => f.write_str(&time.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
            Self::Local(time) => write!(f, "{}", time.format(ISO_FORMATS[0])),
        }
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Object for Time {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}
