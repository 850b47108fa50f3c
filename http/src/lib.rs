//! MCP over HTTP, as endpoints for the mcpwire driver.
//!
//! The engine knows only lines of JSON-RPC. This crate carries those lines over HTTP, in either direction:
//!
//! - [`Remote`] is a server at a URL. It speaks Streamable HTTP in every revision and the old HTTP+SSE, with the
//!   user's headers or the tokens that [`oauth`] obtained.
//! - [`HttpListener`] gives local clients a URL, behind a token.
//!
//! Each direction keeps its session and revision logic in a state machine with no I/O, beside a thin layer of hyper.
//! Everything runs on the driver's thread, inside `mcpwire_transports::task::scope`.

#![forbid(unsafe_code)]

mod address;
mod agent;
mod client;
#[doc(hidden)]
pub mod fuzzing;
mod jar;
mod listener;
mod message;
mod metadata;
pub mod oauth;
mod post;

use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use smol::{Async, Timer};

pub use address::{Address, AddressError, has_secret_name};
pub use agent::SendError;
pub use client::{Audience, FAILED, LOGIN_NEEDED, Remote};
pub use listener::{HttpListener, ListenOptions};
pub use post::{Posted, Poster};

const JSON: &str = "application/json";
const EVENT_STREAM: &str = "text/event-stream";
const ACCEPT_RETRY: Duration = Duration::from_millis(20);

/// `N` bytes from the system's secure generator, in hex.
fn random_hex<const N: usize>() -> String {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a random source");
    hex::encode(bytes)
}

/// The next connection. An error most likely means that descriptors ran out, so it waits for some to be free again.
async fn next_connection(socket: &Async<TcpListener>) -> Async<TcpStream> {
    loop {
        if let Ok((stream, _)) = socket.accept().await {
            return stream;
        }
        Timer::after(ACCEPT_RETRY).await;
    }
}

/// A header's value, if it is there and is text.
fn header_text(headers: &hyper::HeaderMap, name: impl hyper::header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// The content type without its parameters, in lower case.
fn media_type(headers: &hyper::HeaderMap) -> String {
    let whole = header_text(headers, hyper::header::CONTENT_TYPE).unwrap_or_default();
    whole.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// The start of a server's own words, on one line, for an error message.
fn excerpt(text: &[u8]) -> String {
    const LONGEST: usize = 200;
    let words = String::from_utf8_lossy(&text[..text.len().min(64 * LONGEST)]).into_owned();
    // Only whole words are kept, since a secret that was cut short would no longer be recognised.
    let mut room = LONGEST;
    let fits = |word: &&str| room.checked_sub(word.len() + 1).inspect(|left| room = *left).is_some();
    words.split_whitespace().take_while(fits).collect::<Vec<_>>().join(" ")
}
