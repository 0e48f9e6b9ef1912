//! Routes for actions on many messages, and for the record of any action.

use axum::{
    Json,
    body::Body,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt as _, stream};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Problem,
    extract::{Object, Path, Query},
    note::Note,
    parked::{NDJSON, json_line},
    problem::Answer,
};
use crate::{
    model::{ActedMessage, ActionId, ActionRecord},
    ops::{BulkChunk, BulkRequest, BulkResult, Page, Paging, Session},
};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(bulk))
        .routes(routes!(get_action))
        .routes(routes!(list_acted_messages))
        .routes(routes!(stop_action))
}

/// Retry, hold, delete, reopen, edit, note or assign many messages, or undo an action
///
/// With `Accept: application/x-ndjson` the answer is a line at the start and one after each chunk, or a problem as the
/// last line, and hanging up stops the action.
#[utoipa::path(post, path = "/api/v1/parked/bulk", tag = "parked", request_body = BulkRequest,
    responses((status = 200, description = "How many",
        content((BulkResult = "application/json"), (BulkChunk = "application/x-ndjson")))))]
async fn bulk(session: Session, headers: HeaderMap, Object(request): Object<BulkRequest>) -> Result<Response, Problem> {
    if request.dry_run || headers.get(header::ACCEPT).is_none_or(|accepted| accepted != NDJSON) {
        return Ok(Json(session.bulk(request).await?).into_response());
    }
    let mut bulk = session.begin_bulk(request).await?;
    let first = json_line(&bulk.progress(Vec::new()));
    let (lines, later) = tokio::sync::mpsc::channel(1);
    tokio::spawn(async move {
        while let Some(step) = bulk.step().await.transpose() {
            let failed = step.is_err();
            let line = step.map_or_else(|error| json_line(&Problem::from(error)), |chunk| json_line(&chunk));
            if lines.send(line).await.is_err() || failed {
                break;
            }
        }
    });
    let later = stream::unfold(later, async |mut later| Some((later.recv().await?, later)));
    Ok(([(header::CONTENT_TYPE, NDJSON)], Body::from_stream(stream::iter([first]).chain(later))).into_response())
}

/// One action on parked messages, and how far it has come
#[utoipa::path(get, path = "/api/v1/actions/{id}", tag = "parked", params(("id" = i64, Path)),
    responses((status = 200, description = "Its record", body = ActionRecord)))]
async fn get_action(session: Session, Path(id): Path<ActionId>) -> Answer<ActionRecord> {
    Ok(Json(session.action(id).await?))
}

/// The messages that an action took, each as it found it
#[utoipa::path(get, path = "/api/v1/actions/{id}/messages", tag = "parked", params(("id" = i64, Path), Paging),
    responses((status = 200, description = "Oldest first", body = Page<ActedMessage>)))]
async fn list_acted_messages(
    session: Session,
    Path(id): Path<ActionId>,
    Query(paging): Query<Paging>,
) -> Answer<Page<ActedMessage>> {
    Ok(Json(session.acted_messages(id, &paging).await?))
}

/// Stop an action that is running, on any node
#[utoipa::path(post, path = "/api/v1/actions/{id}/stop", tag = "parked", params(("id" = i64, Path)),
    request_body = Option<Note>, responses((status = 200, description = "Its final counts", body = ActionRecord)))]
async fn stop_action(session: Session, Path(id): Path<ActionId>, Object(body): Object<Note>) -> Answer<ActionRecord> {
    Ok(Json(session.stop_action(id, body.note).await?))
}
