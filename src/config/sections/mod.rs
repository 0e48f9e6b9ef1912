//! The keys of queues.toml, one file to a section. A reader that meets a mistake goes on with the default.

mod alerts;
mod amqp;
mod auth;
mod avro;
mod bridges;
pub mod credentials;
mod endpoints;
mod http;
mod http_auth;
mod maximo;
mod oidc;
mod processors;
mod properties;
mod providers;
mod queues;
mod selectors;
mod service;
mod sources;
mod sql;
mod tls;

use std::sync::Arc;

use super::{Database, Secrets, Settings, read::Table};

/// The tables `[section.NAME]`, with `None` for those that have a mistake.
type Named<'a, T> = Vec<(&'a str, Option<T>)>;

pub fn listen(root: &Table) -> Option<(std::net::SocketAddr, bool)> {
    root.abandon();
    root.get("service").table(|table| {
        table.abandon();
        Some((service::listen(&table.get("listen"), true), table.get("tls").is_set()))
    })
}

pub fn database(root: &Table) -> Option<Database> {
    root.abandon();
    root.get("service").table(|table| {
        table.abandon();
        Some(service::store(table))
    })
}

pub fn settings(root: &Table) -> Option<Settings> {
    let (providers, amqp_providers) = providers::read_all(&root.get("providers"));
    let endpoints = root.get("endpoints").named(|_, table| endpoints::read(table, &providers, &amqp_providers));

    let longest_timeout = endpoints.iter().filter_map(|(_, endpoint)| Some(endpoint.as_ref()?.timeout)).max();
    let has_auth = root.get("auth").is_set();
    let service = root.get("service").table(|table| service::read(table, longest_timeout, has_auth));

    let processors =
        root.get("processors").named(|name, table| processors::read(name, table, &names(&endpoints)).map(Arc::new));
    let queues = queues::read_all(root, &service, &providers, &names(&endpoints), &processors);
    let queues: Named<_> = queues.into_iter().map(|(name, queue)| (name, queue.map(Arc::new))).collect();
    let kafka_providers = &providers;
    let context =
        bridges::Context { service: &service, kafka_providers, amqp_providers: &amqp_providers, queues: &queues };
    let (sources, bridges) = sources::read_all(&root.get("sources"), &context);
    if root.get("queues").entries().is_empty() && bridges.is_empty() {
        root.reject("has no queue", "add a table [queues.NAME] with a `topic`, a `mode` and an `endpoint`");
    }
    let parkers = [names(&queues), names(&bridges)].concat();
    let auth = auth::read(&root.get("auth"), &parkers, service.public_url.is_some());
    let recipients = root.get("alerts").named(|name, table| alerts::read(name, table, &parkers));

    Some(Settings {
        service,
        providers: complete(providers)?,
        queues: in_order(queues)?,
        sources: in_order(bridges)?,
        amqp_providers: in_order(amqp_providers)?,
        endpoints: complete(endpoints)?,
        posted_sources: complete(sources)?,
        auth,
        recipients: recipients.into_iter().map(|(_, recipient)| recipient.map(Arc::new)).collect::<Option<_>>()?,
        secrets: Secrets::default(),
    })
}

fn names<'a, T>(tables: &Named<'a, T>) -> Vec<&'a str> {
    tables.iter().map(|(name, _)| *name).collect()
}

fn complete<'a, Name: From<&'a str>, T, All: FromIterator<(Name, T)>>(tables: Named<'a, T>) -> Option<All> {
    tables.into_iter().map(|(name, table)| Some((name.into(), table?))).collect()
}

fn in_order<T>(tables: Named<T>) -> Option<Vec<T>> {
    tables.into_iter().map(|(_, table)| table).collect()
}
