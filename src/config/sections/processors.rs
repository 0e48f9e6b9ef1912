//! `[[processors.NAME.routes]]`

use crate::{
    config::{
        Processor, Route, Syntax,
        read::{Table, Value, read_text},
    },
    model::{Address, Glob},
};

pub fn read(name: &str, table: &Table, endpoints: &[&str]) -> Option<Processor> {
    let list = table.require("routes", "[{ system = \"SAP\", endpoint = \"NAME\" }]");
    let takes_all = |route: &Route| route.address.matches_all() && route.when.is_none();
    Some(Processor { name: Some(name.into()), routes: routes(&list, |table| route(table, endpoints), takes_all)? })
}

/// A list in which the first match wins.
pub fn routes<T>(list: &Value, read: impl Fn(&Table) -> Option<T>, takes_all: impl Fn(&T) -> bool) -> Option<Vec<T>> {
    if list.is_table() {
        list.reject_key("must be a list of tables", "write its heading in double brackets, as [[….routes]]");
        return None;
    }
    let mut closed = false;
    list.non_empty_list(|item| {
        if closed {
            item.reject("has a route that nothing can reach", "an earlier one takes every message; put that one last");
        }
        let route = item.table(|table| read(table));
        closed |= route.as_ref().is_some_and(&takes_all);
        route
    })
}

/// `None` after a mistake, which would otherwise read as a route that takes everything.
pub fn address(table: &Table) -> Option<Address> {
    let [system, interface] = ["system", "interface"].map(|key| optional(&table.get(key), Value::line));
    Some(Address { system: system?.as_deref().map(Glob::new), interface: interface?.as_deref().map(Glob::new) })
}

fn optional<'a, T>(value: &Value<'a>, read: impl Fn(&Value<'a>) -> Option<T>) -> Option<Option<T>> {
    if value.is_set() { read(value).map(Some) } else { Some(None) }
}

fn route(table: &Table, endpoints: &[&str]) -> Option<Route> {
    let address = address(table);
    let when = optional(&table.get("when"), |when| when.source(Syntax::Expression));
    let [schema, inline, file, content_type, endpoint] =
        ["schema", "template", "template_file", "content_type", "endpoint"].map(|key| table.get(key));
    if inline.is_set() && file.is_set() {
        file.reject_key("is set as well as `template`", "keep one of the two");
    } else if content_type.is_set() && !inline.is_set() && !file.is_set() {
        content_type.reject_key("is set without a template", "to relabel a payload, set the end point's `headers`");
    }
    let skip = optional(&table.get("skip"), Value::boolean).map(|skip| skip == Some(true));
    if skip == Some(true) {
        for unused in [&endpoint, &schema, &inline, &file].into_iter().filter(|value| value.is_set()) {
            unused.reject_key("is set, but the route skips its messages", "remove it, or remove `skip`");
        }
    } else if skip.is_some() {
        table.require("endpoint", "\"NAME\" (or skip = true)");
    }
    let is_header = |text: &str| text.contains('/') && text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    Some(Route {
        schema: source_in_file(&schema, Syntax::Schema),
        template: inline.hidden().source(Syntax::Template).or(source_in_file(&file, Syntax::Template)),
        content_type: content_type.parse(|text| match is_header(text) {
            true => Ok(text.into()),
            false => Err("write a media type, such as \"text/xml; charset=utf-8\"".into()),
        }),
        endpoint: endpoint.reference("endpoints", endpoints).map(Into::into),
        address: address?,
        when: when?,
    })
}

pub fn source_in_file(value: &Value, syntax: Syntax) -> Option<String> {
    let start = format!("a relative path starts at {}", value.folder().display());
    let text = read_text(&value.path()?).map_err(|cause| value.reject(format_args!("cannot be read: {cause}"), start));
    let text = text.ok()?.trim().to_owned();
    let checked = if text.is_empty() { Err("it is empty".into()) } else { value.check(syntax, &text) };
    checked.map(|()| text).map_err(|hint| value.reject("names a file with a mistake in it", hint)).ok()
}
