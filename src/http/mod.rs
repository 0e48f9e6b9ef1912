//! How Siding's HTTP clients and its listener's TLS are built, and how a reply is read.

mod acceptor;
mod clients;
mod direct;
mod oauth;
mod reply;

pub use self::{
    acceptor::acceptor,
    clients::{Clients, Roots},
    direct::{Cause, Direct, Failure},
    oauth::{TOKEN_REPLY_LIMIT, TokenRequest, fetch_token, fetch_token_trusting, form_encoded, read_token},
    reply::{fetch, fill},
};
