//! One route, compiled: whether it takes a message, and what it makes of it.

use crate::{
    config,
    expr::{Escape, Expression, Message, Schema, Template},
    model::Address,
};

pub struct Route {
    address: Address,
    when: Option<Expression>,
    schema: Option<Schema>,
    /// With the content type of what it makes.
    template: Option<(Template, String)>,
    /// An index into the processor's end points. `None` skips the message.
    pub endpoint: Option<usize>,
}

impl Route {
    pub fn compile(route: &config::Route, endpoint: Option<usize>) -> Result<Self, String> {
        let template = |source: &str| {
            let content_type = route.content_type.as_deref().unwrap_or_else(|| content_type_of(source));
            Template::compile(source, escape_for(content_type)).map(|template| (template, content_type.to_owned()))
        };
        Ok(Self {
            address: route.address.clone(),
            when: route.when.as_deref().map(Expression::compile).transpose()?,
            schema: route.schema.as_deref().map(Schema::compile).transpose()?,
            template: route.template.as_deref().map(template).transpose()?,
            endpoint,
        })
    }

    pub fn takes(&self, message: &Message) -> Result<bool, String> {
        if !self.address.matches(message.system.as_deref(), message.interface.as_deref()) {
            return Ok(false);
        }
        self.when
            .as_ref()
            .map_or(Ok(true), |when| when.holds(message).map_err(|cause| format!("`when` failed: {cause}")))
    }

    /// A tombstone passes as it is.
    pub fn reshape(&self, message: &mut Message, limit: u64) -> Result<(), String> {
        self.schema.as_ref().map_or(Ok(()), |schema| schema.validate(message))?;
        let Some((template, content_type)) = self.template.as_ref().filter(|_| message.body().is_some()) else {
            return Ok(());
        };
        let mut body = template.render(message).map_err(|cause| format!("the template failed: {cause}"))?;
        super::check_size("the template's output", body.len(), limit)?;
        body.shrink_to_fit();
        message.replace_body(body.into(), content_type.clone());
        Ok(())
    }
}

/// By the first thing that the template prints.
fn content_type_of(source: &str) -> &'static str {
    let mut rest = source.trim_start();
    while let Some((_, after)) =
        [("{%", "%}"), ("{#", "#}")].iter().find_map(|(open, close)| rest.strip_prefix(open)?.split_once(close))
    {
        rest = after.trim_start();
    }
    match rest.as_bytes() {
        [b'<', ..] => "application/xml",
        [b'{' | b'[', ..] => "application/json",
        _ => "text/plain; charset=utf-8",
    }
}

fn escape_for(content_type: &str) -> Escape {
    let media_type = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    match media_type.rsplit(['/', '+']).next() {
        Some("json") => Escape::Json,
        Some("xml") => Escape::Xml,
        Some("x-www-form-urlencoded") => Escape::Url,
        _ => Escape::None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_is_escaped_for_what_it_prints_first_or_for_its_content_type() {
        let sniffed = |source| escape_for(content_type_of(source));
        assert_eq!(
            ["\n{\"a\": 1}", "[1]", "{{ json.a }}", "{# x #}{% set a = 1 %} {}"].map(sniffed),
            [Escape::Json; 4]
        );
        assert_eq!(["<a/>", "{%- if key -%}\n<a/>{% endif %}"].map(sniffed), [Escape::Xml; 2]);
        assert_eq!(sniffed("order {{ key }}"), Escape::None);
        assert_eq!(["application/soap+xml; action=\"a/json\"", "Text/XML"].map(escape_for), [Escape::Xml; 2]);
        assert_eq!(escape_for("application/x-www-form-urlencoded"), Escape::Url);
    }
}
