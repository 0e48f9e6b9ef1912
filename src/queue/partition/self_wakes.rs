//! Spares a task the cost of waking itself.
//!
//! A partition's task is both ends of the channels inside its HTTP connections, and its set of tries wakes it whenever
//! all of them have been polled. Tokio takes each such wake-up for a yield: it rouses another thread, and often moves
//! the task there.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
};

use futures_util::task::AtomicWaker;

/// After so many, other tasks have their turn.
const POLLS_IN_A_ROW: usize = 4;
const BEING_POLLED: u8 = 1;
const WOKEN: u8 = 2;

#[derive(Default)]
struct Relay {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        if self.state.fetch_or(WOKEN, SeqCst) & BEING_POLLED == 0 {
            self.task.wake();
        }
    }
}

/// Polls `work` again at once if it is woken while it is being polled.
pub async fn absorbing_self_wakes<T>(work: impl Future<Output = T>) -> T {
    let (relay, mut work) = (Arc::<Relay>::default(), pin!(work));
    let waker = Waker::from(relay.clone());
    poll_fn(|cx| {
        relay.task.register(cx.waker());
        for _ in 0..POLLS_IN_A_ROW {
            relay.state.swap(BEING_POLLED, SeqCst);
            let polled = work.as_mut().poll(&mut Context::from_waker(&waker));
            if relay.state.swap(0, SeqCst) & WOKEN == 0 || polled.is_ready() {
                return polled;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Count(AtomicU8);

    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
        }
    }

    #[test]
    fn only_a_wake_up_from_outside_or_a_long_series_reaches_the_task() {
        for (self_wakes, expected) in [(0, (1, 0)), (3, (4, 0)), (100, (4, 1))] {
            let (count, mut polls, mut kept) = (Arc::<Count>::default(), 0, None);
            let work = poll_fn(|cx| {
                (polls, kept) = (polls + 1, Some(cx.waker().clone()));
                if polls <= self_wakes {
                    cx.waker().wake_by_ref();
                }
                Poll::<()>::Pending
            });
            let waker = Waker::from(count.clone());
            assert!(pin!(absorbing_self_wakes(work)).poll(&mut Context::from_waker(&waker)).is_pending());
            assert_eq!((polls, count.0.load(SeqCst)), expected);
            kept.unwrap().wake();
            assert_eq!(count.0.load(SeqCst), expected.1 + 1);
        }
    }
}
