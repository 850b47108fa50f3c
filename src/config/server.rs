//! From a command or a URL to the servers that the driver opens.

use std::ffi::OsString;

use mcpwire_http::{Address, Audience};
use mcpwire_runtime_smol::endpoints::{Processes, Servers};
use mcpwire_sandbox::Launcher;

use super::Config;
use super::remote::RemoteServer;
use super::sandbox::Confinement;
use crate::UsageError;
use crate::audit::Mode;

const NOTHING_TO_CONFINE: &str =
    "a server that is a URL runs elsewhere, so the sandbox flags cannot confine it; leave them out";

/// A server that has been checked, for which nothing has been fetched or started.
pub enum ServerPlan {
    Command(Confinement),
    Url(Server),
}

/// A server that can be opened.
#[derive(Clone)]
pub enum Server {
    Command(Launcher),
    Url { remote: Box<RemoteServer>, audience: Audience, max_message: usize },
}

impl Config {
    /// Settles how the server is reached. `words` are its command line, or its URL alone.
    pub fn server(&mut self, words: &[OsString]) -> anyhow::Result<ServerPlan> {
        let Some(url) = url_in(words)? else {
            self.headers.check_unused()?;
            return self.confine(words).map(ServerPlan::Command);
        };
        if self.sandbox.wants_sandbox() {
            return Err(UsageError(NOTHING_TO_CONFINE.into()).into());
        }
        let remote = Box::new(self.headers.resolve(url, &self.host.proxy)?);
        (self.command, self.remote_name) = (vec![remote.shown.clone()], Some(remote.name().into()));
        let audience = if self.mode == Mode::Wrap { Audience::Owner } else { Audience::Guests };
        Ok(ServerPlan::Url(Server::Url { remote, audience, max_message: self.rules.max_message() }))
    }
}

/// The URL that stands in place of a command, if one does.
pub fn url_in(words: &[OsString]) -> Result<Option<&str>, UsageError> {
    let url = words.first().and_then(|word| word.to_str()).filter(|word| Address::is_url(word));
    match url {
        Some(_) if words.len() > 1 => {
            Err(UsageError("a URL takes no arguments; pass a header with --header".into()))
        }
        url => Ok(url),
    }
}

impl ServerPlan {
    /// The sandbox's plan, if `--sandbox-explain` asked for it.
    pub fn explain(&self) -> Option<String> {
        if let Self::Command(confinement) = self { confinement.explain() } else { None }
    }

    /// What the user should know before the server starts.
    pub fn notices(&self) -> Vec<String> {
        if let Self::Command(confinement) = self { confinement.notices() } else { Vec::new() }
    }

    /// This blocks while a package is fetched.
    pub fn prepare(self) -> anyhow::Result<Server> {
        match self {
            Self::Command(confinement) => confinement.launcher().map(Server::Command),
            Self::Url(server) => Ok(server),
        }
    }
}

impl Server {
    /// A process or an HTTP session for each connection. A process is started ahead of the first.
    pub fn servers(&self) -> Box<dyn Servers> {
        match self {
            Self::Command(launcher) => Box::new(Processes::prestarted(launcher.clone())),
            Self::Url { remote, audience, max_message } => remote.open(*max_message).servers(*audience),
        }
    }

    /// The same for our own client: nothing is started ahead, and errors hold back nothing.
    pub fn own_servers(&self) -> Box<dyn Servers> {
        match self {
            Self::Command(launcher) => Box::new(Processes::new(launcher.clone())),
            Self::Url { remote, max_message, .. } => remote.open(*max_message).servers(Audience::Owner),
        }
    }
}
