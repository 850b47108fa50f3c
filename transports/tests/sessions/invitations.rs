//! Hosts that admit by invitation.

use std::io;
use std::sync::Arc;

use mcpwire_transports::*;
use smol::future::zip;

use crate::support::*;

/// Without a seed, its disk is full.
#[derive(Debug)]
struct Device(Option<u8>);

impl DeviceStore for Device {
    fn seed(&self) -> io::Result<[u8; 32]> {
        self.0.map(|byte| [byte; 32]).ok_or(io::Error::other("the disk is full"))
    }
}

async fn serve(way: Way, count: u8) -> (Share, Vec<Invitation>) {
    let share = Share::start_with(way, |config| config.invited_only = true).await;
    let invite = |id| Invitation { identity: share.config.identity.derive(&[id]), ended: None };
    let invitations = Vec::from_iter((0..count).map(invite));
    share.host.set_invitations(invitations.clone());
    (share, invitations)
}

fn dialer(share: &Share, invitation: &Invitation, device: Option<u8>) -> Dialer {
    let config = DialConfig { device: Some(Arc::new(Device(device))), ..share.dial.clone() };
    Dialer::new(invitation.identity.ticket(), config)
}

async fn join(share: &Share, invitation: &Invitation) -> (Session, Session) {
    let guest = async { dialer(share, invitation, Some(1)).connect(TIMEOUT).await.unwrap() };
    let host = async {
        let incoming = share.incoming().await;
        assert_eq!(incoming.ticket(), invitation.identity.ticket());
        incoming.accept()
    };
    zip(guest, host).await
}

#[test]
fn an_ended_invitation_is_told_why_on_every_path_and_the_others_go_on() {
    for way in [Way::Memory, Way::Tcp, Way::Quic, Way::Dht, Way::Relay, Way::WebSocket] {
        run(async {
            let (share, mut invitations) = serve(way, 3).await;
            let mut sessions = Vec::new();
            for invitation in &invitations {
                sessions.push(join(&share, invitation).await);
            }
            for (index, reason) in [(0, CloseReason::Revoked), (1, CloseReason::InvitationExpired)] {
                invitations[index].ended = Some(reason.clone());
                share.host.set_invitations(invitations.clone());
                assert_eq!(ending(&sessions[index].0).await, reason);
                let later = dialer(&share, &invitations[index], Some(1)).connect(TIMEOUT).await;
                assert_eq!(later.unwrap_err().to_string(), reason.to_string());
            }
            sessions[2].1.send("still here".into());
            assert_eq!(read(&sessions[2].0, 10).await, (b"still here".to_vec(), None));
            join(&share, &invitations[2]).await;
        });
    }
}

#[test]
fn a_revoked_guest_is_told_by_the_dht_when_the_host_has_gone() {
    run(async {
        let (share, mut invitations) = serve(Way::Dht, 200).await;
        join(&share, &invitations[199]).await;
        invitations[0].ended = Some(CloseReason::Revoked);
        share.host.set_invitations(invitations.clone());
        join(&share, &invitations[199]).await;
        share.host.shutdown().await;
        let refused = dialer(&share, &invitations[0], Some(1)).connect(TIMEOUT).await;
        assert!(matches!(refused, Err(DialError::Refused(CloseReason::Revoked))), "{refused:?}");
    });
}

#[test]
fn the_hosts_own_ticket_admits_only_if_it_is_open_and_a_dropped_invitation_never() {
    run(async {
        let (share, invitations) = serve(Way::Tcp, 2).await;
        let (guest, _served) = join(&share, &invitations[0]).await;
        share.host.set_invitations(invitations[1..].into());
        assert_eq!(ending(&guest).await, CloseReason::Revoked);
        for stranger in [share.dialer(), dialer(&share, &invitations[0], None)] {
            assert!(stranger.connect(TIMEOUT).await.unwrap_err().to_string().contains("another ticket"));
        }
        let open = Share::start(Way::Tcp).await;
        open.host.set_invitations(invitations.clone());
        open.join().await;
        join(&open, &invitations[1]).await;
    });
}

#[test]
fn a_device_has_one_key_for_each_ticket_and_one_with_none_hears_the_cause() {
    run(async {
        let (share, invitations) = serve(Way::Quic, 2).await;
        let try_with = async |index: usize, device| {
            let host = async {
                let incoming = share.incoming().await;
                let key = incoming.device();
                incoming.refuse(CloseReason::OtherDevice);
                key
            };
            let (guest, key) = zip(dialer(&share, &invitations[index], device).connect(TIMEOUT), host).await;
            (key, guest.unwrap_err().to_string())
        };
        let (key, error) = try_with(0, Some(1)).await;
        assert!(key.is_some() && error.contains("another device"));
        assert_eq!(try_with(0, Some(1)).await.0, key);
        assert!(try_with(0, Some(2)).await.0 != key && try_with(1, Some(1)).await.0 != key);
        let (key, error) = try_with(0, None).await;
        assert!(key.is_none() && error.ends_with("the disk is full"));
    });
}

#[test]
fn a_guest_can_ask_which_servers_there_are_and_an_open_share_is_not_troubled() {
    run(async {
        let (share, invitations) = serve(Way::Tcp, 1).await;
        let offered = Vec::from_iter((0..100).map(|index| format!("{index:064}")));
        let host = async {
            let incoming = share.incoming().await;
            assert_eq!(incoming.server(), Some(""));
            incoming.refuse(CloseReason::ChooseServer { offered: offered.clone() });
        };
        let (listed, ()) = zip(dialer(&share, &invitations[0], Some(1)).servers(TIMEOUT), host).await;
        assert_eq!(listed.unwrap(), Some(offered));
        assert_eq!(Share::start(Way::Tcp).await.dialer().servers(TIMEOUT).await.unwrap(), None);
    });
}

#[test]
fn an_open_ticket_whose_record_is_a_pointer_is_not_taken_for_an_invitation() {
    run(async {
        let open = Share::start(Way::Dht).await;
        let invitation = Invitation { identity: open.config.identity.derive(&[0]), ended: None };
        open.host.set_invitations(vec![invitation.clone()]);
        // By now the pointers have been published.
        join(&open, &invitation).await;
        open.join().await;
    });
}
