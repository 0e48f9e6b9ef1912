//! Firings by local time. A time that the clocks skip fires once after the gap; one that they repeat fires once.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Offset, SubsecRound, TimeZone};
use chrono_tz::{GapInfo, Tz};
use croner::Cron;

use crate::model::Timestamp;

#[derive(Debug)]
pub struct Calendar {
    pub(super) text: String,
    pub(super) zone: Tz,
    pub(super) rule: Rule,
}

#[derive(Debug)]
pub(super) enum Rule {
    Cron(Box<Cron>),
    /// On the local dates that are a multiple of `count` days from 1 January 1970.
    Days {
        count: i32,
        at: NaiveTime,
    },
    /// In the first `unit` (a minute or an hour) of each `period` since 1970, when the local clock is `past` it.
    /// All three are in seconds.
    Past {
        period: i64,
        unit: i64,
        past: i64,
    },
}

impl Calendar {
    pub(super) fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        // Every firing is on a whole second, and the cron search would carry a fraction into its answer.
        let local = time.to_utc().trunc_subsecs(0).with_timezone(&self.zone);
        let is_later = |firing: &Timestamp| *firing > time;
        match self.rule {
            Rule::Cron(ref cron) => cron.find_next_occurrence(&local, false).ok().map(Timestamp::from).filter(is_later),
            Rule::Days { count, at } => periods_around(local.date_naive().to_epoch_days().into(), count.into())
                .filter_map(|day| NaiveDate::from_epoch_days(day.try_into().ok()?))
                .filter_map(|date| self.first_instant(date.and_time(at)))
                .find(is_later),
            Rule::Past { period, unit, past } => periods_around(local.timestamp(), period)
                .filter_map(|start| {
                    let offset = self.zone.timestamp_opt(start, 0).single()?.offset().fix().local_minus_utc();
                    DateTime::from_timestamp(start + (past - i64::from(offset)).rem_euclid(unit), 0)
                })
                .map(Timestamp::from)
                .find(is_later),
        }
    }

    fn first_instant(&self, local: NaiveDateTime) -> Option<Timestamp> {
        let instant = self.zone.from_local_datetime(&local).earliest();
        instant.or_else(|| GapInfo::new(&local, &self.zone)?.end).map(Timestamp::from)
    }
}

/// The start of the period that holds `position`, and of the next two: a clock that goes back over midnight can
/// leave the next date's firing already behind.
fn periods_around(position: i64, period: i64) -> impl Iterator<Item = i64> {
    (0..3).map(move |ahead| (position.div_euclid(period) + ahead) * period)
}
