//! Reads the values of flags.

use std::net::SocketAddr;

use chrono::{DateTime, Datelike as _, Days, Local, NaiveDate, NaiveTime, TimeZone};

use crate::model::{Timestamp, parse_duration};

pub fn count(text: &str) -> Result<u64, &'static str> {
    text.parse().ok().filter(|count| *count > 0).ok_or("write a whole number, 1 or more")
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "write an address and a port, such as 127.0.0.1:8480")
}

pub fn header(text: &str) -> Result<String, &'static str> {
    text.find('=').filter(|at| *at > 0).map(|_| text.into()).ok_or("write a header as NAME=VALUE")
}

pub fn time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = |_| parse_duration(text).map(|ago| Timestamp::now() - ago);
    // Where the clocks change at midnight, a day starts at one.
    let start_of = |day: NaiveDate| {
        [0, 1].into_iter().find_map(|hour| Local.from_local_datetime(&day.and_hms_opt(hour, 0, 0)?).earliest())
    };
    let day = || text.parse().ok().filter(|day: &NaiveDate| day.year() >= 1970).and_then(start_of).map(Timestamp::from);
    let unknown = "write a time such as 2030-01-31T08:00:00Z, a date such as 2030-01-31, or how long ago, such as 2h";
    text.parse().or_else(ago).ok().or_else(day).ok_or(unknown)
}

pub fn later(text: &str) -> Result<Timestamp, String> {
    later_than(text.trim(), &Local::now())
}

/// A time of day with no date is the next such.
fn later_than<Zone: TimeZone>(text: &str, now: &DateTime<Zone>) -> Result<Timestamp, String> {
    let from_now =
        |_| parse_duration(text.trim_start_matches('+')).map(|wait| Timestamp(now.timestamp_millis()) + wait);
    if let Ok(time) = text.parse().or_else(from_now) {
        return Ok(time);
    }
    let unknown = || "write a time such as 06:00, 'tomorrow 06:00', '2030-01-31 06:00' or 2030-01-31T06:00:00Z, or a wait such as 2h";
    let (day, clock) = text.rsplit_once([' ', 'T']).unwrap_or(("", text));
    let clock: NaiveTime = clock.parse().map_err(|_| unknown())?;
    let (today, day) = (now.date_naive(), day.trim().to_lowercase());
    let day: NaiveDate = match day.trim_end_matches(" at") {
        "today" => today,
        "" if clock > now.time() => today,
        "" | "tomorrow" => today + Days::new(1),
        date => date.parse().map_err(|_| unknown())?,
    };
    let time = now.timezone().from_local_datetime(&day.and_time(clock)).single();
    let unclear = || format!("the clocks change at {clock} on {day}; give the offset too, as in {day}T{clock}+01:00");
    time.map(Timestamp::from).ok_or_else(unclear)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_time_is_local_and_one_that_a_clock_change_makes_unclear_is_refused() {
        let now = chrono_tz::Europe::Berlin.with_ymd_and_hms(2030, 3, 30, 9, 0, 0).unwrap();
        for (text, time) in [
            ("06:00", "2030-03-31T04:00:00Z"),
            ("17:30", "2030-03-30T16:30:00Z"),
            ("Tomorrow at 17:30", "2030-03-31T15:30:00Z"),
            ("2030-04-01 06:00", "2030-04-01T04:00:00Z"),
            ("2030-04-01T06:00:30", "2030-04-01T04:00:30Z"),
            ("2030-04-01T06:00:00Z", "2030-04-01T06:00:00Z"),
            ("2h", "2030-03-30T10:00:00Z"),
        ] {
            assert_eq!(later_than(text, &now), time.parse(), "{text}");
        }
        assert!(later_than("02:30", &now).unwrap_err().contains("the clocks change"));
        assert!(["", "6", "01/04/2030 06:00", "25:00"].iter().all(|text| later_than(text, &now).is_err()));
    }
}
