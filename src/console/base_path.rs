//! Lets the console and the API live under the path of `public_url`, whether or not a proxy takes that path off.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderValue, header::LOCATION},
    middleware::Next,
    response::Response,
};

use crate::auth::SignIn;

/// `address` is a path with any query.
pub(super) fn without(base: &str, address: &str) -> Option<String> {
    let rest = address.strip_prefix(base).filter(|rest| rest.is_empty() || rest.starts_with(['/', '?']))?;
    Some(if rest.starts_with('/') { rest.into() } else { format!("/{rest}") })
}

/// Routes, and the addresses that they lead to, know nothing of the path.
pub(super) async fn translate(State(sign_in): State<Arc<SignIn>>, mut request: Request, next: Next) -> Response {
    let base = sign_in.settings().service.base().to_owned();
    if base.is_empty() {
        return next.run(request).await;
    }
    if let Some(inner) =
        request.uri().path_and_query().and_then(|address| without(&base, address.as_str())?.parse().ok())
    {
        *request.uri_mut() = inner;
    }
    let mut response = next.run(request).await;
    if let Some(location) = response.headers_mut().get_mut(LOCATION).filter(|to| to.as_bytes().starts_with(b"/"))
        && let Ok(outer) = HeaderValue::from_bytes(&[base.as_bytes(), location.as_bytes()].concat())
    {
        *location = outer;
    }
    response
}
