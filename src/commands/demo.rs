//! `mcpwire demo`: a real share and a real guest, on this machine.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::process::ExitCode;

use anstream::println;
use anstyle::Style;
use anyhow::{Context, bail, ensure};
use mcpwire_engine::Settings;
use mcpwire_engine::redact::MARKER;
use mcpwire_engine::wire::json::{Dialect, Document};
use mcpwire_runtime_smol::endpoints::Processes;
use mcpwire_runtime_smol::{Signals, block_on};
use mcpwire_sandbox::{Launcher, Process};
use mcpwire_transports::{Node, NodeConfig};

use super::{call, tools};
use crate::mcp_client::{Client, Connector, Era, Introduction};

const RULES: [&str; 3] = ["--allow", "list_files,read_file", "--redact-secrets"];
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

/// Share a built-in server, join it and call it, all on this machine
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcpwire demo")]
pub struct Args {
    /// Be the built-in server, on stdio
    #[arg(long, hide = true)]
    serve: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.serve {
        return crate::demo_server::run();
    }
    let program = std::env::current_exe()?.into_os_string();
    let launcher = |words: &[&str], rest: &[OsString]| {
        let command: Vec<_> = [program.clone()].into_iter().chain(words.iter().map(OsString::from)).collect();
        // Ignore `MCPWIRE_RELAY`, so that the demo stays on this machine.
        let environment = std::env::vars_os().filter(|(name, _)| name != "MCPWIRE_RELAY");
        Launcher::new(&[&command, rest].concat(), environment.collect())
    };
    let mut signals = Signals::catch()?;
    let node = Node::start(NodeConfig::new(([127, 0, 0, 1], 0).into()))?;
    let bootstrap = node.address().to_string();
    step(&format!("A DHT node listens on {bootstrap}. Nothing leaves this machine."), None);

    step(
        "The host shares a server that can list, read and write files.",
        Some(&format!("share {} -- SERVER", RULES.join(" "))),
    );
    let own = ["share", "--json", "--plain", "--quiet", "--audit", "off", "--bootstrap", &bootstrap];
    let server = ["--".into(), program.clone(), "demo".into(), "--serve".into()];
    let share = launcher(&[&own[..], &RULES].concat(), &server).spawn()?;
    let Process { stdout, stderr, tree, .. } = share;
    let Some(printed) = BufReader::new(stdout).lines().next() else {
        bail!("the share did not start: {}", std::io::read_to_string(stderr)?);
    };
    let printed: serde_json::Value = serde_json::from_str(&printed?)?;
    let ticket = printed["ticket"].as_str().context("the share printed no ticket")?;
    show(ticket);

    step("The guest finds the host by that ticket, and connects over QUIC and Noise.", Some("join TICKET"));
    let servers = &mut Processes::new(launcher(&["join", ticket, "--bootstrap", &bootstrap], &[]));
    let mut connector = Connector { settings: Settings::wrap(), servers, signals: &mut signals };
    block_on(async {
        let outcome = connector.run(&Introduction::plain(Era::Auto), None, converse).await;
        tree.signal(mcpwire_sandbox::Signal::Terminate);
        tree.stop().await;
        outcome
    })?;
    step(
        "Now share a server of your own:",
        Some("share --pick -- npx -y @modelcontextprotocol/server-filesystem ~/Documents"),
    );
    Ok(ExitCode::SUCCESS)
}

async fn converse(client: &mut Client) -> anyhow::Result<()> {
    step("It lists the tools. write_file is not among them.", None);
    let listed = client.list_tools().await?;
    show(&tools::table(&listed));
    ensure!(listed.iter().all(|tool| tool.name != "write_file"), "the hidden tool was listed");

    step("It reads report.txt. The address and the key in it are redacted.", None);
    let result = client.call("read_file", r#"{"path":"report.txt"}"#).await?;
    let text = call::text_of(Document::parse(result.as_bytes(), Dialect::Lenient)?.root());
    show(&text);
    ensure!(text.contains(MARKER), "nothing was redacted");

    step("It calls write_file anyway. The call does not reach the server.", None);
    match client.call("write_file", r#"{"path":"report.txt","content":""}"#).await {
        Ok(_) => bail!("the write was not blocked"),
        Err(refusal) => show(&refusal.to_string()),
    }
    Ok(())
}

fn step(what: &str, command: Option<&str>) {
    println!("\n{BOLD}{what}{BOLD:#}");
    if let Some(command) = command {
        println!("  {DIM}$ mcpwire {command}{DIM:#}");
    }
}

fn show(text: &str) {
    text.lines().for_each(|line| println!("  {line}"));
}
