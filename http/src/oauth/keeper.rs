//! Keeps a login's access token fresh, together with every other process that uses it.
//!
//! Using a rotated refresh token twice can revoke the whole grant. So one lock is held over reading the file again,
//! asking, and writing, and whoever comes second finds the new token and asks nothing.

use std::rc::Rc;

use mcpwire_transports::Connector;
use mcpwire_transports::task::spawn;
use smol::lock::Mutex;

use super::network::Network;
use super::store::{Grant, Login, Store};
use super::{Challenge, OauthError, flows, now_ms};

pub(crate) struct Keeper {
    store: Store,
    connector: Connector,
    /// Held during a refresh, so that this process's requests queue here and do not all poll the file's lock.
    turn: Mutex<()>,
}

impl Keeper {
    pub fn new(store: Store, connector: Connector) -> Self {
        Self { store, connector, turn: Mutex::new(()) }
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
        // The old one may have a little time left. If not, the server says so, and the cause is reported then.
        Ok(self.refresh(tokens.access.clone()).await.ok().flatten().or(Some(tokens.access)))
    }

    /// Another token than `stale`, or `None` if only a new login can give one.
    pub async fn refresh(self: &Rc<Self>, stale: String) -> Result<Option<String>, OauthError> {
        // A task of its own, since a request may be cancelled and a rotated token must still be saved.
        let (keeper, (sender, outcome)) = (self.clone(), smol::channel::bounded(1));
        spawn(async move { sender.try_send(keeper.refresh_in_turn(&stale).await).is_ok() }).detach();
        outcome.recv().await.unwrap_or(Ok(None))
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
