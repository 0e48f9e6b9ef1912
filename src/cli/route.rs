//! `siding route`: what a queue would do with a sample, worked out with no broker, database or target.
//! An Avro queue's registry is read, and never written to.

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
    send,
};
use crate::{
    config::Settings,
    endpoint::{Endpoint, TryResult},
    http::Clients,
    model::{EndpointName, Header, Record, Timestamp},
    processor::{Disposition, Processor, Tried},
};

#[derive(Default, Serialize)]
struct Report {
    system: Option<String>,
    interface: Option<String>,
    /// What `order_by`'s selectors give.
    lane: Option<String>,
    /// Why they give nothing.
    lane_error: Option<String>,
    /// Counts from 1.
    route: Option<usize>,
    /// `send`, `skip` or `invalid`.
    outcome: &'static str,
    endpoint: Option<EndpointName>,
    request: Option<String>,
    error: Option<String>,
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
    // A whole value is as another producer wrote it, key and all.
    let is_whole = record.is_wrapped() && record.record().value == given.value;
    let (id, record) = (processor.sample_id(), if is_whole { record } else { processor.keyed(record) });

    let routed = processor.process(&id, 0, &record, |to, message| {
        let endpoint =
            Endpoint::new(&settings.endpoints[&processor.endpoints()[to.endpoint]], &settings.secrets, &clients);
        let endpoint = endpoint.map_err(|error| format!("{error:#}"))?;
        let variant = queue.processor.routes[to.route].request.as_ref().map(|request| endpoint.vary(request));
        let variant = variant.transpose().map_err(|error| format!("{error:#}"))?;
        Ok(endpoint.describe(&endpoint.prepare(message, variant.as_ref())?))
    });
    let selected = processor.selected(&id, &record);
    let report = Report {
        system: routed.system,
        interface: routed.interface,
        lane: selected.clone().and_then(Result::ok).map(|value| String::from_utf8_lossy(&value).into()),
        lane_error: selected.and_then(Result::err),
        route: routed.route.map(|index| index + 1),
        endpoint: routed.disposition.endpoint().map(|index| processor.endpoints()[index].clone()),
        ..Report::default()
    };
    let report = match routed.disposition {
        Disposition::Send(_, request) => Report { outcome: "send", request: Some(request), ..report },
        Disposition::Skip => Report { outcome: "skip", ..report },
        Disposition::Invalid(reason) => {
            Report { outcome: "invalid", error: Some(settings.secrets.redact(reason)), ..report }
        }
    };
    let result = match (&report.error, error.filter(|_| report.endpoint.is_some())) {
        (Some(reason), _) => Some(TryResult::invalid(reason.clone())),
        (None, error) => error.map(TryResult::failed),
    };
    let tried =
        Tried { id, revision: 0, record, endpoint: report.endpoint.clone(), route: routed.route, editors: Vec::new() };
    let failure = match result {
        Some(result) => Some(Failure::of(settings, queue, &processor, &tried, result).await?),
        None => None,
    };
    let report = Report { failure, ..report };
    if json { output::json(&report) } else { print(&report, queue.processor.name.as_deref()) }?;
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

fn print(report: &Report, processor: Option<&str>) -> Result<()> {
    let outcome = match (&report.endpoint, &report.error) {
        (Some(endpoint), _) => format!("sent to end point {endpoint}"),
        (None, Some(error)) if report.failure.as_ref().is_some_and(Failure::has_rule) => format!("invalid: {error}"),
        (None, Some(error)) => format!("held as invalid: {error}"),
        (None, None) => "skipped".into(),
    };
    let lane = report.lane_error.as_ref().map(|reason| format!("none, so it keeps no order: {reason}"));
    for (label, value) in [
        ("System", report.system.clone()),
        ("Interface", report.interface.clone()),
        ("Lane", report.lane.clone().or(lane)),
        ("Route", report.route.zip(processor).map(|(route, name)| format!("{route} of processor {name}"))),
        ("Outcome", Some(outcome)),
    ] {
        value.map_or(Ok(()), |value| say(format!("{label:10} {}", output::printable(&value))))?;
    }
    if let Some(failure) = &report.failure {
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
