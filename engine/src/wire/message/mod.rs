//! JSON-RPC messages: reading them, and writing our own.

pub mod compose;
mod envelope;
mod fold;
mod id;
mod method;
mod request;
mod skim;
pub(crate) mod strict;

pub use envelope::Outcome;
pub(crate) use envelope::{Envelope, Shape, has_task_failed};
pub(crate) use fold::{fold, folds_to};
pub use id::Id;
pub use method::Side;
pub(crate) use method::{Known, List, Method};
pub use request::{META_CAPABILITIES, META_SUBSCRIPTION, META_VERSION};
pub(crate) use request::{META_CLIENT, Request, short_text};
pub use skim::PartialEnvelope;
pub(crate) use skim::{Skimmer, StrayLines};

/// The longest id, method or tool name. Tables keep these after the message itself is gone.
pub(crate) const MAX_NAME: usize = 4096;
