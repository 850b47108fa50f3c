//! Recorded sessions for people and other programs: exports, the timeline page, and where they are written.

pub mod export;
pub mod json;
pub mod output;
pub mod page;

pub use json::JsonList;
