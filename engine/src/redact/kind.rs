//! The kinds of secret, and the stretches of text where they were found.

use std::ops::Range;
use std::sync::Arc;

use super::formats::Format;
use super::{Findings, RulesError};

/// The kinds that are not in the table of formats, from the least telling to the most.
const GENERAL: [(&str, &str); 16] = [
    ("email", "an email address"),
    ("phone", "a phone number in international form"),
    ("ssn", "a US social security number"),
    ("iban", "a bank account's IBAN, by country, length and checksum"),
    ("credit-card", "a card number, by issuer, length and check digit"),
    ("field", "the value of a member or column named with --redact-field"),
    ("named-secret", "a value whose name calls it a key, token or secret"),
    ("password", "a value whose name calls it a password"),
    ("password-hash", "a crypt, bcrypt, argon2, scrypt, PBKDF2, SCRAM, MySQL or LDAP hash"),
    ("cookie", "a generated value in a Cookie or Set-Cookie header"),
    ("basic-auth", "the credentials after `Basic` or `curl -u`"),
    ("bearer", "the token after `Bearer`"),
    ("url-password", "the password or token before the @ of a URL"),
    ("server-secret", "a secret from the server's own environment or arguments"),
    ("mcpwire-ticket", "a wire:// ticket"),
    ("private-key", "a PEM, OpenSSH or PGP private key, whole or cut short"),
];

/// The kinds that are personal data. All others are credentials.
pub const PERSONAL_KINDS: [&str; 5] = [GENERAL[0].0, GENERAL[1].0, GENERAL[2].0, GENERAL[3].0, GENERAL[4].0];

/// A kind's place among the general kinds, the formats and the user's patterns, in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct KindId(u32);

impl KindId {
    pub const EMAIL: Self = Self(0);
    pub const PHONE: Self = Self(1);
    pub const SSN: Self = Self(2);
    pub const IBAN: Self = Self(3);
    pub const CARD: Self = Self(4);
    pub const FIELD: Self = Self(5);
    pub const NAMED: Self = Self(6);
    pub const PASSWORD: Self = Self(7);
    pub const HASH: Self = Self(8);
    pub const COOKIE: Self = Self(9);
    pub const BASIC: Self = Self(10);
    pub const BEARER: Self = Self(11);
    pub const URL_PASSWORD: Self = Self(12);
    pub const SERVER: Self = Self(13);
    pub const TICKET: Self = Self(14);
    pub const PRIVATE_KEY: Self = Self(15);

    pub fn is_credential(self) -> bool {
        self > Self::FIELD
    }

    pub fn format(number: usize) -> Self {
        Self((GENERAL.len() + number) as u32)
    }

    pub fn pattern(number: usize) -> Self {
        Self::format(Format::all().count() + number)
    }
}

/// The name of every built-in kind, with a description or its shapes.
pub fn kinds() -> impl Iterator<Item = (&'static str, String)> {
    let shapes =
        |format: Format| format.shapes().map(|shape| shape.notation()).collect::<Vec<_>>().join("  ");
    let general = GENERAL.iter().map(|&(name, description)| (name, description.to_owned()));
    general.chain(Format::all().map(move |format| (format.name(), shapes(format))))
}

/// One secret's place.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub range: Range<usize>,
    pub kind: KindId,
    /// Whether it is a credential that a machine seems to have drawn.
    pub is_generated: bool,
}

/// The secrets found in one text.
#[derive(Clone)]
pub(super) struct Spans {
    pub found: Vec<Span>,
    /// Whole values of the message itself, which may go only where they are the server's own data.
    pub members: Vec<Span>,
    /// Whether the last secret has several lines, and may go on after the end of the text.
    pub is_open: bool,
    names: Arc<[Arc<str>]>,
    skipped: Arc<[bool]>,
}

impl Spans {
    pub fn new<'a>(patterns: impl Iterator<Item = &'a str>, skip: &[String]) -> Result<Self, RulesError> {
        let built_in = GENERAL.iter().map(|kind| kind.0).chain(Format::all().map(Format::name));
        let names: Arc<[Arc<str>]> = built_in.map(Arc::from).chain(patterns.map(Arc::from)).collect();
        let mut skipped = vec![false; names.len()];
        for asked in skip.iter().map(|asked| asked.trim()).filter(|asked| !asked.is_empty()) {
            let is_asked = |name: &Arc<str>| name.eq_ignore_ascii_case(asked);
            if !names.iter().any(is_asked) {
                return Err(RulesError::UnknownKind {
                    name: asked.to_owned(),
                    nearest: nearest(asked, &names),
                });
            }
            skipped.iter_mut().zip(&*names).for_each(|(skipped, name)| *skipped |= is_asked(name));
        }
        // A field is named in order to hide it.
        skipped[KindId::FIELD.0 as usize] = false;
        Ok(Self { found: Vec::new(), members: Vec::new(), is_open: false, names, skipped: skipped.into() })
    }

    pub fn wants(&self, kind: KindId) -> bool {
        !self.skipped[kind.0 as usize]
    }

    pub fn add(&mut self, range: Range<usize>, kind: KindId) {
        if self.wants(kind) && !range.is_empty() {
            self.found.push(Span { range, kind, is_generated: false });
        }
    }

    /// Adds a whole value, which is the message's own if it `is_member`.
    pub fn add_value(&mut self, range: Range<usize>, kind: KindId, is_member: bool) {
        if self.wants(kind) && !range.is_empty() {
            let list = if is_member { &mut self.members } else { &mut self.found };
            list.push(Span { range, kind, is_generated: false });
        }
    }

    pub fn clear(&mut self) {
        self.found.clear();
        self.members.clear();
        self.is_open = false;
    }

    /// Sorts the spans and joins those that overlap, under the kind of the longest or most telling.
    pub fn merge(&mut self) {
        self.found.sort_by_key(|span| (span.range.start, span.range.end, span.kind));
        self.found.dedup_by(|next, kept| {
            let overlaps = next.range.start < kept.range.end;
            if overlaps {
                if (next.range.len(), next.kind) > (kept.range.len(), kept.kind) {
                    kept.kind = next.kind;
                }
                kept.range.end = kept.range.end.max(next.range.end);
            }
            overlaps
        });
    }

    /// Adds `tally` to `findings`, under the kinds' names.
    pub fn report(&self, tally: &Tally, findings: &mut Findings) {
        for (name, &more) in self.names.iter().zip(&tally.0).filter(|(_, more)| **more > 0) {
            let count = findings.entry(Arc::clone(name)).or_default();
            *count = count.saturating_add(more);
        }
    }
}

/// A count for each kind, up to the last that has any.
#[derive(Default)]
pub(super) struct Tally(Vec<u32>);

impl Tally {
    #[inline]
    pub fn add(&mut self, kind: KindId) {
        let kind = kind.0 as usize;
        if kind >= self.0.len() {
            self.0.resize(kind + 1, 0);
        }
        self.0[kind] = self.0[kind].saturating_add(1);
    }
}

fn nearest(asked: &str, names: &[Arc<str>]) -> String {
    let asked = asked.to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&asked, name) + f64::from(name.contains(&asked));
    let nearest = names.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    nearest.map_or_else(String::new, |name| name.to_string())
}
