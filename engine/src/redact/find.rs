//! Every rule, run over one decoded text.

use regex_automata::meta::Regex;

use super::bytes::{WALL, is_base64, is_token, run};
use super::context::Context;
use super::formats::Formats;
use super::kind::{KindId, Span, Spans};
use super::known::Known;
use super::scan::{LONG_WORD, Visitor, scan};
use super::{Credentials, Rules, RulesError, address, card};

#[derive(Clone)]
pub(super) struct Finder {
    formats: Formats,
    known: Option<Known>,
    patterns: Vec<(Regex, KindId)>,
    credentials: Credentials,
    pub spans: Spans,
    /// Where the strings that may be base64 start, in the last text.
    pub encoded: Vec<usize>,
    /// Try every rule at every byte. This is the reference that the vector scan is tested against.
    pub exhaustive: bool,
}

impl Finder {
    pub fn new(rules: &Rules) -> Result<Self, RulesError> {
        let names = || rules.patterns.iter().map(|(name, _)| name.trim());
        let mut finder = Self {
            formats: Formats::new(),
            known: None,
            patterns: Vec::new(),
            credentials: rules.credentials.clone(),
            spans: Spans::new(names(), &rules.skip)?,
            encoded: Vec::new(),
            exhaustive: false,
        };
        if finder.spans.wants(KindId::SERVER) {
            finder.known = Known::new(&rules.server_environment, &rules.server_command, &mut finder);
        }
        for (number, (name, pattern)) in rules.patterns.iter().enumerate() {
            finder.patterns.push((compile(name, pattern)?, KindId::pattern(number)));
        }
        Ok(finder)
    }

    /// [`Self::find`] for bytes that are not a decoded message, in which the wall's byte is no quote.
    pub fn find_in_plain(&mut self, text: &[u8]) -> &[Span] {
        match memchr::memchr(WALL, text) {
            Some(_) => self.find(&text.iter().map(|&byte| byte.min(WALL - 1)).collect::<Vec<_>>()),
            None => self.find(text),
        }
    }

    /// The secrets in `text`, in order and apart.
    pub fn find(&mut self, text: &[u8]) -> &[Span] {
        self.spans.found.clear();
        self.encoded.clear();
        let exhaustive = self.exhaustive;
        let mut pass = Pass { text, finder: self, context: Context::default(), cards_to: 0 };
        if exhaustive {
            pass.visit_every_byte()
        } else {
            scan(text, &mut pass)
        }
        self.formats.finish(text);
        if let Some(known) = &self.known {
            known.find(text, &mut self.spans);
        }
        self.credentials.find(text, &mut self.spans);
        for (regex, kind) in &self.patterns {
            // String by string, so that `^` and `$` mean what the pattern's author expects.
            let mut start = 0;
            for end in memchr::memchr_iter(WALL, text).chain([text.len()]) {
                for found in regex.find_iter(&text[start..end]) {
                    self.spans.add(start + found.start()..start + found.end(), *kind);
                }
                start = end + 1;
            }
        }
        // A limit on length may have cut a character in two.
        for span in &mut self.spans.found {
            span.range.end = run(text, span.range.end, 3, |byte| byte & 0xC0 == 0x80);
        }
        self.spans.merge();
        &self.spans.found
    }
}

fn compile(name: &str, pattern: &str) -> Result<Regex, RulesError> {
    let refuse = |reason: String| RulesError::BadPattern { name: name.to_owned(), reason };
    let regex = Regex::new(pattern).map_err(|error| {
        refuse(error.syntax_error().map_or_else(|| error.to_string(), ToString::to_string))
    })?;
    match regex.is_match("") {
        true => Err(refuse("it matches empty text; use + in place of *".to_owned())),
        false => Ok(regex),
    }
}

struct Pass<'a> {
    text: &'a [u8],
    finder: &'a mut Finder,
    context: Context,
    cards_to: usize,
}

impl Pass<'_> {
    fn visit_every_byte(&mut self) {
        let text = self.text;
        for at in 0..text.len() {
            let opens = |class: fn(u8) -> bool| run(text, at, LONG_WORD, class) == at + LONG_WORD;
            if opens(is_token) {
                self.long_word(at);
                self.setting(at);
            }
            if text[..at].ends_with(&[WALL]) && opens(is_base64) {
                self.encoded(at);
            }
            self.stem(at);
            self.at_sign(at);
            self.digits(at);
        }
    }
}

impl Visitor for Pass<'_> {
    #[inline(always)]
    fn may_open(&self, at: usize) -> bool {
        self.finder.formats.may_open(self.text, at)
    }

    #[inline(always)]
    fn long_word(&mut self, at: usize) {
        self.finder.formats.find(self.text, at, &mut self.finder.spans);
    }

    #[inline(always)]
    fn setting(&mut self, at: usize) {
        self.context.setting(self.text, at, &mut self.finder.spans);
    }

    #[inline(always)]
    fn stem(&mut self, at: usize) {
        self.context.find(self.text, at, &mut self.finder.spans);
    }

    #[inline(never)]
    fn at_sign(&mut self, at: usize) {
        address::find(self.text, at, &mut self.finder.spans);
    }

    #[inline(never)]
    fn digits(&mut self, at: usize) {
        if at >= self.cards_to
            && let Some(number) = card::find(self.text, at, self.cards_to)
        {
            self.cards_to = number.end;
            self.finder.spans.add(number, KindId::CARD);
        }
    }

    #[inline(never)]
    fn encoded(&mut self, at: usize) {
        self.finder.encoded.push(at);
    }
}
