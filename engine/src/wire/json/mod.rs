//! JSON read in place.
//!
//! A firewall must know where each value stands in the bytes it forwards, must keep number text and
//! member order, and must not pay for a tree to pass a megabyte of text. So a line is checked once
//! into a [`Document`], whose [`Value`]s are only ranges of it, and is changed by [`Edits`].
//! Whatever has to become an owned value is `serde_json`'s job.

mod check;
mod edit;
mod string;
mod value;

pub use check::{Dialect, Document, JsonError};
pub use edit::Edits;
pub(crate) use string::{decode_escape, escaped_bytes, first_block};
pub use string::{quote, unescape};
pub use value::{Kind, Member, Value};
