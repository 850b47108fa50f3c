//! Finding the script that an interpreter is asked to run, and the code that belongs with it.
//!
//! A script often lies among its author's documents and `.env` files, so its folder is never opened whole.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::finder::{Finder, Need, Purpose};
use crate::trace::{Kind, trace};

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
/// The parts of `/usr` where people put programs of their own.
const LOCAL_CODE: &[&str] = &["/usr/local", "/usr/src"];
/// A folder with more loose source files than this is not one program.
const MAX_SIBLINGS: usize = 200;

/// What an interpreter's option takes as the next word.
enum Takes {
    Nothing,
    /// A value that is no program.
    Setting,
    /// A file to load before the script.
    Library,
    /// The program's text, its module or its jars, in place of a script.
    Code,
    Module,
    ClassPath,
    /// Only a source file's ending tells the script from this option's value.
    Unknown,
}

impl Takes {
    fn of(interpreter: &str, option: &str) -> Self {
        let (is_shell, is_python) = (interpreter.ends_with("sh"), interpreter.starts_with("py"));
        match option {
            "-cp" | "-classpath" | "--class-path" => Self::ClassPath,
            "--eval" | "--print" => Self::Code,
            "--require" | "--import" | "--loader" => Self::Library,
            "--env-file" | "--config" => Self::Setting,
            _ if option.contains('=') || option.starts_with("--no-") => Self::Nothing,
            _ if option.starts_with("--") => Self::Unknown,
            _ if interpreter == "java" => Self::Nothing,
            // Short options may be joined, as in `-um`, and the last takes the value.
            _ => match option.as_bytes() {
                [_, b'm', _, ..] if is_python => Self::Code,
                [_, b'X' | b'W' | b'I' | b'M', _, ..] => Self::Nothing,
                [.., b'm'] if is_python => Self::Module,
                [.., b'c'] => Self::Code,
                [.., b'X' | b'W'] if is_python => Self::Setting,
                [.., b'o' | b'O'] if is_shell => Self::Setting,
                _ if is_python || is_shell => Self::Nothing,
                [.., b'e' | b'E' | b'p'] => Self::Code,
                [_, b'r'] => Self::Library,
                [_, b'I' | b'C' | b'd'] => Self::Setting,
                _ => Self::Nothing,
            },
        }
    }
}

impl Finder<'_> {
    /// If `program` is an interpreter, adds the script among its `arguments`.
    pub fn add_script(&mut self, program: &Path, arguments: &[OsString]) {
        if !is_interpreter(program) {
            return;
        }
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            let Some(option) = word.to_str().filter(|word| word.starts_with('-')) else {
                // Whatever follows the script is data, which must stay closed.
                if self.add_source(&self.working_folder.join(word)) || word != "run" {
                    return;
                }
                continue;
            };
            let value = words.as_slice().first().map_or(OsStr::new(""), OsString::as_os_str);
            let path = self.working_folder.join(value);
            match Takes::of(&name, option) {
                Takes::Nothing => continue,
                Takes::Code => return,
                Takes::Module => return self.add_module(value),
                Takes::ClassPath => {
                    let folder = self.working_folder;
                    let jars = env::split_paths(value).filter(|entry| language_of(entry).is_some());
                    return jars.for_each(|jar| _ = self.add_source(&folder.join(jar)));
                }
                Takes::Library => _ = self.add_source(&path),
                Takes::Unknown if language_of(&path).is_some() => continue,
                Takes::Unknown if path.exists() => return,
                Takes::Setting | Takes::Unknown => {}
            }
            words.next();
        }
    }

    fn add_module(&mut self, module: &OsStr) {
        let module = module.to_string_lossy();
        let top = self.working_folder.join(module.split('.').next().unwrap_or_default());
        let whole = self.working_folder.join(module.replace('.', "/"));
        if top.with_extension("py").is_file() {
            self.add_source(&top.with_extension("py"));
        } else if whole.with_extension("py").is_file() || whole.join("__main__.py").is_file() {
            // A package needs no `__init__.py`.
            self.need_within(self.working_folder, &top);
            self.add_siblings(self.working_folder, &["py"]);
        }
    }

    /// Adds a script or a project, and says whether `path` is one.
    fn add_source(&mut self, path: &Path) -> bool {
        let traced = trace(path);
        match traced.kind {
            Kind::Missing => false,
            Kind::Folder => is_project(&traced.real) && self.add_code_in(&traced.real),
            // A link named like a script must not make a file of another kind readable.
            Kind::File if language_of(path).is_some() && language_of(&traced.real).is_none() => false,
            Kind::File => {
                self.need(path, Purpose::Program);
                self.add_code_around(&traced.real);
                true
            }
        }
    }

    /// Adds what `script` may import.
    pub fn add_code_around(&mut self, script: &Path) {
        let Some(folder) = script.parent() else { return };
        if script.starts_with("/usr") {
            // All of it is open already, but `--hide` must know which part is the server's.
            let is_local = |above: &&Path| LOCAL_CODE.iter().any(|top| above.starts_with(top));
            let own = folder.ancestors().take_while(is_local).find(|above| is_project(above));
            let own = own.or(Some(folder).filter(is_local)).filter(|_| language_of(script).is_some());
            return own.into_iter().for_each(|own| self.need(own, Purpose::Program));
        }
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
    pub fn add_code_in(&mut self, project: &Path) -> bool {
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

    pub fn add_siblings(&mut self, folder: &Path, language: &[&str]) {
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
pub fn is_interpreter(program: &Path) -> bool {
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
