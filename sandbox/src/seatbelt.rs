//! The macOS back end: a deny-by-default profile for `sandbox-exec`. Writing it is pure, and tested everywhere.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::host_info::Purpose;
use crate::network::Network;
use crate::plan::{Access, Plan};

const BASE: &str = r#"(version 1)
(deny default)
(allow process-fork)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow file-read-metadata)
(allow file-read-data (literal "/") (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/zero"))
(allow file-read-data file-write-data (literal "/dev/null") (subpath "/dev/fd"))
(allow ipc-posix-sem)
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.hostname" "kern.maxfilesperproc" "kern.usrstack64" "kern.version" "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
"#;

/// Checking a certificate is the work of a system service.
const CERTIFICATES: &str = r#"(allow mach-lookup (global-name "com.apple.trustd.agent"))
"#;

const WHOLE_NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.SystemConfiguration.configd"))
"#;

const READ: &str = "file-read* file-map-executable process-exec";

/// A profile, in which the last rule that matches decides.
pub struct Profile {
    pub text: String,
    /// The values of the parameters `P0`, `P1` and so on. As parameters, paths need no quoting.
    pub paths: Vec<PathBuf>,
}

impl Profile {
    /// `own_folder` is this process's home and temp folder.
    pub fn new(plan: &Plan, own_folder: &Path, proxy_port: Option<u16>) -> Self {
        let mut profile = Self { text: BASE.into(), paths: Vec::new() };
        for folder in plan.files.listed.iter().chain([&plan.working_folder]) {
            profile.rule("allow file-read-data", "literal", folder);
        }
        for view in &plan.files.views {
            let verdict = |allowed| if allowed { "allow" } else { "deny" };
            profile.rule(
                &format!("{} {READ}", verdict(view.access != Access::Hidden)),
                "subpath",
                &view.host,
            );
            profile.rule(
                &format!("{} file-write*", verdict(view.access == Access::Write)),
                "subpath",
                &view.host,
            );
            if view.purpose == Purpose::Anchor {
                profile.rule("deny file-write-unlink", "literal", &view.host);
            }
        }
        profile.rule(&format!("allow {READ} file-write*"), "subpath", own_folder);
        // A link in the home folder that was removed or replaced would lead to a file that we then delete.
        for link in &plan.home.links {
            profile.rule("deny file-write-unlink", "literal", &own_folder.join("home").join(&link.name));
        }
        if let Some(port) = proxy_port {
            profile.text +=
                &format!("{CERTIFICATES}(allow network-outbound (remote tcp \"localhost:{port}\"))\n");
        }
        // The server shares this machine's loopback, so a listed port of that needs no forwarding.
        let local = plan.network.forwards().into_iter().filter(|forward| forward.target.host.is_loopback());
        for port in local.map(|forward| forward.target.port).collect::<BTreeSet<_>>() {
            profile.text += &format!("(allow network-outbound (remote tcp \"localhost:{port}\"))\n");
        }
        if plan.network == Network::All {
            profile.text += &format!("{CERTIFICATES}{WHOLE_NETWORK}");
        }
        profile
    }

    fn rule(&mut self, rule: &str, filter: &str, path: &Path) {
        let number = self.paths.iter().position(|known| known == path).unwrap_or(self.paths.len());
        if number == self.paths.len() {
            self.paths.push(path.into());
        }
        self.text += &format!("({rule} ({filter} (param \"P{number}\")))\n");
    }
}
