//! Finding the script that an interpreter is asked to run, and the code that belongs with it.
//!
//! A script often lies among its author's documents and `.env` files, so its folder is never opened whole.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use super::program::Finder;
use super::trace::{Kind, trace};
use super::{Need, Purpose};

const INTERPRETERS: &[&str] = &[
    "bash", "bun", "dash", "deno", "java", "node", "nodejs", "perl", "php", "pypy", "python", "ruby", "sh",
    "ts-node", "tsx", "zsh",
];
/// The endings of files that one program may load together.
const LANGUAGES: &[&[&str]] =
    &[&["js", "mjs", "cjs", "ts", "mts", "cts"], &["py"], &["rb"], &["pl", "pm"], &["php"], &["jar"]];
const MANIFESTS: &[&str] = &["package.json", "pyproject.toml"];
const PROJECT_CODE: &[&str] =
    &["package.json", "pyproject.toml", "tsconfig.json", "src", "lib", "dist", "build"];
/// A folder with more loose source files than this is not one program.
const MAX_SIBLINGS: usize = 200;

impl Finder<'_> {
    /// If `program` is an interpreter, adds the script among its `arguments`.
    pub fn add_script(&mut self, program: &Path, arguments: &[OsString]) {
        if !is_interpreter(program) {
            return;
        }
        let is_shell = program.file_name().is_some_and(|name| name.as_encoded_bytes().ends_with(b"sh"));
        let (mut option, mut may_have_passed_it) = ("", false);
        for argument in arguments {
            let path = self.working_folder.join(argument);
            let is_option = argument.as_encoded_bytes().starts_with(b"-");
            let has_source_ending = language_of(&path).is_some() || has_ending(&path, &["sh"]);
            // Short options may be joined, as in `-um`, and the last takes the value.
            let is_short = |last| option.len() <= 4 && !option.starts_with("--") && option.ends_with(last);
            match option {
                "--eval" | "--print" => return,
                _ if is_short('c') || (!is_shell && (is_short('e') || option == "-p")) => return,
                _ if is_short('m') => return self.add_module(argument),
                "-r" | "--require" | "--import" | "--loader" => {
                    self.add_source(&path);
                }
                _ if is_option => {}
                // After an option, only an ending tells a script from that option's value.
                // If that was the script after all, what follows it is data, which must stay closed.
                _ if (!option.is_empty() || may_have_passed_it) && !has_source_ending => {
                    may_have_passed_it = true
                }
                _ if self.add_source(&path) => return,
                _ if argument == "run" => {}
                _ => return,
            }
            option = if is_option { argument.to_str().unwrap_or("-") } else { "" };
        }
    }

    fn add_module(&mut self, module: &OsStr) {
        let module = module.to_string_lossy();
        let top = self.working_folder.join(module.split('.').next().unwrap_or_default());
        if top.with_extension("py").is_file() {
            self.add_source(&top.with_extension("py"));
        } else if ["__init__.py", "__main__.py"].iter().any(|name| top.join(name).is_file()) {
            self.add_siblings(self.working_folder, &["py"]);
        }
    }

    /// Adds a script or a project, and says whether `path` is one.
    fn add_source(&mut self, path: &Path) -> bool {
        let traced = trace(path);
        match traced.kind {
            Kind::Missing => false,
            Kind::Folder => is_project(&traced.real) && self.add_code_in(&traced.real),
            // Through a link, the name of a script must not open a file of another kind.
            Kind::File if language_of(path).is_some() && language_of(&traced.real).is_none() => false,
            Kind::File => {
                self.need(path, Purpose::Program);
                self.add_code_around(&traced.real);
                true
            }
        }
    }

    /// Adds what `script` may import.
    pub(super) fn add_code_around(&mut self, script: &Path) {
        let Some(folder) = script.parent().filter(|_| !script.starts_with("/usr")) else { return };
        if let Some(modules) = folder.ancestors().filter(|above| above.ends_with("node_modules")).last() {
            return self.need(modules, Purpose::Program);
        }
        let Some(language) = language_of(script) else { return };
        self.add_siblings(folder, language);
        if let Some(project) = folder.ancestors().find(|above| is_project(above)) {
            self.add_code_in(project);
        }
        if language.contains(&"js") {
            folder.ancestors().for_each(|above| self.need_within(above, "node_modules"));
        }
    }

    /// Adds a project's code and leaves out the rest, such as `.env`, `.git` and data.
    pub(super) fn add_code_in(&mut self, project: &Path) -> bool {
        if self.is_too_wide(project) {
            self.need_within(project, "package.json");
            return false;
        }
        PROJECT_CODE.iter().for_each(|name| self.need_within(project, name));
        if project.join("package.json").is_file() {
            project.ancestors().for_each(|above| self.need_within(above, "node_modules"));
            self.add_siblings(project, LANGUAGES[0]);
        }
        if project.join("pyproject.toml").is_file() {
            self.add_siblings(project, &["py"]);
        }
        true
    }

    fn add_siblings(&mut self, folder: &Path, language: &[&str]) {
        if self.is_too_wide(folder) {
            return;
        }
        let is_python = language.contains(&"py");
        let is_package = |path: &Path| {
            is_python && ["__init__.py", "__main__.py"].iter().any(|name| path.join(name).is_file())
        };
        let mut code: Vec<PathBuf> = (fs::read_dir(folder).into_iter().flatten().flatten())
            .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
            .map(|entry| entry.path())
            .filter(|path| (has_ending(path, language) && path.is_file()) || is_package(path))
            .collect();
        code.sort();
        code.iter().take(MAX_SIBLINGS).for_each(|path| self.need_within(folder, path));
        if is_python && (code.len() > 1 || folder == self.working_folder) {
            self.needs.push(Need { traced: trace(folder), purpose: Purpose::Imports });
        }
    }
}

/// Goes by the name, without a version such as `3.13t` or `@latest`.
pub(super) fn is_interpreter(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    name.split(|at: char| at.is_ascii_digit() || at == '@')
        .next()
        .is_some_and(|name| INTERPRETERS.contains(&name))
}

fn is_project(folder: &Path) -> bool {
    MANIFESTS.iter().any(|name| folder.join(name).is_file())
}

fn language_of(file: &Path) -> Option<&'static [&'static str]> {
    LANGUAGES.iter().copied().find(|endings| has_ending(file, endings))
}

fn has_ending(file: &Path, endings: &[&str]) -> bool {
    file.extension().and_then(OsStr::to_str).is_some_and(|ending| endings.contains(&ending))
}
