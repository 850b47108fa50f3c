//! Writing the settings of a `share` as a share file.

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::path::{self, Path};

use anyhow::{Context, anyhow, ensure};
use clap::ArgAction;
use toml_edit::{Array, DocumentMut, Item, Table, value};

use super::server::url_in;
use super::share_file::{MAX_NAME, is_of_server};
use super::{Config, Layer, ShareFile, merge};
use crate::install::plain_name;
use crate::invitations::Registry;
use crate::private;
use crate::text::command_line;
use crate::values::{duration, expand_home};

/// The settings of one run or of one ticket, and a secret that does not belong in a file that people pass around.
const LEFT_OUT: [&str; 8] =
    ["name", "json", "plain", "ttl", "identity", "renew", "pin-update", "relay-token"];
/// Lists whose commas separate their items.
const TOOL_LISTS: [&str; 3] = ["allow", "deny", "confirm-tool"];

impl Config {
    /// Writes these settings, with `flags` added, as a new share file for the server of these `words`. Returns what
    /// to do with the file.
    pub fn save_as_share_file(
        &self,
        flags: &[String],
        words: &[OsString],
        file: &Path,
    ) -> anyhow::Result<String> {
        ensure!(
            self.policy_file.is_none(),
            "The rules of --policy cannot be saved from here. Add a name and a [server.NAME] table to that file."
        );
        let path = path::absolute(expand_home(file))?;
        let folder = path.parent().context("That is not a file's name.")?;
        let name = name_from(&path.file_stem().unwrap_or_default().to_string_lossy());
        let mut settings = Layer(self.layers.iter().flat_map(|layer| layer.0.clone()).collect());
        settings.0.extend(Layer::from_words(flags)?.0);
        let ttl = settings.values("ttl").and_then(<[_]>::last).map(|ttl| ttl.to_string_lossy().into_owned());

        let mut top = DocumentMut::new();
        top["name"] = value(&name);
        let mut server = Table::new();
        match url_in(words)? {
            Some(url) => server["url"] = value(url),
            None => server["command"] = value(command_from(folder, words)?),
        }
        add_settings(&settings.absolute()?, &mut top, &mut server)?;
        let mut servers =
            Table::from_iter([(name_from(self.server_name().unwrap_or("main")), Item::Table(server))]);
        servers.set_implicit(true);
        top["server"] = servers.into();
        let text = top.to_string();

        ShareFile::parse(&path, &text, &Layer::default())?;
        ensure!(
            !Registry::named(&name)?.roster_path().exists(),
            "This machine has a share named {name}, whose guests this file would admit. Choose another name."
        );
        write_new(&path, folder, &text).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                anyhow!("{} exists, and is left as it is. Choose another name.", file.display())
            }
            _ => anyhow!("Cannot write {}: {error}", file.display()),
        })?;
        let file = expand_home(file).display().to_string();
        // `--for` needs a unit beyond doubt, which `--ttl` does not.
        let ttl = ttl.as_deref().and_then(duration).map(|ttl| humantime::format_duration(ttl).to_string());
        let term = ttl.iter().flat_map(|ttl| ["--for", ttl]);
        Ok(format!(
            "Saved {file}. To run it, and to invite a guest:\n\n  {}\n  {}\n",
            command_line(&["mcpwire", "serve", &file]),
            command_line(&["mcpwire", "invite", &file, "NAME"].into_iter().chain(term).collect::<Vec<_>>()),
        ))
    }
}

/// A server's own settings go in its table, so that they do not bind a server that is added later.
fn add_settings(settings: &Layer, top: &mut Table, server: &mut Table) -> anyhow::Result<()> {
    for flag in merge::parser().get_arguments() {
        let Some(key) = flag.get_long().filter(|key| !LEFT_OUT.contains(key)) else { continue };
        let given: Vec<_> = settings.0.iter().filter(|(name, _)| name == key).collect();
        if given.is_empty() {
            continue;
        }
        let mut texts =
            given.iter().flat_map(|(_, values)| values).map(utf8).collect::<Result<Vec<_>, _>>()?;
        if TOOL_LISTS.contains(&key) {
            texts = texts.iter().flat_map(|list| list.split(',')).filter(|name| !name.is_empty()).collect();
        }
        let table = if is_of_server(flag) { &mut *server } else { &mut *top };
        table[key] = match (flag.get_action(), texts.last()) {
            (ArgAction::Append, _) => value(Array::from_iter(texts)),
            (_, None) => value(true),
            (_, Some(text)) => match text.parse::<i64>() {
                Ok(number) if number.to_string() == *text => value(number),
                _ => value(*text),
            },
        };
    }
    Ok(())
}

/// `serve` runs in the file's `folder`. If that is not this one, a word that names a file here is made absolute.
fn command_from(folder: &Path, words: &[OsString]) -> anyhow::Result<Array> {
    let is_elsewhere = folder.canonicalize().ok() != Path::new(".").canonicalize().ok();
    let word = |word| {
        let word = utf8(word)?;
        let (option, file) =
            word.split_at(word.find('=').filter(|_| word.starts_with('-')).map_or(0, |at| at + 1));
        let is_local = is_elsewhere && file.contains(['/', '\\', '.']) && Path::new(file).exists();
        Ok(if is_local { format!("{option}{}", path::absolute(file)?.display()) } else { word.into() })
    };
    words.iter().map(word).collect()
}

fn name_from(text: &str) -> String {
    format!("{:.MAX_NAME$}", plain_name(text).trim_matches('-').to_ascii_lowercase())
}

fn utf8(word: &OsString) -> anyhow::Result<&str> {
    word.to_str().with_context(|| format!("{} is not UTF-8, which a share file must be.", word.display()))
}

fn write_new(path: &Path, folder: &Path, text: &str) -> std::io::Result<()> {
    let mut draft = private::draft_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(path).map(drop).map_err(|failure| failure.error)
}
