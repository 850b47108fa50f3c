//! `mcpwire call`: one tool call.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use mcpwire_engine::wire::json::{Dialect, Document, Kind, Value};

use crate::UsageError;
use crate::mcp_client::{Refused, Target};
use crate::text::{visible_json, visible_lines};

/// Call one tool of a share or a server, without an MCP client
///
/// It prints the result's text, and exits with status 1 if the call was refused or the tool failed.
#[derive(clap::Args)]
#[command(
    override_usage = "mcpwire call [OPTIONS] <TICKET|URL> <TOOL> [JSON]\n       mcpwire call [OPTIONS] <TOOL> [JSON] -- <CMD>..."
)]
#[command(after_help = r#"Examples:
  mcpwire call wire://TICKET read_file '{"path": "report.txt"}'
  mcpwire call --json list_tables -- uvx --with 'mcp<2' mcp-server-sqlite --db-path app.db"#)]
pub struct Args {
    /// The share's ticket or a server's URL, the tool's name, and its arguments as a JSON object (- reads them from stdin)
    #[arg(required = true, num_args = 1..=3, value_name = "TICKET TOOL JSON")]
    words: Vec<String>,

    /// Print the whole result as JSON, or {"error": …}
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut words = args.words.iter().map(String::as_str);
    let ticket = args.target.command.is_empty().then(|| words.next()).flatten();
    let (Some(tool), arguments, None) = (words.next(), words.next(), words.next()) else {
        return Err(UsageError(
            "give a ticket, a tool and its arguments, as in `mcpwire call TICKET TOOL '{}'`".into(),
        )
        .into());
    };
    let arguments = match arguments {
        Some("-") => on_one_line(&io::read_to_string(io::stdin())?)?,
        given => on_one_line(given.unwrap_or("{}"))?,
    };
    let result = args.target.run(ticket, async |client| client.call(tool, &arguments).await);
    if let Some(refused) =
        result.as_ref().err().and_then(|error| error.downcast_ref::<Refused>()).filter(|_| args.json)
    {
        crate::print(&visible_json(&format!(r#"{{"error":{}}}"#, refused.json)))?;
    }
    let result = result?;
    let document = Document::parse(result.as_bytes(), Dialect::Lenient)?;
    let shown = match args.json {
        true => visible_json(&result),
        // Piped, a file's text must come out as it is, short of a last line feed.
        false if io::stdout().is_terminal() => visible_lines(&text_of(document.root())),
        false => text_of(document.root()),
    };
    crate::print(&shown)?;
    let has_failed = document.root().get("isError").is_some_and(Value::is_true);
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn on_one_line(arguments: &str) -> Result<String, UsageError> {
    let mistake = |cause: &dyn std::fmt::Display| {
        UsageError(format!(
            r#"the arguments must be a JSON object, quoted for your shell as in '{{"path": "a.txt"}}': {cause}"#
        ))
    };
    let arguments = arguments.trim_start_matches('\u{feff}').as_bytes();
    let document = Document::parse(arguments, Dialect::Strict).map_err(|error| mistake(&error))?;
    if document.root().kind() != Kind::Object {
        return Err(mistake(&"this is JSON, but not an object"));
    }
    Ok(String::from_utf8_lossy(&document.compact()).into_owned())
}

/// A result as a person would read it.
pub fn text_of(result: Value<'_>) -> String {
    let block_text = |block: Value<'_>| match block
        .get("text")
        .or(block.at(&["resource", "text"]))
        .and_then(Value::as_str)
    {
        Some(text) => text.into_owned(),
        None => {
            format!("[{}: --json shows it]", block.get("type").and_then(Value::as_str).unwrap_or_default())
        }
    };
    let blocks: Vec<_> = result.get("content").into_iter().flat_map(Value::items).map(block_text).collect();
    match result.get("structuredContent").filter(|_| blocks.is_empty()) {
        Some(structured) => String::from_utf8_lossy(structured.raw()).into_owned(),
        None => blocks.join("\n"),
    }
}
