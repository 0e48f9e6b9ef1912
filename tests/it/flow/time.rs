//! Closed windows, and pauses that end.

use chrono::{TimeDelta, Utc};
use serde_json::json;

use super::CONTINUOUS;
use crate::support::*;

#[test]
fn in_a_closed_window_nothing_is_sent_status_says_when_it_opens_and_the_backlog_is_rescued() {
    let scenario = Scenario::new();
    let local = |hours| (Utc::now() + TimeDelta::hours(hours)).with_timezone(&chrono_tz::Asia::Kolkata);
    let (window, opens) = (format!("{}-{}", local(-1).format("%a %H:00"), local(2).format("%a %H:00")), local(2));
    scenario.configure(&format!("service.time_zone = 'Asia/Kolkata'\nendpoints.target.closed = ['{window}']"));
    scenario.queue("out", 1, &format!("{CONTINUOUS}\nretention = '4s'")).send(numbered(5, 5));
    let siding = scenario.start();
    let rescued = siding.await_parked("status=waiting", 5);
    assert_eq!((column(&rescued, "tries"), scenario.target.requests().len()), (vec![json!(0); 5], 0));

    let partition = siding.await_state("out", 0, "paused");
    let endpoint = &siding.list("/endpoints", "")[0];
    let until =
        chrono::DateTime::parse_from_rfc3339(text(&endpoint["until"])).unwrap().with_timezone(&opens.timezone());
    assert_eq!(until.format("%F %R").to_string(), opens.format("%F %H:00").to_string());
    assert_eq!(
        [&endpoint["state"], &partition["cause"], &partition["until"]],
        [&json!("closed"), &json!("endpoint_closed"), &endpoint["until"]]
    );
    assert!(siding.cli(&["status"]).succeeds().stdout.contains("target closed until"));
    assert_eq!(siding.alerts("endpoint_down").len(), 0);

    scenario.unset("endpoints.target.closed");
    run(&mut scenario.command(&["check"]), b"").succeeds();
    siding.post("/reload", json!({})).is(200);
    scenario.target.await_accepted(5);
}

on_both_databases!(a_pause_by_pattern_outlasts_a_restart_and_ends_by_itself);

fn a_pause_by_pattern_outlasts_a_restart_and_ends_by_itself(scenario: Scenario) {
    for name in ["sap-po", "sap-gl"] {
        scenario.configure(&format!("endpoints.{name} = {{ type = 'http', url = '{}' }}", scenario.target.url()));
    }
    let queue = scenario.queue("out", 1, &format!("{CONTINUOUS}\nendpoint = 'sap-po'"));
    let siding = scenario.start();
    assert!(siding.cli(&["endpoint", "pause", "gis-*"]).exits(1).stderr.contains("sap-gl, sap-po"));
    siding.post("/endpoints/target/pause", json!({"until": "2020-01-01T00:00:00Z"})).is(400);
    assert!(
        siding.cli(&["endpoint", "pause", "sap-*", "--until", "1h"]).succeeds().stdout.contains("sap-gl, sap-po until")
    );
    siding.restart();
    assert_eq!(column(&siding.list("/endpoints", ""), "state"), ["paused", "paused", "unknown"]);
    queue.send(numbered(3, 3));
    siding.await_state("out", 0, "paused");

    let until = Utc::now() + seconds(3);
    siding.post("/endpoints/sap-po/pause", json!({"until": until.to_rfc3339()})).is(200);
    scenario.target.await_accepted(3);
    assert!(scenario.target.requests()[0].epoch_millis >= until.timestamp_millis());
    siding.await_api("/endpoints", |all| all["items"][0]["state"] == "paused" && all["items"][1]["state"] == "up");
    assert_eq!(column(&siding.list("/audit", ""), "action"), ["pause"; 3]);
}
