//! The SQLite file that keeps past sessions: its layout, writing, reading, searching and pruning.

mod archive;
pub mod location;
pub(super) mod process;
mod prune;
mod schema;
mod search;
mod writer;

pub use archive::{Archive, Database, Filter, Found};
pub use schema::AuditError;
pub use search::Search;
pub use writer::Writer;
