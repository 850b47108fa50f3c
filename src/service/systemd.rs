//! A systemd user unit. The rules for quoting are in systemd.syntax(7) and systemd.service(5).

use std::path::{Path, PathBuf};

use anyhow::ensure;

use super::{Job, MARK, Manager, run};

pub struct Systemd {
    pub systemctl: PathBuf,
    pub folder: PathBuf,
}

impl Systemd {
    fn systemctl(&self, arguments: &[&str]) -> anyhow::Result<()> {
        run(&self.systemctl, &[&["--user"], arguments].concat())
    }
}

impl Manager for Systemd {
    fn place(&self) -> (&Path, &'static str) {
        (&self.folder, "service")
    }

    /// Variables are expanded in a command's arguments, and neither in its program nor in other settings.
    fn argument(&self, text: &str) -> String {
        quoted(text).replace('$', "$$")
    }

    fn definition(&self, id: &str, job: &Job) -> anyhow::Result<String> {
        ensure!(
            !job.program.contains(['"', '\'', '\\']),
            "systemd runs no program whose path holds a quote or a backslash; move {} elsewhere",
            job.program
        );
        let (program, arguments) =
            (quoted(&job.program), job.arguments().map(|word| self.argument(word)).join(" "));
        // This setting takes no quotes. The slash protects a name that ends in a space or a backslash.
        let folder = format!("{}/", job.folder.replace('%', "%%"));
        let line = |(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}")));
        let environment: String = job.environment.iter().map(line).collect();
        Ok(format!(
            "\
# {MARK}
[Unit]
Description=MCP share {id}
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart={program} {arguments}
WorkingDirectory={folder}
{environment}Restart=on-failure
RestartSec=10
# Only mcpwire gets SIGTERM. It says goodbye to the guests, and then stops the servers.
KillMode=mixed
SyslogIdentifier={id}

[Install]
WantedBy=default.target
"
        ))
    }

    fn start(&self, id: &str, definition: &Path) -> anyhow::Result<()> {
        // By its path, since the manager may have another XDG_CONFIG_HOME than this shell. It reloads by itself.
        self.systemctl(&["enable", &definition.to_string_lossy()])?;
        self.systemctl(&["start", &format!("{id}.service")])
    }

    fn stop(&self, id: &str) -> anyhow::Result<()> {
        let unit = format!("{id}.service");
        // A unit that systemd does not know cannot be stopped, and needs no stopping.
        let stopped = self.systemctl(&["stop", &unit]);
        if stopped.is_err() && self.systemctl(&["is-active", &unit]).is_ok() {
            return stopped;
        }
        self.systemctl(&["disable", &unit])
    }

    fn log(&self, id: &str) -> String {
        format!("journalctl --user-unit {id}")
    }

    fn forget(&self) {
        let _ = self.systemctl(&["daemon-reload"]);
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}
