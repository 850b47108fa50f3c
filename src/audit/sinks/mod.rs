//! The places where a running session is written down.

pub(super) mod sqlite;
pub(super) mod terminal;
pub mod text_log;
pub(super) mod wirelog;
