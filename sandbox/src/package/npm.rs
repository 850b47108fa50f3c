//! What `npx` would download and run.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;

use super::options::Options;
use crate::host_info::ExtraNeeds;
use crate::{Policy, PolicyError, Variables};

pub const CURE: &str = "It is fetched without your npm tokens: install a private package yourself and run its \
    program. If it must build as it installs, add --env npm_config_ignore_scripts=false. npm said:";
pub const PROGRAM_CURE: &str = "Name the program, as in `npx -p PACKAGE PROGRAM`.";

const PROGRAMS: &str = "node_modules/.bin";
/// The settings that say where packages come from. Tokens are not among them.
const SETTINGS: &[&str] = &["registry", "cafile", "strict_ssl", "proxy", "https_proxy", "noproxy"];
const IGNORED_OPTIONS: &[&str] = &[
    "-y",
    "--yes",
    "-q",
    "--quiet",
    "-s",
    "--silent",
    "--ignore-scripts",
    "--prefer-offline",
    "--prefer-online",
    "--loglevel",
];

pub struct Request {
    npx: OsString,
    packages: Vec<String>,
    /// The program to run, if `--package` made the user name it.
    program: Option<String>,
    registry: Option<String>,
}

fn options(words: &[OsString]) -> Options<'_> {
    Options::read(words, |name| matches!(name, "-p" | "--package" | "--registry" | "--loglevel"))
}

/// `npx NAME` runs a program that the project has installed, if there is one, and downloads nothing.
pub fn run_installed(policy: &Policy) -> Option<Vec<OsString>> {
    let (_, words) =
        policy.command.split_first().filter(|(program, _)| Path::new(program).ends_with("npx"))?;
    let Options { given, rest } = options(words);
    let (name, arguments) =
        rest.split_first().filter(|(name, _)| Path::new(name).file_name() == Some(name))?;
    let mut installed = policy.working_folder.ancestors().map(|folder| folder.join(PROGRAMS).join(name));
    let program = installed.find(|file| file.is_file())?;
    (given.iter().all(|(option, _)| IGNORED_OPTIONS.contains(&option.as_str())))
        .then(|| [program.into()].into_iter().chain(arguments.iter().cloned()).collect())
}

impl Request {
    pub fn read<'a>(
        npx: &OsStr,
        words: &'a [OsString],
    ) -> Result<(Self, String, &'a [OsString]), PolicyError> {
        let unsupported = |what: &str| PolicyError::Runner { runner: "npx", what: what.into() };
        let Options { given, rest } = options(words);
        let mut request = Self { npx: npx.into(), packages: Vec::new(), program: None, registry: None };
        for (name, value) in given {
            match name.as_str() {
                "-p" | "--package" => request.packages.extend(value),
                "--registry" => request.registry = value,
                name if IGNORED_OPTIONS.contains(&name) => {}
                name => return Err(unsupported(name)),
            }
        }
        let (command, arguments) = rest.split_first().ok_or_else(|| unsupported("with no package"))?;
        let command = command.to_string_lossy().into_owned();
        if request.packages.is_empty() {
            request.packages.push(command);
        } else {
            request.program = Some(command);
        }
        if let Some(path) = request
            .packages
            .iter()
            .find(|name| name.starts_with(['.', '/', '~']) || name.starts_with("file:"))
        {
            return Err(unsupported(path));
        }
        let name = request.packages.join(" ");
        Ok((request, name, arguments))
    }

    /// The command that fills `folder`.
    pub fn download(
        &self,
        folder: &Path,
        is_refresh: bool,
        settings: &Variables,
    ) -> (Vec<OsString>, ExtraNeeds) {
        let mut command = vec![Path::new(&self.npx).with_file_name("npm").into(), "install".into()];
        command.extend(["--prefix".into(), folder.into()]);
        command
            .extend(["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"].map(Into::into));
        // Left alone, npm tries for over a minute when there is no network.
        command.push(if is_refresh { "--fetch-retries=0" } else { "--fetch-retry-maxtimeout=2000" }.into());
        command.push("--fetch-retry-mintimeout=1000".into());
        command.extend(self.registry.iter().map(|url| format!("--registry={url}").into()));
        command.push("--".into());
        command.extend(self.packages.iter().map(Into::into));
        let certificates = settings.iter().filter(|(name, _)| name == "npm_config_cafile");
        (
            command,
            ExtraNeeds {
                files: certificates.map(|(_, file)| file.into()).collect(),
                ..ExtraNeeds::default()
            },
        )
    }

    /// The program that `npx` would pick: the only one, or the one named as the package is.
    pub fn program(&self, folder: &Path) -> Result<PathBuf, String> {
        let name = match &self.program {
            Some(name) => name.clone(),
            None => default_program(folder).ok_or("The package has no program, or several.")?,
        };
        let file = folder.join(PROGRAMS).join(Path::new(&name).file_name().unwrap_or_default());
        if file.is_file() { Ok(file) } else { Err(format!("The package has no program `{name}`.")) }
    }
}

fn default_program(folder: &Path) -> Option<String> {
    let manifest =
        |folder: &Path| serde_json::from_slice::<Value>(&fs::read(folder.join("package.json")).ok()?).ok();
    let installed = manifest(folder)?["dependencies"].as_object()?.keys().next()?.clone();
    let package = manifest(&folder.join("node_modules").join(installed))?;
    let unscoped = package["name"].as_str()?.rsplit('/').next()?;
    match &package["bin"] {
        Value::Object(programs) if !programs.contains_key(unscoped) => {
            let (name, file) = programs.iter().next()?;
            programs.values().all(|other| other == file).then(|| name.clone())
        }
        _ => Some(unscoped.into()),
    }
}

/// The user's registries, from `~/.npmrc` and the environment. Without them, a private package's name would
/// be looked up in the public registry, where anyone may have taken it.
pub fn settings(known: &Variables) -> Variables {
    let from_environment: Vec<_> = (known.iter())
        .filter_map(|(name, value)| {
            let name = name.to_str()?.to_lowercase();
            Some((name.strip_prefix("npm_config_")?.to_owned(), value.to_str()?))
        })
        .collect();
    let named_file =
        from_environment.iter().rfind(|(name, _)| name == "userconfig").map(|(_, file)| file.into());
    let file = named_file.or_else(|| Some(env::home_dir()?.join(".npmrc")));
    let text = file.and_then(|file: PathBuf| fs::read_to_string(file).ok()).unwrap_or_default();
    select_settings(&text, from_environment)
}

fn select_settings(npmrc: &str, from_environment: Vec<(String, &str)>) -> Variables {
    let from_file = npmrc.trim_start_matches('\u{feff}').lines().filter_map(|line| {
        let (name, value) = line.split_once('=')?;
        let value = value.split([';', '#']).next()?.trim().trim_matches(['"', '\'']);
        Some((name.trim().to_owned(), value)).filter(|(name, _)| name != "ignore-scripts")
    });
    let mut settings = BTreeMap::from([("ignore_scripts".to_owned(), "true")]);
    for (name, value) in from_file.chain(from_environment) {
        let is_scope = name.starts_with('@') && name.ends_with(":registry");
        let name = if is_scope { name } else { name.replace('-', "_") };
        if is_scope || name == "ignore_scripts" || SETTINGS.contains(&name.as_str()) {
            settings.insert(name, value);
        }
    }
    settings.into_iter().map(|(name, value)| (format!("npm_config_{name}").into(), value.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registries_reach_the_download_and_tokens_do_not() {
        let npmrc = "\u{feff}@my-co:registry = \"https://npm.test/\" ; ours\r\n//npm.test/:_authToken=secret\r\n\
            # registry=old\r\nignore-scripts=false\r\nregistry=file\r\n";
        let settings = select_settings(npmrc, vec![("registry".into(), "env"), ("_auth".into(), "secret")]);
        let expected =
            [("@my-co:registry", "https://npm.test/"), ("ignore_scripts", "true"), ("registry", "env")];
        assert_eq!(
            settings,
            expected.map(|(name, value)| (format!("npm_config_{name}").into(), value.into()))
        );
    }

    #[test]
    fn the_servers_arguments_start_after_the_package() {
        let read = |line: &str| {
            let words: Vec<OsString> = line.split(' ').map(Into::into).collect();
            Request::read("npx".as_ref(), &words)
                .map(|(_, name, arguments)| (name, arguments.join(" ".as_ref())))
        };
        assert_eq!(read("-y @a/b@1 -p /x"), Ok(("@a/b@1".into(), "-p /x".into())));
        assert_eq!(read("--yes -p a --package=b -- c d"), Ok(("a b".into(), "d".into())));
        assert!(read("-c a").is_err() && read("-y").is_err() && read("./folder").is_err());
    }
}
