//! `[endpoints.NAME]`: the keys that every type of end point has.

use super::http;
use crate::config::{
    Endpoint, Target,
    read::{HOUR, MILLISECOND, SECOND, Table, parse_rate},
};

type ReadTarget = fn(&Table) -> Option<Target>;

const TYPES: &[(&str, ReadTarget)] = &[("http", http::read)];

pub fn read(table: &Table) -> Option<Endpoint> {
    let read_target = table.require("type", "\"http\"").choice(TYPES);
    if read_target.is_none() {
        table.abandon();
    }
    Some(Endpoint {
        timeout: table.get("timeout").duration(MILLISECOND..=HOUR).unwrap_or(20 * SECOND),
        hold_on_timeout: table.get("on_timeout").choice(&[("retry", false), ("hold", true)]).unwrap_or(false),
        max_in_flight: table.get("max_in_flight").number(1..=100_000),
        spacing: table.get("rate_limit").parse(parse_rate),
        down_after: Some(table.get("down_after").number(0..=1_000_000).unwrap_or(20)).filter(|count| *count > 0),
        target: read_target?(table)?,
    })
}
