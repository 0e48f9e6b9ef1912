//! The configuration as a JSON Schema, for editors. It knows every key and choice, and a test holds it to the reader.
//!
//! It never refuses what the reader accepts. So no key is required, since another file may set it, and a table with a
//! `type` takes the keys of all its types.

use serde_json::{Map, Value, json};

/// Its name, what it holds, and what an editor says of it.
type Key = (&'static str, Value, &'static str);

pub fn schema() -> Value {
    let mut root = table([
        ("service", service(), "This installation."),
        ("providers", named(provider()), "Kafka clusters and AMQP brokers, by name."),
        ("queues", named(queue()), "Topics to deliver from, by name. A renamed queue is a new one."),
        ("processors", named(table([("routes", list(route()), "The first that matches takes the message.")])), ""),
        ("endpoints", named(endpoint()), "Where messages are delivered, by name."),
        ("sources", named(source()), "What writes into queues and topics, by name."),
        ("alerts", named(recipient()), "Who is told of alerts, by name."),
        ("auth", auth(), "Who may use the API and the console."),
    ]);
    root["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    root["title"] = "Siding's queues.toml".into();
    root
}

fn service() -> Value {
    table([
        ("name", text(), "Tells installations apart, and starts each default group_id."),
        ("listen", text(), "IP address and port of the console and the API. Any but loopback needs [auth]."),
        ("tls", tls(), "The listener's cert and key."),
        ("public_url", text(), "Where people reach the console."),
        ("database", text(), "sqlite://FILE for one node, or postgres://… for several."),
        ("lease", duration(), "How long a node keeps a partition without renewing it in PostgreSQL."),
        ("node", text(), "This node's name, which must differ from the others'."),
        ("time_zone", text(), "The IANA zone of schedules."),
        ("shutdown_timeout", duration(), "How long a stop waits for tries in flight."),
        ("max_buffered", size(), "Memory for messages, over all queues."),
        ("keep_resolved", duration(), "How long delivered and deleted parked messages are kept."),
        ("log_format", choice(&["text", "json"]), ""),
        ("otlp_url", text(), "The collector to which spans are exported."),
    ])
}

fn provider() -> Value {
    let registry = table([("url", text(), ""), ("username", text(), ""), ("password", text(), ""), ("tls", tls(), "")]);
    table([
        ("type", choice(&["kafka", "amqp"]), ""),
        ("username", text(), ""),
        ("password", text(), ""),
        ("tls", tls(), ""),
        ("bootstrap_servers", list(text()), "kafka: HOST:PORT of some brokers."),
        ("security_protocol", choice(&["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]), "kafka: SSL encrypts."),
        ("sasl_mechanism", choice(&["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]), "kafka: required with SASL."),
        ("properties", json!({ "type": "object" }), "kafka: passed to librdkafka."),
        ("schema_registry", registry, "kafka: needed for Avro."),
        ("broker", choice(&["activemq", "artemis", "rabbitmq", "ibm-mq"]), "amqp: decides how addresses are written."),
        ("urls", list(text()), "amqp: amqp://HOST:PORT or amqps://HOST:PORT, tried in turn."),
        ("virtual_host", text(), "amqp: for RabbitMQ."),
    ])
}

fn queue() -> Value {
    let start = either([suggesting(&["earliest", "latest", "2030-01-31T08:00:00Z"]), named(number())]);
    let tracking = table([
        ("search", selectors(), "The value by which a message is found."),
        ("keep", duration(), ""),
        ("store_payload", boolean(), ""),
    ]);
    let own = [
        ("topic", text(), "Two queues on one topic each get every message."),
        ("mode", choice(&["continuous", "sequential"]), "Keys in parallel, or one message at a time."),
        ("endpoint", text(), "The end point that gets every message."),
        ("processor", text(), "The processor whose routes choose the end point."),
        ("provider", text(), "Needed if there are several."),
        ("format", choice(&["raw", "maximo", "avro"]), "How the payload sits in a record's value."),
        ("avro", avro(), "The schema that Siding writes with."),
        ("compression", choice(&["zlib", "gzip", "none"]), "For the Maximo envelopes that Siding writes."),
        ("direction", choice(&["inbound", "outbound"]), "Whether a message's system is its sender or its destination."),
        ("start", start, "For the first run only: earliest, latest, a time, or each partition's next offset."),
        ("retry_schedule", schedule(), "When failed messages that are due are tried again."),
        ("max_try_count", number(), "Tries in all before a message is held. 0 is no limit."),
        ("retry_backoff", list(duration()), "The least wait after each failure. The last repeats."),
        ("order_by", either([choice(&["key", "none"]), selectors()]), "Which messages keep their order."),
        ("concurrency", number(), "Tries in flight for each partition."),
        ("checkpoint_interval", duration(), "How often the position is saved."),
        ("max_unsaved", number(), "The most messages that a crash repeats in a partition."),
        ("retention", duration(), "The topic's retention, if Siding may not read it."),
        ("group_id", text(), "Kafka's consumer group."),
        ("tracking", tracking, "Records what happens to each message."),
        ("instances", named(table(instance())), "Settings for one partition, by its number."),
    ];
    table(own.into_iter().chain(instance()).chain(limits()))
}

fn avro() -> Value {
    table([
        ("subject", text(), "The registry's subject."),
        ("schema_file", text(), "An Avro schema, in place of the subject's latest."),
        ("register", boolean(), "Adds schema_file to the subject if it is missing."),
    ])
}

fn instance() -> [Key; 4] {
    [
        ("active", boolean(), "While inactive it reads nothing, and Kafka's retention runs on."),
        ("schedule", schedule(), "always, an interval, cron, or Maximo's form."),
        ("max_run", duration(), "Ends a scheduled run."),
        ("keep_runs", number(), "Rows of history for each instance."),
    ]
}

fn limits() -> [Key; 3] {
    [
        ("max_message_size", size(), "A larger message is held."),
        ("max_parked", number(), "At this many open parked messages, reading stops."),
        ("max_parked_bytes", size(), "At this size of open parked messages, reading stops."),
    ]
}

fn selectors() -> Value {
    let selector = table([
        ("header", text(), "A record header's name."),
        ("json", text(), "A JSON path, such as $.wonum"),
        ("xml", text(), "An XML path, such as //WORKORDER/WONUM"),
    ]);
    either([json!({ "type": "array", "items": selector }), selector])
}

fn address() -> [Key; 2] {
    [
        ("system", text(), "The external system, with * and ? as wildcards."),
        ("interface", text(), "The interface, with * and ? as wildcards."),
    ]
}

fn route() -> Value {
    table(address().into_iter().chain([
        ("when", text(), "An expression that must hold."),
        ("schema", text(), "A JSON Schema file. A payload that does not match is held."),
        ("template", text(), "The new body."),
        ("template_file", text(), "A file that holds the template."),
        ("content_type", text(), "The media type of the template's output."),
        ("endpoint", text(), ""),
        ("skip", boolean(), "The message is finished unsent."),
    ]))
}

fn endpoint() -> Value {
    let batch = table([
        ("max_messages", number(), ""),
        ("max_bytes", size(), ""),
        ("linger", duration(), "How long a message waits for others."),
        ("atomic", boolean(), "Only for a target that applies all of a request, in order, or none."),
        ("format", choice(&["array", "lines"]), "http: a JSON array or JSON lines."),
    ]);
    table([
        ("type", choice(&["http", "maximo", "sql", "file", "kafka", "amqp"]), ""),
        ("timeout", duration(), "For one try."),
        ("on_timeout", choice(&["retry", "hold"]), "hold is for a target that must never get a repeat."),
        ("max_in_flight", number(), "Tries at once on each node."),
        ("rate_limit", suggesting(&["100/s", "5/10m"]), "On each node."),
        ("down_after", number(), "This many errors such as 500 in a row mean an outage. 0 turns that off."),
        ("batch", batch, "http, maximo, sql: several messages to a request."),
        ("url", text(), "http, maximo, sql: the target."),
        ("tls", tls(), "http, maximo"),
        ("proxy", text(), "http, maximo: the environment's proxy variables are ignored."),
        ("method", choice(&["POST", "PUT", "PATCH", "DELETE"]), "http"),
        ("headers", named(json!({ "type": ["string", "number", "boolean"] })), "http: each value is a template."),
        ("forward_headers", list(text()), "http: record headers to pass on."),
        ("auth", http_auth(), "http"),
        ("signing_secret", list(text()), "http: signs each request as Standard Webhooks specifies."),
        ("delivered_on", list(number()), "http: more statuses that count as delivered."),
        ("failed_on", list(number()), "http: statuses that use a try."),
        ("unavailable_on", list(number()), "http: statuses that mean an outage."),
        ("failed_when", text(), "http: an expression that fails a reply which would count as delivered."),
        ("error_text", text(), "http: an expression that words a reply's error."),
        ("api_key", text(), "maximo"),
        ("username", text(), "maximo"),
        ("password", text(), "maximo"),
        ("object_structure", text(), "maximo: set for the REST API, unset for enterprise services."),
        ("statement", text(), "sql: with $1, $2… for the parameters."),
        ("parameters", list(text()), "sql: an expression for each."),
        ("tombstone_statement", text(), "sql: for a null value."),
        ("marker_table", text(), "sql: remembers what was applied."),
        ("keep_markers", duration(), "sql: a later repeat is applied again."),
        ("directory", text(), "file"),
        ("name", text(), "file: a template for its name."),
        ("overwrite", boolean(), "file: lets a message replace an earlier one's file."),
        ("provider", text(), "kafka, amqp: needed if there are several."),
        ("topic", text(), "kafka"),
        ("address", text(), "amqp: the broker's queue or topic."),
        ("address_type", choice(&["queue", "topic"]), "amqp"),
        ("body", choice(&["auto", "text", "bytes"]), "amqp: the kind of message."),
    ])
}

fn http_auth() -> Value {
    table([
        ("type", choice(&["basic", "bearer", "oauth2"]), ""),
        ("username", text(), "basic"),
        ("password", text(), "basic"),
        ("token", text(), "bearer: without the word Bearer."),
        ("token_url", text(), "oauth2"),
        ("client_id", text(), "oauth2"),
        ("client_secret", text(), "oauth2"),
        ("scopes", list(text()), "oauth2"),
        ("audience", text(), "oauth2"),
        ("credentials_in", choice(&["header", "form"]), "oauth2: how the token server takes the login."),
    ])
}

fn source() -> Value {
    let route = table(address().into_iter().chain([("queue", text(), "")]));
    let fields = choice(&["message_id", "correlation_id", "group_id", "destination"]);
    let own = [
        ("type", choice(&["esqueue", "amqp", "directory"]), ""),
        ("routes", list(route), "esqueue: the first that matches names the queue."),
        ("queue", text(), "The queue that it writes to."),
        ("topic", text(), "The Kafka topic that it writes to, in place of a queue."),
        ("kafka_provider", text(), "The topic's provider, if there are several."),
        ("format", choice(&["raw", "avro"]), "How it writes to its topic."),
        ("avro", avro(), "The schema that it writes to its topic with."),
        ("system", text(), "For messages without that header."),
        ("interface", text(), "For messages without that header."),
        ("active", boolean(), ""),
        ("provider", text(), "amqp: needed if there are several."),
        ("address", text(), "amqp: the broker's queue, or with subscription its topic."),
        ("key", either([fields, table([("header", text(), "")])]), "amqp: what becomes the Kafka key."),
        ("selector", text(), "amqp: a JMS selector."),
        ("subscription", text(), "amqp: the name of a durable subscription."),
        ("client_id", text(), "amqp: changing it abandons a subscription."),
        ("prefetch", number(), "amqp: the most messages asked for ahead."),
        ("directory", text(), "directory: the folder to read."),
        ("done_directory", text(), "directory: where sent files go."),
        ("pattern", text(), "directory: a file name with * and ?."),
        ("schedule", schedule(), "directory"),
        ("min_age", duration(), "directory: how long a file must be unchanged."),
        ("lines", boolean(), "directory: each line is a message."),
    ];
    table(own.into_iter().chain(limits()))
}

fn recipient() -> Value {
    table([
        ("type", choice(&["email", "webhook"]), ""),
        ("queues", list(text()), "Only the alerts about these."),
        ("remind_every", duration(), "0s sends no reminders."),
        ("clear_after", duration(), "How long an alert must stay clear before that is announced."),
        ("tls", tls(), ""),
        ("smtp_url", text(), "email: smtp://USER:PASSWORD@HOST or smtps://…"),
        ("from", text(), "email"),
        ("to", list(text()), "email"),
        ("url", text(), "webhook"),
        ("token", text(), "webhook: a bearer token."),
        ("proxy", text(), "webhook"),
    ])
}

fn auth() -> Value {
    let (queues, role) = (("queues", list(text()), "Limits it to these."), choice(&["viewer", "operator"]));
    let token = table([("token", text(), ""), ("role", choice(&["viewer", "operator", "sender"]), ""), queues.clone()]);
    let user = table([("password_hash", text(), "From `siding hash-password`."), ("role", role.clone(), ""), queues]);
    let oidc = table([
        ("issuer", text(), ""),
        ("client_id", text(), ""),
        ("client_secret", text(), "Left out for a public client."),
        ("role_claim", text(), "A claim, or a path with dots."),
        ("roles", named(role), "The role for each value of the claim."),
        ("scopes", list(text()), ""),
        ("tls", tls(), ""),
    ]);
    table([
        ("tokens", named(token), "Bearer tokens, by name."),
        ("users", named(user), "People who sign in with a password, by name."),
        ("oidc", oidc, "Sign-in through an OpenID provider."),
    ])
}

fn tls() -> Value {
    table([
        ("ca", text(), "A PEM file of the certificates to trust, in place of the system's."),
        ("cert", text(), "A PEM file with a certificate, then its chain."),
        ("key", text(), "A PEM file with its private key."),
    ])
}

fn table(keys: impl IntoIterator<Item = Key>) -> Value {
    let described = keys.into_iter().map(|(name, mut holds, description)| {
        if !description.is_empty() {
            holds["description"] = description.into();
        }
        (name.to_owned(), holds)
    });
    json!({ "type": "object", "properties": Map::from_iter(described), "additionalProperties": false })
}

/// A table whose keys the user chooses.
fn named(each: Value) -> Value {
    json!({ "type": "object", "additionalProperties": each })
}

/// A list may be written as one value, or as a string with commas.
fn list(item: Value) -> Value {
    either([json!({ "type": "array", "items": item }), text()])
}

fn either<const N: usize>(forms: [Value; N]) -> Value {
    json!({ "anyOf": Vec::from(forms) })
}

fn text() -> Value {
    json!({ "type": ["string", "number"] })
}

fn number() -> Value {
    json!({ "type": ["integer", "string"], "minimum": 0 })
}

fn size() -> Value {
    json!({ "type": ["integer", "string"], "minimum": 0, "examples": ["512KiB", "10MiB", "1GiB"] })
}

fn suggesting(examples: &[&str]) -> Value {
    json!({ "type": "string", "examples": examples })
}

fn duration() -> Value {
    suggesting(&["500ms", "30s", "5m", "7d"])
}

fn schedule() -> Value {
    suggesting(&["always", "1m", "*/5 6-18 * * MON-FRI"])
}

fn boolean() -> Value {
    either([json!({ "enum": [true, false] }), spelling(&["true", "false"])])
}

fn choice(words: &[&str]) -> Value {
    either([json!({ "enum": words }), spelling(words)])
}

/// One of `words` in any letter case, for which a schema's patterns have no flag, or a `${…}`.
fn spelling(words: &[&str]) -> Value {
    let any_case = |c: char| match c.is_ascii_alphabetic() {
        true => format!("[{}{}]", c.to_ascii_lowercase(), c.to_ascii_uppercase()),
        false => c.into(),
    };
    let words: Vec<String> = words.iter().map(|word| word.chars().map(any_case).collect()).collect();
    json!({ "type": "string", "pattern": format!(r"^\s*({})\s*$|\$\{{", words.join("|")) })
}
