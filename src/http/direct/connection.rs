//! One connection, which does its I/O only while it is polled.

use std::{
    pin::Pin,
    sync::{Arc, atomic::AtomicBool},
};

use hyper::{
    client::conn::http1::{self, SendRequest},
    header::HeaderValue,
};
use hyper_tls::MaybeHttpsStream;
use hyper_util::rt::TokioIo;
use reqwest::Body;
use tokio::net::TcpStream;

use super::watched_stream::WatchedStream;

type Stream = WatchedStream<MaybeHttpsStream<TokioIo<TcpStream>>>;

pub struct Connection {
    pub sender: SendRequest<Body>,
    pub io: Pin<Box<http1::Connection<Stream, Body>>>,
    pub has_unwritten: Arc<AtomicBool>,
    pub host: HeaderValue,
    /// The server has had no time to close it.
    pub is_new: bool,
}
