//! Hands an OAuth token to clients. rdkafka's own way cannot send SASL's extensions.

use std::{ffi::CString, ops::Deref, sync::Arc};

use parking_lot::Mutex;
use rdkafka::{
    ClientContext, bindings as rd,
    consumer::{BaseConsumer, Consumer as _, ConsumerContext},
    producer::{FutureProducer, Producer as _},
};

use super::objects::{checked, text};
use crate::model::Timestamp;

/// # Safety
/// The handle stays the same, and alive, for as long as the value does.
pub unsafe trait Native {
    fn native(&self) -> *mut rd::rd_kafka_t;
}

// SAFETY: a consumer owns its handle until it is dropped.
unsafe impl<C: ConsumerContext> Native for BaseConsumer<C> {
    fn native(&self) -> *mut rd::rd_kafka_t {
        self.client().native_ptr()
    }
}

// SAFETY: and so does a producer.
unsafe impl<C: ClientContext + 'static> Native for FutureProducer<C> {
    fn native(&self) -> *mut rd::rd_kafka_t {
        self.client().native_ptr()
    }
}

pub struct Bearer {
    token: CString,
    expires_at: Timestamp,
    /// Each name, and then its value.
    extensions: Vec<CString>,
}

impl Bearer {
    pub fn new(token: &str, expires_at: Timestamp, extensions: &[(String, String)]) -> Result<Self, String> {
        let in_c = |text: &str| CString::new(text).map_err(|_| "the token holds a NUL".to_owned());
        let extensions = extensions.iter().flat_map(|(name, value)| [in_c(name), in_c(value)]);
        Ok(Self { token: in_c(token)?, expires_at, extensions: extensions.collect::<Result<_, _>>()? })
    }

    /// # Safety
    /// `client` is alive.
    unsafe fn give_to(&self, client: Handle) -> Result<(), String> {
        let (mut extensions, mut complaint) = (Vec::from_iter(self.extensions.iter().map(|it| it.as_ptr())), [0; 256]);
        // SAFETY: the caller's promise. librdkafka copies the texts, and ends its complaint with a NUL.
        unsafe {
            let given = rd::rd_kafka_oauthbearer_set_token(
                client.0,
                self.token.as_ptr(),
                self.expires_at.0,
                c"siding".as_ptr(),
                extensions.as_mut_ptr(),
                extensions.len(),
                complaint.as_mut_ptr(),
                complaint.len(),
            );
            checked(given).map_err(|_| text(complaint.as_ptr()))
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Handle(*mut rd::rd_kafka_t);

// SAFETY: librdkafka's handles lock themselves.
unsafe impl Send for Handle {}

/// The clients that are alive, and their token.
#[derive(Default)]
pub struct Holders(Mutex<(Vec<Handle>, Option<Bearer>)>);

impl Holders {
    /// To each of them, and to those that are yet to come.
    pub fn give(&self, bearer: Bearer) -> Result<(), String> {
        let (clients, latest) = &mut *self.0.lock();
        // SAFETY: a client leaves the list, under this lock, before it is destroyed.
        clients.iter().try_for_each(|client| unsafe { bearer.give_to(*client) })?;
        *latest = Some(bearer);
        Ok(())
    }
}

/// A client that gets each new token, if its provider has any.
pub struct LoggedIn<T: Native> {
    client: T,
    holders: Option<Arc<Holders>>,
}

impl<T: Native> LoggedIn<T> {
    pub fn new(client: T, holders: Option<&Arc<Holders>>) -> Self {
        if let Some(holders) = holders {
            let ((clients, latest), handle) = (&mut *holders.0.lock(), Handle(client.native()));
            clients.push(handle);
            // SAFETY: `client` is alive. A token that it refuses has expired, and the next one will reach it.
            let _ = latest.as_ref().map(|bearer| unsafe { bearer.give_to(handle) });
        }
        Self { client, holders: holders.cloned() }
    }
}

impl<T: Native> Deref for LoggedIn<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.client
    }
}

impl<T: Native> Drop for LoggedIn<T> {
    fn drop(&mut self) {
        if let Some(holders) = &self.holders {
            holders.0.lock().0.retain(|handle| handle.0 != self.client.native());
        }
    }
}
