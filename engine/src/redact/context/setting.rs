//! `NAME=value` with no keyword in the name, as in an environment file. Here the value must give itself away.

use super::names::{Hint, hint};
use super::values::{Style, bare_end, is_secret};
use super::{Context, Strength};
use crate::redact::bytes::{byte_before, is_value};
use crate::redact::kind::{KindId, Spans};
use crate::redact::lines::name_start;
use crate::redact::randomness::looks_drawn;

impl Context<'_> {
    /// Looks at the long word that starts at `start`, if it follows `=`, or `=` and a quote.
    #[inline(never)]
    pub fn setting(&mut self, text: &[u8], start: usize, spans: &mut Spans) {
        let name_end = match text[..start] {
            [.., b'='] => start - 1,
            [.., b'=', b'"' | b'\''] => start - 2,
            _ => return,
        };
        if start < self.read.settings || !text[start].is_ascii_alphanumeric() {
            return;
        }
        let name_start = name_start(text, name_end);
        let in_query = matches!(byte_before(text, name_start), b'?' | b'&');
        let Some(hint) = hint(&text[name_start..name_end], in_query) else { return };
        self.read.settings = bare_end(text, start);
        let value = &text[start..self.read.settings];
        // Hashes and ids are hex, and they are what most settings with a generated value hold.
        let is_telling = hint == Hint::Some
            || value.iter().all(|&byte| is_value(byte) || byte == b'=') && looks_drawn(value);
        if is_telling && is_secret(value, Strength::Callee, Style::Data) {
            spans.add(start..self.read.settings, KindId::NAMED);
        }
    }
}
