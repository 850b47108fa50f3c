//! MCP authorization: OAuth 2.1 with discovery and registration.
//!
//! [`log_in`] is the only part that involves a person, and it ends by saving a login in a [`Store`]. A
//! [`Remote`](crate::Remote) reads its token from there and refreshes it, and never opens a browser.

mod callback;
mod challenge;
mod client;
mod discovery;
mod error;
mod flows;
mod keeper;
mod login;
mod network;
mod probe;
mod store;

pub(crate) use self::challenge::Challenge;
pub use self::error::OauthError;
pub(crate) use self::keeper::Keeper;
pub use self::login::{Instruction, Options, Outcome, log_in, log_out};
pub use self::store::{Grant, LoginFile, Store};

/// The `Authorization` value for an access token.
pub(crate) fn bearer(token: &str) -> Option<hyper::header::HeaderValue> {
    format!("Bearer {token}").try_into().ok()
}

/// Milliseconds since the Unix epoch.
fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}
