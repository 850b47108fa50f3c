//! What `uvx` would download and run, and what `uv run` would run.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::options::Options;
use crate::environment::{Variables, value_of};
use crate::host_info::ExtraNeeds;
use crate::tilde::expand_home;
use crate::{Policy, PolicyError};

pub const CURE: &str = "It is fetched without your files or logins. If it must be built from source, add --env UV_NO_BUILD=0. uv said:";
pub const PROGRAM_CURE: &str = "Name the program, as in `uvx --from PACKAGE PROGRAM`.";

/// The settings that say where packages come from and which Python runs them.
const SETTINGS: &[&str] = &[
    "UV_CONFIG_FILE",
    "UV_DEFAULT_INDEX",
    "UV_EXCLUDE_NEWER",
    "UV_EXTRA_INDEX_URL",
    "UV_INDEX",
    "UV_INDEX_STRATEGY",
    "UV_INDEX_URL",
    "UV_NATIVE_TLS",
    "UV_NO_BUILD",
    "UV_PYTHON",
    "UV_PYTHON_DOWNLOADS",
    "UV_SYSTEM_CERTS",
];
/// Options with a value that are passed on to the download.
const VALUED: &[&str] = &[
    "--from",
    "-w",
    "--with",
    "-p",
    "--python",
    "--index",
    "--default-index",
    "-i",
    "--index-url",
    "--extra-index-url",
    "--index-strategy",
    "-f",
    "--find-links",
    "--prerelease",
    "--resolution",
    "--exclude-newer",
];
const SWITCHES: &[&str] = &[
    "-q",
    "--quiet",
    "-U",
    "--upgrade",
    "--refresh",
    "--isolated",
    "--no-index",
    "--no-progress",
    "--native-tls",
    "--system-certs",
];
/// With `-I -S`, nothing that a package installed runs.
const REPORT: [&str; 5] = ["python", "-I", "-S", "-c", "import sys; print(sys.executable)"];

pub struct Request {
    /// `uvx`, or `uv tool run`.
    runner: Vec<OsString>,
    options: Vec<OsString>,
    program: String,
}

impl Request {
    pub fn read<'a>(
        runner: &[OsString],
        words: &'a [OsString],
    ) -> Result<(Self, String, &'a [OsString]), PolicyError> {
        let unsupported = |what: &str| PolicyError::Runner { runner: "uvx", what: what.into() };
        let Options { mut given, rest } = Options::read(words, |name| VALUED.contains(&name));
        if let Some((name, _)) =
            given.iter().find(|(name, _)| ![VALUED, SWITCHES].concat().contains(&name.as_str()))
        {
            return Err(unsupported(name));
        }
        let (command, arguments) = rest.split_first().ok_or_else(|| unsupported("with no package"))?;
        let command = command.to_string_lossy().into_owned();
        let from = given.iter().position(|(name, _)| name == "--from").and_then(|at| given.remove(at).1);
        let package = from.unwrap_or_else(|| command.clone());
        if package.starts_with(['.', '/', '~']) {
            return Err(unsupported(&package));
        }
        given.push(("--from".into(), Some(package.clone())));
        let options =
            given.into_iter().flat_map(|(name, value)| [Some(name), value]).flatten().map(Into::into);
        let program = command.split(['@', '=', '<', '>', '~', '!', '[']).next().unwrap_or_default().into();
        let request = Self { runner: runner.into(), options: options.collect(), program };
        Ok((request, package, arguments))
    }

    /// The command that builds an environment in `folder` and prints the path of its Python.
    pub fn download(&self, folder: &Path, settings: &Variables) -> (Vec<OsString>, ExtraNeeds) {
        let mut command = self.runner.clone();
        // The server cannot write bytecode, and would compile every module at every start.
        command.extend(["--cache-dir".into(), folder.join("cache").into(), "--compile-bytecode".into()]);
        command.extend(self.options.iter().cloned().chain(REPORT.map(Into::into)));
        let mut programs = vec![Path::new(&self.runner[0]).with_file_name("uv").into()];
        programs.extend(managed_pythons().into_iter().map(Into::into));
        programs.push("python3".into());
        let files = value_of(settings, "UV_CONFIG_FILE").map(PathBuf::from).into_iter().collect();
        (command, ExtraNeeds { programs, files, ..ExtraNeeds::default() })
    }

    pub fn program(&self, folder: &Path, printed: &str) -> Result<PathBuf, String> {
        let python = Path::new(printed.lines().last().unwrap_or_default());
        let file = python.with_file_name(Path::new(&self.program).file_name().unwrap_or_default());
        if file.starts_with(folder) && file.is_file() {
            return Ok(file);
        }
        Err(format!("The package has no program `{}`.", self.program))
    }
}

pub fn settings(known: &Variables) -> Variables {
    let mut settings = BTreeMap::from([("UV_NO_BUILD", OsString::from("1"))]);
    let files = [user_folder("XDG_CONFIG_HOME", ".config").join("uv/uv.toml"), "/etc/uv/uv.toml".into()];
    settings
        .extend(files.into_iter().find(|file| file.is_file()).map(|file| ("UV_CONFIG_FILE", file.into())));
    settings.extend(SETTINGS.iter().filter_map(|&name| Some((name, value_of(known, name)?.into()))));
    settings.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

/// The Pythons that uv has installed for the user, newest first.
fn managed_pythons() -> Vec<PathBuf> {
    let default = || user_folder("XDG_DATA_HOME", ".local/share").join("uv/python");
    let folder = env::var_os("UV_PYTHON_INSTALL_DIR").map_or_else(default, PathBuf::from);
    let mut installed: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().collect();
    installed.sort_by_key(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        name.split(['-', '.'])
            .map_while(|part| part.parse().ok().or((part == "cpython").then_some(0)))
            .collect::<Vec<u32>>()
    });
    installed.iter().rev().map(|entry| entry.path().join("bin/python3")).collect()
}

fn user_folder(variable: &str, default: &str) -> PathBuf {
    env::var_os(variable).map_or_else(|| env::home_dir().unwrap_or_default().join(default), PathBuf::from)
}

/// For `uv [--directory DIR] run COMMAND`, the command in the project's virtualenv and the folder to run it in.
pub fn run_in_project(policy: &Policy) -> Result<Option<(Vec<OsString>, PathBuf)>, PolicyError> {
    let unsupported = |what: &str| PolicyError::Runner { runner: "uv run", what: what.into() };
    let Some((_, words)) =
        policy.command.split_first().filter(|(program, _)| Path::new(program).ends_with("uv"))
    else {
        return Ok(None);
    };
    let read = |words| Options::read(words, |name| matches!(name, "--directory" | "--project"));
    let before = read(words);
    let Some((_, words)) = before.rest.split_first().filter(|(verb, _)| *verb == "run") else {
        return Ok(None);
    };
    let after = read(words);

    let (mut folder, mut project, mut command) =
        (policy.working_folder.clone(), PathBuf::new(), after.rest.to_vec());
    for (name, value) in before.given.into_iter().chain(after.given) {
        match (name.as_str(), value) {
            ("--directory", Some(path)) => folder.push(expand_home(path.as_ref())),
            ("--project", Some(path)) => project = expand_home(path.as_ref()),
            ("-m" | "--module", _) => command = [&["python".into(), "-m".into()], after.rest].concat(),
            ("-q" | "--quiet" | "--frozen" | "--locked" | "--no-sync" | "--offline", _) => {}
            (name, _) => return Err(unsupported(name)),
        }
    }
    if command.first().is_none_or(|name| Path::new(name).extension() == Some(OsStr::new("py"))) {
        command.insert(0, "python".into());
    }
    let project = folder.join(project);
    let mut programs = project.ancestors().map(|above| above.join(".venv/bin").join(&command[0]));
    command[0] = programs
        .find(|file| file.is_file())
        .ok_or_else(|| unsupported("for a program that `uv sync` has not put in .venv/bin"))?
        .into();
    Ok(Some((command, folder)))
}
