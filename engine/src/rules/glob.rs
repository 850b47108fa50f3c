//! Names with `*` in them.

use std::fmt;
use std::sync::Arc;

use crate::wire::message::fold;

/// A name in which `*` stands for any run of characters. Nothing else is special.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Glob {
    pattern: String,
    folded: String,
    /// Lists of which a name must match one pattern each, besides this pattern.
    within: Vec<Arc<[Glob]>>,
}

impl Glob {
    /// One pattern.
    pub fn new(pattern: &str) -> Self {
        Self { pattern: pattern.to_owned(), folded: fold(pattern), within: Vec::new() }
    }

    /// The patterns of a comma-separated list. Spaces around them and empty entries are dropped.
    pub fn list(list: &str) -> Vec<Self> {
        list.split(',').map(str::trim).filter(|pattern| !pattern.is_empty()).map(Self::new).collect()
    }

    /// The list that opens only what both of these open. `None` opens everything.
    pub fn intersection(outer: Option<&[Self]>, inner: Option<&[Self]>) -> Option<Vec<Self>> {
        let (Some(outer), Some(inner)) = (outer, inner) else { return outer.or(inner).map(<[Self]>::to_vec) };
        let (outer, mut inner) = (Arc::<[Self]>::from(outer), inner.to_vec());
        inner.iter_mut().for_each(|glob| glob.within.push(outer.clone()));
        Some(inner)
    }

    /// Whether all of `name` matches.
    pub fn matches(&self, name: &str) -> bool {
        matches(&self.pattern, name)
            && self.within.iter().all(|list| list.iter().any(|glob| glob.matches(name)))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.pattern
    }

    /// Whether it matches every name.
    pub(crate) fn is_universal(&self) -> bool {
        self.pattern == "*"
    }

    pub(crate) fn matches_folded(&self, folded_name: &str) -> bool {
        matches(&self.folded, folded_name)
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.pattern)
    }
}

/// Taking the first place where each middle part fits is never wrong, so nothing is tried twice.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    name.strip_prefix(first)
        .and_then(|name| name.strip_suffix(last))
        .and_then(|name| middle.split('*').try_fold(name, |name, part| Some(name.split_once(part)?.1)))
        .is_some()
}
