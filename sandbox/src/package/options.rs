//! Reading a package runner's command line.

use std::ffi::OsString;

/// A runner's own options, which end at the first word that is not one.
pub struct Options<'a> {
    /// Each name with its value, if it has one.
    pub given: Vec<(String, Option<String>)>,
    /// The command and its arguments.
    pub rest: &'a [OsString],
}

impl<'a> Options<'a> {
    pub fn read(mut words: &'a [OsString], takes_value: impl Fn(&str) -> bool) -> Self {
        let mut given = Vec::new();
        while let [word, rest @ ..] = words
            && let Some(word) = word.to_str().filter(|word| word.starts_with('-'))
        {
            words = rest;
            match (word.split_once('='), rest) {
                _ if word == "--" => break,
                (Some((name, value)), _) => given.push((name.into(), Some(value.into()))),
                (None, [value, rest @ ..]) if takes_value(word) => {
                    given.push((word.into(), Some(value.to_string_lossy().into())));
                    words = rest;
                }
                (None, _) => given.push((word.into(), None)),
            }
        }
        Self { given, rest: words }
    }
}
