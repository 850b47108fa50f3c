//! Tool definitions that were accepted, and what has changed since.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde_json::Value;

/// Whole tool definitions, by name.
pub type Definitions = BTreeMap<String, Value>;

/// Past this many tools, no more are accepted or reported.
const MAX_TOOLS: usize = 100_000;
const MAX_SHOWN_CHANGES: usize = 20;
const MAX_SHOWN_VALUE: usize = 2000;

/// The tool definitions to hold a server to.
#[derive(Clone, Debug, Default)]
pub struct Pins {
    accepted: Definitions,
    /// Set until one listing has been seen to its end: the tools that it has brought so far.
    accepting: Option<BTreeSet<String>>,
    /// With nothing to compare with, every tool is new, and none is worth a word.
    is_first_use: bool,
    unsaved: bool,
    reported: BTreeSet<String>,
}

/// What a tool's present definition comes to.
pub(crate) struct Review {
    pub accepted: bool,
    /// What to tell the operator, the first time that it differs.
    pub difference: Option<String>,
}

impl Pins {
    /// Only these definitions pass.
    pub fn fixed(accepted: Definitions) -> Self {
        Self { accepted, ..Self::default() }
    }

    /// The server's first listing is accepted on top of `earlier`, and after that only those pass.
    pub fn accepting(earlier: Definitions) -> Self {
        let is_first_use = earlier.is_empty();
        Self { is_first_use, unsaved: is_first_use, accepting: Some(BTreeSet::new()), ..Self::fixed(earlier) }
    }

    pub(crate) fn review(&mut self, name: &str, definition: &[u8]) -> Review {
        let Ok(definition) = serde_json::from_slice::<Value>(definition) else {
            return self.reject(name, || "its definition is not plain JSON.".to_owned());
        };
        let is_first_sight = self
            .accepting
            .as_mut()
            .is_some_and(|seen| seen.len() < MAX_TOOLS && seen.insert(name.to_owned()));
        let pinned = self.accepted.get(name);
        if pinned == Some(&definition) {
            return Review { accepted: true, difference: None };
        }
        if !is_first_sight {
            let pinned = pinned.cloned();
            return self.reject(name, || describe(pinned.as_ref(), &definition));
        }
        let difference = (!self.is_first_use)
            .then(|| format!("Accepted tool '{name}': {}", describe(pinned, &definition)));
        self.accepted.insert(name.to_owned(), definition);
        self.unsaved = true;
        Review { accepted: true, difference }
    }

    /// Ends a page of a listing, and gives the definitions if they need storing.
    pub(crate) fn end_page(&mut self, is_last: bool) -> Option<Definitions> {
        if is_last {
            self.accepting = None;
        }
        std::mem::take(&mut self.unsaved).then(|| self.accepted.clone())
    }

    fn reject(&mut self, name: &str, why: impl FnOnce() -> String) -> Review {
        let is_news = self.reported.len() < MAX_TOOLS && self.reported.insert(name.to_owned());
        let difference =
            is_news.then(|| format!("Tool '{name}' is hidden until --pin-update accepts it: {}", why()));
        Review { accepted: false, difference }
    }
}

fn describe(pinned: Option<&Value>, present: &Value) -> String {
    let mut changes = Vec::new();
    compare("", pinned.or(Some(&Value::Object(serde_json::Map::new()))), Some(present), &mut changes);
    let mut text = String::from(if pinned.is_some() { "it has changed." } else { "it is new." });
    for change in changes.iter().take(MAX_SHOWN_CHANGES) {
        let _ = write!(text, "\n  {change}");
    }
    if changes.len() > MAX_SHOWN_CHANGES {
        let _ = write!(text, "\n  and {} more", changes.len() - MAX_SHOWN_CHANGES);
    }
    text
}

/// The depth is bounded by `serde_json`'s own limit on nesting.
fn compare(pointer: &str, old: Option<&Value>, new: Option<&Value>, changes: &mut Vec<String>) {
    if let (Some(Value::Object(old)), Some(Value::Object(new))) = (old, new) {
        for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
            compare(&format!("{pointer}/{}", key.escape_debug()), old.get(key), new.get(key), changes);
        }
    } else if old != new {
        let (old, new) = (old.map(Value::to_string), new.map(Value::to_string));
        let pairs = old.iter().zip(&new).flat_map(|(old, new)| old.bytes().zip(new.bytes()));
        // What is shown must hold the change, however long the text before it.
        let skipped = pairs.take_while(|(old, new)| old == new).count().saturating_sub(MAX_SHOWN_VALUE / 4);
        for (sign, value) in [('-', old), ('+', new)] {
            let Some(value) = value else { continue };
            let rest = &value[value.floor_char_boundary(skipped)..];
            let shown = &rest[..rest.floor_char_boundary(MAX_SHOWN_VALUE)];
            let lead = if rest.len() < value.len() { "…" } else { "" };
            let cut = if shown.len() < rest.len() { "… (cut short)" } else { "" };
            changes.push(format!("{sign} {pointer}: {lead}{shown}{cut}"));
        }
    }
}
