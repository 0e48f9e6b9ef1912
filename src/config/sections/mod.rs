//! The keys of queues.toml, one file to a section. A reader that meets a mistake goes on with the default.

mod alerts;
mod auth;
mod credentials;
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

use super::{Secrets, Settings, read::Table};

/// The tables `[section.NAME]`, with `None` for those that have a mistake.
type Named<'a, T> = Vec<(&'a str, Option<T>)>;

pub fn listen(root: &Table) -> Option<(std::net::SocketAddr, bool)> {
    root.abandon();
    root.get("service").table(|table| {
        table.abandon();
        Some((service::listen(&table.get("listen"), true), table.get("tls").is_set()))
    })
}

pub fn settings(root: &Table) -> Option<Settings> {
    let providers = root.get("providers").named(|_, table| providers::read(table));
    let endpoints = root.get("endpoints").named(|_, table| endpoints::read(table, &providers));

    let longest_timeout = endpoints.iter().filter_map(|(_, endpoint)| Some(endpoint.as_ref()?.timeout)).max();
    let has_auth = root.get("auth").is_set();
    let service = root.get("service").table(|table| service::read(table, longest_timeout, has_auth));

    let processors =
        root.get("processors").named(|name, table| processors::read(name, table, &names(&endpoints)).map(Arc::new));
    let queues = queues::read_all(root, &service, &names(&providers), &names(&endpoints), &processors);
    let sources = sources::read_all(&root.get("sources"), &names(&queues));
    let auth = auth::read(&root.get("auth"), &names(&queues), service.public_url.is_some());
    let recipients = root.get("alerts").named(|name, table| alerts::read(name, table, &names(&queues)));

    Some(Settings {
        service,
        providers: complete(providers)?,
        queues: queues.into_iter().map(|(_, queue)| queue.map(Arc::new)).collect::<Option<_>>()?,
        endpoints: complete(endpoints)?,
        sources: complete(sources)?,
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
