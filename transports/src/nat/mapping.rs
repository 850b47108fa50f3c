//! Learning a socket's public address from DHT nodes, which tell each asker how it looks (BEP 42).

use std::net::{SocketAddr, SocketAddrV4};
use std::time::Duration;

use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::{Mapping, Nat};
use crate::random;
use crate::timer::within;
use crate::transport::quic::Endpoint;

/// Nodes asked at once. Two answers are needed, and many nodes are gone.
const ASKED: usize = 4;
const FIRST_WAIT: Duration = Duration::from_millis(1000);
const SECOND_WAIT: Duration = Duration::from_millis(300);

/// Asks the first few of `reflectors`, and moves those that did not answer to the back.
pub(crate) async fn measure(endpoint: &Endpoint, reflectors: &mut [SocketAddrV4]) -> Option<Mapping> {
    while endpoint.side_channel.try_recv().is_ok() {}
    let transaction = random::<4>();
    let mut awaited = reflectors[..reflectors.len().min(ASKED)].to_vec();
    for reflector in &awaited {
        let _ = endpoint.socket().send_to(&ping(transaction), reflector);
    }
    let mut seen = Vec::new();
    for wait in [FIRST_WAIT, SECOND_WAIT].into_iter().take(awaited.len()) {
        let answer = async {
            loop {
                let (datagram, from) = endpoint.side_channel.recv().await.ok()?;
                if let Some(index) = awaited.iter().position(|reflector| SocketAddr::V4(*reflector) == from)
                    && let Some(address) = read_reply(&datagram, transaction)
                {
                    awaited.swap_remove(index);
                    return Some(address);
                }
            }
        };
        let Some(Some(address)) = within(wait, answer).await else { break };
        seen.push(address);
    }
    reflectors.sort_by_key(|reflector| awaited.contains(reflector));
    classify(endpoint.socket().local_addr().ok()?.port(), &seen)
}

fn classify(local_port: u16, seen: &[SocketAddrV4]) -> Option<Mapping> {
    Some(match *seen {
        [] => return None,
        // A random NAT all but never picks the local port, so one such answer settles it.
        [address, ..] | [_, address] if address.port() == local_port => Mapping { address, nat: Nat::Stable },
        [address] => Mapping { address, nat: Nat::Unknown },
        [address, other, ..] if address == other => Mapping { address, nat: Nat::Stable },
        [address, ..] => Mapping { address: SocketAddrV4::new(*address.ip(), 0), nat: Nat::Random },
    })
}

/// A KRPC ping, marked read-only (BEP 43) so that no node lists this socket.
fn ping(transaction: [u8; 4]) -> Vec<u8> {
    [&b"d1:ad2:id20:"[..], &random::<20>(), b"e1:q4:ping2:roi1e1:t4:", &transaction, b"1:y1:qe"].concat()
}

pub(crate) fn read_reply(datagram: &[u8], transaction: [u8; 4]) -> Option<SocketAddrV4> {
    #[derive(Deserialize)]
    struct Reply {
        ip: ByteBuf,
        t: ByteBuf,
    }
    // A reply is about 70 bytes. The bound also keeps the parser's recursion shallow.
    let reply: Reply =
        serde_bencode::from_bytes(Some(datagram).filter(|datagram| datagram.len() <= 256)?).ok()?;
    let [a, b, c, d, high, low] = reply.ip[..] else { return None };
    (reply.t == transaction).then(|| SocketAddrV4::new([a, b, c, d].into(), u16::from_be_bytes([high, low])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_views_of_a_socket_tell_the_kind_of_nat() {
        let nat = |ports: &[u16]| {
            let seen: Vec<_> =
                ports.iter().map(|port| SocketAddrV4::new([192, 0, 2, 1].into(), *port)).collect();
            classify(5000, &seen).map(|mapping| (mapping.nat, mapping.address.port()))
        };
        assert_eq!(nat(&[]), None);
        assert_eq!(nat(&[5000]), Some((Nat::Stable, 5000)));
        assert_eq!(nat(&[6000]), Some((Nat::Unknown, 6000)));
        assert_eq!(nat(&[6000, 6000]), Some((Nat::Stable, 6000)));
        assert_eq!(nat(&[6000, 7000]), Some((Nat::Random, 0)));
    }

    #[test]
    fn only_the_reply_to_our_own_ping_counts() {
        let reply = b"d2:ip6:\xc0\x00\x02\x01\x0f\xa01:rd2:id2:xxe1:t4:abcd1:y1:re";
        assert_eq!(read_reply(reply, *b"abcd"), "192.0.2.1:4000".parse().ok());
        assert_eq!(read_reply(reply, *b"dcba"), None);
    }
}
