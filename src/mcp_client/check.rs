//! Trying the server before anyone is given a ticket for it.

use std::time::Duration;

use anyhow::anyhow;
use indicatif::{ProgressBar, ProgressFinish};
use mcpwire_engine::Role;
use mcpwire_runtime_smol::Signals;
use mcpwire_runtime_smol::ends::Processes;
use mcpwire_sandbox::Launcher;

use crate::config::Config;
use crate::config::sandbox::FAILURE_HINT;
use crate::config::values::nearest;
use crate::mcp_client::{Client, Era, Interrupted, Tool, Trial};

/// Shown on a terminal only, and cleared when dropped.
pub struct Spinner(ProgressBar);

impl Spinner {
    pub fn start(message: &'static str) -> Self {
        let spinner = ProgressBar::new_spinner().with_message(message).with_finish(ProgressFinish::AndClear);
        if !spinner.is_hidden() {
            spinner.enable_steady_tick(Duration::from_millis(80));
        }
        Self(spinner)
    }

    pub fn say(&self, message: &'static str) {
        self.0.set_message(message);
    }
}

/// Starts the server once and lists its tools, which also fills a new pin file. `None` under `--no-check`.
pub async fn try_server(
    config: &mut Config,
    launcher: &Launcher,
    signals: &mut Signals,
    warnings: &mut Vec<String>,
) -> anyhow::Result<Option<Vec<Tool>>> {
    if config.share.no_check {
        return Ok(None);
    }
    let (policy, pin_store) = config.pinned_policy()?;
    let servers = &mut Processes::new(launcher.clone());
    let trial = Trial { role: Role::Wrap, policy, pin_store, servers, signals, era: Era::Auto };
    match trial.run(Client::list_tools).await {
        Ok((tools, differences)) => {
            // What was accepted is what the host has just been shown, not whatever a guest is shown later.
            config.rules.pin_update = false;
            warnings.extend(differences);
            Ok(Some(tools))
        }
        Err(error) if error.is::<Interrupted>() => Err(error),
        Err(error) => {
            Err(explain(error.context("the server does not work, so nothing was shared"), config, warnings))
        }
    }
}

/// The error, with the warnings that may hold its cure, and without the server's secrets.
pub fn explain(error: anyhow::Error, config: &Config, warnings: &[String]) -> anyhow::Error {
    if error.is::<crate::UsageError>() {
        return error;
    }
    let hint = config.sandbox.wants_sandbox().then_some(FAILURE_HINT);
    let notes: String =
        warnings.iter().map(String::as_str).chain(hint).map(|warning| format!("\n{warning}")).collect();
    let mut text = format!("{error:#}{notes}");
    config.masker().string(&mut text);
    anyhow!(text)
}

/// A warning for each name in the rules that matches none of `tools`.
pub fn unmatched_patterns(config: &Config, tools: &[Tool]) -> Vec<String> {
    let names = || tools.iter().map(|tool| tool.name.as_str());
    let unmatched =
        config.tool_patterns().into_iter().filter(|(_, glob)| !names().any(|name| glob.matches(name)));
    unmatched
        .map(|(source, glob)| match nearest(&glob.to_string(), names()) {
            Some(name) => format!("{source} '{glob}' matches no tool. The nearest name is '{name}'."),
            None => format!("{source} '{glob}' matches no tool: none is on offer."),
        })
        .collect()
}
