//! `mcpwire guests`: who is invited to a lasting share, and what each has used.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use jiff::Timestamp;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::audit::line::local_time;
use crate::audit::reports::json::JsonList;
use crate::audit::reports::output::to_stdout;
use crate::config::ShareFile;
use crate::invitations::{Guest, Registry, Standing, Visits};
use crate::text::{command_line, visible};
use crate::values::path;

const HEADINGS: [&str; 8] = ["NAME", "ROLE", "STATUS", "UNTIL", "LAST VISIT", "CALLS", "LEFT", "DEVICES"];

/// List the guests of a lasting share, with their last visits and the calls that they have made and have left
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpwire guests acme.toml
  mcpwire guests acme.toml --json")]
pub struct Args {
    /// The share file
    #[arg(value_parser = path())]
    file: PathBuf,

    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

struct Row {
    guest: Guest,
    visits: Visits,
    standing: Standing,
    servers: Vec<String>,
    calls_left: Option<u64>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let share = ShareFile::read(&args.file)?;
    let registry = Registry::of_file(&share.path, Ok(share.name))?;
    if let Some(mistake) = registry.mistake_in(&share.path)? {
        crate::say(&format!(
            "The share file has a mistake and the share runs under its old rules, so the calls left may be wrong: {mistake}"
        ));
    }
    registry.lock_notice(&args.file).inspect(|notice| crate::say(notice));
    let guests = registry.guests()?;
    let row = |(guest, visits): (Guest, Visits)| Row {
        standing: guest.standing(Timestamp::now()),
        servers: share.offer.servers_of(guest.role.as_deref()).iter().map(ToString::to_string).collect(),
        calls_left: share
            .offer
            .quota_of(guest.role.as_deref())
            .max_calls
            .map(|most| most.saturating_sub(visits.usage.calls)),
        guest,
        visits,
    };
    let rows: Vec<_> = guests.into_iter().map(row).collect();
    to_stdout(|output| {
        if args.json {
            let mut list = JsonList::array();
            rows.iter().try_for_each(|row| list.push(output, &row.to_json()))?;
            return Ok(list.finish(output)?);
        }
        if rows.is_empty() {
            let invite = command_line(&["mcpwire", "invite", &args.file.display().to_string(), "NAME"]);
            crate::say(&format!("Nobody is invited yet. To invite one: {invite}"));
            return Ok(());
        }
        let lines: Vec<_> =
            [HEADINGS.map(String::from)].into_iter().chain(rows.iter().map(Row::cells)).collect();
        let width = |column: usize| lines.iter().map(|cells| cells[column].width()).max().unwrap_or(0);
        let widths: [usize; HEADINGS.len()] = std::array::from_fn(width);
        for cells in &lines {
            let padded = cells
                .iter()
                .zip(widths)
                .map(|(text, width)| text.clone() + &" ".repeat(width - text.width()));
            writeln!(output, "{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    })
}

impl Row {
    fn to_json(&self) -> serde_json::Value {
        let (Self { guest, visits, .. }, text) =
            (self, |time: Option<Timestamp>| time.map(|time| format!("{time:.3}")));
        json!({
            "name": guest.name,
            "role": guest.role,
            "servers": self.servers,
            "status": self.standing,
            "invited": text(guest.invited),
            "expires": text(guest.expires),
            "revoked": text(guest.revoked),
            "last_visit": text(visits.last_visit),
            "connections": visits.connections,
            "calls": visits.usage.calls,
            "calls_left": self.calls_left,
            "devices": guest.devices.len(),
            "max_devices": guest.max_devices,
        })
    }

    fn cells(&self) -> [String; HEADINGS.len()] {
        let Self { guest, visits, .. } = self;
        let local = |time: Timestamp| local_time(time.as_microsecond(), "%Y-%m-%d %H:%M");
        let status = match self.standing {
            Standing::Revoked => "revoked",
            Standing::Expired => "expired",
            Standing::Valid if self.servers.is_empty() => "no servers",
            Standing::Valid if visits.connections > 0 => "connected",
            Standing::Valid if self.calls_left == Some(0) => "budget spent",
            Standing::Valid => "valid",
        };
        [
            visible(&guest.name).into(),
            guest.role.as_deref().map_or("-".into(), |role| visible(role).into()),
            status.into(),
            guest.revoked.into_iter().chain(guest.expires).min().map_or("forever".into(), local),
            visits.last_visit.map_or("never".into(), local),
            visits.usage.calls.to_string(),
            self.calls_left.map_or("-".into(), |left| left.to_string()),
            guest.max_devices.map_or("any".into(), |most| format!("{} of {most}", guest.devices.len())),
        ]
    }
}
