//! Finds how many tries at once get the most out of a target, for `max_in_flight = "auto"`.
//!
//! It alternates between a lower and a higher limit, and compares their reply times. While the reply time rises much
//! less than the number of tries in flight, more of them get more done. No best time is remembered, so a target whose
//! capacity changes is followed.

use std::time::Duration;

use crate::model::Uptime;

const FIRST_LIMIT: usize = 4;
/// The limit settles where a tenth more tries in flight make replies this many tenths slower. At 1 they gain nothing.
const WANTED_SLOWDOWN: f64 = 0.8;
const LEAST_REPLIES: u32 = 12;
/// Rounds of both limits after which a difference that may be chance is acted on anyway.
const MOST_ROUNDS: u32 = 6;

#[derive(Debug)]
pub struct AutoLimit {
    /// The lower of the two.
    base: usize,
    is_high: bool,
    /// Tries that began before this were under another limit.
    since: Uptime,
    replies: u32,
    rounds: u32,
    samples: [Samples; 2],
    /// Until replies first slow down, the limit doubles.
    is_starting: bool,
    was_rising: bool,
    rest: Option<Rest>,
}

/// A stay at the best limit, for some replies or until their time changes.
#[derive(Debug)]
struct Rest {
    replies: u32,
    expected: f64,
    lately: f64,
}

impl Rest {
    fn like(samples: Samples) -> Option<Self> {
        let (replies, expected) = (10 * LEAST_REPLIES.max(2 * samples.most_in_flight as u32), samples.mean_time());
        Some(Self { replies, expected, lately: expected })
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Samples {
    count: f64,
    in_flight: f64,
    most_in_flight: usize,
    seconds: f64,
    squares: f64,
}

impl Samples {
    fn mean_in_flight(self) -> f64 {
        self.in_flight / self.count
    }

    fn mean_time(self) -> f64 {
        self.seconds / self.count
    }

    /// Of the logarithm of the mean time.
    fn variance(self) -> f64 {
        (self.squares / self.count / self.mean_time().powi(2) - 1.0).max(0.0) / self.count
    }
}

impl Default for AutoLimit {
    fn default() -> Self {
        let (since, samples, is_high, replies, rounds, rest) = Default::default();
        Self { base: FIRST_LIMIT, is_high, since, replies, rounds, samples, is_starting: true, was_rising: true, rest }
    }
}

impl AutoLimit {
    pub fn limit(&self) -> usize {
        if self.is_high { self.base + self.step() } else { self.base }
    }

    fn step(&self) -> usize {
        if self.is_starting { self.base.div_ceil(2) } else { (self.base / 6).max(1) }
    }

    /// `in_flight` is how many were under way when this try began, itself included.
    pub fn replied(&mut self, began: Uptime, in_flight: usize, now: Uptime) {
        if began < self.since {
            return;
        }
        let seconds = now.saturating_sub(began).max(Duration::from_micros(1)).as_secs_f64();
        if let Some(rest) = &mut self.rest {
            (rest.replies, rest.lately) = (rest.replies - 1, rest.lately + (seconds - rest.lately) / 16.0);
            if rest.replies == 0 || !(0.75..1.3).contains(&(rest.lately / rest.expected)) {
                (self.rest, self.is_high, self.since) = (None, false, now);
            }
            return;
        }
        let samples = &mut self.samples[usize::from(self.is_high)];
        (samples.count, samples.in_flight) = (samples.count + 1.0, samples.in_flight + in_flight as f64);
        (samples.seconds, samples.squares) = (samples.seconds + seconds, samples.squares + seconds * seconds);
        samples.most_in_flight = samples.most_in_flight.max(in_flight);
        self.replies += 1;
        if self.replies >= LEAST_REPLIES.max(2 * samples.most_in_flight as u32) {
            (self.is_high, self.replies, self.since) = (!self.is_high, 0, now);
            if !self.is_high {
                self.compare();
            }
        }
    }

    /// A timeout halves the limit, once for all the tries that were under way together.
    pub fn timed_out(&mut self, began: Uptime, now: Uptime) {
        if began >= self.since {
            *self = Self { base: (self.base / 2).max(1), since: now, is_starting: false, ..Self::default() };
        }
    }

    fn compare(&mut self) {
        let [low, high] = self.samples;
        let growth = (high.mean_in_flight() / low.mean_in_flight()).ln();
        self.rounds += 1;
        if high.most_in_flight <= self.base || growth < 0.02 {
            // There is less to send than the limit allows. It stays within reach, so that it can bind when it must.
            let reachable = high.most_in_flight - high.most_in_flight / 7;
            return self.move_to(self.base.min(reachable.max(FIRST_LIMIT)));
        }
        let slowdown = (high.mean_time() / low.mean_time()).ln() / growth;
        let doubt = 1.5 * (low.variance() + high.variance()).sqrt() / growth;
        if (slowdown - WANTED_SLOWDOWN).abs() < doubt && self.rounds < MOST_ROUNDS {
            return;
        }
        let (base, step) = (self.base, self.step());
        if slowdown >= WANTED_SLOWDOWN {
            self.is_starting = false;
            // Beyond the peak twice in a row, the capacity has fallen.
            let is_far = !self.was_rising && slowdown > 1.2;
            self.move_to(base.saturating_sub(self.step() * if is_far { 2 } else { 1 }).max(1));
        } else if high.most_in_flight < base + step {
            // All that there is to send does no harm.
            self.move_to(base);
            (self.is_high, self.rest) = (true, Rest::like(high));
            return;
        } else {
            self.is_starting &= slowdown < 0.3;
            self.move_to(base + self.step() * if slowdown < 0.3 { 2 } else { 1 });
        }
        // At a turn, the limit that the last two comparisons had in common is the best.
        let is_rising = self.base > base;
        if std::mem::replace(&mut self.was_rising, is_rising) != is_rising && base.abs_diff(self.base) <= step {
            (self.is_high, self.rest) = (!is_rising, Rest::like(if is_rising { high } else { low }));
        }
    }

    fn move_to(&mut self, base: usize) {
        (self.base, self.rounds, self.samples) = (base, 0, Default::default());
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Seconds for a reply, by the tries in flight and the target's capacity.
    type Shape = fn(f64, f64) -> f64;

    const SHAPES: [(&str, Shape); 4] = [
        ("square", |n, capacity| 0.03 * (1.0 + (n / capacity).powi(2))),
        ("knee", |n, capacity| 0.05 * (n / capacity).max(1.0).powf(1.5)),
        ("pool", |n, capacity| 0.05 * (n / capacity).max(1.0)),
        ("unlimited", |_, _| 0.05),
    ];
    const CONCURRENCY: usize = 48;

    /// For each 20 s at one capacity, the share of the best fixed limit's rate, and the mean limit.
    fn follow(shape: Shape, capacities: &[f64], noise: f64) -> Vec<(f64, f64)> {
        let (mut auto, mut flying, mut now) = (AutoLimit::default(), BTreeSet::new(), Uptime::ZERO);
        let mut rng = fastrand::Rng::with_seed(1);
        let stretch = |capacity: &f64| {
            let (end, mut replies, mut limits) = (now + Duration::from_secs(20), 0.0, 0.0);
            while now < end {
                while flying.len() < auto.limit().min(CONCURRENCY) {
                    let in_flight = flying.len() + 1;
                    let takes = shape(in_flight as f64, *capacity) * (1.0 + noise * (2.0 * rng.f64() - 1.0));
                    flying.insert((now + Duration::from_secs_f64(takes), now, in_flight, rng.u64(..)));
                }
                let (at, began, in_flight, _) = flying.pop_first().unwrap();
                now = at;
                auto.replied(began, in_flight, now);
                (replies, limits) = (replies + 1.0, limits + auto.limit() as f64);
            }
            let best = (1..=CONCURRENCY).map(|n| n as f64 / shape(n as f64, *capacity)).fold(0.0, f64::max);
            (replies / 20.0 / best, limits / replies)
        };
        capacities.iter().map(stretch).collect()
    }

    #[test]
    fn the_best_fixed_limit_is_nearly_reached_also_after_the_capacity_halves_or_doubles() {
        let mut missed = Vec::new();
        for (name, shape) in SHAPES {
            for noise in [0.0, 0.2] {
                let found = follow(shape, &[8.0, 4.0, 8.0, 16.0], noise);
                println!("{name}, {noise}: {found:.2?}");
                // With a sharp knee at four, trying three or five costs a good part.
                let least = if name == "knee" { 0.87 } else { 0.9 };
                missed.extend(found.iter().any(|(share, _)| *share < least).then_some((name, noise)));
            }
        }
        assert_eq!(missed, []);
    }

    #[test]
    fn a_target_that_only_queues_more_tries_is_not_sent_more() {
        let (_, limit) = follow(SHAPES[2].1, &[8.0, 8.0], 0.1)[1];
        assert!(limit < 12.0, "{limit}");
    }

    #[test]
    fn replies_that_vary_widely_by_themselves_do_not_narrow_it() {
        let (share, _) = follow(SHAPES[3].1, &[1.0, 1.0], 1.0)[1];
        assert!(share > 0.85, "{share}");
    }

    #[test]
    fn the_timeouts_of_tries_that_were_under_way_together_halve_it_once() {
        let mut auto = AutoLimit::default();
        (1..4).for_each(|at| auto.timed_out(Uptime::ZERO, Duration::from_secs(at)));
        assert_eq!(auto.limit(), FIRST_LIMIT / 2);
    }
}
