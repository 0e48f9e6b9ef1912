//! The HTTP API: a thin face on `ops`, whose OpenAPI document is generated from the handlers.

mod esqueue;
mod extract;
mod gate;
mod openapi;
mod parked;
mod problem;
mod queues;
mod server;
mod service;

use std::sync::Arc;

use axum::{Extension, Router, http::StatusCode, middleware};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use utoipa_axum::router::OpenApiRouter;

pub use self::{
    gate::USER_HEADER,
    parked::{NDJSON, TOMBSTONE_HEADER},
    problem::Problem,
};
use crate::{ops::Ops, runtime::Node};

/// Returns once `shutdown` is cancelled and the requests under way have had a few seconds to end.
pub async fn serve(listener: TcpListener, node: Arc<Node>, shutdown: CancellationToken) {
    server::run(listener, router(Ops::new(node)), shutdown).await;
}

fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .merge(service::routes())
        .merge(queues::routes())
        .merge(parked::routes())
        .merge(esqueue::routes())
}

fn router(ops: Arc<Ops>) -> Router {
    let unknown = async || Problem::new(StatusCode::NOT_FOUND, "there is no such route; /api/openapi.json lists them");
    let wrong_method =
        async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes only the methods in the Allow header");
    // The gate wraps the finished router, so no route can be added outside it.
    Router::from(routes())
        .fallback(unknown)
        .method_not_allowed_fallback(wrong_method)
        .layer(middleware::from_fn(gate::admit))
        .layer(Extension(ops))
        .layer(Extension(extract::UploadBudget::default()))
}
