//! `mcpwire search`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::ArgGroup;
use clap::builder::NonEmptyStringValueParser;

use crate::UsageError;
use crate::audit::database::Unseen;
use crate::audit::line::{Clock, Lines, PLAIN, YELLOW, wants_colour};
use crate::audit::reports::export::{Exporter, Format};
use crate::audit::reports::output::to_stdout;
use crate::audit::{Archive, Database, Filter, Search, Selection};
use crate::text::visible;

/// Search the record for text, errors or blocked calls
#[derive(clap::Args)]
#[command(
    group = ArgGroup::new("what").required(true).multiple(true).args(["text", "tool", "guest", "server", "since", "until", "session", "errors", "blocked"]),
    override_usage = "mcpwire search [OPTIONS] [TEXT]",
    after_help = "\
Examples:
  mcpwire search .env
  mcpwire search 'drop table' --tool write_query --since 7d
  mcpwire search --blocked --json
  mcpwire search -- --force       text that starts with a dash"
)]
pub struct Args {
    /// The text to find, ignoring case. A masked token is found only by its whole value. It may be left out if a
    /// filter is given
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    text: Option<String>,

    /// Only calls of this tool, and their responses
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,

    /// Only in this session, given by its id or a prefix of it
    #[arg(long, value_name = "ID")]
    session: Option<String>,

    /// Only responses with an error or `isError`
    #[arg(long)]
    errors: bool,

    /// Only what a rule blocked; with --errors, either
    #[arg(long)]
    blocked: bool,

    /// Print whole payloads
    #[arg(long)]
    verbose: bool,

    /// Print a JSON array of events
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    database: Database,

    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.selection.since.zip(args.selection.until).is_some_and(|(since, until)| since >= until) {
        let cure = "--until must be later than --since; a date means its start, so name the next day";
        return Err(UsageError(cure.into()).into());
    }
    let archive = args.database.open()?;
    let session = args.session.as_deref().map(|id| archive.session(Some(id))).transpose()?;
    let filter = Filter {
        session: session.map(|session| session.number),
        after: None,
        selection: args.selection,
        tool: args.tool,
        errors: args.errors,
        blocked: args.blocked,
        payloads: args.verbose || args.json || args.text.is_some(),
        text: args.text.as_deref().map(Search::new),
    };
    let (mut unseen, mut is_found) = (Unseen::default(), args.json);
    let status = to_stdout(|output| {
        if !args.json {
            (unseen, is_found) = print(output, &archive, &filter, args.verbose)?;
            return Ok(());
        }
        let mut exporter = Exporter::new(Format::Json, output);
        unseen = archive.read(&filter, |found| Ok(exporter.push(&found)?))?;
        Ok(exporter.finish()?)
    })?;
    let mut incomplete = archive.incomplete_sessions(&filter.selection)?;
    incomplete.retain(|session| filter.session.is_none_or(|number| number == session.number));
    if filter.session.is_none() {
        unseen.pruned_sessions = archive.pruned_sessions(&filter.selection)?;
    }
    let notes = unseen.notes(&incomplete);
    let unknown = if is_found { Vec::new() } else { unknown_names(&archive, &filter)? };
    match (is_found, notes.is_empty()) {
        (false, _) if !archive.is_created() => crate::say(&archive.empty_note()),
        (false, true) => crate::say("nothing matches"),
        (false, false) => {
            crate::say("no match in what the record holds, but some of it could not be searched")
        }
        (true, _) => {}
    }
    unknown.iter().for_each(|note| crate::say(note));
    notes.iter().for_each(|note| crate::say(&format!("not searched: {note}")));
    Ok(status)
}

/// A note for each name in `filter` that the whole record lacks, since it is probably mistyped.
fn unknown_names(archive: &Archive, filter: &Filter) -> anyhow::Result<Vec<String>> {
    let lacks = |selection| archive.sessions(&selection, false, Some(1)).map(|found| found.is_empty());
    let mut notes = Vec::new();
    if let Some(tool) = &filter.tool
        && !archive.has_tool(tool)?
    {
        notes.push(format!(
            "the record has no call of '{}' at all; --tool takes a tool's whole name",
            visible(tool)
        ));
    }
    if let Some(server) = &filter.selection.server
        && lacks(Selection { server: Some(server.clone()), ..Selection::default() })?
    {
        notes.push(format!(
            "the record has no server '{}' at all; --server takes a server's whole name",
            visible(server)
        ));
    }
    if let Some(guest) = &filter.selection.guest
        && lacks(Selection { guest: Some(guest.clone()), ..Selection::default() })?
    {
        let cure = "--guest takes the name on an invitation, a fingerprint or a number";
        notes.push(format!("the record has no guest '{}' at all; {cure}", visible(guest)));
    }
    Ok(notes)
}

/// Gives what could not be searched, and whether anything was found.
fn print(
    output: &mut impl Write,
    archive: &Archive,
    filter: &Filter,
    verbose: bool,
) -> anyhow::Result<(Unseen, bool)> {
    let coloured = wants_colour(&io::stdout());
    let mark = if coloured { YELLOW.bold().underline() } else { PLAIN };
    let mut lines = Lines::new(Clock::DateAndTime, coloured);
    let mut text = String::new();
    let unseen = archive.read(filter, |mut found| {
        let payload = found.event.payload.take_if(|_| !verbose);
        lines.set_session(found.session);
        text.clear();
        lines.write(&mut text, &found.session.label(), &found.event);
        output.write_all(text.as_bytes())?;
        if found.holds_secret {
            writeln!(output, "    {mark}it holds this secret{mark:#}, which the record has masked")?;
        }
        // If the match is in the payload and not in the line, show an excerpt.
        if let (Some(search), Some(payload)) = (&filter.text, payload)
            && !search.is_in(text.as_bytes())
            && let Some([before, matched, after]) = search.excerpt(&payload)
        {
            writeln!(
                output,
                "    {}{mark}{}{mark:#}{}",
                visible(&before),
                visible(&matched),
                visible(&after)
            )?;
        }
        Ok(())
    })?;
    Ok((unseen, !text.is_empty()))
}
