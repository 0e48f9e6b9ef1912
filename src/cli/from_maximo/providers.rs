//! MSGHUBPROVIDERCFG becomes `[providers.NAME]`.

use std::collections::BTreeMap;

use super::{draft::Draft, tables::Tables};

const PROTOCOLS: [&str; 4] = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];
const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

fn servers(list: &str) -> Option<String> {
    let servers = list.split([',', ';', ' ']).map(|it| it.trim_matches(['"', '\''])).filter(|it| !it.is_empty());
    let servers = Vec::from_iter(servers.map(|server| server.rsplit("://").next().unwrap_or(server)));
    let is_host = |host: &str| !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
    let is_valid = |server: &&str| {
        server
            .rsplit_once(':')
            .is_some_and(|(host, port)| is_host(host) && port.parse::<std::num::NonZeroU16>().is_ok())
    };
    (!servers.is_empty() && servers.iter().all(is_valid)).then(|| servers.join(","))
}

/// Gives the name of each of the `used` ones, by Maximo's name in capitals.
pub fn write<'a>(tables: &Tables, used: impl Iterator<Item = &'a str>, draft: &mut Draft) -> BTreeMap<String, String> {
    let mut names = BTreeMap::new();
    for provider in used {
        names.entry(provider.to_uppercase()).or_insert_with(|| write_one(tables, provider, draft));
    }
    for row in
        tables.rows("MSGHUBPROVIDERCFG").iter().filter(|row| !names.contains_key(&row.get("PROVIDER").to_uppercase()))
    {
        draft.leave_out(format!("provider {}, which no queue uses", row.get("PROVIDER")));
    }
    names
}

fn write_one(tables: &Tables, provider: &str, draft: &mut Draft) -> String {
    let name = draft.name("providers", if provider.is_empty() { "kafka" } else { provider });
    let rows = tables.rows("MSGHUBPROVIDERCFG").iter().filter(|row| row.is("PROVIDER", provider));
    let mut properties: BTreeMap<_, _> =
        rows.map(|row| (row.get("PROPNAME").to_uppercase().replace(['_', '.'], ""), row)).collect();
    let mut take = |property: &str| properties.remove(property).map_or("", |row| row.get("PROPVALUE"));
    let (list, user, _) = (take("BOOTSTRAPSERVERS"), take("USERNAME"), take("PASSWORD"));
    let [protocol, mechanism] = ["SECURITYPROTOCOL", "SASLMECHANISM"].map(|property| take(property).to_uppercase());

    draft.line(format!("\n[providers.{name}]"));
    match servers(list) {
        Some(servers) => draft.text("bootstrap_servers", &servers),
        None => {
            let what = format!("the brokers of provider {provider}, which the export does not give as HOST:PORT");
            let variable = draft.variable(&format!("{name}_bootstrap_servers"), "localhost:9092", what);
            draft.line(format!("bootstrap_servers = {variable}"));
        }
    }
    let is_known = PROTOCOLS.contains(&&*protocol);
    let protocol = if is_known {
        &protocol
    } else if mechanism.is_empty() && protocol.is_empty() {
        "PLAINTEXT"
    } else {
        "SASL_SSL"
    };
    if !is_known && protocol != "PLAINTEXT" {
        draft.leave_out(format!(
            "provider {provider}: its security protocol, which is missing or unknown; SASL_SSL is assumed"
        ));
    }
    draft.text("security_protocol", protocol);
    if protocol.starts_with("SASL") {
        let known = MECHANISMS.into_iter().find(|known| *known == mechanism);
        if known.is_none() {
            draft.leave_out(format!(
                "provider {provider}: its SASL mechanism {mechanism:?}; SCRAM-SHA-512 stands in its place"
            ));
        }
        draft.text("sasl_mechanism", known.unwrap_or("SCRAM-SHA-512"));
        let mut login = |key: &str| {
            let variable =
                draft.variable(&format!("{name}_{key}"), "not-set", format!("the {key} for provider {provider}"));
            draft.line(format!("{key} = {variable}"));
        };
        login("password");
        if user.is_empty() || user.contains(char::is_control) {
            login("username")
        } else {
            draft.text("username", user)
        }
    }
    for row in properties.values().filter(|row| !row.get("PROPVALUE").is_empty()) {
        draft.leave_out(format!(
            "provider {provider}: its property {}; see `tls` and `properties`",
            row.get("PROPNAME")
        ));
    }
    name
}
