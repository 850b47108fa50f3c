//! Probes: tiny datagrams that open a NAT from inside, or find an opening from outside.

use std::future::poll_fn;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};
use std::task::Poll;
use std::time::Duration;

use async_io::Async;
use ring::hmac;

use super::FIRST_REAL_PORT;
use crate::link::Side;
use crate::timer::sleep;
use crate::transport::poll_read_with;
use crate::{Ticket, random};

/// Hops that an opening probe may take, in the order tried. It must pass our own NATs and die before the
/// peer's, where an early packet makes some routers move the very port that we were told.
pub(crate) const OPENING_HOPS: [u32; 3] = [4, 2, 8];
const FULL_HOPS: u32 = 64;

/// With this many openings, [`SEARCH_PROBES`] random ports hit one 99.7% of the time.
const OPENINGS: usize = 256;
pub(crate) const SEARCH_PROBES: usize = 1500;
/// 200 probes a second.
const SEARCH_BURST: (usize, Duration) = (4, Duration::from_millis(20));

const NONCE: usize = 8;
const LENGTH: usize = 1 + NONCE + 32;

/// Makes one side's probes, and knows the other's.
#[derive(Clone)]
pub(crate) struct Prober {
    ours: hmac::Key,
    theirs: hmac::Key,
}

impl Prober {
    pub fn new(ticket: &Ticket, side: Side) -> Self {
        let [host, guest] = ["host probe", "guest probe"]
            .map(|label| hmac::Key::new(hmac::HMAC_SHA256, &ticket.secret(label)));
        match side {
            Side::Host => Self { ours: host, theirs: guest },
            Side::Guest => Self { ours: guest, theirs: host },
        }
    }

    pub fn recognises(&self, datagram: &[u8]) -> bool {
        matches!(datagram, [0, rest @ ..] if datagram.len() == LENGTH
            && hmac::verify(&self.theirs, &rest[..NONCE], &rest[NONCE..]).is_ok())
    }

    /// Sends a probe that goes all the way.
    pub fn send(&self, socket: &UdpSocket, to: impl Into<SocketAddr>) {
        let _ = socket.send_to(&self.make(), to.into());
    }

    /// Opens our own NATs to `to`, with a probe that dies after `hops`.
    pub fn open(&self, socket: &UdpSocket, to: SocketAddrV4, hops: u32) {
        let _ = socket.set_ttl(hops);
        self.send(socket, to);
        let _ = socket.set_ttl(FULL_HOPS);
    }

    /// Probes `count` random ports of `ip`, hoping to hit one of its [`Openings`].
    pub async fn search(&self, socket: &UdpSocket, ip: Ipv4Addr, count: usize) {
        let (burst, pause) = SEARCH_BURST;
        for _ in 0..count / burst {
            for _ in 0..burst {
                self.send(socket, (ip, fastrand::u16(FIRST_REAL_PORT..)));
            }
            sleep(pause).await;
        }
    }

    fn make(&self) -> Vec<u8> {
        let nonce = random::<NONCE>();
        [&[0], &nonce[..], hmac::sign(&self.ours, &nonce).as_ref()].concat()
    }
}

/// Many sockets, each with its own random port on our NAT opened to one peer.
pub(crate) struct Openings(Vec<Async<UdpSocket>>);

impl Openings {
    pub fn new(prober: &Prober, local: Ipv4Addr, to: SocketAddrV4, hops: u32) -> Self {
        let bind = || UdpSocket::bind((local, 0)).and_then(Async::new).ok();
        let mut sockets: Vec<_> = std::iter::from_fn(bind).take(OPENINGS).collect();
        if sockets.len() < OPENINGS {
            // Descriptors ran out, and the rest of the process needs some.
            sockets.truncate(sockets.len() * 3 / 4);
        }
        for socket in &sockets {
            prober.open(socket.get_ref(), to, hops);
        }
        Self(sockets)
    }

    /// The first socket that the peer hits, and from where.
    pub async fn hit(self, prober: &Prober) -> (UdpSocket, SocketAddr) {
        poll_fn(|cx| {
            let mut datagram = [0; LENGTH + 1];
            for socket in &self.0 {
                let Poll::Ready(read) = poll_read_with(socket, cx, |socket| socket.recv_from(&mut datagram))
                else {
                    continue;
                };
                if let Ok((length, from)) = read
                    && prober.recognises(&datagram[..length])
                    && let Ok(socket) = socket.get_ref().try_clone()
                {
                    return Poll::Ready((socket, from));
                }
                cx.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Identity;

    #[test]
    fn a_probe_counts_only_from_the_other_side_of_the_same_ticket() {
        let ticket = Identity::generate().ticket();
        let (host, guest) = (Prober::new(&ticket, Side::Host), Prober::new(&ticket, Side::Guest));
        assert!(guest.recognises(&host.make()) && host.recognises(&guest.make()));
        assert!(!guest.recognises(&guest.make()));
        assert!(!guest.recognises(&Prober::new(&Identity::generate().ticket(), Side::Host).make()));
    }
}
