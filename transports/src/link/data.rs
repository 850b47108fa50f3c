//! A session's bytes as the data frames of one connection, plain or compressed.
//!
//! Offsets, credit and replay all count uncompressed bytes, so a new connection starts afresh, even inside a message.

use std::collections::VecDeque;
use std::time::Instant;

use bytes::{BufMut, Bytes, BytesMut};

use super::compress::{Compressor, Expander, MIN_MESSAGE, window_log};
use super::queues::{Inbox, Outbox};
use super::speed::Speed;
use super::{Frame, Side, Violation, WINDOW, frame};

/// Data in one frame. Pings and acknowledgements wait behind no more than this.
pub(super) const MAX_DATA: usize = 256 << 10;
/// Shorter chunks are copied behind their header, and longer ones go out as they are.
pub(super) const INLINE: usize = 4 << 10;

/// The compression window in each direction, as a power of two.
#[derive(Debug, Clone, Copy)]
pub(super) struct Windows {
    send: u32,
    receive: u32,
}

impl Windows {
    pub fn new(side: Side, guest_credit: u64) -> Self {
        let (host, guest) = (window_log(Side::Host, WINDOW), window_log(Side::Guest, guest_credit));
        match side {
            Side::Host => Self { send: host, receive: guest },
            Side::Guest => Self { send: guest, receive: host },
        }
    }
}

/// By default it neither compresses nor expands.
#[derive(Debug, Default)]
pub(super) struct DataCodec {
    send_window: Option<u32>,
    /// Present while the first message in the outbox is partly compressed.
    compressor: Option<Compressor>,
    expander: Option<Expander>,
    pub speed: Speed,
}

impl DataCodec {
    pub fn new(windows: Option<Windows>) -> Self {
        Self {
            send_window: windows.map(|windows| windows.send),
            expander: windows.map(|windows| Expander::new(windows.receive)),
            ..Self::default()
        }
    }

    /// Writes one data frame, from an `outbox` that has something sendable. `buffer` is to follow `out`.
    pub fn transmit(
        &mut self,
        outbox: &mut Outbox,
        now: Instant,
        buffer: &mut BytesMut,
        out: &mut VecDeque<Bytes>,
    ) {
        let mut count = self.plain_length(outbox, now);
        if let Some(compressor) = &mut self.compressor {
            count = outbox.sendable().min(compressor.piece).min(compressor.left);
            outbox.send(count, |piece| Frame::Compressed(compressor.compress(piece)).encode(buffer));
            self.compressor.take_if(|compressor| compressor.left == 0);
        } else {
            buffer.put_slice(&frame::data_header(count));
            outbox.send(count, |chunk| {
                if chunk.len() < INLINE {
                    return buffer.put_slice(chunk);
                }
                out.extend((!buffer.is_empty()).then(|| buffer.split().freeze()));
                out.push_back(chunk.clone());
            });
        }
        if self.speed.handle_sent(count) {
            Frame::Mark.encode(buffer);
        }
    }

    pub fn expand(&mut self, compressed: &[u8], inbox: &mut Inbox) -> Result<(), Violation> {
        let expander = self.expander.as_mut().ok_or(Violation("compression that was not agreed"))?;
        expander.expand(compressed, |piece| inbox.push_copy(piece))
    }

    /// How many bytes to send as they are. If none, there is a compressor for the first message afterwards.
    fn plain_length(&mut self, outbox: &Outbox, now: Instant) -> usize {
        let most = outbox.sendable().min(MAX_DATA);
        let Some(window_log) = self.send_window else { return most };
        if self.compressor.is_some() {
            return 0;
        }
        let mut count = 0;
        for length in outbox.lengths() {
            if length < MIN_MESSAGE && count < most {
                count += length;
                continue;
            }
            // A larger message starts a frame of its own.
            if count == 0 {
                count = self.speed.plan(length, now);
                self.compressor =
                    (count == 0).then(|| Compressor::new(length, window_log, self.speed.effort()));
            }
            break;
        }
        count.min(most)
    }
}
