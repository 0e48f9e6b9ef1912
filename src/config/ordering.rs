//! How a queue's lanes are chosen, as text that the store keeps to notice a change. For settings that a release accepts,
//! the text must stay as it is.

use super::{processors::Route, queues::Queue, selectors::OrderBy};
use crate::model::{Lane, Mode};

impl Queue {
    /// Each `order_by` that applies to some of its messages.
    pub fn orders(&self) -> impl Iterator<Item = &OrderBy> {
        let of_routes = self.processor.routes.iter().filter_map(|route| route.order_by.as_ref());
        [&self.order_by].into_iter().chain(of_routes).filter(|_| self.mode == Mode::Continuous)
    }

    /// The format is part of it only where it decides lanes, so that a wrong one can otherwise be corrected.
    pub fn ordering(&self) -> String {
        if self.mode == Mode::Sequential {
            return r#"mode = "sequential""#.into();
        }
        let (mut text, routes) =
            (format!(r#"mode = "continuous", order_by = {}"#, self.order_by), self.deciding_routes());
        if !routes.is_empty() || matches!(self.order_by, OrderBy::Value(_) | OrderBy::System) {
            text += &format!(r#", format = "{}""#, self.format.name());
        }
        if !routes.is_empty() {
            text += &format!(", routes = [{}]", routes.join(", "));
        }
        text
    }

    /// Those with an order of their own, and any before them that might take one of their messages.
    fn deciding_routes(&self) -> Vec<String> {
        let routes = &self.processor.routes;
        let own_order = |route: &Route| route.order_by.clone().filter(|order| *order != self.order_by);
        let decides = |(index, route): &(usize, &Route)| {
            routes[*index..].iter().any(|later| own_order(later).is_some() && later.address.may_overlap(&route.address))
        };
        let written = |(_, route): (usize, &Route)| {
            let keys = [
                route.address.system.as_ref().map(|name| format!("system = {:?}", name.to_string())),
                route.address.interface.as_ref().map(|name| format!("interface = {:?}", name.to_string())),
                // It may hold a secret.
                route.when.as_ref().map(|when| format!("when = \"#{:x}\"", Lane::of(when.as_bytes()).0)),
                own_order(route).map(|order| format!("order_by = {order}")),
            ];
            format!("{{ {} }}", Vec::from_iter(keys.into_iter().flatten()).join(", "))
        };
        routes.iter().enumerate().filter(decides).map(written).collect()
    }
}
