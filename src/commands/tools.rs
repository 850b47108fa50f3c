//! `mcpwire tools`: what a share or a server offers.

use std::process::ExitCode;

use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::mcp_client::{CutShort, SeveralServers, Target, Tool};
use crate::text::{visible, visible_json, visible_lines};

const SUMMARY_LENGTH: usize = 70;
const NO_TOOLS: &str = "No tools are offered.";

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

    /// Print {"tools": [...]} with the whole definitions; for several servers, {"servers": [{"name", "tools"}, ...]}
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let tools = match args.target.list_tools(args.ticket.as_deref(), None) {
        Ok(tools) => tools,
        Err(error) => return list_each(&args, &error.downcast::<SeveralServers>()?.0),
    };
    if args.json {
        return crate::print(&visible_json(&format!("{{{}}}", tools_member(&tools))));
    }
    if tools.is_empty() {
        crate::say(NO_TOOLS);
        return Ok(ExitCode::SUCCESS);
    }
    crate::print(&table(&tools))
}

/// Lists one server after another. One that fails is named, and does not hide the rest.
fn list_each(args: &Args, servers: &[String]) -> anyhow::Result<ExitCode> {
    let (mut parts, mut status) = (Vec::new(), ExitCode::SUCCESS);
    for name in servers {
        let listed = match args.target.list_tools(args.ticket.as_deref(), Some(name)) {
            Err(error) if error.is::<CutShort>() => return Err(error),
            listed => listed.map_err(|error| format!("{error:#}")),
        };
        if listed.is_err() {
            status = ExitCode::FAILURE;
        }
        parts.push(if args.json { server_json(name, &listed) } else { server_text(name, &listed) });
    }
    crate::print(&match args.json {
        true => visible_json(&format!(r#"{{"servers":[{}]}}"#, parts.join(","))),
        false => parts.join("\n\n"),
    })?;
    Ok(status)
}

fn server_json(name: &str, listed: &Result<Vec<Tool>, String>) -> String {
    let member = match listed {
        Ok(tools) => tools_member(tools),
        Err(error) => format!(r#""error":{}"#, json!(error)),
    };
    format!(r#"{{"name":{},{member}}}"#, json!(name))
}

fn server_text(name: &str, listed: &Result<Vec<Tool>, String>) -> String {
    let body = match listed {
        Ok(tools) if tools.is_empty() => NO_TOOLS.into(),
        Ok(tools) => table(tools),
        Err(error) => format!("error: {}", visible_lines(error)),
    };
    format!("{}:\n  {}", visible(name), body.replace('\n', "\n  "))
}

/// The definitions stay as the server wrote them.
fn tools_member(tools: &[Tool]) -> String {
    let definitions: Vec<_> = tools.iter().map(|tool| tool.json.as_str()).collect();
    format!(r#""tools":[{}]"#, definitions.join(","))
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
