//! `siding send`: files or lines into a queue, in order.

use std::{
    fs::File,
    io::{self, Read},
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

pub fn name(file: &Path) -> String {
    if file == "-" { "standard input".into() } else { file.display().to_string() }
}

pub fn open(file: &Path) -> Result<io::Take<Box<dyn Read + std::marker::Send>>> {
    let input: Box<dyn Read + std::marker::Send> = if file == "-" {
        if can_ask() {
            tell("Reading from the terminal; end with Ctrl-D.");
        }
        Box::new(io::stdin())
    } else {
        Box::new(File::open(file).map_err(|error| Usage(format!("cannot read {}: {error}", file.display())))?)
    };
    Ok(input.take(INPUT_LIMIT))
}

pub async fn run(client: &Client, Send { queue, mut files, labels, lines, split }: Send) -> Result<()> {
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
    let pairs = pairs.chain(split.iter().map(|path| ("split", path.as_bytes())));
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
        [Sent { partition, offset, parts: None }] => {
            format!("Sent 1 message to {queue}: partition {partition}, offset {offset}.")
        }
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
    let sent = client.fetch::<Sent>(client.request(Method::POST, url.clone()).body(body)).await;
    sent.inspect(|sent| *count += sent.parts.unwrap_or(1) as u64)
}

async fn send_lines(client: &Client, url: &Url, file: &Path, count: &mut u64) -> Result<()> {
    let unreadable = |cause: io::Error| Usage(format!("cannot read {}: {cause}", name(file)));
    // The limit is for one line, not for the whole input.
    let mut reader = lines::Reader::of_stream(open(file)?.into_inner(), INPUT_LIMIT).map_err(unreadable)?;
    let (mut batch, mut joined) = (Vec::new(), 0);
    while let Some(line) = reader.next_line().with_context(|| format!("cannot read {}", name(file)))? {
        ensure!(!line.is_piece, "line {} of {} has over 1 GiB", line.number, name(file));
        // The service takes one carriage return off with the line feed, and must leave the message's own.
        batch.extend(line.message.iter().chain(b"\r\n"));
        joined += 1;
        // Only lines that have already arrived join a batch, so that a slow writer's line is sent at once.
        let has_room = |next: usize| joined < LINES_LIMIT / 5 && (batch.len() + next) as u64 <= LINES_BYTES / 2;
        if !reader.waiting().is_some_and(has_room) {
            let request = client.request(Method::POST, url.clone()).body(std::mem::take(&mut batch));
            *count += client.fetch::<SentLines>(request).await?.count as u64;
            joined = 0;
        }
    }
    Ok(())
}
