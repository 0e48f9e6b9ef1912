//! A source with `type = "esqueue"`.

use crate::{
    config::{
        processors::{self, AddressKeys},
        reader::{Shape, Table, keys, kinds::*},
    },
    model::{Address, QueueName},
};

#[derive(Debug)]
pub enum PostedSource {
    /// The first match wins.
    Esqueue(Vec<(Address, QueueName)>),
}

keys! {
    pub struct Keys {
        /// The first that matches names the queue.
        routes = later(Shape::Tables(RouteKeys::declarations)).required("[{ queue = \"cqin\" }]"),
    }
}

keys! {
    struct RouteKeys {
        /// The queue that gets the message.
        queue = later(Shape::Text).required("\"cqin\""),
    } with { address: AddressKeys }
}

pub fn read(table: &Table, queues: &[&str]) -> Option<PostedSource> {
    let route = |table: &Table| {
        let RouteKeys { queue, address } = RouteKeys::of(table);
        let queue = queue.reference("queues", queues);
        Some((address.address()?, queue?.into()))
    };
    processors::routes(&Keys::of(table).routes, route, |(address, _)| address.matches_all()).map(PostedSource::Esqueue)
}
