//! Reloads when files change. It compares their content, so it sees an editor's rename, a network file system and the
//! swap of the link behind a Kubernetes volume alike.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{lifecycle::Node, reload::Reason};
use crate::{
    config::FileSet,
    tasks::{self, Task},
};

const LOOK_EVERY: Duration = Duration::from_secs(1);

impl Node {
    /// Each of `sets` is followed by itself, so that a secret is renewed while a configuration with a mistake waits.
    pub fn follow_files(self: &Arc<Self>, sets: &'static [FileSet]) -> Task {
        let node = self.clone();
        tasks::keep("file changes", move || {
            let node = node.clone();
            async move {
                loop {
                    tasks::tick(LOOK_EVERY).await;
                    for set in sets {
                        if !node.stopping.is_cancelled() && node.is_due(*set).await {
                            // A reload reports its own failure.
                            let _ = node.reload(Reason::FilesChanged(*set)).await;
                        }
                    }
                }
            }
        })
    }

    async fn is_due(&self, set: FileSet) -> bool {
        let refused = self.refused.lock().get(&set).map(|refused| (refused.files.clone(), refused.again_at));
        let running = self.parts().settings.files().clone();
        tasks::blocking(move || match refused {
            Some((files, again_at)) => {
                again_at.is_some_and(|at| Instant::now() >= at) || files.would_read_differently(set)
            }
            None => running.have_changed(set),
        })
        .await
    }
}
