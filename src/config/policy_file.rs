//! `--policy FILE`: any control under its flag's name, and the rules that have no flag.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::fmt::Display;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use clap::{Arg, ArgAction, Command};
use mcpwire_engine::redact::{Redactor, Rules};
use mcpwire_engine::rules::{ArgumentRule, Condition, ConditionError, Rule};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, Deserializer};
use toml::{Spanned, Value};

use super::merge::{self, Layer};
use super::pin_file::KEPT_PIN_UPDATE;
use super::quota_file::KEPT_RENEW;
use super::rules::globs;
use crate::UsageError;
use crate::values::{expand_home, nearest, one_or_many};

const VERSION: i64 = 1;
/// The rules that have no flag.
const TABLES: [&str; 2] = ["argument", "redact-pattern"];

/// The controls of a policy file, or of one table of a share file.
#[derive(Clone, Default)]
pub struct PolicyFile {
    /// The whole file as it was read.
    pub text: Arc<str>,
    pub flags: Layer,
    pub arguments: Vec<Arc<dyn Rule>>,
    /// Names and regular expressions.
    pub patterns: Vec<(String, String)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Tables {
    #[serde(default)]
    argument: Vec<Spanned<Argument>>,
    #[serde(default)]
    redact_pattern: Vec<Pattern>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Argument {
    #[serde(deserialize_with = "one_or_many")]
    tool: Vec<String>,
    name: String,
    under: Option<Spanned<String>>,
    matches: Option<Spanned<String>>,
    not_under: Option<Spanned<String>>,
    not_matches: Option<Spanned<String>>,
    one_of: Option<Vec<serde_json::Value>>,
    max: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pattern {
    name: String,
    matches: Spanned<String>,
}

/// One table of a file, for errors that give the file's name and a line.
pub(super) struct Source<'a> {
    path: &'a Path,
    text: &'a str,
    pub table: Spanned<DeTable<'a>>,
    parser: Command,
}

pub fn read(path: &Path) -> Result<PolicyFile, UsageError> {
    let text = std::fs::read_to_string(path)
        .map_err(|error| UsageError(format!("cannot read the policy file {}: {error}", path.display())))?;
    parse(path, &text)
}

pub fn parse(path: &Path, text: &str) -> Result<PolicyFile, UsageError> {
    let source = Source::new(path, text)?;
    // A file that a failed save has emptied would otherwise open everything.
    if source.table.get_ref().is_empty() {
        return Err(source.error(0..0, "it holds no rules; add some, or drop --policy"));
    }
    if let Some(span) = source.span_of("server").or(source.span_of("role")) {
        return Err(source.error(span, "this is a share file; run it with `mcpwire serve FILE`"));
    }
    source.controls(&["version"], |_| true)
}

/// The keys under which a file can give this flag.
fn keys_of(flag: &Arg) -> impl Iterator<Item = &str> {
    flag.get_long_and_visible_aliases().into_iter().flatten().filter(|name| *name != "policy")
}

/// A key's value as its flag's values, or `None` for a switch that is off.
fn flag_values(flag: &Arg, value: &Value) -> Result<Option<Vec<OsString>>, &'static str> {
    let strings =
        || one_or_many::<_, String>(value.clone()).map_err(|_| "expected a string or a list of strings");
    let values = match (flag.get_action(), value) {
        (ArgAction::SetTrue, Value::Boolean(is_on)) => return Ok(is_on.then(Vec::new)),
        (ArgAction::SetTrue, _) => return Err("expected a boolean: true or false"),
        (ArgAction::Append, _) => strings()?,
        (_, Value::Array(nodes)) if flag.get_id() == "bootstrap" => {
            vec![if nodes.is_empty() { "none".into() } else { strings()?.join(",") }]
        }
        (_, Value::String(text)) if flag.get_possible_values().is_empty() => vec![text.clone()],
        (_, Value::String(choice)) => vec![choice.trim().into()],
        (_, Value::Integer(_) | Value::Float(_)) => vec![value.to_string()],
        _ => return Err("expected a string or a number"),
    };
    Ok(Some(values.into_iter().map(OsString::from).collect()))
}

impl<'a> Source<'a> {
    /// The top level of a file.
    pub fn new(path: &'a Path, text: &'a str) -> Result<Self, UsageError> {
        let empty = Self::of_table(path, text, Spanned::new(0..0, DeTable::new()));
        let table = DeTable::parse(text).map_err(|error| empty.toml_error(&error))?;
        Ok(Self { table, ..empty })
    }

    pub fn of_table(path: &'a Path, text: &'a str, table: Spanned<DeTable<'a>>) -> Self {
        Self { path, text, table, parser: merge::without_environment(merge::parser()) }
    }

    /// Another table of the same file.
    pub fn within(&self, table: Spanned<DeTable<'a>>) -> Self {
        Self { table, parser: self.parser.clone(), ..*self }
    }

    /// Where this key stands, if the table has it.
    pub fn span_of(&self, key: &str) -> Option<Range<usize>> {
        self.table.get_ref().get_key_value(key).map(|(key, _)| key.span())
    }

    /// The table's controls. Besides the flags that `is_allowed`, it may have only `own_keys`.
    pub fn controls(
        &self,
        own_keys: &[&str],
        is_allowed: impl Fn(&Arg) -> bool,
    ) -> Result<PolicyFile, UsageError> {
        let keys: BTreeMap<Spanned<String>, Value> = self.deserialize()?;
        if let Some((key, _)) = keys.get_key_value("version").filter(|(_, value)| **value != VERSION.into()) {
            return Err(self.error(key.span(), format!("this mcpwire reads version {VERSION}; upgrade it")));
        }
        for (once_only, why) in [("pin-update", KEPT_PIN_UPDATE), ("renew", KEPT_RENEW)] {
            if let Some(span) = self.span_of(once_only) {
                return Err(self.error(span, why));
            }
        }
        let mut file =
            PolicyFile { text: self.text.into(), flags: self.flags(&keys)?, ..PolicyFile::default() };
        let tables: Tables = self.deserialize()?;
        let flags = self.parser.get_arguments().filter(|flag| is_allowed(flag)).flat_map(keys_of);
        self.reject_unknown(
            keys.keys(),
            &flags.chain(own_keys.iter().copied()).chain(TABLES).collect::<Vec<_>>(),
        )?;
        for argument in tables.argument {
            file.arguments.push(Arc::new(self.argument_rule(argument)?));
        }
        for Pattern { name, matches } in tables.redact_pattern {
            let patterns = vec![(name, matches.get_ref().clone())];
            let rules = Rules { patterns, ..Rules::default() };
            Redactor::new(&rules).map_err(|error| self.error(matches.span(), error))?;
            file.patterns.extend(rules.patterns);
        }
        // `read = []` asks for a sandbox with no grants, so the key alone turns the sandbox on.
        let names_a_grant =
            ["read", "write", "mount", "hide", "net"].into_iter().any(|name| keys.contains_key(name));
        let implied = [("sandbox", names_a_grant), ("redact-secrets", !file.patterns.is_empty())];
        let implied = implied.into_iter().filter(|(_, is_on)| *is_on);
        file.flags.0.extend(implied.map(|(name, _)| (name.into(), vec![])));
        Ok(file)
    }

    /// The keys that are flags. Each is parsed by itself too, so that a mistake has its line.
    fn flags(&self, keys: &BTreeMap<Spanned<String>, Value>) -> Result<Layer, UsageError> {
        // Relative paths start at the file's folder, since a client may start us in any working folder.
        let folder = self.path.parent().unwrap_or(Path::new(""));
        let (mut layer, mut parser) = (Layer::default(), self.parser.clone());
        for flag in self.parser.get_arguments() {
            for (key, value) in keys_of(flag).filter_map(|name| keys.get_key_value(name)) {
                let values = flag_values(flag, value).map_err(|cause| self.error(key.span(), cause))?;
                let Some(values) = values else { continue };
                parser.try_get_matches_from_mut(merge::words(key.get_ref(), &values)).map_err(|error| {
                    let whole = error.to_string().replace("\n  ", " ");
                    let first_line = whole.lines().next().unwrap_or_default().trim_start_matches("error: ");
                    self.error(key.span(), error.source().map_or(first_line.into(), ToString::to_string))
                })?;
                layer.push(flag, values, folder);
            }
        }
        Ok(layer)
    }

    fn is_flag(&self, key: &str) -> bool {
        self.parser.get_arguments().flat_map(keys_of).any(|known| known == key)
    }

    fn reject_unknown<'k>(
        &self,
        keys: impl Iterator<Item = &'k Spanned<String>>,
        known: &[&str],
    ) -> Result<(), UsageError> {
        let unknown = keys.filter(|key| !known.contains(&key.get_ref().as_str()));
        let Some(key) = unknown.min_by_key(|key| key.span().start) else { return Ok(()) };
        let (name, suggestion) =
            (key.get_ref(), nearest(key.get_ref(), known.iter().copied()).unwrap_or_default());
        let message = match self.is_flag(name) {
            true if known.contains(&"servers") => {
                format!(
                    "a role can only narrow access, so it cannot have `{name}`; give that to a server, or move it to the top"
                )
            }
            true => format!("`{name}` cannot be set for a single server; move it above the first table"),
            false => format!("unknown key `{name}`; did you mean `{suggestion}`?"),
        };
        Err(self.error(key.span(), message))
    }

    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T, UsageError> {
        T::deserialize(Deserializer::from(self.table.clone())).map_err(|error| self.toml_error(&error))
    }

    fn argument_rule(&self, argument: Spanned<Argument>) -> Result<ArgumentRule, UsageError> {
        let span = argument.span();
        let Argument { tool, name, under, matches, not_under, not_matches, one_of, max } =
            argument.into_inner();
        let expanded = |folder: &str| expand_home(Path::new(folder)).to_string_lossy().into_owned();
        let build = |text: Option<Spanned<String>>,
                     condition: &dyn Fn(&str) -> Result<Condition, ConditionError>| {
            text.map(|text| condition(text.get_ref()).map_err(|error| self.error(text.span(), error)))
                .transpose()
        };
        let conditions = [
            build(under, &|folder| Condition::under(&expanded(folder)))?,
            build(not_under, &|folder| Condition::not_under(&expanded(folder)))?,
            build(matches, &Condition::matches)?,
            build(not_matches, &Condition::not_matches)?,
            one_of.map(Condition::one_of),
            max.map(Condition::max),
        ];
        let conditions: Vec<_> = conditions.into_iter().flatten().collect();
        let tools = globs(&tool);
        if conditions.is_empty() || tools.is_empty() {
            return Err(self.error(
                span,
                "this rule checks nothing; give it a `tool`, and `under`, `not-under`, `matches`, `not-matches`, `one-of` or `max`",
            ));
        }
        Ok(ArgumentRule::new(tools, &name, conditions))
    }

    fn toml_error(&self, error: &toml::de::Error) -> UsageError {
        let mut message = error.message().to_owned();
        if message == "invalid type: map, expected a sequence" {
            message = "this table needs double brackets, as in [[argument]]".into();
        }
        // serde's form is "unknown field `x`, expected one of `a`, `b`".
        if let Some(rest) = error.message().strip_prefix("unknown field `") {
            let mut names = rest.split('`').step_by(2).filter(|name| !name.is_empty());
            let (typed, expected): (_, Vec<_>) = (names.next().unwrap_or_default(), names.collect());
            message = match self.is_flag(typed) {
                true => format!(
                    "`{typed}` is not a key of this table; a setting must come before the first [[table]]"
                ),
                false => format!(
                    "unknown key `{typed}`; did you mean `{}`?",
                    nearest(typed, expected).unwrap_or_default()
                ),
            };
        }
        self.error(error.span().unwrap_or(0..0), message)
    }

    pub fn error(&self, span: Range<usize>, message: impl Display) -> UsageError {
        let number = self.text.as_bytes().iter().take(span.start).filter(|&&byte| byte == b'\n').count();
        UsageError(format!("{}, line {}: {message}", self.path.display(), number + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::Mode;
    use crate::config::Config;

    #[test]
    fn every_key_of_the_first_release_is_read_as_its_flag() {
        let text = include_str!("../../tests/golden/0.1.0/policy.toml");
        let file = parse(Path::new("policy.toml"), text).unwrap();
        let mut read: Vec<_> =
            file.flags.0.iter().flat_map(|(name, values)| merge::words(name, values)).collect();
        let flags = "name=golden plain json no-check allow=echo,read_* allow=pid deny=pid read-only \
            allow-resource=memo://open allow-prompt=greet redact-secrets redact-skip=credit-card \
            confirm-tool=read_file pin=pins.json ttl=1h30m max-calls=100 rate=60/m max-guests=4 max-message=2MiB \
            sandbox read=docs mount=docs:/docs:ro net=example.com net=*.example.org:443 env=COLOUR=green \
            env-file=server.env sandbox-explain record=logs.wirelog audit=full audit-raw db=logs.db \
            max-payload=4096 verbose port=0 bind=127.0.0.1 transport=tcp bootstrap=none relay=relay.example:6881 \
            relay-token=golden identity=identity no-port-map resume-window=90s";
        let home = format!("write={}", expand_home(Path::new("~/data")).display());
        let mut expected: Vec<OsString> =
            flags.split(' ').chain([&*home]).map(|flag| format!("--{flag}").into()).collect();
        read.sort();
        read.dedup();
        expected.sort();
        assert_eq!(read, expected);
        assert_eq!((file.arguments.len(), file.patterns.len()), (2, 1));
        assert_eq!(Config::new(Mode::Share, file, &[]).unwrap().rules.max_calls, 100.try_into().ok());
    }
}
