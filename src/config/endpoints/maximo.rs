//! An end point with `type = "maximo"`, whose settings come down to those of an `http` one.

use secrecy::SecretString;
use url::Url;

use super::{http::Http, http_auth::HttpAuth};
use crate::config::{
    connection,
    credentials::{self, template_start},
    reader::{Table, Value, keys, kinds::*},
};

#[derive(Debug)]
pub struct Maximo {
    /// With the whole path and the login.
    pub http: Http,
    /// The REST API, not an enterprise service.
    pub rest: bool,
    /// The login is a user's, not an API key.
    pub by_user_name: bool,
}

keys! {
    pub struct Keys {
        /// Maximo's address.
        url: Option<Url> = text(url).hidden().required("\"https://maximo.example.com\""),
        /// In place of username and password.
        api_key: Option<SecretString> = text(credentials::token),
        /// Messages are processed as this user.
        username: Option<String> = line(),
        /// That user's password.
        password: Option<String> = secret(),
        /// How username and password are sent. basic is for a Maximo whose users are in LDAP.
        login: bool = choice(&[("maxauth", false), ("basic", true)]).or("maxauth"),
        /// Set for the REST API, unset for enterprise services.
        object_structure: Option<String> = name(),
    } with { connection: connection::Keys }
}

pub fn read(table: &Table, batch: &Value) -> Option<Maximo> {
    let keys = Keys::of(table);
    let rest = keys.object_structure.is_set();
    if !rest && batch.is_set() {
        batch.reject_key("needs an `object_structure`", "only the REST API takes BULK requests");
    }
    credentials::warn_if_sent_elsewhere(&keys.url, &[&keys.api_key, &keys.password]);
    let login = login(table, &keys);
    let (tls, proxy) = keys.connection.to(keys.url.value.as_ref());
    let (mut headers, auth) = match login? {
        Login::Header(name, value) => (vec![(name.into(), value)], None),
        Login::Basic(auth) => (Vec::new(), Some(auth)),
    };
    if rest {
        headers.extend([("patchtype", "MERGE"), ("accept", "application/json")].map(|(n, v)| (n.into(), v.into())));
    }
    let by_user_name = keys.username.is_set();
    let url = address(&keys.url.value?, keys.object_structure.value.as_deref(), by_user_name).into();
    Some(Maximo {
        http: Http { url, method: "POST".into(), headers, auth, tls, proxy, ..Http::default() },
        rest,
        by_user_name,
    })
}

fn url(value: &Value) -> Option<Url> {
    value.parse(|text| {
        let url = credentials::plain_url(value, text)?;
        if template_start(text).is_some() || url.query().is_some() || !url.username().is_empty() {
            return Err("give only Maximo's address, with no login, query or placeholder".into());
        }
        Ok(url)
    })
}

enum Login {
    Header(&'static str, SecretString),
    Basic(HttpAuth),
}

fn login(table: &Table, Keys { api_key, username, password, login, .. }: &Keys) -> Option<Login> {
    if login.is_set() && api_key.is_set() {
        login.reject_key("is for `username` and `password`", "remove it, since an API key is always sent as apikey");
    }
    match (api_key.is_set(), username.is_set(), password.is_set()) {
        (true, false, false) => Some(Login::Header("apikey", api_key.value.clone()?)),
        (false, true, true) => {
            let (user, secret) = username.value.as_ref().zip(password.value.as_ref())?;
            let encoded = credentials::login(password, user, secret);
            Some(match login.value {
                true => Login::Basic(HttpAuth::Basic { username: user.clone(), password: secret.as_str().into() }),
                false => Login::Header("maxauth", encoded.into()),
            })
        }
        _ => {
            table.reject("needs one way to log in", "give `api_key`, or else both `username` and `password`");
            None
        }
    }
}

/// People paste the address of Maximo's pages or of either API. One that ends at the right API is kept, which serves
/// an installation with context roots of its own. The REST API takes API keys at `/api`, and user names at `/oslc`.
fn address(url: &Url, structure: Option<&str>, by_user_name: bool) -> String {
    let path = url.path().trim_end_matches('/');
    let path = path.strip_suffix("/os").unwrap_or(path);
    let usual = ["/maximo", "/maximo/api", "/maximo/oslc", "/meaweb", "/meaweb/es"];
    let root = usual.iter().find_map(|ending| path.strip_suffix(ending)).unwrap_or(path);
    let route = if by_user_name { "oslc" } else { "api" };
    let path = match structure {
        Some(name) if path.ends_with("/oslc") => format!("{path}/os/{name}?lean=1"),
        Some(name) => match path.strip_suffix("/api") {
            Some(context) => format!("{context}/{route}/os/{name}?lean=1"),
            None => format!("{root}/maximo/{route}/os/{name}?lean=1"),
        },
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
        let url = |path: &str| format!("https://m{path}").parse::<Url>().unwrap();
        let of = |path: &str, structure| address(&url(path), structure, false);
        for path in ["", "/", "/maximo/", "/maximo/api", "/maximo/api/os/", "/meaweb", "/meaweb/es"] {
            assert_eq!(of(path, Some("MXWO")), "https://m/maximo/api/os/MXWO?lean=1");
            assert_eq!(address(&url(path), Some("MXWO"), true), "https://m/maximo/oslc/os/MXWO?lean=1");
            assert_eq!(of(path, None), "https://m/meaweb/es/{{ system }}/{{ interface }}");
        }
        assert_eq!(of("/test/oslc", Some("MXWO")), "https://m/test/oslc/os/MXWO?lean=1");
    }
}
