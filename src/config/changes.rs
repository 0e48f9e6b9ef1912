//! Tells what differs between two configurations. It goes by all that was read, so a new key needs no line here.

use std::{collections::BTreeSet, fmt, sync::Arc};

use indexmap::IndexMap;
use openssl::{hash::MessageDigest, pkcs5::pbkdf2_hmac};
use serde::{Deserialize, Serialize};

use super::{
    endpoints::{Endpoint, Target},
    reader::Fingerprint,
    rules::Rule,
    service::FIXED,
    settings::Settings,
    sources::{Destination, Origin},
};

/// The keys of `[service]` in which the nodes of one installation may differ.
const OF_A_NODE: &[&str] = &["node", "listen", "tls", "database"];
/// Makes it slow to try passwords against a digest, for someone who knows all the rest of the configuration.
const DIGEST_ROUNDS: usize = 20_000;

/// What a reload replaces as a whole.
#[derive(Clone, Copy, Debug)]
pub enum Part<'a> {
    /// With its provider, its processor, their end points and its rules.
    Queue(&'a str),
    Provider(&'a str),
    Processor(&'a str),
    /// With its provider, if it has one.
    Endpoint(&'a str),
    /// With its providers and the queue that it writes to.
    Source(&'a str),
    Recipient(&'a str),
    Auth,
    ListenerTls,
}

impl Settings {
    /// Equal in two settings if the part and all that it uses are the same, down to the content of the files that they
    /// name. `None` if there is no such part.
    pub fn fingerprint(&self, part: Part) -> Option<Fingerprint> {
        let service = |key| self.written.fingerprint(&["service", key]);
        let provider = |name: &str| self.fingerprint(Part::Provider(name));
        let (keys, used): (&[&str], Vec<_>) = match part {
            Part::Queue(name) => {
                let queue = self.queue(name)?;
                let processor = queue.processor.name.as_ref().and_then(|name| self.fingerprint(Part::Processor(name)));
                let mut used = vec![service("time_zone"), provider(&queue.provider), processor];
                used.extend(queue.processor.endpoints().iter().map(|name| self.fingerprint(Part::Endpoint(name))));
                used.extend(self.own_rules().filter(|(rule, _)| rule.applies_to(name)).map(|(_, print)| Some(print)));
                (&["queues", name], used)
            }
            Part::Endpoint(name) => {
                let Endpoint { target, limits, .. } = self.endpoints.get(name)?;
                let provider = match target {
                    Target::Kafka(topic) => provider(&topic.provider_name),
                    Target::Amqp(target) => provider(&target.address.provider.name),
                    Target::Http(_) | Target::Maximo(_) | Target::Sql(_) | Target::File(_) => None,
                };
                let has_windows = !limits.closed.windows.is_empty() || !limits.max_in_flight.windows.is_empty();
                (&["endpoints", name], vec![provider, service("time_zone").filter(|_| has_windows)])
            }
            Part::Source(name) => {
                let used = self.source(name).into_iter().flat_map(|source| {
                    let origin = match &source.origin {
                        Origin::Amqp(source) => provider(&source.address.provider.name),
                        Origin::Directory(_) | Origin::Sql(_) => service("time_zone"),
                    };
                    match &source.destination {
                        Destination::Queue(queue) => [origin, self.fingerprint(Part::Queue(&queue.name))],
                        Destination::Topic { provider: name, .. } => [origin, provider(name)],
                    }
                });
                (&["sources", name], used.collect())
            }
            Part::Provider(name) => (&["providers", name], Vec::new()),
            Part::Processor(name) => (&["processors", name], Vec::new()),
            Part::Recipient(name) => (&["alerts", name], vec![service("public_url")]),
            Part::Auth => (&["auth"], vec![service("public_url")]),
            Part::ListenerTls => return self.listener_tls,
        };
        Some([self.written.fingerprint(keys)?].into_iter().chain(used.into_iter().flatten()).collect())
    }

    fn own_rules(&self) -> impl Iterator<Item = (&Arc<Rule>, Fingerprint)> {
        self.rules.iter().zip(self.written.item_fingerprints(&["rules"]))
    }

    /// Twelve hexadecimal digits, equal on nodes that run the same configuration. Safe to show.
    pub fn digest(&self) -> &str {
        self.digest.get_or_init(|| {
            let sections = self.written.names(&[]).filter(|name| !["service", "include"].contains(name));
            let shared = self.written.names(&["service"]).filter(|key| !OF_A_NODE.contains(key));
            let keys = sections.map(|name| vec![name]).chain(shared.map(|key| vec!["service", key]));
            let parts = keys.collect::<BTreeSet<_>>().into_iter();
            let whole: Fingerprint = parts.filter_map(|keys| self.written.portable_fingerprint(&keys)).collect();
            // A node that still runs with an earlier value differs from one that was restarted.
            let pending = self.service.needs_restart.iter().filter(|key| !OF_A_NODE.contains(key));
            let salt = pending.fold("siding".to_owned(), |salt, key| salt + " " + key);
            let mut digest = [0; 6];
            pbkdf2_hmac(whole.as_ref(), salt.as_bytes(), DIGEST_ROUNDS, MessageDigest::sha256(), &mut digest)
                .expect("OpenSSL has SHA-256");
            digest.iter().map(|byte| format!("{byte:02x}")).collect()
        })
    }
}

/// Names such as `queues.orders` and `service.lease`, and never a value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Changes {
    pub added: Vec<String>,
    /// What uses a changed provider, processor or end point is here too, since it is replaced with that.
    pub changed: Vec<String>,
    pub removed: Vec<String>,
    /// Keys that keep their running values until the node is restarted.
    pub needs_restart: Vec<String>,
}

impl Changes {
    /// Whether there is nothing to apply. Some keys may still need a restart.
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.changed.is_empty() && self.removed.is_empty()
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { added, changed, removed, needs_restart } = self;
        let lists =
            [("added", added), ("changed", changed), ("removed", removed), ("only a restart changes", needs_restart)];
        let told = lists
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(label, names)| format!("{label} {}", names.join(", ")));
        f.write_str(&told.reduce(|all, next| format!("{all}; {next}")).unwrap_or_else(|| "nothing changed".into()))
    }
}

/// `new` comes from [`reload`](super::reload) of `old`.
pub fn difference(old: &Settings, new: &Settings) -> Changes {
    const SECTIONS: &[&[&str]] = &[
        &["providers"],
        &["queues"],
        &["processors"],
        &["endpoints"],
        &["sources"],
        &["alerts"],
        &["auth", "tokens"],
        &["auth", "users"],
        &["auth"],
        &["service"],
    ];
    let needs_restart = new.service.needs_restart.iter().map(|key| format!("service.{key}")).collect();
    let mut changes = Changes { needs_restart, ..Changes::default() };
    for section in SECTIONS {
        for name in old.written.names(section).chain(new.written.names(section)).collect::<BTreeSet<_>>() {
            let keys = [section, &[name][..]].concat();
            let list = match (fingerprint(old, &keys), fingerprint(new, &keys)) {
                (before, after) if before == after => continue,
                // A key of the service that is not written has its default.
                _ if *section == ["service"] => &mut changes.changed,
                (None, _) => &mut changes.added,
                (_, None) => &mut changes.removed,
                _ => &mut changes.changed,
            };
            list.push(keys.join("."));
        }
    }
    compare_rules(old, new, &mut changes);
    changes
}

fn compare_rules(old: &Settings, new: &Settings, changes: &mut Changes) {
    let [old, new] = [old, new].map(|settings| {
        settings.own_rules().map(|(rule, print)| (format!("rules.{}", rule.name), print)).collect::<IndexMap<_, _>>()
    });
    changes.removed.extend(old.keys().filter(|name| !new.contains_key(*name)).cloned());
    changes.added.extend(new.keys().filter(|name| !old.contains_key(*name)).cloned());
    // A rule that has moved may now match what another did.
    let kept = new.iter().filter(|(name, _)| old.contains_key(*name));
    let pairs = kept.zip(old.iter().filter(|(name, _)| new.contains_key(*name)));
    changes.changed.extend(pairs.filter(|(now, before)| now != before).map(|((name, _), _)| name.clone()));
}

fn fingerprint(settings: &Settings, keys: &[&str]) -> Option<Fingerprint> {
    match *keys {
        ["queues", name] => settings.fingerprint(Part::Queue(name)),
        ["endpoints", name] => settings.fingerprint(Part::Endpoint(name)),
        ["sources", name] => settings.fingerprint(Part::Source(name)),
        ["service", "tls"] => settings.fingerprint(Part::ListenerTls),
        ["service", "database"] => Some(settings.service.database.fingerprint()),
        ["service", key] if FIXED.iter().any(|(fixed, _)| *fixed == key) => None,
        ["auth", "tokens" | "users"] => None,
        _ => settings.written.fingerprint(keys),
    }
}
