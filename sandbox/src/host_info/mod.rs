//! The facts about this machine that a plan depends on. Gathering them here keeps I/O out of planning.

mod finder;
mod linked;
mod program;
mod script;

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use finder::Finder;
pub use finder::{Need, Purpose};
pub use program::interpreter_of;

use crate::backend::Backend;
use crate::environment::{Variables, extended_path, value_of};
use crate::process::find_program;
use crate::tilde::{below_home, expand_argument, expand_home, split_option};
use crate::trace::{Traced, trace};
use crate::{Network, Policy, SpawnError};
use crate::{git, system};

/// The facts that a plan is made from. Lists named as in [`Policy`] are in the policy's order.
#[derive(Default)]
pub struct HostInfo {
    pub working_folder: PathBuf,
    /// The user's home folder, as written and as it really is.
    pub home: Option<(PathBuf, PathBuf)>,
    /// Our own environment.
    pub inherited: Variables,
    pub grants: Vec<Traced>,
    pub private_files: Vec<Traced>,
    pub variable_files: Vec<Traced>,
    pub private_folders: Vec<Traced>,
    pub needs: Vec<Need>,
    /// The needs that are parts of an installed runtime or a virtualenv.
    pub runtimes: Vec<PathBuf>,
    /// The file to run, in a folder named without links.
    pub program: PathBuf,
    /// The folders of `PATH`, each as written and as it really is.
    pub path: Vec<(PathBuf, PathBuf)>,
    pub path_arguments: Vec<PathArgument>,
    /// Each granted git worktree, with the folder that holds its history.
    pub worktrees: Vec<(PathBuf, PathBuf)>,
    /// The files that git needs in the server's home, by their names there, if the server could use git.
    pub git_files: Vec<(PathBuf, Vec<u8>)>,
}

/// An argument of the server's that looks like a path.
pub struct PathArgument {
    /// Its place in the command.
    pub index: usize,
    /// The `--option=` before it, if any.
    pub option: String,
    /// With `~` expanded.
    pub typed: PathBuf,
    /// What followed the `~`, if there was one.
    pub in_home: Option<PathBuf>,
    pub traced: Traced,
    pub parent_exists: bool,
}

/// What a command needs that cannot be told from its words.
#[derive(Default)]
pub struct ExtraNeeds {
    /// The folder of a fetched package.
    pub package: Option<PathBuf>,
    /// The name of the program that will take this one's place once it is fetched.
    pub final_program: Option<PathBuf>,
    /// Programs that the command will look for on `PATH`.
    pub programs: Vec<OsString>,
    pub files: Vec<PathBuf>,
    /// Whether it is the server itself, which may commit in the user's name, and not a package manager.
    pub is_server: bool,
}

impl HostInfo {
    pub fn gather(policy: &Policy, extras: &ExtraNeeds, backend: &Backend) -> Result<Self, SpawnError> {
        let working_folder = trace(&policy.working_folder).real;
        let traced = |path: &PathBuf| trace(&working_folder.join(path));
        let inherited: Variables = env::vars_os().collect();
        let variable = |name| value_of(&policy.variables, name).or_else(|| value_of(&inherited, name));
        let home = env::home_dir().map(|home| (home.clone(), traced(&home).real));
        let own_path = extended_path(&inherited, &policy.search_path);
        let path =
            extended_path(&[inherited.clone(), policy.variables.clone()].concat(), &policy.search_path);
        let mut finder = Finder {
            path: &path,
            own_path: &own_path,
            working_folder: &working_folder,
            home: home.as_ref().map(|(_, real)| real.clone()),
            needs: Vec::new(),
            runtimes: Vec::new(),
            program_folders: Vec::new(),
        };

        for path in system::paths(policy.network == Network::All) {
            finder.need(&path, Purpose::System);
        }
        if !backend.has_own_root() {
            // git exits if this file exists and cannot be read.
            finder.need(git::SYSTEM_SETTINGS.as_ref(), Purpose::System);
        }
        for paths in system::CERTIFICATE_VARIABLES.iter().filter_map(|name| variable(name)) {
            let paths = env::split_paths(paths).filter(|path| path.is_absolute());
            paths.for_each(|path| finder.need(&path, Purpose::System));
        }
        if let Some(folder) = &extras.package {
            finder.needs.push(Need { traced: traced(folder), purpose: Purpose::Package });
        }
        extras.files.iter().for_each(|file| finder.need(file, Purpose::Program));

        let written_home = home.as_ref().map_or(Path::new("~"), |(written, _)| written);
        let command: Vec<_> = policy.command.iter().map(|word| expand_argument(word, written_home)).collect();
        let (name, arguments) = command.split_first().ok_or(SpawnError::NoCommand)?;
        let program = finder.add_program(&on_host(policy, name))?;
        finder.add_script(extras.final_program.as_ref().unwrap_or(&program), arguments);
        for name in &extras.programs {
            // These are optional: the command itself reports one that it needs and cannot find.
            let _ = finder.add_program(name);
        }

        finder.add_java(&program, variable("JAVA_HOME"));
        let grants: Vec<_> = policy.grants.iter().map(|grant| traced(&grant.host)).collect();
        let writable = policy.grants.iter().zip(&grants).filter(|(grant, _)| grant.writable);
        let writable: Vec<_> = writable.map(|(_, traced)| traced.real.clone()).collect();
        finder.add_linked_packages(
            &writable
                .iter()
                .cloned()
                .chain(extras.package.iter().map(|folder| traced(folder).real))
                .collect::<Vec<_>>(),
        );
        let repositories = grants.iter().map(|grant| &grant.real).filter(|path| path.join(".git").exists());
        let git_folder = writable.iter().chain(repositories).find(|path| extras.is_server && path.is_dir());
        let git_files = git_folder.and_then(|folder| {
            // It runs unconfined, so it must not be a program that the server could have written.
            let git = find_program("git".as_ref(), &own_path, "/".as_ref()).ok()?;
            (!git::is_changeable(&git, &writable)).then(|| git::home_files(&git, folder, &writable))?
        });

        let folders = finder.program_folders.iter().cloned().chain(env::split_paths(finder.path));
        let path = folders.filter(|folder| folder.is_absolute()).map(|folder| {
            let real = trace(&folder).real;
            (folder, real)
        });
        Ok(Self {
            worktrees: grants
                .iter()
                .filter_map(|it| Some((it.real.clone(), git::shared_git_folder(&it.real)?)))
                .collect(),
            git_files: git_files.unwrap_or_default(),
            grants,
            private_files: policy.private_files.iter().map(traced).collect(),
            variable_files: policy.variable_files.iter().map(traced).collect(),
            private_folders: policy.private_folders.iter().chain(&policy.package_cache).map(traced).collect(),
            program: (program.parent().zip(program.file_name()))
                .map_or(program.clone(), |(folder, name)| trace(folder).real.join(name)),
            path: path.collect(),
            path_arguments: (policy.command.iter().enumerate().skip(1))
                .filter_map(|(index, argument)| PathArgument::read(index, argument, &working_folder))
                .collect(),
            needs: finder.needs,
            runtimes: finder.runtimes,
            inherited,
            home,
            working_folder,
        })
    }
}

impl PathArgument {
    fn read(index: usize, argument: &OsStr, working_folder: &Path) -> Option<Self> {
        let (option, value) = split_option(argument.to_str()?)?;
        if value.is_empty() || value.contains("://") || value.contains('\n') {
            return None;
        }
        let (typed, in_home) = (expand_home(value.as_ref()), below_home(value.as_ref()).map(Into::into));
        let traced = trace(&working_folder.join(&typed));
        let parent_exists = traced.real.parent().is_some_and(Path::is_dir);
        Some(Self { index, option: option.into(), typed, in_home, traced, parent_exists })
    }
}

/// A program may be named as the server will see it, under a `--mount`.
fn on_host(policy: &Policy, name: &OsStr) -> OsString {
    let mounted = policy.grants.iter().find_map(|grant| {
        let rest = Path::new(name).strip_prefix(grant.inner.as_ref()?).ok()?;
        Some(grant.host.iter().chain(rest).collect::<PathBuf>())
    });
    mounted.map_or_else(|| name.into(), PathBuf::into_os_string)
}
