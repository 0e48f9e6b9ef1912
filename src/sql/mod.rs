//! Other systems' databases, which the `sql` end point writes and the `sql` source reads.

mod connection;
mod literal;
mod mysql;
mod page;
mod plan;
mod postgres;
mod session;
mod sqlite;

pub use self::{
    connection::{Connection, IDLE_LIMIT, Server},
    page::{PAGE_BYTES, Page},
    plan::{Fault, Item, Markers, PRUNED_AT_ONCE, Plan, Row},
};
