//! The variables that `--env` and `--env-file` name. No message here quotes a value.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use mcpwire_sandbox::Variables;

use super::flags::ConfinementFlags;
use crate::UsageError;
use crate::values::expand_home;

/// The variables that the user named, in rising precedence: files, `--env-optional`, then `--env`.
pub(super) fn named(flags: &ConfinementFlags) -> Result<Variables, UsageError> {
    let mut variables = Vec::new();
    for file in &flags.env_file {
        variables.extend(read_file(&expand_home(file))?);
    }
    variables.extend(
        flags.env_optional.iter().filter_map(|name| Some((name.trim().into(), env::var_os(name.trim())?))),
    );
    for flag in &flags.env {
        variables.push(read_flag(flag)?);
    }
    Ok(variables)
}

/// The variables in each `--env-file` at one moment, or why they could not be read.
#[derive(Clone, Default)]
pub struct EnvFileContents(Vec<Result<Variables, String>>);

impl EnvFileContents {
    pub fn read(flags: &ConfinementFlags) -> Self {
        let read = |file: PathBuf| match fs::metadata(&file) {
            // A pipe, as in `--env-file <(…)`, can be read only once.
            Ok(found) if !found.is_file() => Ok(Vec::new()),
            _ => read_file(&file).map_err(|error| error.0),
        };
        Self(flags.env_file.iter().map(|file| read(expand_home(file))).collect())
    }

    /// Whether a file now gives other variables. One that cannot be read gives none to restart a server with.
    pub fn replaces(&self, earlier: &Self) -> bool {
        self.0.iter().zip(&earlier.0).any(|(now, then)| now.is_ok() && now != then)
    }

    /// Why the first file that cannot be read cannot.
    pub fn fault(&self) -> Option<&str> {
        self.0.iter().find_map(|read| read.as_ref().err().map(String::as_str))
    }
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

/// The variables in a `.env` file.
pub fn read_file(file: &Path) -> Result<Variables, UsageError> {
    let fault = |what: String| UsageError(format!("--env-file {}: {what}", file.display()));
    let bytes = fs::read(file).map_err(|error| fault(format!("{error}; check the path")))?;
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    parse(&text.ok_or_else(|| fault("it is not UTF-8 text; save it as UTF-8".into()))?).map_err(fault)
}

/// Values are literal, as for Node's dotenv. The Rust libraries expand `$`, which cuts a password short.
fn parse(text: &str) -> Result<Variables, String> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let (mut variables, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        if !rest.starts_with('#') {
            let line = || text[..text.len() - rest.len()].matches('\n').count() + 1;
            let (name, value, after) = assignment(rest)
                .ok_or_else(|| format!("line {} is not NAME=VALUE, NAME='VALUE' or a # comment", line()))?;
            variables.push((name.into(), value.into()));
            rest = after;
        }
        rest = rest[first_line(rest).len()..].trim_start();
    }
    Ok(variables)
}

/// The name and value that open `text`, and what follows them.
fn assignment(text: &str) -> Option<(&str, String, &str)> {
    let (name, _) = first_line(text).split_once('=')?;
    let rest = &text[name.len() + 1..];
    let name =
        name.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).unwrap_or(name).trim();
    if name.is_empty() || name.contains(char::is_whitespace) {
        return None;
    }
    let opening = rest.trim_start_matches([' ', '\t']);
    let Some(quote) = opening.chars().next().filter(|first| "'\"`".contains(*first)) else {
        let line = first_line(rest);
        let comment = line.match_indices('#').find(|&(at, _)| line[..at].ends_with([' ', '\t']));
        return Some((name, line[..comment.map_or(line.len(), |(at, _)| at)].trim().into(), rest));
    };
    let body = &opening[1..];
    let is_last =
        |&at: &usize| matches!(first_line(&body[at + 1..]).trim_start().chars().next(), None | Some('#'));
    // Past its first line only the very next quote can close it, or a missing one would swallow other variables.
    let (mut quotes, line_end) = (body.match_indices(quote).map(|(at, _)| at), first_line(body).len());
    let next = quotes.clone().next().filter(is_last);
    let end =
        next.or_else(|| quotes.find(|at| *at >= line_end || is_last(at)).filter(|&at| at < line_end))?;
    let value = match quote {
        '"' => body[..end].replace("\\n", "\n").replace("\\r", "\r"),
        _ => body[..end].into(),
    };
    Some((name, value, &body[end + 1..]))
}

fn first_line(text: &str) -> &str {
    text.split('\n').next().unwrap_or_default()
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
    fn a_value_is_taken_as_it_is_written() {
        let literal =
            ["pa$word1", "$2b$10$abc", r#"{"a":"b"}"#, "it's", "two words", r"C:\Users\me", "a#b", "", "a=b"];
        let quoted =
            [("\"x$y\"", "x$y"), ("'a # b' # c", "a # b"), (r#""a\nb""#, "a\nb"), ("'a\nb'", "a\nb")];
        for (written, meant) in literal.map(|value| (value, value)).into_iter().chain(quoted) {
            for ending in ["\n", "\r"] {
                let both = parse(&format!("A={written}{ending}B={written}")).unwrap();
                assert_eq!(both, [("A".into(), meant.into()), ("B".into(), meant.into())]);
            }
        }
    }

    #[test]
    fn a_bad_line_is_named_by_number_and_never_quoted() {
        let message = parse("A=1\nTOKEN='hunter2 oops\nB='2'\n").unwrap_err();
        assert!(message.starts_with("line 2 ") && !message.contains("hunter2"), "{message}");
    }

    #[test]
    fn a_value_keeps_its_equals_signs_and_an_unset_name_is_a_mistake() {
        assert_eq!(read_flag("A=b=c ").unwrap(), ("A".into(), "b=c ".into()));
        assert!(read_flag("MCPWIRE_SURELY_UNSET").unwrap_err().0.contains("not set"));
        assert!(read_flag("=x").is_err());
    }
}
