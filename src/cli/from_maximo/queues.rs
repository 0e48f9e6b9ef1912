//! MAXQUEUE becomes `[queues.NAME]`, and the cron task instances that read a queue its schedules.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use chrono_tz::Tz;

use super::{
    draft::Draft,
    tables::{Row, Tables},
};
use crate::{engine::Schedule, model::toml_string};

pub const PROCESSOR: &str = "to_destination";
const USUAL_NAMES: [&str; 4] = ["cqin", "sqin", "cqout", "sqout"];
const OWN_PROCESSORS: [&str; 2] = ["QueueToMaximoProcessor", "QueueToDestManagerProcessor"];

pub struct Queue<'a> {
    pub row: &'a Row,
    pub name: String,
    pub is_inbound: bool,
    pub is_sequential: bool,
}

/// Those that are on Kafka.
pub fn choose<'a>(tables: &'a Tables, draft: &mut Draft) -> Result<Vec<Queue<'a>>> {
    let (rows, mut chosen) = (tables.rows("MAXQUEUE"), Vec::<Queue>::new());
    let has_providers = rows.iter().any(|row| !row.get("PROVIDER").is_empty());
    for row in rows {
        let topic = row.get("QUEUENAME");
        let is_topic =
            (1..=249).contains(&topic.len()) && topic.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if !is_topic || has_providers && row.get("PROVIDER").is_empty() {
            draft.leave_out(format!("queue {topic}, which is not on Kafka; an amqp source can read a JMS queue"));
            continue;
        } else if chosen.iter().any(|it| it.row.get("QUEUENAME") == topic && it.row.is("PROVIDER", row.get("PROVIDER")))
        {
            draft.leave_out(format!("a second row for queue {topic}"));
            continue;
        }
        let flag = |column| {
            row.flag(column)
                .ok_or_else(|| anyhow!("in MAXQUEUE, {column} of {topic} is {:?}, and must be 1 or 0", row.get(column)))
        };
        let usual = USUAL_NAMES.into_iter().find(|name| topic.to_lowercase().ends_with(name));
        let name = draft.name("queues", usual.unwrap_or(topic));
        chosen.push(Queue { row, name, is_inbound: flag("ISINBOUND")?, is_sequential: flag("ISSEQUENTIAL")? });
    }
    ensure!(!chosen.is_empty(), "MAXQUEUE has no queue on Kafka, so there is nothing to take over");
    Ok(chosen)
}

fn parameters<'a>(tables: &'a Tables, instance: &'a Row) -> impl Iterator<Item = &'a Row> {
    let is_its =
        |row: &&Row| ["CRONTASKNAME", "INSTANCENAME"].iter().all(|column| row.is(column, instance.get(column)));
    tables.rows("CRONTASKPARAM").iter().filter(is_its).filter(|row| !row.get("VALUE").is_empty())
}

fn parameter<'a>(tables: &'a Tables, instance: &'a Row, name: &str) -> Option<&'a Row> {
    parameters(tables, instance).find(|row| row.is("PARAMETER", name))
}

fn label(instance: &Row) -> String {
    format!("cron task instance {}.{}", instance.get("CRONTASKNAME"), instance.get("INSTANCENAME"))
}

/// As a TOML string.
fn schedule(instance: &Row, draft: &mut Draft) -> Option<String> {
    let text = instance.get("SCHEDULE");
    let refuse = |cause| draft.leave_out(format!("the schedule {text:?} of {}: {cause}", label(instance)));
    Schedule::parse(text, Tz::UTC).map_err(refuse).ok().map(|_| toml_string(text))
}

pub fn write(tables: &Tables, queues: &[Queue], providers: &BTreeMap<String, String>, draft: &mut Draft) {
    let instances = tables.rows("CRONTASKINSTANCE");
    let topic_of = |instance| parameter(tables, instance, "TOPIC").map(|row| row.get("VALUE"));
    for Queue { row, name, is_inbound, is_sequential } in queues {
        let topic = row.get("QUEUENAME");
        draft.line(format!("\n[queues.{name}]\nactive = false\nstart = \"latest\""));
        draft.text("topic", topic);
        draft.text("provider", &providers[&row.get("PROVIDER").to_uppercase()]);
        draft.text("format", "maximo");
        draft.text("direction", if *is_inbound { "inbound" } else { "outbound" });
        draft.text("mode", if *is_sequential { "sequential" } else { "continuous" });
        if *is_inbound {
            draft.text("endpoint", "maximo")
        } else {
            draft.text("processor", PROCESSOR)
        }
        match (row.number("MAXTRYCOUNT").filter(|count| *count <= 1_000_000), row.get("MAXTRYCOUNT")) {
            (Some(count), _) => draft.line(format!("max_try_count = {count}")),
            (None, "") => {}
            (None, text) => draft.leave_out(format!("queue {topic}: its Maximum Try Count {text:?}")),
        }
        if row.flag("ISCOMPRESS") == Some(false) {
            draft.text("compression", "none");
        }
        if !row.get("EMAILADDR").is_empty() {
            draft.leave_out(format!(
                "queue {topic}: error mail to {}; add [alerts.NAME] with your mail server",
                row.get("EMAILADDR")
            ));
        }
        if !row.get("RETENTIONTIME").is_empty() {
            draft.leave_out(format!(
                "queue {topic}: its retention time {}; Siding asks Kafka for it",
                row.get("RETENTIONTIME")
            ));
        }
        write_schedules(tables, name, instances.iter().filter(|it| topic_of(it) == Some(topic)).collect(), draft);
    }
    for instance in
        instances.iter().filter(|it| !queues.iter().any(|queue| topic_of(it) == Some(queue.row.get("QUEUENAME"))))
    {
        if topic_of(instance).is_some() || instance.get("CRONTASKNAME").to_uppercase().contains("KAFKA") {
            draft.leave_out(format!("{}, whose TOPIC is none of these queues", label(instance)));
        }
    }
}

fn write_schedules(tables: &Tables, queue: &str, instances: Vec<&Row>, draft: &mut Draft) {
    let (mut by_partition, mut retry) = (BTreeMap::new(), None);
    for instance in instances {
        let is_known = |row: &&Row| match &*row.get("PARAMETER").to_uppercase() {
            "MESSAGEPROCESSOR" => OWN_PROCESSORS.iter().any(|class| row.get("VALUE").ends_with(&format!(".{class}"))),
            other => ["TOPIC", "MESSAGEHUB", "PARTITION"].contains(&other),
        };
        for row in parameters(tables, instance).filter(|row| !is_known(row)) {
            let class =
                if row.is("PARAMETER", "MESSAGEPROCESSOR") { format!(", {}", row.get("VALUE")) } else { String::new() };
            draft.leave_out(format!("{}: its parameter {}{class}", label(instance), row.get("PARAMETER")));
        }
        if instance.flag("ACTIVE") == Some(false) {
            draft.leave_out(format!(
                "that {} is inactive; Siding reads every partition of an active queue",
                label(instance)
            ));
        }
        let partition =
            parameter(tables, instance, "PARTITION").and_then(|row| row.number("VALUE")).filter(|it| *it < 100_000);
        let is_taken = match instance.get("CRONTASKNAME").to_uppercase().contains("ERROR") {
            true => retry.get_or_insert(instance),
            false => by_partition.entry(partition.unwrap_or(0)).or_insert(instance),
        };
        if !std::ptr::eq(*is_taken, instance) {
            draft.leave_out(format!("{}, which does the same as {}", label(instance), label(is_taken)));
        }
    }
    let settings = |instance: &Row, draft: &mut Draft| {
        let keep = instance.number("MAXHISTORY").filter(|rows| *rows <= 100_000);
        (schedule(instance, draft).unwrap_or("\"always\"".into()), keep.unwrap_or(20))
    };
    let all = Vec::from_iter(by_partition.iter().map(|(partition, instance)| (partition, settings(instance, draft))));
    if let Some(schedule) = retry.and_then(|instance| schedule(instance, draft)) {
        draft.line(format!("retry_schedule = {schedule}"));
    }
    let Some((_, first)) = all.first() else { return };
    draft.comment("As in Maximo. Without a schedule, each message is delivered as it comes.");
    draft.line(format!("schedule = {}\nkeep_runs = {}", first.0, first.1));
    for (partition, (schedule, keep)) in all.iter().filter(|(_, own)| own != first) {
        draft.line(format!("\n[queues.{queue}.instances.{partition}]\nschedule = {schedule}\nkeep_runs = {keep}"));
    }
}
