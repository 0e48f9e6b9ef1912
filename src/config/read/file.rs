//! Reads a small file as people save it: with a byte-order mark, as UTF-16, with any kind of line ending.

use std::{fs::File, io::Read, path::Path};

const LARGEST: usize = 1 << 20;

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(LARGEST as u64 + 1).read_to_end(&mut bytes));
    match read {
        Ok(..=LARGEST) => Ok(bytes),
        Ok(_) => Err("it is larger than 1MiB".into()),
        Err(error) => Err(error.to_string()),
    }
}

/// Lines end in `\n` alone.
pub fn read_text(path: &Path) -> Result<String, String> {
    let text = match read_bytes(path)?.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        bytes => str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
            let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
            format!("line {line} is not UTF-8; save the file as UTF-8")
        })?,
    };
    if text.contains('\0') {
        return Err("it holds NUL bytes, as UTF-16 without a byte-order mark does; save it as UTF-8".into());
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd) = bytes.as_chunks();
    let text: Option<String> = char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).collect();
    text.filter(|_| odd.is_empty()).ok_or_else(|| "it is damaged UTF-16; save it as UTF-8".into())
}
