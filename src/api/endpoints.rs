//! Routes for end points, and for the systems whose messages go to them.

use axum::Json;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    extract::{Object, Path, Query},
    note::Note,
    problem::Answer,
};
use crate::{
    model::{EndpointPace, EndpointStatus, InterfaceStatus, Timestamp},
    ops::{Page, Paging, PauseRequest, Session},
};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(list_endpoints))
        .routes(routes!(pause_endpoint))
        .routes(routes!(resume_endpoint))
        .routes(routes!(pause_endpoints))
        .routes(routes!(resume_endpoints))
        .routes(routes!(list_paces))
        .routes(routes!(list_systems))
}

/// End points and their states
#[utoipa::path(get, path = "/api/v1/endpoints", tag = "endpoints", params(Paging),
    responses((status = 200, description = "By name", body = Page<EndpointStatus>)))]
async fn list_endpoints(session: Session, Query(paging): Query<Paging>) -> Answer<Page<EndpointStatus>> {
    Ok(Json(session.endpoints(&paging).await?))
}

/// Stop sending to an end point
#[utoipa::path(post, path = "/api/v1/endpoints/{name}/pause", tag = "endpoints", params(("name" = String, Path)),
    request_body = Option<PauseRequest>, responses((status = 200, description = "Paused until resumed", body = EndpointStatus)))]
async fn pause_endpoint(
    session: Session,
    Path(name): Path<String>,
    Object(body): Object<PauseRequest>,
) -> Answer<EndpointStatus> {
    Ok(Json(session.set_endpoint_paused(&name, true, body).await?))
}

/// Send to a paused end point again
#[utoipa::path(post, path = "/api/v1/endpoints/{name}/resume", tag = "endpoints", params(("name" = String, Path)),
    request_body = Option<Note>, responses((status = 200, description = "Resumed", body = EndpointStatus)))]
async fn resume_endpoint(
    session: Session,
    Path(name): Path<String>,
    Object(Note { note }): Object<Note>,
) -> Answer<EndpointStatus> {
    Ok(Json(session.set_endpoint_paused(&name, false, PauseRequest { until: None, note }).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PauseMatching {
    /// A name, in which `*` stands for any text and `?` for one character.
    pattern: String,
    /// When sending goes on by itself.
    until: Option<Timestamp>,
    /// Why, for the audit trail.
    note: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ResumeMatching {
    /// A name, in which `*` stands for any text and `?` for one character.
    pattern: String,
    /// Why, for the audit trail.
    note: Option<String>,
}

/// Stop sending to every end point that matches
#[utoipa::path(post, path = "/api/v1/endpoints/pause", tag = "endpoints", request_body = PauseMatching,
    responses((status = 200, description = "Those that matched", body = Page<EndpointStatus>)))]
async fn pause_endpoints(session: Session, Object(body): Object<PauseMatching>) -> Answer<Page<EndpointStatus>> {
    let PauseMatching { pattern, until, note } = body;
    Ok(Json(Page {
        items: session.set_endpoints_paused(&pattern, true, PauseRequest { until, note }).await?,
        next: None,
    }))
}

/// Send again to every end point that matches
#[utoipa::path(post, path = "/api/v1/endpoints/resume", tag = "endpoints", request_body = ResumeMatching,
    responses((status = 200, description = "Those that matched", body = Page<EndpointStatus>)))]
async fn resume_endpoints(session: Session, Object(body): Object<ResumeMatching>) -> Answer<Page<EndpointStatus>> {
    let request = PauseRequest { until: None, note: body.note };
    Ok(Json(Page { items: session.set_endpoints_paused(&body.pattern, false, request).await?, next: None }))
}

/// Each end point's limit, tries in flight and reply time over the last quarter of an hour
#[utoipa::path(get, path = "/api/v1/paces", tag = "endpoints", params(Paging),
    responses((status = 200, description = "By name", body = Page<EndpointPace>)))]
async fn list_paces(session: Session, Query(paging): Query<Paging>) -> Answer<Page<EndpointPace>> {
    Ok(Json(session.paces(&paging).await?))
}

/// The external systems' interfaces, each with its state, rate, parked messages and last delivery
#[utoipa::path(get, path = "/api/v1/systems", tag = "endpoints", params(Paging),
    responses((status = 200, description = "By system, interface and queue", body = Page<InterfaceStatus>)))]
async fn list_systems(session: Session, Query(paging): Query<Paging>) -> Answer<Page<InterfaceStatus>> {
    Ok(Json(session.systems(&paging).await?))
}
