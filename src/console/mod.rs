//! The operator's console. This module serves its pages and signs people in; the pages' scripts do everything else
//! through the HTTP API, so the console can do nothing that the API would refuse.

mod assets;
mod base_path;
mod parameters;
mod refusals;
mod render;
mod sign_in;

use std::sync::Arc;

use askama::Template;
use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode, Uri, header},
    middleware,
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use utoipa::IntoParams as _;

use self::{parameters::Misfit, refusals::Refusal};
use crate::{
    auth::{Caller, OIDC_CALLBACK, PASSWORD_LIMIT, Permission, SignIn, SignInError},
    config::Service,
    model::Filter,
};

struct Page {
    route: &'static str,
    /// The entry of the menu that it belongs under.
    section: &'static str,
    /// Its file in assets/, which draws it.
    script: &'static str,
    /// All that its script reads from the query. An address with any other is refused.
    parameters: &'static [&'static str],
}

/// Among a page's parameters, it stands for each field of a [`Filter`].
const FILTER: &str = "*";

/// The menu has the first page of each section.
const PAGES: &[Page] = &[
    Page { route: "/", section: "Overview", script: "overview.js", parameters: &["search"] },
    Page { route: "/parked", section: "Reprocessing", script: "reprocessing.js", parameters: &[FILTER, "after"] },
    Page { route: "/parked/{id}", section: "Reprocessing", script: "message.js", parameters: &[] },
    Page { route: "/instances", section: "Instances", script: "instances.js", parameters: &["search"] },
    Page { route: "/queues/{queue}", section: "Instances", script: "instances.js", parameters: &["after"] },
    Page { route: "/endpoints", section: "End points", script: "endpoints.js", parameters: &[] },
    Page { route: "/systems", section: "Systems", script: "systems.js", parameters: &["search"] },
    Page { route: "/tracking", section: "Tracking", script: "tracking.js", parameters: &["search", "queue", "after"] },
    Page {
        route: "/browse",
        section: "Browse",
        script: "browse.js",
        parameters: &["queue", "partition", "from", "after"],
    },
    Page { route: "/alerts", section: "Alerts", script: "alerts.js", parameters: &["all", "after"] },
    Page { route: "/nodes", section: "Nodes", script: "nodes.js", parameters: &[] },
    Page {
        route: "/audit",
        section: "Audit",
        script: "audit.js",
        parameters: &["queue", "actor", "action", "since", "until", "after"],
    },
    Page { route: "/shadow", section: "Shadow report", script: "shadow.js", parameters: &[] },
];

impl Page {
    fn known_parameters(&self) -> Vec<String> {
        let names = self.parameters.iter().flat_map(|name| match *name {
            FILTER => Filter::into_params(|| None).into_iter().map(|parameter| parameter.name).collect(),
            name => vec![name.to_owned()],
        });
        names.collect()
    }
}

#[derive(Template)]
#[template(path = "page.html")]
struct Frame<'a> {
    service: &'a Service,
    page: &'a Page,
    menu: Vec<&'a Page>,
    user: Option<&'a str>,
    role: &'a str,
    is_limited: bool,
    has_all_systems: bool,
}

/// Adds the console to the routes of the `api`.
pub fn router(api: Router, sign_in: Arc<SignIn>) -> Router {
    let pages = PAGES.iter().fold(Router::new(), |router, page| {
        router.route(page.route, get(move |sign_in, uri, headers| show(page, sign_in, uri, headers)))
    });
    let pages = pages
        .route("/assets/{name}", get(assets::serve))
        .route("/sign-in", get(sign_in::form).post(sign_in::with_password))
        .route("/sign-in/current", get(sign_in::current))
        .route("/sign-in/oidc", get(sign_in::begin_oidc))
        .route(OIDC_CALLBACK, get(sign_in::finish_oidc))
        .route("/sign-out", post(sign_in::sign_out))
        .layer(DefaultBodyLimit::max(16 * PASSWORD_LIMIT))
        .layer(middleware::map_response(render::protect))
        .with_state(sign_in.clone());
    let all = api.merge(pages).layer(middleware::from_fn_with_state(sign_in.clone(), refusals::as_pages));
    // Around a router of its own, since a layer of `all` would run only once the route had been chosen.
    Router::new().fallback_service(all).layer(middleware::from_fn_with_state(sign_in, base_path::translate))
}

async fn show(page: &'static Page, State(sign_in): State<Arc<SignIn>>, uri: Uri, headers: HeaderMap) -> Response {
    let here = uri.path_and_query().map_or("/", |path| path.as_str());
    let service = &sign_in.settings().service;
    let caller = match sign_in.settings().auth {
        None => None,
        Some(_) => match sign_in.caller(&headers).await {
            Ok(Some(caller)) => Some(caller),
            Ok(None) => return Redirect::to(&sign_in::leading_to("/sign-in", here)).into_response(),
            Err(error) => return unchecked(service, here, &error),
        },
    };
    if let Err(misfit) = parameters::check(uri.query().unwrap_or_default(), &page.known_parameters()) {
        return wrong_address(service, uri.path(), misfit);
    }
    let mut menu = Vec::from_iter(PAGES);
    menu.dedup_by_key(|page| page.section);
    let is_limited = caller.as_ref().is_some_and(|caller| caller.may_everywhere(Permission::View).is_err());
    let has_all_systems = caller.as_ref().is_none_or(|caller| caller.systems().is_none());
    menu.retain(|page| match page.route {
        "/nodes" => !is_limited,
        "/tracking" | "/browse" => caller.as_ref().is_none_or(Caller::reads),
        "/shadow" => service.shadow.is_some(),
        _ => true,
    });
    let (user, role) = (caller.as_ref().map(Caller::name), sign_in::role(caller.as_ref()));
    render::html(&Frame { service, page, menu, user, role, is_limited, has_all_systems })
}

/// Not the sign-in form, which would look as if the reader were signed out.
fn unchecked(service: &Service, here: &str, error: &SignInError) -> Response {
    let page = Refusal {
        service,
        title: "This page cannot be shown now",
        faults: vec![error.to_string()],
        advice: "You have not been signed out.",
        links: vec![(sign_in::own_path(here), "Try again")],
        offers_sign_out: true,
    };
    (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "5")], render::html(&page)).into_response()
}

fn wrong_address(service: &Service, path: &str, Misfit { faults, rest }: Misfit) -> Response {
    let without = if rest.is_empty() { path.into() } else { format!("{path}?{rest}") };
    let advice = "Nothing is shown, since leaving a condition out could show more than the address was meant to.";
    let links =
        vec![(&*without, if faults.len() == 1 { "Open the page without it" } else { "Open the page without them" })];
    let page = Refusal { service, title: "Check the address", faults, advice, links, offers_sign_out: false };
    (StatusCode::BAD_REQUEST, render::html(&page)).into_response()
}
