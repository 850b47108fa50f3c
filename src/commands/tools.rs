//! `mcpwire tools`: what a share or a server offers.

use std::process::ExitCode;

use unicode_width::UnicodeWidthStr;

use crate::mcp_client::{Target, Tool};
use crate::text::{visible, visible_json};

const SUMMARY_LENGTH: usize = 70;

/// List the tools of a share or a server, without an MCP client
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpwire tools wire://TICKET
  mcpwire tools https://mcp.example.com/mcp --header 'Authorization: Bearer ${TOKEN}'
  mcpwire tools --json -- npx -y @modelcontextprotocol/server-filesystem ~/docs")]
pub struct Args {
    /// The share's ticket, or a server's URL
    #[arg(value_name = "TICKET|URL", required_unless_present = "command", conflicts_with = "command")]
    ticket: Option<String>,

    /// Print {"tools": [...]} with the whole definitions
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let tools = args.target.list_tools(args.ticket.as_deref())?;
    if args.json {
        let definitions: Vec<_> = tools.iter().map(|tool| tool.json.as_str()).collect();
        return crate::print(&visible_json(&format!(r#"{{"tools":[{}]}}"#, definitions.join(","))));
    }
    if tools.is_empty() {
        crate::say("No tools are offered.");
        return Ok(ExitCode::SUCCESS);
    }
    crate::print(&table(&tools))
}

pub fn table(tools: &[Tool]) -> String {
    let widest = tools.iter().map(|tool| visible(&tool.name).width()).max().unwrap_or(0).min(40);
    let row = |tool: &Tool| {
        let name = visible(&tool.name);
        let padding = " ".repeat(widest.saturating_sub(name.width()));
        let first_line = tool.description.trim().lines().next().unwrap_or_default();
        let first_sentence = first_line.split_inclusive(". ").next().unwrap_or_default().trim_end();
        let summary: String = first_sentence.chars().take(SUMMARY_LENGTH).collect();
        let cut = if summary.len() < first_sentence.len() { "…" } else { "" };
        let hint = if tool.read_only { "read-only" } else { "" };
        format!("{name}{padding}  {hint:9}  {}{cut}", visible(&summary)).trim_end().to_owned()
    };
    tools.iter().map(row).collect::<Vec<_>>().join("\n")
}
