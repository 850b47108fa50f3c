//! Definitions that were accepted, and whether a server's present one is still the same.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The members of a tool or prompt that only some protocol revisions have.
const VERSIONED: [&str; 6] = ["title", "annotations", "outputSchema", "icons", "execution", "_meta"];

/// The definitions to hold a server to.
#[derive(Clone, Debug, Default)]
pub struct Pins {
    /// What has been accepted.
    pub accepted: Definitions,
    /// What else is accepted in this run.
    pub mode: PinMode,
}

/// What a run accepts besides the stored pins. Either way it is only what the server shows first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PinMode {
    /// Nothing, as when the pins cannot be stored.
    #[default]
    Frozen,
    /// The sections that have no pins yet, and pages that have not been read before.
    FirstUse,
    /// Everything. A changed definition replaces the one that was pinned under the same protocol revision.
    Update,
    /// Everything. A definition that differs is kept beside the others, as the form that another client is shown.
    Extend,
}

/// For each section that has been pinned, the accepted forms of each definition, by name.
pub type Definitions = BTreeMap<Section, BTreeMap<String, Vec<Pin>>>;

/// The kinds of thing that are pinned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Section {
    /// Tools' definitions.
    Tools,
    /// Prompts' definitions.
    Prompts,
    /// The server's instructions, which clients put into the system prompt.
    Instructions,
    /// The `ui://` pages of MCP Apps, with a digest in place of each page's text.
    Pages,
}

/// One accepted form of a definition.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Pin {
    /// The protocol revision that it was shown under, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The definition.
    pub definition: Value,
}

/// How a present definition stands to a pinned one.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Match {
    Same,
    /// It is the same but for the protocol revision. These members were never reviewed, and must not be shown.
    Without(Vec<&'static str>),
    Different,
}

impl Pin {
    pub(crate) fn compare(&self, present: &Self) -> Match {
        let (pinned, definition) = (&self.definition, &present.definition);
        if pinned == definition || canonical(pinned, "") == canonical(definition, "") {
            return Match::Same;
        }
        let (Value::Object(mut pinned), Value::Object(mut definition)) = (pinned.clone(), definition.clone())
        else {
            return Match::Different;
        };
        if self.revision == present.revision {
            return Match::Different;
        }
        let mut unreviewed = Vec::new();
        for key in VERSIONED {
            match (pinned.remove(key), definition.remove(key)) {
                (Some(old), Some(new)) if canonical(&old, key) == canonical(&new, key) => {}
                // Before 2026-07-28 a result had to be an object, so SDKs wrap any other type for older clients.
                (Some(_), Some(_)) if key != "outputSchema" => return Match::Different,
                (_, Some(_)) => unreviewed.push(key),
                (_, None) => {}
            }
        }
        match canonical(&pinned.into(), "") == canonical(&definition.into(), "") {
            true => Match::Without(unreviewed),
            false => Match::Different,
        }
    }
}

/// `value`, which stands under `key`, in one spelling for all that mean the same.
///
/// Nearly every list in a definition is a set, such as `required`, `enum` and `anyOf`, and servers that build them
/// from hash sets reorder them at each start. Order matters only in a tuple's schemas and in literal values.
fn canonical(value: &Value, key: &str) -> Value {
    match value {
        _ if matches!(key, "default" | "const") => value.clone(),
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(|item| canonical(item, "")).collect();
            if !matches!(key, "items" | "prefixItems") {
                items.iter_mut().for_each(Value::sort_all_objects);
                items.sort_by_cached_key(Value::to_string);
            }
            items.into()
        }
        // Under `properties` the keys are the user's names, so one called `default` is a schema like any other.
        Value::Object(members) => members
            .iter()
            .map(|(name, member)| {
                (name.clone(), canonical(member, if key == "properties" { "" } else { name }))
            })
            .collect(),
        _ => value.clone(),
    }
}
