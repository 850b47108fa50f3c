//! JSON whose strings stay text in a terminal, and in a page's `<script>`.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::text::visible;

/// Writes values one to a line, as JSON Lines or as the items of an array.
pub struct JsonList {
    is_array: bool,
    is_empty: bool,
}

/// Spells out what `serde_json` would leave as it is.
struct Escaping {
    for_page: bool,
}

impl JsonList {
    pub fn array() -> Self {
        Self { is_array: true, is_empty: true }
    }

    pub fn lines() -> Self {
        Self { is_array: false, is_empty: true }
    }

    pub fn push(&mut self, output: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
        if self.is_array {
            output.write_all(if self.is_empty { b"[\n" } else { b",\n" })?;
        }
        self.is_empty = false;
        value.serialize(&mut Serializer::with_formatter(&mut *output, Escaping { for_page: false }))?;
        if self.is_array { Ok(()) } else { output.write_all(b"\n") }
    }

    pub fn finish(self, output: &mut impl Write) -> io::Result<()> {
        match self.is_array {
            true => output.write_all(if self.is_empty { b"[]\n" } else { b"\n]\n" }),
            false => Ok(()),
        }
    }
}

/// Writes `value` with no `<` in it, so that nothing in it can end or confuse a script element.
pub fn write_in_page(output: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut Serializer::with_formatter(output, Escaping { for_page: true }))?)
}

impl Formatter for Escaping {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        let special = if self.for_page { b'<' } else { 0x7F };
        if !fragment.bytes().fold(false, |found, byte| found | (byte >= 0x7F) | (byte == special)) {
            return writer.write_all(fragment.as_bytes());
        }
        let is_special = |character: char| match character.is_ascii() {
            true => character as u8 == special,
            false => visible(character.encode_utf8(&mut [0; 4])).len() != character.len_utf8(),
        };
        let mut written = 0;
        for (at, found) in fragment.match_indices(is_special) {
            writer.write_all(&fragment.as_bytes()[written..at])?;
            found.encode_utf16().try_for_each(|unit| write!(writer, "\\u{unit:04x}"))?;
            written = at + found.len();
        }
        writer.write_all(&fragment.as_bytes()[written..])
    }
}
