//! Every request passes here first. Unless a route is named in this file, reading it needs a viewer and anything else
//! an operator, so a route whose handler forgets to check is still closed.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{MatchedPath, Request},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use percent_encoding::percent_decode;

use super::{Problem, esqueue};
use crate::{
    auth::{Caller, Jar, Permission, SignIn},
    config::Auth,
    model::is_loopback_host,
    ops::Ops,
};

/// Without `[auth]`, who the caller says they are, for the audit trail.
pub const USER_HEADER: &str = "siding-user";
/// The console sends the name that its page shows, percent-encoded. The cookie may since have become someone else's.
const SHOWN_USER_HEADER: &str = "siding-shown-user";

/// The routes that leave out what messages hold for a caller who may not read that.
const FOR_MONITORS: &[&str] = &[
    "/metrics",
    "/api/openapi.json",
    "/api/v1/actions/{id}",
    "/api/v1/actions/{id}/messages",
    "/api/v1/alerts",
    "/api/v1/audit",
    "/api/v1/audit/export.csv",
    "/api/v1/audit/export.jsonl",
    "/api/v1/endpoints",
    "/api/v1/error-groups",
    "/api/v1/nodes",
    "/api/v1/paces",
    "/api/v1/parked",
    "/api/v1/parked/{id}",
    "/api/v1/parked/{id}/followers",
    "/api/v1/queues",
    "/api/v1/queues/{queue}",
    "/api/v1/queues/{queue}/runs",
    "/api/v1/rates",
    "/api/v1/rules",
    "/api/v1/shadow",
    "/api/v1/sources",
    "/api/v1/systems",
];

/// `None` for a route that is open to all.
pub(super) fn needed(method: &Method, route: &str) -> Option<Permission> {
    match (method.as_str(), route) {
        ("GET" | "HEAD", "/healthz" | "/readyz") => None,
        ("POST", "/api/v1/queues/{queue}/messages" | "/api/v1/queues/{queue}/messages/lines" | esqueue::ROUTE) => {
            Some(Permission::Send)
        }
        ("GET" | "HEAD", route) if FOR_MONITORS.contains(&route) => Some(Permission::View),
        ("POST", "/api/v1/parked/outcomes") => Some(Permission::View),
        ("GET" | "HEAD", _) | ("POST", "/api/v1/tracking/reconcile") => Some(Permission::Read),
        _ => Some(Permission::Operate),
    }
}

pub(super) async fn admit(
    Extension(ops): Extension<Arc<Ops>>,
    Extension(sign_in): Extension<Arc<SignIn>>,
    request: Request,
    next: Next,
) -> Response {
    let takes_basic = request.extensions().get::<MatchedPath>().is_some_and(|route| route.as_str() == esqueue::ROUTE);
    let mut response = pass(&ops, &sign_in, request, next).await.into_response();
    if takes_basic && response.status() == StatusCode::UNAUTHORIZED {
        // Java and .NET clients send a password only once they have been asked for one.
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"siding\""));
    }
    // Answers hold users' text, which a browser must never run, frame or keep.
    for (name, value) in [
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'; sandbox"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn pass(ops: &Arc<Ops>, sign_in: &SignIn, mut request: Request, next: Next) -> Result<Response, Problem> {
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    if let Some(permission) = needed(request.method(), route) {
        let headers = request.headers();
        let has_cookie = sign_in.browser().cookie(headers, Jar::Session).is_some();
        let caller = match &ops.settings().auth {
            Some(auth) if route == esqueue::ROUTE => esqueue::caller(auth, &request)?,
            Some(_) if headers.contains_key(SHOWN_USER_HEADER) => signed_in(sign_in, request.method(), headers).await?,
            Some(auth) => match bearer(auth, headers) {
                // A proxy may put its own login into Authorization.
                Err(_) if has_cookie => signed_in(sign_in, request.method(), headers).await?,
                caller => caller?,
            },
            None => local(headers)?,
        };
        let caller =
            if matches!(permission, Permission::View | Permission::Read) { caller.into_reader() } else { caller };
        caller.may(permission)?;
        request.extensions_mut().insert(ops.session(caller));
    }
    // On a task of its own, an action is not cut short, nor a turn given back early, by a client that hangs up.
    let failed = |_| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the request failed; the service's log says why");
    tokio::spawn(next.run(request)).await.map_err(failed)
}

/// A browser sends its cookie with a request that any site makes, so a change must also come from our own page.
async fn signed_in(sign_in: &SignIn, method: &Method, headers: &HeaderMap) -> Result<Caller, Problem> {
    if !method.is_safe() && !sign_in.browser().is_same_origin(headers) {
        return Err(Problem::new(StatusCode::FORBIDDEN, "a sign-in serves only the console's own pages; use a token"));
    }
    let caller = sign_in.caller(headers).await;
    let caller = caller.map_err(|error| Problem::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
    let caller =
        caller.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "your sign-in has ended; sign in again"))?;
    let is_another = |shown: &HeaderValue| percent_decode(shown.as_bytes()).ne(caller.name().bytes());
    if headers.get(SHOWN_USER_HEADER).is_some_and(is_another) {
        let detail =
            format!("this browser is now signed in as {}, so nothing was done; reload the page", caller.name());
        return Err(Problem::new(StatusCode::UNAUTHORIZED, detail));
    }
    Ok(caller)
}

fn bearer(auth: &Auth, headers: &HeaderMap) -> Result<Caller, Problem> {
    let refused = |detail| Problem::new(StatusCode::UNAUTHORIZED, detail);
    let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(7));
    let (_, token) = credentials
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "))
        .ok_or_else(|| refused("this needs a token, sent as Authorization: Bearer TOKEN"))?;
    Caller::with_token(auth, token.trim_ascii())
        .ok_or_else(|| refused("the token is not one of those in [auth.tokens]"))
}

/// A web page can reach loopback through its visitor's browser, by a form or by pointing its own name there.
fn local(headers: &HeaderMap) -> Result<Caller, Problem> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let refused = |what: &str| {
        let remedy = "without [auth] the service answers only this machine; use localhost, or add [auth.tokens.NAME]";
        Problem::new(StatusCode::FORBIDDEN, format!("the request's {what} is foreign, and {remedy}"))
    };
    let host = text("host").filter(|host| is_loopback(host)).ok_or_else(|| refused("Host"))?;
    let is_own = |origin: &str| {
        ["http", "https"].iter().any(|scheme| origin.eq_ignore_ascii_case(&format!("{scheme}://{host}")))
    };
    if text("origin").is_some_and(|origin| !is_own(origin)) {
        return Err(refused("Origin"));
    }
    let is_name = |user: &&str| (1..=64).contains(&user.len()) && user.bytes().all(|byte| byte.is_ascii_graphic());
    Ok(Caller::local(text(USER_HEADER).filter(is_name)))
}

fn is_loopback(host: &str) -> bool {
    !host.contains('@') && host.parse::<Authority>().is_ok_and(|authority| is_loopback_host(authority.host()))
}

#[cfg(test)]
mod tests {
    use super::is_loopback;

    #[test]
    fn only_this_machines_own_names_are_loopback() {
        for host in ["localhost", "LOCALHOST:8480", "127.0.0.1:1", "127.8.8.8", "[::1]:8480", "[::ffff:127.0.0.1]"] {
            assert!(is_loopback(host), "{host}");
        }
        for host in ["", "example.com", "localhost.example.com", "127.0.0.1.example.com:80", "a@localhost", "0.0.0.0"] {
            assert!(!is_loopback(host), "{host}");
        }
    }
}
