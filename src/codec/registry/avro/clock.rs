//! Avro's dates and times as ISO 8601 text, and back, with no digit lost.

use chrono::{DateTime, Datelike as _, NaiveDate, NaiveDateTime, NaiveTime, Timelike as _};

use super::schema::Clock;

const DAY: i64 = 86_400;

impl Clock {
    /// `None` outside the years 0 to 9999, or outside the day.
    pub fn show(self, count: i64) -> Option<String> {
        let at = |seconds| DateTime::from_timestamp(seconds, 0).filter(|time| (0..=9999).contains(&time.year()));
        let (places, pattern, zone) = match self {
            Self::Date => return Some(at(count.checked_mul(DAY)?)?.date_naive().to_string()),
            Self::Time(places) if (0..DAY * 10_i64.pow(places)).contains(&count) => (places, "%H:%M:%S", ""),
            Self::Time(_) => return None,
            Self::Instant(places) => (places, "%Y-%m-%dT%H:%M:%S", "Z"),
            Self::Local(places) => (places, "%Y-%m-%dT%H:%M:%S", ""),
        };
        let (second, width) = (10_i64.pow(places), places as usize);
        Some(format!("{}.{:0width$}{zone}", at(count.div_euclid(second))?.format(pattern), count.rem_euclid(second)))
    }

    /// `None` also for a time that is finer than its type.
    pub fn count(self, text: &str) -> Option<i64> {
        let (time, places) = match self {
            Self::Date => {
                return Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN).and_utc().timestamp() / DAY);
            }
            Self::Time(places) => (DateTime::UNIX_EPOCH.date_naive().and_time(text.parse().ok()?), places),
            Self::Instant(places) => (DateTime::parse_from_rfc3339(text).ok()?.naive_utc(), places),
            Self::Local(places) => (text.parse::<NaiveDateTime>().ok()?, places),
        };
        let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction).bytes();
        let is_finer = fraction.take_while(u8::is_ascii_digit).skip(places as usize).any(|digit| digit != b'0');
        let is_leap_second = time.nanosecond() >= 1_000_000_000;
        let nanoseconds = i128::from(time.and_utc().timestamp()) * 1_000_000_000 + i128::from(time.nanosecond());
        i64::try_from(nanoseconds / 10_i128.pow(9 - places)).ok().filter(|_| !is_finer && !is_leap_second)
    }

    pub fn example(self) -> String {
        let count = match self {
            Self::Date => 21_945,
            Self::Time(places) => 28_800 * 10_i64.pow(places),
            Self::Instant(places) | Self::Local(places) => 1_896_076_800 * 10_i64.pow(places),
        };
        self.show(count).unwrap_or_default()
    }
}
