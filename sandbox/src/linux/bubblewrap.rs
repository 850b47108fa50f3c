//! A plan as bubblewrap's options.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use super::descriptors::Descriptors;
use super::hidden::COVER;
use super::seccomp;
use crate::backend::{OWN_FOLDER, TEMP};
use crate::host_info::Purpose;
use crate::network::{Forward, Host, Network};
use crate::plan::{Access, HomeLink, Plan, View};

const ISOLATION: &[&str] =
    &["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--hostname", "sandbox", "--chdir", "/"];

pub fn home() -> PathBuf {
    Path::new(OWN_FOLDER).join("home")
}

/// `/tmp`, unless something of the user's is in it: only the server's own files may be in its temp folder.
pub fn temp(plan: &Plan) -> PathBuf {
    if plan.working_folder == Path::new(TEMP)
        || plan.files.views.iter().any(|view| view.inner.starts_with(TEMP))
    {
        Path::new(OWN_FOLDER).join("tmp")
    } else {
        TEMP.into()
    }
}

/// The paths at which `view` is mounted.
pub fn names(plan: &Plan, view: &View) -> Vec<PathBuf> {
    let in_home = plan.home.links.iter().filter(|link| link.target == view.host && is_mounted(plan, link));
    [view.inner.clone()].into_iter().chain(in_home.map(|link| home().join(&link.name))).collect()
}

/// A mount cannot be replaced as a link can. A socket is never mounted, as those in the home are reachable.
pub fn is_mounted(plan: &Plan, link: &HomeLink) -> bool {
    // Only a view is checked for links and watched, and a file inside a writable folder has none of its own.
    let is_view = plan.files.views.iter().any(|view| view.host == link.target);
    link.needs_protection && is_view && link.target.is_file()
}

/// The options, in the form that `--args` reads.
pub fn options(plan: &Plan, filter: &seccomp::Program, inherited: &mut Descriptors) -> io::Result<Vec<u8>> {
    let mut options = Options::default();
    ISOLATION.iter().for_each(|word| options.add(word, &[]));
    if plan.network == Network::All {
        options.add("--share-net", &[]);
    }
    // Given to bubblewrap, the filter also applies to its own process 1 in the sandbox.
    options.add("--seccomp", &[&inherited.add_bytes(&filter.to_bytes())?.to_string()]);
    options.add("--proc", &[&"/proc"]);
    // Root needs no capability to change the machine's settings in /proc/sys, and bubblewrap leaves that open.
    options.add("--remount-ro", &[&"/proc"]);
    options.add("--dev", &[&"/dev"]);
    for folder in BTreeSet::from([home(), temp(plan), TEMP.into()]) {
        options.add("--tmpfs", &[&folder]);
    }

    let is_free = |path: &Path| plan.files.covering(path).is_none();
    let mut sealed = plan.files.read_only_in_temp(&plan.working_folder);
    sealed.iter().for_each(|folder| options.add("--tmpfs", &[folder]));
    if is_free(&plan.working_folder) && !plan.working_folder.starts_with("/proc") {
        options.add("--dir", &[&plan.working_folder]);
    }
    for view in &plan.files.views {
        match view.access {
            Access::Write => options.add("--bind", &[&view.host, &view.inner]),
            Access::Read if view.purpose == Purpose::Granted => {
                options.add("--ro-bind", &[&view.host, &view.inner])
            }
            // A share lives long, and a rebuild may since have removed one of the server's files.
            Access::Read => options.add("--ro-bind-try", &[&view.host, &view.inner]),
            Access::Hidden if view.purpose == Purpose::HiddenFile => {
                options.add("--ro-bind", &[&COVER, &view.inner])
            }
            Access::Hidden => {
                options.add("--tmpfs", &[&view.inner]);
                sealed.insert(view.inner.clone());
            }
        }
    }
    plan.files.links.iter().for_each(|link| options.add("--symlink", &[&link.target, &link.at]));
    for link in &plan.home.links {
        let option = if is_mounted(plan, link) { "--bind" } else { "--symlink" };
        options.add(option, &[&link.target, &home().join(&link.name)]);
    }
    for (name, bytes) in &plan.home.files {
        options.add("--file", &[&inherited.add_bytes(bytes)?.to_string(), &home().join(name)]);
    }
    for (path, text) in synthetic_files(plan) {
        if is_free(path.as_ref()) && plan.files.links.iter().all(|link| link.at != Path::new(path)) {
            options.add("--file", &[&inherited.add_bytes(text.as_bytes())?.to_string(), &path]);
        }
    }
    sealed.iter().for_each(|folder| options.add("--remount-ro", &[folder]));
    options.add("--remount-ro", &[&"/"]);
    Ok(options.0)
}

/// Programs expect to find their own user and `localhost`. The real files would reveal other users and hosts.
fn synthetic_files(plan: &Plan) -> [(&'static str, String); 3] {
    let home = plan.home.granted.clone().unwrap_or_else(home);
    let names =
        plan.network.forwards().into_iter().filter_map(|Forward { inside, target }| match &target.host {
            Host::Name(name) if !target.host.is_loopback() => Some(format!("{} {name}\n", inside.ip())),
            _ => None,
        });
    let names = String::from_iter(names.collect::<BTreeSet<_>>());
    let (user, group) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    [
        ("/etc/passwd", format!("sandbox:x:{user}:{group}::{}:/bin/sh\n", home.display())),
        ("/etc/group", format!("sandbox:x:{group}:\n")),
        ("/etc/hosts", format!("127.0.0.1 localhost sandbox\n::1 localhost\n{names}")),
    ]
}

#[derive(Default)]
struct Options(Vec<u8>);

impl Options {
    fn add(&mut self, option: &str, values: &[&dyn AsRef<OsStr>]) {
        for word in [option.as_ref()].into_iter().chain(values.iter().map(|value| value.as_ref())) {
            self.0.extend(OsStr::as_encoded_bytes(word));
            self.0.push(0);
        }
    }
}
