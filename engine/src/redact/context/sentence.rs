//! Telling "the password is sunshine" from "the password is incorrect".
//!
//! A plain word counts as the password only if it ends a main clause that states it, and could not describe one.

use std::ops::Range;

use super::named::Named;
use crate::redact::bytes::{WALL, holds, is_among, run_back};

/// English forms participles, adjectives and adverbs with these.
#[rustfmt::skip]
const ENDINGS: &[&str] = &[
    "ed", "ing", "ble", "ive", "ly", "al", "ent", "ant", "ous", "less", "ary", "ory", "ful", "ic", "ate", "ete", "ure",
    "ect", "est", "tion", "sion", "where", "wise",
];
/// Other words that describe a password, or say where it is.
#[rustfmt::skip]
const DESCRIPTIONS: &[&str] = &[
    "wrong", "right", "valid", "invalid", "blank", "unset", "reset", "short", "shorter", "longer", "strong", "stronger",
    "weaker", "better", "safer", "unsafe", "given", "taken", "chosen", "known", "shown", "stolen", "broken", "written",
    "forgotten", "overridden", "overwritten", "found", "below", "above", "there", "inside", "yours", "theirs", "random",
    "simple", "complex", "common", "unique", "plain", "plaintext", "cleartext", "clear", "public", "stale", "ready",
    "enough", "again", "first", "later", "today", "alright", "similar", "legit", "dirty", "ascii", "unicode",
    "lowercase", "uppercase", "nonempty", "falsy", "truthy", "input", "output", "stdin", "readonly",
];
/// After one of these, a clause supposes or asks and does not state.
#[rustfmt::skip]
const SUPPOSING: &[&str] = &[
    "if", "when", "whether", "unless", "until", "once", "while", "because", "since", "ensure", "sure", "check", "checks",
    "verify", "assert", "why", "how", "what", "where", "no", "a", "an", "any", "each", "every", "which", "whose",
];
const CHANGES: &[&str] = &["changed", "reset", "set", "updated"];

/// Whether the sentence in which a name starts at `name` gives the plain `word` as the password.
pub(super) fn is_stated_word(named: &Named<'_>, name: usize, word: Range<usize>) -> bool {
    let (text, value) = (named.text, &named.text[word.clone()]);
    let value = value.strip_suffix(b"!").unwrap_or(value);
    let ends_clause = match text[word.start + value.len()..] {
        [b'.' | b',' | b';' | b'!' | b')', next, ..] => !next.is_ascii_alphanumeric(),
        [b'.' | b',' | b';' | b'!' | b')'] => true,
        // A sentence that was wrapped goes on in the next line, but a stream cannot wait for that.
        [] | [b'\r' | b'\n' | b'"' | WALL, ..] | [b'\\', b'n', ..] => true,
        _ => false,
    };
    if !ends_clause || !(5..=32).contains(&value.len()) || !value.iter().all(u8::is_ascii_alphabetic) {
        return false;
    }
    let clause = &text[run_back(text, name, 48, |byte| byte.is_ascii_alphabetic() || byte == b' ')..name];
    let has = |part: &[u8], list: &[&str]| part.split(|&byte| byte == b' ').any(|word| is_among(word, list));
    let verb = named.between().trim_ascii_end();
    let is_stated = match verb {
        [.., b' ', b't', b'o'] => has(clause, CHANGES) || has(verb, CHANGES),
        _ => has(verb.strip_suffix(b":").unwrap_or(verb), &["is", "was"]),
    };
    let has_ending = |ending: &&str| holds(value, value.len() - ending.len(), ending);
    let describes = is_among(value, DESCRIPTIONS) || ENDINGS.iter().any(has_ending);
    is_stated && !describes && !has(clause, SUPPOSING)
}
