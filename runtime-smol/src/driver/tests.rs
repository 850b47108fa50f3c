//! The driver between endpoints in memory, polled by hand so that every step is known.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Wake;

use bytes::Bytes;
use mcpwire_engine::rules::{Grant, Principal, Rules, Usage};
use mcpwire_engine::{Arrival, CloseReason, Outgoing, UpstreamError};

use super::*;

/// The far side of an endpoint.
#[derive(Default)]
struct Peer {
    unsent: VecDeque<Bytes>,
    /// What it was sent and has not read.
    unread: Vec<Bytes>,
    received: usize,
    is_stuck: bool,
    /// It closes once all that it wrote has been read.
    is_ending: bool,
    is_closed: bool,
    has_reported: bool,
    waker: Option<Waker>,
}

#[derive(Clone, Default)]
struct Fake(Rc<RefCell<Peer>>);

impl Fake {
    fn change(&self, change: impl FnOnce(&mut Peer)) {
        let peer = &mut self.0.borrow_mut();
        change(peer);
        peer.waker.take().into_iter().for_each(Waker::wake);
    }

    fn write(&self, line: &str, times: usize) {
        self.change(|peer| peer.unsent.extend(std::iter::repeat_n(Bytes::from(format!("{line}\n")), times)));
    }

    fn unsent(&self) -> usize {
        self.0.borrow().unsent.len()
    }

    fn received(&self) -> usize {
        self.0.borrow().received
    }
}

impl Endpoint for Fake {
    fn send(&mut self, message: Outgoing) {
        self.0.borrow_mut().unread.push(message.bytes);
    }

    fn poll_drained(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<()> {
        let peer = &mut *self.0.borrow_mut();
        peer.waker = Some(cx.waker().clone());
        if !peer.is_stuck {
            peer.received += std::mem::take(&mut peer.unread).len();
        }
        if peer.unread.iter().map(Bytes::len).sum::<usize>() <= limit {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    fn poll_event(&mut self, _cx: &mut Context<'_>, want_data: bool) -> Poll<EndpointEvent> {
        let peer = &mut *self.0.borrow_mut();
        match peer.is_closed || (peer.is_ending && peer.unsent.is_empty()) {
            true if std::mem::replace(&mut peer.has_reported, true) => Poll::Ready(EndpointEvent::Done),
            true => Poll::Ready(EndpointEvent::Lost(UpstreamError::lost("closed"))),
            false => peer
                .unsent
                .pop_front_if(|_| want_data)
                .map_or(Poll::Pending, |line| EndpointEvent::Data(line).into()),
        }
    }

    fn is_ending(&self) -> bool {
        self.0.borrow().is_ending
    }

    fn close(&mut self, _reason: &CloseReason) {
        self.0.borrow_mut().is_closed = true;
    }
}

struct Queue(VecDeque<Fake>);

impl Listener for Queue {
    fn poll_event(&mut self, _cx: &mut Context<'_>) -> Poll<ListenerEvent> {
        let Some(client) = self.0.pop_front() else { return Poll::Pending };
        Poll::Ready(ListenerEvent::Incoming(
            Arrival::default(),
            Box::new(Box::new(client) as Box<dyn Endpoint>),
        ))
    }
}

impl Servers for Queue {
    fn open(&mut self, _server: &str) -> Box<dyn Endpoint> {
        Box::new(self.0.pop_front().unwrap())
    }
}

/// A sink with room for so many more records.
#[derive(Clone)]
struct Sink(Rc<RefCell<(usize, Option<Waker>)>>);

impl Sink {
    fn set_room(&self, room: usize) {
        self.0.replace((room, None)).1.into_iter().for_each(Waker::wake);
    }
}

impl RecordSink for Sink {
    fn record(&mut self, _record: Record) {
        let (room, _) = &mut *self.0.borrow_mut();
        *room = room.saturating_sub(1);
    }

    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let (room, waker) = &mut *self.0.borrow_mut();
        *waker = Some(cx.waker().clone());
        if *room > 0 { Poll::Ready(()) } else { Poll::Pending }
    }
}

struct FullDisk;

impl Store for FullDisk {
    /// It fills up once the clients are in.
    fn save(&mut self, save: Save) -> Result<(), String> {
        if matches!(save, Save::Presence(..)) { Ok(()) } else { Err("the disk is full".into()) }
    }
}

#[derive(Default)]
struct Flag(std::sync::atomic::AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, std::sync::atomic::Ordering::Relaxed);
    }
}

struct Harness<'a> {
    clients: [Fake; 2],
    servers: [Fake; 2],
    sink: Sink,
    driver: Driver<'a>,
    exit: Option<ExitReason>,
}

impl Harness<'_> {
    /// Polls once. False if the driver would now sleep.
    fn step(&mut self) -> bool {
        let flag = Arc::<Flag>::default();
        if let Poll::Ready(reason) =
            self.driver.poll(&mut Context::from_waker(&flag.clone().into()), &mut Vec::new())
        {
            self.exit = Some(reason);
        }
        self.exit.is_none() && flag.0.load(std::sync::atomic::Ordering::Relaxed)
    }

    fn settle(&mut self) {
        assert!((0..100_000).any(|_| !self.step()), "the driver spins");
    }
}

/// Runs `test` on a share with two connections.
fn with_share(usage: Option<Usage>, test: impl FnOnce(&mut Harness<'_>)) {
    let (clients, servers): ([Fake; 2], [Fake; 2]) = Default::default();
    let sink = Sink(Rc::new(RefCell::new((usize::MAX, None))));
    let wiring = Wiring {
        settings: Settings::share(),
        setup: vec![Event::Grant(Principal::default(), Grant { usage, ..Grant::new("", Rules::default()) })],
        listener: &mut Queue(clients.clone().into()),
        servers: &mut Queue(servers.clone().into()),
        sink: &mut sink.clone(),
        store: &mut FullDisk,
        signals: &mut Signals::none().unwrap(),
        operator: None,
    };
    let mut harness = Harness { clients, servers, sink, driver: Driver::new(wiring), exit: None };
    harness.settle();
    test(&mut harness);
}

fn progress(size: usize) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{{"text":"{}"}}}}"#,
        "x".repeat(size)
    )
}

#[test]
fn a_flood_on_one_connection_delays_another_by_one_turn() {
    with_share(None, |share| {
        share.clients[0].write(&progress(1), 10_000);
        share.clients[1].write(&progress(1), 1);
        share.step();
        assert_eq!(share.servers[1].received(), 1);
        assert_eq!(share.clients[0].unsent(), 10_000 - TURN);
        share.settle();
        assert_eq!(share.servers[0].received(), 10_000);
    });
}

#[test]
fn neither_side_of_a_connection_starves_the_other() {
    with_share(None, |share| {
        share.clients[0].write(&progress(1), 1000);
        share.servers[0].write(&progress(1), 1000);
        share.step();
        assert_eq!(
            (share.clients[0].unsent(), share.servers[0].unsent()),
            (1000 - TURN / 2, 1000 - TURN / 2)
        );
    });
}

#[test]
fn a_client_that_does_not_read_stops_its_own_connection_and_no_other() {
    with_share(None, |share| {
        share.clients[0].change(|client| client.is_stuck = true);
        share.servers.iter().for_each(|server| server.write(&progress(300 << 10), 20));
        share.settle();
        assert_eq!((share.servers[0].unsent(), share.clients[1].received()), (16, 20));
        share.clients[0].change(|client| client.is_stuck = false);
        share.settle();
        assert_eq!(share.clients[0].received(), 20);
    });
}

#[test]
fn a_server_that_does_not_read_stops_its_client_but_is_still_read() {
    with_share(None, |share| {
        share.servers[0].change(|server| server.is_stuck = true);
        share.clients[0].write(&progress(300 << 10), 20);
        share.settle();
        share.servers[0].write(&progress(1), 50);
        share.settle();
        assert_eq!((share.clients[0].unsent(), share.clients[0].received()), (16, 50));
    });
}

#[test]
fn nothing_is_sent_to_a_server_whose_end_waits_behind_its_last_messages() {
    with_share(None, |share| {
        share.servers[0].write(&progress(1), 3);
        share.servers[0].change(|server| server.is_ending = true);
        share.clients[0].write(&progress(1), 1);
        share.settle();
        assert_eq!((share.servers[0].received(), share.clients[0].received()), (0, 3));
    });
}

#[test]
fn a_full_sink_stops_all_reading_and_the_longest_waiting_goes_first() {
    with_share(None, |share| {
        share.sink.set_room(3);
        share.clients[0].write(&progress(1), 100);
        share.settle();
        share.clients[1].write(&progress(1), 1);
        share.settle();
        assert_eq!((share.servers[0].received(), share.servers[1].received()), (3, 0));
        share.sink.set_room(1);
        share.settle();
        assert_eq!((share.servers[0].received(), share.servers[1].received()), (3, 1));
    });
}

#[test]
fn a_call_whose_count_cannot_be_saved_is_not_forwarded() {
    with_share(Some(Usage::default()), |share| {
        share.clients[0].write(r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a"}}"#, 1);
        share.settle();
        assert_eq!((share.servers[0].received(), share.clients[0].received()), (0, 1));
        assert_eq!(share.exit, Some(ExitReason::SaveFailed("the disk is full".into())));
    });
}
