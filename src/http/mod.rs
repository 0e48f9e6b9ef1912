//! What all of Siding's HTTP clients share: how they are built, and how a reply is read.

mod clients;
mod reply;

pub use self::{
    clients::{Clients, Roots},
    reply::fill,
};
