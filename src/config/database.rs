//! A database's URL: `sqlite://FILE`, or libpq's `postgres://…` with one host or several.

use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use url::{Url, form_urlencoded};

use super::{
    credentials,
    reader::{Fingerprint, Value},
};

const MOST_HOSTS: usize = 16;

#[derive(Clone, Debug)]
pub enum Database {
    Sqlite(PathBuf),
    /// A URL for each host, in the order given. Never empty.
    Postgres(Vec<SecretString>),
}

impl Database {
    /// The password counts too.
    pub fn is_same_as(&self, other: &Self) -> bool {
        use secrecy::ExposeSecret;
        match (self, other) {
            (Self::Postgres(own), Self::Postgres(other)) => {
                own.iter().map(ExposeSecret::expose_secret).eq(other.iter().map(ExposeSecret::expose_secret))
            }
            (Self::Sqlite(own), Self::Sqlite(other)) => own == other,
            _ => false,
        }
    }

    /// Whether the two differ in nothing but a password.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Sqlite(own), Self::Sqlite(other)) => own == other,
            (Self::Postgres(own), Self::Postgres(other)) => {
                own.iter().map(without_password).eq(other.iter().map(without_password))
            }
            _ => false,
        }
    }

    pub(super) fn fingerprint(&self) -> Fingerprint {
        match self {
            Self::Sqlite(path) => Fingerprint::from_iter([path.as_os_str().as_encoded_bytes()]),
            Self::Postgres(urls) => urls.iter().map(ExposeSecret::expose_secret).collect(),
        }
    }
}

fn without_password(url: &SecretString) -> Option<(Url, Vec<(String, String)>)> {
    let mut url = Url::parse(url.expose_secret()).ok()?;
    let parameters = url.query_pairs().into_owned().filter(|(name, _)| name != "password").collect();
    // A URL without a host has no password to remove.
    let _ = url.set_password(None);
    url.set_query(None);
    Some((url, parameters))
}

pub fn read(value: &Value) -> Option<Database> {
    value.parse(|text| {
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        let path = rest.strip_prefix("//").unwrap_or(rest);
        match scheme.to_ascii_lowercase().as_str() {
            "postgres" | "postgresql" => {
                let urls = postgres_urls(text, |text| credentials::url(value, text))?;
                Ok(Database::Postgres(urls.iter().map(|url| url.as_str().into()).collect()))
            }
            "sqlite" if path.contains(":memory:") => {
                Err("a database in memory would lose messages; name a file".into())
            }
            "sqlite" if path.is_empty() || path.ends_with('/') || path.contains(['?', '\n']) => {
                Err("name a file and no options, as in sqlite://siding.db".into())
            }
            "sqlite" => Ok(Database::Sqlite(value.resolve(path))),
            _ => Err("write sqlite://FILE or postgres://USER:PASSWORD@HOST/DATABASE".into()),
        }
    })
}

/// libpq takes a list of hosts before the path, or in the parameters `host` and `port`.
fn postgres_urls(text: &str, parse: impl Fn(&str) -> Result<Url, String>) -> Result<Vec<Url>, String> {
    let authority = text.find("://").map_or(text.len(), |scheme| scheme + 3);
    let end = text[authority..].find(['/', '?', '#']).map_or(text.len(), |length| authority + length);
    let start = text[authority..end].rfind('@').map_or(authority, |login| authority + login + 1);
    let hosts: Vec<&str> = text[start..end].split(',').map(str::trim).collect();
    let mut urls = Vec::new();
    for host in &hosts {
        if host.is_empty() && hosts.len() > 1 {
            return Err("one of its hosts is empty; write HOST:PORT,HOST:PORT".into());
        }
        urls.extend(by_parameters(parse(&[&text[..start], host, &text[end..]].concat())?, hosts.len() > 1)?);
        if urls.len() > MOST_HOSTS {
            return Err(format!("name at most {MOST_HOSTS} hosts"));
        }
    }
    Ok(urls)
}

/// Takes out the parameters that choose among hosts, and leaves the others as they were spelt.
fn by_parameters(url: Url, is_one_of_several: bool) -> Result<Vec<Url>, String> {
    let (mut kept, mut hosts, mut ports) = (Vec::new(), Vec::new(), Vec::new());
    for pair in url.query().unwrap_or("").split('&') {
        let Some((name, value)) = form_urlencoded::parse(pair.as_bytes()).next() else { continue };
        let items = || value.split(',').map(|item| item.trim().to_owned()).collect();
        match (&*name, &*value.to_ascii_lowercase()) {
            ("target_session_attrs", "any" | "read-write" | "primary") => {}
            ("target_session_attrs", _) => {
                return Err(
                    "Siding writes to this database; set target_session_attrs=read-write or leave it out".into()
                );
            }
            ("host" | "hostaddr" | "port", _) if is_one_of_several => {
                return Err(format!("the parameter `{name}` would replace that of each listed host; remove it"));
            }
            ("host", list) if list.contains(',') => hosts = items(),
            ("port", list) if list.contains(',') => ports = items(),
            ("hostaddr", list) if list.contains(',') => return Err("list the addresses in `host`".into()),
            _ => kept.push(pair),
        }
    }
    if !ports.is_empty() && ports.len() != hosts.len() {
        return Err("give one port for all hosts, or one for each".into());
    } else if hosts.iter().any(String::is_empty) {
        return Err("one of its hosts is empty; write host=HOST,HOST".into());
    } else if ports.iter().any(|port| !port.is_empty() && port.parse::<u16>().is_err()) {
        return Err("each port must be a number up to 65535".into());
    }
    let with = |place: usize| {
        let mut url = url.clone();
        url.set_query(Some(kept.join("&")).filter(|query| !query.is_empty()).as_deref());
        for (name, list) in [("host", &hosts), ("port", &ports)] {
            if let Some(value) = list.get(place).filter(|value| !value.is_empty()) {
                url.query_pairs_mut().append_pair(name, value);
            }
        }
        url
    };
    Ok((0..hosts.len().max(1)).map(with).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str) -> Result<String, String> {
        let urls = postgres_urls(text, |text| Url::parse(text).map_err(|error| error.to_string()))?;
        Ok(urls.iter().map(Url::as_str).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn each_host_gets_a_url_with_the_login_and_the_other_parameters() {
        for (written, expected) in [
            (
                "postgres://u:p,%40@a:1,[::1]:2, b/db?target_session_attrs=read-write&options=-c%20x%3D1",
                "postgres://u:p,%40@a:1/db?options=-c%20x%3D1 postgres://u:p,%40@[::1]:2/db?options=-c%20x%3D1 \
                 postgres://u:p,%40@b/db?options=-c%20x%3D1",
            ),
            ("postgresql://a,b?target_session_attrs=PRIMARY", "postgresql://a postgresql://b"),
            ("postgres:///db?host=a,b&port=1,", "postgres:///db?host=a&port=1 postgres:///db?host=b"),
            ("postgres:///db?host=a,b&port=1", "postgres:///db?port=1&host=a postgres:///db?port=1&host=b"),
            ("postgres://a/d,b?options=x,y", "postgres://a/d,b?options=x,y"),
            ("postgres:///db?host=/run/postgresql", "postgres:///db?host=/run/postgresql"),
        ] {
            assert_eq!(split(written).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_list_that_could_not_work_is_refused_with_the_cause() {
        for (written, cause) in [
            ("postgres://a,b/db?target_session_attrs=read-only", "Siding writes"),
            ("postgres://a/db?target_session_attrs=prefer-standby", "Siding writes"),
            ("postgres://a,/db", "is empty"),
            ("postgres://a:1,b:x/db", "port"),
            ("postgres://a,b/db?port=1", "would replace"),
            ("postgres:///db?host=a,b&port=1,2,3", "one for each"),
            ("postgres:///db?host=a,b&port=1,x", "must be a number"),
            (&format!("postgres://{}a/db", "a,".repeat(16)), "at most 16"),
        ] {
            assert!(split(written).unwrap_err().contains(cause), "{written}");
        }
    }
}
