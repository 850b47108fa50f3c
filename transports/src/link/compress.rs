//! Zstandard, for one direction of one connection.
//!
//! Each message is a Zstandard frame of its own, so its length says nothing about any other message. The frame is
//! flushed piece by piece: sending overlaps compressing, and the peer can expand all that counts as sent.

use std::fmt;

use bytes::Bytes;
use zstd_safe::zstd_sys::ZSTD_EndDirective;
use zstd_safe::{CCtx, CParameter, DCtx, DParameter, InBuffer, OutBuffer};

use super::{Side, Violation};

/// A shorter message is a packet or two either way.
pub(super) const MIN_MESSAGE: usize = 2 << 10;
/// Bytes compressed at a time: one Zstandard block, which takes about 2 ms.
const PIECE: usize = 128 << 10;
/// The first piece of a message is shorter, since the link is idle until it is done.
const FIRST_PIECE: usize = 16 << 10;
/// Half of level 8's own table, which keeps it at about 2.5 MB.
const HASH_LOG: u32 = 19;
/// The level's own tables forget text that lies further back than this, such as a file that is sent twice.
const FAR: usize = 1 << 20;
/// The smallest window that Zstandard has.
const MIN_WINDOW_LOG: u32 = 10;

/// How far back the messages of `sender` may refer, as a power of two. The receiver holds that much on top of
/// the `credit` that it grants, so a host, which has many guests, allows less.
pub(super) fn window_log(sender: Side, credit: u64) -> u32 {
    let window = if sender == Side::Host { credit } else { credit / 4 };
    window.max(1 << MIN_WINDOW_LOG).ilog2()
}

/// How hard to compress. The value is Zstandard's level.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    /// As small as zlib's default level makes source code, at ten times its speed.
    Quick = 3,
    /// An eighth smaller than that, at a quarter of the speed. The next gain, of 2%, would take three times as long.
    Thorough = 8,
}

/// Compresses one message.
pub(super) struct Compressor {
    context: CCtx<'static>,
    /// Bytes of the message still to come.
    pub left: usize,
    /// The most that the next piece should hold.
    pub piece: usize,
}

impl Compressor {
    pub fn new(length: usize, window_log: u32, effort: Effort) -> Self {
        let mut context = CCtx::create();
        for parameter in [
            CParameter::CompressionLevel(effort as i32),
            CParameter::WindowLog(window_log),
            CParameter::HashLog(HASH_LOG),
            CParameter::EnableLongDistanceMatching(length > FAR),
        ] {
            context.set_parameter(parameter).expect("the parameter is within Zstandard's range");
        }
        // With the length known, the window and the tables are no larger than this message needs.
        context.set_pledged_src_size(Some(length as u64)).expect("the frame has not begun");
        Self { context, left: length, piece: FIRST_PIECE }
    }

    /// Takes the next bytes of the message.
    pub fn compress(&mut self, piece: &[u8]) -> Bytes {
        (self.left, self.piece) = (self.left - piece.len(), PIECE);
        let end =
            if self.left == 0 { ZSTD_EndDirective::ZSTD_e_end } else { ZSTD_EndDirective::ZSTD_e_flush };
        let (mut input, mut compressed) = (InBuffer::around(piece), Vec::new());
        loop {
            compressed.reserve(zstd_safe::compress_bound(piece.len()));
            let written = compressed.len();
            let mut output = OutBuffer::around_pos(&mut compressed, written);
            let unflushed = self.context.compress_stream2(&mut output, &mut input, end);
            if unflushed.expect("the pieces add up to the pledged length") == 0 {
                return compressed.into();
            }
        }
    }
}

/// Expands the peer's messages. It holds memory only while one is unfinished.
pub(super) struct Expander {
    window_log: u32,
    message: Option<(DCtx<'static>, Vec<u8>)>,
}

impl Expander {
    pub fn new(window_log: u32) -> Self {
        Self { window_log, message: None }
    }

    /// Hands `take` the expansion of `compressed`, a piece at a time, and stops as soon as that refuses.
    /// Zstandard refuses too large a window before it allocates one.
    pub fn expand(
        &mut self,
        compressed: &[u8],
        mut take: impl FnMut(&[u8]) -> Result<(), Violation>,
    ) -> Result<(), Violation> {
        let (mut context, mut piece) = self.message.take().unwrap_or_else(|| {
            let mut context = DCtx::create();
            let limit = DParameter::WindowLogMax(self.window_log);
            context.set_parameter(limit).expect("the parameter is within Zstandard's range");
            (context, Vec::with_capacity(PIECE))
        });
        let mut input = InBuffer::around(compressed);
        loop {
            piece.clear();
            let wanted = context
                .decompress_stream(&mut OutBuffer::around(&mut piece), &mut input)
                .map_err(|_| Violation("compressed data that is damaged, or needs too large a window"))?;
            if !piece.is_empty() {
                take(&piece)?;
            }
            let is_used_up = input.pos() == compressed.len();
            if wanted == 0 {
                return is_used_up.then_some(()).ok_or(Violation("bytes after a compressed message"));
            }
            if is_used_up && piece.len() < piece.capacity() {
                self.message = Some((context, piece));
                return Ok(());
            }
        }
    }
}

impl fmt::Debug for Compressor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Compressor").field("left", &self.left).finish_non_exhaustive()
    }
}

impl fmt::Debug for Expander {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Expander").field("window_log", &self.window_log).finish_non_exhaustive()
    }
}
