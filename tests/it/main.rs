//! Black-box tests: the built `siding` binary against the real services that `scripts/services` starts.
//! `scripts/test` runs them; `support/mod.rs` shows how to write one.

mod api;
mod auth;
mod controls;
mod delivery;
mod first_use;
mod installation;
mod layers;
mod outages;
mod queries;
mod records;
mod reprocessing;
mod restarts;
mod schedules;
mod secrecy;
mod support;
mod triage;
