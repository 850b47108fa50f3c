//! A plan in words. It names variables and never gives their values.

use super::{Access, Plan, View};
use crate::host_info::Purpose;
use crate::network::Network;

impl Plan {
    /// Headings and their lines. `command` is passed in because a package's is unknown until it is fetched.
    pub fn explain(&self, command: &str) -> Vec<(&'static str, Vec<String>)> {
        let views = |access| {
            let mut views: Vec<_> = self.files.views.iter().filter(|view| view.access == access).collect();
            views.sort_by_key(|view| view.purpose);
            views.into_iter().filter_map(describe).collect::<Vec<_>>()
        };
        let mut writable = views(Access::Write);
        let own = if self.home.granted.is_some() { "a temp folder" } else { "a home and a temp folder" };
        writable.push(format!("{own}, new for each process and then deleted"));
        let kept_in = self.home.kept_in.iter();
        writable.extend(
            kept_in.map(|folder| format!("(files left in that home are kept in {})", folder.display())),
        );
        let links = self
            .home
            .links
            .iter()
            .map(|link| format!("~/{} leads to {}", link.name.display(), link.target.display()));
        let home = self.home.granted.iter().map(|home| home.display().to_string()).chain(links);

        let mut names: Vec<_> = self.environment.iter().map(|(name, _)| name.to_string_lossy()).collect();
        names.extend(["HOME".into(), "TMPDIR".into()]);
        let network = match &self.network {
            Network::None => "none".into(),
            Network::All => "all, this machine's own ports included".into(),
            Network::Listed(hosts) => {
                names.extend(
                    crate::proxy::Proxy::variables(0, self.has_own_loopback())
                        .into_iter()
                        .map(|(name, _)| name.into()),
                );
                format!("{hosts} (through mcpwire)")
            }
        };
        names.sort();
        names.dedup();

        let seccomp = if cfg!(target_os = "linux") { " with seccomp" } else { "" };
        let sections = [
            ("back end", vec![format!("{}{seccomp}", self.backend.name())]),
            ("command", vec![command.into()]),
            ("starts in", vec![self.working_folder.display().to_string()]),
            ("may write", writable),
            ("may read", views(Access::Read)),
            ("home", home.collect()),
            ("hidden", views(Access::Hidden)),
            ("network", vec![network]),
            ("variables", vec![names.join(" ")]),
        ];
        sections.into_iter().filter(|(_, lines)| !lines.is_empty()).collect()
    }
}

fn describe(view: &View) -> Option<String> {
    let reason = match view.purpose {
        Purpose::Granted if view.host == view.inner => "granted".into(),
        Purpose::Granted => format!("granted, from {}", view.host.display()),
        Purpose::System => "system".into(),
        Purpose::Package => "the fetched package".into(),
        Purpose::Program => "the server's code".into(),
        Purpose::Private => "mcpwire's own".into(),
        Purpose::HiddenFile | Purpose::HiddenFolder => "--hide".into(),
        Purpose::Imports | Purpose::Anchor => return None,
    };
    Some(format!("{} ({reason})", view.inner.display()))
}
