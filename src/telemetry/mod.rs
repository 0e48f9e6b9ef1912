//! Metrics and spans.

pub mod metrics;
pub mod post;
pub mod spans;
pub mod traffic;
