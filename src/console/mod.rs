//! The operator's console. This module serves its pages and signs people in; the pages' scripts do everything else
//! through the HTTP API, so the console can do nothing that the API would refuse.

mod assets;
mod render;
mod sign_in;

use std::sync::Arc;

use askama::Template;
use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, HeaderValue, Uri, header},
    middleware,
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};

use crate::auth::{Caller, OIDC_CALLBACK, PASSWORD_LIMIT, Permission, SignIn};

/// Trusted Types make the browser itself refuse to turn any string into markup, so users' text can only be text.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

struct Page {
    route: &'static str,
    /// The entry of the menu that it belongs under.
    section: &'static str,
    /// Its file in assets/, which draws it.
    script: &'static str,
}

/// The menu has the first page of each section.
const PAGES: &[Page] = &[
    Page { route: "/", section: "Overview", script: "overview.js" },
    Page { route: "/parked", section: "Reprocessing", script: "reprocessing.js" },
    Page { route: "/parked/{id}", section: "Reprocessing", script: "message.js" },
    Page { route: "/instances", section: "Instances", script: "instances.js" },
    Page { route: "/queues/{queue}", section: "Instances", script: "instances.js" },
    Page { route: "/endpoints", section: "End points", script: "endpoints.js" },
    Page { route: "/tracking", section: "Tracking", script: "tracking.js" },
    Page { route: "/browse", section: "Browse", script: "browse.js" },
    Page { route: "/alerts", section: "Alerts", script: "alerts.js" },
    Page { route: "/nodes", section: "Nodes", script: "nodes.js" },
    Page { route: "/audit", section: "Audit", script: "audit.js" },
];

#[derive(Template)]
#[template(path = "page.html")]
struct Frame<'a> {
    service: &'a str,
    page: &'a Page,
    menu: Vec<&'a Page>,
    user: Option<&'a str>,
    role: &'a str,
}

pub fn router(sign_in: Arc<SignIn>) -> Router {
    let pages = PAGES.iter().fold(Router::new(), |router, page| {
        router.route(page.route, get(move |sign_in, uri, headers| show(page, sign_in, uri, headers)))
    });
    pages
        .route("/assets/{name}", get(assets::serve))
        .route("/sign-in", get(sign_in::form).post(sign_in::with_password))
        .route("/sign-in/oidc", get(sign_in::begin_oidc))
        .route(OIDC_CALLBACK, get(sign_in::finish_oidc))
        .route("/sign-out", post(sign_in::sign_out))
        .layer(DefaultBodyLimit::max(16 * PASSWORD_LIMIT))
        .layer(middleware::map_response(protect))
        .with_state(sign_in)
}

async fn protect(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn show(page: &'static Page, State(sign_in): State<Arc<SignIn>>, uri: Uri, headers: HeaderMap) -> Response {
    let here = uri.path_and_query().map_or("/", |path| path.as_str());
    let caller = match sign_in.settings().auth {
        None => None,
        Some(_) => match sign_in.caller(&headers).await {
            Ok(Some(caller)) => Some(caller),
            Ok(None) => return Redirect::to(&sign_in::leading_to("/sign-in", here)).into_response(),
            Err(error) => return sign_in::refusal(&sign_in, here, "", &error),
        },
    };
    let operates = caller.as_ref().is_none_or(|caller| caller.may(Permission::Operate).is_ok());
    let mut menu = Vec::from_iter(PAGES);
    menu.dedup_by_key(|page| page.section);
    let (user, role) = (caller.as_ref().map(Caller::name), if operates { "operator" } else { "viewer" });
    render::html(&Frame { service: &sign_in.settings().service.name, page, menu, user, role })
}
