//! What `tools` and `call` talk to: a share, or a command.

use std::ffi::OsString;

use anyhow::anyhow;
use mcpwire_engine::Role;
use mcpwire_engine::policy::Policy;
use mcpwire_runtime_smol::ends::{Processes, Servers};
use mcpwire_runtime_smol::{Signals, block_on};
use mcpwire_sandbox::Launcher;
use mcpwire_transports::Dialer;

use super::{Client, Era, Interrupted, Trial};
use crate::UsageError;
use crate::config::network::GuestFlags;
use crate::config::pin_file::PinFlags;
use crate::config::sandbox::inheritable;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Target {
    /// A server's command line, in place of a ticket
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<OsString>,

    /// The protocol era to speak
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    era: Era,

    #[command(flatten)]
    pins: PinFlags,

    #[command(flatten)]
    network: GuestFlags,
}

impl Target {
    /// Runs `script` against the share with this ticket, or else against the command.
    pub fn run<T>(
        &self,
        ticket: Option<&str>,
        script: impl AsyncFnOnce(&mut Client) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let (role, mut servers): (_, Box<dyn Servers>) = match ticket {
            Some(ticket) => {
                let hint =
                    |mistake| UsageError(format!("{mistake}\nFor a server's command, put -- before it."));
                let ticket = crate::parse_ticket(ticket).map_err(hint)?;
                (Role::Join, Box::new(Dialer::new(ticket, self.network.resolve()?)))
            }
            None => (Role::Wrap, Box::new(Processes::new(Launcher::new(&self.command, inheritable(None))))),
        };
        let (servers, signals) = (servers.as_mut(), &mut Signals::catch()?);
        let (pins, pin_store) = self.pins.open()?;
        // Our client turns down every such request itself.
        let policy = Policy { pins, allow_sampling: true, ..Policy::default() };
        let trial = Trial { role, policy, pin_store, servers, signals, era: self.era };
        // A script must not take a call that was cut short for one that succeeded.
        let cut_short =
            |error: anyhow::Error| if error.is::<Interrupted>() { anyhow!("{error}") } else { error };
        let (outcome, warnings) = block_on(trial.run(script)).map_err(cut_short)?;
        warnings.iter().for_each(|warning| crate::say(warning));
        Ok(outcome)
    }
}
