//! `[sources.NAME]`

use std::sync::Arc;

use super::{Named, bridges, names, processors};
use crate::config::{
    PostedSource, Source,
    read::{Table, Value},
};

/// The sources that are posted to, and those that Siding runs.
pub fn read_all<'a>(
    section: &Value<'a>,
    context: &bridges::Context,
) -> (Named<'a, PostedSource>, Named<'a, Arc<Source>>) {
    let (mut first_esqueue, mut run) = (None, Vec::new());
    let mut posted = section.named(|name, table| {
        match table.require("type", "\"amqp\"").word(&["esqueue", "amqp", "directory"]) {
            None => table.abandon(),
            Some("amqp") => run.push((name, bridges::amqp(name, table, context).map(Arc::new))),
            Some("directory") => run.push((name, bridges::directory(name, table, context).map(Arc::new))),
            Some(_) => {
                let source = esqueue(table, &names(context.queues))?;
                if let Some(first) = first_esqueue.replace(name) {
                    table.reject("is a second esqueue", format!("there is one such URL; move its routes to `{first}`"));
                }
                return Some(source);
            }
        }
        None
    });
    posted.retain(|(name, _)| run.iter().all(|(bridge, _)| bridge != name));
    (posted, run)
}

fn esqueue(table: &Table, queues: &[&str]) -> Option<PostedSource> {
    let route = |table: &Table| {
        let address = processors::address(table);
        let queue = table.require("queue", "\"cqin\"").reference("queues", queues);
        Some((address?, queue?.into()))
    };
    let list = table.require("routes", "[{ queue = \"cqin\" }]");
    processors::routes(&list, route, |(address, _)| address.matches_all()).map(PostedSource::Esqueue)
}
