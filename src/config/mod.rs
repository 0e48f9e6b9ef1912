//! Text in, checked settings out. `reader` knows TOML and nothing of Siding; each other file has one section, with its
//! type and its keys.

mod alerts;
mod auth;
mod changes;
mod columns;
mod connection;
mod credentials;
mod database;
mod describe;
mod endpoints;
mod load;
mod maximo_rules;
mod oauth;
mod oidc;
mod ordering;
mod processors;
mod providers;
mod queues;
mod reader;
mod role;
mod route_request;
mod rules;
mod scope;
mod selectors;
mod service;
mod settings;
mod shadow;
mod sources;
mod split;
mod sql_url;
mod statement;
mod subject;
#[cfg(test)]
mod tests;
mod tls;
mod weekly;

pub use self::{
    alerts::{Channel, Email, Encryption, MailLogin, Recipient, Style, Webhook},
    auth::{Auth, User},
    changes::{Changes, Part, difference},
    columns::Grouping,
    credentials::template_start,
    database::Database,
    describe::describe,
    endpoints::{
        AmqpBody, AmqpTarget, Batch, BatchFormat, Directory, Endpoint, FlatFile, Http, HttpAuth, KafkaTopic, Maximo,
        Sql, SqlStep, Target,
    },
    load::{load, load_database, load_listen, load_shadow, load_without_secrets, reload},
    maximo_rules::{LOGIN_ADVICE, MAXIMO_RULES},
    oauth::{OAuth2, TokenServer},
    oidc::Oidc,
    processors::Route,
    providers::{AmqpAddress, AmqpProvider, AmqpServer, Broker, KafkaProvider, Sasl, TokenSource},
    queues::{Compression, Format, Queue, Start},
    reader::{FileSet, Files, Fingerprint, Problems, Refusal, SchemaLanguage, Secrets, Syntax, looks_secret},
    role::Role,
    route_request::RouteRequest,
    rules::{ErrorPattern, Rule},
    scope::Scope,
    selectors::{OrderBy, Selector, Tracking},
    service::{LogFormat, Service},
    settings::{Settings, schema},
    shadow::Shadow,
    sources::{
        AmqpSource, Destination, DirectorySource, EsqueueRoute, FileFormat, Origin, PostedSource, Source, SqlSource,
    },
    split::Split,
    sql_url::SqlUrl,
    statement::Statement,
    subject::Subject,
    tls::{Tls, TlsIdentity},
};
