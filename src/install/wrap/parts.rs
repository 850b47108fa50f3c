//! The settings inside one argument or variable: JSON, `KEY=VALUE` pairs, and lists.

use serde_json::Value;

/// One setting inside a longer text.
pub struct Part {
    pub key: String,
    pub value: String,
    /// The text of the object or the pairs that it stands in.
    pub within: String,
}

/// Empty if `text` is one plain value.
pub fn of(text: &str) -> Vec<Part> {
    let mut parts = Vec::new();
    match serde_json::from_str(text) {
        Ok(json @ (Value::Object(_) | Value::Array(_))) => add_json("", &json, text, &mut parts),
        _ => {
            let pairs = text.split(';').map(str::trim).filter(|piece| !piece.is_empty()).map_while(pairs);
            parts.extend(pairs.flatten().map(|(key, value)| Part {
                key: key.replace(' ', "_"),
                value: value.trim_matches([' ', ',']).trim_matches(['"', '\'']).into(),
                within: text.into(),
            }));
        }
    }
    parts
}

fn add_json(key: &str, json: &Value, within: &str, parts: &mut Vec<Part>) {
    let mut add = |value: String| parts.push(Part { key: key.into(), value, within: within.into() });
    match json {
        Value::String(text) => add(text.clone()),
        Value::Number(number) => add(number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| add_json(key, item, within, parts)),
        Value::Object(members) => {
            let within = json.to_string();
            members.iter().for_each(|(key, member)| add_json(key, member, &within, parts));
        }
        Value::Null | Value::Bool(_) => {}
    }
}

/// A value runs up to the next key, so it may hold spaces and commas. The first key may be two words, as
/// `Data Source` is.
fn pairs(text: &str) -> Option<Vec<(&str, &str)>> {
    let is_key = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_alphabetic())
            && word.chars().all(|character| character.is_ascii_alphanumeric() || "_-.".contains(character))
    };
    let (mut key, mut rest) = text.split_once('=').filter(|(key, _)| key.splitn(2, ' ').all(is_key))?;
    let mut pairs = Vec::new();
    while let Some((value, (next, after))) = rest.match_indices([' ', ',']).find_map(|(at, _)| {
        Some((&rest[..at], rest[at + 1..].split_once('=').filter(|(key, _)| is_key(key))?))
    }) {
        pairs.push((key, value));
        (key, rest) = (next, after);
    }
    pairs.push((key, rest));
    Some(pairs)
}

/// Splits at `separator`, but not inside a placeholder such as `${env:HOME}`.
pub fn split(list: &str, separator: char) -> Vec<&str> {
    let mut is_inside = false;
    let items = list.split(|character| {
        is_inside = character == '{' || (is_inside && character != '}');
        character == separator && !is_inside
    });
    items.map(str::trim).filter(|item| !item.is_empty()).collect()
}
