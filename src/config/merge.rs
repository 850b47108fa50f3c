//! The one merge. Each source of settings becomes a [`Layer`] of flags, and clap reads them all as one
//! command line: lists add up, a later single value replaces an earlier one, and so does its opposite.
//!
//! A policy file's keys are therefore the flags themselves, and a new setting needs only its field.

use std::any::TypeId;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::builder::Resettable;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use super::flags::Flags;
use crate::values::expand_home;

/// The flags that one source gives, by their long names. A switch or an empty list has no values.
#[derive(Clone, Default)]
pub struct Layer(pub(super) Vec<(String, Vec<OsString>)>);

impl Layer {
    /// What was typed on a command line, or set in the environment.
    pub fn from_matches(matches: &ArgMatches) -> Self {
        let mut layer = Self::default();
        for flag in parser().get_arguments() {
            let id = flag.get_id().as_str();
            if let Ok(Some(values)) = matches.try_get_raw(id)
                && matches.value_source(id) != Some(ValueSource::DefaultValue)
            {
                let values = values.filter(|_| flag.get_action().takes_values());
                layer.push(flag, values.map(OsString::from).collect(), Path::new(""));
            }
        }
        layer
    }

    /// What the environment sets, for a command that has none of the flags.
    pub fn from_environment() -> Self {
        parser().try_get_matches_from([""; 0]).map(|matches| Self::from_matches(&matches)).unwrap_or_default()
    }

    /// The same with absolute paths, for a command that is about to change its working folder.
    pub fn absolute(mut self) -> std::io::Result<Self> {
        for (_, values) in self.0.iter_mut().filter(|(name, _)| takes_path(&format!("--{name}"))) {
            for path in values {
                *path = std::path::absolute(&path)?.into();
            }
        }
        Ok(self)
    }

    /// Removes a flag, and gives whether it was there.
    pub fn take(&mut self, name: &str) -> bool {
        self.0.extract_if(.., |(long, _)| long == name).count() > 0
    }

    /// Flags as they would be typed.
    pub fn from_words(words: &[String]) -> Result<Self, clap::Error> {
        Ok(Self::from_matches(&without_environment(parser()).try_get_matches_from(words)?))
    }

    /// Adds a flag. Its relative paths start at `folder`, and `~` is the home folder.
    pub(super) fn push(&mut self, flag: &Arg, mut values: Vec<OsString>, folder: &Path) {
        for path in values.iter_mut().filter(|_| is_path(flag)) {
            *path = folder.join(expand_home(Path::new(path))).into();
        }
        self.0.extend(flag.get_long().map(|name| (name.to_owned(), values)));
    }

    pub(super) fn values(&self, name: &str) -> Option<&[OsString]> {
        self.0.iter().find(|(long, _)| long == name).map(|(_, values)| &values[..])
    }
}

/// Lays each layer over those before it.
pub(super) fn merge(layers: &[Layer]) -> Result<Flags, clap::Error> {
    let parser = parser();
    let has_variable = |name: &str| {
        parser.get_arguments().any(|flag| flag.get_long() == Some(name) && flag.get_env().is_some())
    };
    let mut merged: Vec<(&str, &[OsString])> = Vec::new();
    for (name, values) in layers.iter().flat_map(|layer| &layer.0) {
        if let Some(at) = merged.iter().position(|(earlier, _)| earlier == name) {
            // `NAME=` in the environment says nothing, so it must not replace a file's value.
            if has_variable(name) && values.iter().all(|value| is(value, "")) {
                continue;
            }
            // `none` and `all` cannot be part of a list of hosts, so the later layer stands alone.
            let is_keyword = |entry| is(entry, "none") || is(entry, "all");
            if name == "net" && merged[at].1.iter().chain(values).any(is_keyword) {
                merged.remove(at);
            }
        }
        merged.push((name, values));
    }
    let words = merged.into_iter().flat_map(|(name, values)| words(name, values));
    Flags::from_arg_matches(&without_environment(parser).try_get_matches_from(words)?)
}

/// Every flag that a policy file or a command can give.
pub(super) fn parser() -> Command {
    let strict = Flags::augment_args(Command::new("mcpwire").no_binary_name(true).disable_help_flag(true));
    strict.clone().args_override_self(true).mut_args(|flag| {
        // Opposites are a mistake on one command line, but between layers the later one wins.
        let opposites: Vec<_> = strict.get_arg_conflicts_with(&flag).into_iter().map(Arg::get_id).collect();
        let flag = flag.conflicts_with(Resettable::Reset).overrides_with_all(opposites);
        if matches!(flag.get_action(), ArgAction::Append) { flag.num_args(0..=1) } else { flag }
    })
}

/// The environment is part of the command line's layer, and must not be read a second time.
pub(super) fn without_environment(parser: Command) -> Command {
    parser.mut_args(|flag| flag.env(None))
}

/// A flag as it would be typed. After `=`, a value that starts with a dash cannot pass for a flag.
pub(super) fn words(name: &str, values: &[OsString]) -> Vec<OsString> {
    let with_value =
        |value: &OsString| [format!("--{name}=").as_ref(), value.as_os_str()].into_iter().collect();
    if values.is_empty() { vec![format!("--{name}").into()] } else { values.iter().map(with_value).collect() }
}

/// Whether the value of the flag that is typed as `word`, such as `--read`, is a path or starts with one.
pub fn takes_path(word: &str) -> bool {
    parser().get_arguments().any(|flag| flag.get_long() == word.strip_prefix("--") && is_path(flag))
}

fn is_path(flag: &Arg) -> bool {
    flag.get_value_parser().type_id() == TypeId::of::<PathBuf>() || flag.get_id() == "mount"
}

fn is(value: &OsString, word: &str) -> bool {
    value.as_encoded_bytes().trim_ascii().eq_ignore_ascii_case(word.as_bytes())
}

#[cfg(test)]
mod tests {
    use crate::config::from_text;

    #[test]
    fn a_flag_replaces_its_opposite_in_the_file() {
        let record = from_text("quiet = true", &["--verbose"]).record;
        assert!(record.verbose && !record.quiet);
        let record = from_text("verbose = true", &["--quiet"]).record;
        assert!(record.quiet && !record.verbose);
        let host = from_text("no-port-map = true", &["--port-map"]).host;
        assert!(host.port_map && !host.no_port_map);
        assert!(from_text("no-port-map = true\nport-map = true", &[]).host.no_port_map);
    }

    #[test]
    fn an_empty_list_is_not_an_absent_one() {
        let rules = from_text("allow-resource = []\nallow-prompt = []", &["--allow-prompt", "a"]).rules;
        assert_eq!(rules.allow, None);
        assert_eq!(rules.allow_resource, Some(vec![]));
        assert_eq!(rules.allow_prompt, Some(vec!["a".into()]));
        assert!(from_text("read = []", &[]).sandbox.wants_sandbox());
    }

    #[test]
    fn a_value_cannot_pass_for_a_flag() {
        let config = from_text("allow = []\ndeny = ['--audit-raw', '']\nname = '--json'", &[]);
        assert_eq!(config.rules.deny, ["--audit-raw", ""]);
        assert_eq!(config.share.name.as_deref(), Some("--json"));
        assert!(!config.record.audit_raw && !config.share.json);
    }
}
