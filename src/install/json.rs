//! Configs in JSON, with comments and trailing commas, changed in place.

use anyhow::{Context, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;

use super::config::Format;
use super::launch::Relaunch;

/// What some client accepts, and no more: anything else is a mistake that the user should hear of.
const DIALECT: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub struct Json;

impl Format for Json {
    fn parse(&self, text: &str) -> anyhow::Result<Value> {
        let value: Option<Value> = jsonc_parser::parse_to_serde_value(text, &DIALECT)?;
        let value = value.unwrap_or_else(|| Value::Object(Default::default()));
        ensure!(value.is_object(), "it does not hold a JSON object");
        Ok(value)
    }

    fn set(&self, text: &str, keys: &[String], entry: &Value) -> anyhow::Result<String> {
        edit(text, keys, |parent, key, found| {
            match found {
                Some(found) => found.set_value(input(entry)),
                None => drop(parent.append(key, input(entry))),
            }
            Ok(())
        })
    }

    fn remove(&self, text: &str, keys: &[String]) -> anyhow::Result<String> {
        edit(text, keys, |_, _, found| {
            found.into_iter().for_each(CstObjectProp::remove);
            Ok(())
        })
    }

    fn set_member(&self, text: &str, keys: &[String], value: Option<&Value>) -> anyhow::Result<String> {
        value.map_or_else(|| self.remove(text, keys), |value| self.set(text, keys, value))
    }

    fn relaunch(&self, text: &str, change: &Relaunch) -> anyhow::Result<String> {
        edit(text, &change.keys, |entry, _, command| {
            let command = command.context("it has no command")?;
            command.set_value(change.command.as_str().into());
            let Some(property) = member(entry, "args")? else {
                entry.insert(command.property_index() + 1, "args", input(&change.insert.clone().into()));
                return Ok(());
            };
            let arguments = property.array_value().context("its \"args\" is not a list")?;
            for argument in arguments.elements().into_iter().take(change.remove) {
                argument.remove();
            }
            for (index, argument) in change.insert.iter().enumerate() {
                arguments.insert(index, argument.into());
            }
            if arguments.elements().is_empty() {
                property.remove();
            }
            Ok(())
        })
    }
}

/// Calls `change` with the object that holds the last of `keys`, that key, and its member if it has one.
fn edit(
    text: &str,
    keys: &[String],
    change: impl FnOnce(&CstObject, &str, Option<CstObjectProp>) -> anyhow::Result<()>,
) -> anyhow::Result<String> {
    let root = CstRootNode::parse(text, &DIALECT)?;
    let mut object = root.object_value_or_create().context("it does not hold a JSON object")?;
    let (last, parents) = keys.split_last().context("no key was named")?;
    for key in parents {
        member(&object, key)?;
        object = object.object_value_or_create(key).with_context(|| format!("{key:?} is not an object"))?;
    }
    change(&object, last, member(&object, last)?)?;
    Ok(root.to_string())
}

/// Refuses a key that occurs twice, since we would edit the first and a client would read the last.
fn member(object: &CstObject, key: &str) -> anyhow::Result<Option<CstObjectProp>> {
    let mut found =
        object.properties().into_iter().filter(|member| member.decoded_name().as_deref() == Some(key));
    let first = found.next();
    ensure!(found.next().is_none(), "{key:?} appears twice");
    Ok(first)
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(truth) => CstInputValue::Bool(*truth),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}
