//! Black-box tests: the built `siding` binary against the real services that `scripts/services` starts.
//! `scripts/test` runs them; `support/mod.rs` shows how to write one.

mod alerts;
mod api;
mod auth;
mod brokers;
mod chaos;
mod controls;
mod delivery;
mod directories;
mod endpoints;
mod envelopes;
mod esqueue;
mod first_use;
mod installation;
mod layers;
mod limits;
mod notices;
mod outages;
mod ownership;
mod processors;
mod queries;
mod records;
mod recovery;
mod reprocessing;
mod restarts;
mod retention;
mod schedules;
mod secrecy;
mod sign_in;
mod stores;
mod support;
mod topics;
mod traces;
mod tracking;
mod triage;
mod upgrade;
