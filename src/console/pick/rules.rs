//! `share --pick`: the checklist's answers become flags, as if they had been typed.

use std::ffi::OsString;

use mcpwire_runtime_smol::Signals;
use smol::future::FutureExt;

use super::Outcome;
use super::form::Form;
use super::grants::Grants;
use crate::config::server::url_in;
use crate::config::{Config, Redaction, RuleFlags};
use crate::mcp_client::Tool;
use crate::text::command_line;
use crate::{UsageError, console};

pub fn require_terminal() -> Result<(), UsageError> {
    let cure =
        "--pick needs a terminal; list the tools with `mcpwire tools -- CMD`, and name them with --allow";
    console::available().then_some(()).ok_or_else(|| UsageError(cure.into()))
}

/// Adds the user's choices to the rules, and prints the command that would say the same. False if there is
/// nothing to share now: they cancelled, or saved a share file.
pub async fn choose_rules(
    config: &mut Config,
    server: &[OsString],
    tools: &[Tool],
    signals: &mut Signals,
) -> anyhow::Result<bool> {
    let interrupted = async {
        signals.exit_reason().await;
        Ok(Outcome::Cancelled)
    };
    let RuleFlags { ttl, max_calls, max_guests, .. } = config.rules;
    let redaction = (config.redaction() != Redaction::Credentials).then_some("--redact-secrets");
    let may_confine = !config.sandbox.wants_sandbox()
        && !config.share.inherit_env
        && url_in(server)?.is_none()
        && !cfg!(windows);
    let settled = [
        (!may_confine).then_some("--sandbox"),
        redaction,
        ttl.map(|_| "--ttl"),
        max_calls.map(|_| "--max-calls"),
        max_guests.map(|_| "--max-guests"),
    ];
    let settled: Vec<_> = settled.into_iter().flatten().collect();
    let form = Form::new(tools, &settled, Grants::for_command(server));
    let save = |flags: &[String], name: &str| config.save_as_share_file(flags, server, name.as_ref());
    let flags = match super::pick(form, save).or(interrupted).await? {
        Outcome::Share(flags) => flags,
        Outcome::Cancelled => return Ok(false),
        Outcome::Saved(advice) => {
            crate::say(&advice);
            return Ok(false);
        }
    };
    if config.rules.allow.is_some() {
        return Err(UsageError(
            "the policy file's `allow` would add to what you ticked; remove it, or drop --pick".into(),
        )
        .into());
    }
    config.add_rules(&flags)?;

    let mut typed: Vec<_> =
        std::env::args_os().skip(2).map(|word| word.to_string_lossy().into_owned()).collect();
    typed.remove(typed.iter().position(|word| word == "--pick").unwrap_or(0));
    let command = [vec!["mcpwire".to_owned(), "share".to_owned()], flags, typed].concat();
    crate::say(&format!("To share this way again:\n\n  {}\n", command_line(&command)));
    Ok(true)
}
