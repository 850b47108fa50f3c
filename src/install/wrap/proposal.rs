//! The grants that a server seems to need, read from its arguments and variables. Nothing here starts it.

use std::env;
use std::path::{Path, PathBuf};

use mcpwire_sandbox::{expand_home, follow_links, shared_git_folder};

use super::known::{self, Needs};
use super::store::MovedStore;
use super::{Change, earlier, hosts, parts};
use crate::config::Config;
use crate::config::sandbox::{is_secret_name, read_env_file};
use crate::install::Client;
use crate::install::entry::Entry;

/// Settings that say where programs come from or how they run, and name none of the server's data.
const NOT_DATA: &str = "path home tmpdir tmp temp shell java_home virtual_env http_proxy https_proxy no_proxy \
    all_proxy registry index index_url default_index extra_index_url from with package python cp classpath jar \
    manpath infopath pkg_config_path xdg_data_dirs xdg_config_dirs";
/// Options of `uv run` that name the server's own project, which the sandbox opens by itself.
const UV_PROJECT: &[&str] = &["directory", "project"];
/// Variables that list folders of code.
const LIBRARY_PATHS: &[&str] =
    &["pythonpath", "node_path", "ld_library_path", "dyld_library_path", "gem_path", "perl5lib", "rubylib"];
/// Variables that a shell sets to say where it is, and that get copied into entries.
const SHELL_FOLDERS: &str = "pwd oldpwd init_cwd userprofile";
/// Folders in the home where every program keeps its credentials, and what runs at login.
const COMMON_FOLDERS: &[&str] = &[".config", ".local/share"];
const CODE_ENDINGS: &str = "js mjs cjs ts mts cts py rb pl php jar sh";
/// Files that a server changes. It needs their folder, for a journal or in order to save by renaming.
const DATA_ENDINGS: &str = "db sqlite sqlite3 duckdb jsonl ndjson log";
/// How the name of a setting ends if its value is a path, even one that is a bare word.
const PATH_KEYS: &str =
    "dir dirs directory directories folder folders path paths root roots file repo repository";
/// Options whose value is a word, which may also be the name of a folder.
const WORD_KEYS: &str = "m module mode env environment profile transport name";
/// The word after one of these names a script or a package.
const RUNNERS: &str = "run run-script exec task";
/// A folder with one of these in it is a program.
const ENTRY_POINTS: &str = "__init__.py __main__.py index.js package.json";
/// What separates the folders of a list such as `PATH`.
const LIST_SEPARATOR: char = if cfg!(windows) { ';' } else { ':' };
const BY_HAND: &str = "name its grants after `--`, with --no-check";

/// Flags to add to the user's own.
#[derive(Default)]
pub struct Proposal {
    pub grants: Vec<Proposed>,
    pub store: Option<MovedStore>,
}

pub struct Proposed {
    pub flag: &'static str,
    /// With the client's placeholders kept.
    pub value: String,
    pub reason: String,
}

/// An argument or a variable, or a part of one.
#[derive(Default)]
pub struct Setting {
    /// The name of its variable or option, as in `db_path`. An argument may have none.
    pub key: String,
    /// What the user calls it.
    pub source: String,
    pub written: String,
    /// With placeholders filled in.
    pub value: String,
    pub is_variable: bool,
    /// For a part, the text that it and its fellows stand in.
    pub within: String,
    /// Whether its parts are settings too, so that it is no path itself.
    pub has_parts: bool,
}

struct Proposer<'a> {
    entry: &'a Entry,
    folder: PathBuf,
    is_read_only: bool,
    proposal: Proposal,
}

/// Files are proposed only if the user granted none, and hosts only if they gave no `--net`. What the entry
/// has already comes before a fresh proposal, which could be wider. The error is the reason for leaving the server alone.
pub fn propose(change: &Change, own: &Config) -> Result<Proposal, String> {
    let entry = &change.entry;
    let command: Vec<_> = entry.command().iter().map(|word| entry.expand(word)).collect();
    let needs = known::needs(&command);
    if let Some(Needs::Freedom(reason)) = needs {
        return Err(reason.into());
    }
    if entry.is_disabled() {
        return Err("it is turned off, so it cannot be tried".into());
    }
    let settings = settings(entry);
    let is_credential = |setting: &Setting| is_secret_name(&setting.key.to_ascii_uppercase());
    if let Some(unknown) = settings.iter().find(|it| entry.has_placeholder(&it.value) && !is_credential(it)) {
        return Err(format!("only the client can fill in {}; {BY_HAND}", unknown.source));
    }
    let is_read_only =
        own.rules.read_only || command.iter().any(|word| ["--read-only", "--readonly"].contains(&&**word));
    let mut proposer =
        Proposer { entry, folder: entry.folder(), is_read_only, proposal: Proposal::default() };

    if let Some(Needs::Store(store)) = needs {
        let given = settings.iter().rfind(|setting| setting.key.eq_ignore_ascii_case(store.variable));
        let is_placed = given.is_some_and(|given| expand_home(given.value.as_ref()).is_absolute())
            || change.controls.iter().any(|word| word.contains(&format!("{}=", store.variable)));
        if !is_placed {
            proposer.move_store(MovedStore::find(store, entry, given.map(|given| &*given.value))?);
        }
    }
    if !own.sandbox.grants_files() && proposer.proposal.store.is_none() {
        let is_narrowed =
            own.rules.read_only && earlier::controls(entry).iter().any(|(flag, _)| *flag == "--write");
        if is_narrowed || !proposer.keep(&["--read", "--write", "--mount"], change) {
            settings.iter().try_for_each(|setting| proposer.add_paths(setting, &command[0]))?;
        }
        if needs == Some(Needs::Folder) && proposer.proposal.grants.is_empty() {
            return Err(
                "it names no folder that exists; add one to its arguments, or grant one after `--`".into()
            );
        }
        proposer.protect_settings(change)?;
    }
    if !own.sandbox.sets_network() && !proposer.keep(&["--net"], change) {
        let has_files = own.sandbox.grants_files() || !proposer.proposal.grants.is_empty();
        proposer.add_hosts(&settings, needs, has_files && !settings.iter().any(is_credential));
    }
    proposer.keep(&["--hide"], change);
    Ok(proposer.proposal)
}

/// The `--read` and `--write` grants for the paths in a command that is started from here. The error is the reason
/// why these would not do.
pub fn paths_named_by(command: &[String]) -> Result<Vec<(&'static str, String)>, String> {
    let Some((program, arguments)) = command.split_first() else { return Ok(Vec::new()) };
    match known::needs(command) {
        Some(Needs::Freedom(reason)) => return Err(reason.into()),
        Some(Needs::Store(store)) => {
            return Err(format!(
                "it saves beside its own code; name a file in --env {}, and --write its folder",
                store.variable
            ));
        }
        _ => {}
    }
    let value = serde_json::json!({ "command": program, "args": arguments });
    // Codex has no placeholders, so the words are taken as they stand.
    let entry = &Entry { name: String::new(), keys: Vec::new(), value, client: Client::Codex };
    let mut proposer =
        Proposer { entry, folder: entry.folder(), is_read_only: false, proposal: Proposal::default() };
    settings(entry).iter().try_for_each(|setting| proposer.add_paths(setting, program))?;
    Ok(proposer.proposal.grants.into_iter().map(|grant| (grant.flag, grant.value)).collect())
}

fn settings(entry: &Entry) -> Vec<Setting> {
    let setting = |key: &str, source: String, written: &str| Setting {
        key: key.trim_start_matches('-').to_ascii_lowercase().replace('-', "_"),
        source,
        written: written.into(),
        value: entry.expand(written),
        ..Setting::default()
    };
    let (command, mut settings) = (entry.command(), Vec::new());
    for (before, word) in command.iter().zip(command.iter().skip(1)) {
        let (option, value) = match word.split_once('=') {
            Some(pair) if word.starts_with('-') => pair,
            _ if word.starts_with('-') => continue,
            _ => (
                if before.starts_with('-') && !before.contains('=') { before.as_str() } else { "" },
                word.as_str(),
            ),
        };
        let source = if option.starts_with("--") { format!("its {option}") } else { "an argument".into() };
        settings.push(setting(option, source, value));
    }
    // A file that cannot be read is reported when the server is tried.
    let file = entry.env_file().and_then(|file| read_env_file(&entry.folder().join(entry.expand(file))).ok());
    let loaded = file
        .into_iter()
        .flatten()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let forwarded =
        entry.forwarded_variables().filter_map(|name| Some((name.to_owned(), env::var(name).ok()?)));
    let set = entry.variables().map(|(name, value)| (name.to_owned(), value));
    settings.extend(
        loaded.chain(forwarded).chain(set).map(|(name, value)| Setting {
            is_variable: true,
            ..setting(&name, format!("its {name}"), &value)
        }),
    );
    let is_installers = |key: &str| ["npm_", "uv_", "pip_"].iter().any(|prefix| key.starts_with(prefix));
    settings.retain(|setting| !lists(NOT_DATA, &setting.key) || setting.source == "its --path");
    settings.retain(|setting| !is_installers(&setting.key) && !setting.value.is_empty());

    let exists = |value: &str| entry.folder().join(expand_home(value.as_ref())).exists();
    let mut inner = Vec::new();
    for whole in settings.iter_mut().filter(|whole| !exists(&whole.value)) {
        let written = Some(parts::of(&whole.written)).filter(|parts| !parts.is_empty());
        for part in written.unwrap_or_else(|| parts::of(&whole.value)) {
            whole.has_parts = true;
            // As in `env NAME=VALUE server`.
            let is_variable = whole.is_variable || part.key.starts_with(char::is_uppercase);
            let found = Setting {
                is_variable,
                within: part.within,
                ..setting(&part.key, whole.source.clone(), &part.value)
            };
            let is_data = part.key == "path" || !(lists(NOT_DATA, &found.key) || is_installers(&found.key));
            // In `DIR=/srv/a server`, a script for a shell, the value is no new file in `/srv`.
            let is_text =
                found.value.rsplit('/').next().is_some_and(|end| end.contains(' ')) && !exists(&found.value);
            if is_data && !is_text && !found.value.is_empty() && !entry.has_placeholder(&found.value) {
                inner.push(found);
            }
        }
    }
    settings.extend(inner);
    settings
}

impl Proposer<'_> {
    fn add(&mut self, flag: &'static str, value: &str, reason: &str) {
        let grants = &mut self.proposal.grants;
        match grants.iter_mut().find(|grant| grant.value == value) {
            Some(grant) if grant.flag == "--read" && flag == "--write" => grant.flag = flag,
            Some(_) => {}
            None => grants.push(Proposed { flag, value: value.into(), reason: reason.into() }),
        }
    }

    /// Proposes those of these flags that the wrapped entry has now, and says whether there are any.
    fn keep(&mut self, flags: &[&'static str], change: &Change) -> bool {
        let typed = earlier::pairs(change.controls.iter().map(String::as_str));
        let count = self.proposal.grants.len();
        for control in earlier::controls(self.entry).into_iter().filter(|control| !typed.contains(control)) {
            if let (Some(flag), Some(value)) = (flags.iter().find(|flag| **flag == control.0), control.1) {
                self.add(flag, value, "as before");
            }
        }
        self.proposal.grants.len() > count
    }

    fn move_store(&mut self, store: MovedStore) {
        let reason = format!("its data, which is copied there from {}", store.old_folder.display());
        self.add("--write", &store.folder.to_string_lossy(), &reason);
        self.add("--env", &store.assignment(), "it would otherwise save beside its own code");
        self.proposal.store = Some(store);
    }

    /// Where a path leads when the client starts the server.
    fn locate(&self, written: &str) -> PathBuf {
        follow_links(&self.folder.join(expand_home(self.entry.expand(written).as_ref()))).0
    }

    fn is_rooted(&self, written: &str) -> bool {
        let value = self.entry.expand(written);
        expand_home(value.as_ref()).is_absolute() || value.starts_with("./")
    }

    /// The paths of a list, or the one path that `written` is.
    fn items<'w>(&self, written: &'w str) -> Vec<&'w str> {
        if self.locate(written).exists() {
            return vec![written];
        }
        let each = parts::split(written, ',').into_iter().flat_map(|item| {
            let paths = parts::split(item, LIST_SEPARATOR);
            // `host:/path` is on another machine.
            let is_list =
                paths.first().is_some_and(|first| self.is_rooted(first) || self.locate(first).is_dir());
            if is_list && !item.contains("://") && !self.locate(item).exists() { paths } else { vec![item] }
        });
        each.collect()
    }

    /// Whether a bare `word`, which is the name of something at `real`, means that. It may be a subcommand or a
    /// package, and without a `cwd` the client starts the server in some other folder than ours.
    fn is_relative_path(&self, setting: &Setting, word: &str, real: &Path) -> bool {
        let key = &setting.key;
        if PATH_KEYS.split(' ').any(|ending| key.ends_with(ending)) && !key.ends_with("profile") {
            return real.exists() && (self.has_own_folder() || !setting.is_variable);
        }
        let is_run = self.entry.command().windows(2).any(|pair| lists(RUNNERS, &pair[0]) && pair[1] == word);
        self.has_own_folder()
            && real.is_dir()
            && !(setting.is_variable || is_run || lists(WORD_KEYS, key))
            && !ENTRY_POINTS.split(' ').any(|name| real.join(name).exists())
    }

    fn has_own_folder(&self) -> bool {
        self.entry.value["cwd"].as_str().is_some_and(|folder| !folder.is_empty())
    }

    /// The first of these paths that is, or contains, one of [`COMMON_FOLDERS`]. The home itself is one such.
    fn common_folder_in(&self, written: &str) -> Option<PathBuf> {
        let home = follow_links(&env::home_dir()?).0;
        let mut paths =
            self.items(written).into_iter().map(|path| self.locate(path.trim_start_matches("file://")));
        paths.find(|path| COMMON_FOLDERS.iter().any(|common| home.join(common).starts_with(path)))
    }

    fn add_paths(&mut self, setting: &Setting, program: &str) -> Result<(), String> {
        let Setting { key, source, written, value, is_variable, has_parts, .. } = setting;
        if *has_parts {
            return Ok(());
        }
        // An argument says what the server is for. A variable may only describe its surroundings.
        if *is_variable && let Some(folder) = self.common_folder_in(written) {
            if lists(SHELL_FOLDERS, key) {
                return Ok(());
            }
            let folder = folder.display();
            return Err(format!(
                "{source} would open all of {folder}; name the folders that it needs after `--`"
            ));
        }
        if LIBRARY_PATHS.contains(&key.as_str()) {
            let folders = env::split_paths(value).filter(|folder| folder.is_absolute() && folder.exists());
            folders.for_each(|folder| self.add("--read", &folder.to_string_lossy(), source));
            return Ok(());
        }
        if Path::new(program).ends_with("uv") && UV_PROJECT.contains(&key.as_str()) {
            return Ok(());
        }
        // `sqlite:///a.db` is relative, `sqlite:////a.db` and `file:///a.db` are not.
        let in_url = value
            .strip_prefix("sqlite:///")
            .or(value.strip_prefix("file://"))
            .or(value.strip_prefix("file:"));
        match in_url.and_then(|path| path.split('?').next()) {
            Some(path) => self.add_path(path, setting),
            None if value.contains("://") => Ok(()),
            None => self.items(written).into_iter().try_for_each(|path| self.add_path(path, setting)),
        }
    }

    fn add_path(&mut self, written: &str, setting: &Setting) -> Result<(), String> {
        let Setting { key, source, .. } = setting;
        let (value, real) = (self.entry.expand(written), self.locate(written));
        let ending = real.extension().and_then(|ending| ending.to_str()).unwrap_or_default();
        let is_rooted = self.is_rooted(written);
        let is_data = lists(DATA_ENDINGS, ending);
        let is_relative =
            (value.contains(['/', '.']) && real.exists()) || self.is_relative_path(setting, written, &real);
        // The server would make this folder, and granting the one above it would open the whole project.
        let names_folder = key.ends_with("dir") || key.ends_with("directory");
        if names_folder && self.has_own_folder() && !is_rooted && !real.exists() {
            return Err(format!("{source} names {}, which does not exist; make it first", real.display()));
        }
        if !(is_rooted || is_data || is_relative) || (lists(CODE_ENDINGS, ending) && !real.is_dir()) {
            return Ok(());
        }
        let access = if self.is_read_only && !is_data { "--read" } else { "--write" };
        if real.is_dir() {
            self.add(access, written, source);
            if let Some(shared) = shared_git_folder(&real) {
                self.add(access, &shared.to_string_lossy(), "the history of that git worktree");
            }
        } else if real.is_file() && !is_data && !source.to_ascii_lowercase().contains("memory") {
            self.add("--read", written, source);
        } else if real.exists() && !real.is_file() {
            return Err(format!("{source} is a socket or a device, which the sandbox keeps closed"));
        } else if let Some(folder) =
            real.parent().filter(|folder| folder.is_dir() && (is_data || folder.parent().is_some()))
        {
            if env::home_dir()
                .into_iter()
                .chain([env::temp_dir(), "/tmp".into()])
                .any(|shared| follow_links(&shared).0.starts_with(folder))
            {
                let (file, folder) = (real.display(), folder.display());
                return Err(format!(
                    "in order to save {file} it would need all of {folder}; move that file into a folder of its own"
                ));
            }
            // The folder keeps the file's placeholder, unless that stands for the file itself.
            let above = Path::new(written)
                .parent()
                .map(|above| if above == Path::new("") { ".".into() } else { above.to_string_lossy() });
            let above =
                above.filter(|above| self.locate(above) == folder).unwrap_or(folder.to_string_lossy());
            self.add("--write", &above, &format!("the folder of {source}"));
        } else if is_data {
            return Err(format!("the folder of {} does not exist; make it first", real.display()));
        }
        Ok(())
    }

    /// A server that could rewrite its client's config, or its `.env` file, could take itself out of the sandbox.
    fn protect_settings(&mut self, change: &Change) -> Result<(), String> {
        let config = change.target.path().map_err(|error| error.to_string())?;
        let holds = |file: &Path, flags: &[&str]| {
            let mut grants = self.proposal.grants.iter().filter(|grant| flags.contains(&grant.flag));
            grants.any(|grant| file.starts_with(self.locate(&grant.value)))
        };
        let config = follow_links(&config).0;
        // A project's config is shared anyway. The user's own holds the credentials of other servers.
        let (flag, opened_by) = if change.target.project {
            ("--read", &["--write"][..])
        } else {
            ("--hide", &["--read", "--write"][..])
        };
        let env_file = self.entry.env_file().filter(|file| holds(&self.locate(file), &["--write"]));
        if holds(&config, opened_by) {
            self.add(
                flag,
                &config.to_string_lossy(),
                "the client's config, which says how the server is confined",
            );
        }
        if let Some(file) = env_file {
            self.add(
                "--hide",
                &self.locate(file).to_string_lossy(),
                "its envFile, which it must not rewrite",
            );
        }
        Ok(())
    }

    /// `seems_local` says that the server has files to work on, and no credential for any service.
    fn add_hosts(&mut self, settings: &[Setting], needs: Option<Needs>, seems_local: bool) {
        let named = settings.iter().flat_map(|setting| {
            hosts::named_by(setting, settings).into_iter().map(|host| (host, setting.source.as_str()))
        });
        let named: Vec<_> = named.collect();
        match needs {
            Some(Needs::AnyHost) => return self.add("--net", "all", "it fetches whichever URL it is given"),
            Some(Needs::Host(host)) => self.add("--net", host, "the service that it connects to"),
            None if named.is_empty() && !seems_local => {
                return self.add(
                    "--net",
                    "all",
                    "it seems to use a service, and no host was found in its entry",
                );
            }
            _ => {}
        }
        if let Some((all, source)) = named.iter().find(|(host, _)| host == "all") {
            self.proposal.grants.retain(|grant| grant.flag != "--net");
            return self.add("--net", all, &format!("{source}, whose hosts are in DNS"));
        }
        for (host, source) in named {
            self.add("--net", &host, source);
            for address in hosts::private_addresses(&host) {
                self.add("--net", &address, &format!("the private address of {host}"));
            }
        }
    }
}

fn lists(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed.eq_ignore_ascii_case(word))
}
