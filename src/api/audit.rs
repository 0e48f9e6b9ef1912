//! Routes for the audit trail.

use axum::{Json, response::Response};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Problem,
    download::{csv_file, lines_file},
    extract::{Listing, Query},
    problem::Answer,
};
use crate::{
    model::{AuditEntry, AuditFilter},
    ops::{self, Page, Paging, Session},
};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(list_audit)).routes(routes!(audit_csv)).routes(routes!(audit_lines))
}

async fn page(session: Session, filter: AuditFilter, paging: Paging) -> ops::Result<Page<AuditEntry>> {
    session.audit(&filter, &paging).await
}

/// Who did what, when and why
#[utoipa::path(get, path = "/api/v1/audit", tag = "service", params(AuditFilter, Paging),
    responses((status = 200, description = "Newest first", body = Page<AuditEntry>)))]
async fn list_audit(session: Session, Listing(filter, paging): Listing<AuditFilter>) -> Answer<Page<AuditEntry>> {
    Ok(Json(page(session, filter, paging).await?))
}

/// The audit trail as a spreadsheet
#[utoipa::path(get, path = "/api/v1/audit/export.csv", tag = "service", params(AuditFilter),
    responses((status = 200, description = "Newest first", body = String, content_type = "text/csv")))]
async fn audit_csv(session: Session, Query(filter): Query<AuditFilter>) -> Result<Response, Problem> {
    csv_file("audit.csv", session, filter, page).await
}

/// The audit trail as JSON lines
#[utoipa::path(get, path = "/api/v1/audit/export.jsonl", tag = "service", params(AuditFilter),
    responses((status = 200, description = "Newest first", body = String, content_type = "application/x-ndjson")))]
async fn audit_lines(session: Session, Query(filter): Query<AuditFilter>) -> Result<Response, Problem> {
    lines_file("audit.jsonl", session, filter, page).await
}
