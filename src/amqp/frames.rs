//! Stands between a broker and the library, and takes the messages out of the frames.
//!
//! The library would decode a message's annotations and properties with no limit on their depth, which overflows the
//! stack, and it forgets the bytes of what it cannot read. So it gets each transfer empty, and [`Messages`] the content.

use std::{
    collections::HashMap,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::{Buf as _, BufMut as _, Bytes, BytesMut};
use fe2o3_amqp::{connection::DEFAULT_MAX_FRAME_SIZE, types::performatives::Transfer};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::encoded::{described, is_descriptor, is_within, split_value};

/// Of a protocol's header, and of a frame's.
const HEADER: usize = 8;
const READ_AT_ONCE: usize = 32 << 10;
/// For what a frame says of the connection or a link.
const DEPTH_LIMIT: usize = 32;

/// The encoded messages that have arrived whole and are not yet taken, by the id of their delivery.
pub type Messages = Arc<Mutex<HashMap<u32, Bytes>>>;

#[derive(Debug)]
pub struct Frames<S> {
    stream: S,
    messages: Messages,
    has_begun: bool,
    unread: BytesMut,
    /// What the library has yet to read.
    passed: BytesMut,
    /// A connection has one link, so one message arrives at a time.
    arriving: Option<(u32, Vec<u8>)>,
}

impl<S> Frames<S> {
    pub fn new(stream: S, messages: &Messages) -> Self {
        let (unread, passed) = Default::default();
        Self { stream, messages: messages.clone(), has_begun: false, unread, passed, arriving: None }
    }

    /// False if more must be read first.
    fn pass_one(&mut self) -> io::Result<bool> {
        let Some(mut header) = self.unread.get(..HEADER) else { return Ok(false) };
        // The library says what is wrong with a first header that is not AMQP's.
        if !std::mem::replace(&mut self.has_begun, true) || header.starts_with(b"AMQP") {
            self.passed.put(self.unread.split_to(HEADER));
            return Ok(true);
        }
        let (size, body_at) = (header.get_u32() as usize, 4 * usize::from(header.get_u8()));
        if size > DEFAULT_MAX_FRAME_SIZE as usize || !(HEADER..=size).contains(&body_at) {
            return Err(io::Error::other("the broker sent a frame of an impossible size"));
        } else if self.unread.len() < size {
            return Ok(false);
        }
        let frame = self.unread.split_to(size).freeze();
        let kept = body_at + self.take_message(frame.slice(body_at..))?;
        self.passed.put_u32(kept as u32);
        self.passed.put(&frame[4..kept]);
        Ok(true)
    }

    /// Gives how much of a frame's body is left for the library.
    fn take_message(&mut self, mut body: Bytes) -> io::Result<usize> {
        if body.is_empty() {
            return Ok(0);
        }
        let performative = split_value(&mut body).filter(|value| is_within(value, DEPTH_LIMIT)).ok_or_else(|| {
            io::Error::other(format!("the broker sent a frame that is damaged, or nested over {DEPTH_LIMIT} deep"))
        })?;
        if described(&performative).is_some_and(|(name, _)| is_descriptor(&name, 0x14, "amqp:transfer:list")) {
            let Transfer { delivery_id, more, aborted, .. } =
                serde_amqp::from_slice(&performative).map_err(io::Error::other)?;
            let (id, mut message) = self.arriving.take().unwrap_or((delivery_id.unwrap_or_default(), Vec::new()));
            message.extend_from_slice(&body);
            if more && !aborted {
                self.arriving = Some((id, message));
            } else if !aborted {
                self.messages.lock().insert(id, message.into());
            }
        }
        Ok(performative.len())
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Frames<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, out: &mut ReadBuf) -> Poll<io::Result<()>> {
        while self.passed.is_empty() && !self.pass_one()? {
            let mut space = [const { std::mem::MaybeUninit::uninit() }; READ_AT_ONCE];
            let mut read = ReadBuf::uninit(&mut space);
            ready!(Pin::new(&mut self.stream).poll_read(context, &mut read))?;
            if read.filled().is_empty() {
                return Poll::Ready(Ok(()));
            }
            self.unread.put(read.filled());
        }
        let count = self.passed.len().min(out.remaining());
        out.put_slice(&self.passed.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Frames<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
