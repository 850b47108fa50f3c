//! Noise records over a stream that has no encryption of its own: a 16-bit length, then ciphertext.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use smol::io::{AsyncRead, AsyncWrite};
use snow::{HandshakeState, TransportState};

use super::noise::{Identities, Target};
use super::{Connection, Path, SecureStream, noise};

const BINDING: &[u8] = b"mcpwire records";
const LENGTH: usize = 2;
const TAG: usize = 16;
const MAX_PLAIN: usize = u16::MAX as usize - TAG;
/// A peer is unauthenticated until its first record decrypts, and gets no more of our memory than this.
const MAX_FIRST_RECORD: usize = 16 << 10;
/// Chunks shorter than this share a record.
const GATHER: usize = 4 << 10;
/// Ciphertext made for one write.
const BATCH: usize = 128 << 10;

thread_local! {
    /// Every connection's ciphertext passes through here, so an idle one holds no buffer.
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; 2 * BATCH].into());
}

impl Connection {
    /// The guest's end of `stream`.
    pub async fn initiate<S>(mut stream: S, target: Target, path: Path) -> io::Result<Self>
    where
        S: AsyncRead + AsyncWrite + Unpin + 'static,
    {
        let (state, handshake) = noise::initiate(&mut stream, target, BINDING).await?;
        Ok(Self::new(Records::new(stream, state, usize::MAX)?, handshake, path))
    }

    /// The host's end of `stream`.
    pub async fn respond<S>(mut stream: S, identities: &impl Identities, path: Path) -> io::Result<Self>
    where
        S: AsyncRead + AsyncWrite + Unpin + 'static,
    {
        let (state, handshake) = noise::respond(&mut stream, identities, BINDING).await?;
        Ok(Self::new(Records::new(stream, state, MAX_FIRST_RECORD)?, handshake, path))
    }
}

struct Records<S> {
    stream: S,
    cipher: TransportState,
    max_record: usize,
    /// The start of a record whose end has not arrived.
    partial: Vec<u8>,
    opened: VecDeque<Bytes>,
    /// Ciphertext that the stream had no room for.
    unwritten: Bytes,
}

impl<S> Records<S> {
    fn new(stream: S, state: HandshakeState, max_record: usize) -> io::Result<Self> {
        let cipher = state.into_transport_mode().map_err(io::Error::other)?;
        let (partial, opened, unwritten) = Default::default();
        Ok(Self { stream, cipher, max_record, partial, opened, unwritten })
    }

    /// Decrypts the whole records in `input`, and returns what is left.
    fn open<'a>(&mut self, mut input: &'a [u8]) -> io::Result<&'a [u8]> {
        while let Some((length, rest)) = input.split_first_chunk::<LENGTH>() {
            let length = usize::from(u16::from_be_bytes(*length));
            if length > self.max_record {
                return Err(io::ErrorKind::InvalidData.into());
            }
            let Some((record, rest)) = rest.split_at_checked(length) else { break };
            // With room for the tag too, snow decrypts in place.
            let mut plain = vec![0; length];
            let count = self.cipher.read_message(record, &mut plain).map_err(io::Error::other)?;
            plain.truncate(count);
            self.opened.push_back(plain.into());
            self.max_record = usize::MAX;
            input = rest;
        }
        Ok(input)
    }

    /// Encrypts from the front of `chunks` into `out`, and returns how much of it is filled.
    fn seal(&mut self, chunks: &mut VecDeque<Bytes>, out: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < BATCH
            && let Some(mut plain) = chunks.pop_front()
        {
            if plain.len() > MAX_PLAIN {
                chunks.push_front(plain.split_off(MAX_PLAIN));
            } else if plain.len() < GATHER && chunks.front().is_some_and(|next| next.len() < GATHER) {
                let next = chunks.pop_front().unwrap_or_default();
                chunks.push_front([plain, next].concat().into());
                continue;
            }
            let (length, record) = out[filled..].split_at_mut(LENGTH);
            let count = self.cipher.write_message(&plain, record).map_err(io::Error::other)?;
            length.copy_from_slice(&(count as u16).to_be_bytes());
            filled += LENGTH + count;
        }
        Ok(filled)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> SecureStream for Records<S> {
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        loop {
            if let Some(plain) = self.opened.pop_front() {
                return Poll::Ready(Ok(plain));
            }
            ready!(SCRATCH.with_borrow_mut(|scratch| {
                let held = self.partial.len();
                let count = ready!(Pin::new(&mut self.stream).poll_read(cx, &mut scratch[held..]))?;
                if count == 0 {
                    return Poll::Ready(Err(io::Error::from(io::ErrorKind::UnexpectedEof)));
                }
                scratch[..held].copy_from_slice(&self.partial);
                self.partial = self.open(&scratch[..held + count])?.to_vec();
                Poll::Ready(Ok(()))
            }))?;
        }
    }

    fn poll_send(&mut self, cx: &mut Context<'_>, chunks: &mut VecDeque<Bytes>) -> Poll<io::Result<()>> {
        loop {
            while !self.unwritten.is_empty() {
                let count = ready!(Pin::new(&mut self.stream).poll_write(cx, &self.unwritten))?;
                if count == 0 {
                    return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
                }
                self.unwritten.advance(count);
            }
            self.unwritten = Bytes::new();
            if chunks.is_empty() {
                return Pin::new(&mut self.stream).poll_flush(cx);
            }
            SCRATCH.with_borrow_mut(|scratch| {
                let filled = self.seal(chunks, scratch)?;
                let written = match Pin::new(&mut self.stream).poll_write(cx, &scratch[..filled])? {
                    Poll::Ready(count) => count,
                    Poll::Pending => 0,
                };
                self.unwritten = Bytes::copy_from_slice(&scratch[written..filled]);
                io::Result::Ok(())
            })?;
        }
    }
}
