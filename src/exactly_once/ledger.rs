//! The marks of a writer's latest committed transactions. It does no I/O.

use std::collections::{HashSet, VecDeque};

use crate::{model::Mark, store::MarkedTransaction};

/// How many of the latest messages are known. A transaction counts as at least [`LEAST_WEIGHT`] of them.
const WINDOW: usize = 100_000;
const LEAST_WEIGHT: usize = 10;

#[derive(Default)]
pub struct Ledger {
    /// Oldest first.
    committed: VecDeque<MarkedTransaction>,
    known: HashSet<Mark>,
    weight: usize,
    next_number: i64,
}

fn weight(transaction: &MarkedTransaction) -> usize {
    transaction.marks.len().max(LEAST_WEIGHT)
}

impl Ledger {
    /// `stored` are the newest first, and `token` is that of the last one that Kafka committed.
    pub fn restore(stored: Vec<MarkedTransaction>, mut token: Option<String>) -> Self {
        let mut ledger = Self { next_number: stored.first().map_or(0, |newest| newest.number + 1), ..Self::default() };
        let mut chain = Vec::new();
        for transaction in stored {
            if token.as_ref() == Some(&transaction.token) {
                token.clone_from(&transaction.parent);
                chain.push(transaction);
            }
        }
        chain.into_iter().rev().for_each(|transaction| ledger.add(transaction));
        ledger
    }

    pub fn has(&self, mark: Mark) -> bool {
        self.known.contains(&mark)
    }

    pub fn next(&self, marks: Vec<Mark>) -> MarkedTransaction {
        let (token, parent) = (format!("{:032x}", fastrand::u128(..)), self.committed.back());
        MarkedTransaction { number: self.next_number, token, parent: parent.map(|it| it.token.clone()), marks }
    }

    /// The number below which the store need keep nothing.
    pub fn oldest(&self) -> i64 {
        self.committed.front().map_or(self.next_number, |oldest| oldest.number)
    }

    pub fn add(&mut self, transaction: MarkedTransaction) {
        (self.weight, self.next_number) = (self.weight + weight(&transaction), transaction.number + 1);
        self.known.extend(&transaction.marks);
        self.committed.push_back(transaction);
        while self.committed.len() > 1
            && let Some(oldest) =
                self.committed.pop_front_if(|it| it.marks.is_empty() || self.weight - weight(it) >= WINDOW)
        {
            self.weight -= weight(&oldest);
            oldest.marks.iter().for_each(|mark| _ = self.known.remove(mark));
        }
    }

    /// Gives the transactions that this changes.
    pub fn forget(&mut self, is_over: impl Fn(&Mark) -> bool) -> Vec<&MarkedTransaction> {
        let mut changed = Vec::new();
        for transaction in &mut self.committed {
            let (count, before) = (transaction.marks.len(), weight(transaction));
            transaction.marks.extract_if(.., |mark| is_over(mark)).for_each(|mark| _ = self.known.remove(&mark));
            self.weight -= before - weight(transaction);
            changed.extend((transaction.marks.len() < count).then_some(&*transaction));
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mark(number: u64) -> Mark {
        Mark::from_bytes([0; 16]).at(number)
    }

    #[test]
    fn only_the_transactions_that_lead_to_kafkas_token_count() {
        let stored = || {
            let all = [(2, "doubtful", Some("b")), (1, "aborted", Some("a")), (1, "b", Some("a")), (0, "a", None)];
            let transaction = |((number, token, parent), own): ((_, &str, Option<&str>), _)| MarkedTransaction {
                number,
                token: token.into(),
                parent: parent.map(String::from),
                marks: vec![mark(own)],
            };
            all.into_iter().zip(0..).map(transaction).collect()
        };
        for (token, known, next) in [
            (Some("doubtful"), [true, false, true, true], 3),
            (Some("b"), [false, false, true, true], 2),
            (Some("of another database"), [false; 4], 3),
            (None, [false; 4], 3),
        ] {
            let ledger = Ledger::restore(stored(), token.map(String::from));
            assert_eq!(([0, 1, 2, 3].map(|own| ledger.has(mark(own))), ledger.next(Vec::new()).number), (known, next));
        }
    }

    #[test]
    fn it_keeps_a_whole_window_and_little_more() {
        let mut ledger = Ledger::default();
        for start in (0..160_000).step_by(40_000) {
            ledger.add(ledger.next((start..start + 40_000).map(mark).collect()));
        }
        assert_eq!((ledger.has(mark(39_999)), ledger.has(mark(40_000)), ledger.oldest()), (false, true, 1));
        assert_eq!(ledger.forget(|it| *it != mark(159_999)).len(), 3);
        ledger.add(ledger.next(Vec::new()));
        assert_eq!((ledger.known.len(), ledger.oldest(), ledger.weight), (1, 3, 2 * LEAST_WEIGHT));
    }
}
