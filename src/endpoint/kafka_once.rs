//! The `kafka` end point's writers with `exactly_once`. Each partition has its own, on which the tries that arrive
//! during one transaction share the next.

use std::{collections::HashMap, sync::OnceLock, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use crate::{
    exactly_once::{Error, TRANSACTION_BYTES, TRANSACTION_MESSAGES, Writer},
    kafka::Provider,
    model::{Instance, Mark, Record},
    store::Store,
};

/// By then the partition may well be another node's.
const IDLE_LIMIT: Duration = Duration::from_mins(5);

struct Try {
    records: Vec<(Mark, Record)>,
    answer: oneshot::Sender<Result<(), Error>>,
}

#[derive(Default)]
pub struct Writers {
    /// With the start of each writer's id.
    store: OnceLock<(Store, String)>,
    /// Each holds no more than the tries under way, and those given up during one transaction.
    waiting: Mutex<HashMap<Instance, mpsc::UnboundedSender<Try>>>,
}

impl Writers {
    pub fn keep_marks_in(&self, store: &Store, name: String) {
        self.store.get_or_init(|| (store.clone(), name));
    }

    /// Writes all that Kafka lacks of `records`, or none.
    pub async fn write(
        &self,
        (provider, topic, largest): (&Provider, &str, u64),
        instance: &Instance,
        records: Vec<(Mark, Record)>,
    ) -> Result<(), Error> {
        let stopped = || Error::Store("its writer is not running".into());
        let ((store, name), (answer, answered)) = (self.store.get().ok_or_else(stopped)?, oneshot::channel());
        {
            let mut waiting = self.waiting.lock();
            if waiting.get(instance).is_none_or(mpsc::UnboundedSender::is_closed) {
                let (id, (sender, tries)) = (format!("{name}:{instance}"), mpsc::unbounded_channel());
                tokio::spawn(serve(Writer::new((provider, topic), id, (store, instance.clone()), largest), tries));
                waiting.insert(instance.clone(), sender);
            }
            waiting[instance].send(Try { records, answer }).map_err(|_| stopped())?;
        }
        answered.await.map_err(|_| stopped())?
    }
}

/// Ends with its end point.
async fn serve(mut writer: Writer, mut waiting: mpsc::UnboundedReceiver<Try>) {
    loop {
        let first = match timeout(IDLE_LIMIT, waiting.recv()).await {
            Ok(Some(first)) if first.answer.is_closed() => continue,
            Ok(Some(first)) => first,
            Ok(None) => return,
            Err(_) => {
                writer.close();
                continue;
            }
        };
        let opened = writer.open().await;
        let (mut tries, mut count, mut bytes, mut next) = (Vec::new(), 0, 0, Some(first));
        while let Some(one) = next {
            count += one.records.len();
            bytes += one.records.iter().map(|(_, record)| record.size()).sum::<u64>();
            tries.push(one);
            next =
                (count < TRANSACTION_MESSAGES && bytes < TRANSACTION_BYTES).then(|| waiting.try_recv().ok()).flatten();
        }
        // One that was given up may be here a second time.
        tries.retain(|one| !one.answer.is_closed());
        let results = match opened {
            Ok(()) => writer.write_groups(&Vec::from_iter(tries.iter().map(|one| &one.records[..]))).await,
            Err(error) => vec![Err(error); tries.len()],
        };
        tries.into_iter().zip(results).for_each(|(one, result)| drop(one.answer.send(result)));
    }
}
