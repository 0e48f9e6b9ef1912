//! The sign-in page, and the routes that start and end a sign-in.

use std::{collections::HashMap, sync::Arc, time::Duration};

use askama::Template;
use axum::{
    body::Bytes,
    extract::{FromRequest as _, Query, Request, State},
    http::{HeaderMap, StatusCode, header},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::auth::{Jar, SESSION_LIFE, SignIn, SignInError};

/// How long someone may stay at the provider.
const OIDC_LIFE: Duration = Duration::from_secs(600);
const FORM_WAIT: Duration = Duration::from_secs(10);
const NEXT_LIMIT: usize = 1000;

type Service = State<Arc<SignIn>>;
type Fields = HashMap<String, String>;

#[derive(Template)]
#[template(path = "sign-in.html")]
struct Form<'a> {
    service: &'a str,
    next: &'a str,
    name: &'a str,
    problem: Option<String>,
    has_users: bool,
    oidc: Option<String>,
}

fn field<'a>(fields: &'a Fields, name: &str) -> &'a str {
    fields.get(name).map_or("", String::as_str)
}

/// `next` comes from a link that anyone can write, so it must be a path on this site.
fn own_path(next: &str) -> &str {
    let is_plain = next.len() <= NEXT_LIMIT && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && next.starts_with('/') && !next.starts_with("//") { next } else { "/" }
}

pub(super) fn leading_to(route: &str, next: &str) -> String {
    match own_path(next) {
        "/" => route.into(),
        next => format!("{route}?next={}", utf8_percent_encode(next, NON_ALPHANUMERIC)),
    }
}

fn page(sign_in: &SignIn, next: &str, name: &str, problem: Option<String>) -> Response {
    let settings = sign_in.settings();
    let (service, auth) = (&settings.service, &settings.auth);
    // The provider returns to the public address, and the cookie must have been set there.
    let start = service.public_url.as_ref().and_then(|url| url.join("/sign-in/oidc").ok());
    let has_oidc = auth.as_ref().is_some_and(|auth| auth.oidc.is_some());
    let oidc = start.filter(|_| has_oidc).map(|start| leading_to(start.as_str(), next));
    let (service, has_users) = (&service.name, auth.as_ref().is_some_and(|auth| !auth.users.is_empty()));
    super::render::html(&Form { service, next: own_path(next), name, problem, has_users, oidc })
}

pub(super) fn refusal(sign_in: &SignIn, next: &str, name: &str, error: &SignInError) -> Response {
    let (status, wait) = match error {
        SignInError::Refused(_) => (StatusCode::FORBIDDEN, None),
        SignInError::Throttled(left) => (StatusCode::TOO_MANY_REQUESTS, Some(left.as_secs() + 1)),
        SignInError::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, Some(5)),
    };
    let wait = AppendHeaders(wait.map(|seconds| (header::RETRY_AFTER, seconds.to_string())));
    (status, wait, page(sign_in, next, name, Some(error.to_string()))).into_response()
}

fn foreign() -> SignInError {
    SignInError::Refused("That request came from another site, so it was ignored.".into())
}

fn with_cookie(sign_in: &SignIn, (jar, value, life): (Jar, &str, Duration), to: &str) -> Response {
    ([(header::SET_COOKIE, sign_in.browser().set_cookie(jar, value, life))], Redirect::to(to)).into_response()
}

fn conclude(sign_in: &SignIn, next: &str, name: &str, token: Result<String, SignInError>) -> Response {
    match token {
        Ok(token) => with_cookie(sign_in, (Jar::Session, &token, SESSION_LIFE), own_path(next)),
        Err(error) => refusal(sign_in, next, name, &error),
    }
}

pub(super) async fn form(State(sign_in): Service, Query(query): Query<Fields>) -> Response {
    match sign_in.settings().auth {
        None => Redirect::to("/").into_response(),
        Some(_) => page(&sign_in, field(&query, "next"), "", None),
    }
}

pub(super) async fn with_password(State(sign_in): Service, request: Request) -> Response {
    if !sign_in.browser().is_same_origin(request.headers()) {
        return refusal(&sign_in, "/", "", &foreign());
    }
    let Ok(Ok(body)) = tokio::time::timeout(FORM_WAIT, Bytes::from_request(request, &())).await else {
        return refusal(
            &sign_in,
            "/",
            "",
            &SignInError::Refused("The form was too long or too slow. Try again.".into()),
        );
    };
    let form: Fields = url::form_urlencoded::parse(&body).into_owned().collect();
    let token = sign_in.with_password(field(&form, "name"), field(&form, "password").into()).await;
    conclude(&sign_in, field(&form, "next"), field(&form, "name"), token)
}

pub(super) async fn begin_oidc(State(sign_in): Service, Query(query): Query<Fields>) -> Response {
    let next = own_path(field(&query, "next"));
    match sign_in.begin_oidc().await {
        Ok((url, secret)) => {
            let kept = format!("{secret}.{}", utf8_percent_encode(next, NON_ALPHANUMERIC));
            with_cookie(&sign_in, (Jar::Oidc, &kept, OIDC_LIFE), &url)
        }
        Err(error) => refusal(&sign_in, next, "", &error),
    }
}

pub(super) async fn finish_oidc(State(sign_in): Service, Query(query): Query<Fields>, headers: HeaderMap) -> Response {
    let (secret, next) =
        sign_in.browser().cookie(&headers, Jar::Oidc).and_then(|kept| kept.split_once('.')).unwrap_or_default();
    let error = query.get("error_description").map_or(field(&query, "error"), String::as_str);
    let answer = query.get("code").map(String::as_str).ok_or(error);
    let token = sign_in.finish_oidc(secret, field(&query, "state"), answer).await;
    let spent = AppendHeaders([(header::SET_COOKIE, sign_in.browser().set_cookie(Jar::Oidc, "", Duration::ZERO))]);
    (spent, conclude(&sign_in, &percent_decode_str(next).decode_utf8_lossy(), "", token)).into_response()
}

pub(super) async fn sign_out(State(sign_in): Service, headers: HeaderMap) -> Response {
    let closed =
        if sign_in.browser().is_same_origin(&headers) { sign_in.close(&headers).await } else { Err(foreign()) };
    match closed {
        Ok(()) => with_cookie(&sign_in, (Jar::Session, "", Duration::ZERO), "/sign-in"),
        Err(error) => refusal(&sign_in, "/", "", &error),
    }
}

#[cfg(test)]
mod tests {
    use super::own_path;

    #[test]
    fn a_sign_in_leads_only_to_this_site() {
        assert_eq!(own_path("/parked?queue=cqin&text=a%20b"), "/parked?queue=cqin&text=a%20b");
        for next in ["", "parked", "//example.com", "/\\example.com", "/\t/example.com", "https://example.com", "/é"] {
            assert_eq!(own_path(next), "/", "{next:?}");
        }
    }
}
