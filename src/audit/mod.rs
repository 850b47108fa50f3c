//! The record of past sessions: its rows, the SQLite file that keeps them, and the ways to show them.

pub mod event;
pub mod line;
pub mod location;
pub mod private;
mod schema;
mod session;
mod writer;

pub use schema::AuditError;
pub use session::{SessionRow, SessionSettings};
pub use writer::Writer;
