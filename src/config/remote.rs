//! A server that is a URL: its headers, and the file that holds its login.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::PathBuf;

use mcpwire_http::oauth::{LoginFile, Store};
use mcpwire_http::{Address, AddressError, Remote, has_secret_name};
use mcpwire_sandbox::{conceal, conceal_values};
use mcpwire_transports::Connector;
use sha2::{Digest, Sha256};

use crate::audit::CREDENTIALS;
use crate::audit::database::location::data_folder;
use crate::proxy::ProxyFlags;
use crate::text::command_line;
use crate::{UsageError, private};

pub(super) const HEADING: &str = "Remote server";
/// Stands for a key in a URL that we show.
const HIDDEN: &str = "***";

/// What is sent to a server that is a URL, besides messages.
#[derive(Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct HeaderFlags {
    /// Send this header to a server that is a URL; ${VAR} stands for that variable (repeatable)
    #[arg(long, value_name = "'NAME: VALUE'", help_heading = HEADING)]
    header: Vec<String>,

    /// Send this header with the value of that variable, for a client that expands ${VAR} itself (repeatable)
    #[arg(long, value_name = "NAME=VAR", help_heading = HEADING)]
    header_env: Vec<String>,
}

/// A remote server, checked. It holds no connection, so any thread may have one.
#[derive(Clone)]
pub struct RemoteServer {
    pub address: Address,
    pub connector: Connector,
    /// The URL as the user wrote it, less any password or key.
    pub shown: String,
    login_command: String,
    login_path: Option<PathBuf>,
}

impl HeaderFlags {
    /// Refuses headers where there is no URL to send them to.
    pub fn check_unused(&self) -> Result<(), UsageError> {
        let cure = "--header is for a server that is a URL; a command takes its secrets with --env";
        if self.header.is_empty() && self.header_env.is_empty() {
            Ok(())
        } else {
            Err(UsageError(cure.into()))
        }
    }

    pub fn resolve(&self, url: &str, proxy: &ProxyFlags) -> Result<RemoteServer, UsageError> {
        conceal_values(&self.header, ':');
        let (mut headers, mut variables) = (Vec::new(), Vec::new());
        for flag in &self.header {
            let mistake =
                || UsageError("--header takes a name, a colon and a value, as in 'X-Api-Key: ${KEY}'".into());
            let (name, value) = flag.split_once(':').ok_or_else(mistake)?;
            headers.push((name.to_owned(), expand(value, &mut variables)?));
        }
        for flag in &self.header_env {
            let mistake = || {
                UsageError("--header-env takes a header's name and a variable's, as in X-Api-Key=KEY".into())
            };
            let (name, variable) = flag.split_once('=').ok_or_else(mistake)?;
            headers.push((name.to_owned(), read_variable(variable.trim())?));
        }
        headers.retain(|(_, value)| !value.trim().is_empty());
        if url.contains(HIDDEN) {
            return Err(UsageError(format!("put the real value in place of {HIDDEN} in the URL")));
        }
        let mut in_url = Vec::new();
        let address = Address::new(&expand(url, &mut in_url)?, &headers);
        let address = address.map_err(|error| UsageError(error.to_string()))?;
        let variable = secret_variable_in(url, |text| expand(text, &mut Vec::new()).unwrap_or_default());
        if let Some(name) = variable.filter(|_| !address.is_confidential()) {
            return Err(UsageError(AddressError::PlainText(format!("the variable {name}")).to_string()));
        }
        let name = hex::encode(&Sha256::digest(address.canonical())[..16]);
        // A variable in the URL is as likely to hold the name of a host or a team, which must stay readable.
        variables.extend(in_url.into_iter().filter(|(name, _)| has_secret_name(name)));
        let secrets = address.secrets();
        let found = secrets.iter().flat_map(|secret| url.match_indices(secret.as_str()));
        let found = found.map(|(at, secret)| at..at + secret.len());
        conceal(url, &Vec::from_iter(found.chain(password_in(url))));
        let secrets =
            Vec::from_iter(secrets.into_iter().chain(variables.into_iter().map(|(_, value)| value)));
        // Each set is a source of its own, since servers at one URL must not take the place of each other's secrets.
        CREDENTIALS.replace(&format!("headers {}", hex::encode(Sha256::digest(secrets.join("\n")))), secrets);

        let shown = without_secrets(url.trim());
        let mut login = vec!["mcpwire".to_owned(), "login".into(), shown.clone()];
        // A proxy's URL may hold a password, and a terminal has the variables that a client strips.
        if let Some(file) = proxy.ca_file.as_ref().and_then(|file| std::path::absolute(file).ok()) {
            login.extend(["--ca-file".into(), file.display().to_string()]);
        }
        let login_path = logins_folder().map(|folder| folder.join(format!("{name}.json")));
        Ok(RemoteServer {
            address,
            connector: proxy.resolve()?,
            shown,
            login_command: command_line(&login),
            login_path,
        })
    }
}

impl RemoteServer {
    pub fn open(&self, max_message: usize) -> Remote {
        let Self { address, connector, login_command, .. } = self.clone();
        Remote::new(address, connector, self.store(), login_command, max_message)
    }

    pub fn store(&self) -> Store {
        Store::new(self.address.canonical(), StoredLogin(self.login_path.clone()), CREDENTIALS.clone())
    }

    /// What it is called: `linear` for `mcp.linear.app`.
    pub fn name(&self) -> &str {
        let host = self.address.host();
        let is_name =
            host.contains(|character: char| character.is_ascii_alphabetic()) && !host.starts_with('[');
        host.split('.')
            .find(|label| !["mcp", "api", "www"].contains(label))
            .filter(|_| is_name)
            .unwrap_or("remote")
    }
}

pub(super) fn logins_folder() -> Option<PathBuf> {
    Some(data_folder()?.join("logins"))
}

/// Replaces each `${NAME}` and `${NAME:-DEFAULT}`, and adds the variables' names and values to `used`.
pub fn expand(text: &str, used: &mut Vec<(String, String)>) -> Result<String, UsageError> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        let (inside, after) = after.split_once('}').ok_or(UsageError("a ${ has no closing }".into()))?;
        let (name, default) =
            inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let value = read_variable(name).inspect(|value| used.push((name.into(), value.clone())));
        expanded.extend([before, &value.or_else(|unset| default.map(String::from).ok_or(unset))?]);
        rest = after;
    }
    Ok(expanded + rest)
}

/// The first `${NAME}` with a secret's name that adds to the path or the query of `url`. One that gives only the
/// host, as `${AUTH_HOST}` does, is no credential.
pub fn secret_variable_in(url: &str, expand: impl Fn(&str) -> String) -> Option<&str> {
    url.match_indices("${").find_map(|(start, _)| {
        let end = start + url[start..].find('}')?;
        let name = url[start + "${".len()..end].split(":-").next()?;
        let (before, with) = (expand(&url[..start]), expand(&url[..=end]));
        let is_past_host = with.split_once("://")?.1.trim_end_matches('/').contains(['/', '?']);
        (has_secret_name(name) && is_past_host && with != before).then_some(name)
    })
}

fn read_variable(name: &str) -> Result<String, UsageError> {
    let value = std::env::var(name).ok().map(|value| value.trim().to_owned());
    value.filter(|value| !value.is_empty()).ok_or_else(|| {
        UsageError(format!("the variable {name} is not set. MCP clients do not pass on your environment, so set it in the entry's \"env\" too"))
    })
}

/// Where the `USER:PASSWORD@` of a URL stands. The range is empty if it has none.
fn user_in(url: &str) -> Range<usize> {
    let start = url.find("://").map_or(0, |at| at + "://".len());
    let authority = url[start..].split(['/', '?', '#']).next().unwrap_or_default();
    start..start + authority.rfind('@').map_or(0, |at| at + 1)
}

fn password_in(url: &str) -> Option<Range<usize>> {
    let user = user_in(url);
    Some(user.start + url[user.clone()].find(':')? + 1..user.end - 1)
}

/// This goes into the record and into errors, and the masker does not know a short key. A `${VAR}` gives nothing away.
fn without_secrets(url: &str) -> String {
    let mut shown = url.to_owned();
    for key in Address::named_secrets(url).into_iter().rev().filter(|key| !url[key.clone()].starts_with("${"))
    {
        shown.replace_range(key, HIDDEN);
    }
    shown.replace_range(user_in(url), "");
    shown
}

/// A login's file, unless there is no home folder.
struct StoredLogin(Option<PathBuf>);

impl StoredLogin {
    /// Runs `action` on the file's path, and names that in an error.
    fn with_path<T>(&self, action: impl FnOnce(&PathBuf) -> io::Result<T>) -> io::Result<T> {
        let path = self.0.as_ref().ok_or_else(|| io::Error::other("there is no home folder; set HOME"))?;
        action(path).map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }
}

impl LoginFile for StoredLogin {
    fn read(&self) -> io::Result<Option<Vec<u8>>> {
        match self.with_path(|path| fs::read(path)) {
            Err(error)
                if self.0.is_none()
                    || matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            read => read.map(Some),
        }
    }

    fn replace(&self, contents: Option<&[u8]>) -> io::Result<()> {
        self.with_path(|path| {
            let Some(contents) = contents else {
                return if path.exists() { fs::remove_file(path) } else { Ok(()) };
            };
            private::replace(path, contents)
        })
    }

    fn open_lock(&self) -> io::Result<File> {
        self.with_path(|path| {
            private::create_folder(path.parent().unwrap_or(path))?;
            private::open(&path.with_extension("lock"), File::options().write(true))
        })
    }
}

#[cfg(test)]
mod tests {
    use mcpwire_engine::redact::{Redactor, Rules};

    use super::*;

    #[test]
    fn only_braces_expand_and_an_unset_variable_is_a_mistake() {
        let expanded = |text| expand(text, &mut Vec::new()).map_err(|error| error.0);
        assert_eq!(expanded("$a ${CARGO_PKG_NAME}${MCPWIRE_SURELY_UNSET:-!}").unwrap(), "$a mcpwire!");
        assert!(expanded("${MCPWIRE_SURELY_UNSET}").unwrap_err().contains("MCPWIRE_SURELY_UNSET is not set"));
        assert!(expanded("${A").is_err() && expanded("${}").is_err());
    }

    #[test]
    fn each_of_many_servers_at_one_url_keeps_its_token_secret() {
        let tokens = Vec::from_iter((0..20).map(|number| format!("plain words {number} here")));
        for token in &tokens {
            let flags = HeaderFlags { header: vec![format!("X-Key: {token}")], ..HeaderFlags::default() };
            flags.resolve("http://127.0.0.1/mcp", &ProxyFlags::default()).unwrap();
        }
        let rules = Rules { credentials: CREDENTIALS.clone(), ..Rules::default() };
        let mut redactor = Redactor::new(&rules).unwrap();
        for token in tokens {
            assert!(redactor.redact_text(token.as_bytes()).is_some(), "{token}");
        }
    }

    #[test]
    fn a_password_or_a_key_is_not_shown() {
        assert_eq!(without_secrets("https://ann:p@ss@a.example/x@y?z=@"), "https://a.example/x@y?z=@");
        assert_eq!(
            without_secrets("http://a/?key=1&b=2&token=${T}&sig=ä=#c"),
            "http://a/?key=***&b=2&token=${T}&sig=***#c"
        );
    }
}
