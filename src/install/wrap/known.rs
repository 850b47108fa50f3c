//! What well-known programs need, where their command lines do not say it.

use std::path::Path;

/// What a server needs besides the paths and hosts that its entry names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    Nothing,
    Host(&'static str),
    AnyHost,
    /// A folder. Without one among its arguments, it works wherever its client points it.
    Folder,
    /// A file for its data, which it keeps beside its own code unless it is told otherwise.
    Store(&'static Store),
    /// More than a sandbox can give, for this reason.
    Freedom(&'static str),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Store {
    pub package: &'static str,
    /// The variable that moves the file.
    pub variable: &'static str,
    /// The file's names in the package's `dist` folder, the present one first.
    pub files: &'static [&'static str],
    /// A tool that takes no arguments, changes nothing, and returns all the data.
    pub witness: &'static str,
}

const MEMORY: Store = Store {
    package: "@modelcontextprotocol/server-memory",
    variable: "MEMORY_FILE_PATH",
    files: &["memory.jsonl", "memory.json"],
    witness: "read_graph",
};

const PROGRAMS: &[(&str, &str)] = &[
    ("docker podman nerdctl", "a container cannot start in the sandbox; confine it with its own options"),
    ("ssh wsl kubectl", "its server runs elsewhere, out of the sandbox's reach"),
    ("sudo doas flatpak snap", "its command needs privileges that the sandbox takes away"),
];

/// By the name of the package or program, without `mcp-` in front.
const SERVERS: &[(&str, Needs)] = &[
    ("server-everything server-time server-sequential-thinking server-sqlite", Needs::Nothing),
    ("server-filesystem server-git", Needs::Folder),
    ("server-memory", Needs::Store(&MEMORY)),
    ("server-fetch", Needs::AnyHost),
    ("server-github", Needs::Host("api.github.com")),
    ("server-slack", Needs::Host("slack.com")),
    ("server-brave-search", Needs::Host("api.search.brave.com")),
    ("server-google-maps", Needs::Host("maps.googleapis.com")),
    (
        "playwright playwright-mcp playwright-mcp-server server-puppeteer chrome-devtools-mcp",
        Needs::Freedom("it starts a browser, which needs more access than mcpwire can propose"),
    ),
    ("remote", Needs::Freedom("it only relays to a URL, and keeps its logins in your home folder")),
    ("desktop-commander", Needs::Freedom("its purpose is to run any command as you")),
];

/// `None` for a server that we know nothing of.
pub fn needs(command: &[String]) -> Option<Needs> {
    let lists = |names: &str, name: &str| names.split(' ').any(|listed| listed == name);
    let program = Path::new(command.first()?).file_stem()?.to_str()?.to_ascii_lowercase();
    if let Some((_, reason)) = PROGRAMS.iter().find(|(names, _)| lists(names, &program)) {
        return Some(Needs::Freedom(reason));
    }
    command.iter().flat_map(|word| word.split('/')).find_map(|step| {
        let name = step.trim_start_matches('@').split(['@', '=', '<', '>', '[']).next()?.replace('_', "-");
        // A scope such as `@playwright` names its packages. The bare word could be any folder or subcommand.
        let is_package = name.contains('-') || step.starts_with('@');
        let name = name.strip_prefix("mcp-").unwrap_or(&name);
        SERVERS.iter().find(|(names, _)| is_package && lists(names, name)).map(|(_, needs)| *needs)
    })
}
