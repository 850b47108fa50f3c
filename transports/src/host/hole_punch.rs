//! Polling the DHT for guests' knocks, and answering them with probes.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};
use std::rc::Rc;
use std::time::{Duration, Instant};

use smol::Task;
use smol::future::{or, zip};
use smol::stream::StreamExt;

use super::listen;
use super::publisher::Publisher;
use crate::discovery::{Dht, RendezvousKey};
use crate::link::Side;
use crate::nat::probe::{OPENING_HOPS, Openings, Prober, SEARCH_PROBES};
use crate::nat::punch_requests::{Answer, PunchRequests};
use crate::task::spawn;
use crate::timer::{sleep, within};
use crate::transport::quic::{Endpoint, Server};
use crate::{Bootstrap, random};

/// A new share is expecting its guests.
const STARTUP_GRACE: Duration = Duration::from_secs(600);
const TICK: Duration = Duration::from_secs(1);
/// Ticks between polls later on: with guests, who may have to come back, and with none.
const POLL_TICKS: (u32, u32) = (3, 5);
/// A node returns only some of the knocks at a door, so a crowded door is replaced.
const CROWD: usize = 6;
/// Guests that read the record just before a change still knock at the old door.
const DOOR_OVERLAP: Duration = Duration::from_secs(20);
/// As long as a guest searches for them.
const OPENINGS_TIME: Duration = Duration::from_secs(12);
const PROBE_PAUSES_MS: [u64; 4] = [0, 100, 300, 600];

#[derive(Clone)]
pub(super) struct HolePuncher {
    publisher: Rc<Publisher>,
    endpoint: Endpoint,
    server: Server,
    prober: Prober,
}

impl HolePuncher {
    pub fn new(publisher: Rc<Publisher>, endpoint: Endpoint, server: Server) -> Self {
        let prober = Prober::new(&publisher.acceptor.config.identity.ticket(), Side::Host);
        Self { publisher, endpoint, server, prober }
    }

    pub async fn run(self, dht: &Dht) {
        let began = Instant::now();
        let mut knocks = PunchRequests::new(self.publisher.acceptor.config.bootstrap == Bootstrap::Public);
        let mut old_door: Option<(RendezvousKey, Instant)> = None;
        let mut costly: Option<Task<()>> = None;
        loop {
            let polled = Instant::now();
            old_door.take_if(|(_, left)| left.elapsed() > DOOR_OVERLAP);
            if old_door.is_none() && knocks.crowd() >= CROWD {
                old_door = Some((self.publisher.door.replace(random()), polled));
                knocks.handle_new_door();
                self.publisher.touch();
            }
            if let Some(mapping) = self.publisher.mapping.get() {
                let old = smol::stream::iter(old_door.map(|(door, _)| dht.knocks(door))).flatten();
                let mut heard = dht.knocks(self.publisher.door.get()).chain(old);
                while let Some(knock) = heard.next().await {
                    let busy = costly.as_ref().is_some_and(|answer| !answer.is_finished());
                    match knocks.handle(knock, mapping.nat, busy, Instant::now()) {
                        Some(Answer::Probe) => spawn(self.clone().answer(knock, Answer::Probe)).detach(),
                        Some(answer) => costly = Some(spawn(self.clone().answer(knock, answer))),
                        None => {}
                    }
                }
            }
            for ticks in 1.. {
                smol::Timer::at(polled + TICK * ticks).await;
                if ticks >= self.ticks_between_polls(began) {
                    break;
                }
            }
        }
    }

    fn ticks_between_polls(&self, began: Instant) -> u32 {
        let sessions = self.publisher.acceptor.sessions();
        if began.elapsed() < STARTUP_GRACE || sessions.iter().any(|session| session.borrow().link.is_silent())
        {
            1
        } else if sessions.is_empty() {
            POLL_TICKS.1
        } else {
            POLL_TICKS.0
        }
    }

    /// Stops as soon as a guest arrives from that address.
    async fn answer(self, knock: SocketAddrV4, answer: Answer) {
        let (began, socket) = (Instant::now(), self.endpoint.socket());
        let arrival = async {
            while !self.publisher.acceptor.has_arrived((*knock.ip()).into(), began) {
                sleep(Duration::from_millis(50)).await;
            }
        };
        match answer {
            // Cheap, and the guest that arrives may be a neighbour of the one that knocked.
            Answer::Probe => self.probe(socket, knock.into()).await,
            Answer::Search => or(self.prober.search(socket, *knock.ip(), SEARCH_PROBES), arrival).await,
            Answer::Open => {
                or(async { _ = zip(self.probe(socket, knock.into()), self.open(knock)).await }, arrival).await
            }
        }
    }

    async fn probe(&self, socket: &UdpSocket, to: SocketAddr) {
        for pause in PROBE_PAUSES_MS {
            sleep(Duration::from_millis(pause)).await;
            self.prober.send(socket, to);
        }
    }

    /// The socket that the guest hits listens for as long as it has a connection.
    async fn open(&self, knock: SocketAddrV4) -> Option<()> {
        let local = match self.endpoint.socket().local_addr().ok()?.ip() {
            IpAddr::V4(ip) => ip,
            IpAddr::V6(_) => Ipv4Addr::UNSPECIFIED,
        };
        let openings = Openings::new(&self.prober, local, knock, OPENING_HOPS[0]);
        let (socket, guest) = within(OPENINGS_TIME, openings.hit(&self.prober)).await?;
        let endpoint = Endpoint::new(socket, Some(&self.server)).ok()?;
        let listening = listen::quic(self.publisher.acceptor.clone(), endpoint.clone(), self.server.clone());
        let (puncher, used) = (self.clone(), endpoint.clone());
        let in_use = async move {
            puncher.probe(used.socket(), guest).await;
            sleep(OPENINGS_TIME).await;
            used.quic.wait_idle().await;
        };
        spawn(or(listening, in_use)).detach();
        Some(())
    }
}
