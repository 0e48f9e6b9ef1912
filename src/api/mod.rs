//! The HTTP API: a thin face on `ops`, whose OpenAPI document is generated from the handlers.

mod actions;
mod audit;
mod authorize;
mod download;
mod endpoints;
mod esqueue;
mod extract;
mod nodes;
mod note;
mod openapi;
mod parked;
mod problem;
mod queues;
mod rules;
mod server;
mod service;
mod sources;
mod spreadsheet;
mod tracking;

use std::sync::{Arc, LazyLock};

use axum::{Extension, Router, http::StatusCode, middleware};
use utoipa_axum::router::OpenApiRouter;

pub use self::{
    authorize::USER_HEADER,
    parked::{NDJSON, TOMBSTONE_HEADER},
    problem::Problem,
    server::serve,
};
use crate::{auth::SignIn, ops::Ops};

static DOCUMENT: LazyLock<serde_json::Value> = LazyLock::new(|| openapi::document(routes()));

fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .merge(service::routes())
        .merge(audit::routes())
        .merge(endpoints::routes())
        .merge(queues::routes())
        .merge(parked::routes())
        .merge(actions::routes())
        .merge(rules::routes())
        .merge(tracking::routes())
        .merge(nodes::routes())
        .merge(sources::routes())
        .merge(esqueue::routes())
        .merge(download::routes())
        .merge(spreadsheet::routes())
}

pub fn router(ops: Arc<Ops>, sign_in: Arc<SignIn>) -> Router {
    let unknown = async || Problem::new(StatusCode::NOT_FOUND, "there is no such route; /api/openapi.json lists them");
    let wrong_method =
        async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes only the methods in the Allow header");
    // The gate wraps the finished router, so no route can be added outside it.
    Router::from(routes())
        .fallback(unknown)
        .method_not_allowed_fallback(wrong_method)
        .layer(middleware::from_fn(authorize::admit))
        .layer(Extension(&DOCUMENT))
        .layer(Extension(ops))
        .layer(Extension(sign_in))
        .layer(Extension(extract::UploadBudget::default()))
}
