//! Text with a message on each line, for folders and `siding send` alike. What an editor or gzip adds around the
//! messages is dropped, and their bytes are kept.

#[cfg(test)]
mod tests;
mod unpack;

use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom};

use encoding_rs::Encoding;

use self::unpack::{Packing, start_of};
pub use self::unpack::{Text, refusal};

/// For gzip and UTF-16, before and after unpacking.
const PACKED_LIMIT: u64 = 1 << 30;
const READ_AHEAD: usize = 1 << 20;
/// With which DOS tools, such as `copy a+b`, end a file.
const CTRL_Z: &[u8] = b"\x1a";

/// How far a [`Reader`] has come, in the text as it is once unpacked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub bytes: u64,
    pub lines: u64,
    pub is_mid_line: bool,
}

pub struct Line {
    /// Empty for a blank line.
    pub message: Vec<u8>,
    /// From 1.
    pub number: u64,
    /// The line is too long, and this is a part of it.
    pub is_piece: bool,
}

/// A text that is doubtful or damaged is refused as it is opened, with [`io::ErrorKind::InvalidData`], so that none of
/// it is sent.
pub struct Reader {
    text: BufReader<Text<'static>>,
    at: Position,
    /// A longer line comes in pieces.
    largest: u64,
}

impl Reader {
    /// Goes on from `at`.
    pub fn of_file(mut file: impl Read + Seek + Send + 'static, at: Position, largest: u64) -> io::Result<Self> {
        let packing = Packing::of(&start_of(&mut file)?)?;
        if packing == Packing::Plain {
            file.seek(SeekFrom::Start(at.bytes))?;
            return Self::new(Box::new(file), at, largest);
        }
        file.rewind()?;
        check_to_the_end(unpack::text(packing, &mut file, None)?)?;
        file.rewind()?;
        let mut text = unpack::text(packing, file, None)?;
        io::copy(&mut text.by_ref().take(at.bytes), &mut io::sink())?;
        Self::new(text, at, largest)
    }

    /// Plain text is read as it arrives. Gzip and UTF-16 are read to their end first.
    pub fn of_stream(mut stream: impl Read + Send + 'static, largest: u64) -> io::Result<Self> {
        let mut start = start_of(&mut stream)?;
        if Packing::of(&start)? == Packing::Plain {
            return Self::new(Box::new(Cursor::new(start).chain(stream)), Position::default(), largest);
        } else if stream.take(PACKED_LIMIT).read_to_end(&mut start)? as u64 == PACKED_LIMIT {
            return Err(too_large());
        }
        Self::of_file(Cursor::new(start), Position::default(), largest)
    }

    fn new(mut text: Text<'static>, at: Position, largest: u64) -> io::Result<Self> {
        if at.bytes == 0 {
            let mut rest = BufReader::with_capacity(READ_AHEAD, text);
            let mut first = check_line_endings(&mut rest, largest)?;
            first.extend_from_slice(rest.buffer());
            text = Box::new(Cursor::new(first).chain(rest.into_inner()));
        }
        Ok(Self { text: BufReader::with_capacity(READ_AHEAD, text), at, largest })
    }

    pub fn position(&self) -> Position {
        self.at
    }

    /// The bytes of the next line, if all of it has arrived, so that [`Self::next_line`] will not wait.
    pub fn waiting(&self) -> Option<usize> {
        self.text.buffer().iter().position(|byte| *byte == b'\n')
    }

    pub fn next_line(&mut self) -> io::Result<Option<Line>> {
        let mut line = Vec::new();
        if self.text.by_ref().take(self.largest).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        let is_ended = line.ends_with(b"\n") || (line.len() as u64) < self.largest || self.text.fill_buf()?.is_empty();
        let Position { bytes, lines, is_mid_line } = self.at;
        self.at =
            Position { bytes: bytes + line.len() as u64, lines: lines + u64::from(is_ended), is_mid_line: !is_ended };
        let is_piece = is_mid_line || !is_ended;
        let message = match (is_piece, is_ended) {
            (false, _) => message(&line).into(),
            (true, true) => without_ending(&line).into(),
            (true, false) => line,
        };
        Ok(Some(Line { message, number: lines + 1, is_piece }))
    }
}

/// A file from its start as UTF-8, without its byte-order mark. `unmarked` is the encoding of one that has none.
pub fn decoded<'a>(mut file: impl Read + Seek + Send + 'a, unmarked: &'static Encoding) -> io::Result<Text<'a>> {
    file.rewind()?;
    let packing = Packing::of(&start_of(&mut file)?)?;
    file.rewind()?;
    unpack::text(packing, file, Some(unmarked))
}

/// The messages of a text that is all at hand. It cannot be unpacked, since a small one could fill the memory.
pub fn split(text: &[u8]) -> io::Result<impl Iterator<Item = &[u8]>> {
    match Packing::of(text)? {
        // This may be one line of a longer file, which its sender has read as a whole.
        Packing::Plain if text.contains(&b'\n') => {}
        Packing::Plain => drop(check_line_endings(&mut { text }, u64::MAX)?),
        Packing::Gzip => return Err(refusal("it is compressed with gzip; unpack it")),
        Packing::Utf16(_) => return Err(refusal("it is UTF-16; save it as UTF-8")),
    }
    Ok(text.split_inclusive(|byte| *byte == b'\n').map(message).filter(|message| !message.is_empty()))
}

fn without_ending(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// Without the byte-order mark and the Ctrl-Z of each file that was joined into the text. Nothing for a blank line.
fn message(mut line: &[u8]) -> &[u8] {
    while let Some(rest) = line.strip_suffix(CTRL_Z) {
        line = rest;
    }
    line = without_ending(line);
    while let Some(rest) = line.strip_prefix(b"\xef\xbb\xbf").or_else(|| line.strip_prefix(CTRL_Z)) {
        line = rest;
    }
    if line.trim_ascii().is_empty() { &[] } else { line }
}

/// Carriage returns alone may end lines, or be part of a message as in HL7. A second message shows that they are part
/// of the first. Gives what it had to read.
fn check_line_endings(text: &mut impl BufRead, largest: u64) -> io::Result<Vec<u8>> {
    let mut read = Vec::new();
    let mut next_message = || {
        let blank_limit = read.len() + READ_AHEAD;
        loop {
            let start = read.len();
            if start > blank_limit || text.by_ref().take(largest).read_until(b'\n', &mut read)? == 0 {
                return io::Result::Ok(None);
            } else if !message(&read[start..]).is_empty() {
                return Ok(Some(read[start..].to_vec()));
            }
        }
    };
    let line = next_message()?.unwrap_or_default();
    let first = message(&line).trim_ascii();
    let is_one_hl7_message = first.starts_with(b"MSH|") && !first.windows(5).any(|bytes| bytes == b"\rMSH|");
    if !first.contains(&b'\r') || line.ends_with(b"\n") && (is_one_hl7_message || next_message()?.is_some()) {
        return Ok(read);
    }
    Err(refusal(
        "line 1 has carriage returns, and no line feed between them; end each line with one, or send the file as one message",
    ))
}

fn check_to_the_end(text: impl Read) -> io::Result<()> {
    let (mut text, mut number) = (BufReader::new(text.take(PACKED_LIMIT)), 1);
    loop {
        let some = text.fill_buf().map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => refusal(&format!("line {number} is {error}")),
            _ => error,
        })?;
        let (count, line_feeds) = (some.len(), some.iter().filter(|byte| **byte == b'\n').count());
        if count == 0 {
            return if text.get_ref().limit() == 0 { Err(too_large()) } else { Ok(()) };
        }
        text.consume(count);
        number += line_feeds;
    }
}

fn too_large() -> io::Error {
    refusal("it is gzip or UTF-16, and holds 1 GiB or more; save it as plain UTF-8")
}
