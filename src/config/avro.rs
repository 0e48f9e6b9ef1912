//! The `avro` table of a queue or a source.

use std::sync::Arc;

use super::{
    providers::{Providers, SchemaRegistry},
    reader::{Syntax, Value, keys, kinds::*},
};

/// Where a topic's schemas are, and which one Siding writes with.
#[derive(Debug)]
pub struct Avro {
    pub registry: Arc<SchemaRegistry>,
    pub subject: String,
    /// The text of `schema_file`. Without it, the subject's latest is used.
    pub schema: Option<String>,
    pub register: bool,
}

keys! {
    pub struct Keys {
        /// The registry's subject. By default TOPIC-value.
        subject: Option<String> = line(),
        /// An Avro schema, in place of the subject's latest.
        schema_file: Option<String> = source_in_file(Syntax::AvroSchema),
        /// Adds schema_file to the subject if it is missing.
        register: bool = boolean().or("false"),
    }
}

/// `wanted` is unknown when `format` is misspelt, and `None` for the rest has been reported.
pub fn read(
    (avro, format): (&Value, &Value),
    wanted: Option<bool>,
    topic: Option<&str>,
    provider: Option<&str>,
    providers: &Providers,
) -> Option<Arc<Avro>> {
    let Keys { subject, schema_file, register } = avro.table(Keys::of);
    if register.value && !schema_file.is_set() {
        register.reject_key("is set without `schema_file`", "name the file with the schema to register");
    }
    if !wanted? {
        if avro.is_set() {
            avro.reject_key("is for format = \"avro\" only", "remove it, or set that format");
        }
        return None;
    }
    let name = provider?;
    let Some(registry) = providers.kafka.get(name)?.schema_registry.clone() else {
        let hint = format!("add schema_registry = {{ url = \"http://localhost:8081\" }} to [providers.{name}]");
        format.reject("needs a schema registry", hint);
        return None;
    };
    let subject = subject.value.or(topic.map(|topic| format!("{topic}-value")))?;
    Some(Arc::new(Avro { registry, subject, schema: schema_file.value, register: register.value }))
}
