//! Restricting patterns that match no tool, and the tools that they were probably meant for.
//!
//! A mistyped allow list closes too much, which its author soon notices. A mistyped deny list closes nothing, which
//! nobody notices. So a restricting pattern that matches no tool is taken to mean the tools that it nearly matches.

use std::fmt;

use super::{Glob, Rules};
use crate::wire::message::fold;

/// Longer names are not typed by hand, and comparing them would be slow.
const MAX_LENGTH: usize = 128;

/// A pattern in `deny`, `confirm` or a further check that matches none of a server's tools.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unmatched {
    /// Where it was given, in the user's words.
    pub source: &'static str,
    /// The pattern.
    pub pattern: Glob,
    /// The tools that it is a near miss of. It may be near none.
    pub meant: Vec<String>,
}

impl fmt::Display for Unmatched {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} '{}' matches no tool", self.source, self.pattern)
    }
}

impl Rules {
    /// The restricting patterns that match none of `tools`, which must be all that the server has.
    pub fn unmatched<'a>(&self, tools: impl Iterator<Item = &'a str> + Clone) -> Vec<Unmatched> {
        let matches_none = |pattern: &Glob| !tools.clone().any(|tool| pattern.matches_folded(&fold(tool)));
        let nearest = |pattern: &Glob| {
            let near: Vec<_> =
                tools.clone().filter_map(|tool| Some((distance(pattern, tool)?, tool))).collect();
            let least = near.iter().map(|(distance, _)| *distance).min();
            near.into_iter()
                .filter(|(distance, _)| Some(*distance) == least)
                .map(|(_, tool)| tool.into())
                .collect()
        };
        let unmatched =
            self.restricting().filter(|(_, pattern)| !pattern.is_universal() && matches_none(pattern));
        unmatched
            .map(|(source, pattern)| Unmatched { source, pattern: pattern.clone(), meant: nearest(pattern) })
            .collect()
    }

    /// Whether there is any pattern that could be [`unmatched`](Self::unmatched).
    pub(crate) fn restricts_by_name(&self) -> bool {
        self.restricting().next().is_some()
    }

    /// Whether some restricting pattern may be a mistyped form of `tool`. Only the list of tools can tell.
    pub(crate) fn may_mistype(&self, tool: &str) -> bool {
        self.restricting().any(|(_, pattern)| {
            !pattern.matches_folded(&fold(tool.trim())) && distance(pattern, tool).is_some()
        })
    }

    fn restricting(&self) -> impl Iterator<Item = (&'static str, &Glob)> {
        let checks = self.checks.iter().map(|rule| ("an argument rule for", rule.tools()));
        let lists =
            [("--deny", &self.deny[..]), ("--confirm-tool", &self.confirm[..])].into_iter().chain(checks);
        lists.flat_map(|(source, patterns)| patterns.iter().map(move |pattern| (source, pattern)))
    }
}

/// How many typing mistakes lie between `pattern` and `tool`, if they are few enough for a near miss.
///
/// Letter case, separators, the order of words and a client's prefix (`mcp__files__`) count as no mistake at all.
fn distance(pattern: &Glob, tool: &str) -> Option<usize> {
    let pattern = pattern.as_str();
    if pattern.len().max(tool.len()) > MAX_LENGTH {
        return None;
    }
    let unprefixed = pattern.rsplit("__").next()?.rsplit(['.', '/', ':']).next()?;
    let (typed, name) = (letters(pattern), letters(tool));
    if letters(unprefixed) == name || sorted_words(pattern) == sorted_words(tool) {
        return Some(0);
    }
    // In a short name, one letter more or less is usually another word.
    let tolerance = match (pattern.replace('*', "").len(), typed.contains(&'*')) {
        (0..4, _) | (4, true) => 0,
        (..10, _) => 1,
        _ => 2,
    };
    Some(edit_distance(&typed, &name)).filter(|&distance| distance <= tolerance)
}

fn letters(name: &str) -> Vec<char> {
    fold(name).chars().filter(|&character| character.is_alphanumeric() || character == '*').collect()
}

fn sorted_words(name: &str) -> Vec<String> {
    let mut words: Vec<_> = name.split(['_', '-', ' ', '.']).map(fold).collect();
    words.sort_unstable();
    words
}

/// The fewest insertions, deletions, replacements and swaps of neighbours after which `pattern` matches `name`.
/// This is the usual table for edit distance, in which a `*` takes any run of characters for free.
fn edit_distance(pattern: &[char], name: &[char]) -> usize {
    let mut rows = [(); 3].map(|()| Vec::from_iter(0..=name.len()));
    for (i, &wanted) in pattern.iter().enumerate() {
        rows.rotate_left(1);
        let [before, above, row] = &mut rows;
        row[0] = above[0] + usize::from(wanted != '*');
        for (j, &found) in name.iter().enumerate() {
            row[j + 1] = match wanted {
                '*' => above[j + 1].min(row[j]),
                _ => (above[j] + usize::from(wanted != found)).min(above[j + 1] + 1).min(row[j] + 1),
            };
            if i > 0 && j > 0 && wanted == name[j - 1] && pattern[i - 1] == found {
                row[j + 1] = row[j + 1].min(before[j - 1] + 1);
            }
        }
    }
    rows[2][name.len()]
}
