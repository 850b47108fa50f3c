//! Loosening a tool's `outputSchema`, so that a redacted result still validates.
//!
//! Clients check `structuredContent` against the schema, and fail the call if it does not fit. A marker can stand in
//! any string, in a key, and in place of a number or a named field. Only the keywords that one could violate are
//! taken out, so that the agent still learns the result's shape.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::redact::{MARKER, Redactor, is_value_label};
use crate::wire::json::{self, Dialect, Document, Edits};

/// They judge a string's or a key's text, or count on two values staying different.
const TEXTUAL: [&str; 5] = ["pattern", "maxLength", "propertyNames", "uniqueItems", "maxContains"];
/// Loosening a schema inside one of these can make the whole stricter.
const CONDITIONAL: [&str; 4] = ["not", "if", "then", "else"];
/// Their value is a schema, or a list of schemas.
const NESTING: [&str; 10] = [
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "allOf",
    "anyOf",
    "oneOf",
];
/// Their value is an object of schemas.
const NAMING: [&str; 4] = ["properties", "$defs", "definitions", "dependentSchemas"];
/// The smallest number that could be a card's.
const LEAST_CARD: f64 = 1e12;

fn admit_marker(schema: &mut Value) {
    let is_string =
        schema["type"] == "string" && ["enum", "const"].iter().all(|keyword| schema.get(keyword).is_none());
    if !is_string && schema.as_object().is_some_and(|schema| !schema.is_empty()) {
        *schema = json!({ "anyOf": [schema.take(), { "type": "string" }] });
    }
}

/// It serves one page of tools, whose schemas mostly use the same few names.
pub(super) struct Loosener<'a> {
    redactor: &'a mut Redactor,
    redacts_numbers: bool,
    /// Whether the redactor changes a key.
    renamed: BTreeMap<String, bool>,
}

impl<'a> Loosener<'a> {
    pub fn new(redactor: &'a mut Redactor) -> Self {
        let redacts_numbers = redactor.redact_text(b"card 4111111111111111").is_some();
        Self { redactor, redacts_numbers, renamed: BTreeMap::new() }
    }

    /// `raw` is the `outputSchema` of `tool`.
    pub fn loosen_output_schema(&mut self, tool: json::Value<'_>, raw: json::Value<'_>, edits: &mut Edits) {
        let Ok(original) = serde_json::from_slice::<Value>(raw.raw()) else {
            return edits.retain_members(tool, |member| !member.key.is("outputSchema"));
        };
        let mut schema = original.clone();
        self.loosen(&mut schema, "");
        if schema != original {
            edits.replace(raw.span(), super::invisible::spelled_out_json(schema.to_string()));
        }
    }

    /// `name` is that of the property which `schema` describes. `serde_json` has bounded the depth.
    fn loosen(&mut self, schema: &mut Value, name: &str) {
        let schema = match schema {
            Value::Array(schemas) => return schemas.iter_mut().for_each(|schema| self.loosen(schema, name)),
            Value::Object(schema) => schema,
            _ => return,
        };
        let branches = schema.get("oneOf").cloned();
        for (keyword, inner) in schema.iter_mut() {
            if NESTING.contains(&&**keyword) {
                self.loosen(inner, name);
            } else if let Some(named) = inner.as_object_mut().filter(|_| NAMING.contains(&&**keyword)) {
                named.iter_mut().for_each(|(name, schema)| self.loosen(schema, name));
            }
        }
        // Loosened branches may overlap, and so may those behind a reference, which `oneOf` would reject.
        let may_overlap = |old: Value| schema.get("oneOf") != Some(&old) || old.to_string().contains("$ref");
        if branches.is_some_and(may_overlap)
            && let Some(branches) = schema.shift_remove("oneOf")
        {
            schema.entry("anyOf").or_insert(branches);
        }
        self.loosen_keys(schema);
        self.loosen_value(schema, name);
        if self.redactor.has_fields() {
            self.admit_fields(schema);
        }
    }

    /// A field of any type becomes a marker: as a property, as one of a map's values, as the `value` beside its name,
    /// or as a cell in a list of rows.
    fn admit_fields(&mut self, schema: &mut Map<String, Value>) {
        let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
        for (name, property) in properties.into_iter().flatten() {
            if is_value_label(name) || self.redacts(name, &json!(true)) {
                admit_marker(property);
            }
        }
        schema
            .get_mut("additionalProperties")
            .filter(|values| values.is_object())
            .into_iter()
            .for_each(admit_marker);
        if let Some(row) = schema.get_mut("items").and_then(Value::as_object_mut) {
            for (_, cells) in
                row.iter_mut().filter(|(keyword, _)| matches!(&***keyword, "items" | "prefixItems"))
            {
                match cells {
                    Value::Array(cells) => cells.iter_mut().for_each(admit_marker),
                    cell => admit_marker(cell),
                }
            }
        }
    }

    fn loosen_keys(&mut self, schema: &mut Map<String, Value>) {
        let mut may_rename = schema.shift_remove("patternProperties").is_some();
        let names = schema.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
        may_rename |= names.into_iter().any(|name| self.renames(name));
        if may_rename {
            schema
                .retain(|keyword, _| !matches!(&**keyword, "additionalProperties" | "unevaluatedProperties"));
        }
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            required.retain(|name| !name.as_str().is_some_and(|name| self.renames(name)));
        }
    }

    fn loosen_value(&mut self, schema: &mut Map<String, Value>, name: &str) {
        let types = match schema.get("type") {
            Some(Value::Array(types)) => types.clone(),
            other => other.cloned().into_iter().collect(),
        };
        let is_number = types.iter().any(|kind| kind == "integer" || kind == "number");
        let is_small = schema.get("maximum").and_then(Value::as_f64).is_some_and(|most| most < LEAST_CARD);
        let is_listed = schema.contains_key("enum") || schema.contains_key("const");
        let may_be_card = self.redacts_numbers && is_number && !is_small && !is_listed;
        let is_string = types.iter().any(|kind| kind == "string");
        let may_be_password =
            is_number && !is_listed && (is_value_label(name) || self.redacts(name, &json!(482_913)));
        if (may_be_card || may_be_password) && !is_string {
            schema["type"] = types.into_iter().chain([json!("string")]).collect();
        }
        schema.retain(|keyword, value| match &**keyword {
            "format" => is_number && !is_string,
            "minLength" => value.as_u64().is_some_and(|least| least <= MARKER.len() as u64),
            "const" => !self.redacts(name, value),
            "enum" => !value.as_array().into_iter().flatten().any(|choice| self.redacts(name, choice)),
            keyword => !TEXTUAL.contains(&keyword) && !CONDITIONAL.contains(&keyword),
        });
    }

    fn renames(&mut self, key: &str) -> bool {
        self.renamed.get(key).copied().unwrap_or_else(|| {
            let is_renamed = self.redacts(key, &Value::Null);
            self.renamed.insert(key.into(), is_renamed);
            is_renamed
        })
    }

    /// Whether the redactor would change this member of a result.
    fn redacts(&mut self, name: &str, value: &Value) -> bool {
        let result = json!({ "result": { "structuredContent": { name: value } } }).to_string();
        let document = Document::parse(result.as_bytes(), Dialect::Lenient);
        document.is_ok_and(|document| self.redactor.redact_message(&document, "tools/call").is_some())
    }
}
