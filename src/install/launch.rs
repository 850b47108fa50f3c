//! How a config's entry starts its server, and how to put `wrap` in front of that.

use std::path::Path;

use serde_json::Value;

/// What an entry has to do with us.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It runs `mcpwire join`.
    Share,
    /// It runs another server behind `mcpwire wrap`.
    Wrapped,
    /// It runs some other command.
    Command,
    /// It names a server by its URL.
    Url,
    /// It has no command and arguments that could be wrapped, for this reason.
    Other(&'static str),
}

pub struct Launch<'a> {
    command: &'a str,
    arguments: Vec<&'a str>,
    /// Older builds of Zed write `command: {path, args}`.
    is_nested: bool,
}

/// A change to an entry's command and to the front of its arguments. The rest is not touched.
pub struct Relaunch {
    /// The keys from the top of the file to the command. `args` stands beside the last.
    pub keys: Vec<String>,
    pub command: String,
    pub remove: usize,
    pub insert: Vec<String>,
}

impl<'a> Launch<'a> {
    pub fn of(entry: &'a Value) -> Result<Self, &'static str> {
        let is_nested = entry["command"].is_object();
        let (holder, key) = if is_nested { (&entry["command"], "path") } else { (entry, "command") };
        let command = holder[key].as_str().ok_or("it has neither a command nor a URL")?;
        if holds_arguments(command) {
            return Err("its command holds spaces; move the arguments to \"args\"");
        }
        let arguments = match holder.get("args") {
            None => Some(Vec::new()),
            Some(list) => list.as_array().and_then(|list| list.iter().map(Value::as_str).collect()),
        };
        Ok(Self { command, arguments: arguments.ok_or("its \"args\" is not a list of strings")?, is_nested })
    }

    pub fn role(&self) -> Role {
        if self.wrapped_command().is_some() {
            Role::Wrapped
        } else if self.is_ours() && self.arguments.first() == Some(&"join") {
            Role::Share
        } else if self.is_ours() {
            Role::Other("it runs mcpwire already")
        } else {
            Role::Command
        }
    }

    fn is_ours(&self) -> bool {
        let name = Path::new(self.command).file_stem();
        name.is_some_and(|name| name.eq_ignore_ascii_case("mcpwire"))
            || std::env::current_exe().is_ok_and(|own| own.file_stem() == name)
    }

    /// Where the real server's command stands in the arguments.
    fn wrapped_command(&self) -> Option<usize> {
        let at = match self.arguments.as_slice() {
            ["wrap", command, ..] if !command.starts_with('-') => 1,
            [first, ..] if *first == "wrap" || first.starts_with('-') => {
                self.arguments.iter().position(|argument| *argument == "--")? + 1
            }
            _ => return None,
        };
        (self.is_ours() && at < self.arguments.len()).then_some(at)
    }

    /// The server's own program and arguments.
    pub fn server(&self) -> Vec<String> {
        let words = [self.command].into_iter().chain(self.arguments.iter().copied());
        words.skip(self.wrapped_command().map_or(0, |at| at + 1)).map(String::from).collect()
    }

    /// The flags that it gives to `wrap`.
    pub fn controls(&self) -> &[&'a str] {
        let flags = &self.arguments[..self.wrapped_command().map_or(0, |at| at - 1)];
        flags.strip_prefix(&["wrap"]).unwrap_or(flags)
    }

    /// `keys` lead to the entry.
    pub fn wrap(&self, keys: Vec<String>, own_path: &str, controls: &[String]) -> Relaunch {
        let insert = [&["wrap".into()], controls, &["--".into(), self.command.into()]].concat();
        Relaunch { keys: self.command_keys(keys), command: own_path.into(), remove: 0, insert }
    }

    pub fn unwrap(&self, keys: Vec<String>) -> Option<Relaunch> {
        let at = self.wrapped_command()?;
        let command = self.arguments[at].into();
        Some(Relaunch { keys: self.command_keys(keys), command, remove: at + 1, insert: Vec::new() })
    }

    fn command_keys(&self, mut keys: Vec<String>) -> Vec<String> {
        keys.push("command".into());
        keys.extend(self.is_nested.then(|| "path".into()));
        keys
    }
}

/// Whether `command` is a whole command line, and not a path with a space in it. Such a path cannot always be
/// looked up here: it may start with `${workspaceFolder}`, or at the entry's own working folder.
fn holds_arguments(command: &str) -> bool {
    let Some((first, _)) = command.trim().split_once(' ') else { return false };
    let starts_a_path = first.contains(['/', '\\']) && !Path::new(first).is_file() && !command.contains(" -");
    !starts_a_path && !Path::new(command).exists()
}
