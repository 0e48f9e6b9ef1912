//! Firings in real time zones, and the written forms that are refused.

use chrono_tz::{America, Asia, Australia, Europe, Pacific, Tz};

use super::Schedule;
use crate::model::Timestamp;

#[track_caller]
fn assert_fires(text: &str, zone: Tz, after: &str, expected: &[&str]) {
    let schedule = Schedule::parse(text, zone).unwrap();
    let firings = schedule.firings_after(after.parse().unwrap()).take(expected.len());
    let local: Vec<_> =
        firings.map(|time| time.to_utc().with_timezone(&zone).format("%m-%d %T%:z").to_string()).collect();
    assert_eq!(local, expected, "{text}");
}

#[test]
fn a_skipped_time_fires_once_after_the_gap() {
    for text in ["30 2 * * *", "0 30 2 * * *", "1d,0,30,2,*,*,*,*,*,*"] {
        let expected = ["03-09 02:30:00-05:00", "03-10 03:00:00-04:00", "03-11 02:30:00-04:00"];
        assert_fires(text, America::New_York, "2030-03-09T00:00:00Z", &expected);
    }
    let expected = ["03-10 03:00:00-04:00", "03-11 02:00:00-04:00"];
    assert_fires("*/15 2 * * *", America::New_York, "2030-03-10T00:00:00Z", &expected);
    let expected = ["03-10 03:00:00-04:00", "03-10 14:30:00-04:00"];
    assert_fires("30 2,14 * * *", America::New_York, "2030-03-10T00:00:00Z", &expected);
}

#[test]
fn a_repeated_time_fires_once() {
    for text in ["30 1 * * *", "*/60 30 1 * * *", "1d,0,30,1,*,*,*,*,*,*"] {
        assert_fires(
            text,
            America::New_York,
            "2030-11-03T00:00:00Z",
            &["11-03 01:30:00-04:00", "11-04 01:30:00-05:00"],
        );
        assert_fires(text, America::New_York, "2030-11-03T01:10:00-05:00", &["11-04 01:30:00-05:00"]);
    }
}

#[test]
fn a_half_hourly_schedule_fires_every_thirty_real_minutes_across_both_changes() {
    for text in ["*/30 * * * *", "0,30 0-23 * * *", "0/30 * * * *", "30m", "30m,0,*,*,*,*,*,*,*,*"] {
        for start in ["2030-03-10T00:00:00Z", "2030-11-03T00:00:00Z"] {
            let start: Timestamp = start.parse().unwrap();
            let firings: Vec<_> =
                Schedule::parse(text, America::New_York).unwrap().firings_after(start).take(48).collect();
            assert_eq!(firings, (1..=48).map(|n| Timestamp(start.0 + n * 1_800_000)).collect::<Vec<_>>(), "{text}");
        }
    }
}

#[test]
fn whole_days_start_at_local_midnight() {
    for text in ["1d", "24h", "1d,*,*,*,*,*,*,*,*,*", "@daily"] {
        assert_fires(text, Europe::Berlin, "2030-03-30T12:00:00Z", &["03-31 00:00:00+01:00", "04-01 00:00:00+02:00"]);
    }
    assert_fires("1d", America::Havana, "2024-03-09T12:00:00Z", &["03-10 01:00:00-04:00", "03-11 00:00:00-04:00"]);
}

#[test]
fn cron_knows_the_calendar() {
    let after = "2030-01-31T23:00:00Z";
    assert_fires("0 6 * * mon#1", Tz::UTC, after, &["02-04 06:00:00+00:00", "03-04 06:00:00+00:00"]);
    assert_fires("0 22 L * *", Tz::UTC, after, &["02-28 22:00:00+00:00", "03-31 22:00:00+00:00"]);
    assert_fires("0 0 2 * 7", Tz::UTC, after, &["02-02 00:00:00+00:00", "02-03 00:00:00+00:00"]);
    assert_fires("0 0 29 2 *", Tz::UTC, after, &["02-29 00:00:00+00:00"]);
}

#[test]
fn a_restart_within_an_interval_moves_no_firing() {
    for restart in ["2030-01-03T00:00:00Z", "2030-01-05T13:14:15Z", "2030-01-09T22:59:59.999Z"] {
        for text in ["7d", "7d,0,0,0,*,*,*,*,*,*"] {
            assert_fires(text, Europe::Berlin, restart, &["01-10 00:00:00+01:00", "01-17 00:00:00+01:00"]);
        }
    }
    for restart in ["2030-01-03T08:00:00Z", "2030-01-03T08:59:59.999Z"] {
        assert_fires("1h", Tz::UTC, restart, &["01-03 09:00:00+00:00", "01-03 10:00:00+00:00"]);
    }
}

#[test]
fn maximos_minute_and_second_are_those_of_the_local_clock() {
    let after = "2030-01-01T10:05:00+05:45";
    assert_fires("1h,*,0,*,*,*,*,*,*,*", Asia::Kathmandu, after, &["01-01 11:00:00+05:45", "01-01 12:00:00+05:45"]);
    assert_fires(
        "1H, 30, 10, *,*,*,*,*,*,*",
        Asia::Kathmandu,
        after,
        &["01-01 10:10:30+05:45", "01-01 11:10:30+05:45"],
    );
    assert_fires("5m,20,*,*,*,*,*,*,*,*", Asia::Kathmandu, after, &["01-01 10:05:20+05:45", "01-01 10:10:20+05:45"]);
}

#[test]
fn a_schedule_that_cannot_be_kept_is_refused_with_the_reason() {
    for (text, reason) in [
        ("", "write \"always\""),
        ("hourly", "write \"always\""),
        ("60", "a number and a unit"),
        ("0s", "from 10ms to 366d"),
        ("400d", "from 10ms to 366d"),
        ("1M", "months or minutes"),
        ("* * * *", "this has 4"),
        ("0 0 0 * * * 2030", "this has 7"),
        ("61 * * * *", "cron's fields"),
        ("*/0 * * * *", "cron's fields"),
        ("0 0 30 2 *", "never fires"),
        ("5m,*,*", "this has 3"),
        ("0m,*,*,*,*,*,*,*,*,*", "from 10ms"),
        ("4294967295d,*,*,*,*,*,*,*,*,*", "to 366d"),
        ("1M,0,0,0,1,*,*,*,*,*", "`M` is months"),
        ("1w,0,0,0,*,*,*,1,*,*", "only s, m, h and d"),
        ("1d,0,0,0,1,*,*,*,*,*", "field 5"),
        ("5m,*,10,*,*,*,*,*,*,*", "field 3"),
        ("1d,0,0,24,*,*,*,*,*,*", "from 0 to 23"),
    ] {
        let error = Schedule::parse(text, Tz::UTC).unwrap_err();
        assert!(error.contains(reason), "{text}: {error}");
    }
}

const FORMS: [&str; 15] = [
    "700ms",
    "1h 30m",
    "1d",
    "7d",
    "*/20 * * * *",
    "15 * * * *",
    "30 1,2 * * *",
    "*/10 0-3 * * *",
    "0 */2 * * *",
    "59 59 23 * * SAT,SUN",
    "7m,13,*,*,*,*,*,*,*,*",
    "1h,*,0,*,*,*,*,*,*,*",
    "5h,1,45,*,*,*,*,*,*,*",
    "1d,0,30,2,*,*,*,*,*,*",
    "2d,0,30,23,*,*,*,*,*,*",
];

#[test]
fn a_schedule_displays_as_it_was_written() {
    for text in FORMS.into_iter().chain(["always"]) {
        assert_eq!(Schedule::parse(text, Tz::UTC).unwrap().to_string(), text);
    }
}

#[test]
fn firings_rise_and_do_not_depend_on_where_the_search_starts() {
    let changes = [
        (America::New_York, "2030-03-10T07:00:00Z"),
        (America::New_York, "2030-11-03T06:00:00Z"),
        (Australia::Lord_Howe, "2024-04-06T15:00:00Z"),
        (Australia::Lord_Howe, "2024-10-05T15:30:00Z"),
        (America::Santiago, "2024-04-07T03:00:00Z"),
        (America::Santiago, "2024-09-08T04:00:00Z"),
        (America::Nuuk, "2024-03-31T01:00:00Z"),
        (America::St_Johns, "2006-10-29T02:31:00Z"),
        (Pacific::Apia, "2011-12-30T10:00:00Z"),
    ];
    let mut random = fastrand::Rng::with_seed(2);
    for (text, (zone, change)) in FORMS.iter().flat_map(|text| changes.map(|change| (text, change))) {
        let schedule = Schedule::parse(text, zone).unwrap();
        let mut time = Timestamp(change.parse::<Timestamp>().unwrap().0 - random.i64(7_200_000..14_400_000));
        for _ in 0..30 {
            let next = schedule.next_after(time).unwrap();
            assert!(next > time, "{text} in {zone} after {time}");
            let soon = (time.0 + random.i64(0..21_600_000)).min(next.0 - 1);
            for between in [soon, random.i64(time.0..next.0), next.0 - 1].map(Timestamp) {
                assert_eq!(schedule.next_after(between), Some(next), "{text} in {zone} after {between}");
            }
            time = next;
        }
    }
}

#[test]
fn a_clock_at_either_end_of_time_causes_no_panic_and_no_earlier_firing() {
    for text in FORMS {
        for time in [i64::MIN, -1, 253_402_300_799_999, i64::MAX].map(Timestamp) {
            let next = Schedule::parse(text, Pacific::Kiritimati).unwrap().next_after(time);
            assert!(next.is_none_or(|next| next >= time), "{text} after {}", time.0);
        }
    }
}
