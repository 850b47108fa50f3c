//! Where connections become sessions: the handshake, the hello, and then a resumed session or a new one.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::IpAddr;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::HostEvent;
use super::keyring::Keyring;
use super::limiter::{Limiter, network_of};
use crate::link::{Frame, Hello, Resume, Secret, VERSION, WINDOW, Welcome};
use crate::relay::message::Source;
use crate::session::{self, State};
use crate::task::spawn;
use crate::timer::within;
use crate::transport::noise::Handshake;
use crate::transport::{Connection, Path};
use crate::{CloseReason, HostConfig, Session, Ticket, device, push_bounded, random};

const MAX_UNAUTHENTICATED: usize = 64;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Events that the user has not taken. An incoming guest beyond that is dropped, and dials again.
const MAX_EVENTS: usize = 1024;
/// Ended sessions that are remembered, so that a guest who comes back can be told why they ended.
const MAX_TOMBSTONES: usize = 1024;
const MIN_RECEIVE_WINDOW: u64 = 64 << 10;

/// All that a guest must show again in order to resume.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct SessionKey {
    secret: Secret,
    ticket: Ticket,
    device: Option<[u8; 32]>,
}

pub(super) struct Acceptor {
    pub config: HostConfig,
    pub keyring: Rc<Keyring>,
    /// The host has shut down.
    pub stopped: Cell<bool>,
    handshakes: RefCell<Limiter>,
    /// Apart from the others, because only the relay vouches for who these callers are.
    relayed_handshakes: RefCell<Limiter<Source>>,
    sessions: RefCell<HashMap<SessionKey, Rc<RefCell<State>>>>,
    tombstones: RefCell<VecDeque<(SessionKey, CloseReason)>>,
    events: RefCell<VecDeque<HostEvent>>,
    user: Cell<Option<Waker>>,
}

impl Acceptor {
    pub fn new(config: HostConfig) -> Self {
        let (stopped, sessions, tombstones, events, user) = Default::default();
        let handshakes = RefCell::new(Limiter::new(MAX_UNAUTHENTICATED));
        let relayed_handshakes = RefCell::new(Limiter::new(MAX_UNAUTHENTICATED));
        let keyring = Rc::new(Keyring::new(&config));
        Self { config, keyring, stopped, handshakes, relayed_handshakes, sessions, tombstones, events, user }
    }

    /// Gives an unauthenticated peer a bounded chance to finish `handshake` and say hello.
    pub fn greet(
        self: &Rc<Self>,
        from: IpAddr,
        handshake: impl Future<Output = io::Result<Connection>> + 'static,
    ) {
        let acceptor = self.clone();
        let greeting = async move {
            let (connection, hello) = await_hello(handshake).await?;
            acceptor.handle_hello(connection, hello);
            Some(())
        };
        self.handshakes.borrow_mut().admit(network_of(from), greeting);
    }

    /// The same for a caller at the relay.
    pub fn greet_relayed(
        self: &Rc<Self>,
        from: Source,
        handshake: impl Future<Output = io::Result<Connection>> + 'static,
    ) {
        let acceptor = self.clone();
        let greeting = async move {
            await_hello(handshake).await.map(|(connection, hello)| acceptor.handle_hello(connection, hello))
        };
        self.relayed_handshakes.borrow_mut().admit(from, greeting);
    }

    /// Whether new peers should first prove their address, by a QUIC Retry.
    pub fn is_crowded(&self) -> bool {
        self.handshakes.borrow_mut().len() >= MAX_UNAUTHENTICATED / 2
    }

    pub fn sessions(&self) -> Vec<Rc<RefCell<State>>> {
        self.sessions.borrow().values().cloned().collect()
    }

    /// Closes each session whose ticket no longer admits.
    pub fn close_uninvited(&self) {
        for (key, session) in self.sessions.borrow().iter() {
            if let Some(reason) = self.keyring.refusal(&key.ticket) {
                let state = &mut *session.borrow_mut();
                state.link.close(reason, Instant::now());
                state.wake_pump();
            }
        }
    }

    pub fn notify(&self, warning: bool, text: String) {
        self.emit(HostEvent::Notice { warning, text });
    }

    pub fn poll_event(&self, cx: &mut Context<'_>) -> Poll<HostEvent> {
        let event = self.events.borrow_mut().pop_front();
        if event.is_none() {
            self.user.set(Some(cx.waker().clone()));
        }
        event.map_or(Poll::Pending, Poll::Ready)
    }

    /// Takes no more guests, and lets go of those that wait.
    pub fn stop(&self) {
        self.stopped.set(true);
        self.handshakes.replace(Limiter::new(MAX_UNAUTHENTICATED));
        self.relayed_handshakes.replace(Limiter::new(MAX_UNAUTHENTICATED));
        self.events.take();
    }

    fn emit(&self, event: HostEvent) {
        push_bounded(&mut self.events.borrow_mut(), event, MAX_EVENTS);
        if let Some(user) = self.user.take() {
            user.wake();
        }
    }

    /// What the link and the transport may each hold of one guest's bytes.
    fn half_window(&self) -> u64 {
        (self.config.receive_window.max(MIN_RECEIVE_WINDOW) / 2).min(WINDOW)
    }

    fn handle_hello(self: &Rc<Self>, mut connection: Connection, hello: Hello) {
        if self.stopped.get() {
            return;
        }
        connection.set_receive_window(self.half_window());
        if let (true, Path::Quic(address)) = (hello.punched, &connection.path) {
            connection.path = Path::Punched(*address);
        }
        if hello.version != VERSION {
            let reason = CloseReason::Version { host: VERSION, guest: hello.version };
            self.notify(true, format!("a guest was refused: {reason}"));
            return refuse(connection, reason);
        }
        let Handshake { ticket, hash, .. } = connection.handshake;
        if let Some(reason) = self.keyring.refusal(&ticket) {
            return refuse(connection, reason);
        }
        let device = hello.device.as_ref().and_then(|proof| device::verify(proof, &hash));
        if device.is_none() && hello.device.is_some() {
            return refuse(connection, CloseReason::Protocol("a wrong device signature".into()));
        }
        match hello.resume {
            Some(claim) => {
                self.resume(connection, SessionKey { secret: claim.secret, ticket, device }, &claim)
            }
            None => self.emit(HostEvent::Incoming(Incoming {
                acceptor: self.clone(),
                connection: Box::new(connection),
                key: SessionKey { secret: random(), ticket, device },
                server: hello.server,
                compression: hello.compression,
            })),
        }
    }

    fn resume(&self, connection: Connection, key: SessionKey, claim: &Resume) {
        if let Some(session) = self.sessions.borrow().get(&key)
            && session.borrow().link.ended().is_none()
        {
            return session.borrow_mut().resume(connection, claim);
        }
        let tombstones = self.tombstones.borrow();
        let tombstone = tombstones.iter().find(|(ended, _)| *ended == key);
        refuse(connection, tombstone.map_or(CloseReason::SessionLost, |(_, reason)| reason.clone()));
    }
}

async fn await_hello(handshake: impl Future<Output = io::Result<Connection>>) -> Option<(Connection, Hello)> {
    let greeting = async {
        let mut connection = handshake.await.ok()?;
        let Frame::Hello(hello) = connection.exchange().await? else { return None };
        Some((connection, hello))
    };
    within(HANDSHAKE_TIMEOUT, greeting).await?
}

fn refuse(mut connection: Connection, reason: CloseReason) {
    connection.queue(&Frame::Close(reason));
    spawn(connection.close_gracefully()).detach();
}

/// A guest that holds the ticket and wants a new session.
pub struct Incoming {
    acceptor: Rc<Acceptor>,
    connection: Box<Connection>,
    key: SessionKey,
    server: Option<String>,
    compression: bool,
}

impl Incoming {
    /// The ticket that the guest holds: an invitation's, or the host's own.
    pub fn ticket(&self) -> Ticket {
        self.key.ticket
    }

    /// The public key of the guest's device, which has signed this very handshake. It differs for each ticket.
    pub fn device(&self) -> Option<[u8; 32]> {
        self.key.device
    }

    /// The server that the guest asks for. An empty name asks only which there are, and is to be refused
    /// with [`CloseReason::ChooseServer`].
    pub fn server(&self) -> Option<&str> {
        self.server.as_deref()
    }

    /// Eight hex digits that name this session.
    pub fn fingerprint(&self) -> String {
        hex::encode(&crate::ticket::derive(&self.key.secret, "fingerprint")[..4])
    }

    /// How the guest reached us, as [`Session::path`] puts it.
    pub fn path(&self) -> String {
        self.connection.path.to_string()
    }

    /// Starts the session.
    pub fn accept(self) -> Session {
        let Self { acceptor, mut connection, key, compression, .. } = self;
        let HostConfig { max_message, resume_window, .. } = acceptor.config;
        let receive_window = acceptor.half_window();
        let terms = Welcome {
            secret: key.secret,
            received: 0,
            max_message,
            resume_window,
            receive_window,
            compression,
        };
        connection.queue(&Frame::Welcome(terms.clone()));
        let registry = acceptor.clone();
        let (session, state) = session::start(*connection, terms, None, move |reason| {
            registry.sessions.borrow_mut().remove(&key);
            if !matches!(reason, CloseReason::Goodbye | CloseReason::SessionLost) {
                push_bounded(&mut registry.tombstones.borrow_mut(), (key, reason), MAX_TOMBSTONES);
            }
        });
        acceptor.sessions.borrow_mut().insert(key, state);
        // The invitation may have ended while this guest waited.
        acceptor.keyring.refusal(&key.ticket).into_iter().for_each(|reason| session.close(reason));
        session
    }

    /// Tells the guest why not.
    pub fn refuse(self, reason: CloseReason) {
        refuse(*self.connection, reason);
    }
}

impl std::fmt::Debug for Incoming {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Incoming").field(&self.path()).finish()
    }
}
