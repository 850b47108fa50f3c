//! Where connections become sessions: the handshake, the hello, and then a resumption or an application.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::IpAddr;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::HostEvent;
use super::gate::{Gate, network_of};
use crate::carrier::{Connection, Path};
use crate::link::{Frame, Hello, Resume, Secret, VERSION, Welcome};
use crate::reactor::spawn;
use crate::session::{self, State};
use crate::timer::within;
use crate::{CloseReason, HostConfig, Session, random};

const MAX_STRANGERS: usize = 64;
const STRANGER_TIME: Duration = Duration::from_secs(5);
/// Events that the user has not taken. An applicant beyond that is dropped, and dials again.
const MAX_EVENTS: usize = 1024;
/// Ended sessions whose guests can still learn why.
const MAX_EPITAPHS: usize = 1024;
const MAX_ARRIVALS: usize = 64;

pub(super) struct Lobby {
    pub config: HostConfig,
    /// The host has shut down.
    pub stopped: Cell<bool>,
    strangers: RefCell<Gate>,
    sessions: RefCell<HashMap<Secret, Rc<RefCell<State>>>>,
    epitaphs: RefCell<VecDeque<(Secret, CloseReason)>>,
    arrivals: RefCell<VecDeque<(IpAddr, Instant)>>,
    events: RefCell<VecDeque<HostEvent>>,
    user: Cell<Option<Waker>>,
}

impl Lobby {
    pub fn new(config: HostConfig) -> Self {
        let (stopped, sessions, epitaphs, arrivals, events, user) = Default::default();
        let strangers = RefCell::new(Gate::new(MAX_STRANGERS));
        Self { config, stopped, strangers, sessions, epitaphs, arrivals, events, user }
    }

    /// Gives a stranger a bounded chance to finish `handshake` and say hello.
    pub fn greet(
        self: &Rc<Self>,
        from: IpAddr,
        handshake: impl Future<Output = io::Result<Connection>> + 'static,
    ) {
        let lobby = self.clone();
        let greeting = within(STRANGER_TIME, async move {
            let mut connection = handshake.await.ok()?;
            let Frame::Hello(hello) = connection.exchange().await? else { return None };
            push_bounded(&mut lobby.arrivals.borrow_mut(), (from, Instant::now()), MAX_ARRIVALS);
            (!lobby.stopped.get()).then(|| lobby.handle_hello(connection, hello))
        });
        self.strangers.borrow_mut().admit(network_of(from), greeting);
    }

    /// Whether strangers should first prove that their address is their own.
    pub fn is_crowded(&self) -> bool {
        self.strangers.borrow_mut().len() >= MAX_STRANGERS / 2
    }

    pub fn has_arrived(&self, from: IpAddr, since: Instant) -> bool {
        self.arrivals.borrow().iter().any(|(ip, at)| *ip == from && *at >= since)
    }

    pub fn sessions(&self) -> Vec<Rc<RefCell<State>>> {
        self.sessions.borrow().values().cloned().collect()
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
        self.strangers.replace(Gate::new(MAX_STRANGERS));
        self.events.take();
    }

    fn emit(&self, event: HostEvent) {
        push_bounded(&mut self.events.borrow_mut(), event, MAX_EVENTS);
        if let Some(user) = self.user.take() {
            user.wake();
        }
    }

    fn handle_hello(self: &Rc<Self>, mut connection: Connection, hello: Hello) {
        if let (true, Path::Quic(address)) = (hello.punched, &connection.path) {
            connection.path = Path::Punched(*address);
        }
        match hello {
            Hello { version: VERSION, resume: Some(claim), .. } => self.resume(connection, &claim),
            Hello { version: VERSION, .. } => {
                self.emit(HostEvent::Applicant(Applicant {
                    lobby: self.clone(),
                    connection,
                    secret: random(),
                }));
            }
            Hello { version, .. } => {
                let reason = CloseReason::Version { host: VERSION, guest: version };
                self.notify(true, format!("a guest was refused: {reason}"));
                refuse(connection, reason);
            }
        }
    }

    fn resume(&self, connection: Connection, claim: &Resume) {
        if let Some(session) = self.sessions.borrow().get(&claim.secret)
            && session.borrow().link.ended().is_none()
        {
            return session.borrow_mut().resume(connection, claim);
        }
        let epitaphs = self.epitaphs.borrow();
        let epitaph = epitaphs.iter().find(|(secret, _)| *secret == claim.secret);
        refuse(connection, epitaph.map_or(CloseReason::SessionLost, |(_, reason)| reason.clone()));
    }
}

fn refuse(mut connection: Connection, reason: CloseReason) {
    connection.queue(&Frame::Close(reason));
    spawn(connection.part()).detach();
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, bound: usize) {
    if queue.len() == bound {
        queue.pop_front();
    }
    queue.push_back(item);
}

/// A guest that holds the ticket and wants a new session.
pub struct Applicant {
    lobby: Rc<Lobby>,
    connection: Connection,
    secret: Secret,
}

impl Applicant {
    /// Eight hex digits that name this session. Guests have no lasting identity.
    pub fn fingerprint(&self) -> String {
        hex::encode(&crate::ticket::derive(&self.secret, "fingerprint")[..4])
    }

    /// How the guest reached us, as [`Session::path`] puts it.
    pub fn path(&self) -> String {
        self.connection.path.to_string()
    }

    /// Starts the session.
    pub fn accept(self) -> Session {
        let Self { lobby, mut connection, secret } = self;
        let HostConfig { max_message, resume_window, .. } = lobby.config;
        let terms = Welcome { secret, received: 0, max_message, resume_window };
        connection.queue(&Frame::Welcome(terms.clone()));
        let registry = lobby.clone();
        let (session, state) = session::start(connection, terms, None, move |reason| {
            registry.sessions.borrow_mut().remove(&secret);
            if !matches!(reason, CloseReason::Goodbye | CloseReason::SessionLost) {
                push_bounded(&mut registry.epitaphs.borrow_mut(), (secret, reason), MAX_EPITAPHS);
            }
        });
        lobby.sessions.borrow_mut().insert(secret, state);
        session
    }

    /// Tells the guest why not.
    pub fn refuse(self, reason: CloseReason) {
        refuse(self.connection, reason);
    }
}

impl std::fmt::Debug for Applicant {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Applicant").field(&self.path()).finish()
    }
}
