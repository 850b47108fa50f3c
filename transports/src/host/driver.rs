//! The task that gives a [`Publisher`] its sockets, its clock and its DHT client.

use std::cell::{Cell, Ref, RefCell};
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use mainline::Id;
use smol::channel::{Receiver, Sender};
use smol::future::{or, zip};
use smol::stream::StreamExt;
use smol::{Task, Timer};

use super::acceptor::Acceptor;
use super::addresses::Addresses;
use super::listen;
use super::publisher::{Action, Found, Publisher, Settings};
use crate::Ticket;
use crate::discovery::cache::Hints;
use crate::discovery::client::{Client, Dht, PublishError};
use crate::discovery::record::Ended;
use crate::discovery::target;
use crate::ip::NETWORK_CHECK;
use crate::nat::SocketId;
use crate::nat::sockets::{Received, Sockets};
use crate::task::spawn;
use crate::ticket::Purpose;
use crate::timer::sleep;
use crate::transport::quic::{Endpoint, Server};

/// How long a socket of the pool waits for the guest that found it.
const DIAL_GRACE: Duration = Duration::from_secs(15);

/// A host's presence in the DHT. It ends when this is dropped.
pub(crate) struct Publishing {
    shared: Rc<Shared>,
    task: RefCell<Option<Task<()>>>,
}

struct Shared {
    publisher: RefCell<Publisher>,
    /// Of the latest round.
    outcome: Cell<Option<Result<usize, PublishError>>>,
    events: Sender<Event>,
}

enum Event {
    Datagram(Received),
    Searched(Result<(Rc<Client>, Found), PublishError>),
    Put(Result<usize, PublishError>),
    /// With whether any that was live has ended.
    Invitations(bool),
    Withdraw,
    Timeout,
}

struct Driver<T> {
    shared: Rc<Shared>,
    acceptor: Rc<Acceptor>,
    addresses: Rc<Addresses>,
    sockets: Sockets,
    dht: Rc<Dht>,
    /// The round's client, and its search or put.
    client: Option<Rc<Client>>,
    request: Option<Task<()>>,
    listeners: Vec<(SocketId, Task<()>)>,
    /// Dropped after the first round.
    settled: Option<T>,
}

impl Publishing {
    pub(super) fn start(
        acceptor: Rc<Acceptor>,
        addresses: Rc<Addresses>,
        endpoints: Vec<Endpoint>,
        settled: impl Sized + 'static,
    ) -> Self {
        let (config, scope) = (&acceptor.config, acceptor.config.bootstrap.scope());
        let main = addresses.bound.iter().find(|address| {
            address.is_ipv4() && (!address.ip().is_loopback() || config.bootstrap.is_loopback())
        });
        let mut sockets = Sockets::new(main.map_or(Ipv4Addr::UNSPECIFIED.into(), SocketAddr::ip));
        for (endpoint, address) in endpoints.into_iter().zip(&addresses.bound) {
            sockets.adopt(SocketId::facing(*address), endpoint);
        }
        // With no socket to share, the DHT gets its own. If that fails, its client fails too, and says so.
        let own = || sockets.bind(SocketId::MAIN, scope.local_ip().into()).unwrap_or(0);
        let settings = Settings {
            identity: acceptor.keyring.publishing_identity(),
            scope,
            relay: config.relay.clone(),
            port: main.map_or_else(own, SocketAddr::port),
            listens_on_main: main.is_some(),
        };
        let publisher = Publisher::new(Instant::now(), settings, fastrand::Rng::new()).into();
        let (events, inbox) = smol::channel::unbounded();
        let shared = Rc::new(Shared { publisher, outcome: Cell::new(None), events });
        let dht = Dht::new(config.bootstrap.clone(), Hints(config.cache.clone()));
        let (client, request, listeners) = Default::default();
        let settled = Some(settled);
        let driver = Driver {
            shared: shared.clone(),
            acceptor,
            addresses,
            sockets,
            dht,
            client,
            request,
            listeners,
            settled,
        };
        Self { shared, task: Some(spawn(driver.run(inbox))).into() }
    }

    /// How many nodes took the record in the latest round. `None` until the first is over.
    pub fn outcome(&self) -> Option<Result<usize, PublishError>> {
        self.shared.outcome.get()
    }

    pub fn publisher(&self) -> Ref<'_, Publisher> {
        self.shared.publisher.borrow()
    }

    /// Says that the keyring has changed.
    pub fn follow_invitations(&self, has_one_ended: bool) {
        let _ = self.shared.events.try_send(Event::Invitations(has_one_ended));
    }

    /// Writes the last record, and stops.
    pub async fn withdraw(&self) {
        let _ = self.shared.events.try_send(Event::Withdraw);
        if let Some(task) = self.task.take() {
            task.await;
        }
    }
}

impl<T> Driver<T> {
    async fn run(mut self, inbox: Receiver<Event>) {
        let shared = self.shared.clone();
        let (mut event, mut next_check) = (Event::Timeout, Instant::now());
        loop {
            let deadline = {
                let (publisher, now) = (&mut *shared.publisher.borrow_mut(), Instant::now());
                if now >= next_check || matches!(event, Event::Searched(_)) {
                    let wall_clock = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                    publisher.handle_system(now, self.addresses.list(), wall_clock.as_micros() as i64);
                    next_check = now + NETWORK_CHECK;
                }
                self.handle(publisher, now, event);
                while let Some(action) = publisher.poll_action() {
                    self.perform(action);
                }
                if publisher.has_withdrawn() {
                    return;
                }
                publisher.poll_timeout().map_or(next_check, |at| at.min(next_check))
            };
            // A flood of datagrams must leave time for the sessions.
            smol::future::yield_now().await;
            let timeout = async {
                Timer::at(deadline).await;
                Event::Timeout
            };
            let datagram = async { Event::Datagram(self.sockets.receive().await) };
            event = or(async { inbox.recv().await.expect("we hold a sender") }, or(timeout, datagram)).await;
        }
    }

    fn handle(&mut self, publisher: &mut Publisher, now: Instant, event: Event) {
        match event {
            Event::Datagram((socket, from, bytes)) => publisher.handle_datagram(now, socket, from, &bytes),
            Event::Searched(outcome) => {
                self.client = outcome.as_ref().ok().map(|(client, _)| client.clone());
                publisher.handle_search(now, outcome.map(|(_, found)| found));
            }
            Event::Put(outcome) => publisher.handle_put(now, outcome),
            Event::Invitations(has_one_ended) => {
                let keyring = &self.acceptor.keyring;
                publisher.set_listings(now, keyring.publishing_identity(), keyring.listings(&self.hints()));
                if has_one_ended {
                    publisher.replace_keys(now);
                }
            }
            Event::Withdraw => publisher.withdraw(now, Ended { may_return: self.acceptor.config.may_return }),
            Event::Timeout => publisher.handle_timeout(now),
        }
    }

    fn perform(&mut self, action: Action) {
        let events = self.shared.events.clone();
        match action {
            Action::Send(transmit) => self.sockets.send(&transmit),
            Action::Search { ticket, stalls, near } => {
                let search = search(self.dht.clone(), ticket, stalls, near);
                self.request = Some(spawn(async move { _ = events.try_send(Event::Searched(search.await)) }));
            }
            Action::Put(item) => {
                let put =
                    async move |client: Rc<Client>| _ = events.try_send(Event::Put(client.put(item).await));
                self.request = self.client.take().map(|client| spawn(put(client)));
            }
            Action::Report(outcome) => {
                // An idle share needs no client, and the next round should not trust this one's view.
                self.client = None;
                self.dht.leave();
                self.report(outcome);
            }
            Action::Listen(socket) => _ = self.listen(socket),
            Action::KeepRefusedFrom(ticket, ip) => self.hints().store_refused_from(&ticket, ip),
            Action::ClosePool => {
                self.sockets.close_pool();
                // Their sockets no longer go by these ids.
                self.listeners.drain(..).for_each(|(_, task)| task.detach());
            }
        }
    }

    fn hints(&self) -> Hints {
        Hints(self.acceptor.config.cache.clone())
    }

    fn report(&mut self, outcome: Result<usize, PublishError>) {
        // That is cured by the next round, which has a higher `seq`.
        if outcome == Err(PublishError::Superseded) && self.shared.outcome.get().is_none() {
            return;
        }
        match (self.shared.outcome.replace(Some(outcome)), outcome) {
            (Some(Err(_)), Ok(_)) => {
                self.acceptor.notify(false, "the DHT is in reach: guests need only the ticket".into())
            }
            (None | Some(Ok(_)), Err(cause)) => {
                let address = self.addresses.list().first().map(|it| format!(" {it}")).unwrap_or_default();
                let cure = format!("until it is back, new guests need --peer-address{address} or --relay");
                self.acceptor.notify(true, format!("the DHT is out of reach ({cause}): {cure}"));
            }
            _ => {}
        }
        self.settled = None;
    }

    /// Accepts connections on a socket of the pool, for as long as it has any.
    fn listen(&mut self, socket: SocketId) -> std::io::Result<()> {
        if self.listeners.iter().all(|(id, _)| *id != socket) {
            let server = Server::new()?;
            let endpoint = self.sockets.endpoint(socket, Some(&server))?;
            let listening = listen::quic(self.acceptor.clone(), endpoint.clone(), server);
            let in_use = async move {
                sleep(DIAL_GRACE).await;
                endpoint.quic.wait_idle().await;
            };
            self.listeners.push((socket, spawn(or(listening, in_use))));
        }
        Ok(())
    }
}

async fn search(
    dht: Rc<Dht>,
    ticket: Ticket,
    stalls: usize,
    near: Option<Id>,
) -> Result<(Rc<Client>, Found), PublishError> {
    let (client, key) = (dht.client(stalls).await?, ticket.blinded(Purpose::Record));
    let seq = client.get(&key).fold(None, |newest, item| newest.max(Some(item.seq())));
    let candidates = async { if let Some(near) = near { client.closest(near).await } else { Vec::new() } };
    let (seq, (holders, candidates)) = zip(seq, zip(client.closest(target(&key)), candidates)).await;
    dht.remember(&client).await;
    Ok((client, Found { seq, holders, candidates }))
}
