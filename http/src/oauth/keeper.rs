//! Keeps a login's access token fresh, together with every other process that uses it.
//!
//! Using a rotated refresh token twice can revoke the whole grant. So one lock is held over reading the file again,
//! asking, and writing, and whoever comes second finds the new token and asks nothing.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mcpwire_transports::Connector;
use mcpwire_transports::task::spawn;
use mcpwire_transports::timer::within;
use smol::lock::{Mutex, OnceCell};

use super::network::Network;
use super::store::{Grant, Login, Store};
use super::{Challenge, OauthError, flows, now_ms};

/// Once a refresh has taken this long, requests go ahead with the old token.
const REFRESH_GRACE: Duration = Duration::from_secs(5);

/// Another token, or `None` if only a new login can give one.
type Refreshed = Result<Option<String>, Arc<OauthError>>;

pub(crate) struct Keeper {
    store: Store,
    connector: Connector,
    /// Held during a refresh, so that this process's next one queues here and does not poll the file's lock.
    turn: Mutex<()>,
    latest: RefCell<Option<Rc<Refresh>>>,
}

/// One attempt to replace a token. All requests that need it meanwhile share its outcome, a failure too.
struct Refresh {
    stale: String,
    began: Instant,
    outcome: OnceCell<Refreshed>,
}

impl Keeper {
    pub fn new(store: Store, connector: Connector) -> Self {
        Self { store, connector, turn: Mutex::new(()), latest: RefCell::default() }
    }

    pub fn has_client_credentials(&self) -> bool {
        let login = self.store.load().ok().and_then(|stored| stored.login);
        login.is_some_and(|login| login.grant == Grant::ClientCredentials)
    }

    /// The token to send. The file is read each time, so a login or a logout counts at once.
    pub async fn token(self: &Rc<Self>) -> Result<Option<String>, OauthError> {
        let Some(tokens) = self.store.load()?.login.and_then(|login| login.tokens) else { return Ok(None) };
        if tokens.refresh_at.is_none_or(|at| now_ms() < at) {
            return Ok(Some(tokens.access));
        }
        let refresh = self.start_or_join(tokens.access.clone());
        let outcome =
            within(REFRESH_GRACE.saturating_sub(refresh.began.elapsed()), refresh.outcome.wait()).await;
        // The old one may have a little time left. If not, the server says so, and the cause is reported then.
        Ok(outcome.and_then(|outcome| outcome.clone().ok()?).or(Some(tokens.access)))
    }

    /// Replaces `stale`, which the server has refused.
    pub async fn refresh(self: &Rc<Self>, stale: String) -> Refreshed {
        self.start_or_join(stale).outcome.wait().await.clone()
    }

    fn start_or_join(self: &Rc<Self>, stale: String) -> Rc<Refresh> {
        let latest = self.latest.borrow().clone();
        if let Some(running) = latest.filter(|it| it.stale == stale && !it.outcome.is_initialized()) {
            return running;
        }
        let refresh = Rc::new(Refresh { stale, began: Instant::now(), outcome: OnceCell::new() });
        self.latest.replace(Some(refresh.clone()));
        // A task of its own, since a request may be cancelled and a rotated token must still be saved.
        let (keeper, own) = (self.clone(), refresh.clone());
        spawn(async move {
            let outcome = keeper.refresh_in_turn(&own.stale).await.map_err(Arc::new);
            let _ = own.outcome.set(outcome).await;
        })
        .detach();
        refresh
    }

    async fn refresh_in_turn(&self, stale: &str) -> Result<Option<String>, OauthError> {
        let (_turn, _lock) = (self.turn.lock().await, self.store.lock().await?);
        let mut stored = self.store.load()?;
        let Some(login @ Login { tokens: Some(_), .. }) = &mut stored.login else { return Ok(None) };
        if let Some(newer) = login.tokens.as_ref().filter(|tokens| tokens.access != stale) {
            return Ok(Some(newer.access.clone()));
        }
        let network = Network::new(&self.connector, login.reach);
        login.tokens = match flows::refresh(&network, login).await {
            Ok(None) => return Ok(None),
            Ok(tokens) => tokens,
            // Asking again would only loop. After any other error the tokens may still be good.
            Err(error)
                if matches!(
                    error.code(),
                    Some("invalid_grant" | "invalid_client" | "unauthorized_client")
                ) =>
            {
                None
            }
            Err(error) => return Err(error),
        };
        let access = login.tokens.as_ref().map(|tokens| tokens.access.clone());
        self.store.save(stored)?;
        Ok(access)
    }

    /// Leaves a challenge for the next login. That can do without, so a failure is not reported.
    pub async fn remember(&self, challenge: Challenge) {
        if let Ok(_lock) = self.store.lock().await
            && let Ok(mut stored) = self.store.load()
            && stored.challenge.as_ref() != Some(&challenge)
        {
            stored.challenge = Some(challenge);
            let _ = self.store.save(stored);
        }
    }

    /// Waits until no refresh is under way.
    pub async fn settle(&self) {
        drop(self.turn.lock().await);
    }
}
