//! What a name says about its value.

use std::cell::Cell;
use std::ops::Range;

use crate::redact::bytes::is_among;
use crate::redact::kind::KindId;
use crate::redact::lines::name_start;

/// How surely a name marks a secret. The surer it is, the less its value must look like one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::redact) enum Strength {
    /// `Client`, `login`: a generated argument is a secret.
    Callee,
    /// `key`, `TOKEN_STAGING`: a long generated value is.
    Weak,
    /// `token`, `auth`: so is a shorter one that mixes letters and digits.
    Likely,
    /// `api_key`, `client_secret`: so are words, where they cannot be code.
    Secret,
    /// `password`: so are short ones.
    Password,
}

impl Strength {
    pub(super) fn kind(self) -> KindId {
        if self == Self::Password { KindId::PASSWORD } else { KindId::NAMED }
    }
}

/// These make a key or token a credential.
#[rustfmt::skip]
const GRANTING: &[&str] = &[
    "api", "access", "secret", "private", "auth", "app", "application", "client", "consumer", "account",
    "admin", "master", "signing", "encryption", "license", "licence", "subscription", "service", "bearer",
    "refresh", "session", "bot", "oauth", "personal", "deploy", "webhook", "security", "shared", "write", "jwt",
    "hmac",
];
/// These make it something that a caller must be able to read and send back.
#[rustfmt::skip]
const HARMLESS_QUALIFIERS: &[&str] = &[
    "public", "pub", "publishable", "site", "host", "foreign", "cache", "sort", "partition", "row", "object",
    "s3", "idempotency", "dedup", "page", "next", "prev", "previous", "continuation", "pagination", "paging",
    "sync", "cursor", "progress", "resume", "delta", "issue", "project", "verifying", "gpg", "websocket",
    "lookup", "change", "lock", "forward", "backward",
    "starting", "skip", "scroll", "after", "before", "request", "file", "resource", "recv", "socket",
];
/// After a secret's name, these name a fact about it.
#[rustfmt::skip]
const ATTRIBUTES: &[&str] = &[
    "id", "ids", "uuid", "name", "names", "url", "uri", "endpoint", "path", "file", "dir", "type", "kind",
    "sha", "md", "hash", "digest", "checksum", "fingerprint", "thumbprint", "address", "addr", "arn", "ref",
    "version", "len", "length", "size", "count", "mask", "pattern", "regex", "chars", "alphabet", "format",
    "prefix", "account", "mint", "contract", "program", "oid", "guid", "public", "pub", "rs", "py", "js", "ts",
    "go",
];
/// After a secret's name, these say which of several it is.
const STAGES: &[&str] =
    &["prod", "production", "live", "dev", "test", "staging", "old", "new", "primary", "secondary"];
/// After `key`, `auth` or `api`, these still name the secret itself.
const FORMS: &[&str] = &["value", "data", "string", "str", "hex", "base", "b", "code", "header", "v"];
/// In an environment variable, these are enough to make any generated value a secret.
#[rustfmt::skip]
const SUGGESTIVE: &[&str] = &[
    "key", "keys", "api", "sk", "ak", "salt", "pepper", "seed", "hmac", "otp", "totp", "dsn", "license", "licence",
    "activation", "access", "private", "signature", "webhook", "cred", "tok",
];
/// And these say that it is data, however generated it looks.
#[rustfmt::skip]
const DATA: &[&str] = &[
    "id", "sha", "md", "hash", "sum", "digest", "checksum", "integrity", "commit", "revision", "etag", "nonce", "cert",
    "certificate", "ca", "image", "icon", "logo", "folder", "sheet", "spreadsheet", "document", "channel", "wallet",
];
/// Before "password", these name a button, a message or a switch.
const CAPTIONS: &[&str] = &[
    "forgot",
    "forgotten",
    "lost",
    "show",
    "hide",
    "enter",
    "change",
    "reset",
    "invalid",
    "wrong",
    "incorrect",
    "update",
    "use",
    "ask",
    "require",
    "has",
];
/// Before "phrase", these name the words that unlock a wallet or an account.
const PHRASES: &[&str] = &["seed", "recovery", "secret", "backup", "mnemonic", "pass"];
const CALLEES: &[&str] = &["client", "login", "init", "authenticate", "authorize", "authenticator", "sdk"];
const LOOKUPS: &[&str] = &["get", "find", "delete", "remove", "has", "contains", "revoke"];

/// Remembers the last name. Several rules ask about each name, and records repeat theirs.
#[derive(Default)]
pub(in crate::redact) struct LastName {
    /// A name's start and end.
    place: Cell<(usize, usize)>,
    /// A name's start and end, and what it said.
    said: Cell<(usize, usize, Option<Strength>)>,
}

impl LastName {
    /// The [`name_start`] for `end` in `text`, which must be the same text each time.
    #[inline(always)]
    pub fn start(&self, text: &[u8], end: usize) -> usize {
        if self.place.get().1 != end {
            self.place.set((name_start(text, end), end));
        }
        self.place.get().0
    }

    /// The [`strength`] of `name` in `text`, which must be the same text each time.
    #[inline]
    pub fn strength(&self, text: &[u8], name: Range<usize>) -> Option<Strength> {
        let (start, end, said) = self.said.get();
        if name == (start..end) {
            return said;
        }
        let (last, word) = (&text[start..end], &text[name.clone()]);
        let is_repeated = last.len() == word.len() && last.iter().zip(word).all(|(old, new)| old == new);
        let said = if is_repeated { said } else { strength(word) };
        self.said.set((name.start, name.end, said));
        said
    }
}

pub(in crate::redact) fn strength(name: &[u8]) -> Option<Strength> {
    let mut words = words_from_end(name);
    let last = words.next()?;
    let before = words.next().unwrap_or_default();
    if let Some(strength) = of_word(last, before) {
        // .NET names each assembly by its `PublicKeyToken`.
        return strength.filter(|_| {
            !(is_among(before, &["key"]) && words.next().is_some_and(|word| is_among(word, &["public"])))
        });
    }
    if is_among(last, CALLEES) {
        return Some(Strength::Callee);
    }
    let earlier = words.next().unwrap_or_default();
    if is_among(last, &["hash", "digest", "equals"])
        && of_word(before, earlier) == Some(Some(Strength::Password))
    {
        return Some(if is_among(last, &["equals"]) { Strength::Password } else { Strength::Likely });
    }
    if is_among(last, ATTRIBUTES) {
        // Two ids are credentials: Vault's `secret_id`, and the id of an access key.
        let granting = is_among(before, &["secret"]) || is_among(earlier, &["access"]);
        let is_telegrams = is_among(before, &["api"]) && is_among(last, &["hash"]);
        return (granting && is_among(last, &["id"]) || is_telegrams).then_some(Strength::Weak);
    }
    let named = of_word(before, earlier).or_else(|| of_word(earlier, words.next().unwrap_or_default()))??;
    let is_vague = [before, earlier].iter().any(|word| is_among(word, &["auth", "pass", "authorization"]));
    if is_among(last, STAGES) {
        return Some(if named == Strength::Password { named } else { Strength::Weak });
    }
    (named >= Strength::Likely && !is_vague || is_among(last, FORMS)).then_some(Strength::Weak)
}

/// What the name of a setting says, if it holds no keyword.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hint {
    /// It is an environment variable's, and does not rule out a secret.
    None,
    /// It is of a kind that often holds one.
    Some,
}

pub(super) fn hint(name: &[u8], in_query: bool) -> Option<Hint> {
    let is_variable = name.len() >= 4 && !name.iter().any(u8::is_ascii_lowercase);
    if !is_variable {
        let is_grant = name == b"code" || name == b"signature" || name.ends_with(b"Signature");
        return (in_query && is_grant).then_some(Hint::Some);
    }
    let words = || words_from_end(name);
    let last = words().next()?;
    if is_among(last, ATTRIBUTES)
        || words().any(|word| is_among(word, HARMLESS_QUALIFIERS) || is_among(word, DATA))
    {
        return None;
    }
    Some(if words().any(|word| is_among(word, SUGGESTIVE)) { Hint::Some } else { Hint::None })
}

/// Whether a function of this name takes the name of a thing, and not the thing.
pub(super) fn is_lookup(name: &[u8]) -> bool {
    let function = name.rsplit(|&byte| byte == b'.').next().unwrap_or(name);
    words_from_end(function).last().is_some_and(|verb| is_among(verb, LOOKUPS))
}

/// What `word` says, if it is a keyword: `Some(None)` is a keyword made harmless by the word `before` it.
fn of_word(word: &[u8], before: &[u8]) -> Option<Option<Strength>> {
    let stem = |suffix: &str| {
        let (stem, end) = word.split_at_checked(word.len().checked_sub(suffix.len())?)?;
        end.eq_ignore_ascii_case(suffix.as_bytes()).then_some(if stem.is_empty() { before } else { stem })
    };
    let qualified = |qualifier: &[u8], plain: Strength| match is_among(qualifier, GRANTING) {
        true => Some(Strength::Secret),
        false => (!is_among(qualifier, HARMLESS_QUALIFIERS)).then_some(plain),
    };
    // The usual words go first, and most others are ruled out by their last letter.
    match word.last().map_or(0, |last| last | 0x20) {
        b'd' if (stem("password").or_else(|| stem("pwd"))).is_some() && !is_among(before, CAPTIONS) => {
            return Some(Some(Strength::Password));
        }
        b'y' | b'n' | b's' | b'd' | b'e' | b'c' | b'k' | b'w' | b't' | b'h' | b'r' | b'i' | b'g' => {}
        _ => return None,
    }
    if let Some(qualifier) = stem("key") {
        return Some(qualified(qualifier, Strength::Weak));
    }
    if let Some(qualifier) = stem("token") {
        return Some(qualified(qualifier, Strength::Likely));
    }
    if let Some(qualifier) = stem("keys").or_else(|| stem("tokens")) {
        let is_variable = word.iter().all(u8::is_ascii_uppercase) && !before.is_empty();
        let is_granting =
            is_among(qualifier, GRANTING) || is_variable && !is_among(qualifier, HARMLESS_QUALIFIERS);
        return Some(is_granting.then_some(Strength::Weak));
    }
    let ends_in = |suffixes: &[&str]| suffixes.iter().any(|suffix| stem(suffix).is_some());
    let shouted = word.iter().all(u8::is_ascii_uppercase);
    let owners = [
        "db", "smtp", "mail", "admin", "root", "user", "ftp", "redis", "mysql", "auth", "proxy", "store",
        "key", "require",
    ];
    Some(Some(
        if ends_in(&["password", "passwd", "passphrase", "passcode", "pwd", "mnemonic"])
            || stem("phrase").is_some_and(|sort| is_among(sort, PHRASES))
        {
            if is_among(before, CAPTIONS) { Strength::Likely } else { Strength::Password }
        } else if let Some(owner) = stem("pass") {
            let owned = is_among(owner, &owners) || shouted && word.len() == 4 && !before.is_empty();
            if owned { Strength::Password } else { Strength::Likely }
        } else if is_among(word, &["psk"]) && is_among(before, &["", "wpa", "wifi"])
            || word == b"PW" && !before.is_empty()
        {
            Strength::Password
        } else if let Some(qualifier) = stem("secret") {
            // Kubernetes refers to its secrets by name.
            return Some((!is_among(qualifier, &["existing", "pull"])).then_some(Strength::Secret));
        } else if ends_in(&["auth", "authorization", "credential", "credentials", "creds", "bearer"]) {
            Strength::Likely
        } else if ends_in(&["sessionid", "sessid"])
            || shouted && is_among(word, &["session"])
            || is_among(
                word,
                &[
                    "api",
                    "pat",
                    "sig",
                    "pw",
                    "psk",
                    "secrets",
                    "jwt",
                    "appid",
                    "authentication",
                    "passwords",
                    "access",
                    "private",
                ],
            )
        {
            Strength::Weak
        } else {
            return None;
        },
    ))
}

/// The words of `snake_case`, `kebab-case` or `camelCase`, last first and without digits but those of `s3`.
fn words_from_end(mut name: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = name.iter().rposition(u8::is_ascii_alphabetic)? + 1;
        let lower = name[end - 1].is_ascii_lowercase();
        let same_case = |byte: &u8| byte.is_ascii_alphabetic() && byte.is_ascii_lowercase() == lower;
        let mut start = name[..end].iter().rposition(|byte| !same_case(byte)).map_or(0, |other| other + 1);
        if lower && start > 0 && name[start - 1].is_ascii_uppercase() {
            start -= 1;
        }
        let numbered = name.get(start..=end).filter(|word| is_among(word, &["s3"]));
        let word = numbered.unwrap_or(&name[start..end]);
        name = &name[..start];
        Some(word)
    })
}
