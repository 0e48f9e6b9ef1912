//! Undoes gzip and an encoding while a text is read, and refuses what only looks like lines.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use flate2::read::MultiGzDecoder;

pub type Text<'a> = Box<dyn Read + Send + 'a>;

/// How far in the last of [`ARCHIVES`] is told.
const START: usize = 512;
/// Each with its first bytes, and where they are.
const ARCHIVES: [(&str, usize, &[u8]); 7] = [
    ("zip", 0, b"PK\x03\x04"),
    ("zstd", 0, b"\x28\xb5\x2f\xfd"),
    ("xz", 0, b"\xfd7zXZ\0"),
    ("7z", 0, b"7z\xbc\xaf\x27\x1c"),
    ("lz4", 0, b"\x04\x22\x4d\x18"),
    ("bzip2", 4, b"1AY&SY"),
    ("tar", 256, b"\0ustar"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Plain,
    Gzip,
    Utf16(&'static Encoding),
}

pub fn refusal(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}

impl Packing {
    pub fn of(start: &[u8]) -> io::Result<Self> {
        let is_archive = |(_, at, sign): &&(_, usize, &[u8])| start.get(*at..).is_some_and(|it| it.starts_with(sign));
        if let Some((name, ..)) = ARCHIVES.iter().find(is_archive) {
            return Err(refusal(&format!("it is a {name} file, not text; unpack it")));
        }
        match (start, Encoding::for_bom(start)) {
            ([0x1f, 0x8b, ..], _) => Ok(Self::Gzip),
            ([0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..], _) => Err(refusal("it is UTF-32; save it as UTF-8")),
            (_, Some((encoding, _))) if encoding != UTF_8 => Ok(Self::Utf16(encoding)),
            ([b'\t'..=b'~', 0, b'\t'..=b'~', 0, ..] | [0, b'\t'..=b'~', 0, b'\t'..=b'~', ..], _) => {
                Err(refusal("it is UTF-16 with no byte-order mark; save it as UTF-8"))
            }
            _ => Ok(Self::Plain),
        }
    }
}

/// Enough to tell the packing. It does not wait for more than the first line, which may come from a slow writer.
pub fn start_of(source: &mut impl Read) -> io::Result<Vec<u8>> {
    let (mut source, mut start) = (BufReader::with_capacity(START, source.take(START as u64)), Vec::new());
    source.read_until(b'\n', &mut start)?;
    start.extend_from_slice(source.buffer());
    Ok(start)
}

/// Without `unmarked`, the bytes of a text that is not UTF-16 are kept.
pub fn text<'a>(
    packing: Packing,
    source: impl Read + Send + 'a,
    unmarked: Option<&'static Encoding>,
) -> io::Result<Text<'a>> {
    let (packing, source): (_, Text) = if packing == Packing::Gzip {
        let mut inflated = Inflated(MultiGzDecoder::new(source));
        let start = start_of(&mut inflated).map_err(|error| io::Error::new(error.kind(), format!("it is {error}")))?;
        (Packing::of(&start)?, Box::new(Cursor::new(start).chain(inflated)))
    } else {
        (packing, Box::new(source))
    };
    let encoding = match (packing, unmarked) {
        (Packing::Plain, None) => return Ok(source),
        (Packing::Gzip, _) => return Err(refusal("it is compressed twice; unpack it")),
        (Packing::Utf16(encoding), _) | (_, Some(encoding)) => encoding,
    };
    let decoder = Some(encoding.new_decoder());
    Ok(Box::new(Decoded { source: BufReader::new(source), decoder, decoded: Cursor::default(), damage: None }))
}

struct Inflated<R>(MultiGzDecoder<R>);

impl<R: Read> Read for Inflated<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).map_err(|error| match error.kind() {
            ErrorKind::InvalidInput | ErrorKind::UnexpectedEof => refusal(&format!("damaged gzip ({error})")),
            _ => error,
        })
    }
}

struct Decoded<R> {
    source: R,
    /// `None` after the end, or after damage.
    decoder: Option<Decoder>,
    decoded: Cursor<String>,
    /// Reported once the text before it has been read.
    damage: Option<io::Error>,
}

impl<R: BufRead> Read for Decoded<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty() {
            let Some(decoder) = &mut self.decoder else { return self.damage.take().map_or(Ok(0), Err) };
            let bytes = self.source.fill_buf()?;
            let (is_last, mut text) = (bytes.is_empty(), String::with_capacity(2 * bytes.len() + 8));
            let (result, count) = decoder.decode_to_string_without_replacement(bytes, &mut text, is_last);
            if let DecoderResult::Malformed(..) = result {
                let (encoding, name) = (decoder.encoding(), decoder.encoding().name());
                self.damage = Some(refusal(&match encoding.is_ascii_compatible() {
                    true => format!("not {name}; save it as \"CSV UTF-8\", or set `encoding`, as to \"windows-1252\""),
                    false => format!("damaged {name}; save it as UTF-8"),
                }));
            }
            self.decoder.take_if(|_| is_last || self.damage.is_some());
            self.source.consume(count);
            self.decoded = Cursor::new(text);
        }
        self.decoded.read(out)
    }
}
