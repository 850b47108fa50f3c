//! Strings of base64: text in them is redacted, and anything else is left whole.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};

use crate::redact::bytes::is_base64;

/// Whether a string is base64 throughout, on one line or several.
pub(super) fn is_encoded(string: &[u8]) -> bool {
    let body = string.trim_ascii_end();
    let body = body.strip_suffix(b"==").or(body.strip_suffix(b"=")).unwrap_or(body);
    let line = body.iter().position(|&byte| !is_base64(byte)).unwrap_or(body.len());
    // Encoders wrap at 60, 64 or 76 characters. Short lines are a list of words.
    line == body.len()
        || line >= 60 && body.iter().all(|&byte| is_base64(byte) || matches!(byte, b'\r' | b'\n'))
}

/// Whether the base64 that opens `text` opens with text. This turns away most strings at once.
pub(super) fn opens_with_text(text: &[u8]) -> bool {
    let mut opening = [0; 12];
    let decoded = text.get(..16).is_some_and(|sixteen| STANDARD.decode_slice(sixteen, &mut opening).is_ok());
    let is_utf8 = || str::from_utf8(&opening).map_or_else(|error| error.error_len().is_none(), |_| true);
    // A PDF can be all text, but it holds the positions of its own parts.
    decoded && is_text(&opening) && is_utf8() && !opening.starts_with(b"%PDF-")
}

/// The text that a string of base64 holds.
pub(super) fn decode_text(string: &[u8]) -> Option<Vec<u8>> {
    let decoded = STANDARD_PAD_INDIFFERENT.decode(string).ok().or_else(|| {
        let joined = || string.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect::<Vec<_>>();
        is_encoded(string).then(|| STANDARD_PAD_INDIFFERENT.decode(joined()).ok())?
    })?;
    is_text(&decoded).then_some(decoded)
}

pub(super) fn encode(text: &[u8]) -> Vec<u8> {
    STANDARD.encode(text).into_bytes()
}

fn is_text(bytes: &[u8]) -> bool {
    let is_binary = |byte: u8| byte < 7 || (14..32).contains(&byte) && byte != 27;
    !bytes.iter().fold(false, |binary, &byte| binary | is_binary(byte))
}
