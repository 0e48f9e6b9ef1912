//! One running Siding: its parts, the tasks that work them, and their exchange at a reload.

mod apply;
mod file_changes;
mod lifecycle;
mod loading;
mod maintenance;
mod refusal;
mod reload;
mod reporters;
mod shared;
mod workers;

pub use self::{
    lifecycle::Node,
    loading::{load, load_shadow, rehearse},
    refusal::NotApplied,
    reload::{Reason, Reloaded},
};
