//! Drives the mcpwire engine over stdio, child processes and tunnels.

mod operator;
pub mod process;
pub mod sandbox;

pub use operator::{Observer, Operator, OperatorLine, Order, Question};
