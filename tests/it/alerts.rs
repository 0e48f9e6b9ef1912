//! Each alert opens once and clears once, however many nodes see its cause.

use serde_json::json;

use crate::support::*;

#[test]
fn a_cluster_opens_and_clears_each_alert_once() {
    let scenario = Scenario::new();
    scenario.use_postgres();
    let away = Target::start();
    away.answer(|_| Reply::hang_up());
    scenario.configure(&format!("endpoints.away = {{ type = 'http', url = '{}' }}", away.url()));
    scenario.target.answer(|_| Reply::status(400));
    let orders = scenario.queue("orders", 2, "mode = 'continuous'\nmax_try_count = 1\nmax_parked = 4");
    let ledger = scenario.queue("ledger", 1, "mode = 'sequential'\nmax_try_count = 1");
    let stuck = scenario.queue("stuck", 1, "mode = 'continuous'\nendpoint = 'away'");
    let late = scenario.queue_without_topic("late", "mode = 'continuous'");
    let nodes = scenario.start_cluster(2, "orders");
    orders.send(numbered(10, 10));
    ledger.send(numbered(2, 1));
    stuck.topic.produce(None, numbered(1, 1));

    let kinds =
        ["messages_held", "limit_reached", "partition_blocked", "message_unavailable", "queue_error", "endpoint_down"];
    for kind in kinds {
        nodes[0].await_alert(kind);
        assert_eq!(nodes[1].metric(&format!("siding_open_alerts{{kind=\"{kind}\"")), Some(1.0));
    }
    let status = nodes[1].cli(&["status"]).stdout;
    assert!(kinds.iter().all(|kind| status.contains(&kind.replace('_', " "))), "{status}");

    away.answer(|_| Reply::ok());
    scenario.target.answer(|_| Reply::ok());
    late.topic.create(1, &[]);
    nodes[1].post("/parked/bulk", json!({"action": "retry", "filter": {"status": "hold"}})).is(200);
    kinds.iter().for_each(|kind| nodes[0].await_cleared(kind));
    let logged = |event: &str| nodes.iter().map(|node| node.lines_with(event)).sum::<usize>();
    eventually("each is logged once", || (logged("alert opened"), logged("alert cleared")) == (6, 6));
}
