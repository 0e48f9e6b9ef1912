//! `siding send`: files or lines into a queue, in order.

use std::{
    fs::File,
    io::{self, BufRead as _, BufReader, Cursor, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use reqwest::{Method, Url};
use serde_json::json;

use super::{
    Client, Usage,
    arguments::Send,
    output::{can_ask, messages, tell},
};
use crate::{
    codec::lines,
    ops::{LINES_BYTES, LINES_LIMIT, Sent, SentLines},
};

/// Above any `max_message_size`, so that an endless input is refused and does not fill the memory.
const INPUT_LIMIT: u64 = 1 << 30;
const READ_AHEAD: usize = LINES_BYTES as usize / 4;

pub fn name(file: &Path) -> String {
    if file == "-" { "standard input".into() } else { file.display().to_string() }
}

pub fn open(file: &Path) -> Result<io::Take<Box<dyn Read>>> {
    let input: Box<dyn Read> = if file == "-" {
        if can_ask() {
            tell("Reading from the terminal; end with Ctrl-D.");
        }
        Box::new(io::stdin())
    } else {
        Box::new(File::open(file).map_err(|error| Usage(format!("cannot read {}: {error}", file.display())))?)
    };
    Ok(input.take(INPUT_LIMIT))
}

pub async fn run(client: &Client, Send { queue, mut files, labels, lines }: Send) -> Result<()> {
    if files.is_empty() {
        files.push(PathBuf::from("-"));
    }
    // A misspelt name is found before anything is sent.
    if let Some(file) = files.iter().find(|file| *file != "-" && (!file.exists() || file.is_dir())) {
        return Err(Usage(format!("{} is not a file; nothing was sent", file.display())).into());
    }
    let path = ["queues", &queue, "messages", "lines"];
    let mut url = client.url(if lines { &path } else { &path[..3] });
    let headers: Vec<_> = labels.headers().collect();
    let key = labels.key.iter().map(|key| ("key", key.as_encoded_bytes()));
    let pairs = key.chain(headers.iter().map(|header| ("header", header.as_bytes())));
    let pairs: Vec<_> =
        pairs.map(|(name, value)| format!("{name}={}", percent_encode(value, NON_ALPHANUMERIC))).collect();
    url.set_query(Some(&pairs.join("&")));

    let (mut count, mut places) = (0, Vec::new());
    for file in &files {
        let sent = match lines {
            true => send_lines(client, &url, file, &mut count).await,
            false => send_whole(client, &url, file, &mut count).await.map(|place| places.push(place)),
        };
        sent.map_err(|error| match count {
            0 => error,
            _ => error.context(format!("stopped in {} after sending {}", name(file), messages(count))),
        })?;
    }
    let text = match &places[..] {
        [Sent { partition, offset }] => format!("Sent 1 message to {queue}: partition {partition}, offset {offset}."),
        _ => format!("Sent {} to {queue}.", messages(count)),
    };
    client.print(&if lines { json!({ "count": count }) } else { json!({ "count": count, "items": places }) }, text)
}

async fn send_whole(client: &Client, url: &Url, file: &Path, count: &mut u64) -> Result<Sent> {
    let mut body = Vec::new();
    open(file)?.read_to_end(&mut body).with_context(|| format!("cannot read {}", name(file)))?;
    // What a failed command leaves in a pipe. An empty file is named on purpose.
    ensure!(file != "-" || !body.is_empty(), "standard input is empty; to send an empty message, name an empty file");
    ensure!((body.len() as u64) < INPUT_LIMIT, "{} is too large for one message; did you mean --lines?", name(file));
    client.fetch(client.request(Method::POST, url.clone()).body(body)).await.inspect(|_| *count += 1)
}

/// UTF-16, which Windows PowerShell's `>` writes, is read whole and becomes UTF-8.
fn open_lines(file: &Path) -> Result<impl Read + use<>> {
    let unreadable = |cause: &dyn std::fmt::Display| Usage(format!("cannot read {}: {cause}", name(file)));
    let (mut input, mut start) = (BufReader::with_capacity(READ_AHEAD, open(file)?), Vec::new());
    input.read_until(b'\n', &mut start).map_err(|error| unreadable(&error))?;
    if let Some(encoding) = lines::marked_utf16(&start) {
        input.read_to_end(&mut start).map_err(|error| unreadable(&error))?;
        ensure!((start.len() as u64) < INPUT_LIMIT, unreadable(&"it is 1 GiB or more of UTF-16; save it as UTF-8"));
        start = lines::to_utf8(encoding, &start).map_err(|cause| unreadable(&cause))?.into();
    }
    // They may end lines, or be part of a message as in HL7.
    if !start.contains(&b'\n') && start.trim_ascii().contains(&b'\r') {
        let cause = "line 1 has carriage returns and no line feed; end each line with one, or leave out --lines";
        return Err(unreadable(&cause).into());
    }
    start.extend_from_slice(input.buffer());
    Ok(Cursor::new(start).chain(input.into_inner().into_inner()))
}

async fn send_lines(client: &Client, url: &Url, file: &Path, count: &mut u64) -> Result<()> {
    let mut input = BufReader::with_capacity(READ_AHEAD, open_lines(file)?.take(INPUT_LIMIT));
    loop {
        // The limit is for one line, not for the whole input.
        input.get_mut().set_limit(INPUT_LIMIT);
        let mut batch = Vec::new();
        if input.read_until(b'\n', &mut batch).with_context(|| format!("cannot read {}", name(file)))? == 0 {
            return Ok(());
        }
        // Only lines that have already arrived join it, so that a slow writer's line is sent at once.
        if batch.len() as u64 <= LINES_BYTES / 2 {
            let whole = input.buffer().split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
            let length = whole.take(LINES_LIMIT / 5).map(<[u8]>::len).sum();
            batch.extend_from_slice(&input.buffer()[..length]);
            input.consume(length);
        }
        *count += client.fetch::<SentLines>(client.request(Method::POST, url.clone()).body(batch)).await?.count as u64;
    }
}
