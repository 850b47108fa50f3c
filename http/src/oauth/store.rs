//! One server's login as it is stored, and the lock that all processes take to change it.

use std::fs::{File, TryLockError};
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use mcpwire_engine::redact::Credentials;
use serde::{Deserialize, Serialize};
use url::Url;

use super::Challenge;
use super::client::Client;
use super::network::Reach;

const VERSION: u32 = 1;
/// Longer than the holder's request may take.
const LOCK_TIMEOUT: Duration = Duration::from_secs(45);
const LOCK_INTERVAL: Duration = Duration::from_millis(20);

/// A file that only its owner can read.
pub trait LoginFile {
    /// What it holds, if it exists.
    fn read(&self) -> io::Result<Option<Vec<u8>>>;

    /// Replaces it in one step, or with `None` deletes it.
    fn replace(&self, contents: Option<&[u8]>) -> io::Result<()>;

    /// Opens a file beside it that is never replaced, for locking.
    fn open_lock(&self) -> io::Result<File>;
}

/// Where one server's login is kept.
#[derive(Clone)]
pub struct Store {
    file: Rc<dyn LoginFile>,
    credentials: Credentials,
    name: String,
}

/// How tokens are obtained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grant {
    /// A person approves in a browser on this machine.
    Browser,
    /// A person approves on another device (RFC 8628).
    Device,
    /// The client's own secret or key is enough.
    ClientCredentials,
}

#[derive(Default, Deserialize, Serialize)]
pub(super) struct Stored {
    version: u32,
    /// What the server last asked for in vain. The next login follows it.
    pub challenge: Option<Challenge>,
    pub login: Option<Login>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Login {
    pub grant: Grant,
    pub issuer: String,
    pub token_endpoint: Url,
    pub revocation_endpoint: Option<Url>,
    pub reach: Reach,
    /// The `resource` parameter (RFC 8707), unless it is left out.
    pub resource: Option<String>,
    pub client: Client,
    pub scopes: Vec<String>,
    /// `None` once the authorization server has refused them for good.
    pub tokens: Option<Tokens>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    /// In milliseconds since the Unix epoch, a little before the access token expires.
    pub refresh_at: Option<u64>,
}

impl Store {
    /// Each secret that is read from `file` or written to it is first added to `credentials`, under `name`.
    pub fn new(name: String, file: impl LoginFile + 'static, credentials: Credentials) -> Self {
        Self { file: Rc::new(file), credentials, name }
    }

    /// Adds the server's cookies to the credentials. They are not written to the file.
    pub(crate) fn conceal_cookies(&self, values: Vec<String>) {
        self.credentials.replace(&format!("cookies {}", self.name), values);
    }

    pub(super) fn load(&self) -> io::Result<Stored> {
        let Some(bytes) = self.file.read()? else { return Ok(Stored::default()) };
        // The parser's own error could quote a token.
        let damaged =
            |_| io::Error::other("it is damaged; run `mcpwire logout` for this URL, and log in again");
        let stored: Stored = serde_json::from_slice(&bytes).map_err(damaged)?;
        if stored.version > VERSION {
            return Err(io::Error::other("it is from a later mcpwire; upgrade this one"));
        }
        self.conceal(&stored);
        Ok(stored)
    }

    /// The caller holds the [`lock`](Self::lock).
    pub(super) fn save(&self, stored: Stored) -> io::Result<()> {
        self.conceal(&stored);
        self.file.replace(Some(&serde_json::to_vec_pretty(&Stored { version: VERSION, ..stored })?))
    }

    pub(super) fn delete(&self) -> io::Result<()> {
        self.file.replace(None)
    }

    /// Keeps every other process from changing the login, until the file is dropped.
    pub(super) async fn lock(&self) -> io::Result<File> {
        let (file, began) = (self.file.open_lock()?, Instant::now());
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if began.elapsed() > LOCK_TIMEOUT => {
                    return Err(io::Error::other("another mcpwire process has kept it locked for too long"));
                }
                Err(TryLockError::WouldBlock) => drop(smol::Timer::after(LOCK_INTERVAL).await),
            }
        }
    }

    fn conceal(&self, stored: &Stored) {
        let Some(Login { client, tokens, .. }) = &stored.login else { return };
        let tokens = tokens.iter().flat_map(|tokens| [Some(&tokens.access), tokens.refresh.as_ref()]);
        self.credentials.replace(&self.name, tokens.flatten().chain(&client.secret).cloned().collect());
    }
}
