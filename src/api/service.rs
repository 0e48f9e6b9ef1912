//! Routes about the service as a whole: health, metrics, alerts, erasure and the shadow's report.

use std::sync::{Arc, LazyLock};

use axum::{
    Extension, Json,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Problem,
    extract::{Listing, Object},
    problem::Answer,
};
use crate::{
    model::{Alert, EraseRequest, Erasure, ShadowReport, TestedRecipient},
    ops::{Ops, Page, Paging, Session},
};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(health))
        .routes(routes!(readiness))
        .routes(routes!(metrics))
        .routes(routes!(openapi_document))
        .routes(routes!(list_alerts))
        .routes(routes!(test_notices))
        .routes(routes!(shadow_report))
        .routes(routes!(erase))
}

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
}

/// Whether the process answers
#[utoipa::path(get, path = "/healthz", tag = "service", responses((status = 200, description = "Alive", body = Health)))]
async fn health() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Whether the database takes writes
#[utoipa::path(get, path = "/readyz", tag = "service", responses((status = 200, description = "Ready", body = Health)))]
async fn readiness(Extension(ops): Extension<Arc<Ops>>) -> Answer<Health> {
    let unready = |why| Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, why));
    ops.unready().await.map_or(Ok(Json(Health { status: "ok" })), unready)
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "service",
    responses((status = 200, description = "Every queue's metrics", body = String, content_type = "application/openmetrics-text")))]
async fn metrics(session: Session) -> Result<impl IntoResponse, Problem> {
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], session.metrics().await?))
}

/// This document
#[utoipa::path(get, path = "/api/openapi.json", tag = "service",
    responses((status = 200, description = "OpenAPI 3.1", content_type = "application/json")))]
async fn openapi_document(
    Extension(document): Extension<&'static LazyLock<serde_json::Value>>,
) -> Json<&'static serde_json::Value> {
    Json(document)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct AlertQuery {
    /// Include those that have cleared.
    all: Option<bool>,
}

/// Open alerts
#[utoipa::path(get, path = "/api/v1/alerts", tag = "service", params(AlertQuery, Paging),
    responses((status = 200, description = "Newest first", body = Page<Alert>)))]
async fn list_alerts(session: Session, Listing(query, paging): Listing<AlertQuery>) -> Answer<Page<Alert>> {
    Ok(Json(session.alerts(query.all == Some(true), &paging).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NoticeTest {
    /// The NAME of one `[alerts.NAME]`; all of them unless given.
    recipient: Option<String>,
}

/// Send a test notice now
#[utoipa::path(post, path = "/api/v1/alerts/test", tag = "service", request_body = Option<NoticeTest>,
    responses((status = 200, description = "What each server said", body = Page<TestedRecipient>)))]
async fn test_notices(session: Session, Object(body): Object<NoticeTest>) -> Answer<Page<TestedRecipient>> {
    Ok(Json(Page { items: session.test_notices(body.recipient.as_deref()).await?, next: None }))
}

/// What a node that runs with `--shadow` has found
#[utoipa::path(get, path = "/api/v1/shadow", tag = "service",
    responses((status = 200, description = "What each queue would have done", body = ShadowReport)))]
async fn shadow_report(session: Session) -> Answer<ShadowReport> {
    Ok(Json(session.shadow_report().await?))
}

/// Remove all that is stored about a person
#[utoipa::path(post, path = "/api/v1/erase", tag = "service", request_body = EraseRequest,
    responses((status = 200, description = "What was erased, or would be", body = Erasure)))]
async fn erase(session: Session, Object(request): Object<EraseRequest>) -> Answer<Erasure> {
    Ok(Json(session.erase(request).await?))
}
