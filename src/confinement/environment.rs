//! The variables that `--env` and `--env-file` name. No message here quotes a value.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs};

use mcpwire_runtime_smol::sandbox::Variables;

use super::flags::ConfinementFlags;
use crate::UsageError;
use crate::controls::values::expand_home;

/// The variables that the user named, in rising precedence: files, then `--env`.
pub(super) fn named(flags: &ConfinementFlags) -> Result<Variables, UsageError> {
    let mut variables = Vec::new();
    for file in &flags.env_file {
        variables.extend(read_file(&expand_home(file))?);
    }
    for flag in &flags.env {
        variables.push(read_flag(flag)?);
    }
    Ok(variables)
}

fn read_flag(flag: &str) -> Result<(OsString, OsString), UsageError> {
    let (name, value) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
    let name = name.trim();
    if name.is_empty() || name.contains(char::is_whitespace) || flag.contains('\0') {
        return Err(UsageError("--env takes NAME or NAME=VALUE, one variable at a time".into()));
    }
    let value = value.map(OsString::from).or_else(|| env::var_os(name)).ok_or_else(|| {
        UsageError(format!(
            "--env {name}: that variable is not set here; set it, or write --env {name}=VALUE"
        ))
    })?;
    Ok((name.into(), value))
}

fn read_file(file: &Path) -> Result<Variables, UsageError> {
    let fault = |what: String| UsageError(format!("--env-file {}: {what}", file.display()));
    let bytes = fs::read(file).map_err(|error| fault(format!("{error}; check the path")))?;
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    parse(&text.ok_or_else(|| fault("it is not UTF-8 text; save it as UTF-8".into()))?).map_err(fault)
}

fn parse(text: &str) -> Result<Variables, String> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut variables = Vec::new();
    for entry in dotenvy::from_read_iter(text.as_bytes()) {
        let (name, value) = entry.map_err(|error| {
            let offset = match &error {
                dotenvy::Error::LineParse(fragment, _) => text.find(fragment.trim()),
                _ => None,
            };
            let place = offset.map_or("a line".into(), |offset| {
                format!("line {}", text[..offset].matches('\n').count() + 1)
            });
            format!("{place} is not NAME=VALUE; put a value with spaces, quotes or \\ between single quotes")
        })?;
        variables.push((name.into(), value.into()));
    }
    Ok(variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = parse("A=1\nB='two words'\n").unwrap();
        assert_eq!(clean, [("A".into(), "1".into()), ("B".into(), "two words".into())]);
        let saved = "\u{feff}# keys\r\n\r\n  export A = 1  # first\r\nB=\"two words\"";
        assert_eq!(parse(saved).unwrap(), clean);
    }

    #[test]
    fn a_bad_line_is_named_by_number_and_never_quoted() {
        let message = parse("A=1\nTOKEN=hunter2 oops\n").unwrap_err();
        assert!(message.starts_with("line 2 ") && !message.contains("hunter2"), "{message}");
    }

    #[test]
    fn a_value_keeps_its_equals_signs_and_an_unset_name_is_a_mistake() {
        assert_eq!(read_flag("A=b=c ").unwrap(), ("A".into(), "b=c ".into()));
        assert!(read_flag("MCPWIRE_SURELY_UNSET").unwrap_err().0.contains("not set"));
        assert!(read_flag("=x").is_err());
    }
}
