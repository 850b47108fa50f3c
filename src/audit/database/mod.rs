//! The SQLite file that keeps past sessions: its layout, writing, reading, searching and pruning.

mod archive;
mod blobs;
mod disk;
mod events;
pub mod fingerprint;
mod handle;
pub mod location;
pub(super) mod process;
pub mod prune;
mod schema;
mod search;
mod selection;
mod unseen;
mod writer;

pub use archive::{Archive, Database};
pub use events::{Filter, Found};
pub use schema::AuditError;
pub use search::Search;
pub use selection::Selection;
pub use unseen::Unseen;
pub use writer::Writer;
