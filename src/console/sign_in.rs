//! The sign-in page, and the routes that start and end a sign-in.

use std::{collections::HashMap, sync::Arc, time::Duration};

use askama::Template;
use axum::{
    Json,
    body::Bytes,
    extract::{FromRequest as _, Query, Request, State},
    http::{HeaderMap, StatusCode, header},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::auth::{Caller, Jar, SESSION_LIFE, SignIn, SignInError, SignedOut};

/// How long someone may stay at the provider.
const OIDC_LIFE: Duration = Duration::from_secs(600);
const FORM_WAIT: Duration = Duration::from_secs(10);
const NEXT_LIMIT: usize = 1000;
pub(super) const ENDED: &str = "Your sign-in has ended. Sign in again to carry on.";

type Service = State<Arc<SignIn>>;
type Fields = HashMap<String, String>;

#[derive(Template)]
#[template(path = "sign-in.html")]
struct Form<'a> {
    service: &'a crate::config::Service,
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
pub(super) fn own_path(next: &str) -> &str {
    let is_plain = next.len() <= NEXT_LIMIT && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && next.starts_with('/') && !next.starts_with("//") { next } else { "/" }
}

pub(super) fn leading_to(route: &str, next: &str) -> String {
    match own_path(next) {
        "/" => route.into(),
        next => format!("{route}?next={}", utf8_percent_encode(next, NON_ALPHANUMERIC)),
    }
}

pub(super) fn page(sign_in: &SignIn, next: &str, name: &str, problem: Option<String>) -> Response {
    let settings = sign_in.settings();
    let (service, auth) = (&settings.service, &settings.auth);
    // The provider returns to the public address, and the cookie must have been set there.
    let has_oidc = auth.as_ref().is_some_and(|auth| auth.oidc.is_some());
    let oidc = has_oidc.then(|| leading_to(&service.link("/sign-in/oidc"), next));
    let has_users = auth.as_ref().is_some_and(|auth| !auth.users.is_empty());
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
        Some(_) => page(&sign_in, field(&query, "next"), "", query.contains_key("ended").then(|| ENDED.into())),
    }
}

/// Without `[auth]` there is no caller.
pub(super) fn role(caller: Option<&Caller>) -> &'static str {
    caller.map_or("operator", |caller| caller.role().as_str())
}

/// Whom a page would be drawn for now, or null. An open tab asks, since another tab may have changed that.
pub(super) async fn current(State(sign_in): Service, headers: HeaderMap) -> Response {
    let shown =
        |caller: Option<&Caller>| serde_json::json!({ "user": caller.map_or("", Caller::name), "role": role(caller) });
    if sign_in.settings().auth.is_none() {
        return Json(shown(None)).into_response();
    }
    match sign_in.caller(&headers).await {
        Ok(caller) => Json(caller.as_ref().map(|caller| shown(Some(caller)))).into_response(),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()).into_response(),
    }
}

pub(super) async fn with_password(State(sign_in): Service, request: Request) -> Response {
    let headers = request.headers().clone();
    if !sign_in.browser().is_same_origin(&headers) {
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
    let token = sign_in.with_password(&headers, field(&form, "name"), field(&form, "password").into()).await;
    conclude(&sign_in, field(&form, "next"), field(&form, "name"), token)
}

pub(super) async fn begin_oidc(State(sign_in): Service, Query(query): Query<Fields>, headers: HeaderMap) -> Response {
    let (next, browser) = (own_path(field(&query, "next")), sign_in.browser());
    let (url, state, secret) = match sign_in.begin_oidc().await {
        Ok(begun) => begun,
        Err(error) => return refusal(&sign_in, next, "", &error),
    };
    let kept = format!("{secret}.{}", BASE64_URL_SAFE_NO_PAD.encode(next));
    let added = browser.set_cookie(Jar::Oidc(&state), &kept, OIDC_LIFE);
    let dropped =
        browser.crowded_out(&headers, &added).into_iter().map(|jar| browser.set_cookie(jar, "", Duration::ZERO));
    let cookies = Vec::from_iter(dropped.chain([added]).map(|cookie| (header::SET_COOKIE, cookie)));
    (AppendHeaders(cookies), Redirect::to(&url)).into_response()
}

pub(super) async fn finish_oidc(State(sign_in): Service, Query(query): Query<Fields>, headers: HeaderMap) -> Response {
    let (state, browser) = (field(&query, "state"), sign_in.browser());
    let kept = browser.cookie(&headers, Jar::Oidc(state));
    let (secret, next) = kept.and_then(|kept| kept.split_once('.')).unwrap_or_default();
    let next = BASE64_URL_SAFE_NO_PAD.decode(next).unwrap_or_default();
    let error = query.get("error_description").map_or(field(&query, "error"), String::as_str);
    let answer = query.get("code").map(String::as_str).ok_or(error);
    let token = sign_in.finish_oidc(&headers, secret, state, answer).await;
    let spent = kept.map(|_| (header::SET_COOKIE, browser.set_cookie(Jar::Oidc(state), "", Duration::ZERO)));
    (AppendHeaders(spent), conclude(&sign_in, &String::from_utf8_lossy(&next), "", token)).into_response()
}

/// The browser loses its cookie whatever the database says, since its user may be about to walk away.
pub(super) async fn sign_out(State(sign_in): Service, headers: HeaderMap) -> Response {
    if !sign_in.browser().is_same_origin(&headers) {
        return refusal(&sign_in, "/", "", &foreign());
    }
    let rest = match sign_in.close(&headers).await {
        SignedOut::Everywhere => return with_cookie(&sign_in, (Jar::Session, "", Duration::ZERO), "/sign-in"),
        SignedOut::Here => "this node will end the sign-in there as soon as it does",
        SignedOut::NotAtAll => "a copy of the sign-in's cookie would work until it expires",
    };
    let told = format!("This browser is signed out. The database does not answer; {rest}.");
    let cookie = [(header::SET_COOKIE, sign_in.browser().set_cookie(Jar::Session, "", Duration::ZERO))];
    (StatusCode::ACCEPTED, cookie, page(&sign_in, "/", "", Some(told))).into_response()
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
