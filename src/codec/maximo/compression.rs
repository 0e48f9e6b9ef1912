//! zlib and gzip, told apart by their first bytes.

use std::io::Read;

use flate2::bufread::{GzEncoder, MultiGzDecoder, ZlibDecoder, ZlibEncoder};

use crate::config::Compression;

pub fn detect(bytes: &[u8]) -> Compression {
    match *bytes {
        [0x1f, 0x8b, ..] => Compression::Gzip,
        [first, second, ..] if first & 0x8f == 8 && u16::from_be_bytes([first, second]) % 31 == 0 => Compression::Zlib,
        _ => Compression::None,
    }
}

pub fn inflate(compression: Compression, bytes: Vec<u8>, limit: u64) -> Result<Vec<u8>, String> {
    let reader: Box<dyn Read> = match compression {
        Compression::None => return Ok(bytes),
        Compression::Zlib => Box::new(ZlibDecoder::new(&bytes[..])),
        Compression::Gzip => Box::new(MultiGzDecoder::new(&bytes[..])),
    };
    // Enough for most small payloads, which spares them the growing.
    let mut inflated = Vec::with_capacity(4096);
    match reader.take(limit + 1).read_to_end(&mut inflated) {
        Ok(size) if size as u64 > limit => Err(format!(
            "the payload inflates to more than the queue's max_message_size of {limit} bytes; shorten it or raise the limit"
        )),
        Ok(_) => {
            // The engine is told the length, and the buffer may have grown to twice that.
            inflated.shrink_to_fit();
            Ok(inflated)
        }
        Err(error) => Err(format!("the envelope's compressed payload is damaged: {error}")),
    }
}

pub fn deflate(compression: Compression, bytes: &[u8]) -> Vec<u8> {
    let level = flate2::Compression::default();
    let mut reader: Box<dyn Read> = match compression {
        Compression::None => return bytes.into(),
        Compression::Zlib => Box::new(ZlibEncoder::new(bytes, level)),
        Compression::Gzip => Box::new(GzEncoder::new(bytes, level)),
    };
    let mut deflated = Vec::new();
    reader.read_to_end(&mut deflated).expect("compressing from memory to memory does not fail");
    deflated
}
