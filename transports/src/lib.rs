//! Authenticated peer-to-peer sessions, found by a ticket.
//!
//! A [`Host`] listens and makes itself known. A [`Dialer`] with its [`Ticket`] races every path to it. Each
//! ends up with a [`Session`]: a byte stream that outlives its connections. All of it runs on one thread, inside a
//! [`task::scope`].
//!
//! ```
//! use std::future::poll_fn;
//! use std::time::Duration;
//!
//! use mcpwire_transports::*;
//!
//! smol::block_on(task::scope(async {
//!     let transport = Transport::Memory(MemoryNetwork::default());
//!     let host = Host::start(HostConfig::new(Identity::generate(), transport.clone(), Bootstrap::None)).await?;
//!     let dialer = Dialer::new(host.ticket(), DialConfig::new(transport, Bootstrap::None));
//!     let dialling = task::spawn(async move { dialer.connect(Duration::from_secs(30)).await });
//!
//!     let served = loop {
//!         if let HostEvent::Incoming(incoming) = poll_fn(|cx| host.poll_event(cx)).await {
//!             break incoming.accept();
//!         }
//!     };
//!     let guest = dialling.await?;
//!     guest.send("hello".into());
//!     assert_eq!(poll_fn(|cx| served.poll_event(cx, true)).await, SessionEvent::Data("hello".into()));
//!     Ok::<(), Box<dyn std::error::Error>>(())
//! }))
//! .unwrap();
//! ```

mod config;
mod connector;
mod device;
mod dial;
mod discovery;
#[doc(hidden)]
pub mod fuzzing;
mod host;
mod identity;
mod ip;
pub mod link;
mod nat;
mod netcheck;
mod node;
mod readiness;
mod relay;
mod session;
#[cfg(test)]
mod sim;
pub mod task;
mod ticket;
pub mod timer;
mod transport;

pub use config::{Bootstrap, Cache, DialConfig, HostConfig, Transport};
pub use connector::{ByteStream, CaError, ConnectError, Connector, Proxy};
pub use device::DeviceStore;
pub use dial::{DialError, Dialer, Progress};
pub use discovery::client::PublishError;
pub use host::{Host, HostEvent, Incoming, Invitation, StartError};
pub use identity::Identity;
pub use link::CloseReason;
pub use nat::{Mapping, Nat};
pub use netcheck::{DhtCheck, Netcheck, netcheck};
pub use node::{Node, NodeConfig};
pub use readiness::Polled;
pub use relay::{Refusal, RelayAddress, RelayAddressError, RelayConfig, RelayError};
pub use session::{Session, SessionEvent};
pub use ticket::{Ticket, TicketError};
pub use transport::memory::MemoryNetwork;

/// Bytes from the system's secure generator.
fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a random number generator");
    bytes
}

/// Makes room by dropping the oldest.
fn push_bounded<T>(queue: &mut std::collections::VecDeque<T>, item: T, bound: usize) {
    if queue.len() == bound {
        queue.pop_front();
    }
    queue.push_back(item);
}
