//! Lets a task wait for librdkafka without a thread.

use std::{ffi::c_void, sync::Arc};

use rdkafka::bindings as rd;
use tokio::sync::Notify;

use super::objects::Owned;
use crate::kafka::client::Client;

/// One of a client's queues, which wakes a task when something arrives in it.
pub struct WakingQueue {
    // Dropped in this order: the queue before the client that it belongs to.
    pub queue: Owned<rd::rd_kafka_queue_t>,
    pub arrived: Arc<Notify>,
    pub client: Arc<Client>,
}

impl WakingQueue {
    /// # Safety
    /// `queue` is null, or a new reference to a queue of `client`.
    pub unsafe fn new(client: &Arc<Client>, queue: *mut rd::rd_kafka_queue_t) -> Option<Self> {
        unsafe extern "C" fn notify(_: *mut rd::rd_kafka_t, arrived: *mut c_void) {
            // SAFETY: `drop` removes this callback, under the queue's lock, before the `Notify` goes.
            unsafe { &*arrived.cast::<Notify>() }.notify_one();
        }
        let arrived = Arc::new(Notify::new());
        // SAFETY: the caller's promise.
        unsafe {
            let queue = Owned::new(queue, rd::rd_kafka_queue_destroy)?;
            rd::rd_kafka_queue_cb_event_enable(queue.0, Some(notify), Arc::as_ptr(&arrived).cast_mut().cast());
            Some(Self { queue, arrived, client: client.clone() })
        }
    }
}

impl Drop for WakingQueue {
    fn drop(&mut self) {
        // SAFETY: the queue is still alive.
        unsafe { rd::rd_kafka_queue_cb_event_enable(self.queue.0, None, std::ptr::null_mut()) }
    }
}
