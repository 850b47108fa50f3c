//! Whether a marker that replaces a number, a list or an object needs quotes, in JSON or Python's `repr`.

use std::ops::Range;

use super::bytes::{WALL, byte_at, byte_before, is_alnum, is_blank, run, run_back};

/// How far back a list is looked for.
const MAX_READ: usize = 2 << 10;

/// Reads a text from its start, as far as it is asked, to know what is open there.
#[derive(Default)]
pub(super) struct Quoting {
    read_to: usize,
    /// Up to here it has looked for a list. Most texts have none, and need no reading.
    searched_to: usize,
    depth: usize,
    /// The quote of the string that is open.
    open: Option<u8>,
    uses_apostrophes: bool,
}

impl Quoting {
    /// The quote to put around the marker for `value`, which is empty if it needs none. Values come in order.
    pub fn quote<'a>(&mut self, text: &'a [u8], value: &Range<usize>) -> &'a [u8] {
        let space_before = |at: usize| text[..at].trim_ascii_end().len();
        let before = space_before(value.start);
        let next = byte_at(text, run(text, value.end, usize::MAX, is_blank));
        match text[..before] {
            // The key's own quote shows how deeply the JSON is nested in other strings.
            [.., b':'] if let key @ [.., b'"' | b'\''] = &text[..space_before(before - 1)] => {
                &key[run_back(key, key.len() - 1, 7, |byte| byte == b'\\')..]
            }
            [.., b'[' | b'(' | b',']
                if b",])\r\n\0".contains(&next) && self.is_in_list(text, value.start) =>
            {
                if self.uses_apostrophes { b"'" } else { b"\"" }
            }
            _ => b"",
        }
    }

    fn is_in_list(&mut self, text: &[u8], position: usize) -> bool {
        if self.depth == 0 && memchr::memchr(b'[', &text[self.searched_to..position]).is_none() {
            self.searched_to = position;
            return false;
        }
        self.searched_to = position;
        if self.depth == 0 {
            // No list is open, so the one that holds this place has opened since.
            let floor = position.saturating_sub(MAX_READ);
            let line = memchr::memrchr2(b'\n', WALL, &text[self.read_to.min(floor)..floor]);
            self.read_to += line.unwrap_or(0);
        }
        while self.read_to < position {
            let at = self.read_to;
            match (text[at], self.open) {
                (WALL, _) => (self.depth, self.open, self.uses_apostrophes) = (0, None, false),
                (b'\n', _) => self.open = None,
                (b'\\', Some(_)) if byte_at(text, at + 1) != WALL => self.read_to += 1,
                (byte, Some(quote)) if byte == quote => self.open = None,
                (quote @ (b'"' | b'\''), None) if !is_alnum(byte_before(text, at)) => {
                    (self.open, self.uses_apostrophes) = (Some(quote), quote == b'\'');
                }
                (b'[', None) => self.depth += 1,
                (b']', None) => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            self.read_to = self.read_to.max(at) + 1;
        }
        self.depth > 0 && self.open.is_none()
    }
}
