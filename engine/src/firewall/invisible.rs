//! Spelling out the invisible characters in definitions and instructions.
//!
//! A model reads Unicode tag characters and the like, and the person who reviews a tool does not see them. Spelled
//! out as `\u{e0041}`, they are the same text to both.

use std::fmt::Write;

use crate::text::is_invisible;
use crate::wire::json::{self, Dialect, Document, Edits, Kind, Value};

/// Spells them out in every string and key inside `value`, but for `except`.
pub(super) fn spell_out(value: Value<'_>, except: Option<Value<'_>>, edits: &mut Edits) {
    if !may_hide(value.raw()) {
        return;
    }
    let strings =
        value.descendants().filter(|string| string.kind() == Kind::String && may_hide(string.raw()));
    for string in strings.filter(|string| except.is_none_or(|except| except.span() != string.span())) {
        if let Some(shown) = string.as_str().and_then(|text| spelled_out(&text)) {
            edits.replace(string.span(), json::quote(&shown));
        }
    }
}

/// The same for a whole JSON text.
pub(super) fn spelled_out_json(text: String) -> Vec<u8> {
    let mut edits = Edits::default();
    if let Ok(document) = Document::parse(text.as_bytes(), Dialect::Lenient) {
        spell_out(document.root(), None, &mut edits);
    }
    edits.apply(text.as_bytes())
}

/// Quick to ask, and false for most texts.
pub(super) fn may_hide(json: &[u8]) -> bool {
    let is_unusual_escape = |at: usize| matches!(json.get(at + 1), Some(b'u' | b'b' | b'f'));
    !json.is_ascii()
        || memchr::memchr(0x7f, json).is_some()
        || memchr::memchr_iter(b'\\', json).any(is_unusual_escape)
}

/// `None` if there is nothing to spell out.
fn spelled_out(text: &str) -> Option<String> {
    let is_script = |character: char| !character.is_ascii() && !is_invisible(character);
    let (mut shown, mut characters) = (String::new(), text.chars().peekable());
    // Emoji and some scripts need up to two joiners or selectors beside a character, which is too few to hide text in.
    let mut allowance = 0;
    while let Some(character) = characters.next() {
        let is_joiner = matches!(character, '\u{200c}' | '\u{200d}' | '\u{fe0e}' | '\u{fe0f}');
        if is_joiner && (allowance > 0 || characters.peek().copied().is_some_and(is_script)) {
            allowance = u8::saturating_sub(allowance, 1);
            shown.push(character);
        } else if is_invisible(character) && !matches!(character, '\n' | '\r' | '\t') {
            let _ = write!(shown, "{}", character.escape_unicode());
        } else {
            allowance = if is_script(character) { 2 } else { 0 };
            shown.push(character);
        }
    }
    (shown.len() != text.len()).then_some(shown)
}
