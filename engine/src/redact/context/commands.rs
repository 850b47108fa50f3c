//! Passwords on a command line, where only the command says what a flag or a word is.

use std::ops::Range;

use super::values::{Style, bare_end, is_secret};
use super::{Context, Strength};
use crate::redact::bytes::{
    WALL, after_glue, byte_at, byte_before, holds, is_among, is_name, is_value, run, run_back, starts_word,
};
use crate::redact::kind::{KindId, Spans};
use crate::redact::records::{quote_length, quoted};
use crate::redact::search::until_back;

/// The short flags that take a password, and the commands in which they do.
pub(super) const SPACED_FLAGS: &[(u8, &[&str])] = &[
    (
        b'p',
        &["login", "sshpass", "mongo", "mongosh", "mongodump", "mongorestore", "cqlsh", "unlock-keychain"],
    ),
    (b'P', &["unzip", "zip", "sqlcmd", "bcp", "ipmitool", "mosquitto_pub", "mosquitto_sub", "ssh-keygen"]),
    (b'k', &["openssl"]),
    (b'K', &["openssl"]),
    (b'a', &["redis-cli", "valkey-cli"]),
    (b'w', &["ldapsearch", "ldapadd", "ldapmodify", "ldapdelete", "ldapwhoami", "add-generic-password"]),
    (b'N', &["ssh-keygen"]),
    (b'U', &["smbclient", "rpcclient", "smbget", "net"]),
];
/// The commands whose `-p` has the password joined on.
const JOINING: &[&str] =
    &["mysql", "mysqldump", "mysqladmin", "mariadb", "mariadb-dump", "sshpass", "7z", "7za", "rar", "unrar"];
/// The subcommands whose last operand is a password, after how many others at least, and what stands before them on a line.
const SUBCOMMANDS: &[(&str, usize, &[&str])] = &[
    ("auth ", 0, &["redis-cli ", "valkey-cli ", ":6379> "]),
    ("add_user ", 1, &["rabbitmqctl "]),
    ("change_password ", 1, &["rabbitmqctl "]),
    ("authenticate_user ", 1, &["rabbitmqctl "]),
];
/// Oracle's programs, statements and JDBC drivers that take `user/password@database`.
#[rustfmt::skip]
const BEFORE_LOGON: &[&str] = &[
    "sql", "sqlcl", "sqlldr", "exp", "imp", "expdp", "impdp", "dgmgrl", "userid", "target", "catalog", "conn", "connect",
    "thin", "oci",
];

impl Context<'_> {
    /// `curl -u name:password`, or a key in the place of the name.
    pub(super) fn login(&mut self, text: &[u8], at: usize, spans: &mut Spans) {
        let Some(flag) =
            [" -u ", "--user ", " -u"].iter().find(|flag| text[at..].starts_with(flag.as_bytes()))
        else {
            return;
        };
        let user = at + flag.len() + quote_length(text, at + flag.len());
        let colon = run(text, user, 128, |byte| is_value(byte) || matches!(byte, b'@' | b'=' | b'$'));
        // lftp takes `user,password`.
        let separator = if text[..at].ends_with(b"lftp") { b',' } else { b':' };
        let is_address_type =
            (1..20).contains(&(colon - user)) && !text[user..colon].iter().any(u8::is_ascii_lowercase);
        if byte_at(text, colon) != separator || is_address_type || colon < self.read.symbols {
            return;
        }
        // In other commands a group may follow the colon, as in `docker run -u app:staff`.
        let line =
            until_back(text, at, 240.min(at.saturating_sub(self.read.symbols)), [b'\n', b'|', b';', WALL]);
        let is_login = separator == b',' || (line..=at).any(|at| holds(text, at, "curl "));
        let style = if is_login { Style::Data } else { Style::Inline };
        let quote = at + flag.len()..user;
        let string = (is_login && !quote.is_empty()).then(|| quoted(text, quote)).flatten();
        self.read.symbols =
            string.map_or_else(|| bare_end(text, colon + 1), |string| string.end.max(colon + 1));
        for (part, strength) in
            [(user..colon, Strength::Callee), (colon + 1..self.read.symbols, Strength::Password)]
        {
            // `docker run -u 1000:1000` names a user and a group.
            let value = &text[part.clone()];
            if value.iter().any(u8::is_ascii_alphabetic) && is_secret(value, strength, style) {
                spans.add(part, KindId::BASIC);
            }
        }
    }

    /// A short flag, whose dash follows the space or quote at `at`, takes a password only in some commands.
    pub(super) fn short_flag(&mut self, text: &[u8], at: usize, spans: &mut Spans) {
        // In a list of arguments, the flag is a string and the password is the next.
        let closed = at + 3 + quote_length(text, at + 3);
        let (letter, gap) = match (text[at], byte_at(text, closed)) {
            (b' ', _) => (text[at + 2], usize::from(byte_at(text, at + 3) == b' ')),
            (_, b',') if closed > at + 3 => {
                (text[at + 2], run(text, closed + 1, 1, |byte| byte == b' ') - at - 3)
            }
            _ => return,
        };
        let is_spaced = gap > 0;
        let commands = match SPACED_FLAGS.iter().find(|flag| flag.0 == letter) {
            _ if holds(text, at, " -asplain") => return self.secure_string(text, at, spans),
            _ if letter == b'S' && text[..at].ends_with(b"sudo") => {
                return self.piped_password(text, at, spans);
            }
            _ if letter == b'u' => return self.login(text, at, spans),
            Some(flag) if is_spaced => flag.1,
            _ if letter == b'p' => JOINING,
            _ => return,
        };
        if at < self.read.symbols {
            return;
        }
        // A command may be continued on the next line.
        let ends_command = |at: &usize| match text[*at] {
            b'\n' => byte_before(text, *at) != b'\\',
            byte => matches!(byte, b'|' | b';' | b'&' | WALL),
        };
        // The words before the last flag of this sort have been read, and were not one of these commands.
        let sort =
            SPACED_FLAGS.iter().position(|flag| is_spaced && flag.0 == letter).unwrap_or(SPACED_FLAGS.len());
        let floor = at.saturating_sub(240).max(std::mem::replace(&mut self.read.flags[sort], at));
        let from = (floor..at).rev().find(ends_command).unwrap_or(floor);
        if !text[from..at]
            .split(|&byte| !is_name(byte))
            .any(|word| word.len() > 1 && is_among(word, commands))
        {
            return;
        }
        let word = at + 3 + gap;
        // Samba takes `user%password`.
        let percent = run(text, word, 64, |byte| byte > b' ' && !matches!(byte, b'%' | WALL));
        match letter {
            b'U' if byte_at(text, percent) != b'%' => {}
            b'U' => self.word_is_password(text, percent + 1, spans),
            _ => self.word_is_password(text, word, spans),
        }
    }

    /// `htpasswd -b FILE USER PASSWORD` and `echo USER:PASSWORD | chpasswd`, whose `passwd` is at `at`.
    pub(super) fn password_command(&mut self, text: &[u8], at: usize, spans: &mut Spans) {
        let password = match text[..at] {
            _ if at < self.read.symbols => None,
            [.., b'h', b't'] => htpasswd_operand(text, at + "passwd".len()),
            [.., b'c', b'h'] => {
                echoed(text, at).and_then(|word| Some(word.clone().find(|&at| text[at] == b':')? + 1))
            }
            _ => None,
        };
        if let Some(start) = password {
            self.word_is_password(text, start, spans);
        }
    }

    /// One of the [`SUBCOMMANDS`], if that is what starts at `at`. A user's name may come before the password.
    pub(super) fn subcommand(&mut self, text: &[u8], at: usize, spans: &mut Spans) {
        let Some((name, least, programs)) = SUBCOMMANDS.iter().find(|(name, ..)| holds(text, at, name))
        else {
            return;
        };
        let floor = std::mem::replace(&mut self.read.subcommands, at).max(at.saturating_sub(128));
        let line = until_back(text, at, at.saturating_sub(floor), [b'\n', WALL]);
        let is_run = |program: &&str| memchr::memmem::find(&text[line..at], program.as_bytes()).is_some();
        if at < self.read.symbols || byte_before(text, at) != b' ' || !programs.iter().any(is_run) {
            return;
        }
        let first = at + name.len();
        let quote = first..first + quote_length(text, first);
        let string = (!quote.is_empty()).then(|| quoted(text, quote.clone())).flatten();
        let end = string.map_or_else(
            || run(text, first, 128, |byte| byte > b' ' && byte != WALL),
            |body| body.end + quote.len(),
        );
        match text[end.min(text.len())..] {
            [b' ', b'!'..=b'~', ..] if !b"#&|;>".contains(&text[end + 1]) => {
                self.word_is_password(text, end + 1, spans)
            }
            _ if *least == 0 => self.word_is_password(text, first, spans),
            _ => {}
        }
    }

    /// Windows's `net user NAME PASSWORD` and `net use \\HOST\SHARE PASSWORD`, whose `net` is at `at`.
    pub(super) fn net(&mut self, text: &[u8], at: usize, spans: &mut Spans) {
        let is_account = holds(text, at, "net user ");
        if at < self.read.symbols || !(is_account || holds(text, at, "net use ")) || !starts_word(text, at) {
            return;
        }
        let (mut end, mut operands, mut has_switch) =
            (at + "net use".len() + usize::from(is_account), Vec::new(), false);
        for _ in 0..6 {
            let start = run(text, end, 8, |byte| byte == b' ');
            let quote = start..start + quote_length(text, start);
            let string =
                (!quote.is_empty() && text[start] != WALL).then(|| quoted(text, quote.clone())).flatten();
            match byte_at(text, start) {
                0..=b' ' | b'&' | b'|' | b'>' | WALL => break,
                _ if start == end => break,
                b'/' => has_switch = true,
                _ => operands.push(start),
            }
            end = string.map_or_else(
                || run(text, start, 128, |byte| byte > b' ' && byte != WALL),
                |body| body.end + quote.len(),
            );
        }
        let is_share = |&start: &usize| holds(text, start + usize::from(text[start] == b'"'), r"\\");
        let owner = if is_account { Some(0) } else { operands.iter().position(is_share) };
        let Some(&start) = owner.and_then(|owner| operands.get(owner + 1)) else { return };
        // With no switch it may be a sentence, as in "net user growth slowed".
        if has_switch || is_secret(&text[start..bare_end(text, start)], Strength::Password, Style::Inline) {
            self.word_is_password(text, start, spans);
        }
    }

    /// `echo PASSWORD | COMMAND`, where the flag at `at` has the command read one.
    pub(super) fn piped_password(&mut self, text: &[u8], at: usize, spans: &mut Spans) {
        if let Some(words) = echoed(text, at).filter(|words| words.start >= self.read.symbols) {
            self.word_is_password(text, after_flags(text, words.start), spans);
        }
    }

    /// The text that PowerShell's `ConvertTo-SecureString` gets, as an argument or from a pipe. Its `-AsPlainText` is at `at`.
    fn secure_string(&mut self, text: &[u8], at: usize, spans: &mut Spans) {
        const COMMAND: &str = "convertto-securestring";
        let line = until_back(text, at, 240.min(at.saturating_sub(self.read.symbols)), [b'\n', WALL]);
        self.read.symbols = self.read.symbols.max(at);
        let Some(command) = (line..at).rfind(|&at| holds(text, at, COMMAND)) else { return };
        let piped = text[line..command].trim_ascii_end().strip_suffix(b"|").map(<[u8]>::trim_ascii_end);
        let start = match piped {
            Some([before @ .., quote @ (b'"' | b'\'')]) => before
                .iter()
                .rposition(|byte| byte == quote)
                .map(|opener| run_back(text, line + opener, 7, |byte| byte == b'\\')),
            Some(_) => None,
            None => {
                Some(after_flags(text, command + COMMAND.len())).filter(|&word| byte_at(text, word) != b'(')
            }
        };
        if let Some(start) = start {
            self.word_is_password(text, start, spans);
            self.read.symbols = self.read.symbols.max(at);
        }
    }

    /// Hides the word of a command line that starts at `start`, unless it stands for a password or is something else.
    pub(super) fn word_is_password(&mut self, text: &[u8], start: usize, spans: &mut Spans) {
        let quote = start..start + quote_length(text, start);
        let (start, in_quotes) = (quote.end, (!quote.is_empty()).then(|| quoted(text, quote)).flatten());
        self.read.symbols = in_quotes.map_or_else(|| bare_end(text, start), |value| value.end);
        let value = &text[start..self.read.symbols];
        // `docker run --name mysql -p3306:3306` publishes a port.
        let is_ports = value.contains(&b':') && value.iter().all(|byte| matches!(byte, b'0'..=b':' | b'.'));
        if !is_ports && byte_at(text, start) != b'-' && is_secret(value, Strength::Password, Style::Data) {
            spans.add(start..self.read.symbols, KindId::PASSWORD);
        }
    }
}

/// Whether `source` is the `pass:` in OpenSSL's `-passin pass:…`.
#[inline]
pub(super) fn is_pass_source(text: &[u8], source: Range<usize>) -> bool {
    let flag_end = || run_back(text, source.start, 8, |byte| byte.is_ascii_whitespace());
    &text[source.clone()] == b"pass:"
        && flag_end() < source.start
        && holds(text, run_back(text, flag_end(), 16, is_name), "-pass")
}

/// Where the password starts among the arguments of `htpasswd`, which start after `at`. Only `-b` takes one.
fn htpasswd_operand(text: &[u8], mut at: usize) -> Option<usize> {
    let (mut has_password, mut operands_before) = (false, 2);
    for _ in 0..10 {
        let start = run(text, at, 8, |byte| byte == b' ');
        let end = run(text, start, 256, |byte| byte > b' ' && byte != WALL);
        match &text[start..end] {
            [] | [b'|' | b'&' | b';' | b'>' | b'[' | b'<', ..] => return None,
            _ if start == at => return None,
            [b'-', flags @ ..] => {
                has_password |= flags.contains(&b'b');
                // `-n` has no file, and `-C` and `-r` have a number.
                operands_before +=
                    i32::from(matches!(flags, [.., b'C' | b'r'])) - i32::from(flags.contains(&b'n'));
            }
            _ if !has_password && operands_before <= 2 => return None,
            _ if operands_before == 0 => return Some(start),
            _ => operands_before -= 1,
        }
        at = end;
    }
    None
}

/// The arguments of an `echo` whose output goes to the command at `at`.
fn echoed(text: &[u8], at: usize) -> Option<Range<usize>> {
    let edge_before = |end: usize| {
        let floor = end.saturating_sub(128);
        memchr::memrchr3(b'\n', b'|', WALL, &text[floor..end]).map(|edge| floor + edge)
    };
    let pipe = edge_before(at).filter(|&pipe| text[pipe] == b'|')?;
    let echo = (edge_before(pipe).unwrap_or(pipe.saturating_sub(128))..pipe)
        .rfind(|&at| holds(text, at, "echo "))?;
    Some(echo + "echo".len()..pipe)
}

/// Where the first word starts that is no flag, after a command's name that ends at `at`.
fn after_flags(text: &[u8], mut at: usize) -> usize {
    for _ in 0..6 {
        at = run(text, at, 8, |byte| byte == b' ');
        if !matches!(byte_at(text, at), b'-' | b':') {
            break;
        }
        at = run(text, at + 1, 32, is_name);
    }
    at
}

/// Oracle's `user/password`, after the `sqlplus` that starts at `at`.
pub(super) fn sqlplus(text: &[u8], at: usize, spans: &mut Spans) {
    if !holds(text, at, "sqlplus ") {
        return;
    }
    let word = after_flags(text, at + "sqlplus".len());
    let user = word + quote_length(text, word);
    let slash = run(text, user, 32, is_name);
    if slash > user && byte_at(text, slash) == b'/' {
        logon_password(text, slash + 1, spans);
    }
}

/// Oracle's `user/password@database`, whose `@` is at `at`. Only the word before it tells it from `owner/package@version`.
pub(in crate::redact) fn logon(text: &[u8], at: usize, spans: &mut Spans) {
    let password = run_back(text, at, 34, |byte| byte.is_ascii_graphic() && !matches!(byte, b'/' | b'@'));
    if password == at || byte_before(text, password) != b'/' {
        return;
    }
    let user = run_back(text, password - 1, 32, |byte| is_name(byte) || byte == b'#');
    let link = run_back(text, user, 4, |byte| b" =:\"'\\".contains(&byte));
    let word = after_glue(text, run_back(text, link, 8, |byte| byte.is_ascii_alphabetic())).min(link);
    if user + 1 < password && link < user && is_among(&text[word..link], BEFORE_LOGON) {
        logon_password(text, password, spans);
    }
}

fn logon_password(text: &[u8], start: usize, spans: &mut Spans) {
    let quote = start..start + quote_length(text, start);
    let bare = start..run(text, start, 64, |byte| byte.is_ascii_graphic() && !b"@\"'`\\;".contains(&byte));
    let password =
        (!quote.is_empty() && text[start] != WALL).then(|| quoted(text, quote)).flatten().unwrap_or(bare);
    if is_secret(&text[password.clone()], Strength::Password, Style::Data) {
        spans.add(password, KindId::PASSWORD);
    }
}
