//! How Siding's HTTP clients and its listener's TLS are built, and how a reply is read.

mod acceptor;
mod clients;
mod reply;

pub use self::{
    acceptor::acceptor,
    clients::{Clients, Roots},
    reply::fill,
};
