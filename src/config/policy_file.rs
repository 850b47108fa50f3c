//! `--policy FILE`: any control under its flag's name, and the rules that have no flag.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use mcpwire_engine::policy::{ArgumentRule, Condition, Glob};
use mcpwire_engine::redact::{Redactor, Rules};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, Deserializer};

use super::pin_file::KEPT_PIN_UPDATE;
use super::rules::{RuleFlags, globs};
use super::{RecordFlags, ShareFlags};
use crate::UsageError;
use crate::config::network::HostFlags;
use crate::config::sandbox::ConfinementFlags;
use crate::config::values::{expand_home, nearest, one_or_many};

const VERSION: i64 = 1;

#[derive(Default)]
pub struct PolicyFile {
    pub rules: RuleFlags,
    pub confinement: ConfinementFlags,
    pub record: RecordFlags,
    pub host: HostFlags,
    pub share: ShareFlags,
    pub arguments: Vec<ArgumentRule>,
    /// The tools that those rules are about.
    pub argument_tools: Vec<Glob>,
    /// Names and regular expressions.
    pub patterns: Vec<(String, String)>,
}

#[derive(Deserialize)]
struct Header {
    version: Option<Spanned<i64>>,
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
    one_of: Option<Vec<serde_json::Value>>,
    max: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pattern {
    name: String,
    matches: Spanned<String>,
}

/// The file's text, and the keys that no group of flags has claimed yet.
struct Source<'a> {
    path: &'a Path,
    text: &'a str,
    unclaimed: DeTable<'a>,
    known_keys: Vec<String>,
}

pub fn read(path: &Path) -> Result<PolicyFile, UsageError> {
    let text = std::fs::read_to_string(path)
        .map_err(|error| UsageError(format!("cannot read the policy file {}: {error}", path.display())))?;
    let mut source = Source { path, text: &text, unclaimed: DeTable::new(), known_keys: Vec::new() };
    source.unclaimed = DeTable::parse(&text).map_err(|error| source.toml_error(&error))?.into_inner();

    // A file that a failed save has emptied would otherwise open everything.
    if source.unclaimed.is_empty() {
        return Err(source.error(0..0, "it holds no rules; add some, or drop --policy"));
    }
    let Header { version } = source.claim(vec!["version".into()])?;
    if let Some(version) = version.filter(|version| *version.get_ref() != VERSION) {
        return Err(source.error(version.span(), format!("this mcpwire reads version {VERSION}; upgrade it")));
    }
    let span_of = |name: &str| source.unclaimed.keys().find(|key| key.get_ref() == name).map(Spanned::span);
    if let Some(span) = span_of("pin-update") {
        return Err(source.error(span, KEPT_PIN_UPDATE));
    }
    // An empty list grants nothing, which is the tightest sandbox and not the lack of one.
    let names_a_grant = ["read", "write", "mount", "net"].into_iter().any(|name| span_of(name).is_some());
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut file = PolicyFile {
        rules: source.claim_flags()?,
        confinement: source.claim_flags::<ConfinementFlags>()?.relative_to(folder),
        record: source.claim_flags()?,
        host: source.claim_flags()?,
        share: source.claim_flags()?,
        ..PolicyFile::default()
    };
    let own: Tables = source.claim(vec!["argument".into(), "redact-pattern".into()])?;
    source.reject_unclaimed()?;
    file.confinement.sandbox |= names_a_grant;
    // Clients start us anywhere, so the file's own folder is the only sure place to start from.
    for named in [&mut file.rules.pin, &mut file.record.record, &mut file.record.db, &mut file.host.identity]
    {
        *named = named.as_deref().map(|named| -> PathBuf { folder.join(expand_home(named)) });
    }
    for argument in own.argument {
        file.argument_tools.extend(globs(&argument.get_ref().tool));
        file.arguments.push(source.argument_rule(argument)?);
    }
    for Pattern { name, matches } in own.redact_pattern {
        let patterns = vec![(name, matches.get_ref().clone())];
        let rules = Rules { patterns, ..Rules::default() };
        Redactor::new(&rules).map_err(|error| source.error(matches.span(), error))?;
        file.patterns.extend(rules.patterns);
        file.rules.redact_secrets = true;
    }
    Ok(file)
}

impl Source<'_> {
    /// Reads the keys that are named like the flags of `T`.
    fn claim_flags<T: clap::Args + DeserializeOwned>(&mut self) -> Result<T, UsageError> {
        let command = T::augment_args(clap::Command::new("flags"));
        let names = command.get_arguments().flat_map(|flag| flag.get_long_and_visible_aliases()).flatten();
        self.claim(names.map(String::from).collect())
    }

    fn claim<T: DeserializeOwned>(&mut self, keys: Vec<String>) -> Result<T, UsageError> {
        let is_claimed = |key: &str| keys.iter().any(|claimed| claimed == key);
        let (claimed, rest) =
            std::mem::take(&mut self.unclaimed).into_iter().partition(|(key, _)| is_claimed(key.get_ref()));
        self.unclaimed = rest;
        self.known_keys.extend(keys);
        let table: Spanned<DeTable<'_>> = Spanned::new(0..0, claimed);
        T::deserialize(Deserializer::from(table)).map_err(|error| self.toml_error(&error))
    }

    fn reject_unclaimed(&self) -> Result<(), UsageError> {
        let Some(key) = self.unclaimed.keys().min_by_key(|key| key.span().start) else { return Ok(()) };
        let suggestion =
            nearest(key.get_ref(), self.known_keys.iter().map(String::as_str)).unwrap_or_default();
        Err(self.error(key.span(), format!("unknown key `{}`; did you mean `{suggestion}`?", key.get_ref())))
    }

    fn argument_rule(&self, argument: Spanned<Argument>) -> Result<ArgumentRule, UsageError> {
        let span = argument.span();
        let Argument { tool, name, under, matches, one_of, max } = argument.into_inner();
        let under = under.map(|folder| {
            let expanded = expand_home(Path::new(folder.get_ref()));
            Condition::under(&expanded.to_string_lossy()).map_err(|error| self.error(folder.span(), error))
        });
        let matches = matches.map(|pattern| {
            Condition::matches(pattern.get_ref()).map_err(|error| self.error(pattern.span(), error))
        });
        let conditions = [
            under.transpose()?,
            matches.transpose()?,
            one_of.map(Condition::one_of),
            max.map(Condition::max),
        ];
        let conditions: Vec<_> = conditions.into_iter().flatten().collect();
        let tools = globs(&tool);
        if conditions.is_empty() || tools.is_empty() {
            return Err(self.error(
                span,
                "this rule checks nothing; give it a `tool`, and `under`, `matches`, `one-of` or `max`",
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
            message = match self.known_keys.iter().any(|key| key == typed) {
                true => format!(
                    "`{typed}` is not a key of this table; a control must come before the first [[table]]"
                ),
                false => format!(
                    "unknown key `{typed}`; did you mean `{}`?",
                    nearest(typed, expected).unwrap_or_default()
                ),
            };
        }
        self.error(error.span().unwrap_or(0..0), message)
    }

    fn error(&self, span: Range<usize>, message: impl Display) -> UsageError {
        let number = self.text.as_bytes().iter().take(span.start).filter(|&&byte| byte == b'\n').count();
        UsageError(format!("{}, line {}: {message}", self.path.display(), number + 1))
    }
}
