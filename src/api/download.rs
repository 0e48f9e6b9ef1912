//! A whole list as one file. It is read page by page, as fast as the client takes it.

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt as _, stream};
use serde::Serialize;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{NDJSON, Problem, extract::Query, parked::json_line};
use crate::{
    model::{ExportedMessage, Filter},
    ops::{self, CsvRow, PAGE_LIMIT, Page, Paging, Session},
};

pub(super) const CSV: &str = "text/csv; charset=utf-8";

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(download_csv)).routes(routes!(download_lines))
}

/// Parked messages as a spreadsheet
#[utoipa::path(get, path = "/api/v1/parked/export.csv", tag = "parked", params(Filter),
    responses((status = 200, description = "A cell that looks like a formula starts with an apostrophe", body = String, content_type = "text/csv")))]
async fn download_csv(session: Session, Query(filter): Query<Filter>) -> Result<Response, Problem> {
    csv_file("parked.csv", session, filter, parked_page).await
}

/// Parked messages as JSON lines, which keep every byte
#[utoipa::path(get, path = "/api/v1/parked/export.jsonl", tag = "parked", params(Filter),
    responses((status = 200, description = "One message on each line", body = String, content_type = "application/x-ndjson")))]
async fn download_lines(session: Session, Query(filter): Query<Filter>) -> Result<Response, Problem> {
    lines_file("parked.jsonl", session, filter, parked_page).await
}

async fn parked_page(session: Session, filter: Filter, paging: Paging) -> ops::Result<Page<ExportedMessage>> {
    session.export(filter, &paging).await
}

pub(super) fn attachment(media_type: &str, name: &str, body: Body) -> Response {
    let disposition = format!("attachment; filename=\"{name}\"");
    ([(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, &disposition)], body).into_response()
}

/// Without the byte order mark, Excel reads UTF-8 as the local code page.
pub(super) fn csv_heading<T: CsvRow>() -> String {
    format!("\u{feff}{}", T::HEADING)
}

pub(super) async fn csv_file<Q: Clone + Send + 'static, T: CsvRow + Send + 'static, F>(
    name: &str,
    session: Session,
    query: Q,
    page: fn(Session, Q, Paging) -> F,
) -> Result<Response, Problem>
where
    F: Future<Output = ops::Result<Page<T>>> + Send + 'static,
{
    let page = move |paging| page(session.clone(), query.clone(), paging);
    Ok(attachment(CSV, name, download(csv_heading::<T>(), None, page, T::csv).await?))
}

pub(super) async fn lines_file<Q: Clone + Send + 'static, T: Serialize + Send + 'static, F>(
    name: &str,
    session: Session,
    query: Q,
    page: fn(Session, Q, Paging) -> F,
) -> Result<Response, Problem>
where
    F: Future<Output = ops::Result<Page<T>>> + Send + 'static,
{
    let page = move |paging| page(session.clone(), query.clone(), paging);
    let lines = |page: Vec<T>| Ok(page.iter().map(json_line).collect::<Result<String, _>>()?);
    Ok(attachment(NDJSON, name, download(String::new(), None, page, lines).await?))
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
