//! Divides `max_buffered`. A quarter is spread over all partitions, so that none can be starved, and the rest is lent
//! to those that are busy.

use std::sync::Arc;

use parking_lot::Mutex;

/// More than this buys one partition no speed.
const ENOUGH: u64 = 64 << 20;

pub struct Budget {
    total: u64,
    loans: Mutex<Loans>,
}

#[derive(Default)]
struct Loans {
    /// Of all running queues, as if this node had them all.
    partitions: u64,
    busy: u64,
    lent: u64,
}

impl Budget {
    pub fn new(total: u64) -> Arc<Self> {
        Arc::new(Self { total, loans: Mutex::default() })
    }
}

/// A queue's partitions, counted for as long as this lives.
pub struct Counted(Arc<Budget>, u64);

impl Counted {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self(budget.clone(), 0)
    }

    pub fn set(&mut self, partitions: u64) {
        let mut loans = self.0.loans.lock();
        loans.partitions = loans.partitions - std::mem::replace(&mut self.1, partitions) + partitions;
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// What librdkafka may fetch ahead for a partition, and what its engine may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Share {
    pub prefetch: u64,
    pub messages: u64,
}

/// One partition's loan, which is paid back when this is dropped.
pub struct Allowance {
    budget: Arc<Budget>,
    is_busy: bool,
    borrowed: u64,
}

impl Allowance {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self { budget: budget.clone(), is_busy: false, borrowed: 0 }
    }

    /// `used` is what the engine holds. That much stays on loan even if the share has shrunk below it.
    pub fn update(&mut self, is_busy: bool, used: u64) -> Share {
        let (total, mut loans) = (self.budget.total, self.budget.loans.lock());
        loans.busy = loans.busy - u64::from(std::mem::replace(&mut self.is_busy, is_busy)) + u64::from(is_busy);
        let (own, pool) = ((total / 4 / loans.partitions.max(1)).min(ENOUGH), total - total / 4);
        let fair = if is_busy { (pool / loans.busy).min(ENOUGH - own) } else { 0 };
        let others = loans.lent - self.borrowed;
        let granted = fair.min(pool.saturating_sub(others));
        self.borrowed = granted.max(used.saturating_sub(own).min(self.borrowed));
        loans.lent = others + self.borrowed;
        let share = own + granted;
        Share { prefetch: share / 4, messages: share - share / 4 }
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.update(false, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    fn whole(share: Share) -> u64 {
        share.prefetch + share.messages
    }

    #[test]
    fn one_busy_partition_among_hundreds_gets_what_it_can_use() {
        let budget = Budget::new(256 * MIB);
        let mut counted = Counted::new(&budget);
        counted.set(1024);
        assert_eq!(whole(Allowance::new(&budget).update(false, 0)), 64 << 10);
        assert_eq!(whole(Allowance::new(&budget).update(true, 0)), ENOUGH);
    }

    #[test]
    fn partitions_that_fill_up_one_after_another_stay_within_the_total_and_even_out_as_they_drain() {
        let budget = Budget::new(64 * MIB);
        let mut counted = Counted::new(&budget);
        counted.set(16);
        let mut all: Vec<_> = (0..16).map(|_| (Allowance::new(&budget), 0)).collect();
        for _ in 0..3 {
            for (allowance, used) in &mut all {
                *used = allowance.update(true, *used).messages.max(*used);
            }
            assert!(all.iter().map(|(_, used)| used).sum::<u64>() <= 64 * MIB);
        }
        assert!(all.iter().all(|(_, used)| *used >= 3 * MIB / 4));
        all.iter_mut().for_each(|(allowance, _)| _ = allowance.update(true, 0));
        assert!(all.iter_mut().all(|(allowance, _)| whole(allowance.update(true, 0)) == 4 * MIB));
    }
}
