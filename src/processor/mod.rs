//! Decides, for each record, its lane and its end point, or why it cannot be sent.
//!
//! A parked message passes through here again before every try, so a corrected configuration repairs it.

use std::sync::Arc;

use crate::{
    config::{OrderBy, Queue},
    model::{EndpointName, Lane, Mode, Record, storable_text},
};

/// How much of a system's or an interface's name is kept for filtering.
const NAME_LIMIT: usize = 200;

pub struct Processor {
    queue: Arc<Queue>,
    endpoints: Arc<[EndpointName]>,
}

#[derive(Debug)]
pub struct Routed {
    pub lane: Option<Lane>,
    /// An index into [`Processor::endpoints`], or why there is none.
    pub route: Result<usize, String>,
    pub system: Option<String>,
    pub interface: Option<String>,
}

impl Processor {
    pub fn new(queue: &Arc<Queue>) -> Self {
        Self { queue: queue.clone(), endpoints: [queue.endpoint.clone()].into() }
    }

    /// Every end point that it can route to.
    pub fn endpoints(&self) -> &Arc<[EndpointName]> {
        &self.endpoints
    }

    /// How lanes are chosen, as the configuration spells it. It is stored, to notice a change.
    pub fn ordering(&self) -> String {
        match (self.queue.mode, &self.queue.order_by) {
            (Mode::Sequential, _) => r#"mode = "sequential""#.into(),
            (Mode::Continuous, OrderBy::Key) => r#"mode = "continuous", order_by = "key""#.into(),
            (Mode::Continuous, OrderBy::None) => r#"mode = "continuous", order_by = "none""#.into(),
        }
    }

    pub fn route(&self, record: &Record) -> Routed {
        let lane = match (self.queue.mode, &self.queue.order_by) {
            (Mode::Sequential, _) => Some(Lane::WHOLE),
            (Mode::Continuous, OrderBy::Key) => record.key.as_deref().map(Lane::of),
            (Mode::Continuous, OrderBy::None) => None,
        };
        let (size, limit) = (record.value.as_ref().map_or(0, |value| value.len() as u64), self.queue.max_message_size);
        let route = if size <= limit {
            Ok(0)
        } else {
            Err(format!(
                "the payload has {size} bytes, over the queue's max_message_size of {limit}; shorten it or raise the limit"
            ))
        };
        let name = |header| record.header(header).map(|value| storable_text(value, NAME_LIMIT));
        Routed { lane, route, system: name("system"), interface: name("interface") }
    }
}
