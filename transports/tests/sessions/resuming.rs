//! Sessions that outlive their connections, through a forwarder that can fail.

use std::cell::{Cell, RefCell};
use std::net::{Shutdown, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use mcpwire_transports::task::spawn;
use mcpwire_transports::*;
use smol::future::{or, zip};
use smol::io::{AsyncReadExt, AsyncWriteExt};
use smol::net::{TcpListener, TcpStream};

use crate::support::*;

struct Cable {
    target: Cell<SocketAddr>,
    /// Each connection is cut after a random part of this many bytes.
    lifetime: Cell<usize>,
    /// Connections with a lower number swallow their bytes.
    dead_below: Cell<usize>,
    connections: Cell<usize>,
    seen: RefCell<Vec<u8>>,
}

impl Cable {
    /// Puts itself between the share and its future guests.
    async fn lay(share: &mut Share) -> Rc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let target =
            std::mem::replace(&mut share.dial.peer_addresses[0], listener.local_addr().unwrap()).into();
        let (dead_below, connections, seen) = Default::default();
        let cable = Rc::new(Self { target, lifetime: usize::MAX.into(), dead_below, connections, seen });
        let shared = cable.clone();
        let forwarding = async move {
            while let Ok((near, _)) = listener.accept().await {
                let (cable, far) = (shared.clone(), TcpStream::connect(shared.target.get()).await.unwrap());
                let number = cable.connections.replace(cable.connections.get() + 1);
                let both_ways = async move {
                    or(cable.carry(number, near.clone(), far.clone()), cable.carry(number, far, near)).await
                };
                spawn(both_ways).detach();
            }
        };
        spawn(forwarding).detach();
        cable
    }

    async fn carry(&self, number: usize, mut from: TcpStream, mut to: TcpStream) -> Option<()> {
        let mut left = fastrand::Rng::with_seed(number as u64).usize(..self.lifetime.get());
        let mut buffer = vec![0; 64 << 10];
        while let count @ 1.. = from.read(&mut buffer).await.unwrap_or(0).min(left) {
            left -= count;
            self.seen.borrow_mut().extend_from_slice(&buffer[..count]);
            if number >= self.dead_below.get() {
                to.write_all(&buffer[..count]).await.ok()?;
            }
        }
        to.shutdown(Shutdown::Both).ok()
    }

    fn go_dead(&self) {
        self.dead_below.set(self.connections.get());
    }
}

#[test]
fn a_large_exchange_survives_being_cut_again_and_again() {
    run(async {
        let mut share = Share::start(Way::Tcp).await;
        let cable = Cable::lay(&mut share).await;
        cable.lifetime.set(600_000);
        let (guest, served) = share.join().await;
        let message = noise(3 << 20);
        guest.send(message.clone().into());
        served.send(message.clone().into());
        let (up, down) = zip(read(&served, message.len()), read(&guest, message.len())).await;
        assert!(up.0 == message && down.0 == message);
        assert!(cable.connections.get() > 5);
    });
}

#[test]
fn a_call_into_a_dead_connection_arrives_once_by_a_new_one_and_never_in_the_clear() {
    run(async {
        let mut share = Share::start(Way::Tcp).await;
        let cable = Cable::lay(&mut share).await;
        let (guest, served) = share.join().await;
        cable.go_dead();
        guest.set_urgent(true);
        guest.send("a private call".into());
        assert_eq!(event(&guest).await, SessionEvent::Silent);
        assert_eq!(event(&guest).await, SessionEvent::Path(guest.path()));
        drop(guest);
        assert_eq!(read(&served, usize::MAX).await, (b"a private call".into(), Some(CloseReason::Goodbye)));
        let ticket = hex::decode(&share.host.ticket().to_string()[7..]).unwrap();
        assert!(!cable.seen.borrow().windows(7).any(|seen| seen == b"private" || seen == &ticket[..7]));
    });
}

#[test]
fn a_relayed_session_moves_to_a_direct_path_with_no_byte_lost_and_no_silence() {
    run(async {
        let mut share = Share::start(Way::Relay).await;
        share.dial.peer_addresses = share.host.addresses();
        let cable = Cable::lay(&mut share).await;
        cable.dead_below.set(usize::MAX);
        let (guest, served) = share.join().await;
        assert!(guest.path().starts_with("relay"));
        cable.dead_below.set(0);

        // Both ends send all the time, so there is data in flight when the path changes.
        let message = noise(20_000);
        let exchange = async |session: &Session| {
            session.send(message.clone().into());
            let mut bytes = Vec::new();
            while bytes.len() < message.len() {
                match event(session).await {
                    SessionEvent::Data(data) => bytes.extend(data),
                    other => assert!(matches!(other, SessionEvent::Path(_)), "{other:?}"),
                }
            }
            assert!(bytes == message);
        };
        while guest.path().starts_with("relay") {
            zip(exchange(&guest), exchange(&served)).await;
        }
        zip(exchange(&guest), exchange(&served)).await;
        assert!(served.path().starts_with("direct TCP"));
    });
}

#[test]
fn a_guest_that_was_sent_away_while_silent_learns_that_when_it_returns() {
    run(async {
        let mut share = Share::start(Way::Tcp).await;
        let cable = Cable::lay(&mut share).await;
        let (guest, served) = share.join().await;
        cable.go_dead();
        served.close(CloseReason::Disconnected);
        guest.set_urgent(true);
        assert_eq!(ending(&guest).await, CloseReason::Disconnected);
    });
}

#[test]
fn both_ends_give_up_after_the_resume_window() {
    run(async {
        let mut share =
            Share::start_with(Way::Tcp, |config| config.resume_window = Duration::from_millis(300)).await;
        let cable = Cable::lay(&mut share).await;
        let (guest, served) = share.join().await;
        cable.dead_below.set(usize::MAX);
        for session in [&guest, &served] {
            session.set_urgent(true);
        }
        assert_eq!(
            zip(ending(&guest), ending(&served)).await,
            (CloseReason::SessionLost, CloseReason::SessionLost)
        );
    });
}

#[test]
fn a_secret_that_the_host_never_gave_out_resumes_nothing() {
    run(async {
        let mut share = Share::start(Way::Tcp).await;
        let cable = Cable::lay(&mut share).await;
        let (guest, _served) = share.join().await;
        // The same ticket after a restart, where another guest has a session by now.
        let restarted = Share::start_with(Way::Tcp, |config| *config = share.config.clone()).await;
        let (other, serving_other) = restarted.join().await;
        cable.target.set(restarted.host.addresses()[0]);
        cable.go_dead();
        guest.set_urgent(true);
        assert_eq!(ending(&guest).await, CloseReason::SessionLost);
        serving_other.send("mine".into());
        assert_eq!(read(&other, 4).await.0, b"mine");
    });
}

#[test]
fn a_captive_portal_that_answers_for_the_host_does_not_end_the_session() {
    run(async {
        let mut share = Share::start(Way::Tcp).await;
        let cable = Cable::lay(&mut share).await;
        let (guest, served) = share.join().await;
        let portal = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let host = cable.target.replace(portal.local_addr().unwrap());
        cable.go_dead();
        guest.set_urgent(true);
        guest.send("a call".into());
        let signing_in = async {
            for _ in 0..3 {
                let (mut stream, _) = portal.accept().await.unwrap();
                let page = b"HTTP/1.1 302 Found\r\nLocation: http://portal.example/sign-in\r\n\r\n";
                stream.write_all(page).await.unwrap();
                let _ = stream.read_to_end(&mut Vec::new()).await;
            }
            cable.target.set(host);
            read(&served, 6).await.0
        };
        let ended = async { panic!("{}", ending(&guest).await) };
        assert_eq!(or(signing_in, ended).await, b"a call");
    });
}
