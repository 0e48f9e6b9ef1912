//! Turns a stream of failures and successes into one line when a fault starts and one when it ends.

use std::time::{Duration, Instant};

/// A fault that comes and goes within this time is one fault.
const QUIET: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct LogDebouncer {
    open: Option<Open>,
    /// When the previous one ended.
    ended: Option<Instant>,
}

#[derive(Debug)]
struct Open {
    /// When the attempt began that failed first. A process that was frozen may see the failure much later.
    began: Instant,
    first: Instant,
    latest: Instant,
    /// The first success since the latest failure.
    mended: Option<Instant>,
}

impl LogDebouncer {
    /// True if this failure starts a fault.
    pub fn failed(&mut self, now: Instant) -> bool {
        self.attempt_failed(now, now)
    }

    /// The same, where attempts overlap. One that began during a fault belongs to it, however late it gives up.
    pub fn attempt_failed(&mut self, began: Instant, now: Instant) -> bool {
        if self.ended.is_some_and(|ended| began < ended) {
            return false;
        }
        let (began, first) = self.open.as_ref().map_or((began, now), |open| (open.began, open.first));
        self.open.replace(Open { began, first, latest: now, mended: None }).is_none()
    }

    /// Whether there is a fault that has gone on for `span`.
    pub fn has_lasted(&self, span: Duration, now: Instant) -> bool {
        self.open.as_ref().is_some_and(|open| open.mended.map_or(now, |_| open.latest) - open.first >= span)
    }

    /// How long the fault lasted, if this success ends one.
    pub fn succeeded(&mut self, now: Instant) -> Option<Duration> {
        let open = self.open.as_mut()?;
        let lasted = *open.mended.get_or_insert(now) - open.began;
        self.open.take_if(|open| now - open.latest >= QUIET)?;
        self.ended = Some(now);
        Some(lasted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock() -> impl Fn(u64) -> Instant {
        let start = Instant::now();
        move |seconds| start + Duration::from_secs(seconds)
    }

    #[test]
    fn one_attempt_that_fails_late_is_not_yet_a_lasting_fault() {
        let (at, mut fault) = (clock(), LogDebouncer::default());
        assert!(fault.attempt_failed(at(0), at(9)));
        assert!(!fault.has_lasted(Duration::from_secs(1), at(9)));
        assert!(fault.has_lasted(Duration::from_secs(1), at(10)));
    }

    #[test]
    fn a_fault_that_flaps_is_one_and_lasts_until_the_success_that_holds() {
        let (at, mut fault) = (clock(), LogDebouncer::default());
        assert_eq!(fault.succeeded(at(0)), None);
        assert!(fault.failed(at(1)));
        assert_eq!(fault.succeeded(at(2)), None);
        assert!(!fault.failed(at(3)));
        assert_eq!(fault.succeeded(at(4)), None);
        assert_eq!(fault.succeeded(at(9)), Some(Duration::from_secs(3)));
        assert_eq!(fault.succeeded(at(10)), None);
    }

    #[test]
    fn a_wait_that_gives_up_after_the_recovery_starts_no_fault() {
        let (at, mut fault) = (clock(), LogDebouncer::default());
        assert!(fault.failed(at(0)));
        assert_eq!(fault.succeeded(at(4)), Some(Duration::from_secs(4)));
        assert!(!fault.attempt_failed(at(0), at(5)));
        assert_eq!(fault.succeeded(at(8)), None);
        assert!(fault.attempt_failed(at(9), at(14)));
    }
}
