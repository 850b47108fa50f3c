//! Keeps tickets and identity keys out of the logs, whatever else is masked, since either opens a share.

use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use mcpwire_engine::redact::MARKER;

const DIGITS: usize = 64;
/// `wire://` as it stands in text, in JSON and in a URL.
const PREFIXES: [&[u8]; 3] = [b"wire://", br"wire:\/\/", b"wire%3A%2F%2F"];

/// What stands before the key in an identity file.
const KEY_LABEL: &[u8] = b"mcpwire-identity-1";

/// The tickets that we know, which are recognised even without a prefix.
#[derive(Clone, Default)]
pub struct Tickets(Arc<RwLock<Vec<Vec<u8>>>>);

impl Tickets {
    /// Those given to a wrapped `mcpwire join`.
    pub fn in_command(command: &[String]) -> Self {
        let tickets = Self::default();
        let words = command.iter().flat_map(|argument| argument.split_whitespace());
        words.skip_while(|&word| word != "join").for_each(|word| tickets.add(word));
        tickets
    }

    pub fn add(&self, ticket: &str) {
        let found = long_hex_runs(ticket.as_bytes()).map(|run| ticket.as_bytes()[run].to_vec());
        self.0.write().unwrap_or_else(PoisonError::into_inner).extend(found);
    }

    /// `text` with its tickets replaced, and their number, if it has any.
    pub fn mask(&self, text: &[u8]) -> Option<(Vec<u8>, u32)> {
        let mut masked = Vec::new();
        let (mut copied, mut count) = (0, 0);
        for ticket in long_hex_runs(text).filter_map(|run| self.ticket_in(text, run)) {
            masked.extend_from_slice(&text[copied..ticket.start.max(copied)]);
            masked.extend_from_slice(MARKER.as_bytes());
            copied = ticket.end;
            count += 1;
        }
        (count > 0).then(|| {
            masked.extend_from_slice(&text[copied..]);
            (masked, count)
        })
    }

    fn ticket_in(&self, text: &[u8], run: Range<usize>) -> Option<Range<usize>> {
        // `wire%3A%2F%2F` ends in two hex digits, so there the ticket starts two bytes into the run.
        let prefixed = [run.start, run.start + 2].into_iter().find_map(|digits| {
            PREFIXES.iter().find_map(|prefix| {
                let start = digits.checked_sub(prefix.len())?;
                text[start..digits].eq_ignore_ascii_case(prefix).then_some(start)
            })
        });
        let start = prefixed.or_else(|| follows_key_label(&text[..run.start]).then_some(run.start)).or_else(
            || {
                let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
                let is_known = |digits: &[u8]| known.iter().any(|ticket| ticket.eq_ignore_ascii_case(digits));
                text[run.clone()].windows(DIGITS).position(is_known).map(|offset| run.start + offset)
            },
        )?;
        Some(start..run.end)
    }
}

fn follows_key_label(mut before: &[u8]) -> bool {
    while let [rest @ .., b'\\', b't' | b'r' | b'n'] | [rest @ .., b' ' | b'\t' | b'\r' | b'\n'] = before {
        before = rest;
    }
    before[before.len().saturating_sub(KEY_LABEL.len())..].eq_ignore_ascii_case(KEY_LABEL)
}

/// Runs of at least [`DIGITS`] hex digits. Probing every 64th byte is enough to land in each of them.
fn long_hex_runs(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let is_other = |byte: &u8| !byte.is_ascii_hexdigit();
    let mut probe = DIGITS - 1;
    std::iter::from_fn(move || {
        while probe < text.len() {
            let start = text[..=probe].iter().rposition(is_other).map_or(0, |before| before + 1);
            if start > probe {
                probe += DIGITS;
                continue;
            }
            let end = text[probe..].iter().position(is_other).map_or(text.len(), |after| probe + after);
            probe = end + DIGITS;
            if end - start >= DIGITS {
                return Some(start..end);
            }
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEX: &str = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";

    fn masked(tickets: &Tickets, text: &str) -> String {
        tickets.mask(text.as_bytes()).map_or(text.into(), |(bytes, _)| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn a_ticket_is_masked_at_every_offset_and_in_every_spelling() {
        for prefix in ["wire://", "WIRE://", r"wire:\/\/", "wire%3a%2f%2f"] {
            for offset in 0..140 {
                let before = "a ".repeat(70)[..offset].to_owned();
                let text = format!("{before}{prefix}{HEX} {prefix}{HEX}");
                assert_eq!(masked(&Tickets::default(), &text), format!("{before}{MARKER} {MARKER}"));
            }
        }
    }

    #[test]
    fn bare_digits_are_a_hash_unless_they_are_a_known_ticket() {
        assert_eq!(masked(&Tickets::default(), HEX), HEX);
        let tickets = Tickets::in_command(&["mcpwire".into(), "join".into(), HEX.into()]);
        assert_eq!(masked(&tickets, &HEX.to_uppercase()), MARKER);
        assert_eq!(masked(&tickets, &format!(r"\u000a{HEX}")), format!(r"\u000a{MARKER}"));
    }
}
