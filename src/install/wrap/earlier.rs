//! The flags of an entry that is wrapped already, which `--force` replaces.

use mcpwire_sandbox::shell_path;

use super::Change;
use crate::install::entry::Entry;
use crate::text::visible;

/// `install` writes these by itself, or they restrict nothing.
const UNREMARKABLE: &[&str] = &["--name", "--search-path", "--header-env"];
/// Their values may be credentials.
const PRIVATE: &[&str] = &["--env", "--header", "--proxy", "--otlp"];

/// A flag, and its value if it takes one.
pub type Control<'a> = (&'a str, Option<&'a str>);

pub fn controls(entry: &Entry) -> Vec<Control<'_>> {
    entry.launch().map(|launch| pairs(launch.controls().iter().copied())).unwrap_or_default()
}

/// Names the flags that the change takes away, since one of them may be what kept a server or a client in check.
pub fn report_dropped(change: &Change) {
    let kept = pairs(change.controls.iter().map(String::as_str));
    let mut dropped = controls(&change.entry);
    dropped.retain(|control| !kept.contains(control) && !UNREMARKABLE.contains(&control.0));
    if super::passing::may_sandbox(&change.controls) {
        dropped.retain(|(flag, _)| *flag != "--sandbox");
    }
    let words =
        dropped.iter().flat_map(|&(flag, value)| [Some(flag), value.filter(|_| !PRIVATE.contains(&flag))]);
    let words: Vec<_> = words.flatten().map(shell_path).collect();
    if !words.is_empty() {
        eprintln!("'{}' no longer has: {}", visible(&change.entry.name), visible(&words.join(" ")));
    }
}

pub fn pairs<'a>(words: impl Iterator<Item = &'a str>) -> Vec<Control<'a>> {
    let (mut words, mut pairs) = (words.peekable(), Vec::new());
    while let Some(word) = words.next() {
        pairs.push(match word.split_once('=') {
            Some((flag, value)) => (flag, Some(value)),
            None => (word, words.next_if(|next| !next.starts_with('-'))),
        });
    }
    pairs
}
