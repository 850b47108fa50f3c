//! The flags for a network that has an HTTP proxy or CAs of its own.

use std::path::PathBuf;

use mcpwire_transports::{Connector, Proxy};

use crate::UsageError;
use crate::values::{given, mistake};

/// The heading of all the network's flags in `--help`.
pub const HEADING: &str = "Network";

/// How a relay or a remote server is reached.
#[derive(Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ProxyFlags {
    /// The HTTP proxy through which to reach a relay or a remote server, or `none` [default: $HTTPS_PROXY]
    #[arg(long, value_name = "URL", help_heading = HEADING)]
    pub proxy: Option<String>,

    /// Domains and IP ranges to reach without the proxy, with commas between [default: $NO_PROXY]
    #[arg(long, value_name = "LIST", help_heading = HEADING)]
    pub no_proxy: Vec<String>,

    /// Certificates (PEM) to trust besides the system's, for an https:// URL or proxy, or a wss:// relay
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    pub ca_file: Option<PathBuf>,
}

impl ProxyFlags {
    pub fn resolve(&self) -> Result<Connector, UsageError> {
        let mut connector = Connector::default();
        if let Some(url) = self.url() {
            let proxy = Proxy::new(&url, &self.exempt().unwrap_or_default());
            // The value is not repeated, since it may hold a password.
            if !proxy.is_usable() && given(&self.proxy).is_some() {
                let cure = "--proxy: expected http://HOST:PORT or https://HOST:PORT, with USER:PASSWORD@ if needed, or none";
                return Err(UsageError(cure.into()));
            }
            connector = connector.with_proxy(proxy);
        }
        let Some(path) = &self.ca_file else { return Ok(connector) };
        let mistake = |cause: String| mistake("--ca-file", &path.to_string_lossy(), &cause);
        let pem = std::fs::read(path).map_err(|error| mistake(error.to_string()))?;
        connector.with_cas(&pem).map_err(|error| mistake(error.to_string()))
    }

    /// The same settings as arguments, for a client that strips the environment and starts us anywhere. The
    /// environment's proxy is among them if it `is_needed`, for a relay or a URL.
    pub fn arguments(&self, is_needed: bool) -> anyhow::Result<Vec<String>> {
        let is_typed = given(&self.proxy).is_some();
        let url = self.url().filter(|_| is_typed || is_needed);
        if !is_typed && url.as_ref().is_some_and(|url| url.contains('@') || !Proxy::new(url, "").is_usable())
        {
            let cure = "HTTPS_PROXY holds a password or is not an HTTP proxy, so it is not copied into the client's config automatically: pass --proxy URL to write one there, or --proxy none";
            return Err(UsageError(cure.into()).into());
        }
        let exempt = self.exempt().filter(|_| url.is_some());
        let ca_file = self.ca_file.as_ref().map(std::path::absolute).transpose()?;
        let settings = [
            ("--proxy", url),
            ("--no-proxy", exempt),
            ("--ca-file", ca_file.map(|path| path.display().to_string())),
        ];
        Ok(settings.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten().collect())
    }

    fn url(&self) -> Option<String> {
        setting(&self.proxy, ["HTTPS_PROXY", "https_proxy"]).filter(|url| !url.eq_ignore_ascii_case("none"))
    }

    fn exempt(&self) -> Option<String> {
        setting(&Some(self.no_proxy.join(",")), ["NO_PROXY", "no_proxy"])
    }
}

/// The variables are the whole machine's, so a policy file overrides them as a flag does.
fn setting(flag: &Option<String>, variables: [&str; 2]) -> Option<String> {
    let [upper, lower] = variables.map(|name| std::env::var(name).ok());
    [flag, &upper, &lower].into_iter().find_map(given).map(Into::into)
}

impl std::fmt::Debug for ProxyFlags {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("ProxyFlags(..)")
    }
}
