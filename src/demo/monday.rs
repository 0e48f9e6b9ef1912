//! The demo's bad Monday: thousands of purchase orders that fail for three causes, each with another cure.

use std::sync::LazyLock;

use bytes::Bytes;
use chrono::{DateTime, Days, Local, NaiveTime, TimeDelta};
use serde_json::{Value, json};

use crate::model::{Header, Record};

pub const QUEUE: &str = "cqin";
/// They name the site BEDFROD.
const MISSPELT: usize = 3000;
/// Someone has their records open in Maximo.
const LOCKED: usize = 400;
/// Their financial period opens tomorrow.
const EARLY: usize = 50;
const FIRST_NUMBER: usize = 40_001;
const VENDORS: [&str; 4] = ["ATI", "EMI", "FSC", "WES"];
const ITEMS: [&str; 5] = ["Pump seal", "Gate valve", "Air filter", "Drive belt", "Fuse, 30 A"];

/// Tomorrow at 06:00 on this machine's clock.
static PERIOD_OPENS: LazyLock<DateTime<Local>> = LazyLock::new(|| {
    let (now, six) = (Local::now(), NaiveTime::MIN + TimeDelta::hours(6));
    let morning = (now.date_naive() + Days::new(1)).and_time(six).and_local_timezone(Local);
    morning.earliest().unwrap_or(now + TimeDelta::days(1))
});

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    Misspelt,
    Locked,
    Early,
}

/// The three kinds are mixed, as they would arrive.
fn trouble(index: usize) -> Trouble {
    match index % ((MISSPELT + LOCKED + EARLY) / EARLY) {
        place if place < MISSPELT / EARLY => Trouble::Misspelt,
        place if place < (MISSPELT + LOCKED) / EARLY => Trouble::Locked,
        _ => Trouble::Early,
    }
}

pub fn purchase_orders() -> Vec<Record> {
    (0..MISSPELT + LOCKED + EARLY).map(purchase_order).collect()
}

fn purchase_order(index: usize) -> Record {
    let (number, trouble) = (format!("PO{}", FIRST_NUMBER + index), trouble(index));
    let date = if trouble == Trouble::Early { *PERIOD_OPENS } else { Local::now() }.date_naive();
    let line = json!({ "polinenum": 1, "description": ITEMS[index % ITEMS.len()], "orderqty": 1 + index % 12 });
    let payload = json!({
        "ponum": number,
        "siteid": if trouble == Trouble::Misspelt { "BEDFROD" } else { "BEDFORD" },
        "vendor": VENDORS[index % VENDORS.len()],
        "orderdate": date.to_string(),
        "poline": [line],
    });
    let header = |name: &'static str, value: &'static str| Header { name: name.into(), value: Some(value.into()) };
    Record {
        key: Some(number.into()),
        value: Some(Bytes::from(format!("{payload:#}\n"))),
        headers: vec![header("system", "PURCHASING"), header("interface", "MXPO")],
        ..Record::default()
    }
}

/// What the target has against a purchase order whose site it knows. `has_waited` counts the try.
pub fn objection(number: &str, order: &Value, has_waited: impl FnOnce() -> bool) -> Option<String> {
    let index = number.strip_prefix("PO").and_then(|digits| digits.parse::<usize>().ok()?.checked_sub(FIRST_NUMBER));
    let date = order["orderdate"].as_str().and_then(|date| date.parse().ok());
    if date >= Some(PERIOD_OPENS.date_naive()) && Local::now() < *PERIOD_OPENS {
        let opens = PERIOD_OPENS.format("%Y-%m-%d at %H:%M (UTC%:z)");
        Some(format!("Purchase order {number}: its financial period is not open. It opens on {opens}."))
    } else if index.is_some_and(|index| trouble(index) == Trouble::Locked) && !has_waited() {
        Some(format!("BMXAA8229W - Record PO : Site=BEDFORD PO={number} has been updated by another user."))
    } else {
        None
    }
}
