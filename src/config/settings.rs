//! A checked configuration: defaults are filled in, paths are absolute and every name refers to something.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use super::{
    alerts::{self, Recipient},
    auth::{self, Auth},
    endpoints::{self, Endpoint, Target},
    processors,
    providers::{self, AmqpProvider, KafkaProvider},
    queues::{self, Queue},
    reader::{
        Files, Fingerprint, Kind, Problems, Refusal, Secrets, Shape, Table, Written, json_schema, keys, kinds::*,
    },
    route_request,
    rules::{self, Rule},
    service::{self, Service},
    shadow::Shadow,
    sources::{self, PostedSource, Source},
};
use crate::model::{EndpointName, ProviderName};

#[derive(Debug)]
pub struct Settings {
    pub service: Service,
    pub providers: BTreeMap<ProviderName, KafkaProvider>,
    /// In the order of the file.
    pub queues: Vec<Arc<Queue>>,
    pub endpoints: BTreeMap<EndpointName, Endpoint>,
    pub posted_sources: BTreeMap<String, PostedSource>,
    /// The sources that Siding runs, in the order of the file.
    pub sources: Vec<Arc<Source>>,
    pub amqp_providers: Vec<Arc<AmqpProvider>>,
    /// `None` without an `[auth]` table.
    pub auth: Option<Auth>,
    pub recipients: Vec<Arc<Recipient>>,
    /// In the order in which they are tried: the site's own, and then the built-in ones.
    pub rules: Vec<Arc<Rule>>,
    pub secrets: Secrets,
    /// The files that were named, without those that they include.
    pub(super) paths: Vec<PathBuf>,
    pub(super) written: Written,
    /// Of the certificate that the listener has, which is not the written one while TLS waits for a restart.
    pub(super) listener_tls: Option<Fingerprint>,
    pub(super) digest: OnceLock<String>,
}

impl Settings {
    pub fn source(&self, name: &str) -> Option<&Arc<Source>> {
        self.sources.iter().find(|source| &*source.name == name)
    }

    pub fn queue(&self, name: &str) -> Option<&Arc<Queue>> {
        self.queues.iter().find(|queue| &*queue.name == name)
    }

    /// Whether the `esqueue` source has a route to this queue.
    pub fn takes_posts_for(&self, queue: &str) -> bool {
        self.posted_sources
            .values()
            .any(|PostedSource::Esqueue(routes)| routes.iter().any(|route| &*route.queue == queue))
    }

    pub fn rule(&self, name: &str) -> Option<&Arc<Rule>> {
        self.rules.iter().find(|rule| rule.name == name)
    }

    /// That of the rule with this name, if there still is one.
    pub fn advice(&self, rule: &str) -> Option<String> {
        Some(self.secrets.redact(self.rule(rule)?.advice.clone()?))
    }

    /// Every file that was read, as it was then.
    pub fn files(&self) -> &Arc<Files> {
        self.written.files()
    }

    /// What was accepted but is unlikely to do what was meant, each on one line that starts with `FILE:LINE`.
    pub fn warnings(&self) -> Vec<String> {
        self.written.warnings()
    }

    /// Words what was found wrong after loading as the reader would have, with files and lines.
    pub fn refuse(&self, refusals: impl IntoIterator<Item = Refusal>) -> Problems {
        self.written.refuse(refusals)
    }
}

keys! {
    struct Keys {
        /// Files that add to this one, such as "queues.d/*.toml".
        include = Kind::new(Shape::Text.list(), |value| drop(value.list(|item| item.line()))),
        /// Kafka clusters and AMQP brokers, by name.
        providers = later(Shape::Table(providers::Keys::declarations).named()),
        /// Topics to deliver from, by name. A renamed queue is a new one.
        queues = later(Shape::Table(queues::Keys::declarations).named()),
        /// Lists of routes, by name.
        processors = later(Shape::Table(processors::Keys::declarations).named()),
        /// Where messages are delivered, by name.
        endpoints = later(Shape::Table(endpoints::Keys::declarations).named()),
        /// What writes into queues and topics, by name.
        sources = later(Shape::Table(sources::Keys::declarations).named()),
        /// What known errors mean. The first that matches applies.
        rules = later(Shape::Tables(rules::Keys::declarations)),
        /// Who is told of alerts, by name.
        alerts = later(Shape::Table(alerts::Keys::declarations).named()),
        /// Who may use the API and the console.
        auth = later(Shape::Table(auth::Keys::declarations)),
    } with { own: ServiceKey }
}

keys! {
    struct ServiceKey {
        /// This installation.
        service = later(Shape::Table(service::Keys::declarations)),
    }
}

/// The configuration as a JSON Schema, for editors.
pub fn schema() -> serde_json::Value {
    let mut root = json_schema(&Shape::Table(Keys::declarations));
    root["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    root["title"] = "Siding's queues.toml".into();
    root
}

/// Included files share the sections, the rules and a processor's routes. Anything else belongs to one file.
pub fn join(keys: &[&str]) -> bool {
    matches!(keys, [_] | ["auth", "tokens" | "users"] | ["processors", _] | ["processors", _, "routes"])
}

/// Reads some keys of `[service]`, and leaves everything else unjudged.
pub fn part_of_service<T>(root: &Table, part: fn(&Table) -> T) -> T {
    root.abandon();
    ServiceKey::of(root).service.table(|table| {
        table.abandon();
        part(table)
    })
}

/// The result is completed with the files, once the reader has finished with them.
pub fn read(
    root: &Table,
    running: Option<&Service>,
    shadow: Option<&Shadow>,
) -> Option<impl FnOnce(Vec<PathBuf>, Written) -> Settings + use<>> {
    let Keys { include: _already_read, providers, queues, processors, endpoints, sources, rules, alerts, auth, own } =
        Keys::of(root);
    let providers = providers::read_all(&providers);
    let endpoint_tables = endpoints;
    let mut endpoints = endpoint_tables.named(|_, table| endpoints::read(table, &providers));

    let longest_timeout = endpoints.0.iter().filter_map(|(_, endpoint)| Some(endpoint.as_ref()?.timeout)).max();
    let service = own.service.table(|table| service::read(table, longest_timeout, auth.is_set(), (running, shadow)));

    let zone = service.time_zone;
    for ((_, endpoint), (_, table)) in
        endpoints.0.iter_mut().zip(endpoint_tables.entries().iter().filter(|it| it.1.is_table()))
    {
        let Some(Endpoint { limits, target, .. }) = endpoint else { continue };
        (limits.closed.zone, limits.max_in_flight.zone) = (zone, zone);
        if let Target::Http(http) = target {
            route_request::warn_of_html(table, http, route_request::kinds_in(&http.headers));
        }
    }

    let all_processors = processors.named(|name, table| processors::read(name, table, &endpoints, zone).map(Arc::new));
    let all_queues = queues::read_all(&queues, &service, &providers, &endpoints.names(), &all_processors);
    let named = |name: &str| {
        let mut used = all_queues.0.iter().filter_map(|(_, queue)| queue.as_ref()?.processor.name.as_deref());
        used.any(|used| used == name)
    };
    for (_, table) in processors.entries().iter().filter(|(name, _)| !named(name)) {
        table.warn("is the processor of no queue, so its routes do nothing", "name it in a queue's `processor`");
    }

    let context = sources::Context { service: &service, providers: &providers, queues: &all_queues };
    let (posted_sources, sources) = sources::read_all(&sources, &context);
    if queues.entries().is_empty() && sources.0.is_empty() {
        root.reject("has no queue", "add a table [queues.NAME] with a `topic`, a `mode` and an `endpoint`");
    }
    let with_parked: Vec<&str> = [all_queues.names(), sources.names()].concat();
    let auth = auth::read(&auth, &with_parked, service.public_url.is_some());
    let rules = rules::read_all(&rules, &all_queues.names(), &endpoints);
    let rule_names = rules.as_ref().map(|rules| Vec::from_iter(rules.iter().map(|rule| &*rule.name)));
    let recipient = |name: &str, table: &Table| alerts::read(name, table, &with_parked, rule_names.as_deref());
    let recipients = alerts.named(|name, table| recipient(name, table).map(Arc::new)).into_list()?;

    let (queues, sources, endpoints) = (all_queues.into_list()?, sources.into_list()?, endpoints.into_map()?);
    let (amqp_providers, providers) = (providers.amqp.into_list()?, providers.kafka.into_map()?);
    let posted_sources: BTreeMap<String, _> = posted_sources.into_map()?;
    let rules = rules?;
    // A shadow leaves out all that would act.
    let (posted_sources, sources, recipients) =
        if shadow.is_some() { Default::default() } else { (posted_sources, sources, recipients) };
    Some(move |paths, written: Written| Settings {
        service,
        providers,
        queues,
        endpoints,
        posted_sources,
        sources,
        amqp_providers,
        auth,
        recipients,
        rules,
        secrets: written.secrets().clone(),
        listener_tls: written.fingerprint(&["service", "tls"]),
        paths,
        written,
        digest: OnceLock::new(),
    })
}
