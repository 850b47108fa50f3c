//! The server's own secrets, which no pattern could know: those in its environment and arguments.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};
use regex_automata::util::prefilter::Prefilter;
use regex_automata::{MatchKind, Span};

use super::MARKER;
use super::bytes::{is_base64, run, run_back};
use super::context::{Strength, is_location, strength};
use super::find::Finder;
use super::kind::{KindId, Spans};
use super::literals::Literals;
use super::randomness::looks_random;

/// With shorter values, a guest could have a word list echoed and see which word disappears.
pub(crate) const LEAST: usize = 12;
/// What RFC 3986, JavaScript's `encodeURIComponent`, Python's `quote` and HTML forms each escape.
const URL_ENCODINGS: [&AsciiSet; 4] = {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    [
        RESERVED,
        &RESERVED.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')'),
        &RESERVED.remove(b'/'),
        &RESERVED.add(b'~').remove(b'*'),
    ]
};

#[derive(Clone)]
pub(super) struct Known {
    /// Each spelling, and whether it is base64.
    spellings: Vec<(Vec<u8>, bool)>,
    /// Finds their first [`LEAST`] bytes.
    openings: Prefilter,
}

impl Known {
    /// `finder` picks out secrets that are only part of a value, such as a URL's password.
    pub fn new(environment: &[(String, String)], command: &[String], finder: &mut Finder) -> Option<Self> {
        let variables = environment.iter().filter(|(name, value)| is_secret(name, value));
        let arguments = (0..command.len()).filter_map(|index| secret_argument(command, index));
        let values = variables.map(|(_, value)| value.as_str()).chain(arguments);
        let mut secrets: BTreeSet<Vec<u8>> = values.map(|value| value.trim().into()).collect();
        for text in environment.iter().map(|(_, value)| value).chain(command).map(String::as_bytes) {
            for span in
                finder.find(text, &Literals::default()).iter().filter(|span| span.kind.is_credential())
            {
                let part = &text[span.range.clone()];
                secrets.extend([part.to_vec(), percent_decode(part).collect()]);
            }
        }
        Self::of(secrets.iter().map(Vec::as_slice))
    }

    pub fn of<'a>(secrets: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let spellings: BTreeSet<_> = secrets
            .filter(|secret| String::from_utf8_lossy(secret).chars().count() >= LEAST)
            .flat_map(spellings)
            .collect();
        let openings: BTreeSet<&[u8]> = spellings.iter().map(|(spelling, _)| &spelling[..LEAST]).collect();
        if openings.is_empty() {
            return None;
        }
        let openings = Prefilter::new(MatchKind::LeftmostFirst, &Vec::from_iter(openings))
            .expect("with the perf-literal feature, any literals that are not empty can be searched for");
        Some(Self { spellings: spellings.into_iter().collect(), openings })
    }

    pub fn find(&self, text: &[u8], spans: &mut Spans) {
        let mut at = 0;
        while let Some(Span { start, .. }) = self.openings.find(text, Span::from(at..text.len())) {
            at = start + 1;
            for (spelling, encoded) in
                self.spellings.iter().filter(|(spelling, _)| text[start..].starts_with(spelling))
            {
                let mut found = start..start + spelling.len();
                if *encoded {
                    // The characters at each end mix the secret's bits with its neighbours'.
                    found = run_back(text, start, 1, is_base64)..run(text, found.end, 1, is_base64);
                    found.end = run(text, found.end, 2, |byte| byte == b'=');
                }
                spans.add(found, KindId::SERVER);
            }
        }
    }
}

/// `command` with the value of each secret-named flag replaced, whatever it looks like.
pub fn redact_arguments(command: &[String]) -> Vec<String> {
    let redacted = |(index, word): (usize, &String)| match secret_argument(command, index) {
        Some(value) => format!("{}{MARKER}", &word[..word.len() - value.len()]),
        None => word.clone(),
    };
    command.iter().enumerate().map(redacted).collect()
}

/// The end of the word at `index`, if it is the value in `--password VALUE` or `NAME=VALUE`.
fn secret_argument(command: &[String], index: usize) -> Option<&str> {
    let word = command[index].as_str();
    let is_flag = |before: &&String| {
        before.starts_with('-')
            && !before.starts_with("--no-")
            && !before.contains('=')
            && !word.starts_with('-')
    };
    let after_flag = command[..index].last().filter(is_flag).map(|flag| (flag.as_str(), word));
    let mut pairs = after_flag.into_iter().chain(word.split_once('='));
    pairs.find(|&(name, value)| is_secret(name, value)).map(|(_, value)| value)
}

fn is_secret(name: &str, value: &str) -> bool {
    let generated = || looks_random(value.as_bytes());
    let shouted_key = || name.ends_with("_KEY");
    !matches!(name, "PWD" | "OLDPWD")
        && match strength(name.as_bytes()) {
            // A webhook's address is a secret, and a file's name is not.
            Some(Strength::Secret | Strength::Password) if value.contains("://") => true,
            _ if is_location(value.as_bytes()) => false,
            Some(Strength::Weak) => generated() || shouted_key(),
            Some(Strength::Callee) | None => false,
            Some(_) => true,
        }
}

fn spellings(secret: &[u8]) -> Vec<(Vec<u8>, bool)> {
    let mut plain = vec![secret.to_vec()];
    for set in URL_ENCODINGS {
        let encoded = percent_encode(secret, set).to_string();
        let mut in_lower_case = encoded.clone();
        encoded.match_indices('%').for_each(|(at, _)| in_lower_case[at..at + 3].make_ascii_lowercase());
        plain.extend([encoded.replace("%20", "+"), encoded, in_lower_case].map(String::into_bytes));
    }
    // A server that prints its environment as JSON escapes it once more.
    let quoted = crate::wire::json::quote(&String::from_utf8_lossy(secret));
    let quoted = &quoted[1..quoted.len() - 1];
    let escaping = |is_escaped: fn(char) -> bool| {
        let spell = |character: char| match is_escaped(character) {
            true => character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
            false => character.to_string(),
        };
        quoted.chars().map(spell).collect::<String>()
    };
    let (by_go, by_python) =
        (escaping(|character| "<>&".contains(character)), escaping(|character| !character.is_ascii()));
    let by_php = by_python.replace('/', r"\/");
    plain.extend([quoted.to_owned(), by_go, by_python, by_php].map(String::into_bytes));

    let mut spellings: Vec<_> = plain.into_iter().map(|spelling| (spelling, false)).collect();
    spellings.extend(in_base64(secret).into_iter().map(|spelling| (spelling, true)));
    spellings
}

/// Inside longer base64, `text` starts at any of three offsets. These are the characters that are its alone.
pub(crate) fn in_base64(text: &[u8]) -> BTreeSet<Vec<u8>> {
    let at_offset = |offset: usize| {
        let own = (offset * 8).div_ceil(6)..(offset + text.len()) * 8 / 6;
        let shifted = [&[0; 2][..offset], text].concat();
        [STANDARD_NO_PAD, URL_SAFE_NO_PAD]
            .map(|engine| engine.encode(&shifted).as_bytes()[own.clone()].to_vec())
    };
    (0..3).flat_map(at_offset).collect()
}
