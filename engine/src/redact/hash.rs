//! Password hashes, which name their scheme: crypt's and the PHC's `$id$…`, Django's, Werkzeug's, Postgres's, MySQL's
//! and LDAP's.

use std::ops::Range;

use super::bytes::{after_glue, byte_at, byte_before, holds, is_alnum, is_base64, run, run_back};
use super::randomness::{is_filler, looks_random};

/// The schemes that stand between two dollar signs.
#[rustfmt::skip]
const CRYPT: &[&str] = &[
    "1", "2", "2a", "2b", "2x", "2y", "3", "5", "6", "7", "8", "9", "y", "gy", "A", "P", "H", "S", "apr1", "md5", "sha1",
];
/// These open a scheme's name, with or without a dollar sign before it.
const FAMILIES: &[&str] =
    &["argon2", "pbkdf2", "scrypt", "bcrypt", "scram-sha", "sha1", "sha256", "sha512", "md5"];
/// These open the name of a scheme in braces.
const LDAP: &[&str] = &["SHA", "SSHA", "MD5", "SMD5", "PBKDF2", "PKCS5S2", "CRYPT", "ssha"];
const LEAST_DIGEST: usize = 20;
const MAX_HASH: usize = 512;

/// The hash in which the `$` at `dollar` ends the scheme, and how far was read.
pub(super) fn find(text: &[u8], dollar: usize) -> (Option<Range<usize>>, usize) {
    let in_scheme = |byte: u8| is_alnum(byte) || matches!(byte, b'_' | b'-' | b':');
    let word = after_glue(text, run_back(text, dollar, 32, in_scheme)).min(dollar);
    let is_crypt =
        byte_before(text, word) == b'$' && CRYPT.iter().any(|id| id.as_bytes() == &text[word..dollar]);
    let opens_family = |&at: &usize| {
        matches!(text[at] | 0x20, b'a' | b'p' | b's' | b'b' | b'm')
            && (at == word || matches!(text[at - 1], b':' | b'-'))
            && FAMILIES.iter().any(|family| holds(text, at, family))
    };
    let Some(scheme) = (if is_crypt { Some(word) } else { (word..dollar).find(opens_family) }) else {
        return (None, dollar);
    };
    let in_field = |byte: u8| is_base64(byte) || matches!(byte, b'.' | b'=' | b'$' | b'_' | b'-');
    let mut end = run(text, dollar, MAX_HASH, in_field);
    // A comma stands between parameters, as in `m=65536,t=3`. Postgres puts a colon before its salt and second key.
    while end < dollar + MAX_HASH
        && (matches!(text[end..], [b',', b'a'..=b'z', b'=', ..] | [b'\\', b'/', ..])
            || holds(text, end, ":")
                && holds(text, scheme, "scram")
                && run(text, end + 1, 16, is_base64) == end + 17)
    {
        end = run(text, end + 1, MAX_HASH, in_field);
    }
    let digest = &text[run_back(text, end, end - dollar, |byte| byte != b'$')..end];
    let is_hash = digest.len() >= LEAST_DIGEST && looks_random(digest) && !is_filler(digest);
    let start = scheme - usize::from(byte_before(text, scheme) == b'$');
    // A scheme may wrap another, as WordPress's does in `$wp$2y$…`.
    let outer = run_back(text, start, 8, |byte| byte.is_ascii_lowercase());
    let is_wrapped = start < scheme && outer < start && byte_before(text, outer) == b'$';
    (is_hash.then(|| if is_wrapped { outer - 1 } else { start }..end), end)
}

/// The hash whose digest starts at `start`, if a mark before it names the scheme: LDAP's `{SSHA512}` or MySQL's `*`.
#[inline(never)]
pub(super) fn find_marked(text: &[u8], start: usize) -> Option<Range<usize>> {
    let end = run(text, start, MAX_HASH, |byte| is_base64(byte) || byte == b'=');
    let (mark, digest) = (start - 1, &text[start..end]);
    let opening = if text[mark] == b'*' {
        let is_sha1 =
            digest.len() == 40 && digest.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'F'));
        // With a star on both sides it is a fingerprint in Markdown.
        (is_sha1 && byte_at(text, end) != b'*').then_some(mark)?
    } else {
        let scheme = run_back(text, mark, 24, |byte| is_alnum(byte) || matches!(byte, b'_' | b'-'));
        let is_known = LDAP.iter().any(|name| text[scheme..mark].starts_with(name.as_bytes()));
        (is_known && byte_before(text, scheme) == b'{').then(|| scheme - 1)?
    };
    (digest.len() >= LEAST_DIGEST && looks_random(digest)).then_some(opening..end)
}
