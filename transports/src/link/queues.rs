//! A session's bytes in each direction, counted from its start.

use std::collections::VecDeque;

use bytes::{Buf, Bytes, BytesMut};

use super::{ACKS_PER_WINDOW, Violation};

/// The most bytes that may be sent and not yet consumed: 200 MB/s at a round trip of 40 ms. It bounds both
/// the sender's replay buffer and the receiver's queue. A host may grant its guest less.
pub const WINDOW: u64 = 8 << 20;

/// Shorter pieces are copied, so that a few bytes never keep a large buffer alive.
const SMALL: usize = 8 << 10;

#[derive(Debug, Default)]
pub(super) struct Outbox {
    window: u64,
    /// From `acked` to `sent`: kept in case the connection dies.
    replay: VecDeque<Bytes>,
    unsent: VecDeque<Bytes>,
    acked: u64,
    sent: u64,
    backlog: usize,
}

impl Outbox {
    pub fn new(window: u64) -> Self {
        Self { window, ..Self::default() }
    }

    pub fn push(&mut self, bytes: Bytes) {
        if !bytes.is_empty() {
            self.backlog += bytes.len();
            self.unsent.push_back(bytes);
        }
    }

    pub fn backlog(&self) -> usize {
        self.backlog
    }

    /// Whether the peer has yet to acknowledge anything.
    pub fn is_owing(&self) -> bool {
        self.backlog > 0 || self.acked < self.sent
    }

    pub fn sendable(&self) -> usize {
        self.backlog.min((self.acked + self.window).saturating_sub(self.sent) as usize)
    }

    /// The lengths of the queued messages. Of the first, only what has not been sent.
    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        self.unsent.iter().map(Bytes::len)
    }

    /// Hands out the next `count` bytes, which must be [`Self::sendable`].
    pub fn send(&mut self, mut count: usize, mut emit: impl FnMut(&Bytes)) {
        self.backlog -= count;
        self.sent += count as u64;
        while count > 0
            && let Some(mut chunk) = self.unsent.pop_front()
        {
            if chunk.len() > count {
                self.unsent.push_front(chunk.split_off(count));
            }
            count -= chunk.len();
            emit(&chunk);
            self.replay.push_back(chunk);
        }
    }

    /// Returns whether that is news.
    pub fn acknowledge(&mut self, taken: u64) -> Result<bool, Violation> {
        self.check(taken)?;
        let mut count = (taken - self.acked) as usize;
        while let Some(chunk) = self.replay.pop_front_if(|chunk| chunk.len() <= count) {
            count -= chunk.len();
        }
        if let Some(chunk) = self.replay.front_mut() {
            chunk.advance(count);
        }
        // The last of a large message is acknowledged only after a delay, and would keep all of it alive.
        let step = self.window / ACKS_PER_WINDOW;
        if taken - self.acked >= step && self.sent - taken < step && self.backlog == 0 {
            self.replay.iter_mut().for_each(|chunk| *chunk = Bytes::copy_from_slice(chunk));
        }
        Ok(std::mem::replace(&mut self.acked, taken) < taken)
    }

    /// Queues again everything after the first `received` bytes.
    pub fn rewind(&mut self, received: u64) -> Result<(), Violation> {
        self.check(received)?;
        let mut count = (self.sent - received) as usize;
        self.backlog += count;
        self.sent = received;
        while count > 0
            && let Some(mut chunk) = self.replay.pop_back()
        {
            if chunk.len() > count {
                self.replay.push_back(chunk.split_to(chunk.len() - count));
            }
            count -= chunk.len();
            self.unsent.push_front(chunk);
        }
        Ok(())
    }

    pub fn discard_unsent(&mut self) {
        self.unsent = VecDeque::new();
        self.backlog = 0;
    }

    fn check(&self, offset: u64) -> Result<(), Violation> {
        let possible = (self.acked..=self.sent).contains(&offset);
        possible.then_some(()).ok_or(Violation("an acknowledgement of bytes that are not in flight"))
    }
}

#[derive(Debug, Default)]
pub(super) struct Inbox {
    window: u64,
    chunks: VecDeque<Bytes>,
    /// Small pieces that come after `chunks`.
    tail: BytesMut,
    pub received: u64,
    pub taken: u64,
}

impl Inbox {
    pub fn new(window: u64) -> Self {
        Self { window, ..Self::default() }
    }

    pub fn push(&mut self, bytes: Bytes) -> Result<(), Violation> {
        self.check_credit(bytes.len())?;
        let first = self.is_empty();
        self.received += bytes.len() as u64;
        if bytes.len() < SMALL && !first {
            self.tail.extend_from_slice(&bytes);
        } else {
            let tail = self.take_tail();
            self.chunks.extend(tail);
            self.chunks.push_back(bytes);
        }
        Ok(())
    }

    pub fn push_copy(&mut self, bytes: &[u8]) -> Result<(), Violation> {
        self.check_credit(bytes.len())?;
        self.push(Bytes::copy_from_slice(bytes))
    }

    pub fn pop(&mut self) -> Option<Bytes> {
        let chunk = self.chunks.pop_front().or_else(|| self.take_tail())?;
        self.taken += chunk.len() as u64;
        Some(chunk)
    }

    pub fn is_empty(&self) -> bool {
        self.received == self.taken
    }

    /// Whether so much was consumed since `acked` that the peer should not wait for the delayed ack.
    pub fn is_worth_an_ack(&self, acked: u64) -> bool {
        self.taken - acked >= self.window.div_ceil(ACKS_PER_WINDOW)
    }

    fn check_credit(&self, length: usize) -> Result<(), Violation> {
        let fits = self.received + length as u64 <= self.taken + self.window;
        fits.then_some(()).ok_or(Violation("more data than its credit"))
    }

    fn take_tail(&mut self) -> Option<Bytes> {
        (!self.tail.is_empty()).then(|| std::mem::take(&mut self.tail).freeze())
    }
}
