//! What stands around an `@`: an email address, or a URL's password.

use std::ops::Range;

use super::bytes::{
    WALL, Words, after_glue, byte_at, byte_before, holds, is_among, is_base64, is_blank, is_name, run,
    run_back,
};
use super::context::is_placeholder;
use super::kind::{KindId, Spans};
use super::randomness::looks_random;
use super::search::until_back;

const MAX_USERINFO: usize = 512;
const LEAST_PASSWORD: usize = 4;
/// RFC 5321, section 4.5.3.1.
const MAX_LOCAL_PART: usize = 64;
const MAX_DOMAIN: usize = 255;
/// These end file and unit names, such as `icon@2x.png` and `getty@tty1.service`, and are no domains.
static NOT_DOMAINS: Words = Words::new(&[
    "png", "jpg", "jpeg", "gif", "webp", "svg", "avif", "ico", "pdf", "js", "mjs", "cjs", "ts", "tsx", "jsx",
    "css", "json", "yaml", "yml", "toml", "txt", "html", "xml", "lock", "log", "conf", "patch", "tgz", "gz",
    "service", "socket", "timer", "target", "mount", "slice", "scope",
]);

/// The words before an address that is a machine's and not a mailbox's.
const REMOTE_COMMANDS: &[&str] =
    &["ssh", "scp", "sftp", "rsync", "mosh", "sshfs", "autossh", "ssh-copy-id", "proxyjump"];
/// Accounts on a machine, and one of SSH's algorithms, which nobody writes to.
static NOT_MAILBOXES: Words =
    Words::new(&["git", "ubuntu", "ec2-user", "azureuser", "centos", "vagrant", "rijndael-cbc"]);
/// What SSH prints after a login.
const AFTER_LOGIN: &[&str] = &["'s password:", ": Permission denied"];
/// The attributes of a tensor or an array.
static TENSOR_PARTS: Words = Words::new(&["data", "weight", "weights", "values", "real", "imag", "grad"]);
/// SSH names its algorithms and extensions after these domains (RFC 4251, section 6).
const SSH_DOMAINS: &[&str] =
    &["openssh.com", "openssh.org", "libssh.org", "ssh.com", "tinyssh.org", "putty.projects.tartarus.org"];
/// The usual top-level domains of more than two letters. Under another, short names make a product of matrices.
#[rustfmt::skip]
const USUAL_DOMAINS: &[&str] = &[
    "com", "org", "net", "edu", "gov", "mil", "int", "info", "biz", "dev", "app", "xyz", "example", "test", "local",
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
    if byte_before(text, start) != b'/' && !holds(text, at + 1, "tcp(") {
        return false;
    }
    let start = before_slashes(text, start, at).unwrap_or(start);
    let in_url = text[..start].ends_with(b"://") || text[..start].ends_with(br":\/\/");
    if !in_url && !holds(text, at, "@tcp(") {
        return false;
    }
    let colon = run(text, start, at - start, |byte| byte != b':');
    let start = if in_url {
        start
    } else {
        after_glue(text, run_back(text, colon, colon - start, is_name)).min(colon)
    };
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
    if !is_domain || is_version || end - top < 2 || NOT_DOMAINS.has(&text[top..end]) {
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
    let is_code = byte_at(text, end) == b'(' && !byte_at(text, end + 1).is_ascii_uppercase()
        || byte_at(text, end) == b'_' && byte_at(text, end + 1).is_ascii_lowercase();
    let is_mailbox = || {
        !is_product(&text[start..at], &text[after..top - 1], &text[top..end])
            && !NOT_MAILBOXES.has(&text[start..at])
            && !is_among(&text[after..end], SSH_DOMAINS)
            && !is_login(text, start..end)
    };
    (start < at && !is_code && is_mailbox()).then_some(start..end)
}

/// Whether `local@name.top` multiplies matrices, as `q@k.mT` and `x@self.weight` do.
fn is_product(local: &[u8], name: &[u8], top: &[u8]) -> bool {
    let is_camel = top[0].is_ascii_lowercase() && top.iter().any(u8::is_ascii_uppercase);
    let is_short = local.len() <= 2 || name.len() <= 2;
    is_camel
        || TENSOR_PARTS.has(top)
        || name.starts_with(b"self.")
        || (top.len() > 2 && is_short || name == b"self") && !is_among(top, USUAL_DOMAINS)
}

/// Whether `address` is a user on a machine: before a path, or as an argument of `ssh` or its like.
fn is_login(text: &[u8], address: Range<usize>) -> bool {
    let path = || run(text, address.end + 1, 32, is_name);
    if byte_at(text, address.end) == b':' && matches!(byte_at(text, path()), b'/' | b'~')
        || AFTER_LOGIN.iter().any(|message| holds(text, address.end, message))
    {
        return true;
    }
    // A shell's prompt, `[user@host folder]$`.
    let prompt_end = || run(text, address.end + 1, 32, |byte| is_name(byte) || matches!(byte, b'~' | b'/'));
    if byte_before(text, address.start) == b'['
        && matches!(text[prompt_end().min(text.len())..], [b']', b'#' | b'$', ..])
    {
        return true;
    }
    let quote = run_back(text, address.start, 2, |byte| matches!(byte, b'"' | b'\'' | b'\\'));
    let address = quote..address.end;
    if !byte_before(text, address.start).is_ascii_whitespace() {
        return false;
    }
    // A command may be continued from the line above.
    let indented = run_back(text, address.start, 16, is_blank);
    let address = if text[..indented].ends_with(b" \\\n") { indented - 2..address.end } else { address };
    let floor = address.start.saturating_sub(160);
    let from = (until_back(text, address.start, 160, [b'\n', b'@', WALL]).max(floor + 1)) - 1;
    let has_path = byte_at(text, address.end) == b':' && byte_at(text, address.end + 1) != b' ';
    // A second address, as after `-J`, belongs to the command of the first.
    let from = if text[from] == b'@' && address.start - from > 8 {
        run_back(text, from, 48, |byte| byte != b'\n' && byte != WALL)
    } else {
        from
    };
    // No command fits between two addresses that stand close.
    if address.start - from < 4 || text[from] == b'@' && address.start - from <= 8 {
        return false;
    }
    let mut words =
        text[from..address.start].rsplit(|&byte| byte == b' ').filter(|word| !word.is_empty()).peekable();
    while let Some(word) = words.next() {
        if is_among(&word[run_back(word, word.len(), 16, is_name)..], REMOTE_COMMANDS) {
            return true;
        }
        let is_flag = |word: &[u8]| word[0] == b'-' && word.len() > 1;
        if !(is_flag(word) || words.peek().is_some_and(|before| is_flag(before)) || has_path) {
            break;
        }
    }
    false
}
