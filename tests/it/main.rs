//! Black-box tests: the built `siding` binary against the real services that `scripts/services` starts.
//! `scripts/test` runs them; `support/mod.rs` shows how to write one.

mod api;
mod auth;
mod controls;
mod delivery;
mod queries;
mod support;
mod triage;
