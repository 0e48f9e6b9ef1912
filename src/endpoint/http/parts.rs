//! What a message adds to the end point's own request.

use std::sync::Arc;

use bytes::Bytes;
use reqwest::{
    Method, Url,
    header::{HeaderName, HeaderValue},
};

use super::{address::Address, headers::Headers};

/// What the requests of an end point, or of one route to it, have in common.
pub(super) struct Shape {
    pub(super) method: Method,
    pub(super) address: Address,
    pub(super) headers: Headers,
}

pub struct Parts {
    pub(super) key: Option<Bytes>,
    pub(super) content_type: HeaderValue,
    /// Set if the payload goes in a batch and is JSON.
    pub is_json: bool,
    /// `None` without a route's changes, templates and forwarded headers.
    pub(super) rendered: Option<Box<Rendered>>,
}

pub(super) struct Rendered {
    pub(super) shape: Arc<Shape>,
    pub(super) url: Option<Url>,
    pub(super) headers: Vec<(HeaderName, HeaderValue)>,
    pub(super) forwarded: Vec<(HeaderName, HeaderValue)>,
    /// Of `shape`, `url` and `headers`.
    pub(super) hash: u64,
}

impl Parts {
    pub fn batch_key(&self) -> u64 {
        self.rendered.as_ref().map_or(0, |rendered| rendered.hash)
    }

    pub fn size(&self) -> usize {
        let Some(Rendered { url, headers, forwarded, .. }) = self.rendered.as_deref() else { return 0 };
        let headers: usize = headers.iter().chain(forwarded).map(|header| size_of_val(header) + header.1.len()).sum();
        size_of::<Rendered>() + url.as_ref().map_or(0, |url| url.as_str().len()) + headers
    }

    pub(super) fn forwarded(&self) -> &[(HeaderName, HeaderValue)] {
        self.rendered.as_ref().map_or(&[], |rendered| &rendered.forwarded)
    }
}
