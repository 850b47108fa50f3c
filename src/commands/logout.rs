//! `mcpwire logout`: forget a remote server's tokens.

use std::process::ExitCode;

use mcpwire_http::oauth::log_out;
use mcpwire_runtime_smol::block_on;

use crate::config::remote::HeaderFlags;
use crate::proxy::ProxyFlags;

/// Delete a remote server's login, and ask its provider to revoke the tokens
///
/// Running shares and clients that use this login fail from their next request on.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcpwire logout https://mcp.example.com/mcp")]
pub struct Args {
    /// The server's URL
    url: String,

    #[command(flatten)]
    proxy: ProxyFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let server = HeaderFlags::default().resolve(&args.url, &args.proxy)?;
    let host = server.address.host();
    crate::say(&match block_on(log_out(&server.connector, &server.store()))? {
        None => "There is no login for that URL.".into(),
        Some(Ok(())) => format!("Logged out of {host}."),
        Some(Err(cause)) => format!(
            "Logged out of {host}. The tokens are deleted here but were not revoked, since {cause}. You can do that in \
             your account there."
        ),
    });
    Ok(ExitCode::SUCCESS)
}
