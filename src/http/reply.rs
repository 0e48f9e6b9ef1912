//! Reads another server's reply, which may be of any length.

use bytes::Bytes;
use http_body_util::BodyExt as _;
use hyper::body::Body;

/// Fills `body` up to `limit` bytes. True if the reply ended within that. What came before an error stays.
pub async fn fill<B: Body<Data = Bytes> + Unpin>(
    body: &mut Vec<u8>,
    mut reply: B,
    limit: usize,
) -> Result<bool, B::Error> {
    while let Some(frame) = reply.frame().await {
        let chunk = frame?.into_data().unwrap_or_default();
        let room = limit.saturating_sub(body.len());
        body.extend_from_slice(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The status and the whole body. An error goes on after the server's name, and leaves out the URL, which may be secret.
pub async fn fetch(request: reqwest::RequestBuilder, limit: usize) -> Result<(reqwest::StatusCode, Vec<u8>), String> {
    let lost =
        |error: reqwest::Error| format!("cannot be reached: {}", anyhow::Error::from(error.without_url()).root_cause());
    let (response, mut body) = (request.send().await.map_err(lost)?, Vec::new());
    let status = response.status();
    if !fill(&mut body, reqwest::Body::from(response), limit).await.map_err(lost)? {
        return Err(format!("gave an answer of over {}KiB", limit >> 10));
    }
    Ok((status, body))
}
