//! A route's `path`, `headers` and `method`, which vary the request of an `http` end point.

use secrecy::{ExposeSecret as _, SecretString};

use super::{
    credentials::template_start,
    endpoints::{Endpoint, Http, METHODS, Target, http_headers},
    reader::{Shape, Syntax, Value, keys, kinds::*},
};

/// The end point's own, with the route's changes.
#[derive(Debug)]
pub struct RouteRequest {
    pub url: SecretString,
    pub method: String,
    pub headers: Vec<(String, SecretString)>,
}

keys! {
    pub struct Keys {
        /// Added to the path of an http end point's url. It is a template, and may have a query.
        path: Option<String> = text(path).hidden(),
        /// Added to an http end point's headers, or in place of those with the same names.
        headers = later(Shape::Text.named()).hidden(),
        /// In place of an http end point's method.
        method: Option<&'static str> = word(METHODS),
    }
}

impl Keys<'_> {
    pub fn all(&self) -> [&Value<'_>; 3] {
        [&self.path, &self.headers, &self.method]
    }

    /// `None` if the route varies nothing.
    pub fn read(&self, endpoint: Option<&Endpoint>) -> Option<RouteRequest> {
        let given = Vec::from_iter(self.all().into_iter().filter(|value| value.is_set()));
        let Target::Http(http) = &endpoint.filter(|_| !given.is_empty())?.target else {
            given.iter().for_each(|key| key.reject_key("is for end points of the type http", "remove it"));
            return None;
        };
        let own = http_headers(&self.headers, http.login());
        let is_replaced = |name: &str| own.iter().any(|(other, _)| other.eq_ignore_ascii_case(name));
        if http.forward_headers.iter().any(|name| is_replaced(name)) {
            self.headers
                .reject_key("sets a header that its end point's `forward_headers` names", "keep one of the two");
        }
        let kept = http.headers.iter().filter(|(name, _)| !is_replaced(name));
        Some(RouteRequest {
            url: self
                .path
                .value
                .as_ref()
                .map_or(http.url.clone(), |path| joined(http.url.expose_secret(), path).into()),
            method: self.method.value.map_or(http.method.clone(), Into::into),
            headers: kept.chain(&own).cloned().collect(),
        })
    }
}

fn path(value: &Value) -> Option<String> {
    value.parse(|text| {
        let (path, _) = split_query(text);
        if text.is_empty() || path.contains("://") {
            return Err("write what follows the end point's url, such as \"/orders\"".into());
        } else if path
            .split(['/', '\\'])
            .any(|segment| matches!(&*segment.to_lowercase().replace("%2e", "."), "." | ".."))
        {
            return Err(
                "a path is added to the end point's url, and cannot leave it; give the end point a shorter url".into(),
            );
        }
        match template_start(text) {
            Some(_) => value.check(Syntax::Template, text)?,
            None if text.contains('#') => return Err("a # would cut the URL short; write it as %23".into()),
            None => {}
        }
        Ok(text.into())
    })
}

/// At the first `?` that is in no placeholder.
fn split_query(source: &str) -> (&str, Option<&str>) {
    let is_outside = |before: &str| before.matches('{').count() <= before.matches('}').count();
    let at = source.match_indices('?').map(|(at, _)| at).find(|at| is_outside(&source[..*at]));
    at.map_or((source, None), |at| (&source[..at], Some(&source[at + 1..])))
}

fn joined(url: &str, added: &str) -> String {
    let ((base, own_query), (path, query)) = (split_query(url), split_query(added));
    let path = match path {
        "" => base.into(),
        _ => format!("{}/{}", base.trim_end_matches('/'), path.trim_start_matches('/')),
    };
    match Vec::from_iter(own_query.into_iter().chain(query)).join("&") {
        query if query.is_empty() => path,
        query => format!("{path}?{query}"),
    }
}

/// Warns of a SOAP or JSON target whose login page or error page, sent with status 200, would count as a delivery.
/// `evidence` is what the route or the end point says of its requests: headers, a content type, a template.
pub fn warn_of_html<'a>(at: &Value, http: &Http, mut evidence: impl Iterator<Item = &'a str>) {
    let tells = |text: &str| ["soap", "json"].iter().any(|word| text.to_ascii_lowercase().contains(word));
    if http.failed_when.is_none() && evidence.any(tells) {
        at.warn(
            "speaks SOAP or JSON, but an HTML page with status 200, such as a proxy's login page, would count as delivered",
            "give the end point failed_when = \"'<html' in (reply.body | lower)\", or failed_when = \"false\" to accept that",
        );
    }
}

/// What headers say of the kind of request.
pub fn kinds_in(headers: &[(String, SecretString)]) -> impl Iterator<Item = &str> {
    headers.iter().filter_map(|(name, value)| match &*name.to_ascii_lowercase() {
        "soapaction" => Some(&**name),
        "content-type" | "accept" => Some(value.expose_secret()),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_goes_after_the_urls_own_and_both_queries_are_kept() {
        for (url, path, whole) in [
            ("http://erp/", "/orders", "http://erp/orders"),
            ("http://erp/soap", "orders/", "http://erp/soap/orders/"),
            ("http://erp/soap/?client=1", "/po?x={{ key }}", "http://erp/soap/po?client=1&x={{ key }}"),
            ("http://erp/soap", "?action=create", "http://erp/soap?action=create"),
            ("http://erp/{{ raw('$.a[?@.b]') }}", "/lines", "http://erp/{{ raw('$.a[?@.b]') }}/lines"),
        ] {
            assert_eq!(super::joined(url, path), whole);
        }
    }
}
