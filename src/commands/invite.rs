//! `mcpwire invite`: a ticket to a lasting share, for one person.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;

use jiff::Timestamp;
use serde_json::json;

use crate::audit::line::local_time;
use crate::audit::when;
use crate::config::ShareFile;
use crate::invitations::{self, Registry, Terms};
use crate::text::command_line;
use crate::values::{Period, path};

const NO_ADDRESS: &str = "With no DHT, your guest must also pass --peer-address HOST:PORT. If you invite while the share is running, the config includes that flag.";

/// Invite one person to a lasting share, and print their ticket
///
/// By default, the ticket works only on the first device that uses it.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpwire invite acme.toml ann --role analyst --for 7d
  mcpwire invite home.toml laptop --for forever")]
pub struct Args {
    /// The share file
    #[arg(value_parser = path())]
    file: PathBuf,

    /// What to call the guest, in the record and for `mcpwire revoke`
    name: String,

    /// Narrow what the guest may do to this [role.NAME] of the file [default: all that the servers allow]
    #[arg(long)]
    role: Option<String>,

    /// How long it lasts, as in 12h or 7d [default: 30d]
    #[arg(long = "for", value_name = "DURATION|forever", value_parser = unless::<Period>("forever"))]
    period: Option<Limit<Period>>,

    /// When it ends, as in 2030-02-01 (at its start) or 2030-02-01T17:00
    #[arg(long, value_name = "WHEN", conflicts_with = "period", value_parser = future_time)]
    until: Option<Timestamp>,

    /// How many devices may use it [default: 1]
    #[arg(long, value_name = "N|any", value_parser = unless::<NonZeroUsize>("any"))]
    devices: Option<Limit<NonZeroUsize>>,

    /// Print {"ticket", "config", "expires"} as one line
    #[arg(long)]
    json: bool,
}

/// `None` for no limit.
#[derive(Clone)]
struct Limit<T>(Option<T>);

/// Reads a limit, or the `word` that lifts it.
fn unless<T: FromStr<Err: std::fmt::Display>>(
    word: &'static str,
) -> impl Fn(&str) -> Result<Limit<T>, String> + Clone {
    move |text| match text.trim() {
        text if text.eq_ignore_ascii_case(word) => Ok(Limit(None)),
        text => text.parse().map(Some).map(Limit).map_err(|error| format!("{error}; or `{word}`")),
    }
}

fn future_time(text: &str) -> Result<Timestamp, &'static str> {
    let time = when::moment(text)
        .ok_or("give a time such as 2030-02-01 or 2030-02-01T17:00; --for takes a duration")?;
    if time > Timestamp::now() { Ok(time) } else { Err("that time has passed") }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (share, usual) = (ShareFile::read(&args.file)?, Terms::default());
    let after = |Limit(period): Limit<Period>| period.map(|span| Timestamp::now() + span.0);
    let is_unrestricted = args.role.is_none() && !share.offer.roles.is_empty();
    let terms = Terms {
        role: args.role,
        expires: args.until.map(Some).or(args.period.map(after)).unwrap_or(usual.expires),
        max_devices: args.devices.map_or(usual.max_devices, |Limit(most)| most.map(Into::into)),
    };
    let (guest, invitation) = invitations::invite(&share, &args.name, terms)?;
    if args.json {
        let expires = guest.expires.map(|time| format!("{time:.3}"));
        crate::print(
            &json!({ "ticket": invitation.ticket, "config": invitation.config(), "expires": expires })
                .to_string(),
        )?;
    } else {
        let until =
            |time: Timestamp| format!("until {}", local_time(time.as_microsecond(), "%Y-%m-%d %H:%M"));
        let devices = match guest.max_devices {
            None => "Any device can use this ticket".into(),
            Some(1) => "This ticket works only on the first device that uses it".into(),
            Some(most) => format!("This ticket works only on the first {most} devices that use it"),
        };
        crate::print(&format!(
            "Invited {name}{role} to {servers}, {period}.\n\n{devices}, so send it privately:\n\n{instructions}",
            name = guest.name,
            role = guest.role.map(|role| format!(" as {role}")).unwrap_or_default(),
            servers = invitation.servers.join(", "),
            period = guest.expires.map_or("for good".into(), until),
            instructions = invitation.instructions(),
        ))?;
    }
    if is_unrestricted {
        crate::say(&format!(
            "{} has no role, and so may do all that the servers allow. If you meant one, revoke this invitation and \
             invite again with --role.",
            args.name
        ));
    }
    let registry = Registry::named(&share.name)?;
    registry.lock_notice(&args.file).inspect(|notice| crate::say(notice));
    if !registry.is_served() {
        let serve = command_line(&["mcpwire", "serve", &args.file.display().to_string()]);
        crate::say(&format!("The ticket works while the share is served: {serve}"));
        let has_way = invitation.settings.iter().any(|word| word == "--peer-address" || word == "--relay");
        if !has_way && !share.offer.common.host.uses_dht() {
            crate::say(NO_ADDRESS);
        }
    }
    Ok(ExitCode::SUCCESS)
}
