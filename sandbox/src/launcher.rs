//! Starting copies of one server, confined or not.

use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use smol::channel::{self, Receiver};

use crate::denial::{Denials, RecentRefusals};
use crate::environment::{DEFAULT_PATH, Variables, value_of};
use crate::launch;
use crate::os;
use crate::plan::Plan;
use crate::process::{Launch, Process, Resources, find_program, isolate};
use crate::proxy::{EgressPolicy, Refusal};
use crate::{Network, SpawnError};

const REFUSAL_QUEUE: usize = 256;

/// Starts any number of copies of one server.
#[derive(Clone)]
pub struct Launcher {
    kind: Arc<Kind>,
    refusals: Option<Receiver<Refusal>>,
}

enum Kind {
    Unconfined { command: Vec<OsString>, environment: Variables },
    Confined { plan: Arc<Plan>, egress: Option<EgressPolicy>, _lease: Option<fs::File> },
}

impl Launcher {
    /// Runs `command` unconfined, with no variables but those of `environment`.
    pub fn new(command: &[OsString], environment: Variables) -> Self {
        Self { kind: Arc::new(Kind::Unconfined { command: command.to_vec(), environment }), refusals: None }
    }

    /// `lease` keeps a fetched package from being deleted while servers run from it.
    pub(crate) fn confined(plan: Plan, lease: Option<fs::File>) -> Self {
        let (egress, refusals) = match &plan.network {
            Network::None | Network::All => (None, None),
            Network::Listed(allowlist) => {
                let (refusals, receiver) = channel::bounded(REFUSAL_QUEUE);
                (
                    Some(EgressPolicy {
                        allowlist: allowlist.clone(),
                        refusals,
                        recent: RecentRefusals::default(),
                    }),
                    Some(receiver),
                )
            }
        };
        Self { kind: Arc::new(Kind::Confined { plan: Arc::new(plan), egress, _lease: lease }), refusals }
    }

    /// Starts one copy of the server. The calling thread must outlive it.
    pub fn spawn(&self) -> Result<Process, SpawnError> {
        match &*self.kind {
            Kind::Unconfined { command, environment } => unconfined(command, environment)?.spawn(),
            Kind::Confined { plan, egress, .. } => {
                // What one guest's server asked for is not told to another.
                let recent = RecentRefusals::default();
                let egress = egress.clone().map(|egress| EgressPolicy { recent: recent.clone(), ..egress });
                let launch = launch::prepare_paths(plan).and_then(|()| os::prepare(plan, egress));
                let denials = Some(Denials { plan: plan.clone(), refusals: recent });
                Ok(Process { denials, ..launch.map_err(SpawnError::Sandbox)?.spawn()? })
            }
        }
    }

    /// The connections that the sandbox's proxy refused, if there is a proxy.
    pub fn refusals(&self) -> Option<Receiver<Refusal>> {
        self.refusals.clone()
    }
}

fn unconfined(command: &[OsString], environment: &Variables) -> Result<Launch, SpawnError> {
    let (program, arguments) = command.split_first().ok_or(SpawnError::NoCommand)?;
    let path = value_of(environment, "PATH").unwrap_or(DEFAULT_PATH.as_ref());
    let here = env::current_dir().unwrap_or_default();
    let mut command = Command::new(find_program(program, path, &here)?);
    command.args(arguments).env_clear().envs(environment.iter().cloned());
    isolate(&mut command);
    Ok(Launch { command, resources: Resources::default() })
}
