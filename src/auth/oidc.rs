//! OpenID Connect's authorization code flow with PKCE.
//!
//! The state, the nonce and the verifier all derive from one secret that only the browser keeps, so any node can finish
//! what another began. The provider is asked afresh at each sign-in, which follows a change of its keys at once.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context as _, Result, anyhow, ensure};
use reqwest::RequestBuilder;
use secrecy::ExposeSecret as _;
use serde::Deserialize;
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::{digest, jwt};
use crate::{
    config::Oidc,
    http::{Clients, Roots, fill},
    model::{Timestamp, storable_text},
};

const REQUEST_LIMIT: Duration = Duration::from_secs(10);
const REPLY_LIMIT: usize = 1 << 20;
/// The claims that name an account, the best first.
const ACCOUNT_NAMES: &[&str] = &["preferred_username", "email"];
const OTHER_NAMES: &[&str] = &["upn", "name", "sub"];

pub(super) struct Provider<'a> {
    pub settings: &'a Oidc,
    pub http: reqwest::Client,
    /// Where the provider sends the browser back to.
    pub callback: String,
}

pub(super) struct Identity {
    pub name: String,
    /// The values of `role_claim`, or why it gives none.
    pub claimed: Result<Vec<String>, String>,
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

pub(super) fn client(settings: &Oidc) -> Result<reqwest::Client> {
    Ok(Clients::default().builder(&settings.tls, None, Roots::Own)?.timeout(REQUEST_LIMIT).build()?)
}

fn derived(purpose: &str, secret: &str) -> String {
    digest(&format!("{purpose} {secret}"))
}

async fn fetch(what: &str, request: RequestBuilder) -> Result<Value> {
    let failed = |error: reqwest::Error| anyhow!(error.without_url()).context(format!("cannot get {what}"));
    let (response, mut body) = (request.send().await.map_err(failed)?, Vec::new());
    let (status, reply) = (response.status(), reqwest::Body::from(response));
    ensure!(fill(&mut body, reply, REPLY_LIMIT).await.map_err(failed)?, "{what} is over {REPLY_LIMIT} bytes");
    ensure!(status.is_success(), "cannot get {what}: HTTP {}: {}", status.as_u16(), storable_text(&body, 300));
    serde_json::from_slice(&body).with_context(|| format!("{what} is not JSON"))
}

/// A claim's own name, which may hold dots, or else a path through objects such as `realm_access.roles`.
fn strings(claims: &Value, name: &str) -> Option<Vec<String>> {
    let claim = claims.get(name).or_else(|| name.split('.').try_fold(claims, |within, name| within.get(name)))?;
    let values = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
    Some(values.iter().filter_map(|value| Some(value.as_str()?.to_owned())).collect())
}

/// `None` if these claims do not say.
fn claimed_in(claims: &Value, name: &str) -> Option<Result<Vec<String>, String>> {
    let is_true = |flag: &str| claims[flag] == true || claims[flag] == "true";
    match strings(claims, name) {
        // Many providers let people type any address. The second flag is Entra ID's.
        Some(_) if name == "email" && !is_true("email_verified") && !is_true("xms_edov") => {
            Some(Err("the provider does not say that their e-mail address is verified".into()))
        }
        None if !claims["_claim_names"][name].is_null() || name == "groups" && is_true("hasgroups") => {
            Some(Err(format!(
                "they are in too many groups for a token, so the provider left the {name} claim out; have it send only the \
             groups that are assigned to this application, or use application roles with role_claim = \"roles\""
            )))
        }
        values => values.map(Ok),
    }
}

fn name_among(sources: &[&Value], claims: &[&str]) -> Option<String> {
    // Or someone could act under another's address in the audit trail.
    let is_unverified = |source: &&Value| source["email_verified"] == false || source["email_verified"] == "false";
    let claims = claims.iter().filter(|claim| **claim != "email" || !sources.iter().any(is_unverified));
    let values = claims.flat_map(|claim| sources.iter().filter_map(move |source| source[*claim].as_str()));
    let names = values.map(|name| String::from_iter(name.trim().chars().filter(|c| !c.is_control()).take(200)));
    names.into_iter().find(|name| !name.is_empty())
}

impl Provider<'_> {
    async fn discover(&self) -> Result<Discovery> {
        let issuer = self.settings.issuer.trim_end_matches('/');
        let request = self.http.get(format!("{issuer}/.well-known/openid-configuration"));
        let found: Discovery = serde_json::from_value(fetch("the provider's configuration", request).await?)
            .context("the provider's configuration is incomplete")?;
        ensure!(
            found.issuer.trim_end_matches('/') == issuer,
            "the provider calls itself {:?}; set that as auth.oidc.issuer",
            found.issuer
        );
        let called = [Some(&found.token_endpoint), Some(&found.jwks_uri), found.userinfo_endpoint.as_ref()];
        let is_safe = issuer.starts_with("http:") || called.iter().flatten().all(|url| url.starts_with("https:"));
        ensure!(is_safe, "the provider's configuration names an address without https");
        Ok(found)
    }

    /// Where to send the browser that keeps `secret`.
    pub async fn begin(&self, secret: &str) -> Result<Url> {
        let mut url: Url = self.discover().await?.authorization_endpoint.parse()?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.settings.client_id),
            ("redirect_uri", &self.callback),
            ("scope", &self.settings.scopes.join(" ")),
            ("state", &Self::state(secret)),
            ("nonce", &derived("nonce", secret)),
            ("code_challenge", &digest(&derived("verifier", secret))),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url)
    }

    pub fn state(secret: &str) -> String {
        derived("state", secret)
    }

    pub fn began(secret: &str, state: &str) -> bool {
        digest(state) == digest(&Self::state(secret))
    }

    async fn redeem(&self, found: &Discovery, secret: &str, code: &str) -> Result<Value> {
        let (client_id, verifier) = (self.settings.client_id.as_str(), derived("verifier", secret));
        let mut request = self.http.post(&found.token_endpoint);
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.callback),
            ("code_verifier", &verifier),
        ];
        let methods = found.token_endpoint_auth_methods_supported.as_ref();
        let takes_basic = methods.is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic"));
        match self.settings.client_secret.as_ref().map(|secret| secret.expose_secret()) {
            Some(password) if takes_basic => {
                let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                request = request.basic_auth(encoded(client_id), Some(encoded(password)));
            }
            Some(password) => form.extend([("client_id", client_id), ("client_secret", password)]),
            None => form.push(("client_id", client_id)),
        }
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        fetch("the ID token", request.body(serde_urlencoded::to_string(form)?)).await
    }

    /// `unnamed` hears why the user's details could not be had, if only a better name was wanted of them.
    pub async fn finish(&self, secret: &str, code: &str, unnamed: impl FnOnce(&anyhow::Error)) -> Result<Identity> {
        let found = self.discover().await?;
        let tokens = self.redeem(&found, secret, code).await?;
        let keys = fetch("the provider's keys", self.http.get(&found.jwks_uri)).await?;
        let (client_id, nonce) = (&self.settings.client_id, &derived("nonce", secret));
        let expected = jwt::Expected { issuer: &found.issuer, client_id, nonce, now: Timestamp::now() };
        let claims = jwt::verify(tokens["id_token"].as_str().context("no ID token came")?, &keys, &expected)?;

        // Keycloak puts its roles in the access token alone.
        let (wanted, mut details) = (&self.settings.role_claim, Value::Null);
        let in_access_token =
            || claimed_in(&jwt::of_access_token(tokens["access_token"].as_str()?, &keys, &claims)?, wanted);
        let claimed = claimed_in(&claims, wanted).or_else(in_access_token);
        // Some providers keep everything but the subject out of the ID token.
        if (claimed.is_none() || name_among(&[&claims], ACCOUNT_NAMES).is_none())
            && let Some((url, token)) = found.userinfo_endpoint.zip(tokens["access_token"].as_str())
        {
            match self.details(&url, token, &claims["sub"]).await {
                Ok(fetched) => details = fetched,
                Err(error) if claimed.is_none() => return Err(error),
                Err(error) => unnamed(&error),
            }
        }
        let name = [ACCOUNT_NAMES, OTHER_NAMES].iter().find_map(|names| name_among(&[&details, &claims], names));
        let claimed = claimed.or_else(|| claimed_in(&details, wanted)).unwrap_or_else(|| {
            let names = [&claims, &details].into_iter().filter_map(Value::as_object).flat_map(|claims| claims.keys());
            let names = Vec::from_iter(BTreeSet::from_iter(names.map(String::as_str))).join(", ");
            Err(format!("the provider sent no {wanted} claim, but only {names}; check role_claim and scopes"))
        });
        Ok(Identity { name: name.unwrap_or_default(), claimed })
    }

    async fn details(&self, url: &str, token: &str, subject: &Value) -> Result<Value> {
        let details = fetch("the user's details", self.http.get(url).bearer_auth(token)).await?;
        ensure!(details["sub"] == *subject, "the user's details are about someone else");
        Ok(details)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_claim_is_one_value_or_a_list_by_its_name_or_its_path() {
        let claims = serde_json::json!({"role": "a", "https://x.example/roles": ["b", 1], "realm": {"roles": ["c"]}});
        for (name, value) in [("role", "a"), ("https://x.example/roles", "b"), ("realm.roles", "c")] {
            assert_eq!(strings(&claims, name).unwrap(), [value]);
        }
        assert_eq!(strings(&claims, "realm.groups"), None);
    }

    #[test]
    fn an_unverified_address_and_a_claim_that_was_left_out_give_no_role_and_say_why() {
        use serde_json::json;
        for (claims, name, expected) in [
            (json!({"email": "a@x", "email_verified": true}), "email", Ok("a@x")),
            (json!({"email": "a@x", "xms_edov": true}), "email", Ok("a@x")),
            (json!({"email": "a@x", "email_verified": false}), "email", Err("verified")),
            (json!({"email": "a@x"}), "email", Err("verified")),
            (json!({"_claim_names": {"groups": "src1"}}), "groups", Err("too many groups")),
            (json!({"hasgroups": true}), "groups", Err("too many groups")),
        ] {
            match (claimed_in(&claims, name).unwrap(), expected) {
                (Ok(values), Ok(value)) => assert_eq!(values, [value]),
                (found, expected) => assert!(found.unwrap_err().contains(expected.unwrap_err()), "{claims}"),
            }
        }
        assert_eq!(name_among(&[&json!({"email": "a@x", "email_verified": false})], ACCOUNT_NAMES), None);
    }

    #[test]
    fn the_best_name_is_taken_from_whichever_source_has_it() {
        let sources = [serde_json::json!({"email": "a@x.example"}), serde_json::json!({"preferred_username": "a\nb"})];
        assert_eq!(name_among(&sources.each_ref(), ACCOUNT_NAMES).as_deref(), Some("ab"));
        let blank = serde_json::json!({"preferred_username": " ", "email": 1, "name": "Day Shift", "sub": "00u1"});
        assert_eq!(name_among(&[&blank, &Value::Null], ACCOUNT_NAMES), None);
        assert_eq!(name_among(&[&blank], OTHER_NAMES).as_deref(), Some("Day Shift"));
    }
}
