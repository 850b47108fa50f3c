//! The Linux back ends.
//!
//! Both run our own binary once more, as the [`entry`] stage, which applies the last restrictions and then
//! executes the server. Its settings travel in inherited descriptors, so no process list shows a path or a value.

mod bubblewrap;
mod descriptors;
pub mod entry;
mod grants;
mod hidden;
mod landlock;
pub mod ports;
mod probe;
pub mod remount;
mod seccomp;
mod start;

pub use probe::{choose_backend, diagnose};
pub use start::prepare;
