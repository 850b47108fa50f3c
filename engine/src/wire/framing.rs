//! Cutting a byte stream into lines.

use bytes::{Buf, Bytes};

use crate::wire::DEFAULT_MAX_MESSAGE;
use crate::wire::message::{PartialEnvelope, Skimmer};

/// Up to here a line's buffer grows by doubling. Beyond, it jumps to the size of the last long line.
const LONG: usize = 32 << 10;
/// From here a line gets a buffer of the default limit. Pages that are never written use no memory, whereas each
/// buffer that it outgrew would stay resident.
const HUGE: usize = 8 << 20;

/// One line of a stream.
#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    /// A whole line, with its line feed.
    Line(Bytes),
    /// A line past the limit, which was discarded as it came.
    TooLarge {
        /// Its length.
        size: usize,
        /// What was seen of its id and type while it was discarded.
        envelope: PartialEnvelope,
    },
}

/// Cuts a stream at its line feeds. The result does not depend on how the stream was chunked.
#[derive(Debug)]
pub struct Framer {
    limit: usize,
    partial: Partial,
    /// The length of the last line that came in pieces, with some room to spare.
    last_length: usize,
}

#[derive(Debug)]
enum Partial {
    Kept(Vec<u8>),
    Discarded { size: usize, skimmer: Box<Skimmer> },
}

impl Framer {
    /// A framer for lines of up to `limit` bytes before the line feed.
    pub fn new(limit: usize) -> Self {
        Self { limit, partial: Partial::Kept(Vec::new()), last_length: 0 }
    }

    /// The longest line that is kept.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// How many bytes of an unfinished line are held.
    pub fn buffered(&self) -> usize {
        if let Partial::Kept(line) = &self.partial { line.len() } else { 0 }
    }

    /// Changes the limit, also for the line under way.
    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// Takes bytes from `chunk` up to the end of a line. `None` means that `chunk` is used up.
    pub fn next(&mut self, chunk: &mut Bytes) -> Option<Frame> {
        let Some(length) = memchr::memchr(b'\n', chunk) else {
            self.extend(chunk);
            chunk.clear();
            return None;
        };
        if self.is_empty() && length <= self.limit {
            return Some(Frame::Line(chunk.split_to(length + 1)));
        }
        self.extend(&chunk[..length]);
        chunk.advance(length + 1);
        Some(self.end_line())
    }

    /// The last line, if the stream ended without a line feed. It is given one.
    pub fn finish(&mut self) -> Option<Frame> {
        (!self.is_empty()).then(|| self.end_line())
    }

    fn is_empty(&self) -> bool {
        matches!(&self.partial, Partial::Kept(line) if line.is_empty())
    }

    fn extend(&mut self, bytes: &[u8]) {
        match &mut self.partial {
            Partial::Kept(line) if line.len() + bytes.len() <= self.limit => {
                let needed = line.len() + bytes.len() + 1;
                if needed > line.capacity() && !bytes.is_empty() {
                    // Long lines come in runs, and growing by steps would copy each of them again.
                    let likely = match needed {
                        ..=LONG => 0,
                        HUGE.. => DEFAULT_MAX_MESSAGE + 1,
                        _ => self.last_length.min(16 * needed),
                    };
                    line.reserve_exact((2 * needed).max(likely).min(self.limit + 1) - line.len());
                }
                line.extend_from_slice(bytes);
            }
            Partial::Kept(line) => {
                let mut skimmer = Box::<Skimmer>::default();
                skimmer.feed(line);
                skimmer.feed(bytes);
                self.partial = Partial::Discarded { size: line.len() + bytes.len(), skimmer };
            }
            Partial::Discarded { size, skimmer } => {
                *size = size.saturating_add(bytes.len());
                skimmer.feed(bytes);
            }
        }
    }

    fn end_line(&mut self) -> Frame {
        match std::mem::replace(&mut self.partial, Partial::Kept(Vec::new())) {
            Partial::Kept(mut line) => {
                line.push(b'\n');
                // Many lines may be held at once, and `ulimit -v` also counts pages that were never written.
                line.shrink_to(2 * line.len().max(HUGE));
                self.last_length = line.len() + line.len() / 8;
                Frame::Line(line.into())
            }
            Partial::Discarded { size, skimmer } => Frame::TooLarge { size, envelope: skimmer.finish() },
        }
    }
}
