//! The link's frames: a kind byte, a 24-bit length and a body. `docs/how-it-works/protocol.md` lists them.

use bytes::{Buf, BufMut, Bytes, BytesMut};

use super::reason::MAX_CONTROL_BODY;
use super::{CloseReason, Hello, Welcome};

const HEADER: usize = 4;

const HELLO: u8 = 1;
const WELCOME: u8 = 2;
const DATA: u8 = 3;
const ACK: u8 = 4;
const PING: u8 = 5;
const PONG: u8 = 6;
const CLOSE: u8 = 7;
const CLOSE_ACK: u8 = 8;
const COMPRESSED: u8 = 9;
const MARK: u8 = 10;
const MARK_ACK: u8 = 11;

/// One unit of the link protocol.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Frame {
    /// The guest's first frame on each connection.
    Hello(Hello),
    /// The host's first frame, unless it refuses with [`Frame::Close`].
    Welcome(Welcome),
    /// The next bytes of the session. One frame on the wire may be decoded as several.
    Data(Bytes),
    /// This many bytes have been consumed: they need not be kept, and a window's worth more may follow.
    Ack(u64),
    /// Asks for a [`Frame::Pong`].
    Ping,
    /// Answers a [`Frame::Ping`].
    Pong,
    /// The session is over.
    Close(CloseReason),
    /// The [`Frame::Close`] arrived, and so did everything before it.
    CloseAck,
    /// The next bytes of the session, as part of a Zstandard frame. It too may be decoded as several.
    Compressed(Bytes),
    /// Asks for a [`Frame::MarkAck`], to time the data before it.
    Mark,
    /// The [`Frame::Mark`] arrived.
    MarkAck,
}

/// The peer sent something that the protocol does not allow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Violation(pub &'static str);

impl Frame {
    /// Appends the frame to `out`.
    pub fn encode(&self, out: &mut BytesMut) {
        let start = out.len();
        out.put_u32(0);
        match self {
            Self::Hello(hello) => hello.encode(out),
            Self::Welcome(welcome) => welcome.encode(out),
            Self::Data(bytes) | Self::Compressed(bytes) => out.put_slice(bytes),
            Self::Ack(taken) => out.put_u64(*taken),
            Self::Close(reason) => reason.encode(out),
            Self::Ping | Self::Pong | Self::CloseAck | Self::Mark | Self::MarkAck => {}
        }
        let header = header(self.kind(), out.len() - start - HEADER);
        out[start..start + HEADER].copy_from_slice(&header);
    }

    fn kind(&self) -> u8 {
        match self {
            Self::Hello(_) => HELLO,
            Self::Welcome(_) => WELCOME,
            Self::Data(_) => DATA,
            Self::Ack(_) => ACK,
            Self::Ping => PING,
            Self::Pong => PONG,
            Self::Close(_) => CLOSE,
            Self::CloseAck => CLOSE_ACK,
            Self::Compressed(_) => COMPRESSED,
            Self::Mark => MARK,
            Self::MarkAck => MARK_ACK,
        }
    }

    fn decode_control(kind: u8, mut body: &[u8]) -> Option<Self> {
        Some(match kind {
            HELLO => Self::Hello(Hello::decode(body)?),
            WELCOME => Self::Welcome(Welcome::decode(body)?),
            ACK => Self::Ack(body.try_get_u64().ok()?),
            PING => Self::Ping,
            PONG => Self::Pong,
            CLOSE => Self::Close(CloseReason::decode(body)?),
            CLOSE_ACK => Self::CloseAck,
            MARK => Self::Mark,
            MARK_ACK => Self::MarkAck,
            _ => return None,
        })
    }
}

pub(super) fn data_header(length: usize) -> [u8; HEADER] {
    header(DATA, length)
}

fn header(kind: u8, length: usize) -> [u8; HEADER] {
    let [_, high, middle, low] = (length as u32).to_be_bytes();
    [kind, high, middle, low]
}

/// Cuts one connection's bytes into frames. Data passes through as it arrives, without a copy.
#[derive(Debug, Default)]
pub struct Decoder {
    /// A header or control frame that is not whole yet.
    partial: Vec<u8>,
    data_left: usize,
    is_compressed: bool,
}

impl Decoder {
    /// Takes the next frame off the front of `input`. `None` means that `input` is used up.
    pub fn next(&mut self, input: &mut Bytes) -> Result<Option<Frame>, Violation> {
        while !input.is_empty() {
            if self.data_left > 0 {
                let data = input.split_to(self.data_left.min(input.len()));
                self.data_left -= data.len();
                return Ok(Some(if self.is_compressed {
                    Frame::Compressed(data)
                } else {
                    Frame::Data(data)
                }));
            }
            if !self.fill(input, HEADER) {
                break;
            }
            let kind = self.partial[0];
            let length = u32::from_be_bytes([0, self.partial[1], self.partial[2], self.partial[3]]) as usize;
            if matches!(kind, DATA | COMPRESSED) {
                (self.data_left, self.is_compressed) = (length, kind == COMPRESSED);
                self.partial.clear();
            } else if length > MAX_CONTROL_BODY {
                return Err(Violation("an oversized frame"));
            } else if self.fill(input, HEADER + length) {
                let frame = Frame::decode_control(kind, &self.partial[HEADER..]);
                self.partial.clear();
                return frame.map(Some).ok_or(Violation("an unreadable frame"));
            }
        }
        Ok(None)
    }

    fn fill(&mut self, input: &mut Bytes, length: usize) -> bool {
        let count = length.saturating_sub(self.partial.len()).min(input.len());
        self.partial.extend_from_slice(&input[..count]);
        input.advance(count);
        self.partial.len() >= length
    }
}
