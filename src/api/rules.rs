//! The route for rules.

use axum::Json;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{extract::Query, problem::Answer};
use crate::{
    model::RuleStatus,
    ops::{Page, Paging, Session},
};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(list_rules))
}

/// The rules for known errors, and how often each has matched
#[utoipa::path(get, path = "/api/v1/rules", tag = "parked", params(Paging),
    responses((status = 200, description = "In the order in which they are tried", body = Page<RuleStatus>)))]
async fn list_rules(session: Session, Query(paging): Query<Paging>) -> Answer<Page<RuleStatus>> {
    Ok(Json(session.rules(&paging).await?))
}
