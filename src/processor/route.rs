//! One route, compiled: whether it takes a message, and what it makes of it.

use super::keys::{Order, compile_search};
use crate::{
    config,
    expr::{BodyTemplate, Expression, Message, Schema, Selectors},
    model::Address,
};

pub struct Route {
    address: Address,
    when: Option<Expression>,
    schema: Option<Schema>,
    template: Option<BodyTemplate>,
    /// An index into the processor's end points. `None` skips the message.
    pub endpoint: Option<usize>,
    pub order: Option<Order>,
    pub search: Option<Selectors>,
}

impl Route {
    pub fn compile(route: &config::Route, endpoint: Option<usize>) -> Result<Self, String> {
        let template = |source| BodyTemplate::compile(source, route.content_type.as_deref());
        Ok(Self {
            address: route.address.clone(),
            when: route.when.as_deref().map(Expression::compile).transpose()?,
            schema: route.schema.as_deref().map(Schema::compile).transpose()?,
            template: route.template.as_deref().map(template).transpose()?,
            endpoint,
            order: route.order_by.as_ref().map(Order::compile).transpose()?,
            search: compile_search(route.search.as_deref().unwrap_or_default())?,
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
        let Some(template) = self.template.as_ref().filter(|_| message.body().is_some()) else {
            return Ok(());
        };
        let mut body = template.render(message).map_err(|cause| format!("the template failed: {cause}"))?;
        check_size("the template's output", body.len(), limit)?;
        body.shrink_to_fit();
        message.replace_body(body.into(), template.content_type.clone());
        Ok(())
    }
}

pub(super) fn check_size(what: &str, size: usize, limit: u64) -> Result<(), String> {
    if size as u64 <= limit {
        return Ok(());
    }
    Err(format!("{what} has {size} bytes, over the queue's max_message_size of {limit}; shorten it or raise the limit"))
}
