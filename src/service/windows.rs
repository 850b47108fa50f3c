//! A Windows logon task. A task can neither set variables nor keep a log, so it runs a batch file that does.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::ensure;

use super::{Job, MARK, Manager, run, xml};
use crate::private;

pub struct TaskScheduler {
    pub schtasks: PathBuf,
    pub folder: PathBuf,
    /// `DOMAIN\name`.
    pub user: String,
}

impl TaskScheduler {
    /// The defaults would stop it after three days or on battery, and run it at a low priority. `conhost` gives it
    /// a console with no window.
    fn task(&self, id: &str) -> String {
        let (user, folder) = (xml(&self.user), xml(&self.folder.to_string_lossy()));
        format!(
            r#"<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <Triggers><LogonTrigger><UserId>{user}</UserId></LogonTrigger></Triggers>
  <Principals>
    <Principal id="User">
      <UserId>{user}</UserId>
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>4</Priority>
  </Settings>
  <Actions Context="User">
    <Exec>
      <Command>%SystemRoot%\System32\conhost.exe</Command>
      <Arguments>--headless %SystemRoot%\System32\cmd.exe /d /v:off /c .\{id}.cmd</Arguments>
      <WorkingDirectory>{folder}</WorkingDirectory>
    </Exec>
  </Actions>
</Task>
"#
        )
    }
}

impl Manager for TaskScheduler {
    fn place(&self) -> (&Path, &'static str) {
        (&self.folder, "cmd")
    }

    /// Between quotes, and with `/v:off`, only `%` is special to a batch file.
    fn argument(&self, text: &str) -> String {
        format!("\"{}\"", text.replace('%', "%%"))
    }

    fn definition(&self, id: &str, job: &Job) -> anyhow::Result<String> {
        let mut environment = String::new();
        for (name, value) in &job.environment {
            ensure!(
                !value.contains('"'),
                "{name} holds a quote, which a batch file cannot pass on; unset it"
            );
            environment += &format!("set {}\n", self.argument(&format!("{name}={value}")));
        }
        let [program, folder, log] =
            [&job.program, &job.folder, &self.log(id)].map(|text| self.argument(text));
        let arguments = job.arguments().map(|word| self.argument(word)).join(" ");
        let script = format!(
            r#"@echo off
rem {MARK}
"%SystemRoot%\System32\chcp.com" 65001 >nul
{environment}cd /d {folder}
:serve
{program} {arguments} <nul 2>>{log} && exit /b
"%SystemRoot%\System32\timeout.exe" /t 10 /nobreak >nul
goto serve
"#
        );
        Ok(script.replace('\n', "\r\n"))
    }

    fn start(&self, id: &str, _script: &Path) -> anyhow::Result<()> {
        let text = format!("\u{feff}{}", self.task(id));
        let mut task = private::draft_in(&self.folder)?;
        task.write_all(&text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())?;
        // The file is closed first, since schtasks cannot open one that is open for writing.
        let task = task.into_temp_path();
        run(&self.schtasks, &["/Create", "/F", "/TN", id, "/XML", &task.to_string_lossy()])?;
        run(&self.schtasks, &["/Run", "/TN", id])
    }

    fn stop(&self, id: &str) -> anyhow::Result<()> {
        if run(&self.schtasks, &["/Query", "/TN", id]).is_err() {
            return Ok(());
        }
        // It may not be running.
        let _ = run(&self.schtasks, &["/End", "/TN", id]);
        run(&self.schtasks, &["/Delete", "/F", "/TN", id])
    }

    fn log(&self, id: &str) -> String {
        self.folder.join(format!("{id}.log")).display().to_string()
    }
}
