//! Routes for the spreadsheet round trip.

use axum::{Json, extract::RawQuery, response::Response};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Problem,
    download::{CSV, attachment, download},
    extract::{Query, Upload, parse_query},
    parked::RawBytes,
    problem::Answer,
};
use crate::{
    correction::spreadsheet::FILE_LIMIT,
    model::Filter,
    ops::{BulkResult, FieldExport, FieldsQuery, ImportQuery, Session},
};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(download_fields)).routes(routes!(import_spreadsheet))
}

/// Chosen fields of parked messages, as a spreadsheet that can be imported again
#[utoipa::path(get, path = "/api/v1/parked/fields.csv", tag = "parked", params(FieldsQuery, Filter),
    responses((status = 200, description = "A row for each message, oldest first", body = String, content_type = "text/csv")))]
async fn download_fields(session: Session, RawQuery(query): RawQuery) -> Result<Response, Problem> {
    let is_own = |pair: &&str| ["fields=", "separator=", "limit="].iter().any(|name| pair.starts_with(name));
    let (own, filter): (Vec<_>, Vec<_>) = query.as_deref().unwrap_or_default().split('&').partition(is_own);
    let (query, filter): (FieldsQuery, Filter) = (parse_query(&own.join("&"))?, parse_query(&filter.join("&"))?);
    let export = FieldExport::new(&query)?;
    let heading = export.heading();
    let page = move |paging| {
        let (session, filter, export) = (session.clone(), filter.clone(), export.clone());
        async move { session.export_fields(filter, export, &paging).await }
    };
    let body = download(heading, query.limit, page, |rows| Ok(rows.concat())).await?;
    Ok(attachment(CSV, "fields.csv", body))
}

/// Preview an edited export of fields as a correction
///
/// This changes nothing. To go ahead, send its `selection` to `/api/v1/parked/bulk` with the action `edit`.
#[utoipa::path(post, path = "/api/v1/parked/import", tag = "parked", params(ImportQuery),
    request_body(content = RawBytes, content_type = "text/csv"),
    responses((status = 200, description = "`sheet` says which rows and cells are not written, and why", body = BulkResult)))]
async fn import_spreadsheet(session: Session, Query(query): Query<ImportQuery>, upload: Upload) -> Answer<BulkResult> {
    let (file, _room) = upload.read(FILE_LIMIT, "the limit for a spreadsheet").await?;
    Ok(Json(session.import(file, query).await?))
}
