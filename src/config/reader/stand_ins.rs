//! What a variable or a secret's file gives when it is missing and the configuration is wanted only to try samples.

/// `kind` is the `type` of the key's table. `None` where any word will do.
pub fn for_key(key: &str, kind: Option<&str>) -> Option<&'static str> {
    Some(match (key, kind) {
        ("database", _) | ("url", Some("sql")) => "postgres://unset.invalid/unset",
        ("url" | "token_url" | "issuer" | "public_url" | "otlp_url" | "proxy", _) => "https://unset.invalid",
        ("bootstrap_servers", _) => "unset.invalid:9092",
        ("urls", _) => "amqps://unset.invalid",
        ("smtp_url", _) => "smtp://unset.invalid",
        ("from" | "to", _) => "unset@unset.invalid",
        ("aws_region", _) => "un-set",
        ("signing_secret", _) => "whsec_dW5zZXQgdW5zZXQgdW5zZXQgdW5zZXQg",
        ("password_hash", _) => {
            "$argon2id$v=19$m=19456,t=2,p=1$dW5zZXQgdW5zZXQ$AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
        }
        _ => return None,
    })
}
