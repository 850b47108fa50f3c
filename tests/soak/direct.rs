//! A guest with no `join` in front of it, so that only the host's own guards stand in its way.

use std::future::poll_fn;
use std::net::SocketAddr;

use bytes::Bytes;
use mcpwire_transports::{Bootstrap, DialConfig, DialError, Dialer, Session, SessionEvent, Transport};
use serde_json::Value;
use smol::future::or;

use crate::support::{Share, WAIT_TIMEOUT};

/// Where a share listens, in a form that another thread can dial.
#[derive(Clone)]
pub struct Target {
    ticket: String,
    pub address: SocketAddr,
    is_tcp: bool,
}

impl Target {
    pub fn of(share: &Share) -> Self {
        let address: SocketAddr = share.printed["addresses"][0].as_str().unwrap().parse().unwrap();
        assert!(address.ip().is_loopback());
        Self { ticket: share.ticket().into(), address, is_tcp: share.join_arguments().contains(&"tcp") }
    }

    pub fn dialer(&self) -> Dialer {
        let transport = if self.is_tcp { Transport::Tcp } else { Transport::Quic };
        let config =
            DialConfig { peer_addresses: vec![self.address], ..DialConfig::new(transport, Bootstrap::None) };
        Dialer::new(self.ticket.parse().unwrap(), config)
    }

    pub async fn join(&self) -> Result<Direct, DialError> {
        Ok(Direct { session: self.dialer().connect(WAIT_TIMEOUT).await?, unread: Vec::new() })
    }
}

pub struct Direct {
    pub session: Session,
    unread: Vec<u8>,
}

impl Direct {
    pub fn send(&self, bytes: impl Into<Bytes>) {
        self.session.send(bytes.into());
    }

    pub async fn receive(&mut self) -> Value {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                return serde_json::from_slice(self.unread.drain(..=end).as_slice()).unwrap();
            }
            self.unread.extend(data(&self.session).await);
        }
    }

    pub async fn exchange(&mut self, line: impl Into<Bytes>) -> Value {
        self.send(line);
        self.receive().await
    }

    pub async fn leave(self) {
        self.session.close(mcpwire_transports::CloseReason::Goodbye);
        self.session.closed().await;
    }
}

/// The next bytes of a session that must stay up.
pub async fn data(session: &Session) -> Bytes {
    loop {
        match poll_fn(|cx| session.poll_event(cx, true)).await {
            SessionEvent::Data(bytes) => return bytes,
            SessionEvent::Closed(reason) => panic!("the session ended: {reason}"),
            SessionEvent::Path(_) | SessionEvent::Silent => {}
        }
    }
}

/// Runs direct guests, which fail rather than hang.
pub fn run<T>(guests: impl Future<Output = T>) -> T {
    mcpwire_runtime_smol::block_on(or(guests, async {
        smol::Timer::after(WAIT_TIMEOUT * 3).await;
        panic!("a direct guest hung");
    }))
}
