//! A Kafka provider's `oauth`: where its tokens come from.

use std::{path::PathBuf, sync::Arc};

use crate::config::{
    oauth::{self, TokenServer},
    reader::{Kind, Shape, Table, Value, keys, kinds::*},
};

#[derive(Clone, Debug)]
pub struct KafkaOAuth {
    pub source: TokenSource,
    /// SASL's extensions, which go with the token.
    pub extensions: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub enum TokenSource {
    Server(Arc<TokenServer>),
    File(PathBuf),
    /// Amazon MSK's IAM, in this region.
    Aws(String),
}

keys! {
    struct Keys {
        /// A file with a token, which something else keeps fresh.
        token_file: Option<PathBuf> = path(),
        /// For Amazon MSK's IAM.
        aws_region: Option<String> = parsed(region),
        /// Sent with the token, such as Confluent Cloud's logicalCluster and identityPoolId.
        extensions: Vec<(String, String)> = Kind::new(Shape::Text.named(), extensions),
    }
}

pub fn kafka_oauth() -> Kind<Option<KafkaOAuth>> {
    table(|| oauth::server_keys().into_iter().chain(Keys::declarations()).collect(), read)
}

fn read(table: &Table) -> Option<KafkaOAuth> {
    let Keys { token_file, aws_region, extensions } = Keys::of(table);
    let source = match (token_file.is_set(), aws_region.is_set()) {
        (false, false) => TokenSource::Server(oauth::server(table)?.into()),
        (true, false) => TokenSource::File(token_file.value?),
        (false, true) => TokenSource::Aws(aws_region.value?),
        (true, true) => {
            aws_region.reject_key("is set as well as `token_file`", "keep one of the two");
            return None;
        }
    };
    Some(KafkaOAuth { source, extensions: extensions.value })
}

fn region(text: &str) -> Result<String, String> {
    let is_region = text.contains('-') && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_region.then(|| text.to_ascii_lowercase()).ok_or_else(|| "write a region such as eu-west-1".into())
}

fn extensions(table: &Value) -> Vec<(String, String)> {
    let extension = |(name, value): (&str, Value)| {
        if name.is_empty() || name == "auth" || !name.chars().all(|c| c.is_ascii_alphabetic()) {
            value.reject_key("is not the name of an extension", "a name has only ASCII letters, and is not `auth`");
        }
        Some((name.to_owned(), value.line()?))
    };
    table.entries().into_iter().filter_map(extension).collect()
}
