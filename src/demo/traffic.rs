//! The demo's steady traffic: work orders that each pass through four statuses, a few with a slip in them. The
//! purchase orders come once.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde_json::json;

use super::{monday, target::SITES};
use crate::{
    model::{Header, Mode, ParkedId, ParkedMessage, Record, Status},
    node::Node,
};

const TICK: Duration = Duration::from_millis(250);
const STATUSES: [&str; 4] = ["WAPPR", "APPR", "INPRG", "COMP"];
const JOBS: [&str; 5] = [
    "Replace the pump seal",
    "Inspect the boiler",
    "Align the conveyor",
    "Test the fire doors",
    "Service the compressor",
];

pub async fn flow(node: Arc<Node>) -> anyhow::Result<()> {
    let parts = node.parts();
    let Some(first) = parts.settings.queues.first() else { return Ok(()) };
    let producer = parts.provider(first).producer(first.max_message_size)?;
    let mut has_monday_come = false;
    for tick in 0.. {
        // The welcome names message 1, so that is on hold before thousands of others take turns with it.
        let has_failed = |first: Option<ParkedMessage>| first.is_some_and(|first| first.status != Status::Retry);
        if !has_monday_come && parts.store.parked_message(ParkedId(1)).await.is_ok_and(has_failed) {
            producer.send_all(monday::QUEUE, &monday::purchase_orders()).await.map_err(|(_, error)| error)?;
            has_monday_come = true;
        }
        for queue in &parts.settings.queues {
            // A sequential queue gets less, so that a blocked one stays within what the in-memory broker keeps.
            let pace = if queue.mode == Mode::Sequential { 8 } else { 1 };
            if tick % pace == 0 {
                producer.send(&queue.topic, &work_order(&queue.name, tick / pace)).await?;
            }
        }
        tokio::time::sleep(TICK).await;
    }
    Ok(())
}

fn work_order(queue: &str, count: usize) -> Record {
    let (order, step) = (count / STATUSES.len(), count % STATUSES.len());
    let number = format!("WO{}", 1001 + order);
    let mut payload = json!({
        "wonum": number,
        "description": JOBS[order % JOBS.len()],
        "status": STATUSES[step],
        "siteid": SITES[order % SITES.len()],
        "priority": 1 + order % 5,
        "glaccount": "6000-200-000",
    });
    match (queue, order % 60, step) {
        ("cqin", 0 | 21 | 42, 1) => payload["siteid"] = "BEDFROD".into(),
        ("cqin", 9 | 39, 2) => payload["priority"] = "high".into(),
        ("cqin", 13 | 23 | 33 | 53, 3) => payload["assetnum"] = format!("P-{}", 2200 + order).into(),
        ("sqout", 1, 0) => payload["glaccount"] = "".into(),
        _ => {}
    }
    let header = |name: &'static str, value: &'static str| Header { name: name.into(), value: Some(value.into()) };
    Record {
        key: Some(number.into()),
        value: Some(Bytes::from(format!("{payload:#}\n"))),
        headers: vec![
            header("system", if queue.ends_with("in") { "FIELDAPP" } else { "ERP" }),
            header("interface", "MXWO"),
        ],
        ..Record::default()
    }
}
