//! The keys of an end point with `type = "maximo"`, which come down to those of an `http` one.

use secrecy::SecretString;
use url::Url;

use super::{credentials, http};
use crate::config::{Http, Maximo, read::Table, template_start};

pub fn read(table: &Table) -> Option<Maximo> {
    let written = table.require("url", "\"https://maximo.example.com\"").hidden();
    let url = written.parse(|text| {
        let url = http::plain_url(&written, text)?;
        if template_start(text).is_some() || url.query().is_some() || !url.username().is_empty() {
            return Err("give only Maximo's address, with no login, query or placeholder".into());
        }
        Ok(url)
    });
    let structure = table.get("object_structure");
    let (rest, name) = (structure.is_set(), structure.name());
    if !rest && table.get("batch").is_set() {
        table.get("batch").reject_key("needs an `object_structure`", "only the REST API takes BULK requests");
    }
    let (tls, proxy) = http::connection(table, url.as_ref());
    let mut headers = vec![login(table)?];
    if rest {
        headers.extend([("patchtype", "MERGE"), ("accept", "application/json")].map(|(n, v)| (n.into(), v.into())));
    }
    let url = address(&url?, name.as_deref()).into();
    Some(Maximo { http: Http { url, method: "POST".into(), headers, tls, proxy, ..Http::default() }, rest })
}

fn login(table: &Table) -> Option<(String, SecretString)> {
    let (key, username, password) = (table.get("api_key"), table.get("username"), table.get("password"));
    match (key.is_set(), username.is_set(), password.is_set()) {
        (true, false, false) => Some(("apikey".into(), http::token(&key)?)),
        (false, true, true) => {
            let (user, secret) = username.line().zip(password.secret())?;
            Some(("maxauth".into(), credentials::login(&password, &user, &secret).into()))
        }
        _ => {
            table.reject("needs one way to log in", "give `api_key`, or else both `username` and `password`");
            None
        }
    }
}

/// People paste the address of Maximo's pages or of either API. One that ends at the right API is kept, which serves
/// an installation with context roots of its own.
fn address(url: &Url, structure: Option<&str>) -> String {
    let path = url.path().trim_end_matches('/');
    let path = path.strip_suffix("/os").unwrap_or(path);
    let usual = ["/maximo", "/maximo/api", "/maximo/oslc", "/meaweb", "/meaweb/es"];
    let root = usual.iter().find_map(|ending| path.strip_suffix(ending)).unwrap_or(path);
    let path = match structure {
        Some(name) if path.ends_with("/api") || path.ends_with("/oslc") => format!("{path}/os/{name}?lean=1"),
        Some(name) => format!("{root}/maximo/api/os/{name}?lean=1"),
        None if path.ends_with("/es") => format!("{path}/{{{{ system }}}}/{{{{ interface }}}}"),
        None => format!("{root}/meaweb/es/{{{{ system }}}}/{{{{ interface }}}}"),
    };
    url.origin().ascii_serialization() + &path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_usual_address_of_maximo_leads_to_both_apis() {
        let of = |path: &str, structure| address(&format!("https://m{path}").parse().unwrap(), structure);
        for path in ["", "/", "/maximo/", "/maximo/api", "/maximo/api/os/", "/meaweb", "/meaweb/es"] {
            assert_eq!(of(path, Some("MXWO")), "https://m/maximo/api/os/MXWO?lean=1");
            assert_eq!(of(path, None), "https://m/meaweb/es/{{ system }}/{{ interface }}");
        }
        assert_eq!(of("/test/oslc", Some("MXWO")), "https://m/test/oslc/os/MXWO?lean=1");
    }
}
