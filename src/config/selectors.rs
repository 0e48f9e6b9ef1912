//! `order_by`, `tracking` and `mask`, and the selectors that they may hold.

use std::{fmt, time::Duration};

use super::reader::{Kind, Shape, Syntax, Table, Value, keys, kinds::*, units::*};

const EXAMPLES: &str = r#"write { json = "$.wonum" }, { xml = "//WORKORDER/WONUM" } or { header = "wonum" }"#;
const ORDERS: [(&str, OrderBy); 3] = [("key", OrderBy::Key), ("system", OrderBy::System), ("none", OrderBy::None)];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OrderBy {
    Key,
    System,
    None,
    /// Never empty.
    Value(Vec<Selector>),
}

/// As TOML. The store keeps this text to notice a change, so it must stay as it is.
impl fmt::Display for OrderBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key => f.write_str("\"key\""),
            Self::System => f.write_str("\"system\""),
            Self::None => f.write_str("\"none\""),
            Self::Value(selectors) => f.write_str(&written(selectors)),
        }
    }
}

pub(super) fn written(selectors: &[Selector]) -> String {
    let table = |selector: &Selector| match selector {
        Selector::Header(name) => format!("{{ header = {} }}", serde_json::Value::from(name.to_ascii_lowercase())),
        Selector::Json(path) => format!("{{ json = {} }}", serde_json::Value::from(&**path)),
        Selector::Xml(path) => format!("{{ xml = {} }}", serde_json::Value::from(&**path)),
        Selector::First(all) => {
            format!("{{ first = [{}] }}", Vec::from_iter(all.iter().map(|it| written(it))).join(", "))
        }
    };
    format!("[{}]", selectors.iter().map(table).collect::<Vec<_>>().join(", "))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    Header(String),
    Json(String),
    Xml(String),
    /// Alternatives, each of which needs a value from all its selectors. None of those is a `First`.
    First(Vec<Vec<Selector>>),
}

#[derive(Debug)]
pub struct Tracking {
    /// Empty to search by the record's key.
    pub search: Vec<Selector>,
    pub keep: Duration,
    pub store_payload: bool,
    /// An expression over a reply.
    pub receipt: Option<String>,
}

impl Tracking {
    /// The default, which also applies to what is left of a queue that is no longer tracked.
    pub const KEEP: Duration = Duration::from_secs(7 * 86_400);
}

keys! {
    struct PlainKeys {
        /// A record header's name.
        header: Option<String> = line(),
        /// A JSON path, such as $.wonum
        json: Option<String> = source(Syntax::JsonPath),
        /// An XML path, such as //WORKORDER/WONUM
        xml: Option<String> = source(Syntax::XmlPath),
    }
}

keys! {
    struct SelectorKeys {
        /// Alternatives: the first selector, or list of selectors, that finds a value.
        first = later(Shape::List(Shape::Either(vec![Shape::Table(PlainKeys::declarations), Shape::Tables(PlainKeys::declarations)]).into())),
    } with { plain: PlainKeys }
}

keys! {
    pub struct TrackingKeys {
        /// The value by which a message is found. By default the record's key.
        search: Option<Vec<Selector>> = search(),
        /// How long a message's record is kept. By default 7d.
        keep: Option<Duration> = duration(SECOND..=3650 * DAY),
        /// Keeps each payload too.
        store_payload: bool = boolean().or("false"),
        /// An expression over the target's reply, whose value is kept with the delivery.
        receipt: Option<String> = source(Syntax::ReplyExpression),
    }
}

pub fn search() -> Kind<Option<Vec<Selector>>> {
    Kind::new(one_or_several(), |value| selectors(value, selector))
}

/// None of them is a `First`.
pub fn mask() -> Kind<Option<Vec<Selector>>> {
    let shape = Shape::Either(vec![Shape::Table(PlainKeys::declarations), Shape::Tables(PlainKeys::declarations)]);
    Kind::new(shape, |value| selectors(value, |one| plain(one, one.table(PlainKeys::of))))
}

pub fn order_by() -> Kind<Option<OrderBy>> {
    Kind::new(Shape::Either(vec![words_of(&ORDERS), one_or_several()]), |value| {
        if value.is_table() || value.is_list() {
            selectors(value, selector).map(OrderBy::Value)
        } else if value.text()?.starts_with(['$', '/']) {
            value.reject("must name the path's language", EXAMPLES);
            None
        } else {
            value.choice(&ORDERS)
        }
    })
}

pub fn tracking(table: &Table) -> Option<Tracking> {
    let TrackingKeys { search, keep, store_payload, receipt } = TrackingKeys::of(table);
    let (search, keep) = (search.value.unwrap_or_default(), keep.value.unwrap_or(Tracking::KEEP));
    Some(Tracking { search, keep, store_payload: store_payload.value, receipt: receipt.value })
}

fn one_or_several() -> Shape {
    Shape::Either(vec![Shape::Table(SelectorKeys::declarations), Shape::Tables(SelectorKeys::declarations)])
}

fn selectors(value: &Value, read: fn(&Value) -> Option<Selector>) -> Option<Vec<Selector>> {
    let read = |value: &Value| {
        if !value.is_table() {
            value.reject("must hold selectors", EXAMPLES);
        }
        value.is_table().then(|| read(value))?
    };
    match value.is_list() {
        true => value.non_empty_list(read),
        false => value.is_set().then(|| read(value)).flatten().map(|selector| vec![selector]),
    }
}

fn selector(value: &Value) -> Option<Selector> {
    let SelectorKeys { first, plain: keys } = value.table(SelectorKeys::of);
    if !first.is_set() {
        return plain(value, keys);
    } else if [&keys.header, &keys.json, &keys.xml].iter().any(|field| field.is_set()) {
        value.reject("has another selector beside `first`", "put that one in the list of `first`");
    }
    first.non_empty_list(|item| selectors(item, |one| plain(one, one.table(PlainKeys::of)))).map(Selector::First)
}

fn plain(value: &Value, PlainKeys { header, json, xml }: PlainKeys) -> Option<Selector> {
    if [&header, &json, &xml].iter().filter(|field| field.is_set()).count() != 1 {
        value.reject("needs exactly one of `header`, `json` and `xml`", format!("{EXAMPLES}, or a list of them"));
    }
    header.value.map(Selector::Header).or(json.value.map(Selector::Json)).or(xml.value.map(Selector::Xml))
}
