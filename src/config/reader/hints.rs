//! What a name may be, and what a person meant by one.

/// The names that Maximo and Kafka's Java client use, without case or separators, and the key for the same thing.
const OTHER_NAMES: &[(&str, &[&str])] = &[
    ("processor", &["messageprocessor"]),
    ("endpoint", &["handler", "endpointname"]),
    ("system", &["externalsystem", "extsysname", "sender", "destination"]),
    ("interface", &["publishchannel", "enterpriseservice", "service", "ifacename"]),
    ("topic", &["queuename", "topicname", "jndiname", "queuejndiname", "destjndiname"]),
    ("mode", &["sequential", "issequential", "continuous"]),
    ("direction", &["inbound", "isinbound", "outbound"]),
    ("provider", &["messageprovider", "providername"]),
    ("providers", &["messageproviders", "kafka"]),
    ("max_try_count", &["maximumtrycount", "maxtries", "maxretries", "retries", "maxattempts"]),
    ("retry_schedule", &["kafkaerror"]),
    ("schedule", &["cron", "crontask", "interval"]),
    ("keep_runs", &["keephistory", "maxhistory", "maxhistoryrecords"]),
    ("instances", &["partition", "partitions"]),
    ("active", &["enabled"]),
    ("start", &["autooffsetreset"]),
    ("group_id", &["group", "consumergroup"]),
    ("bootstrap_servers", &["bootstrap", "brokers", "servers"]),
    ("security_protocol", &["security", "protocol"]),
    ("sasl_mechanism", &["sasl", "mechanism"]),
    ("username", &["user", "userid", "saslusername", "sasljaasconfig"]),
    ("password", &["saslpassword"]),
    ("method", &["httpmethod"]),
    ("timeout", &["readtimeout", "connecttimeout"]),
    ("tls", &["ssl"]),
];

fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn nearest<'a>(written: &str, known: &[&'a str]) -> Option<&'a str> {
    // No name is longer, and the comparison is quadratic.
    let written = plain(&written.chars().take(100).collect::<String>());
    let distances = known.iter().map(|name| (strsim::osa_distance(&written, &plain(name)), *name));
    distances.min().filter(|(distance, _)| *distance <= (written.chars().count() / 3).max(1)).map(|(_, name)| name)
}

pub fn did_you_mean(written: &str, known: &[&str]) -> Option<String> {
    nearest(written, known).map(|name| format!("did you mean `{name}`?"))
}

pub fn intended_key<'a>(written: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = plain(written);
    let renamed = OTHER_NAMES.iter().find(|(key, others)| others.contains(&name.as_str()) && known.contains(key));
    renamed.map(|(key, _)| *key).or_else(|| nearest(written, known))
}

/// What to write in place of one of Maximo's Java classes.
pub fn for_maximo_class(written: &str) -> Option<&'static str> {
    match plain(written) {
        name if name.ends_with("queuetomaximoprocessor") => Some(
            "in place of Maximo's QueueToMaximoProcessor, set `endpoint` to an [endpoints.NAME] with type = \"maximo\"",
        ),
        name if name.ends_with("queuetodestmanagerprocessor") => Some(
            "in place of Maximo's QueueToDestManagerProcessor, name a [processors.NAME] with a route for each system",
        ),
        _ => None,
    }
}

pub fn for_syntax(message: &str, line: &str) -> &'static str {
    if message.contains("duplicate") {
        "a key or a table may be written once in a file; remove one of the two"
    } else if line.trim_start().starts_with("```") {
        "this line is a Markdown fence; remove it"
    } else if line.contains(['“', '”', '‘', '’']) {
        "this line has curly quotes; use straight ones"
    } else if line.chars().any(|c| c.is_whitespace() && !c.is_ascii() || matches!(c, '\u{200b}' | '\u{feff}')) {
        "this line has a non-breaking or invisible space; type it again"
    } else if line.contains('\\') {
        "a backslash starts an escape in double quotes; put such text in single quotes"
    } else {
        "write [table] or key = \"value\", with quotes around anything but a number, true or false"
    }
}

/// Whether a header, a query parameter or a variable of this name is likely to hold a credential.
pub fn looks_secret(name: &str) -> bool {
    const ANYWHERE: &[&str] =
        &["password", "passwd", "passphrase", "secret", "token", "credential", "cookie", "signature", "authorization"];
    const AT_THE_END: &[&str] = &["key", "auth", "authentication", "pass", "pwd", "sig", "jwt", "session", "sessionid"];
    const ORDINARY: &[&str] = &["routingkey", "partitionkey", "messagekey", "sortkey"];
    let name = plain(name);
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    ANYWHERE.iter().any(|word| name.contains(word)) || name == "code" || ends_with(AT_THE_END) && !ends_with(ORDINARY)
}

/// These need no escaping in a URL, a metric's label, a header or a Kafka id.
pub fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-')
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    if name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_name_character)
    {
        Ok(())
    } else {
        Err("a name is up to 64 ASCII letters, digits, `.`, `_` and `-`, and starts with a letter or a digit".into())
    }
}

/// A mistake in a source of several lines starts with the number of its line. This adds that line, unless it may hold a secret.
pub fn with_its_line(mistake: String, source: &str) -> String {
    let number = mistake.strip_prefix("line ").and_then(|rest| rest.split(':').next()?.parse::<usize>().ok());
    match number.and_then(|number| source.trim().lines().nth(number.checked_sub(1)?)) {
        Some(line) if !looks_secret(line) => {
            format!("{mistake}. That line is: {}", crate::model::storable_text(line.trim().as_bytes(), 300))
        }
        _ => mistake,
    }
}
