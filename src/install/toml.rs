//! Codex's config, in TOML, changed in place.

use anyhow::Context;
use serde_json::Value;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike};

use super::config::Format;
use super::launch::Relaunch;

pub struct Toml;

impl Format for Toml {
    fn parse(&self, text: &str) -> anyhow::Result<Value> {
        // The error's own text quotes the line, which may hold a secret.
        toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            anyhow::anyhow!("{} on line {}", error.message(), before.matches('\n').count() + 1)
        })
    }

    fn set(&self, text: &str, keys: &[String], entry: &Value) -> anyhow::Result<String> {
        let mut table = toml::to_string(entry)?.parse::<DocumentMut>()?.into_table();
        table.set_position(None);
        table.set_implicit(false);
        table.decor_mut().clear();
        edit(text, keys, |parent, key| {
            if let Some(old) = parent.get(key).and_then(Item::as_table) {
                table.set_position(old.position());
                *table.decor_mut() = old.decor().clone();
            }
            parent.insert(key, Item::Table(table));
            Ok(())
        })
    }

    fn remove(&self, text: &str, keys: &[String]) -> anyhow::Result<String> {
        let mut above = String::new();
        let mut text = edit(text, keys, |parent, key| {
            if let Some(Item::Table(old)) = parent.remove(key) {
                above = old.decor().prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default().into();
            }
            Ok(())
        })?;
        // toml_edit removes the comments above a table with it, but they may be about something else.
        if above.contains('#') {
            text.push_str(&above);
        }
        Ok(text)
    }

    fn set_member(&self, text: &str, keys: &[String], value: Option<&Value>) -> anyhow::Result<String> {
        let Some(value) = value else { return self.remove(text, keys) };
        let inline: toml_edit::Value = toml::Value::try_from(value)?.to_string().parse()?;
        edit(text, keys, |entry, key| {
            entry.insert(key, Item::Value(inline));
            Ok(())
        })
    }

    fn relaunch(&self, text: &str, change: &Relaunch) -> anyhow::Result<String> {
        edit(text, &change.keys, |entry, key| {
            let command = entry.get_mut(key).and_then(Item::as_value_mut).context("it has no command")?;
            let decor = command.decor().clone();
            *command = change.command.as_str().into();
            *command.decor_mut() = decor;
            let arguments = entry.entry("args").or_insert(toml_edit::value(Array::new()));
            let arguments = arguments.as_array_mut().context("its \"args\" is not a list")?;
            splice(arguments, change);
            if arguments.is_empty() {
                entry.remove("args");
            }
            Ok(())
        })
    }
}

/// Keeps a list on one line, or one item to a line, as it was.
fn splice(arguments: &mut Array, change: &Relaunch) {
    let lead = |item: Option<&toml_edit::Value>| {
        item.and_then(|item| item.decor().prefix()?.as_str()).unwrap_or_default().to_owned()
    };
    let opening = lead(arguments.get(0));
    let own_line = opening.rfind('\n').map(|at| opening[at..].to_owned());
    for _ in 0..change.remove.min(arguments.len()) {
        arguments.remove(0);
    }
    for (index, argument) in change.insert.iter().enumerate() {
        let item = toml_edit::Value::from(argument.as_str());
        arguments.insert_formatted(index, item.decorated(own_line.as_deref().unwrap_or(" "), ""));
    }
    if own_line.is_none() {
        for (index, prefix) in [(change.insert.len(), " "), (0, &opening)] {
            if !lead(arguments.get(index)).contains('\n')
                && let Some(item) = arguments.get_mut(index)
            {
                item.decor_mut().set_prefix(prefix);
            }
        }
    }
}

/// Calls `change` with the table that holds the last of `keys`, and that key.
fn edit(
    text: &str,
    keys: &[String],
    change: impl FnOnce(&mut dyn TableLike, &str) -> anyhow::Result<()>,
) -> anyhow::Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let mut table: &mut dyn TableLike = document.as_table_mut();
    let (last, parents) = keys.split_last().context("no key was named")?;
    for key in parents {
        let mut unwritten = Table::new();
        unwritten.set_implicit(true);
        let item = table.entry(key).or_insert(Item::Table(unwritten));
        table = item.as_table_like_mut().with_context(|| format!("{key:?} is not a table"))?;
    }
    change(table, last)?;
    // toml_edit ends every line with LF.
    let edited = document.to_string();
    Ok(if text.contains("\r\n") { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited })
}
