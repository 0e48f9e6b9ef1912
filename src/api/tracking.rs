//! Routes for tracking.

use axum::{
    Json,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Problem,
    download::{CSV, attachment, csv_file, csv_heading, lines_file},
    extract::{Listing, Path, Query, Upload},
    parked::RawBytes,
    problem::Answer,
};
use crate::{
    correction::spreadsheet::FILE_LIMIT,
    model::{Reconciled, Reconciliation, TrackedEntry, TrackedPage},
    ops::{self, CsvRow as _, Page, Paging, PeriodQuery, ReconcileQuery, Session, TrackedFilter},
};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(find_tracked))
        .routes(routes!(tracked_payload))
        .routes(routes!(tracked_csv))
        .routes(routes!(tracked_lines))
        .routes(routes!(list_gaps))
        .routes(routes!(reconcile))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct TrackingQuery {
    /// A value of a queue's `tracking.search` in any letter case, its start followed by `*`, or a message id.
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

async fn page(session: Session, filter: TrackedFilter, paging: Paging) -> ops::Result<Page<TrackedEntry>> {
    session.tracked_entries(filter, &paging).await
}

/// The tracked messages of a period, as a spreadsheet
#[utoipa::path(get, path = "/api/v1/tracking/export.csv", tag = "tracking", params(TrackedFilter),
    responses((status = 200, description = "In the order in which they were recorded", body = String, content_type = "text/csv")))]
async fn tracked_csv(session: Session, Query(filter): Query<TrackedFilter>) -> Result<Response, Problem> {
    csv_file("tracking.csv", session, filter, page).await
}

/// The tracked messages of a period, as JSON lines
#[utoipa::path(get, path = "/api/v1/tracking/export.jsonl", tag = "tracking", params(TrackedFilter),
    responses((status = 200, description = "One on each line", body = TrackedEntry, content_type = "application/x-ndjson")))]
async fn tracked_lines(session: Session, Query(filter): Query<TrackedFilter>) -> Result<Response, Problem> {
    lines_file("tracking.jsonl", session, filter, page).await
}

/// Why a message of a period may have come and yet not be tracked
#[utoipa::path(get, path = "/api/v1/tracking/gaps", tag = "tracking", params(PeriodQuery),
    responses((status = 200, description = "A sentence for each reason", body = Page<String>)))]
async fn list_gaps(session: Session, Query(period): Query<PeriodQuery>) -> Answer<Page<String>> {
    Ok(Json(Page { items: session.tracking_gaps(period).await?, next: None }))
}

/// What became of each business number in a file
///
/// With `Accept: text/csv` the answer is only the items, as a spreadsheet.
#[utoipa::path(post, path = "/api/v1/tracking/reconcile", tag = "tracking", params(ReconcileQuery),
    request_body(content = RawBytes, content_type = "text/csv"),
    responses((status = 200, description = "In the order of the file",
        content((Reconciliation = "application/json"), (String = "text/csv")))))]
async fn reconcile(
    session: Session,
    Query(query): Query<ReconcileQuery>,
    headers: HeaderMap,
    upload: Upload,
) -> Result<Response, Problem> {
    let (file, _room) = upload.read(FILE_LIMIT, "the limit for a spreadsheet").await?;
    let found = session.reconcile(file, query).await?;
    if headers.get(header::ACCEPT).is_none_or(|accepted| accepted != "text/csv") {
        return Ok(Json(found).into_response());
    }
    let rows = Reconciled::csv(found.items).map_err(|error| ops::Error::Unavailable(error.to_string()))?;
    Ok(attachment(CSV, "reconciled.csv", (csv_heading::<Reconciled>() + &rows).into()))
}
