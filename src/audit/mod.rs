//! The SQLite record.
