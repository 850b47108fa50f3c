//! Trying the server before anyone is given a ticket for it.

use std::time::Duration;

use anyhow::anyhow;
use indicatif::{ProgressBar, ProgressFinish};
use mcpwire_engine::Settings;
use mcpwire_engine::rules::Rules;
use mcpwire_runtime_smol::Signals;

use crate::UsageError;
use crate::config::Config;
use crate::config::sandbox::FAILURE_HINT;
use crate::config::server::Server;
use crate::mcp_client::{Connector, Era, Interrupted, Tool};
use crate::values::nearest;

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
    server: &Server,
    signals: &mut Signals,
    warnings: &mut Vec<String>,
) -> anyhow::Result<Option<Vec<Tool>>> {
    if config.share.no_check {
        return Ok(None);
    }
    // A guest's roots are withheld, and some servers offer other tools to a client that has them.
    let settings = Settings { trust_server: false, ..Settings::wrap() };
    let mut servers = server.own_servers();
    let mut connector = Connector { settings, servers: servers.as_mut(), signals };
    match connector.list_and_pin(Era::Auto, config.pin_file().as_ref()).await {
        Ok((tools, differences)) => {
            // What was accepted is what the host has just been shown, not whatever a guest is shown later.
            config.rules.pin_update = false;
            warnings.extend(differences);
            Ok(Some(tools))
        }
        Err(error) if error.is::<Interrupted>() => Err(error),
        Err(error) => {
            Err(explain(error.context("the server does not work, so it is not shared"), config, warnings))
        }
    }
}

/// The error, with the warnings that may hold its cure, and without the server's secrets.
pub fn explain(error: anyhow::Error, config: &Config, warnings: &[String]) -> anyhow::Error {
    if error.is::<UsageError>() {
        return error;
    }
    let hint = config.sandbox.wants_sandbox().then_some(FAILURE_HINT);
    let notes: String =
        warnings.iter().map(String::as_str).chain(hint).map(|warning| format!("\n{warning}")).collect();
    let mut text = format!("{error:#}{notes}");
    config.masker().string(&mut text);
    anyhow!(text)
}

/// Checks the names in `rules` against the server's `tools`, and gives warnings. A mistyped name that should have
/// restricted something is an error.
pub fn check_names(rules: &Rules, tools: &[Tool]) -> Result<Vec<String>, UsageError> {
    let names = || tools.iter().map(|tool| tool.name.as_str());
    let unmatched = rules.unmatched(names());
    if let Some(typo) = unmatched.iter().find(|unmatched| !unmatched.meant.is_empty()) {
        return Err(UsageError(format!("{typo}. Did you mean '{}'?", typo.meant.join(","))));
    }
    let mut warnings: Vec<_> =
        unmatched.iter().map(|pattern| format!("{pattern}, so it has no effect.")).collect();
    for pattern in rules.allow.iter().flatten().filter(|pattern| !names().any(|name| pattern.matches(name))) {
        let hint =
            nearest(&pattern.to_string(), names()).map(|name| format!(" The nearest name is '{name}'."));
        warnings.push(format!("--allow '{pattern}' matches no tool.{}", hint.unwrap_or_default()));
    }
    if !tools.iter().any(|tool| rules.exposes_tool(&tool.name) && (tool.read_only || !rules.read_only)) {
        let cause = match tools {
            [] => "the server lists none",
            _ if rules.read_only && !tools.iter().any(|tool| tool.read_only) => {
                "none declares that it is read-only. Name the safe ones with --allow, in place of --read-only"
            }
            _ => "the rules hide them all",
        };
        warnings.push(format!("No tools are offered: {cause}."));
    }
    Ok(warnings)
}
