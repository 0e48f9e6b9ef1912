//! A browser that is sent to an address shows whatever comes back, so there a refusal is a page and not JSON.

use std::sync::Arc;

use askama::Template;
use axum::{
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use url::{Position, Url};

use super::{base_path, render, sign_in};
use crate::{api::Problem, auth::SignIn, config::Service};

#[derive(Template)]
#[template(path = "refusal.html")]
pub(super) struct Refusal<'a> {
    pub service: &'a Service,
    pub title: &'a str,
    pub faults: Vec<String>,
    pub advice: &'a str,
    /// Each with its label.
    pub links: Vec<(&'a str, &'a str)>,
    pub offers_sign_out: bool,
}

/// `text/html` among other types is not enough, since Java's HTTP client asks for that by default.
fn wants_page(request: &Request) -> bool {
    let accepted = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    request.method() == Method::GET && (accepted == "text/html" || accepted.contains("application/xhtml+xml"))
}

/// The page of this console whose link was followed.
fn referring_page(sign_in: &SignIn, headers: &HeaderMap) -> Option<String> {
    let url: Url = headers.get(header::REFERER)?.to_str().ok()?.parse().ok()?;
    let is_own = sign_in.browser().is_own_origin(&url.origin().ascii_serialization(), headers);
    let page = base_path::without(sign_in.settings().service.base(), &url[Position::BeforePath..])?;
    (is_own && !page.starts_with("/sign-in")).then(|| sign_in::own_path(&page).into())
}

fn sentence(text: &str) -> String {
    let mut letters = text.trim_end_matches('.').chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

/// The status stays, so that a browser never saves such a page as the file that was asked for.
pub(super) async fn as_pages(State(sign_in): State<Arc<SignIn>>, request: Request, next: Next) -> Response {
    if !wants_page(&request) {
        return next.run(request).await;
    }
    let (uri, back) = (request.uri().clone(), referring_page(&sign_in, request.headers()));
    let response = next.run(request).await;
    let (status, problem) = (response.status(), response.extensions().get::<Problem>());
    let is_mistyped = matches!(status, StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED);
    let (title, fault) = match problem {
        _ if is_mistyped && !uri.path().starts_with("/api/") => {
            ("No such page", format!("There is no page at {}. Check the address.", uri.path()))
        }
        Some(problem) => ("That did not work", sentence(problem.for_people())),
        None => return response,
    };
    let page = if status == StatusCode::UNAUTHORIZED {
        let here = uri.path_and_query().map_or("/", |path| path.as_str());
        sign_in::page(&sign_in, back.as_deref().unwrap_or(here), "", back.is_some().then(|| sign_in::ENDED.into()))
    } else {
        let links =
            back.as_deref().map(|back| (back, "Go back")).into_iter().chain([("/", "See the overview")]).collect();
        let service = &sign_in.settings().service;
        render::html(&Refusal { service, title, faults: vec![fault], advice: "", links, offers_sign_out: false })
    };
    let mut page = render::protect((status, page).into_response()).await;
    for name in [header::WWW_AUTHENTICATE, header::RETRY_AFTER, header::ALLOW] {
        page.headers_mut().extend(response.headers().get(&name).map(|value| (name.clone(), value.clone())));
    }
    page
}
