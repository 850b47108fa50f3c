//! The record of past sessions: its rows, the SQLite file that keeps them, and the ways to show them.

mod archive;
pub mod event;
pub mod export;
mod json;
pub mod line;
pub mod location;
mod needle;
pub mod output;
pub mod page;
mod process;
mod prune;
mod schema;
mod session;
pub mod when;
mod writer;

pub use archive::{Archive, Database, Filter, Found};
pub use json::JsonList;
pub use needle::Needle;
pub use schema::AuditError;
pub use session::{SessionRow, SessionSettings};
pub use writer::Writer;
