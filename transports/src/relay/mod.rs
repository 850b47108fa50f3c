//! The relay: it pairs a guest's connection with one from its host, and copies ciphertext between them.
//!
//! Each connection, plain or WebSocket, starts as an encrypted [`channel`] that carries a few [`message`]s.
//!
//! ```text
//!  host                          relay                         guest
//!   ├─ Register, token proof ──────►│                             │
//!   ├─ Claim, for each ticket ─────►│◄──────────────────── Call ──┤
//!   │◄─────────────────── Incoming ─┤                             │
//!   ╞═ Answer, on a new connection ►│                             │
//!   │◄══════════════════════ Ready ═╪═ Ready ════════════════════►│
//!   │◄═══════════════ the session's own handshake ═══════════════►│
//! ```

mod address;
mod channel;
pub(crate) mod client;
pub(crate) mod message;
pub(crate) mod server;
#[cfg(test)]
mod tests;
mod token;
mod websocket;

use std::io;

use crate::ConnectError;
pub use address::{RelayAddress, RelayAddressError};
pub use message::Refusal;
pub use server::RelayConfig;

/// On one host's connection.
pub(crate) const MAX_SLOTS: usize = 256;

/// The version of the relay protocol.
const VERSION: u8 = 2;

/// Why a relay is of no use.
#[derive(Debug, thiserror::Error)]
pub enum RelayError {
    /// Its address is not one.
    #[error("{0}")]
    Address(#[from] RelayAddressError),
    /// No connection came about.
    #[error("{0}")]
    Connect(#[from] ConnectError),
    /// The connection broke, or stayed silent.
    #[error("it cannot be reached ({0})")]
    Unreachable(#[from] io::Error),
    /// A web server answered, and did not switch to WebSocket.
    #[error(
        "its web server answered with status {0}: it must pass this path, and WebSocket upgrades, to `mcpwire node --relay`"
    )]
    Http(u16),
    /// Something else listens there.
    #[error("what listens there is not a relay (start one with `mcpwire node --relay`)")]
    NotARelay,
    /// It speaks this other version of the relay protocol.
    #[error("it speaks relay protocol {0} and we speak {VERSION}: upgrade mcpwire on {older}", older = if *.0 < VERSION { "the relay" } else { "this machine" })]
    Version(u8),
    /// It said no.
    #[error("{0}")]
    Refused(#[from] Refusal),
}
