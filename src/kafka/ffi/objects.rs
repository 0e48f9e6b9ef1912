//! Owning librdkafka's objects, and copying out of them.

use std::{
    ffi::{CStr, c_char, c_void},
    slice,
};

use rdkafka::bindings as rd;

/// A librdkafka object that is destroyed when this is dropped.
pub struct Owned<T>(pub *mut T, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null, or ours to pass to `destroy` once.
    pub unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        (!pointer.is_null()).then(|| Self(pointer, destroy))
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: promised to `new`.
        unsafe { self.1(self.0) }
    }
}

// SAFETY: librdkafka's queues and topics lock themselves, and its other objects are used by one thread at a time.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

/// # Safety
/// `start` is null or points to `length` bytes that outlive `'a`.
pub unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start.cast(), length) })
}

/// # Safety
/// `start` is null or a C string.
pub unsafe fn text(start: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if start.is_null() { String::new() } else { unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned() }
}

pub fn checked(error: rd::rd_kafka_resp_err_t) -> Result<(), rdkafka::error::RDKafkaErrorCode> {
    if error == rd::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR { Ok(()) } else { Err(error.into()) }
}
