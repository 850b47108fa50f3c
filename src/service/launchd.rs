//! A launchd agent. The keys are in launchd.plist(5).

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{Job, MARK, Manager, run, xml};
use crate::private;

pub struct Launchd {
    pub launchctl: PathBuf,
    pub folder: PathBuf,
    pub logs: PathBuf,
    /// The user's number.
    pub user: String,
}

impl Launchd {
    fn target(&self, id: &str) -> String {
        format!("gui/{}/{id}", self.user)
    }
}

impl Manager for Launchd {
    fn place(&self) -> (&Path, &'static str) {
        (&self.folder, "plist")
    }

    fn argument(&self, text: &str) -> String {
        format!("<string>{}</string>", xml(text))
    }

    fn definition(&self, id: &str, job: &Job) -> anyhow::Result<String> {
        let words = [job.program.as_str()].into_iter().chain(job.arguments());
        let arguments: String = words.map(|word| format!("    {}\n", self.argument(word))).collect();
        let pair = |(name, value): (&String, &String)| {
            format!("    <key>{}</key>{}\n", xml(name), self.argument(value))
        };
        let environment: String = job.environment.iter().map(pair).collect();
        let (folder, log) = (self.argument(&job.folder), self.argument(&self.log(id)));
        Ok(format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- {MARK} -->
<plist version="1.0">
<dict>
  <key>Label</key><string>{id}</string>
  <key>ProgramArguments</key>
  <array>
{arguments}  </array>
  <key>WorkingDirectory</key>{folder}
  <key>EnvironmentVariables</key>
  <dict>
{environment}  </dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ThrottleInterval</key><integer>10</integer>
  <!-- Other types of job are given less of the processor and the disk, and guests wait for this one. -->
  <key>ProcessType</key><string>Interactive</string>
  <key>StandardErrorPath</key>{log}
</dict>
</plist>
"#
        ))
    }

    fn start(&self, id: &str, definition: &Path) -> anyhow::Result<()> {
        private::create_folder(&self.logs).with_context(|| format!("cannot make {}", self.logs.display()))?;
        // launchd remembers that a label was disabled, and would refuse to load it.
        run(&self.launchctl, &["enable", &self.target(id)])?;
        run(&self.launchctl, &["bootstrap", &format!("gui/{}", self.user), &definition.to_string_lossy()])
    }

    fn stop(&self, id: &str) -> anyhow::Result<()> {
        match run(&self.launchctl, &["print", &self.target(id)]) {
            Ok(()) => run(&self.launchctl, &["bootout", &self.target(id)]),
            // It is not loaded.
            Err(_) => Ok(()),
        }
    }

    fn log(&self, id: &str) -> String {
        self.logs.join(format!("{id}.log")).display().to_string()
    }
}
