//! Discovery, the relay's rules, and the limits on unauthenticated peers.

use std::future::poll_fn;
use std::net::UdpSocket;
use std::time::Duration;

use mcpwire_transports::*;
use smol::io::{AsyncReadExt, AsyncWriteExt};
use smol::net::TcpStream;

use crate::support::*;

async fn notice(host: &Host) -> (bool, String) {
    match poll_fn(|cx| host.poll_event(cx)).await {
        HostEvent::Notice { warning, text } => (warning, text),
        other => panic!("{other:?}"),
    }
}

#[test]
fn with_no_dht_in_reach_both_ends_say_so_and_direct_dials_still_work() {
    run(async {
        let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
        let bootstrap = Bootstrap::private(vec![silent.local_addr().unwrap().to_string().parse().unwrap()]);
        let mut share = Share::start(Way::Quic).await;
        let config = HostConfig::new(Identity::generate(), Transport::Quic, bootstrap.clone());
        share.host = Host::start(config).await.unwrap();
        assert!(!share.host.guests_need_address(), "publishing has only not finished yet");
        assert!(!share.host.published().await && share.host.guests_need_address());
        assert!(matches!(notice(&share.host).await, (true, text) if text.contains("DHT is out of reach")));
        assert!(share.host.addresses().iter().all(|address| address.ip().is_loopback()));

        share.dial = DialConfig::new(Transport::Quic, bootstrap);
        let error = share.dialer().connect(Duration::from_secs(2)).await.unwrap_err();
        assert!(error.to_string().contains("no DHT node answered"), "{error}");
        share.dial.peer_addresses = share.host.addresses();
        share.join().await;
    });
}

#[test]
fn a_restarted_host_is_found_at_its_new_port() {
    run(async {
        let mut share = Share::start_with(Way::Dht, |config| config.may_return = true).await;
        let (guest, served) = share.join().await;
        served.close(CloseReason::Stopped { may_return: true });
        share.host.shutdown().await;
        assert_eq!(ending(&guest).await, CloseReason::Stopped { may_return: true });
        let error = share.dialer().connect(TIMEOUT).await.unwrap_err();
        assert!(matches!(error, DialError::Refused(CloseReason::Stopped { may_return: true })), "{error}");

        share.host = Host::start(share.config.clone()).await.unwrap();
        assert!(share.host.published().await);
        share.join().await;
    });
}

#[test]
fn a_guest_is_told_whether_the_share_has_ended_or_only_does_not_answer() {
    run(async {
        let share = Share::start(Way::Dht).await;
        share.host.shutdown().await;
        let error = share.dialer().connect(TIMEOUT).await.unwrap_err();
        assert!(matches!(error, DialError::Refused(CloseReason::Stopped { may_return: false })), "{error}");

        let share = Share::start(Way::Dht).await;
        let dialer = share.dialer();
        drop(share.host);
        let error = dialer.connect(Duration::from_secs(3)).await.unwrap_err();
        assert!(error.to_string().contains("its record was found; nothing answered"), "{error}");
    });
}

#[test]
fn the_record_names_the_relay_to_a_guest_with_no_direct_path() {
    run(async {
        let relay = node(None);
        // A guest whose DHT is on loopback dials loopback only, and this host lists no such address.
        let mut share = Share::start_with(Way::Dht, |config| {
            config.relay = Some(relay.address().to_string());
            config.bind = Some([0, 0, 0, 0].into());
        })
        .await;
        share.dial.relay = None;
        let listed_loopback = share.host.addresses().iter().any(|address| address.ip().is_loopback());
        assert_eq!(share.join().await.0.path().starts_with("relay"), !listed_loopback);
    });
}

#[test]
fn a_relay_with_a_token_asks_it_of_hosts_only() {
    run(async {
        let relay = node(Some("sesame"));
        for token in [None, Some("guess"), Some("sesame")] {
            let share = Share::start_with(Way::Relay, |config| {
                config.relay = Some(relay.address().to_string());
                config.relay_token = token.map(Into::into);
            })
            .await;
            let (warning, text) = notice(&share.host).await;
            if token == Some("sesame") {
                share.join().await;
            } else {
                assert!(warning && text.contains("--relay-token"), "{text}");
            }
        }
    });
}

#[test]
fn connections_that_never_finish_a_handshake_are_dropped_and_keep_no_guest_out() {
    for way in [Way::Tcp, Way::Relay] {
        run(async {
            let share = Share::start(way).await;
            let address = share.dial.relay.clone().unwrap_or(share.host.addresses()[0].to_string());
            let mut idlers = Vec::new();
            for _ in 0..100 {
                idlers.push(TcpStream::connect(address.as_str()).await.unwrap());
                idlers.last_mut().unwrap().write_all(b"hm").await.unwrap();
            }
            share.join().await;
            for mut idler in idlers {
                let _ = idler.read_to_end(&mut Vec::new()).await;
            }
        });
    }
}
