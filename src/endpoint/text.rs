//! Bytes as text, for keys and for people.

pub(super) use crate::model::hex;

/// 32 characters that stand for `text`.
pub(super) fn digest(text: &str) -> String {
    hex(&openssl::sha::sha256(text.as_bytes())[..16])
}

/// A body as [`Endpoint::describe`] shows it.
pub(super) fn shown(body: &[u8]) -> String {
    let heading = format!("({} bytes that are not UTF-8)", body.len());
    match str::from_utf8(body) {
        Ok(text) => text.into(),
        Err(_) if body.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) => heading,
        // Text in another encoding, such as Latin-1.
        Err(_) => {
            let chunks = body.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()));
            format!("{heading}\n{}", chunks.collect::<String>())
        }
    }
}
