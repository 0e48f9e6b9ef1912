//! The nodes that share a database.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Timestamp;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeStatus {
    pub name: String,
    pub version: String,
    /// Equal on nodes whose configurations are.
    pub digest: String,
    /// How many partitions and sources it has.
    pub partitions: i64,
    pub started_at: Timestamp,
    /// When it last renewed its lease.
    pub renewed_at: Timestamp,
    /// Whether that lease still runs.
    pub live: bool,
}
