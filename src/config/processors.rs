//! `[[processors.NAME.routes]]`. A template, an expression or a schema is kept as text that is known to compile.

use std::{fmt, time::Duration};

use chrono_tz::Tz;

use super::{
    endpoints::{Endpoint, Target},
    reader::{Named, Shape, Syntax, Table, Value, keys, kinds::*, units::*},
    route_request::{self, RouteRequest},
    selectors::{self, OrderBy, Selector},
    weekly::by_time,
};
use crate::model::{Address, EndpointName, Glob, Weekly};

const XSL_NAMESPACE: &str = "http://www.w3.org/1999/XSL/Transform";

#[derive(Debug)]
pub struct Processor {
    /// `None` for the one route that a queue's `endpoint` stands for.
    pub name: Option<String>,
    /// Never empty.
    pub routes: Vec<Route>,
}

impl Processor {
    /// Each once, in the order of the routes.
    pub fn endpoints(&self) -> Vec<EndpointName> {
        let names = self.routes.iter().filter_map(|route| route.endpoint.clone());
        names.collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "processor {name}"),
            None => write!(f, "end point {}", self.endpoints().join(", ")),
        }
    }
}

#[derive(Default)]
pub struct Route {
    pub address: Address,
    pub when: Option<String>,
    /// The schema's text.
    pub schema: Option<String>,
    /// May hold a password, as a SOAP header does.
    pub template: Option<String>,
    pub content_type: Option<String>,
    /// `None` skips the message.
    pub endpoint: Option<EndpointName>,
    pub request: Option<RouteRequest>,
    /// This and the rest are the queue's unless they are set.
    pub order_by: Option<OrderBy>,
    /// `Some(None)` is unlimited.
    pub max_try_count: Option<Option<u32>>,
    pub retry_backoff: Option<Vec<Duration>>,
    pub search: Option<Vec<Selector>>,
    pub silent_after: Option<Weekly<Option<Duration>>>,
    /// Beside the queue's.
    pub mask: Vec<Selector>,
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Route")
            .field("address", &self.address)
            .field("endpoint", &self.endpoint)
            .finish_non_exhaustive()
    }
}

keys! {
    pub struct Keys {
        /// The first that matches takes the message.
        routes = later(Shape::Tables(RouteKeys::declarations))
            .required("[{ system = \"SAP\", endpoint = \"NAME\" }]"),
    }
}

keys! {
    struct RouteKeys {
        /// An expression that must hold.
        when: Option<String> = source(Syntax::Expression),
        /// A JSON Schema file. A payload that does not match is held.
        schema: Option<String> = source_in_file(Syntax::Schema),
        /// The new body.
        template: Option<String> = source(Syntax::Template).hidden(),
        /// A file that holds the template.
        template_file: Option<String> = source_in_file(Syntax::Template),
        /// The media type of the template's output.
        content_type: Option<String> = source(Syntax::ContentType),
        /// The end point that gets the message.
        endpoint = later(Shape::Text),
        /// The message is finished unsent.
        skip: Option<bool> = boolean().if_absent("false"),
        /// Which of its messages keep their order, in a continuous queue. By default the queue's.
        order_by: Option<OrderBy> = selectors::order_by(),
        /// Tries in all before a message is held. 0 is no limit. By default the queue's.
        max_try_count: Option<u32> = number(0..=1_000_000),
        /// The least wait after each failure. By default the queue's.
        retry_backoff: Option<Vec<Duration>> = non_empty_list(duration(Duration::ZERO..=30 * DAY)),
        /// The value by which a message is found. By default the queue's tracking.search.
        search: Option<Vec<Selector>> = selectors::search(),
        /// An alert opens when one of its interfaces has sent nothing for this long. By default the queue's.
        silent_after: Option<Weekly<Option<Duration>>> = by_time(|| duration(SECOND..=30 * DAY)),
        /// The fields of its messages that are hidden from people, beside the queue's.
        mask: Option<Vec<Selector>> = selectors::mask(),
    } with { address: AddressKeys, request: route_request::Keys }
}

keys! {
    pub struct AddressKeys {
        /// The external system, with * and ? as wildcards.
        system: Option<String> = line(),
        /// The interface, with * and ? as wildcards.
        interface: Option<String> = line(),
    }
}

impl AddressKeys<'_> {
    /// `None` after a mistake, which would otherwise read as a route that takes everything.
    pub fn address(self) -> Option<Address> {
        let [system, interface] = [self.system, self.interface].map(|field| field.unless_wrong());
        Some(Address { system: system?.as_deref().map(Glob::new), interface: interface?.as_deref().map(Glob::new) })
    }
}

pub fn read(name: &str, table: &Table, endpoints: &Named<Endpoint>, zone: Tz) -> Option<Processor> {
    let takes_all = |route: &Route| route.address.matches_all() && route.when.is_none();
    let routes = routes(&Keys::of(table).routes, |table| route(table, endpoints, zone), takes_all)?;
    Some(Processor { name: Some(name.into()), routes })
}

/// A list in which the first match wins.
pub fn routes<T>(list: &Value, read: impl Fn(&Table) -> Option<T>, takes_all: impl Fn(&T) -> bool) -> Option<Vec<T>> {
    if list.is_table() {
        list.reject_key("must be a list of tables", "write its heading in double brackets, as [[….routes]]");
        return None;
    }
    if let Some(earlier) = list.replaces() {
        list.warn(format_args!("replaces all the routes at {earlier}"), "to add routes, name this file in `include`");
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

fn route(table: &Table, endpoints: &Named<Endpoint>, zone: Tz) -> Option<Route> {
    let RouteKeys {
        when,
        schema,
        template,
        template_file,
        content_type,
        endpoint,
        skip,
        order_by,
        max_try_count,
        retry_backoff,
        search,
        silent_after,
        mask,
        address,
        request,
    } = RouteKeys::of(table);
    if template.is_set() && template_file.is_set() {
        template_file.reject_key("is set as well as `template`", "keep one of the two");
    } else if content_type.is_set() && !template.is_set() && !template_file.is_set() {
        content_type.reject_key("is set without a template", "to relabel a payload, set the end point's `headers`");
    }
    if skip.value == Some(true) {
        let of_sending = [&*endpoint, &schema, &template, &template_file, &max_try_count, &retry_backoff];
        for unused in of_sending.into_iter().chain(request.all()).filter(|value| value.is_set()) {
            unused.reject_key("is set, but the route skips its messages", "remove it, or remove `skip`");
        }
    } else if skip.value.is_some() {
        endpoint.require(table, "\"NAME\" (or skip = true)");
    }
    let (named, endpoint) = (&endpoint, endpoint.reference("endpoints", &endpoints.names()));
    let settings = endpoint.and_then(|name| endpoints.get(name));
    let request = request.read(settings);
    let template = if template.is_set() { template } else { template_file };
    if let Some(text) = &template.value {
        warn_if_idle(&template, text, settings);
    }
    // An end point whose own headers tell has been warned of.
    if let Some(Target::Http(http)) = settings.map(|settings| &settings.target)
        && route_request::kinds_in(&http.headers).next().is_none()
    {
        let envelope = template.value.as_ref().filter(|text| text.contains(":Envelope")).map(|_| "soap");
        let in_headers = request.iter().flat_map(|request| route_request::kinds_in(&request.headers));
        route_request::warn_of_html(named, http, in_headers.chain(content_type.value.as_deref()).chain(envelope));
    }
    Some(Route {
        request,
        order_by: order_by.value,
        max_try_count: max_try_count.value.map(|count| Some(count).filter(|count| *count > 0)),
        retry_backoff: retry_backoff.value,
        search: search.value,
        mask: mask.value.unwrap_or_default(),
        silent_after: silent_after.value.map(|weekly| Weekly { zone, ..weekly }),
        schema: schema.value,
        template: template.value,
        content_type: content_type.value,
        endpoint: endpoint.map(Into::into),
        address: address.address()?,
        when: when.unless_wrong()?,
    })
}

fn warn_if_idle(template: &Value, text: &str, endpoint: Option<&Endpoint>) {
    if endpoint.is_some_and(|endpoint| matches!(endpoint.target, Target::Sql(_))) {
        template.warn(
            "makes a body that a sql end point never uses",
            "its `parameters` see the original payload; do the mapping there, and remove the template",
        );
    } else if text.contains(XSL_NAMESPACE) {
        template.warn(
            "is an XSL stylesheet, which Siding does not run: the stylesheet itself would be sent as each body",
            "write the output as a template, with {{ xml('//PATH') }} for each value",
        );
    }
}
