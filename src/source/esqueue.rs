//! Maximo's `/meaweb/esqueue/{system}/{service}`: which queue a post belongs in, and whom it comes from.

use base64::{Engine as _, prelude::BASE64_STANDARD};

use crate::config::{EsqueueRoute, PostedSource, Settings};

/// The error says what to add to the configuration.
pub fn route_for<'a>(settings: &'a Settings, system: &str, service: &str) -> Result<&'a EsqueueRoute, String> {
    let mut posted_sources = settings.posted_sources.iter().map(|(name, PostedSource::Esqueue(routes))| (name, routes));
    let (name, routes) =
        posted_sources.next().ok_or("there is no source with type = \"esqueue\"; add a [sources.NAME]")?;
    let route = routes.iter().find(|route| route.address.matches(Some(system), Some(service)));
    let missing = || format!("no route of source {name} takes system {system:?} and service {service:?}; add one");
    route.ok_or_else(missing)
}

/// The user and the password in a `maxauth` header, or after `Basic`.
pub fn login(encoded: &[u8]) -> Option<(String, Vec<u8>)> {
    let mut pair = BASE64_STANDARD.decode(encoded.trim_ascii()).ok()?;
    let password = pair.split_off(pair.iter().position(|byte| *byte == b':')? + 1);
    pair.pop();
    Some((String::from_utf8(pair).ok()?, password))
}
