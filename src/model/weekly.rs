//! Settings that depend on the time of the week. They go by what the local clock shows, so an hour that a clock change
//! skips is in no window, and one that it repeats is in its window both times.

use std::{ops::Range, str::FromStr};

use chrono::{Datelike, Timelike, Weekday};
use chrono_tz::Tz;

use super::Timestamp;

const DAY: u32 = 24 * 60;
const WEEK: u32 = 7 * DAY;
const MINUTE_MS: i64 = 60_000;
const FORMS: &str =
    r#"write "SUN 02:00-04:00", "MON-FRI 08:00-18:00", "22:00-06:00", "SAT,SUN" or "FRI 22:00-MON 06:00""#;

/// Some hours of every week, in minutes from Monday's start. A range may reach into the next week.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window(Vec<Range<u32>>);

impl Window {
    fn contains(&self, minute: u32) -> bool {
        self.0.iter().any(|range| range.contains(&minute) || range.contains(&(minute + WEEK)))
    }
}

fn day(text: &str) -> Result<u32, String> {
    let day = Weekday::from_str(text).map_err(|_| format!("one of its days is not MON to SUN; {FORMS}"))?;
    Ok(day.num_days_from_monday())
}

fn days(text: &str) -> Result<Vec<u32>, String> {
    let mut days = Vec::new();
    for part in text.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last) = (day(first)?, day(last)?);
        days.extend((0..=(last + 7 - first) % 7).map(|after| (first + after) % 7));
    }
    Ok(days)
}

fn minute(text: &str) -> Result<u32, String> {
    let parts = text.split_once(':').filter(|(_, minutes)| minutes.len() == 2);
    let numbers = parts.and_then(|(hours, minutes)| hours.parse::<u8>().ok().zip(minutes.parse::<u8>().ok()));
    let minute = numbers.filter(|(_, minutes)| *minutes < 60).map(|(h, m)| u32::from(h) * 60 + u32::from(m));
    minute.filter(|minute| *minute <= DAY).ok_or_else(|| format!("one of its times is not 00:00 to 24:00; {FORMS}"))
}

/// The days, and what follows them from the first digit on.
fn before_time(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| c.is_ascii_digit()).unwrap_or(text.len()))
}

impl FromStr for Window {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.replace(char::is_whitespace, "").replace(['–', '—'], "-");
        let (named, times) = before_time(&text);
        let days = if named.is_empty() && !times.is_empty() { Vec::from_iter(0..7) } else { days(named)? };
        let (from, to) = match times {
            "" => ("00:00", "24:00"),
            _ => times.split_once('-').ok_or_else(|| format!("it needs a start and an end; {FORMS}"))?,
        };
        let (from, (last_day, to)) = (minute(from)?, before_time(to));
        let (to, period) = match days[..] {
            _ if last_day.is_empty() => (minute(to)?, DAY),
            [first] => ((day(last_day)? + 7 - first) % 7 * DAY + minute(to)?, WEEK),
            _ => return Err(format!("a window that ends on a named day starts on one day; {FORMS}")),
        };
        if from == to {
            return Err(format!("it starts when it ends; for whole days, name only the days; {FORMS}"));
        }
        let to = if to < from { to + period } else { to };
        Ok(Self(days.into_iter().map(|day| day * DAY + from..day * DAY + to).collect()))
    }
}

/// A value for each time: that of the first window which holds the time.
#[derive(Clone, Debug)]
pub struct Weekly<T> {
    pub zone: Tz,
    pub windows: Vec<(Window, T)>,
    pub otherwise: T,
}

impl<T> From<T> for Weekly<T> {
    fn from(otherwise: T) -> Self {
        Self { zone: Tz::UTC, windows: Vec::new(), otherwise }
    }
}

impl<T: Default> Default for Weekly<T> {
    fn default() -> Self {
        T::default().into()
    }
}

impl<T: Copy + PartialEq> Weekly<T> {
    pub fn map<U>(self, change: impl Fn(T) -> U) -> Weekly<U> {
        let windows = self.windows.into_iter().map(|(window, value)| (window, change(value))).collect();
        Weekly { zone: self.zone, windows, otherwise: change(self.otherwise) }
    }

    pub fn at(&self, time: Timestamp) -> T {
        let local = time.to_utc().with_timezone(&self.zone);
        let minute = local.weekday().num_days_from_monday() * DAY + local.hour() * 60 + local.minute();
        self.windows.iter().find(|(window, _)| window.contains(minute)).map_or(self.otherwise, |(_, value)| *value)
    }

    pub fn values(&self) -> impl Iterator<Item = T> {
        self.windows.iter().map(|(_, value)| *value).chain([self.otherwise])
    }

    /// When the value first differs from that at `time`. It looks two weeks ahead, since a clock change can skip a window.
    pub fn next_change(&self, time: Timestamp) -> Option<Timestamp> {
        let (value, minutes) = (self.at(time), if self.windows.is_empty() { 0 } else { 15 * DAY });
        let start = time.0.div_euclid(MINUTE_MS);
        (1..=minutes).map(|after| Timestamp((start + i64::from(after)) * MINUTE_MS)).find(|at| self.at(*at) != value)
    }

    /// Whether `test` has held of the value at every minute from `from` to `to`.
    pub fn holds_throughout(&self, from: Timestamp, to: Timestamp, test: impl Fn(T) -> bool) -> bool {
        let minutes =
            (from.0..to.0).step_by(MINUTE_MS as usize).take(if self.windows.is_empty() { 0 } else { WEEK as usize });
        minutes.map(Timestamp).chain([to]).all(|at| test(self.at(at)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn closed(window: &str) -> Weekly<bool> {
        Weekly { zone: chrono_tz::Europe::Berlin, windows: vec![(window.parse().unwrap(), true)], otherwise: false }
    }

    /// The next changes after a time, all in UTC.
    fn changes<const N: usize>(window: &str, from: &str) -> [String; N] {
        let (closed, mut at) = (closed(window), format!("2030-{from}:30Z").parse().unwrap());
        std::array::from_fn(|_| {
            at = closed.next_change(at).unwrap();
            at.to_string()[5..16].to_owned()
        })
    }

    #[test]
    fn each_form_opens_and_closes_at_its_local_times() {
        // A Friday at noon.
        let of = |window| changes::<2>(window, "01-04T11:00");
        assert_eq!(of("SUN 02:00-04:00"), ["01-06T01:00", "01-06T03:00"]);
        assert_eq!(of("MON-FRI 08:00-18:00"), ["01-04T17:00", "01-07T07:00"]);
        assert_eq!(of("22:00-06:00"), ["01-04T21:00", "01-05T05:00"]);
        assert_eq!(of("SAT,SUN"), ["01-04T23:00", "01-06T23:00"]);
        assert_eq!(of("SAT-MON"), ["01-04T23:00", "01-07T23:00"]);
        assert_eq!(of("FRI 22:00-MON 06:00"), ["01-04T21:00", "01-07T05:00"]);
        assert_eq!(of("SUN 23:00-01:00"), ["01-06T22:00", "01-07T00:00"]);
        assert_eq!(of("SAT 20:00-24:00"), ["01-05T19:00", "01-05T23:00"]);
        assert_eq!(of(" sunday  2:00 – 4:00"), of("SUN 02:00-04:00"));
    }

    #[test]
    fn a_window_is_what_the_clock_shows_on_the_days_when_the_clock_changes() {
        assert_eq!(changes("SUN 02:00-04:00", "03-30T11:00"), ["03-31T01:00", "03-31T02:00", "04-07T00:00"]);
        assert_eq!(changes("SUN 02:00-03:00", "03-25T11:00"), ["04-07T00:00"]);
        assert_eq!(changes("SUN 02:00-04:00", "10-26T11:00"), ["10-27T00:00", "10-27T03:00", "11-03T01:00"]);
        assert_eq!(changes("SUN 02:00-02:30", "10-26T11:00"), ["10-27T00:00", "10-27T00:30", "10-27T01:00"]);
    }

    #[test]
    fn what_could_mean_two_things_or_nothing_is_refused() {
        let wrong = ["", "SUN 2-4", "SUN 02:00", "SUN 02:00-02:00", "SON 02:00-04:00", "02:00-25:00", "02:60-04:00"];
        for text in wrong.into_iter().chain(["MON-FRI 22:00-SAT 06:00", "SUN 2:00am-4:00am", "MON,", "22:00-MON 06:00"])
        {
            assert!(text.parse::<Window>().is_err(), "{text}");
        }
    }
}
