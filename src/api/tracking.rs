//! Routes for tracking.

use axum::{Json, response::IntoResponse};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Problem,
    extract::{Listing, Path, Query},
    parked::RawBytes,
    problem::Answer,
};
use crate::{
    model::TrackedPage,
    ops::{Paging, Session},
};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(find_tracked)).routes(routes!(tracked_payload))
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
    responses((status = 200, description = "Newest first", body = TrackedPage)))]
async fn find_tracked(session: Session, Listing(query, paging): Listing<TrackingQuery>) -> Answer<TrackedPage> {
    Ok(Json(session.tracked(&query.search, query.queue.as_deref(), &paging).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct PayloadQuery {
    /// The payload as it was last edited instead.
    edited: Option<bool>,
}

/// A tracked message's payload as it was received, out of any envelope
#[utoipa::path(get, path = "/api/v1/tracking/{id}/payload", tag = "tracking", params(("id" = String, Path), PayloadQuery),
    responses((status = 200, description = "The bytes", body = RawBytes, content_type = "application/octet-stream")))]
async fn tracked_payload(
    session: Session,
    Path(id): Path<String>,
    Query(query): Query<PayloadQuery>,
) -> Result<impl IntoResponse, Problem> {
    Ok((RawBytes::HEADERS, session.tracked_payload(&id, query.edited == Some(true)).await?))
}
