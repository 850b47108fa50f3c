//! `--listen`: a URL for clients, in place of stdio.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use anyhow::Context;
use mcpwire_engine::{Lifetime, Settings};
use mcpwire_http::{HttpListener, ListenOptions};
use mcpwire_runtime_smol::endpoints::{Listener, make_room, stdio};

use crate::audit::CREDENTIALS;
use crate::values;
use crate::{UsageError, private};

const HEADING: &str = "A URL for clients";
const DEFAULT_MAX_SESSIONS: usize = 64;
const SHORTEST_TOKEN: usize = 16;
const NO_TLS: &str = "There is no TLS: whoever can watch the network can read the token and every message. \
                      Prefer `mcpwire share`, or keep this behind a web server that adds TLS.";

/// Where clients come from.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct ListenFlags {
    /// Serve HTTP on this port or address, in place of stdio. Port 0 picks one
    #[arg(long, value_name = "[IP:]PORT", value_parser = address, help_heading = HEADING)]
    listen: Option<SocketAddr>,

    /// Keep the token in this file, made if missing, so that the URL survives restarts
    #[arg(long, value_name = "FILE", value_parser = values::path(), requires = "listen", help_heading = HEADING)]
    pub token_file: Option<PathBuf>,

    /// Print {"url"} as one line on stdout
    #[arg(long, requires = "listen", help_heading = HEADING)]
    json: bool,

    /// Let --listen take an address that other machines can reach. There is no TLS
    #[arg(long, requires = "listen", help_heading = HEADING)]
    allow_remote: bool,

    /// Accept this name in Host and Origin, besides this machine's own (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = host)]
    #[arg(requires = "listen", help_heading = HEADING)]
    allow_host: Vec<String>,

    /// The most HTTP sessions at once; each has its own server process [default: 64]
    #[arg(long, value_name = "N", requires = "listen", help_heading = HEADING)]
    max_sessions: Option<NonZeroU16>,
}

/// A socket that is bound and not yet served, if there is to be one.
pub struct Bound(Option<(TcpListener, ListenOptions, bool)>);

impl ListenFlags {
    pub fn is_on(&self) -> bool {
        self.listen.is_some()
    }

    /// Binds the socket, and changes `settings` so that clients may come and go.
    pub fn bind(&self, settings: &mut Settings) -> anyhow::Result<Bound> {
        let Some(address) = self.listen else { return Ok(Bound(None)) };
        if !address.ip().is_loopback() && !self.allow_remote {
            let cure = "is open to other machines, and there is no TLS. Use 127.0.0.1, or add --allow-remote";
            return Err(UsageError(format!("--listen {address} {cure}")).into());
        }
        let socket = TcpListener::bind(address)
            .with_context(|| format!("cannot listen on {address}; pick another port"))?;
        let token = self.token_file.as_deref().map_or_else(new_token, kept_token)?;
        CREDENTIALS.replace("listener", vec![token.clone()]);
        let max_sessions = self.max_sessions.map_or(DEFAULT_MAX_SESSIONS, |most| most.get().into());
        // The listener keeps the limit. The engine's must leave room for sessions that are ending.
        (settings.lifetime, settings.max_connections) = (Lifetime::Quota, 2 * max_sessions);
        let hosts = self.allow_host.clone();
        let options = ListenOptions { token, hosts, max_sessions, max_message: settings.max_message };
        Ok(Bound(Some((socket, options, self.json))))
    }
}

impl Bound {
    /// Shows the URL if there is one, and gives `drive` its clients. Call it under `block_on`.
    pub async fn serve<T>(self, drive: impl AsyncFnOnce(&mut dyn Listener) -> T) -> anyhow::Result<T> {
        let Some((socket, options, prints_json)) = self.0 else { return Ok(drive(&mut stdio()?).await) };
        if !socket.local_addr()?.ip().is_loopback() {
            crate::say(NO_TLS);
        }
        // A session takes as many open files as a guest, and connections come on top. If the system allows fewer,
        // the client whose server cannot be started is told why.
        let _ = make_room(options.max_sessions + 128);
        let mut listener = HttpListener::start(socket, options)?;
        match prints_json {
            true => drop(crate::print(&serde_json::json!({ "url": listener.url() }).to_string())?),
            false => crate::say(&format!(
                "Give your client this URL. Whoever has it can use the server:\n\n  {}\n",
                listener.url()
            )),
        }
        let outcome = drive(&mut listener).await;
        listener.finish().await;
        Ok(outcome)
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(&text);
    let on_loopback = port.parse().map(|port| SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), port));
    on_loopback.or_else(|_| text.parse()).map_err(|_| "expected a port, or an address such as 127.0.0.1:8080")
}

/// The name alone, also if it was copied from a `Host` or an `Origin` with its port or its scheme.
fn host(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let url = url::Url::parse(&format!("http://{}", text.split_once("://").map_or(text, |(_, rest)| rest)));
    let host = url.ok().and_then(|url| url.host_str().map(String::from));
    host.filter(|host| !host.contains('*')).ok_or("expected one host's name, such as box.example")
}

fn new_token() -> anyhow::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("there is no random source: {error}"))?;
    Ok(hex::encode(bytes))
}

fn kept_token(path: &Path) -> anyhow::Result<String> {
    let shown = path.display();
    if !path.exists() {
        let token = new_token()?;
        let create = || {
            let folder =
                path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
            private::create_folder(folder)?;
            let mut draft = private::draft_in(folder)?;
            writeln!(draft, "{token}")?;
            draft.persist_noclobber(path).map_err(io::Error::from)
        };
        // Another process may have been first, and then its token counts.
        if let Some(error) = create().err().filter(|error| error.kind() != io::ErrorKind::AlreadyExists) {
            return Err(error).with_context(|| format!("cannot write {shown}"));
        }
    }
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {shown}"))?;
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.len() < SHORTEST_TOKEN
        || !token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/=".contains(&byte))
    {
        let cure = format!(
            "must hold one token of at least {SHORTEST_TOKEN} letters and digits. Delete it, and mcpwire creates a new one"
        );
        return Err(UsageError(format!("{shown} {cure}")).into());
    }
    if private::is_exposed(path)? {
        let cure = format!("run `{}`, or delete it for a new token", private::restrict_command(path));
        return Err(UsageError(format!("other users can reach the token in {shown}: {cure}")).into());
    }
    Ok(token.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_with_no_host_is_on_loopback() {
        for text in ["80", ":80", " LocalHost:80", "127.0.0.1:80"] {
            assert_eq!(address(text).unwrap().to_string(), "127.0.0.1:80");
        }
        assert!(address("a.example:80").is_err() && address("65536").is_err());
    }
}
