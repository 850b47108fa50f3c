//! Drives the mcpwire engine over stdio, child processes and tunnels.
//!
//! [`drive`] is the one loop behind every command. It runs on one thread, makes no decision of its
//! own, and differs from use to use only in the [`ends`] that are plugged into it.

mod clock;
mod deadline;
mod driver;
pub mod ends;
mod operator;
mod signals;

pub use driver::{Clients, PinStore, Wiring, drive};
pub use mcpwire_transports::reactor::block_on;
pub use operator::{Observer, Operator, OperatorLine, Order, Question};
pub use signals::Signals;
