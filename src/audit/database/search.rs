//! Finds literal text in any case and script, however JSON, Unicode or base64 spells it.

use std::borrow::Cow;
use std::cell::RefCell;

use mcpwire_engine::wire::json::unescape;
use memchr::memmem::Finder;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::compose;

use super::blobs;
use super::fingerprint::{Digest, digest};

/// How many characters an excerpt shows on either side of the match.
const CONTEXT: usize = 60;
/// The dot of a Turkish `İ`, which is dropped so that the letter matches `i`.
const DOT_ABOVE: char = '\u{307}';

/// What to look for.
#[derive(Clone)]
pub struct Search {
    finder: Finder<'static>,
    /// Its last letter, with that letter's accents.
    last: Option<char>,
    /// Whether it may have been copied from a payload, escapes and all.
    has_backslash: bool,
    folder: RefCell<CaseFolder>,
    digest: Digest,
}

/// Folds case, with what it has worked out so far.
#[derive(Clone, Default)]
struct CaseFolder {
    folded: Vec<u8>,
    /// By code point: what it folds to. Unicode's own tables are slow to search.
    known: Vec<Option<Box<str>>>,
}

impl Search {
    pub fn new(text: &str) -> Self {
        let mut folder = CaseFolder::default();
        let finder = Finder::new(folder.fold(text.as_bytes())).into_owned();
        Self {
            last: String::from_utf8_lossy(finder.needle()).nfc().last(),
            finder,
            has_backslash: text.contains('\\'),
            folder: folder.into(),
            digest: digest(text.trim().as_bytes()),
        }
    }

    /// The text's hash, in case it is a secret that was masked.
    pub fn digest(&self) -> &Digest {
        &self.digest
    }

    pub fn is_in(&self, text: &[u8]) -> bool {
        self.find(text).is_some()
    }

    pub fn is_in_json(&self, json: &[u8]) -> bool {
        self.in_spellings(json, |text| self.find(text)).is_some()
    }

    /// What stands before the first match in `json`, the match, and what follows.
    pub fn excerpt(&self, json: &str) -> Option<[String; 3]> {
        self.in_spellings(json.as_bytes(), |text| {
            let found = self.find(text)?;
            let text = str::from_utf8(text).ok()?;
            let start = unfolded_length(text, found);
            let end = start + unfolded_length(&text[start..], self.finder.needle().len());
            let before = match text[..start].char_indices().nth_back(CONTEXT) {
                Some((at, cut)) => format!("…{}", &text[at + cut.len_utf8()..start]),
                None => text[..start].into(),
            };
            let after = match text[end..].char_indices().nth(CONTEXT) {
                Some((at, _)) => format!("{}…", &text[end..end + at]),
                None => text[end..].into(),
            };
            Some([before, text[start..end].into(), after])
        })
    }

    /// Tries `json` decoded, then decoded again, since a tool's text is often JSON itself.
    fn in_spellings<T>(&self, json: &[u8], look: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
        let look =
            |text: &[u8]| look(text).or_else(|| blobs::texts(text).find_map(|text| look(text.as_bytes())));
        if memchr::memchr(b'\\', json).is_none() {
            return look(json);
        }
        let once = unescape(json);
        let twice = || memchr::memchr(b'\\', once.as_bytes()).map(|_| unescape(once.as_bytes()));
        look(once.as_bytes())
            .or_else(|| look(twice().map(Cow::into_owned)?.as_bytes()))
            .or_else(|| self.has_backslash.then(|| look(json))?)
    }

    /// The place of the first match in the folded text.
    fn find(&self, text: &[u8]) -> Option<usize> {
        if text.len() < self.finder.needle().len() && text.is_ascii() {
            return None;
        }
        let mut folder = self.folder.borrow_mut();
        let (folded, mut from) = (folder.fold(text), 0);
        loop {
            let start = from + self.finder.find(folded.get(from..)?)?;
            // A match may not end inside a letter, as `и` would in `й`.
            let after = &folded[start + self.finder.needle().len()..];
            let next =
                after[..after.len().min(4)].utf8_chunks().next().and_then(|it| it.valid().chars().next());
            if self.last.zip(next).and_then(|(last, next)| compose(last, next)).is_none() {
                return Some(start);
            }
            from = start + 1;
        }
    }
}

impl CaseFolder {
    fn fold(&mut self, text: &[u8]) -> &[u8] {
        self.folded.clear();
        // Folding a stretch of ASCII is vectorised, so only stretches with more go by character.
        let mut rest = text;
        while !rest.is_empty() {
            let is_boundary = |&at: &usize| rest.get(at).is_none_or(|byte| byte & 0xC0 != 0x80);
            let (stretch, later) =
                rest.split_at((rest.len().min(512)..).find(is_boundary).unwrap_or(rest.len()));
            match stretch.is_ascii() {
                true => self.folded.extend(stretch.iter().map(u8::to_ascii_lowercase)),
                false => String::from_utf8_lossy(stretch).chars().for_each(|character| self.push(character)),
            }
            rest = later;
        }
        &self.folded
    }

    fn push(&mut self, character: char) {
        if character.is_ascii() {
            return self.folded.push((character as u8).to_ascii_lowercase());
        }
        if character == DOT_ABOVE && self.folded.ends_with(b"i") {
            return;
        }
        let index = character as usize;
        if self.known.len() <= index {
            self.known.resize(index + 1, None);
        }
        let folded = self.known[index].get_or_insert_with(|| fold(character).collect());
        self.folded.extend_from_slice(folded.as_bytes());
    }
}

/// Going through upper case joins `ς` with `σ` and `ß` with `ss`. Accents are split off, as in macOS's file names.
fn fold(character: char) -> impl Iterator<Item = char> {
    let cased = character.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    cased.filter(move |&folded| character != 'İ' || folded != DOT_ABOVE).nfd()
}

/// How many bytes of `text` it takes to make `folded` bytes.
fn unfolded_length(text: &str, folded: usize) -> usize {
    let mut folder = CaseFolder::default();
    let reached = text.char_indices().find(|&(_, character)| {
        let made = folder.folded.len();
        folder.push(character);
        made >= folded && folder.folded.len() > made
    });
    reached.map_or(text.len(), |(at, _)| at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_is_ignored_in_every_script() {
        for (query, text) in [
            ("привет", "О, ПРИВЕТ"),
            ("ΟΔΟΣ", "η οδος"),
            ("strasse", "Straße"),
            ("istanbul", "İSTANBUL"),
            ("東京", "在東京都"),
        ] {
            assert!(Search::new(query).is_in(text.as_bytes()), "{query} in {text}");
            assert!(Search::new(text).is_in(text.to_uppercase().as_bytes()), "{text}");
        }
    }

    #[test]
    fn an_accent_matches_whether_or_not_it_is_composed() {
        for word in ["Réunion", "café", "мой", "ガイド", "한글", "İzmir", "Việt"] {
            let split: String = word.nfd().collect();
            for (query, text) in [(word, &*split), (&*split, word)] {
                let excerpt = Search::new(query).excerpt(&format!("é {text} é"));
                assert_eq!(excerpt, Some(["é ", text, " é"].map(String::from)));
            }
        }
        for (query, text) in [("мои", "мой"), ("하", "한"), ("cafe", "café")] {
            assert!(!Search::new(query).is_in(text.as_bytes()), "{query} in {text}");
            assert!(Search::new(query).is_in(format!("{text}{query}").as_bytes()));
        }
    }

    #[test]
    fn no_character_is_a_wildcard() {
        for query in ["a%c", "a_c", "a.c", "a*"] {
            assert!(!Search::new(query).is_in(b"abc"));
        }
    }

    #[test]
    fn text_is_found_however_json_spells_it() {
        let json = br#"{"a":"caf\u00c9 C:\\Users \"x\" \ud83d\ude00","b":"{\"c\":\"\\u0416\"}\nodd"}"#;
        for query in ["café", r"c:\users", r"C:\\Users", "\"x\"", "😀", "ж", r#""a":"#] {
            assert!(Search::new(query).is_in_json(json), "{query}");
        }
        assert!(!Search::new("nodd").is_in_json(json));
        assert!(Search::new(r#"C:\me "hi""#).is_in_json(br#"{"text":"{\"p\":\"C:\\\\me \\\"hi\\\"\"}"}"#));
    }

    #[test]
    fn a_match_is_found_across_stretches_and_shown_as_it_was_written() {
        for padding in 250..260 {
            let text = format!("{}ẞİ Straße und", "é".repeat(padding));
            let [before, found, after] = Search::new("STRASSE").excerpt(&text).unwrap();
            assert_eq!((before.chars().count(), &*found, &*after), (CONTEXT + 1, "Straße", " und"));
        }
    }
}
