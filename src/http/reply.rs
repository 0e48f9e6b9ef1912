//! Reads another server's reply, which may be of any length.

/// Fills `body` up to `limit` bytes. True if the reply ended within that. What came before an error stays.
pub async fn fill(body: &mut Vec<u8>, response: &mut reqwest::Response, limit: usize) -> reqwest::Result<bool> {
    while let Some(chunk) = response.chunk().await? {
        let room = limit.saturating_sub(body.len());
        body.extend_from_slice(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            return Ok(false);
        }
    }
    Ok(true)
}
