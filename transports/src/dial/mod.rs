//! The guest: it finds the host of a ticket, by whichever path answers first.

mod hole_punch;
mod progress;
mod race;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use smol::future::or;

use crate::discovery::record::Record;
use crate::link::{Frame, Hello, Resume, VERSION, Welcome};
use crate::timer::{Backoff, sleep, within};
use crate::transport::{Connection, Path};
use crate::{CloseReason, DialConfig, Session, Ticket, session};
pub use progress::Progress;

const WELCOME_TIMEOUT: Duration = Duration::from_secs(5);

type Answer = Result<(Connection, Welcome), CloseReason>;

/// Reaches one host, as often as needed.
#[derive(Clone)]
pub struct Dialer(Rc<Shared>);

struct Shared {
    ticket: Ticket,
    config: DialConfig,
    /// The latest record, and the path that last worked. A redial tries them before the DHT has answered.
    record: RefCell<Record>,
    path: RefCell<Option<Path>>,
}

/// Why there is no session.
#[derive(Debug, Clone, thiserror::Error)]
pub enum DialError {
    /// The host was reached, and said no.
    #[error("{0}")]
    Refused(CloseReason),
    /// The host was not reached. The text says how far the attempt got, and what to try.
    #[error("{0}")]
    Unreachable(Box<Progress>),
}

impl Dialer {
    /// Nothing is sent before [`connect`](Self::connect).
    pub fn new(ticket: Ticket, config: DialConfig) -> Self {
        let remembered =
            config.cache.as_ref().and_then(|cache| cache.load(&cache_name(&ticket))?.trim().parse().ok());
        let path = RefCell::new(remembered.map(Path::Quic));
        Self(Rc::new(Shared { ticket, config, record: RefCell::default(), path }))
    }

    /// Starts a new session, trying every path again and again until `timeout` is over.
    pub async fn connect(&self, timeout: Duration) -> Result<Session, DialError> {
        let progress = Rc::new(RefCell::new(Progress::new(&self.0.config)));
        let answer = within(timeout, self.reach_unless_hopeless(&progress, || None)).await;
        let answer = answer.flatten().ok_or_else(|| DialError::Unreachable(Box::new(progress.take())))?;
        let (connection, welcome) = answer.map_err(DialError::Refused)?;
        Ok(session::start(connection, welcome, Some(self.clone()), drop).0)
    }

    /// Goes on until the host answers `claim`, or every path leads to somebody else.
    pub(crate) async fn resume(&self, claim: impl FnMut() -> Option<Resume>) -> Answer {
        let progress = Rc::new(RefCell::new(Progress::new(&self.0.config)));
        self.reach_unless_hopeless(&progress, claim).await.unwrap_or(Err(CloseReason::SessionLost))
    }

    async fn reach_unless_hopeless(
        &self,
        progress: &Rc<RefCell<Progress>>,
        claim: impl FnMut() -> Option<Resume>,
    ) -> Option<Answer> {
        let hopeless = async {
            while !progress.borrow().is_hopeless() {
                sleep(Duration::from_millis(100)).await;
            }
            None
        };
        or(async { Some(self.reach(progress, claim).await) }, hopeless).await
    }

    /// Goes on until the host answers a hello. Only the winner of a race says one, with what `claim` gives.
    async fn reach(
        &self,
        progress: &Rc<RefCell<Progress>>,
        mut claim: impl FnMut() -> Option<Resume>,
    ) -> Answer {
        let backoff = Backoff::from(Duration::from_millis(200));
        loop {
            let mut connection = race::run(self.0.clone(), progress.clone()).await;
            progress.borrow_mut().reached = true;
            let punched = matches!(connection.path, Path::Punched(_));
            connection.queue(&Frame::Hello(Hello { version: VERSION, punched, resume: claim() }));
            match within(WELCOME_TIMEOUT, connection.exchange()).await.flatten() {
                Some(Frame::Welcome(welcome)) => {
                    self.remember(&connection.path);
                    return Ok((connection, welcome));
                }
                Some(Frame::Close(reason)) => return Err(reason),
                Some(_) => return Err(CloseReason::Protocol("no welcome".into())),
                None => backoff.pause().await,
            }
        }
    }

    fn remember(&self, path: &Path) {
        let known = self.0.path.replace(Some(path.clone()));
        if let (Some(cache), &Path::Quic(address)) = (self.0.config.cache.clone(), path)
            && known.as_ref() != Some(path)
            && !address.ip().is_loopback()
        {
            let name = cache_name(&self.0.ticket);
            smol::unblock(move || cache.store(&name, &format!("{address}\n"))).detach();
        }
    }
}

fn cache_name(ticket: &Ticket) -> String {
    format!("{}.address", hex::encode(&ticket.secret("address cache")[..16]))
}
