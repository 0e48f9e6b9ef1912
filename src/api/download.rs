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
    ops::{CSV_COLUMNS, PAGE_LIMIT, Paging, Session, csv_rows},
};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(download_csv)).routes(routes!(download_lines))
}

/// Parked messages as a spreadsheet
#[utoipa::path(get, path = "/api/v1/parked/export.csv", tag = "parked", params(Filter),
    responses((status = 200, description = "A cell that looks like a formula starts with an apostrophe", body = String, content_type = "text/csv")))]
async fn download_csv(session: Session, Query(filter): Query<Filter>) -> Result<Response, Problem> {
    // Without the byte order mark, Excel reads UTF-8 as the local code page.
    let body = download(session, filter, format!("\u{feff}{CSV_COLUMNS}"), csv_rows).await?;
    Ok(attachment("text/csv; charset=utf-8", "parked.csv", body))
}

/// Parked messages as JSON lines, which keep every byte
#[utoipa::path(get, path = "/api/v1/parked/export.jsonl", tag = "parked", params(Filter),
    responses((status = 200, description = "One message on each line", body = String, content_type = "application/x-ndjson")))]
async fn download_lines(session: Session, Query(filter): Query<Filter>) -> Result<Response, Problem> {
    let lines = |page: Vec<ExportedMessage>| Ok(page.iter().map(json_line).collect::<Result<String, _>>()?);
    Ok(attachment(NDJSON, "parked.jsonl", download(session, filter, String::new(), lines).await?))
}

fn attachment(media_type: &str, name: &str, body: Body) -> Response {
    let disposition = format!("attachment; filename=\"{name}\"");
    ([(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, &disposition)], body).into_response()
}

/// A refusal comes before the answer starts. A later failure breaks the answer off, so it cannot pass for complete.
async fn download(
    session: Session,
    filter: Filter,
    heading: String,
    write: fn(Vec<ExportedMessage>) -> anyhow::Result<String>,
) -> Result<Body, Problem> {
    let paging = |after| Paging { limit: Some(PAGE_LIMIT), after };
    let first = session.export(filter.clone(), &paging(None)).await?;
    let later = stream::try_unfold(first.next, move |after: Option<String>| {
        let (session, filter) = (session.clone(), filter.clone());
        async move {
            if after.is_none() {
                return anyhow::Ok(None);
            }
            let page = session.export(filter, &paging(after)).await?;
            Ok(Some((write(page.items)?, page.next)))
        }
    });
    Ok(Body::from_stream(stream::iter([write(first.items).map(|rows| heading + &rows)]).chain(later)))
}
