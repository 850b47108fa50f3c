//! Before a sandbox is written into a config: propose its grants, ask, and try each server.

use std::io::{self, IsTerminal};
use std::thread;

use anyhow::bail;

use super::passing::flag;
use super::proposal::{Proposal, propose};
use super::{Change, Request, trial};
use crate::UsageError;
use crate::config::Config;
use crate::mcp_client::check::{Spinner, check_names};
use crate::text::visible;

/// A first start is mostly a download.
const TRIALS_AT_ONCE: usize = 4;

impl Request<'_> {
    /// Gives those of `changes` that work in the sandbox, with their grants added.
    pub(super) fn confine(&self, changes: Vec<Change>, settings: &Config) -> anyhow::Result<Vec<Change>> {
        let mut proposed = Vec::new();
        for mut change in changes {
            match propose(&change, settings) {
                Ok(proposal) => {
                    change
                        .controls
                        .extend(proposal.grants.iter().flat_map(|grant| flag(grant.flag, &grant.value)));
                    proposed.push((change, proposal));
                }
                Err(reason) => self.skip(&change.entry, &reason)?,
            }
        }
        proposed.iter().for_each(|(change, proposal)| show(change, proposal));
        if self.target.dry_run || proposed.is_empty() {
            return Ok(proposed.into_iter().map(|(change, _)| change).collect());
        }
        if !self.is_agreed {
            ask()?;
        }

        let outcomes = try_all(&proposed);
        let (mut working, mut tools, mut said) = (Vec::new(), Vec::new(), Vec::new());
        for ((change, _), outcome) in proposed.into_iter().zip(outcomes) {
            match outcome {
                Ok(listing) => {
                    let name = visible(&change.entry.name);
                    eprintln!("'{name}' lists the same tools in the sandbox.");
                    tools.extend(listing.tools());
                    for notice in listing.notices {
                        if !said.contains(&notice) {
                            eprintln!("  {}", visible(&notice));
                            said.push(notice);
                        }
                    }
                    working.push(change);
                }
                Err(reason) => self.skip(&change.entry, &reason)?,
            }
        }
        // The rules are the same for every server, so a name need only be that of some server's tool.
        if !working.is_empty() {
            let warnings = check_names(&settings.rules_by_name(), &tools)
                .map_err(|typo| UsageError(format!("{typo} Nothing was changed.")))?;
            warnings.iter().for_each(|warning| eprintln!("{}", visible(warning)));
        }
        Ok(working)
    }
}

fn show(change: &Change, proposal: &Proposal) {
    let name = visible(&change.entry.name);
    if proposal.grants.is_empty() {
        return eprintln!("'{name}' gets no further grant.");
    }
    eprintln!("'{name}' gets:");
    for grant in &proposal.grants {
        let value = mcpwire_sandbox::shell_path(&grant.value);
        eprintln!("  {} {}  ({})", grant.flag, visible(&value), visible(&grant.reason));
    }
}

fn ask() -> anyhow::Result<()> {
    if !io::stdin().is_terminal() {
        bail!(UsageError(
            "nothing was changed, since there is no terminal to ask; add --yes to accept these grants".into()
        ));
    }
    eprint!("Start each server without and with its sandbox, and save those that work? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !["y", "yes"].contains(&answer.trim().to_ascii_lowercase().as_str()) {
        bail!(
            "nothing was changed. Your own --read, --write and --net, after `--`, take the place of those proposed"
        );
    }
    Ok(())
}

fn try_all(proposed: &[(Change, Proposal)]) -> Vec<Result<trial::Listing, String>> {
    let _spinner = Spinner::start("Trying the servers");
    let mut outcomes = Vec::new();
    for batch in proposed.chunks(TRIALS_AT_ONCE) {
        thread::scope(|scope| {
            let trials: Vec<_> = batch
                .iter()
                .map(|(change, proposal)| scope.spawn(|| trial::compare(change, proposal)))
                .collect();
            outcomes.extend(
                trials
                    .into_iter()
                    .map(|trial| trial.join().unwrap_or_else(|_| Err("its trial failed".into()))),
            );
        });
    }
    outcomes
}
