//! External systems become routes, and their end points `[endpoints.NAME]`.

use std::collections::BTreeMap;

use url::Url;

use super::{
    draft::Draft,
    queues::{PROCESSOR, Queue},
    tables::{Row, Tables},
};
use crate::model::toml_string;

const SOAP: &str = r#"template = '<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>{{ body | safe }}</s:Body></s:Envelope>'
content_type = "text/xml; charset=utf-8""#;

#[derive(Clone)]
struct Endpoint {
    name: String,
    is_soap: bool,
}

pub fn write(tables: &Tables, queues: &[Queue], draft: &mut Draft) {
    draft.name("endpoints", "maximo");
    for row in ["MAXEXTSYSTEM", "MAXEXTIFACEOUT", "MAXEXTIFACEIN"].iter().flat_map(|table| tables.rows(table)) {
        if row.flag("ENABLED") == Some(false) {
            let what = format!("{} {}", row.get("EXTSYSNAME"), row.get("IFACENAME"));
            draft.leave_out(format!("{}, which is disabled", what.trim_end()));
        }
    }
    if queues.iter().any(|queue| queue.is_inbound) {
        write_inbound(tables, queues, draft);
    }
    if queues.iter().any(|queue| !queue.is_inbound) {
        write_outbound(tables, draft);
    }
}

fn enabled<'a>(tables: &'a Tables, table: &str) -> impl Iterator<Item = &'a Row> + use<'a> {
    let is_named = |row: &&Row| !row.get("EXTSYSNAME").is_empty() && !row.get("EXTSYSNAME").contains(char::is_control);
    tables.rows(table).iter().filter(is_named).filter(|row| row.flag("ENABLED") != Some(false))
}

fn interfaces<'a>(tables: &'a Tables, table: &str, system: &'a Row) -> Vec<&'a Row> {
    enabled(tables, table)
        .filter(|row| row.is("EXTSYSNAME", system.get("EXTSYSNAME")) && !row.get("IFACENAME").is_empty())
        .collect()
}

fn write_inbound(tables: &Tables, queues: &[Queue], draft: &mut Draft) {
    let url =
        draft.variable("maximo_url", "http://localhost:9080", "Maximo's address, to which inbound messages go".into());
    let key =
        draft.variable("maximo_api_key", "not-set", "the API key of the user whom Maximo processes them as".into());
    draft.line(format!("\n[endpoints.maximo]\ntype = \"maximo\"\nurl = {url}\napi_key = {key}"));
    draft.comment(
        "An enterprise service applies a repeat again, so a call with no answer in time is held for you to look up.",
    );
    draft.line("timeout = \"1m\"\non_timeout = \"hold\"\nmax_in_flight = \"auto\"");
    let mut routes = String::new();
    for system in enabled(tables, "MAXEXTSYSTEM") {
        for row in interfaces(tables, "MAXEXTIFACEIN", system) {
            let (name, service, is_continuous) =
                (system.get("EXTSYSNAME"), row.get("IFACENAME"), row.flag("ISCONTINUOUSQUEUE"));
            let named = system.get(if is_continuous == Some(true) { "INCONTQUEUENAME" } else { "INSEQQUEUENAME" });
            let fits = |queue: &&Queue| {
                queue.is_inbound
                    && Some(!queue.is_sequential) == is_continuous
                    && (named.is_empty() || queue.row.is("QUEUENAME", named))
            };
            match Vec::from_iter(queues.iter().filter(fits))[..] {
                [queue] => {
                    let [name, service] = [name, service].map(toml_string);
                    routes += &format!("  {{ system = {name}, interface = {service}, queue = \"{}\" }},\n", queue.name);
                }
                _ => draft
                    .leave_out(format!("the enterprise service {service} of {name}, which has no one queue on Kafka")),
            }
        }
    }
    if !routes.is_empty() {
        draft.line("\n# External systems can post to /meaweb/esqueue/SYSTEM/SERVICE here, as they do to Maximo.");
        draft.line(format!("[sources.meaweb]\ntype = \"esqueue\"\nroutes = [\n{routes}]"));
        draft.leave_out("the external systems' logins; give each an [auth.tokens.NAME] with the role sender".into());
    }
}

fn write_outbound(tables: &Tables, draft: &mut Draft) {
    let (mut endpoints, mut routes) = (BTreeMap::<String, Option<Endpoint>>::new(), Vec::new());
    let mut endpoint = |name: &str, draft: &mut Draft| {
        endpoints.entry(name.to_uppercase()).or_insert_with(|| write_endpoint(tables, name, draft)).clone()
    };
    for system in enabled(tables, "MAXEXTSYSTEM") {
        let (name, usual, channels) =
            (system.get("EXTSYSNAME"), system.get("ENDPOINTNAME"), interfaces(tables, "MAXEXTIFACEOUT", system));
        let is_own = |channel: &&&Row| !channel.get("ENDPOINTNAME").is_empty() && !channel.is("ENDPOINTNAME", usual);
        let mut lacks_one = false;
        for channel in channels.iter().filter(is_own) {
            let found = endpoint(channel.get("ENDPOINTNAME"), draft);
            lacks_one |= found.is_none();
            routes.push((name, Some(channel.get("IFACENAME")), found));
        }
        if usual.is_empty() && channels.iter().all(|channel| is_own(&channel)) {
            continue;
        }
        let found = if usual.is_empty() { None } else { endpoint(usual, draft) };
        // A route for the whole system would take the channel that has none to the wrong place.
        match lacks_one {
            true => routes.extend(
                channels.iter().filter(|it| !is_own(it)).map(|it| (name, Some(it.get("IFACENAME")), found.clone())),
            ),
            false => routes.push((name, None, found)),
        }
    }
    if !routes.iter().any(|(.., endpoint)| endpoint.is_some()) {
        let name = draft.name("endpoints", "example");
        draft.line(format!(
            "\n# No end point could be carried over. Replace this one and its route.\n[endpoints.{name}]"
        ));
        draft.line("type = \"http\"\nurl = \"http://localhost:9000/messages\"");
        routes.push(("EXAMPLE", None, Some(Endpoint { name, is_soap: false })));
    }
    draft.line("\n# The first route that matches takes an outbound message. One that no route takes is held.");
    for (system, channel, endpoint) in routes {
        let Some(Endpoint { name, is_soap }) = endpoint else {
            let what = channel.map_or(system.into(), |channel| format!("{channel} to {system}"));
            draft.leave_out(format!("the route for {what}, which has no end point here, so its messages are held"));
            continue;
        };
        draft.line(format!("[[processors.{PROCESSOR}.routes]]"));
        draft.text("system", system);
        channel.iter().for_each(|channel| draft.text("interface", channel));
        draft.text("endpoint", &name);
        draft.line(if is_soap { format!("{SOAP}\n") } else { String::new() });
    }
}

/// As a TOML string. A login or a query may be secret, so an address with either comes from a variable.
fn address(url: &Url, (name, given): (&str, &str), draft: &mut Draft) -> String {
    let bare = format!("{}{}", url.origin().ascii_serialization(), url.path());
    if url.query().is_none() && url.username().is_empty() && url.password().is_none() {
        return toml_string(&bare);
    }
    let what = format!("the whole address of end point {given}, with its login or query");
    draft.variable(&format!("{name}_url"), &bare.replace('$', "%24"), what)
}

fn write_endpoint(tables: &Tables, given: &str, draft: &mut Draft) -> Option<Endpoint> {
    let rows = |table| tables.rows(table).iter().filter(|row| row.is("ENDPOINTNAME", given));
    let handler = rows("MAXENDPOINT").next().map(|row| row.get("HANDLERNAME").to_uppercase()).unwrap_or_default();
    let mut properties: BTreeMap<_, _> =
        rows("MAXENDPOINTDTL").map(|row| (row.get("PROPERTY").to_uppercase(), row.get("VALUE"))).collect();
    let mut take =
        |property: &str| properties.remove(property).filter(|it| !it.is_empty() && !it.contains(char::is_control));
    let url = take("URL")
        .or(take("ENDPOINTURL"))
        .and_then(|url| Url::parse(url).ok())
        .filter(|url| ["http", "https"].contains(&url.scheme()));
    let (directory, is_soap) = (take("FILEDIR"), handler == "WEBSERVICE");
    let lack = match &*handler {
        "HTTP" | "WEBSERVICE" => url.is_none().then(|| "it has no http:// or https:// address".into()),
        "XMLFILE" => directory.is_none().then(|| "it has no FILEDIR".into()),
        "FLATFILE" => Some("a file end point with file_format = \"maximo-flat\" needs its columns".into()),
        "IFACETABLE" => Some("a sql end point needs its statements".into()),
        "JMS" => Some("an amqp end point needs the broker's address".into()),
        "" => Some("MAXENDPOINT does not have it".into()),
        other => Some(format!("Siding has nothing like the handler {other}")),
    };
    if let Some::<String>(lack) = lack {
        draft.leave_out(format!("end point {given}: {lack}"));
        return None;
    }
    let name = draft.name("endpoints", given);
    draft.line(format!("\n[endpoints.{name}]"));
    if let Some(url) = url.filter(|_| handler != "XMLFILE") {
        let url = address(&url, (&name, given), draft);
        draft.line(format!("type = \"http\"\nurl = {url}\nmax_in_flight = \"auto\""));
        match take("HTTPMETHOD").map(str::to_uppercase).as_deref() {
            None | Some("POST") => {}
            Some(method @ ("PUT" | "PATCH")) => draft.text("method", method),
            Some(other) => draft.leave_out(format!("end point {given}: its method {other}; it is sent as POST")),
        }
        if let Some(user) = (take("PASSWORD"), take("USERNAME")).1 {
            let password = draft.variable(
                &format!("{name}_password"),
                "not-set",
                format!("the password of {user} for end point {given}"),
            );
            draft.line(format!(
                "auth = {{ type = \"basic\", username = {}, password = {password} }}",
                toml_string(user)
            ));
        }
        if is_soap {
            let action = format!("\"{}\"", take("SOAPACTION").unwrap_or_default().trim_matches('"'));
            draft.line(format!("headers = {{ SOAPAction = {} }}", toml_string(&action)));
            draft.comment("A gateway's page under 200 is no delivery.");
            draft.line("failed_when = \"'<html' in (reply.body | lower)\"");
            draft.leave_out(format!(
                "end point {given}: its SOAP version and any WS-Security; its routes send plain SOAP 1.1"
            ));
        }
    } else {
        draft.text("type", "file");
        draft.text("directory", directory.unwrap_or_default());
    }
    for (property, _) in properties.iter().filter(|(_, value)| !value.is_empty()) {
        draft.leave_out(format!("end point {given}: its property {property}"));
    }
    Some(Endpoint { name, is_soap })
}
