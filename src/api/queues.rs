//! Routes under `/api/v1/queues`.

use axum::{
    Json,
    extract::RawQuery,
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
};
use bytes::Bytes;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Problem,
    extract::{Listing, Object, Path, Query, Upload, query_pairs},
    parked::RawBytes,
    problem::Answer,
};
use crate::{
    config::Split,
    model::{Header, QueueRates, QueueStatus, RunSummary},
    ops::{
        BrowseQuery, BrowsedMessage, ControlRequest, Envelope, HeldNext, LINES_BYTES, Page, Paging, SeekRequest,
        SeekResult, Sent, SentLines, Session,
    },
};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(list_queues))
        .routes(routes!(get_queue))
        .routes(routes!(list_rates))
        .routes(routes!(pause_queue))
        .routes(routes!(resume_queue))
        .routes(routes!(run_queue))
        .routes(routes!(seek_queue))
        .routes(routes!(hold_next))
        .routes(routes!(list_runs))
        .routes(routes!(browse_messages, send_message))
        .routes(routes!(send_lines))
}

type Name = Path<String>;
type Control = Object<ControlRequest>;

/// Queues, their partitions, and why anything is not moving
#[utoipa::path(get, path = "/api/v1/queues", tag = "queues", params(Paging),
    responses((status = 200, description = "In the order of the configuration", body = Page<QueueStatus>)))]
async fn list_queues(session: Session, Query(paging): Query<Paging>) -> Answer<Page<QueueStatus>> {
    Ok(Json(session.queues(&paging).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct RatesQuery {
    /// Only these queues, with commas between their names.
    queues: Option<String>,
}

/// Each queue's rate, and its tries in each minute of the last hour
#[utoipa::path(get, path = "/api/v1/rates", tag = "queues", params(RatesQuery, Paging),
    responses((status = 200, description = "Summed over all nodes", body = Page<QueueRates>)))]
async fn list_rates(session: Session, Listing(query, paging): Listing<RatesQuery>) -> Answer<Page<QueueRates>> {
    Ok(Json(session.rates(query.queues.as_deref(), &paging).await?))
}

/// One queue
#[utoipa::path(get, path = "/api/v1/queues/{queue}", tag = "queues", params(("queue" = String, Path)),
    responses((status = 200, description = "The queue", body = QueueStatus)))]
async fn get_queue(session: Session, Path(queue): Name) -> Answer<QueueStatus> {
    Ok(Json(session.queue_status(&queue).await?))
}

/// Stop delivering from a queue or one partition
#[utoipa::path(post, path = "/api/v1/queues/{queue}/pause", tag = "queues", params(("queue" = String, Path)),
    request_body = Option<ControlRequest>, responses((status = 200, description = "Paused until resumed", body = QueueStatus)))]
async fn pause_queue(session: Session, Path(queue): Name, Object(request): Control) -> Answer<QueueStatus> {
    Ok(Json(session.set_paused(&queue, true, request).await?))
}

/// Deliver from a paused queue or partition again
#[utoipa::path(post, path = "/api/v1/queues/{queue}/resume", tag = "queues", params(("queue" = String, Path)),
    request_body = Option<ControlRequest>, responses((status = 200, description = "Resumed", body = QueueStatus)))]
async fn resume_queue(session: Session, Path(queue): Name, Object(request): Control) -> Answer<QueueStatus> {
    Ok(Json(session.set_paused(&queue, false, request).await?))
}

/// Start a run now, whatever the schedule
#[utoipa::path(post, path = "/api/v1/queues/{queue}/run", tag = "queues", params(("queue" = String, Path)),
    request_body = Option<ControlRequest>, responses((status = 200, description = "It starts within a second", body = QueueStatus)))]
async fn run_queue(session: Session, Path(queue): Name, Object(request): Control) -> Answer<QueueStatus> {
    Ok(Json(session.run(&queue, request).await?))
}

/// Move a queue's position, skipping or replaying messages
#[utoipa::path(post, path = "/api/v1/queues/{queue}/seek", tag = "queues", params(("queue" = String, Path)),
    request_body = SeekRequest, responses((status = 200, description = "What moved, or would", body = SeekResult)))]
async fn seek_queue(session: Session, Path(queue): Name, Object(request): Object<SeekRequest>) -> Answer<SeekResult> {
    Ok(Json(session.seek(&queue, request).await?))
}

/// Put the stuck message, or else the next unread one, on hold
#[utoipa::path(post, path = "/api/v1/queues/{queue}/hold-next", tag = "queues", params(("queue" = String, Path)),
    request_body = Option<ControlRequest>, responses((status = 200, description = "The message set aside", body = HeldNext)))]
async fn hold_next(session: Session, Path(queue): Name, Object(request): Control) -> Answer<HeldNext> {
    Ok(Json(session.hold_next(&queue, request).await?))
}

/// The recent runs of a queue's instances
#[utoipa::path(get, path = "/api/v1/queues/{queue}/runs", tag = "queues", params(("queue" = String, Path), Paging),
    responses((status = 200, description = "Newest first", body = Page<RunSummary>)))]
async fn list_runs(session: Session, Path(queue): Name, Query(paging): Query<Paging>) -> Answer<Page<RunSummary>> {
    Ok(Json(session.runs(&queue, &paging).await?))
}

/// Look at a queue's topic without consuming
#[utoipa::path(get, path = "/api/v1/queues/{queue}/messages", tag = "queues", params(("queue" = String, Path), BrowseQuery, Paging),
    responses((status = 200, description = "Partition by partition; a page ends after 4 MiB", body = Page<BrowsedMessage>)))]
async fn browse_messages(
    session: Session,
    Path(queue): Name,
    Listing(query, paging): Listing<BrowseQuery>,
) -> Answer<Page<BrowsedMessage>> {
    Ok(Json(session.browse(&queue, query, &paging).await?))
}

/// Read by hand, since a key or a header's value may be any bytes.
#[derive(Default, IntoParams)]
#[into_params(parameter_in = Query)]
struct SendQuery {
    /// The Kafka key. Percent-encode any bytes.
    #[param(value_type = Option<String>)]
    key: Option<Bytes>,
    /// Becomes the record header `system`, or the envelope's sender or destination.
    #[param(value_type = Option<String>)]
    system: Option<Bytes>,
    /// Becomes the record header `interface`, or the envelope's.
    #[param(value_type = Option<String>)]
    interface: Option<Bytes>,
    /// A record header, as `NAME=VALUE`, or `NAME` for a null value. It may be repeated.
    #[param(value_type = Option<Vec<String>>)]
    header: Vec<Bytes>,
}

#[derive(Default, IntoParams)]
#[into_params(parameter_in = Query)]
struct SplitQuery {
    /// A JSON path, which starts with `$`, or an XML path. Each record that it finds becomes a message.
    split: Option<String>,
}

fn envelope(query: Option<&str>) -> Result<(Envelope, Option<Split>), Problem> {
    let (mut given, mut path) = (SendQuery::default(), SplitQuery::default());
    for (name, value) in query_pairs(query) {
        let was_free = match &*name {
            b"key" => given.key.replace(value).is_none(),
            b"system" => given.system.replace(value).is_none(),
            b"interface" => given.interface.replace(value).is_none(),
            b"split" => path.split.replace(String::from_utf8_lossy(&value).into()).is_none(),
            b"header" => {
                given.header.push(value);
                true
            }
            _ => false,
        };
        if !was_free {
            let name = String::from_utf8_lossy(&name);
            return Err(Problem::invalid(format!(
                "in the query, {name:?} is unknown or repeated; give key, system and interface once, and header at will"
            )));
        }
    }
    let split = |pair: Bytes| match pair.iter().position(|byte| *byte == b'=') {
        Some(at) => Header { name: pair.slice(..at), value: Some(pair.slice(at + 1..)) },
        None => Header { name: pair, value: None },
    };
    let named =
        [("system", given.system), ("interface", given.interface)].into_iter().filter(|(_, value)| value.is_some());
    let named = named.map(|(name, value)| Header { name: name.into(), value });
    let envelope = Envelope { key: given.key, headers: given.header.into_iter().map(split).chain(named).collect() };
    Ok((envelope, path.split.as_deref().map(Split::at)))
}

pub(super) fn content_type(headers: &HeaderMap) -> Option<Header> {
    let vague = ["application/octet-stream", "application/x-www-form-urlencoded"];
    let media_type = headers.get(CONTENT_TYPE).filter(|given| !vague.iter().any(|vague| *given == vague))?;
    Some(Header { name: "content-type".into(), value: Some(Bytes::copy_from_slice(media_type.as_bytes())) })
}

/// Write one message to a queue
///
/// A Content-Type becomes the record header `content-type`, unless it is one that clients send when they know no better.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/messages", tag = "queues", params(("queue" = String, Path), SendQuery, SplitQuery),
    request_body(content = RawBytes, content_type = "application/octet-stream"),
    responses((status = 201, description = "Every in-sync replica has it", body = Sent)))]
async fn send_message(
    session: Session,
    Path(queue): Name,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    upload: Upload,
) -> Result<(StatusCode, Json<Sent>), Problem> {
    let (mut envelope, split) = envelope(query.as_deref())?;
    let (limit, limit_name) = session.whole_limit(&queue, split.as_ref())?;
    if !envelope.headers.iter().any(|header| header.name.eq_ignore_ascii_case(b"content-type")) {
        envelope.headers.extend(content_type(&headers));
    }
    let (value, _room) = upload.read(limit, limit_name).await?;
    Ok((StatusCode::CREATED, Json(session.send(&queue, envelope, value, split.as_ref()).await?)))
}

/// Write each line of the body as a message, in order
///
/// Blank lines are left out. A request takes 10,000 lines, and 1 MiB or the queue's `max_message_size` if that is more.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/messages/lines", tag = "queues", params(("queue" = String, Path), SendQuery),
    request_body(content = RawBytes, content_type = "application/octet-stream"),
    responses((status = 201, description = "Every in-sync replica has them all", body = SentLines)))]
async fn send_lines(
    session: Session,
    Path(queue): Name,
    RawQuery(query): RawQuery,
    upload: Upload,
) -> Result<(StatusCode, Json<SentLines>), Problem> {
    let (limit, (envelope, None)) = (session.send_limit(&queue)? + "\r\n".len() as u64, envelope(query.as_deref())?)
    else {
        return Err(Problem::invalid("in the query, \"split\" is for one message; post it to /messages"));
    };
    let (text, _room) = upload.read(limit.max(LINES_BYTES), "more than the queue's max_message_size").await?;
    Ok((StatusCode::CREATED, Json(session.send_lines(&queue, envelope, text).await?)))
}
