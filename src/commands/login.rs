//! `mcpwire login`: OAuth for a remote server.

use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::Context;
use mcpwire_http::oauth::{Grant, Instruction, Options, Outcome, log_in};
use mcpwire_runtime_smol::block_on;
use mcpwire_sandbox::conceal_from;
use url::Url;

use crate::UsageError;
use crate::config::remote::{HeaderFlags, expand};
use crate::proxy::ProxyFlags;
use crate::values::{self, Period};

const CLIENT: &str = "Client";
const PROVIDER: &str = "Providers that depart from the specification";

/// Log in to a remote server, so that `share`, `wrap`, `tools` and `call` can use its URL
///
/// The tokens are kept in a private file and refreshed as needed. No other command opens a browser.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpwire login https://mcp.example.com/mcp
  mcpwire login https://mcp.example.com/mcp --device
  mcpwire login https://mcp.example.com/mcp --client-id ID --callback 8765
  mcpwire login https://mcp.example.com/mcp --client-credentials --client-id ID --client-secret '${SECRET}'")]
pub struct Args {
    /// The server's URL
    url: String,

    /// Ask for these scopes, besides those of the last login (repeatable) [default: what the server asks for]
    #[arg(long, value_name = "SCOPES")]
    scope: Vec<String>,

    /// Approve on another device, for a machine with no browser
    #[arg(long)]
    device: bool,

    /// Log in with the OAuth client's own credentials, with no browser or user
    #[arg(long, conflicts_with = "device")]
    client_credentials: bool,

    /// Print the page's address, and open nothing [default: open it with $BROWSER, or the system's browser]
    #[arg(long)]
    no_browser: bool,

    /// How long to wait for the approval
    #[arg(long, value_name = "TIME", default_value = "15m")]
    timeout: Period,

    /// A client that you have registered with the provider [default: register one]
    #[arg(long, value_name = "ID", help_heading = CLIENT)]
    client_id: Option<String>,

    /// That client's secret; ${VAR} stands for that variable
    #[arg(long, value_name = "SECRET", requires = "client_id", allow_hyphen_values = true, help_heading = CLIENT)]
    client_secret: Option<String>,

    /// That client's private key (PEM, P-256 or RSA), in place of a secret
    #[arg(long, value_name = "FILE", value_parser = values::path(), requires = "client_id")]
    #[arg(conflicts_with = "client_secret", help_heading = CLIENT)]
    client_key: Option<PathBuf>,

    /// The https:// URL of your client ID metadata document, for providers that take one
    #[arg(long, value_name = "URL", help_heading = CLIENT)]
    client_metadata: Option<String>,

    /// The redirect URI that is registered for the client, or just its port [default: any free port]
    #[arg(long, value_name = "PORT|URL", help_heading = CLIENT)]
    callback: Option<String>,

    /// Accept metadata that names this issuer, although it was fetched for another
    #[arg(long, value_name = "URL", help_heading = PROVIDER)]
    issuer: Option<String>,

    /// Leave out the `resource` parameter
    #[arg(long, help_heading = PROVIDER)]
    no_resource: bool,

    /// Go on although the provider does not state that it supports PKCE
    #[arg(long, help_heading = PROVIDER)]
    assume_pkce: bool,

    /// Accept an authorization server on a private network, although the MCP server is public
    #[arg(long, help_heading = PROVIDER)]
    allow_private: bool,

    #[command(flatten)]
    headers: HeaderFlags,

    #[command(flatten)]
    proxy: ProxyFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let server = args.headers.resolve(&args.url, &args.proxy)?;
    args.client_secret.iter().for_each(|secret| conceal_from(secret, 0));
    let is_document =
        |url: &str| Url::parse(url).is_ok_and(|url| url.scheme() == "https" && url.path() != "/");
    if args.client_metadata.as_deref().is_some_and(|url| !is_document(url)) {
        return Err(UsageError("--client-metadata takes an https:// URL with a path".into()).into());
    }
    let read_key = |path: &PathBuf| {
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let options = Options {
        grant: args
            .device
            .then_some(Grant::Device)
            .or(args.client_credentials.then_some(Grant::ClientCredentials)),
        scopes: args.scope,
        client_id: args.client_id,
        client_secret: args.client_secret.map(|secret| expand(&secret, &mut Vec::new())).transpose()?,
        client_key: args.client_key.as_ref().map(read_key).transpose()?,
        client_metadata: args.client_metadata,
        callback: args.callback,
        issuer: args.issuer,
        omits_resource: args.no_resource,
        assumes_pkce: args.assume_pkce,
        allows_private: args.allow_private,
        timeout: args.timeout.0,
    };
    let instruct = |instruction: Instruction<'_>| instruct(instruction, !args.no_browser);
    let outcome = block_on(log_in(&server.address, &server.connector, &server.store(), &options, &instruct));
    let host = server.address.host();
    crate::say(&match outcome.with_context(|| format!("cannot log in to {host}"))? {
        Outcome::Lasting => format!("Logged in to {host}."),
        Outcome::Expiring => format!(
            "Logged in to {host}. It gave no refresh token, so you will have to log in again when this one expires."
        ),
        Outcome::NotNeeded => format!("{host} asks for no login."),
    });
    Ok(ExitCode::SUCCESS)
}

fn instruct(instruction: Instruction<'_>, opens_browser: bool) {
    let access = |scopes: &[String]| {
        if scopes.is_empty() { String::new() } else { format!(" ({})", scopes.join(" ")) }
    };
    match instruction {
        Instruction::Enter { url, code, scopes } => {
            crate::say(&format!(
                "To grant access{}, open {url} on any device and enter the code {code}",
                access(scopes)
            ));
        }
        Instruction::Open { url, scopes } => {
            crate::say(&format!("To grant access{}, open this page:\n\n  {url}\n", access(scopes)));
            if opens_browser && !open_browser(url) {
                crate::say(
                    "No browser could be started. Open the page yourself, or run this again with --device.",
                );
            }
        }
    }
}

/// Starts a browser with no shell, and does not wait for it.
fn open_browser(url: &str) -> bool {
    let Some(chosen) = std::env::var("BROWSER").ok().filter(|chosen| !chosen.trim().is_empty()) else {
        return open::that_detached(url).is_ok();
    };
    // The variable holds a path, a command line in which %s may stand for the URL, or a list of those.
    let lines = [chosen.as_str()].into_iter().chain(chosen.split(if cfg!(windows) { ';' } else { ':' }));
    [vec![chosen.clone()]].into_iter().chain(lines.filter_map(shlex::split)).any(|words| {
        let Some((program, arguments)) = words.split_first() else { return false };
        let mut command = Command::new(program);
        command.args(arguments.iter().map(|argument| argument.replace("%s", url)));
        command.args((!arguments.iter().any(|argument| argument.contains("%s"))).then_some(url));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().is_ok()
    })
}
