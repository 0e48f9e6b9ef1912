//! Finds the rate that a target allows, from its answers of 429.
//!
//! A limiter is exhausted whenever it rejects, so what it accepted between two rejections gives its rate. The throttle
//! goes a little below that, and speeds up until the next rejection.

use std::time::Duration;

use crate::model::Uptime;

const SECOND: Duration = Duration::from_secs(1);
/// After a rejection nothing starts for this long, doubled with each further one in a row.
const FIRST_HOLD: Duration = Duration::from_millis(10);
const LONGEST_HOLD: Duration = Duration::from_millis(200);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// Timers are coarser than a high rate's spacing, so a try that is late by up to this does not delay the next.
const CATCH_UP: Duration = Duration::from_millis(10);
/// A rate is dropped after this long without a rejection. One that did no good is not taken up again for as long.
const RATE_LIFE: Duration = Duration::from_secs(30);
const FIRST_RATE: f64 = 10.0;
const LOWEST_RATE: f64 = 1.0;
const HIGHEST_RATE: f64 = 1e6;
/// Fewer accepted tries than this, in under a second, give no rate.
const LEAST_SAMPLE: u32 = 10;
/// A target that has only rejected, this often and for this long, serves nobody.
const ROUNDS_TO_GO_DOWN: u32 = 3;
const TIME_TO_GO_DOWN: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub struct Throttle {
    pace: Option<Pace>,
    /// When the rate was dropped as futile, and how many tries a second the target had accepted under it.
    dropped: Option<(Uptime, f64)>,
    recent: Recent,
    held_at: Option<Uptime>,
    /// What `Retry-After` asked for.
    asked_until: Uptime,
    rejecting: Option<Rejecting>,
}

/// Every answer is a rejection. Tries go singly, each after a longer hold.
#[derive(Debug)]
struct Rejecting {
    since: Uptime,
    rounds: u32,
    next_start: Uptime,
}

impl Rejecting {
    fn hold_from(&mut self, now: Uptime) {
        self.next_start = now + FIRST_HOLD.saturating_mul(2u32.saturating_pow(self.rounds - 1)).min(LONGEST_HOLD);
    }
}

#[derive(Debug)]
struct Pace {
    /// Tries a second.
    rate: f64,
    last_start: Uptime,
    rejected_at: Uptime,
    measured_from: Uptime,
    accepted: u32,
    /// `None` until the first measurement, before which the rate rises steeply.
    trend: Option<Trend>,
}

/// The latest measurements of the target's rate, as far back as each was lower than the one before.
#[derive(Clone, Copy, Debug)]
struct Trend {
    latest: f64,
    falls: u32,
    /// The latest falls that were to under six tenths.
    steep_falls: u32,
}

impl Trend {
    fn then(earlier: Option<Self>, measured: f64) -> Self {
        match earlier.filter(|earlier| measured < 0.97 * earlier.latest) {
            Some(earlier) => {
                let steep_falls = if measured < 0.6 * earlier.latest { earlier.steep_falls + 1 } else { 0 };
                Self { latest: measured, falls: earlier.falls + 1, steep_falls }
            }
            None => Self { latest: measured, falls: 0, steep_falls: 0 },
        }
    }

    /// The target accepts less whenever less is sent, so its rejections are not about the rate.
    fn is_futile(self) -> bool {
        self.falls >= 5 || self.steep_falls >= 2
    }
}

/// Counts the tries accepted in this second of uptime and in the one before.
#[derive(Debug, Default)]
struct Recent {
    second: u64,
    counts: [u32; 2],
}

impl Recent {
    fn move_to(&mut self, now: Uptime) {
        match now.as_secs().saturating_sub(self.second) {
            0 => return,
            1 => self.counts = [0, self.counts[0]],
            _ => self.counts = [0, 0],
        }
        self.second = now.as_secs();
    }

    fn in_last_second(&mut self, now: Uptime) -> f64 {
        self.move_to(now);
        f64::from(self.counts[0]) + f64::from(self.counts[1]) * (1.0 - now.as_secs_f64().fract())
    }
}

impl Throttle {
    /// The tries a second that it allows, if it sets a rate.
    pub fn rate(&self) -> Option<f64> {
        self.pace.as_ref().map(|pace| pace.rate)
    }

    /// When the next try may start.
    pub fn ready_at(&self) -> Uptime {
        let held = self.rejecting.as_ref().map_or(Uptime::ZERO, |rejecting| rejecting.next_start);
        self.pace.as_ref().map_or(held, |pace| pace.next_start().max(held)).max(self.asked_until)
    }

    pub fn started(&mut self, now: Uptime) {
        self.rejecting.iter_mut().for_each(|rejecting| rejecting.hold_from(now));
        self.pace.take_if(|pace| now >= pace.rejected_at.max(self.asked_until) + RATE_LIFE);
        if let Some(pace) = &mut self.pace {
            pace.last_start = pace.next_start().max(now.saturating_sub(CATCH_UP));
        }
    }

    pub fn accepted(&mut self, now: Uptime) {
        self.recent.move_to(now);
        self.recent.counts[0] = self.recent.counts[0].saturating_add(1);
        self.rejecting = None;
        if let Some(pace) = &mut self.pace {
            pace.accepted = pace.accepted.saturating_add(1);
            let faster = if pace.trend.is_none() { pace.rate * 1.02 + 4.0 } else { pace.rate * 1.002 + 0.01 };
            pace.rate = faster.min(HIGHEST_RATE);
        }
    }

    /// Takes in a rejection of a try that began at `began`. True if the target now serves nobody.
    pub fn rejected(&mut self, began: Uptime, retry_after: Option<Duration>, now: Uptime) -> bool {
        let recent = self.recent.in_last_second(now);
        // A second is the least that `Retry-After` can ask for. From a target that is serving others, it is that
        // message's wait alone.
        let for_all = retry_after.filter(|wait| *wait > SECOND || recent < 1.0);
        self.asked_until = self.asked_until.max(now + for_all.unwrap_or_default().min(LONGEST_RETRY_AFTER));
        // Tries that were under way together are one piece of news.
        if self.held_at.is_some_and(|at| began <= at) {
            return false;
        }
        self.slow_down(recent, now);
        self.held_at = Some(now);
        let rejecting = self.rejecting.get_or_insert(Rejecting { since: now, rounds: 0, next_start: now });
        rejecting.rounds = rejecting.rounds.saturating_add(1);
        rejecting.hold_from(now);
        let serves_nobody = rejecting.rounds >= ROUNDS_TO_GO_DOWN && now >= rejecting.since + TIME_TO_GO_DOWN;
        self.pace.take_if(|_| serves_nobody);
        serves_nobody
    }

    fn slow_down(&mut self, recent: f64, now: Uptime) {
        let Some(pace) = &mut self.pace else {
            let rate = recent.max(FIRST_RATE);
            let first = Pace { rate, last_start: now, rejected_at: now, measured_from: now, accepted: 0, trend: None };
            // If the target takes no more without a rate, the rate was right after all.
            self.dropped
                .take_if(|(at, paced)| now >= *at + RATE_LIFE || (now >= *at + 2 * SECOND && recent < 1.5 * *paced));
            self.pace = self.dropped.is_none().then_some(first);
            return;
        };
        pace.rejected_at = now;
        let elapsed = now.saturating_sub(pace.measured_from);
        if pace.accepted < if elapsed < SECOND { LEAST_SAMPLE } else { 1 } {
            return;
        }
        let between = f64::from(pace.accepted) / elapsed.as_secs_f64().max(1e-6);
        // Over a long time there may have been little to send.
        let measured = if elapsed > 2 * SECOND { between.max(0.9 * recent) } else { between };
        let trend = Trend::then(pace.trend, measured);
        pace.rate = (0.95 * measured).clamp(pace.rate / 3.0, 0.95 * pace.rate).max(LOWEST_RATE);
        (pace.trend, pace.measured_from, pace.accepted) = (Some(trend), now, 0);
        if trend.is_futile() {
            (self.pace, self.dropped) = (None, Some((now, measured)));
        }
    }
}

impl Pace {
    fn next_start(&self) -> Uptime {
        self.last_start + SECOND.div_f64(self.rate)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// Whether a request at this many seconds is accepted.
    type Limiter = Box<dyn FnMut(f64) -> bool>;

    fn bucket(rate: f64, size: f64) -> Limiter {
        let (mut tokens, mut last) = (size, 0.0);
        Box::new(move |now| {
            (tokens, last) = (size.min(tokens + (now - last) * rate), now);
            (tokens >= 1.0).then(|| tokens -= 1.0).is_some()
        })
    }

    fn fixed_window(rate: f64) -> Limiter {
        let (mut window, mut count) = (0.0, 0.0);
        Box::new(move |now: f64| {
            count = if now.floor() == window { count + 1.0 } else { 1.0 };
            window = now.floor();
            count <= rate
        })
    }

    fn sliding_window(rate: f64) -> Limiter {
        let mut log = VecDeque::new();
        Box::new(move |now| {
            log.retain(|at| now - at < 1.0);
            ((log.len() as f64) < rate).then(|| log.push_back(now)).is_some()
        })
    }

    /// Sends 48 at a time, with replies of 5 ms. Gives the messages a second and the share of rejections.
    fn send(messages: u32, mut limiter: Limiter, retry_after: Option<Duration>) -> (f64, f64) {
        let (mut throttle, mut flying, mut resting) = (Throttle::default(), VecDeque::new(), VecDeque::new());
        let (start, reply) = (Duration::from_millis(5300), Duration::from_millis(5));
        let (mut now, mut unsent, mut delivered, mut rejected) = (start, messages, 0, 0);
        while delivered < messages {
            now += Duration::from_millis(1);
            while let Some((began, is_accepted)) = flying.pop_front_if(|(began, _)| *began + reply <= now) {
                if is_accepted {
                    delivered += 1;
                    throttle.accepted(now);
                } else {
                    rejected += 1;
                    throttle.rejected(began, retry_after, now);
                    resting.push_back(now + retry_after.unwrap_or_default());
                }
            }
            while resting.pop_front_if(|until| *until <= now).is_some() {
                unsent += 1;
            }
            while unsent > 0 && flying.len() < 48 && throttle.ready_at() <= now {
                unsent -= 1;
                throttle.started(now);
                flying.push_back((now, limiter(now.as_secs_f64())));
            }
        }
        (f64::from(messages) / (now - start).as_secs_f64(), f64::from(rejected) / f64::from(messages))
    }

    #[test]
    fn a_hidden_limit_is_nearly_reached_with_under_a_tenth_rejected_whatever_the_limiter() {
        let mut missed = Vec::new();
        for (rate, messages) in [(10.0, 1000), (100.0, 1500), (1000.0, 20_000)] {
            for retry_after in [None, Some(SECOND)] {
                let limiters = [
                    ("small bucket", bucket(rate, rate / 5.0)),
                    ("large bucket", bucket(rate, rate)),
                    ("fixed window", fixed_window(rate)),
                    ("sliding window", sliding_window(rate)),
                ];
                for (name, limiter) in limiters {
                    let (reached, rejected) = send(messages, limiter, retry_after);
                    println!("{name}, {rate}, {retry_after:?}: {reached:.1} a second, {rejected:.3} rejected");
                    // A sliding window frees its places in the bursts in which they were taken.
                    let share = if name == "sliding window" { 0.85 } else { 0.9 };
                    missed.extend((reached < share * rate || rejected >= 0.1).then_some((name, rate, retry_after)));
                }
            }
        }
        assert_eq!(missed, []);
    }

    #[test]
    fn a_limit_that_falls_or_rises_is_followed() {
        for (before, after) in [(100.0, 30.0), (100.0, 400.0)] {
            let (mut first, mut second) = (bucket(before, 20.0), bucket(after, 20.0));
            let limiter = Box::new(move |now| if now < 15.3 { first(now) } else { second(now) });
            let (reached, rejected) = send((10.0 * before + 30.0 * after) as u32, limiter, None);
            assert!(reached > 0.9 * (10.0 * before + 30.0 * after) / 40.0 && rejected < 0.1, "{reached} {rejected}");
        }
    }

    #[test]
    fn rejections_that_are_not_about_the_rate_do_not_bring_it_to_a_crawl() {
        for (one_in, least) in [(30, 500.0), (10, 200.0), (2, 30.0)] {
            let mut count = 0;
            let limiter = Box::new(move |_| {
                count += 1;
                count % one_in != 0
            });
            let (reached, _) = send(20_000, limiter, None);
            assert!(reached > least, "{reached} a second with one in {one_in} rejected");
        }
    }

    #[test]
    fn retry_after_holds_every_try_unless_it_is_a_second_from_a_target_that_serves_others() {
        let held = |has_served: bool, seconds| {
            let mut throttle = Throttle::default();
            (0..100).filter(|_| has_served).for_each(|_| throttle.accepted(Uptime::ZERO));
            throttle.rejected(Uptime::ZERO, Some(Duration::from_secs(seconds)), Uptime::ZERO);
            throttle.ready_at().as_millis()
        };
        assert_eq!([held(true, 1), held(false, 1), held(true, 2), held(true, u64::MAX)], [10, 1000, 2000, 3_600_000]);
    }

    #[test]
    fn only_a_target_that_rejects_everything_for_three_seconds_serves_nobody() {
        let mut throttle = Throttle::default();
        let reject = |throttle: &mut Throttle, at| throttle.rejected(SECOND * at, None, SECOND * at);
        assert_eq!([1, 2, 3].map(|at| reject(&mut throttle, at)), [false; 3]);
        throttle.accepted(3 * SECOND);
        assert_eq!([4, 5, 6, 7].map(|at| reject(&mut throttle, at)), [false, false, false, true]);
    }
}
