//! Says once more why a test failed, below the nodes' logs, since a CI system may show only the end of the output.

use std::{cell::RefCell, panic, sync::Once};

thread_local! {
    static CAUSE: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Prints the thread's panic, if it is dropped in one.
pub(super) struct CauseRepeater(());

impl CauseRepeater {
    pub fn new() -> Self {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let usual = panic::take_hook();
            panic::set_hook(Box::new(move |failure| {
                CAUSE.set(Some(failure.to_string()));
                usual(failure);
            }));
        });
        Self(())
    }
}

impl Drop for CauseRepeater {
    fn drop(&mut self) {
        if let Some(cause) = CAUSE.take().filter(|_| std::thread::panicking()) {
            eprintln!("--- the test {cause}");
        }
    }
}
