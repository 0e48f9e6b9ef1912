//! `siding send`: files or lines into a queue, in order.

use std::{
    fs::File,
    io::{self, BufRead as _, BufReader, Read},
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
use crate::ops::{LINES_BYTES, LINES_LIMIT, Sent, SentLines};

/// Above any `max_message_size`, so that an endless input is refused and does not fill the memory.
const INPUT_LIMIT: u64 = 1 << 30;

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
    ensure!((body.len() as u64) < INPUT_LIMIT, "{} is too large for one message; did you mean --lines?", name(file));
    client.fetch(client.request(Method::POST, url.clone()).body(body)).await.inspect(|_| *count += 1)
}

async fn send_lines(client: &Client, url: &Url, file: &Path, count: &mut u64) -> Result<()> {
    let mut input = BufReader::with_capacity(LINES_BYTES as usize / 4, open(file)?);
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
