//! `--hide`: patterns, and the search of what the server sees for what they match.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use std::{fmt, fs, io};

use crate::error::PolicyError;
use crate::host_info::Purpose;
use crate::plan::{Access, Plan};
use crate::tilde::expand_home;
use crate::trace::{Kind, trace};

/// Each hidden path is a mount, and bubblewrap takes longer over each than over the one before.
const MAX_HIDDEN: usize = 500;
/// Folders of installed packages. They are large, and have files such as `cacert.pem` that the server needs.
const PACKAGE_FOLDERS: &[&str] = &["node_modules", "site-packages", "dist-packages"];

/// A name, the end of a path, or a whole path. `*` stands for any part of one name, and case is ignored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HidePattern {
    written: String,
    /// In lower case. A whole path starts with the root.
    names: Vec<String>,
    whole: Option<PathBuf>,
}

/// Whose files a folder holds, which decides how it is searched. Where two overlap, the greater applies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    /// The system, a runtime or a package. Only whole paths apply, so only the folders on their way are read.
    Installed,
    OwnCode,
    Granted,
}

impl Scope {
    /// The scope of `path`, which is inside a folder of this one.
    fn at(self, path: &Path) -> Self {
        let is_packages = PACKAGE_FOLDERS.iter().any(|name| path.ends_with(name));
        if self == Self::OwnCode && is_packages { Self::Installed } else { self }
    }

    fn hides(self, plan: &Plan, path: &Path) -> bool {
        let applies = |pattern: &&HidePattern| self != Self::Installed || pattern.whole.is_some();
        plan.hide.iter().filter(applies).any(|pattern| pattern.matches(path))
    }

    fn enters(self, plan: &Plan, folder: &Path) -> bool {
        self != Self::Installed || plan.hide.iter().any(|pattern| pattern.leads_through(folder))
    }
}

/// What is to be hidden, by its real path.
pub type Found = BTreeMap<PathBuf, Kind>;

impl HidePattern {
    /// Reads the values of `--hide`. One that is not a whole path may be a list.
    pub fn parse(values: &[String]) -> Result<Vec<Self>, PolicyError> {
        let is_whole = |value: &str| expand_home(value.as_ref()).is_absolute();
        let each = values.iter().map(|value| value.trim()).flat_map(|value| match is_whole(value) {
            true => vec![value],
            false => value.split(',').map(str::trim).collect(),
        });
        each.map(|text| Self::new(text).map_err(|fault| PolicyError::Hide { pattern: text.into(), fault }))
            .collect()
    }

    fn new(text: &str) -> Result<Self, &'static str> {
        let mut path = expand_home(text.trim_start_matches("**/").trim_end_matches("/**").as_ref());
        if let Some((folder, name)) = path.parent().zip(path.file_name()).filter(|_| path.is_absolute()) {
            path = trace(folder).real.join(name);
        }
        // A pattern that is taken literally by mistake would hide nothing.
        let has_other_syntax =
            text.contains(['?', '[', '{', '!', '\\']) && !(path.is_absolute() && path.exists());
        if has_other_syntax || path.to_string_lossy().contains("**") {
            return Err(
                "the only wildcard is *, which matches within one file name; give each pattern separately",
            );
        }
        let steps = path.components().filter(|step| *step != Component::CurDir);
        let names: Vec<_> = steps.map(|step| lower_case(step.as_os_str())).collect();
        if path.file_name().is_none() || names.iter().any(|name| name == "..") {
            return Err("give a name such as .env, the end of a path such as config/keys, or a whole path");
        }
        Ok(Self { written: text.into(), names, whole: path.is_absolute().then_some(path) })
    }

    /// Whether it matches the absolute `path`.
    pub fn matches(&self, path: &Path) -> bool {
        let mut names = path.iter().rev();
        self.names.iter().rev().all(|pattern| names.next().is_some_and(|name| name_matches(pattern, name)))
    }

    /// Whether it is a whole path that may end below `folder`.
    fn leads_through(&self, folder: &Path) -> bool {
        self.whole.is_some()
            && folder.iter().count() < self.names.len()
            && self.names.iter().zip(folder).all(|(pattern, name)| name_matches(pattern, name))
    }

    /// Whether a match stays one when the folder that holds it is moved.
    #[cfg(target_os = "linux")]
    pub(crate) fn is_one_name(&self) -> bool {
        self.names.len() == 1
    }
}

impl fmt::Display for HidePattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.written)
    }
}

fn lower_case(name: &OsStr) -> String {
    name.to_string_lossy().to_lowercase()
}

fn name_matches(pattern: &str, name: &OsStr) -> bool {
    let name = lower_case(name);
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    between
        .and_then(|name| middle.split('*').try_fold(name, |name, part| Some(name.split_once(part)?.1)))
        .is_some()
}

/// Searches the plan's views. `watch` is called with each folder before that is read.
///
/// The error may reach a guest, so it has the server's name for a path.
pub fn search(plan: &Plan, mut watch: impl FnMut(&Path) -> io::Result<()>) -> io::Result<Found> {
    let mut found = Found::new();
    let roots = roots(plan);
    for (_, root) in roots.iter().filter(|(scope, root)| is_hidden_root(plan, *scope, root)) {
        let kind = trace(root).kind;
        found.extend((kind != Kind::Missing).then(|| (root.clone(), kind)));
    }
    // The server may see what a link leads to without seeing the link.
    let whole = plan.hide.iter().filter_map(|pattern| pattern.whole.clone());
    let mut links: BTreeSet<_> = whole.filter(|path| path.is_symlink()).collect();
    walk(plan, &roots, &mut found, &mut watch, |entry, path, scope| {
        let is_match = scope.hides(plan, path);
        let is_link = is_match && entry.file_type().is_ok_and(|kind| kind.is_symlink());
        links.extend(is_link.then(|| path.to_owned()));
        is_match && !is_link
    })?;
    for link in links {
        if let Some(inner) = plan.files.inner_name(&link)
            && plan.files.covering(&inner).is_some_and(|view| view.access == Access::Write)
        {
            return Err(io::Error::other(format!(
                "--hide cannot keep the server from replacing {}, which is a symbolic link; \
                 hide the file that it leads to instead, or grant its folder with --read",
                inner.display()
            )));
        }
        let target = trace(&link);
        if target.kind != Kind::Missing && plan.files.inner_name(&target.real).is_some() {
            found.insert(target.real, target.kind);
        }
    }
    let shared: BTreeSet<_> =
        found.keys().filter_map(|path| shared_inode(&fs::symlink_metadata(path).ok()?)).collect();
    if !shared.is_empty() {
        walk(plan, &roots, &mut found, &mut |_| Ok(()), |entry, _, _| {
            entry
                .metadata()
                .ok()
                .and_then(|file| shared_inode(&file))
                .is_some_and(|inode| shared.contains(&inode))
        })?;
    }
    if found.len() > MAX_HIDDEN {
        let cure = "hide the folders that hold them, or narrow the patterns";
        return Err(io::Error::other(format!("--hide matches more than {MAX_HIDDEN} files; {cure}")));
    }
    Ok(found)
}

/// Whether the patterns hide `path` though no grant holds it. The disk is not looked at.
pub fn hides_ungranted(plan: &Plan, path: &Path) -> bool {
    let hides_from = |(mut scope, root): (Scope, PathBuf)| {
        let Ok(rest) = path.strip_prefix(&root) else { return false };
        let mut step = root.clone();
        is_hidden_root(plan, scope, &root)
            || rest.iter().any(|name| {
                step.push(name);
                let is_hidden = scope.hides(plan, &step);
                scope = scope.at(&step);
                is_hidden
            })
    };
    roots(plan).into_iter().filter(|(scope, _)| *scope != Scope::Granted).any(hides_from)
}

/// Where a search starts, with the greatest scope last.
fn roots(plan: &Plan) -> Vec<(Scope, PathBuf)> {
    let views = plan.files.views.iter().filter_map(|view| match view.purpose {
        Purpose::Granted => Some((Scope::Granted, view.host.clone())),
        Purpose::System | Purpose::Package | Purpose::Program => Some((Scope::Installed, view.host.clone())),
        _ => None,
    });
    let is_own = |code: &&PathBuf| code.ancestors().fold(Scope::OwnCode, Scope::at) == Scope::OwnCode;
    let own = plan.files.own_code.iter().filter(is_own).map(|code| (Scope::OwnCode, code.clone()));
    let mut roots: Vec<_> = views.chain(own).collect();
    roots.sort();
    roots
}

/// A bare name says nothing of the folders above a root, which the server cannot list. A whole path does.
fn is_hidden_root(plan: &Plan, scope: Scope, root: &Path) -> bool {
    scope.hides(plan, root) || root.ancestors().any(|above| Scope::Installed.hides(plan, above))
}

/// Adds to `found` each entry below the `roots` that `is_hidden`. No link is followed.
fn walk(
    plan: &Plan,
    roots: &[(Scope, PathBuf)],
    found: &mut Found,
    watch: &mut impl FnMut(&Path) -> io::Result<()>,
    mut is_hidden: impl FnMut(&fs::DirEntry, &Path, Scope) -> bool,
) -> io::Result<()> {
    let mut folders: Vec<_> = roots.iter().filter(|(_, root)| root.is_dir()).cloned().collect();
    let is_private = |path: &Path| {
        plan.files.views.iter().any(|view| view.purpose == Purpose::Private && view.host == path)
    };
    let mut searched = BTreeMap::new();
    while let Some((scope, folder)) = folders.pop() {
        if !scope.enters(plan, &folder)
            || found.contains_key(&folder)
            || searched.get(&folder) >= Some(&scope)
        {
            continue;
        }
        searched.insert(folder.clone(), scope);
        let entries = match watch(&folder).and_then(|()| fs::read_dir(&folder)) {
            Ok(entries) => entries,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
            // A server could close a folder in order to keep it from the search, and then open it again.
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                found.insert(folder, Kind::Folder);
                continue;
            }
            Err(cause) => {
                return Err(io::Error::other(format!("--hide cannot search a folder: {cause}")));
            }
        };
        for entry in entries {
            let entry = entry?;
            let (path, is_folder) = (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
            if found.contains_key(&path) || is_hidden(&entry, &path, scope) {
                found.insert(path, if is_folder { Kind::Folder } else { Kind::File });
            } else if is_folder && !is_private(&path) {
                folders.push((scope.at(&path), path));
            }
        }
    }
    Ok(())
}

/// The device and inode of a file that has other names too.
#[cfg(unix)]
fn shared_inode(file: &fs::Metadata) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    (file.is_file() && file.nlink() > 1).then(|| (file.dev(), file.ino()))
}

#[cfg(not(unix))]
fn shared_inode(_file: &fs::Metadata) -> Option<(u64, u64)> {
    None
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names_at_the_end_of_a_path() {
        for (pattern, hidden, shown) in [
            (".env", "/a/b/.ENV", "/a/.env.example"),
            (" x , *.pem", "/a/.b.pem", "/a/b.pem/c"),
            ("**/config/*.yml", "/a/config/b.yml", "/a/config/b/c.yml"),
            ("./keys/", "/a/keys", "/a/monkeys"),
            ("/nowhere/a,b", "/nowhere/a,b", "/x/nowhere/a,b"),
        ] {
            let patterns = HidePattern::parse(&[pattern.into()]).unwrap();
            let hides = |path: &str| patterns.iter().any(|pattern| pattern.matches(path.as_ref()));
            assert!(hides(hidden) && !hides(shown), "{pattern}");
        }
        for mistake in ["", ".", "/", "../a", "*.{pem,key}", "id_?sa", "a/**/b", "!a"] {
            assert!(HidePattern::parse(&[mistake.into()]).is_err(), "{mistake}");
        }
    }
}
