//! Files that a message carries in base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcpwire_engine::wire::json::unescape;
use memchr::{memchr, memchr_iter, memmem};

/// Shorter strings are mostly keys and words.
const SHORTEST: usize = 8;

/// The decoded text of each string in `json` that is base64 of UTF-8. The escapes of `json` are already decoded.
pub(super) fn texts(json: &[u8]) -> impl Iterator<Item = String> {
    let mut start = 0;
    let strings = memchr_iter(b'"', json).map(move |end| &json[std::mem::replace(&mut start, end + 1)..end]);
    strings.filter_map(decode).filter_map(|bytes| String::from_utf8(bytes).ok())
}

/// Whether `json` has an image, a sound or a resource whose bytes are not UTF-8.
pub(super) fn has_binary(json: &[u8]) -> bool {
    let is_binary = |after_key: &[u8]| {
        let value =
            after_key.trim_ascii_start().strip_prefix(b":")?.trim_ascii_start().strip_prefix(b"\"")?;
        let bytes = decode(unescape(&value[..memchr(b'"', value)?]).as_bytes())?;
        Some(str::from_utf8(&bytes).is_err())
    };
    [br#""blob""#, br#""data""#]
        .iter()
        .any(|key| memmem::find_iter(json, key).any(|at| is_binary(&json[at + key.len()..]) == Some(true)))
}

/// The base64 may be broken into lines.
fn decode(string: &[u8]) -> Option<Vec<u8>> {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=\r\n".contains(byte);
    if string.len() < SHORTEST || !string.iter().all(is_base64) {
        return None;
    }
    // Most words end here, before anything is allocated.
    if !string.len().is_multiple_of(4) && !string.contains(&b'\n') {
        return None;
    }
    let joined: Vec<_> = string.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    STANDARD.decode(joined).ok()
}
