//! A client of Confluent's schema registry API.
//!
//! Only the registry's own word that it lacks a schema counts against a message. Any other failure, a bare 404 from a
//! wrong URL included, is an [`Outage`].

use std::{collections::HashSet, sync::Arc, time::Duration};

use reqwest::{Method, StatusCode, header::CONTENT_TYPE};
use secrecy::ExposeSecret as _;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::{frame::SchemaId, schema::TEXT_LIMIT};
use crate::{
    codec::interface::Outage,
    config::{SchemaRegistry, Secrets},
    http::fill,
    model::storable_text,
};

/// For a schema and all that it refers to, or for any other one question.
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// A schema comes escaped, inside a string.
const REPLY_LIMIT: usize = 4 * TEXT_LIMIT;
const REFERENCES_LIMIT: usize = 100;
const QUOTE_LIMIT: usize = 300;
/// The API's codes for a subject, a version and a schema that are not there.
const NOT_FOUND: [u32; 3] = [40401, 40402, 40403];

pub struct Registry {
    settings: Arc<SchemaRegistry>,
    http: reqwest::Client,
    secrets: Secrets,
}

#[derive(Deserialize)]
struct Stored {
    schema: String,
    #[serde(rename = "schemaType")]
    language: Option<String>,
    references: Option<Vec<Reference>>,
    subject: Option<String>,
}

#[derive(Clone, Deserialize, PartialEq, Eq, Hash)]
struct Reference {
    subject: String,
    version: i32,
}

#[derive(Deserialize)]
struct Registered {
    id: i32,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: Option<u32>,
    message: Option<String>,
}

/// The `:.CONTEXT:` that a subject starts with.
fn context(subject: &str) -> Option<&str> {
    subject.strip_prefix(":.")?.find(':').map(|end| &subject[..end + 3])
}

impl Registry {
    pub fn new(settings: &Arc<SchemaRegistry>, http: reqwest::Client, secrets: &Secrets) -> Self {
        Self { settings: settings.clone(), http, secrets: secrets.clone() }
    }

    /// The texts of a schema's references and then its own, or what makes it of no use.
    pub async fn schema(&self, id: SchemaId, subject: &str) -> Result<Result<Vec<String>, String>, Outage> {
        self.in_time(self.with_references(id, subject)).await
    }

    /// Each context numbers its schemas afresh, and the registry finds the context by the subject.
    async fn find(&self, id: SchemaId, subject: &str) -> Result<Option<Stored>, Outage> {
        let path = ["schemas", if matches!(id, SchemaId::Guid(_)) { "guids" } else { "ids" }, &id.to_string()];
        if let SchemaId::Number(_) = id
            && let Some(found) = self.ask(&path, Some(("subject", subject)), None).await?
        {
            return Ok(Some(found));
        }
        // A producer may name its subjects after its records, and not after the topic.
        self.ask(&path, context(subject).map(|context| ("subject", context)), None).await
    }

    async fn with_references(&self, id: SchemaId, subject: &str) -> Result<Result<Vec<String>, String>, Outage> {
        let Some(mut root) = self.find(id, subject).await? else {
            return Ok(Err("the registry does not have it".into()));
        };
        if let Some(language) = root.language.as_deref().filter(|language| !language.eq_ignore_ascii_case("avro")) {
            return Ok(Err(format!("it is of the type {}", self.quote(language))));
        }
        root.subject.get_or_insert_with(|| subject.into());
        let (mut size, mut open, mut seen, mut texts) = (root.schema.len(), vec![root], HashSet::new(), Vec::new());
        while let Some(stored) = open.last_mut() {
            let Some(mut reference) = stored.references.as_mut().and_then(Vec::pop) else {
                texts.extend(open.pop().map(|stored| stored.schema));
                continue;
            };
            if context(&reference.subject).is_none() {
                reference.subject.insert_str(0, stored.subject.as_deref().and_then(context).unwrap_or_default());
            }
            if !seen.insert(reference.clone()) {
                continue;
            } else if seen.len() > REFERENCES_LIMIT || size > TEXT_LIMIT {
                return Ok(Err(format!("it has over {REFERENCES_LIMIT} references, or over 1MiB with them")));
            }
            let Reference { subject, version } = reference;
            let path = ["subjects", &subject, "versions", &version.to_string()];
            // A version that is only marked as deleted still serves the schemas that refer to it.
            let Some(inner) = self.ask::<Stored>(&path, Some(("deleted", "true")), None).await? else {
                let subject = self.quote(&subject);
                return Ok(Err(format!("it refers to version {version} of {subject}, which the registry lacks")));
            };
            size += inner.schema.len();
            open.push(Stored { subject: Some(subject), ..inner });
        }
        Ok(Ok(texts))
    }

    /// The id of a subject's latest schema.
    pub async fn latest(&self, subject: &str) -> Result<i32, Outage> {
        let found =
            self.in_time(self.ask::<Registered>(&["subjects", subject, "versions", "latest"], None, None)).await?;
        let lacks =
            || format!("has no subject {subject}; register a schema, or set avro.schema_file and avro.register");
        Ok(found.ok_or_else(|| self.outage(&lacks()))?.id)
    }

    /// The id that a schema has under a subject. A login that may only read is enough unless it must be registered.
    pub async fn id_of(&self, subject: &str, schema: &str, register: bool) -> Result<i32, Outage> {
        let mut found = self.in_time(self.ask::<Registered>(&["subjects", subject], None, Some(schema))).await?;
        if found.is_none() && register {
            found = self.in_time(self.ask(&["subjects", subject, "versions"], None, Some(schema))).await?;
        }
        let lacks =
            || format!("does not have avro.schema_file under {subject}; register it, or set avro.register = true");
        Ok(found.ok_or_else(|| self.outage(&lacks()))?.id)
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Outage>>) -> Result<T, Outage> {
        let late = |_| self.outage(&format!("did not answer within {}s", TIME_LIMIT.as_secs()));
        tokio::time::timeout(TIME_LIMIT, work).await.map_err(late)?
    }

    /// Posts `schema`, if there is one. `None` if the registry says that there is no such thing.
    async fn ask<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: Option<(&str, &str)>,
        schema: Option<&str>,
    ) -> Result<Option<T>, Outage> {
        let mut url = self.settings.url.clone();
        url.path_segments_mut().map_err(|()| self.outage("has a URL without a path"))?.pop_if_empty().extend(path);
        if let Some((name, value)) = query {
            url.query_pairs_mut().append_pair(name, value);
        }
        let mut request = self.http.request(if schema.is_some() { Method::POST } else { Method::GET }, url);
        if let Some(schema) = schema {
            let body = json!({ "schema": schema }).to_string();
            request = request.header(CONTENT_TYPE, "application/vnd.schemaregistry.v1+json").body(body);
        }
        if let Some((username, password)) = &self.settings.login {
            request = request.basic_auth(username, Some(password.expose_secret()));
        }
        let lost = |error: reqwest::Error| {
            self.outage(&format!("cannot be reached: {}", anyhow::Error::from(error.without_url()).root_cause()))
        };
        let (mut response, mut body) = (request.send().await.map_err(lost)?, Vec::new());
        if !fill(&mut body, &mut response, REPLY_LIMIT).await.map_err(lost)? {
            return Err(self.outage("gave an answer of over 4MiB"));
        }
        let status = response.status();
        if status.is_success() {
            return serde_json::from_slice(&body)
                .map(Some)
                .map_err(|_| self.outage("does not answer as a registry would; check the path of its `url`"));
        }
        match serde_json::from_slice(&body) {
            Ok(Refusal { error_code: Some(code), .. })
                if status == StatusCode::NOT_FOUND && NOT_FOUND.contains(&code) =>
            {
                Ok(None)
            }
            _ if status == StatusCode::NOT_FOUND => Err(self.outage("answered 404; check the path of its `url`")),
            Ok(Refusal { message: Some(message), .. }) => {
                Err(self.outage(&format!("answered {}: {}", status.as_u16(), self.quote(&message))))
            }
            _ => Err(self.outage(&format!("answered {status}"))),
        }
    }

    fn quote(&self, text: &str) -> String {
        storable_text(self.secrets.redact(text.into()).as_bytes(), QUOTE_LIMIT)
    }

    fn outage(&self, what: &str) -> Outage {
        Outage(format!("the schema registry at {} {what}", self.settings.url.origin().ascii_serialization()))
    }
}
