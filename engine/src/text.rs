//! Other people's text: showing it so that it stays text, and finding words in it.

use std::borrow::Cow;
use std::fmt::Write;

use aho_corasick::{AhoCorasick, MatchKind};

/// How much of a text [`Words`] copies at a time.
const PIECE: usize = 16 << 10;

/// `text` with every character that could steer a terminal, reorder a line or hide in it spelled out.
pub fn visible(text: &str) -> Cow<'_, str> {
    // Without an early exit, the usual case is checked many bytes at a time.
    let is_plain = text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~'));
    if is_plain || !text.chars().any(is_invisible) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_invisible(character) {
            let _ = write!(shown, "{}", character.escape_default());
        } else {
            shown.push(character);
        }
    }
    Cow::Owned(shown)
}

/// Whether [`visible`] spells this character out.
pub fn is_invisible(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{ad}'
                | '\u{34f}'
                | '\u{115f}'..='\u{1160}'
                | '\u{17b4}'..='\u{17b5}'
                | '\u{3164}'
                | '\u{fe00}'..='\u{fe0f}'
                | '\u{ffa0}'
                | '\u{1bca0}'..='\u{1bca3}'
                | '\u{1d173}'..='\u{1d17a}'
                | '\u{61c}'
                | '\u{180b}'..='\u{180f}'
                | '\u{200b}'..='\u{200f}'
                | '\u{2028}'..='\u{202e}'
                | '\u{2060}'..='\u{206f}'
                | '\u{feff}'
                | '\u{fff9}'..='\u{fffb}'
                | '\u{e0000}'..='\u{e0fff}'
        )
}

/// Tells quickly whether a text holds any of a few words, whatever the case of their ASCII letters.
#[derive(Clone, Debug)]
pub struct Words(AhoCorasick);

impl Words {
    /// The words must come to less than a gigabyte.
    pub fn new<'a>(words: impl Iterator<Item = &'a [u8]>) -> Self {
        let words = words.map(<[u8]>::to_ascii_lowercase);
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(words);
        Self(finder.expect("there are only a few words"))
    }

    /// Whether any of them is in `text`.
    pub fn are_in(&self, text: &[u8]) -> bool {
        // A search that itself ignores case cannot use vectors, and is several times slower than this.
        (0..text.len()).step_by(PIECE).any(|start| {
            let end = text.len().min(start + PIECE + self.0.max_pattern_len());
            self.0.is_match(&text[start..end].to_ascii_lowercase())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_found_in_any_case_wherever_a_piece_ends() {
        let words = Words::new([&b"Policy.toml"[..], b"key"].into_iter());
        for before in PIECE - 12..=PIECE {
            let text = |word: &str| format!("{}{word}{}", " ".repeat(before), " ".repeat(before % 3));
            assert!(words.are_in(text("pOLICY.TOML").as_bytes()));
            assert!(!words.are_in(text("policy.tom").as_bytes()));
        }
    }
}
