//! Routes about the sources that Siding runs. Their parked messages are under `/parked`, with the source as `queue`.

use axum::Json;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    extract::{Object, Path, Query},
    note::Note,
    problem::Answer,
};
use crate::{
    model::SourceStatus,
    ops::{Page, Paging, Session},
};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(list_sources))
        .routes(routes!(pause_source))
        .routes(routes!(resume_source))
        .routes(routes!(run_source))
}

/// The amqp and directory sources and their states
#[utoipa::path(get, path = "/api/v1/sources", tag = "sources", params(Paging),
    responses((status = 200, description = "By name", body = Page<SourceStatus>)))]
async fn list_sources(session: Session, Query(paging): Query<Paging>) -> Answer<Page<SourceStatus>> {
    Ok(Json(session.sources(&paging).await?))
}

/// Stop taking messages from a source
#[utoipa::path(post, path = "/api/v1/sources/{name}/pause", tag = "sources", params(("name" = String, Path)),
    request_body = Option<Note>, responses((status = 200, description = "Paused until resumed", body = SourceStatus)))]
async fn pause_source(session: Session, Path(name): Path<String>, Object(body): Object<Note>) -> Answer<SourceStatus> {
    Ok(Json(session.set_source_paused(&name, true, body.note).await?))
}

/// Take messages from a paused source again
#[utoipa::path(post, path = "/api/v1/sources/{name}/resume", tag = "sources", params(("name" = String, Path)),
    request_body = Option<Note>, responses((status = 200, description = "Resumed", body = SourceStatus)))]
async fn resume_source(session: Session, Path(name): Path<String>, Object(body): Object<Note>) -> Answer<SourceStatus> {
    Ok(Json(session.set_source_paused(&name, false, body.note).await?))
}

/// Run a directory source now, whatever its schedule
#[utoipa::path(post, path = "/api/v1/sources/{name}/run", tag = "sources", params(("name" = String, Path)),
    request_body = Option<Note>, responses((status = 200, description = "The run will start", body = SourceStatus)))]
async fn run_source(session: Session, Path(name): Path<String>, Object(body): Object<Note>) -> Answer<SourceStatus> {
    Ok(Json(session.run_source(&name, body.note).await?))
}
