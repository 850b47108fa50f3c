//! What `tools` and `call` talk to: a share, a URL or a command.

use std::ffi::OsString;

use mcpwire_engine::Settings;
use mcpwire_http::{Address, Audience};
use mcpwire_runtime_smol::endpoints::{Processes, Servers};
use mcpwire_runtime_smol::{Signals, block_on};
use mcpwire_sandbox::Launcher;
use mcpwire_transports::{CloseReason, Dialer};

use super::{Client, Connector, Era, Interrupted, Introduction, Tool};
use crate::UsageError;
use crate::config::network::GuestFlags;
use crate::config::pin_file::PinFlags;
use crate::config::remote::HeaderFlags;
use crate::config::sandbox::inheritable;
use crate::config::server::url_in;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Target {
    /// A server's command line, in place of a ticket
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<OsString>,

    /// The protocol revisions to speak
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    era: Era,

    #[command(flatten)]
    pins: PinFlags,

    #[command(flatten)]
    headers: HeaderFlags,

    #[command(flatten)]
    network: GuestFlags,
}

/// The ticket offers these servers, and none was named.
#[derive(Debug, thiserror::Error)]
#[error("{}", CloseReason::ChooseServer { offered: self.0.clone() })]
pub struct SeveralServers(pub Vec<String>);

/// [`Interrupted`] as a failure: a script must not take a call that was cut short for one that succeeded.
#[derive(Debug, thiserror::Error)]
#[error("{}", Interrupted)]
pub struct CutShort;

impl Target {
    /// Runs `script` against the share with this ticket or the server at this URL, or else against the command.
    pub fn run<T>(
        &self,
        ticket: Option<&str>,
        script: impl AsyncFnOnce(&mut Client) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let (introduction, pins) = (Introduction::plain(self.era), self.pins.file());
        self.connect(ticket, &self.network, async |connector| {
            connector.run(&introduction, pins.as_ref(), script).await
        })
    }

    /// Lists its tools, and fills the pin file if that is new or to be updated. `server` is one of
    /// [`SeveralServers`].
    pub fn list_tools(&self, ticket: Option<&str>, server: Option<&str>) -> anyhow::Result<Vec<Tool>> {
        let mut network = self.network.clone();
        network.server = server.map(Into::into).or(network.server);
        self.connect(ticket, &network, async |connector| {
            connector.list_and_pin(self.era, self.pins.file().as_ref()).await
        })
    }

    fn connect<T>(
        &self,
        ticket: Option<&str>,
        network: &GuestFlags,
        talk: impl AsyncFnOnce(&mut Connector<'_>) -> anyhow::Result<(T, Vec<String>)>,
    ) -> anyhow::Result<T> {
        let url = ticket.filter(|word| Address::is_url(word)).or(url_in(&self.command)?);
        if url.is_none() {
            self.headers.check_unused()?;
        }
        if network.server.is_some() && (url.is_some() || ticket.is_none()) {
            return Err(UsageError("--server chooses among a ticket's servers: leave it out".into()).into());
        }
        let mut dialer = None;
        let (settings, mut servers): (_, Box<dyn Servers>) = match (url, ticket) {
            (Some(url), _) => {
                let (settings, remote) = (Settings::wrap(), self.headers.resolve(url, &self.network.proxy)?);
                let servers = remote.open(settings.max_message).servers(Audience::Owner);
                (settings, servers)
            }
            (None, Some(ticket)) => {
                let hint =
                    |mistake| UsageError(format!("{mistake}\nFor a server's command, put -- before it."));
                let ticket = crate::parse_ticket(ticket).map_err(hint)?;
                // Our client turns down every request for sampling itself.
                let settings = Settings { allow_sampling: true, ..Settings::join() };
                (settings, Box::new(dialer.insert(Dialer::new(ticket, network.resolve()?)).clone()))
            }
            (None, None) => {
                (Settings::wrap(), Box::new(Processes::new(Launcher::new(&self.command, inheritable(None)))))
            }
        };
        let mut connector =
            Connector { settings, servers: servers.as_mut(), signals: &mut Signals::catch()? };
        // A pin file is for one server, so with one the user has to choose.
        let may_take_all = network.server.is_none() && self.pins.file().is_none();
        let explain = |error: anyhow::Error| match dialer.map(|dialer| dialer.offered()) {
            _ if error.is::<Interrupted>() => CutShort.into(),
            Some(offered) if may_take_all && !offered.is_empty() => SeveralServers(offered).into(),
            _ => error,
        };
        let (outcome, warnings) = block_on(talk(&mut connector)).map_err(explain)?;
        warnings.iter().for_each(|warning| crate::say(warning));
        Ok(outcome)
    }
}
