//! `order_by` and `tracking`, and the selectors that they may hold.

use crate::config::{
    OrderBy, Selector, Syntax, Tracking,
    read::{DAY, SECOND, Value},
};

pub fn order_by(value: &Value) -> Option<OrderBy> {
    if value.is_table() {
        selector(value).map(|selector| OrderBy::Value(vec![selector]))
    } else if value.is_list() {
        value.non_empty_list(selector).map(OrderBy::Value)
    } else if value.is_set() && value.text()?.starts_with(['$', '/']) {
        value.reject("must name the path's language", EXAMPLES);
        None
    } else {
        value.choice(&[("key", OrderBy::Key), ("none", OrderBy::None)])
    }
}

pub fn tracking(value: &Value) -> Option<Tracking> {
    let tracking = value.table(|table| {
        let search = table.get("search");
        let selectors = match search.is_list() {
            true => search.non_empty_list(selector),
            false => search.is_set().then(|| Vec::from_iter(selector(&search))),
        };
        Tracking {
            search: selectors.unwrap_or_default(),
            keep: table.get("keep").duration(SECOND..=3650 * DAY).unwrap_or(Tracking::KEEP),
            store_payload: table.get("store_payload").boolean().unwrap_or(false),
        }
    });
    value.is_set().then_some(tracking)
}

const EXAMPLES: &str = r#"write { json = "$.wonum" }, { xml = "//WORKORDER/WONUM" } or { header = "wonum" }"#;

fn selector(value: &Value) -> Option<Selector> {
    if !value.is_table() {
        value.reject("must hold selectors", EXAMPLES);
        return None;
    }
    value.table(|table| {
        let [header, json, xml] = ["header", "json", "xml"].map(|key| table.get(key));
        if [&header, &json, &xml].iter().filter(|value| value.is_set()).count() != 1 {
            value.reject("needs exactly one of `header`, `json` and `xml`", format!("{EXAMPLES}, or a list of them"));
        }
        let json = json.source(Syntax::JsonPath).map(Selector::Json);
        header.line().map(Selector::Header).or(json).or(xml.source(Syntax::XmlPath).map(Selector::Xml))
    })
}
