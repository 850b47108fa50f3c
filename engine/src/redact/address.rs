//! What stands around an `@`: an email address, or a URL's password.

use std::ops::Range;

use super::bytes::{
    WALL, after_glue, byte_at, byte_before, holds, is_among, is_base64, is_name, run, run_back,
};
use super::context::is_placeholder;
use super::kind::{KindId, Spans};
use super::randomness::looks_random;

const MAX_USERINFO: usize = 512;
const LEAST_PASSWORD: usize = 4;
/// RFC 5321, section 4.5.3.1.
const MAX_LOCAL_PART: usize = 64;
const MAX_DOMAIN: usize = 255;
/// These end file and unit names, such as `icon@2x.png` and `getty@tty1.service`, and are no domains.
const NOT_DOMAINS: &[&str] = &[
    "png", "jpg", "jpeg", "gif", "webp", "svg", "avif", "ico", "pdf", "js", "mjs", "cjs", "ts", "tsx", "jsx",
    "css", "json", "yaml", "yml", "toml", "txt", "html", "xml", "lock", "log", "conf", "patch", "tgz", "gz",
    "service", "socket", "timer", "target", "mount", "slice", "scope",
];

pub(super) fn find(text: &[u8], at: usize, spans: &mut Spans) {
    let after = match text[at] {
        b'@' => at + 1,
        _ if holds(text, at, "%40") => at + 3,
        _ => return,
    };
    if text[at] == b'@' && find_userinfo(text, at, spans) {
        return;
    }
    if spans.wants(KindId::EMAIL)
        && let Some(address) = email(text, at, after)
    {
        spans.add(address, KindId::EMAIL);
    }
}

/// Hides the secret part of the userinfo that ends at `at`. Returns whether there is a userinfo.
fn find_userinfo(text: &[u8], at: usize, spans: &mut Spans) -> bool {
    let inside = |byte: u8| byte > b' ' && !matches!(byte, b'/' | b'@' | b'"' | b'`' | b'<' | b'>' | WALL);
    let start = run_back(text, at, MAX_USERINFO, inside);
    let start = before_slashes(text, start, at).unwrap_or(start);
    let in_url = text[..start].ends_with(b"://") || text[..start].ends_with(br":\/\/");
    if !in_url && !holds(text, at, "@tcp(") {
        return false;
    }
    let colon = run(text, start, at - start, |byte| byte != b':');
    let start = if in_url { start } else { run_back(text, colon, colon - start, is_name) };
    let user = &text[start..colon];
    if user.iter().any(|byte| matches!(byte, b'?' | b'#' | b',' | b'\'')) {
        return false;
    }
    if user.len() >= 20 && looks_random(user) {
        spans.add(start..colon, KindId::URL_PASSWORD);
    }
    // A password, or a user name that is an email address, may hold an `@`: the host follows the last.
    let authority_end = run(text, at, 128, |byte| inside(byte) && !b"?,;'\\".contains(&byte) || byte == b'@');
    let end = run_back(text, authority_end, authority_end - at, |byte| byte != b'@') - 1;
    let colon = run(text, colon, end - colon, |byte| byte != b':');
    if colon + LEAST_PASSWORD < end && !is_placeholder(&text[colon + 1..end]) {
        spans.add(colon + 1..end, KindId::URL_PASSWORD);
    }
    true
}

/// The start of a userinfo whose password is base64 with its slashes unescaped, the last just before `tail`.
fn before_slashes(text: &[u8], tail: usize, at: usize) -> Option<usize> {
    if byte_before(text, tail) != b'/' {
        return None;
    }
    let password = run_back(text, at, MAX_LOCAL_PART, |byte| is_base64(byte) || byte == b'=');
    let colon = password.checked_sub(1).filter(|&colon| text[colon] == b':')?;
    let is_port = byte_at(text, run(text, password, 5, |byte| byte.is_ascii_digit())) == b'/';
    let user = run_back(text, colon, MAX_LOCAL_PART, is_name);
    (!is_port && text[..user].ends_with(b"://") && looks_random(&text[password..at])).then_some(user)
}

fn email(text: &[u8], at: usize, after: usize) -> Option<Range<usize>> {
    let in_domain = |byte: u8| byte != b'_' && is_name(byte);
    let end = run(text, after, MAX_DOMAIN, in_domain);
    let end = run_back(text, end, end - after, |byte| !byte.is_ascii_alphanumeric());
    let top = run_back(text, end, end - after, |byte| byte.is_ascii_alphabetic());
    let is_domain = byte_at(text, after).is_ascii_alphanumeric() && byte_before(text, top) == b'.';
    let major = run(text, after, 8, |byte| byte.is_ascii_digit());
    let is_version = byte_at(text, major) == b'.' && byte_at(text, major + 1).is_ascii_digit();
    if !is_domain || is_version || end - top < 2 || is_among(&text[top..end], NOT_DOMAINS) {
        return None;
    }
    // Two-byte characters are the accented letters and other alphabets; scripts without spaces take three.
    let mut start = at;
    while start > 0 && at - start < MAX_LOCAL_PART {
        start -= match text[..start] {
            [.., 0xC3..=0xD4, 0x80..=0xBF] => 2,
            [.., letter, b'\''] if letter.is_ascii_uppercase() && start < at => 1,
            [.., byte] if is_name(byte) || byte == b'+' => 1,
            _ => break,
        };
    }
    let start = after_glue(text, start).min(at);
    let start = run(text, start, at - start, |byte| matches!(byte, b'.' | b'-' | b'+'));
    let is_remote = &text[start..at] == b"git";
    let is_code = matches!(byte_at(text, end), b'(' | b'_') && byte_at(text, end + 1).is_ascii_lowercase();
    (start < at && !is_remote && !is_code).then_some(start..end)
}
