//! Trying every path at once. The first connection on which the host proves itself wins.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::{Duration, Instant};

use smol::Task;
use smol::channel::Sender;
use smol::stream::StreamExt;

use super::progress::{Lookup, Progress};
use super::{Shared, hole_punch};
use crate::discovery::Dht;
use crate::discovery::record::{Punch, Record};
use crate::task::spawn;
use crate::timer::{Backoff, sleep, within};
use crate::transport::noise::WrongHost;
use crate::transport::quic::{self, Endpoint};
use crate::transport::{Connection, Path, tcp};
use crate::{Transport, relay};

/// One attempt. Retransmissions slow down, so a fresh attempt notices a returning network sooner.
pub(super) const DIAL_TIMEOUT: Duration = Duration::from_secs(4);
const REDIAL: Duration = Duration::from_millis(100);
/// Nodes ban an address that sends five packets a second.
const LOOK_AGAIN: Duration = Duration::from_millis(800);

pub(super) struct Race {
    pub dialer: Rc<Shared>,
    pub progress: Rc<RefCell<Progress>>,
    finish: Sender<Connection>,
    began: Instant,
}

/// The attempts in progress, each of which keeps trying until it is dropped.
#[derive(Default)]
struct Runners {
    direct: HashMap<SocketAddr, Task<()>>,
    relays: HashMap<String, Task<()>>,
    punch: Option<(Punch, Task<()>)>,
}

pub(super) async fn run(dialer: Rc<Shared>, progress: Rc<RefCell<Progress>>) -> Connection {
    let (finish, winners) = smol::channel::bounded(1);
    let race = Rc::new(Race { dialer, progress, finish, began: Instant::now() });
    let winner = async { winners.recv().await.expect("the race holds the sender") };
    smol::future::or(winner, race.organise()).await
}

impl Race {
    pub fn offer(&self, connection: Connection) {
        let _ = self.finish.try_send(connection);
    }

    async fn organise<T>(self: &Rc<Self>) -> T {
        let config = &self.dialer.config;
        let mut runners = Runners::default();
        self.field(&mut runners, &self.dialer.record.borrow());
        if let Transport::Memory(network) = &config.transport {
            let connect = async {
                Connection::initiate(network.connect().await?, &self.dialer.ticket, Path::Memory).await
            };
            match connect.await {
                Ok(connection) => self.offer(connection),
                Err(error) => self.note((Ipv4Addr::UNSPECIFIED, 0).into(), Some(&error)),
            }
        }
        if !config.bootstrap.serves(&config.transport) {
            return std::future::pending().await;
        }

        let backoff = Backoff::from(LOOK_AGAIN);
        let dht = loop {
            match Dht::join(&config.bootstrap).await {
                Ok(dht) => break Rc::new(dht),
                Err(_) => backoff.pause().await,
            }
        };
        let mut newest = i64::MIN;
        loop {
            let mut items = dht.lookup(&self.dialer.ticket);
            while let Some(item) = items.next().await {
                if item.seq() > newest
                    && let Some(record) = Record::open(&self.dialer.ticket, item.value())
                {
                    newest = item.seq();
                    self.follow(&mut runners, record, &dht);
                }
            }
            if newest == i64::MIN && !dht.known_nodes().await.is_empty() {
                let progress = &mut self.progress.borrow_mut();
                progress.lookup = progress.lookup.max(Lookup::NoRecord);
            }
            backoff.pause().await;
        }
    }

    fn follow(self: &Rc<Self>, runners: &mut Runners, mut record: Record, dht: &Rc<Dht>) {
        if self.dialer.config.bootstrap.is_loopback() {
            record = loopback_only(record);
        }
        self.progress.borrow_mut().lookup = Lookup::Found;
        self.field(runners, &record);
        if runners.punch.as_ref().map(|(punch, _)| *punch) != record.punch {
            runners.punch =
                record.punch.map(|host| (host, spawn(hole_punch::run(self.clone(), dht.clone(), host))));
        }
        self.dialer.record.replace(record);
    }

    /// Brings the runners in line with `record`, leaving alone those that it still names.
    fn field(self: &Rc<Self>, runners: &mut Runners, record: &Record) {
        let config = &self.dialer.config;
        let last = match (&*self.dialer.path.borrow(), &config.transport) {
            (Some(Path::Quic(address)), Transport::Quic) => Some(*address),
            _ => None,
        };
        let last = last.filter(|address| address.ip().is_loopback() || !config.bootstrap.is_loopback());
        let mapped =
            record.punch.map(|punch| SocketAddr::V4(punch.mapping.address)).filter(|it| it.port() != 0);
        let addresses =
            [last.as_slice(), &config.peer_addresses, &record.addresses, mapped.as_slice()].concat();
        runners.direct.retain(|address, _| addresses.contains(address));
        for address in addresses {
            runners.direct.entry(address).or_insert_with(|| spawn(self.clone().dial(address)));
        }
        for relay in config.relay.iter().chain(&record.relay) {
            runners.relays.entry(relay.clone()).or_insert_with(|| spawn(self.clone().call(relay.clone())));
        }
    }

    async fn dial(self: Rc<Self>, address: SocketAddr) {
        let backoff = Backoff::from(REDIAL);
        self.note(address, None);
        loop {
            match within(DIAL_TIMEOUT, self.connect(address)).await {
                Some(Ok(connection)) => return self.offer(connection),
                Some(Err(error)) => {
                    self.note(address, Some(&error));
                    if WrongHost::caused(&error) {
                        sleep(LOOK_AGAIN).await;
                    }
                    backoff.pause().await;
                }
                None => {}
            }
        }
    }

    /// Each attempt has a socket of its own: a NAT that saw it fail may treat that port differently.
    async fn connect(&self, address: SocketAddr) -> io::Result<Connection> {
        let ticket = &self.dialer.ticket;
        if let Transport::Tcp = self.dialer.config.transport {
            return Connection::initiate(tcp::connect(address).await?, ticket, Path::Tcp(address)).await;
        }
        let local: IpAddr = match (address, address.ip().is_loopback()) {
            (SocketAddr::V4(_), true) => Ipv4Addr::LOCALHOST.into(),
            (SocketAddr::V4(_), false) => Ipv4Addr::UNSPECIFIED.into(),
            (SocketAddr::V6(_), true) => Ipv6Addr::LOCALHOST.into(),
            (SocketAddr::V6(_), false) => Ipv6Addr::UNSPECIFIED.into(),
        };
        Endpoint::new(quic::bind(SocketAddr::new(local, 0))?, None)?.connect(address, ticket).await
    }

    fn note(&self, address: SocketAddr, failure: Option<&io::Error>) {
        let progress = &mut self.progress.borrow_mut();
        progress.dialled.insert(address);
        if failure.is_some_and(WrongHost::caused) {
            progress.wrong_hosts.insert(address);
        }
    }

    async fn call(self: Rc<Self>, name: String) {
        while self.began.elapsed() < self.head_start() {
            sleep(Duration::from_millis(50)).await;
        }
        let config = &self.dialer.config;
        let is_local = config.bootstrap.is_loopback();
        let connector = match config.relay.as_ref() == Some(&name) {
            true => config.connector.clone(),
            false => config.connector.confined(move |address| is_local || crate::ip::is_remote(address.ip())),
        };
        let (backoff, ticket) = (Backoff::from(Duration::from_millis(500)), &self.dialer.ticket);
        loop {
            let failure = match relay::client::call(&name, &connector, ticket).await {
                Ok(stream) => match within(
                    DIAL_TIMEOUT,
                    Connection::initiate(stream, ticket, Path::Relay(name.clone())),
                )
                .await
                {
                    Some(Ok(connection)) => return self.offer(connection),
                    _ => "the handshake through it failed".into(),
                },
                Err(error) => error.to_string(),
            };
            self.progress.borrow_mut().relay_failure =
                Some(format!("the relay {name} did not help: {failure}"));
            backoff.pause().await;
        }
    }

    /// How long the relay waits for direct paths: the better their prospects, the longer.
    fn head_start(&self) -> Duration {
        let (progress, config) = (self.progress.borrow(), &self.dialer.config);
        let can_punch = self.dialer.record.borrow().punch.is_some() && !progress.two_random_nats;
        Duration::from_millis(match (config.bootstrap.serves(&config.transport), progress.lookup) {
            (false, _) if config.peer_addresses.is_empty() => 0,
            (true, Lookup::Found) if can_punch => 4000,
            (false, _) | (true, Lookup::Found) => 500,
            (true, _) => 1500,
        })
    }
}

/// What a guest whose DHT is on loopback may follow.
fn loopback_only(mut record: Record) -> Record {
    record.addresses.retain(|address| address.ip().is_loopback());
    let is_local = |relay: &String| relay.parse().is_ok_and(|relay: crate::RelayAddress| relay.is_loopback());
    Record { addresses: record.addresses, punch: None, relay: record.relay.filter(is_local) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_cannot_lead_a_loopback_guest_off_this_machine() {
        let [near, far] = ["127.0.0.1:1", "192.0.2.1:1"].map(|address| address.parse().unwrap());
        let record =
            Record { addresses: vec![far, near], punch: None, relay: Some("relay.example:1".into()) };
        assert_eq!(loopback_only(record), Record { addresses: vec![near], ..Record::default() });
    }
}
