//! The paths through mcpwire.

use std::process::Child;

use crate::path::{Bench, MCPWIRE, Path, first_line, owned};
use crate::peers::BRIDGES;

impl Bench {
    /// `share` with redaction and its default record, and a guest that knows its address.
    pub fn share(&self, name: &str, transport: &str, flags: &[&str]) -> Option<Path> {
        self.is_wanted(name, &[])?;
        let words = self.share_command(&[&["--transport", transport], flags].concat());
        Some(self.joined(name, vec![self.start_on_host(&words)], &[]))
    }

    /// A share whose console is drawn on a terminal.
    pub fn console(&self) -> Option<Path> {
        let name = "quic, console on";
        self.is_wanted(name, &["script"])?;
        let share = shlex::try_join(self.share_command(&[]).iter().map(String::as_str)).unwrap();
        let on_terminal = format!("stty rows 40 cols 120; TERM=xterm exec {share} >&3");
        let words = ["sh", "-c", r#"exec script -qc "$0" /dev/null 3>&1 >/dev/null"#, &on_terminal];
        Some(self.joined(name, vec![self.start_on_host(&words)], &[]))
    }

    /// A guest that has nothing but the relay's address.
    pub fn relayed(&self) -> Option<Path> {
        self.is_wanted("relay", &[])?;
        let listen = format!("{}:0", self.options.address);
        let mut node = self.start_on_host(&[MCPWIRE, "node", "--listen", &listen, "--relay"]);
        let relay = first_line(&mut node);
        let share = self.start_on_host(&self.share_command(&["--relay", &relay]));
        Some(self.joined("relay", vec![share, node], &["--bootstrap", "none", "--relay", &relay]))
    }

    /// `wrap` with its default, full record.
    pub fn wrap(&self, name: &str, flags: &[&str]) -> Option<Path> {
        self.is_wanted(name, &[])?;
        let database = self.file("wrap.db");
        let client =
            [&[MCPWIRE, "wrap", "--db", &database], flags, &["--", &self.server, "--serve"]].concat();
        Some(Path::new(name, Some("socat"), owned(&client), Vec::new()))
    }

    /// `wrap --listen` and `wrap URL`, each with this level of record.
    pub fn http(&self, level: &str) -> Option<Path> {
        let name = format!("http, --audit {level}");
        self.is_wanted(&name, &[])?;
        let wrap = |database, rest: &[&str]| {
            owned(&[&[MCPWIRE, "wrap", "--audit", level, "--db", &self.file(database)], rest].concat())
        };
        let mut listener =
            self.start_on_host(&wrap("far.db", &["--listen", "0", "--json", "--", &self.server, "--serve"]));
        let printed: serde_json::Value = serde_json::from_str(&first_line(&mut listener)).unwrap();
        let client = wrap("near.db", &[printed["url"].as_str().unwrap()]);
        Some(Path::new(&name, Some(BRIDGES), client, vec![listener]))
    }

    fn share_command(&self, flags: &[&str]) -> Vec<String> {
        let (database, address) = (self.file("share.db"), &self.options.address);
        let share = [MCPWIRE, "share", "--json", "--redact-secrets", "--db", &database];
        owned(
            &[
                &share[..],
                &["--bootstrap", "none", "--bind", address],
                flags,
                &["--", &self.server, "--serve"],
            ]
            .concat(),
        )
    }

    /// The guest of the first of `daemons`, with the settings in its printed config unless others are given.
    fn joined(&self, name: &str, mut daemons: Vec<Child>, settings: &[&str]) -> Path {
        let mut arguments = join_arguments(&first_line(&mut daemons[0]));
        if !settings.is_empty() {
            arguments.splice(2.., owned(settings));
        }
        Path::new(name, Some("ssh"), self.at_home("guest", &arguments), daemons)
    }

    /// An mcpwire command of the user who has this home folder.
    pub fn at_home(&self, home: &str, arguments: &[impl AsRef<str>]) -> Vec<String> {
        let home = format!("HOME={}", self.file(home));
        let start = ["env", "-u", "XDG_DATA_HOME", "-u", "XDG_CACHE_HOME", &home, MCPWIRE];
        start.into_iter().chain(arguments.iter().map(AsRef::as_ref)).map(String::from).collect()
    }
}

/// The arguments of the first entry of the config that `share --json` or `invite --json` printed.
pub fn join_arguments(printed: &str) -> Vec<String> {
    let printed: serde_json::Value = serde_json::from_str(printed).unwrap();
    let entry = printed["config"]["mcpServers"].as_object().unwrap().values().next().unwrap();
    serde_json::from_value(entry["args"].clone()).unwrap()
}
