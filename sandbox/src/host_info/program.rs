//! Finding a program, its interpreter and the libraries installed beside them.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::finder::{Finder, Purpose};
use super::script::is_interpreter;
use crate::error::SpawnError;
use crate::process::find_program;
use crate::trace::{Kind, trace};

/// Scripts may name scripts as their interpreters. The kernel follows four.
const MAX_INTERPRETERS: usize = 4;
/// The kernel reads this much of a `#!` line.
const MAX_FIRST_LINE: u64 = 256;
/// This much of a shell script is searched for the program that it launches.
const MAX_LAUNCHER: u64 = 64 * 1024;

impl Finder<'_> {
    /// Finds `name`, adds what it needs, and returns the file to run.
    pub fn add_program(&mut self, name: &OsStr) -> Result<PathBuf, SpawnError> {
        let file = self.locate(name)?;
        self.add_executable(&file, MAX_INTERPRETERS);
        // A project is usually installed into its own virtualenv in editable mode.
        if let Some(prefix) = file.ancestors().nth(2).filter(|prefix| prefix.join("pyvenv.cfg").is_file())
            && let Some(project) = prefix.parent().filter(|folder| folder.join("pyproject.toml").is_file())
        {
            self.add_code_in(&trace(project).real);
        }
        Ok(file)
    }

    /// If `script` is a launcher for Java, adds the runtime that it will look for and the jars beside it.
    pub fn add_java(&mut self, script: &Path, java_home: Option<&OsStr>) {
        let (script, mut text) = (trace(script).real, Vec::new());
        let is_shell = interpreter_of(&script).is_some_and(|name| name.as_encoded_bytes().ends_with(b"sh"));
        let read = |file: File| file.take(MAX_LAUNCHER).read_to_end(&mut text);
        if !is_shell
            || File::open(&script).and_then(read).is_err()
            || !text.windows(4).any(|word| word.eq_ignore_ascii_case(b"java"))
        {
            return;
        }
        let in_home = java_home.map(|home| Path::new(home).join("bin/java").into_os_string());
        if let Some(java) =
            in_home.into_iter().chain(["java".into()]).find_map(|name| self.locate(&name).ok())
        {
            self.add_interpreter(&java, MAX_INTERPRETERS);
        }
        if let Some(folder) = script.parent().filter(|folder| !self.is_too_wide(folder)) {
            self.add_siblings(folder, &["jar"]);
            ["lib", "libs", "target", "build/libs"]
                .iter()
                .for_each(|name| self.add_siblings(&folder.join(name), &["jar"]));
        }
    }

    fn locate(&mut self, name: &OsStr) -> Result<PathBuf, SpawnError> {
        let found = self.working_folder.join(find_program(name, self.path, self.working_folder)?);
        let file = self.behind_shim(&found).unwrap_or(found);
        fs::metadata(&file).map_err(|cause| SpawnError::Start { program: file.clone(), cause })?;
        let is_on_path = Path::new(name).components().count() == 1;
        let folder =
            file.parent().filter(|folder| is_on_path || folder.ends_with("bin") || folder.ends_with(".bin"));
        self.program_folders.extend(folder.map(Path::to_owned));
        Ok(file)
    }

    /// A shim of pyenv, rbenv, asdf, mise or Volta needs its manager's whole folder. Ask what it would run.
    fn behind_shim(&self, file: &Path) -> Option<PathBuf> {
        let folder =
            file.parent().filter(|folder| folder.ends_with("shims") || folder.ends_with(".volta/bin"))?;
        // The manager runs unconfined, so it must be the user's own, and not one that a server's files point to.
        env::split_paths(self.own_path).find(|listed| listed == folder)?;
        let root = folder.parent()?;
        let name = root.file_name()?.to_str()?.trim_start_matches('.');
        let beside = root.join("bin").join(name);
        let manager =
            if beside.is_file() { beside } else { find_program(name.as_ref(), self.own_path, root).ok()? };
        let mut command = Command::new(manager);
        command.arg("which").arg(file.file_name()?).current_dir(self.working_folder).stdin(Stdio::null());
        command.env(format!("{}_ROOT", name.to_uppercase()), root);
        let answer = PathBuf::from(String::from_utf8(command.output().ok()?.stdout).ok()?.trim_end());
        (answer.is_absolute() && answer.is_file()).then_some(answer)
    }

    fn add_executable(&mut self, file: &Path, interpreters: usize) {
        let traced = trace(file);
        if traced.kind != Kind::File {
            return;
        }
        self.need(file, Purpose::Program);
        // Each step counts: a virtualenv's `python` is a link, and both ends of it have libraries.
        for step in traced.links.iter().map(|link| &link.at).chain([&traced.real]) {
            self.add_installation(step, interpreters);
        }
        if let Some(name) = interpreter_of(&traced.real) {
            self.add_code_around(&traced.real);
            if let Ok(interpreter) = self.locate(&name) {
                self.add_interpreter(&interpreter, interpreters);
            }
        }
    }

    /// For `PREFIX/bin/program`, adds the libraries of `PREFIX`, and nothing that could hold settings or data.
    fn add_installation(&mut self, file: &Path, interpreters: usize) {
        let Some(prefix) = file.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent)
        else {
            return;
        };
        if self.is_too_wide(prefix) || prefix.starts_with("/usr") {
            return;
        }
        let is_virtualenv = prefix.join("pyvenv.cfg").is_file();
        let is_java = prefix.join("bin/java").is_file();
        let is_runtime =
            is_java || ["bin/node", "bin/python3", "bin/ruby"].iter().any(|at| prefix.join(at).is_file());
        for (name, wanted) in [
            ("lib", true),
            ("lib64", true),
            ("libexec", true),
            ("bin", is_runtime && !prefix.ends_with(".local")),
            ("pyvenv.cfg", is_virtualenv),
            ("conf", is_java),
        ] {
            if wanted {
                self.need_within(prefix, name);
                if is_runtime || is_virtualenv || is_interpreter(file) {
                    self.runtimes.push(trace(&prefix.join(name)).real);
                }
            }
        }
        if is_virtualenv {
            self.add_base_python(prefix, interpreters);
        }
    }

    /// A virtualenv made with `--copies` has no link to the Python whose standard library it uses.
    fn add_base_python(&mut self, prefix: &Path, interpreters: usize) {
        let settings = fs::read_to_string(prefix.join("pyvenv.cfg")).unwrap_or_default();
        let home =
            settings.lines().filter_map(|line| line.split_once('=')).find(|(key, _)| key.trim() == "home");
        if let Some((_, home)) = home {
            self.add_interpreter(&prefix.join(home.trim()).join("python3"), interpreters);
        }
    }

    /// `file` was named by the server's own files, which are untrusted, so only a real interpreter is added.
    fn add_interpreter(&mut self, file: &Path, interpreters: usize) {
        let real = trace(file).real;
        if interpreters > 0 && is_interpreter(&real) && which::which(real).is_ok() {
            self.add_executable(file, interpreters - 1);
        }
    }
}

/// The program that a script's `#!` line names, looking through `env`.
pub fn interpreter_of(file: &Path) -> Option<OsString> {
    let mut start = Vec::new();
    File::open(file).ok()?.take(MAX_FIRST_LINE).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    let mut lines = start.lines();
    let mut words = lines.next()?.split_whitespace();
    let program = words.next()?;
    if Path::new(program).ends_with("env") {
        return words.find(|word| !word.starts_with('-') && !word.contains('=')).map(OsString::from);
    }
    // pip and uv start Python through `sh` when its path is long, has a space, or may move.
    let through_shell = lines.next().is_some_and(|line| line.starts_with("'''exec'"));
    Some(if through_shell { file.with_file_name("python").into() } else { program.into() })
}
