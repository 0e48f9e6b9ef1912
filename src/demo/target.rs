//! The demo's target: a work-order service that says what is wrong with what it rejects.

use std::{net::SocketAddr, time::Duration};

use axum::{Router, body::Bytes, http::StatusCode, routing::post};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

pub const SITES: [&str; 3] = ["BEDFORD", "NASHUA", "LAREDO"];

pub async fn start() -> std::io::Result<(SocketAddr, AbortOnDropHandle<std::io::Result<()>>)> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let router = Router::new().route("/{system}", post(receive));
    Ok((address, AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future()))))
}

async fn receive(body: Bytes) -> (StatusCode, String) {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(5..40))).await;
    match objection(&body) {
        Some(objection) => (StatusCode::UNPROCESSABLE_ENTITY, objection),
        None => (StatusCode::OK, "accepted".into()),
    }
}

fn objection(body: &[u8]) -> Option<String> {
    let order: Value = match serde_json::from_slice(body) {
        Ok(order) => order,
        Err(error) => return Some(format!("The body is not JSON: {error}")),
    };
    let (number, site) = (order["wonum"].as_str().unwrap_or("?"), order["siteid"].as_str().unwrap_or_default());
    if !SITES.contains(&site) {
        Some(format!("Work order {number}: siteid {site} is not a site. Use one of {}.", SITES.join(", ")))
    } else if order["priority"].as_i64().is_none_or(|priority| !(1..=5).contains(&priority)) {
        Some(format!("Work order {number}: priority must be a number from 1 to 5."))
    } else if order["glaccount"].as_str().is_none_or(str::is_empty) {
        Some(format!("Work order {number}: glaccount is required, such as 6000-200-000."))
    } else {
        None
    }
}
