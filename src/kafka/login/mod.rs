//! Logging in to Kafka with OAUTHBEARER.

mod aws_credentials;
mod aws_signature;
mod sources;
mod tokens;

pub(super) use tokens::Tokens;
