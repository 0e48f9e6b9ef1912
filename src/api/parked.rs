//! Routes for parked messages and their error groups.

use axum::{
    Json,
    http::{HeaderMap, HeaderName, header},
    response::{AppendHeaders, IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use utoipa::{
    IntoParams, PartialSchema, ToSchema,
    openapi::{KnownFormat, ObjectBuilder, RefOr, Schema, SchemaFormat, Type},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Problem,
    extract::{Listing, Object, Path, Query, Upload},
    note::Note,
    problem::Answer,
};
use crate::{
    model::{
        Action, ErrorGroup, ExportedMessage, Field, Filter, Followers, Outcomes, ParkedDetail, ParkedId, ParkedMessage,
    },
    ops::{ActionRequest, Mended, Page, Paging, Payload, Session},
};

pub const NDJSON: &str = "application/x-ndjson";
pub const TOMBSTONE_HEADER: HeaderName = HeaderName::from_static("siding-tombstone");

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(list_parked))
        .routes(routes!(export_parked))
        .routes(routes!(list_error_groups))
        .routes(routes!(get_parked))
        .routes(routes!(get_followers))
        .routes(routes!(get_payload, edit_payload))
        .routes(routes!(retry_parked))
        .routes(routes!(hold_parked))
        .routes(routes!(delete_parked))
        .routes(routes!(reopen_parked))
        .routes(routes!(get_correction))
        .routes(routes!(get_fields))
        .routes(routes!(outcomes))
}

type Id = Path<ParkedId>;

/// Stands for a payload in the OpenAPI document.
pub(super) enum RawBytes {}

impl RawBytes {
    /// A browser saves such an answer, and never shows or runs it.
    pub const HEADERS: [(HeaderName, &str); 2] =
        [(header::CONTENT_TYPE, "application/octet-stream"), (header::CONTENT_DISPOSITION, "attachment")];
}

impl PartialSchema for RawBytes {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new()
            .schema_type(Type::String)
            .format(Some(SchemaFormat::KnownFormat(KnownFormat::Binary)))
            .into()
    }
}

impl ToSchema for RawBytes {}

/// Parked messages
#[utoipa::path(get, path = "/api/v1/parked", tag = "parked", params(Filter, Paging),
    responses((status = 200, description = "Oldest first", body = Page<ParkedMessage>)))]
async fn list_parked(session: Session, Listing(filter, paging): Listing<Filter>) -> Answer<Page<ParkedMessage>> {
    Ok(Json(session.parked(filter, &paging).await?))
}

/// Parked messages with their headers and payloads
#[utoipa::path(get, path = "/api/v1/parked/export", tag = "parked", params(Filter, Paging),
    responses((status = 200, description = "Oldest first; a page ends after 4 MiB", body = Page<ExportedMessage>)))]
async fn export_parked(session: Session, Listing(filter, paging): Listing<Filter>) -> Answer<Page<ExportedMessage>> {
    Ok(Json(session.export(filter, &paging).await?))
}

/// Parked messages counted by the cause of their errors
#[utoipa::path(get, path = "/api/v1/error-groups", tag = "parked", params(Filter, Paging),
    responses((status = 200, description = "Largest first", body = Page<ErrorGroup>)))]
async fn list_error_groups(session: Session, Listing(filter, paging): Listing<Filter>) -> Answer<Page<ErrorGroup>> {
    Ok(Json(session.error_groups(filter, &paging).await?))
}

/// One parked message, with its headers, tries and edits
#[utoipa::path(get, path = "/api/v1/parked/{id}", tag = "parked", params(("id" = i64, Path)),
    responses((status = 200, description = "The message", body = ParkedDetail)))]
async fn get_parked(session: Session, Path(id): Id) -> Answer<ParkedDetail> {
    Ok(Json(session.detail(id).await?))
}

/// What waits behind a parked message
#[utoipa::path(get, path = "/api/v1/parked/{id}/followers", tag = "parked", params(("id" = i64, Path)),
    responses((status = 200, description = "The later open messages of its lane", body = Followers)))]
async fn get_followers(session: Session, Path(id): Id) -> Answer<Followers> {
    Ok(Json(session.followers(id).await?))
}

/// The values in a message's JSON or XML payload, with the paths that a change can name
#[utoipa::path(get, path = "/api/v1/parked/{id}/fields", tag = "parked", params(("id" = i64, Path)),
    responses((status = 200, description = "The first 2,000 that have up to 1 KiB", body = Page<Field>)))]
async fn get_fields(session: Session, Path(id): Id) -> Answer<Page<Field>> {
    Ok(Json(session.fields(id).await?))
}

/// How a message has been edited since it last failed, as changes for a bulk edit
#[utoipa::path(get, path = "/api/v1/parked/{id}/correction", tag = "parked", params(("id" = i64, Path)),
    responses((status = 200, description = "Each change has the value that it replaced", body = Mended)))]
async fn get_correction(session: Session, Path(id): Id) -> Answer<Mended> {
    Ok(Json(session.mended(id).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct RevisionQuery {
    /// 0 is the original. The default is the latest.
    revision: Option<u32>,
}

fn etag(revision: u32) -> [(HeaderName, String); 1] {
    [(header::ETAG, format!("\"{revision}\""))]
}

/// A parked message's payload, byte for byte
#[utoipa::path(get, path = "/api/v1/parked/{id}/payload", tag = "parked", params(("id" = i64, Path), RevisionQuery),
    responses((status = 200, description = "The ETag is the revision. A null value is empty, with `Siding-Tombstone: true`",
        body = RawBytes, content_type = "application/octet-stream")))]
async fn get_payload(session: Session, Path(id): Id, Query(query): Query<RevisionQuery>) -> Result<Response, Problem> {
    let Payload { revision, value } = session.payload(id, query.revision).await?;
    let tombstone = AppendHeaders(value.is_none().then_some((TOMBSTONE_HEADER, "true")));
    Ok((etag(revision), RawBytes::HEADERS, tombstone, value.unwrap_or_default()).into_response())
}

/// The revisions that If-Match names; `None` if any will do. A tag that is no revision matches none.
fn if_match(headers: &HeaderMap) -> Option<Vec<u32>> {
    let values = headers.get_all(header::IF_MATCH).into_iter().map(|value| value.to_str().unwrap_or_default());
    let tags: Vec<_> = values.flat_map(|value| value.split(',')).map(str::trim).collect();
    // A proxy that compresses the payload weakens its tag, though the revision is the same.
    let revision = |tag: &&str| tag.trim_start_matches("W/").trim_matches('"').parse().ok();
    (!tags.is_empty() && !tags.contains(&"*")).then(|| tags.iter().filter_map(revision).collect())
}

/// Replace a held message's payload with a new revision
#[utoipa::path(put, path = "/api/v1/parked/{id}/payload", tag = "parked",
    params(("id" = i64, Path), ("note" = Option<String>, Query, description = "Why, for the audit trail."),
        ("If-Match" = Option<String>, Header, description = "The ETag that was read. After another edit the answer is 412.")),
    request_body(content = RawBytes, content_type = "application/octet-stream"),
    responses((status = 200, description = "Still on hold", body = ParkedMessage)))]
async fn edit_payload(
    session: Session,
    Path(id): Id,
    Query(query): Query<Note>,
    headers: HeaderMap,
    upload: Upload,
) -> Result<Response, Problem> {
    let (value, _room) = upload.read(session.edit_limit(id).await?, "the queue's max_message_size").await?;
    let message = session.edit(id, value, if_match(&headers).as_deref(), query.note).await?;
    Ok((etag(message.revision), Json(message)).into_response())
}

/// Send a message again, now or at a time, with fresh tries
#[utoipa::path(post, path = "/api/v1/parked/{id}/retry", tag = "parked", params(("id" = i64, Path)),
    request_body = Option<ActionRequest>, responses((status = 200, description = "Due, in its lane's order", body = ParkedMessage)))]
async fn retry_parked(session: Session, Path(id): Id, Object(body): Object<ActionRequest>) -> Answer<ParkedMessage> {
    Ok(Json(session.act(Action::Retry, id, body).await?))
}

/// Keep a message from being sent until it is retried
#[utoipa::path(post, path = "/api/v1/parked/{id}/hold", tag = "parked", params(("id" = i64, Path)),
    request_body = Option<ActionRequest>, responses((status = 200, description = "On hold", body = ParkedMessage)))]
async fn hold_parked(session: Session, Path(id): Id, Object(body): Object<ActionRequest>) -> Answer<ParkedMessage> {
    Ok(Json(session.act(Action::Hold, id, body).await?))
}

/// Give up on a message and free its lane
#[utoipa::path(post, path = "/api/v1/parked/{id}/delete", tag = "parked", params(("id" = i64, Path)),
    request_body = Option<ActionRequest>, responses((status = 200, description = "Deleted, and kept for `keep_resolved`", body = ParkedMessage)))]
async fn delete_parked(session: Session, Path(id): Id, Object(body): Object<ActionRequest>) -> Answer<ParkedMessage> {
    Ok(Json(session.act(Action::Delete, id, body).await?))
}

/// Bring a deleted message back
#[utoipa::path(post, path = "/api/v1/parked/{id}/reopen", tag = "parked", params(("id" = i64, Path)),
    request_body = Option<ActionRequest>, responses((status = 200, description = "On hold, in a lane of its own", body = ParkedMessage)))]
async fn reopen_parked(session: Session, Path(id): Id, Object(body): Object<ActionRequest>) -> Answer<ParkedMessage> {
    Ok(Json(session.act(Action::Reopen, id, body).await?))
}

pub(super) fn json_line(value: &impl Serialize) -> serde_json::Result<String> {
    serde_json::to_string(value).map(|json| json + "\n")
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Ids {
    #[schema(max_items = 5000)]
    ids: Vec<ParkedId>,
}

/// What has become of retried messages
#[utoipa::path(post, path = "/api/v1/parked/outcomes", tag = "parked", request_body = Ids,
    responses((status = 200, description = "A message that has been purged is in no count", body = Outcomes)))]
async fn outcomes(session: Session, Object(body): Object<Ids>) -> Answer<Outcomes> {
    Ok(Json(session.outcomes(&body.ids).await?))
}
