//! The settings that say how a message is read, where it goes and where it comes from. Sources are known to compile.

use std::{fmt, sync::Arc};

use super::SchemaRegistry;
use crate::model::{Address, EndpointName, QueueName};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Raw,
    /// With the compression of the envelopes that Siding writes.
    Maximo(Compression),
    Avro,
}

impl Format {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Raw => "raw",
            Self::Maximo(_) => "maximo",
            Self::Avro => "avro",
        }
    }
}

/// Where a topic's schemas are, and which one Siding writes with.
#[derive(Debug)]
pub struct Avro {
    pub registry: Arc<SchemaRegistry>,
    pub subject: String,
    /// The text of `schema_file`. Without it, the subject's latest is used.
    pub schema: Option<String>,
    pub register: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Zlib,
    Gzip,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OrderBy {
    Key,
    None,
    /// Never empty.
    Value(Vec<Selector>),
}

/// As TOML. The store keeps this text to notice a change, so it must stay as it is.
impl fmt::Display for OrderBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = |selector: &Selector| match selector {
            Selector::Header(name) => format!("{{ header = {} }}", serde_json::Value::from(name.to_ascii_lowercase())),
            Selector::Json(path) => format!("{{ json = {} }}", serde_json::Value::from(&**path)),
            Selector::Xml(path) => format!("{{ xml = {} }}", serde_json::Value::from(&**path)),
        };
        match self {
            Self::Key => f.write_str("\"key\""),
            Self::None => f.write_str("\"none\""),
            Self::Value(selectors) => write!(f, "[{}]", selectors.iter().map(table).collect::<Vec<_>>().join(", ")),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    Header(String),
    Json(String),
    Xml(String),
}

#[derive(Debug)]
pub struct Processor {
    /// `None` for the one route that a queue's `endpoint` stands for.
    pub name: Option<String>,
    /// Never empty.
    pub routes: Vec<Route>,
}

impl Processor {
    /// Each once, in the order of the routes.
    pub fn endpoints(&self) -> Vec<EndpointName> {
        let names = self.routes.iter().filter_map(|route| route.endpoint.clone());
        names.collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "processor {name}"),
            None => write!(f, "end point {}", self.endpoints().join(", ")),
        }
    }
}

#[derive(Default)]
pub struct Route {
    pub address: Address,
    pub when: Option<String>,
    /// The schema's text.
    pub schema: Option<String>,
    /// May hold a password, as a SOAP header does.
    pub template: Option<String>,
    pub content_type: Option<String>,
    /// `None` skips the message.
    pub endpoint: Option<EndpointName>,
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Route")
            .field("address", &self.address)
            .field("endpoint", &self.endpoint)
            .finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub enum PostedSource {
    /// The first match wins.
    Esqueue(Vec<(Address, QueueName)>),
}
