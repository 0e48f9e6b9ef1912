//! `siding parked export --fields` and `siding parked import`: the spreadsheet round trip.

use std::{fs::File, io::Read, path::Path, process::ExitCode};

use anyhow::{Context as _, Result, ensure};
use reqwest::Method;

use super::{
    Client, Usage, act,
    arguments::{Confirming, Import},
    bulk,
    output::{self, number, printable, tell},
};
use crate::{
    correction::spreadsheet::FILE_LIMIT,
    model::{Filter, SheetReport},
    ops::{BulkAction, BulkRequest, BulkResult, FieldsQuery, ImportQuery, Separator},
};

/// `--json` gives more of them.
const REFUSALS_SHOWN: usize = 20;

pub async fn export(
    client: &Client,
    filter: Filter,
    fields: String,
    separator: Option<Separator>,
    limit: Option<u64>,
) -> Result<()> {
    if client.json {
        return Err(Usage("--fields writes CSV, so it does not go with --json".into()).into());
    }
    let query = FieldsQuery { fields, separator: separator.unwrap_or_default(), limit };
    let request = client.request(Method::GET, client.url(&["parked", "fields.csv"])).query(&query).query(&filter);
    let mut response = client.send(request).await?;
    while let Some(bytes) = response.chunk().await.map_err(|error| client.explain(error))? {
        output::write(&bytes)?;
    }
    Ok(())
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let cannot = || format!("cannot read {}", path.display());
    let source: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path).with_context(cannot)?) };
    let mut file = Vec::new();
    source.take(FILE_LIMIT + 1).read_to_end(&mut file).with_context(cannot)?;
    ensure!(file.len() as u64 <= FILE_LIMIT, "{} is over {FILE_LIMIT} bytes; split it into parts", path.display());
    Ok(file)
}

pub async fn import(
    client: &Client,
    Import { file, as_typed, retry, at, wait, confirming }: Import,
) -> Result<ExitCode> {
    let mut request = BulkRequest { action: BulkAction::Edit, retry, at, ..BulkRequest::default() };
    if confirming.selection.is_some() {
        return act::run(client, request, confirming, wait.patience()).await;
    }
    let Confirming { dry_run, yes, note, .. } = confirming;
    (request.dry_run, request.note) = (dry_run, note);
    let name = file.file_name().filter(|name| *name != "-").map(|name| name.to_string_lossy().into());
    let upload = client.request(Method::POST, client.url(&["parked", "import"])).query(&ImportQuery { name, as_typed });
    let previewed: BulkResult = client.fetch(upload.body(read(&file)?)).await?;
    let (sheet, misfits) =
        (previewed.sheet.clone().unwrap_or_default(), previewed.preview.as_ref().map_or(0, |it| it.unreadable));
    if !client.json {
        show(&sheet);
    }
    let (mut result, mut ids) = (previewed.clone(), Vec::new());
    if !dry_run && previewed.count > 0 {
        match yes {
            true => request.selection = previewed.selection.clone(),
            false => bulk::agree(&mut request, previewed.clone())?,
        }
        (result, ids) = bulk::run(client, request.clone(), true).await?;
        (result.preview, result.sheet) = (previewed.preview, previewed.sheet);
    }
    let is_whole = sheet.refused + misfits + result.skipped == 0;
    let status = act::report(client, &request, result, ids, wait.patience()).await?;
    Ok(if is_whole { status } else { ExitCode::FAILURE })
}

fn show(SheetReport { changed, unchanged, refused, refusals, respelt, .. }: &SheetReport) {
    tell(format!(
        "Rows: {} with changes, {} without, {} refused.",
        number(*changed),
        number(*unchanged),
        number(*refused)
    ));
    for refusal in refusals.iter().take(REFUSALS_SHOWN) {
        let message = refusal.id.map(|id| format!(", message {id}")).unwrap_or_default();
        tell(printable(&format!("  row {}{message}: {}", refusal.row, refusal.explanation)));
    }
    if *refused > REFUSALS_SHOWN as u64 {
        tell(format!("  and {} more; --json lists up to 1,000", number(refused - REFUSALS_SHOWN as u64)));
    }
    for it in respelt {
        let example = format!("{:?} for {:?} in row {}", it.cell, it.stored, it.row);
        let cells = if it.count == 1 { "1 cell has".into() } else { format!("{} cells have", number(it.count)) };
        tell(printable(&format!("Not written: in {}, {cells} only another spelling, such as {example}.", it.field)));
    }
    if !respelt.is_empty() {
        tell("If that spelling is meant, start the cell with an apostrophe, or add --as-typed.");
    }
}
