//! `mcpwire serve`: run a lasting share from a file, for invited guests only.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use jiff::Timestamp;
use mcpwire_runtime_smol::{Signals, block_on};
use mcpwire_transports::{Host, HostConfig};
use serde_json::json;

use crate::UsageError;
use crate::audit::{RecordFlags, Session};
use crate::config::network::HostFlags;
use crate::config::{Offer, ShareFile, Typed};
use crate::console;
use crate::hosting::{Hosting, Invited, ServerSet, WatchedFile};
use crate::invitations::{self, Registry, Standing, Terms};
use crate::text::command_line;
use crate::values::path;

/// Run a lasting share: the servers in a share file, for invited guests only
///
/// The file has a name, a [server.NAME] table for each server, and any [role.NAME] tables. A saved change applies
/// within a second, and so do `mcpwire invite` and `mcpwire revoke`.
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  mcpwire serve acme.toml

  name = "acme"

  [server.docs]
  command = ["npx", "-y", "@modelcontextprotocol/server-filesystem", "~/docs"]
  write = ["~/docs"]

  [role.reader]
  read-only = true"#)]
#[command(mut_arg("identity", |flag| flag.hide(true)))]
pub struct Args {
    /// The share file
    #[arg(value_parser = path())]
    file: PathBuf,

    /// Lift a lock that was set in the console, which a restart alone does not
    #[arg(long)]
    unlock: bool,

    #[command(flatten)]
    flags: Typed<ServeFlags>,
}

/// The keys of the file that can be typed too. They are read by name, as `share`'s are.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct ServeFlags {
    /// Print plain lines in place of the console
    #[arg(long)]
    plain: bool,

    /// Print {"name", "addresses", "servers"} as one line on stdout, once guests can connect
    #[arg(long)]
    json: bool,

    /// Do not check that the servers start before a guest asks for them
    #[arg(long)]
    no_check: bool,

    /// Print what each server's sandbox would allow, and exit
    #[arg(long)]
    sandbox_explain: bool,

    #[command(flatten)]
    record: RecordFlags,

    #[command(flatten)]
    host: HostFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut typed = args.flags.0.absolute()?;
    if typed.take("identity") {
        return Err(UsageError(
            "a lasting share keeps its key in the data folder; leave --identity out".into(),
        )
        .into());
    }
    let explains = typed.take("sandbox-explain");
    let mut share = ShareFile::read_with(&args.file, &typed)?;
    // Relative paths in commands then mean the same from a terminal and from a service.
    let folder = share.path.parent().unwrap_or(&share.path);
    std::env::set_current_dir(folder).with_context(|| format!("cannot enter {}", folder.display()))?;
    if explains {
        return crate::print(&explain(&mut share.offer)?);
    }
    let mut network = share.offer.common.host_config()?;
    let registry = Registry::open(&share)?;
    let _lock = registry.lock_for_serving(&share)?;
    (network.identity, network.invited_only, network.may_return) = (registry.identity()?, true, true);
    plan(&mut share.offer)?;
    if args.unlock {
        registry.unlock()?;
    }
    let mut signals = Signals::catch()?;

    block_on(async {
        let host = listen(network, &registry).await?;
        let served = async {
            let invited = Invited::new(&host, share.offer.common.host.clone(), registry.clone())?;
            let ShareFile { path, name, offer } = share;
            let mut servers = ServerSet::default();
            offer.servers.iter().for_each(|(name, server)| servers.start(name.clone(), server));
            let (watched, own_path) = (offer.common.policy_file(), path.clone());
            let own_name = name.clone();
            let read = move |_: &Offer, text: &str| match ShareFile::parse(&own_path, text, &typed)? {
                share if share.name == own_name => Ok(share.offer),
                _ => Err(UsageError(format!(
                    "its `name` was {own_name}; a different name means a different share, so restart `serve` to change it"
                ))),
            };
            let command = vec!["mcpwire".into(), "serve".into(), path.display().to_string()];
            let mut session = Session { command, ..offer.common.session(name.clone()) };
            session.settings.from_share_file = true;
            let hosting = Hosting {
                host: &host,
                servers,
                file: watched
                    .and_then(|(path, text)| WatchedFile::new(path, text))
                    .map(|file| (file, Box::new(read) as _)),
                greeting: greeting(&name, &path, &offer, &registry)?,
                json: json!({ "name": name, "addresses": host.addresses(), "servers": offer.servers_of(None).iter().map(|name| &**name).collect::<Vec<_>>() }),
                session,
                warnings: registry.lock_notice(&path).into_iter().collect(),
                console: console::Share {
                    name,
                    invitations: Some(Box::new(FromConsole { path, registry })),
                    ..console::Share::default()
                },
                offer,
            };
            hosting.invited(invited, &mut signals).await
        };
        let served = served.await;
        host.shutdown().await;
        served
    })
}

/// Settles how each server would be run. One that cannot be is named when it is started, unless none can be.
fn plan(offer: &mut Offer) -> anyhow::Result<()> {
    let planned = offer.servers.iter_mut().map(|(name, server)| {
        server.config.server(&server.words).map(drop).with_context(|| format!("server `{name}`"))
    });
    planned.reduce(Result::or).unwrap_or(Ok(()))
}

fn explain(offer: &mut Offer) -> anyhow::Result<String> {
    let explained = offer.servers.iter_mut().map(|(name, server)| {
        server.config.sandbox.explain_if_wanted();
        let plan = server.config.server(&server.words).with_context(|| format!("server `{name}`"))?;
        Ok(format!("[server.{name}]\n{}", plan.explain().unwrap_or_else(|| "no sandbox\n".into())))
    });
    Ok(explained.collect::<anyhow::Result<Vec<_>>>()?.join("\n"))
}

/// Listens on the last run's port if no other is asked for, since guests' configs and firewalls may name it.
async fn listen(network: HostConfig, registry: &Registry) -> anyhow::Result<Host> {
    if let Some(status) = registry.status().filter(|_| network.port == 0)
        && let Ok(host) = Host::start(HostConfig { port: status.port, ..network.clone() }).await
    {
        return Ok(host);
    }
    Ok(Host::start(network).await?)
}

fn greeting(
    name: &str,
    path: &std::path::Path,
    offer: &Offer,
    registry: &Registry,
) -> anyhow::Result<String> {
    let servers = offer
        .servers
        .iter()
        .map(|(name, server)| format!("  {name}: {}\n", server.config.summary().join("; ")));
    let guests = match valid_names(registry)?.len() {
        0 => "Nobody is invited yet".into(),
        1 => "1 guest is invited".into(),
        many => format!("{many} guests are invited"),
    };
    let invite = command_line(&["mcpwire", "invite", &path.display().to_string(), "NAME"]);
    Ok(format!("Serving {name}:\n{}{guests}. To invite one: {invite}", servers.collect::<String>()))
}

fn valid_names(registry: &Registry) -> anyhow::Result<Vec<String>> {
    let valid = registry
        .read()?
        .guests
        .into_iter()
        .filter(|guest| guest.standing(Timestamp::now()) == Standing::Valid);
    Ok(valid.map(|guest| guest.name).collect())
}

/// The console invites and revokes just as the commands do, and the share notices in the same way.
struct FromConsole {
    path: PathBuf,
    registry: Registry,
}

impl console::Invitations for FromConsole {
    fn roles(&self) -> Vec<String> {
        ShareFile::read(&self.path).map(|share| share.offer.roles.into_keys().collect()).unwrap_or_default()
    }

    fn guests(&self) -> Vec<String> {
        valid_names(&self.registry).unwrap_or_default()
    }

    fn invite(&self, name: &str, role: Option<&str>) -> Result<console::Invited, String> {
        let share = ShareFile::read(&self.path).map_err(|error| error.to_string())?;
        let terms = Terms { role: role.map(Into::into), ..Terms::default() };
        let (_, invitation) =
            invitations::invite(&share, name, terms).map_err(|error| format!("{error:#}"))?;
        Ok(console::Invited { config: invitation.config_text(), ticket: invitation.ticket })
    }

    fn revoke(&self, name: &str) -> Result<(), String> {
        invitations::revoke(&self.registry, name).map(drop).map_err(|error| format!("{error:#}"))
    }
}
