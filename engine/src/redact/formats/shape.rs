//! The notation of the table: read as a regular expression, or filled in as an example.

use std::fmt::Write;

const CLASSES: &[(&str, &str)] = &[
    ("digit", "0-9"),
    ("hex", "0-9a-fA-F"),
    ("lower", "0-9a-z"),
    ("upper", "0-9A-Z"),
    ("alnum", "0-9A-Za-z"),
    ("word", "0-9A-Za-z_"),
    ("url", r"0-9A-Za-z_\-"),
    ("dotted", r"0-9A-Za-z_\-."),
    ("base64", "0-9A-Za-z+/="),
    ("blank", " \t"),
    ("encoded", "0-9A-Za-z%"),
];
const UUID: &str = "{hex 8}-{hex 4}-{hex 4}-{hex 4}-{hex 12}";
const KEEP: char = '»';

/// One way to write a credential.
#[derive(Clone, Copy, Debug)]
pub struct Shape(pub(super) &'static str);

/// A run of characters from one class.
pub(super) struct Slot {
    class: &'static str,
    pub least: usize,
    pub most: Option<usize>,
}

enum Part {
    Fixed(&'static str),
    Slot(Slot),
}

impl Shape {
    /// The shape as the table writes it.
    pub fn notation(self) -> &'static str {
        self.0
    }

    /// A regular expression for the whole shape.
    pub fn regex(self) -> String {
        let mut regex = String::new();
        for part in parts(self.0) {
            let _ = match part {
                Part::Fixed(text) => text.bytes().try_for_each(|byte| write!(regex, r"\x{byte:02x}")),
                Part::Slot(Slot { class, least, most }) => {
                    write!(
                        regex,
                        "[{class}]{{{least},{}}}",
                        most.map_or(String::new(), |most| most.to_string())
                    )
                }
            };
        }
        regex
    }

    /// A made-up credential. `pick(n)` chooses a number below `n`.
    #[cfg(feature = "testing")]
    pub fn example(self, mut pick: impl FnMut(usize) -> usize) -> String {
        let mut example = String::new();
        for part in parts(self.0) {
            match part {
                Part::Fixed(text) => example.push_str(text),
                Part::Slot(slot) => {
                    let letters: Vec<u8> =
                        (0..128).filter(|&byte| slot.admits(byte) && byte != b'=').collect();
                    let length = slot.most.unwrap_or(slot.least + 8);
                    // The last character is never punctuation, which could as well end a sentence.
                    let ends: Vec<u8> =
                        letters.iter().copied().filter(|byte| !byte.is_ascii_punctuation()).collect();
                    example.extend((1..length).map(|_| char::from(letters[pick(letters.len())])));
                    example.push(char::from(ends[pick(ends.len())]));
                }
            }
        }
        example
    }

    /// The slot and separator that stand before the first fixed characters.
    pub(super) fn lead(self) -> Option<(Slot, u8)> {
        let (slot, rest) = self.0.strip_prefix('{')?.split_once('}')?;
        Some((Slot::parse(slot), rest.as_bytes()[0]))
    }

    /// The shape from its first fixed characters on.
    pub(super) fn anchored(self) -> Self {
        match self.0.starts_with('{') {
            true => Self(self.0.split_once('}').map_or(self.0, |(_, rest)| &rest[1..])),
            false => self,
        }
    }

    /// The fixed characters that it opens with.
    pub(super) fn prefix(self) -> &'static [u8] {
        let length = self.0.bytes().position(|byte| byte == b'{' || !byte.is_ascii());
        &self.0.as_bytes()[..length.unwrap_or(self.0.len())]
    }

    /// The least length of its first slot, if that holds only letters and digits.
    pub(super) fn solid_length(self) -> usize {
        let slot = self.0.split_once('{').and_then(|(_, rest)| rest.split_once('}')).map(|(slot, _)| slot);
        let slot = slot.filter(|&slot| slot != "uuid").map(Slot::parse);
        slot.filter(|slot| !b"_+% ".iter().any(|&mark| slot.admits(mark))).map_or(0, |slot| slot.least)
    }

    /// How many slashes stand before the secret part, if the shape is an address whose start is kept.
    pub(super) fn kept_slashes(self) -> Option<usize> {
        self.0.split_once(KEEP).map(|(kept, _)| kept.matches('/').count())
    }
}

fn parts(notation: &'static str) -> Vec<Part> {
    let mut found = Vec::new();
    for piece in notation.split(KEEP).flat_map(|half| half.split_inclusive('}')) {
        let (fixed, slot) = piece.split_once('{').unwrap_or((piece, ""));
        found.push(Part::Fixed(fixed));
        match slot.strip_suffix('}') {
            Some("uuid") => found.extend(parts(UUID)),
            Some(slot) => found.push(Part::Slot(Slot::parse(slot))),
            None => {}
        }
    }
    found
}

impl Slot {
    fn parse(slot: &str) -> Self {
        const TESTED: &str = "the tests read every shape of the table";
        let (name, lengths) = slot.split_once(' ').expect(TESTED);
        let class = CLASSES.iter().find(|class| class.0 == name).expect(TESTED).1;
        let (least, most) = lengths.split_once(['-', '+']).unwrap_or((lengths, lengths));
        Self { class, least: least.parse().expect(TESTED), most: most.parse().ok() }
    }

    pub(super) fn admits(&self, byte: u8) -> bool {
        let mut class = self.class.as_bytes();
        loop {
            let (low, high, rest) = match class {
                [b'\\', one, rest @ ..] => (one, one, rest),
                [low, b'-', high, rest @ ..] => (low, high, rest),
                [one, rest @ ..] => (one, one, rest),
                [] => return false,
            };
            if (low..=high).contains(&&byte) {
                return true;
            }
            class = rest;
        }
    }
}
