//! The tasks that report to other systems. They need no database to start, and get a moment to finish at the end.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    config::{Fingerprint, Part, Problems, Refusal, Settings},
    health::notices::{self, Notifier},
    queue::Resources,
    tasks,
    telemetry::spans,
};

/// How long a stop waits for a notice that is under way, and for the last spans.
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

pub struct Reporters {
    resources: Arc<Resources>,
    recipients: Mutex<Vec<Recipient>>,
    tasks: TaskTracker,
    flush: CancellationToken,
}

struct Recipient {
    fingerprint: Option<Fingerprint>,
    notifier: Arc<Notifier>,
    stop: CancellationToken,
}

/// One for each recipient, in their order. It connects to nothing.
pub fn notifiers(settings: &Settings) -> Result<Vec<Notifier>, Problems> {
    let all = settings.recipients.iter().map(|recipient| {
        Notifier::new(recipient).map_err(|error| Refusal::unusable(&["alerts", &recipient.name], &error))
    });
    all.collect::<Result<_, _>>().map_err(|refusal| settings.refuse([refusal]))
}

impl Reporters {
    pub fn new(resources: Arc<Resources>) -> Self {
        Self { resources, recipients: Mutex::default(), tasks: TaskTracker::new(), flush: CancellationToken::new() }
    }

    pub fn notifiers(&self) -> Vec<Arc<Notifier>> {
        self.recipients.lock().iter().map(|recipient| recipient.notifier.clone()).collect()
    }

    /// Starts those of the settings' `notifiers` that are new or changed. One that is replaced finishes the notice that
    /// it has claimed, which its successor leaves alone.
    pub fn apply(&self, settings: &Arc<Settings>, notifiers: Vec<Notifier>) {
        let mut recipients = self.recipients.lock();
        let mut former = std::mem::take(&mut *recipients);
        for (recipient, notifier) in settings.recipients.iter().zip(notifiers) {
            let fingerprint = settings.fingerprint(Part::Recipient(&recipient.name));
            recipients.push(match former.iter().position(|running| running.fingerprint == fingerprint) {
                Some(at) => former.swap_remove(at),
                None => self.start(settings.clone(), fingerprint, Arc::new(notifier)),
            });
        }
        former.iter().for_each(|recipient| recipient.stop.cancel());
    }

    fn start(&self, settings: Arc<Settings>, fingerprint: Option<Fingerprint>, notifier: Arc<Notifier>) -> Recipient {
        let (resources, stop) = (self.resources.clone(), self.flush.child_token());
        let recipient = Recipient { fingerprint, notifier: notifier.clone(), stop: stop.clone() };
        self.tasks.spawn(async move {
            let sender = notices::Sender { store: &resources.store, settings: &settings };
            tasks::complete("notices", || notifier.work(sender, &stop, resources.once)).await;
        });
        recipient
    }

    pub fn export_spans(&self, settings: Arc<Settings>) {
        let (resources, flush) = (self.resources.clone(), self.flush.clone());
        self.tasks.spawn(async move {
            if let Some(spans) = &resources.spans {
                tasks::complete("spans", || spans::export(spans, &settings.service, &flush)).await;
            }
        });
    }

    pub async fn finish(&self) {
        self.flush.cancel();
        self.tasks.close();
        let _ = timeout(if self.resources.once { notices::SEND_LIMIT } else { FLUSH_LIMIT }, self.tasks.wait()).await;
    }
}
