//! `[sources.NAME]`

use super::{Named, processors};
use crate::config::{
    Source,
    read::{Table, Value},
};

type ReadSource = fn(&Table, &[&str]) -> Option<Source>;

const TYPES: &[(&str, ReadSource)] = &[("esqueue", esqueue)];

pub fn read_all<'a>(section: &Value<'a>, queues: &[&str]) -> Named<'a, Source> {
    let mut first_esqueue = None;
    section.named(|name, table| {
        let Some(read) = table.require("type", "\"esqueue\"").choice(TYPES) else {
            table.abandon();
            return None;
        };
        let source = read(table, queues);
        if let Some(Source::Esqueue(_)) = source
            && let Some(first) = first_esqueue.replace(name)
        {
            table.reject("is a second esqueue", format!("there is one such URL; move its routes to `{first}`"));
        }
        source
    })
}

fn esqueue(table: &Table, queues: &[&str]) -> Option<Source> {
    let route = |table: &Table| {
        let address = processors::address(table);
        let queue = table.require("queue", "\"cqin\"").reference("queues", queues);
        Some((address?, queue?.into()))
    };
    let list = table.require("routes", "[{ queue = \"cqin\" }]");
    processors::routes(&list, route, |(address, _)| address.matches_all()).map(Source::Esqueue)
}
