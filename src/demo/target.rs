//! The demo's target: a service for work orders and purchase orders that says what is wrong with what it rejects.

use std::{collections::HashMap, net::SocketAddr, sync::Arc, time::Duration};

use axum::{Router, body::Bytes, extract::State, http::StatusCode, routing::post};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::monday;

pub const SITES: [&str; 3] = ["BEDFORD", "NASHUA", "LAREDO"];
/// The queues' `max_try_count`.
const AUTOMATIC_TRIES: u32 = 2;

pub async fn start() -> std::io::Result<(SocketAddr, AbortOnDropHandle<std::io::Result<()>>)> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let router = Router::new().route("/{system}", post(receive)).with_state(Seen::default());
    Ok((address, AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future()))))
}

/// How often each message has come.
type Seen = Arc<Mutex<HashMap<Bytes, u32>>>;

/// A missing asset has arrived, and a record is free, once the queue's own tries are over. So a retry alone repairs these.
fn has_waited(seen: &Seen, body: &Bytes) -> bool {
    let mut seen = seen.lock();
    let tries = *seen.entry(body.clone()).and_modify(|tries| *tries += 1).or_insert(1);
    tries > AUTOMATIC_TRIES && seen.remove(body).is_some()
}

async fn receive(State(seen): State<Seen>, body: Bytes) -> (StatusCode, String) {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(5..40))).await;
    match objection(&body, || has_waited(&seen, &body)) {
        Some(objection) => (StatusCode::UNPROCESSABLE_ENTITY, objection),
        None => (StatusCode::OK, "accepted".into()),
    }
}

fn objection(body: &[u8], has_waited: impl FnOnce() -> bool) -> Option<String> {
    let order: Value = match serde_json::from_slice(body) {
        Ok(order) => order,
        Err(error) => return Some(format!("The body is not JSON: {error}")),
    };
    let (number, site) = (order["wonum"].as_str().unwrap_or("?"), order["siteid"].as_str().unwrap_or_default());
    if let Some(number) = order["ponum"].as_str() {
        let unknown = (!SITES.contains(&site)).then(|| format!("Purchase order {number}: site {site} is not valid."));
        return unknown.or_else(|| monday::objection(number, &order, has_waited));
    }
    if !SITES.contains(&site) {
        Some(format!("Work order {number}: siteid {site} is not a site. Use one of {}.", SITES.join(", ")))
    } else if order["priority"].as_i64().is_none_or(|priority| !(1..=5).contains(&priority)) {
        Some(format!("Work order {number}: priority must be a number from 1 to 5."))
    } else if order["glaccount"].as_str().is_none_or(str::is_empty) {
        Some(format!("Work order {number}: glaccount is required, such as 6000-200-000."))
    } else {
        let asset = order["assetnum"].as_str().filter(|_| !has_waited())?;
        Some(format!("Work order {number}: asset {asset} has not been loaded yet. Retry it later."))
    }
}
