//! An end point with `type = "amqp"`.

use crate::config::{
    providers::{AddressKeys, AmqpAddress, Providers},
    reader::{Table, keys, kinds::*},
};

#[derive(Debug)]
pub struct AmqpTarget {
    pub address: AmqpAddress,
    pub body: AmqpBody,
    pub properties: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AmqpBody {
    /// Text if the payload is UTF-8, unless its content type says that it is binary.
    Auto,
    Text,
    Bytes,
}

const BODIES: [(&str, AmqpBody); 3] = [("auto", AmqpBody::Auto), ("text", AmqpBody::Text), ("bytes", AmqpBody::Bytes)];

keys! {
    pub struct Keys {
        /// A topic drops what no one subscribes to.
        address_type: bool = choice(&[("queue", false), ("topic", true)]).or("queue"),
        /// The kind of message.
        body: AmqpBody = choice(&BODIES).or("auto"),
        /// Whether headers, the key and the id go as properties.
        properties: bool = boolean().or("true"),
    } with { address: AddressKeys }
}

pub fn read(table: &Table, providers: &Providers) -> Option<AmqpTarget> {
    let Keys { address_type, body, properties, address } = Keys::of(table);
    let address = address.among(table, &providers.amqp, address_type.value)?;
    address.refuse_on_rabbitmq(&address_type, "for an exchange, write the address as /exchanges/NAME/ROUTING_KEY");
    Some(AmqpTarget { address, body: body.value, properties: properties.value })
}
