//! Routes for the nodes, and for a reload.

use axum::Json;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    extract::{Object, Query},
    problem::Answer,
};
use crate::{
    model::NodeStatus,
    node::Reloaded,
    ops::{Page, Paging, Session},
};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(list_nodes)).routes(routes!(reload))
}

/// The nodes that use the database
#[utoipa::path(get, path = "/api/v1/nodes", tag = "service", params(Paging),
    responses((status = 200, description = "By name", body = Page<NodeStatus>)))]
async fn list_nodes(session: Session, Query(paging): Query<Paging>) -> Answer<Page<NodeStatus>> {
    Ok(Json(session.nodes(&paging).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ReloadRequest {
    /// Only say what would change.
    dry_run: Option<bool>,
    /// Why, for the audit trail.
    note: Option<String>,
}

/// Have the node that answers read its configuration again
///
/// A configuration with a mistake, or one that parked messages forbid, is refused with 409 and changes nothing.
#[utoipa::path(post, path = "/api/v1/reload", tag = "service", request_body = Option<ReloadRequest>,
    responses((status = 200, description = "Applied, unless this was a dry run", body = Reloaded)))]
async fn reload(session: Session, Object(body): Object<ReloadRequest>) -> Answer<Reloaded> {
    Ok(Json(session.reload(body.dry_run == Some(true), body.note).await?))
}
