//! A value that has the rest of its line, as in an environment, INI or YAML file. It may hold any mark, and spaces.

use std::ops::Range;

use super::link::after_properties;
use super::named::Named;
use super::names::is_owner;
use super::values::{Style, is_secret};
use super::{Context, Link, Strength, phrases};
use crate::redact::bytes::{WALL, byte_at, byte_before, holds, is_blank, is_name, is_value, run, run_back};
use crate::redact::kind::Spans;
use crate::redact::lines::{Gutter, Line, indentation};
use crate::redact::randomness::{is_scrambled, looks_random};
use crate::redact::records::{quote_length, quoted};
use crate::redact::search::until;

/// The most of a line that is taken for a password.
const MAX_LINE: usize = 200;

/// The start of the word before `label`, if it says whose secret that is, as in "Admin password".
fn owner_start(text: &[u8], label: usize) -> Option<usize> {
    let end = label.checked_sub(1).filter(|&space| text[space] == b' ')?;
    let start = run_back(text, end, 16, is_name);
    is_owner(&text[start..end]).then_some(start)
}

impl Context<'_> {
    /// Hides the rest of the line after `named`, if it is a password with marks or spaces in it.
    #[inline]
    pub(super) fn whole_line(&mut self, named: &Named<'_>, spans: &mut Spans) -> Option<()> {
        let text = named.text;
        // The value's own first mark may have been taken for a part of the link, as in `PASSWORD=>x`.
        let link = run(text, named.label_end, 48, is_blank);
        if link < self.read.lines || !matches!(byte_at(text, link), b'=' | b':') {
            return None;
        }
        let start = run(text, link + 1, 48, is_blank);
        let start = if holds(text, link, ": ") { after_properties(text, start) } else { start };
        // A plain word is left to the other rules, and a short one is no password with marks.
        if text[link] == b':' && start == link + 1
            || until(text, start, 8, [b'\n', b'\r', b'\t', 0, WALL]) < start + 8
        {
            return None;
        }
        let plain_end = run(text, start, MAX_LINE, is_value);
        if byte_at(text, plain_end) < b' ' {
            return None;
        }
        let label = named.label_start();
        let is_variable =
            text[link] == b'=' && !text[label..named.label_end].iter().any(u8::is_ascii_lowercase);
        let line = match is_variable && byte_before(text, label) == b'"' {
            true => Some(Line { start: label, is_nested: true }),
            false => Line::opened_by(text, label)
                .or_else(|| Line::opened_by(text, owner_start(text, label).filter(|_| text[link] == b':')?)),
        };
        if text[link] == b'=' || line.is_none() {
            self.read.lines = until(text, link, MAX_LINE, [b'\n', b'\\', b'"', WALL]);
        }
        let line = line.filter(|line| !line.ends_at(text, plain_end))?;
        let word_end =
            (plain_end..start + MAX_LINE).find(|&at| line.ends_at(text, at) || is_blank(text[at]))?;
        let line_end = line.end(text, word_end, MAX_LINE)?;
        self.read.lines = line_end;
        let comment = (word_end..line_end).find(|&at| matches!(text[at..], [b' ' | b'\t', b'#' | b';', ..]));
        let end = run_back(text, comment.unwrap_or(line_end), MAX_LINE, is_blank).max(word_end);
        let (word, value) = (&text[start..word_end], &text[start..end]);
        let quote = quote_length(text, start);
        let closer = (quote > 0).then(|| quoted(text, start..start + quote)).flatten();
        if word.is_empty()
            || closer.is_some_and(|body| {
                text[end.min(body.end + quote)..end].iter().all(|byte| b",;) ".contains(byte))
                    || body.end > word_end
            })
        {
            return None;
        }
        let is_one_word = end == word_end;
        let is_long_phrase =
            value.iter().filter(|&&byte| byte == b' ').count() >= 3 && !value.contains(&b',');
        let is_candidate = match is_one_word {
            true => is_scrambled(word) || named.is_password && phrases::has_both_quotes(word),
            false if is_variable => {
                !(phrases::is_command(&text[word_end..end]) || word.len() >= 12 && looks_random(word))
            }
            false => {
                named.is_password
                    && (!phrases::has_grammar(value) || named.ends_with("phrase") && is_long_phrase)
            }
        };
        let said = is_candidate.then(|| named.strength()).flatten()?;
        let is_hidden = match is_one_word {
            true => said >= Strength::Likely && is_secret(word, said, Style::Line),
            false => {
                said >= Strength::Secret
                    && phrases::is_phrase(value)
                    && is_secret(value, Strength::Password, Style::Data)
            }
        };
        is_hidden.then(|| self.hide(start..end, said.kind(), spans))
    }

    /// Hides a password with any marks in it that spaces part from its neighbours, as in a log's `password=… user=…`.
    #[inline]
    pub(super) fn whole_word(&mut self, named: &Named<'_>, spans: &mut Spans) -> Option<()> {
        let (text, start) = (named.text, named.label_end + 1);
        if !named.is_password
            || byte_at(text, named.label_end) != b'='
            || start < self.read.symbols.max(self.read.words)
        {
            return None;
        }
        let plain_end =
            (byte_before(text, named.start) == b' ').then(|| run(text, start, MAX_LINE, is_value))?;
        if byte_at(text, plain_end) <= b' ' {
            return None;
        }
        // Inside a string, a quote or a backslash may be the string's own.
        let line = Line::holding(text, start, MAX_LINE);
        if line.is_none_or(|line| {
            line.is_nested || until(text, line.start, start - line.start, *b"\"'`") < start
        }) {
            self.read.words = until(text, start, usize::MAX, [b'\n', b'\\', WALL]);
            return None;
        }
        let word = start..run(text, plain_end, 64, |byte| byte.is_ascii_graphic());
        let value = &text[word.clone()];
        let quote = quote_length(text, start);
        let has_separator = || until(text, start, value.len(), [b',', b';']) < word.end;
        let is_hidden = value.len() < 64
            && (is_scrambled(value) || phrases::has_both_quotes(value))
            && (quote == 0
                || quoted(text, start..start + quote).is_none_or(|body| {
                    !b" \r\n\0,;)]}>/.".contains(&byte_at(text, body.end + quote))
                        && byte_at(text, body.end + quote) != WALL
                }))
            && named.strength() == Some(Strength::Password)
            && is_secret(value, Strength::Password, Style::Inline)
            && !(has_separator() && self.programs.holds(text, named.name.start..word.end, start, true));
        is_hidden.then(|| self.hide(word, Strength::Password.kind(), spans))
    }

    /// Hides a YAML block scalar, whose first line starts at `first`, if that line is a secret.
    pub(super) fn block(&mut self, named: &Named<'_>, first: usize, spans: &mut Spans) -> Option<()> {
        let text = named.text;
        let (label, depth) = (named.label_start(), indentation(text, first));
        let line = (depth > indentation(text, label)).then(|| Line::holding(text, first, MAX_LINE))??;
        let content = |start: usize| -> Option<Range<usize>> {
            Some(start..run_back(text, line.end(text, start, 16 * 1024)?, MAX_LINE, is_blank).max(start))
        };
        let opening = content(first)?;
        let said = Named { link: Link::Colon, name: named.name.clone(), ..*named }.strength()?;
        let is_setting = text[opening.clone()].windows(2).any(|pair| pair == b": " || pair == b" =");
        if is_setting || !is_secret(&text[opening.clone()], said, Style::Data) {
            return None;
        }
        let (mut end, gutter) = (opening.end, Gutter::before(text, label));
        while let Some(next) = gutter.next_line(text, run(text, end, MAX_LINE, is_blank))
            && indentation(text, next) >= depth
            && let Some(more) = content(next).filter(|more| !more.is_empty())
        {
            end = more.end;
        }
        spans.is_open |= text[end..].trim_ascii_start().is_empty();
        self.hide(first..end, said.kind(), spans);
        Some(())
    }
}
