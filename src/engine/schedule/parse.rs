//! Reads the written forms of a schedule: `always`, an interval, cron, and Maximo's ten fields.

use std::{sync::Arc, time::Duration};

use chrono::NaiveTime;
use chrono_tz::Tz;
use croner::parser::{CronParser, FixedTimeRule, Year};

use super::{
    Schedule,
    calendar::{Calendar, Rule},
};
use crate::model::{Timestamp, format_duration, parse_duration};

const DAY: Duration = Duration::from_secs(86_400);
const SHORTEST: Duration = Duration::from_millis(10);
const LONGEST: Duration = DAY.saturating_mul(366);
const USE_CRON: &str =
    "write it as cron, such as \"0 6 * * MON\" for Mondays or \"0 6 1 * *\" for the first of a month";

impl Schedule {
    /// The error says what is wrong and what to write instead.
    pub fn parse(text: &str, zone: Tz) -> Result<Self, String> {
        let words: Vec<&str> = text.split_whitespace().collect();
        let text = words.join(" ");
        let starts_with_interval = |field: &str| field.ends_with(|c: char| c.is_ascii_alphabetic());
        if text.eq_ignore_ascii_case("always") {
            Ok(Self::Always)
        } else if text
            .split_once(',')
            .is_some_and(|(first, _)| !first.trim().contains(' ') && starts_with_interval(first.trim()))
        {
            maximo(&words.concat(), zone)
        } else if text.starts_with('@') || matches!(words.len(), 5 | 6) && parse_duration(&text).is_err() {
            cron(text, zone)
        } else if text.contains('*') {
            Err(format!("cron has 5 fields, or 6 with the seconds first, and this has {}", words.len()))
        } else if text.starts_with(|c: char| c.is_ascii_digit()) {
            interval(parse_duration(&text)?, zone)
        } else {
            Err("write \"always\", an interval such as \"1m\", cron such as \"*/5 * * * *\", or Maximo's ten fields"
                .into())
        }
    }
}

fn local(text: String, zone: Tz, rule: Rule) -> Schedule {
    Schedule::Local(Arc::new(Calendar { text, zone, rule }))
}

fn within_limits(period: Duration) -> Result<Duration, String> {
    if (SHORTEST..=LONGEST).contains(&period) {
        Ok(period)
    } else {
        Err(format!("an interval is from {} to {}", format_duration(SHORTEST), format_duration(LONGEST)))
    }
}

fn whole_days(period: Duration) -> Option<i32> {
    let is_whole = period.as_nanos().is_multiple_of(DAY.as_nanos());
    (period.as_secs() / DAY.as_secs()).try_into().ok().filter(|_| is_whole)
}

fn interval(period: Duration, zone: Tz) -> Result<Schedule, String> {
    Ok(match whole_days(within_limits(period)?) {
        Some(count) => local(format_duration(period), zone, Rule::Days { count, at: NaiveTime::MIN }),
        None => Schedule::Every(period),
    })
}

fn cron(text: String, zone: Tz) -> Result<Schedule, String> {
    let parse = |rule| {
        let parser = CronParser::builder().year(Year::Disallowed).sloppy_ranges(true).fixed_time_rule(rule).build();
        parser.parse(&text).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.rsplit(": ").next().unwrap_or_default().trim_end_matches('.').to_lowercase();
            format!(
                "{cause}; cron's fields are [second 0-59] minute 0-59, hour 0-23, day 1-31, month 1-12, weekday 0-7"
            )
        })
    };
    // A pattern for every hour keeps its rhythm in real time across a clock change. Any other names times of day.
    let mut cron = parse(FixedTimeRule::All)?;
    if (0..24).all(|hour| cron.pattern.hour_match(hour).unwrap_or(false)) {
        cron = parse(FixedTimeRule::SingleValue)?;
    }
    let schedule = local(text, zone, Rule::Cron(Box::new(cron)));
    match schedule.next_after(Timestamp::ZERO) {
        Some(_) => Ok(schedule),
        None => Err("it never fires, because no date has this day and month".into()),
    }
}

fn maximo(text: &str, zone: Tz) -> Result<Schedule, String> {
    let fields: Vec<&str> = text.split(',').collect();
    let &[every, second, minute, hour, _, _, _, _, _, _] = fields.as_slice() else {
        return Err(format!("Maximo's form has ten fields, as in \"5m,*,*,*,*,*,*,*,*,*\"; this has {}", fields.len()));
    };
    let count = every.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    // The second, minute and hour only have a meaning within a larger unit.
    let (unit, clock_fields): (u32, usize) = match &every[count.len()..] {
        "s" | "S" => (1, 0),
        "m" => (60, 1),
        "h" | "H" => (3600, 2),
        "d" | "D" => (86_400, 3),
        "M" => return Err(format!("Maximo's `M` is months (minutes are `m`), which is not supported; {USE_CRON}")),
        _ => return Err(format!("of Maximo's units only s, m, h and d are supported; {USE_CRON}")),
    };
    let count: u32 = count.parse().map_err(|_| "Maximo's first field is a whole number and a unit, such as 5m")?;
    let period = within_limits(Duration::from_secs(unit.into()) * count)?;
    if let Some(index) = (clock_fields + 1..fields.len()).find(|index| fields[*index] != "*") {
        return Err(format!("field {} must be `*` with this unit; or {USE_CRON}", index + 1));
    }
    if [second, minute, hour] == ["*"; 3] {
        return interval(period, zone);
    }
    let past = clock_field(second, "second", 59)?
        + clock_field(minute, "minute", 59)? * 60
        + clock_field(hour, "hour", 23)? * 3600;
    let rule = match whole_days(period) {
        Some(count) => Rule::Days { count, at: NaiveTime::MIN + Duration::from_secs(past.into()) },
        None => Rule::Past { period: i64::from(unit) * i64::from(count), unit: unit.into(), past: past.into() },
    };
    Ok(local(text.into(), zone, rule))
}

fn clock_field(field: &str, name: &str, highest: u32) -> Result<u32, String> {
    let number = if field == "*" { Some(0) } else { field.parse().ok() };
    number.filter(|number| *number <= highest).ok_or_else(|| format!("the {name} is `*` or from 0 to {highest}"))
}
