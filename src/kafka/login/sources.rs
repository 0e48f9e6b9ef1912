//! Gets a token from wherever the provider's `oauth` says.

use std::{io::Read as _, path::Path, time::Duration};

use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};

use super::{aws_credentials, aws_signature};
use crate::{config::TokenSource, http::fetch_token, model::Timestamp};

const FILE_LIMIT: u64 = 256 << 10;
const READ_FILE_EVERY: Duration = Duration::from_secs(1);
/// Of a file's token that does not say. It starts again at each reading.
const UNKNOWN_LIFE: Duration = Duration::from_hours(1);

pub struct Token {
    pub text: String,
    pub expires_at: Timestamp,
    pub renew_after: Duration,
}

impl Token {
    /// It is renewed halfway, which leaves the other half for a server that is away.
    fn lasting(text: String, asked_at: Timestamp, life: Duration) -> Self {
        Self { text, expires_at: asked_at + life, renew_after: life / 2 }
    }
}

pub async fn fetch(source: &TokenSource) -> Result<Token, String> {
    let now = Timestamp::now();
    match source {
        TokenSource::Server(server) => fetch_token(server).await.map(|(text, life)| Token::lasting(text, now, life)),
        TokenSource::File(path) => {
            let text = read_token_file(path)?;
            let expires_at = expiry(&text).unwrap_or(now + UNKNOWN_LIFE);
            if expires_at <= now {
                return Err(format!(
                    "the token in {} expired at {expires_at}; whatever renews it has stopped",
                    path.display()
                ));
            }
            Ok(Token { text, expires_at, renew_after: READ_FILE_EVERY })
        }
        TokenSource::Aws(region) => {
            let credentials = aws_credentials::find(region, &|name| std::env::var(name).ok(), read_token_file).await?;
            let life = credentials.expires_at.map_or(aws_signature::LIFE, |at| at.since(now).min(aws_signature::LIFE));
            let text = aws_signature::token(&credentials, region, now).map_err(|error| error.to_string())?;
            Ok(Token::lasting(text, now, life))
        }
    }
}

fn read_token_file(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(FILE_LIMIT).read_to_string(&mut text));
    match (read, text.trim_start_matches('\u{feff}').trim()) {
        (Err(error), _) => Err(format!("cannot read {}: {error}", path.display())),
        (_, "") => Err(format!("{} is empty", path.display())),
        (_, token) => Ok(token.into()),
    }
}

/// A JWT's own word on it. Only the broker needs to verify that.
fn expiry(token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let seconds = serde_json::from_slice::<serde_json::Value>(&claims).ok()?["exp"].as_f64()?;
    Some(Timestamp(i64::from(seconds as u32) * 1000))
}
