//! Decides, for each record, its lane and what is sent where, or why it cannot be sent.
//!
//! A parked message passes through here again whenever it is claimed, so a corrected configuration repairs it.

mod decoding;
mod examine;
mod keys;
mod masks;
mod route;
mod rules;

use std::{
    cell::{Cell, OnceCell},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use bytes::Bytes;

use self::{
    decoding::decode,
    keys::{Order, compile_search, search_text, search_values},
    route::{Route, check_size},
};
pub use self::{
    examine::{Examined, Examiner, Tried, cause_of},
    masks::{Masked, Masks},
};
use crate::{
    codec::{self, Codec, Decodable},
    config::{OrderBy, Queue, Secrets},
    correction::MaskedValues,
    expr::{Message, Selectors},
    http::Clients,
    model::{EndpointName, Lane, MessageId, Mode, SEARCH_LIMIT, storable_text},
    tasks::panic_text,
};

pub struct Processor {
    queue: Arc<Queue>,
    routes: Vec<Route>,
    endpoints: Arc<[EndpointName]>,
    order: Order,
    search: Option<Selectors>,
    codec: Arc<dyn Codec>,
    masks: Option<Arc<Masks>>,
}

/// The route that takes a message, or that cannot tell and why.
type Choice = Option<(usize, Result<(), String>)>;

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
    /// What tracking finds it by: a value for each of its records.
    pub search: Vec<String>,
    /// What `order_by`'s selectors found, or else a key that had to be decoded.
    pub lane_value: Option<String>,
    /// Whether the selectors of `order_by`, and those of `search`, found no value.
    pub misses: (bool, bool),
}

/// Indexes into the processor's routes and into [`Processor::endpoints`].
#[derive(Clone, Copy)]
pub struct Destination {
    pub route: usize,
    pub endpoint: usize,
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
        let order = if queue.mode == Mode::Sequential { Ok(Order::Whole) } else { Order::compile(&queue.order_by) };
        let search = compile_search(queue.tracking.as_ref().map_or(&[], |tracking| &tracking.search));
        let (order, search) = (order.map_err(anyhow::Error::msg)?, search.map_err(anyhow::Error::msg)?);
        let codec = codec::for_queue(queue, secrets, clients)?;
        let masks = Masks::new(queue).map_err(anyhow::Error::msg)?;
        Ok(Self { queue: queue.clone(), routes, endpoints: endpoints.into(), order, search, codec, masks })
    }

    /// `None` if the queue has none.
    pub fn masks(&self) -> Option<&Arc<Masks>> {
        self.masks.as_ref()
    }

    pub fn masked_values(&self, record: &Decodable) -> MaskedValues {
        self.masks.as_ref().map(|masks| masks.over(record).values()).unwrap_or_default()
    }

    /// The queue's format.
    pub fn codec(&self) -> &Arc<dyn Codec> {
        &self.codec
    }

    /// Every end point that it can route to.
    pub fn endpoints(&self) -> &Arc<[EndpointName]> {
        &self.endpoints
    }

    /// Decodes, routes, validates and renders, then lets `prepare` ready the message for its end point.
    /// A panic in any of those makes the message invalid.
    pub fn process<T>(
        &self,
        id: &MessageId,
        revision: u32,
        record: &Decodable,
        prepare: impl FnOnce(Destination, &Message) -> Result<T, String>,
    ) -> Routed<T> {
        let lane = Cell::new(self.order.lane_of(record.record()));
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
                search: Vec::new(),
                lane_value: None,
                misses: (false, false),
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
        prepare: impl FnOnce(Destination, &Message) -> Result<T, String>,
    ) -> Routed<T> {
        let extended = OnceCell::new();
        let (mut message, decoded) = decode(id, record, &extended);
        message.revision = revision;
        let unwrapped = message.body().filter(|_| record.is_wrapped()).cloned();
        let chosen = self.choose(&message);
        let (order, search) = (self.order_of(&chosen), self.search_of(&chosen));
        let selected = order.value(&message);
        let lane_value = selected.clone().and_then(Result::ok);
        lane.set(order.lane_of(record.record()).or(lane_value.as_deref().map(Lane::of)));
        let found = search.map(|selectors| search_values(selectors, &message));
        let misses = (matches!(selected, Some(Err(_))), found.as_ref().is_some_and(Vec::is_empty));
        let by_key = || self.queue.tracking.as_ref().and(message.record.key.as_deref()).map(search_text);
        let search = found.unwrap_or_else(|| Vec::from_iter(by_key()));
        let decoded_key = message.decoded_key.as_ref().and(message.record.key.as_deref());
        let shown_lane = lane_value.as_deref().filter(|_| matches!(order, Order::Value(_))).or(decoded_key);
        let mut route = None;
        let lane_value = shown_lane.map(|it| storable_text(it, SEARCH_LIMIT));
        let disposition = decoded.and_then(|()| {
            check_size("the payload", message.body().map_or(0, Bytes::len), self.queue.max_message_size)?;
            let (index, taken) = chosen.ok_or_else(|| self.no_route(&message))?;
            route = Some(index);
            let taken = taken.and_then(|()| self.routes[index].reshape(&mut message, self.queue.max_message_size));
            taken.map_err(|reason| format!("route {} of {}: {reason}", index + 1, self.queue.processor))?;
            let Some(endpoint) = self.routes[index].endpoint else { return Ok(Disposition::Skip) };
            let prepared = prepare(Destination { route: index, endpoint }, &message);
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
            lane_value,
            misses,
        }
    }

    /// A route that cannot tell ends the search, or the message would go where it was not meant to.
    fn choose(&self, message: &Message) -> Choice {
        self.routes.iter().enumerate().find_map(|(index, route)| match route.takes(message) {
            Ok(false) => None,
            taken => Some((index, taken.map(drop))),
        })
    }

    fn order_of(&self, chosen: &Choice) -> &Order {
        let own = chosen.as_ref().and_then(|(index, _)| self.routes[*index].order.as_ref());
        own.filter(|_| self.queue.mode == Mode::Continuous).unwrap_or(&self.order)
    }

    fn search_of(&self, chosen: &Choice) -> Option<&Selectors> {
        chosen.as_ref().and_then(|(index, _)| self.routes[*index].search.as_ref()).or(self.search.as_ref())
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

    /// What `order_by` finds in a record, or why it finds nothing. `None` if it does not look into records.
    pub fn selected(&self, id: &MessageId, record: &Decodable) -> Option<Result<Vec<u8>, String>> {
        self.queue.orders().find(|order| matches!(order, OrderBy::Value(_) | OrderBy::System))?;
        let extended = OnceCell::new();
        let (message, decoded) = decode(id, record, &extended);
        Some(self.order_of(&self.choose(&message)).value(&message)?.map_err(|reason| decoded.err().unwrap_or(reason)))
    }

    /// Gives a record without a key its lane's value as the key, so that the lane has one partition.
    pub fn keyed(&self, record: Decodable) -> Decodable {
        if record.record().key.is_some() { record } else { self.keyed_afresh(record) }
    }

    /// For a part of a message, which keeps that message's key only if it has no lane's value of its own.
    pub fn keyed_afresh(&self, record: Decodable) -> Decodable {
        // A lane's value is not a key of the keys' schema.
        if self.queue.key_subject.is_some() {
            return record;
        }
        let key = self.selected(&self.sample_id(), &record).and_then(Result::ok).map(Bytes::from);
        let key = key.or_else(|| record.record().key.clone());
        record.with_key(key)
    }

    /// For a message that is not in the topic.
    pub fn sample_id(&self) -> MessageId {
        MessageId { instance: self.queue.name.instance(0), generation: "sample".into(), offset: 0 }
    }
}
