//! Putting a client's servers behind `wrap`.

mod confine;
mod earlier;
mod hosts;
mod known;
mod parts;
mod passing;
mod proposal;
mod store;
mod trial;

use anyhow::bail;

pub use self::passing::{flag, lasting};
pub use self::proposal::paths_named_by;
pub use self::store::moved_data;
pub use self::trial::print_listing;
use super::entry::Entry;
use super::url::Remote;
use super::{ClientConfig, Role, Target};
use crate::UsageError;
use crate::config::Config;
use crate::proxy::ProxyFlags;
use crate::text::visible;

/// What the user asked for.
pub struct Request<'a> {
    pub target: &'a Target,
    /// The servers to wrap. With none, all that can be.
    pub names: &'a [String],
    /// The flags for `wrap`.
    pub controls: &'a [String],
    /// What they mean, unless only the client can tell which policy file they name.
    pub settings: Option<Config>,
    /// How servers that are URLs are reached.
    pub proxy: &'a ProxyFlags,
    pub force: bool,
    /// Whether a sandbox's grants are proposed and tried.
    pub checks: bool,
    /// Whether the user has accepted them unseen.
    pub is_agreed: bool,
}

/// One server that is to be wrapped.
struct Change {
    /// The config that holds it.
    target: Target,
    entry: Entry,
    controls: Vec<String>,
}

impl Request<'_> {
    /// Changes the configs, and gives a line for each server that was wrapped.
    pub fn run(&self) -> anyhow::Result<Vec<String>> {
        let mut changes = self.choose()?;
        if changes.len() > 1 && self.settings.as_ref().is_some_and(|settings| settings.rules.pin.is_some()) {
            let cure =
                "a pin file holds one server's tools; wrap each server by itself, with a --pin of its own";
            bail!(UsageError(cure.into()));
        }
        match &self.settings {
            Some(settings) if self.checks && settings.sandbox.wants_sandbox() => {
                changes = self.confine(changes, settings)?
            }
            None if self.checks => {
                eprintln!(
                    "The policy file's path has a placeholder that only the client can fill in, so no server is checked."
                )
            }
            _ => {}
        }
        changes.iter().for_each(earlier::report_dropped);
        let files = changes.chunk_by(|one, other| one.target.config == other.target.config);
        Ok(files.map(save).collect::<anyhow::Result<Vec<_>>>()?.concat())
    }

    fn choose(&self) -> anyhow::Result<Vec<Change>> {
        for name in self.names {
            ClientConfig::read(&self.target.files(Some(name))?[0])?.entry(name)?;
        }
        let (mut changes, mut is_empty) = (Vec::new(), true);
        for target in self.target.files(None)? {
            let entries = ClientConfig::read(&target)?.entries()?;
            is_empty &= entries.is_empty();
            for entry in
                entries.into_iter().filter(|entry| self.names.is_empty() || self.names.contains(&entry.name))
            {
                match entry.role() {
                    Role::Wrapped if !self.force => {
                        self.skip(&entry, "it is wrapped already; --force replaces its flags")?;
                    }
                    Role::Other(reason) => self.skip(&entry, reason)?,
                    _ if entry.is_remote() => match self.controls_for_url(&entry) {
                        Ok(controls) => changes.push(Change { controls, target: target.clone(), entry }),
                        Err(obstacle) => self.skip(&entry, &obstacle.to_string())?,
                    },
                    _ => changes.push(Change {
                        controls: self.controls_for(&entry)?,
                        target: target.clone(),
                        entry,
                    }),
                }
            }
        }
        if is_empty {
            bail!(
                "{} has no servers to wrap; --project or --config picks another file",
                self.target.path()?.display()
            );
        }
        Ok(changes)
    }

    /// Says why a server is left as it is. That is an error if the user named it.
    fn skip(&self, entry: &Entry, reason: &str) -> anyhow::Result<()> {
        let name = visible(&entry.name);
        let reason: Vec<_> = reason.lines().map(visible).collect();
        let reason = reason.join("\n    ");
        if !self.names.is_empty() {
            bail!("cannot wrap '{name}': {reason}");
        }
        eprintln!("Skipped '{name}': {reason}.");
        Ok(())
    }

    /// Whether `flag` is among the controls.
    fn has(&self, flag: &str) -> bool {
        self.controls.iter().any(|word| word.split('=').next() == Some(flag))
    }
}

/// Makes the changes of one file.
fn save(changes: &[Change]) -> anyhow::Result<Vec<String>> {
    let target = &changes[0].target;
    let mut config = ClientConfig::open(target)?;
    let (path, mut report) = (config.path.display().to_string(), Vec::new());
    for Change { entry, controls, .. } in changes {
        let name = visible(&entry.name);
        if !config.entries()?.contains(entry) {
            bail!("'{name}' changed just now, so {path} was left alone; try again");
        }
        config.wrap(entry, controls)?;
        report.push(format!("Wrapped '{name}' in {path}"));
        let login = Remote::of(entry).and_then(|remote| remote.ok()?.login_command(entry));
        report.extend(login.map(|login| format!("  If it needs a login, run: {}", visible(&login))));
    }
    config.save(target.dry_run)?;
    Ok(report)
}
