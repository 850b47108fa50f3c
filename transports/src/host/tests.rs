//! Hellos that no [`Dialer`](crate::Dialer) would send.

use super::*;
use crate::device::DeviceKey;
use crate::link::{Frame, Hello, Resume};
use crate::transport::{Connection, Path};
use crate::{Bootstrap, Identity, MemoryNetwork};

#[test]
fn resuming_needs_the_same_invitation_and_device_and_a_proof_holds_once() {
    crate::task::block_on(async {
        let (network, root) = (MemoryNetwork::default(), Identity::generate());
        let config = HostConfig::new(root.clone(), Transport::Memory(network.clone()), Bootstrap::None);
        let host = Host::start(config).await.unwrap();
        let mut invitations = [0, 1].map(|id| Invitation { identity: root.derive(&[id]), ended: None });
        host.set_invitations(invitations.to_vec());
        let [ann, bob] = [0, 1].map(|id| root.derive(&[id]).ticket());
        // Both guests show the same key, so that the ticket alone tells them apart.
        let hello = async |ticket: crate::Ticket, device: u8, resume, hash: Option<[u8; 32]>| {
            let stream = network.connect().await.unwrap();
            let mut connection = Connection::initiate(stream, ticket.into(), Path::Memory).await.unwrap();
            let proof = DeviceKey::new(&[device; 32], &ann).prove(&hash.unwrap_or(connection.handshake.hash));
            connection.queue(&Frame::Hello(Hello { resume, device: Some(proof), ..Hello::default() }));
            (connection.exchange().await.unwrap(), connection)
        };
        let accept = async {
            let HostEvent::Incoming(incoming) = poll_fn(|cx| host.poll_event(cx)).await else { panic!() };
            incoming.accept()
        };
        let ((welcome, first), _session) = smol::future::zip(hello(ann, 1, None, None), accept).await;
        let Frame::Welcome(welcome) = welcome else { panic!("{welcome:?}") };
        let claim = |attempt| Some(Resume { secret: welcome.secret, attempt, received: 0 });

        for (ticket, device) in [(bob, 1), (ann, 2)] {
            assert_eq!(hello(ticket, device, claim(1), None).await.0, Frame::Close(CloseReason::SessionLost));
        }
        let replayed = hello(ann, 1, None, Some(first.handshake.hash)).await.0;
        assert!(matches!(replayed, Frame::Close(CloseReason::Protocol(_))));
        assert!(matches!(hello(ann, 1, claim(1), None).await.0, Frame::Welcome(_)));

        invitations[0].ended = Some(CloseReason::Revoked);
        host.set_invitations(invitations.to_vec());
        assert_eq!(hello(ann, 1, claim(2), None).await.0, Frame::Close(CloseReason::Revoked));
    });
}

#[test]
fn the_shared_record_has_the_same_key_only_for_the_same_live_tickets() {
    let root = Identity::generate();
    let shared = |live: &[u8], ended: &[u8]| {
        let config = HostConfig::new(root.clone(), Transport::Quic, Bootstrap::None);
        let keyring = keyring::Keyring::new(&HostConfig { invited_only: true, ..config });
        let invitation = |id: &u8| Invitation {
            identity: root.derive(&[*id]),
            ended: ended.contains(id).then_some(CloseReason::Revoked),
        };
        keyring.replace(live.iter().chain(ended).map(invitation).collect());
        keyring.publishing_identity().ticket()
    };
    assert_eq!(shared(&[1, 2], &[]), shared(&[2, 1], &[3]));
    assert!(shared(&[1, 2], &[]) != shared(&[1], &[2]) && shared(&[], &[]) != root.ticket());
}
