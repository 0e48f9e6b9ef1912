//! One running Siding: its parts, and the tasks that work them.

mod lifecycle;
mod maintenance;
mod shared;

pub use lifecycle::Node;
