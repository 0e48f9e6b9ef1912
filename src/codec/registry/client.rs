//! A client of Confluent's schema registry API.
//!
//! Only the registry's own word that it lacks a schema counts against a message. Any other failure, a bare 404 from a
//! wrong URL included, is an [`Outage`].

use std::{collections::HashSet, sync::Arc, time::Duration};

use reqwest::{Method, StatusCode, header::CONTENT_TYPE};
use secrecy::ExposeSecret as _;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    conversion::{Source, TEXT_LIMIT},
    frame::SchemaId,
};
use crate::{
    codec::interface::Outage,
    config::{SchemaLanguage, Secrets, Subject},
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

/// As the API spells them.
const LANGUAGES: [(&str, SchemaLanguage); 3] =
    [("AVRO", SchemaLanguage::Avro), ("PROTOBUF", SchemaLanguage::Protobuf), ("JSON", SchemaLanguage::Json)];

pub struct Client {
    subject: Arc<Subject>,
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
    /// What the schema that refers to it calls it.
    #[serde(skip)]
    name: String,
}

#[derive(Deserialize)]
struct Reference {
    name: Option<String>,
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

impl Client {
    pub fn new(subject: &Arc<Subject>, http: reqwest::Client, secrets: &Secrets) -> Self {
        Self { subject: subject.clone(), http, secrets: secrets.clone() }
    }

    /// The inner error says what makes it of no use.
    pub async fn schema(&self, id: SchemaId) -> Result<Result<Source, String>, Outage> {
        self.in_time(self.with_references(id, &self.subject.name)).await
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

    async fn with_references(&self, id: SchemaId, subject: &str) -> Result<Result<Source, String>, Outage> {
        let Some(mut root) = self.find(id, subject).await? else {
            return Ok(Err("the registry does not have it".into()));
        };
        let named = root.language.as_deref().unwrap_or("AVRO");
        let language = match LANGUAGES.iter().find(|(name, _)| name.eq_ignore_ascii_case(named)) {
            Some((name, language)) if self.subject.is_avro_only && *language != SchemaLanguage::Avro => {
                return Ok(Err(format!("it is of the type {name}; set format = \"registry\"")));
            }
            Some((_, language)) => *language,
            None => return Ok(Err(format!("it is of the type {}", self.quote(named)))),
        };
        root.subject.get_or_insert_with(|| subject.into());
        let (mut size, mut open, mut seen, mut texts) = (root.schema.len(), vec![root], HashSet::new(), Vec::new());
        while let Some(stored) = open.last_mut() {
            let Some(mut reference) = stored.references.as_mut().and_then(Vec::pop) else {
                texts.extend(open.pop().map(|stored| (stored.name, stored.schema)));
                continue;
            };
            if context(&reference.subject).is_none() {
                reference.subject.insert_str(0, stored.subject.as_deref().and_then(context).unwrap_or_default());
            }
            if !seen.insert((reference.subject.clone(), reference.version)) {
                continue;
            } else if seen.len() > REFERENCES_LIMIT || size > TEXT_LIMIT {
                return Ok(Err(format!("it has over {REFERENCES_LIMIT} references, or over 1MiB with them")));
            }
            let Reference { name, subject, version } = reference;
            let path = ["subjects", &subject, "versions", &version.to_string()];
            // A version that is only marked as deleted still serves the schemas that refer to it.
            let Some(inner) = self.ask::<Stored>(&path, Some(("deleted", "true")), None).await? else {
                let subject = self.quote(&subject);
                return Ok(Err(format!("it refers to version {version} of {subject}, which the registry lacks")));
            };
            size += inner.schema.len();
            open.push(Stored { subject: Some(subject), name: name.unwrap_or_default(), ..inner });
        }
        if size > TEXT_LIMIT {
            return Ok(Err("it is larger than 1MiB".into()));
        }
        Ok(Ok(Source { language, texts }))
    }

    /// The table of the configuration that has `schema_file`.
    fn table(&self) -> &'static str {
        if self.subject.is_avro_only { "avro" } else { "registry" }
    }

    /// The id of the subject's latest schema.
    pub async fn latest(&self) -> Result<i32, Outage> {
        let (subject, table) = (&*self.subject.name, self.table());
        let found =
            self.in_time(self.ask::<Registered>(&["subjects", subject, "versions", "latest"], None, None)).await?;
        let lacks = || match subject.ends_with("-key") {
            true => format!("has no subject {subject}; register the keys' schema"),
            false => {
                format!("has no subject {subject}; register a schema, or set {table}.schema_file and {table}.register")
            }
        };
        Ok(found.ok_or_else(|| self.outage(&lacks()))?.id)
    }

    /// The id that a schema has under the subject. A login that may only read is enough unless it must be registered.
    pub async fn id_of(&self, (language, text): &(SchemaLanguage, String)) -> Result<i32, Outage> {
        let (subject, table, mut body) = (&*self.subject.name, self.table(), json!({ "schema": text }));
        // Older registries know only Avro, and refuse the field.
        if let Some((name, _)) = LANGUAGES[1..].iter().find(|(_, own)| own == language) {
            body["schemaType"] = (*name).into();
        }
        let schema = &*body.to_string();
        let mut found = self.in_time(self.ask::<Registered>(&["subjects", subject], None, Some(schema))).await?;
        if found.is_none() && self.subject.register {
            found = self.in_time(self.ask(&["subjects", subject, "versions"], None, Some(schema))).await?;
        }
        let lacks = || {
            format!("does not have {table}.schema_file under {subject}; register it, or set {table}.register = true")
        };
        Ok(found.ok_or_else(|| self.outage(&lacks()))?.id)
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Outage>>) -> Result<T, Outage> {
        let late = |_| self.outage(&format!("did not answer within {}s", TIME_LIMIT.as_secs()));
        tokio::time::timeout(TIME_LIMIT, work).await.map_err(late)?
    }

    /// Posts the body `schema`, if there is one. `None` if the registry says that there is no such thing.
    async fn ask<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: Option<(&str, &str)>,
        schema: Option<&str>,
    ) -> Result<Option<T>, Outage> {
        let mut url = self.subject.registry.url.clone();
        url.path_segments_mut().map_err(|()| self.outage("has a URL without a path"))?.pop_if_empty().extend(path);
        if let Some((name, value)) = query {
            url.query_pairs_mut().append_pair(name, value);
        }
        let mut request = self.http.request(if schema.is_some() { Method::POST } else { Method::GET }, url);
        if let Some(schema) = schema {
            request = request.header(CONTENT_TYPE, "application/vnd.schemaregistry.v1+json").body(schema.to_owned());
        }
        if let Some((username, password)) = &self.subject.registry.login {
            request = request.basic_auth(username, Some(password.expose_secret()));
        }
        let lost = |error: reqwest::Error| {
            self.outage(&format!("cannot be reached: {}", anyhow::Error::from(error.without_url()).root_cause()))
        };
        let (response, mut body) = (request.send().await.map_err(lost)?, Vec::new());
        let status = response.status();
        if !fill(&mut body, reqwest::Body::from(response), REPLY_LIMIT).await.map_err(lost)? {
            return Err(self.outage("gave an answer of over 4MiB"));
        }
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
        Outage(format!("the schema registry at {} {what}", self.subject.registry.url.origin().ascii_serialization()))
    }
}
