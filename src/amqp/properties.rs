//! What must hold for any bytes from a broker.

use std::io::Cursor;

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{
    frames::{Frames, Messages},
    sections::Sections,
};

/// True if `input` is a message, or frames that carry one. Where the network cuts the frames must not matter.
pub fn check(input: &[u8]) -> bool {
    let read = |stream: &mut (dyn AsyncRead + Unpin)| {
        let (messages, mut passed) = (Messages::default(), Vec::new());
        let stream = Cursor::new(b"AMQP\0\x01\0\0").chain(stream);
        let is_whole = Frames::new(stream, &messages).read_to_end(&mut passed).now_or_never().unwrap().is_ok();
        assert!(passed.len() <= input.len() + 8);
        (is_whole, passed, messages.lock().clone())
    };
    let (start, end) = input.split_at(input.len() / 2);
    let result = read(&mut &*input);
    assert_eq!(read(&mut start.chain(end)), result);
    let messages = result.2.into_values().chain([Bytes::copy_from_slice(input)]);
    messages.filter(|message| Sections::of(message.clone()).is_ok()).count() > 0
}
