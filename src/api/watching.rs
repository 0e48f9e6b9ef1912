//! Routes for tracking, and for the test of notices.

use axum::{Json, response::IntoResponse};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Problem,
    extract::{Listing, Object, Path},
    parked::RawBytes,
    problem::Answer,
};
use crate::{
    model::{TestedRecipient, TrackedMessage},
    ops::{Page, Paging, Session},
};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(find_tracked)).routes(routes!(tracked_payload)).routes(routes!(test_notices))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct TrackingQuery {
    /// The whole value of a queue's `tracking.search`, in any letter case, or a message id.
    search: String,
    /// Only in this queue.
    queue: Option<String>,
}

/// What happened to a business record
#[utoipa::path(get, path = "/api/v1/tracking", tag = "tracking", params(TrackingQuery, Paging),
    responses((status = 200, description = "Newest first", body = Page<TrackedMessage>)))]
async fn find_tracked(
    session: Session,
    Listing(query, paging): Listing<TrackingQuery>,
) -> Answer<Page<TrackedMessage>> {
    Ok(Json(session.tracked(&query.search, query.queue.as_deref(), &paging).await?))
}

/// A tracked message's payload as it was received, out of any envelope
#[utoipa::path(get, path = "/api/v1/tracking/{id}/payload", tag = "tracking", params(("id" = String, Path)),
    responses((status = 200, description = "The bytes", body = RawBytes, content_type = "application/octet-stream")))]
async fn tracked_payload(session: Session, Path(id): Path<String>) -> Result<impl IntoResponse, Problem> {
    Ok((RawBytes::HEADERS, session.tracked_payload(&id).await?))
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
