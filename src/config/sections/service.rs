//! `[service]`

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use chrono_tz::{TZ_VARIANTS, Tz};

use super::{credentials, tls};
use crate::config::{
    Database, LogFormat, Service, TlsIdentity, database,
    read::{DAY, HOUR, MIB, MINUTE, SECOND, TIB, Table, Value, did_you_mean, is_name_character},
};

pub fn read(table: &Table, longest_timeout: Option<Duration>, has_auth: bool) -> Service {
    let drain = longest_timeout.unwrap_or_default() + 5 * SECOND;
    let log_formats = [("text", LogFormat::Text), ("json", LogFormat::Json)];
    Service {
        name: table.get("name").name().unwrap_or_else(|| "siding".into()),
        listen: listen(&table.get("listen"), has_auth),
        tls: certificate(&table.get("tls")),
        public_url: public_url(&table.get("public_url")),
        database: store(table),
        lease: table.get("lease").duration(SECOND..=MINUTE).unwrap_or(3 * SECOND),
        node: table.get("node").name().unwrap_or_else(host_name),
        time_zone: table.get("time_zone").parse(time_zone).unwrap_or(Tz::UTC),
        shutdown_timeout: table.get("shutdown_timeout").duration(Duration::ZERO..=2 * HOUR).unwrap_or(drain),
        max_buffered: table.get("max_buffered").size(MIB..=TIB).unwrap_or(256 * MIB),
        keep_resolved: table.get("keep_resolved").duration(Duration::ZERO..=3650 * DAY).unwrap_or(30 * DAY),
        log_format: table.get("log_format").choice(&log_formats).unwrap_or(LogFormat::Text),
        otlp_url: otlp_url(&table.get("otlp_url").hidden()),
    }
}

pub fn store(table: &Table) -> Database {
    let value = table.get("database").hidden();
    database::read(&value).unwrap_or_else(|| Database::Sqlite(value.folder().join("siding.db")))
}

fn otlp_url(value: &Value) -> Option<secrecy::SecretString> {
    let mut url = value.parse(|text| super::http::plain_url(value, text))?;
    if url.path() == "/" {
        url.set_path("/v1/traces");
    }
    Some(url.as_str().into())
}

pub fn listen(value: &Value, has_auth: bool) -> SocketAddr {
    let address = value.parse(|text| {
        let numeric = text.to_ascii_lowercase().replace("localhost:", "127.0.0.1:");
        numeric.parse().map_err(|_| "write an IP address and a port, such as 127.0.0.1:8480 or [::1]:8480".into())
    });
    let address: SocketAddr = address.unwrap_or((Ipv4Addr::LOCALHOST, 8480).into());
    if !has_auth && !address.ip().to_canonical().is_loopback() {
        value.reject(
            "lets other machines read and change messages without a token",
            "add [auth.tokens.NAME] with a `token` and a `role`, or listen on 127.0.0.1",
        );
    }
    address
}

fn certificate(value: &Value) -> Option<TlsIdentity> {
    let given: Vec<_> = if value.is_table() { value.entries() } else { Vec::new() };
    if value.is_table() && (given.is_empty() || given.iter().any(|(key, _)| *key == "ca")) {
        value.reject_key(
            "takes just `cert` and `key`",
            "the listener asks for no client certificate; put any chain in `cert`",
        );
    }
    tls::read(value).identity
}

fn public_url(value: &Value) -> Option<url::Url> {
    value.parse(|text| {
        let url = credentials::url(value, text)?;
        let is_origin = url.as_str() == format!("{}/", url.origin().ascii_serialization());
        if is_origin && url.scheme().starts_with("http") {
            return Ok(url);
        }
        Err("write the scheme, the host and any port, with no path: https://siding.example.com".into())
    })
}

fn host_name() -> String {
    let host = gethostname::gethostname();
    let name: String = host.to_string_lossy().chars().filter(|c| is_name_character(*c)).take(64).collect();
    if name.is_empty() { "localhost".into() } else { name }
}

fn time_zone(text: &str) -> Result<Tz, String> {
    TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
        let guess = did_you_mean(text, &TZ_VARIANTS.map(Tz::name));
        guess.unwrap_or_else(|| "write an IANA name, such as UTC, Europe/Berlin or America/Chicago".into())
    })
}
