//! `siding test`: holds a folder of samples against what is expected of each, with no broker, registry or secrets.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context as _, Result, anyhow};
use bytes::Bytes;
use encoding_rs::UTF_8;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Usage, exit_status,
    output::{self, printable, printable_block, say},
    sample_report::Report,
};
use crate::{
    config::{self, OrderBy, Queue, Settings},
    expr,
    http::Clients,
    model::{Header, Record, Timestamp, decode_text},
    processor::Processor,
};

const EXPECTED: &str = "expected";
const LABELS: &str = "labels";
/// 2030-01-31T08:00:00Z, so that a template that uses `timestamp` gives the same each time.
const TIMESTAMP: Timestamp = Timestamp(1_896_076_800_000);
/// These follow the clock.
const VARYING_HEADERS: [&str; 2] = ["webhook-timestamp: ", "webhook-signature: "];

/// What `FILE.labels` may say of a sample.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Labels {
    key: Option<String>,
    system: Option<String>,
    interface: Option<String>,
    headers: BTreeMap<String, String>,
    tombstone: bool,
}

#[derive(Serialize)]
struct Outcome {
    sample: String,
    /// `passed`, `failed` or `written`.
    result: &'static str,
    /// The differences, or why it could not be tried.
    detail: Option<String>,
}

pub async fn run(files: &[PathBuf], folder: &Path, write: bool, as_json: bool) -> Result<ExitCode> {
    let (settings, clients) = (config::load_without_secrets(files, expr::check)?, Clients::default());
    let home = files.first().map(std::path::absolute).transpose()?.and_then(|file| Some(file.parent()?.to_owned()));
    let mut outcomes = Vec::new();
    for (queue, samples) in find(&settings, folder)? {
        let processor = Processor::new(queue, &settings.secrets, &clients)?;
        for sample in samples {
            let given = read(&sample).map_err(|error| Usage(format!("{}: {error:#}", sample.display())))?;
            let found = describe((&settings, &clients), queue, &processor, given).await;
            let judged = found.and_then(|found| judge(&sample, &steady(&found, home.as_deref()), write));
            let (result, detail) = judged.unwrap_or_else(|error| ("failed", Some(format!("{error:#}"))));
            outcomes.push(Outcome { sample: sample.display().to_string(), result, detail });
        }
    }
    let count = |result| outcomes.iter().filter(|outcome| outcome.result == result).count();
    let (passed, failed, written) = (count("passed"), count("failed"), count("written"));
    if as_json {
        output::json(&json!({ "items": outcomes }))?;
        return Ok(exit_status(failed == 0));
    }
    for Outcome { sample, result, detail } in &outcomes {
        say(format!("{result:8} {}", printable(sample)))?;
        detail.iter().try_for_each(|detail| say(format!("\n{}\n", printable_block(detail.trim_end()))))?;
    }
    let advice = match (write, failed) {
        (true, _) => format!(", {written} written. Read what was written before you keep it"),
        (false, 0) => String::new(),
        (false, _) => ". If what they do now is right: siding test --write".into(),
    };
    say(format!("\n{passed} passed, {failed} failed{advice}."))?;
    Ok(exit_status(failed == 0))
}

/// In name order, without hidden ones.
fn entries(folder: &Path) -> Result<Vec<PathBuf>, Usage> {
    let listed =
        fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
    let mut paths = listed.map_err(|error| Usage(format!("cannot list {}: {error}", folder.display())))?;
    paths.retain(|path| !name(path).starts_with('.'));
    paths.sort();
    Ok(paths)
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// A queue, and the files of its samples.
type Samples<'a> = (&'a Arc<Queue>, Vec<PathBuf>);

fn find<'a>(settings: &'a Settings, folder: &Path) -> Result<Vec<Samples<'a>>, Usage> {
    let (mut found, known) = (Vec::new(), Vec::from_iter(settings.queues.iter().map(|queue| &*queue.name)).join(", "));
    for own in entries(folder)?.into_iter().filter(|path| path.is_dir()) {
        let queue = settings.queues.iter().find(|queue| queue.name.eq_ignore_ascii_case(&name(&own)));
        let queue =
            queue.ok_or_else(|| Usage(format!("{} is named after no queue; the queues are {known}", own.display())))?;
        let is_beside = |path: &PathBuf| path.extension().is_some_and(|ending| ending == EXPECTED || ending == LABELS);
        let (beside, samples): (Vec<_>, Vec<_>) = entries(&own)?.into_iter().partition(is_beside);
        // A sample that was renamed would otherwise pass by not being tried.
        if let Some(orphan) = beside.iter().find(|path| !samples.contains(&path.with_extension(""))) {
            return Err(Usage(format!(
                "{} has no sample {}; rename or remove it",
                orphan.display(),
                name(&orphan.with_extension(""))
            )));
        }
        found.push((queue, samples));
    }
    if found.iter().all(|(_, samples)| samples.is_empty()) {
        let place = folder.join("QUEUE");
        return Err(Usage(format!(
            "there is no sample; put each payload in a file in {}, for one of {known}",
            place.display()
        )));
    }
    Ok(found)
}

/// `None` if there is no such file.
fn text_beside(sample: &Path, ending: &str) -> Result<Option<String>> {
    let path = sample.with_added_extension(ending);
    match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => {
            let bytes = read.with_context(|| format!("cannot read {}", path.display()))?;
            let text = decode_text(&bytes, UTF_8).map_err(|_| anyhow!("{} is not UTF-8", path.display()))?;
            Ok(Some(text.trim_start_matches('\u{feff}').into()))
        }
    }
}

fn read(sample: &Path) -> Result<Record> {
    let labels = text_beside(sample, LABELS)?.map(|text| toml::from_str::<Labels>(&text)).transpose();
    let labels = labels.with_context(|| format!("{}.{LABELS} has a mistake", name(sample)))?.unwrap_or_default();
    let named = [("system", labels.system), ("interface", labels.interface)];
    let headers =
        labels.headers.into_iter().chain(named.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
    let headers = headers.map(|(name, value)| Header { name: name.into(), value: Some(value.into()) }).collect();
    let value = Some(Bytes::from(fs::read(sample).context("it cannot be read")?)).filter(|_| !labels.tombstone);
    Ok(Record { key: labels.key.map(Bytes::from), headers, value, timestamp: Some(TIMESTAMP), ..Record::default() })
}

async fn describe(with: (&Settings, &Clients), queue: &Queue, processor: &Processor, given: Record) -> Result<String> {
    let record = processor.codec().sample_offline(given.clone()).await?;
    let record = record.map_err(|misfit| anyhow!("it would not get into the queue, since {misfit}"))?;
    let (mut report, record) = Report::of(with, queue, processor, &given, record);
    if report.lane.is_none() && report.lane_error.is_none() && queue.orders().all(|order| *order == OrderBy::Key) {
        let key = record.shown_key().filter(|_| queue.orders().next().is_some());
        report.lane = key.map(|key| String::from_utf8_lossy(&key).into());
    }
    let lines = report.lines(queue.processor.name.as_deref(), "held as invalid").join("\n");
    Ok(report.request.iter().fold(lines, |lines, request| format!("{lines}\n\n{request}")))
}

/// Without what differs from one run, checkout or editor to the next.
fn steady(text: &str, home: Option<&Path>) -> String {
    let home = home.filter(|home| home.parent().is_some()).map(|home| format!("write {}/", home.display()));
    let line = |line: &str| match VARYING_HEADERS.iter().find(|name| line.starts_with(**name)) {
        Some(name) => format!("{name}…\n"),
        None => home.iter().fold(line.to_owned(), |line, home| line.replace(home, "write ")) + "\n",
    };
    text.replace("\r\n", "\n").replace('\r', "\n").trim_end().lines().map(line).collect()
}

fn judge(sample: &Path, found: &str, write: bool) -> Result<(&'static str, Option<String>)> {
    let expected = text_beside(sample, EXPECTED)?.map(|text| steady(&text, None));
    let path = sample.with_added_extension(EXPECTED);
    let differences = match expected {
        Some(expected) if expected == found => return Ok(("passed", None)),
        Some(expected) => {
            similar::TextDiff::from_lines(&*expected, found).unified_diff().header("expected", "now").to_string()
        }
        None if write => found.into(),
        None => format!("There is no {}. It does this:\n\n{found}", name(&path)),
    };
    if write {
        fs::write(&path, found).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok((if write { "written" } else { "failed" }, Some(differences)))
}
