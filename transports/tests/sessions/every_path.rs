//! One suite, run over each way of reaching a host.

use std::cell::OnceCell;
use std::future::poll_fn;

use mcpwire_transports::link::WINDOW;
use mcpwire_transports::*;
use smol::future::zip;

use crate::support::*;

macro_rules! over_every_path {
    ($($claim:ident),* $(,)?) => {$(
        mod $claim {
            use crate::support::{Way, run};
            #[test]
            fn memory() { run(super::$claim(Way::Memory)) }
            #[test]
            fn tcp() { run(super::$claim(Way::Tcp)) }
            #[test]
            fn quic() { run(super::$claim(Way::Quic)) }
            #[test]
            fn dht() { run(super::$claim(Way::Dht)) }
            #[test]
            fn relay() { run(super::$claim(Way::Relay)) }
            #[test]
            fn websocket() { run(super::$claim(Way::WebSocket)) }
        }
    )*};
}

over_every_path!(
    bytes_arrive_whole_in_both_directions_at_once,
    a_close_comes_after_all_data_even_from_a_dropped_session,
    a_guest_that_does_not_read_holds_up_only_itself,
    a_host_that_does_not_read_holds_its_guest_at_the_receive_window,
    a_first_message_arrives_once_however_long_and_whenever_it_is_given,
    a_refused_guest_learns_why,
    a_goodbye_frees_the_host_and_a_shutdown_tells_the_guests,
    another_ticket_gets_nowhere,
);

async fn a_first_message_arrives_once_however_long_and_whenever_it_is_given(way: Way) {
    let share = Share::start(way).await;
    for (length, is_late) in [(200, false), (8 << 10, false), (100_000, false), (200, true)] {
        let (message, first, dialer) = (noise(length), OnceCell::new(), share.dialer());
        let give = || first.set(message.clone().into()).unwrap();
        (!is_late).then(give);
        let admit = async {
            let incoming = share.incoming().await;
            is_late.then(give);
            incoming.accept()
        };
        let (guest, served) = zip(dialer.connect_with(TIMEOUT, &first), admit).await;
        let guest = guest.unwrap();
        guest.send("next".into());
        drop(guest);
        assert!(
            read(&served, usize::MAX).await == ([&message[..], b"next"].concat(), Some(CloseReason::Goodbye))
        );
    }
}

async fn bytes_arrive_whole_in_both_directions_at_once(way: Way) {
    let share = Share::start_with(way, |config| config.max_message = 1234).await;
    let (guest, served) = share.join().await;
    assert_eq!(guest.max_message(), 1234);
    for length in [1, 200, 4096, 65_519, 65_520, WINDOW as usize + 100_000] {
        let message = noise(length);
        guest.send(message.clone().into());
        message.chunks(1500).for_each(|chunk| served.send(chunk.to_vec().into()));
        let (up, down) = zip(read(&served, length), read(&guest, length)).await;
        assert!(up.0 == message && down.0 == message, "{length} bytes");
    }
    assert!(guest.round_trip().is_some() && served.round_trip().is_some());
    let kind = |session: &Session| session.path().replace(|c: char| !c.is_alphabetic(), "");
    let expected = match way {
        Way::Memory => "memory",
        Way::Tcp => "directTCP",
        Way::Quic | Way::Dht => "directQUIC",
        Way::Relay => "relay",
        Way::WebSocket => "relayws",
    };
    assert_eq!([kind(&guest), kind(&served)], [expected; 2]);
}

async fn a_close_comes_after_all_data_even_from_a_dropped_session(way: Way) {
    let share = Share::start(way).await;
    let (guest, served) = share.join().await;
    let reason = CloseReason::ServerEnded("status 3".into());
    served.send(noise(1 << 20).into());
    served.close(reason.clone());
    drop(served);
    assert!(read(&guest, usize::MAX).await == (noise(1 << 20), Some(reason)));
}

async fn a_guest_that_does_not_read_holds_up_only_itself(way: Way) {
    let share = Share::start(way).await;
    let ((slow, serving_slow), (quick, serving_quick)) = (share.join().await, share.join().await);
    let length = WINDOW as usize + 5000;
    serving_slow.send(vec![1; length].into());
    poll_fn(|cx| serving_slow.poll_drained(cx, 5001)).await;
    serving_quick.send("still served".into());
    assert_eq!(read(&quick, 12).await.0, b"still served");
    assert_eq!(serving_slow.backlog(), 5000);
    assert_eq!(read(&slow, length).await.0.len(), length);
}

async fn a_host_that_does_not_read_holds_its_guest_at_the_receive_window(way: Way) {
    let share = Share::start_with(way, |config| config.receive_window = 0).await;
    let (guest, served) = share.join().await;
    let (message, credit) = (noise(1 << 20), 32 << 10);
    guest.send(message.clone().into());
    poll_fn(|cx| guest.poll_drained(cx, message.len() - credit + 1)).await;
    served.send("still heard".into());
    assert_eq!(read(&guest, 11).await.0, b"still heard");
    assert_eq!(guest.backlog(), message.len() - credit);
    assert!(read(&served, message.len()).await.0 == message);
}

async fn a_refused_guest_learns_why(way: Way) {
    let share = Share::start(way).await;
    let refusing = async { share.incoming().await.refuse(CloseReason::Full) };
    let (outcome, ()) = zip(share.dialer().connect(TIMEOUT), refusing).await;
    assert!(matches!(outcome, Err(DialError::Refused(CloseReason::Full))), "{outcome:?}");
}

async fn a_goodbye_frees_the_host_and_a_shutdown_tells_the_guests(way: Way) {
    let share = Share::start(way).await;
    let ((leaving, served), (staying, _served)) = (share.join().await, share.join().await);
    drop(leaving);
    assert_eq!(ending(&served).await, CloseReason::Goodbye);
    share.host.shutdown().await;
    assert_eq!(ending(&staying).await, CloseReason::Stopped { may_return: false });
}

async fn another_ticket_gets_nowhere(way: Way) {
    let share = Share::start(way).await;
    let (expected, seconds) = match way {
        Way::Dht => ("the DHT has no record for this ticket", 4),
        Way::Relay | Way::WebSocket => ("the host is not registered there", 4),
        _ => ("has another ticket", 60),
    };
    let dialer = Dialer::new(Identity::generate().ticket(), share.dial.clone());
    let dialling = dialer.connect(std::time::Duration::from_secs(seconds));
    let error =
        smol::future::or(dialling, async { panic!("{:?}", share.incoming().await) }).await.unwrap_err();
    assert!(error.to_string().contains(expected), "{error}");
}
