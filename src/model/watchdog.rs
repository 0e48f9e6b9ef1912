//! Says when something that makes no progress should be thrown away and made anew.

use std::time::{Duration, Instant};

/// Its patience doubles for as long as each replacement stalls too.
#[derive(Debug)]
pub struct Watchdog {
    first: Duration,
    longest: Duration,
    patience: Duration,
    stalled_since: Option<Instant>,
}

impl Watchdog {
    /// How long a stall may last: at first, and at most.
    pub fn new((first, longest): (Duration, Duration)) -> Self {
        Self { first, longest, patience: first, stalled_since: None }
    }

    pub fn progressed(&mut self) {
        (self.patience, self.stalled_since) = (self.first, None);
    }

    /// No progress can be expected just now, so the time does not count.
    pub fn excused(&mut self) {
        self.stalled_since = None;
    }

    /// There has been no progress from `since` to `now`. True if it is time for a replacement.
    pub fn stalled(&mut self, since: Instant, now: Instant) -> bool {
        let is_due = now >= *self.stalled_since.get_or_insert(since) + self.patience;
        if is_due {
            (self.patience, self.stalled_since) = (self.longest.min(self.patience * 2), Some(now));
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replacements_come_ever_more_slowly_until_there_is_progress() {
        let (start, mut watchdog) = (Instant::now(), Watchdog::new((Duration::from_secs(2), Duration::from_secs(8))));
        let due = |watchdog: &mut Watchdog, seconds: std::ops::Range<u64>| {
            let at = |second: u64| start + Duration::from_secs(second);
            Vec::from_iter(seconds.filter(|second| watchdog.stalled(at(*second), at(*second))))
        };
        assert_eq!(due(&mut watchdog, 0..25), [2, 6, 14, 22]);
        watchdog.excused();
        assert_eq!(due(&mut watchdog, 40..50), [48]);
        watchdog.progressed();
        assert_eq!(due(&mut watchdog, 60..65), [62]);
    }
}
