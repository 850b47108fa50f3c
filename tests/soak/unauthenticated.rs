//! Connections that never finish a handshake.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::thread;
use std::time::Duration;

use mcpwire_transports::task;
use serde_json::json;

use crate::direct::{self, Target};
use crate::gauge::{Usage, allow_all_descriptors, assert_peak};
use crate::support::{Home, WAIT_TIMEOUT};
use crate::{capped_share, size};

const AT_ONCE: usize = 64;

#[test]
#[ignore = "a soak"]
fn silent_and_babbling_tcp_connections_are_dropped_and_a_guest_gets_in() {
    allow_all_descriptors();
    let home = Home::new();
    let share = capped_share(&home, &["--transport", "tcp"], &[]);
    let (host, at_rest) = (share.process.id(), Usage::at_rest(&home, &share));
    let mut peers = Vec::new();
    for number in 0..size(300, 3000) {
        let mut peer = TcpStream::connect(Target::of(&share).address).unwrap();
        // The host may have hung up already.
        let _ = peer.write_all(&vec![0xAB; [0, 1, 47, 48, 64 << 10][number % 5]]);
        peers.push(peer);
        let now = Usage::of(host);
        assert!(now.descriptors <= at_rest.descriptors + 2 * AT_ONCE, "{now:?}");
        assert_eq!(now.children, at_rest.children);
    }
    let mut guest = home.join(&share, &[]);
    assert_eq!(guest.text("echo", json!({ "text": "in" })), "in");
    guest.finish();
    for mut peer in peers {
        peer.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        let ended = peer.read_to_end(&mut Vec::new());
        assert!(ended.is_ok() || ended.is_err_and(|error| error.kind() == ErrorKind::ConnectionReset));
    }
    assert_peak("unauthenticated TCP peers", host, 48);
    at_rest.is_regained_by(host);
}

#[test]
#[ignore = "a soak"]
fn quic_handshakes_that_never_hear_back_are_dropped_and_a_guest_gets_in() {
    allow_all_descriptors();
    let home = Home::new();
    let share = capped_share(&home, &[], &[]);
    let (host, at_rest) = (share.process.id(), Usage::at_rest(&home, &share));
    // Real dials go through this socket, which passes on nothing that the host answers.
    let one_way = UdpSocket::bind("127.0.0.1:0").unwrap();
    one_way.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    let mut target = Target::of(&share);
    let address = std::mem::replace(&mut target.address, one_way.local_addr().unwrap());
    let dialling = thread::spawn(move || {
        direct::run(async {
            for _ in 0..size(1, 10) {
                let dials: Vec<_> = (0..200)
                    .map(|_| target.dialer())
                    .map(|dialer| task::spawn(async move { dialer.connect(Duration::from_secs(2)).await }))
                    .collect();
                for dial in dials {
                    assert!(dial.await.is_err());
                }
            }
        });
    });
    let (mut peers, mut retries, mut guest, mut datagram) = (BTreeSet::new(), 0, None, [0; 8192]);
    while !dialling.is_finished() {
        let Ok((length, from)) = one_way.recv_from(&mut datagram) else { continue };
        if from != address {
            peers.insert(from);
            one_way.send_to(&datagram[..length], address).unwrap();
        } else if datagram[0] & 0xB0 == 0xB0 {
            // RFC 9000, 17.2.5: a Retry. The host is crowded, so this is the time for a real guest.
            retries += 1;
            guest.get_or_insert_with(|| home.join(&share, &[]));
        }
    }
    dialling.join().unwrap();
    let mut guest = guest.expect("the host asked for proof of address");
    assert_eq!(guest.text("echo", json!({ "text": "in" })), "in");
    guest.finish();
    assert_peak(
        &format!("unauthenticated QUIC peers from {} ports, {retries} Retries", peers.len()),
        host,
        64,
    );
    at_rest.is_regained_by(host);
}
