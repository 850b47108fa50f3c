//! JSON-RPC messages: reading them, and writing our own.

pub(crate) mod compose;
mod envelope;
mod fold;
mod id;
mod method;
mod request;
mod skim;
pub(crate) mod strict;

pub(crate) use envelope::{Envelope, Shape};
pub(crate) use fold::{fold, folds_to};
pub(crate) use id::Id;
pub(crate) use method::{Known, Method};
pub(crate) use request::{META_CAPABILITIES, META_CLIENT, META_SUBSCRIPTION, META_VERSION, Request};
pub use skim::Glimpse;
pub(crate) use skim::Skimmer;

/// The longest id, method or tool name. Tables keep these after the message itself is gone.
pub(crate) const MAX_NAME: usize = 4096;
