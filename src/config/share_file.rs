//! The file of a lasting share: a policy file with a name, a table for each server and one for each role.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Arg;
use mcpwire_http::Address;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::offer::{Offer, OfferedServer, Role};
use super::policy_file::{PolicyFile, Source};
use super::server::url_in;
use super::{Config, Layer, network};
use crate::UsageError;
use crate::audit::Mode;
use crate::values::{expand_home, nearest, one_or_many};

pub(super) const MAX_NAME: usize = 32;
const NO_NAME: &str = "it has no name; start it with a line such as name = \"acme\", under which its key and \
                       invitations are kept";
const NO_SERVER: &str = "it has no server; add a table such as [server.files], with a `command` or a `url`";
/// Keys of a policy file that have no place at the top of a share file, and what to do instead.
const NOT_AT_TOP: [(&str, &str); 7] = [
    ("ttl", "a lasting share has no time limit; give each guest one with `mcpwire invite --for`"),
    ("identity", "a lasting share keeps its key in the data folder, under its `name`; remove this line"),
    ("pin", "each server needs a pin file of its own; move this into its [server.NAME] table"),
    ("header", "a header would be sent to every server; move this into one [server.NAME] table"),
    ("header-env", "a header would be sent to every server; move this into one [server.NAME] table"),
    ("command", "a command belongs in a table of its own, such as [server.files]"),
    ("url", "a URL belongs in a table of its own, such as [server.tracker]"),
];
/// What people bring along from a client's config.
const FROM_A_CLIENT: [(&str, &str); 4] = [
    ("args", "the arguments go into `command`, after the program, as in [\"npx\", \"-y\", \"server\"]"),
    ("cwd", "servers run in this file's folder; give the server absolute paths"),
    ("env", "list the variables, as in env = [\"NAME=value\"]"),
    ("headers", "list the headers, as in header = [\"Name: value\"]"),
];
const REDACTS_FOR_ALL: &str =
    "the top level redacts for every server; move its `redact-secrets` into the servers that need it";
const CLOSED_FOR_ALL: &str =
    "the top level's `allow` hides resources and prompts for every server; list them there too";
/// The rules that hold for a guest or for the whole share, and not for one server.
const NOT_OF_A_SERVER: [&str; 6] = ["ttl", "max-calls", "rate", "max-guests", "max-message", "max-memory"];
/// Each of these can only take something away.
const OF_A_ROLE: [&str; 12] = [
    "allow",
    "deny",
    "read-only",
    "allow-resource",
    "allow-prompt",
    "redact-secrets",
    "redact-field",
    "restore-in",
    "confirm",
    "confirm-tool",
    "max-calls",
    "rate",
];

/// A share file that has been read and checked. Nothing in it has been tried on this machine yet.
pub struct ShareFile {
    /// Absolute, so that the paths in it do not depend on the working folder.
    pub path: PathBuf,
    pub name: String,
    pub offer: Offer,
}

#[derive(Deserialize)]
struct Top {
    name: Option<Spanned<String>>,
}

#[derive(Deserialize)]
struct ServerKeys {
    command: Option<Spanned<Names>>,
    url: Option<Spanned<String>>,
}

#[derive(Deserialize)]
struct RoleKeys {
    servers: Option<Spanned<Names>>,
}

#[derive(Deserialize)]
struct Names(#[serde(deserialize_with = "one_or_many")] Vec<String>);

impl ShareFile {
    /// Reads the file, with the settings that the environment gives.
    pub fn read(path: &Path) -> Result<Self, UsageError> {
        Self::read_with(path, &Layer::from_environment())
    }

    /// Reads the file, and lays the `typed` flags over its top level.
    pub fn read_with(path: &Path, typed: &Layer) -> Result<Self, UsageError> {
        let path = std::path::absolute(path).map_err(|error| unreadable(path, &error))?;
        Self::parse(&path, &read_text(&path)?, typed)
    }

    /// The share's name, even if the rest of the file has a mistake, since that must not hold up a revocation.
    pub fn read_name(path: &Path) -> Result<String, UsageError> {
        let text = read_text(path)?;
        let (mut table, _) = DeTable::parse_recoverable(&text);
        let name = table.get_mut().remove_entry("name");
        name_of(&Source::of_table(path, &text, Spanned::new(0..0, name.into_iter().collect())))
    }

    pub fn parse(path: &Path, text: &str, typed: &Layer) -> Result<Self, UsageError> {
        let top = Source::new(path, text)?;
        let name = name_of(&top)?;
        if let Some((span, cure)) = NOT_AT_TOP.iter().find_map(|(key, cure)| Some((top.span_of(key)?, cure)))
        {
            return Err(top.error(span, cure));
        }
        let controls = top.controls(&["version", "server", "role"], |_| true)?;
        let mut common = Config::checked(Mode::Share, controls, std::slice::from_ref(typed))
            .map_err(|error| UsageError(format!("{}: {error}", path.display())))?;
        common.policy_file = Some(path.into());

        let mut servers = BTreeMap::new();
        for (name, span, table) in tables(&top, "server")? {
            let server = server(&table, span.clone(), &common)?;
            let pin = server.config.rules.pin.as_ref();
            if pin.is_some()
                && servers.values().any(|other: &OfferedServer| other.config.rules.pin.as_ref() == pin)
            {
                return Err(table.error(span, "another server has the same pin file; give each its own"));
            }
            servers.insert(Arc::from(name), server);
        }
        if servers.is_empty() {
            return Err(top.error(0..0, NO_SERVER));
        }
        let mut roles = BTreeMap::new();
        for (name, span, table) in tables(&top, "role")? {
            roles.insert(name, role(&table, span, &common, &servers)?);
        }
        Ok(Self { path: path.into(), name, offer: Offer::new(common, servers, roles) })
    }

    /// Whether some call would wait for the host's approval.
    #[allow(dead_code)]
    pub fn asks_for_approval(&self) -> bool {
        self.offer.asks_for_approval()
    }
}

fn read_text(path: &Path) -> Result<String, UsageError> {
    std::fs::read_to_string(path).map_err(|error| unreadable(path, &error))
}

fn unreadable(path: &Path, error: &std::io::Error) -> UsageError {
    UsageError(format!("cannot read the share file {}: {error}", path.display()))
}

fn name_of(top: &Source<'_>) -> Result<String, UsageError> {
    let Top { name } = top.deserialize()?;
    let name = name.ok_or_else(|| top.error(0..0, NO_NAME))?;
    plain_name(top, name.span(), name.get_ref())
}

/// Names become a folder, clients' entries and arguments, and some file systems ignore their case.
fn plain_name(source: &Source<'_>, span: Range<usize>, name: &str) -> Result<String, UsageError> {
    let name = name.trim();
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if !is_plain || name.is_empty() || name.starts_with('-') || name.len() > MAX_NAME {
        let cure = format!("a name has up to {MAX_NAME} letters, digits, `-` and `_`, as in acme-2");
        return Err(source.error(span, cure));
    }
    Ok(name.to_ascii_lowercase())
}

/// Each `[KIND.NAME]` table, with its name and where that stands.
fn tables<'a>(top: &Source<'a>, kind: &str) -> Result<Vec<(String, Range<usize>, Source<'a>)>, UsageError> {
    let Some((key, value)) = top.table.get_ref().get_key_value(kind) else { return Ok(Vec::new()) };
    let unnamed = |span| top.error(span, format!("a {kind} is a table with a name, as in [{kind}.NAME]"));
    let mut found: Vec<(String, _, _)> = Vec::new();
    for (name, value) in value.get_ref().as_table().ok_or_else(|| unnamed(key.span()))? {
        let DeValue::Table(table) = value.get_ref() else { return Err(unnamed(name.span())) };
        let (span, name) = (name.span(), plain_name(top, name.span(), name.get_ref())?);
        if found.iter().any(|(other, ..)| *other == name) {
            return Err(
                top.error(span, format!("there is a {kind} `{name}` already; letter case does not count"))
            );
        }
        found.push((name, span.clone(), top.within(Spanned::new(span, table.clone()))));
    }
    Ok(found)
}

/// Whether a flag is a key of a `[server.NAME]` table.
pub(super) fn is_of_server(flag: &Arg) -> bool {
    !matches!(flag.get_help_heading(), Some("Share" | "Record" | network::HEADING))
        && !NOT_OF_A_SERVER.contains(&flag.get_long().unwrap_or_default())
        || flag.get_id() == "no_check"
}

fn server(table: &Source<'_>, span: Range<usize>, common: &Config) -> Result<OfferedServer, UsageError> {
    let is_pasted = |key: &str| {
        key != "env" || table.table.get_ref().get(key).is_some_and(|value| value.get_ref().is_table())
    };
    let mut pasted = FROM_A_CLIENT.iter().filter(|(key, _)| is_pasted(key));
    if let Some((span, cure)) = pasted.find_map(|(key, cure)| Some((table.span_of(key)?, cure))) {
        return Err(table.error(span, cure));
    }
    let controls = table.controls(&["command", "url"], is_of_server)?;
    let top = &common.rules;
    let closes = |list: &Option<Vec<String>>| top.allow.is_some() && list.is_none();
    let reopening = [
        ("no-redact", top.redact_secrets, REDACTS_FOR_ALL),
        ("redact-skip", top.redact_secrets, REDACTS_FOR_ALL),
        ("allow-resource", closes(&top.allow_resource), CLOSED_FOR_ALL),
        ("allow-prompt", closes(&top.allow_prompt), CLOSED_FOR_ALL),
    ];
    for (key, _, cure) in reopening.into_iter().filter(|(_, is_closed, _)| *is_closed) {
        if controls.flags.values(key).is_some_and(|values| !values.is_empty() || key == "no-redact") {
            return Err(table.error(table.span_of(key).unwrap_or(span), cure));
        }
    }
    let words = match table.deserialize()? {
        ServerKeys { command: Some(command), url: None } => command_words(table, command)?,
        ServerKeys { command: None, url: Some(url) } if Address::is_url(url.get_ref().trim()) => {
            vec![url.get_ref().trim().into()]
        }
        ServerKeys { command: None, url: Some(url) } => {
            return Err(table.error(url.span(), "a URL starts with https:// or http://"));
        }
        _ => return Err(table.error(span, "a server needs either a `command` or a `url`")),
    };
    let config = common
        .for_server(controls.clone(), url_in(&words)?.is_some())
        .map_err(|error| table.error(span, error))?;
    Ok(OfferedServer { config, own: Config::new(Mode::Share, controls, &[]).ok(), words })
}

fn command_words(table: &Source<'_>, command: Spanned<Names>) -> Result<Vec<OsString>, UsageError> {
    // No shell starts the server, so nothing else would expand a `~`.
    let words: Vec<_> = command.get_ref().0.iter().map(|word| expand_home(Path::new(word))).collect();
    match &command.get_ref().0[..] {
        [] => {
            Err(table
                .error(command.span(), "the command is empty; list its words, as in [\"node\", \"s.js\"]"))
        }
        [line] if line.trim().contains(' ') && !words[0].exists() => {
            let listed: Vec<_> = line.split_whitespace().collect();
            Err(table.error(
                command.span(),
                format!("the command is not run by a shell, so list its words: {listed:?}"),
            ))
        }
        _ => Ok(words.into_iter().map(OsString::from).collect()),
    }
}

fn role(
    table: &Source<'_>,
    span: Range<usize>,
    common: &Config,
    offered: &BTreeMap<Arc<str>, OfferedServer>,
) -> Result<Role, UsageError> {
    let is_of_role = |flag: &Arg| OF_A_ROLE.contains(&flag.get_long().unwrap_or_default());
    let controls: PolicyFile = table.controls(&["servers"], is_of_role)?;
    let RoleKeys { servers } = table.deserialize()?;
    let find = |span: Range<usize>, name: &str| {
        let found = offered.get_key_value(name.trim().to_ascii_lowercase().as_str());
        found.map(|(name, _)| name.clone()).ok_or_else(|| {
            let meant = nearest(name, offered.keys().map(|name| &**name)).unwrap_or_default();
            table.error(span, format!("there is no server `{name}`; did you mean `{meant}`?"))
        })
    };
    let servers = match servers {
        Some(names) => {
            names.get_ref().0.iter().map(|name| find(names.span(), name)).collect::<Result<_, _>>()?
        }
        None => offered.keys().cloned().collect(),
    };
    let config =
        Config::checked(Mode::Share, controls.clone(), &[]).map_err(|error| table.error(span, error))?;
    if let (Some(rate), Some(most), Some(span)) =
        (config.rules.rate, common.rules.rate, table.span_of("rate"))
    {
        let windows = most.per.as_millis().div_ceil(rate.per.as_millis());
        if windows * u128::from(rate.calls.get()) > u128::from(most.calls.get()) {
            return Err(
                table.error(span, format!("a role can only narrow access, and this allows more than {most}"))
            );
        }
    }
    Ok(Role { servers, config, controls })
}
