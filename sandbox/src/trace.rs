//! Following a path link by link.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// Linux gives up at the same count.
const MAX_LINKS: usize = 40;

/// Where a path leads, and how it gets there.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Traced {
    /// The place, with no link or `..` in its name.
    pub real: PathBuf,
    pub kind: Kind,
    /// The links on the way, which an empty root needs for the first name to work.
    pub links: Vec<Link>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Missing,
    File,
    Folder,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    pub at: PathBuf,
    pub target: PathBuf,
}

/// Follows the absolute `path`, whose end need not exist.
pub fn trace(path: &Path) -> Traced {
    let mut traced = Traced::default();
    traced.follow(path);
    traced.kind = match fs::symlink_metadata(&traced.real) {
        Ok(found) if found.is_dir() => Kind::Folder,
        Ok(found) if !found.is_symlink() => Kind::File,
        _ => Kind::Missing,
    };
    traced
}

/// Where `path` leads, or will once it exists, and the place of each link on the way.
pub fn follow_links(path: &Path) -> (PathBuf, Vec<PathBuf>) {
    let Traced { real, links, .. } = trace(std::path::absolute(path).as_deref().unwrap_or(path));
    (real, links.into_iter().map(|link| link.at).collect())
}

impl Traced {
    fn follow(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(self.real.pop()),
                Component::RootDir | Component::Prefix(_) => self.real.push(component),
                Component::Normal(name) => {
                    self.real.push(name);
                    if self.links.len() < MAX_LINKS
                        && let Ok(target) = fs::read_link(&self.real)
                    {
                        self.links.push(Link { at: self.real.clone(), target: target.clone() });
                        self.real.pop();
                        self.follow(&target);
                    }
                }
            }
        }
    }
}
