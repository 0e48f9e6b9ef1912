//! The route that external systems already use to queue a message for Maximo.

use axum::{
    Json,
    extract::Request,
    http::{HeaderMap, StatusCode, header},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Problem,
    extract::{Path, Upload, query_pairs},
    parked::RawBytes,
    problem::Answer,
    queues::content_type,
};
use crate::{
    auth::Caller,
    config::{Auth, EsqueueRoute},
    model::Header,
    ops::{Envelope, Sent, Session},
    source::esqueue::login,
};

pub(super) const ROUTE: &str = "/meaweb/esqueue/{system}/{service}";

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(post_to_esqueue))
}

/// Takes a token in each way that Maximo takes a key or a password. A user's name is the token's.
pub(super) fn caller(auth: &Auth, request: &Request) -> Result<Caller, Problem> {
    let header = |name| request.headers().get(name).map(|value| value.as_bytes().trim_ascii());
    let scheme = |name: &str| {
        let (scheme, rest) = header("authorization")?.split_at_checked(name.len())?;
        scheme.eq_ignore_ascii_case(name.as_bytes()).then_some(rest.trim_ascii())
    };
    let query = query_pairs(request.uri().query());
    let in_query = query.iter().find(|(name, _)| name == "apikey").map(|(_, key)| &key[..]);
    let found = match header("apikey").or(in_query).or_else(|| scheme("bearer ")) {
        Some(token) => Caller::with_token(auth, token),
        None => header("maxauth").or_else(|| scheme("basic ")).and_then(login).and_then(|(user, password)| {
            Caller::with_token(auth, &password).filter(|caller| caller.name().eq_ignore_ascii_case(&user))
        }),
    };
    let remedy = "send a token of [auth.tokens] as apikey, or its name and the token as maxauth or Basic";
    found.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, format!("the login is missing or wrong; {remedy}")))
}

/// Queue a message, as Maximo's esqueue does
///
/// The `esqueue` source picks the queue. The token may also be sent as `apikey`, or as the password of `maxauth` or Basic.
#[utoipa::path(post, path = "/meaweb/esqueue/{system}/{service}", tag = "queues",
    params(("system" = String, Path, description = "The external system"), ("service" = String, Path, description = "The enterprise service")),
    request_body(content = RawBytes, content_type = "application/octet-stream"),
    responses((status = 200, description = "Every in-sync replica has it", body = Sent)))]
async fn post_to_esqueue(
    session: Session,
    Path((system, service)): Path<(String, String)>,
    headers: HeaderMap,
    upload: Upload,
) -> Answer<Sent> {
    let EsqueueRoute { queue, split, .. } = session.esqueue(&system, &service)?;
    if headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body without a Content-Encoding"));
    }
    let (limit, limit_name) = session.whole_limit(queue, split.as_ref())?;
    let (payload, _room) = upload.read(limit, limit_name).await?;
    if payload.is_empty() {
        return Err(Problem::invalid("the body is empty; it must be the message"));
    }
    let names = [("system", system), ("interface", service)];
    let names = names.map(|(name, value)| Header { name: name.into(), value: Some(value.into()) });
    let envelope = Envelope { key: None, headers: names.into_iter().chain(content_type(&headers)).collect() };
    Ok(Json(session.send(queue, envelope, payload, split.as_ref()).await?))
}
