//! What a host does with peers that our own dialer would never be.

use std::future::poll_fn;
use std::net::Ipv4Addr;

use smol::future::or;

use super::*;
use crate::Identity;
use crate::link::{Frame, Hello, VERSION};
use crate::task::block_on;
use crate::{Bootstrap, CloseReason, DialConfig, Dialer, Host, HostConfig, HostEvent, Transport};

async fn host_and_endpoint() -> (Host, Endpoint) {
    let mut config = HostConfig::new(Identity::generate(), Transport::Quic, Bootstrap::None);
    config.receive_window = 200_000;
    config.bind = Some(Ipv4Addr::LOCALHOST.into());
    let endpoint = Endpoint::new(bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap(), None).unwrap();
    (Host::start(config).await.unwrap(), endpoint)
}

/// A connection that has finished TLS, and has no ticket.
async fn connect_without_ticket(host: &Host, endpoint: &Endpoint) -> quinn::Connection {
    let config = quinn::ClientConfig::new(tls::client().unwrap());
    endpoint.quic.connect_with(config, host.addresses()[0], "peer").unwrap().await.unwrap()
}

#[test]
fn unauthenticated_peers_are_dropped_and_keep_no_guest_out() {
    block_on(async {
        let (host, endpoint) = host_and_endpoint().await;
        let mut peers = Vec::new();
        for _ in 0..80 {
            peers.push(connect_without_ticket(&host, &endpoint).await);
        }
        let config = DialConfig {
            peer_addresses: host.addresses(),
            ..DialConfig::new(Transport::Quic, Bootstrap::None)
        };
        let dialer = Dialer::new(host.ticket(), config);
        let dialling = async { panic!("{:?}", dialer.connect(Duration::from_secs(60)).await) };
        assert!(matches!(or(poll_fn(|cx| host.poll_event(cx)), dialling).await, HostEvent::Incoming(_)));
        for peer in peers {
            assert!(matches!(peer.closed().await, quinn::ConnectionError::ApplicationClosed(_)));
        }
    });
}

#[test]
fn an_unauthenticated_peer_gets_one_small_stream_and_no_sight_of_the_ticket() {
    block_on(async {
        let (host, endpoint) = host_and_endpoint().await;
        let peer = connect_without_ticket(&host, &endpoint).await;
        let keys =
            peer.peer_identity().unwrap().downcast::<Vec<rustls::pki_types::CertificateDer>>().unwrap();
        assert!(!keys[0].windows(32).any(|key| key == host.ticket().0));
        let (mut send, _receive) = peer.open_bi().await.unwrap();
        assert_eq!(send.write(&[0; 100_000]).await, Ok(UNAUTHENTICATED_WINDOW as usize));
        assert!(peer.open_bi().await.is_err() && peer.open_uni().await.is_err());
    });
}

#[test]
fn a_guest_of_another_version_is_told_both_and_so_is_the_operator() {
    block_on(async {
        let (host, endpoint) = host_and_endpoint().await;
        let mut connection = endpoint.connect(host.addresses()[0], host.ticket().into()).await.unwrap();
        connection.queue(&Frame::Hello(Hello { version: VERSION + 1, ..Hello::default() }));
        let reason = CloseReason::Version { host: VERSION, guest: VERSION + 1 };
        assert_eq!(connection.exchange().await, Some(Frame::Close(reason)));
        let notice = poll_fn(|cx| host.poll_event(cx)).await;
        assert!(matches!(notice, HostEvent::Notice { warning: true, text } if text.ends_with("on the host")));
    });
}

#[test]
fn quic_and_the_link_together_take_no_more_than_the_receive_window() {
    block_on(async {
        let (host, endpoint) = host_and_endpoint().await;
        let peer = connect_without_ticket(&host, &endpoint).await;
        let (send, receive) = peer.open_bi().await.unwrap();
        let mut stream = Duplex(receive, send);
        let (_, handshake) =
            noise::initiate(&mut stream, host.ticket().into(), &binding(&peer).unwrap()).await.unwrap();
        let mut hello = bytes::BytesMut::new();
        Frame::Hello(Hello::default()).encode(&mut hello);
        stream.1.write_all(&hello).await.unwrap();
        let HostEvent::Incoming(incoming) = poll_fn(|cx| host.poll_event(cx)).await else { panic!() };

        // Nothing reads the stream before the guest is accepted, so all of this stays in QUIC's buffers.
        let mut written = 0;
        let pings = [5, 0, 0, 0].repeat(100_000);
        while let Some(count) = {
            let limit = Duration::from_millis(if written < 90_000 { 60_000 } else { 300 });
            crate::timer::within(limit, stream.1.write(&pings[written..])).await
        } {
            written += count.unwrap();
            assert!(written <= 100_000);
        }
        assert!(written >= 90_000);
        let _session = incoming.accept();
        let welcome = open(peer, stream, handshake).exchange().await;
        assert!(
            matches!(welcome, Some(Frame::Welcome(welcome)) if welcome.receive_window == 100_000 && welcome.compression)
        );
    });
}
