//! `mcpwire service`: run `serve` from each login on.

use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::ensure;

use crate::UsageError;
use crate::audit::line::counted;
use crate::config::ShareFile;
use crate::invitations::Registry;
use crate::service::{Job, Services};
use crate::text::visible_lines;
use crate::values::path;

/// How long a service may take to start or to stop.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(15);
/// A share that runs for this long is past the mistakes that end it at once, such as a port that is in use.
const START_GRACE: Duration = Duration::from_secs(1);
/// The status for a share that is not running, as with `systemctl status`.
const NOT_RUNNING: u8 = 3;

const NOBODY_TO_ASK: &str =
    "warning: a service has nobody to ask, so every call that needs approval will be denied";

/// Run a lasting share in the background whenever you are logged in
///
/// This uses a systemd user unit, a launchd agent or a Windows logon task, and needs no administrator.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpwire service install acme.toml
  mcpwire service status acme.toml
  mcpwire service uninstall acme.toml")]
pub struct Args {
    /// What to do
    action: Action,

    /// The share file
    #[arg(value_parser = path())]
    file: PathBuf,

    /// With install: lift a lock that was set in the console
    #[arg(long)]
    unlock: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Start `mcpwire serve FILE` now and at each login, or restart it with this shell's settings
    Install,
    /// Stop it and remove the service. The invitations are kept
    Uninstall,
    /// Say whether it runs and who is connected. The exit status is 3 if it does not run
    Status,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (services, file) = (Services::native()?, real_path(&args.file)?);
    // A service can be looked at and removed even if its file is broken or gone.
    let name = || services.find(&file).map_or_else(|| ShareFile::read_name(&file), Ok);
    match args.action {
        Action::Install => install(&services, &file, args.unlock),
        _ if args.unlock => Err(UsageError("--unlock goes with `service install`".into()).into()),
        Action::Uninstall => uninstall(&services, &name()?),
        Action::Status => status(&services, &name()?, &file),
    }
}

fn install(services: &Services, file: &Path, unlock: bool) -> anyhow::Result<ExitCode> {
    let share = ShareFile::read(file)?;
    let (name, registry, job) = (&share.name, Registry::open(&share)?, Job::new(file)?);
    let definition = services.definition(name, &job)?;
    // The file may have been installed under another name, or the name from another place.
    let mut was_installed = false;
    for earlier in services.find(file).iter().chain([name]) {
        if services.is_installed(earlier) {
            services.uninstall(earlier)?;
            was_installed = true;
        }
    }
    let is_free = if was_installed { wait_until(|| !registry.is_served()) } else { !registry.is_served() };
    ensure!(is_free, "{name} is being served already; stop that `mcpwire serve`, and install again");

    if unlock {
        registry.unlock()?;
    }
    services.install(name, &definition)?;
    registry.lock_notice(file).inspect(|notice| crate::say(&format!("warning: {notice}")));
    if share.asks_for_approval() {
        crate::say(NOBODY_TO_ASK);
    }
    let missing = job.missing_variables(&fs::read_to_string(file)?);
    if !missing.is_empty() {
        crate::say(&format!(
            "warning: the service is not given {}; put a server's variables in an `env-file`, and a relay's token in \
             `relay-token`",
            missing.join(", ")
        ));
    }
    let stays_up = || {
        thread::sleep(START_GRACE);
        registry.is_served()
    };
    let (path, log) = (services.path(name), services.log(name));
    ensure!(
        wait_until(|| registry.is_served()) && stays_up(),
        "{name} is installed, but does not run. It is restarted every 10 s, and its log says why: {log}"
    );
    print(&format!("{name} runs now, and will start at each login.\nService: {}\nLog: {log}", path.display()))
}

fn uninstall(services: &Services, name: &str) -> anyhow::Result<ExitCode> {
    if !services.is_installed(name) {
        return print(&format!("{name} has no service."));
    }
    services.uninstall(name)?;
    let registry = Registry::named(name)?;
    ensure!(
        wait_until(|| !registry.is_served()),
        "the service of {name} is removed, but some `mcpwire serve` still runs it; stop that too"
    );
    print(&format!("Stopped {name} and removed its service. Its invitations are kept."))
}

fn status(services: &Services, name: &str, file: &Path) -> anyhow::Result<ExitCode> {
    let registry = Registry::named(name)?;
    let (is_installed, is_served) = (services.is_installed(name), registry.is_served());
    let mut lines = vec![match (is_installed, is_served) {
        (true, true) => format!("{name} is installed and running."),
        (true, false) => format!("{name} is installed, but not running."),
        (false, true) => format!("{name} is running, but has no service."),
        (false, false) => format!("{name} has no service, and is not running."),
    }];
    if is_served {
        let connected = registry.guests()?.into_iter().filter(|(_, visits)| visits.connections > 0);
        let connected: Vec<_> = connected
            .map(|(guest, visits)| {
                format!("{} ({})", guest.name, counted(visits.connections as i64, "connection"))
            })
            .collect();
        lines.push(format!(
            "Connected: {}",
            if connected.is_empty() { "nobody".into() } else { connected.join(", ") }
        ));
    }
    lines.extend(registry.lock_notice(file));
    if is_installed {
        lines.push(format!("Service: {}\nLog: {}", services.path(name).display(), services.log(name)));
    }
    print(&lines.join("\n"))?;
    Ok(if is_served { ExitCode::SUCCESS } else { NOT_RUNNING.into() })
}

/// One spelling for the file, however its folder is reached. The file itself need not exist, and may be a link.
fn real_path(file: &Path) -> std::io::Result<PathBuf> {
    let file = path::absolute(file)?;
    // On Windows the result would start with `\\?\`, which a batch file cannot enter.
    let folder = file.parent().filter(|_| cfg!(unix)).and_then(|folder| folder.canonicalize().ok());
    Ok(folder.zip(file.file_name()).map_or(file.clone(), |(folder, name)| folder.join(name)))
}

fn wait_until(is_done: impl Fn() -> bool) -> bool {
    let deadline = Instant::now() + CHANGE_TIMEOUT;
    while !is_done() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(50));
    }
    true
}

fn print(text: &str) -> anyhow::Result<ExitCode> {
    crate::print(&visible_lines(text))
}
