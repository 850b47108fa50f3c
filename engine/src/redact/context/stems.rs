//! The fragments of names that the vector scan looks for, and the rules that some have of their own.

use std::ops::ControlFlow;

use super::{Context, commands, idioms};
use crate::redact::armor;
use crate::redact::bytes::{WALL, byte_at, byte_before, holds, is_name, run};
use crate::redact::kind::Spans;
use crate::redact::search::{small_letters, until, until_back, window};

/// Every name that matters holds one of these words, in either case. The scan looks for the stem, which is the first
/// four bytes of a row's words, or three, and has letters in second and third place.
///
/// Each row opens with its lane, of which the scan has [`LANES`]. A lane also matches any mixture of its stems, so those
/// share one whose mixtures are rare in code and prose.
#[rustfmt::skip]
const WORDS: [(usize, &[&str]); 32] = [
    (0, &["pass", "passwd", "password", "passwords", "passphrase", "passcode"]), (1, &["pwd"]), (2, &["phrase"]),
    (10, &["mnemonic"]), (3, &["secret", "secrets"]), (4, &["key", "keys"]), (5, &["token", "tokens"]), (6, &["api"]),
    (7, &["auth", "authorize", "authenticate", "authorization", "authenticator", "authentication"]),
    (8, &["creds", "credential", "credentials"]), (9, &["bearer"]), (10, &["sig="]), (2, &["_pat"]), (11, &["_pw"]),
    (12, &["ent("]), (8, &["login"]), (7, &["nit("]), (13, &["-user"]), (10, &["wire"]), (14, &["ssn"]), (14, &["psk"]),
    (5, &["cookie"]), (3, &["sessid", "sessionid"]), (2, &["ppid"]), (8, &["fied"]), (15, &["sqlplus"]),
    (5, &["hook", "hooks"]), (3, &["cess"]), (0, &["private"]), (9, &["net "]), (15, &["rabbitmqctl"]),
    (3, &["social"]),
];
pub(in crate::redact) const LANES: usize = 16;
pub(in crate::redact) const STEMS: [&str; WORDS.len()] = {
    let (mut stems, mut number) = ([""; WORDS.len()], 0);
    while number < WORDS.len() {
        let word = WORDS[number].1[0];
        stems[number] = if word.len() > 4 { word.split_at(4).0 } else { word };
        number += 1;
    }
    stems
};

pub(in crate::redact) const fn lane(stem: usize) -> usize {
    WORDS[stem].0
}

const FOLD: u32 = 0x2020_2020;

/// A stem's bytes in lower case, a mask of its length, and a bit for the length of each of its words.
type Slot = (u32, u32, u32);

/// A hash under which no two stems' first three bytes collide, and the stems by that hash.
static TABLE: (u32, [Slot; 256]) = {
    let mut multiplier = 0x9E37_79B1;
    loop {
        if let Some(slots) = fill(multiplier) {
            break (multiplier, slots);
        }
        multiplier += 0x0101_0102;
    }
};

const fn fill(multiplier: u32) -> Option<[Slot; 256]> {
    const EMPTY: Slot = (1, 0, 0);
    let (mut slots, mut number) = ([EMPTY; 256], 0);
    while number < STEMS.len() {
        let (bytes, mask) = match *STEMS[number].as_bytes() {
            [a, b, c] => ([a, b, c, 0], 0x00FF_FFFF),
            [a, b, c, d] => ([a, b, c, d], u32::MAX),
            _ => panic!("a stem has three or four bytes"),
        };
        let folded = (u32::from_le_bytes(bytes) | FOLD) & mask;
        let slot = &mut slots[hash(folded, multiplier)];
        if slot.1 != EMPTY.1 {
            return None;
        }
        let (mut lengths, mut words) = (0, WORDS[number].1);
        while let [word, rest @ ..] = words {
            let is_marked = !word.as_bytes()[word.len() - 1].is_ascii_alphabetic();
            (lengths, words) = (lengths | 1 << (word.len() - is_marked as usize), rest);
        }
        *slot = (folded, mask, lengths);
        number += 1;
    }
    Some(slots)
}

const fn hash(four: u32, multiplier: u32) -> usize {
    ((four << 8).wrapping_mul(multiplier) >> 24) as usize
}

/// Whether a stem starts at `at`, and no longer word goes on from it, as "author" and "keyword" do.
#[inline(always)]
pub(super) fn is_stem(text: &[u8], at: usize) -> bool {
    let bytes = window(text, at);
    let four = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]) | FOLD;
    let (stem, mask, lengths) = TABLE.1[hash(four, TABLE.0)];
    // The first byte may be a capital or a mark.
    let length = (small_letters(bytes) | 1).trailing_ones();
    (four & mask == stem) & ((length < 3) | (lengths >> length & 1 == 1))
}

/// The four bytes at `at` in lower case, by which the stem there is known.
#[inline(always)]
pub(super) fn stem_at(text: &[u8], at: usize) -> [u8; 4] {
    let four = text[at..]
        .first_chunk()
        .copied()
        .unwrap_or_else(|| [0, 1, 2, 3].map(|place| byte_at(text, at + place)));
    (u32::from_le_bytes(four) | FOLD).to_le_bytes()
}

impl Context<'_> {
    /// Applies any rule that only this `stem` has, and breaks unless a name may start here too.
    #[inline(always)]
    pub(super) fn by_stem(
        &mut self,
        text: &[u8],
        at: usize,
        stem: [u8; 4],
        spans: &mut Spans,
    ) -> ControlFlow<()> {
        match stem {
            [b'p', b'w', b'd', _] => ControlFlow::Continue(()),
            [b'k', b'e', b'y', _] if !text[..at].ends_with(b"E ") => ControlFlow::Continue(()),
            _ => self.by_other_stem(text, at, stem, spans),
        }
    }

    /// The same, apart so that the shortest names, which can stand closest, do not pay for it.
    #[inline(never)]
    fn by_other_stem(&mut self, text: &[u8], at: usize, stem: [u8; 4], spans: &mut Spans) -> ControlFlow<()> {
        match &stem {
            [b'a', b'p', b'i', _] | b"hook" | b"toke" => {
                let end = until(text, at, 8, [b'/']);
                let is_segment = byte_at(text, end) == b'/' && run(text, at, 8, is_name) == end;
                if is_segment {
                    idioms::in_path(text, at..end, spans);
                }
                if &stem == b"hook" || is_segment && &stem != b"toke" {
                    return ControlFlow::Break(());
                }
            }
            b"pass" if holds(text, at, "password-stdin") => self.piped_password(text, at, spans),
            b"pass" if holds(text, at, "passwd") => self.password_command(text, at, spans),
            b"auth" => self.subcommand(text, at, spans),
            [b'k', b'e', b'y', _] if at >= self.read.keys => {
                if let Some(boundary) = armor::boundary(text, at) {
                    self.read.keys = armor::find(text, boundary, self.read.keys, spans);
                }
            }
            _ => return self.by_nameless_stem(text, at, stem, spans),
        }
        ControlFlow::Continue(())
    }

    /// The same for the places where no name starts.
    #[inline(always)]
    fn by_nameless_stem(
        &mut self,
        text: &[u8],
        at: usize,
        stem: [u8; 4],
        spans: &mut Spans,
    ) -> ControlFlow<()> {
        match &stem {
            [b' ' | b'"' | b'\'', _, b'a'..=b'z', _] if text[at + 1] == b'-' => {
                self.short_flag(text, at, spans)
            }
            [b' ' | b'"' | b'\'', ..] => {}
            b"wire" => idioms::ticket(text, at, spans),
            b"-use" => self.login(text, at.saturating_sub(1), spans),
            [b's', b's', b'n', _] | b"soci" => self.named_ssn(text, at, spans),
            b"rabb" => {
                // Flags, such as `-n NODE`, may come before the subcommand.
                let end = until(text, at, 96, [b'\n', b'_', WALL]);
                self.subcommand(text, until_back(text, end, end - at, [b' ']), spans);
            }
            b"net " => self.net(text, at, spans),
            b"sqlp" => commands::sqlplus(text, at, spans),
            b"fied" => idioms::identified_by(text, at, spans),
            // "login" matters only as a call, a command or a setting, and logs are full of it as a path.
            b"logi" if byte_before(text, at) == b'/' && byte_at(text, at + 5) == b' ' => {}
            // Only "access" and "private" matter, and only as a name's last word.
            b"cess" if !holds(text, at.saturating_sub(2), "ac") => {}
            b"priv" if !holds(text, at, "private") || holds(text, at, "private ") && text[at] == b'p' => {}
            _ => return ControlFlow::Continue(()),
        }
        ControlFlow::Break(())
    }
}
