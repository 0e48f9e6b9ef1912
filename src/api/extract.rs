//! Reads the parts of a request within stated limits, and refuses with a problem that names the field.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, HttpBody as _},
    extract::{self, FromRequest, FromRequestParts, Request},
    http::{StatusCode, request::Parts},
};
use bytes::Bytes;
use http_body_util::BodyExt as _;
use serde::de::DeserializeOwned;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout, timeout_at},
};

use super::{Problem, server::STALL_LIMIT};
use crate::ops::{Paging, Session};

const JSON_LIMIT: u64 = 128 << 10;
/// A body has [`STALL_LIMIT`], and a second more for this many bytes received.
const SLOWEST_RATE: usize = 32 << 10;
/// The payloads that may be in memory at once, in KiB. One that is larger comes alone.
const UPLOAD_KIB: u32 = 64 << 10;

impl<S: Sync> FromRequestParts<S> for Session {
    type Rejection = Problem;
    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts.extensions.remove().ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "this route needs a caller"))
    }
}

pub(super) struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;
    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| Problem::invalid(rejection.body_text()))
    }
}

/// The query string's names and values, byte for byte and in order.
pub(super) fn query_pairs(query: Option<&str>) -> Vec<(Bytes, Bytes)> {
    let decode = |text: &str| percent_encoding::percent_decode_str(&text.replace('+', " ")).collect::<Bytes>();
    let pairs = query.unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
    pairs
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        .map(|(name, value)| (decode(name), decode(value)))
        .collect()
}

pub(super) fn parse_query<T: DeserializeOwned>(query: &str) -> Result<T, Problem> {
    let fields = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(query.as_bytes()));
    serde_path_to_error::deserialize(fields).map_err(|error| Problem::invalid(format!("in the query, {error}")))
}

pub(super) struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;
    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parse_query(parts.uri.query().unwrap_or_default()).map(Self)
    }
}

/// A list's own parameters, and its paging.
pub(super) struct Listing<T>(pub T, pub Paging);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Listing<T> {
    type Rejection = Problem;
    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let (paging, own): (Vec<_>, Vec<_>) =
            pairs.partition(|pair| pair.starts_with("limit=") || pair.starts_with("after="));
        Ok(Self(parse_query(&own.join("&"))?, parse_query(&paging.join("&"))?))
    }
}

/// A JSON object, whatever the Content-Type says. No body at all is an empty object.
pub(super) struct Object<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Object<T> {
    type Rejection = Problem;
    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        // `?partition=1` or `?dry_run=true`, if ignored, would do more than was meant.
        if request.uri().query().is_some_and(|query| !query.is_empty()) {
            return Err(Problem::invalid("this route takes its arguments in a JSON body, not in the query"));
        }
        let body = read(request.into_body(), JSON_LIMIT, "the limit for JSON").await?;
        let json = match body.trim_ascii() {
            [] => &b"{}"[..],
            json @ [b'{', ..] => json,
            _ => return Err(Problem::invalid("the body must be a JSON object")),
        };
        let invalid = |error: &dyn std::fmt::Display| Problem::invalid(format!("in the body, {error}"));
        let mut parser = serde_json::Deserializer::from_slice(json);
        let object = serde_path_to_error::deserialize(&mut parser).map_err(|error| invalid(&error))?;
        parser.end().map(|()| Self(object)).map_err(|error| invalid(&error))
    }
}

async fn read(mut body: Body, limit: u64, limit_name: &str) -> Result<Bytes, Problem> {
    let too_large =
        || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {limit} bytes, {limit_name}"));
    let too_slow = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly; send it again");
    if body.size_hint().lower() > limit {
        return Err(too_large());
    }
    let (started, mut bytes) = (Instant::now(), Vec::with_capacity(body.size_hint().lower() as usize));
    loop {
        let earned = started + Duration::from_secs((bytes.len() / SLOWEST_RATE) as u64);
        let Some(frame) = timeout_at(earned.min(Instant::now()) + STALL_LIMIT, body.frame()).await.map_err(too_slow)?
        else {
            return Ok(bytes.into());
        };
        let frame = frame.map_err(|_| Problem::invalid("the body broke off; send it again"))?;
        bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        if bytes.len() as u64 > limit {
            return Err(too_large());
        }
    }
}

#[derive(Clone)]
pub(super) struct UploadBudget(Arc<Semaphore>);

impl Default for UploadBudget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(UPLOAD_KIB as usize)))
    }
}

/// A payload that has not been read yet, since its limit depends on the queue.
pub(super) struct Upload {
    body: Body,
    budget: UploadBudget,
}

impl<S: Sync> FromRequest<S> for Upload {
    type Rejection = Problem;
    async fn from_request(mut request: Request, _: &S) -> Result<Self, Problem> {
        Ok(Self { budget: request.extensions_mut().remove().unwrap_or_default(), body: request.into_body() })
    }
}

impl Upload {
    /// Keep the permit for as long as the bytes.
    pub async fn read(self, limit: u64, limit_name: &str) -> Result<(Bytes, OwnedSemaphorePermit), Problem> {
        // One that says it is too large is refused unread, and needs no room.
        let expected = self.body.size_hint().exact().map_or(limit, |length| if length > limit { 0 } else { length });
        let room = self.budget.0.acquire_many_owned((expected >> 10).min(UPLOAD_KIB.into()) as u32);
        let Ok(Ok(permit)) = timeout(STALL_LIMIT, room).await else {
            return Err(Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "too many large bodies at once; try again shortly",
            ));
        };
        Ok((read(self.body, limit, limit_name).await?, permit))
    }
}
