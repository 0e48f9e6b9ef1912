//! Every parked message that matches a filter, as one file. It is read page by page, as fast as the client takes it.

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt as _, stream};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{NDJSON, Problem, extract::Query, parked::json_line};
use crate::{
    model::{ExportedMessage, Filter},
    ops::{self, CSV_COLUMNS, PAGE_LIMIT, Page, Paging, Session, csv_rows},
};

pub(super) const CSV: &str = "text/csv; charset=utf-8";

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(download_csv)).routes(routes!(download_lines))
}

/// Parked messages as a spreadsheet
#[utoipa::path(get, path = "/api/v1/parked/export.csv", tag = "parked", params(Filter),
    responses((status = 200, description = "A cell that looks like a formula starts with an apostrophe", body = String, content_type = "text/csv")))]
async fn download_csv(session: Session, Query(filter): Query<Filter>) -> Result<Response, Problem> {
    // Without the byte order mark, Excel reads UTF-8 as the local code page.
    let body = download_all(session, filter, format!("\u{feff}{CSV_COLUMNS}"), csv_rows).await?;
    Ok(attachment(CSV, "parked.csv", body))
}

/// Parked messages as JSON lines, which keep every byte
#[utoipa::path(get, path = "/api/v1/parked/export.jsonl", tag = "parked", params(Filter),
    responses((status = 200, description = "One message on each line", body = String, content_type = "application/x-ndjson")))]
async fn download_lines(session: Session, Query(filter): Query<Filter>) -> Result<Response, Problem> {
    let lines = |page: Vec<ExportedMessage>| Ok(page.iter().map(json_line).collect::<Result<String, _>>()?);
    Ok(attachment(NDJSON, "parked.jsonl", download_all(session, filter, String::new(), lines).await?))
}

pub(super) fn attachment(media_type: &str, name: &str, body: Body) -> Response {
    let disposition = format!("attachment; filename=\"{name}\"");
    ([(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, &disposition)], body).into_response()
}

async fn download_all(
    session: Session,
    filter: Filter,
    heading: String,
    write: fn(Vec<ExportedMessage>) -> anyhow::Result<String>,
) -> Result<Body, Problem> {
    let page = move |paging| {
        let (session, filter) = (session.clone(), filter.clone());
        async move { session.export(filter, &paging).await }
    };
    download(heading, None, page, write).await
}

/// A refusal comes before the answer starts. A later failure breaks the answer off, so it cannot pass for complete.
pub(super) async fn download<T: Send + 'static, F: Future<Output = ops::Result<Page<T>>> + Send + 'static>(
    heading: String,
    limit: Option<u64>,
    page: impl Fn(Paging) -> F + Send + 'static,
    write: fn(Vec<T>) -> anyhow::Result<String>,
) -> Result<Body, Problem> {
    let paging = |after, wanted: u64| Paging { limit: Some(wanted.min(PAGE_LIMIT as u64) as usize), after };
    let wanted = limit.unwrap_or(u64::MAX);
    let first = page(paging(None, wanted)).await?;
    let later = stream::try_unfold((first.next, wanted - first.items.len() as u64), move |(after, wanted)| {
        let asked = (after.is_some() && wanted > 0).then(|| page(paging(after, wanted)));
        async move {
            let Some(asked) = asked else { return anyhow::Ok(None) };
            let Page { items, next } = asked.await?;
            let rest = wanted - items.len() as u64;
            Ok(Some((write(items)?, (next, rest))))
        }
    });
    Ok(Body::from_stream(stream::iter([write(first.items).map(|rows| heading + &rows)]).chain(later)))
}
