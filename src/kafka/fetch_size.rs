//! How much is fetched for a partition at a time.
//!
//! librdkafka inflates a whole fetch at once, and cannot say beforehand how large that will be. So a reader starts with
//! the smallest fetch, sees what the fetch inflates to, and moves to the largest that its memory allows.

/// What a step up from the smallest fetch may take for a moment. A fetch is never less than one batch, so the smallest
/// says little of how well the batches are compressed.
const TRIAL: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FetchSize {
    /// The smallest, for a partition that keeps up. The broker holds such a fetch until a record comes.
    Idle,
    Tiny,
    Small,
    Medium,
    Large,
}

impl FetchSize {
    /// As the broker stores them.
    pub fn bytes(self) -> u64 {
        match self {
            Self::Idle | Self::Tiny => 1 << 10,
            Self::Small => 16 << 10,
            Self::Medium => 256 << 10,
            Self::Large => 2 << 20,
        }
    }

    fn allowance(self, budget: u64) -> u64 {
        match self {
            Self::Idle | Self::Tiny => u64::MAX,
            Self::Small => budget.saturating_mul(4).max(TRIAL),
            Self::Medium | Self::Large => budget,
        }
    }

    /// The size for a partition with a backlog, given that fetches of this size have just filled `inflated` bytes.
    pub fn next(self, inflated: u64, budget: u64) -> Self {
        let ratio = inflated.div_ceil(self.bytes()).max(1);
        let fits = |size: &Self| size.bytes().saturating_mul(ratio) <= size.allowance(budget);
        let best = [Self::Large, Self::Medium, Self::Small].into_iter().find(fits).unwrap_or(Self::Tiny);
        // A change drops what was fetched ahead, so a size that is only a little too large stays.
        if best < self && inflated / 2 <= self.allowance(budget) { self } else { best }
    }
}

#[cfg(test)]
mod tests {
    use super::FetchSize::*;

    const BUDGET: u64 = 16 << 20;

    #[test]
    fn batches_that_are_not_compressed_reach_the_largest_fetch_in_two_steps() {
        assert_eq!(Idle.next(16 << 10, BUDGET), Medium);
        assert_eq!(Medium.next(512 << 10, BUDGET), Large);
        assert_eq!(Large.next(4 << 20, BUDGET), Large);
    }

    #[test]
    fn batches_that_inflate_thousands_of_times_stay_at_the_smallest_fetch() {
        assert_eq!(Idle.next(7 * 900_000, BUDGET), Tiny);
        assert_eq!(Large.next(1 << 30, BUDGET), Small);
        assert_eq!(Small.next(100 * 900_000, 1 << 20), Tiny);
    }

    #[test]
    fn a_small_budget_still_leaves_the_smallest_fetch_and_a_slight_excess_changes_nothing() {
        assert_eq!(Tiny.next(16 << 10, 32 << 10), Small);
        assert_eq!(Large.next(5 << 20, 4 << 20), Large);
        assert_eq!(Large.next(5 << 20, 1 << 20), Medium);
    }
}
