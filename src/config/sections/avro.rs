//! A provider's `schema_registry`, and the `avro` table of a queue or a source.

use std::sync::Arc;

use super::{Named, credentials, http, processors, tls};
use crate::config::{
    Avro, KafkaProvider, SchemaRegistry, Syntax,
    read::{Table, Value},
};

/// Fails if it has a mistake.
pub fn registry(value: &Value) -> Result<Option<Arc<SchemaRegistry>>, ()> {
    let registry = value.table(|table| {
        let address = table.require("url", "\"http://localhost:8081\"").hidden();
        let url = address.parse(|text| match http::plain_url(&address, text)? {
            url if url.username().is_empty() && url.password().is_none() => Ok(url),
            _ => Err("the login belongs in `username` and `password`".into()),
        });
        let (user, secret, tls_table) = (table.get("username"), table.get("password"), table.get("tls"));
        if user.is_set() != secret.is_set() {
            table.reject("has only one of `username` and `password`", "give both, or neither");
        }
        let login = user.line().zip(secret.secret()).map(|(username, password)| {
            credentials::login(&secret, &username, &password);
            (username, password.into())
        });
        let tls = tls::read(&tls_table);
        if tls_table.is_set() && url.as_ref().is_some_and(|url| url.scheme() == "http") {
            tls_table.reject_key("is set, but the connection is not encrypted", "start `url` with https://");
        }
        Some(Arc::new(SchemaRegistry { url: url?, login, tls }))
    });
    if value.is_set() && registry.is_none() { Err(()) } else { Ok(registry) }
}

/// The `avro` of a table. `wanted` is unknown when its `format` is misspelt, and `None` for the rest has been reported.
pub fn read(
    table: &Table,
    wanted: Option<bool>,
    topic: Option<&str>,
    provider: Option<&str>,
    providers: &Named<KafkaProvider>,
) -> Option<Arc<Avro>> {
    let value = table.get("avro");
    let (subject, schema, register) = value.table(|table| {
        let (file, register) = (table.get("schema_file"), table.get("register"));
        let registers = register.boolean().unwrap_or(false);
        if registers && !file.is_set() {
            register.reject_key("is set without `schema_file`", "name the file with the schema to register");
        }
        (table.get("subject").line(), processors::source_in_file(&file, Syntax::AvroSchema), registers)
    });
    if !wanted? {
        if value.is_set() {
            value.reject_key("is for format = \"avro\" only", "remove it, or set that format");
        }
        return None;
    }
    let (name, provider) = providers.iter().find(|(name, _)| Some(*name) == provider)?;
    let Some(registry) = provider.as_ref()?.schema_registry.clone() else {
        let hint = format!("add schema_registry = {{ url = \"http://localhost:8081\" }} to [providers.{name}]");
        table.get("format").reject("needs a schema registry", hint);
        return None;
    };
    Some(Arc::new(Avro {
        registry,
        subject: subject.or(topic.map(|topic| format!("{topic}-value")))?,
        schema,
        register,
    }))
}
