//! Lets the parser take any name, as Confluent's clients do with a stored schema. Debezium, for one, makes namespaces such
//! as `shop-db.public.orders`.

use std::sync::Once;

use apache_avro::{
    AvroResult,
    validator::{
        self, EnumSymbolNameValidator, RecordFieldNameValidator, SchemaNameValidator, SchemaNamespaceValidator,
    },
};

struct Any;

/// The parser's rules are the whole process's, and are fixed by their first use.
pub fn allow_any() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let _ = validator::set_schema_name_validator(Box::new(Any));
        let _ = validator::set_schema_namespace_validator(Box::new(Any));
        let _ = validator::set_enum_symbol_name_validator(Box::new(Any));
        let _ = validator::set_record_field_name_validator(Box::new(Any));
    });
}

impl SchemaNameValidator for Any {
    /// Gives where the name starts after its namespace.
    fn validate(&self, name: &str) -> AvroResult<usize> {
        Ok(name.rfind('.').map_or(0, |dot| dot + 1))
    }
}

impl SchemaNamespaceValidator for Any {
    fn validate(&self, _namespace: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl EnumSymbolNameValidator for Any {
    fn validate(&self, _symbol: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl RecordFieldNameValidator for Any {
    fn validate(&self, _name: &str) -> AvroResult<()> {
        Ok(())
    }
}
