//! A source with `type = "esqueue"`.

use crate::{
    config::{
        processors::{self, AddressKeys},
        reader::{Shape, Table, keys, kinds::*},
        split::{Split, split},
    },
    model::{Address, QueueName},
};

#[derive(Debug)]
pub enum PostedSource {
    /// The first match wins.
    Esqueue(Vec<EsqueueRoute>),
}

#[derive(Debug)]
pub struct EsqueueRoute {
    pub address: Address,
    pub queue: QueueName,
    pub split: Option<Split>,
}

keys! {
    pub struct Keys {
        /// The first that matches names the queue.
        routes = later(Shape::Tables(RouteKeys::declarations)).required("[{ queue = \"cqin\" }]"),
        /// For the routes that have none of their own.
        split: Option<Split> = split(),
    }
}

keys! {
    struct RouteKeys {
        /// The queue that gets the message.
        queue = later(Shape::Text).required("\"cqin\""),
        /// Makes a message of each record that this path finds.
        split: Option<Split> = split(),
    } with { address: AddressKeys }
}

pub fn read(table: &Table, queues: &[&str]) -> Option<PostedSource> {
    let Keys { routes, split: shared } = Keys::of(table);
    let route = |table: &Table| {
        let RouteKeys { queue, split, address } = RouteKeys::of(table);
        let queue = queue.reference("queues", queues);
        let split = split.value.or_else(|| shared.value.clone());
        Some(EsqueueRoute { address: address.address()?, queue: queue?.into(), split })
    };
    processors::routes(&routes, route, |route| route.address.matches_all()).map(PostedSource::Esqueue)
}
