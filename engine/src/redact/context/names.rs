//! What a name says about its value.

use std::cell::{Cell, OnceCell};
use std::ops::Range;

use crate::redact::bytes::{Words, is_among};
use crate::redact::kind::KindId;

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
static GRANTING: Words = Words::new(&[
    "api", "access", "secret", "private", "auth", "app", "application", "client", "consumer", "account",
    "admin", "master", "signing", "encryption", "license", "licence", "subscription", "service", "bearer",
    "refresh", "session", "bot", "oauth", "personal", "deploy", "webhook", "security", "shared", "write", "jwt",
    "hmac",
]);
/// These make it something that a caller must be able to read and send back.
#[rustfmt::skip]
static HARMLESS_QUALIFIERS: Words = Words::new(&[
    "public", "pub", "publishable", "site", "host", "foreign", "cache", "sort", "partition", "row", "object",
    "s3", "idempotency", "dedup", "page", "next", "prev", "previous", "continuation", "pagination", "paging",
    "sync", "cursor", "progress", "resume", "delta", "issue", "project", "verifying", "gpg", "websocket",
    "lookup", "change", "lock", "forward", "backward",
    "starting", "skip", "scroll", "after", "before", "request", "file", "resource", "recv", "socket",
]);
/// After a secret's name, these name a fact about it.
#[rustfmt::skip]
static ATTRIBUTES: Words = Words::new(&[
    "id", "ids", "uuid", "name", "names", "url", "uri", "endpoint", "path", "file", "dir", "type", "kind",
    "sha", "md", "hash", "digest", "checksum", "fingerprint", "thumbprint", "address", "addr", "arn", "ref",
    "version", "len", "length", "size", "count", "mask", "pattern", "regex", "chars", "alphabet", "format",
    "prefix", "account", "mint", "contract", "program", "oid", "guid", "public", "pub", "rs", "py", "js", "ts",
    "go",
]);
/// After a secret's name, these say which of several it is.
static STAGES: Words = Words::new(&[
    "prod",
    "production",
    "live",
    "dev",
    "test",
    "staging",
    "old",
    "new",
    "primary",
    "secondary",
]);
/// After `key`, `auth` or `api`, these still name the secret itself.
static FORMS: Words =
    Words::new(&["value", "data", "string", "str", "hex", "base", "b", "code", "header", "v"]);
/// In an environment variable, these are enough to make any generated value a secret.
#[rustfmt::skip]
static SUGGESTIVE: Words = Words::new(&[
    "key", "keys", "api", "sk", "ak", "salt", "pepper", "seed", "hmac", "otp", "totp", "dsn", "license", "licence",
    "activation", "access", "private", "signature", "webhook", "cred", "tok",
]);
/// And these say that it is data, however generated it looks.
#[rustfmt::skip]
static DATA: Words = Words::new(&[
    "id", "sha", "md", "hash", "sum", "digest", "checksum", "integrity", "commit", "revision", "etag", "nonce", "cert",
    "certificate", "ca", "image", "icon", "logo", "folder", "sheet", "spreadsheet", "document", "channel", "wallet",
]);
/// Before "password", these name a button, a message or a switch.
#[rustfmt::skip]
static CAPTIONS: Words = Words::new(&[
    "forgot", "forgotten", "lost", "show", "hide", "enter", "change", "reset", "invalid", "wrong", "incorrect", "update",
    "use", "ask", "require", "has",
]);
/// Before "phrase", these name the words that unlock a wallet or an account.
const PHRASES: &[&str] = &["seed", "recovery", "secret", "backup", "mnemonic", "pass"];
/// Before "pass", these say whose password it is.
#[rustfmt::skip]
const OWNERS: &[&str] = &[
    "db", "smtp", "mail", "admin", "root", "user", "ftp", "redis", "mysql", "auth", "proxy", "store", "key", "require",
];
/// These name a secret only if its value is long and generated.
#[rustfmt::skip]
static WEAK: Words = Words::new(&[
    "api", "pat", "sig", "pw", "psk", "secrets", "jwt", "appid", "authentication", "passwords", "access", "private",
]);
static CALLEES: Words =
    Words::new(&["client", "login", "init", "authenticate", "authorize", "authenticator", "sdk"]);
const LOOKUPS: &[&str] = &["get", "find", "delete", "remove", "has", "contains", "revoke"];

/// How many names are remembered.
const REMEMBERED: usize = 256;
/// The longest name that is.
const LONGEST: usize = 32;

/// A name with NULs after it, and what it said.
type Said = ([u8; LONGEST], Option<Strength>);

/// Remembers what the names of one text say, since programs and records repeat theirs.
#[derive(Default)]
pub(in crate::redact) struct Names {
    /// By their hash. Most short texts have no name, and need no table.
    earlier: OnceCell<Box<[Cell<Said>; REMEMBERED]>>,
}

impl Names {
    /// The [`strength`] of `name` in `text`.
    #[inline(always)]
    pub fn strength(&self, text: &[u8], name: Range<usize>) -> Option<Strength> {
        static KEPT: [[u8; LONGEST]; 2] = [[0xFF; _], [0; _]];
        let kept = KEPT
            .as_flattened()
            .get(LONGEST.wrapping_sub(name.len())..)
            .and_then(<[u8]>::first_chunk::<LONGEST>);
        let (Some(kept), Some(bytes)) = (kept, text[name.start..].first_chunk::<LONGEST>()) else {
            return strength(&text[name]);
        };
        let key: [u8; LONGEST] = std::array::from_fn(|place| bytes[place] & kept[place]);
        let last = bytes[name.len().wrapping_sub(1) % LONGEST];
        let hash = [bytes[0], bytes[name.len() / 2], last]
            .into_iter()
            .fold(name.len(), |hash, byte| 5 * hash + usize::from(byte));
        let earlier = self.earlier.get_or_init(|| Box::new([const { Cell::new(([0; _], None)) }; _]));
        let slot = &earlier[hash % REMEMBERED];
        if slot.get().0 != key {
            slot.set((key, strength(&text[name])));
        }
        slot.get().1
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
    if CALLEES.has(last) {
        return Some(Strength::Callee);
    }
    let earlier = words.next().unwrap_or_default();
    if is_among(last, &["hash", "digest", "equals"])
        && of_word(before, earlier) == Some(Some(Strength::Password))
    {
        return Some(if is_among(last, &["equals"]) { Strength::Password } else { Strength::Likely });
    }
    if ATTRIBUTES.has(last) {
        // Two ids are credentials: Vault's `secret_id`, and the id of an access key.
        let granting = is_among(before, &["secret"]) || is_among(earlier, &["access"]);
        let is_telegrams = is_among(before, &["api"]) && is_among(last, &["hash"]);
        return (granting && is_among(last, &["id"]) || is_telegrams).then_some(Strength::Weak);
    }
    let named = of_word(before, earlier).or_else(|| of_word(earlier, words.next().unwrap_or_default()))??;
    let is_vague = [before, earlier].iter().any(|word| is_among(word, &["auth", "pass", "authorization"]));
    if STAGES.has(last) {
        return Some(if named == Strength::Password { named } else { Strength::Weak });
    }
    (named >= Strength::Likely && !is_vague || FORMS.has(last)).then_some(Strength::Weak)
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
    if ATTRIBUTES.has(last) || words().any(|word| HARMLESS_QUALIFIERS.has(word) || DATA.has(word)) {
        return None;
    }
    Some(if words().any(|word| SUGGESTIVE.has(word)) { Hint::Some } else { Hint::None })
}

/// Whether `word`, before "password", shows that the two are a caption.
pub(super) fn is_caption(word: &[u8]) -> bool {
    CAPTIONS.has(word) || is_among(word, &["and", "or", "with", "by"])
}

/// Whether `word`, before a secret's name, says whose it is.
pub(super) fn is_owner(word: &[u8]) -> bool {
    GRANTING.has(word)
        || is_among(word, OWNERS)
        || is_among(word, &["wifi", "wi-fi", "database", "temporary", "login"])
}

/// Whether a function of this name takes the name of a thing, and not the thing.
pub(super) fn is_lookup(name: &[u8]) -> bool {
    let function = name.rsplit(|&byte| byte == b'.').next().unwrap_or(name);
    words_from_end(function).last().is_some_and(|verb| is_among(verb, LOOKUPS))
}

/// What `word` says, if it is a keyword: `Some(None)` is a keyword made harmless by the word `before` it.
fn of_word(word: &[u8], before: &[u8]) -> Option<Option<Strength>> {
    // A word's last three letters tell which keyword it could end in, so most words are ruled out at once.
    let ending = match *word {
        [.., a, b, c] => [a, b, c].map(|letter| letter | 0x20),
        [b, c] => [0, b | 0x20, c | 0x20],
        _ => return None,
    };
    let stem = |suffix: &str| {
        let (stem, end) = word.split_at_checked(word.len().checked_sub(suffix.len())?)?;
        end.eq_ignore_ascii_case(suffix.as_bytes()).then_some(if stem.is_empty() { before } else { stem })
    };
    let ends_in = |suffix: &str| stem(suffix).is_some();
    let is = |whole: &str| word.eq_ignore_ascii_case(whole.as_bytes());
    let is_shouted = || word.iter().all(u8::is_ascii_uppercase);
    let qualified = |qualifier: &[u8], plain: Strength| match GRANTING.has(qualifier) {
        true => Some(Strength::Secret),
        false => (!HARMLESS_QUALIFIERS.has(qualifier)).then_some(plain),
    };
    let password = || if CAPTIONS.has(before) { Strength::Likely } else { Strength::Password };
    Some(Some(match &ending {
        b"key" => return Some(qualified(stem("key")?, Strength::Weak)),
        b"ken" => return Some(qualified(stem("token")?, Strength::Likely)),
        b"eys" | b"ens" => {
            let qualifier = stem("keys").or_else(|| stem("tokens"))?;
            let is_variable = is_shouted() && !before.is_empty();
            let is_granting = GRANTING.has(qualifier) || is_variable && !HARMLESS_QUALIFIERS.has(qualifier);
            return Some(is_granting.then_some(Strength::Weak));
        }
        // Kubernetes refers to its secrets by name.
        b"ret" => {
            return Some((!is_among(stem("secret")?, &["existing", "pull"])).then_some(Strength::Secret));
        }
        b"pwd" => password(),
        b"ord" | b"swd" | b"ode" | b"nic"
            if ["password", "passwd", "passcode", "mnemonic"].into_iter().any(ends_in) =>
        {
            password()
        }
        b"ase" if ends_in("passphrase") || is_among(stem("phrase")?, PHRASES) => password(),
        b"ass" => {
            let is_owned = is_among(stem("pass")?, OWNERS) || word == b"PASS" && !before.is_empty();
            if is_owned { Strength::Password } else { Strength::Likely }
        }
        b"psk" if is("psk") && is_among(before, &["", "wpa", "wifi"]) => Strength::Password,
        b"\0pw" if word == b"PW" && !before.is_empty() => Strength::Password,
        b"uth" | b"ion" | b"ial" | b"als" | b"eds" | b"rer"
            if ["auth", "authorization", "credential", "credentials", "creds", "bearer"]
                .into_iter()
                .any(ends_in) =>
        {
            Strength::Likely
        }
        b"nid" | b"sid" if ends_in("sessionid") || ends_in("sessid") => Strength::Weak,
        _ if WEAK.has(word) || word == b"SESSION" => Strength::Weak,
        _ => return None,
    }))
}

/// The words of `snake_case`, `kebab-case` or `camelCase`, last first and without digits but those of `s3`.
fn words_from_end(mut name: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = name.iter().rposition(u8::is_ascii_alphabetic)? + 1;
        let lower = name[end - 1].is_ascii_lowercase();
        let first = if lower { b'a' } else { b'A' };
        let mut start =
            name[..end].iter().rposition(|byte| byte.wrapping_sub(first) >= 26).map_or(0, |other| other + 1);
        if lower && start > 0 && name[start - 1].is_ascii_uppercase() {
            start -= 1;
        }
        let numbered = name.get(start..=end).filter(|word| matches!(word, [b's' | b'S', b'3']));
        let word = numbered.unwrap_or(&name[start..end]);
        name = &name[..start];
        Some(word)
    })
}
