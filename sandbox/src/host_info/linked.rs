//! Packages that are installed as links to their source: `pip install -e`, npm workspaces and `npm link`.
//!
//! Whoever can write such a link chooses what is opened. So only a project's code is, and no link is believed if
//! it was fetched or the server could have made it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::finder::{Finder, Need, Purpose};
use crate::trace::trace;

const PYTHON_MANIFESTS: &[&str] = &["pyproject.toml", "setup.py", "setup.cfg"];

impl Finder<'_> {
    /// Follows the links in the library folders that are needed so far, but not those in `untrusted`.
    pub fn add_linked_packages(&mut self, untrusted: &[PathBuf]) {
        let is_trusted = |folder: &Path| {
            !untrusted.iter().any(|other| folder.starts_with(other) || other.starts_with(folder))
        };
        for packages in self.python_libraries().iter().filter(|folder| is_trusted(folder)) {
            entries(packages)
                .flat_map(|file| editable_paths(&file))
                .for_each(|path| self.add_editable(&path));
        }
        // A linked package has links of its own, so the list grows as it is read.
        let (mut seen, mut next) = (BTreeSet::new(), 0);
        while let Some(modules) = self.needs.get(next).map(|need| need.traced.real.clone()) {
            next += 1;
            if modules.ends_with("node_modules") && is_trusted(&modules) && seen.insert(modules.clone()) {
                self.add_workspaces(&modules);
            }
        }
    }

    /// The folders of the virtualenv if there is one, or else of the Python that is run.
    fn python_libraries(&self) -> Vec<PathBuf> {
        let needed = || {
            self.needs.iter().filter(|need| need.purpose == Purpose::Program).map(|need| &need.traced.real)
        };
        let beside = |name: &str| -> BTreeSet<_> {
            needed().filter(|path| path.ends_with(name)).map(|path| path.with_file_name("lib")).collect()
        };
        let mut libraries = beside("pyvenv.cfg");
        if libraries.is_empty() {
            libraries = beside("lib");
            let is_systems = |path: &PathBuf| path.starts_with("/usr") && is_named(path, "python");
            libraries.extend(needed().any(is_systems).then(|| "/usr/local/lib".into()));
        }
        let versions =
            libraries.iter().flat_map(|folder| entries(folder)).filter(|folder| is_named(folder, "python"));
        versions
            .flat_map(|version| ["site-packages", "dist-packages"].map(|name| version.join(name)))
            .collect()
    }

    /// `path` is a folder to import from, a package, or a module without its ending.
    fn add_editable(&mut self, path: &Path) {
        let real = trace(path).real;
        let is_project = |folder: &&Path| PYTHON_MANIFESTS.iter().any(|name| folder.join(name).is_file());
        let Some(project) =
            real.ancestors().take(3).find(is_project).filter(|folder| !self.is_too_wide(folder))
        else {
            return;
        };
        if real == project {
            self.add_siblings(project, &["py"]);
            self.needs.push(Need { traced: trace(path), purpose: Purpose::Imports });
        } else if real.ends_with("src") || real.join("__init__.py").is_file() {
            self.need(path, Purpose::Program);
        } else if real.is_dir() {
            self.add_siblings(&real, &["py"]);
        } else {
            self.need_within(project, real.with_extension("py"));
        }
    }

    fn add_workspaces(&mut self, modules: &Path) {
        let scoped = entries(modules).filter(|scope| is_named(scope, "@")).flat_map(|scope| entries(&scope));
        for link in entries(modules).chain(scoped).filter(|package| package.is_symlink()) {
            let (package, manifest) = (trace(&link).real, trace(&link.join("package.json")));
            // pnpm links every package, to a place that is open already.
            if !package.starts_with(modules)
                && manifest.real == package.join("package.json")
                && manifest.real.is_file()
            {
                // The manifest brings the links on the way to it.
                self.needs.push(Need { traced: manifest, purpose: Purpose::Program });
                self.add_code_in(&package);
            }
        }
    }
}

/// The paths in a `.pth` file, or in the finder that setuptools writes for a project with no `src` folder.
fn editable_paths(file: &Path) -> Vec<PathBuf> {
    let is_list = file.extension().is_some_and(|ending| ending == "pth");
    let text = (is_list || is_named(file, "__editable___"))
        .then(|| fs::read_to_string(file).ok())
        .flatten()
        .unwrap_or_default();
    let paths: Vec<_> = match is_list {
        true => text.lines().map(str::trim).collect(),
        false => text
            .lines()
            .filter(|line| line.starts_with("MAPPING"))
            .flat_map(|line| line.split(['\'', '"']))
            .collect(),
    };
    paths.into_iter().map(PathBuf::from).filter(|path| path.is_absolute()).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_named(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}
