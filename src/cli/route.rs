//! `siding route`: what a queue would do with a sample, worked out with no broker, database or target.
//! A schema registry is read, and never written to.

use std::{
    io::{IsTerminal as _, Read as _},
    process::ExitCode,
};

use anyhow::{Context as _, Result, anyhow};
use bytes::Bytes;
use serde::Serialize;

use super::{
    Usage,
    arguments::Route,
    exit_status,
    output::{self, printable_block, say},
    sample_error::Failure,
    sample_report::Report,
    send,
};
use crate::{
    config::Settings,
    endpoint::TryResult,
    http::Clients,
    model::{Header, Record, Timestamp},
    processor::{Processor, Tried},
};

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    report: &'a Report,
    /// What would come of `--error`, or of the message's being invalid.
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<Failure>,
}

pub async fn run(settings: &Settings, arguments: Route, json: bool) -> Result<ExitCode> {
    let queue = settings.queue(&arguments.queue).ok_or_else(|| {
        let known: Vec<_> = settings.queues.iter().map(|queue| &*queue.name).collect();
        Usage(format!("there is no queue {:?}; the queues are {}", arguments.queue, known.join(", ")))
    })?;
    let clients = Clients::default();
    let processor = Processor::new(queue, &settings.secrets, &clients)?;
    let error = arguments.error.clone();
    let given = sample(arguments)?;
    let record = processor.codec().sample(given.clone()).await?;
    let record = record.map_err(|misfit| anyhow!("it would not be sent, since {misfit}"))?;
    let (report, record) = Report::of((settings, &clients), queue, &processor, &given, record);
    let id = processor.sample_id();
    let result = match (&report.error, error.filter(|_| report.endpoint.is_some())) {
        (Some(reason), _) => Some(TryResult::invalid(reason.clone())),
        (None, error) => error.map(TryResult::failed),
    };
    let tried = Tried {
        id,
        revision: 0,
        record,
        endpoint: report.endpoint.clone(),
        route: report.route.map(|number| number - 1),
        editors: Vec::new(),
    };
    let failure = match result {
        Some(result) => Some(Failure::of(settings, queue, &processor, &tried, result).await?),
        None => None,
    };
    let shown = Shown { report: &report, failure };
    if json { output::json(&shown) } else { print(&shown, queue.processor.name.as_deref()) }?;
    Ok(exit_status(report.error.is_none()))
}

fn sample(Route { file, labels, error, .. }: Route) -> Result<Record> {
    let mut value = Vec::new();
    // Many rules can be tried with no payload at all.
    if error.is_none() || file.as_os_str() != "-" || !std::io::stdin().is_terminal() {
        send::open(&file)?.read_to_end(&mut value).with_context(|| format!("cannot read {}", send::name(&file)))?;
    }
    let bytes = |text: &str| Bytes::copy_from_slice(text.as_bytes());
    let header = |pair: String| match pair.split_once('=') {
        Some((name, value)) => Header { name: bytes(name), value: Some(bytes(value)) },
        None => Header { name: pair.into(), value: None },
    };
    let headers = labels.headers().map(header).collect();
    let key = labels.key.map(|key| key.into_encoded_bytes().into());
    Ok(Record { key, headers, value: Some(value.into()), timestamp: Some(Timestamp::now()), ..Record::default() })
}

fn print(Shown { report, failure }: &Shown, processor: Option<&str>) -> Result<()> {
    let held = if failure.as_ref().is_some_and(Failure::has_rule) { "invalid" } else { "held as invalid" };
    report.lines(processor, held).into_iter().try_for_each(say)?;
    if let Some(failure) = failure {
        return failure.print();
    }
    match &report.request {
        Some(request) if std::io::stdout().is_terminal() => {
            output::write(format!("\n{}", printable_block(request)).as_bytes())
        }
        Some(request) => output::write(format!("\n{request}\n").as_bytes()),
        None => Ok(()),
    }
}
