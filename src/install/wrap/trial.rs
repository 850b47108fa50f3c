//! Starting a server bare and confined, in order to see that it is the same server.
//!
//! Each start is a `wrap --trial` of its own, with the entry's folder and variables, as the client would run it.

use std::process::{Command, ExitCode, Stdio};

use mcpwire_engine::Settings;
use mcpwire_runtime_smol::{Signals, block_on};
use serde::{Deserialize, Serialize};

use super::proposal::Proposal;
use super::{Change, passing};
use crate::config::Config;
use crate::config::server::ServerPlan;
use crate::install::entry::Entry;
use crate::mcp_client::{Client, Connector, Era, Introduction, Tool};

/// What one start showed.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    /// Each tool's name, and whether it is read-only. Descriptions are left out, as they may hold paths.
    tools: Vec<(String, bool)>,
    /// The result of the tool that was called, if one was.
    witnessed: Option<String>,
    pub notices: Vec<String>,
}

impl Listing {
    pub fn tools(&self) -> impl Iterator<Item = Tool> {
        self.tools.iter().map(|(name, read_only)| Tool {
            name: name.clone(),
            read_only: *read_only,
            ..Tool::default()
        })
    }

    fn lacked_by(&self, other: &Self) -> Vec<&str> {
        self.tools.iter().filter(|tool| !other.tools.contains(tool)).map(|(name, _)| name.as_str()).collect()
    }
}

/// What the confined server lists, or the reason for leaving the entry alone.
pub fn compare(change: &Change, proposal: &Proposal) -> Result<Listing, String> {
    let entry = &change.entry;
    let witness = proposal.store.as_ref().map(|moved| moved.store.witness);
    let bare = start(entry, &[passing::variables(entry), passing::search_path(entry)].concat(), witness)
        .map_err(|cause| format!("it does not start even without a sandbox: {cause}"))?;
    let copied = proposal.store.as_ref().map(|moved| moved.copy()).transpose();
    let is_fresh_copy = copied.map_err(|cause| format!("its data cannot be moved: {cause}"))? == Some(true);
    let mut confined = start(entry, &change.controls, witness)
        .map_err(|cause| format!("it fails in the sandbox: {cause}"))?;
    for (differing, how) in [(bare.lacked_by(&confined), "lacks"), (confined.lacked_by(&bare), "gains")] {
        if !differing.is_empty() {
            let notices: String = confined.notices.iter().map(|notice| format!("\n{notice}")).collect();
            return Err(format!("in the sandbox it {how} the tools {}{notices}", differing.join(", ")));
        }
    }
    match &proposal.store {
        Some(moved) if !is_fresh_copy => {
            confined.notices.push(format!(
                "it goes on with the data that was moved to {} earlier",
                moved.file().display()
            ));
        }
        Some(moved) if bare.witnessed != confined.witnessed => {
            let variable = moved.store.variable;
            return Err(format!(
                "its data was not found; set {variable} in its entry to the file that holds it"
            ));
        }
        _ => {}
    }
    Ok(confined)
}

fn start(entry: &Entry, controls: &[String], witness: Option<&str>) -> Result<Listing, String> {
    let mut command = Command::new(std::env::current_exe().map_err(|cause| cause.to_string())?);
    command.args(["wrap", &format!("--trial={}", witness.unwrap_or_default())]);
    let words = controls.iter().cloned().chain(["--".into()]).chain(entry.command());
    command.args(words.map(|word| entry.expand(&word)));
    command.envs(entry.variables().map(|(name, value)| (name, entry.expand(&value))));
    let output = command
        .current_dir(entry.folder())
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| cause.to_string())?;
    serde_json::from_slice(&output.stdout).map_err(|_| {
        String::from_utf8_lossy(&output.stderr)
            .trim()
            .trim_start_matches("mcpwire: ")
            .trim_end_matches('.')
            .into()
    })
}

/// The work of `wrap --trial`. No rule applies and nothing is recorded. `witness` is a tool to call, or is empty.
pub fn print_listing(config: &Config, plan: ServerPlan, witness: &str) -> anyhow::Result<ExitCode> {
    let notices = plan.notices();
    let script = async |client: &mut Client| {
        let tools = client.list_tools().await?.into_iter().map(|tool| (tool.name, tool.read_only)).collect();
        let witnessed = if witness.is_empty() { None } else { Some(client.call(witness, "{}").await?) };
        Ok(Listing { tools, witnessed, notices: notices.clone() })
    };
    let listing = plan.prepare().and_then(|server| {
        let (mut servers, signals) = (server.own_servers(), &mut Signals::catch()?);
        let mut connector = Connector { settings: Settings::wrap(), servers: servers.as_mut(), signals };
        block_on(connector.run(&Introduction::plain(Era::Auto), None, script))
    });
    let (listing, _) = listing.map_err(|error| crate::mcp_client::check::explain(error, config, &notices))?;
    crate::print(&serde_json::to_string(&listing)?)
}
