//! Drives the mcpwire engine over stdio, child processes and tunnels, on smol.
//!
//! [`drive`] is the one loop behind every command. It runs on one thread, makes no decision of its
//! own, and differs from use to use only in the [`endpoints`] that are plugged into it.

mod clock;
mod driver;
pub mod endpoints;
mod operator;
mod signals;

pub use driver::{RecordSink, Store, Wiring, drive};
pub use operator::{Operator, OperatorLine, Order, Question};
pub use signals::Signals;

/// Runs `future` on this thread, beside the tasks of any host, dialer or session that it uses.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    smol::block_on(mcpwire_transports::task::scope(future))
}
