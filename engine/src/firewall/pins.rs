//! Holding one server to its pinned definitions, and accepting new ones while that is allowed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::Arc;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::action::{Action, Save};
use crate::output::Output;
use crate::rules::{Definitions, Match, Pin, PinMode, Pins, Section};

/// Past this many in a section, no more are accepted or reported.
const MAX_DEFINITIONS: usize = 100_000;
/// A client chooses which pages are read, and each new one is a write to the pin file.
const MAX_PAGES: usize = 1000;
const MAX_FORMS: usize = 16;
const MAX_SHOWN_CHANGES: usize = 20;
const MAX_SHOWN_VALUE: usize = 2000;

pub(crate) struct PinState {
    /// What this state began as, to tell whether new rules bring other pins.
    pub source: Arc<Pins>,
    accepted: Definitions,
    /// The sections that still accept what they are shown, each with the names that it has been shown so far.
    /// A name is accepted only at its first sight, or a server could change it back and forth within one listing.
    accepting: BTreeMap<Section, BTreeSet<String>>,
    unsaved: Definitions,
    reported: BTreeSet<(Section, String)>,
}

/// What a present definition comes to.
pub(super) struct Review {
    pub result: Match,
    /// What to tell the operator, the first time that it differs.
    pub notice: Option<String>,
}

impl PinState {
    pub fn new(source: Arc<Pins>) -> Self {
        let accepts = |section: &Section| match source.mode {
            PinMode::Frozen => false,
            PinMode::FirstUse => *section == Section::Pages || !source.accepted.contains_key(section),
            PinMode::Update | PinMode::Extend => true,
        };
        let sections = [Section::Tools, Section::Prompts, Section::Instructions, Section::Pages];
        let accepting =
            sections.into_iter().filter(accepts).map(|section| (section, BTreeSet::new())).collect();
        let accepted = source.accepted.clone();
        Self { source, accepted, accepting, unsaved: Definitions::new(), reported: BTreeSet::new() }
    }

    /// Judges the JSON in `definition`, which the server has shown under that protocol revision.
    pub(super) fn review(
        &mut self,
        section: Section,
        name: &str,
        definition: &[u8],
        revision: Option<&str>,
    ) -> Review {
        let Ok(mut definition) = serde_json::from_slice(definition) else {
            return self.reject(section, name, || "its definition is not plain JSON.".to_owned());
        };
        if section == Section::Pages {
            digest_texts(&mut definition);
        }
        let present = Pin { revision: revision.map(String::from), definition };
        let forms = self.accepted.get(&section).and_then(|all| all.get(name)).map_or(&[][..], Vec::as_slice);
        let limit = if section == Section::Pages { MAX_PAGES } else { MAX_DEFINITIONS };
        let may_accept = (forms.is_empty() || self.source.mode != PinMode::FirstUse)
            && self
                .accepting
                .get_mut(&section)
                .is_some_and(|seen| seen.len() < limit && seen.insert(name.into()));
        let closest = forms.iter().map(|form| form.compare(&present)).min_by_key(|result| match result {
            Match::Same => 0,
            Match::Without(members) => 1 + members.len(),
            Match::Different => usize::MAX,
        });
        let pinned =
            || forms.iter().rfind(|form| form.revision == present.revision).or(forms.last()).cloned();
        match closest.unwrap_or(Match::Different) {
            Match::Same => Review { result: Match::Same, notice: None },
            _ if may_accept => self.accept(section, name, pinned(), present),
            Match::Different => {
                let pinned = pinned();
                self.reject(section, name, || describe(pinned.as_ref(), &present))
            }
            result => Review { result, notice: None },
        }
    }

    fn accept(&mut self, section: Section, name: &str, pinned: Option<Pin>, present: Pin) -> Review {
        // With nothing to compare with, everything is new, and nothing is worth a word.
        let is_news = self.source.mode != PinMode::FirstUse && self.source.accepted.contains_key(&section);
        let notice = is_news.then(|| {
            let title = title(section, name);
            format!(
                "Accepted {}{}: {}",
                title[..1].to_lowercase(),
                &title[1..],
                describe(pinned.as_ref(), &present)
            )
        });
        let forms = self.accepted.entry(section).or_default().entry(name.into()).or_default();
        if self.source.mode == PinMode::Update {
            forms.retain(|form| form.revision.is_some() && form.revision != present.revision);
        }
        forms.drain(..forms.len().saturating_sub(MAX_FORMS - 1));
        forms.push(present);
        self.unsaved.entry(section).or_default().insert(name.into(), forms.clone());
        Review { result: Match::Same, notice }
    }

    fn reject(&mut self, section: Section, name: &str, why: impl FnOnce() -> String) -> Review {
        let is_news = self.reported.len() < MAX_DEFINITIONS && self.reported.insert((section, name.into()));
        let notice =
            || format!("{} is hidden until --pin-update accepts it: {}", title(section, name), why());
        Review { result: Match::Different, notice: is_news.then(notice) }
    }

    /// Notes that all of a section has been seen, so that whatever else comes is new. An empty one is pinned too.
    pub(super) fn close(&mut self, section: Section) {
        if self.accepting.remove(&section).is_some() && !self.accepted.contains_key(&section) {
            self.accepted.insert(section, BTreeMap::new());
            self.unsaved.insert(section, BTreeMap::new());
        }
    }

    /// Has what was accepted since the last time stored.
    pub fn save(&mut self, out: &mut Output<'_>) {
        if !self.unsaved.is_empty() {
            let (server, accepted) = (out.address.server.clone(), std::mem::take(&mut self.unsaved));
            out.act(Action::Save(Save::Pins { server, accepted }));
        }
    }
}

fn title(section: Section, name: &str) -> String {
    match section {
        Section::Tools => format!("Tool '{name}'"),
        Section::Prompts => format!("Prompt '{name}'"),
        Section::Instructions => "The text of the server's instructions".into(),
        Section::Pages => format!("Page '{name}'"),
    }
}

/// A page can be megabytes of script, which nobody would read in a pin file.
fn digest_texts(contents: &mut Value) {
    for content in contents.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        for (_, text) in content.iter_mut().filter(|(key, _)| matches!(key.as_str(), "text" | "blob")) {
            let digest = Sha256::digest(text.as_str().map_or_else(|| text.to_string(), String::from));
            *text = digest.iter().fold("sha256:".to_owned(), |hex, byte| format!("{hex}{byte:02x}")).into();
        }
    }
}

fn describe(pinned: Option<&Pin>, present: &Pin) -> String {
    let nothing = present.definition.is_object().then(|| Value::Object(serde_json::Map::new()));
    let mut changes = Vec::new();
    compare(
        "",
        pinned.map(|pin| &pin.definition).or(nothing.as_ref()),
        Some(&present.definition),
        &mut changes,
    );
    let mut text = match (pinned.map(|pin| &pin.revision), &present.revision) {
        (None, _) => "it is new.".to_owned(),
        (Some(Some(old)), Some(new)) if old != new => format!("it differs between protocol {old} and {new}."),
        _ => "it has changed.".to_owned(),
    };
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
