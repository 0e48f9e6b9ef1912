//! Reads the values of flags.

use std::net::SocketAddr;

use crate::model::{Timestamp, parse_duration};

pub fn count(text: &str) -> Result<u64, &'static str> {
    text.parse().ok().filter(|count| *count > 0).ok_or("write a whole number, 1 or more")
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "write an address and a port, such as 127.0.0.1:8480")
}

pub fn header(text: &str) -> Result<String, &'static str> {
    text.find('=').filter(|at| *at > 0).map(|_| text.into()).ok_or("write a header as NAME=VALUE")
}

pub fn time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = |_| parse_duration(text).map(|ago| Timestamp::now() - ago);
    text.parse().or_else(ago).map_err(|_| "write a time such as 2030-01-31T08:00:00Z, or how long ago, such as 2h")
}
