//! A server at a URL, as the driver's [`Servers`].

mod cookies;
mod endpoint;
mod failure;
pub(crate) mod fuzzing;
mod handshake;
mod reply;
mod session;

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hyper::header::{ACCEPT, AUTHORIZATION};
use hyper::{Response, StatusCode};
use mcpwire_engine::record::{RecordKind, Severity};
use mcpwire_runtime_smol::endpoints::{Endpoint, Servers};
use mcpwire_transports::Connector;
use smol::channel::{Receiver, Sender};
use smol::stream::StreamExt;

use self::endpoint::RemoteEndpoint;
use self::failure::Failure;
pub use self::failure::{FAILED, LOGIN_NEEDED};
use self::session::{Session, Settings};
use crate::address::Address;
use crate::agent::{Agent, Body, Request};
use crate::jar::Jar;
use crate::oauth::{Challenge, Keeper, Store, bearer};

const MAX_WARNINGS: usize = 64;
/// The same warning is not given again for this long.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// A remote server, and the means to reach it. Clones share their connections and their login.
#[derive(Clone)]
pub struct Remote(Rc<Shared>);

struct Shared {
    address: Address,
    agent: Agent,
    keeper: Rc<Keeper>,
    store: Store,
    login_command: String,
    max_message: usize,
}

/// Who reads the errors that take the place of a remote server's answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// The user whose server it is. Errors name the cause and the cure.
    Owner,
    /// Other people. Errors name no address and no login, and the whole cause goes to the record.
    Guests,
}

impl Remote {
    /// `store` holds the login, if there is one, and `login_command` is what the user must run to get one.
    pub fn new(
        address: Address,
        connector: Connector,
        store: Store,
        login_command: String,
        max_message: usize,
    ) -> Self {
        let keeper = Rc::new(Keeper::new(store.clone(), connector.clone()));
        Self(Rc::new(Shared {
            address,
            agent: Agent::new(connector),
            keeper,
            store,
            login_command,
            max_message,
        }))
    }

    /// One session with it for each connection.
    pub fn servers(&self, audience: Audience) -> Box<dyn Servers> {
        let (warn, warnings) = smol::channel::bounded(MAX_WARNINGS);
        Box::new(Sessions { remote: self.clone(), audience, warn, warnings: Box::pin(warnings), last: None })
    }

    /// Makes one request with the user's headers or token. A 401 is sent again once, with a fresh token.
    async fn send(
        &self,
        mut request: Request,
        jar: &RefCell<Jar>,
        audience: Audience,
    ) -> Result<Response<Body>, Failure> {
        let Shared { address, agent, keeper, login_command, .. } = &*self.0;
        for (name, value) in address.headers.iter().filter(|(name, _)| *name != ACCEPT) {
            request.headers.insert(name, value.clone());
        }
        let has_own_header = address.headers.contains_key(AUTHORIZATION);
        let mut token = if has_own_header { None } else { keeper.token().await.map_err(Arc::new)? };
        let mut may_refresh = true;
        loop {
            if let Some(value) = token.as_deref().and_then(bearer) {
                request.headers.insert(AUTHORIZATION, value);
            }
            let mut response = agent.send_with(&request, jar).await?;
            if audience == Audience::Guests {
                self.conceal_cookies(&mut response);
            }
            let challenge = Challenge::read(response.headers());
            let failure = match response.status() {
                StatusCode::UNAUTHORIZED if has_own_header => return Err(Failure::HeaderRefused),
                StatusCode::UNAUTHORIZED => {
                    if let Some(refused) = token.take().filter(|_| std::mem::take(&mut may_refresh)) {
                        token = keeper.refresh(refused).await?;
                    }
                    if token.is_some() {
                        continue;
                    }
                    Failure::Login(login_command.clone())
                }
                StatusCode::FORBIDDEN if challenge.is_for_scope && !has_own_header => {
                    Failure::Scope(format!("{login_command}{}", challenge.as_flag()))
                }
                _ => return Ok(response),
            };
            // A guest's request must not widen what the host's next login asks for.
            if audience == Audience::Owner {
                keeper.remember(challenge).await;
            }
            return Err(failure);
        }
    }

    /// Tells the redactor of this exchange's cookies, and leaves their [`cookies::Hold`] in the response's extensions.
    fn conceal_cookies(&self, response: &mut Response<Body>) {
        let secrets = cookies::secrets(response.extensions().get(), response.headers());
        if !secrets.is_empty() {
            let (hold, in_use) = cookies::hold(self.0.address.canonical(), secrets);
            response.extensions_mut().insert(hold);
            self.0.store.conceal_cookies(in_use);
        }
    }
}

struct Sessions {
    remote: Remote,
    audience: Audience,
    warn: Sender<String>,
    warnings: Pin<Box<Receiver<String>>>,
    last: Option<(String, Instant)>,
}

impl Servers for Sessions {
    fn open(&mut self, _server: &str) -> Box<dyn Endpoint> {
        let session = Session::new(Settings {
            url: self.remote.0.address.url.clone(),
            audience: self.audience,
            max_message: self.remote.0.max_message,
            has_client_credentials: self.remote.0.keeper.has_client_credentials(),
            id_prefix: format!("mcpwire-{}-", crate::random_hex::<8>()),
        });
        Box::new(RemoteEndpoint::new(self.remote.clone(), self.audience, session, self.warn.clone()))
    }

    fn poll_record(&mut self, cx: &mut Context<'_>) -> Poll<RecordKind> {
        while let Poll::Ready(Some(text)) = self.warnings.poll_next(cx) {
            if self.last.as_ref().is_none_or(|(last, at)| *last != text || at.elapsed() > WARNING_INTERVAL) {
                self.last = Some((text.clone(), Instant::now()));
                return Poll::Ready(RecordKind::Notice(Severity::Warning, text));
            }
        }
        Poll::Pending
    }
}
