//! Decides, for each record, its lane and what is sent where, or why it cannot be sent.
//!
//! A parked message passes through here again whenever it is claimed, so a corrected configuration repairs it.

mod decoding;
mod examine;
mod route;
mod rules;

use std::{
    cell::{Cell, OnceCell},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use bytes::Bytes;

pub use self::examine::{Examined, Examiner, Tried, cause_of};
use self::{
    decoding::decode,
    route::{Route, check_size},
};
use crate::{
    codec::{self, Codec, Decodable},
    config::{OrderBy, Queue, Secrets},
    expr::{Message, Selectors},
    http::Clients,
    model::{EndpointName, Lane, MessageId, Mode, SEARCH_LIMIT, storable_text},
    tasks::panic_text,
};

pub struct Processor {
    queue: Arc<Queue>,
    routes: Vec<Route>,
    endpoints: Arc<[EndpointName]>,
    selectors: Option<Selectors>,
    search: Option<Selectors>,
    codec: Arc<dyn Codec>,
}

/// All that is kept of a message's processing. Its parsed body is gone.
pub struct Routed<T> {
    pub lane: Option<Lane>,
    /// The index of the route that took it, or that failed on it.
    pub route: Option<usize>,
    pub disposition: Disposition<T>,
    pub system: Option<String>,
    pub interface: Option<String>,
    /// The payload, if it had to be taken out of an envelope or decoded.
    pub unwrapped: Option<Bytes>,
    /// What tracking finds it by.
    pub search: Option<String>,
    /// What `order_by`'s selectors found.
    pub lane_value: Option<String>,
}

pub enum Disposition<T> {
    /// To this one of [`Processor::endpoints`].
    Send(usize, T),
    Skip,
    Invalid(String),
}

impl<T> Disposition<T> {
    pub fn endpoint(&self) -> Option<usize> {
        if let Self::Send(endpoint, _) = self { Some(*endpoint) } else { None }
    }
}

impl Processor {
    pub fn new(queue: &Arc<Queue>, secrets: &Secrets, clients: &Clients) -> anyhow::Result<Self> {
        let endpoints = queue.processor.endpoints();
        let routes = queue.processor.routes.iter().map(|route| {
            Route::compile(route, endpoints.iter().position(|name| Some(name) == route.endpoint.as_ref()))
        });
        let routes = routes.collect::<Result<_, _>>().map_err(anyhow::Error::msg)?;
        let selectors = match &queue.order_by {
            OrderBy::Value(selectors) => Some(Selectors::compile(selectors).map_err(anyhow::Error::msg)?),
            OrderBy::Key | OrderBy::None => None,
        };
        let search = queue.tracking.as_ref().map(|tracking| &tracking.search[..]).filter(|search| !search.is_empty());
        let search = search.map(Selectors::compile).transpose().map_err(anyhow::Error::msg)?;
        let codec = codec::for_queue(queue, secrets, clients)?;
        Ok(Self { queue: queue.clone(), routes, endpoints: endpoints.into(), selectors, search, codec })
    }

    /// The queue's format.
    pub fn codec(&self) -> &Arc<dyn Codec> {
        &self.codec
    }

    /// Every end point that it can route to.
    pub fn endpoints(&self) -> &Arc<[EndpointName]> {
        &self.endpoints
    }

    /// How lanes are chosen, as the configuration spells it. It is stored, to notice a change.
    ///
    /// The format is part of it only where it decides lanes, so that a wrong one can otherwise be corrected.
    pub fn ordering(queue: &Queue) -> String {
        match (queue.mode, &queue.order_by) {
            (Mode::Sequential, _) => r#"mode = "sequential""#.into(),
            (Mode::Continuous, order_by @ OrderBy::Value(_)) => {
                format!(r#"mode = "continuous", order_by = {order_by}, format = "{}""#, queue.format.name())
            }
            (Mode::Continuous, order_by) => format!(r#"mode = "continuous", order_by = {order_by}"#),
        }
    }

    /// Decodes, routes, validates and renders, then lets `prepare` ready the message for the end point of that index.
    /// A panic in any of those makes the message invalid.
    pub fn process<T>(
        &self,
        id: &MessageId,
        revision: u32,
        record: &Decodable,
        prepare: impl FnOnce(usize, &Message) -> Result<T, String>,
    ) -> Routed<T> {
        let lane = Cell::new(match (self.queue.mode, &self.queue.order_by) {
            (Mode::Sequential, _) => Some(Lane::WHOLE),
            (Mode::Continuous, OrderBy::Key) => record.record().key.as_deref().map(Lane::of),
            (Mode::Continuous, _) => None,
        });
        catch_unwind(AssertUnwindSafe(|| self.route(id, revision, record, &lane, prepare))).unwrap_or_else(|panic| {
            let reason = format!("Siding failed while processing it ({}); please report that", panic_text(&*panic));
            let (lane, disposition) = (lane.get(), Disposition::Invalid(reason));
            Routed {
                lane,
                route: None,
                disposition,
                system: None,
                interface: None,
                unwrapped: None,
                search: None,
                lane_value: None,
            }
        })
    }

    /// Sets `lane` as soon as the payload has given one.
    fn route<T>(
        &self,
        id: &MessageId,
        revision: u32,
        record: &Decodable,
        lane: &Cell<Option<Lane>>,
        prepare: impl FnOnce(usize, &Message) -> Result<T, String>,
    ) -> Routed<T> {
        let extended = OnceCell::new();
        let (mut message, decoded) = decode(id, record, &extended);
        message.revision = revision;
        let unwrapped = message.body().filter(|_| record.is_wrapped()).cloned();
        let lane_value = self.selectors.as_ref().and_then(|selectors| selectors.value(&message).ok());
        lane.set(lane.get().or(lane_value.as_deref().map(Lane::of)));
        let search = self.search_value(&message);
        let mut route = None;
        let disposition = decoded.and_then(|()| {
            check_size("the payload", message.body().map_or(0, Bytes::len), self.queue.max_message_size)?;
            let (index, taken) = self.choose(&mut message).ok_or_else(|| self.no_route(&message))?;
            route = Some(index);
            taken.map_err(|reason| format!("route {} of {}: {reason}", index + 1, self.queue.processor))?;
            let Some(endpoint) = self.routes[index].endpoint else { return Ok(Disposition::Skip) };
            let prepared = prepare(endpoint, &message);
            Ok(Disposition::Send(
                endpoint,
                prepared.map_err(|reason| format!("end point {}: {reason}", self.endpoints[endpoint]))?,
            ))
        });
        let Message { system, interface, .. } = message;
        Routed {
            lane: lane.get(),
            route,
            disposition: disposition.unwrap_or_else(Disposition::Invalid),
            system,
            interface,
            unwrapped,
            search,
            lane_value: lane_value.map(|value| storable_text(&value, SEARCH_LIMIT)),
        }
    }

    fn search_value(&self, message: &Message) -> Option<String> {
        self.queue.tracking.as_ref()?;
        let text = |value: &[u8]| storable_text(value.trim_ascii(), SEARCH_LIMIT);
        match &self.search {
            Some(selectors) => selectors.value(message).ok().as_deref().map(text),
            None => message.record.key.as_deref().map(text),
        }
    }

    /// A route that cannot tell ends the search, or the message would go where it was not meant to.
    fn choose(&self, message: &mut Message) -> Option<(usize, Result<(), String>)> {
        self.routes.iter().enumerate().find_map(|(index, route)| match route.takes(message) {
            Ok(false) => None,
            taken => Some((index, taken.and_then(|_| route.reshape(message, self.queue.max_message_size)))),
        })
    }

    fn no_route(&self, message: &Message) -> String {
        let what = match [&message.system, &message.interface].map(Option::as_deref) {
            [None, None] => "this message".into(),
            [system, interface] => {
                format!("system {} and interface {}", system.unwrap_or("(none)"), interface.unwrap_or("(none)"))
            }
        };
        format!(
            "no route of {} takes {what}; add one, with `skip = true` if such messages are not wanted",
            self.queue.processor
        )
    }

    /// What the queue's `order_by` selectors give for a record, or why they give nothing. `None` if it has none.
    pub fn selected(&self, id: &MessageId, record: &Decodable) -> Option<Result<Vec<u8>, String>> {
        let selectors = self.selectors.as_ref()?;
        let extended = OnceCell::new();
        let (message, decoded) = decode(id, record, &extended);
        Some(selectors.value(&message).map_err(|reason| decoded.err().unwrap_or(reason)))
    }

    /// Gives a record without a key its lane's value as the key, so that the lane has one partition.
    pub fn keyed(&self, record: Decodable) -> Decodable {
        if record.record().key.is_some() {
            return record;
        }
        let key = self.selected(&self.sample_id(), &record).and_then(Result::ok).map(Bytes::from);
        record.with_key(key)
    }

    /// For a message that is not in the topic.
    pub fn sample_id(&self) -> MessageId {
        MessageId { instance: self.queue.name.instance(0), generation: "sample".into(), offset: 0 }
    }
}
