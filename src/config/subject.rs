//! The `avro` or `registry` table of a queue or a source.

use std::sync::Arc;

use super::{
    providers::{Providers, SchemaRegistry},
    reader::{SchemaLanguage, Shape, Syntax, Value, keys, kinds::*},
};

/// Where the schemas of a topic's values or keys are, and which one Siding writes with.
#[derive(Debug)]
pub struct Subject {
    pub registry: Arc<SchemaRegistry>,
    pub name: String,
    /// That of `schema_file`. Without it, the subject's latest is used.
    pub schema: Option<(SchemaLanguage, String)>,
    /// The full name of the Protobuf message to write. Without it, the schema's first.
    pub message: Option<String>,
    pub register: bool,
    pub is_avro_only: bool,
}

/// Which schemas a format takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Schemas {
    None,
    Avro,
    Any,
}

keys! {
    struct CommonKeys {
        /// The registry's subject. By default TOPIC-value.
        subject: Option<String> = line(),
        /// A schema, in place of the subject's latest.
        schema_file = later(Shape::Text),
        /// Adds schema_file to the subject if it is missing.
        register: bool = boolean().or("false"),
    }
}

keys! {
    struct RegistryKeys {
        /// The full name of the Protobuf message to write. By default the schema's first.
        message: Option<String> = line(),
    } with { common: CommonKeys }
}

keys! {
    pub struct Keys {
        /// The schema that Siding writes with, for format = "avro".
        avro = later(Shape::Table(CommonKeys::declarations)),
        /// The schema that Siding writes with, for format = "registry".
        registry = later(Shape::Table(RegistryKeys::declarations)),
    }
}

/// A topic, and its provider's name. `None` has been reported.
pub type Place<'a> = (Option<&'a str>, Option<&'a str>, &'a Providers<'a>);

fn registry_for(format: &Value, (_, provider, providers): Place) -> Option<Arc<SchemaRegistry>> {
    let name = provider?;
    let registry = providers.kafka.get(name)?.schema_registry.clone();
    if registry.is_none() {
        let hint = format!("add schema_registry = {{ url = \"http://localhost:8081\" }} to [providers.{name}]");
        format.reject("needs a schema registry", hint);
    }
    registry
}

impl Keys<'_> {
    /// `wanted` is unknown when `format` is misspelt.
    pub fn of_values(&self, format: &Value, wanted: Option<Schemas>, place: Place) -> Option<Arc<Subject>> {
        let (of_avro, of_any) = (self.avro.table(CommonKeys::of), self.registry.table(RegistryKeys::of));
        for (table, schemas) in [(&self.avro, Schemas::Avro), (&self.registry, Schemas::Any)] {
            if table.is_set() && wanted? != schemas {
                table.reject_key(
                    format_args!("is for format = \"{}\" only", table.name),
                    "remove it, or set that format",
                );
            }
        }
        let (CommonKeys { subject, schema_file, register }, is_avro_only) = match wanted? {
            Schemas::None => return None,
            Schemas::Avro => (of_avro, true),
            Schemas::Any => (of_any.common, false),
        };
        if register.value && !schema_file.is_set() {
            register.reject_key("is set without `schema_file`", "name the file with the schema to register");
        }
        let schema = schema(&schema_file, is_avro_only);
        Some(Arc::new(Subject {
            registry: registry_for(format, place)?,
            name: subject.value.or(place.0.map(|topic| format!("{topic}-value")))?,
            schema,
            message: of_any.message.value,
            register: register.value,
            is_avro_only,
        }))
    }
}

pub fn of_keys(key_format: &Value, place: Place) -> Option<Arc<Subject>> {
    let (registry, name) = (registry_for(key_format, place)?, format!("{}-key", place.0?));
    Some(Arc::new(Subject { registry, name, schema: None, message: None, register: false, is_avro_only: false }))
}

fn schema(file: &Value, is_avro_only: bool) -> Option<(SchemaLanguage, String)> {
    let language = match &*file.path()?.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
        _ if is_avro_only => SchemaLanguage::Avro,
        "avsc" => SchemaLanguage::Avro,
        "proto" => SchemaLanguage::Protobuf,
        "json" => SchemaLanguage::Json,
        _ => {
            file.reject(
                "does not say what language it is in",
                "end its name in .avsc, .proto, or .json for JSON Schema",
            );
            return None;
        }
    };
    Some((language, file.source_in_file(Syntax::RegistrySchema(language))?))
}
